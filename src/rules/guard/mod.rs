//! Who may stop, and who may go for good.
//!
//! The API server enforces the answer, through one PodDisruptionBudget for each ring, and goes on doing
//! so while the controller is away. [`decide`] takes each ring through these modules in turn:
//!
//! | Module | Says |
//! |---|---|
//! | `group` | Which pods a budget covers |
//! | `scrapes`, `routers`, `peers`, `traffic` | What the pods' metrics show |
//! | `startup`, `comparison`, `verdicts` | Which Ready members miss writes |
//! | `disruption`, `memory` | Which pods are disrupted |
//! | `scaling` | How far each retiring pod is |
//! | `templates` | How far a new template may spread |
//! | `spare_copies`, `removal`, `budget` | Who may leave the ring, and who else may stop |
//! | `rollout` | Whom to evict |
//! | `sizing` | How many series there are, and how many pods they need |
//! | `wanted_scrapes` | Whose metrics are needed, and how often |
//! | `forwarding` | How much of the routers' work fails |

mod blocked;
mod budget;
mod comparison;
mod disruption;
mod forwarding;
mod group;
mod memory;
mod peers;
mod removal;
mod replica;
mod report;
mod rollout;
mod routers;
mod scaling;
mod scrapes;
mod sizing;
mod spare_copies;
mod startup;
mod templates;
mod traffic;
mod verdicts;
mod wanted_scrapes;

#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;

use budget::BudgetDecision;
pub use budget::DisruptedPod;
pub use disruption::DisruptionCause;
use forwarding::ForwardingMemory;
pub use forwarding::{ForwardingReport, RouterShares};
use group::Group;
pub use group::{GuardInput, GuardSources, Refusals};
use memory::DisruptionMemory;
pub use report::{GuardReport, Quorum};
use rollout::RolloutPlanner;
pub use rollout::{Eviction, Purpose};
use routers::Routers;
pub use scaling::{ForeignChange, RetiringStep, ScaleReport, ScaleWrite, foreseen_wait, quiet_time};
use scaling::{Retiring, ScalingMemory};
use scrapes::WantedScrapes;
pub use scrapes::{ScrapeRequest, ScrapeTarget, Scrapes};
use sizing::SizingMemory;
pub use sizing::{LoadReport, PodLoad, Resize, shares};
use traffic::StartupCheck;

use crate::{
    model::{BudgetAuthor, BudgetWrite, Record, Warning, budget_writes},
    rules::limits::GuardLimits,
    words::Excerpt,
};

#[derive(Debug, Default)]
pub struct GuardMemory {
    disruptions: DisruptionMemory,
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
}

pub fn decide(input: &GuardInput, memory: &mut GuardMemory) -> GuardDecision {
    let mut decision = GuardDecision::default();
    // Without a file, nothing tells which budgets have served their time.
    if input.cluster.snapshot.published.rings.0.is_empty() {
        return decision;
    }
    let groups = Group::all(input);
    let routers = Routers::from_scrapes(input);
    let checks = memory.disruptions.traffic_checks(input, &groups, &routers);
    memory.scaling.observe(input);
    memory.sizing.observe(input, &groups);
    decision.scrapes = WantedScrapes::of_routers(&routers);
    decision.limits.routers_may_lag = routers.with_other_file.is_some()
        || checks.iter().any(|check| check.startup == StartupCheck::Running);

    let mut budgets = Vec::new();
    let mut all_retiring = Retiring::new();
    for (group, check) in std::iter::zip(&groups, &checks) {
        let disruptions = memory.disruptions.observe(group, check);
        let mut retiring = memory.scaling.retire(group, disruptions, check);
        decision.scrapes.add(group, disruptions, &retiring, check);

        let planner = RolloutPlanner::new(group, disruptions, &retiring, check.startup);
        let budget = BudgetDecision::new(group, disruptions, check, &planner);
        decision.limits.kept_out.extend(planner.templates.kept_out(group, disruptions, check));
        let step = planner.next_step(&budget.state, budget.budget.as_ref());
        step.explain_held_flushes(&mut retiring);
        disruptions.remember(&budget.state, group, step.has_pods_to_evict());

        decision.reports.extend(report::for_rings(group, disruptions, &budget, &step, check.startup));
        decision.warnings.extend(warnings(group, &budget));
        if let Some(sizing) = memory.sizing.decide(group, disruptions, check) {
            decision.load_reports.push(sizing.report);
            decision.resizes.extend(sizing.stored_resize);
            decision.warnings.extend(sizing.warning);
        }
        decision.limits.may_leave.extend(budget.may_leave);
        decision.evictions.extend(step.evictions);
        decision.refused.extend(step.refused);
        budgets.extend(budget.budget);
        all_retiring.extend(retiring);
    }
    decision.forwarding = memory.forwarding.report(input, &routers, memory.disruptions.disrupted_at());
    if decision.forwarding.observing {
        decision.scrapes.hurry_routers();
    }
    if decision.forwarding.forwards_fail_at.is_some() {
        for report in &mut decision.reports {
            report.quorum.get_or_insert(Quorum::ForwardsFail);
        }
    }
    decision.scales = memory.scaling.scale_writes(input, &all_retiring);
    decision.scale_reports = memory.scaling.reports(input, &all_retiring);
    decision.unshipped_tenants = memory.scaling.unshipped_tenants();
    if let Some(live) = input.sources.budgets {
        decision.writes = budget_writes(budgets, live);
    }
    decision.warnings.extend(decision.scale_reports.iter().flat_map(ScaleReport::warnings));
    decision.warnings.extend(input.obstacle());
    decision.warnings.extend(routers.warning(input));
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
