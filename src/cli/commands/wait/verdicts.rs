//! What the leader has found out about the members, which `wait` cannot see for itself.

use std::time::Duration;

use crate::{
    cli::{
        Invocation,
        commands::{
            discovery::{Daemon, Site, daemons_in},
            leader, terminal,
        },
    },
    rules::guard::DisruptionCause,
    status::Status,
    time::Time,
};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(2);

pub struct Verdicts<'a> {
    site: &'a Site,
    /// As it was typed.
    invocation: &'a Invocation,
    /// The controller's pods, once those of the site may have been replaced.
    daemons: Option<Vec<Daemon>>,
    asked_at: Time,
    leader: Leader,
}

enum Leader {
    NeverReached,
    Reached(Box<Status>),
    /// Its successor may know of an unreachable member.
    Lost(String),
}

impl<'a> Verdicts<'a> {
    pub fn new(site: &'a Site, invocation: &'a Invocation) -> Self {
        Self { site, invocation, daemons: None, asked_at: Time::EPOCH, leader: Leader::NeverReached }
    }

    /// Asks, unless the last answer is recent and from after `not_before`.
    pub async fn refresh(&mut self, not_before: Option<Time>) {
        let (site, now) = (self.site, Time::now());
        let is_guarded =
            site.daemons.first().is_some_and(|daemon| daemon.flags.get("manage-disruptions") == Some("true"));
        if !is_guarded || (now < self.asked_at + ASK_AGAIN_AFTER && Some(self.asked_at) > not_before) {
            return;
        }
        let is_first = std::mem::replace(&mut self.asked_at, now) == Time::EPOCH;
        let answer = leader::ask(&site.home, self.daemons.as_ref().unwrap_or(&site.daemons)).await;
        match (answer, &self.leader) {
            (Ok(status), _) if status.stale_since.is_none() && !status.is_starting => {
                self.leader = Leader::Reached(status.into())
            }
            (Ok(_), _) => self.leader = Leader::Lost("it cannot see the cluster".into()),
            (Err(why), Leader::NeverReached) if is_first => {
                terminal::note(&format!(
                    "note: cannot ask the controller itself, so the timer decides: {why}"
                ));
            }
            (Err(_), Leader::NeverReached) => {}
            (Err(why), _) => {
                self.leader = Leader::Lost(why);
                self.daemons = daemons_in(&site.home, self.invocation).await.ok().or(self.daemons.take());
            }
        }
    }

    /// Whether the leader, and not the clock, says when this ring's pods have reconnected.
    pub fn replace_the_timer_of(&self, ring: &str) -> bool {
        self.invocation.flags.disruptions.reconnect_delay.is_none()
            && self.site.flags.disruptions.manage_disruptions
            && matches!(&self.leader, Leader::Reached(status) if status.disruptions.iter().any(|report| report.ring == ring))
    }

    pub fn outstanding(&self, only_ring: Option<&str>) -> Vec<String> {
        let status = match &self.leader {
            Leader::NeverReached => return Vec::new(),
            Leader::Lost(why) => {
                return vec![format!("the controller cannot be asked whether writes arrive: {why}")];
            }
            Leader::Reached(status) => status,
        };
        let is_asked_for = |own: &str| only_ring.is_none_or(|ring| ring == own);
        let mut outstanding = Vec::new();
        for report in status.disruptions.iter().filter(|report| is_asked_for(&report.ring)) {
            if report.surveying {
                outstanding
                    .push("the controller has just taken over, and is asking whether writes arrive".into());
            }
            // The leader may not have seen yet that a pod is Ready again.
            let counts = |cause| match cause {
                DisruptionCause::Unreachable => true,
                DisruptionCause::Down | DisruptionCause::Replacing | DisruptionCause::Reconnecting => {
                    self.replace_the_timer_of(&report.ring)
                }
                DisruptionCause::JustLeft | DisruptionCause::Retiring => false,
            };
            let pods = report.disrupted.iter().filter(|pod| counts(pod.disruption.cause));
            outstanding.extend(pods.map(|pod| {
                format!("{} is {}: {}", pod.name, pod.disruption.cause, pod.disruption.waits_because)
            }));
        }
        let retiring =
            status.scaling.iter().filter(|report| is_asked_for(&report.ring)).flat_map(|own| &own.retiring);
        outstanding
            .extend(retiring.map(|pod| format!("{} is {}: {}", pod.name, pod.step, pod.waits_because)));
        outstanding.dedup();
        outstanding
    }
}
