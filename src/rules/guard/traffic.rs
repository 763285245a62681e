//! Whether routers reach one Ready pod, by its own metrics and the routers'.

use super::{
    blocked::Why, comparison::Comparison, group::GuardedPod, peers::Peers, routers::Routers,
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
    pub peers: Peers<'a>,
    pub startup: StartupCheck,
    pub comparison: Comparison,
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

impl<'a> TrafficCheck<'a> {
    /// The time after which metrics may end the wait for a pod that is Ready since `ready`.
    pub fn earliest_end(&self, pod: &GuardedPod, ready: Time) -> Time {
        ready + self.policy.least_reconnect_wait.max(pod.min_ready())
    }

    /// The time after which the wait ends without metrics.
    pub fn timer_end(&self, pod: &GuardedPod, ready: Time) -> Time {
        self.earliest_end(pod, ready).max(ready + self.policy.reconnect_delay)
    }

    /// The time after which routers are taken to have a file that was written at `written`.
    pub fn file_loaded_at(&self, written: Time) -> Time {
        let usual = written + self.policy.reconnect_delay;
        let is_prolonged = self.routers.with_other_file.is_some() && self.clock.has_reached(usual);
        if is_prolonged { written + self.policy.disruption_grace } else { usual }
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
        let last_write = self.scrapes(pod).and_then(|scrapes| scrapes.last_write.as_ref());
        last_write.is_some_and(|span| span.start >= since)
    }

    pub fn scrapes(&self, pod: &GuardedPod) -> Option<&'a PodScrapes> {
        self.routers.scrapes?.for_receiver(pod.pod?)
    }
}
