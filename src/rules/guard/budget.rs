//! From who is disrupted to who else may stop, and the budget that says so.
//!
//! | From | To | When |
//! |---|---|---|
//! | `Open` | `Zone` | All disrupted pods are in one zone, and the ring has quorum without it |
//! | `Open` | `Zone` | No pod is disrupted, but a new template fails in that zone |
//! | any | `Closed` | The disrupted pods leave no copy to spare, or the pods cannot be seen |
//! | any | `Closed` | Serving pods are about to leave the ring |
//! | any | `Closed` | An eviction would spread a bad template |
//! | `Zone` | `Closed` | That zone is done, and any other state is due |
//! | `Closed` | `Open`, `Zone` | It has been closed for [`CLOSED_AT_LEAST`] |

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    budget_memory::BudgetMemory,
    removal::NextRemoval,
    rollout::RolloutPlanner,
    sick::SickMembers,
    spare_copies::{can_spare_zone, spare_copies},
};
use crate::{
    model::{Budget, BudgetState, Condition},
    rules::{
        blocked::Why,
        group::Group,
        health::{Disruption, DisruptionCause, GroupHealth, PodDisruption},
    },
    words::some_of,
};

/// How long a budget stays closed before it opens again, so that an eviction which was admitted just
/// before it closed has been seen.
const CLOSED_AT_LEAST: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct BudgetDecision {
    pub state: BudgetState,
    /// The serving pods that may leave their ring now.
    pub may_leave: Vec<String>,
    /// One line, which changes only when the facts do, since it is also stored on the budget.
    pub reason: String,
    /// The one that enforces the state, unless there can be none.
    pub budget: Option<Budget>,
    pub disrupted: Vec<DisruptedPod>,
    /// Even at rest, no member can stop without a cost to some router.
    pub lacks_spare_copy: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DisruptedPod {
    pub name: String,
    pub zone: String,
    #[serde(flatten)]
    pub disruption: Disruption,
}

impl BudgetDecision {
    pub fn new(
        group: &Group,
        health: &GroupHealth,
        memory: &BudgetMemory,
        sick: &SickMembers,
        planner: &RolloutPlanner,
    ) -> Self {
        let at_rest = spare_copies(group, health, |_| false);
        let disrupted = disrupted_pods(group, health, at_rest.iter().any(has_spare));
        let allowed = allowed_state(group, health, memory, &disrupted, |zone| planner.continues_in(zone));
        let lacks_spare_copy = !at_rest.iter().all(has_spare);
        // A drain of this zone must go on, because its new pods may be waiting for that very node.
        let failing_zone = match planner.templates.failing_zone() {
            Some(zone) if disrupted.is_empty() && can_spare_zone(zone, group, health) => Some(zone),
            _ => None,
        };
        let for_evictions = failing_zone.map_or(allowed.clone(), |zone| BudgetState::Zone(zone.into()));
        let mut closed_for = if group.is_frozen() {
            Some(Why::UnseenPods)
        } else {
            let of_template = planner.templates.reason_to_close(&for_evictions);
            of_template.or_else(|| reason_to_stay_closed(group, health, memory, &for_evictions))
        };
        let removal = NextRemoval::new(group, health, sick, &allowed, lacks_spare_copy);
        let mut may_leave = removal.at_once;
        if !removal.once_closed.is_empty() && !group.is_frozen() && !health.is_surveying {
            closed_for = Some(Why::PodsAboutToLeave);
            if has_been_closed_long_enough(group, memory) {
                may_leave.extend(removal.once_closed);
            }
        }
        let state = if closed_for.is_some() { BudgetState::Closed } else { for_evictions };
        let reason = match closed_for {
            Some(why) => format!("no pod may stop, because {why}"),
            None if failing_zone.is_some() => {
                format!("{}, because {}", describe(&state, &disrupted), planner.templates.may_spread())
            }
            None => describe(&state, &disrupted),
        };
        let is_free = |pod: &str| sick.evictable.contains(pod) && planner.templates.harmful_set().is_none();
        Self {
            budget: budget(group, health, &state, &reason, is_free),
            may_leave: may_leave.into_iter().map(Into::into).collect(),
            lacks_spare_copy,
            state,
            reason,
            disrupted,
        }
    }
}

fn has_spare(copies: &Option<usize>) -> bool {
    *copies > Some(0)
}

fn disrupted_pods(group: &Group, health: &GroupHealth, has_spare_at_rest: bool) -> Vec<DisruptedPod> {
    let mut pods = Vec::new();
    for (name, disruption) in &health.disruptions {
        let mut disruption = disruption.clone();
        // A budget that never opens would block the cluster's upgrades for good, and here it saves no write.
        if !has_spare_at_rest
            && matches!(disruption.cause, DisruptionCause::Down | DisruptionCause::Unreachable)
        {
            let given_up_at = disruption.since + group.input.cluster.policy.disruption_grace;
            if group.input.clock.has_reached(given_up_at) {
                continue;
            }
            disruption.until = Some(given_up_at);
        }
        pods.push(DisruptedPod { name: name.clone(), zone: health.zone_of(name).into(), disruption });
    }
    pods
}

fn allowed_state(
    group: &Group,
    health: &GroupHealth,
    memory: &BudgetMemory,
    disrupted: &[DisruptedPod],
    rollout_continues_in: impl Fn(&str) -> bool,
) -> BudgetState {
    let busy_zone = match (disrupted.first(), &memory.in_force) {
        (Some(first), _) if disrupted.iter().all(|pod| pod.zone == first.zone) => Some(&first.zone),
        (None, Some((BudgetState::Zone(zone), _))) if rollout_continues_in(zone) => Some(zone),
        _ => None,
    };
    if let Some(zone) = busy_zone
        && can_spare_zone(zone, group, health)
    {
        return BudgetState::Zone(zone.clone());
    }
    let is_disrupted = |pod: &str| health.disruptions.contains_key(pod);
    if disrupted.is_empty() || spare_copies(group, health, is_disrupted).iter().all(has_spare) {
        BudgetState::Open
    } else {
        BudgetState::Closed
    }
}

/// What keeps the budget from going to the state that the disrupted pods would allow.
fn reason_to_stay_closed(
    group: &Group,
    health: &GroupHealth,
    memory: &BudgetMemory,
    allowed: &BudgetState,
) -> Option<Why> {
    let (in_force, _) = memory.in_force.as_ref()?;
    if in_force == allowed || *allowed == BudgetState::Closed {
        return None;
    }
    if health.is_surveying {
        return Some(Why::Surveying);
    }
    if *in_force == BudgetState::Open || has_been_closed_long_enough(group, memory) {
        None
    } else {
        Some(Why::EvictionsUnderWay)
    }
}

fn has_been_closed_long_enough(group: &Group, memory: &BudgetMemory) -> bool {
    let clock = group.input.clock;
    let closed_since = match memory.in_force {
        Some((BudgetState::Closed, since)) => since,
        _ => clock.now(),
    };
    clock.has_reached(closed_since + CLOSED_AT_LEAST)
}

fn describe(state: &BudgetState, disrupted: &[DisruptedPod]) -> String {
    let who = match state {
        BudgetState::Open => "any one member may stop".into(),
        BudgetState::Zone(zone) => format!("only pods of zone {zone} may stop"),
        BudgetState::Closed => "no pod may stop".into(),
    };
    let in_words = |DisruptedPod { name, disruption, .. }: &DisruptedPod| {
        let until = disruption.until.map(|until| format!(" until {until}")).unwrap_or_default();
        match disruption.cause {
            DisruptionCause::Down => format!("{name} is down"),
            DisruptionCause::Unreachable => format!("{name} is Ready, but unreachable"),
            DisruptionCause::RefusesTenant => format!("{name} refuses a tenant{until}"),
            DisruptionCause::Reconnecting => format!("{name} may not be reached by all routers{until}"),
            DisruptionCause::JustLeft => format!("{name} has left and may be listed by routers{until}"),
            DisruptionCause::Replacing => format!("{name} is expected back{until}"),
            DisruptionCause::Retiring => {
                format!("{name} is outside the ring and may be missing from queries{until}")
            }
        }
    };
    if disrupted.is_empty() { who } else { format!("{who}: {}", some_of(disrupted.iter().map(in_words))) }
}

fn budget(
    group: &Group,
    health: &GroupHealth,
    state: &BudgetState,
    reason: &str,
    is_free: impl Fn(&str) -> bool,
) -> Option<Budget> {
    if group.makes_way() {
        return None;
    }
    let mut pods = BTreeSet::new();
    for (&name, pod) in &group.pods {
        let is_available = pod.condition == Condition::Available;
        let is_needed =
            pod.is_member || (is_available && health.pods.get(name).is_some_and(PodDisruption::is_needed));
        let is_selected = match state {
            BudgetState::Closed => true,
            BudgetState::Zone(zone) => zone != health.zone_of(name),
            // One that is down would refill the budget on its return, before routers reach it.
            BudgetState::Open => is_available,
        };
        if is_needed && is_selected && !is_free(name) {
            pods.insert(name.to_owned());
        }
    }
    let mut match_labels = group.shared_labels();
    if group.is_frozen()
        && let Some(live) = group.our_budget()
    {
        pods.extend(live.pods.iter().cloned());
        match_labels.clone_from(&live.match_labels);
    }
    Some(Budget {
        name: group.budget_name.clone(),
        min_available: pods.len().checked_sub(1)? + usize::from(*state != BudgetState::Open),
        state: state.clone(),
        reason: reason.into(),
        pods,
        match_labels,
        owner: group.owner()?,
    })
}
