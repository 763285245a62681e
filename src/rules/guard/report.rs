//! Why a drain or a rollout waits, in an operator's terms.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    budget::{BudgetDecision, DisruptedPod},
    budget_memory::BudgetMemory,
    rollout::RolloutStep,
    sick::SickMembers,
};
use crate::{
    model::{BudgetState, RingInput},
    rules::{
        group::Group,
        health::{DisruptionCause, GroupHealth},
    },
    thanos::Member,
    time::Time,
    words::some_of,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GuardReport {
    pub ring: String,
    #[serde(flatten)]
    pub state: BudgetState,
    pub reason: String,
    /// The name of our PodDisruptionBudget, unless the ring cannot have one.
    pub budget: Option<String>,
    pub disrupted: Vec<DisruptedPod>,
    /// A new leader has not judged the members yet.
    pub surveying: bool,
    /// What only a person can do about the members that are sick.
    pub advice: Option<String>,
    /// What the members that are Ready but not reached mean for this ring, if it makes a difference.
    pub quorum: Option<Quorum>,
    /// Since when drains have been waiting, unless the state is open.
    pub shut_since: Option<Time>,
    /// Pods that are still to be replaced, not counting those of paused StatefulSets.
    pub outdated: usize,
    /// How far the rollout is, and what it waits for.
    pub rollout: Option<String>,
    /// It will hardly go on without a person.
    pub rollout_held: bool,
    /// StatefulSets whose rollouts are not ours.
    pub unguarded: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quorum {
    RestsOnReconnecting,
    Lost,
    /// By the pods it holds, but a router fails to forward and nothing explains that.
    ForwardsFail,
    /// By the pods it holds, but no router is Ready.
    NoReadyRouter,
}

impl GuardReport {
    pub fn with_cause(&self, cause: DisruptionCause) -> impl Iterator<Item = &DisruptedPod> {
        self.disrupted.iter().filter(move |pod| pod.disruption.cause == cause)
    }
}

pub fn for_rings(
    group: &Group,
    health: &GroupHealth,
    budget: &BudgetDecision,
    step: &RolloutStep,
    memory: &BudgetMemory,
    sick: &SickMembers,
) -> Vec<GuardReport> {
    let beginnings = budget.disrupted.iter().map(|pod| pod.disruption.since);
    let unguarded =
        group.sets().into_values().filter(|set| !set.updates.are_guarded()).map(|set| set.name.clone());
    let report = GuardReport {
        ring: String::new(),
        state: budget.state.clone(),
        reason: budget.reason.clone(),
        budget: budget.budget.as_ref().map(|budget| budget.name.clone()),
        disrupted: budget.disrupted.clone(),
        surveying: health.is_surveying,
        advice: sick.advice.clone(),
        quorum: None,
        shut_since: memory.shut_since.map(|since| beginnings.fold(since, Time::min)),
        outdated: step.outdated,
        rollout: rollout(step),
        rollout_held: step.is_held(),
        unguarded: unguarded.collect(),
    };
    let rings: BTreeMap<_, _> = group.rings.iter().rev().map(|ring| (ring.name, ring)).collect();
    let of_ring = |(name, ring): (&str, &&RingInput)| GuardReport {
        ring: name.into(),
        quorum: quorum(ring, group, health),
        ..report.clone()
    };
    rings.into_iter().map(of_ring).collect()
}

fn quorum(ring: &RingInput, group: &Group, health: &GroupHealth) -> Option<Quorum> {
    if health.disruptions.is_empty() {
        return None;
    }
    let published = ring.published?;
    let is_lost_without = |causes: &[DisruptionCause]| {
        let cause = |endpoint| Some(health.disruptions.get(ring.pod_name_at(endpoint)?)?.cause);
        let member = |endpoint| {
            Member::new(
                endpoint,
                ring.condition(endpoint).is_down()
                    || cause(endpoint).is_some_and(|cause| causes.contains(&cause)),
            )
        };
        group
            .input
            .readers
            .spare_copies(published, &published.endpoints.iter().map(member).collect::<Vec<_>>())
            .is_none()
    };
    if !is_lost_without(&[
        DisruptionCause::Unreachable,
        DisruptionCause::Reconnecting,
        DisruptionCause::RefusesTenant,
    ]) || is_lost_without(&[])
    {
        return None;
    }
    Some(if is_lost_without(&[DisruptionCause::Unreachable]) {
        Quorum::Lost
    } else {
        Quorum::RestsOnReconnecting
    })
}

fn rollout(step: &RolloutStep) -> Option<String> {
    let counts = [(step.outdated + step.paused, "outdated"), (step.to_flush, "to flush")];
    let counts =
        some_of(counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    if !step.has_pods_to_evict() {
        return (step.paused > 0).then(|| format!("{counts}; paused"));
    }
    let doing = match &step.blocked {
        Some(blocked) => blocked.to_string(),
        None => format!("evicts {}", some_of(step.evictions.iter().map(|eviction| &eviction.pod))),
    };
    Some(format!("{counts}; {doing}"))
}
