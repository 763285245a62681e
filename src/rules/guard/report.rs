//! Why a drain or a rollout waits, in an operator's terms.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    budget::{BudgetDecision, CLOSED_AT_LEAST, ClosedFor, DisruptedPod},
    disruption::DisruptionCause,
    group::Group,
    memory::GroupMemory,
    rollout::RolloutStep,
    traffic::StartupCheck,
};
use crate::{
    model::{Budget, BudgetState, RingInput},
    thanos::Member,
    time::Time,
    words::{some_of, span},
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
    #[serde(default)]
    pub surveying: bool,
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
}

impl GuardReport {
    pub fn with_cause(&self, cause: DisruptionCause) -> impl Iterator<Item = &DisruptedPod> {
        self.disrupted.iter().filter(move |pod| pod.disruption.cause == cause)
    }
}

/// One line, which changes only when the facts do, since it is also stored on the budget.
pub fn reason(verdict: &BudgetDecision) -> String {
    let who = match (&verdict.state, verdict.closed_for) {
        (_, Some(ClosedFor::UnseenPods)) => {
            return "no pod may stop while the controller cannot see the pods".into();
        }
        (_, Some(ClosedFor::EvictionsUnderWay)) => {
            return format!(
                "no pod may stop for {}, until every eviction under way has been seen",
                span(CLOSED_AT_LEAST)
            );
        }
        (_, Some(ClosedFor::Survey)) => {
            return "no pod may stop until the new leader has asked whether writes arrive".into();
        }
        (BudgetState::Open, _) => "any one member may stop".into(),
        (BudgetState::Zone(zone), _) => format!("only pods of zone {zone} may stop"),
        (BudgetState::Closed, _) => "no pod may stop".into(),
    };
    let in_words = |DisruptedPod { name, disruption, .. }: &DisruptedPod| {
        let what = match disruption.cause {
            DisruptionCause::Down => "is down",
            DisruptionCause::Reconnecting => "may not be reached by all routers",
            DisruptionCause::Unreachable => "is Ready, but takes no writes",
            DisruptionCause::JustLeft => "is down and may be listed by routers",
            DisruptionCause::Replacing => "is expected back",
            DisruptionCause::Retiring => "is retiring and may be missing from queries",
        };
        let until = disruption
            .until
            .filter(|_| !matches!(disruption.cause, DisruptionCause::Down | DisruptionCause::Unreachable));
        format!("{name} {what}{}", until.map(|until| format!(" until {until}")).unwrap_or_default())
    };
    if verdict.disrupted.is_empty() {
        who
    } else {
        format!("{who}: {}", some_of(verdict.disrupted.iter().map(in_words)))
    }
}

pub fn of_rings(
    group: &Group,
    memory: &GroupMemory,
    verdict: &BudgetDecision,
    step: &RolloutStep,
    budget: Option<&Budget>,
    reason: &str,
    survey: StartupCheck,
) -> Vec<GuardReport> {
    let beginnings = verdict.disrupted.iter().map(|pod| pod.disruption.since);
    let unguarded =
        group.sets().into_values().filter(|set| !set.updates.are_guarded()).map(|set| set.name.clone());
    let report = GuardReport {
        ring: String::new(),
        state: verdict.state.clone(),
        reason: reason.into(),
        budget: budget.map(|budget| budget.name.clone()),
        disrupted: verdict.disrupted.clone(),
        surveying: survey == StartupCheck::Running,
        quorum: None,
        shut_since: memory.shut_since.map(|since| beginnings.fold(since, Time::min)),
        outdated: step.outdated,
        rollout: rollout(step),
        rollout_held: step.is_held,
        unguarded: unguarded.collect(),
    };
    let rings: BTreeMap<_, _> = group.rings.iter().rev().map(|ring| (ring.name, ring)).collect();
    let of_ring = |(name, ring): (&str, &&RingInput)| GuardReport {
        ring: name.into(),
        quorum: quorum(ring, group, memory),
        ..report.clone()
    };
    rings.into_iter().map(of_ring).collect()
}

fn quorum(ring: &RingInput, group: &Group, memory: &GroupMemory) -> Option<Quorum> {
    let published = ring.published.filter(|_| !memory.disruptions.is_empty())?;
    let is_lost_without = |causes: &[DisruptionCause]| {
        let cause = |endpoint| Some(memory.disruptions.get(ring.pod_name_at(endpoint)?)?.cause);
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
    if !is_lost_without(&[DisruptionCause::Unreachable, DisruptionCause::Reconnecting])
        || is_lost_without(&[])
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
    let doing = match &step.hold {
        Some(hold) => hold.to_string(),
        None => format!("evicts {}", some_of(step.evictions.iter().map(|eviction| &eviction.pod))),
    };
    Some(format!("{counts}; {doing}"))
}
