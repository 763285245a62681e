//! What this process has seen of each group: its pods, and its budgets.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    comparison::Comparison,
    disruption::{Disruption, DisruptionState, InRouterFiles, PodDisruption, PodInput},
    group::{Group, GuardInput, GuardedPod},
    peers::Peers,
    routers::Routers,
    scrapes::Scrapes,
    spare_copies::can_spare_zone,
    startup::awaits_first_scrapes,
    traffic::{StartupCheck, TrafficCheck},
    verdicts::Symptom,
};
use crate::{
    model::{BudgetState, PodId},
    time::Time,
};

#[derive(Debug, Default)]
pub struct DisruptionMemory {
    groups: BTreeMap<String, GroupMemory>,
    /// The start of the last term of leading whose startup check is over.
    checked_term: Option<Time>,
    comparison: Comparison,
}

#[derive(Debug, Default)]
pub struct GroupMemory {
    /// Every pod of the group, and those that are gone but still disrupted.
    pub pods: BTreeMap<String, PodDisruption>,
    /// As of the last pass that saw the pods.
    pub disruptions: BTreeMap<String, Disruption>,
    /// The state that is in force, and since when we know that.
    pub in_force: Option<(BudgetState, Time)>,
    /// Since when the state has not been open, and no member has been let go.
    pub shut_since: Option<Time>,
    /// Since when there have been pods to evict, and none has been let go.
    pub evictions_wait_since: Option<Time>,
    is_frozen: bool,
    /// The last time at which a pod was disrupted.
    disrupted_at: Option<Time>,
    /// The last time at which a disrupted pod explained why a router fails.
    explained_failures_at: Option<Time>,
    /// Since when each budget on these pods has allowed an eviction. By its UID.
    pub allowing_since: BTreeMap<String, Time>,
}

impl DisruptionMemory {
    /// One for each of `groups`. It forgets all other groups.
    pub(super) fn traffic_checks<'a>(
        &mut self,
        input: &GuardInput<'a>,
        groups: &[Group],
        routers: &'a Routers,
    ) -> Vec<TrafficCheck<'a>> {
        let names: BTreeSet<_> = groups.iter().map(Group::name).collect();
        self.groups.retain(|name, _| names.contains(name.as_str()));
        self.compare_members(input, groups, routers);
        let down_pod_explains_failures =
            groups.iter().flat_map(Group::members).any(|member| member.condition.is_down())
                || self.groups.values().any(GroupMemory::has_a_down_pod_in_older_files);
        let rings = &input.cluster.snapshot.published.rings.0;
        let shares_routers = rings.iter().filter(|ring| !ring.endpoints.is_empty()).count() > 1;
        let mut last_disruptions: Vec<_> =
            self.groups.iter().map(|(name, group)| (group.disrupted_at, name)).collect();
        last_disruptions.sort();

        let check = |group: &Group| {
            let last_of_others = last_disruptions.iter().rfind(|(_, name)| *name != group.name());
            TrafficCheck {
                policy: input.cluster.policy,
                routers,
                peers: Peers::from_scrapes(group, routers.scrapes),
                startup: StartupCheck::Over,
                comparison: self.comparison,
                down_pod_explains_failures,
                shares_routers,
                others_disrupted_at: last_of_others.and_then(|&(time, _)| time),
                clock: input.clock,
            }
        };
        let mut checks: Vec<_> = groups.iter().map(check).collect();
        if let Some(scrapes) = routers.scrapes.filter(|scrapes| self.checked_term != Some(scrapes.since)) {
            let is_running = std::iter::zip(groups, &checks)
                .any(|(group, check)| awaits_first_scrapes(group, check, scrapes.since));
            if !is_running {
                self.checked_term = Some(scrapes.since);
            }
            let startup = if is_running { StartupCheck::Running } else { StartupCheck::Ending };
            checks.iter_mut().for_each(|check| check.startup = startup);
        }
        checks
    }

    /// The last time at which a pod of any group was disrupted.
    pub(super) fn disrupted_at(&self) -> Option<Time> {
        self.groups.values().filter_map(|group| group.disrupted_at).max()
    }

    fn compare_members(&mut self, input: &GuardInput, groups: &[Group], routers: &Routers) {
        let explained_at = self.groups.values().filter_map(|group| group.explained_failures_at).max();
        let all_take_writes_since = |time| {
            groups.iter().all(|group| {
                self.groups
                    .get(group.name())
                    .is_some_and(|memory| !memory.awaits_writes(group, routers.scrapes, time))
            })
        };
        self.comparison.observe(routers, explained_at, all_take_writes_since, input.clock);
    }

    pub(super) fn observe(&mut self, group: &Group, check: &TrafficCheck) -> &mut GroupMemory {
        let now = check.clock.now();
        let memory = self.groups.entry(group.name().into()).or_default();
        if let Some(budget) = group.our_budget() {
            memory.enter(&budget.state, now);
        }
        let earlier = std::mem::take(&mut memory.allowing_since);
        for live in
            group.live_budget.into_iter().chain(group.foreign_budgets.iter().map(|foreign| foreign.live))
        {
            if live.allows_eviction {
                memory
                    .allowing_since
                    .insert(live.uid.clone(), earlier.get(&live.uid).copied().unwrap_or(now));
            }
        }
        let was_frozen = std::mem::replace(&mut memory.is_frozen, group.is_frozen());
        if !group.is_frozen() {
            if was_frozen {
                memory.pods.values_mut().for_each(|pod| pod.wait_for_files_again(check));
            }
            memory.observe_pods(group, check);
        }
        memory
    }
}

impl GroupMemory {
    pub fn remember(&mut self, state: &BudgetState, group: &Group, has_pods_to_evict: bool) {
        let now = group.input.clock.now();
        // Without a budget to show it, what was decided is what is in force.
        if group.live_budget.is_none() {
            self.enter(state, now);
        }
        if *state == BudgetState::Open {
            self.shut_since = None;
        } else {
            self.shut_since.get_or_insert(now);
        }
        if has_pods_to_evict {
            self.evictions_wait_since.get_or_insert(now);
        } else {
            self.evictions_wait_since = None;
        }
    }

    pub fn zone_of(&self, pod: &str) -> &str {
        self.pods.get(pod).map_or("", |pod| &pod.zone)
    }

    /// Whether it takes no writes although it is Ready, so that it may go whatever the state. One that may still be
    /// serving goes only where the ring can spare it together with the other disrupted pods.
    pub fn is_expendable(&self, name: &str, group: &Group) -> bool {
        let Some(pod) = self.pods.get(name).filter(|pod| !pod.serves_only_queries) else { return false };
        match pod.state {
            DisruptionState::Unreachable { symptom: Symptom::NoWrite, .. } => true,
            DisruptionState::Unreachable { symptom: Symptom::NoAnswer | Symptom::WritesStopped, .. } => {
                let is_alone = self.disruptions.keys().all(|other| other == name);
                let share_a_zone = self.disruptions.keys().all(|other| self.zone_of(other) == pod.zone);
                is_alone || (share_a_zone && can_spare_zone(&pod.zone, group, self))
            }
            _ => false,
        }
    }

    /// Whether some member that seems sound has not shown a write since `time`.
    pub fn awaits_writes(&self, group: &Group, scrapes: Option<&Scrapes>, time: Time) -> bool {
        let lacks_a_write = |(name, member): (&&str, &GuardedPod)| {
            let last_write = member.pod.and_then(|pod| scrapes?.for_receiver(pod)?.last_write.as_ref());
            member.is_member
                && !self.disruptions.contains_key(*name)
                && last_write.is_none_or(|span| span.start < time)
        };
        !group.is_sharded() && group.pods.iter().any(lacks_a_write)
    }

    fn enter(&mut self, state: &BudgetState, now: Time) {
        if self.in_force.as_ref().is_none_or(|(known, _)| known != state) {
            self.in_force = Some((state.clone(), now));
        }
    }

    fn observe_pods(&mut self, group: &Group, check: &TrafficCheck) {
        for (&name, pod) in &group.pods {
            if !self.pods.contains_key(name) {
                self.pods.insert(name.into(), PodDisruption::at_first_sight(name, pod, group));
            }
        }
        let sets = group.input.cluster.snapshot.sets;
        self.disruptions.clear();
        for (name, memory) in &mut self.pods {
            // An orphan that was evicted comes back with its StatefulSet.
            let is_orphan = PodId::named(name).is_some_and(|pod| !sets.contains_key(pod.set));
            let gone =
                GuardedPod { is_retiring: is_orphan && memory.serves_only_queries, ..GuardedPod::default() };
            let pod = group.pods.get(name.as_str()).unwrap_or(&gone);
            let is_evicted = group.live_budget.is_some_and(|live| live.evicted.contains(name));
            let was_being_replaced = memory.is_being_replaced();
            if let Some(disruption) = memory.step(&PodInput { pod, is_evicted, check }) {
                self.disruptions.insert(name.clone(), disruption);
            }
            if memory.is_being_replaced() && !was_being_replaced {
                self.shut_since = None;
                self.evictions_wait_since = None;
            }
        }
        self.pods
            .retain(|name, _| group.pods.contains_key(name.as_str()) || self.disruptions.contains_key(name));
        if !self.disruptions.is_empty() {
            self.disrupted_at = Some(check.clock.now());
        }
        let mut disrupted = self.disruptions.keys().filter_map(|name| self.pods.get(name));
        if disrupted.any(PodDisruption::explains_failures) {
            self.explained_failures_at = Some(check.clock.now());
        }
    }

    fn has_a_down_pod_in_older_files(&self) -> bool {
        self.pods.values().any(|pod| {
            matches!(pod.in_files, InRouterFiles::Left(_))
                && matches!(pod.state, DisruptionState::Down { .. } | DisruptionState::Unreachable { .. })
        })
    }
}
