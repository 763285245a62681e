//! The rings, sorted into groups that share no pod. Nearly always a group is one ring.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use super::health::Scrapes;
use crate::{
    model::{
        Budget, BudgetAuthor, BudgetNaming, BudgetOwner, Budgets, Candidate, ClusterInput, Condition,
        Exclusion, LiveBudget, Pod, PodId, RingInput, StatefulSet, Warning,
    },
    rules::history::{PodChanges, PodHistories, PodHistory},
    thanos::{Digests, Routers},
    time::{Clock, Time},
};

/// The pods whose eviction keeps being refused, and when each may be tried again.
pub type Refusals = BTreeMap<String, Time>;

pub struct GuardInput<'a> {
    pub cluster: &'a ClusterInput<'a>,
    pub histories: &'a PodHistories,
    pub routers: &'a Routers,
    /// The members that still serve, and that would leave their ring if the guard let them.
    pub due_to_leave: &'a BTreeSet<&'a str>,
    pub sources: GuardSources<'a>,
    pub clock: &'a Clock,
}

/// What only the guard reads.
pub struct GuardSources<'a> {
    /// All in the namespace, unless they cannot be seen.
    pub budgets: Option<&'a Budgets>,
    pub naming: &'a BudgetNaming,
    pub owner_name: &'a str,
    pub owner_uid: Option<&'a str>,
    pub refusals: &'a Refusals,
    /// Only the leader has any.
    pub scrapes: Option<&'a Scrapes>,
    /// Of the file in the generated ConfigMap.
    pub digests: Option<Digests>,
}

pub struct Group<'a> {
    pub input: &'a GuardInput<'a>,
    /// Never empty.
    pub rings: Vec<&'a RingInput<'a>>,
    /// Members, candidates, and pods that are being scaled away. By name.
    pub pods: BTreeMap<&'a str, GuardedPod<'a>>,
    pub budget_name: String,
    /// Ours on these pods. After a ring's renaming, it still has the old name.
    pub live_budget: Option<&'a LiveBudget>,
    pub foreign_budgets: Vec<ForeignBudget<'a>>,
}

#[derive(Default)]
pub struct GuardedPod<'a> {
    pub pod: Option<&'a Pod>,
    pub condition: Condition,
    pub history: Option<&'a PodHistory>,
    pub zone: &'a str,
    pub is_member: bool,
    /// It has left its ring for good, but queries still need it.
    pub is_retiring: bool,
    pub candidate: Option<&'a Candidate<'a>>,
}

/// Someone else's budget, and the first member that it selects.
pub struct ForeignBudget<'a> {
    pub name: &'a str,
    pub live: &'a LiveBudget,
    pub member: &'a str,
}

impl<'a> GuardInput<'a> {
    /// A ring that waits for its pods has no budget yet, but may need a rollout or a scale-up to get them.
    pub fn rings(&self) -> impl Iterator<Item = &'a RingInput<'a>> + use<'a> {
        let waiting = self.cluster.rings.iter().filter(|ring| ring.published.is_none());
        self.cluster.published_rings().chain(waiting).chain(&self.cluster.removed_rings)
    }

    /// Why no budget can be made.
    pub fn obstacle(&self) -> Option<Warning> {
        if self.does_without_pods() {
            return Some(Warning::GuardWithoutPods);
        }
        self.sources.owner_uid.is_none().then(|| Warning::NoBudgetOwner(self.sources.owner_name.into()))
    }

    fn does_without_pods(&self) -> bool {
        self.cluster.snapshot.does_without_pods(self.cluster.policy)
    }
}

impl<'a> Group<'a> {
    pub fn all(input: &'a GuardInput) -> Vec<Self> {
        let (mut ours_by_pod, mut others) = (HashMap::new(), Vec::new());
        for (name, live) in input.sources.budgets.into_iter().flatten() {
            match live.ours() {
                Some(budget) => ours_by_pod.extend(budget.pods.iter().map(|pod| (pod.as_str(), live))),
                None => others.push((name.as_str(), live)),
            }
        }
        let group = |rings: Vec<&'a RingInput>| {
            let (budget_name, pods) =
                (input.sources.naming.name(rings[0].name), guarded_pods(&rings, input.histories));
            let namesake = input.sources.budgets.and_then(|budgets| budgets.get(&budget_name));
            let live_budget = (namesake.filter(|live| live.ours().is_some()))
                .or_else(|| pods.keys().find_map(|pod| ours_by_pod.get(pod).copied()));
            let foreign_budgets = foreign_budgets(&pods, &others, &budget_name);
            Self { input, rings, pods, budget_name, live_budget, foreign_budgets }
        };
        if input.does_without_pods() {
            return Vec::new();
        }
        sharing_pods(input.rings().collect())
            .into_iter()
            .map(group)
            .filter(|group| !group.pods.is_empty())
            .collect()
    }

    pub fn name(&self) -> &'a str {
        self.rings[0].name
    }

    pub fn sets(&self) -> BTreeMap<&'a str, &'a StatefulSet> {
        self.rings.iter().flat_map(|ring| ring.sets.iter()).map(|&set| (set.name.as_str(), set)).collect()
    }

    /// One that has been deleted without its pods. Endpoints that the base lists by hand never had one.
    pub fn gone_set(&self) -> Option<&'a str> {
        let rings = self.rings.iter().filter(|ring| ring.is_stand_in || ring.base.endpoints.is_empty());
        let snapshot = self.input.cluster.snapshot;
        let is_running =
            |name: &&str| snapshot.pod(name).is_some_and(|pod| pod.condition != Condition::Terminating);
        let running = rings.flat_map(|ring| ring.orphans()).filter(is_running);
        running.filter_map(PodId::named).map(|pod| pod.set).find(|set| !snapshot.sets.contains_key(*set))
    }

    /// Of a pod that has left its ring: until when queries may need its samples.
    pub fn queried_until(&self, pod: &str) -> Option<Time> {
        Some(self.input.cluster.snapshot.published.record.pod(pod).queried.as_ref()?.until)
    }

    pub fn members(&self) -> impl Iterator<Item = &GuardedPod<'a>> {
        self.pods.values().filter(|receiver| receiver.is_member)
    }

    pub fn is_frozen(&self) -> bool {
        self.input.cluster.is_frozen()
    }

    /// A member of a shuffle-sharded ring may rightly get no writes.
    pub fn is_sharded(&self) -> bool {
        self.rings.iter().any(|ring| ring.published.is_some_and(|ring| ring.active_sharding().is_some()))
    }

    pub fn uses_hashmod(&self) -> bool {
        self.rings
            .iter()
            .any(|ring| ring.published.is_some_and(|ring| self.input.routers.use_hashmod_for(ring)))
    }

    pub fn our_budget(&self) -> Option<&'a Budget> {
        self.live_budget?.ours()
    }

    /// Kubernetes cannot evict a pod that has two budgets.
    pub fn makes_way(&self) -> bool {
        // Of two controllers that made a budget at the same moment, only one must give way.
        let gives_way = |foreign: &ForeignBudget| {
            matches!(foreign.live.author, BudgetAuthor::Peer(_))
                && foreign.name > self.budget_name.as_str()
                && self.live_budget.is_some()
        };
        !self.foreign_budgets.iter().all(gives_way)
    }

    /// A slip in `--budget-owner` leaves a budget with the owner that it has.
    pub fn owner(&self) -> Option<BudgetOwner> {
        let name = self.input.sources.owner_name;
        let named =
            self.input.sources.owner_uid.map(|uid| BudgetOwner { name: name.into(), uid: uid.into() });
        named.or_else(|| {
            Some(self.our_budget()?.owner.clone()).filter(|owner| !owner.uid.is_empty() && owner.name != name)
        })
    }

    /// The labels that the selectors of all its StatefulSets have, unless a pod lacks them, as an orphan can.
    pub fn shared_labels(&self) -> BTreeMap<String, String> {
        let sets = self.sets();
        let mut labels = sets.values().next().map(|set| set.match_labels.clone()).unwrap_or_default();
        labels.retain(|key, value| {
            let mut pods = self.pods.values().filter_map(|receiver| receiver.pod);
            sets.values().all(|set| set.match_labels.get(key) == Some(value))
                && pods.all(|pod| pod.labels.iter().any(|label| label == (key, value)))
        });
        labels
    }
}

impl GuardedPod<'_> {
    pub fn ready_since(&self) -> Option<Time> {
        if self.condition == Condition::Available { self.history?.ready_since() } else { None }
    }

    pub fn is_wanted(&self) -> bool {
        self.candidate.is_some_and(Candidate::is_wanted)
    }

    pub fn is_released(&self) -> bool {
        self.pod.is_some_and(|pod| pod.is_released)
    }

    pub fn changes(&self) -> PodChanges {
        self.history.map(|history| history.changes).unwrap_or_default()
    }

    pub fn min_ready(&self) -> Duration {
        self.candidate.map_or(Duration::ZERO, |candidate| candidate.set.min_ready)
    }
}

fn guarded_pods<'a>(
    rings: &[&'a RingInput<'a>],
    histories: &'a PodHistories,
) -> BTreeMap<&'a str, GuardedPod<'a>> {
    let pod = |name: &str| rings[0].snapshot.pod(name);
    let members = || rings.iter().flat_map(|ring| ring.members().iter().map(move |member| (ring, member)));
    let mut pods = BTreeMap::new();
    for (ring, member) in members() {
        let Some(name) = ring.pod_name_at(member) else { continue };
        let (condition, zone) = (ring.condition(member), member.az.as_str());
        pods.entry(name).or_insert(GuardedPod {
            pod: pod(name),
            condition,
            zone,
            is_member: true,
            ..GuardedPod::default()
        });
    }

    let has_zones = members().any(|(_, member)| !member.az.is_empty());
    let outsider = |set: &'a str, pod: Option<&'a Pod>, zone: Option<&'a str>| GuardedPod {
        pod,
        condition: pod.map_or(Condition::Missing, |pod| pod.condition),
        zone: if has_zones { zone.unwrap_or(set) } else { "" },
        ..GuardedPod::default()
    };
    for candidate in rings.iter().flat_map(|ring| &ring.candidates) {
        let receiver = pods.entry(candidate.name.as_str());
        let receiver =
            receiver.or_insert_with(|| outsider(candidate.id.set, candidate.pod, candidate.own_zone));
        receiver.candidate = Some(candidate);
        receiver.is_retiring = !receiver.is_member
            && matches!(candidate.exclusion, Some(Exclusion::Retiring | Exclusion::RingRemoved));
    }
    let zone = |name| pod(name).and_then(|pod| pod.zone.as_deref());
    for name in rings.iter().flat_map(|ring| ring.orphans()) {
        let set = PodId::named(name).map_or(name, |pod| pod.set);
        pods.entry(name)
            .or_insert_with(|| GuardedPod { is_retiring: true, ..outsider(set, pod(name), zone(name)) });
    }
    for (name, set) in rings.iter().flat_map(|ring| ring.surplus()) {
        pods.entry(name).or_insert_with(|| outsider(&set.name, pod(name), zone(name)));
    }
    for (name, pod) in &mut pods {
        pod.history = histories.get(name);
    }
    pods
}

/// Those of `others` that select a member or a retiring pod, or have taken the name of ours.
fn foreign_budgets<'a>(
    pods: &BTreeMap<&'a str, GuardedPod>,
    others: &[(&'a str, &'a LiveBudget)],
    our_name: &str,
) -> Vec<ForeignBudget<'a>> {
    let members: Vec<_> = (pods
        .iter()
        .filter(|(_, receiver)| (receiver.is_member || receiver.is_retiring) && !others.is_empty()))
    .filter_map(|(&name, member)| Some((name, member.pod?.labels.to_map())))
    .collect();
    let foreign = |&(name, live): &(&'a str, &'a LiveBudget)| {
        let &(member, _) = members.iter().find(|(_, labels)| name == our_name || live.selects(labels))?;
        Some(ForeignBudget { name, live, member })
    };
    others.iter().filter_map(foreign).collect()
}

/// A pod can have only one budget, so rings that share a pod, or a name, go together.
fn sharing_pods<'a>(rings: Vec<&'a RingInput<'a>>) -> Vec<Vec<&'a RingInput<'a>>> {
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
        let mut pods: Vec<_> = ring.members().iter().filter_map(|member| ring.pod_name_at(member)).collect();
        if ring.is_removed() {
            pods.extend(ring.candidates.iter().map(|candidate| candidate.name.as_str()));
        }
        let namesake = *first_with_name.entry(ring.name).or_insert(index);
        for other in pods.into_iter().map(|pod| *first_with_pod.entry(pod).or_insert(index)).chain([namesake])
        {
            let ours = root(&mut parents, index);
            let theirs = root(&mut parents, other);
            parents[ours.max(theirs)] = ours.min(theirs);
        }
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, ring) in rings.into_iter().enumerate() {
        groups.entry(root(&mut parents, index)).or_default().push(ring);
    }
    groups.into_values().collect()
}
