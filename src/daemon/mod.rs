//! The loop that feeds the core, and the HTTP server. Neither decides anything.

pub mod http;
mod runner;

pub use http::Reply;
pub use runner::Runner;
