//! What the rules read: plain data, which knows nothing of them.

mod address;
mod arguments;
mod drain;
mod policy;
mod record;
mod rings;
mod rollout;
mod snapshot;
mod workload;

pub use address::{Addressing, PodId};
pub use arguments::router_flags;
pub use drain::{DRAIN_ANNOTATION, Drain};
pub use policy::{MaxUnavailable, Mode, Policy, RemovalDelay, Zones};
pub(super) use record::PodRecord;
pub use record::Record;
pub use rings::MAX_CANDIDATES;
pub(super) use rings::{Candidate, Input, RingInput};
pub use rollout::Rollout;
pub use snapshot::{Freshness, Publication, Snapshot};
pub use workload::{Condition, Pod, Pods, Progress, RING_LABEL, StatefulSet, StatefulSets};
