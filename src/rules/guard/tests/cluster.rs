//! Adds the executor, budgets, the StatefulSet controller and kubelets to the world of the membership tests.

use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};

use kube::core::{Expression, Selector};

pub use super::traffic::NEVER;
use super::{
    disks::Disks,
    traffic::{Router, Traffic, digests},
};
use crate::{
    daemon::{GuardAnswer, GuardCall, GuardCalls, GuardReads},
    k8s::ApiError,
    model::{Forwarding, Labels, Pod, PodId, Reader, ReplicasRequest, UpdateStrategy, *},
    rules::{
        GuardSources,
        guard::*,
        health::{ScrapeRequest, Scrapes},
        membership::World,
    },
    thanos::{DataDir, Detail, Metrics, Shipping, StorageSpec},
    time::{Clock, Time},
};
pub use crate::{
    model::{Condition, Freshness, PodManagement, RolloutRequest},
    rules::membership::tests::world::Condition::*,
};

pub const ZONED: &str = "--allow-only-ready-replicas --replication-factor=3 --use-az-aware-hashring";
pub const FLAT: &str = "--allow-only-ready-replicas --replication-factor=3";
pub const THREE_ZONES: [(&str, u32); 3] = [("a", 2), ("b", 2), ("c", 2)];
/// The seconds that a pod takes to stop, and then to turn Ready.
pub const STOP: u64 = 30;
pub const START: u64 = 20;
/// For how long a pod of the revision "crash" is Ready, and then is not.
const CRASH_LOOP: (u64, u64) = (5, 20);

pub struct GuardedWorld {
    pub world: World,
    pub budgets: Budgets,
    pub owner_name: &'static str,
    pub owner: Option<&'static str>,
    /// The API server refuses calls for objects whose names begin with one of these.
    pub refused: Vec<String>,
    pub executor: GuardCalls,
    pub pod_reads: usize,
    /// Of new pods. One that takes all of it to stop has flushed nothing.
    pub termination_grace: Duration,
    pub traffic: Traffic,
    pub disks: Disks,
    scrapes: Scrapes,
    pub decision: GuardDecision,
    /// Every state of the first ring, and every eviction by the controller, with its second.
    pub states: Vec<(u64, String)>,
    pub evictions: Vec<(u64, String)>,
    /// Every write of `spec.replicas`, as in `a=2`.
    pub scales: Vec<(u64, String)>,
    /// When the kubelet next moves each pod on.
    timers: BTreeMap<String, Time>,
    began: Time,
    pods_read_at: Time,
    wake: Option<Time>,
}

impl GuardedWorld {
    pub fn new(flags: &str, sets: &[(&str, u32)]) -> Self {
        Self::around(World::new(&format!("--manage-disruptions {flags}"), sets))
    }

    /// The last of `sets` fills a second ring, "other".
    pub fn with_two_rings(flags: &str, sets: &[(&str, u32)]) -> Self {
        let base = r#"[{"hashring":"main","tenants":["t"]},{"hashring":"other"}]"#;
        let mut world = World::unstarted(&format!("--manage-disruptions {flags}"), base, sets);
        world.sets.get_mut(sets.last().unwrap().0).unwrap().ring = Some("other".into());
        world.now = world.now + Duration::from_hours(1);
        world.pass().writes = 0;
        Self::around(world)
    }

    fn around(mut world: World) -> Self {
        // Most of these have no routers, and are not about files.
        world.policy.file_delay = world.policy.reconnect_delay;
        for set in world.sets.values_mut() {
            (set.updates.strategy, set.updates.request) =
                (UpdateStrategy::OnDelete, Some(RolloutRequest::Managed));
            set.updates.pod_management = PodManagement::Parallel;
            set.storage = StorageSpec {
                data_dir: Some(DataDir(0)),
                shipping: Shipping::ToBucket,
                block_duration: Duration::from_hours(2),
                ..StorageSpec::default()
            };
            (set.progress.observed, set.progress.update_revision) = (true, Some("1".into()));
        }
        let mut cluster = Self {
            began: world.now,
            world,
            budgets: Budgets::new(),
            owner_name: "base",
            owner: Some("uid"),
            refused: Vec::new(),
            executor: GuardCalls::default(),
            pod_reads: 0,
            termination_grace: Duration::from_mins(15),
            traffic: Traffic::default(),
            disks: Disks::default(),
            scales: Vec::new(),
            scrapes: Scrapes::new(Time::EPOCH),
            pods_read_at: Time::EPOCH,
            wake: None,
            decision: GuardDecision::default(),
            states: Vec::new(),
            evictions: Vec::new(),
            timers: BTreeMap::new(),
        };
        cluster.world.pods.clone().keys().for_each(|pod| cluster.stamp(pod));
        cluster.pass().wait(10);
        cluster.began = cluster.world.now;
        cluster
    }

    pub fn pass(&mut self) -> &mut Self {
        for _ in 0..30 {
            self.run_stateful_sets();
            self.count_healthy_pods();
            let sources = GuardSources {
                budgets: Some(&self.budgets),
                naming: &BudgetNaming::new("generated"),
                owner_name: self.owner_name,
                owner_uid: self.owner,
                scrapes: Some(&self.scrapes),
                digests: Some(digests(&self.world)),
                refusals: &self.executor.refusals(),
            };
            let decisions = self.world.decide_with(Some(sources));
            self.decision = decisions.guard.unwrap();
            let (now, clock) = (self.world.now, Clock::at(self.world.now));
            if self.world.publish(decisions.membership) {
                continue;
            }
            if let Some(state) = self.decision.reports.first().map(|report| report.state.to_string())
                && self.states.last().is_none_or(|(_, last)| *last != state)
            {
                self.states.push((self.second(), state));
            }
            let reads =
                GuardReads { budgets: &self.budgets, budgets_read_at: now, pods_read_at: self.pods_read_at };
            let orders = self.executor.step(&self.decision, &reads, &clock);
            let sources = self.scrapes.start(&self.decision.scrapes, &self.world.policy, &clock);
            self.wake = clock.wake();
            for ScrapeRequest { target, detail, .. } in &sources {
                let mut answer = self
                    .traffic
                    .answer(target, &self.world)
                    .map(|counters| Metrics { counters, ..Metrics::default() });
                if let (Ok(metrics), Detail::Tenants) = (&mut answer, detail) {
                    let (appended, storage) = self.disks.answer(&target.pod, &self.world.pods[&target.pod]);
                    (metrics.counters.appended, metrics.storage) = (appended, Some(storage));
                }
                self.scrapes.finish(target, answer, None, now);
            }
            if orders.read_pods_since.is_some() {
                (self.pods_read_at, self.pod_reads) = (now, self.pod_reads + 1);
            } else if orders.calls.is_empty() && sources.is_empty() {
                return self;
            }
            for call in orders.calls {
                let answer = self.call(&call);
                self.executor.answered(&call, &answer, now);
            }
        }
        panic!("the controller keeps acting while nothing happens");
    }

    /// Makes passes only when the controller asks for one or a pod changes.
    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        let end = self.world.now + Duration::from_secs(seconds);
        loop {
            let wakes = [self.wake, self.world.wake];
            let Some(next) = wakes
                .into_iter()
                .flatten()
                .chain(self.timers.values().copied())
                .min()
                .filter(|&next| next <= end)
            else {
                break;
            };
            assert!(next > self.world.now);
            self.run_until(next);
            for (pod, _) in self.timers.extract_if(.., |_, time| *time == next).collect::<Vec<_>>() {
                match &self.world.pods[&pod] {
                    stopping if stopping.condition == Terminating => self.world.put(&pod, Missing),
                    starting if starting.revision.as_deref() == Some("bad") => self.world.put(&pod, Unready),
                    crashing if crashing.revision.as_deref() == Some("crash") => {
                        let (to, seconds) = if crashing.condition == Available {
                            (Unready, CRASH_LOOP.1)
                        } else {
                            (Available, CRASH_LOOP.0)
                        };
                        self.world.put(&pod, to);
                        self.timers.insert(pod, next + Duration::from_secs(seconds));
                    }
                    _ => self.world.put(&pod, Available),
                }
            }
            self.pass();
        }
        self.run_until(end);
        let actions = (self.states.len(), self.evictions.len(), self.scales.len());
        self.pass();
        assert_eq!(
            (self.states.len(), self.evictions.len(), self.scales.len()),
            actions,
            "something came due without a wake-up"
        );
        self
    }

    fn run_until(&mut self, time: Time) {
        self.traffic.flow_until(time, &self.world);
        self.disks.run_until(time, &self.world);
        self.world.now = time;
    }

    /// Sets the replicas annotation of each of `sets`, or removes it.
    pub fn request(&mut self, sets: &str, annotation: Option<&str>) -> &mut Self {
        for set in sets.split_whitespace() {
            self.world.sets.get_mut(set).unwrap().replicas_request = annotation.map(ReplicasRequest::parse);
        }
        self.pass()
    }

    /// As someone other than the controller would.
    pub fn scale(&mut self, set: &str, replicas: u32) -> &mut Self {
        self.world.sets.get_mut(set).unwrap().ordinals.end = replicas;
        self.pass()
    }

    pub fn restart(&mut self) -> &mut Self {
        self.executor = GuardCalls::default();
        self.scrapes = Scrapes::new(self.world.now);
        self.world.forget();
        self.pass()
    }

    /// Starts a router for each of `lags`, with the flags that the controller was given.
    pub fn routers(&mut self, lags: &[u64]) -> &mut Self {
        for (index, &lag) in lags.iter().enumerate() {
            let (name, usual) = (format!("router-x{index}"), Duration::from_secs(5));
            let reader = Reader {
                workload: "router".into(),
                flags: self.world.policy.routers,
                has_generated_file: true,
                http_port: Some(10_902),
                forwarding: Forwarding::Grpc { timeout: usual, backoff: usual },
                ..Reader::default()
            };
            let ip = Some(Ipv4Addr::new(10, 0, 0, index as u8).into());
            let pod = Pod {
                uid: name.clone(),
                condition: Available,
                readers: [reader].into(),
                ip,
                ..Pod::default()
            };
            self.world.pods.insert(name.clone(), pod.into());
            self.traffic.routers.insert(name, Router { lag, started: self.world.now, has_old_file: false });
        }
        self.pass()
    }

    /// The first ring's disrupted pods, as in `a-0:down a-1:reconnecting`.
    pub fn causes(&self) -> String {
        let pods = self.decision.reports[0].disrupted.iter();
        pods.map(|pod| format!("{}:{}", pod.name, pod.disruption.cause)).collect::<Vec<_>>().join(" ")
    }

    pub fn waits_because(&self) -> &str {
        &self.decision.reports[0].disrupted[0].disruption.waits_because
    }

    pub fn turn(&mut self, pods: &str, condition: Condition) -> &mut Self {
        pods.split_whitespace().for_each(|pod| self.world.put(pod, condition));
        self.pass()
    }

    /// Pods of the revision "bad" never turn Ready, and those of "crash" never stay so.
    pub fn release(&mut self, revision: &str) -> &mut Self {
        self.world.sets.values_mut().for_each(|set| set.progress.update_revision = Some(revision.into()));
        self.pass()
    }

    /// What the Eviction API would say.
    pub fn admits(&self, pod: &str) -> bool {
        let pod = &self.world.pods[pod];
        let selecting: Vec<_> =
            self.budgets.values().filter(|budget| budget.selects(&pod.labels.to_map())).collect();
        selecting.len() <= 1
            && (pod.condition != Available || selecting.iter().all(|budget| budget.allows_eviction))
    }

    /// The available pods that could be evicted now.
    pub fn admitted(&self) -> String {
        let pods =
            self.world.pods.iter().filter(|(name, pod)| {
                pod.condition == Available && pod.readers.is_empty() && self.admits(name)
            });
        pods.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// As a node drain would.
    pub fn evict(&mut self, pod: &str) -> &mut Self {
        assert!(self.admits(pod));
        self.stop(pod);
        self.pass()
    }

    pub fn add_budget(&mut self, name: &str, author: BudgetAuthor, selector: Option<Selector>) -> &mut Self {
        let budget =
            LiveBudget { uid: name.into(), author, selector, allows_eviction: true, evicted: [].into() };
        self.budgets.insert(name.into(), budget);
        self.pass()
    }

    pub fn our_budgets(&self) -> Vec<&Budget> {
        self.budgets.values().filter_map(LiveBudget::ours).collect()
    }

    pub fn rollout(&self) -> &str {
        self.decision.reports[0].rollout.as_deref().unwrap_or_default()
    }

    pub fn state(&self) -> String {
        self.decision.reports[0].state.to_string()
    }

    /// As in `0:a-1 50:a-0`.
    pub fn timeline(entries: &[(u64, String)]) -> String {
        entries.iter().map(|(second, what)| format!("{second}:{what}")).collect::<Vec<_>>().join(" ")
    }

    pub fn is_rolled_out(&self) -> bool {
        self.world.sets.values().all(|set| {
            set.ordinals.clone().map(|ordinal| self.world.pods.get(&set.pod(ordinal).to_string())).all(
                |pod| {
                    pod.is_some_and(|pod| {
                        pod.condition == Available && pod.revision == set.progress.update_revision
                    })
                },
            )
        })
    }

    pub fn warnings(&self) -> String {
        self.decision.warnings.iter().map(ToString::to_string).collect()
    }

    pub fn stop(&mut self, pod: &str) {
        let has_time = self.world.pods[pod].termination_grace > Duration::from_secs(STOP);
        if self.world.pods[pod].condition == Available && has_time {
            self.disks.stop(pod);
        }
        self.world.put(pod, Terminating);
        self.timers.insert(pod.into(), self.world.now + Duration::from_secs(STOP));
    }

    fn second(&self) -> u64 {
        self.world.now.since(self.began).as_secs()
    }

    fn stamp(&mut self, name: &str) {
        let pod = self.world.pods.get_mut(name).unwrap();
        pod.revision = self.world.sets[PodId::named(name).unwrap().set].progress.update_revision.clone();
        let mut labels = self.world.sets[PodId::named(name).unwrap().set].match_labels.clone();
        labels.insert("name".into(), name.into());
        pod.storage = self.world.sets[PodId::named(name).unwrap().set].storage;
        pod.termination_grace = self.termination_grace;
        pod.labels = Labels::new(&labels);
        (pod.ip, pod.http_port) = (Some(Ipv4Addr::from_bits(pod.uid.parse().unwrap()).into()), Some(10_902));
    }

    fn run_stateful_sets(&mut self) {
        for set in self.world.sets.clone().into_values() {
            for name in set.ordinals.clone().map(|ordinal| set.pod(ordinal).to_string()) {
                if !self.world.pods.contains_key(&name) {
                    self.world.put(&name, NotRunning);
                    self.stamp(&name);
                    self.timers.insert(name.clone(), self.world.now + Duration::from_secs(START));
                }
                if set.updates.pod_management == PodManagement::OrderedReady
                    && self.world.pods[&name].condition != Available
                {
                    break;
                }
            }
            for name in (set.ordinals.end..10).map(|ordinal| set.pod(ordinal).to_string()) {
                if self.world.pods.get(&name).is_some_and(|pod| pod.condition != Terminating) {
                    self.stop(&name);
                }
            }
        }
    }

    fn count_healthy_pods(&mut self) {
        for live in self.budgets.values_mut() {
            if let BudgetAuthor::Us(budget) = &live.author {
                let healthy = self
                    .world
                    .pods
                    .values()
                    .filter(|pod| pod.condition == Available && live.selects(&pod.labels.to_map()));
                live.allows_eviction = healthy.count() > budget.min_available;
            }
        }
    }

    fn call(&mut self, call: &GuardCall) -> GuardAnswer {
        let name = match call {
            GuardCall::Budget(write) => write.name(),
            GuardCall::Evict(eviction) => &eviction.pod,
            GuardCall::Scale(scale) => &scale.set,
        };
        if self.refused.iter().any(|start| name.starts_with(start)) {
            return GuardAnswer::Failed(ApiError::refusal(403, Duration::ZERO));
        }
        match call {
            GuardCall::Budget(write) => self.write(write.clone()),
            GuardCall::Scale(ScaleWrite { set, from, to, .. }) => {
                for pod in (*to..*from).map(|ordinal| format!("{set}-{ordinal}")) {
                    assert!(!self.world.has(&pod), "{pod} is a member");
                    assert!(
                        self.disks.can_spare(&pod, &self.world) || self.world.pods[&pod].is_released,
                        "{pod} has {:?}",
                        self.disks.claims[&pod]
                    );
                }
                self.scales.push((self.second(), format!("{set}={to}")));
                self.world.sets.get_mut(set).unwrap().ordinals.end = *to;
            }
            GuardCall::Evict(Eviction { pod, .. }) if !self.admits(pod) => {
                return GuardAnswer::Failed(ApiError::refusal(429, Duration::ZERO));
            }
            GuardCall::Evict(Eviction { pod, uid, .. }) => {
                assert_eq!(self.world.pods[pod].uid, *uid);
                self.evictions.push((self.second(), pod.clone()));
                self.stop(pod);
                self.count_healthy_pods();
            }
        }
        GuardAnswer::Done
    }

    fn write(&mut self, write: BudgetWrite) {
        match write {
            BudgetWrite::Create(budget) | BudgetWrite::Patch { budget, .. } => {
                assert!(!budget.pods.is_empty(), "the API server refuses `In []`");
                let selector = Some(Expression::In("name".into(), budget.pods.clone()).into());
                let (name, author) = (budget.name.clone(), BudgetAuthor::Us(budget));
                let live = LiveBudget {
                    uid: name.clone(),
                    author,
                    selector,
                    allows_eviction: false,
                    evicted: self.budgets.remove(&name).map(|live| live.evicted).unwrap_or_default(),
                };
                self.budgets.insert(name, live);
            }
            BudgetWrite::Delete { name, .. } => _ = self.budgets.remove(&name),
        }
    }
}
