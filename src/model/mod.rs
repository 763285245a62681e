//! The one picture of the cluster that the rules and the commands read. It knows nothing of them.

mod address;
mod annotations;
mod api_error;
mod budget;
mod candidate;
mod cluster;
mod drain;
mod find_candidates;
mod permission;
mod policy;
mod record;
mod replicas;
mod ring;
mod rollout;
mod router;
mod router_groups;
mod series;
mod slices;
mod snapshot;
mod updates;
mod warning;
mod workload;
mod zone;
mod zone_keys;

pub use address::{Addressing, DomainEvidence, LookUp, PodId};
pub use annotations::{
    ACCEPT_STORAGE_ANNOTATION, DRAIN_ANNOTATION, REPLICAS_ANNOTATION, ROLLOUT_ANNOTATION,
    SERIES_PER_POD_ANNOTATION, unknown_annotations,
};
pub use api_error::{ApiError, ApiErrorKind};
pub use budget::{
    Budget, BudgetAuthor, BudgetNaming, BudgetOwner, BudgetState, BudgetWrite, Budgets, LiveBudget,
    UnreadyPods, budget_writes,
};
pub use candidate::{Candidate, Exclusion, ReasonToStay};
pub use cluster::ClusterInput;
pub use drain::Drain;
pub use permission::{Permission, Resource, Verb, how_to_grant};
pub use policy::{MaxUnavailable, Mode, Policy, RemovalDelay, Zones};
pub use record::{Period, PodRecord, Queried, Record, SetRecord, VolumeRecord};
pub use replicas::{BadRequest, RELEASE_ANNOTATION, Wanted};
pub use ring::RingInput;
pub use rollout::RolloutProgress;
pub use router::{Forwarding, Hazard, Router, Workers};
pub use router_groups::RouterGroup;
pub use series::{NoEstimate, OverLimit, copies_for_estimate, series_per_pod};
pub use slices::{SliceEntry, Slices};
pub use snapshot::{Freshness, Publication, Snapshot};
pub use updates::{PodManagement, RolloutRequest, UpdateStrategy, Updates};
pub use warning::{Severity, Warning, WarningKind};
pub use workload::{
    Condition, Labels, LocalEndpoint, MAX_CANDIDATES, Misfit, Pod, Pods, RING_LABEL, ReplicasRequest, Server,
    SetProgress, StatefulSet, StatefulSets, Stranded,
};
pub use zone_keys::ZoneKeys;
