//! The one picture of the cluster that the rules and the commands read. It knows nothing of them.

mod address;
mod budget;
mod candidate;
mod drain;
mod policy;
mod readers;
mod record;
mod replicas;
mod ring;
mod rollout;
mod slices;
mod snapshot;
mod updates;
mod warning;
mod workload;
mod zone;

pub use address::{Addressing, DomainEvidence, LookUp, PodId};
pub use budget::{
    Budget, BudgetAuthor, BudgetNaming, BudgetOwner, BudgetState, BudgetWrite, Budgets, LiveBudget,
    budget_writes,
};
pub use candidate::{Candidate, Exclusion, ReasonToStay};
pub use drain::{DRAIN_ANNOTATION, Drain};
pub use policy::{MaxUnavailable, Mode, Policy, RemovalDelay, Zones};
pub use readers::{Forwarding, Hazard, Reader, ReaderGroup};
pub use record::{Period, PodRecord, Record, SetRecord};
pub use replicas::{RELEASE_ANNOTATION, REPLICAS_ANNOTATION, ReplicasRequest, Wanted};
pub use ring::{ClusterInput, MAX_CANDIDATES, RingInput};
pub use rollout::RolloutProgress;
pub use slices::{SliceEntry, Slices};
pub use snapshot::{Freshness, Publication, Snapshot};
pub use updates::{PodManagement, ROLLOUT_ANNOTATION, RolloutRequest, UpdateStrategy, Updates};
pub use warning::Warning;
pub use workload::{
    Condition, Labels, Misfit, Pod, Pods, RING_LABEL, Server, SetProgress, StatefulSet, StatefulSets,
};
