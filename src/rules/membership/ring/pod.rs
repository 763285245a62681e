//! Everyone that a ring could list: each candidate, and each member that is none.

use crate::{
    model::{Candidate, Condition, Exclusion, Mode, PodId, PodRecord, RemovalDelay, RingInput, Zones},
    rules::{
        clock::{PausableClock, Tick},
        membership::memory::{Batch, Deadlines, MembershipContext, Orphans},
        reason::{ChangeReason, Reason},
    },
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
    pub is_misplaced: bool,
    pub lacks_dns_name: bool,
    /// It leaves for that now, or has left for it.
    pub is_too_slow: bool,
    /// It stays however long it is down, because its series would go to pods that are short of memory too.
    pub is_out_of_memory: bool,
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

    pub fn reason_to_leave(&self) -> ChangeReason {
        match self.candidacy {
            Candidacy::Candidate if self.condition.is_down() || self.is_too_slow => ChangeReason::Unavailable,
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
pub(super) fn ring_pods<'a>(ring: &'a RingInput, context: MembershipContext) -> Vec<RingPod<'a>> {
    let (memory, histories) = (context.memory.ring(ring), context.histories);
    let others = ring.other_members.iter().map(|&member| {
        let verdict = ring.pod_at(member).and_then(|pod| match ring.own_set(pod.set) {
            Some(set) => (!set.ordinals.contains(&pod.ordinal))
                .then(|| (Candidacy::Ended(ChangeReason::ScaleDown), Deadlines::default())),
            None => {
                let orphans = memory.orphans(pod.set)?;
                // A StatefulSet with a slip in its label still says which pods it has.
                if ring.snapshot.sets.contains_key(pod.set) && !ring.will_be_created(&pod.to_string()) {
                    return Some((Candidacy::Ended(ChangeReason::ScaleDown), Deadlines::default()));
                }
                Some(judge_orphan(ring, orphans, memory.flushes, ring.condition(member), &histories.clock))
            }
        });
        let (candidacy, deadlines) =
            verdict.unwrap_or((Candidacy::Ended(ChangeReason::Superseded), Deadlines::default()));
        RingPod { deadlines, ..other_member(ring, member, candidacy) }
    });
    let candidates = ring.candidates.iter().map(|candidate| from_candidate(ring, candidate, context));
    let mut receivers: Vec<_> = candidates.chain(others).collect();
    receivers.sort_by_key(|receiver| (receiver.pod.is_none(), receiver.pod));

    let is_dying = |receiver: &RingPod| receiver.is_member() && histories.dies_of_memory(receiver.name);
    let is_over_target = context.guard.is_some_and(|guard| guard.over_target.contains(ring.name));
    if is_over_target || receivers.iter().filter(|receiver| is_dying(receiver)).count() > 1 {
        receivers.iter_mut().for_each(|receiver| receiver.is_out_of_memory = is_dying(receiver));
    }
    receivers
}

fn from_candidate<'a>(
    ring: &RingInput<'a>,
    candidate: &'a Candidate,
    context: MembershipContext,
) -> RingPod<'a> {
    let (memory, histories) = (context.memory.ring(ring), context.histories);
    let &Candidate { set, condition, published, zone, lacks_dns_name, .. } = candidate;
    let is_on_hold = histories.clock.is_stopped() || (zone.is_none() && condition == Condition::Available);
    let deadlines =
        if is_on_hold { Deadlines::default() } else { memory.deadlines(ring, candidate, histories) };
    let is_too_slow = context.guard.is_some_and(|guard| {
        guard.too_slow.contains(&candidate.name)
            || guard.kept_out.get(&candidate.name) == Some(&Reason::TooSlow)
    });
    // Until routers reach a pod that came back in another zone, moving it would disrupt that zone too.
    let is_by_pod = matches!(ring.policy.zones, Zones::ByPod | Zones::ByNode);
    let old_zone = published.map(|member| member.az.as_str()).filter(|&old| {
        is_by_pod
            && !old.is_empty()
            && old != set.name
            && deadlines.may_change_zone.is_none_or(|time| !histories.clock.has_reached(time))
    });
    let candidacy = match candidate.exclusion {
        _ if memory.scaled_away.contains(&candidate.name) => Candidacy::Ended(ChangeReason::ScaleDown),
        Some(exclusion) => Candidacy::Excluded(exclusion),
        None => Candidacy::Candidate,
    };
    RingPod {
        name: &candidate.name,
        address: &candidate.address,
        pod: Some(candidate.id),
        candidacy,
        zone_is_guess: zone.is_none(),
        is_misplaced: candidate.is_misplaced(),
        zone: old_zone.or(zone).unwrap_or(&set.name),
        batch: memory.batch(candidate),
        record: ring.snapshot.published.record.pod(&candidate.name),
        lacks_dns_name,
        is_too_slow,
        is_out_of_memory: false,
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
        is_misplaced: false,
        lacks_dns_name: false,
        is_too_slow: false,
        is_out_of_memory: false,
        record: ring.snapshot.published.record.pod(name),
        deadlines: Deadlines::default(),
        batch: Batch::default(),
        name,
        pod: ring.pod_at(member),
        candidacy,
    }
}

/// A member whose StatefulSet is gone. Deleting one with `--cascade=orphan` and creating it again is how volumes are
/// resized, and a slip in a label looks the same. One that leaves cannot return, so none leaves in a hurry.
fn judge_orphan(
    ring: &RingInput,
    orphans: Orphans,
    flushes: bool,
    condition: Condition,
    clock: &PausableClock,
) -> (Candidacy, Deadlines) {
    let (policy, grace) = (ring.policy, ring.policy.disruption_grace);
    let orphan = Candidacy::Orphan { until: orphans.since + grace };
    let Some(down_since) = orphans.down_since else { return (orphan, Deadlines::default()) };
    if orphans.are_gone {
        // With nothing to take their place, their end is the ring's.
        let is_last = ring.sets.is_empty() && (ring.is_stand_in || ring.base.endpoints.is_empty());
        let until = down_since + if is_last { grace } else { policy.broken_after(flushes).min(grace) };
        let candidacy = if !clock.has_reached(until) {
            Candidacy::Orphan { until }
        } else {
            Candidacy::Ended(ChangeReason::Orphaned)
        };
        return (candidacy, Deadlines::default());
    }
    let due = match policy.removal_delay(flushes) {
        RemovalDelay::After(delay) if policy.mode != Mode::Static => Some(down_since + delay),
        _ => None,
    };
    let is_replaced = policy.mode == Mode::ReadyOnly && condition != Condition::Unready;
    (
        orphan,
        Deadlines {
            must_leave: due,
            grace_over: is_replaced.then_some(down_since + grace),
            ..Deadlines::default()
        },
    )
}
