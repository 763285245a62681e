//! Who may stop, and who may go for good.
//!
//! The API server enforces the answer, through one PodDisruptionBudget for each ring, and goes on doing
//! so while the controller is away. [`decide`] takes each ring through these modules in turn:
//!
//! | Module | Says |
//! |---|---|
//! | `group` | Which pods a budget covers |
//! | `scrapes`, `routers`, `traffic` | What the pods' metrics show |
//! | `disruption`, `memory` | Which pods are disrupted |
//! | `scaling` | How far each retiring pod is |
//! | `spare_copies`, `removal`, `budget` | Who may leave the ring, and who else may stop |
//! | `rollout` | Whom to evict |
//! | `wanted_scrapes` | Whose metrics are needed |

mod blocked;
mod budget;
mod disruption;
mod group;
mod memory;
mod removal;
mod replica;
mod report;
mod rollout;
mod routers;
mod scaling;
mod scrapes;
mod spare_copies;
mod traffic;
mod wanted_scrapes;

#[cfg(test)]
pub mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use blocked::{Blocked, Why};
use budget::BudgetDecision;
pub use budget::DisruptedPod;
pub use disruption::DisruptionCause;
use group::Group;
pub use group::{GuardInput, GuardSources, Refusals};
use memory::DisruptionMemory;
pub use report::{GuardReport, Quorum};
use rollout::RolloutPlanner;
pub use rollout::{Eviction, Purpose};
use routers::Routers;
pub use scaling::{
    ForeignChange, RetiringStep, ScaleReport, ScaleWrite, blocked_by_storage, blocked_in_ring, quiet_time,
};
use scaling::{Retiring, ScalingMemory};
use scrapes::WantedScrapes;
pub use scrapes::{ScrapeTarget, Scrapes};

use crate::{
    model::{BudgetAuthor, BudgetWrite, Record, Warning, budget_writes},
    thanos::Detail,
    words::Excerpt,
};

#[derive(Debug, Default)]
pub struct GuardMemory {
    disruptions: DisruptionMemory,
    scaling: ScalingMemory,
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
    /// Of the pods that are due to leave their ring, those that may now.
    pub may_leave: BTreeSet<String>,
    /// Of each pod that is on its way, what the record should have as its `unshipped_tenant`.
    unshipped_tenants: BTreeMap<String, Option<String>>,
    pub reports: Vec<GuardReport>,
    pub scale_reports: Vec<ScaleReport>,
    pub warnings: Vec<Warning>,
}

impl GuardDecision {
    /// Only a retiring pod needs a row for each tenant.
    pub fn detail_for(&self, pod: &str) -> Detail {
        if self.unshipped_tenants.contains_key(pod) { Detail::Tenants } else { Detail::Totals }
    }

    pub fn add_to(&self, record: &mut Record) {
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

    let mut budgets = Vec::new();
    let mut all_retiring = Retiring::new();
    for (group, check) in std::iter::zip(&groups, &checks) {
        let disruptions = memory.disruptions.observe(group, check);
        let mut retiring = memory.scaling.retire(group, disruptions, check);
        decision.scrapes.add(group, disruptions, &retiring, check);

        let planner = RolloutPlanner::new(group, disruptions, &retiring, check.startup);
        let budget =
            BudgetDecision::new(group, disruptions, check.startup, |zone| planner.continues_in(zone));
        let step = planner.next_step(&budget.state, budget.budget.as_ref());
        step.explain_held_flushes(&mut retiring);
        disruptions.remember(&budget.state, group, step.has_pods_to_evict());

        decision.reports.extend(report::for_rings(group, disruptions, &budget, &step, check.startup));
        decision.warnings.extend(warnings(group, &budget));
        decision.may_leave.extend(budget.may_leave);
        decision.evictions.extend(step.evictions);
        decision.refused.extend(step.refused);
        budgets.extend(budget.budget);
        all_retiring.extend(retiring);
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
