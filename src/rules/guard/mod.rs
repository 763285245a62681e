//! Who may stop. A rule about when a pod may be evicted, or may leave or join while it serves, belongs here.
//!
//! The API server enforces the answer, through one PodDisruptionBudget for each ring, and goes on doing so while the
//! controller is away. [`decide`] takes a group through these modules in turn:
//!
//! | Module | Says |
//! |---|---|
//! | `sick` | Which sick pods may be evicted, or leave the ring |
//! | `templates`, `new_pods` | How far a new template may spread, by evictions and by joins |
//! | `removal`, `budget` | Who may leave the ring, and who else may stop |
//! | `rollout` | Whom to evict |

mod budget;
mod budget_memory;
mod new_pods;
mod removal;
mod replica;
mod rollout;
mod sick;
mod templates;

use std::collections::BTreeMap;

use budget::BudgetDecision;
pub use budget_memory::BudgetMemory;
use rollout::RolloutPlanner;
pub use rollout::{Eviction, Purpose, RolloutStep};
use sick::SickPods;

use super::{
    blocked::Blocked,
    group::Group,
    health::{DisruptionCause, Evidence, GroupHealth, Quorum, quorum_of},
    limits::GuardLimits,
    scaling::Retiring,
};
use crate::{
    model::{BudgetAuthor, Warning},
    time::Time,
    words::Excerpt,
};

#[derive(Debug)]
pub struct GroupDecision {
    /// By name, each with what its members that are Ready but not reached mean for it.
    pub rings: BTreeMap<String, Option<Quorum>>,
    pub budget: BudgetDecision,
    pub rollout: RolloutStep,
    /// What only a person can do about the members that are sick.
    pub advice: Option<Blocked>,
    pub is_surveying: bool,
    /// Since when drains have been waiting, unless the budget is open.
    pub shut_since: Option<Time>,
    /// The StatefulSets whose rollouts are not ours.
    pub unguarded: Vec<String>,
}

/// Adds to `limits` what membership may do with the group's pods.
pub fn decide(
    group: &Group,
    health: &GroupHealth,
    evidence: &Evidence,
    retiring: &Retiring,
    memory: &mut BudgetMemory,
    limits: &mut GuardLimits,
) -> GroupDecision {
    memory.observe(group, health);
    let sick = SickPods::new(group, health, evidence);
    let planner = RolloutPlanner::new(group, health, memory, &sick, retiring, evidence);
    let budget = BudgetDecision::new(group, health, memory, &sick, &planner);
    let rollout = planner.next_step(&budget.state, budget.budget.as_ref());
    limits.kept_out.extend(new_pods::kept_out(group, health, evidence));
    limits.may_leave.extend(budget.may_leave.iter().cloned());
    limits.leave_sick.extend(budget.may_leave.iter().filter(|pod| health.is_sick(pod)).cloned());
    limits.too_slow.extend(sick.too_slow.map(Into::into));
    if sick::is_over_series_per_pod(group, health, evidence) {
        limits.over_target.extend(group.rings.iter().map(|ring| ring.name.into()));
    }
    memory.remember(&budget.state, group, rollout.has_pods_to_evict());

    let of_writes =
        budget.disrupted.values().filter(|disruption| disruption.cause != DisruptionCause::LostSamples);
    let beginnings = of_writes.map(|disruption| disruption.since);
    let unguarded = group.sets().into_values().filter(|set| !set.updates.are_guarded());
    GroupDecision {
        // Of two rings with one name, the first counts.
        rings: group
            .rings
            .iter()
            .rev()
            .map(|ring| (ring.name.into(), quorum_of(ring, group, health)))
            .collect(),
        advice: sick.advice,
        is_surveying: health.is_surveying,
        shut_since: memory.shut_since.map(|since| beginnings.fold(since, Time::min)),
        unguarded: unguarded.map(|set| set.name.clone()).collect(),
        budget,
        rollout,
    }
}

pub fn warnings(group: &Group, budget: &BudgetDecision) -> Vec<Warning> {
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
    let for_writes = budget.lacks_spare_copy;
    let has_quorum_of_one = group.input.routers.replication_factor() == Some(2);
    if (for_writes || has_quorum_of_one) && group.members().next().is_some() {
        warnings.push(Warning::NoSpareCopy { ring: Excerpt::new(group.name()), for_writes });
    }
    warnings
}
