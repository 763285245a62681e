//! What operators see. It decides nothing, and only puts into words what the rules have decided.
//!
//! | Module | Holds |
//! |---|---|
//! | `document`, `json` | The status of one step, and its released form |
//! | `pod_row` | All that is said of one pod |
//! | `rings`, `reasons`, `warnings` | The words for membership, and for slips in a setting |
//! | `disruptions`, `forwarding`, `scaling`, `load` | The words for the other rules |
//! | `metrics`, `page` | The metrics that follow from a status |
//! | `findings`, `notifier` | The log lines and Events that follow from it |
//! | `verdict` | All that in one sentence |

mod disruptions;
mod document;
mod findings;
mod forwarding;
mod json;
mod load;
pub mod metrics;
mod notifier;
pub mod page;
mod pod_row;
mod reasons;
mod rings;
mod scaling;
mod verdict;
mod warnings;

pub use disruptions::GuardReport;
pub use document::{LoadedFile, Problem, ProblemKind, Role, RouterPod, Status, Totals};
pub use findings::Finding;
pub use load::LoadReport;
pub use metrics::timestamp;
pub use notifier::{EventType, Notice, Notifier};
pub use page::Page;
pub use pod_row::{DisruptionCells, MembershipCells, PodRows, PodState, RetirementCells};
pub use rings::{RingReport, SetReport};
pub use scaling::ScaleReport;
