//! Why a drain or a rollout waits, in an operator's terms.

use serde::{Deserialize, Serialize};

use crate::{
    model::BudgetState,
    rules::{GroupDecision, GuardDecision, guard::RolloutStep, health::Quorum},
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

impl GuardReport {
    /// `ring` is one of those of `group`.
    pub fn new(ring: &str, group: &GroupDecision, decision: &GuardDecision) -> Self {
        let doubt = if decision.are_routers_down {
            Some(Quorum::NoReadyRouter)
        } else {
            decision.router_failures.forwards_fail_at.as_ref().map(|_| Quorum::ForwardsFail)
        };
        Self {
            ring: ring.into(),
            state: group.budget.state.clone(),
            reason: group.budget.reason.clone(),
            budget: group.budget.budget.as_ref().map(|budget| budget.name.clone()),
            surveying: group.is_surveying,
            advice: group.advice.as_ref().map(ToString::to_string),
            quorum: group.rings[ring].or(doubt),
            shut_since: group.shut_since,
            outdated: group.rollout.outdated,
            rollout: rollout(&group.rollout),
            rollout_held: group.rollout.is_held(),
            unguarded: group.unguarded.clone(),
        }
    }

    /// Of its rollout, if that needs a person.
    pub fn hold(&self) -> Option<String> {
        let rollout = self.rollout.as_ref().filter(|_| self.rollout_held)?;
        Some(format!("the rollout of ring {:?} is held: {rollout}", self.ring))
    }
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
