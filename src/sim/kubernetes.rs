//! The StatefulSet controller, the disruption controller, kubelets and `kubectl drain`.

use std::time::Duration;

use super::{
    checks::Evictor,
    simulation::Simulation,
    state::{MOST_ORDINALS, PodKey, PodPhase, PodTemplate, ProcessCounters, Receiver, SET_NAMES},
};
use crate::{
    core::CacheKind,
    model::{BudgetAuthor, PodManagement, UpdateStrategy},
};

const NODE_ZONES: [&str; 3] = ["east", "north", "west"];
/// For how long a pod of [`PodTemplate::CrashLoop`] is Ready, and then is not.
const CRASH_LOOP: (Duration, Duration) = (Duration::from_secs(4), Duration::from_secs(40));

impl Simulation {
    pub fn run_kubernetes(&mut self) {
        self.run_kubelets();
        if self.now < self.faults.api_fails_until {
            return;
        }
        if std::mem::replace(&mut self.api.reconciled_versions, self.api.versions) != self.api.versions {
            (0..SET_NAMES.len()).for_each(|set| self.run_stateful_set(set));
            self.count_healthy_pods();
        }
        self.run_node_drains();
    }

    fn run_kubelets(&mut self) {
        let now = self.now;
        let due = self.pods_that(|pod| match pod.phase {
            PodPhase::Ready => {
                pod.spec.template == PodTemplate::CrashLoop && pod.ready_changed + CRASH_LOOP.0 <= now
            }
            PodPhase::Starting { until } | PodPhase::Failing { until } => until <= now,
            PodPhase::Stopping { serves_until, gone_at } => serves_until.unwrap_or(gone_at) <= now,
        });
        for key in due.iter() {
            let is_drained = self.node_drains.iter().any(|drain| drain.on_node.contains(key));
            let waits_for_its_node =
                (self.faults.volumes_are_local && is_drained) || self.faults.unschedulable.contains(key);
            let pod = self.receivers.get_mut(&key).unwrap();
            match pod.phase {
                PodPhase::Ready => self.crash(key, now + CRASH_LOOP.1),
                PodPhase::Stopping { serves_until: Some(_), gone_at } => {
                    pod.phase = PodPhase::Stopping { serves_until: None, gone_at };
                    self.flush(key);
                    continue;
                }
                PodPhase::Stopping { .. } => {
                    if self.receivers.remove(&key).is_some_and(|pod| pod.spec.storage.is_ephemeral) {
                        self.replace_volume(key);
                    }
                }
                PodPhase::Starting { .. } if waits_for_its_node => continue,
                _ if pod.spec.template == PodTemplate::NeverReady => {
                    pod.phase = PodPhase::Failing { until: now + Duration::MAX }
                }
                _ => self.turn_ready(key),
            }
            self.api.changed(CacheKind::Pods);
        }
    }

    fn turn_ready(&mut self, key: PodKey) {
        let has_new_address = matches!(self.receivers[&key].phase, PodPhase::Starting { .. });
        let found_by_routers = self.setup.reconnect.clone().map(|seconds| {
            self.in_seconds(if has_new_address { seconds } else { 0..=20.min(*seconds.end()) })
        });
        let found_by_querier = self.in_seconds(5..=65);
        let pod = self.receivers.get_mut(&key).unwrap();
        pod.phase = PodPhase::Ready;
        pod.ready_changed = self.now;
        pod.found_by_routers = found_by_routers;
        pod.found_by_querier = found_by_querier;
        if pod.spec.template != PodTemplate::CrashLoop {
            self.log(format_args!("{key} is Ready"));
        }
    }

    fn run_stateful_set(&mut self, set: usize) {
        let Some(manifest) = self.api.sets[set].clone() else { return };
        let is_ordered = manifest.updates.pod_management == PodManagement::OrderedReady;
        let key = |ordinal| PodKey { set, ordinal };
        let mut all_are_ready = true;
        for key in (0..manifest.replicas.min(MOST_ORDINALS)).map(key) {
            if !self.receivers.contains_key(&key) {
                self.create_pod(key);
            }
            all_are_ready &= self.receivers[&key].is_ready();
            if is_ordered && !all_are_ready {
                return;
            }
        }
        let surplus: Vec<_> =
            self.receivers.range(key(manifest.replicas)..key(u32::MAX)).map(|(&key, _)| key).collect();
        for &key in surplus.iter().rev().take(if is_ordered { 1 } else { usize::MAX }) {
            self.stop_pod(key);
        }
        let is_outdated = |key: &PodKey| self.receivers[key].spec.template != manifest.pod.template;
        if manifest.updates.strategy == UpdateStrategy::RollingUpdate
            && all_are_ready
            && let Some(key) = (0..manifest.replicas).rev().map(key).find(is_outdated)
        {
            self.stop_pod(key);
        }
    }

    fn create_pod(&mut self, key: PodKey) {
        let pod = Receiver {
            head_begins: self.volumes.entry(key).or_default().future_sample,
            uid: self.api.changed(CacheKind::Pods) as u32,
            spec: self.api.sets[key.set].as_ref().unwrap().pod.clone(),
            zone: self
                .node_zones
                .get(&key)
                .unwrap_or(&NODE_ZONES[key.ordinal as usize / 2 % NODE_ZONES.len()]),
            created: self.now,
            phase: PodPhase::Starting {
                until: self.now + Duration::from_secs(self.rng.u64(self.setup.start.clone())),
            },
            ready_changed: self.now,
            restarts: 0,
            killed_at: None,
            is_released: false,
            is_evicted: false,
            is_deleted_by_force: false,
            series_in_log: 0,
            found_by_routers: [self.now; 2],
            found_by_querier: self.now,
            sickness: None,
            counters: ProcessCounters::default(),
        };
        self.receivers.insert(key, pod);
        self.check_new_pod(key);
    }

    pub fn stop_pod(&mut self, key: PodKey) {
        let flush_ends = self.in_seconds(self.setup.flush.clone());
        let Some(pod) = self.receivers.get_mut(&key).filter(|pod| !pod.is_stopping()) else { return };
        let pre_stop = Duration::from_secs(self.setup.pre_stop);
        let gone_at = (flush_ends + pre_stop).min(self.now + pod.spec.termination_grace);
        let is_killed = gone_at == self.now + pod.spec.termination_grace;
        let serves_until = (pod.is_ready() && !is_killed).then_some(self.now + pre_stop);
        pod.phase = PodPhase::Stopping { serves_until, gone_at };
        self.api.changed(CacheKind::Pods);
    }

    /// The error is an HTTP status.
    pub fn evict(&mut self, key: PodKey, uid: u32, evictor: Evictor) -> Result<(), u16> {
        let pod = self.receivers.get(&key).ok_or(404u16)?;
        if pod.uid != uid {
            return Err(409);
        }
        self.api.admit_eviction(key, pod)?;
        self.check_eviction(key, evictor);
        self.receivers.entry(key).and_modify(|pod| pod.is_evicted = true);
        self.stop_pod(key);
        Ok(())
    }

    fn count_healthy_pods(&mut self) {
        let is_healthy =
            |pod: &&String| self.receivers.get(&PodKey::parse(pod)).is_some_and(Receiver::is_ready);
        let mut has_changed = false;
        for live in self.api.budgets.values_mut() {
            let BudgetAuthor::Us(budget) = &live.author else { continue };
            let allows = budget.pods.iter().filter(is_healthy).count() > budget.min_available;
            has_changed |= std::mem::replace(&mut live.allows_eviction, allows) != allows;
            has_changed |= !std::mem::take(&mut live.evicted).is_empty();
        }
        if has_changed {
            self.api.changed(CacheKind::Budgets);
        }
    }

    pub fn run_node_drains(&mut self) {
        let mut drains = std::mem::take(&mut self.node_drains);
        let now = self.now;
        for drain in drains.iter_mut().filter(|drain| drain.next_try <= now) {
            drain.next_try = now + Duration::from_secs(5);
            drain.pods.retain(|&(key, uid)| {
                let result = self.evict(key, uid, Evictor::NodeDrain);
                if result.is_ok() {
                    self.log(format_args!("the node drain evicts {key}"));
                }
                matches!(result, Err(429 | 500))
            });
        }
        drains.retain(|drain| !drain.pods.is_empty());
        self.node_drains = drains;
    }
}
