//! Members whose StatefulSet is gone. Deleting one with `--cascade=orphan` and creating it again is how volumes are
//! resized, and a slip in a label looks the same. One that leaves cannot return, so none leaves in a hurry.

use super::{pod::Candidacy, reason::ChangeReason};
use crate::{
    model::{Condition, Mode, RemovalDelay, RingInput},
    rules::membership::memory::{Deadlines, Orphans, Tick},
};

/// Of one of the `orphans`, whose pod is in `condition`.
pub(super) fn judge(
    ring: &RingInput,
    orphans: Orphans,
    flushes: bool,
    condition: Condition,
    now: Tick,
) -> (Candidacy, Deadlines) {
    let (policy, grace) = (ring.policy, ring.policy.disruption_grace);
    let orphan = Candidacy::Orphan { until: orphans.since + grace };
    let Some(down_since) = orphans.down_since else { return (orphan, Deadlines::default()) };
    if orphans.are_gone {
        // With nothing to take their place, their end is the ring's.
        let is_last = ring.sets.is_empty() && (ring.is_stand_in || ring.base.endpoints.is_empty());
        let until = down_since + if is_last { grace } else { policy.broken_after(flushes).min(grace) };
        let candidacy =
            if now < until { Candidacy::Orphan { until } } else { Candidacy::Ended(ChangeReason::Orphaned) };
        return (candidacy, Deadlines::default());
    }
    let due = match policy.removal_delay(flushes) {
        RemovalDelay::After(delay) if policy.mode != Mode::Static => Some(down_since + delay),
        _ => None,
    };
    let is_replaced = policy.mode == Mode::ReadyOnly && condition != Condition::Unready;
    (orphan, Deadlines { due, grace_over: is_replaced.then_some(down_since + grace), ..Deadlines::default() })
}
