//! Each ordinal of a ring's StatefulSets: its pod, its address and its zone.

use std::collections::HashMap;

use super::{
    address::{DomainEvidence, PodId, Suffix},
    policy::Zones,
    replicas::{BadRequest, Wanted},
    ring::RingInput,
    slices::{SliceEntry, SliceIndex},
    workload::{Condition, Misfit, Pod, StatefulSet},
    zone::SetZones,
};
use crate::thanos::{Endpoint, OutOfOrder, Shipping};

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
    UnknownFlags,
}

impl Candidate<'_> {
    pub fn is_wanted(&self) -> bool {
        self.exclusion.is_none()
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

impl<'a> RingInput<'a> {
    /// Finds its candidates, and its other members.
    pub(super) fn line_up(&mut self, slices: Option<&SliceIndex<'a>>) {
        let (policy, snapshot, members) = (self.policy, self.snapshot, self.members());
        let (addressing, flags) = (&policy.addressing, policy.addressing.suffix());
        let old = snapshot.old_suffix(members, addressing).unwrap_or(flags);
        let domain = match snapshot.domain_evidence {
            DomainEvidence::Against { old_domain } => old_domain,
            DomainEvidence::Awaited if snapshot.look_up(members, addressing).is_some() => old.domain,
            DomainEvidence::Awaited | DomainEvidence::Lacking => flags.domain,
        };
        let mut unclaimed: HashMap<_, _> =
            members.iter().map(|member| (member.address.as_str(), member)).collect();
        let mut candidates = Vec::with_capacity(self.replicas());
        for &set in self.sets.iter() {
            let kept = set.ordinals_at(self.wanted(set).map_or(set.replicas(), |wanted| wanted.replicas));
            let has_lost_its_leader = self.follows_orphans(set);
            let first = candidates.len();
            for id in set.ordinals.clone().map(|ordinal| set.pod(ordinal)) {
                let name = id.to_string();
                let pod = snapshot.pod(&name);
                let host =
                    pod.and_then(|pod| pod.host.clone()).unwrap_or_else(|| format!("{name}.{}", set.service));
                let misfit = pod.map_or(set.server.misfit(flags.port), |pod| pod.misfit);
                let port = if misfit == Some(Misfit::OtherPort) { old.port } else { flags.port };
                let suffix = Suffix { domain, port };
                self.held_suffix = Some(suffix).filter(|&suffix| suffix != flags).or(self.held_suffix);

                let address = addressing.address(&host, suffix);
                let entry = pod.and_then(|pod| slices?.entry(&host, &pod.uid));
                let node_zone =
                    entry.filter(|_| policy.zones == Zones::ByNode).and_then(|entry| entry.zone.as_deref());
                let was_retiring = snapshot.published.record.pod(&name).retiring_from.is_some();
                let is_beyond = !kept.contains(&id.ordinal) || (has_lost_its_leader && was_retiring);
                let reason_to_stay = if is_beyond { self.reason_to_stay(set, pod) } else { None };
                let exclusion = if is_beyond && reason_to_stay.is_none() {
                    Some(Exclusion::Retiring)
                } else if self.is_removed() {
                    Some(Exclusion::RingRemoved)
                } else if set.drain.covers(id.ordinal) {
                    Some(Exclusion::Drained)
                } else if misfit == Some(Misfit::OtherCommand) {
                    Some(Exclusion::NotReceive)
                } else {
                    None
                };
                candidates.push(Candidate {
                    condition: pod
                        .map_or_else(|| snapshot.condition(&address, addressing), |pod| pod.condition),
                    published: unclaimed.remove(address.as_str()),
                    exclusion,
                    reason_to_stay,
                    own_zone: pod.and_then(|pod| pod.zone.as_deref()).or(node_zone),
                    zone: None,
                    lacks_dns_name: false,
                    set,
                    id,
                    name,
                    address,
                    pod,
                    entry,
                });
            }
            SetZones::assign(&mut candidates[first..], policy.zones, &snapshot.published.record);
        }
        if candidates.iter().any(|candidate| candidate.published.is_some() && candidate.entry.is_some()) {
            let outsiders = candidates.iter_mut().filter(|candidate| candidate.published.is_none());
            outsiders.for_each(|candidate| candidate.lacks_dns_name = candidate.entry.is_none());
        }
        self.candidates = candidates;
        self.other_members =
            members.iter().filter_map(|member| unclaimed.remove(member.address.as_str())).collect();
    }

    fn reason_to_stay(&self, set: &StatefulSet, pod: Option<&Pod>) -> Option<ReasonToStay> {
        if pod.is_some_and(|pod| pod.is_released) {
            return None;
        }
        let storage = pod.map_or(set.storage, |pod| pod.storage);
        let accepted_lately = self.snapshot.published.record.set(&set.name).out_of_order.is_some();
        match storage.out_of_order {
            _ if storage.shipping == Shipping::Unknown => Some(ReasonToStay::UnknownFlags),
            OutOfOrder::FlushedWhileActive => Some(ReasonToStay::AcceptsOutOfOrder),
            OutOfOrder::Refused if accepted_lately => Some(ReasonToStay::AcceptedOutOfOrderLately),
            OutOfOrder::Refused | OutOfOrder::FlushedWhenIdle => None,
        }
    }

    /// Whether the StatefulSet that `set` follows is gone while its pods are still there, as when it is created again.
    fn follows_orphans(&self, set: &StatefulSet) -> bool {
        let Some(Err(BadRequest::Neither(leader))) = Wanted::resolve(set, self.snapshot.sets) else {
            return false;
        };
        self.is_guarded() && self.has_orphans_of(&leader)
    }
}
