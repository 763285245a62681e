//! What this process has seen of each group: its receivers, and its budgets.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    disruption::{Disruption, DisruptionCause, DisruptionState, PodDisruption, PodInput},
    group::{Group, GuardedPod},
    routers::{LOOK, Routers},
    traffic::{StartupCheck, Symptom, TrafficCheck},
};
use crate::{model::BudgetState, time::Time};

#[derive(Debug, Default)]
pub struct DisruptionMemory {
    groups: BTreeMap<String, GroupMemory>,
    /// The start of the last term of leading whose survey is over.
    surveyed: Option<Time>,
}

#[derive(Debug, Default)]
pub struct GroupMemory {
    /// Every receiver of the group, and those that are gone but still disrupted.
    pub receivers: BTreeMap<String, PodDisruption>,
    /// As of the last pass that saw the pods.
    pub disruptions: BTreeMap<String, Disruption>,
    /// The state that is in force, and since when we know that.
    pub in_force: Option<(BudgetState, Time)>,
    /// Since when the state has not been open, and no member has been let go.
    pub shut_since: Option<Time>,
    /// Since when there have been pods to evict, and none has been let go.
    pub evictions_wait_since: Option<Time>,
    /// The last time at which a pod was disrupted.
    disrupted_at: Option<Time>,
    /// Since when each budget on these pods has allowed an eviction. By its UID.
    pub allowing_since: BTreeMap<String, Time>,
}

impl DisruptionMemory {
    /// What each of `groups` is judged by. It forgets all others.
    pub(super) fn prepare<'a>(
        &mut self,
        groups: &[Group<'a>],
        routers: &'a Routers,
        now: Time,
    ) -> Vec<TrafficCheck<'a>> {
        let names: BTreeSet<_> = groups.iter().map(Group::name).collect();
        self.groups.retain(|name, _| names.contains(name.as_str()));
        let survey = self.survey(groups, routers, now);
        let explains_failures =
            groups.iter().flat_map(Group::members).any(|member| member.condition.is_down())
                || self.groups.values().any(GroupMemory::has_a_down_pod_in_older_files);
        let mut disrupted: Vec<_> = self.groups.iter().map(|(name, own)| (own.disrupted_at, name)).collect();
        disrupted.sort();
        let rings =
            groups.iter().take(1).flat_map(|group| group.input.cluster.snapshot.published.rings.0.iter());
        let shares_readers = rings.filter(|ring| !ring.endpoints.is_empty()).count() > 1;
        let reach = |group: &Group<'a>| TrafficCheck {
            others_disrupted_at: disrupted
                .iter()
                .rfind(|(_, name)| *name != group.name())
                .and_then(|&(time, _)| time),
            policy: group.input.cluster.policy,
            routers,
            survey,
            explains_failures,
            shares_readers,
            now,
        };
        groups.iter().map(reach).collect()
    }

    fn survey(&mut self, groups: &[Group], routers: &Routers, now: Time) -> StartupCheck {
        let Some(since) =
            routers.scrapes.map(|scrapes| scrapes.since).filter(|&since| self.surveyed != Some(since))
        else {
            return StartupCheck::Over;
        };
        if now < since + LOOK && routers.are_in_doubt_since(since) || groups.iter().any(Group::is_frozen) {
            return StartupCheck::Running;
        }
        self.surveyed = Some(since);
        StartupCheck::Ending
    }

    pub(super) fn observe(&mut self, group: &Group, reach: &TrafficCheck) -> &mut GroupMemory {
        let (memory, now) = (self.groups.entry(group.name().into()).or_default(), reach.now);
        if let Some(budget) = group.our_budget() {
            memory.enter(&budget.state, now);
        }
        let budgets =
            group.live_budget.into_iter().chain(group.foreign_budgets.iter().map(|foreign| foreign.live));
        let since = |uid| memory.allowing_since.get(uid).copied().unwrap_or(now);
        memory.allowing_since = budgets
            .filter(|live| live.allows_eviction)
            .map(|live| (live.uid.clone(), since(&live.uid)))
            .collect();
        if !group.is_frozen() {
            memory.observe_receivers(group, reach);
        }
        memory
    }
}

impl GroupMemory {
    pub fn remember(&mut self, state: &BudgetState, group: &Group, has_pods_to_evict: bool, now: Time) {
        if has_pods_to_evict {
            self.evictions_wait_since.get_or_insert(now);
        } else {
            self.evictions_wait_since = None;
        }
        // Without a budget to show it, what was decided is what is in force.
        if group.live_budget.is_none() {
            self.enter(state, now);
        }
        self.shut_since = self.shut_since.or(Some(now)).filter(|_| *state != BudgetState::Open);
    }

    pub fn zone_of(&self, pod: &str) -> &str {
        self.receivers.get(pod).map_or("", |receiver| &receiver.zone)
    }

    /// Whether it takes no writes although it is Ready, so that it may go whatever the state. One that only gives
    /// no answer may be serving, so it goes only where that can cost no second zone.
    pub fn is_expendable(&self, pod: &str) -> bool {
        let Some(PodDisruption {
            standing: DisruptionState::Unreachable { symptom, .. },
            zone,
            is_retiring: false,
            ..
        }) = self.receivers.get(pod)
        else {
            return false;
        };
        let is_beside_it = |other: &String| other == pod || (!zone.is_empty() && self.zone_of(other) == zone);
        *symptom == Symptom::NoWrite || self.disruptions.keys().all(is_beside_it)
    }

    fn enter(&mut self, state: &BudgetState, now: Time) {
        self.in_force =
            self.in_force.take().filter(|(known, _)| known == state).or(Some((state.clone(), now)));
    }

    fn observe_receivers(&mut self, group: &Group, reach: &TrafficCheck) {
        let now = reach.now;
        for (&name, receiver) in &group.receivers {
            if !self.receivers.contains_key(name) {
                self.receivers.insert(name.into(), PodDisruption::at_first_sight(name, receiver, group, now));
            }
        }
        let (gone, peer_takes_writes) = (GuardedPod::default(), reach.peer_takes_writes(group));
        self.disruptions.clear();
        self.receivers.retain(|name, memory| {
            let receiver = group.receivers.get(name.as_str());
            let is_evicted = group.live_budget.is_some_and(|live| live.evicted.contains(name));
            let was_being_replaced = memory.is_being_replaced();
            let disruption = memory.step(&PodInput {
                receiver: receiver.unwrap_or(&gone),
                is_evicted,
                peer_takes_writes,
                reach,
            });
            if memory.is_being_replaced() && !was_being_replaced {
                self.shut_since = None;
                self.evictions_wait_since = None;
            }
            let is_kept = receiver.is_some() || disruption.is_some();
            self.disruptions.extend(disruption.map(|disruption| (name.clone(), disruption)));
            is_kept
        });
        self.disrupted_at = Some(now).filter(|_| !self.disruptions.is_empty()).or(self.disrupted_at);
    }

    fn has_a_down_pod_in_older_files(&self) -> bool {
        self.disruptions.iter().any(|(name, disruption)| {
            matches!(disruption.cause, DisruptionCause::JustLeft | DisruptionCause::Replacing)
                && self.receivers.get(name).is_some_and(PodDisruption::is_listed)
        })
    }
}
