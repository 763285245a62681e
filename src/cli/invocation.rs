//! The whole command line, and how it is parsed.

use std::{ffi::OsString, path::Path};

use clap::{CommandFactory, FromArgMatches, Parser, error::ErrorKind};

use super::{
    arguments::{self, Command},
    flags::Flags,
    go_syntax,
};

/// Keeps the hashrings file of Thanos Receive in step with its StatefulSets.
/// Without a command it runs the daemon. Flags take one dash or two, as in Go.
#[derive(Debug, Parser)]
#[command(version, args_override_self = true, max_term_width = 110, after_help = arguments::DAEMON_EXAMPLES)]
pub struct Invocation {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub flags: Flags,
    /// As they were typed.
    #[arg(skip)]
    pub(super) arguments: Vec<String>,
}

/// The name under which kubectl finds it as `kubectl hashring`.
const PLUGIN: &str = "kubectl-hashring";

/// `arguments` are without the program's name.
pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Invocation, clap::Error> {
    let arguments = arguments
        .map(|argument| argument.into_string().map_err(|raw| format!("{} is not UTF-8", raw.display())));
    let typed: Vec<_> = arguments.collect::<Result<_, _>>().map_err(usage_error)?;
    let go_syntax::Translated { arguments, command } =
        go_syntax::translate(&grammar(), typed.clone()).map_err(usage_error)?;

    let grammar = grammar().mut_args(|flag| {
        let is_irrelevant = !arguments::uses(command.as_deref(), &flag);
        flag.hide(is_irrelevant)
    });
    let matches = grammar.try_get_matches_from([program_name().to_owned()].into_iter().chain(arguments))?;
    let invocation = Invocation { arguments: typed, ..Invocation::from_arg_matches(&matches)? };
    invocation.flags.check(invocation.command.as_ref()).map_err(usage_error)?;
    Ok(invocation)
}

/// It exits 2.
pub fn usage_error(message: String) -> clap::Error {
    grammar().error(ErrorKind::InvalidValue, message)
}

pub fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar(), program_name(), &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

pub fn grammar() -> clap::Command {
    let grammar = Invocation::command().mut_args(|flag| flag.global(true));
    if program_name() != PLUGIN {
        return grammar;
    }
    // Nobody means to start the daemon through kubectl.
    (grammar.bin_name("kubectl hashring").subcommand_required(true).arg_required_else_help(true))
        .about("Shows, awaits and plans the hashrings of Thanos Receive")
        .after_help("Example:\n  kubectl hashring status -n thanos")
}

fn program_name() -> &'static str {
    let is_plugin = std::env::args_os().next().is_some_and(|path| Path::new(&path).ends_with(PLUGIN));
    if is_plugin { PLUGIN } else { env!("CARGO_PKG_NAME") }
}
