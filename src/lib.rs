//! Keeps the hashrings file of Thanos Receive in step with its StatefulSets, without failing writes.
//!
//! This crate is a program. Its interface is the command line, the metrics and the HTTP routes;
//! `docs/architecture.md` in the repository is the map of the code.

mod cli;
mod core;
mod daemon;
mod k8s;
mod model;
mod rules;
#[cfg(test)]
mod sim;
mod status;
mod thanos;
mod time;
mod words;

use std::process::ExitCode;

/// Runs the command line of this process: 0 for success, 1 for "no" or a failure, 2 for wrong usage.
pub fn run() -> ExitCode {
    let invocation = cli::parse(std::env::args_os().skip(1)).unwrap_or_else(|usage| usage.exit());
    cli::logging::init(invocation.flags.logging.format, invocation.flags.logging.level);
    cli::commands::run(invocation)
}
