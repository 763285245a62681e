//! The controller: [`Core`], which decides and does no I/O, and the loop that feeds it.

mod base_file;
mod core;
mod effects;
mod guard_calls;
pub mod http;
mod pending_write;
mod problems;
mod publisher;
mod runner;
mod sweep;
pub use core::{Core, CoreSettings, HEARTBEAT};

#[cfg(test)]
pub use effects::Outcome;
pub use effects::{Call, Results};
#[cfg(test)]
pub use guard_calls::{GuardAnswer, GuardCall};
pub use http::Reply;
pub use publisher::{Update, WriteMode};
pub use runner::Runner;
