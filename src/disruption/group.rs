//! The published rings, sorted into groups that share no pod. Nearly always a group is one ring.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::budget::{Author, Budget, Budgets, LiveBudget, Naming, State};
use crate::{
    hashring::{Endpoint, Readers, Ring},
    membership::{self, Condition, Freshness, MAX_CANDIDATES, Mode, Pod, Policy, StatefulSet, Warning},
};

pub struct Snapshot<'a> {
    pub cluster: &'a membership::Snapshot<'a>,
    pub readers: &'a Readers,
    /// All in the namespace, unless they cannot be seen.
    pub budgets: Option<&'a Budgets>,
    pub naming: &'a Naming,
    /// The ConfigMap whose deletion takes our budgets with it.
    pub owner_name: &'a str,
    pub owner_uid: Option<&'a str>,
}

pub struct Group<'a> {
    pub policy: &'a Policy,
    pub snapshot: &'a Snapshot<'a>,
    /// Never empty.
    pub rings: Vec<&'a Ring>,
    pub sets: Vec<&'a StatefulSet>,
    /// Members, candidates, and pods that are being scaled away. By name.
    pub receivers: BTreeMap<String, Receiver<'a>>,
    /// Someone else's budget that ours must make way for, and a member that it selects.
    pub foreign_budget: Option<(&'a str, &'a str)>,
    budget_name: String,
}

pub struct Receiver<'a> {
    pub pod: Option<&'a Pod>,
    pub condition: Condition,
    pub zone: &'a str,
    pub is_member: bool,
    /// Its StatefulSet and ordinal, if it is a candidate.
    pub place: Option<(&'a StatefulSet, u32)>,
}

impl Snapshot<'_> {
    /// Why no ring can have a budget.
    pub(super) fn obstacle(&self, policy: &Policy) -> Option<Warning> {
        if self.does_without_pods(policy) {
            return Some(Warning::GuardWithoutPods);
        }
        self.owner_uid.is_none().then(|| Warning::NoBudgetOwner(self.owner_name.into()))
    }

    /// In static mode a Role may hide the pods for good. In the other modes that is a fault, and freezes.
    fn does_without_pods(&self, policy: &Policy) -> bool {
        policy.mode == Mode::Static && self.cluster.freshness == Freshness::PodsDenied
    }
}

impl<'a> Group<'a> {
    pub fn all(policy: &'a Policy, snapshot: &'a Snapshot) -> Vec<Self> {
        if snapshot.does_without_pods(policy) {
            return Vec::new();
        }
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        let mut candidates = 0;
        let mut smallest_first: Vec<_> = snapshot.cluster.sets.values().collect();
        smallest_first.sort_by_key(|set| set.ordinals.len());
        for set in smallest_first {
            candidates += set.ordinals.len();
            if let Some(ring) = set.ring.as_deref().filter(|_| candidates <= MAX_CANDIDATES) {
                sets.entry(ring).or_default().push(set);
            }
        }
        let group = |rings: Vec<&'a Ring>| {
            let sets = rings.iter().filter_map(|ring| sets.remove(ring.name.as_str())).flatten().collect();
            Self::new(policy, snapshot, rings, sets)
        };
        let groups = sharing_pods(policy, &snapshot.cluster.published.rings.0).into_iter().map(group);
        groups.filter(|group| !group.receivers.is_empty()).collect()
    }

    fn new(
        policy: &'a Policy,
        snapshot: &'a Snapshot,
        rings: Vec<&'a Ring>,
        mut sets: Vec<&'a StatefulSet>,
    ) -> Self {
        sets.sort_by_key(|set| &set.name);
        let mut group = Self {
            budget_name: snapshot.naming.name(&rings[0].name),
            receivers: BTreeMap::new(),
            foreign_budget: None,
            policy,
            snapshot,
            rings,
            sets,
        };
        group.receivers = group.line_up();
        group.foreign_budget = group.find_foreign_budget();
        group
    }

    fn line_up(&self) -> BTreeMap<String, Receiver<'a>> {
        let cluster = self.snapshot.cluster;
        let pod = |name: &str| cluster.pods.and_then(|pods| pods.get(name));
        let endpoints = || self.rings.iter().flat_map(|ring| &ring.endpoints);
        let mut receivers = BTreeMap::new();
        for (name, endpoint) in endpoints().filter_map(|endpoint| Some((self.pod_name(endpoint)?, endpoint)))
        {
            let condition = cluster.condition(&endpoint.address, &self.policy.addressing);
            let receiver =
                Receiver { pod: pod(&name), condition, zone: &endpoint.az, is_member: true, place: None };
            receivers.entry(name).or_insert(receiver);
        }

        let has_zones = endpoints().any(|endpoint| !endpoint.az.is_empty());
        for &set in &self.sets {
            let outsider = |pod: Option<&'a Pod>| Receiver {
                pod,
                condition: pod.map_or(Condition::Missing, |pod| pod.condition),
                zone: if has_zones {
                    pod.and_then(|pod| pod.zone.as_deref()).unwrap_or(&set.name)
                } else {
                    ""
                },
                is_member: false,
                place: None,
            };
            for ordinal in set.ordinals.clone() {
                let receiver = receivers.entry(set.pod(ordinal).to_string());
                receiver.or_insert_with_key(|name| outsider(pod(name))).place = Some((set, ordinal));
            }
            let surplus = (set.ordinals.end..).map(|ordinal| set.pod(ordinal).to_string());
            for (pod, name) in surplus.map_while(|name| Some((pod(&name)?, name))) {
                receivers.entry(name).or_insert(outsider(Some(pod)));
            }
        }
        receivers
    }

    fn find_foreign_budget(&self) -> Option<(&'a str, &'a str)> {
        let (budgets, pods) = self.snapshot.budgets.zip(self.snapshot.cluster.pods)?;
        // Of two controllers that made a budget at the same moment, only one must give way.
        let gives_way = |name: &String, live: &LiveBudget| match live.author {
            Author::Us(_) => true,
            Author::Peer => *name > self.budget_name && budgets.contains_key(&self.budget_name),
            Author::Other => false,
        };
        budgets.iter().filter(|(name, live)| !gives_way(name, live)).find_map(|(name, live)| {
            let mut members = self.members().filter_map(|(member, _)| pods.get_key_value(member));
            let (pod, _) = members.find(|(_, pod)| *name == self.budget_name || live.selects(&pod.labels))?;
            Some((name.as_str(), pod.as_str()))
        })
    }

    pub fn name(&self) -> &'a str {
        &self.rings[0].name
    }

    pub fn pod_name(&self, endpoint: &Endpoint) -> Option<String> {
        self.policy.addressing.pod_at(&endpoint.address).map(|pod| pod.to_string())
    }

    pub fn members(&self) -> impl Iterator<Item = (&String, &Receiver<'a>)> {
        self.receivers.iter().filter(|(_, receiver)| receiver.is_member)
    }

    pub fn is_frozen(&self) -> bool {
        self.snapshot.cluster.freshness != Freshness::Current
    }

    /// Our budget on these pods. After a ring's renaming, it still has the old name.
    pub fn live_budget(&self) -> Option<&'a LiveBudget> {
        let budgets = self.snapshot.budgets?;
        let guards_us = |live: &&LiveBudget| {
            live.ours().is_some_and(|budget| budget.pods.iter().any(|pod| self.receivers.contains_key(pod)))
        };
        budgets
            .get(&self.budget_name)
            .filter(|live| live.ours().is_some())
            .or_else(|| budgets.values().find(guards_us))
    }

    /// The budget that enforces `state`, unless there can be none.
    pub fn budget(&self, state: &State, reason: &str) -> Option<Budget> {
        let owner_uid = self.snapshot.owner_uid.filter(|_| self.foreign_budget.is_none())?;
        let is_free = |receiver: &Receiver| matches!(state, State::Zone(zone) if zone == receiver.zone);
        let pods: BTreeSet<_> =
            self.members().filter(|(_, member)| !is_free(member)).map(|(name, _)| name.clone()).collect();
        let available = self.members().filter(|(_, member)| member.condition == Condition::Available).count();
        (!pods.is_empty()).then(|| Budget {
            name: self.budget_name.clone(),
            min_available: if *state == State::Open { available.saturating_sub(1) } else { pods.len() },
            pods,
            state: state.clone(),
            reason: reason.into(),
            owner_uid: owner_uid.into(),
        })
    }

    pub fn has_in_force(&self, budget: Option<&Budget>) -> bool {
        self.snapshot.budgets.is_some() && self.live_budget().and_then(LiveBudget::ours) == budget
    }

    /// A budget that would refuse the eviction of this healthy pod.
    pub fn refusing_budget(&self, pod: &Pod) -> Option<&'a str> {
        let mut budgets = self.snapshot.budgets?.iter();
        budgets
            .find(|(_, live)| !live.allows_eviction && live.selects(&pod.labels))
            .map(|(name, _)| name.as_str())
    }
}

/// A pod can have only one budget, so rings that share a pod, or a name, go together.
fn sharing_pods<'a>(policy: &Policy, rings: &'a [Ring]) -> Vec<Vec<&'a Ring>> {
    let mut parents: Vec<_> = (0..rings.len()).collect();
    let root = |parents: &mut [usize], mut index: usize| {
        while parents[index] != index {
            parents[index] = parents[parents[index]];
            index = parents[index];
        }
        index
    };
    let (mut first_with_pod, mut first_with_name) = (HashMap::new(), HashMap::new());
    for (index, ring) in rings.iter().enumerate() {
        let pods = ring.endpoints.iter().filter_map(|endpoint| policy.addressing.pod_at(&endpoint.address));
        let namesake = *first_with_name.entry(&ring.name).or_insert(index);
        for other in pods.map(|pod| *first_with_pod.entry(pod).or_insert(index)).chain([namesake]) {
            let (ours, theirs) = (root(&mut parents, index), root(&mut parents, other));
            parents[ours.max(theirs)] = ours.min(theirs);
        }
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, ring) in rings.iter().enumerate() {
        groups.entry(root(&mut parents, index)).or_default().push(ring);
    }
    groups.into_values().collect()
}
