//! Paces the writes of the generated ConfigMap: one at a time, never on a view that is behind the last one,
//! and with a pause after a failure. It does no I/O.

use std::time::Duration;

use super::writer::Update;
use crate::{
    k8s::{ApiError, Retry},
    time::Time,
};

/// How long the watch gets to show a write before the object is read again.
const ECHO_PATIENCE: Duration = Duration::from_millis(500);

/// What the loop should do next about the file.
#[derive(Debug, PartialEq)]
pub enum Action {
    Nothing,
    WaitUntil(Time),
    ReadAgain,
    /// A stalled watch looks just like a quiet one, and a pod may have changed since.
    ReadPodsAgain,
    Send(Update),
    /// It counts as written without a call.
    Done(Update),
}

#[derive(Default)]
pub struct Pacer {
    phase: Phase,
    not_before: Time,
    retry: Retry,
    /// Why the last write failed.
    pub error: Option<ApiError>,
}

/// `based_on` is the revision of the view on which the last write was decided.
#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Idle,
    Sending {
        based_on: u64,
    },
    AwaitingEcho {
        based_on: u64,
        reread_at: Time,
    },
}

impl Pacer {
    /// What to do instead of deciding, while the view may be behind our own write.
    pub fn catch_up(&self, revision: u64, now: Time) -> Option<Action> {
        match self.phase {
            Phase::Sending { .. } => Some(Action::Nothing),
            Phase::AwaitingEcho { based_on, reread_at } if based_on == revision => {
                Some(if now < reread_at { Action::WaitUntil(reread_at) } else { Action::ReadAgain })
            }
            Phase::AwaitingEcho { .. } | Phase::Idle => None,
        }
    }

    pub fn pause(&self, now: Time) -> Option<Action> {
        (now < self.not_before).then_some(Action::WaitUntil(self.not_before))
    }

    pub fn sent(&mut self, based_on: u64, next_not_before: Time) {
        (self.phase, self.not_before) = (Phase::Sending { based_on }, next_not_before);
    }

    pub fn answered(&mut self, error: Option<&ApiError>, now: Time) {
        let Phase::Sending { based_on } = self.phase else { return };
        let Some(error) = error else {
            self.phase = Phase::AwaitingEcho { based_on, reread_at: now + ECHO_PATIENCE };
            (self.retry, self.error) = (Retry::default(), None);
            return;
        };
        let is_outdated = error.is_conflict() || error.is_not_found();
        self.phase = if is_outdated { Phase::AwaitingEcho { based_on, reread_at: now } } else { Phase::Idle };
        self.not_before = now + self.retry.pause_after(error);
        if !error.is_conflict() {
            error.clone().raise(&mut self.error);
        }
    }

    /// Forgets any write that is under way or has failed.
    pub fn reset(&mut self) {
        (self.phase, self.error) = (Phase::Idle, None);
    }
}
