//! The StatefulSet controller, the disruption controller, kubelets and `kubectl drain`.

use std::time::Duration;

use super::{
    Simulation,
    api_server::{PodTemplate, SetManifest},
    checks::Blame,
    pods::{MOST_ORDINALS, PodKey, PodSet, SET_NAMES},
    receiver::{PodPhase, ProcessCounters, Receiver},
};
use crate::{k8s::CacheKind, time::Time};

/// It asks every 5 s to evict the pods that were on the node when it began.
pub struct NodeDrain {
    pub on_node: PodSet,
    /// Those that are still to be evicted.
    pub pods: Vec<(PodKey, u32)>,
    pub next_try: Time,
}

impl Simulation {
    pub(super) fn run_kubernetes(&mut self) {
        self.run_kubelets();
        if self.now < self.faults.api_fails_until {
            return;
        }
        for set in 0..SET_NAMES.len() {
            self.run_stateful_set(set);
        }
        self.count_healthy_pods();
        self.run_node_drains();
    }

    fn run_kubelets(&mut self) {
        let now = self.now;
        let is_due = |pod: &Receiver| match pod.phase {
            PodPhase::Ready => false,
            PodPhase::Starting { until } | PodPhase::Failing { until } => until <= now,
            PodPhase::Stopping { serves_until, gone_at } => serves_until.unwrap_or(gone_at) <= now,
        };
        let due: PodSet = self.receivers.iter().filter(|(_, pod)| is_due(pod)).map(|(&key, _)| key).collect();
        for key in due.iter() {
            let pod = self.receivers.get_mut(&key).unwrap();
            match pod.phase {
                PodPhase::Stopping { serves_until: Some(_), gone_at } => {
                    pod.phase = PodPhase::Stopping { serves_until: None, gone_at };
                    self.volumes.entry(key).or_default().flush();
                    self.upload(key);
                    continue;
                }
                PodPhase::Stopping { .. } => _ = self.receivers.remove(&key),
                PodPhase::Starting { .. }
                    if self.faults.volumes_are_local
                        && self.node_drains.iter().any(|drain| drain.on_node.contains(key)) =>
                {
                    continue;
                }
                _ if pod.template == PodTemplate::NeverReady => {
                    pod.phase = PodPhase::Failing { until: now + Duration::MAX }
                }
                _ => self.turn_ready(key),
            }
            self.api.changed(CacheKind::Pods);
        }
    }

    fn turn_ready(&mut self, key: PodKey) {
        let has_new_address = matches!(self.receivers[&key].phase, PodPhase::Starting { .. });
        let longest = if has_new_address { self.setup.longest_reconnect } else { 20 };
        let found_by_routers = [(); 2].map(|()| self.in_seconds(0..=longest));
        let found_by_querier = self.in_seconds(5..=65);
        let pod = self.receivers.get_mut(&key).unwrap();
        pod.phase = PodPhase::Ready;
        pod.ready_changed = self.now;
        pod.found_by_routers = found_by_routers;
        pod.found_by_querier = found_by_querier;
        self.log(format_args!("{key} is Ready"));
    }

    fn run_stateful_set(&mut self, set: usize) {
        let Some(SetManifest { replicas, template, .. }) = self.api.sets[set] else { return };
        let key = |ordinal| PodKey { set, ordinal };
        let mut all_are_ready = true;
        for key in (0..replicas.min(MOST_ORDINALS)).map(key) {
            if !self.receivers.contains_key(&key) {
                self.create_pod(key, template);
            }
            all_are_ready &= self.receivers[&key].phase == PodPhase::Ready;
            if self.setup.is_ordered && !all_are_ready {
                return;
            }
        }
        let surplus: Vec<_> =
            self.receivers.range(key(replicas)..key(u32::MAX)).map(|(&key, _)| key).collect();
        for &key in surplus.iter().rev().take(if self.setup.is_ordered { 1 } else { usize::MAX }) {
            self.stop_pod(key, Blame::Plan);
        }
        // RollingUpdate
        if !self.setup.has_guard
            && all_are_ready
            && let Some(key) =
                (0..replicas).rev().map(key).find(|key| self.receivers[key].template != template)
        {
            self.stop_pod(key, Blame::Plan);
        }
    }

    fn create_pod(&mut self, key: PodKey, template: PodTemplate) {
        let pod = Receiver {
            uid: self.api.changed(CacheKind::Pods) as u32,
            template,
            created: self.now,
            phase: PodPhase::Starting { until: self.in_seconds(5..=40) },
            ready_changed: self.now,
            restarts: 0,
            killed_at: None,
            is_released: false,
            found_by_routers: [self.now; 2],
            found_by_querier: self.now,
            sickness: None,
            head_begins: self.volumes.entry(key).or_default().future_sample,
            counters: ProcessCounters::default(),
        };
        self.receivers.insert(key, pod);
        if template == PodTemplate::MovesData {
            self.check_moved_data(key);
        } else if !matches!(template, PodTemplate::Good(_)) {
            self.blame_template(key);
        }
    }

    pub(super) fn stop_pod(&mut self, key: PodKey, blame: Blame) {
        let flush_ends = self.in_seconds(1..=10);
        let Some(pod) = self.receivers.get_mut(&key).filter(|pod| !pod.is_stopping()) else { return };
        let pre_stop = Duration::from_secs(self.setup.pre_stop_seconds);
        let serves_until = (pod.phase == PodPhase::Ready).then_some(self.now + pre_stop);
        pod.phase = PodPhase::Stopping { serves_until, gone_at: flush_ends + pre_stop };
        self.api.changed(CacheKind::Pods);
        self.begin_outage(key, blame);
    }

    /// The error is an HTTP status.
    pub(super) fn evict(&mut self, key: PodKey, uid: u32, blame: Blame) -> Result<(), u16> {
        let pod = self.receivers.get(&key).ok_or(404u16)?;
        if pod.uid != uid {
            return Err(409);
        }
        self.api.admit_eviction(key, pod.phase == PodPhase::Ready)?;
        self.api.changed(CacheKind::Budgets);
        self.stop_pod(key, blame);
        Ok(())
    }

    fn count_healthy_pods(&mut self) {
        if self.api.versions_at_last_count == self.api.versions {
            return;
        }
        let is_healthy = |pod: &&String| {
            self.receivers.get(&PodKey::parse(pod)).is_some_and(|pod| pod.phase == PodPhase::Ready)
        };
        let mut has_changed = false;
        for live in self.api.budgets.values_mut() {
            let budget = live.ours().unwrap();
            let allows = budget.pods.iter().filter(is_healthy).count() > budget.min_available;
            has_changed |= std::mem::replace(&mut live.allows_eviction, allows) != allows;
        }
        if has_changed {
            self.api.changed(CacheKind::Budgets);
        }
        self.api.versions_at_last_count = self.api.versions;
    }

    fn run_node_drains(&mut self) {
        // A budget stays as it is while the controller cannot act.
        let blame = if self.now < self.faults.guard_is_away_until { Blame::Fault } else { Blame::Plan };
        let mut drains = std::mem::take(&mut self.node_drains);
        let now = self.now;
        for drain in drains.iter_mut().filter(|drain| drain.next_try <= now) {
            drain.next_try = self.now + Duration::from_secs(5);
            drain.pods.retain(|&(key, uid)| {
                let result = self.evict(key, uid, blame);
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
