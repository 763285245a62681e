//! How a ring finds the pod, the address and the zone of each ordinal.

use std::collections::HashMap;

use super::{
    address::{DomainEvidence, Suffix},
    candidate::{Candidate, Exclusion, ReasonToStay},
    policy::Zones,
    replicas::BadRequest,
    ring::RingInput,
    slices::SliceIndex,
    workload::{Misfit, Pod, StatefulSet},
    zone::SetZones,
};
use crate::thanos::{OutOfOrder, Shipping};

impl<'a> RingInput<'a> {
    /// Finds its candidates, and its other members.
    pub(super) fn find_candidates(&mut self, slices: Option<&SliceIndex<'a>>) {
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
                let node_zone = match entry {
                    Some(entry) if policy.zones == Zones::ByNode => entry.zone.as_deref(),
                    _ => None,
                };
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

    /// What would keep this pod in the ring, if it were to retire.
    pub fn reason_to_stay(&self, set: &StatefulSet, pod: Option<&Pod>) -> Option<ReasonToStay> {
        if pod.is_some_and(|pod| pod.is_released) {
            return None;
        }
        let storage = pod.map_or(set.storage, |pod| pod.storage);
        let record = &self.snapshot.published.record;
        let accepted_lately = record.set(&set.name).out_of_order.is_some();
        match storage.out_of_order(record.minor_version(storage.image)) {
            _ if storage.shipping == Shipping::Unknown => Some(ReasonToStay::UnknownFlags),
            OutOfOrder::FlushedWhileActive => Some(ReasonToStay::AcceptsOutOfOrder),
            OutOfOrder::DeletedWhenIdle => Some(ReasonToStay::ShortRetention),
            OutOfOrder::Refused if accepted_lately => Some(ReasonToStay::AcceptedOutOfOrderLately),
            OutOfOrder::Refused | OutOfOrder::FlushedWhenIdle => None,
        }
    }

    /// Whether the StatefulSet that `set` follows is gone while its pods are still there, as when it is created again.
    fn follows_orphans(&self, set: &StatefulSet) -> bool {
        let Some(Err(BadRequest::Neither(leader))) = self.replicas_requests.get(set) else {
            return false;
        };
        self.is_guarded() && self.has_orphans_of(&leader)
    }
}
