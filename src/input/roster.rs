//! The snapshot, sorted into rings: each one's StatefulSets, candidates, members and surplus pods.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    Candidate, Condition, Freshness, PodId, Policy, ReaderGroup, Snapshot, StatefulSet, Suffix, Wanted,
    Zones, slices::SliceIndex,
};
use crate::hashring::{Algorithm, Endpoint, EndpointFormat, Hashrings, Ring, RingId};

pub const MAX_CANDIDATES: usize = 10_000;

pub struct Roster<'a> {
    pub policy: &'a Policy,
    pub snapshot: &'a Snapshot<'a>,
    /// Without a base, the published file has to stand in for one.
    pub base: &'a Hashrings,
    pub rings: Vec<RingRoster<'a>>,
    /// The rings with the names, order and tenants that are published, for an edit of those that must
    /// wait. Empty if there is no such edit.
    pub unedited_rings: Vec<RingRoster<'a>>,
    pub readers: Vec<ReaderGroup>,
}

pub struct RingRoster<'a> {
    pub policy: &'a Policy,
    pub snapshot: &'a Snapshot<'a>,
    pub id: RingId,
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
    sets_by_ring: Rc<BTreeMap<&'a str, Rc<[&'a StatefulSet]>>>,
}

impl<'a> Roster<'a> {
    pub fn new(policy: &'a Policy, snapshot: &'a Snapshot) -> Self {
        let published = &snapshot.published.rings;
        let base = snapshot.base.unwrap_or(published);
        let (is_stand_in, format) = (snapshot.base.is_none(), format(policy, base, published));
        let rings = std::iter::zip(base.identified(), base.counterparts(published));
        let rings = rings.map(|((id, base), published)| (id, base, is_stand_in, published)).collect();

        let is_edited = !base.routes_as(published);
        let unedited =
            std::iter::zip(published.identified(), published.counterparts(base)).filter(|_| is_edited);
        let unedited = unedited.map(|((id, published), base)| {
            let base = base.filter(|base| base.routes_as(published));
            (id, base.unwrap_or(published), base.is_none(), Some(published))
        });
        let slices = snapshot.slices.map(SliceIndex::of);
        Self {
            rings: ring_rosters(policy, snapshot, slices.as_ref(), format, rings),
            unedited_rings: ring_rosters(policy, snapshot, slices.as_ref(), format, unedited.collect()),
            readers: ReaderGroup::all(snapshot, &policy.addressing),
            policy,
            snapshot,
            base,
        }
    }

    /// In the order of the file.
    pub fn published_rings(&self) -> impl Iterator<Item = &RingRoster<'a>> {
        let rings = if self.unedited_rings.is_empty() { &self.rings } else { &self.unedited_rings };
        rings.iter().filter(|ring| ring.published.is_some())
    }

    /// While frozen, no time passes, and nobody joins or leaves on account of a pod.
    pub fn is_frozen(&self) -> bool {
        self.snapshot.freshness != Freshness::Current && !self.snapshot.does_without_pods(self.policy)
    }
}

impl<'a> RingRoster<'a> {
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
        self.snapshot.sets.get(name).filter(|set| set.ring.as_ref() == Some(&self.base.name))
    }

    /// What the replicas annotation asks for, where it is in force.
    pub fn wanted(&self, set: &'a StatefulSet) -> Option<Wanted<'a>> {
        let is_guarded = self.policy.manages_disruptions && !self.snapshot.does_without_pods(self.policy);
        Wanted::of(set, self.snapshot.sets).filter(|_| is_guarded)?.ok()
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
            // A dot sorts just after a dash.
            let names = format!("{}-", set.name)..format!("{}.", set.name);
            let is_surplus = move |id: PodId| id.set == set.name && !set.ordinals.contains(&id.ordinal);
            (self.snapshot.pods.map(|pods| pods.range(names)).unwrap_or_default())
                .filter(move |(name, _)| PodId::named(name).is_some_and(is_surplus))
                .map(move |(name, _)| (name.as_str(), set))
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

/// Each of `rings` is its id, its settings, whether those are a stand-in, and the ring as published.
fn ring_rosters<'a>(
    policy: &'a Policy,
    snapshot: &'a Snapshot,
    slices: Option<&SliceIndex<'a>>,
    format: EndpointFormat,
    rings: Vec<(RingId, &'a Ring, bool, Option<&'a Ring>)>,
) -> Vec<RingRoster<'a>> {
    let mut by_ring: BTreeMap<_, _> =
        rings.iter().map(|(_, ring, ..)| (ring.name.as_str(), Vec::new())).collect();
    for set in snapshot.sets.values() {
        if let Some(sets) = set.ring.as_deref().and_then(|ring| by_ring.get_mut(ring)) {
            sets.push(set);
        }
    }
    let sets_by_ring: Rc<BTreeMap<_, Rc<[_]>>> =
        Rc::new(by_ring.into_iter().map(|(ring, sets)| (ring, sets.into())).collect());
    let ring_roster = |(id, base, is_stand_in, published): (_, &'a Ring, _, _)| RingRoster {
        policy,
        snapshot,
        id,
        base,
        is_stand_in,
        format,
        published,
        sets: sets_by_ring[base.name.as_str()].clone(),
        candidates: Vec::new(),
        other_members: Vec::new(),
        held_suffix: None,
        sets_by_ring: sets_by_ring.clone(),
    };
    let mut rosters: Vec<_> = rings.into_iter().map(ring_roster).collect();
    // The largest is refused first, so that one slip stops no other ring.
    let (mut by_size, mut total): (Vec<_>, _) = (rosters.iter_mut().collect(), 0);
    by_size.sort_by_key(|ring| ring.replicas());
    for ring in by_size {
        total += ring.replicas();
        if total <= MAX_CANDIDATES {
            ring.line_up(slices);
        }
    }
    rosters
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
