//! Whether routers have a pod in their file, which follows the published one late.

use super::evidence::Evidence;
use crate::{
    model::{Condition, Record},
    rules::group::GuardedPod,
    time::Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// It joined then, and some router may not have it yet.
    Joined(Time),
    Member,
    /// It left then, and some router may still have it.
    Left(Time),
    Unlisted,
}

impl Listing {
    /// The record says when the members last changed, but not who joined or left. So it may have been this pod.
    pub fn at_first_sight(name: &str, pod: &GuardedPod, record: &Record, now: Time) -> Self {
        let changed = record.members_changed.map(|time| time.min(now));
        let may_have_left = record.pod(name).out_of.is_some()
            || pod.condition == Condition::Terminating
            || pod.candidate.is_some_and(|candidate| !candidate.is_wanted());
        if pod.is_member {
            changed.map_or(Self::Member, Self::Joined)
        } else if may_have_left {
            Self::Left(changed.unwrap_or(now))
        } else {
            Self::Unlisted
        }
    }

    pub fn next(self, pod: &GuardedPod, evidence: &Evidence) -> Self {
        let listing = match (self.is_member(), pod.is_member) {
            (false, true) => Self::Joined(evidence.clock.now()),
            (true, false) => Self::Left(evidence.clock.now()),
            _ => self,
        };
        match listing.awaited_until(evidence) {
            Some(_) => listing,
            None if pod.is_member => Self::Member,
            None => Self::Unlisted,
        }
    }

    /// Until when, at most, routers may lack its last change.
    pub fn awaited_until(self, evidence: &Evidence) -> Option<Time> {
        match self {
            Self::Joined(time) | Self::Left(time) => evidence.awaits_file_until(time),
            Self::Member | Self::Unlisted => None,
        }
    }

    /// While the API server was away from us, it may have been away from the routers too.
    pub fn wait_again(&mut self, now: Time) {
        if let Self::Joined(time) | Self::Left(time) = self {
            *time = now;
        }
    }

    /// Of the published file.
    pub fn is_member(self) -> bool {
        matches!(self, Self::Joined(_) | Self::Member)
    }
}
