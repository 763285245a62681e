//! The snapshot, sorted into rings.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use super::{
    policy::{Policy, Zones},
    replicas::ReplicasRequests,
    ring::{NO_SETTINGS, RingInput},
    router_groups::RouterGroup,
    slices::SliceIndex,
    snapshot::{Freshness, Snapshot},
    workload::MAX_CANDIDATES,
};
use crate::thanos::{EndpointFormat, Hashrings, Ring, RingId, Routers, StorageSpec};

pub struct ClusterInput<'a> {
    pub policy: &'a Policy,
    pub snapshot: &'a Snapshot<'a>,
    /// Without a base, the published file has to stand in for one.
    pub base: &'a Hashrings,
    pub rings: Vec<RingInput<'a>>,
    /// The rings with the names, order and tenants that are published, for an edit of those that must
    /// wait. Empty if there is no such edit.
    pub unedited_rings: Vec<RingInput<'a>>,
    /// Rings that were taken out of the base, and whose StatefulSets remain. Queries still need their pods.
    pub removed_rings: Vec<RingInput<'a>>,
    pub routers: Vec<RouterGroup>,
    pub replicas_requests: Rc<ReplicasRequests<'a>>,
}

/// What a [`RingInput`] is made from.
struct RingSource<'a> {
    id: RingId,
    name: &'a str,
    base: &'a Ring,
    is_stand_in: bool,
    published: Option<&'a Ring>,
}

impl<'a> ClusterInput<'a> {
    pub fn new(policy: &'a Policy, snapshot: &'a Snapshot) -> Self {
        let published = &snapshot.published.rings;
        let base = snapshot.base.unwrap_or(published);
        let (is_stand_in, format) = (snapshot.base.is_none(), format(policy, base, published));
        let slices = snapshot.slices.map(SliceIndex::new);
        let has_querier = snapshot.pods.is_some_and(|pods| pods.values().any(|pod| pod.is_querier));
        let query_delay = if has_querier { policy.query_delay_with_querier } else { policy.query_delay };
        let routers = RouterGroup::all(snapshot, &policy.addressing);
        let router_flags = Routers::new(policy.routers, routers.iter().map(|group| group.flags));
        let requests = Rc::new(ReplicasRequests::resolve(
            snapshot.sets,
            &snapshot.published.record,
            base,
            &router_flags,
        ));
        let inputs =
            |sources| ring_inputs(policy, snapshot, slices.as_ref(), format, query_delay, &requests, sources);

        let mut sources = Vec::new();
        for ((id, ring), published) in std::iter::zip(base.identified(), base.counterparts(published)) {
            sources.push(RingSource { id, name: &ring.name, base: ring, is_stand_in, published });
        }
        let mut rings = inputs(sources);
        let mut unedited_rings = inputs(unedited_sources(base, published));
        for ring in rings.iter_mut().chain(&mut unedited_rings) {
            ring.is_retiring = ring.is_scaled_to_zero()
                && !base.sends_tenants_to(ring.name)
                && !published.sends_tenants_to(ring.name);
        }
        Self {
            rings,
            unedited_rings,
            removed_rings: inputs(removed_sources(base, snapshot)),
            routers,
            replicas_requests: requests,
            policy,
            snapshot,
            base,
        }
    }

    /// In the order of the file.
    pub fn published_rings(&self) -> impl Iterator<Item = &RingInput<'a>> {
        let rings = if self.unedited_rings.is_empty() { &self.rings } else { &self.unedited_rings };
        rings.iter().filter(|ring| ring.published.is_some())
    }

    /// While frozen, no time passes, and nobody joins or leaves on account of a pod.
    pub fn is_frozen(&self) -> bool {
        self.snapshot.freshness != Freshness::Current && !self.snapshot.does_without_pods(self.policy)
    }

    /// From a change of the file until store gateways serve every sample that was written by the old one.
    pub fn time_until_served(&self, storage: StorageSpec) -> Duration {
        let in_head = storage.time_in_head(self.snapshot.published.record.minor_version(storage.image));
        self.policy.file_delay.saturating_add(in_head).saturating_add(self.policy.store_delay)
    }
}

/// The rings as they are published, if the base routes tenants in another way.
fn unedited_sources<'a>(base: &'a Hashrings, published: &'a Hashrings) -> Vec<RingSource<'a>> {
    let mut sources = Vec::new();
    if base.routes_as(published) {
        return sources;
    }
    for ((id, ring), in_base) in std::iter::zip(published.identified(), published.counterparts(base)) {
        let in_base = in_base.filter(|in_base| in_base.routes_as(ring));
        let base = in_base.unwrap_or(ring);
        sources.push(RingSource {
            id,
            name: &base.name,
            base,
            is_stand_in: in_base.is_none(),
            published: Some(ring),
        });
    }
    sources
}

/// Only the record tells a removed ring from a slip in a label, or from a ring of another controller.
fn removed_sources<'a>(base: &Hashrings, snapshot: &Snapshot<'a>) -> Vec<RingSource<'a>> {
    let published = snapshot.published;
    let mut names: BTreeSet<_> =
        published.record.sets.values().filter_map(|set| set.removed_ring.as_deref()).collect();
    for ring in base.0.iter().chain(&*published.rings.0) {
        names.remove(ring.name.as_str());
    }
    let source = |name| RingSource {
        id: RingId::first(name),
        name,
        base: &NO_SETTINGS,
        is_stand_in: false,
        published: None,
    };
    names.into_iter().map(source).collect()
}

fn ring_inputs<'a>(
    policy: &'a Policy,
    snapshot: &'a Snapshot,
    slices: Option<&SliceIndex<'a>>,
    format: EndpointFormat,
    query_delay: Duration,
    requests: &Rc<ReplicasRequests<'a>>,
    rings: Vec<RingSource<'a>>,
) -> Vec<RingInput<'a>> {
    let mut by_ring: BTreeMap<_, _> = rings.iter().map(|ring| (ring.name, Vec::new())).collect();
    for set in snapshot.sets.values() {
        if let Some(sets) = set.ring.as_deref().and_then(|ring| by_ring.get_mut(ring)) {
            sets.push(set);
        }
    }
    let sets_by_ring: Rc<BTreeMap<_, Rc<[_]>>> =
        Rc::new(by_ring.into_iter().map(|(ring, sets)| (ring, sets.into())).collect());
    let ring_input = |RingSource { id, name, base, is_stand_in, published }| RingInput {
        policy,
        snapshot,
        id,
        name,
        base,
        is_stand_in,
        format,
        published,
        sets: sets_by_ring[name].clone(),
        candidates: Vec::new(),
        other_members: Vec::new(),
        held_suffix: None,
        is_retiring: false,
        query_delay,
        sets_by_ring: sets_by_ring.clone(),
        replicas_requests: requests.clone(),
    };
    let mut inputs: Vec<_> = rings.into_iter().map(ring_input).collect();
    // The largest is refused first, so that one slip stops no other ring.
    let (mut by_size, mut total): (Vec<_>, _) = (inputs.iter_mut().collect(), 0);
    by_size.sort_by_key(|ring| ring.replicas());
    for ring in by_size {
        total += ring.replicas();
        if total <= MAX_CANDIDATES {
            ring.find_candidates(slices);
        }
    }
    inputs
}

/// Thanos before 0.32 exits on objects, so a file of strings stays one unless something needs objects.
fn format(policy: &Policy, base: &Hashrings, published: &Hashrings) -> EndpointFormat {
    let needs_objects = policy.zones != Zones::Off
        || policy.addressing.capnproto_port.is_some()
        || base.endpoints().any(|endpoint| !endpoint.az.is_empty() || !endpoint.capnproto_address.is_empty());
    let has = |format| published.endpoints().any(|endpoint| endpoint.format == format);
    let keeps_strings = !needs_objects && has(EndpointFormat::String) && !has(EndpointFormat::Object);
    policy.addressing.format.unwrap_or(if keeps_strings {
        EndpointFormat::String
    } else {
        EndpointFormat::Object
    })
}
