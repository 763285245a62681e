//! What operators see: the status document, and what follows from it: metrics, log lines, Events, and whether
//! `wait` is done.

mod document;
mod done;
mod findings;
pub mod metrics;
mod notifier;
pub mod page;
pub use document::{LoadedFile, Problem, ProblemKind, ReaderPod, Role, Status, Totals};
pub use done::Awaited;
pub use findings::Finding;
pub use metrics::timestamp;
pub use notifier::{Notice, Notifier};
pub use page::Page;
