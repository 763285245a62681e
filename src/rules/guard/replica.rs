//! One pod as a rollout sees it.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use super::{budget_memory::BudgetMemory, sick::is_out_as_too_slow};
use crate::{
    model::{Candidate, Condition, Exclusion, Pod, PodManagement},
    rules::{
        clock::PausableClock,
        group::{Group, GuardedPod},
        health::{GroupHealth, PodDisruption},
        history::Readiness,
        scaling::{Restart, Retiring},
    },
    time::Time,
};

/// A candidate of a StatefulSet whose rollouts are ours, or that has retiring pods.
pub struct Replica<'a> {
    pub candidate: &'a Candidate<'a>,
    /// Unless it is being deleted.
    pub pod: Option<&'a Pod>,
    pub restart: Restart,
    /// When its eviction, which keeps being refused, may be tried again.
    pub retry_at: Option<Time>,
    /// It is not created again, once evicted, until a lower ordinal is up.
    pub is_above_a_down_pod: bool,
    /// It has been Ready for `minReadySeconds`, and is not sick.
    pub is_available: bool,
    /// Its StatefulSet has an available pod on the newest template.
    pub is_proven: bool,
    /// That, or another StatefulSet of this rollout has one.
    pub is_proven_in_any_zone: bool,
    /// It is Pending, and is not known to have been a member. So it has no samples, and gets no writes.
    pub is_new_and_pending: bool,
    guarded: &'a GuardedPod<'a>,
    disruption: &'a PodDisruption,
}

impl<'a> Replica<'a> {
    /// By StatefulSet, and the highest ordinal first.
    pub fn all(
        group: &'a Group,
        health: &'a GroupHealth,
        memory: &BudgetMemory,
        retiring: &Retiring,
    ) -> Vec<Self> {
        let candidates = group.pods.values().filter_map(|pod| pod.candidate);
        let shrinking: BTreeSet<_> = candidates
            .filter(|candidate| candidate.is_retiring())
            .map(|candidate| candidate.id.set)
            .collect();
        let mut replicas = Vec::new();
        for (&name, guarded) in &group.pods {
            let (Some(candidate), Some(disruption)) = (guarded.candidate, health.pods.get(name)) else {
                continue;
            };
            if !candidate.set.updates.are_guarded() && !shrinking.contains(candidate.id.set) {
                continue;
            }
            let has_stayed_ready = |since| group.input.clock.has_reached(since + candidate.set.min_ready);
            let record = group.input.cluster.snapshot.published.record.pod(name);
            replicas.push(Self {
                candidate,
                pod: candidate.pod.filter(|pod| pod.condition != Condition::Terminating),
                restart: retiring.get(name).map_or(Restart::IfOutdated, |progress| progress.restart),
                retry_at: group.input.sources.refusals.get(name).copied(),
                is_above_a_down_pod: false,
                is_available: guarded.ready_since().is_some_and(has_stayed_ready)
                    && !health.is_sick(name)
                    && !is_out_as_too_slow(name, group)
                    && !candidate.lacks_dns_name
                    && candidate.exclusion != Some(Exclusion::NotReceive),
                is_proven: false,
                is_proven_in_any_zone: false,
                is_new_and_pending: guarded.condition == Condition::NotRunning
                    && !disruption.is_needed()
                    && record.out_of.is_none()
                    && record.volume.oldest_sample.is_none(),
                guarded,
                disruption,
            });
        }
        replicas.sort_by_key(|replica| (replica.candidate.id.set, Reverse(replica.candidate.id.ordinal)));

        let mut set_with_a_down_pod = None;
        for replica in replicas.iter_mut().rev().filter(|replica| replica.is_ordered()) {
            let set = Some(replica.candidate.id.set);
            replica.is_above_a_down_pod = set_with_a_down_pod == set;
            if !replica.is_ready() {
                set_with_a_down_pod = set;
            }
        }

        let proving = replicas
            .iter()
            .filter(|replica| replica.is_updated() && replica.is_available && replica.tests_template());
        let proven: BTreeSet<_> = proving.map(|replica| replica.candidate.id.set).collect();
        let is_rollout_proven = proven.iter().any(|&set| memory.rolling_sets.contains(set));
        for replica in &mut replicas {
            replica.is_proven = proven.contains(replica.candidate.id.set);
            replica.is_proven_in_any_zone = replica.is_proven || is_rollout_proven;
        }
        replicas
    }

    pub fn zone(&self) -> &'a str {
        &self.disruption.zone
    }

    pub fn is_ready(&self) -> bool {
        self.guarded.ready_since().is_some()
    }

    pub fn is_ordered(&self) -> bool {
        self.candidate.set.updates.pod_management == PodManagement::OrderedReady
    }

    pub fn is_updated(&self) -> bool {
        self.pod.is_some_and(|pod| self.candidate.set.has_updated(pod))
    }

    pub fn is_outdated(&self) -> bool {
        let is_ours = self.candidate.set.updates.are_guarded() && self.restart != Restart::Never;
        is_ours && self.pod.is_some() && !self.is_updated()
    }

    /// Whether its health says anything about the template. Nobody waits for one that is drained or retiring.
    pub fn tests_template(&self) -> bool {
        let has_left_to_retire = self.disruption.serves_only_queries && self.candidate.is_retiring();
        self.candidate.exclusion != Some(Exclusion::Drained) && !has_left_to_retire
    }

    pub fn needs_eviction(&self) -> bool {
        self.is_outdated() || self.restart == Restart::ToFlush
    }

    pub fn is_due(&self) -> bool {
        self.needs_eviction() && !self.candidate.set.updates.are_paused() && !self.is_above_a_down_pod
    }

    /// One that is on its way to the new template counts too.
    pub fn is_updated_but_unavailable(&self) -> bool {
        let is_coming = self.pod.is_none() && !self.is_above_a_down_pod;
        let only_lacks_a_node = self.is_new_and_pending && self.is_proven_in_any_zone;
        self.tests_template()
            && !only_lacks_a_node
            && (is_coming || (self.is_updated() && !self.is_available))
    }

    /// One that was never Ready has been down for long enough.
    pub fn has_been_down_for(&self, delay: Duration, clock: &PausableClock) -> bool {
        let Some(history) = self.guarded.history else { return false };
        history.readiness == Readiness::NeverReady
            || history.downtime_reaches(delay).is_some_and(|time| clock.has_reached(time))
    }
}
