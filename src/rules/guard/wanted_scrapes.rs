//! Whom to scrape. Nobody, unless a rule needs the answer soon.

use std::time::Duration;

use super::{
    disruption::{DisruptionState, InRouterFiles},
    group::{Group, GuardedPod},
    memory::GroupMemory,
    routers::LOOK,
    scaling::{Retiring, RetiringProgress},
    scrapes::{ScrapeTarget, WantedScrapes},
    traffic::{StartupCheck, TrafficCheck},
};
use crate::time::Time;

/// For how long routers are scraped when a pod goes down, so that their later failures are known to be new.
const BASELINE: Duration = Duration::from_secs(1);
/// How many other members are scraped to see whether their ring gets writes at all.
const PEERS: usize = 3;

impl WantedScrapes {
    pub(super) fn add(
        &mut self,
        group: &Group,
        memory: &GroupMemory,
        retiring: &Retiring,
        check: &TrafficCheck,
    ) {
        let mut needs_routers = retiring.values().any(RetiringProgress::needs_routers);
        self.receivers.extend(retiring.values().filter_map(|progress| progress.scrape.clone()));
        if !check.routers.all.is_empty() && !group.is_frozen() {
            needs_routers |= check.startup == StartupCheck::Running;
            needs_routers |= self.add_members(group, memory, check);
        }
        if needs_routers && self.routers.is_empty() {
            self.routers.extend(check.routers.all.iter().filter_map(|router| router.target.clone()));
        }
    }

    /// Returns whether the routers are needed too.
    fn add_members(&mut self, group: &Group, memory: &GroupMemory, check: &TrafficCheck) -> bool {
        let (routers, clock) = (check.routers, check.clock);
        let some_router_fails = routers.last_failure.is_some();
        let mut needs_routers = false;
        let mut needs_peers = false;
        for (name, disruption) in &memory.pods {
            if let InRouterFiles::Left(left) = disruption.in_files {
                needs_routers |= disruption.has_open_calls
                    || clock.has_reached(left + check.policy.reconnect_delay - LOOK);
            }
            let Some(pod) = group.pods.get(name.as_str()).filter(|pod| pod.is_member) else { continue };
            if let Some(since) = disruption.state.since() {
                needs_routers |= check.shares_routers && clock.now() < since + BASELINE;
            }
            let Some(ready) = pod.ready_since() else { continue };
            let is_in_question = match disruption.state {
                DisruptionState::Reconnecting { .. } => {
                    clock.has_reached(check.earliest_end(pod, ready) - routers.lead_time)
                }
                DisruptionState::Overdue { .. } | DisruptionState::Unreachable { .. } => true,
                DisruptionState::Undisrupted | DisruptionState::Down { .. } => false,
            };
            needs_routers |= is_in_question;
            let lacks_a_write =
                is_in_question && routers.can_show_failures() && !check.takes_writes(pod, ready);
            if lacks_a_write || (check.startup == StartupCheck::Running && some_router_fails) {
                self.receivers.extend(target(name, pod));
                needs_peers |= match disruption.state {
                    DisruptionState::Reconnecting { until, .. } => clock.has_reached(until - LOOK),
                    DisruptionState::Overdue { .. } => true,
                    _ => false,
                };
            }
        }
        if needs_peers && some_router_fails && !group.is_sharded() {
            self.add_peers(group, memory, check);
        }
        needs_routers
    }

    /// One that turns out to have nothing to tell makes way for the next.
    fn add_peers(&mut self, group: &Group, memory: &GroupMemory, check: &TrafficCheck) {
        let may_take_writes = |name: &str, pod: &GuardedPod| {
            pod.is_member
                && !check.shows_no_writes(pod)
                && (!memory.disruptions.contains_key(name) || check.takes_writes(pod, Time::EPOCH))
        };
        let peers = group.pods.iter().filter(|(name, pod)| may_take_writes(name, pod));
        self.receivers.extend(peers.filter_map(|(name, pod)| target(name, pod)).take(PEERS));
    }
}

fn target(name: &str, pod: &GuardedPod) -> Option<ScrapeTarget> {
    ScrapeTarget::new(name, pod.pod?, pod.pod?.http_port)
}
