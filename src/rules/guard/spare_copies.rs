//! How many copies of a write a group can still lose.

use crate::{
    rules::{group::Group, health::GroupHealth},
    thanos::Member,
};

pub fn can_spare_zone(zone: &str, group: &Group, health: &GroupHealth) -> bool {
    !zone.is_empty()
        && !group.rings.iter().any(|ring| ring.published.is_some_and(|ring| ring.ignores_zones()))
        && spare_copies(group, health, |pod| health.zone_of(pod) == zone).iter().all(Option::is_some)
}

/// For each ring and reader. Routers may still have those that have left, and soon those that are coming back.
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
            group.input.readers.spare_copies_in_any_order(published, &[members.as_slice(), more].concat())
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
