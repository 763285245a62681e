//! The write in flight to one object. Writes go one at a time, never on a cache that is behind the last one, and
//! with a pause after a failure. A failed write is decided again, never repeated.
//!
//! | From | To | When |
//! |---|---|---|
//! | `Idle` | `Sending` | A write is sent |
//! | `Sending` | `Idle` | It is refused, or was never sent |
//! | `Sending` | `AwaitingEcho` | It succeeds, conflicts or gets no clear answer |
//! | `AwaitingEcho` | `Idle` | The cache has caught up |

use std::time::Duration;

use crate::{
    model::ApiError,
    time::{Clock, Time},
};

/// How long the watch gets to show a write before the object is read again.
const ECHO_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct PendingWrite {
    phase: WritePhase,
    /// In a row, conflicts included.
    pub failures: u32,
    /// Why the last write failed, unless someone else's was merely quicker.
    pub error: Option<ApiError>,
    pub answered_at: Time,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum WritePhase {
    #[default]
    Idle,
    Sending,
    AwaitingEcho {
        reread_at: Time,
    },
}

/// How long the pause after a failure may grow.
#[derive(Clone, Copy)]
pub enum Urgency {
    High,
    /// What lets a pod stop can wait, and costs a read of all pods each time.
    Low,
}

impl PendingWrite {
    pub fn is_idle(&self) -> bool {
        self.phase == WritePhase::Idle
    }

    pub fn sent(&mut self) {
        self.phase = WritePhase::Sending;
    }

    pub fn was_not_sent(&mut self) {
        self.phase = WritePhase::Idle;
    }

    pub fn answered(&mut self, result: Result<(), &ApiError>, now: Time) {
        self.answered_at = now;
        let Err(error) = result else {
            self.failures = 0;
            self.error = None;
            self.phase = WritePhase::AwaitingEcho { reread_at: now + ECHO_PATIENCE };
            return;
        };
        self.failures = self.failures.saturating_add(1);
        if error.is_conflict() || error.is_not_found() {
            self.phase = WritePhase::AwaitingEcho { reread_at: now };
            return;
        }
        error.clone().raise(&mut self.error);
        let may_have_landed = error.code().is_none_or(|code| code >= 500);
        self.phase = if may_have_landed {
            WritePhase::AwaitingEcho { reread_at: now + ECHO_PATIENCE }
        } else {
            WritePhase::Idle
        };
    }

    /// Returns whether the cache must be read again, because its watch is slow to show the write.
    pub fn await_echo(&mut self, has_caught_up: bool, clock: &Clock) -> bool {
        let WritePhase::AwaitingEcho { reread_at } = self.phase else { return false };
        if has_caught_up {
            self.phase = WritePhase::Idle;
        }
        !has_caught_up && clock.has_reached(reread_at)
    }

    /// `None` if the last write did not fail.
    pub fn retry_at(&self, urgency: Urgency) -> Option<Time> {
        let asked_for = self.error.as_ref().map_or(Duration::ZERO, ApiError::retry_after);
        let pause = back_off(self.failures, urgency).max(asked_for.min(back_off(u32::MAX, urgency)));
        (self.failures > 0).then_some(self.answered_at + pause)
    }
}

pub fn back_off(doublings: u32, urgency: Urgency) -> Duration {
    let longest = match urgency {
        Urgency::High => Duration::from_secs(5),
        Urgency::Low => Duration::from_mins(1),
    };
    (Duration::from_millis(250) * 2u32.saturating_pow(doublings)).min(longest)
}
