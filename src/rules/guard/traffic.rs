//! Whether routers reach one Ready pod, by its own metrics and the routers'.

use std::ops::Range;

use super::{
    blocked::Why,
    group::{Group, GuardedPod},
    routers::{LOOK, Routers},
    scrapes::PodScrapes,
};
use crate::{
    model::Policy,
    time::{Clock, Time},
};

/// What a group's pods are judged by in one pass.
pub struct TrafficCheck<'a> {
    pub policy: &'a Policy,
    pub routers: &'a Routers<'a>,
    pub startup: StartupCheck,
    /// A receiver of some ring is down, and routers may list it.
    pub down_pod_explains_failures: bool,
    /// Whether routers also forward to other rings.
    pub shares_routers: bool,
    /// When one of those last had a disrupted pod.
    pub others_disrupted_at: Option<Time>,
    pub clock: &'a Clock,
}

/// A new leader first scrapes the pods, because nothing stores which of them are unreachable.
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

impl<'a> TrafficCheck<'a> {
    /// The time after which metrics may end the wait for a pod that is Ready since `ready`.
    pub fn earliest_end(&self, pod: &GuardedPod, ready: Time) -> Time {
        ready + self.policy.least_reconnect_wait.max(pod.min_ready())
    }

    /// The time after which the wait ends without metrics.
    pub fn timer_end(&self, pod: &GuardedPod, ready: Time) -> Time {
        self.earliest_end(pod, ready).max(ready + self.policy.reconnect_delay)
    }

    /// `away_since` is when it went down, if routers had a connection to it then.
    pub fn confirm_reached(
        &self,
        pod: &GuardedPod,
        ready: Time,
        away_since: Option<Time>,
    ) -> Result<(), Why> {
        let routers = self.routers;
        let earliest_end = self.earliest_end(pod, ready);
        if routers.scrapes.is_none() {
            return Err(Why::TimerDecides(Why::NotLeader.to_string()));
        }
        if let Some(router) = routers.failing_since(ready) {
            return Err(Why::RouterFails(router.into()));
        }
        if !pod.is_member {
            return Err(Why::NotJoined);
        }
        if !routers.all.is_empty() && !self.clock.has_reached(earliest_end - routers.lead_time) {
            return Err(Why::DelayNotOver);
        }
        if let Some(blind_spot) = &routers.blind_spot {
            return Err(Why::TimerDecides(blind_spot.clone()));
        }
        if let Some(router) = routers.with_other_file {
            return Err(Why::RouterHasOtherFile(router.into()));
        }
        if !self.takes_writes(pod, ready) {
            return Err(match self.scrapes(pod).and_then(|scrapes| scrapes.error.as_ref()) {
                Some(why) => Why::TimerDecides(format!("no answer from the pod ({why})")),
                None => Why::NoWriteYet,
            });
        }
        if routers.clean_since < Some(ready) {
            return Err(Why::NoCleanWindow);
        }
        // Only a router that failed at this very pod is known to have traffic for its ring.
        if self.shares_routers
            && let Some(away) = away_since
            && (routers.all_failed_since < Some(away) || self.others_disrupted_at >= Some(away))
        {
            return Err(Why::TimerDecides("the readers' writes may all be for other rings".into()));
        }
        if self.clock.has_reached(earliest_end) { Ok(()) } else { Err(Why::DelayNotOver) }
    }

    pub fn takes_writes(&self, pod: &GuardedPod, since: Time) -> bool {
        self.last_write(pod).is_some_and(|span| span.start >= since)
    }

    /// Whether some member takes writes now, so that one which takes none stands out.
    pub fn some_member_takes_writes(&self, group: &Group) -> bool {
        let lately = self.clock.now() - self.routers.lead_time;
        self.routers.last_failure.is_some()
            && !group.is_sharded()
            && group.members().any(|member| self.last_write(member).is_some_and(|span| span.end >= lately))
    }

    /// Whether it was scraped a moment ago, and had no write to show. An older answer says nothing about now.
    pub fn shows_no_writes(&self, pod: &GuardedPod) -> bool {
        let Some(scrapes) = self.scrapes(pod) else { return false };
        let look = LOOK.min(self.policy.reconnect_delay);
        let has_stopped = scrapes.steady_since(|counters| counters.taken) <= Some(scrapes.heard_at - look);
        (has_stopped || self.symptom(pod).is_some()) && !self.clock.has_reached(scrapes.heard_at + look)
    }

    /// A count from before a failed scrape says nothing about now.
    pub fn symptom(&self, pod: &GuardedPod) -> Option<Symptom> {
        let scrapes = self.scrapes(pod)?;
        if scrapes.latest().is_some_and(|sample| sample.counters.taken > 0) {
            None
        } else if scrapes.error.is_some() {
            Some(Symptom::NoAnswer)
        } else {
            Some(Symptom::NoWrite)
        }
    }

    fn last_write(&self, pod: &GuardedPod) -> Option<Range<Time>> {
        self.scrapes(pod)?.rises(|counters| counters.taken).next()
    }

    fn scrapes(&self, pod: &GuardedPod) -> Option<&'a PodScrapes> {
        self.routers.scrapes?.for_receiver(pod.pod?)
    }
}
