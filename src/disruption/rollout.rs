//! Which outdated pods to evict next.

use std::{collections::BTreeSet, time::Duration};

use super::{
    budget::State,
    group::{Group, Receiver},
    memory::{Best, GroupMemory, History, min_ready},
    state::Verdict,
};
use crate::{
    membership::{Condition, Pod, PodManagement, RemovalDelay, StatefulSet},
    time::Time,
};

/// How long an outdated pod must be down before it is replaced, if `--removal-delay` does not say.
const BLIP: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Eviction {
    pub ring: String,
    pub pod: String,
    pub uid: String,
}

#[derive(Debug, Default)]
pub struct Step {
    pub evictions: Vec<Eviction>,
    /// Pods of StatefulSets that are not paused.
    pub outdated: usize,
    pub paused: usize,
    pub hold: Option<Hold>,
    pub wake: Option<Time>,
}

/// Why no outdated pod is evicted now.
#[derive(Debug, PartialEq, Eq)]
pub enum Hold {
    /// The StatefulSet controller has not seen this one's latest spec.
    Unobserved(String),
    /// These pods must turn available first.
    Pods(Vec<String>),
    State,
    Budget(String),
}

/// A candidate of a StatefulSet whose rollouts are ours.
struct Replica<'a> {
    name: &'a str,
    set: &'a StatefulSet,
    receiver: &'a Receiver<'a>,
    history: &'a History,
    /// It is not created again, once evicted, until a lower ordinal is up.
    is_above_a_down_pod: bool,
}

impl<'a> Replica<'a> {
    /// By StatefulSet, and the highest ordinal first.
    fn all(group: &'a Group, memory: &'a GroupMemory) -> Vec<Self> {
        let mut replicas = Vec::new();
        for &set in group.sets.iter().filter(|set| set.updates.are_guarded()) {
            let (first, mut is_above_a_down_pod) = (replicas.len(), false);
            for name in set.ordinals.clone().map(|ordinal| set.pod(ordinal).to_string()) {
                let Some(((name, receiver), history)) =
                    group.receivers.get_key_value(&name).zip(memory.histories.get(&name))
                else {
                    continue;
                };
                replicas.push(Self { name, set, receiver, history, is_above_a_down_pod });
                is_above_a_down_pod |= is_ordered(set) && !history.is_ready;
            }
            replicas[first..].reverse();
        }
        replicas
    }

    fn running_pod(&self) -> Option<&'a Pod> {
        self.receiver.pod.filter(|pod| pod.condition != Condition::Terminating)
    }

    fn is_updated(&self) -> bool {
        self.running_pod().is_some_and(|pod| pod.revision == self.set.progress.update_revision)
    }

    fn is_outdated(&self) -> bool {
        self.running_pod().is_some() && !self.is_updated()
    }

    fn is_due(&self) -> bool {
        self.is_outdated() && !self.set.updates.are_paused() && !self.is_above_a_down_pod
    }

    fn proves_the_template(&self) -> bool {
        self.is_updated() && self.history.is_ready && self.history.best == Best::Available
    }

    /// It is on its way to the new template, or has it and has never turned available.
    fn is_unproven(&self) -> bool {
        match self.running_pod() {
            None => !self.is_above_a_down_pod,
            Some(_) => self.is_updated() && self.history.best < Best::Available,
        }
    }

    fn holds_healthy_pods(&self) -> bool {
        self.is_unproven()
            || (!self.is_outdated() && !self.history.is_ready && self.history.disruption.is_some())
    }

    fn eviction(&self, group: &Group) -> Option<Eviction> {
        Some(Eviction {
            ring: group.name().into(),
            pod: self.name.into(),
            uid: self.running_pod()?.uid.clone(),
        })
    }
}

fn is_ordered(set: &StatefulSet) -> bool {
    set.updates.pod_management == PodManagement::OrderedReady
}

/// Whether a healthy pod of `zone` is next, so that the zone should stay open.
pub fn continues_in(zone: &str, group: &Group, memory: &GroupMemory) -> bool {
    let replicas = Replica::all(group, memory);
    replicas.iter().any(|replica| replica.is_due() && replica.history.zone == zone)
        && !replicas.iter().any(Replica::holds_healthy_pods)
}

pub fn next_step(group: &Group, memory: &GroupMemory, verdict: &Verdict, now: Time) -> Step {
    let replicas = Replica::all(group, memory);
    let (paused, outdated): (Vec<_>, Vec<_>) = replicas
        .iter()
        .filter(|replica| replica.is_outdated())
        .partition(|replica| replica.set.updates.are_paused());
    let mut step = Step { outdated: outdated.len(), paused: paused.len(), ..Step::default() };
    if outdated.is_empty() {
        return step;
    }
    let proven = replicas
        .iter()
        .filter(|replica| replica.proves_the_template())
        .map(|replica| &replica.set.name)
        .collect();
    let plan = Plan { group, replicas: &replicas, proven, now };
    match plan.choose(verdict) {
        Ok(chosen) => step.evictions = chosen.iter().filter_map(|replica| replica.eviction(group)).collect(),
        Err(hold) => step.hold = Some(hold),
    }
    step.wake = replicas.iter().filter_map(|replica| plan.deadline(replica)).filter(|&time| time > now).min();
    step
}

struct Plan<'a> {
    group: &'a Group<'a>,
    replicas: &'a [Replica<'a>],
    /// The StatefulSets that have an available pod on their new template.
    proven: BTreeSet<&'a String>,
    now: Time,
}

impl<'a> Plan<'a> {
    fn choose(&self, verdict: &Verdict) -> Result<Vec<&'a Replica<'a>>, Hold> {
        let is_unobserved =
            |set: &&StatefulSet| !set.progress.observed || set.progress.update_revision.is_none();
        if self.group.is_frozen() {
            return Err(Hold::State);
        }
        if let Some(set) = self.replicas.iter().map(|replica| replica.set).find(is_unobserved) {
            return Err(Hold::Unobserved(set.name.clone()));
        }
        let broken = self.broken_pods();
        if !broken.is_empty() {
            return Ok(broken);
        }
        self.wait_for(Replica::holds_healthy_pods)?;
        let healthy = self.healthy_pods(&verdict.state);
        if healthy.is_empty() {
            self.wait_for(|replica| replica.is_due() && !replica.history.is_ready)?;
            return Err(Hold::State);
        }
        let refusal = healthy.iter().find_map(|replica| self.group.refusing_budget(replica.running_pod()?));
        refusal.map_or(Ok(healthy), |budget| Err(Hold::Budget(budget.into())))
    }

    fn wait_for(&self, holds: impl Fn(&Replica<'a>) -> bool) -> Result<(), Hold> {
        let pods: Vec<_> = self
            .replicas
            .iter()
            .filter(|replica| holds(replica))
            .map(|replica| replica.name.into())
            .collect();
        if pods.is_empty() { Ok(()) } else { Err(Hold::Pods(pods)) }
    }

    /// When a pod that is down may be replaced, or one that is up counts as available.
    fn deadline(&self, replica: &Replica) -> Option<Time> {
        let blip = match self.group.policy.removal_delay {
            Some(RemovalDelay::After(delay)) => delay,
            Some(RemovalDelay::Never) | None => BLIP,
        };
        let History { is_ready, since, best, .. } = *replica.history;
        match (is_ready, best) {
            (true, Best::Available) => None,
            (true, _) => Some(since + min_ready(replica.receiver)),
            (false, Best::NeverReady) => Some(self.now),
            (false, _) => Some(since + blip),
        }
    }

    /// These take no writes, so the state does not matter. An untried template still gets only one of them.
    fn broken_pods(&self) -> Vec<&'a Replica<'a>> {
        let is_broken = |replica: &&Replica| {
            replica.is_due() && !replica.history.is_ready && self.deadline(replica) <= Some(self.now)
        };
        let (proven, untried): (Vec<_>, Vec<_>) = self
            .replicas
            .iter()
            .filter(is_broken)
            .partition(|replica| self.proven.contains(&replica.set.name));
        if !proven.is_empty() || self.replicas.iter().any(Replica::is_unproven) {
            return proven;
        }
        untried.into_iter().take(1).collect()
    }

    fn healthy_pods(&self, state: &State) -> Vec<&'a Replica<'a>> {
        let mut next_of_ordered = BTreeSet::new();
        let is_in_turn = |replica: &&'a Replica| {
            let is_in_zone = !matches!(state, State::Zone(zone) if *zone != replica.history.zone);
            let is_next = replica.is_due() && replica.history.is_ready && is_in_zone;
            is_next && (!is_ordered(replica.set) || next_of_ordered.insert(&replica.set.name))
        };
        let mut pods: Vec<_> = self.replicas.iter().filter(is_in_turn).collect();
        let is_proven = |replica: &Replica| self.proven.contains(&replica.set.name);
        // Finish what has begun. The sort is stable, so the highest ordinals stay first.
        pods.sort_by_key(|replica| (!is_proven(replica), &replica.history.zone));
        let count = match state {
            State::Closed => 0,
            // Pod by pod, with the delay after each, even where quorum could spare two.
            State::Open => usize::from(
                !self
                    .replicas
                    .iter()
                    .any(|replica| replica.is_updated() && replica.history.disruption.is_some()),
            ),
            State::Zone(zone) => {
                let size = self.group.members().filter(|(_, member)| member.zone == zone).count();
                let batch = self.group.policy.max_unavailable.allowed(size);
                pods.iter().filter(|replica| is_proven(replica)).count().min(batch).max(1)
            }
        };
        pods.truncate(count);
        pods
    }
}
