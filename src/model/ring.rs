//! The snapshot, sorted into rings: each one's StatefulSets, candidates, members and surplus pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::LazyLock,
    time::Duration,
};

use super::{
    address::{PodId, Suffix},
    candidate::Candidate,
    policy::{Policy, Zones},
    readers::ReaderGroup,
    replicas::Wanted,
    slices::SliceIndex,
    snapshot::{Freshness, Snapshot},
    workload::{Condition, StatefulSet},
};
use crate::thanos::{Algorithm, Endpoint, EndpointFormat, Hashrings, Ring, RingId};

pub const MAX_CANDIDATES: usize = 10_000;

/// Of a ring that is in no file any more.
static NO_SETTINGS: LazyLock<Ring> = LazyLock::new(Ring::default);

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
    pub readers: Vec<ReaderGroup>,
}

pub struct RingInput<'a> {
    pub policy: &'a Policy,
    pub snapshot: &'a Snapshot<'a>,
    pub id: RingId,
    pub name: &'a str,
    pub base: &'a Ring,
    /// Whether `base` is only the published ring, for want of a better.
    pub is_stand_in: bool,
    pub format: EndpointFormat,
    pub published: Option<&'a Ring>,
    pub sets: Rc<[&'a StatefulSet]>,
    /// Past [`MAX_CANDIDATES`] this stays empty, so that a wild `spec.replicas` allocates nothing.
    pub candidates: Vec<Candidate<'a>>,
    /// The members that are no candidates. Past the limit, this stays empty too.
    pub other_members: Vec<&'a Endpoint>,
    /// What some candidates' addresses still end in, since there is evidence against the flags.
    pub held_suffix: Option<Suffix<'a>>,
    /// Every pod is to retire, and no tenant is sent to it, so it needs no members.
    pub is_retiring: bool,
    pub query_delay: Duration,
    sets_by_ring: Rc<BTreeMap<&'a str, Rc<[&'a StatefulSet]>>>,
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
        let inputs = |sources| ring_inputs(policy, snapshot, slices.as_ref(), format, query_delay, sources);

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
            readers: ReaderGroup::all(snapshot, &policy.addressing),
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
}

impl<'a> RingInput<'a> {
    pub fn members(&self) -> &'a [Endpoint] {
        self.published.map_or(&[], |ring| &ring.endpoints)
    }

    pub fn replicas(&self) -> usize {
        self.sets.iter().map(|set| set.ordinals.len()).sum()
    }

    pub fn has_too_many_candidates(&self) -> bool {
        self.candidates.len() < self.replicas()
    }

    pub fn own_set(&self, name: &str) -> Option<&'a StatefulSet> {
        self.snapshot.sets.get(name).filter(|set| set.ring.as_deref() == Some(self.name))
    }

    /// What the replicas annotation asks for, where it is in force.
    pub fn wanted(&self, set: &'a StatefulSet) -> Option<Wanted<'a>> {
        if self.is_guarded() { Wanted::resolve(set, self.snapshot.sets)?.ok() } else { None }
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.policy.manages_disruptions && !self.snapshot.does_without_pods(self.policy)
    }

    pub fn is_removed(&self) -> bool {
        std::ptr::eq(self.base, &*NO_SETTINGS)
    }

    fn is_scaled_to_zero(&self) -> bool {
        let wants_none = |set: &&'a StatefulSet| self.wanted(set).is_some_and(|wanted| wanted.replicas == 0);
        !self.sets.is_empty()
            && self.sets.iter().all(wants_none)
            && self.candidates.iter().all(Candidate::is_retiring)
    }

    /// Whether the StatefulSet of that name is in no ring, while this one still has pods of it.
    pub(super) fn has_orphans_of(&self, set: &str) -> bool {
        let members = self.members().iter().filter_map(|member| self.pod_at(member));
        let retiring = self.recorded_as_retiring().filter(|pod| self.snapshot.pod(pod).is_some());
        let has_a_ring =
            if self.is_removed() { self.snapshot.sets.contains_key(set) } else { self.is_in_a_ring(set) };
        !has_a_ring && members.chain(retiring.filter_map(PodId::named)).any(|pod| pod.set == set)
    }

    /// The pods that were retiring when they lost their StatefulSet.
    pub fn retiring_orphans(&self) -> impl Iterator<Item = &'a str> {
        let is_orphan = |pod: &&str| PodId::named(pod).is_some_and(|pod| self.has_orphans_of(pod.set));
        self.recorded_as_retiring().filter(move |pod| self.is_guarded() && is_orphan(pod))
    }

    fn recorded_as_retiring(&self) -> impl Iterator<Item = &'a str> {
        let pods = self.snapshot.published.record.pods.iter();
        pods.filter(|(_, pod)| pod.retiring_from.as_deref() == Some(self.name)).map(|(name, _)| name.as_str())
    }

    pub fn is_in_a_ring(&self, set: &str) -> bool {
        let ring = self.snapshot.sets.get(set).and_then(|set| set.ring.as_deref());
        ring.is_some_and(|ring| self.sets_by_ring.contains_key(ring))
    }

    pub fn pod_at(&self, member: &'a Endpoint) -> Option<PodId<'a>> {
        self.policy.addressing.pod_at(&member.address)
    }

    pub fn pod_name_at<'m>(&self, member: &'m Endpoint) -> Option<&'m str> {
        self.policy.addressing.pod_name_at(&member.address)
    }

    pub fn condition(&self, member: &'a Endpoint) -> Condition {
        self.snapshot.condition(&member.address, &self.policy.addressing)
    }

    /// The pods of its StatefulSets that are no candidates, and so on their way out.
    pub fn surplus(&self) -> impl Iterator<Item = (&'a str, &'a StatefulSet)> {
        self.sets.iter().flat_map(|&set| {
            let is_surplus = move |id: PodId| !set.ordinals.contains(&id.ordinal);
            let names = self.snapshot.pods_of(&set.name).map(|(name, _)| name);
            names.filter(move |name| PodId::named(name).is_some_and(is_surplus)).map(move |name| (name, set))
        })
    }

    /// Whether its pods go unready to flush at every change of the file.
    pub fn flushes(&self) -> bool {
        let of_pods =
            self.candidates.iter().filter_map(|candidate| candidate.pod).flat_map(|pod| &pod.readers);
        let mut readers = self.sets.iter().flat_map(|set| &set.readers).chain(of_pods);
        readers.any(|reader| reader.flags.or(self.policy.routers).algorithm != Some(Algorithm::Ketama))
    }

    /// Whether it may be taking writes as it is published.
    pub fn is_serving(&self) -> bool {
        self.members().iter().any(|member| !self.condition(member).is_down())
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
    };
    let mut inputs: Vec<_> = rings.into_iter().map(ring_input).collect();
    // The largest is refused first, so that one slip stops no other ring.
    let (mut by_size, mut total): (Vec<_>, _) = (inputs.iter_mut().collect(), 0);
    by_size.sort_by_key(|ring| ring.replicas());
    for ring in by_size {
        total += ring.replicas();
        if total <= MAX_CANDIDATES {
            ring.line_up(slices);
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
