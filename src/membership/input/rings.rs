//! The snapshot, sorted into rings.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use super::{Condition, Freshness, Mode, Pod, PodId, Policy, Snapshot, StatefulSet};
use crate::hashring::{Endpoint, Hashrings, Ring, RingId};

pub const MAX_CANDIDATES: usize = 10_000;

pub struct Input<'a> {
    pub policy: &'a Policy,
    pub snapshot: &'a Snapshot<'a>,
    /// Without a base, the published file has to stand in for one.
    pub base: &'a Hashrings,
    pub rings: Vec<RingInput<'a>>,
}

pub struct RingInput<'a> {
    pub policy: &'a Policy,
    pub snapshot: &'a Snapshot<'a>,
    pub id: RingId,
    pub base: &'a Ring,
    pub published: Option<&'a Ring>,
    pub sets: Rc<[&'a StatefulSet]>,
    /// Past [`MAX_CANDIDATES`] this stays empty, so that a wild `spec.replicas` allocates nothing.
    pub candidates: Vec<Candidate<'a>>,
    /// The members that are no candidates.
    pub other_members: Vec<&'a Endpoint>,
    sets_by_ring: Rc<BTreeMap<&'a str, Rc<[&'a StatefulSet]>>>,
}

/// An ordinal of one of the ring's StatefulSets.
pub struct Candidate<'a> {
    pub set: &'a StatefulSet,
    pub id: PodId<'a>,
    pub name: String,
    pub address: String,
    pub pod: Option<&'a Pod>,
    pub condition: Condition,
    pub published: Option<&'a Endpoint>,
}

impl<'a> Input<'a> {
    pub fn new(policy: &'a Policy, snapshot: &'a Snapshot) -> Self {
        let base = snapshot.base.unwrap_or(&snapshot.published.rings);
        let mut by_ring: BTreeMap<_, _> =
            base.0.iter().map(|ring| (ring.name.as_str(), Vec::new())).collect();
        for set in snapshot.sets.values() {
            if let Some(sets) = set.ring.as_deref().and_then(|ring| by_ring.get_mut(ring)) {
                sets.push(set);
            }
        }
        let sets_by_ring: Rc<BTreeMap<_, Rc<[_]>>> =
            Rc::new(by_ring.into_iter().map(|(ring, sets)| (ring, sets.into())).collect());
        let sets_of = |ring: &Ring| sets_by_ring[ring.name.as_str()].clone();
        let fitting = within_limit(base.0.iter().map(|ring| replicas(&sets_of(ring))));

        let published = base.counterparts(&snapshot.published.rings);
        let rings = base.identified().zip(published).zip(fitting).map(|(((id, base), published), fits)| {
            let (sets, sets_by_ring) = (sets_of(base), sets_by_ring.clone());
            let (candidates, other_members) =
                if fits { line_up(policy, snapshot, &sets, published) } else { Default::default() };
            RingInput { policy, snapshot, id, base, published, sets, candidates, other_members, sets_by_ring }
        });
        Self { policy, snapshot, base, rings: rings.collect() }
    }

    /// While frozen, no time passes, and nobody joins or leaves on account of a pod.
    pub fn is_frozen(&self) -> bool {
        match self.snapshot.freshness {
            Freshness::Current => false,
            // Static mode can tell from a StatefulSet's status when to grow.
            Freshness::PodsDenied => self.policy.mode != Mode::Static,
            Freshness::Stale { .. } => true,
        }
    }
}

impl<'a> RingInput<'a> {
    pub fn members(&self) -> &'a [Endpoint] {
        self.published.map_or(&[], |ring| &ring.endpoints)
    }

    pub fn replicas(&self) -> usize {
        replicas(&self.sets)
    }

    pub fn has_too_many_candidates(&self) -> bool {
        self.candidates.len() < self.replicas()
    }

    pub fn own_set(&self, name: &str) -> Option<&'a StatefulSet> {
        self.snapshot.sets.get(name).filter(|set| set.ring.as_ref() == Some(&self.base.name))
    }

    pub fn is_in_a_ring(&self, set: &str) -> bool {
        let ring = self.snapshot.sets.get(set).and_then(|set| set.ring.as_deref());
        ring.is_some_and(|ring| self.sets_by_ring.contains_key(ring))
    }

    pub fn pod_at(&self, member: &'a Endpoint) -> Option<PodId<'a>> {
        self.policy.addressing.pod_at(&member.address)
    }

    pub fn condition(&self, member: &'a Endpoint) -> Condition {
        self.snapshot.condition(self.pod_at(member))
    }
}

impl Candidate<'_> {
    pub fn is_drained(&self) -> bool {
        self.set.drain.covers(self.id.ordinal)
    }
}

fn replicas(sets: &[&StatefulSet]) -> usize {
    sets.iter().map(|set| set.ordinals.len()).sum()
}

/// Which rings fit under the limit. The largest is refused first, so that one slip stops no other ring.
fn within_limit(sizes: impl Iterator<Item = usize>) -> Vec<bool> {
    let mut sizes: Vec<_> = sizes.enumerate().collect();
    sizes.sort_by_key(|&(_, size)| size);
    let (mut fitting, mut total) = (vec![false; sizes.len()], 0);
    for (index, size) in sizes {
        total += size;
        fitting[index] = total <= MAX_CANDIDATES;
    }
    fitting
}

/// A ring's candidates, and its other members.
fn line_up<'a>(
    policy: &Policy,
    snapshot: &'a Snapshot,
    sets: &[&'a StatefulSet],
    published: Option<&'a Ring>,
) -> (Vec<Candidate<'a>>, Vec<&'a Endpoint>) {
    let members = || published.into_iter().flat_map(|ring| &ring.endpoints);
    let mut unclaimed: HashMap<_, _> = members().map(|member| (member.address.as_str(), member)).collect();
    let mut candidates = Vec::with_capacity(replicas(sets));
    for &set in sets {
        for id in set.ordinals.clone().map(|ordinal| set.pod(ordinal)) {
            let (name, address) = (id.to_string(), policy.addressing.address(id, &set.service));
            let pod = snapshot.pods.and_then(|pods| pods.get(&name));
            let condition = pod.map_or_else(|| snapshot.condition(Some(id)), |pod| pod.condition);
            let published = unclaimed.remove(address.as_str());
            candidates.push(Candidate { set, id, name, address, pod, condition, published });
        }
    }
    (candidates, members().filter_map(|member| unclaimed.remove(member.address.as_str())).collect())
}
