//! Which pods to evict next: the outdated ones, and the retiring ones that must flush.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use super::{
    disruption::PodDisruption,
    group::Group,
    memory::GroupMemory,
    readiness::Readiness,
    scaling::{Restart, Retiring},
    traffic::{StartupCheck, TrafficCheck},
};
use crate::{
    model::{Budget, BudgetState, Candidate, Condition, Exclusion, Pod, PodManagement, StatefulSet},
    time::Time,
    words::some_of,
};

/// How long an opening is left to others. `kubectl drain` asks every 5 s.
const LEFT_TO_DRAINS: Duration = Duration::from_secs(6);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Eviction {
    pub ring: String,
    /// The name that the ring's budget has, or would have.
    pub budget: String,
    pub pod: String,
    pub uid: String,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Update,
    Flush,
}

#[derive(Debug, Default)]
pub struct RolloutStep {
    pub evictions: Vec<Eviction>,
    pub refused: Vec<String>,
    /// Pods of StatefulSets that are not paused.
    pub outdated: usize,
    pub paused: usize,
    pub to_flush: usize,
    pub hold: Option<Hold>,
    /// It will hardly go on without a person.
    pub is_held: bool,
    pub wake: Option<Time>,
}

/// Why no outdated pod is evicted now.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Hold {
    #[error("waits for Kubernetes to see the latest spec of {0}")]
    Unobserved(String),
    #[error("waits for {} to turn available", some_of(.0))]
    Pods(Vec<String>),
    #[error(
        "waits for {0}, which is drained and down, because under OrderedReady Kubernetes creates no pod above it; \
         mend that pod, or create the StatefulSet again with podManagementPolicy Parallel"
    )]
    DrainedPodBelow(String),
    #[error("waits until the next pod may stop")]
    State,
    #[error("waits until the new leader has asked whether writes arrive")]
    Survey,
    #[error("waits to try {} again, whose eviction is refused", some_of(.0))]
    Refused(Vec<String>),
    #[error("waits for the owner of its PodDisruptionBudget to exist")]
    NoBudget,
    #[error("waits for its PodDisruptionBudget to be written")]
    BudgetUnwritten,
    #[error("waits for the PodDisruptionBudget {0}")]
    Budget(String),
    #[error("lets node drains go first for a moment")]
    Drains,
}

impl RolloutStep {
    pub fn has_pods_to_evict(&self) -> bool {
        self.outdated + self.to_flush > 0
    }

    /// Why a pod that must flush is not evicted, if that needs a person.
    pub fn obstacle_for(&self, pod: &str) -> Option<String> {
        if self.refused.iter().any(|refused| refused == pod) {
            return Some(
                "its eviction is refused; remove the cause that `status` quotes under Problems".into(),
            );
        }
        match &self.hold {
            Some(hold) if self.is_held => Some(format!("the controller {hold}")),
            _ => None,
        }
    }
}

pub struct RolloutPlanner<'a> {
    group: &'a Group<'a>,
    memory: &'a GroupMemory,
    /// By StatefulSet, and the highest ordinal first.
    replicas: Vec<Replica<'a>>,
    /// The StatefulSets that have an available pod on their new template.
    proven: BTreeSet<&'a str>,
    broken_after: Duration,
    survey: StartupCheck,
    now: Time,
}

/// A candidate of a StatefulSet whose rollouts are ours, or that has retiring pods.
struct Replica<'a> {
    candidate: &'a Candidate<'a>,
    memory: &'a PodDisruption,
    /// Unless it is being deleted.
    pod: Option<&'a Pod>,
    restart: Restart,
    /// When its eviction, which keeps being refused, may be tried again.
    retry_at: Option<Time>,
    /// It is not created again, once evicted, until a lower ordinal is up.
    is_above_a_down_pod: bool,
}

impl Replica<'_> {
    fn is_ready(&self) -> bool {
        self.memory.readiness.ready_since().is_some()
    }

    fn is_available(&self, now: Time) -> bool {
        let has_stayed_ready = |since| now >= since + self.candidate.set.min_ready;
        self.memory.readiness.ready_since().is_some_and(has_stayed_ready)
            && !self.memory.is_unreachable()
            && !self.candidate.lacks_dns_name
            && self.candidate.exclusion != Some(Exclusion::NotReceive)
    }

    fn is_updated(&self) -> bool {
        self.pod.is_some_and(|pod| pod.revision == self.candidate.set.progress.update_revision)
    }

    fn is_outdated(&self) -> bool {
        let is_ours = self.candidate.set.updates.are_guarded() && self.restart != Restart::Never;
        is_ours && self.pod.is_some() && !self.is_updated()
    }

    /// Whether its health says anything about the template. Nobody waits for one that is drained or retiring.
    fn counts(&self) -> bool {
        let has_left_to_retire = self.memory.is_retiring && self.candidate.is_retiring();
        self.candidate.exclusion != Some(Exclusion::Drained) && !has_left_to_retire
    }

    fn needs_eviction(&self) -> bool {
        self.is_outdated() || self.restart == Restart::ToFlush
    }

    fn is_due(&self) -> bool {
        self.needs_eviction() && !self.candidate.set.updates.are_paused() && !self.is_above_a_down_pod
    }

    /// It has the new template or is on its way there, and is not available.
    fn is_updated_but_unavailable(&self, now: Time) -> bool {
        let is_coming = self.pod.is_none() && !self.is_above_a_down_pod;
        self.counts() && (is_coming || (self.is_updated() && !self.is_available(now)))
    }
}

impl<'a> RolloutPlanner<'a> {
    pub fn of(
        group: &'a Group,
        memory: &'a GroupMemory,
        retiring: &Retiring,
        &TrafficCheck { survey, now, .. }: &TrafficCheck,
    ) -> Self {
        let replica = |candidate: &'a Candidate| {
            Some(Replica {
                candidate,
                memory: memory.receivers.get(&candidate.name)?,
                pod: candidate.pod.filter(|pod| pod.condition != Condition::Terminating),
                restart: retiring.get(&*candidate.name).map_or(Restart::IfOutdated, |own| own.restart),
                retry_at: group.input.refusals.get(&candidate.name).copied(),
                is_above_a_down_pod: false,
            })
        };
        let candidates = group.receivers.values().filter_map(|receiver| receiver.candidate);
        let shrinking: BTreeSet<_> =
            candidates.clone().filter(|own| own.is_retiring()).map(|own| own.id.set).collect();
        let is_ours = |own: &&Candidate| own.set.updates.are_guarded() || shrinking.contains(own.id.set);
        let mut replicas: Vec<_> = candidates.filter(is_ours).filter_map(replica).collect();
        replicas.sort_by_key(|replica| (replica.candidate.id.set, Reverse(replica.candidate.id.ordinal)));
        let mut blocked = None;
        for replica in replicas.iter_mut().rev().filter(|replica| is_ordered(replica.candidate.set)) {
            let set = Some(replica.candidate.id.set);
            replica.is_above_a_down_pod = blocked == set;
            blocked = if replica.is_ready() { blocked } else { set };
        }

        let proves =
            |replica: &&Replica| replica.is_updated() && replica.is_available(now) && replica.counts();
        let proven = replicas.iter().filter(proves).map(|replica| replica.candidate.id.set).collect();
        let flushes = group.rings.iter().any(|ring| ring.flushes());
        let broken_after = group.input.cluster.policy.broken_after(flushes);
        Self { group, memory, replicas, proven, broken_after, survey, now }
    }

    /// Whether a healthy pod of `zone` is next, so that the zone should stay open.
    pub fn continues_in(&self, zone: &str) -> bool {
        let is_next =
            |replica: &Replica| replica.is_due() && replica.retry_at.is_none() && replica.memory.zone == zone;
        self.replicas.iter().any(is_next)
            && !self.replicas.iter().any(|replica| replica.is_updated_but_unavailable(self.now))
    }

    /// `budget` is what the ring's budget should be.
    pub fn next_step(&self, state: &BudgetState, budget: Option<&Budget>) -> RolloutStep {
        let (paused, outdated): (Vec<_>, Vec<_>) =
            (self.replicas.iter().filter(|replica| replica.is_outdated()))
                .partition(|replica| replica.candidate.set.updates.are_paused());
        let to_flush = self.replicas.iter().filter(|replica| replica.restart == Restart::ToFlush).count();
        let mut step = RolloutStep {
            outdated: outdated.len(),
            paused: paused.len(),
            to_flush,
            ..RolloutStep::default()
        };
        if outdated.is_empty() && to_flush == 0 {
            return step;
        }
        let eviction = |replica: &Replica| {
            let (ring, budget) = (self.group.name().into(), self.group.budget_name.clone());
            Some(Eviction {
                ring,
                budget,
                pod: replica.candidate.name.clone(),
                uid: replica.pod?.uid.clone(),
                purpose: if replica.restart == Restart::ToFlush { Purpose::Flush } else { Purpose::Update },
            })
        };
        match self.choose(state, budget) {
            Ok(chosen) => step.evictions = chosen.into_iter().filter_map(eviction).collect(),
            Err(hold) => step.hold = Some(hold),
        }
        step.refused = self.names(|replica| replica.is_due() && replica.retry_at.is_some());
        let policy = self.group.input.cluster.policy;
        // A pod may take the grace to come back, and twice the delay to be reached.
        let longest_wait = policy.disruption_grace.saturating_add(policy.reconnect_delay.saturating_mul(2));
        let is_stalled =
            self.memory.evictions_wait_since.is_some_and(|since| self.now > since + longest_wait);
        step.is_held = is_stalled
            || !step.refused.is_empty()
            || matches!(step.hold, Some(Hold::DrainedPodBelow(_) | Hold::NoBudget));
        let deadlines =
            self.replicas.iter().flat_map(|replica| [Some(self.deadline(replica)), replica.retry_at]);
        let openings = self.memory.allowing_since.values().map(|&since| since + LEFT_TO_DRAINS);
        step.wake = deadlines.flatten().chain(openings).filter(|&time| time > self.now).min();
        step
    }

    fn choose(&self, state: &BudgetState, budget: Option<&Budget>) -> Result<Vec<&Replica<'a>>, Hold> {
        let is_unobserved =
            |set: &&StatefulSet| !set.progress.observed || set.progress.update_revision.is_none();
        if self.group.is_frozen() {
            return Err(Hold::State);
        }
        if let Some(set) = self.replicas.iter().map(|replica| replica.candidate.set).find(is_unobserved) {
            return Err(Hold::Unobserved(set.name.clone()));
        }
        if self.group.owner().is_none() && !self.group.makes_way() {
            return Err(Hold::NoBudget);
        }
        if self.survey == StartupCheck::Running {
            return Err(Hold::Survey);
        }
        let mut chosen = self.broken_pods();
        if chosen.is_empty() {
            chosen = self.healthy_pods(state)?;
        }
        if self.group.input.budgets.is_none() || self.group.our_budget() != budget {
            return Err(Hold::BudgetUnwritten);
        }
        chosen
            .iter()
            .filter(|replica| replica.is_ready())
            .try_for_each(|replica| self.ask_budgets(replica))?;
        Ok(chosen)
    }

    fn names(&self, filter: impl Fn(&Replica) -> bool) -> Vec<String> {
        self.replicas
            .iter()
            .filter(|replica| filter(replica))
            .map(|replica| replica.candidate.name.clone())
            .collect()
    }

    fn wait_for(&self, holds: impl Fn(&Replica) -> bool) -> Result<(), Hold> {
        let pods = self.names(holds);
        if pods.is_empty() { Ok(()) } else { Err(Hold::Pods(pods)) }
    }

    fn to_evict(&self) -> impl Iterator<Item = &Replica<'a>> {
        self.replicas.iter().filter(|replica| replica.is_due() && replica.retry_at <= Some(self.now))
    }

    fn is_proven(&self, replica: &Replica) -> bool {
        self.proven.contains(replica.candidate.id.set)
    }

    /// When a pod that is down counts as broken, or one that is up as available.
    fn deadline(&self, replica: &Replica) -> Time {
        match replica.memory.readiness {
            Readiness::NeverReady => self.now,
            Readiness::Ready { since, .. } => since + replica.candidate.set.min_ready,
            Readiness::Unready { since, downtime } => since + self.broken_after.saturating_sub(downtime),
        }
    }

    /// These take no writes, so the state does not matter. An untried template still gets only one of them.
    fn broken_pods(&self) -> Vec<&Replica<'a>> {
        let broken = self.to_evict().filter(|replica| {
            self.memory.is_expendable(&replica.candidate.name)
                || (!replica.is_ready() && self.deadline(replica) <= self.now)
        });
        let (proven, mut untried): (Vec<_>, Vec<_>) = broken.partition(|replica| self.is_proven(replica));
        // After a revert, a pod that is older than the broken ones says nothing about what they would get.
        let created = |replica: &Replica| replica.pod.and_then(|pod| pod.created).unwrap_or(self.now);
        let last_try = self
            .replicas
            .iter()
            .filter(|replica| replica.is_updated_but_unavailable(self.now))
            .map(created)
            .max();
        untried.retain(|replica| Some(created(replica)) > last_try);
        untried.truncate(1);
        if proven.is_empty() { untried } else { proven }
    }

    fn healthy_pods(&self, state: &BudgetState) -> Result<Vec<&Replica<'a>>, Hold> {
        self.wait_for(|replica| replica.is_updated_but_unavailable(self.now))?;
        let is_in_zone =
            |replica: &Replica| !matches!(state, BudgetState::Zone(zone) if *zone != replica.memory.zone);
        let mut pods: Vec<_> =
            self.to_evict().filter(|replica| replica.is_ready() && is_in_zone(replica)).collect();
        // Finish what has begun. The sort is stable, so the highest ordinals stay first.
        pods.sort_by_key(|replica| (replica.retry_at, !self.is_proven(replica), &replica.memory.zone));
        let mut ordered_sets = BTreeSet::new();
        pods.retain(|replica| {
            !is_ordered(replica.candidate.set) || ordered_sets.insert(replica.candidate.id.set)
        });
        let is_recovering = |replica: &Replica| {
            replica.is_updated() && self.memory.disruptions.contains_key(&replica.candidate.name)
        };
        pods.truncate(match state {
            BudgetState::Closed => 0,
            // Pod by pod, with the delay after each, even where quorum could spare two.
            BudgetState::Open => usize::from(!self.replicas.iter().any(is_recovering)),
            BudgetState::Zone(zone) => {
                let size = self.group.members().filter(|member| member.zone == zone).count();
                let batch = self.group.input.cluster.policy.max_unavailable.allowed(size);
                pods.iter().take_while(|replica| self.is_proven(replica)).count().min(batch).max(1)
            }
        });
        if !pods.is_empty() {
            return Ok(pods);
        }
        if self.to_evict().next().is_none() && self.replicas.iter().any(Replica::is_due) {
            return Err(Hold::Refused(self.names(|replica| replica.is_due())));
        }
        let is_blocked =
            self.replicas.iter().any(|replica| replica.needs_eviction() && replica.is_above_a_down_pod);
        let is_drained_and_down = |replica: &&Replica| {
            is_ordered(replica.candidate.set)
                && replica.candidate.exclusion == Some(Exclusion::Drained)
                && !replica.is_ready()
        };
        if is_blocked && let Some(drained) = self.replicas.iter().find(is_drained_and_down) {
            return Err(Hold::DrainedPodBelow(drained.candidate.name.clone()));
        }
        let is_in_the_way =
            |replica: &Replica| replica.is_due() || (is_blocked && is_ordered(replica.candidate.set));
        self.wait_for(|replica| !replica.is_ready() && is_in_the_way(replica))?;
        Err(Hold::State)
    }

    /// What the budgets that select this healthy pod would say to its eviction.
    fn ask_budgets(&self, replica: &Replica) -> Result<(), Hold> {
        let labels = replica.pod.map(|pod| pod.labels.to_map()).unwrap_or_default();
        let ours = self.group.live_budget.map(|live| (self.group.budget_name.as_str(), live));
        let budgets =
            self.group.foreign_budgets.iter().map(|foreign| (foreign.name, foreign.live)).chain(ours);
        budgets.filter(|(_, live)| live.selects(&labels)).try_for_each(|(name, live)| {
            match self.memory.allowing_since.get(&live.uid) {
                None => Err(Hold::Budget(name.into())),
                Some(&since) if self.now < since + LEFT_TO_DRAINS => Err(Hold::Drains),
                Some(_) => Ok(()),
            }
        })
    }
}

fn is_ordered(set: &StatefulSet) -> bool {
    set.updates.pod_management == PodManagement::OrderedReady
}
