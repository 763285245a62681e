//! What the pods are judged by in one pass.

use super::{
    routers::{RouterEvidence, RouterFile},
    scrapes::{PodScrapes, Scrapes},
};
use crate::{
    model::Policy,
    rules::{
        blocked::{BlindSpot, Why},
        group::{GuardInput, GuardedPod},
    },
    time::{Clock, Time},
};

pub struct Evidence<'a> {
    pub policy: &'a Policy,
    pub clock: &'a Clock,
    /// Only the leader has any.
    pub scrapes: Option<&'a Scrapes>,
    pub routers: RouterEvidence<'a>,
}

impl<'a> Evidence<'a> {
    pub fn new(input: &'a GuardInput) -> Self {
        Self {
            policy: input.cluster.policy,
            clock: input.clock,
            scrapes: input.sources.scrapes,
            routers: RouterEvidence::from_scrapes(input),
        }
    }

    /// Until when, at most, some router may lack a file that was written at `written`. `None` once all have it.
    pub fn awaits_file_until(&self, written: Time) -> Option<Time> {
        let longest_wait = match self.routers.file_since(written) {
            RouterFile::Published => return None,
            RouterFile::Other => self.policy.file_delay.max(self.policy.disruption_grace),
            RouterFile::Unknown => self.policy.file_delay,
        };
        let end = written + longest_wait;
        (!self.clock.has_reached(end)).then_some(end)
    }

    pub fn why_file_is_awaited(&self) -> Why {
        match (self.scrapes, self.routers.with_other_file) {
            (None, _) => Why::TimerDecides(BlindSpot::NotLeader),
            (_, Some(router)) => Why::RouterHasOtherFile(router.into()),
            _ => self.routers.why_file_is_unknown().map_or(Why::AskingForFile, Why::TimerDecides),
        }
    }

    pub fn scrapes_of(&self, pod: &GuardedPod) -> Option<&'a PodScrapes> {
        self.scrapes?.for_receiver(pod.pod?)
    }

    /// Whether routers would have failed since then if it took no writes. No counter shows one that it routes to itself.
    pub fn routers_clear(&self, pod: &GuardedPod, since: Time) -> bool {
        pod.pod.is_some_and(|pod| pod.routers.is_empty()) && self.routers.forward_cleanly_since(since)
    }

    pub fn shows_a_write(&self, pod: &GuardedPod, since: Time) -> bool {
        self.scrapes_of(pod).is_some_and(|scrapes| scrapes.wrote_after >= Some(since))
    }
}
