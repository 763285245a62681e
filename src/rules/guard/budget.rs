//! From who is disrupted to who else may stop, and the budget that says so.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    disruption::{Disruption, DisruptionCause, InRouterFiles},
    group::Group,
    memory::GroupMemory,
    traffic::{StartupCheck, TrafficCheck},
};
use crate::{
    model::{Budget, BudgetState, Condition},
    thanos::Member,
    time::Time,
};

/// How long a budget stays closed before it opens again, so that an eviction which was admitted just
/// before it closed has been seen.
pub const CLOSED_AT_LEAST: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct BudgetDecision {
    pub state: BudgetState,
    /// Set if the disrupted pods alone do not account for the state.
    pub closed_for: Option<ClosedFor>,
    pub disrupted: Vec<DisruptedPod>,
    /// Even at rest, no member can stop without a cost to some reader.
    pub lacks_spare_copy: bool,
    pub wake: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClosedFor {
    UnseenPods,
    /// See [`CLOSED_AT_LEAST`].
    EvictionsUnderWay,
    Survey,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DisruptedPod {
    pub name: String,
    pub zone: String,
    #[serde(flatten)]
    pub disruption: Disruption,
}

impl BudgetDecision {
    pub fn of(
        group: &Group,
        memory: &GroupMemory,
        rollout_continues_in: impl Fn(&str) -> bool,
        reach: &TrafficCheck,
    ) -> Self {
        let now = reach.now;
        let at_rest = spare_copies(group, memory, |_| false);
        let has_spare = |spare: &Option<usize>| *spare > Some(0);
        // A budget that never opens would block the cluster's upgrades for good, and here it saves no write.
        let is_futile = !at_rest.iter().any(has_spare);
        let counted = |(name, disruption): (&String, &Disruption)| {
            let gives_up =
                is_futile && matches!(disruption.cause, DisruptionCause::Down | DisruptionCause::Unreachable);
            let given_up_at =
                gives_up.then(|| disruption.since + group.input.cluster.policy.disruption_grace);
            given_up_at.is_none_or(|time| time > now).then(|| DisruptedPod {
                name: name.clone(),
                zone: memory.zone_of(name).into(),
                disruption: Disruption { until: disruption.until.or(given_up_at), ..disruption.clone() },
            })
        };
        let disrupted: Vec<_> = memory.disruptions.iter().filter_map(counted).collect();

        let busy_zone = match (disrupted.first(), &memory.in_force) {
            (Some(first), _) => {
                Some(&first.zone).filter(|&zone| disrupted.iter().all(|pod| pod.zone == *zone))
            }
            (None, Some((BudgetState::Zone(zone), _))) => {
                Some(zone).filter(|zone| rollout_continues_in(zone))
            }
            (None, _) => None,
        };
        let is_disrupted = |pod: &str| memory.disruptions.contains_key(pod);
        let allowed = match busy_zone {
            Some(zone) if can_spare(zone, group, memory) => BudgetState::Zone(zone.clone()),
            _ if disrupted.is_empty() || spare_copies(group, memory, is_disrupted).iter().all(has_spare) => {
                BudgetState::Open
            }
            _ => BudgetState::Closed,
        };

        let opens_at = match &memory.in_force {
            Some((state, _)) if *state == allowed || allowed == BudgetState::Closed => None,
            Some((BudgetState::Zone(_), _)) => Some(now + CLOSED_AT_LEAST),
            Some((BudgetState::Closed, since)) => Some(*since + CLOSED_AT_LEAST).filter(|&time| time > now),
            Some((BudgetState::Open, _)) | None => None,
        };
        let loosens = allowed != BudgetState::Closed
            && memory.in_force.as_ref().is_some_and(|(state, _)| *state != allowed);
        let closed_for = match opens_at {
            _ if group.is_frozen() => Some(ClosedFor::UnseenPods),
            _ if loosens && reach.survey == StartupCheck::Running => Some(ClosedFor::Survey),
            opens_at => opens_at.map(|_| ClosedFor::EvictionsUnderWay),
        };
        let deadlines = (disrupted.iter().filter_map(|pod| pod.disruption.until)).chain(
            memory.receivers.values().flat_map(|own| [own.listing.end(reach), own.moving_until]).flatten(),
        );
        Self {
            state: if closed_for.is_some() { BudgetState::Closed } else { allowed },
            wake: deadlines.chain(opens_at).filter(|&deadline| deadline > now).min(),
            lacks_spare_copy: !at_rest.iter().all(has_spare),
            closed_for,
            disrupted,
        }
    }
}

/// The budget that enforces `state`, unless there can be none.
pub fn budget(group: &Group, memory: &GroupMemory, state: &BudgetState, reason: &str) -> Option<Budget> {
    let owner = group.owner().filter(|_| !group.makes_way())?;
    let listed = group.receivers.iter().filter(|&(&name, receiver)| {
        let is_needed = memory.receivers.get(name).is_some_and(|receiver| receiver.is_needed());
        (receiver.is_member || (is_needed && receiver.condition == Condition::Available))
            && !memory.is_expendable(name)
    });
    let selected = listed.filter(|&(name, receiver)| match state {
        BudgetState::Closed => true,
        BudgetState::Zone(zone) => zone != memory.zone_of(name),
        // One that is down would refill the budget on its return, before routers reach it.
        BudgetState::Open => receiver.condition == Condition::Available,
    });
    let mut pods: BTreeSet<_> = selected.map(|(&name, _)| name.to_owned()).collect();
    let mut match_labels = group.shared_labels();
    if let Some(live) = group.our_budget().filter(|_| group.is_frozen()) {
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
        owner,
    })
}

fn can_spare(zone: &str, group: &Group, memory: &GroupMemory) -> bool {
    !zone.is_empty()
        && !group.rings.iter().any(|ring| ring.published.is_some_and(|ring| ring.ignores_zones()))
        && spare_copies(group, memory, |pod| memory.zone_of(pod) == zone).iter().all(Option::is_some)
}

/// For each ring and reader. Routers may still have those that have left, and soon those that are coming back.
/// Queries need those that retire.
fn spare_copies(group: &Group, memory: &GroupMemory, is_down: impl Fn(&str) -> bool) -> Vec<Option<usize>> {
    let outsiders: Vec<_> =
        (memory.receivers.iter().filter(|(_, receiver)| receiver.listing != InRouterFiles::Member))
            .filter(|(name, receiver)| receiver.is_needed() || memory.disruptions.contains_key(*name))
            .map(|(name, receiver)| Member { address: name, zone: &receiver.zone, is_down: is_down(name) })
            .collect();
    if group.members().next().is_none() && memory.receivers.values().any(|receiver| receiver.is_retiring) {
        // No file says any more which pods share a series, so they stop one at a time.
        return vec![None];
    }
    let mut spares = Vec::new();
    for (ring, published) in group.rings.iter().filter_map(|ring| Some((ring, ring.published?))) {
        let member = |endpoint| Member::new(endpoint, ring.pod_name_at(endpoint).is_some_and(&is_down));
        let members: Vec<_> = published.endpoints.iter().map(member).collect();
        let spare = |members: &[Member]| group.input.readers.spare_copies_in_any_order(published, members);
        let with_outsiders = spare(&[members.as_slice(), &outsiders].concat());
        spares.extend(std::iter::zip(spare(&members), with_outsiders).map(|(now, other)| now.min(other)));
    }
    spares
}
