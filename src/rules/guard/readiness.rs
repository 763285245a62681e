//! Whether a pod is Ready, and how much it has been down.

use std::time::Duration;

use super::group::GuardedPod;
use crate::{model::Condition, time::Time};

/// Of this very pod, and not of an earlier one of its name. `downtime` is what it had run up by `since`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    NeverReady,
    /// `transition` is by the kubelet's clock. A new one betrays a blip between two looks at the pod.
    Ready {
        since: Time,
        downtime: Duration,
        transition: Option<Time>,
    },
    Unready {
        since: Time,
        downtime: Duration,
    },
}

impl Readiness {
    /// Downtime wears off at a third of the pace, so that a crash loop adds up and a rare blip does not.
    pub fn step(self, receiver: &GuardedPod, now: Time) -> Self {
        let downtime = match self {
            Self::NeverReady => Duration::ZERO,
            Self::Ready { since, downtime, .. } => downtime.saturating_sub(now.since(since) / 3),
            Self::Unready { since, downtime } => downtime + now.since(since),
        };
        let transition = receiver.pod.and_then(|pod| pod.ready_changed);
        match (self, receiver.condition == Condition::Available) {
            (Self::Ready { transition: known, .. }, true) if known == transition => self,
            (_, true) => Self::Ready { since: now, downtime, transition },
            (Self::Ready { .. }, false) => Self::Unready { since: now, downtime },
            (_, false) => self,
        }
    }

    pub fn ready_since(self) -> Option<Time> {
        if let Self::Ready { since, .. } = self { Some(since) } else { None }
    }
}
