//! Who may stop, and who may go for good. [`decide`] is the only entry, does no I/O and reads no clock.
//!
//! Its steps are modules, and each imports only those before it: `budget`, `evidence`, `group`, `routers`, `reach`,
//! `readiness`, `receiver`, `memory`, `scaling`, `questions`, `state`, `rollout`, `report`.
//!
//! The API server enforces the answer, through one PodDisruptionBudget for each ring, and goes on doing
//! so while the controller is away.

mod budget;
mod disruption;
mod group;
mod memory;
mod readiness;
mod report;
mod rollout;
mod routers;
mod scaling;
mod scrapes;
mod traffic;
mod wanted_scrapes;

#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;

use budget::BudgetDecision;
pub use disruption::DisruptionCause;
use group::Group;
pub use group::{GuardInput, Refusals};
use memory::DisruptionMemory;
pub use report::{GuardReport, Quorum};
use rollout::RolloutPlanner;
pub use rollout::{Eviction, Purpose};
use routers::Routers;
pub use scaling::{Hold, RetiringStep, ScaleReport, ScaleWrite, Wait, quiet_time};
use scaling::{Restart, Retiring, ScalingMemory};
pub use scrapes::{ScrapeTarget, Scrapes};
use wanted_scrapes::WantedScrapes;

use crate::{
    model::{BudgetAuthor, BudgetWrite, Record, Warning, budget_writes},
    thanos::Detail,
    time::Time,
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
    /// The pods whose counters a rule needs, the readers first.
    pub questions: Vec<ScrapeTarget>,
    /// Of each pod that is on its way, what the record should have as its `unshipped_tenant`.
    pub unshipped_tenants: BTreeMap<String, Option<String>>,
    pub reports: Vec<GuardReport>,
    pub scale_reports: Vec<ScaleReport>,
    pub warnings: Vec<Warning>,
    /// When the answer may change even if the cluster does not.
    pub wake: Option<Time>,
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

pub fn decide(input: &GuardInput, memory: &mut GuardMemory, now: Time) -> GuardDecision {
    let mut decision = GuardDecision::default();
    // Without a file, nothing tells which budgets have served their time.
    if input.cluster.snapshot.published.rings.0.is_empty() {
        return decision;
    }
    let (groups, routers) = (Group::all(input), Routers::of(input));
    let GuardMemory { disruptions: memory, scaling } = memory;
    scaling.observe(input, now);
    let (mut budgets, mut all_retiring, mut ask_readers) = (Vec::new(), Retiring::new(), false);
    for (group, reach) in std::iter::zip(&groups, &memory.prepare(&groups, &routers, now)) {
        let memory = memory.observe(group, reach);
        let mut retiring = scaling.retire(group, memory, reach);
        let questions = WantedScrapes::of(group, memory, &retiring, reach);
        let rollout = RolloutPlanner::of(group, memory, &retiring, reach);
        let verdict = BudgetDecision::of(group, memory, |zone| rollout.continues_in(zone), reach);
        let reason = report::reason(&verdict);
        let budget = budget::budget(group, memory, &verdict.state, &reason);
        let step = rollout.next_step(&verdict.state, budget.as_ref());

        for (pod, progress) in &mut retiring {
            if progress.restart == Restart::ToFlush
                && let Some(why) = step.obstacle_for(pod)
            {
                progress.wait = Some(Hold::NotEvicted(why).into());
            }
        }
        memory.remember(&verdict.state, group, step.has_pods_to_evict(), now);
        decision.reports.extend(report::of_rings(
            group,
            memory,
            &verdict,
            &step,
            budget.as_ref(),
            &reason,
            reach.survey,
        ));
        decision.warnings.extend(warnings(group, &verdict));
        decision.wake = [decision.wake, verdict.wake, step.wake, questions.wake].into_iter().flatten().min();
        decision.evictions.extend(step.evictions);
        decision.refused.extend(step.refused);
        decision.questions.extend(questions.receivers);
        ask_readers |= questions.ask_readers;
        budgets.extend(budget);
        all_retiring.extend(retiring);
    }
    (decision.scales, decision.scale_reports) = scaling.scale(input, &all_retiring);
    decision.unshipped_tenants = scaling.unshipped_tenants();
    decision.warnings.extend(decision.scale_reports.iter().flat_map(ScaleReport::warnings));
    let readers = routers.readers.iter().filter(|_| ask_readers).filter_map(|reader| reader.source.clone());
    decision.questions.splice(..0, readers);
    decision.writes = input.budgets.map_or_else(Vec::new, |live| budget_writes(budgets, live));
    decision.warnings =
        Warning::bounded(decision.warnings.into_iter().chain(input.obstacle()).chain(routers.warning(input)));
    decision
}

fn warnings(group: &Group, verdict: &BudgetDecision) -> impl Iterator<Item = Warning> {
    let ring = || Excerpt::new(group.name());
    let foreign = group.foreign_budgets.first().map(|foreign| Warning::ForeignBudget {
        ring: ring(),
        budget: foreign.name.into(),
        pod: foreign.member.into(),
        made_for: if let BudgetAuthor::Peer(generated) = &foreign.live.author {
            Some(generated.clone())
        } else {
            None
        },
    });
    let has_members = group.members().next().is_some();
    let no_spare_copy =
        (verdict.lacks_spare_copy && has_members).then(|| Warning::NoSpareCopy { ring: ring() });
    foreign.into_iter().chain(no_spare_copy)
}
