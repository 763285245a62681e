//! The command line. Flags are shared by all commands, so a Deployment's arguments can be pasted anywhere.

mod commands;
mod flags;
mod go_syntax;
mod settings;
mod values;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser, error::ErrorKind};

pub use commands::{Command, Output, PlanArgs, StatusArgs, SyncArgs, WaitArgs};
pub use flags::Flags;
pub use values::Scale;

/// Keeps the hashrings file of Thanos Receive in step with its StatefulSets.
/// Without a command it runs the daemon. Flags take one dash or two, as in Go.
#[derive(Debug, Parser)]
#[command(version, args_override_self = true, max_term_width = 110, after_help = commands::DAEMON_EXAMPLES)]
pub struct Invocation {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub flags: Flags,
}

/// `arguments` are without the program's name.
pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Invocation, clap::Error> {
    let grammar = Invocation::command();
    let arguments = arguments
        .map(|argument| argument.into_string().map_err(|raw| format!("{} is not UTF-8", raw.display())));
    let translated = arguments
        .collect::<Result<Vec<_>, _>>()
        .and_then(|arguments| go_syntax::translate(&grammar, arguments));
    let usage_error = |message| Invocation::command().error(ErrorKind::InvalidValue, message);
    let go_syntax::Translated { arguments, command } = translated.map_err(usage_error)?;

    let grammar = grammar.mut_args(|flag| {
        let is_irrelevant = !commands::uses(command.as_deref(), &flag);
        flag.global(true).hide(is_irrelevant)
    });
    let matches =
        grammar.try_get_matches_from([env!("CARGO_PKG_NAME").to_owned()].into_iter().chain(arguments))?;
    let invocation = Invocation::from_arg_matches(&matches)?;
    invocation.flags.check(invocation.command.as_ref()).map_err(usage_error)?;
    Ok(invocation)
}

#[cfg(test)]
mod tests;
