//! Who leaves: at once when the operator wants it, and reluctantly when a pod is unavailable.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    draft::{Draft, Index, Limits},
    pod::{Candidacy, RingPod},
};
use crate::{
    model::{Condition, MaxUnavailable},
    rules::{
        clock::PausableClock,
        reason::{ChangeReason, Reason},
    },
    thanos::ZoneSizes,
};

/// Takes out the members that are no longer wanted. Only usability holds them.
pub(super) fn remove_unwanted(draft: &mut Draft) {
    let is_dying = |receiver: &RingPod| {
        matches!(receiver.candidacy, Candidacy::Ended(ChangeReason::ScaleDown | ChangeReason::Orphaned))
    };
    let mut dying = draft.find(is_dying);
    let living = draft.find(|receiver| receiver.is_member() && !receiver.is_staying() && !is_dying(receiver));
    let all = [dying.as_slice(), &living].concat();
    if all.is_empty() {
        return;
    }
    if let Err(defect) = draft.remove_all(&all) {
        // Each dead address costs quorum, so shed what the floor allows. Living pods still take
        // writes, and removing only some of them would just crowd the others.
        dying.sort_by_key(|&index| (!draft.receivers[index].condition.is_down(), Reverse(index)));
        draft.remove_most(&dying).ok();
        draft.remove_all(&living).ok();
        draft.hold_as_unusable(&all, defect);
    }
}

/// Takes out the orphans whose grace is over, if the others can serve without them.
pub(super) fn remove_orphans(draft: &mut Draft, clock: &PausableClock) {
    let due = draft.find(
        |receiver| matches!(receiver.candidacy, Candidacy::Orphan { until } if clock.has_reached(until)),
    );
    if !due.is_empty() && draft.remove_all(&due).is_ok() && !draft.quorum_holds() {
        draft.add(&due);
    }
}

/// A router cuts the calls in flight to an endpoint that it loses, so for a pod that serves, to leave is like to stop.
pub(super) fn await_turn(draft: &mut Draft, limits: Limits) {
    let Some(guard) = limits.guard else { return };
    let mut waiting = draft.find(|receiver| {
        let is_planned = matches!(
            receiver.reason_to_leave(),
            ChangeReason::Drained | ChangeReason::Retiring | ChangeReason::Orphaned
        );
        let may_serve = match receiver.condition {
            Condition::Available => true,
            Condition::Unknown => false,
            // On an old view, one that was down may be up again.
            _ => limits.clock.is_stopped(),
        };
        receiver.is_member() && may_serve && is_planned && !guard.may_leave.contains(receiver.name)
    });
    waiting.retain(|&index| !draft.lists(index));
    keep_if_usable(draft, &waiting, Reason::AwaitsTurn);
}

/// Two cut copies fail a write. So where several zones shrink, all but one wait for a later write.
pub(super) fn leave_zone_by_zone(draft: &mut Draft) {
    let mut leaving = draft.find(|receiver| {
        let may_have_calls =
            matches!(receiver.condition, Condition::Available | Condition::Terminating | Condition::Unknown);
        receiver.is_member()
            && may_have_calls
            && !matches!(receiver.reason_to_leave(), ChangeReason::Superseded | ChangeReason::Unavailable)
    });
    leaving.retain(|&index| !draft.lists(index));
    let Some(first) = leaving.first().map(|&index| draft.zone(index)) else { return };
    leaving.retain(|&index| draft.zone(index) != first);
    keep_if_usable(draft, &leaving, Reason::Leaving);
}

fn keep_if_usable(draft: &mut Draft, leaving: &[Index], reason: Reason) {
    if leaving.is_empty() {
        return;
    }
    draft.add(leaving);
    if draft.check().is_ok() {
        draft.hold(leaving, reason);
    } else {
        draft.remove_all(leaving).ok();
    }
}

/// Takes out members that have been unavailable for too long.
pub(super) fn remove_unavailable(draft: &mut Draft, limits: Limits) {
    let deadlines = |index: Index| draft.receivers[index].deadlines;
    let mut due =
        draft.find(|receiver| receiver.deadlines.must_leave.is_some_and(|due| limits.clock.has_reached(due)));
    due.retain(|&index| draft.lists(index));
    due.sort_by_key(|&index| deadlines(index).must_leave);
    let dying: Vec<_> = due.extract_if(.., |&mut index| draft.receivers[index].is_out_of_memory).collect();
    let (replaced, failed): (Vec<_>, Vec<_>) = due
        .iter()
        .partition(|&&index| deadlines(index).grace_over.is_some_and(|over| !limits.clock.has_reached(over)));

    draft.hold(&dying, Reason::OutOfMemory);
    if !replaced.is_empty() {
        let mut sparing = draft.clone();
        remove_within_limit(&mut sparing, &failed, limits);
        if sparing.quorum_holds() {
            sparing.hold(&replaced, Reason::Replacement);
            *draft = sparing;
            return;
        }
    }
    remove_within_limit(draft, &[failed, replaced].concat(), limits);
}

/// Takes out the member that stalls the routers, unless the ring needs it for its quorum.
pub(super) fn remove_too_slow(draft: &mut Draft, limits: Limits) {
    let mut due = draft.find(|receiver| receiver.is_too_slow && receiver.is_member());
    due.retain(|&index| draft.lists(index));
    if due.is_empty() || limits.clock.is_stopped() {
        return;
    }
    let (fitting, _) = split_by_limit(draft, &due, limits.max_unavailable);
    if draft.remove_all(&fitting).is_ok() && !draft.quorum_holds() {
        draft.add(&fitting);
    }
}

/// Shrinking by halves overloads the survivors one after another, while senders would have retried.
/// So either all of `due` leave, or only as many as restore quorum.
fn remove_within_limit(draft: &mut Draft, due: &[Index], limits: Limits) {
    if due.is_empty() {
        return;
    }
    let (fitting, excess) = split_by_limit(draft, due, limits.max_unavailable);
    if excess.is_empty() && draft.remove_all(due).is_ok() {
        return;
    }
    // Even past the limit, the floor is the better explanation if it would stop a single one.
    let defect = draft.clone().remove_all(if excess.is_empty() { due } else { &due[..1] }).err();

    if !draft.quorum_holds() {
        let overdrawn = draft.zones(&excess);
        let gives_way = limits.gives_way.is_some_and(|time| limits.clock.has_reached(time));
        let restored = restoring_quorum(draft, &fitting, &overdrawn)
            .or_else(|| gives_way.then(|| restoring_quorum(draft, due, &overdrawn)).flatten());
        if let Some(restored) = restored {
            *draft = restored;
        }
    }
    match defect {
        Some(defect) => draft.hold_as_unusable(due, defect),
        None => draft.hold(due, Reason::Budget),
    }
}

/// Those of `due` that fit their zone's limit, and the rest.
fn split_by_limit(draft: &Draft, due: &[Index], limit: MaxUnavailable) -> (Vec<Index>, Vec<Index>) {
    let mut already_out = draft.find(RingPod::is_out);
    already_out.retain(|&index| !draft.lists(index));
    let already_out = draft.zones(&already_out);
    let mut leaving = ZoneSizes::default();
    due.iter().partition(|&&index| {
        let zone = draft.zone(index);
        leaving.add(zone);
        already_out.of(zone) + leaving.of(zone)
            <= limit.allowed(draft.sizes().of(zone) + already_out.of(zone))
    })
}

/// The ring without `leavers`, if quorum then holds. An `overdrawn` zone keeps its own if it holds anyway.
fn restoring_quorum<'a>(draft: &Draft<'a>, leavers: &[Index], overdrawn: &ZoneSizes) -> Option<Draft<'a>> {
    let mut restored = draft.clone();
    restored.remove_most(leavers).ok();
    if !restored.quorum_holds() {
        return None;
    }
    let mut by_zone = BTreeMap::<_, Vec<_>>::new();
    for &index in
        leavers.iter().filter(|&&index| !restored.lists(index) && overdrawn.of(draft.zone(index)) > 0)
    {
        by_zone.entry(draft.zone(index)).or_default().push(index);
    }
    for leavers in by_zone.values() {
        let mut gentler = restored.clone();
        gentler.add(leavers);
        if gentler.quorum_holds() && gentler.check().is_ok() {
            restored = gentler;
        }
    }
    Some(restored)
}
