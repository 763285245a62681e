//! The one picture of the cluster that the rules and the commands read. It knows nothing of them.

mod address;
mod budget;
mod candidate;
mod cluster;
mod drain;
mod find_candidates;
mod policy;
mod reader;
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
pub use cluster::ClusterInput;
pub use drain::{DRAIN_ANNOTATION, Drain};
pub use policy::{MaxUnavailable, Mode, Policy, RemovalDelay, Zones};
pub use reader::{Forwarding, Hazard, Reader};
pub use readers::ReaderGroup;
pub use record::{Period, PodRecord, Record, SetRecord};
pub use replicas::{BadRequest, RELEASE_ANNOTATION, REPLICAS_ANNOTATION, Wanted};
pub use ring::RingInput;
pub use rollout::RolloutProgress;
pub use slices::{SliceEntry, Slices};
pub use snapshot::{Freshness, Publication, Snapshot};
pub use updates::{PodManagement, ROLLOUT_ANNOTATION, RolloutRequest, UpdateStrategy, Updates};
#[cfg(test)]
pub use warning::Severity;
pub use warning::{Warning, WarningKind};
pub use workload::{
    Condition, Labels, Misfit, Pod, Pods, RING_LABEL, ReplicasRequest, Server, SetProgress, StatefulSet,
    StatefulSets,
};
