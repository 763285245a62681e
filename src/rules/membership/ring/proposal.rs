//! Combines joins and removals into the best ring that Thanos can use.

use super::{
    draft::{Constraints, Draft, Index, Limits, Zoning},
    joining::{self, JoinWait},
    leaving,
    pod::{Candidacy, RingPod},
};
use crate::{model::RingInput, rules::reason::ChangeReason};

/// New zones or new settings may not suit the members. Those then wait, while membership goes on.
pub(super) fn first_usable<'a>(
    ring: &RingInput<'a>,
    receivers: &'a [RingPod<'a>],
    wanted: Constraints<'a>,
    limits: Limits,
) -> (Draft<'a>, JoinWait) {
    let under = |constraints| propose(ring, &Draft::new(receivers, constraints), limits);
    let first = under(wanted);
    let (Err(defect), Some(published)) = (first.0.check(), ring.published) else { return first };
    if published.endpoints.is_empty() {
        return first;
    }
    [(ring.base, Zoning::AsPublished), (published, Zoning::Current), (published, Zoning::AsPublished)]
        .into_iter()
        .map(|(settings, zoning)| under(Constraints { settings, zoning, ..wanted }))
        .find(|(draft, _)| draft.check().is_ok())
        .map_or(first, |(mut draft, wait)| {
            draft.obstacle = Some(defect);
            (draft, wait)
        })
}

fn propose<'a>(ring: &RingInput, start: &Draft<'a>, limits: Limits) -> (Draft<'a>, JoinWait) {
    let with = |joiners: &[Index]| {
        let mut draft = start.clone();
        draft.add(joiners);
        leaving::remove_unwanted(&mut draft);
        leaving::remove_orphans(&mut draft, limits.clock);
        leaving::remove_unavailable(&mut draft, limits);
        leaving::remove_too_slow(&mut draft, limits);
        draft
    };
    let (joiners, mut wait) = joining::admit(start, ring.policy, limits);
    let mut draft = with(&joiners);

    if let (Err(defect), false) = (draft.check(), joiners.is_empty()) {
        // It is usually a new zone that is still too small, so let the others grow.
        let mut to_old_zones = joiners.clone();
        to_old_zones.retain(|&index| start.sizes().of(start.zone(index)) > 0);
        draft = Some(with(&to_old_zones)).filter(|draft| draft.check().is_ok()).unwrap_or_else(|| with(&[]));
        draft.hold_as_unusable(&joiners, defect);
    }
    let is_superseded = |receiver: &RingPod| receiver.candidacy == Candidacy::Ended(ChangeReason::Superseded);
    if !start.receivers.iter().any(RingPod::is_staying)
        && draft.find(is_superseded).iter().any(|&index| draft.lists(index))
    {
        // The old addresses may be the same pods by another name, so swap all at once or not at all.
        draft = with(&[]);
    }
    if !ring.members().is_empty() && lacks_quorum(&draft, limits) {
        let rescued = with(&joining::rescuers(start, limits.clock));
        if rescued.quorum_holds() && rescued.check().is_ok() {
            draft = rescued;
        }
    }
    if draft.check().is_ok() {
        wait = joining::join_in_two_turns(&mut draft, ring, limits).or(wait);
        leaving::await_turn(&mut draft, limits);
        leaving::leave_zone_by_zone(&mut draft);
    }
    for (index, receiver) in start.receivers.iter().enumerate() {
        if let Some(reason) = joining::reason_to_keep_out(receiver, limits) {
            draft.hold(&[index], reason);
        }
    }
    (draft, wait)
}

/// Even with the members that are due to leave, and must wait for their turn.
fn lacks_quorum(draft: &Draft, limits: Limits) -> bool {
    if draft.quorum_holds() {
        return false;
    }
    let mut with_waiting = draft.clone();
    leaving::await_turn(&mut with_waiting, limits);
    !with_waiting.quorum_holds()
}
