//! What each command does, from parsed flags to an exit code.

mod daemon;
mod plan;
mod status;
mod sync;
mod terminal;
mod wait;

use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use crate::{
    cli::{Command, Invocation},
    words::printable,
};

pub fn run(Invocation { command, flags }: Invocation) -> ExitCode {
    flags.warnings().for_each(|warning| tracing::warn!("{warning}"));
    let is_service = matches!(command, None | Some(Command::Sync(_)));
    let work = async {
        match command {
            None => daemon::run(&flags).await,
            Some(Command::Sync(args)) => sync::run(&flags, &args).await,
            Some(Command::Status(args)) => status::run(&flags, &args).await,
            Some(Command::Wait(args)) => wait::run(&flags, &args).await,
            Some(Command::Plan(args)) => plan::run(&flags, &args).await,
        }
    };
    let Err(error) = block_on(work) else { return ExitCode::SUCCESS };
    if is_service {
        tracing::error!("{error:#}");
    } else {
        format!("error: {error:#}").lines().for_each(|line| terminal::note(&printable(line)));
    }
    ExitCode::FAILURE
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
