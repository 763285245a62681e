//! Whether one pod is disrupted. A restart of the controller rebuilds this from the pod.
//!
//! | From | To | When |
//! |---|---|---|
//! | any | `Down` | It is not Ready, or its eviction has been admitted |
//! | any | `Reconnecting` | It turns Ready, joins the ring, or is sick |
//! | `Reconnecting` | `Undisrupted`, `RoutersFail` | `recovery` says so, it is not sick, and routers have its join |
//! | `RoutersFail` | `Undisrupted` | The routers are clean again |

use serde::{Deserialize, Serialize};

use super::{
    evidence::Evidence,
    listing::Listing,
    recovery::{Reconnect, Recovery, Surroundings},
    volume::Volume,
};
use crate::{
    model::{Candidate, Condition, Exclusion},
    rules::{
        blocked::{Blocked, Mark, Why},
        group::{Group, GuardedPod},
        history::PodChanges,
    },
    time::{Clock, Time},
};

#[derive(Debug)]
pub struct PodDisruption {
    /// Of its history, as last seen.
    changes: PodChanges,
    /// As it was last published, which a pod that is not scheduled yet cannot tell.
    pub zone: String,
    /// When the file last had it in another zone than its own. It counts as in none while a router may have that file.
    misplaced_at: Option<Time>,
    pub listing: Listing,
    /// The latest time at which it may have joined.
    joined: Time,
    /// It is outside the ring, and queries may still need its samples.
    pub serves_only_queries: bool,
    /// When it was first stopped gracefully since it could take a write. It then uploads its samples itself.
    flushed_at: Option<Time>,
    /// At the last look, and not evicted.
    was_ready: bool,
    pub volume: Volume,
    state: State,
}

/// `since` is when the disruption began, through whatever states it has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Undisrupted,
    /// If it is being replaced, it is waited for until `expected_until` even after it has left.
    Down {
        since: Time,
        expected_until: Option<Time>,
    },
    Reconnecting {
        since: Time,
        reconnect: Reconnect,
    },
    RoutersFail {
        since: Time,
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
    /// What was seen of it, if it is sick.
    pub verdict: Option<Mark>,
    /// It was sick at the last look.
    pub was_sick: bool,
    /// It has left its ring, and until then queries may need its samples.
    pub queried_until: Option<Time>,
    /// Its gRPC port, which queries use too, took no connection.
    pub is_cut_off: bool,
    pub around: Surroundings,
    pub evidence: &'a Evidence<'a>,
}

/// Routers may send writes to this receiver that it does not get, or queries may lack its samples.
#[derive(Clone, Debug)]
pub struct Disruption {
    pub zone: String,
    pub cause: DisruptionCause,
    pub since: Time,
    /// What stands in the way of its end.
    pub blocked: Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DisruptionCause {
    /// A member that is not Ready.
    Down,
    /// It is Ready, but routers may not have found it again yet.
    Reconnecting,
    /// A member that is Ready, and sick.
    Unreachable,
    /// A member that restarted after a sample from the future, and refuses that tenant's samples.
    RefusesTenant,
    /// It has left, but routers may still list it.
    JustLeft,
    /// It has left to be replaced, and is expected back.
    Replacing,
    /// A pod outside the ring that may have samples, and that queries cannot reach.
    Retiring,
    /// It takes writes, but has come back without its samples. Queries need their other copies.
    LostSamples,
}

impl Disruption {
    /// One that is Ready, and that routers or queries do not reach as they should.
    pub fn is_of_a_sick_pod(&self) -> bool {
        matches!(self.blocked.why, Why::Sick(_) | Why::RoutersFailSinceStop)
    }
}

impl PodDisruption {
    /// Where the pod cannot tell, this assumes what keeps others from stopping.
    pub(super) fn at_first_sight(name: &str, pod: &GuardedPod, group: &Group) -> Self {
        let now = group.input.clock.now();
        let record = &group.input.cluster.snapshot.published.record;
        let listing = Listing::at_first_sight(name, pod, record, now);
        let joined = match listing {
            Listing::Joined(time) if pod.ready_since().is_some() => time,
            _ => Time::EPOCH,
        };
        let is_terminating = pod.condition == Condition::Terminating;
        let since = match pod.pod.and_then(|pod| pod.ready_changed) {
            Some(changed) if !is_terminating => changed.max(joined).min(now),
            _ => now,
        };
        let out_of = record.pod(name).out_of.as_deref();
        let is_replaced = out_of.is_some() || is_terminating;
        let expected_until = is_replaced.then_some(since + group.input.cluster.policy.disruption_grace);
        Self {
            changes: pod.changes(),
            zone: out_of.filter(|_| !pod.zone.is_empty()).unwrap_or(pod.zone).into(),
            misplaced_at: None,
            listing,
            joined,
            serves_only_queries: pod.is_retiring,
            flushed_at: None,
            was_ready: false,
            volume: Volume::at_first_sight(since),
            state: State::Down { since, expected_until },
        }
    }

    pub(super) fn step(&mut self, input: &PodInput) -> Option<Disruption> {
        let &PodInput { pod, evidence, .. } = input;
        let event = self.event(pod);
        self.changes = pod.changes();
        self.observe_stop(event, input);
        let unserved_until = self.unserved_until(input);
        self.serves_only_queries =
            pod.is_retiring || unserved_until.is_some() || self.may_be_queried(event, pod, evidence);
        self.listing = self.listing.next(pod, evidence);
        self.observe_zone(pod, evidence);
        if event == PodEvent::Joined {
            self.joined = evidence.clock.now();
        }

        let of_writes = match pod.ready_since() {
            Some(ready) if !input.is_evicted => self.while_ready(event, ready, input),
            _ => self.while_down(event, input),
        };
        let of_writes = of_writes.or_else(|| self.just_left(evidence));
        let of_queries = self.disruption_of_queries(unserved_until, input);
        let disruption = if pod.is_retiring { of_queries.or(of_writes) } else { of_writes.or(of_queries) };
        // A retiring pod's grace must not begin again.
        let is_down_and_retiring = self.serves_only_queries && matches!(self.state, State::Down { .. });
        if disruption.is_none() && !is_down_and_retiring {
            self.state = State::Undisrupted;
        }
        disruption
    }

    /// Whether writes or queries may depend on it.
    pub fn is_needed(&self) -> bool {
        self.is_listed() || self.serves_only_queries
    }

    /// Whether some router may have it in its file.
    pub fn is_listed(&self) -> bool {
        self.listing != Listing::Unlisted
    }

    pub fn is_expected_back(&self, clock: &Clock) -> bool {
        matches!(self.state, State::Down { expected_until: Some(until), .. } if !clock.has_reached(until))
    }

    pub(super) fn is_being_replaced(&self) -> bool {
        matches!(self.state, State::Down { expected_until: Some(_), .. })
    }

    /// Whether every router lists it, and has had its time to find it.
    pub(super) fn should_get_writes(&self, pod: &GuardedPod, evidence: &Evidence) -> bool {
        let is_found = match self.state {
            State::Down { .. } => false,
            State::Reconnecting { reconnect, .. } => !reconnect.excuses(pod, evidence),
            State::Undisrupted | State::RoutersFail { .. } => true,
        };
        is_found && self.listing == Listing::Member
    }

    fn event(&self, pod: &GuardedPod) -> PodEvent {
        let changes = pod.changes();
        if pod.ready_since().is_some() && changes.times_ready != self.changes.times_ready {
            PodEvent::TurnedReady
        } else if changes.replacements != self.changes.replacements || pod.condition == Condition::Terminating
        {
            PodEvent::Deleted
        } else if pod.is_member && !self.listing.is_member() {
            PodEvent::Joined
        } else {
            PodEvent::None
        }
    }

    fn since(&self) -> Option<Time> {
        match self.state {
            State::Undisrupted => None,
            State::Down { since, .. } | State::Reconnecting { since, .. } | State::RoutersFail { since } => {
                Some(since)
            }
        }
    }

    /// The waits for its samples are far longer if it had no time to upload them.
    fn observe_stop(&mut self, event: PodEvent, input: &PodInput) {
        let &PodInput { pod, is_evicted, evidence, .. } = input;
        let was_ready = std::mem::replace(&mut self.was_ready, pod.ready_since().is_some() && !is_evicted);
        let has_stopped = was_ready && (!self.was_ready || event == PodEvent::TurnedReady);
        let is_terminating = pod.condition == Condition::Terminating;
        let is_forced = pod.pod.is_some_and(|pod| pod.is_deleted_by_force);
        let is_graceful = (is_terminating || is_evicted) && !is_forced && !input.was_sick;
        let is_killed =
            is_terminating && pod.pod.is_some_and(|pod| pod.has_exited && pod.killed_at > self.flushed_at);
        let now = evidence.clock.now();
        if is_killed || (self.was_ready && self.is_listed()) {
            self.flushed_at = None;
        }
        if is_killed || (has_stopped && !is_graceful) {
            self.volume.unflushed_at = Some(now);
        } else if has_stopped {
            self.flushed_at.get_or_insert(now);
        }
    }

    /// Until when it may have samples that no store gateway serves, if it has left its ring.
    fn unserved_until(&self, &PodInput { pod, queried_until, evidence, .. }: &PodInput) -> Option<Time> {
        let mut until = queried_until.filter(|_| !pod.is_released())?;
        if let Some(flushed_at) = self.flushed_at {
            until = until.min(flushed_at + evidence.policy.store_delay);
        }
        (!evidence.clock.has_reached(until)).then_some(until)
    }

    /// Any candidate outside the ring may have older samples, as where there is no bucket. For those, nobody waits for
    /// a pod that fails by itself.
    fn may_be_queried(&self, event: PodEvent, pod: &GuardedPod, evidence: &Evidence) -> bool {
        let Some(candidate) = pod.candidate else { return false };
        if pod.is_member || candidate.exclusion == Some(Exclusion::NotReceive) {
            return false;
        }
        match pod.ready_since() {
            Some(_) if self.serves_only_queries || candidate.is_wanted() => true,
            Some(ready) => evidence.clock.has_reached(ready + evidence.policy.query_delay),
            None if matches!(self.state, State::Down { .. }) => self.is_expected_back(evidence.clock),
            None => self.serves_only_queries && event == PodEvent::Deleted,
        }
    }

    fn observe_zone(&mut self, pod: &GuardedPod, evidence: &Evidence) {
        let is_outsider = !self.is_needed() && self.state == State::Undisrupted;
        if pod.is_member || (is_outsider && pod.pod.is_some()) {
            pod.zone.clone_into(&mut self.zone);
        }
        if !pod.zone.is_empty() && pod.candidate.is_some_and(Candidate::is_misplaced) {
            self.misplaced_at = Some(evidence.clock.now());
        } else {
            self.misplaced_at.take_if(|time| evidence.awaits_file_until(*time).is_none());
        }
        if self.misplaced_at.is_some() {
            self.zone.clear();
        }
    }

    fn while_down(&mut self, event: PodEvent, input: &PodInput) -> Option<Disruption> {
        let &PodInput { pod, evidence, .. } = input;
        let now = evidence.clock.now();
        let since = self.since().unwrap_or(now);
        let is_replaced = (event == PodEvent::Deleted || input.is_evicted) && self.is_needed();
        let expected_until = match self.state {
            State::Down { expected_until: Some(until), .. } => Some(until),
            _ => is_replaced.then_some(now + evidence.policy.disruption_grace),
        };
        self.state = State::Down { since, expected_until };
        if pod.is_member {
            self.disruption(DisruptionCause::Down, Why::Down.waits())
        } else if pod.is_wanted() && self.is_expected_back(evidence.clock) {
            self.disruption(DisruptionCause::Replacing, Why::Starting.waits_until(expected_until?))
        } else {
            None
        }
    }

    fn while_ready(&mut self, event: PodEvent, ready: Time, input: &PodInput) -> Option<Disruption> {
        let &PodInput { pod, evidence, verdict, .. } = input;
        let now = evidence.clock.now();
        let since = self.since().unwrap_or(now);
        let start = |away_since| Reconnect::new(pod, ready, self.joined, away_since, evidence);
        let mut reconnect = match (event, self.state) {
            (PodEvent::Joined, _) => start(None),
            (PodEvent::TurnedReady, _) | (_, State::Down { .. }) => start(pod.is_member.then_some(since)),
            (_, State::Reconnecting { reconnect, .. }) => reconnect,
            _ if verdict.is_some() => start(None),
            (_, State::RoutersFail { .. }) => return self.while_routers_fail(input),
            (_, State::Undisrupted) => return None,
        };
        let awaits_file_until = self.listing.awaited_until(evidence).filter(|_| pod.is_member);
        if verdict.is_some() || awaits_file_until.is_some() {
            // Routers cannot show that they reach it before this is over.
            reconnect.until = reconnect.until.max(now);
        }
        self.state = State::Reconnecting { since, reconnect };

        if let Some(mark) = verdict {
            return self.disruption(DisruptionCause::Unreachable, Why::Sick(mark).waits());
        }
        if let Some(until) = awaits_file_until {
            let why = evidence.why_file_is_awaited();
            return self
                .disruption(DisruptionCause::Reconnecting, why.waits_until(until.max(reconnect.until)));
        }
        if !pod.is_member && !pod.is_wanted() {
            return None;
        }
        match reconnect.judge(pod, input.around, evidence) {
            Recovery::Back => None,
            Recovery::Waits(blocked) => self.disruption(DisruptionCause::Reconnecting, blocked),
            Recovery::RoutersFail => {
                self.state = State::RoutersFail { since };
                self.while_routers_fail(input)
            }
        }
    }

    fn while_routers_fail(&self, &PodInput { pod, evidence, .. }: &PodInput) -> Option<Disruption> {
        if !pod.is_member || pod.is_released() || !evidence.routers.are_in_doubt_since(self.since()?) {
            return None;
        }
        self.disruption(DisruptionCause::Unreachable, Why::RoutersFailSinceStop.waits())
    }

    fn just_left(&self, evidence: &Evidence) -> Option<Disruption> {
        let Listing::Left(left) = self.listing else { return None };
        let blocked = evidence.why_file_is_awaited().waits_until(self.listing.awaited_until(evidence)?);
        Some(self.disruption_since(self.since().unwrap_or(left), DisruptionCause::JustLeft, blocked))
    }

    fn disruption_of_queries(&self, unserved_until: Option<Time>, input: &PodInput) -> Option<Disruption> {
        let &PodInput { pod, evidence, .. } = input;
        let (since, until, why) = match (self.state, unserved_until) {
            _ if !self.serves_only_queries => return None,
            (State::Down { since, expected_until }, _) => {
                let grace_ends = expected_until.unwrap_or(since + evidence.policy.disruption_grace);
                (since, grace_ends.max(unserved_until.unwrap_or(grace_ends)), Why::MissingFromQueries)
            }
            (_, Some(until)) if input.is_cut_off => {
                (self.since().or(pod.ready_since())?, until, Why::Sick(Mark::CutOff))
            }
            _ => (self.since()?, pod.ready_since()? + evidence.policy.query_delay, Why::MissingFromQueries),
        };
        let is_over = evidence.clock.has_reached(until);
        (!is_over).then(|| self.disruption_since(since, DisruptionCause::Retiring, why.waits_until(until)))
    }

    fn disruption(&self, cause: DisruptionCause, blocked: Blocked) -> Option<Disruption> {
        Some(self.disruption_since(self.since()?, cause, blocked))
    }

    pub(super) fn disruption_since(
        &self,
        since: Time,
        cause: DisruptionCause,
        blocked: Blocked,
    ) -> Disruption {
        Disruption { zone: self.zone.clone(), cause, since, blocked }
    }
}
