//! What the rules read: plain data, which knows nothing of them.

mod address;
mod drain;
mod policy;
mod readers;
mod record;
mod rings;
mod rollout;
mod snapshot;
mod updates;
mod workload;

pub use address::{Addressing, PodId};
pub use drain::{DRAIN_ANNOTATION, Drain};
pub use policy::{MaxUnavailable, Mode, Policy, RemovalDelay, Zones};
pub use readers::{Reader, ReaderGroup};
pub(super) use record::PodRecord;
pub use record::Record;
pub use rings::MAX_CANDIDATES;
pub(super) use rings::{Candidate, Input, RingInput};
pub use rollout::Rollout;
pub use snapshot::{Freshness, Publication, Snapshot};
pub use updates::{PodManagement, ROLLOUT_ANNOTATION, RolloutRequest, UpdateStrategy, Updates};
pub use workload::{Condition, Labels, Pod, Pods, Progress, RING_LABEL, Server, StatefulSet, StatefulSets};
