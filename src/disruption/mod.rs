//! Who may stop, and who may go for good. [`decide`] is the only entry, does no I/O and reads no clock.
//!
//! Its steps are modules, and each imports only those before it: `budget`, `evidence`, `group`, `findings`, `reach`,
//! `readiness`, `receiver`, `memory`, `scaling`, `questions`, `state`, `rollout`, `report`.
//!
//! The API server enforces the answer, through one PodDisruptionBudget for each ring, and goes on doing
//! so while the controller is away.

mod budget;
mod evidence;
mod findings;
mod group;
mod memory;
mod questions;
mod reach;
mod readiness;
mod receiver;
mod report;
mod rollout;
mod scaling;
mod state;

#[cfg(test)]
pub mod tests;

pub use budget::{Author, Budget, BudgetWrite, Budgets, LiveBudget, Naming, Owner, State};
pub use evidence::{Evidence, Source};
pub use group::{GuardInput, Refusals};
pub use receiver::Cause;
pub use report::{Quorum, Report};
pub use rollout::{Eviction, Purpose};
pub use scaling::{Hold, RetiringStep, Scale, ScaleReport, Wait, quiet_time};

use std::collections::BTreeMap;

use crate::{
    input::{Detail, Record},
    membership::Warning,
    time::Time,
    words::Excerpt,
};
use findings::Findings;
use group::Group;
use memory::DisruptionMemory;
use questions::Questions;
use rollout::Rollout;
use scaling::{Restart, Retiring, ScalingMemory};
use state::Verdict;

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
    pub scales: Vec<Scale>,
    /// The pods whose counters a rule needs, the readers first.
    pub questions: Vec<Source>,
    /// Of each pod that is on its way, what the record should have as its `unshipped_tenant`.
    pub unshipped_tenants: BTreeMap<String, Option<String>>,
    pub reports: Vec<Report>,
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
    if input.roster.snapshot.published.rings.0.is_empty() {
        return decision;
    }
    let (groups, findings) = (Group::all(input), Findings::of(input));
    let GuardMemory { disruptions: memory, scaling } = memory;
    scaling.observe(input, now);
    let (mut budgets, mut all_retiring, mut ask_readers) = (Vec::new(), Retiring::new(), false);
    for (group, reach) in std::iter::zip(&groups, &memory.prepare(&groups, &findings, now)) {
        let memory = memory.observe(group, reach);
        let mut retiring = scaling.retire(group, memory, reach);
        let questions = Questions::of(group, memory, &retiring, reach);
        let rollout = Rollout::of(group, memory, &retiring, reach);
        let verdict = Verdict::of(group, memory, |zone| rollout.continues_in(zone), reach);
        let reason = report::reason(&verdict);
        let budget = state::budget(group, memory, &verdict.state, &reason);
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
    let readers = findings.readers.iter().filter(|_| ask_readers).filter_map(|reader| reader.source.clone());
    decision.questions.splice(..0, readers);
    decision.writes = input.budgets.map_or_else(Vec::new, |live| budget::writes(budgets, live));
    decision.warnings = Warning::bounded(
        decision.warnings.into_iter().chain(input.obstacle()).chain(findings.warning(input)),
    );
    decision
}

fn warnings(group: &Group, verdict: &Verdict) -> impl Iterator<Item = Warning> {
    let ring = || Excerpt::of(group.name());
    let foreign = group.foreign_budgets.first().map(|foreign| Warning::ForeignBudget {
        ring: ring(),
        budget: foreign.name.into(),
        pod: foreign.member.into(),
        made_for: if let Author::Peer(generated) = &foreign.live.author {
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
