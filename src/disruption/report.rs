//! Why a drain or a rollout waits, in an operator's terms.

use serde::{Deserialize, Serialize};

use super::{
    budget::{Budget, State},
    group::Group,
    memory::{Cause, Disruption},
    rollout::{Hold, Step},
    state::{CLOSED_AT_LEAST, Ground, Verdict},
};
use crate::words::{some_of, span};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub ring: String,
    #[serde(flatten)]
    pub state: State,
    pub reason: String,
    /// The name of our PodDisruptionBudget, unless the ring cannot have one.
    pub budget: Option<String>,
    pub disrupted: Vec<DisruptedPod>,
    /// Pods that are still to be replaced, not counting those of paused StatefulSets.
    pub outdated: usize,
    /// How far the rollout is, and what it waits for.
    pub rollout: Option<String>,
    /// StatefulSets whose rollouts are not ours.
    pub unguarded: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DisruptedPod {
    pub name: String,
    pub zone: String,
    #[serde(flatten)]
    pub disruption: Disruption,
}

/// One line, which changes only when the facts do, since it is also stored on the budget.
pub fn reason(verdict: &Verdict) -> String {
    let who = match (&verdict.state, verdict.ground) {
        (_, Ground::Frozen) => return "no pod may stop while the controller cannot see the pods".into(),
        (_, Ground::JustClosed) => {
            return format!(
                "no pod may stop for {}, until every eviction under way has been seen",
                span(CLOSED_AT_LEAST)
            );
        }
        (State::Open, _) => "any one member may stop".into(),
        (State::Zone(zone), _) => format!("only pods of zone {zone} may stop"),
        (State::Closed, _) => "no pod may stop".into(),
    };
    let in_words = |(pod, _, disruption): &(String, String, Disruption)| {
        let what = match disruption.cause {
            Cause::Down => "is down",
            Cause::Reconnecting => "may not be reached by all routers",
            Cause::JustLeft => "is down and may be listed by routers",
            Cause::Replacing => "is expected back",
        };
        let until = disruption.until.filter(|_| disruption.cause != Cause::Down);
        format!("{pod} {what}{}", until.map(|until| format!(" until {until}")).unwrap_or_default())
    };
    if verdict.disrupted.is_empty() {
        who
    } else {
        format!("{who}: {}", some_of(verdict.disrupted.iter().map(in_words)))
    }
}

pub fn of_rings(
    group: &Group,
    verdict: &Verdict,
    step: &Step,
    budget: Option<&Budget>,
    reason: &str,
) -> Vec<Report> {
    let disrupted = verdict.disrupted.iter().cloned().map(|(name, zone, disruption)| DisruptedPod {
        name,
        zone,
        disruption,
    });
    let unguarded = group.sets.iter().filter(|set| !set.updates.are_guarded()).map(|set| set.name.clone());
    let report = Report {
        ring: String::new(),
        state: verdict.state.clone(),
        reason: reason.into(),
        budget: budget.map(|budget| budget.name.clone()),
        disrupted: disrupted.collect(),
        outdated: step.outdated,
        rollout: rollout(step, group.has_in_force(budget)),
        unguarded: unguarded.collect(),
    };
    let mut names: Vec<_> = group.rings.iter().map(|ring| &ring.name).collect();
    names.sort();
    names.dedup();
    names.into_iter().map(|name| Report { ring: name.clone(), ..report.clone() }).collect()
}

fn rollout(step: &Step, is_budget_in_force: bool) -> Option<String> {
    let doing = match &step.hold {
        _ if step.outdated == 0 => {
            return (step.paused > 0).then(|| format!("{} outdated; paused", step.paused));
        }
        Some(Hold::Unobserved(set)) => format!("waits for Kubernetes to see the latest spec of {set}"),
        Some(Hold::Pods(pods)) => format!("waits for {} to turn available", some_of(pods)),
        Some(Hold::State) => "waits until the next pod may stop".into(),
        Some(Hold::Budget(budget)) => format!("waits for the PodDisruptionBudget {budget}"),
        None if is_budget_in_force => {
            format!("evicts {}", some_of(step.evictions.iter().map(|eviction| &eviction.pod)))
        }
        None => "waits for its PodDisruptionBudget to be written".into(),
    };
    Some(format!("{} outdated; {doing}", step.outdated + step.paused))
}
