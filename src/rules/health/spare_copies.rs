//! How many copies of a write a group can still lose.

use serde::{Deserialize, Serialize};

use super::disruption::{Disruption, DisruptionCause};
use crate::{
    model::{Period, RingInput},
    rules::{
        group::{Group, GuardInput},
        health::GroupHealth,
    },
    thanos::Member,
};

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

pub fn can_spare_zone(zone: &str, group: &Group, health: &GroupHealth) -> bool {
    !zone.is_empty()
        && period_of_few_zones(group).is_none()
        && !group.rings.iter().any(|ring| ring.published.is_some_and(|ring| ring.ignores_zones()))
        && spare_copies(group, health, |pod| health.zone_of(pod) == zone).iter().all(Option::is_some)
}

/// For each ring and router. Routers may still have those that have left, and soon those that are coming back.
/// Queries need those that retire.
pub fn spare_copies(
    group: &Group,
    health: &GroupHealth,
    is_down: impl Fn(&str) -> bool,
) -> Vec<Option<usize>> {
    if group.members().next().is_none() && health.pods.values().any(|pod| pod.serves_only_queries) {
        // No file says any more which pods share a series, so they stop one at a time.
        return vec![None];
    }
    let mut outsiders = Vec::new();
    for (name, pod) in &health.pods {
        if !pod.listing.is_member() && (pod.is_needed() || health.disruptions.contains_key(name)) {
            outsiders.push(Member { address: name, zone: &pod.zone, is_down: is_down(name) });
        }
    }
    let down_outsiders: Vec<_> = outsiders.iter().filter(|pod| pod.is_down).cloned().collect();
    let mut spares = Vec::new();
    for (ring, published) in group.rings.iter().filter_map(|ring| Some((ring, ring.published?))) {
        let member = |endpoint| Member::new(endpoint, ring.pod_name_at(endpoint).is_some_and(&is_down));
        let members: Vec<_> = published.endpoints.iter().map(member).collect();
        let spare_with = |more: &[Member]| {
            group.input.routers.spare_copies_in_any_order(published, &[members.as_slice(), more].concat())
        };
        let mut least = spare_with(&[]);
        // The outsiders that are up may add a zone which no router's file has.
        for more in [&outsiders, &down_outsiders].into_iter().filter(|more| !more.is_empty()) {
            least = std::iter::zip(least, spare_with(more)).map(|(least, other)| least.min(other)).collect();
        }
        spares.extend(least);
    }
    spares
}

/// While there is one, a sample may have all its copies in one zone, whatever zones the ring has now.
pub fn period_of_few_zones(group: &Group) -> Option<Period> {
    let record = &group.input.cluster.snapshot.published.record;
    group.rings.iter().find_map(|ring| record.few_zones.get(ring.name)).copied()
}

/// Whether the copies that a write needs can all be in one zone.
fn has_few_zones(ring: &RingInput, group: &Group) -> bool {
    let copies = group.input.routers.replication_factor().unwrap_or(0);
    let zones = ring.published.map_or(0, |published| published.zone_sizes().count());
    copies > 2 && zones > 0 && copies.div_ceil(zones) > copies / 2
}

/// What the record should have for the group's rings. A period begins once a member misses writes.
pub fn few_zones_to_record(group: &Group, health: &GroupHealth) -> Vec<(String, Period)> {
    let GuardInput { cluster, clock, .. } = group.input;
    let mut periods = Vec::new();
    for ring in &group.rings {
        let earlier = cluster.snapshot.published.record.few_zones.get(ring.name);
        // Every member of a new ring is reconnecting, and misses no write for that.
        let misses_writes = |disruption: &Disruption| {
            disruption.cause != DisruptionCause::Reconnecting
                && ring.members().iter().any(|member| member.az == disruption.zone)
        };
        // Routers cut their calls to one that leaves, even if the same file brings a third zone.
        let loses_a_member = group.input.due_to_leave.iter().any(|pod| group.pods.contains_key(pod));
        if earlier.is_none() && !loses_a_member && !health.disruptions.values().any(misses_writes) {
            continue;
        }
        if has_few_zones(ring, group) {
            periods.push((ring.name.into(), Period::Ongoing));
        } else if let Some(ended) = earlier.map(|period| period.end(clock.now())) {
            let longest = ring.sets.iter().map(|set| cluster.time_until_served(set.storage)).max();
            // A pod outside the ring gets no writes, and so cuts no block.
            let has_outsiders = health.pods.values().any(|pod| pod.serves_only_queries);
            if has_outsiders || longest.is_none_or(|longest| !clock.has_reached(ended + longest)) {
                periods.push((ring.name.into(), Period::Ended(ended)));
            }
        }
    }
    periods
}

/// What the members that are Ready but not reached mean for a ring, if that makes a difference.
pub fn quorum_of(ring: &RingInput, group: &Group, health: &GroupHealth) -> Option<Quorum> {
    let published = ring.published.filter(|_| !health.disruptions.is_empty())?;
    let holds_without = |causes: &[DisruptionCause]| {
        let cause = |endpoint| Some(health.disruptions.get(ring.pod_name_at(endpoint)?)?.cause);
        let is_out = |endpoint| {
            ring.condition(endpoint).is_down() || cause(endpoint).is_some_and(|cause| causes.contains(&cause))
        };
        let members: Vec<_> =
            published.endpoints.iter().map(|endpoint| Member::new(endpoint, is_out(endpoint))).collect();
        group.input.routers.spare_copies(published, &members).is_some()
    };
    let not_reached =
        [DisruptionCause::Unreachable, DisruptionCause::Reconnecting, DisruptionCause::RefusesTenant];
    if holds_without(&not_reached) || !holds_without(&[]) {
        None
    } else if holds_without(&[DisruptionCause::Unreachable]) {
        Some(Quorum::RestsOnReconnecting)
    } else {
        Some(Quorum::Lost)
    }
}
