//! Whom to scrape, and how often: every router and member all the time, and more often while a rule waits for them.

use std::time::Duration;

use super::{
    disruption::{DisruptionState, InRouterFiles},
    group::{Group, GuardedPod},
    memory::GroupMemory,
    routers::{LOOK, Routers},
    scaling::{Retiring, RetiringProgress},
    scrapes::{ScrapeInterval, ScrapeTarget, WantedScrape, WantedScrapes},
    traffic::{StartupCheck, TrafficCheck},
};
use crate::thanos::Detail;

/// For how long routers are scraped when a pod goes down, so that their later failures are known to be new.
const BASELINE: Duration = Duration::from_secs(1);
const MOST_WATCHED_TENANTS: usize = 64;

impl WantedScrapes {
    pub(super) fn of_routers(routers: &Routers) -> Self {
        let targets = routers.all.iter().filter_map(|router| router.target.clone());
        let scrape =
            |target| WantedScrape { target, interval: ScrapeInterval::Medium, detail: Detail::Totals };
        Self { routers: targets.map(scrape).collect(), ..Self::default() }
    }

    pub(super) fn hurry_routers(&mut self) {
        self.routers.iter_mut().for_each(|router| router.interval = ScrapeInterval::Short);
    }

    pub(super) fn add(
        &mut self,
        group: &Group,
        memory: &GroupMemory,
        retiring: &Retiring,
        check: &TrafficCheck,
    ) {
        if check.routers.scrapes.is_none() {
            return;
        }
        if retiring.values().any(RetiringProgress::needs_routers) || waits_for_routers(group, memory, check) {
            self.hurry_routers();
        }
        let usual = if compares_members(group, memory, check) {
            ScrapeInterval::Short
        } else if check.routers.last_failure.is_some() {
            ScrapeInterval::Medium
        } else {
            ScrapeInterval::Long
        };
        for (name, pod) in group.pods.iter().filter(|(_, pod)| pod.is_member) {
            let Some(disruption) = memory.pods.get(*name).filter(|_| pod.ready_since().is_some()) else {
                continue;
            };
            let Some(target) = pod.pod.and_then(|pod| ScrapeTarget::new(name, pod, pod.http_port)) else {
                continue;
            };
            let is_awaited = match disruption.state {
                DisruptionState::Unreachable { .. } => true,
                state => {
                    is_in_question(pod, state, check)
                        && !check.has_shown_writes(pod, disruption.expected_writes)
                }
            };
            let interval = if is_awaited { ScrapeInterval::Short } else { usual };
            self.receivers.push(WantedScrape { target, interval, detail: Detail::Totals });
            for (tenant, _) in check.heads_in_the_future(pod) {
                if self.watched_tenants.len() < MOST_WATCHED_TENANTS && !self.watched_tenants.contains(tenant)
                {
                    self.watched_tenants.push(tenant.clone());
                }
            }
        }
        for target in retiring.values().filter_map(|progress| progress.scrape.clone()) {
            self.receivers.push(WantedScrape {
                target,
                interval: ScrapeInterval::Short,
                detail: Detail::Tenants,
            });
        }
    }
}

/// Whether its wait may end soon.
fn is_in_question(pod: &GuardedPod, state: DisruptionState, check: &TrafficCheck) -> bool {
    let Some(ready) = pod.ready_since() else { return false };
    match state {
        DisruptionState::Reconnecting { .. } => {
            check.clock.has_reached(check.earliest_end(pod, ready) - check.routers.lead_time.max(LOOK))
        }
        DisruptionState::Overdue { .. } | DisruptionState::Unreachable { .. } => true,
        DisruptionState::Undisrupted | DisruptionState::Down { .. } => false,
    }
}

fn waits_for_routers(group: &Group, memory: &GroupMemory, check: &TrafficCheck) -> bool {
    let clock = check.clock;
    let mut waits = check.startup == StartupCheck::Running;
    for (name, disruption) in &memory.pods {
        if let InRouterFiles::Left(left) = disruption.in_files {
            waits |=
                disruption.has_open_calls || clock.has_reached(left + check.policy.reconnect_delay - LOOK);
        }
        let Some(pod) = group.pods.get(name.as_str()).filter(|pod| pod.is_member) else { continue };
        if let Some(since) = disruption.state.since() {
            waits |= check.shares_routers && clock.now() < since + BASELINE;
        }
        waits |= is_in_question(pod, disruption.state, check);
    }
    waits
}

/// Whether some member's metrics must be held against those of the others.
fn compares_members(group: &Group, memory: &GroupMemory, check: &TrafficCheck) -> bool {
    if check.startup == StartupCheck::Running {
        return true;
    }
    if group.is_sharded() {
        return false;
    }
    let needs_peers = |(name, pod): (&&str, &GuardedPod)| {
        let Some(disruption) = memory.pods.get(*name).filter(|_| pod.ready_since().is_some()) else {
            return false;
        };
        let may_refuse_a_tenant = check.suspect_tenants(pod).next().is_some();
        let lacks_writes =
            !check.has_shown_writes(pod, disruption.expected_writes) || check.far_behind_since(pod).is_some();
        match disruption.state {
            DisruptionState::Reconnecting { until, .. } => {
                may_refuse_a_tenant || (lacks_writes && check.clock.has_reached(until - LOOK))
            }
            DisruptionState::Overdue { .. } => may_refuse_a_tenant || lacks_writes,
            DisruptionState::Undisrupted => check.has_just_stopped_taking_writes(pod),
            DisruptionState::Down { .. } | DisruptionState::Unreachable { .. } => false,
        }
    };
    check.comparison.running_since().is_some()
        || group.pods.iter().filter(|(_, pod)| pod.is_member).any(needs_peers)
}
