//! Who may stop. [`decide`] is the only entry, does no I/O and reads no clock.
//!
//! Its steps are modules, and each imports only those before it: `budget`, `group`, `memory`, `state`,
//! `rollout`, `report`.
//!
//! The API server enforces the answer, through one PodDisruptionBudget for each ring, and goes on doing
//! so while the controller is away.

mod budget;
mod group;
mod memory;
mod report;
mod rollout;
mod state;

#[cfg(test)]
mod tests;

pub use budget::{Author, Budget, BudgetWrite, LiveBudget, Naming, Operator, Requirement, State};
pub use group::Snapshot;
#[cfg(test)]
pub use memory::Cause;
pub use memory::Memory;
pub use report::Report;
pub use rollout::Eviction;

use crate::{
    membership::{Policy, Warning},
    time::Time,
    words::Excerpt,
};
use group::Group;
use state::Verdict;

#[derive(Debug, Default)]
pub struct Decision {
    /// The most urgent first.
    pub writes: Vec<BudgetWrite>,
    /// Only of rings whose budget already is as it should be.
    pub evictions: Vec<Eviction>,
    pub reports: Vec<Report>,
    pub warnings: Vec<Warning>,
    /// When the answer may change even if the cluster does not.
    pub wake: Option<Time>,
}

pub fn decide(policy: &Policy, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> Decision {
    let mut decision = Decision::default();
    let mut budgets = Vec::new();
    let groups = Group::all(policy, snapshot);
    memory.keep_only(&groups);
    for group in &groups {
        let memory = memory.observe(group, now);
        let verdict = Verdict::of(group, memory, |zone| rollout::continues_in(zone, group, memory), now);
        let step = rollout::next_step(group, memory, &verdict, now);
        let reason = report::reason(&verdict);
        let budget = group.budget(&verdict.state, &reason);

        if group.has_in_force(budget.as_ref()) {
            decision.evictions.extend(step.evictions.iter().cloned());
        }
        decision.reports.extend(report::of_rings(group, &verdict, &step, budget.as_ref(), &reason));
        decision.warnings.extend(warnings(group, &verdict));
        decision.wake = [decision.wake, verdict.wake, step.wake].into_iter().flatten().min();
        budgets.extend(budget);
        memory.remember(verdict.state, group, now);
    }
    decision.writes = snapshot.budgets.map_or_else(Vec::new, |live| budget::writes(budgets, live));
    decision.warnings.extend(snapshot.obstacle(policy));
    decision.warnings = Warning::bounded(decision.warnings.into_iter());
    decision
}

fn warnings(group: &Group, verdict: &Verdict) -> impl Iterator<Item = Warning> {
    let ring = || Excerpt::of(group.name());
    let foreign = group.foreign_budget.map(|(budget, pod)| Warning::ForeignBudget {
        ring: ring(),
        budget: budget.into(),
        pod: pod.into(),
    });
    let has_members = group.members().next().is_some();
    foreign
        .into_iter()
        .chain((verdict.has_no_spare_copy && has_members).then(|| Warning::NoSpareCopy { ring: ring() }))
}
