//! The one picture of the cluster that the rules and the commands read. It knows nothing of them.

mod address;
mod candidate;
mod counters;
mod drain;
mod policy;
mod readers;
mod record;
mod replicas;
mod rollout;
mod roster;
mod slices;
mod snapshot;
mod storage;
mod updates;
mod workload;
mod zone;

pub use address::{Addressing, DomainEvidence, LookUp, PodId, Suffix};
pub use candidate::{Candidate, Exclusion, ReasonToStay};
pub use counters::{Counters, Detail, Metrics, NoAnswer};
pub use drain::{DRAIN_ANNOTATION, Drain};
pub use policy::{MaxUnavailable, Mode, Policy, RemovalDelay, Zones};
pub use readers::{Forwarding, Hazard, Reader, ReaderGroup};
pub use record::{Period, PodRecord, Record, SetRecord};
pub use replicas::{BadRequest, RELEASE_ANNOTATION, REPLICAS_ANNOTATION, ReplicasRequest, Wanted};
pub use rollout::Rollout;
pub use roster::{MAX_CANDIDATES, RingRoster, Roster};
pub use slices::{SliceEntry, Slices};
pub use snapshot::{Freshness, Publication, Snapshot};
pub use storage::{DataDir, OutOfOrder, Shipping, Storage, StorageSpec, Tenant};
pub use updates::{PodManagement, ROLLOUT_ANNOTATION, RolloutRequest, UpdateStrategy, Updates};
pub use workload::{
    Condition, Labels, Misfit, Pod, Pods, Progress, RING_LABEL, Server, StatefulSet, StatefulSets,
};
