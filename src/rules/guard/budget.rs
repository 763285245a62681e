//! From who is disrupted to who else may stop, and the budget that says so.
//!
//! | From | To | When |
//! |---|---|---|
//! | `Open` | `Zone` | All disrupted pods are in one zone, and the ring has quorum without it |
//! | `Open` | `Zone` | No pod is disrupted, but a new template fails in that zone |
//! | any | `Closed` | The disrupted pods leave no copy to spare, or the pods cannot be seen |
//! | any | `Closed` | Serving pods are about to leave the ring |
//! | any | `Closed` | An eviction would spread a bad template, or bring one that is not known |
//! | `Zone` | `Closed` | That zone is done, and any other state is due |
//! | `Closed` | `Open`, `Zone` | It has been closed for [`CLOSED_AT_LEAST`] |

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{budget_memory::BudgetMemory, removal::NextRemoval, rollout::RolloutPlanner, sick::SickPods};
use crate::{
    model::{Budget, BudgetState, Condition, Period, UnreadyPods},
    rules::{
        blocked::Why,
        group::Group,
        health::{
            Disruption, DisruptionCause, GroupHealth, PodDisruption, can_spare_zone, period_of_few_zones,
            spare_copies,
        },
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
    /// The pods that count as disrupted, by name.
    pub disrupted: BTreeMap<String, Disruption>,
    /// Even at rest, no member can stop without a cost to some router.
    pub lacks_spare_copy: bool,
}

/// A state, and why it is tighter than the disrupted pods alone would make it.
type Tightened = (BudgetState, Option<Why>);

impl BudgetDecision {
    pub fn new(
        group: &Group,
        health: &GroupHealth,
        memory: &BudgetMemory,
        sick: &SickPods,
        planner: &RolloutPlanner,
    ) -> Self {
        let at_rest = spare_copies(group, health, |_| false);
        let lacks_spare_copy = !at_rest.iter().all(has_spare);
        let disrupted = disrupted_pods(group, health, at_rest.iter().any(has_spare));
        let allowed = allowed_state(group, health, memory, &disrupted, planner);
        let removal = NextRemoval::new(group, health, sick, &allowed, lacks_spare_copy);

        let (state, why) = if group.is_frozen() {
            (BudgetState::Closed, Some(Why::UnseenPods))
        } else if !removal.once_closed.is_empty() && !health.is_surveying {
            (BudgetState::Closed, Some(Why::PodsAboutToLeave))
        } else {
            let tightened = planner.templates.tighten(allowed, disrupted.is_empty(), group, health);
            close_between_states(tightened, group, health, memory)
        };
        let mut may_leave = removal.at_once;
        if why == Some(Why::PodsAboutToLeave) && has_been_closed_long_enough(group, memory) {
            may_leave.extend(removal.once_closed);
        }
        // A verdict may be wrong, and the evicted pod would come back on that template.
        let has_bad_template = planner.templates.hold.is_some() || matches!(why, Some(Why::TemplateFails(_)));
        let is_free = |pod: &str| sick.evictable.contains(pod) && !has_bad_template;
        let reason = describe(&state, why, &disrupted, group);
        // One that is not Ready would come back on that template too.
        let unready_pods = if planner.templates.hold.is_some() {
            UnreadyPods::IfHealthyBudget
        } else {
            UnreadyPods::AlwaysAllow
        };
        Self {
            budget: budget(group, health, &state, unready_pods, &reason, is_free),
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

fn disrupted_pods(
    group: &Group,
    health: &GroupHealth,
    has_spare_at_rest: bool,
) -> BTreeMap<String, Disruption> {
    let mut pods = health.disruptions.clone();
    // A budget that never opens would block the cluster's upgrades for good, and here it saves no write.
    pods.retain(|_, disruption| {
        if has_spare_at_rest
            || !matches!(disruption.cause, DisruptionCause::Down | DisruptionCause::Unreachable)
        {
            return true;
        }
        let given_up_at = disruption.since + group.input.cluster.policy.disruption_grace;
        disruption.blocked.until = Some(given_up_at);
        !group.input.clock.has_reached(given_up_at)
    });
    for (name, loss) in &health.lost_samples {
        pods.entry(name.clone()).or_insert_with(|| loss.clone());
    }
    pods
}

/// By the disrupted pods alone.
fn allowed_state(
    group: &Group,
    health: &GroupHealth,
    memory: &BudgetMemory,
    disrupted: &BTreeMap<String, Disruption>,
    planner: &RolloutPlanner,
) -> BudgetState {
    let mut zones = disrupted.values().map(|disruption| &disruption.zone);
    let busy_zone = match (zones.next(), &memory.in_force) {
        (Some(first), _) if zones.all(|zone| zone == first) => Some(first),
        (None, Some((BudgetState::Zone(zone), _))) if planner.continues_in(zone) => Some(zone),
        _ => None,
    };
    if let Some(zone) = busy_zone
        && can_spare_zone(zone, group, health)
    {
        return BudgetState::Zone(zone.clone());
    }
    if disrupted.is_empty()
        || spare_copies(group, health, |pod| health.holds_others(pod)).iter().all(has_spare)
    {
        BudgetState::Open
    } else {
        BudgetState::Closed
    }
}

/// Other pods may stop only once the controller has seen every eviction that the state in force has admitted.
fn close_between_states(
    wanted: Tightened,
    group: &Group,
    health: &GroupHealth,
    memory: &BudgetMemory,
) -> Tightened {
    let Some((in_force, _)) = &memory.in_force else { return wanted };
    if wanted.0 == *in_force || wanted.0 == BudgetState::Closed {
        wanted
    } else if health.is_surveying {
        (BudgetState::Closed, Some(Why::Surveying))
    } else if *in_force == BudgetState::Open || has_been_closed_long_enough(group, memory) {
        wanted
    } else {
        (BudgetState::Closed, Some(Why::BetweenStates))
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

fn describe(
    state: &BudgetState,
    why: Option<Why>,
    disrupted: &BTreeMap<String, Disruption>,
    group: &Group,
) -> String {
    let who = match state {
        BudgetState::Open => "any one member may stop".into(),
        BudgetState::Zone(zone) => format!("only pods of zone {zone} may stop"),
        BudgetState::Closed => "no pod may stop".into(),
    };
    let in_words = |(name, disruption): (&String, &Disruption)| {
        let until = disruption.blocked.until.map(|until| format!(" until {until}")).unwrap_or_default();
        match disruption.cause {
            DisruptionCause::Down => format!("{name} is down"),
            DisruptionCause::Unreachable => format!("{name} is Ready, but unreachable"),
            DisruptionCause::RefusesTenant => format!("{name} refuses a tenant{until}"),
            DisruptionCause::Reconnecting => format!("{name} may not be reached by all routers{until}"),
            DisruptionCause::JustLeft => format!("{name} has left and may be listed by routers{until}"),
            DisruptionCause::Replacing => format!("{name} is expected back{until}"),
            DisruptionCause::LostSamples => {
                format!("{name} has lost samples that queries need from others{until}")
            }
            DisruptionCause::Retiring => {
                format!("{name} is outside the ring and may be missing from queries{until}")
            }
        }
    };
    let pods = some_of(disrupted.iter().map(in_words));
    match why {
        Some(why) => format!("{who}, because {why}"),
        None if disrupted.is_empty() => who,
        None if matches!(period_of_few_zones(group), Some(Period::Ended(_))) => {
            format!("{who}: {pods}; {}", Why::CopiesShareAZone)
        }
        None => format!("{who}: {pods}"),
    }
}

fn budget(
    group: &Group,
    health: &GroupHealth,
    state: &BudgetState,
    unready_pods: UnreadyPods,
    reason: &str,
    is_free: impl Fn(&str) -> bool,
) -> Option<Budget> {
    if group.makes_way() {
        return None;
    }
    let mut pods = BTreeSet::new();
    for (&name, pod) in &group.pods {
        let is_needed = pod.is_member || health.pods.get(name).is_some_and(PodDisruption::is_needed);
        let is_selected = match state {
            BudgetState::Closed => true,
            BudgetState::Zone(zone) => zone != health.zone_of(name),
            // One that is down would refill the budget on its return, before routers reach it.
            BudgetState::Open => pod.condition == Condition::Available,
        };
        if unready_pods == UnreadyPods::IfHealthyBudget || (is_needed && is_selected && !is_free(name)) {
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
        unready_pods,
        state: state.clone(),
        reason: reason.into(),
        pods,
        match_labels,
        owner: group.owner()?,
    })
}
