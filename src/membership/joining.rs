//! Who joins now, and who waits for others so that series move only once.

use std::collections::BTreeSet;

use super::{
    Mode, Pass, Reason,
    draft::{Draft, SeatIndex},
    roster::Seat,
};
use crate::time::Time;

#[derive(Default)]
pub(super) struct Admission {
    pub joiners: Vec<SeatIndex>,
    /// Why the other fit candidates wait, and until when.
    pub wait: Option<(Reason, Time)>,
    /// The batch has run out of patience with the candidates that are not fit yet.
    pub timed_out: bool,
}

/// `ring` lists the published members.
pub(super) fn admit(ring: &Draft, pass: &Pass) -> Admission {
    let at_once = |joiners| Admission { joiners, ..Admission::default() };
    if pass.policy.mode == Mode::Static && ring.sizes().total() == 0 {
        return at_once(ring.find(Seat::is_pending));
    }

    let is_fit = |seat: &Seat| seat.deadlines.trusted.is_some_and(|trusted| trusted <= pass.now);
    let fit = ring.find(|seat| seat.is_pending() && is_fit(seat));
    let Some(first_fit) = fit.iter().filter_map(|&index| ring.seats[index].deadlines.trusted).min() else {
        return Admission::default();
    };
    let deadline = first_fit + pass.policy.scale_up_wait;
    if deadline <= pass.now {
        return Admission { timed_out: true, ..at_once(fit) };
    }

    let is_awaited = |seat: &Seat| seat.is_pending() && !is_fit(seat) && !seat.is_out() && !seat.waited_out;
    let reason = if ring.seats.iter().any(is_awaited) {
        Reason::Batching
    } else if unbalances_zones(ring, &fit) {
        Reason::Balancing
    } else {
        return at_once(fit);
    };
    Admission { wait: Some((reason, deadline)), ..at_once(first_members(ring, fit)) }
}

/// Everyone who would join if neither batching nor probation applied.
pub(super) fn rescuers(ring: &Draft, now: Time) -> Vec<SeatIndex> {
    ring.find(|seat| seat.is_pending() && seat.deadlines.settled.is_some_and(|settled| settled <= now))
}

fn unbalances_zones(ring: &Draft, joiners: &[SeatIndex]) -> bool {
    let staying = ring.find(Seat::is_staying);
    let before = ring.zones(&staying);
    before.count() > 1 && before.are_equal() && !ring.zones(&[&staying, joiners].concat()).are_equal()
}

/// An empty ring or zone is entered early by a majority, so that a few pods do not get the load of all.
fn first_members(ring: &Draft, mut fit: Vec<SeatIndex>) -> Vec<SeatIndex> {
    let staying = ring.zones(&ring.find(Seat::is_staying));
    if staying.total() == 0 {
        return if 2 * fit.len() > ring.find(Seat::is_pending).len() { fit } else { Vec::new() };
    }
    let placed = ring.zones(&ring.find(|seat| seat.is_pending() && !seat.zone_is_guess));
    let could_be_anywhere = ring.find(|seat| seat.is_pending() && seat.zone_is_guess).len();
    let entered: BTreeSet<_> = (ring.zones(&fit).iter())
        .filter(|&(zone, fit)| staying.of(zone) == 0 && 2 * fit > placed.of(zone) + could_be_anywhere)
        .map(|(zone, _)| zone)
        .collect();
    fit.retain(|&index| entered.contains(ring.zone(index)));
    fit
}
