//! Which pods to evict next: the outdated ones, and the retiring ones that must flush.

use std::{collections::BTreeSet, time::Duration};

use super::{budget_memory::BudgetMemory, replica::Replica, sick::SickPods, templates::Templates};
use crate::{
    model::{Budget, BudgetState, Exclusion, StatefulSet},
    rules::{
        blocked::{Blocked, Why},
        group::Group,
        health::{Evidence, GroupHealth},
        scaling::{Restart, Retiring},
    },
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
    /// Only once the budget is as it should be.
    pub evictions: Vec<Eviction>,
    /// The pods among the refusals that are still to be evicted, now or later.
    pub refused: Vec<String>,
    /// Pods of StatefulSets that are not paused.
    pub outdated: usize,
    pub paused: usize,
    pub to_flush: usize,
    /// Why no pod is evicted now.
    pub blocked: Option<Blocked>,
}

impl RolloutStep {
    pub fn has_pods_to_evict(&self) -> bool {
        self.outdated + self.to_flush > 0
    }

    pub fn is_held(&self) -> bool {
        !self.refused.is_empty() || self.blocked.as_ref().is_some_and(|blocked| blocked.needs_operator)
    }

    /// Tells each retiring pod that must restart why it does not, if that needs a person.
    pub fn explain_held_flushes(&self, retiring: &mut Retiring) {
        for (&pod, progress) in
            retiring.iter_mut().filter(|(_, progress)| progress.restart == Restart::ToFlush)
        {
            let cause = match &self.blocked {
                _ if self.refused.iter().any(|refused| refused == pod) => {
                    Why::EvictionRefused(vec![pod.into()]).needs_operator()
                }
                Some(blocked) if blocked.needs_operator => blocked.clone(),
                _ => continue,
            };
            progress.blocked = Some(Why::NotEvicted(cause.into()).needs_operator());
        }
    }
}

pub struct RolloutPlanner<'a> {
    group: &'a Group<'a>,
    health: &'a GroupHealth,
    memory: &'a BudgetMemory,
    sick: &'a SickPods<'a>,
    evidence: &'a Evidence<'a>,
    /// By StatefulSet, and the highest ordinal first.
    replicas: Vec<Replica<'a>>,
    pub templates: Templates<'a>,
}

impl<'a> RolloutPlanner<'a> {
    pub fn new(
        group: &'a Group,
        health: &'a GroupHealth,
        memory: &'a BudgetMemory,
        sick: &'a SickPods,
        retiring: &Retiring,
        evidence: &'a Evidence,
    ) -> Self {
        let replicas = Replica::all(group, health, memory, retiring);
        Self {
            group,
            health,
            memory,
            sick,
            evidence,
            templates: Templates::new(group, health, &replicas, memory),
            replicas,
        }
    }

    /// Whether a healthy pod of `zone` is next, so that the zone should stay open.
    pub fn continues_in(&self, zone: &str) -> bool {
        let is_next =
            |replica: &Replica| replica.is_due() && replica.retry_at.is_none() && replica.zone() == zone;
        self.replicas.iter().any(is_next) && !self.replicas.iter().any(Replica::is_updated_but_unavailable)
    }

    /// `budget` is what the ring's budget should be.
    pub fn next_step(&self, state: &BudgetState, budget: Option<&Budget>) -> RolloutStep {
        let mut step = RolloutStep::default();
        for replica in &self.replicas {
            let is_paused = replica.candidate.set.updates.are_paused();
            step.outdated += usize::from(replica.is_outdated() && !is_paused);
            step.paused += usize::from(replica.is_outdated() && is_paused);
            step.to_flush += usize::from(replica.restart == Restart::ToFlush);
        }
        if !step.has_pods_to_evict() {
            return step;
        }
        match self.choose(state, budget) {
            Ok(chosen) => {
                step.evictions = chosen.into_iter().filter_map(|replica| self.eviction(replica)).collect()
            }
            Err(
                why @ (Why::DrainedPodBelow(_)
                | Why::NoBudgetOwner
                | Why::EvictionRefused(_)
                | Why::TemplateHarmsStorage(..)),
            ) => {
                step.blocked = Some(why.needs_operator());
            }
            Err(why) if self.has_stalled() => step.blocked = Some(why.needs_operator()),
            Err(why) => step.blocked = Some(why.waits()),
        }
        step.refused = self.names(|replica| replica.is_due() && replica.retry_at.is_some());
        step
    }

    fn has_stalled(&self) -> bool {
        let policy = self.group.input.cluster.policy;
        // A pod may take the grace to come back, and twice the delay to be reached.
        let longest_wait = policy.disruption_grace.saturating_add(policy.reconnect_delay.saturating_mul(2));
        self.memory
            .evictions_wait_since
            .is_some_and(|since| self.group.input.clock.has_reached(since + longest_wait))
    }

    fn eviction(&self, replica: &Replica) -> Option<Eviction> {
        Some(Eviction {
            ring: self.group.name().into(),
            budget: self.group.budget_name.clone(),
            pod: replica.candidate.name.clone(),
            uid: replica.pod?.uid.clone(),
            purpose: if replica.restart == Restart::ToFlush { Purpose::Flush } else { Purpose::Update },
        })
    }

    fn choose(&self, state: &BudgetState, budget: Option<&Budget>) -> Result<Vec<&Replica<'a>>, Why> {
        let is_unobserved =
            |set: &&StatefulSet| !set.progress.observed || set.progress.update_revision.is_none();
        if self.group.is_frozen() {
            return Err(Why::UnseenPods);
        }
        if let Some(set) = self.replicas.iter().map(|replica| replica.candidate.set).find(is_unobserved) {
            return Err(Why::SpecUnobserved(set.name.clone()));
        }
        if let Some(why) = &self.templates.hold {
            return Err(why.clone());
        }
        if self.group.owner().is_none() && !self.group.makes_way() {
            return Err(Why::NoBudgetOwner);
        }
        if self.health.is_surveying {
            return Err(Why::Surveying);
        }
        let mut chosen = self.broken_pods();
        if chosen.is_empty() {
            chosen = self.healthy_pods(state)?;
        }
        if self.group.input.sources.budgets.is_none() || self.group.our_budget() != budget {
            return Err(self.waits_for_budget());
        }
        for replica in chosen.iter().filter(|replica| replica.is_ready()) {
            self.ask_budgets(replica)?;
        }
        Ok(chosen)
    }

    fn waits_for_budget(&self) -> Why {
        Why::BudgetForbids(self.group.budget_name.clone())
    }

    fn names(&self, test: impl Fn(&Replica) -> bool) -> Vec<String> {
        self.replicas
            .iter()
            .filter(|replica| test(replica))
            .map(|replica| replica.candidate.name.clone())
            .collect()
    }

    fn wait_for(&self, is_in_the_way: impl Fn(&Replica) -> bool) -> Result<(), Why> {
        let pods = self.names(is_in_the_way);
        if pods.is_empty() { Ok(()) } else { Err(Why::PodsUnavailable(pods)) }
    }

    fn to_evict(&self) -> impl Iterator<Item = &Replica<'a>> {
        let clock = self.group.input.clock;
        self.replicas
            .iter()
            .filter(|replica| replica.is_due() && replica.retry_at.is_none_or(|time| clock.has_reached(time)))
    }

    /// These count as down already, so the state does not matter. An untried template still gets only one of them.
    fn broken_pods(&self) -> Vec<&Replica<'a>> {
        let input = self.group.input;
        let broken_after =
            input.cluster.policy.broken_after(self.group.rings.iter().any(|ring| ring.flushes()));
        let broken = self.to_evict().filter(|replica| {
            self.sick.evictable.contains(replica.candidate.name.as_str())
                || replica.has_been_down_for(broken_after, &input.histories.clock)
        });
        let (proven, mut untried): (Vec<_>, Vec<_>) = broken.partition(|replica| {
            // One that is Ready still answers queries, so it waits for its own zone's template.
            if replica.is_ready() { replica.is_proven } else { replica.is_proven_in_any_zone }
        });
        if !proven.is_empty() {
            return proven;
        }
        // After a revert, a pod that is older than the broken ones says nothing about what they would get.
        let created =
            |replica: &Replica| replica.pod.and_then(|pod| pod.created).unwrap_or(input.clock.now());
        let last_try =
            self.replicas.iter().filter(|replica| replica.is_updated_but_unavailable()).map(created).max();
        untried.retain(|replica| Some(created(replica)) > last_try);
        // One that finds no node would prove nothing, and hold the others for good.
        let has_ready_pod =
            |set| self.to_evict().any(|replica| replica.candidate.id.set == set && replica.is_ready());
        untried.retain(|replica| !replica.is_new_and_pending || !has_ready_pod(replica.candidate.id.set));
        untried.truncate(1);
        untried
    }

    fn healthy_pods(&self, state: &BudgetState) -> Result<Vec<&Replica<'a>>, Why> {
        self.wait_for(|replica| replica.is_updated_but_unavailable())?;
        if self.evidence.routers.are_all_down {
            return Err(Why::NoReadyRouter);
        }
        let is_in_open_zone = |replica: &Replica| match state {
            BudgetState::Zone(zone) => zone == replica.zone(),
            BudgetState::Open | BudgetState::Closed => true,
        };
        let mut pods: Vec<_> =
            self.to_evict().filter(|replica| replica.is_ready() && is_in_open_zone(replica)).collect();
        // Finish what has begun. The sort is stable, so the highest ordinals stay first.
        pods.sort_by_key(|replica| (replica.retry_at, !replica.is_proven, replica.zone()));
        let mut ordered_sets = BTreeSet::new();
        pods.retain(|replica| !replica.is_ordered() || ordered_sets.insert(replica.candidate.id.set));
        pods.truncate(self.batch_size(&pods, state));
        if pods.is_empty() { Err(self.why_none_is_next()) } else { Ok(pods) }
    }

    fn batch_size(&self, next: &[&Replica], state: &BudgetState) -> usize {
        let is_recovering =
            |replica: &Replica| replica.is_updated() && self.health.holds_others(&replica.candidate.name);
        match state {
            BudgetState::Closed => 0,
            // Pod by pod, with the delay after each, even where quorum could spare two.
            BudgetState::Open => usize::from(!self.replicas.iter().any(is_recovering)),
            BudgetState::Zone(zone) => {
                let size = self.group.members().filter(|member| member.zone == zone).count();
                let most = self.group.input.cluster.policy.max_unavailable.allowed(size);
                next.iter().take_while(|replica| replica.is_proven).count().min(most).max(1)
            }
        }
    }

    fn why_none_is_next(&self) -> Why {
        let due = self.names(|replica| replica.is_due());
        if self.to_evict().next().is_none() && !due.is_empty() {
            return Why::EvictionRefused(due);
        }
        let waits_for_lower_pod =
            self.replicas.iter().any(|replica| replica.needs_eviction() && replica.is_above_a_down_pod);
        let is_down_below =
            |replica: &Replica| waits_for_lower_pod && replica.is_ordered() && !replica.is_ready();
        let is_drained = |replica: &Replica| replica.candidate.exclusion == Some(Exclusion::Drained);
        if let Some(drained) =
            self.replicas.iter().find(|replica| is_down_below(replica) && is_drained(replica))
        {
            return Why::DrainedPodBelow(drained.candidate.name.clone());
        }
        let is_in_the_way =
            |replica: &Replica| is_down_below(replica) || (replica.is_due() && !replica.is_ready());
        self.wait_for(is_in_the_way).err().unwrap_or_else(|| self.waits_for_budget())
    }

    /// What the budgets that select this healthy pod would say to its eviction.
    fn ask_budgets(&self, replica: &Replica) -> Result<(), Why> {
        let labels = replica.pod.map(|pod| pod.labels.to_map()).unwrap_or_default();
        let ours = self.group.live_budget.map(|live| (self.group.budget_name.as_str(), live));
        let foreign = self.group.foreign_budgets.iter().map(|foreign| (foreign.name, foreign.live));
        for (name, live) in foreign.chain(ours).filter(|(_, live)| live.selects(&labels)) {
            let allowing_since = self.memory.allowing_since.get(&live.uid);
            if !allowing_since
                .is_some_and(|&since| self.group.input.clock.has_reached(since + LEFT_TO_DRAINS))
            {
                return Err(Why::BudgetForbids(name.into()));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::scaling::{RetiringProgress, RetiringStep};

    #[test]
    fn a_refused_eviction_holds_only_its_own_pod() {
        let to_flush = || RetiringProgress {
            step: RetiringStep::Flushing,
            blocked: Some(Why::NeedsRestart.waits()),
            restart: Restart::ToFlush,
            scrape: None,
        };
        let mut retiring = Retiring::from([("a-2", to_flush()), ("b-2", to_flush())]);
        RolloutStep { refused: vec!["b-2".into()], ..RolloutStep::default() }
            .explain_held_flushes(&mut retiring);
        let is_held = |pod| retiring[pod].blocked.as_ref().unwrap().needs_operator;
        assert_eq!((is_held("a-2"), is_held("b-2")), (false, true));
    }
}
