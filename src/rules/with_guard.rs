//! Takes each group of pods through `health`, `scaling` and `guard`, and collects what they decide.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    group::{Group, GuardInput},
    guard::{self, BudgetMemory, GroupDecision},
    health::{
        Evidence, ForwardingMemory, HealthMemory, Pace, RefusalMemory, RefusedTenant, RouterFailures,
        WantedScrapes, few_zones_to_record, minor_versions_to_record, warnings_of_few_workers,
    },
    limits::GuardLimits,
    scaling::{Retiring, ScaleWrite, ScalingMemory, SetScaling, SizingDecision, SizingMemory, Tenants},
};
use crate::{
    model::{BudgetWrite, Period, Record, VolumeRecord, Warning, budget_writes},
    time::Time,
};

#[derive(Debug, Default)]
pub struct GuardMemory {
    health: HealthMemory,
    /// By group.
    budgets: BTreeMap<String, BudgetMemory>,
    scaling: ScalingMemory,
    sizing: SizingMemory,
    forwarding: ForwardingMemory,
    refusals: RefusalMemory,
}

#[derive(Debug, Default)]
pub struct GuardDecision {
    pub groups: Vec<GroupDecision>,
    pub budget_writes: Vec<BudgetWrite>,
    /// Of each StatefulSet that has the replicas annotation.
    pub sets: Vec<SetScaling>,
    pub scales: Vec<ScaleWrite>,
    pub sizes: Vec<SizingDecision>,
    pub scrapes: WantedScrapes,
    pub limits: GuardLimits,
    pub router_failures: RouterFailures,
    pub refused_tenants: Vec<RefusedTenant>,
    pub are_routers_down: bool,
    pub warnings: Vec<Warning>,
    /// Of each pod that is on its way, what the record should have as its `unshipped_tenant`.
    unshipped_tenants: BTreeMap<String, Option<String>>,
    /// `None` leaves the record's as they are.
    few_zones: Option<BTreeMap<String, Period>>,
    minor_versions: Option<BTreeMap<u32, u32>>,
    refused_since: Option<BTreeMap<String, Time>>,
    never_started: Option<BTreeSet<String>>,
    /// By pod.
    volumes: Vec<(String, VolumeRecord)>,
}

impl GuardMemory {
    pub fn decide(&mut self, input: &GuardInput) -> GuardDecision {
        let mut decision = GuardDecision::default();
        // Without a file, nothing tells which budgets have served their time.
        if input.cluster.snapshot.published.rings.0.is_empty() {
            return decision;
        }
        let groups = Group::all(input);
        let evidence = &Evidence::new(input);
        decision.scrapes = self.health.observe(input, &groups, evidence);
        decision.limits.routers_may_lag = self.health.routers_may_lag(evidence);
        self.scaling.observe(input);
        self.sizing.observe(input, &groups);
        let refused_tenants = self.refusals.observe(input, &evidence.routers);
        let tenants = Tenants::new(input, evidence, &refused_tenants);

        let mut earlier = std::mem::take(&mut self.budgets);
        let mut all_retiring = Retiring::new();
        let mut few_zones = BTreeMap::new();
        for group in &groups {
            let health = self.health.of(group);
            let mut retiring = self.scaling.retire(group, health, evidence);
            let mut memory = earlier.remove(group.name()).unwrap_or_default();
            let of_group =
                guard::decide(group, health, evidence, &retiring, &mut memory, &mut decision.limits);
            of_group.rollout.explain_held_flushes(&mut retiring);

            decision.warnings.extend(guard::warnings(group, &of_group.budget));
            decision.warnings.extend(health.warnings(group));
            decision.volumes.extend(health.volumes_to_record(group));
            decision.sizes.extend(self.sizing.decide(
                group,
                health,
                evidence,
                &tenants,
                &mut decision.scrapes,
            ));
            decision.groups.push(of_group);
            few_zones.extend(few_zones_to_record(group, health));
            all_retiring.extend(retiring);
            self.budgets.insert(group.name().into(), memory);
        }
        decision.few_zones = (!input.cluster.is_frozen()).then_some(few_zones);
        let snapshot = input.cluster.snapshot;
        decision.minor_versions = evidence.scrapes.map(|scrapes| minor_versions_to_record(snapshot, scrapes));
        if let Some(live) = input.sources.budgets {
            let budgets = decision.groups.iter().filter_map(|group| group.budget.budget.clone());
            decision.budget_writes = budget_writes(budgets.collect(), live);
        }

        decision.router_failures =
            self.forwarding.observe(input, &evidence.routers, self.health.disrupted_at());
        decision.refused_tenants = refused_tenants;
        decision.refused_since = Some(self.refusals.to_record(input));
        decision.are_routers_down = evidence.routers.are_all_down;
        decision.add_scrapes(&all_retiring, evidence);
        decision.scales = self.scaling.scale_writes(input, &all_retiring);
        decision.sets = self.scaling.of_sets(input, all_retiring);
        decision.never_started = self.scaling.never_started(input);
        decision.unshipped_tenants = self.scaling.unshipped_tenants();
        decision.warnings.extend(warnings_of_few_workers(&evidence.routers, &snapshot.published.record));
        decision.warnings.extend(input.obstacle());
        decision.warnings.extend(evidence.scrapes.and_then(|scrapes| scrapes.warning(snapshot)));
        decision
    }
}

impl GuardDecision {
    pub fn add_to(&self, record: &mut Record) {
        record.server_errors_since = self.router_failures.writes_fail_since;
        if let Some(few_zones) = &self.few_zones {
            record.few_zones.clone_from(few_zones);
        }
        if let Some(minor_versions) = &self.minor_versions {
            record.minor_versions.clone_from(minor_versions);
        }
        for (pod, volume) in &self.volumes {
            record.pods.entry(pod.clone()).or_default().volume = *volume;
        }
        if let Some(refused_since) = &self.refused_since {
            record.refused_since.clone_from(refused_since);
        }
        for sizing in &self.sizes {
            let chosen = sizing.size.as_ref().and_then(|size| size.chosen);
            record.chosen_replicas.extend(chosen.map(|replicas| (sizing.ring.clone(), replicas)));
        }
        if let Some(never_started) = &self.never_started {
            record.set_never_started(never_started);
        }
        for (pod, tenant) in &self.unshipped_tenants {
            if let Some(entry) = record.pods.get_mut(pod).filter(|entry| entry.retiring_from.is_some()) {
                entry.unshipped_tenant.clone_from(tenant);
            }
        }
    }

    /// Those of the routers and the retiring pods.
    fn add_scrapes(&mut self, retiring: &Retiring, evidence: &Evidence) {
        self.scrapes.routers =
            evidence.routers.all.iter().filter_map(|router| router.target.clone()).collect();
        if self.router_failures.observing {
            self.scrapes.pace_of_routers = Pace::Quick;
        }
        for (target, due) in retiring.values().filter_map(|progress| progress.scrape.clone()) {
            self.scrapes.add_retiring(target, due);
        }
    }
}
