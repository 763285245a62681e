//! Whether routers reach one Ready pod, by its own answers and the readers'.

use std::time::Duration;

use super::{
    group::{Group, GuardedPod},
    routers::{LOOK, Routers},
    scrapes::PodScrapes,
};
use crate::{model::Policy, time::Time};

/// What a group's pods are judged by in one pass.
pub struct TrafficCheck<'a> {
    pub policy: &'a Policy,
    pub routers: &'a Routers<'a>,
    pub survey: StartupCheck,
    /// A receiver of some ring is down, and readers may list it.
    pub explains_failures: bool,
    /// Whether readers also forward to other rings.
    pub shares_readers: bool,
    /// When one of those last had a disrupted pod.
    pub others_disrupted_at: Option<Time>,
    pub now: Time,
}

/// A new leader asks around first, because no verdict is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartupCheck {
    Running,
    /// In this pass every member is judged again.
    Ending,
    Over,
}

/// Why a member counts as unreachable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    NoWrite,
    /// It may well be taking writes.
    NoAnswer,
}

/// What keeps a pod `reconnecting`.
#[derive(Debug, thiserror::Error)]
pub enum Wait<'a> {
    #[error("{0} still fails to forward")]
    Failing(&'a str),
    #[error("{0}, so the timer decides")]
    Timer(String),
    #[error("{0} does not have the published file yet")]
    File(&'a str),
    #[error("it has not joined the ring yet")]
    Joining,
    #[error("--query-delay, --reconnect-delay or minReadySeconds is not over")]
    Delay,
    #[error("it has taken no write yet")]
    Write,
    #[error("the readers must forward for a few seconds without a failure")]
    CleanWindow,
}

impl<'a> TrafficCheck<'a> {
    /// The time after which scrapes may end the wait for a pod that is Ready since `ready`.
    pub fn earliest(&self, receiver: &GuardedPod, ready: Time) -> Time {
        ready + self.policy.least_reconnect_wait.max(receiver.min_ready())
    }

    /// The time after which the wait ends without scrapes.
    pub fn due(&self, receiver: &GuardedPod, ready: Time) -> Time {
        self.earliest(receiver, ready).max(ready + self.policy.reconnect_delay)
    }

    /// How long after it joins a pod is watched at least, however long it has been Ready.
    pub fn after_joining(&self) -> Duration {
        if self.routers.readers.is_empty() { Duration::ZERO } else { LOOK.min(self.policy.reconnect_delay) }
    }

    /// `away_since` is when it went down, if readers had a connection to it then.
    pub fn prove(
        &self,
        receiver: &GuardedPod,
        ready: Time,
        away_since: Option<Time>,
    ) -> Result<(), Wait<'a>> {
        let routers = self.routers;
        let timer = |why: &str| Err(Wait::Timer(why.into()));
        if routers.scrapes.is_none() {
            return timer("only the leader asks pods");
        }
        routers.fails_since(ready).map_or(Ok(()), |reader| Err(Wait::Failing(reader)))?;
        if !receiver.is_member {
            return Err(Wait::Joining);
        }
        if self.now < self.earliest(receiver, ready) - routers.lead_time && !routers.readers.is_empty() {
            return Err(Wait::Delay);
        }
        routers.blind_spot.as_deref().map_or(Ok(()), timer)?;
        routers.behind.map_or(Ok(()), |reader| Err(Wait::File(reader)))?;
        if !self.takes_writes(receiver, ready) {
            let error = self.answers(receiver).and_then(|answers| answers.error.as_ref());
            return error.map_or(Err(Wait::Write), |why| timer(&format!("no answer from the pod ({why})")));
        }
        if routers.clean_since < Some(ready) {
            return Err(Wait::CleanWindow);
        }
        // Only a reader that failed at this very pod is known to have traffic for its ring.
        let away_since = away_since.filter(|_| self.shares_readers);
        if away_since.is_some_and(|away| {
            routers.all_failed_since < Some(away) || self.others_disrupted_at >= Some(away)
        }) {
            return timer("the readers' writes may all be for other rings");
        }
        if self.now < self.earliest(receiver, ready) { Err(Wait::Delay) } else { Ok(()) }
    }

    pub fn takes_writes(&self, receiver: &GuardedPod, since: Time) -> bool {
        let last_write =
            self.answers(receiver).and_then(|answers| answers.rises(|counters| counters.taken).next());
        last_write.is_some_and(|span| span.start >= since)
    }

    /// Whether some member takes writes now, so that one which takes none stands out.
    pub fn peer_takes_writes(&self, group: &Group) -> bool {
        self.routers.failing.is_some()
            && !group.is_sharded()
            && group.members().any(|member| self.takes_writes(member, self.now - self.routers.lead_time))
    }

    /// Whether it was asked a moment ago, and had no write to show. An older answer says nothing about now.
    pub fn is_poor_witness(&self, receiver: &GuardedPod) -> bool {
        let Some(answers) = self.answers(receiver) else { return false };
        let look = LOOK.min(self.policy.reconnect_delay);
        let has_stopped = answers.steady_since(|counters| counters.taken) <= Some(answers.heard_at - look);
        self.now < answers.heard_at + look && (has_stopped || self.symptom(receiver).is_some())
    }

    pub fn symptom(&self, receiver: &GuardedPod) -> Option<Symptom> {
        match self.answers(receiver)?.latest() {
            None => Some(Symptom::NoAnswer),
            Some(sample) => (sample.counters.taken == 0).then_some(Symptom::NoWrite),
        }
    }

    /// Whether readers forward, and none has failed since `time`.
    pub fn has_cleared_since(&self, time: Time) -> bool {
        self.routers.failing.is_none()
            && !self.routers.are_in_doubt_since(time)
            && self.routers.behind.is_none()
            && self.routers.undecided_after.is_some()
    }

    fn answers(&self, receiver: &GuardedPod) -> Option<&'a PodScrapes> {
        self.routers.of_receiver(receiver.pod)
    }
}
