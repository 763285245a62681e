//! One ordinal of a ring's StatefulSets: its pod, its address and its zone.

use super::{
    address::PodId,
    slices::SliceEntry,
    workload::{Condition, Pod, StatefulSet},
};
use crate::thanos::Endpoint;

pub struct Candidate<'a> {
    pub set: &'a StatefulSet,
    pub id: PodId<'a>,
    pub name: String,
    pub address: String,
    pub pod: Option<&'a Pod>,
    pub condition: Condition,
    pub published: Option<&'a Endpoint>,
    pub exclusion: Option<Exclusion>,
    /// Set if it is beyond the replicas annotation, and yet does not retire.
    pub reason_to_stay: Option<ReasonToStay>,
    pub entry: Option<&'a SliceEntry>,
    /// It is no member, and its Service has no entry for it, although members have theirs.
    pub lacks_dns_name: bool,
    /// The zone that its pod names, or else its node has.
    pub own_zone: Option<&'a str>,
    /// The one that it should be listed in. `None` while the pod has yet to say.
    pub zone: Option<&'a str>,
}

/// What keeps a candidate out, however healthy its pod is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion {
    Drained,
    /// It is beyond the number that the replicas annotation asks for.
    Retiring,
    RingRemoved,
    NotReceive,
}

/// Why a pod could lose samples by merely leaving its ring. Thanos deletes an idle tenant, whatever its head holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReasonToStay {
    AcceptsOutOfOrder,
    AcceptedOutOfOrderLately,
    ShortRetention,
    UnknownFlags,
}

impl Candidate<'_> {
    pub fn is_wanted(&self) -> bool {
        self.exclusion.is_none()
    }

    /// It has a pod, and that is not from the newest template.
    pub fn has_outdated_pod(&self) -> bool {
        self.pod.is_some_and(|pod| !self.set.has_updated(pod))
    }

    pub fn is_retiring(&self) -> bool {
        self.exclusion == Some(Exclusion::Retiring)
    }

    pub fn is_beyond_annotation(&self) -> bool {
        self.is_retiring() || self.reason_to_stay.is_some()
    }

    /// A member that is listed in another zone than it should be.
    pub fn is_misplaced(&self) -> bool {
        self.published.zip(self.zone).is_some_and(|(member, zone)| member.az != zone)
    }
}
