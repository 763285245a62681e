//! Whether one pod is disrupted. A restart of the controller rebuilds this from the pod.
//!
//! | From | To | When |
//! |---|---|---|
//! | any | `Down` | It is not Ready, or its eviction has been admitted |
//! | any | `Reconnecting` | It turns Ready or joins the ring, or a new leader checks it again |
//! | `Reconnecting` | `Undisrupted` | Metrics show that every router reaches it |
//! | `Reconnecting` | `Overdue` | The reconnect delay is over, and routers have had time to load its join |
//! | `Overdue`, `Undisrupted` | `Unreachable` | It misses writes that other members take |
//! | `Overdue` | `Undisrupted` | Nothing casts doubt on it, or the delay is over a second time |
//! | `Unreachable` | `Overdue` | It takes writes |
//! | `Unreachable` | `Undisrupted` | The routers stop failing |
//!
//! An `Undisrupted` member that refuses a tenant counts as disrupted too.

use serde::{Deserialize, Serialize};

use super::{
    group::{Group, GuardedPod},
    routers::LOOK,
    traffic::{StartupCheck, TrafficCheck},
    verdicts::{ExpectedWrites, Symptom},
};
use crate::{
    model::{Candidate, Condition, Exclusion},
    rules::history::PodChanges,
    time::{Clock, Time},
    words::Excerpt,
};

#[derive(Debug)]
pub struct PodDisruption {
    /// Of its history, as last seen.
    changes: PodChanges,
    /// As it was last published, which a pod that is not scheduled yet cannot tell.
    pub zone: String,
    /// When the file last had it in another zone than its own. It counts as in none while a router may have that file.
    misplaced_at: Option<Time>,
    pub in_files: InRouterFiles,
    /// It has left the ring, and some router has yet to cut its calls to it.
    pub has_open_calls: bool,
    /// It is outside the ring, and queries may still need its samples.
    pub serves_only_queries: bool,
    pub expected_writes: ExpectedWrites,
    pub state: DisruptionState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InRouterFiles {
    Member,
    /// It left then, and routers may still have an older file.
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
    /// If it `was_away`, routers hold a connection that is broken.
    Reconnecting {
        since: Time,
        until: Time,
        was_away: bool,
    },
    /// Its time is up, but a router still fails, or only the other members take writes.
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
enum PodEvent {
    None,
    TurnedReady,
    Joined,
    /// It is being deleted, or has been.
    Deleted,
}

pub struct PodInput<'a> {
    pub pod: &'a GuardedPod<'a>,
    /// This may be known before the pod shows it.
    pub is_evicted: bool,
    pub check: &'a TrafficCheck<'a>,
}

/// Routers may send writes to this receiver that it does not get, or queries may lack its samples.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disruption {
    pub cause: DisruptionCause,
    pub since: Time,
    /// When it ends by itself, if it does.
    pub until: Option<Time>,
    /// What stands in the way of its end.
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
    /// A member that restarted after a sample from the future, and refuses that tenant's samples.
    RefusesTenant,
    /// It has left, but routers may still list it.
    JustLeft,
    /// It has left to be replaced, and is expected back.
    Replacing,
    /// A pod outside the ring that may have samples, and is down, or that queriers may not have found again yet.
    Retiring,
}

impl PodDisruption {
    /// Where the pod cannot tell, this assumes what keeps others from stopping.
    pub fn at_first_sight(name: &str, pod: &GuardedPod, group: &Group) -> Self {
        let now = group.input.clock.now();
        let grace = group.input.cluster.policy.disruption_grace;
        let is_terminating = pod.condition == Condition::Terminating;
        let record = &group.input.cluster.snapshot.published.record;
        // The record does not say who joined or left, so every member waits for the routers as if it had joined.
        let joined = match record.members_changed {
            Some(time) if pod.is_member && pod.ready_since().is_some() => time.min(now),
            _ => Time::EPOCH,
        };
        let since = match pod.pod.and_then(|pod| pod.ready_changed) {
            Some(changed) if !is_terminating => changed.max(joined).min(now),
            _ => now,
        };
        let out_of = record.pod(name).out_of.as_deref();
        let has_left = out_of.is_some() || is_terminating;
        let in_files = if pod.is_member {
            InRouterFiles::Member
        } else if has_left {
            InRouterFiles::Left(now.min(since + grace))
        } else if pod.candidate.is_some_and(|candidate| !candidate.is_wanted()) {
            InRouterFiles::Left(now)
        } else {
            InRouterFiles::Unlisted
        };
        let zone = match out_of {
            Some(zone) if !pod.zone.is_empty() => zone,
            _ => pod.zone,
        };
        Self {
            changes: pod.changes(),
            zone: zone.into(),
            misplaced_at: None,
            in_files,
            has_open_calls: matches!(in_files, InRouterFiles::Left(_)) && pod.ready_since().is_some(),
            serves_only_queries: pod.is_retiring,
            expected_writes: ExpectedWrites { joined, ..ExpectedWrites::default() },
            state: DisruptionState::Down { since, expected_until: has_left.then_some(since + grace) },
        }
    }

    pub fn step(&mut self, input: &PodInput) -> Option<Disruption> {
        let &PodInput { pod, check, .. } = input;
        let event = self.event(pod);
        self.changes = pod.changes();
        self.serves_only_queries = pod.is_retiring || self.may_be_queried(event, pod, check);
        self.has_open_calls |= event == PodEvent::TurnedReady;
        if event == PodEvent::Joined {
            self.expected_writes.joined = check.clock.now();
        }
        self.observe_files(pod, check);
        self.observe_zone(pod, check);
        self.state = match pod.ready_since() {
            Some(ready) if !input.is_evicted => {
                let joined = self.expected_writes.joined;
                let state =
                    self.state.when_ready(event, ready, joined, input).when_routers_lag(joined, check);
                self.expect_writes(state, pod, check);
                state.judge(ready, self.expected_writes, input)
            }
            _ => {
                let is_deleted = event == PodEvent::Deleted || input.is_evicted;
                self.state.when_down(is_deleted && self.is_needed(), check)
            }
        };

        let disruption = if pod.is_retiring {
            self.disruption_of_queries(pod, check).or_else(|| self.disruption_of_writes(pod, check))
        } else {
            self.disruption_of_writes(pod, check).or_else(|| self.disruption_of_queries(pod, check))
        };
        // A retiring pod's grace must not begin again.
        let is_down_and_retiring =
            self.serves_only_queries && matches!(self.state, DisruptionState::Down { .. });
        if disruption.is_none() && !is_down_and_retiring {
            self.state = DisruptionState::Undisrupted;
        }
        match self.in_files {
            InRouterFiles::Left(left) if disruption.is_none() && self.has_open_calls => {
                self.just_left(left, check)
            }
            _ => disruption.or_else(|| refusal(pod, check)),
        }
    }

    fn expect_writes(&mut self, state: DisruptionState, pod: &GuardedPod, check: &TrafficCheck) {
        let expected = &mut self.expected_writes;
        if let Some(pause) = check.longest_usual_pause(pod) {
            let earlier = expected.usual_pause.filter(|_| !check.has_settled_rate(pod));
            expected.usual_pause = Some(earlier.map_or(pause, |earlier| earlier.min(pause)));
        }
        expected.from = match state {
            DisruptionState::Reconnecting { since, until, .. } if !check.takes_writes(pod, since) => {
                until - LOOK.min(check.policy.reconnect_delay)
            }
            _ => expected.from.min(check.clock.now()),
        };
    }

    /// While the API server was away from us, it may have been away from the routers too.
    pub fn wait_for_files_again(&mut self, check: &TrafficCheck) {
        let now = check.clock.now();
        if let InRouterFiles::Left(left) = &mut self.in_files {
            *left = now;
        }
        if let DisruptionState::Reconnecting { until, was_away: false, .. } = &mut self.state {
            *until = (*until).max(now + check.policy.reconnect_delay);
        }
    }

    /// Whether some router may have it in its file.
    pub fn is_listed(&self) -> bool {
        self.in_files != InRouterFiles::Unlisted
    }

    /// Whether writes or queries may depend on it.
    pub fn is_needed(&self) -> bool {
        self.is_listed() || self.serves_only_queries
    }

    /// Of a disrupted pod. One that has had its time must not hide another that routers fail at.
    pub fn explains_failures(&self) -> bool {
        self.is_listed() && !matches!(self.state, DisruptionState::Overdue { .. })
    }

    pub fn is_being_replaced(&self) -> bool {
        matches!(self.state, DisruptionState::Down { expected_until: Some(_), .. })
    }

    pub fn is_unreachable(&self) -> bool {
        matches!(self.state, DisruptionState::Unreachable { .. })
    }

    fn event(&self, pod: &GuardedPod) -> PodEvent {
        let changes = pod.changes();
        if pod.ready_since().is_some() && changes.times_ready != self.changes.times_ready {
            PodEvent::TurnedReady
        } else if changes.replacements != self.changes.replacements || pod.condition == Condition::Terminating
        {
            PodEvent::Deleted
        } else if pod.is_member && self.in_files != InRouterFiles::Member {
            PodEvent::Joined
        } else {
            PodEvent::None
        }
    }

    /// A candidate outside the ring may have samples from when it was in. It is often out because it is broken, so
    /// nobody waits for one that fails by itself.
    fn may_be_queried(&self, event: PodEvent, pod: &GuardedPod, check: &TrafficCheck) -> bool {
        let Some(candidate) = pod.candidate else { return false };
        if pod.is_member || candidate.exclusion == Some(Exclusion::NotReceive) {
            return false;
        }
        match pod.ready_since() {
            Some(_) if self.serves_only_queries || candidate.is_wanted() => true,
            Some(ready) => check.clock.has_reached(ready + check.policy.query_delay),
            None if matches!(self.state, DisruptionState::Down { .. }) => {
                self.serves_only_queries && self.state.is_expected_back(check.clock)
            }
            None => self.serves_only_queries && event == PodEvent::Deleted,
        }
    }

    fn observe_files(&mut self, pod: &GuardedPod, check: &TrafficCheck) {
        if pod.is_member {
            self.in_files = InRouterFiles::Member;
        } else if self.in_files == InRouterFiles::Member {
            self.in_files = InRouterFiles::Left(check.clock.now());
            self.has_open_calls = pod.ready_since().is_some();
        }
        if self.in_files.end(check).is_some_and(|end| check.clock.has_reached(end)) {
            self.in_files = InRouterFiles::Unlisted;
        }
        self.has_open_calls &= matches!(self.in_files, InRouterFiles::Left(left) if !check.routers.have_published_file_since(left));
    }

    fn observe_zone(&mut self, pod: &GuardedPod, check: &TrafficCheck) {
        let is_outsider = !self.is_needed() && self.state == DisruptionState::Undisrupted;
        if pod.is_member || (is_outsider && pod.pod.is_some()) {
            pod.zone.clone_into(&mut self.zone);
        }
        if !pod.zone.is_empty() && pod.candidate.is_some_and(Candidate::is_misplaced) {
            self.misplaced_at = Some(check.clock.now());
        }
        self.misplaced_at.take_if(|time| check.clock.has_reached(check.file_loaded_at(*time)));
        if self.misplaced_at.is_some() {
            self.zone.clear();
        }
    }

    fn disruption_of_queries(&self, pod: &GuardedPod, check: &TrafficCheck) -> Option<Disruption> {
        if !self.serves_only_queries {
            return None;
        }
        let since = self.state.since()?;
        let (until, why) = match self.state {
            DisruptionState::Down { expected_until, .. } => (
                expected_until.unwrap_or(since + check.policy.disruption_grace),
                "it is not Ready, and queries need it",
            ),
            _ => (pod.ready_since()? + check.policy.query_delay, "queriers may not have found it again"),
        };
        if check.clock.has_reached(until) {
            return None;
        }
        Some(Disruption {
            cause: DisruptionCause::Retiring,
            since,
            until: Some(until),
            waits_because: why.into(),
        })
    }

    fn disruption_of_writes(&self, pod: &GuardedPod, check: &TrafficCheck) -> Option<Disruption> {
        let since = self.state.since()?;
        let disruption =
            |cause, until, waits_because| Some(Disruption { cause, since, until, waits_because });
        let is_wanted = pod.candidate.is_some_and(Candidate::is_wanted);
        let reconnecting = |until: Time, away_since| {
            let why = check.confirm_reached(pod, pod.ready_since()?, away_since).err();
            let until = if is_wanted || pod.is_member { until } else { until.min(self.in_files.end(check)?) };
            disruption(
                DisruptionCause::Reconnecting,
                Some(until),
                why.map(|why| why.to_string()).unwrap_or_default(),
            )
        };
        match self.state {
            DisruptionState::Undisrupted => None,
            DisruptionState::Reconnecting { until, was_away, .. } => {
                reconnecting(until, was_away.then_some(since))
            }
            DisruptionState::Overdue { until, .. } => reconnecting(until, None),
            DisruptionState::Down { .. } if pod.is_member => {
                disruption(DisruptionCause::Down, None, "it is not Ready".into())
            }
            DisruptionState::Unreachable { symptom, .. } if pod.is_member => {
                let symptom =
                    if symptom == Symptom::NoAnswer { "gives no answer" } else { "takes no writes" };
                let why = match check.routers.last_failure {
                    Some((_, router)) => format!("it {symptom}, and {router} fails to forward"),
                    None => format!("it {symptom}, and has missed writes that other members took"),
                };
                disruption(DisruptionCause::Unreachable, None, why)
            }
            DisruptionState::Down { expected_until: Some(until), .. }
                if is_wanted && !check.clock.has_reached(until) =>
            {
                disruption(DisruptionCause::Replacing, Some(until), "its new pod is not Ready".into())
            }
            DisruptionState::Down { .. } | DisruptionState::Unreachable { .. } => {
                self.just_left(since, check)
            }
        }
    }

    fn just_left(&self, since: Time, check: &TrafficCheck) -> Option<Disruption> {
        let router = check.routers.with_other_file.unwrap_or("a reader");
        Some(Disruption {
            cause: DisruptionCause::JustLeft,
            since,
            until: Some(self.in_files.end(check)?),
            waits_because: format!("{router} may have an older file"),
        })
    }
}

fn refusal(pod: &GuardedPod, check: &TrafficCheck) -> Option<Disruption> {
    let (tenant, until) = check.refused_tenant(pod).filter(|_| pod.is_member)?;
    Some(Disruption {
        cause: DisruptionCause::RefusesTenant,
        since: pod.ready_since()?,
        until: Some(until),
        waits_because: format!(
            "it refuses tenant {:?}, which once sent a sample from the future",
            Excerpt::new(tenant)
        ),
    })
}

impl InRouterFiles {
    /// When routers can no longer have a pod that has left.
    fn end(self, check: &TrafficCheck) -> Option<Time> {
        let Self::Left(left) = self else { return None };
        Some(check.file_loaded_at(left))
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

    pub fn is_expected_back(self, clock: &Clock) -> bool {
        matches!(self, Self::Down { expected_until: Some(until), .. } if !clock.has_reached(until))
    }

    fn when_down(self, is_replaced: bool, check: &TrafficCheck) -> Self {
        let now = check.clock.now();
        match self {
            Self::Down { expected_until: Some(_), .. } => self,
            _ => Self::Down {
                since: self.since().unwrap_or(now),
                expected_until: is_replaced.then_some(now + check.policy.disruption_grace),
            },
        }
    }

    /// What starts the wait for a pod that is Ready.
    fn when_ready(self, event: PodEvent, ready: Time, joined: Time, input: &PodInput) -> Self {
        let &PodInput { pod, check, .. } = input;
        let since = self.since().unwrap_or(check.clock.now());
        // Until routers have the file with this pod, they place series by the old one, and send it nothing.
        let until = check.timer_end(pod, ready).max(joined + check.policy.reconnect_delay);
        if event == PodEvent::Joined {
            return Self::Reconnecting { since, until, was_away: false };
        }
        let is_checked_again = self == Self::Undisrupted && check.startup == StartupCheck::Ending;
        if event == PodEvent::TurnedReady || is_checked_again || matches!(self, Self::Down { .. }) {
            return Self::Reconnecting { since, until, was_away: pod.is_member };
        }
        self
    }

    /// What prolongs it. Whether a router reaches a new member shows only once that router lists it.
    fn when_routers_lag(self, joined: Time, check: &TrafficCheck) -> Self {
        let (now, limit) = (check.clock.now(), joined + check.policy.disruption_grace);
        if check.routers.with_other_file.is_none() || now >= limit {
            return self;
        }
        // In steps, because this time is written to the budget.
        let look = LOOK.min(check.policy.reconnect_delay);
        let later = limit.min(now + 2 * look);
        match self {
            Self::Reconnecting { since, until, was_away } if check.clock.has_reached(until - look) => {
                Self::Reconnecting { since, until: until.max(later), was_away }
            }
            // A new leader has only now seen which file they have.
            Self::Undisrupted if check.startup == StartupCheck::Running => {
                Self::Reconnecting { since: now, until: later, was_away: false }
            }
            _ => self,
        }
    }

    /// What ends it.
    fn judge(self, ready: Time, expected: ExpectedWrites, input: &PodInput) -> Self {
        let &PodInput { pod, check, .. } = input;
        let &TrafficCheck { routers, clock, policy, .. } = check;
        let now = clock.now();
        let unreachable = |since, found| Self::Unreachable { since, found, symptom: check.symptom(pod) };
        let overdue = |since, from| {
            Self::Overdue { since, until: from + policy.reconnect_delay }.judge(ready, expected, input)
        };
        match self {
            Self::Undisrupted if pod.is_member && check.misses_writes(pod, expected, false) => {
                unreachable(now, now)
            }
            Self::Undisrupted | Self::Down { .. } => self,
            Self::Reconnecting { since, until, was_away } => {
                if clock.has_reached(until) {
                    overdue(since, until)
                } else if check.confirm_reached(pod, ready, was_away.then_some(since)).is_ok() {
                    Self::Undisrupted
                } else {
                    self
                }
            }
            Self::Overdue { .. } if !pod.is_member => Self::Undisrupted,
            Self::Overdue { since, until } => {
                let has_shown_writes = check.has_shown_writes(pod, expected);
                let is_suspect = !routers.can_show_failures()
                    && !has_shown_writes
                    && expected.usual_pause.is_some()
                    && check.may_miss_writes(pod, expected);
                let is_in_doubt =
                    is_suspect || (routers.are_in_doubt_since(ready) && !check.down_pod_explains_failures);
                if check.misses_writes(pod, expected, !has_shown_writes)
                    || (is_suspect && clock.has_reached(until))
                {
                    unreachable(since, now)
                } else if is_in_doubt && !clock.has_reached(until) {
                    self
                } else {
                    Self::Undisrupted
                }
            }
            Self::Unreachable { since, found, .. } => {
                if check.takes_writes(pod, found) {
                    // One router has found it, and the others get their time.
                    overdue(since, now)
                } else if routers.scrapes.is_none() || check.routers_acquit(pod, found) {
                    Self::Undisrupted
                } else {
                    unreachable(since, found)
                }
            }
        }
    }
}
