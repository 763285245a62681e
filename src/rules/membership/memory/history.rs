//! What one pod has done lately, and the deadlines that follow from it.

use std::{ops::Range, time::Duration};

use super::clock::{Clock, Tick};
use crate::{
    model::{Candidate, Condition, Mode, PodRecord, Policy, RemovalDelay},
    time::Time,
};

/// Downtime adds up over this many removal delays.
const WINDOW_IN_DELAYS: u32 = 4;

#[derive(Debug, Default)]
pub(super) struct History {
    uid: Option<String>,
    ready_changed: Option<Time>,
    /// Whether this very pod, and not an earlier one of its name, was seen available.
    seen_available: bool,
    qualified_since: Option<Tick>,
    /// [`Delays::discovery`] as it was then, until it joins. Pods that start a ring together are all new to queriers.
    discovery: Duration,
    outage: Option<Outage>,
    earlier_outages: Vec<Range<Tick>>,
    pub batch: Batch,
}

/// Where a pod outside the ring stands with the batch in which it could join.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Batch {
    #[default]
    Awaited,
    /// A batch has joined without it, so no other waits for it.
    Missed,
    /// Its time to wait for others has run out, and it has been fit ever since.
    Overdue,
}

#[derive(Debug)]
struct Outage {
    since: Tick,
    replaced_since: Option<Tick>,
    seen_terminating: bool,
}

/// The durations that turn a history into deadlines.
pub(super) struct Delays<'a> {
    pub policy: &'a Policy,
    pub settle: Duration,
    pub query_delay: Duration,
    /// That delay for a pod that is new to the ring, if the ring serves.
    pub discovery: Duration,
    /// The part of that which a pod that returns waits too.
    pub rediscovery: Duration,
    pub removal_delay: RemovalDelay,
}

/// Each holds only as long as the pod stays as it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deadlines {
    /// It has qualified for long enough to join.
    pub settled: Option<Tick>,
    /// It has also served its probation for flapping, and queriers have found it.
    pub trusted: Option<Tick>,
    /// Queriers have found it. Only an edit of the base waits for this, and has its own wake-up.
    pub found: Option<Tick>,
    /// A member that is listed in another zone has been up for long enough to move.
    pub reached: Option<Tick>,
    /// Its record is cleared.
    pub cleared: Option<Tick>,
    /// It has been down for long enough to leave.
    pub due: Option<Tick>,
    /// Being replaced no longer excuses it.
    pub grace_over: Option<Tick>,
}

impl Deadlines {
    pub fn all(self) -> impl Iterator<Item = Tick> {
        [self.settled, self.trusted, self.reached, self.cleared, self.due, self.grace_over]
            .into_iter()
            .flatten()
    }
}

impl History {
    pub fn is_down(&self) -> bool {
        self.outage.is_some()
    }

    pub fn is_new_to_queriers(&self) -> bool {
        !self.discovery.is_zero()
    }

    pub fn miss_batch(&mut self) {
        if self.batch == Batch::Awaited {
            self.batch = Batch::Missed;
        }
    }

    /// `qualifies` is whether the pod is fit to join. Only at the first look does its own account of its past count.
    pub fn observe(
        &mut self,
        seen: &Candidate,
        qualifies: bool,
        is_first: bool,
        delays: &Delays,
        clock: &Clock,
    ) {
        let now = clock.now();
        let uid = seen.pod.map(|pod| &pod.uid);
        let ready_changed = seen.pod.and_then(|pod| pod.ready_changed);
        if self.uid.as_ref() != uid {
            self.uid = uid.cloned();
            self.seen_available = false;
            self.qualified_since = None;
        }
        // A new transition time betrays a blip between two looks at the pod.
        if std::mem::replace(&mut self.ready_changed, ready_changed) != ready_changed
            && delays.policy.mode != Mode::Static
        {
            self.qualified_since = None;
        }
        let since = match ready_changed {
            Some(changed) if is_first && seen.condition != Condition::Terminating => clock.at(changed),
            _ => now,
        };
        self.seen_available |= seen.condition == Condition::Available;
        if self.batch == Batch::Overdue && !(qualifies && self.qualified_since.is_some()) {
            self.batch = Batch::Missed;
        }
        if self.qualified_since.is_none() {
            self.discovery = delays.discovery;
        }
        self.qualified_since = qualifies.then(|| self.qualified_since.unwrap_or(since));

        if seen.published.is_none() {
            // A pod joins with a clean slate, or its start-up would count against it.
            self.outage = None;
            self.earlier_outages.clear();
            return;
        }
        (self.batch, self.discovery) = (Batch::Awaited, Duration::ZERO);
        if seen.condition.is_down() {
            let outage =
                self.outage.get_or_insert(Outage { since, replaced_since: None, seen_terminating: false });
            outage.seen_terminating |= seen.condition == Condition::Terminating;
            if outage.seen_terminating || !self.seen_available {
                outage.replaced_since.get_or_insert(since);
            }
        } else if let Some(outage) = self.outage.take()
            && let RemovalDelay::After(delay) = delays.removal_delay
        {
            let window_start = now - delay.saturating_mul(WINDOW_IN_DELAYS);
            self.earlier_outages.retain(|earlier| earlier.end > window_start);
            // Time spent being replaced is forgotten.
            self.earlier_outages.push(outage.since..outage.replaced_since.unwrap_or(now));
        }
    }

    pub fn deadlines(&self, candidate: &Candidate, record: &PodRecord, delays: &Delays) -> Deadlines {
        let qualified_for = |duration| self.qualified_since.map(|since| since + duration);
        let longest = if record.out_of.is_some() { delays.rediscovery } else { delays.discovery };
        let discovery = longest.min(self.discovery);
        let mut deadlines = Deadlines {
            settled: qualified_for(delays.settle),
            trusted: qualified_for(delays.settle.max(record.probation()).max(discovery)),
            found: qualified_for(delays.query_delay),
            reached: qualified_for(delays.policy.reconnect_delay).filter(|_| candidate.is_misplaced()),
            cleared: qualified_for(PodRecord::CLEARED_AFTER).filter(|_| record.departures > 0),
            ..Deadlines::default()
        };
        if let (Some(outage), RemovalDelay::After(delay)) = (&self.outage, delays.removal_delay) {
            let at_once = delays.policy.mode == Mode::Dynamic && outage.seen_terminating;
            deadlines.due =
                Some(if at_once { outage.since } else { self.downtime_reaches(delay, outage.since) });
            if delays.policy.mode == Mode::ReadyOnly {
                deadlines.grace_over =
                    outage.replaced_since.map(|since| since + delays.policy.disruption_grace);
            }
        }
        deadlines
    }

    /// The window holds one delay of downtime once it holds no more than the rest in uptime. So walk
    /// back from the present outage until that much uptime has passed: the window starts there.
    fn downtime_reaches(&self, delay: Duration, down_since: Tick) -> Tick {
        let mut uptime_left = delay.saturating_mul(WINDOW_IN_DELAYS - 1);
        let mut cursor = down_since;
        for earlier in self.earlier_outages.iter().rev() {
            let Some(left) = uptime_left.checked_sub(cursor.since(earlier.end)) else { break };
            (uptime_left, cursor) = (left, earlier.start);
        }
        down_since.max(cursor - uptime_left + delay.saturating_mul(WINDOW_IN_DELAYS))
    }
}
