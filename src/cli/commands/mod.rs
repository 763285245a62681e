//! What each command does, from parsed flags to an exit code.

mod daemon;
mod discovery;
mod leader;
mod plan;
mod routers;
mod status;
mod sync;
mod terminal;
mod wait;

use std::process::ExitCode;

use discovery::Site;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Invocation,
    arguments::{Command, StatusArgs},
    flags::Flags,
};
use crate::cli::{self};

pub fn run(invocation: Invocation) -> ExitCode {
    let is_service = matches!(invocation.command, None | Some(Command::Sync(_)));
    let Err(error) = block_on(dispatch(&invocation)) else { return ExitCode::SUCCESS };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    }
    if is_service {
        tracing::error!("{error:#}");
    } else {
        format!("error: {error:#}").lines().for_each(terminal::note);
    }
    ExitCode::FAILURE
}

async fn dispatch(invocation: &Invocation) -> anyhow::Result<()> {
    let flags = &invocation.flags;
    match &invocation.command {
        None => daemon::run(checked(flags)).await,
        Some(Command::Sync(args)) => sync::run(checked(flags), args).await,
        Some(Command::Completions { shell }) => terminal::print(&cli::completions(*shell)),
        Some(Command::Status(args @ StatusArgs { url: Some(url), .. })) => status::of_daemon(url, args).await,
        Some(Command::Status(args)) => status::of_cluster(&Site::find(invocation).await?, args).await,
        Some(Command::Wait(args)) => wait::run(&Site::find(invocation).await?, invocation, args).await,
        Some(Command::Plan(args)) if args.files.is_empty() || args.live => {
            plan::live(&Site::find(invocation).await?, args).await
        }
        Some(Command::Plan(args)) => plan::offline(checked(flags), args),
    }
}

/// Logs what is odd about them.
fn checked(flags: &Flags) -> &Flags {
    flags.warnings().for_each(|warning| tracing::warn!("{warning}"));
    flags
}

/// One thread is plenty, and keeps every pass atomic with respect to the caches.
fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// Resolves on SIGTERM or SIGINT, from the moment of this call.
fn termination() -> std::io::Result<impl Future<Output = anyhow::Result<()>>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        Ok(())
    })
}
