//! What operators see: the status, metrics, HTTP routes and the log.

pub mod http;
pub mod journal;
pub mod logging;
pub mod metrics;
pub mod page;
pub mod status;
