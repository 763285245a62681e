//! How long one candidate has been fit for its ring, and the deadlines that follow from that and from its history.

use std::time::Duration;

use crate::{
    model::{Candidate, Mode, PodRecord, Policy, RemovalDelay},
    rules::{
        clock::Tick,
        history::{PodChanges, PodHistory},
    },
};

#[derive(Debug, Default)]
pub(super) struct CandidateMemory {
    /// Of its history, as last seen.
    changes: PodChanges,
    qualified_since: Option<Tick>,
    /// [`Delays::discovery`] as it was then, until it joins. Pods that start a ring together are all new to queriers.
    discovery: Duration,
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
    /// It has also served its probation for flapping, and queriers have found it if they must.
    pub may_join: Option<Tick>,
    pub found_by_queriers: Option<Tick>,
    /// A member that is listed in another zone has been up for long enough to move.
    pub may_change_zone: Option<Tick>,
    pub record_cleared: Option<Tick>,
    /// It has been down for long enough to leave.
    pub must_leave: Option<Tick>,
    /// Being replaced no longer excuses it.
    pub grace_over: Option<Tick>,
}

impl CandidateMemory {
    pub fn is_new_to_queriers(&self) -> bool {
        !self.discovery.is_zero()
    }

    pub fn has_turned_ready(&self, history: &PodHistory) -> bool {
        history.changes.times_ready > self.changes.times_ready
    }

    pub fn miss_batch(&mut self) {
        if self.batch == Batch::Awaited {
            self.batch = Batch::Missed;
        }
    }

    /// `fit_since` is what to count from, if the pod is fit to join and was not known to be.
    pub fn observe(
        &mut self,
        candidate: &Candidate,
        history: &PodHistory,
        fit_since: Option<Tick>,
        delays: &Delays,
    ) {
        let is_new_pod = history.changes.replacements != self.changes.replacements;
        let has_blipped = self.has_turned_ready(history) && delays.policy.mode != Mode::Static;
        self.changes = history.changes;
        if is_new_pod || has_blipped || fit_since.is_none() {
            self.qualified_since = None;
        }
        if self.qualified_since.is_none() {
            self.qualified_since = fit_since;
            self.discovery = delays.discovery;
            if self.batch == Batch::Overdue {
                self.batch = Batch::Missed;
            }
        }
        if candidate.published.is_some() {
            self.batch = Batch::Awaited;
            self.discovery = Duration::ZERO;
        }
    }

    pub fn deadlines(
        &self,
        candidate: &Candidate,
        history: &PodHistory,
        record: &PodRecord,
        delays: &Delays,
    ) -> Deadlines {
        let policy = delays.policy;
        let mut deadlines = Deadlines::default();
        if let Some(since) = self.qualified_since {
            let longest_discovery =
                if record.out_of.is_some() { delays.rediscovery } else { delays.discovery };
            let discovery = longest_discovery.min(self.discovery);
            deadlines.settled = Some(since + delays.settle);
            deadlines.may_join = Some(since + delays.settle.max(record.probation()).max(discovery));
            deadlines.found_by_queriers = Some(since + delays.query_delay);
            if candidate.is_misplaced() {
                deadlines.may_change_zone = Some(since + policy.reconnect_delay);
            }
            if record.departures > 0 {
                deadlines.record_cleared = Some(since + record.time_to_clear());
            }
        }
        if let (Some(outage), RemovalDelay::After(delay)) = (history.outage, delays.removal_delay)
            && candidate.published.is_some()
        {
            let leaves_at_once = policy.mode == Mode::Dynamic && outage.was_terminating;
            deadlines.must_leave =
                if leaves_at_once { Some(outage.since) } else { history.downtime_reaches(delay) };
            if policy.mode == Mode::ReadyOnly {
                deadlines.grace_over = outage.replaced_since.map(|since| since + policy.disruption_grace);
            }
        }
        deadlines
    }
}
