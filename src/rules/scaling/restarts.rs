//! How often a retiring pod has restarted, and why.

use std::time::Duration;

use super::progress::RetiringStep;
use crate::{
    model::{Condition, Pod},
    rules::blocked::MOST_EVICTIONS,
    time::Time,
};

/// A node drain or two may meet a retirement. More than that is a pod that will not get through the store delay.
const MOST_UNPLANNED: u32 = 2;
/// A deletion is seen a little after it began.
const WATCH_LAG: Duration = Duration::from_secs(1);

/// The counts begin again with each template, since that is how a cause is mended.
#[derive(Debug, Default)]
pub struct Restarts {
    uid: Option<String>,
    revision: Option<String>,
    container_restarts: u32,
    /// While it terminates, since when, and for how long it may.
    stopping: Option<(Time, Duration)>,
    flushes: u32,
    unplanned: u32,
    /// The grace period, if the last pod used all of it.
    pub killed_after: Option<Duration>,
}

impl Restarts {
    pub fn observe(&mut self, pod: Option<&Pod>, step: RetiringStep, now: Time) {
        let is_same_pod = pod.is_some_and(|pod| self.uid.as_ref() == Some(&pod.uid));
        if !is_same_pod && let Some((since, grace)) = self.stopping.take() {
            self.killed_after = (now + WATCH_LAG >= since + grace).then_some(grace);
        }
        let Some(pod) = pod else { return };
        if is_same_pod {
            self.unplanned += pod.restarts.saturating_sub(self.container_restarts);
        } else if self.uid.is_none() || self.revision != pod.revision {
            *self = Self::default();
        } else if step == RetiringStep::Flushing {
            self.flushes += 1;
        } else {
            self.unplanned += 1;
        }
        self.uid = Some(pod.uid.clone());
        self.revision.clone_from(&pod.revision);
        self.container_restarts = pod.restarts;
        if pod.condition == Condition::Terminating {
            self.stopping.get_or_insert((now, pod.termination_grace));
        }
    }

    pub fn begin_flushing(&mut self) {
        self.flushes = 0;
    }

    pub fn have_failed_to_flush(&self) -> bool {
        self.flushes >= MOST_EVICTIONS
    }

    /// Whether it has restarted even after its head was flushed.
    pub fn were_in_vain(&self) -> bool {
        self.unplanned > 0 || self.have_failed_to_flush()
    }

    pub fn are_too_many(&self) -> bool {
        self.unplanned > MOST_UNPLANNED
    }
}
