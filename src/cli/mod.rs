//! The command line. Flags are shared by all commands, so a Deployment's arguments can be pasted anywhere.

mod arguments;
pub mod commands;
mod daemon_flags;
mod flags;
mod go_syntax;
mod invocation;
pub mod logging;
mod settings;
mod values;

#[cfg(test)]
pub use arguments::{Output, StatusArgs};
#[cfg(test)]
pub use daemon_flags::DaemonFlags;
pub use invocation::{Invocation, completions, parse, usage_error};

#[cfg(test)]
mod tests;
