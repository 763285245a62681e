//! Everyone that a ring could list: each candidate, and each member that is none.

use super::{orphans, reason::ChangeReason};
use crate::{
    model::{Candidate, Condition, Exclusion, PodId, PodRecord, RingInput, Zones},
    rules::membership::memory::{Batch, Clock, Deadlines, RingMemory, Tick},
    thanos::Endpoint,
};

pub struct RingPod<'a> {
    /// The pod's name, or the address if it is no pod's.
    pub name: &'a str,
    pub address: &'a str,
    pub pod: Option<PodId<'a>>,
    pub candidacy: Candidacy,
    pub published: Option<&'a Endpoint>,
    pub condition: Condition,
    pub zone: &'a str,
    /// The pod has yet to say which zone it is in.
    pub zone_is_guess: bool,
    pub lacks_dns_name: bool,
    pub record: &'a PodRecord,
    pub deadlines: Deadlines,
    pub batch: Batch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Candidacy {
    Candidate,
    Excluded(Exclusion),
    /// A member whose StatefulSet is gone while its pods live on. After `until` it leaves if it can be spared.
    Orphan {
        until: Tick,
    },
    Ended(ChangeReason),
}

impl RingPod<'_> {
    pub fn is_member(&self) -> bool {
        self.published.is_some()
    }

    /// One that nothing but its pod's health would keep out.
    pub fn is_desired(&self) -> bool {
        matches!(self.candidacy, Candidacy::Candidate | Candidacy::Orphan { .. })
    }

    pub fn is_staying(&self) -> bool {
        self.is_member() && self.is_desired()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.candidacy, Candidacy::Ended(_))
    }

    /// A candidate that could join.
    pub fn is_pending(&self) -> bool {
        !self.is_member() && self.is_desired()
    }

    pub fn is_out(&self) -> bool {
        self.is_pending() && self.record.out_of.is_some()
    }

    pub fn wake_ups(&self) -> impl Iterator<Item = Tick> {
        let orphaned_until =
            if let Candidacy::Orphan { until } = self.candidacy { Some(until) } else { None };
        self.deadlines.all().chain(orphaned_until)
    }

    pub fn reason_to_leave(&self) -> ChangeReason {
        match self.candidacy {
            Candidacy::Candidate if self.condition.is_down() => ChangeReason::Unavailable,
            // A healthy member leaves only when the whole ring gives way to the placeholder.
            Candidacy::Candidate => ChangeReason::Superseded,
            Candidacy::Excluded(Exclusion::Drained) => ChangeReason::Drained,
            Candidacy::Excluded(Exclusion::NotReceive) => ChangeReason::Superseded,
            Candidacy::Excluded(Exclusion::Retiring | Exclusion::RingRemoved) => ChangeReason::Retiring,
            Candidacy::Orphan { .. } => ChangeReason::Orphaned,
            Candidacy::Ended(reason) => reason,
        }
    }
}

/// In the order of the file: by StatefulSet, then by ordinal.
pub(super) fn receivers<'a>(ring: &'a RingInput, memory: &RingMemory, clock: &Clock) -> Vec<RingPod<'a>> {
    let others = ring.other_members.iter().map(|&member| {
        let verdict = ring.pod_at(member).and_then(|pod| match ring.own_set(pod.set) {
            Some(set) => (!set.ordinals.contains(&pod.ordinal))
                .then(|| (Candidacy::Ended(ChangeReason::ScaleDown), Deadlines::default())),
            None => Some(orphans::judge(
                ring,
                memory.orphans(pod.set)?,
                memory.flushes,
                ring.condition(member),
                clock.now(),
            )),
        });
        let (candidacy, deadlines) =
            verdict.unwrap_or((Candidacy::Ended(ChangeReason::Superseded), Deadlines::default()));
        RingPod { deadlines, ..other_member(ring, member, candidacy) }
    });
    let candidates = ring.candidates.iter().map(|candidate| from_candidate(ring, candidate, memory, clock));
    let mut receivers: Vec<_> = candidates.chain(others).collect();
    receivers.sort_by_key(|receiver| (receiver.pod.is_none(), receiver.pod));
    receivers
}

fn from_candidate<'a>(
    ring: &RingInput<'a>,
    candidate: &'a Candidate,
    memory: &RingMemory,
    clock: &Clock,
) -> RingPod<'a> {
    let &Candidate { set, condition, published, zone, lacks_dns_name, .. } = candidate;
    let is_on_hold = clock.is_stopped() || (zone.is_none() && condition == Condition::Available);
    let deadlines = if is_on_hold { Deadlines::default() } else { memory.deadlines(ring, candidate) };
    // Until routers reach a pod that came back in another zone, moving it would disrupt that zone too.
    let is_by_pod = matches!(ring.policy.zones, Zones::ByPod | Zones::ByNode);
    let old_zone = published.map(|member| member.az.as_str()).filter(|&old| {
        is_by_pod
            && !old.is_empty()
            && old != set.name
            && deadlines.reached.is_none_or(|reached| reached > clock.now())
    });
    RingPod {
        name: &candidate.name,
        address: &candidate.address,
        pod: Some(candidate.id),
        candidacy: candidate.exclusion.map_or(Candidacy::Candidate, Candidacy::Excluded),
        zone_is_guess: zone.is_none(),
        zone: old_zone.or(zone).unwrap_or(&set.name),
        batch: memory.batch(candidate),
        record: ring.snapshot.published.record.pod(&candidate.name),
        lacks_dns_name,
        deadlines,
        published,
        condition,
    }
}

fn other_member<'a>(ring: &RingInput<'a>, member: &'a Endpoint, candidacy: Candidacy) -> RingPod<'a> {
    let name = ring.pod_name_at(member).unwrap_or(&member.address);
    RingPod {
        address: &member.address,
        published: Some(member),
        condition: ring.condition(member),
        zone: if ring.policy.zones == Zones::Off { "" } else { &member.az },
        zone_is_guess: false,
        lacks_dns_name: false,
        record: ring.snapshot.published.record.pod(name),
        deadlines: Deadlines::default(),
        batch: Batch::default(),
        name,
        pod: ring.pod_at(member),
        candidacy,
    }
}
