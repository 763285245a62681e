//! What operators see: the status document, and the metrics, log lines and Events that follow from it.

mod document;
pub mod journal;
pub mod metrics;
pub mod page;
pub use document::{LoadedFile, Problem, ProblemKind, ReaderPod, Role, Status, Totals};
pub use journal::{Entry, Journal, QUIET_TIME};
pub use metrics::timestamp;
pub use page::Page;
