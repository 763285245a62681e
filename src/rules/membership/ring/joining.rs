//! Who joins now, and who waits for others so that series move only once.

use std::{collections::BTreeSet, time::Duration};

use super::{
    draft::{Constraints, Draft, Index, Limits},
    pod::RingPod,
};
use crate::{
    model::{Mode, Policy, RingInput},
    rules::{
        clock::{PausableClock, Tick},
        membership::memory::Batch,
        reason::Reason,
    },
};

/// For a new member to get its first samples, and for queriers, which look every 5 s, to learn of them.
const FIRST_SAMPLES: Duration = Duration::from_secs(15);

/// Why fit candidates wait, and until when.
pub type JoinWait = Option<(Reason, Tick)>;

/// Who joins now. `ring` lists the published members.
pub(super) fn admit(ring: &Draft, policy: &Policy, limits: Limits) -> (Vec<Index>, JoinWait) {
    let clock = limits.clock;
    let is_kept_out = |receiver: &RingPod| reason_to_keep_out(receiver, limits).is_some();
    if policy.mode == Mode::Static && ring.sizes().total() == 0 {
        return (ring.find(RingPod::is_pending), None);
    }
    let fit_since = |receiver: &RingPod| {
        receiver
            .deadlines
            .may_join
            .filter(|&at| receiver.is_pending() && !is_kept_out(receiver) && clock.has_reached(at))
    };
    let fit = ring.find(|receiver| fit_since(receiver).is_some());
    let is_overdue = |receiver: &RingPod| receiver.batch == Batch::Overdue;
    let waiting = ring.receivers.iter().filter(|receiver| !is_overdue(receiver)).filter_map(fit_since);
    let Some(opened) = waiting.min() else { return (fit, None) };
    if has_one_that_need_not_wait(ring, &fit) {
        return (fit, None);
    }

    let is_awaited = |receiver: &RingPod| {
        receiver.is_pending()
            && fit_since(receiver).is_none()
            && !is_kept_out(receiver)
            && !receiver.is_out()
            && receiver.batch == Batch::Awaited
    };
    let reason = if ring.receivers.iter().any(is_awaited) {
        Reason::Batching
    } else if unbalances_zones(ring, &fit) && !ring.receivers.iter().any(is_kept_out) {
        Reason::Balancing
    } else {
        return (fit, None);
    };
    let is_first_member = first_members(ring, &fit);
    let early =
        fit.iter().copied().filter(|&index| is_overdue(&ring.receivers[index]) || is_first_member(index));
    (early.collect(), Some((reason, opened + policy.scale_up_wait)))
}

pub(super) fn reason_to_keep_out(receiver: &RingPod, limits: Limits) -> Option<Reason> {
    limits.guard?.kept_out.get(receiver.name).copied()
}

/// Whether one of `fit` has waited long enough and can join, so that the others go with it.
fn has_one_that_need_not_wait(ring: &Draft, fit: &[Index]) -> bool {
    let mut overdue = fit.iter().filter(|&&index| ring.receivers[index].batch == Batch::Overdue).peekable();
    overdue.peek().is_some()
        && (overdue.any(|&index| ring.sizes().of(ring.zone(index)) > 0) || {
            let mut grown = ring.clone();
            grown.add(fit);
            grown.check().is_ok()
        })
}

/// Everyone who would join without batching, probation or the query delay.
pub(super) fn rescuers(ring: &Draft, clock: &PausableClock) -> Vec<Index> {
    ring.find(|receiver| {
        receiver.is_pending() && receiver.deadlines.settled.is_some_and(|settled| clock.has_reached(settled))
    })
}

/// Queriers pass over a pod that had no samples when they last looked, so no series may get all its copies on such
/// pods. Where a second write is enough to prevent that, some of the new pods wait for it.
pub(super) fn join_in_two_turns(draft: &mut Draft, ring: &RingInput, limits: Limits) -> JoinWait {
    let (Constraints { settings, routers, .. }, Limits { last_join, clock, .. }) =
        (draft.constraints, limits);
    let mut new = draft.find(|receiver| receiver.is_pending() && !receiver.is_out());
    new.retain(|&index| draft.lists(index));
    let minds_queriers = ring.query_delay >= FIRST_SAMPLES && ring.policy.mode != Mode::Static;
    // Under hashmod every write moves nearly all series.
    if new.is_empty() || !minds_queriers || !ring.is_serving() || routers.use_hashmod_for(settings) {
        return None;
    }
    let copies = routers.replication_factor().filter(|&copies| copies > 1)?;
    let has_one_copy_per_zone = draft.sizes().count() >= copies && !settings.ignores_zones();
    let holder =
        |index| if has_one_copy_per_zone { draft.zone(index) } else { draft.receivers[index].address };
    let holders: BTreeSet<_> = new.iter().map(|&index| holder(index)).collect();

    let turn_ends = last_join.map(|joined| joined + FIRST_SAMPLES).filter(|&end| !clock.has_reached(end));
    if turn_ends.is_none() {
        if holders.len() > 2 * (copies - 1) {
            return None;
        }
        let first_to_wait = *holders.iter().nth(copies - 1)?;
        new.retain(|&index| holder(index) >= first_to_wait);
    }
    draft.remove_all(&new).ok()?;
    if !draft.quorum_holds() {
        draft.add(&new);
        return None;
    }
    Some((Reason::Settling, turn_ends.unwrap_or(clock.now() + FIRST_SAMPLES)))
}

fn unbalances_zones(ring: &Draft, joiners: &[Index]) -> bool {
    let staying = ring.find(RingPod::is_staying);
    let before = ring.zones(&staying);
    before.count() > 1 && before.are_equal() && !ring.zones(&[&staying, joiners].concat()).are_equal()
}

/// An empty ring or zone is entered early by a majority, so that a few pods do not get the load of all.
fn first_members<'a>(ring: &'a Draft<'a>, fit: &[Index]) -> impl Fn(Index) -> bool + use<'a> {
    let staying = ring.zones(&ring.find(RingPod::is_staying));
    let pending = ring.find(RingPod::is_pending);
    let (guessed, placed): (Vec<_>, Vec<_>) =
        pending.iter().partition(|&&index| ring.receivers[index].zone_is_guess);
    let (is_majority, fit, placed) = (2 * fit.len() > pending.len(), ring.zones(fit), ring.zones(&placed));
    move |index| match ring.zone(index) {
        _ if staying.count() == 0 => is_majority,
        zone => staying.of(zone) == 0 && 2 * fit.of(zone) > placed.of(zone) + guessed.len(),
    }
}
