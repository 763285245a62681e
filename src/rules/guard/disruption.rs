//! What has been seen of one receiver, and so whether it is disrupted. A restart rebuilds it from the pod.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    group::{Group, GuardedPod},
    readiness::Readiness,
    traffic::{StartupCheck, Symptom, TrafficCheck},
};
use crate::{
    model::{Candidate, Condition},
    time::Time,
};

#[derive(Debug)]
pub struct PodDisruption {
    uid: Option<String>,
    /// As it was last published, which a pod that is not scheduled yet cannot tell.
    pub zone: String,
    /// Until then some readers may have it in one zone and some in another, so it counts as in none.
    pub moving_until: Option<Time>,
    pub readiness: Readiness,
    pub listing: InRouterFiles,
    pub is_retiring: bool,
    pub standing: DisruptionState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InRouterFiles {
    Member,
    /// It left then, and readers may still have an older file.
    Left(Time),
    Unlisted,
}

/// `since` is when the disruption began, through whatever states it has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DisruptionState {
    /// It takes its writes, or is sent none.
    Undisrupted,
    /// If it is being replaced, it is waited for until `expected_until` even after it has left.
    Down {
        since: Time,
        expected_until: Option<Time>,
    },
    /// If it `was_away`, readers hold a connection that is broken.
    Reconnecting {
        since: Time,
        until: Time,
        was_away: bool,
    },
    /// Its time is up, but a reader still fails.
    Overdue {
        since: Time,
        until: Time,
    },
    Unreachable {
        since: Time,
        found: Time,
        symptom: Symptom,
    },
}

/// What has happened to a pod since the last look at it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    None,
    TurnedReady,
    Joined,
    /// It is being deleted, or has been.
    Deleted,
}

/// One look at a receiver.
pub struct PodInput<'a> {
    pub receiver: &'a GuardedPod<'a>,
    /// This may be known before the pod shows it.
    pub is_evicted: bool,
    pub peer_takes_writes: bool,
    pub reach: &'a TrafficCheck<'a>,
}

/// Routers may send writes to this receiver that it does not get, or queries may lack its samples.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disruption {
    pub cause: DisruptionCause,
    pub since: Time,
    /// When it ends by itself, if it does.
    pub until: Option<Time>,
    /// What stands in the way of its end.
    #[serde(default)]
    pub waits_because: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DisruptionCause {
    /// A member that is not Ready.
    Down,
    /// It is Ready, but routers may not have found it again yet.
    Reconnecting,
    /// A member that is Ready, and that routers fail to reach.
    Unreachable,
    /// It takes no writes and has left, but routers may still list it.
    JustLeft,
    /// It has left to be replaced, and is expected back.
    Replacing,
    /// A retiring pod that is down, or that queriers may not have found again yet.
    Retiring,
}

impl PodDisruption {
    /// Where the pod cannot tell, this assumes what keeps others from stopping.
    pub fn at_first_sight(name: &str, receiver: &GuardedPod, group: &Group, now: Time) -> Self {
        let grace = group.input.cluster.policy.disruption_grace;
        let is_terminating = receiver.condition == Condition::Terminating;
        let transition = receiver.pod.and_then(|pod| pod.ready_changed);
        let since = transition.filter(|_| !is_terminating).map_or(now, |changed| changed.min(now));
        let out_of = group.input.cluster.snapshot.published.record.pod(name).out_of.as_deref();
        let has_left = out_of.is_some() || is_terminating;
        Self {
            uid: receiver.pod.map(|pod| pod.uid.clone()),
            zone: out_of.filter(|_| !receiver.zone.is_empty()).unwrap_or(receiver.zone).into(),
            moving_until: None,
            readiness: match receiver.condition {
                Condition::Available => Readiness::Ready { since, downtime: Duration::ZERO, transition },
                Condition::Unready => Readiness::Unready { since, downtime: Duration::ZERO },
                _ => Readiness::NeverReady,
            },
            listing: match receiver.candidate {
                _ if receiver.is_member => InRouterFiles::Member,
                _ if has_left => InRouterFiles::Left(now.min(since + grace)),
                Some(candidate) if !candidate.is_wanted() => InRouterFiles::Left(now),
                _ => InRouterFiles::Unlisted,
            },
            is_retiring: receiver.is_retiring,
            standing: DisruptionState::Down { since, expected_until: has_left.then_some(since + grace) },
        }
    }

    pub fn step(&mut self, sight: &PodInput) -> Option<Disruption> {
        let &PodInput { receiver, reach, .. } = sight;
        let uid = receiver.pod.map(|pod| &pod.uid);
        let is_new_pod = self.uid.as_ref() != uid;
        if is_new_pod {
            (self.uid, self.readiness) = (uid.cloned(), Readiness::NeverReady);
        }
        let readiness = self.readiness.step(receiver, reach.now);
        let change = match readiness {
            Readiness::Ready { .. } if readiness != self.readiness => Change::TurnedReady,
            _ if is_new_pod || receiver.condition == Condition::Terminating => Change::Deleted,
            _ if receiver.is_member && self.listing != InRouterFiles::Member => Change::Joined,
            _ => Change::None,
        };
        (self.readiness, self.listing) = (readiness, self.listing.step(receiver, reach));
        self.is_retiring = receiver.is_retiring;
        let is_outsider = !self.is_needed() && self.standing == DisruptionState::Undisrupted;
        if receiver.is_member || (is_outsider && receiver.pod.is_some()) {
            receiver.zone.clone_into(&mut self.zone);
        }
        let is_moving = !receiver.zone.is_empty() && receiver.candidate.is_some_and(Candidate::is_misplaced);
        self.moving_until = (is_moving.then_some(reach.now + reach.policy.reconnect_delay))
            .or(self.moving_until.filter(|&until| until > reach.now));
        if self.moving_until.is_some() {
            self.zone.clear();
        }
        self.standing = match readiness.ready_since().filter(|_| !sight.is_evicted) {
            Some(ready) => self.standing.step_ready(change, ready, sight).judge(ready, sight),
            None => self.standing.step_down(change == Change::Deleted && self.is_needed(), reach),
        };
        let disruption =
            self.disruption_of_queries(reach).or_else(|| self.disruption_of_writes(receiver, reach));
        // A retiring pod's grace must not begin again.
        if disruption.is_none()
            && !(self.is_retiring && matches!(self.standing, DisruptionState::Down { .. }))
        {
            self.standing = DisruptionState::Undisrupted;
        }
        disruption
    }

    /// Whether some reader may have it in its file.
    pub fn is_listed(&self) -> bool {
        self.listing != InRouterFiles::Unlisted
    }

    /// Whether writes or queries may depend on it.
    pub fn is_needed(&self) -> bool {
        self.is_listed() || self.is_retiring
    }

    pub fn is_being_replaced(&self) -> bool {
        matches!(self.standing, DisruptionState::Down { expected_until: Some(_), .. })
    }

    pub fn is_unreachable(&self) -> bool {
        matches!(self.standing, DisruptionState::Unreachable { .. })
    }

    fn disruption_of_queries(&self, &TrafficCheck { policy, now, .. }: &TrafficCheck) -> Option<Disruption> {
        let since = self.standing.since().filter(|_| self.is_retiring)?;
        let (until, why) = match self.standing {
            DisruptionState::Down { expected_until, .. } => (
                expected_until.unwrap_or(since + policy.disruption_grace),
                "it is not Ready, and queries need it",
            ),
            _ => (self.readiness.ready_since()? + policy.query_delay, "queriers may not have found it again"),
        };
        (until > now).then(|| Disruption {
            cause: DisruptionCause::Retiring,
            since,
            until: Some(until),
            waits_because: why.into(),
        })
    }

    fn disruption_of_writes(&self, receiver: &GuardedPod, reach: &TrafficCheck) -> Option<Disruption> {
        let is_wanted = receiver.candidate.is_some_and(Candidate::is_wanted);
        let listed_until = self.listing.end(reach);
        let reconnecting = |until, away_since| {
            let wait = reach.prove(receiver, self.readiness.ready_since()?, away_since).err();
            let until = if is_wanted || receiver.is_member { until } else { Time::min(until, listed_until?) };
            Some((
                DisruptionCause::Reconnecting,
                Some(until),
                wait.map(|wait| wait.to_string()).unwrap_or_default(),
            ))
        };
        let (cause, until, waits_because) = match self.standing {
            DisruptionState::Undisrupted => None,
            DisruptionState::Reconnecting { since, until, was_away } => {
                reconnecting(until, was_away.then_some(since))
            }
            DisruptionState::Overdue { until, .. } => reconnecting(until, None),
            DisruptionState::Down { .. } if receiver.is_member => {
                Some((DisruptionCause::Down, None, "it is not Ready".into()))
            }
            DisruptionState::Unreachable { symptom, .. } if receiver.is_member => {
                let symptom =
                    if symptom == Symptom::NoWrite { "has taken no write" } else { "gives no answer" };
                let reader = reach.routers.failing.map_or("a reader", |(_, reader)| reader);
                Some((
                    DisruptionCause::Unreachable,
                    None,
                    format!("it {symptom}, and {reader} fails to forward"),
                ))
            }
            DisruptionState::Down { expected_until: Some(until), .. } if is_wanted && until > reach.now => {
                Some((DisruptionCause::Replacing, Some(until), "its new pod is not Ready".into()))
            }
            DisruptionState::Down { .. } | DisruptionState::Unreachable { .. } => {
                let reader = reach.routers.behind.unwrap_or("a reader");
                Some((
                    DisruptionCause::JustLeft,
                    Some(listed_until?),
                    format!("{reader} may have an older file"),
                ))
            }
        }?;
        Some(Disruption { cause, since: self.standing.since()?, until, waits_because })
    }
}

impl InRouterFiles {
    fn step(self, receiver: &GuardedPod, reach: &TrafficCheck) -> Self {
        let listing = match self {
            _ if receiver.is_member => return Self::Member,
            Self::Member => Self::Left(reach.now),
            other => other,
        };
        if listing.end(reach) > Some(reach.now) { listing } else { Self::Unlisted }
    }

    /// When readers can no longer have a pod that has left.
    pub fn end(self, reach: &TrafficCheck) -> Option<Time> {
        let Self::Left(left) = self else { return None };
        let usual = left + reach.policy.reconnect_delay;
        let is_prolonged = reach.routers.behind.is_some() && reach.now >= usual;
        Some(if is_prolonged { left + reach.policy.disruption_grace } else { usual })
    }
}

impl DisruptionState {
    pub fn since(self) -> Option<Time> {
        match self {
            Self::Undisrupted => None,
            Self::Down { since, .. }
            | Self::Reconnecting { since, .. }
            | Self::Overdue { since, .. }
            | Self::Unreachable { since, .. } => Some(since),
        }
    }

    pub fn is_expected_back(self, now: Time) -> bool {
        matches!(self, Self::Down { expected_until: Some(until), .. } if until > now)
    }

    fn step_down(self, is_replaced: bool, reach: &TrafficCheck) -> Self {
        match self {
            Self::Down { expected_until: Some(_), .. } => self,
            _ => Self::Down {
                since: self.since().unwrap_or(reach.now),
                expected_until: is_replaced.then_some(reach.now + reach.policy.disruption_grace),
            },
        }
    }

    /// What starts the wait for a pod that is Ready.
    fn step_ready(self, change: Change, ready: Time, &PodInput { receiver, reach, .. }: &PodInput) -> Self {
        let (since, until) = (self.since().unwrap_or(reach.now), reach.due(receiver, ready));
        let is_judged_again = self == Self::Undisrupted && reach.survey == StartupCheck::Ending;
        match change {
            // Readers dial a member that is new to their file afresh.
            Change::Joined => Self::Reconnecting {
                since,
                until: until.max(reach.now + reach.after_joining()),
                was_away: false,
            },
            _ if change == Change::TurnedReady || is_judged_again || matches!(self, Self::Down { .. }) => {
                Self::Reconnecting { since, until, was_away: receiver.is_member }
            }
            _ => self,
        }
    }

    /// What ends it.
    fn judge(self, ready: Time, sight: &PodInput) -> Self {
        let &PodInput { receiver, reach, .. } = sight;
        let (routers, now, delay) = (reach.routers, reach.now, reach.policy.reconnect_delay);
        match self {
            Self::Reconnecting { since, until, .. } if now >= until => {
                Self::Overdue { since, until: until + delay }.judge(ready, sight)
            }
            Self::Reconnecting { since, was_away, .. }
                if reach.prove(receiver, ready, was_away.then_some(since)).is_ok() =>
            {
                Self::Undisrupted
            }
            Self::Overdue { .. } if !receiver.is_member => Self::Undisrupted,
            Self::Overdue { since, until } => {
                let is_suspect = sight.peer_takes_writes && routers.fails_since(ready).is_some();
                match reach.symptom(receiver).filter(|_| is_suspect) {
                    Some(symptom) => Self::Unreachable { since, found: now, symptom },
                    None if now < until && routers.are_in_doubt_since(ready) && !reach.explains_failures => {
                        self
                    }
                    None => Self::Undisrupted,
                }
            }
            // One reader has found it, and the others get their time.
            Self::Unreachable { since, .. } if reach.takes_writes(receiver, ready) => {
                Self::Overdue { since, until: now + delay }.judge(ready, sight)
            }
            Self::Unreachable { found, .. }
                if routers.scrapes.is_none() || reach.has_cleared_since(found) =>
            {
                Self::Undisrupted
            }
            _ => self,
        }
    }
}
