//! One ring's StatefulSets, candidates, members and surplus pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::LazyLock,
    time::Duration,
};

use super::{
    address::{PodId, Suffix},
    candidate::Candidate,
    policy::Policy,
    record::PodRecord,
    replicas::{ReplicasRequests, Wanted},
    snapshot::Snapshot,
    workload::{Condition, StatefulSet},
};
use crate::thanos::{Algorithm, Endpoint, EndpointFormat, Ring, RingId};

/// Of a ring that is in no file any more.
pub(super) static NO_SETTINGS: LazyLock<Ring> = LazyLock::new(Ring::default);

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
    /// Past `MAX_CANDIDATES` this stays empty, so that a wild `spec.replicas` allocates nothing.
    pub candidates: Vec<Candidate<'a>>,
    /// The members that are no candidates. Past the limit, this stays empty too.
    pub other_members: Vec<&'a Endpoint>,
    /// What some candidates' addresses still end in, since there is evidence against the flags.
    pub held_suffix: Option<Suffix<'a>>,
    /// Every pod is to retire, and no tenant is sent to it, so it needs no members.
    pub is_retiring: bool,
    pub query_delay: Duration,
    pub(super) sets_by_ring: Rc<BTreeMap<&'a str, Rc<[&'a StatefulSet]>>>,
    pub(super) replicas_requests: Rc<ReplicasRequests<'a>>,
}

impl<'a> RingInput<'a> {
    pub fn members(&self) -> &'a [Endpoint] {
        self.published.map_or(&[], |ring| &ring.endpoints)
    }

    pub fn replicas(&self) -> usize {
        self.sets.iter().map(|set| set.ordinals.len()).sum()
    }

    /// Whether it serves with other settings than the base gives it.
    pub fn has_old_settings(&self) -> bool {
        self.published.is_some_and(|ring| !ring.endpoints.is_empty() && !ring.has_settings_of(self.base))
    }

    pub fn has_too_many_candidates(&self) -> bool {
        self.candidates.len() < self.replicas()
    }

    pub fn own_set(&self, name: &str) -> Option<&'a StatefulSet> {
        self.snapshot.sets.get(name).filter(|set| set.ring.as_deref() == Some(self.name))
    }

    /// What the replicas annotation asks for, where it is in force.
    pub fn wanted(&self, set: &'a StatefulSet) -> Option<Wanted<'a>> {
        if self.is_guarded() { self.replicas_requests.get(set)?.ok() } else { None }
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.policy.manages_disruptions && !self.snapshot.does_without_pods(self.policy)
    }

    pub fn is_removed(&self) -> bool {
        std::ptr::eq(self.base, &*NO_SETTINGS)
    }

    pub(super) fn is_scaled_to_zero(&self) -> bool {
        let wants_none = |set: &&'a StatefulSet| self.wanted(set).is_some_and(|wanted| wanted.replicas == 0);
        !self.sets.is_empty()
            && self.sets.iter().all(wants_none)
            && self.candidates.iter().all(Candidate::is_retiring)
    }

    /// Whether the StatefulSet of that name is in no ring, while this one still has pods of it.
    pub(super) fn has_orphans_of(&self, set: &str) -> bool {
        let members = self.members().iter().filter_map(|member| self.pod_at(member));
        let retiring =
            self.former_members().filter(|pod| self.snapshot.pod(pod).is_some() || self.will_be_created(pod));
        let has_a_ring =
            if self.is_removed() { self.snapshot.sets.contains_key(set) } else { self.is_in_a_ring(set) };
        !has_a_ring && members.chain(retiring.filter_map(PodId::named)).any(|pod| pod.set == set)
    }

    /// Whether some StatefulSet, in a ring or not, keeps a pod of this name.
    pub fn will_be_created(&self, pod: &str) -> bool {
        PodId::named(pod).is_some_and(|pod| {
            self.snapshot.sets.get(pod.set).is_some_and(|set| set.ordinals.contains(&pod.ordinal))
        })
    }

    /// The pods that were outside it when they lost their StatefulSet.
    pub fn retiring_orphans(&self) -> impl Iterator<Item = &'a str> {
        let is_orphan = |pod: &&str| PodId::named(pod).is_some_and(|pod| self.has_orphans_of(pod.set));
        self.former_members().filter(move |pod| self.is_guarded() && is_orphan(pod))
    }

    /// Every pod of the StatefulSets that it has lost, also those that were drained or retiring.
    pub fn orphans(&self) -> impl Iterator<Item = &'a str> {
        let members = self.other_members.iter().filter_map(|member| self.pod_at(member));
        let retiring = self.former_members().filter_map(PodId::named);
        let mut sets: BTreeSet<_> = members.chain(retiring).map(|pod| pod.set).collect();
        sets.retain(|set| self.is_guarded() && self.has_orphans_of(set));
        let snapshot = self.snapshot;
        let running = sets.into_iter().flat_map(move |set| snapshot.pods_of(set).map(|(name, _)| name));
        running.chain(self.retiring_orphans())
    }

    /// The pods that have left it, and whose samples queries may need.
    fn former_members(&self) -> impl Iterator<Item = &'a str> {
        let pods = self.snapshot.published.record.pods.iter();
        let has_left = |pod: &PodRecord| {
            pod.retiring_from.as_deref() == Some(self.name)
                || pod.queried.as_ref().is_some_and(|queried| queried.ring == self.name)
        };
        pods.filter(move |(_, pod)| has_left(pod)).map(|(name, _)| name.as_str())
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
            self.candidates.iter().filter_map(|candidate| candidate.pod).flat_map(|pod| &pod.routers);
        let mut routers = self.sets.iter().flat_map(|set| &set.routers).chain(of_pods);
        routers.any(|router| router.flags.or(self.policy.routers).algorithm != Some(Algorithm::Ketama))
    }

    /// Whether it may be taking writes as it is published.
    pub fn is_serving(&self) -> bool {
        self.members().iter().any(|member| !self.condition(member).is_down())
    }
}
