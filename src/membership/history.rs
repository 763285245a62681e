//! What one pod has done lately, and the deadlines that follow from it.

use std::{ops::Range, time::Duration};

use super::{Condition, Mode, Pod, RemovalDelay, record::Mark};
use crate::time::Time;

/// Downtime adds up over this many removal delays.
const WINDOW_IN_DELAYS: u32 = 4;

#[derive(Debug, Default)]
pub(super) struct History {
    uid: Option<String>,
    ready_changed: Option<Time>,
    /// Whether this very pod, and not an earlier one of its name, was seen available.
    seen_available: bool,
    qualified_since: Option<Time>,
    outage: Option<Outage>,
    earlier_outages: Vec<Range<Time>>,
    /// A batch of joins has given up waiting for it.
    pub waited_out: bool,
}

#[derive(Debug)]
struct Outage {
    since: Time,
    replaced_since: Option<Time>,
    seen_terminating: bool,
}

pub(super) struct Sighting<'a> {
    pub pod: Option<&'a Pod>,
    pub condition: Condition,
    /// Whether the pod is fit to join in this mode.
    pub qualifies: bool,
    pub is_member: bool,
    /// Only at start does the pod's own account of its past count.
    pub is_first: bool,
}

/// The durations that turn a history into deadlines.
pub(super) struct Patience {
    pub mode: Mode,
    pub settle: Duration,
    pub removal_delay: RemovalDelay,
    pub grace: Duration,
}

/// Each holds only as long as the pod stays as it is.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Deadlines {
    /// It has qualified for long enough to join.
    pub settled: Option<Time>,
    /// It has also served its probation for flapping.
    pub trusted: Option<Time>,
    /// Its record is cleared.
    pub cleared: Option<Time>,
    /// It has been down for long enough to leave.
    pub due: Option<Time>,
    /// Being replaced no longer excuses it.
    pub grace_over: Option<Time>,
}

impl Deadlines {
    pub fn all(self) -> impl Iterator<Item = Time> {
        [self.settled, self.trusted, self.cleared, self.due, self.grace_over].into_iter().flatten()
    }
}

impl History {
    pub fn is_down(&self) -> bool {
        self.outage.is_some()
    }

    pub fn observe(&mut self, seen: &Sighting, patience: &Patience, now: Time) {
        let uid = seen.pod.map(|pod| &pod.uid);
        let ready_changed = seen.pod.and_then(|pod| pod.ready_changed);
        if self.uid.as_ref() != uid {
            self.uid = uid.cloned();
            self.seen_available = false;
            self.qualified_since = None;
        }
        // A new transition time betrays a blip between two looks at the pod.
        if std::mem::replace(&mut self.ready_changed, ready_changed) != ready_changed
            && patience.mode != Mode::Static
        {
            self.qualified_since = None;
        }
        let since = match ready_changed {
            Some(changed) if seen.is_first && seen.condition != Condition::Terminating => changed.min(now),
            _ => now,
        };
        self.seen_available |= seen.condition == Condition::Available;
        self.qualified_since = seen.qualifies.then(|| self.qualified_since.unwrap_or(since));

        if !seen.is_member {
            // A pod joins with a clean slate, or its start-up would count against it.
            self.outage = None;
            self.earlier_outages.clear();
            return;
        }
        self.waited_out = false;
        if seen.condition.is_down() {
            let outage =
                self.outage.get_or_insert(Outage { since, replaced_since: None, seen_terminating: false });
            outage.seen_terminating |= seen.condition == Condition::Terminating;
            if outage.seen_terminating || !self.seen_available {
                outage.replaced_since.get_or_insert(since);
            }
        } else if let Some(outage) = self.outage.take()
            && let RemovalDelay::After(delay) = patience.removal_delay
        {
            let window_start = now - delay.saturating_mul(WINDOW_IN_DELAYS);
            self.earlier_outages.retain(|earlier| earlier.end > window_start);
            // Time spent being replaced is forgotten.
            self.earlier_outages.push(outage.since..outage.replaced_since.unwrap_or(now));
        }
    }

    pub fn deadlines(&self, mark: &Mark, patience: &Patience) -> Deadlines {
        let qualified_for = |duration| self.qualified_since.map(|since| since + duration);
        let mut deadlines = Deadlines {
            settled: qualified_for(patience.settle),
            trusted: qualified_for(patience.settle.max(mark.probation())),
            cleared: qualified_for(Mark::CLEARED_AFTER).filter(|_| mark.departures > 0),
            ..Deadlines::default()
        };
        if let (Some(outage), RemovalDelay::After(delay)) = (&self.outage, patience.removal_delay) {
            let at_once = patience.mode == Mode::Dynamic && outage.seen_terminating;
            deadlines.due =
                Some(if at_once { outage.since } else { self.downtime_reaches(delay, outage.since) });
            if patience.mode == Mode::ReadyOnly {
                deadlines.grace_over = outage.replaced_since.map(|since| since + patience.grace);
            }
        }
        deadlines
    }

    /// The window holds one delay of downtime once it holds no more than the rest in uptime. So walk
    /// back from the present outage until that much uptime has passed: the window starts there.
    fn downtime_reaches(&self, delay: Duration, down_since: Time) -> Time {
        let mut uptime_left = delay.saturating_mul(WINDOW_IN_DELAYS - 1);
        let mut cursor = down_since;
        for earlier in self.earlier_outages.iter().rev() {
            let Some(left) = uptime_left.checked_sub(cursor.since(earlier.end)) else { break };
            (uptime_left, cursor) = (left, earlier.start);
        }
        down_since.max(cursor - uptime_left + delay.saturating_mul(WINDOW_IN_DELAYS))
    }

    /// Moves the past forward, as if `frozen` had never gone by.
    pub fn skip(&mut self, frozen: Duration) {
        let outage =
            self.outage.iter_mut().flat_map(|o| [&mut o.since].into_iter().chain(&mut o.replaced_since));
        let earlier = self.earlier_outages.iter_mut().flat_map(|range| [&mut range.start, &mut range.end]);
        for time in outage.chain(earlier).chain(&mut self.qualified_since) {
            *time = *time + frozen;
        }
    }
}
