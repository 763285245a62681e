//! Things in a base that Thanos loads, but that hardly do what their author meant.

use std::collections::BTreeSet;

use crate::{
    model::{ClusterInput, RingInput, Warning},
    thanos::{KNOWN_KEYS, Matcher, Ring},
    words::Excerpt,
};

pub(super) fn warnings<'a>(input: &ClusterInput<'a>) -> impl Iterator<Item = Warning> {
    let base = input.base;
    let name = |ring: &Ring| Excerpt::new(&ring.name);
    let mut from_catch_all = input.rings.iter().skip_while(|ring| !ring.base.tenants.is_empty());
    let catch_all = from_catch_all.next();
    let hidden = from_catch_all.filter(|ring| !ring.is_retiring).filter_map(move |ring| {
        Some(Warning::HiddenRing { ring: name(ring.base), by: name(catch_all?.base) })
    });
    let mut names = BTreeSet::new();
    let namesakes = base.0.iter().filter(move |ring| !ring.name.is_empty() && !names.insert(&ring.name));
    hidden
        .chain(namesakes.map(move |ring| Warning::DuplicateName(name(ring))))
        .chain(base.0.iter().flat_map(of_ring))
}

/// A copy of the present file lists the StatefulSets' own pods, and nothing is lost with those.
pub(super) fn of_dropped_endpoints(ring: &RingInput) -> Option<Warning> {
    if ring.sets.is_empty() || ring.is_stand_in || ring.is_retiring {
        return None;
    }
    let addressing = &ring.policy.addressing;
    let is_own_pod = |address: &str| {
        let (Some(pod), Some((_, suffix))) = (addressing.pod_at(address), addressing.split(address)) else {
            return false;
        };
        // A StatefulSet in another cluster may well have the same name.
        let is_local = suffix.domain.is_empty() || suffix.domain == addressing.suffix().domain;
        is_local && ring.sets.iter().any(|set| set.name == pod.set)
    };
    let dropped = ring.base.endpoints.iter().find(|endpoint| !is_own_pod(&endpoint.address))?;
    Some(Warning::DroppedEndpoint { ring: Excerpt::new(ring.name), address: Excerpt::new(&dropped.address) })
}

/// At most one of each kind, but for keys.
fn of_ring(settings: &Ring) -> impl Iterator<Item = Warning> {
    let ring = || Excerpt::new(&settings.name);
    let matcher = Matcher::from_ring(settings);
    let pattern =
        settings.tenants.iter().find(|tenant| matcher == Matcher::Exact && tenant.contains(['*', '?', '[']));
    let addresses = || settings.endpoints.iter().map(|endpoint| &endpoint.address);
    let mut seen = BTreeSet::new();
    let of_values = [
        (!matches!(settings.algorithm.as_str(), "" | "hashmod" | "ketama"))
            .then(|| Warning::MisspeltAlgorithm { ring: ring(), word: Excerpt::new(&settings.algorithm) }),
        (matcher == Matcher::Unknown && !settings.tenants.is_empty()).then(|| Warning::MisspeltMatcher {
            ring: ring(),
            word: Excerpt::new(&settings.tenant_matcher_type),
        }),
        pattern.map(|tenant| Warning::GlobWithoutMatcher { ring: ring(), tenant: Excerpt::new(tenant) }),
        settings.active_sharding().map(|_| Warning::ShuffleSharding { ring: ring() }),
        settings.overrides().find(|o| !o.has_matcher()).map(|ignored| Warning::IgnoredOverride {
            ring: ring(),
            tenants: ignored.tenants.iter().take(5).map(|tenant| Excerpt::new(tenant)).collect(),
        }),
        (addresses().find(|address| is_url(address)))
            .map(|url| Warning::UrlEndpoint { ring: ring(), address: Excerpt::new(url) }),
        (addresses().find(|&address| !seen.insert(address)))
            .map(|twice| Warning::DuplicateEndpoint { ring: ring(), address: Excerpt::new(twice) }),
    ];
    let of_keys = settings.unknown_keys().filter_map(move |key| {
        let is_near = |known: &&str| {
            key.len() <= known.len() + 4 && strsim::osa_distance(&key.to_lowercase(), known) == 1
        };
        let known = KNOWN_KEYS.into_iter().find(is_near)?;
        Some(Warning::MisspeltKey { ring: ring(), key: Excerpt::new(key), known })
    });
    of_values.into_iter().flatten().chain(of_keys)
}

/// gRPC has schemes of its own, such as `dns:///`.
fn is_url(address: &str) -> bool {
    address.split_once("://").is_some_and(|(scheme, _)| !matches!(scheme, "dns" | "passthrough" | "unix"))
}
