//! Who may stop, and who may go for good.
//!
//! The API server enforces the answer, through one PodDisruptionBudget for each ring, and goes on doing
//! so while the controller is away. [`decide`] asks `health` which pods are disrupted, and then takes each group
//! through these modules in turn:
//!
//! | Module | Says |
//! |---|---|
//! | `sick` | Which sick members may be evicted, or leave the ring |
//! | `scaling` | How far each retiring pod is |
//! | `templates` | How far a new template may spread |
//! | `spare_copies`, `removal`, `budget` | Who may leave the ring, and who else may stop |
//! | `rollout` | Whom to evict |
//! | `sizing` | How many series there are, and how many pods they need |

mod budget;
mod budget_memory;
mod removal;
mod replica;
mod report;
mod rollout;
mod scaling;
mod sick;
mod sizing;
mod spare_copies;
mod templates;

use std::collections::BTreeMap;

use budget::BudgetDecision;
pub use budget::DisruptedPod;
use budget_memory::BudgetMemory;
pub use report::{GuardReport, Quorum};
use rollout::RolloutPlanner;
pub use rollout::{Eviction, Purpose};
pub use scaling::{ForeignChange, RetiringStep, ScaleReport, ScaleWrite, foreseen_wait, quiet_time};
use scaling::{Retiring, RetiringProgress, ScalingMemory};
use sick::{SickMembers, is_out_as_too_slow};
use sizing::SizingMemory;
pub use sizing::{LoadReport, PodLoad, Resize, shares};

use super::{
    group::{Group, GuardInput},
    health::{
        Evidence, ForwardingMemory, ForwardingReport, HealthMemory, Pace, WantedScrapes,
        warnings_of_few_workers,
    },
    limits::{GuardLimits, KeepOut},
};
use crate::{
    model::{BudgetAuthor, BudgetWrite, Record, Warning, budget_writes},
    words::Excerpt,
};

#[derive(Debug, Default)]
pub struct GuardMemory {
    health: HealthMemory,
    /// By group.
    budgets: BTreeMap<String, BudgetMemory>,
    scaling: ScalingMemory,
    sizing: SizingMemory,
    forwarding: ForwardingMemory,
}

#[derive(Debug, Default)]
pub struct GuardDecision {
    pub writes: Vec<BudgetWrite>,
    /// Only of rings whose budget already is as it should be.
    pub evictions: Vec<Eviction>,
    /// The pods among the refusals that are still to be evicted, now or later.
    pub refused: Vec<String>,
    pub scales: Vec<ScaleWrite>,
    pub scrapes: WantedScrapes,
    pub limits: GuardLimits,
    /// Of each pod that is on its way, what the record should have as its `unshipped_tenant`.
    unshipped_tenants: BTreeMap<String, Option<String>>,
    pub reports: Vec<GuardReport>,
    pub scale_reports: Vec<ScaleReport>,
    pub load_reports: Vec<LoadReport>,
    pub forwarding: ForwardingReport,
    /// The changes of size that have just been stored.
    pub resizes: Vec<Resize>,
    pub warnings: Vec<Warning>,
}

impl GuardDecision {
    pub fn add_to(&self, record: &mut Record) {
        record.server_errors_since = self.forwarding.writes_fail_since;
        for size in self.load_reports.iter().filter_map(|report| report.size.as_ref()) {
            if size.chosen.is_some() {
                record.sets.entry(size.set.clone()).or_default().chosen_replicas = size.chosen;
            }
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
        if self.forwarding.observing || retiring.values().any(RetiringProgress::needs_routers) {
            self.scrapes.pace_of_routers = Pace::Quick;
        }
        for (target, due) in retiring.values().filter_map(|progress| progress.scrape.clone()) {
            self.scrapes.add_retiring(target, due);
        }
    }

    fn add_doubts_of_routers(&mut self, evidence: &Evidence) {
        self.warnings.extend(warnings_of_few_workers(&evidence.routers));
        let doubt = if evidence.routers.are_all_down {
            Some(Quorum::NoReadyRouter)
        } else {
            self.forwarding.forwards_fail_at.as_ref().map(|_| Quorum::ForwardsFail)
        };
        for report in &mut self.reports {
            report.quorum = report.quorum.or(doubt);
        }
    }
}

pub fn decide(input: &GuardInput, memory: &mut GuardMemory) -> GuardDecision {
    let mut decision = GuardDecision::default();
    // Without a file, nothing tells which budgets have served their time.
    if input.cluster.snapshot.published.rings.0.is_empty() {
        return decision;
    }
    let groups = Group::all(input);
    let evidence = &Evidence::new(input);
    decision.scrapes = memory.health.observe(input, &groups, evidence);
    decision.limits.routers_may_lag = memory.health.routers_may_lag(evidence);
    memory.scaling.observe(input);
    memory.sizing.observe(input, &groups);

    let mut earlier = std::mem::take(&mut memory.budgets);
    let mut budgets = Vec::new();
    let mut all_retiring = Retiring::new();
    for group in &groups {
        let health = memory.health.of(group);
        let mut seen = earlier.remove(group.name()).unwrap_or_default();
        seen.observe(group, health);
        let sick = SickMembers::new(group, health, evidence);
        let mut retiring = memory.scaling.retire(group, health, evidence);

        let planner = RolloutPlanner::new(group, health, &seen, &sick, &retiring, evidence);
        let budget = BudgetDecision::new(group, health, &seen, &sick, &planner);
        decision.limits.kept_out.extend(planner.templates.kept_out(group, health, evidence));
        for &pod in group.pods.keys().filter(|pod| is_out_as_too_slow(pod, group)) {
            decision.limits.kept_out.insert(pod.into(), KeepOut::TooSlow);
        }
        let step = planner.next_step(&budget.state, budget.budget.as_ref());
        step.explain_held_flushes(&mut retiring);
        seen.remember(&budget.state, group, step.has_pods_to_evict());

        decision.reports.extend(report::for_rings(group, health, &budget, &step, &seen, &sick));
        decision.warnings.extend(warnings(group, &budget));
        decision.warnings.extend(health.warning(group));
        if let Some(sizing) = memory.sizing.decide(group, health, evidence) {
            decision.load_reports.push(sizing.report);
            decision.resizes.extend(sizing.stored_resize);
            decision.warnings.extend(sizing.warning);
        }
        decision.limits.may_leave.extend(budget.may_leave);
        decision.limits.too_slow.extend(sick.too_slow.map(Into::into));
        decision.evictions.extend(step.evictions);
        decision.refused.extend(step.refused);
        budgets.extend(budget.budget);
        all_retiring.extend(retiring);
        memory.budgets.insert(group.name().into(), seen);
    }
    decision.forwarding = memory.forwarding.report(input, &evidence.routers, memory.health.disrupted_at());
    decision.forwarding.sick_member = memory.health.sick_members().next().map(Into::into);
    decision.add_scrapes(&all_retiring, evidence);
    decision.add_doubts_of_routers(evidence);
    decision.scales = memory.scaling.scale_writes(input, &all_retiring);
    decision.scale_reports = memory.scaling.reports(input, &all_retiring);
    decision.unshipped_tenants = memory.scaling.unshipped_tenants();
    if let Some(live) = input.sources.budgets {
        decision.writes = budget_writes(budgets, live);
    }
    decision.warnings.extend(decision.scale_reports.iter().flat_map(ScaleReport::warnings));
    decision.warnings.extend(input.obstacle());
    decision.warnings.extend(evidence.scrapes.and_then(|scrapes| scrapes.warning(input.cluster.snapshot)));
    decision.warnings = Warning::bounded(decision.warnings.into_iter());
    decision
}

fn warnings(group: &Group, budget: &BudgetDecision) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if let Some(foreign) = group.foreign_budgets.first() {
        warnings.push(Warning::ForeignBudget {
            ring: Excerpt::new(group.name()),
            budget: foreign.name.into(),
            pod: foreign.member.into(),
            made_for: match &foreign.live.author {
                BudgetAuthor::Peer(generated) => Some(generated.clone()),
                BudgetAuthor::Us(_) | BudgetAuthor::Other => None,
            },
        });
    }
    if budget.lacks_spare_copy && group.members().next().is_some() {
        warnings.push(Warning::NoSpareCopy { ring: Excerpt::new(group.name()) });
    }
    warnings
}
