//! The process around the core. It does what `daemon::runner` does, against the simulated cluster.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use super::{
    Simulation,
    api_server::{ApiServer, PodTemplate, Refusable},
    checks::Blame,
    pods::{PodKey, PodSet, SET_NAMES},
    receiver::{PodPhase, Receiver},
    setup::Setup,
};
use crate::{
    daemon::{Call, Core, CoreSettings, GuardAnswer, GuardCall, Outcome, Results},
    k8s::{
        ApiError, BudgetCaches, CacheKind, Caches, ConfigMapWrite, HashringsMap, Identity, Leadership,
        POD_NAME_LABEL, View,
    },
    model::{
        Condition, Drain, Forwarding, Labels, LiveBudget, Pod, PodManagement, Pods, Reader, ReplicasRequest,
        RolloutRequest, SetProgress, StatefulSet, StatefulSets, UpdateStrategy, Updates, Workers,
    },
    rules::{
        guard::{Eviction, ScaleWrite},
        health::ScrapeRequest,
    },
    status::{Notice, Status},
    thanos::{
        Algorithm, DataDir, Hashrings, Metrics, NoAnswer, Probe, RouterFlags, Shipping, StorageSpec,
        WritePorts,
    },
    time::Time,
    words::clip,
};

const ALL_CACHES: [CacheKind; 5] =
    [CacheKind::StatefulSets, CacheKind::Pods, CacheKind::Generated, CacheKind::Base, CacheKind::Budgets];
/// One way.
const LATENCY: Duration = Duration::from_millis(10);
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(10);
pub const SERIES_PER_POD: u64 = 4_000;
const HTTP_PORT: u16 = 10_902;
/// The first two addresses are the routers'.
const FIRST_POD_ADDRESS: u32 = 2;

pub struct ControllerProcess {
    core: Core,
    leads_since: Time,
    views: ControllerViews,
    /// For each cache, the version that it has or is about to get.
    watched: [u64; 5],
    under_way: Vec<(Time, InFlight)>,
    wake: Time,
    pub status: Status,
}

#[derive(Default)]
struct ControllerViews {
    sets: View<StatefulSet>,
    pods: View<Box<Pod>>,
    generated: View<HashringsMap>,
    base: View<HashringsMap>,
    budgets: View<LiveBudget>,
}

enum InFlight {
    WatchEvent(CacheKind),
    Read { kind: CacheKind, began: Time },
    Call(Call),
    Answer(Box<Outcome>),
}

impl ControllerProcess {
    /// With empty memory. It reads the cluster and takes the Lease at `start`.
    pub fn new(setup: &Setup, start: Time) -> Self {
        let flags = crate::cli::parse(setup.flags().split_whitespace().map(Into::into)).unwrap().flags;
        Self {
            core: Core::new(CoreSettings { can_look_up_names: false, ..flags.core_settings().unwrap() }),
            leads_since: start,
            views: ControllerViews::default(),
            watched: [0; 5],
            under_way: ALL_CACHES.map(|kind| (start + LATENCY, InFlight::Read { kind, began: start })).into(),
            wake: start + LATENCY,
            status: Status::default(),
        }
    }

    pub fn next_event(&self) -> Time {
        self.under_way.iter().map(|&(time, _)| time).fold(self.wake, Time::min)
    }

    pub fn delay_list(&mut self, late: CacheKind, delay: Duration) {
        for (time, event) in &mut self.under_way {
            if matches!(event, InFlight::Read { kind, .. } if *kind == late) {
                *time = *time + delay;
            }
        }
    }

    fn is_fetching(&self, wanted: CacheKind, only_reads: bool) -> bool {
        self.under_way.iter().any(|(_, event)| match *event {
            InFlight::Read { kind, .. } => kind == wanted,
            InFlight::WatchEvent(kind) => kind == wanted && !only_reads,
            InFlight::Call(_) | InFlight::Answer(_) => false,
        })
    }
}

impl Simulation {
    pub(super) fn run_controller(&mut self) {
        let now = self.now;
        let mut must_step = self.controller.wake <= now;
        let mut outcomes = Vec::new();
        let due: Vec<_> = self.controller.under_way.extract_if(.., |(time, _)| *time <= now).collect();
        for (_, event) in due {
            must_step |= !matches!(event, InFlight::Call(_));
            match event {
                InFlight::WatchEvent(kind) => self.fill_cache(kind, None),
                InFlight::Read { kind, began } => self.fill_cache(kind, Some(began)),
                InFlight::Answer(outcome) => outcomes.push(*outcome),
                InFlight::Call(call) => {
                    let (after, outcome) = self.answer(call);
                    self.controller.under_way.push((now + after, InFlight::Answer(outcome.into())));
                }
            }
        }
        if must_step {
            self.step(outcomes);
        }
        for kind in ALL_CACHES {
            let has_news = self.controller.watched[kind as usize] != self.api.versions[kind as usize];
            if has_news && !self.controller.is_fetching(kind, false) {
                let lag =
                    Duration::from_millis(if self.rng.u8(..50) == 0 { 2_000 } else { self.rng.u64(5..100) });
                let time = self.faults.watches_stall_until[kind as usize].max(now + lag);
                self.controller.under_way.push((time, InFlight::WatchEvent(kind)));
            }
        }
    }

    fn step(&mut self, outcomes: Vec<Outcome>) {
        let ControllerProcess { core, views, leads_since, .. } = &mut self.controller;
        let caches = Caches {
            sets: &views.sets,
            pods: &views.pods,
            slices: &View::read_at(BTreeMap::new(), self.now),
            generated: &views.generated,
            base: Some(&views.base),
            budgets: self
                .setup
                .has_guard
                .then_some(BudgetCaches { live: &views.budgets, owner: &views.base }),
        };
        let results = Results { leadership: Leadership::since(*leads_since), outcomes, ..Results::default() };
        let effects = core.step(&caches, results, self.now);
        assert!(effects.wake > self.now);
        self.controller.wake = effects.wake;
        self.controller.status = effects.status;
        for kind in effects.rereads {
            if !self.controller.is_fetching(kind, true) {
                self.controller
                    .under_way
                    .push((self.now + 2 * LATENCY, InFlight::Read { kind, began: self.now }));
            }
        }
        let arrival = self.now + LATENCY;
        self.controller
            .under_way
            .extend(effects.calls.into_iter().map(|call| (arrival, InFlight::Call(call))));
        for notice in effects.notices {
            if let Notice::Log(_, message) = notice {
                self.log(format_args!(
                    "  controller: {}",
                    clip(&message.replace("PodDisruptionBudget generated-", ""), 150)
                ));
            }
        }
    }

    /// `read_began` is for a complete read.
    fn fill_cache(&mut self, kind: CacheKind, read_began: Option<Time>) {
        let now = self.now;
        let api_fails = now < self.faults.api_fails_until
            || (kind == CacheKind::Pods && now < self.faults.pod_reads_fail_until);
        if api_fails {
            self.controller
                .under_way
                .retain(|(_, event)| !matches!(event, InFlight::Read { kind: other, .. } if *other == kind));
            let began = now + Duration::from_secs(4);
            self.controller.under_way.push((began + LATENCY, InFlight::Read { kind, began }));
        } else {
            self.controller.watched[kind as usize] = self.api.versions[kind as usize];
        }
        let mut views = std::mem::take(&mut self.controller.views);
        let only =
            |map: Option<&HashringsMap>| map.map(|map| (String::new(), map.clone())).into_iter().collect();
        let fetch = Fetch { api_fails, read_began, now };
        match kind {
            CacheKind::StatefulSets => fetch.fill(&mut views.sets, || self.stateful_sets()),
            CacheKind::Pods => fetch.fill(&mut views.pods, || self.pods()),
            CacheKind::Generated => fetch.fill(&mut views.generated, || only(self.api.generated.as_ref())),
            CacheKind::Base => fetch.fill(&mut views.base, || only(Some(&self.api.base))),
            CacheKind::Budgets => fetch.fill(&mut views.budgets, || self.api.budgets.clone()),
        }
        self.controller.views = views;
    }

    /// With the time that the answer takes.
    fn answer(&mut self, call: Call) -> (Duration, Outcome) {
        let now = self.now;
        let refusal = |code| ApiError::refusal_at(now, code, Duration::ZERO);
        let outcome = match call {
            Call::LookUp(..) => unreachable!("no simulated operator changes the cluster's domain"),
            Call::Scrape(request) => {
                let answer = self.scrape(&request);
                let probe = request.ports.map(|ports| self.probe(PodKey::parse(&request.target.pod), ports));
                let target = request.target;
                let after = if answer == Err(NoAnswer::TooSlow) {
                    SCRAPE_TIMEOUT
                } else {
                    self.scrape_time(&target.pod)
                };
                return (after, Outcome::Scraped(target, answer, probe, now + after));
            }
            Call::Publish(publish) => {
                let (update, write) = *publish;
                let result = self.faults.admit(Refusable::File, now).and_then(|()| self.publish(write));
                let identity =
                    |resource_version| Identity { resource_version, name: String::new(), uid: None };
                Outcome::Published(update, result.map(identity).map_err(refusal))
            }
            Call::Guard(call) => {
                let answer = self
                    .answer_guard(&call)
                    .map_or_else(|code| GuardAnswer::Failed(refusal(code)), |()| GuardAnswer::Done);
                Outcome::Guard(call, answer)
            }
        };
        (LATENCY, outcome)
    }

    fn publish(&mut self, write: ConfigMapWrite) -> Result<String, u16> {
        let listed = |api: &ApiServer| -> PodSet {
            api.published()
                .into_iter()
                .flat_map(Hashrings::endpoints)
                .map(|member| PodKey::parse(&member.address))
                .collect()
        };
        let before = listed(&self.api);
        let version = self.api.write_generated(write.into_object())?;
        let after = listed(&self.api);
        for key in before.without(after).or(after.without(before)).iter() {
            self.note_listing_change(key, before);
        }
        self.check_file(&self.api.published().cloned().expect("the file cannot be read"));
        Ok(version)
    }

    fn answer_guard(&mut self, call: &GuardCall) -> Result<(), u16> {
        match call {
            GuardCall::Budget(write) => {
                self.faults.admit(Refusable::Budgets, self.now)?;
                self.api.write_budget(write)
            }
            GuardCall::Evict(Eviction { pod, uid, .. }) => {
                self.faults.admit(Refusable::Evictions, self.now)?;
                self.evict(PodKey::parse(pod), uid.parse().unwrap(), Blame::Rollout)
            }
            GuardCall::Scale(ScaleWrite { set, version, to, .. }) => {
                self.faults.admit(Refusable::Scales, self.now)?;
                let set = SET_NAMES.iter().position(|name| name == set).unwrap();
                if self.api.sets[set].as_ref().ok_or(404u16)?.version.to_string() != *version {
                    return Err(409);
                }
                self.api.edit_set(set, |set| set.replicas = *to);
                self.check_candidates();
                Ok(())
            }
        }
    }

    fn scrape_time(&self, pod: &str) -> Duration {
        if pod.starts_with("router") {
            self.setup.scrape_time
        } else {
            self.faults.scrape_time.max(self.setup.scrape_time)
        }
    }

    fn scrape(&self, request: &ScrapeRequest) -> Result<Metrics, NoAnswer> {
        let target = &request.target;
        if let Some(index) = target.pod.strip_prefix("router") {
            return Ok(Metrics {
                counters: self.routers[index.parse::<usize>().unwrap()].counters,
                ..Metrics::default()
            });
        }
        let key = PodKey::parse(&target.pod);
        match self.receivers.get(&key) {
            _ if self.faults.scrapes_hang_until.get(&key) > Some(&self.now) => Err(NoAnswer::TooSlow),
            Some(pod) if pod.phase == PodPhase::Ready && target.address.ip() == self.address_of(pod) => {
                let mut metrics = pod.metrics(&self.volumes[&key], request);
                if self.setup.receivers_route {
                    let router = usize::from(self.connected_to != Some(key));
                    metrics.counters.config_hash = self.routers[router].counters.config_hash;
                }
                Ok(metrics)
            }
            _ => Err(NoAnswer::NoConnection("refused".into())),
        }
    }

    fn probe(&self, key: PodKey, ports: WritePorts) -> Probe {
        let grpc = self.receivers.get(&key).and_then(|pod| pod.time_to_answer(self.now));
        let grpc = grpc.filter(|_| !self.setup.blocks_probes);
        Probe { grpc, capnproto_connects: ports.capnproto.map(|_| grpc.is_some()) }
    }

    fn address_of(&self, pod: &Receiver) -> IpAddr {
        address(FIRST_POD_ADDRESS + if self.faults.addresses_repeat { pod.uid % 2 } else { pod.uid })
    }

    fn stateful_sets(&self) -> StatefulSets {
        let mut sets = StatefulSets::new();
        for (name, manifest) in std::iter::zip(SET_NAMES, &self.api.sets) {
            let Some(manifest) = manifest else { continue };
            let mut updates = Updates::default();
            if self.setup.has_guard {
                updates.strategy = UpdateStrategy::OnDelete;
                updates.request =
                    Some(if manifest.is_paused { RolloutRequest::Paused } else { RolloutRequest::Managed });
            }
            updates.pod_management =
                if self.setup.is_ordered { PodManagement::OrderedReady } else { PodManagement::Parallel };
            let set = StatefulSet {
                name: name.into(),
                ring: Some(manifest.ring.into()),
                service: "svc".into(),
                ordinals: 0..manifest.replicas,
                drain: Drain::parse(&manifest.drain_annotation),
                replicas_request: manifest.replicas_annotation.as_deref().map(ReplicasRequest::parse),
                version: manifest.version.to_string(),
                storage: storage(manifest.template),
                accepted_storage: manifest
                    .accepts_storage
                    .then(|| storage(manifest.template).token.to_string()),
                series_per_pod: Some(Ok(SERIES_PER_POD)),
                updates,
                progress: SetProgress {
                    observed: true,
                    update_revision: revision(manifest.template),
                    ..SetProgress::default()
                },
                ..StatefulSet::default()
            };
            sets.insert(name.into(), set);
        }
        sets
    }

    fn pods(&self) -> Pods {
        let mut pods = Pods::new();
        for (key, receiver) in &self.receivers {
            let pod = Pod {
                uid: receiver.uid.to_string(),
                created: Some(receiver.created),
                condition: match receiver.phase {
                    PodPhase::Starting { .. } => Condition::NotRunning,
                    PodPhase::Ready => Condition::Available,
                    PodPhase::Failing { .. } => Condition::Unready,
                    PodPhase::Stopping { .. } => Condition::Terminating,
                },
                ready_changed: Some(receiver.ready_changed),
                revision: revision(receiver.template),
                restarts: receiver.restarts,
                killed_at: receiver.killed_at,
                is_released: receiver.is_released,
                storage: storage(receiver.template),
                labels: Labels::new(&[(POD_NAME_LABEL.into(), key.to_string())].into()),
                ip: Some(self.address_of(receiver)),
                http_port: Some(HTTP_PORT),
                termination_grace: Duration::from_mins(15),
                readers: self.setup.receivers_route.then(|| self.reader()).into_iter().collect(),
                ..Pod::default()
            };
            pods.insert(key.to_string(), pod.into());
        }
        for index in 0..if self.setup.routers_are_visible && !self.setup.receivers_route { 2 } else { 0 } {
            let pod = Pod {
                restarts: self.routers[index as usize].restarts,
                condition: if self.faults.routers_are_unready {
                    Condition::Unready
                } else {
                    Condition::Available
                },
                readers: [self.reader()].into(),
                ip: Some(address(index)),
                ..Pod::default()
            };
            pods.insert(format!("router{index}"), pod.into());
        }
        pods.insert("querier".into(), Pod { is_querier: true, ..Pod::default() }.into());
        pods
    }

    fn reader(&self) -> Reader {
        let usual = Duration::from_secs(5);
        Reader {
            workload: "router".into(),
            flags: RouterFlags {
                replication_factor: self.setup.copies.try_into().ok(),
                algorithm: Some(Algorithm::Ketama),
            },
            has_generated_file: true,
            http_port: Some(HTTP_PORT),
            forwarding: if self.setup.uses_capnproto {
                Forwarding::CapnProto
            } else {
                Forwarding::Grpc { timeout: usual, backoff: usual }
            },
            workers: Some(Workers {
                count: if self.setup.has_default_workers { 5 } else { 500 },
                timeout: usual,
            }),
            ..Reader::default()
        }
    }
}

struct Fetch {
    api_fails: bool,
    read_began: Option<Time>,
    now: Time,
}

impl Fetch {
    fn fill<T: PartialEq>(&self, view: &mut View<T>, objects: impl FnOnce() -> BTreeMap<String, T>) {
        if self.api_fails {
            return ApiError::refusal_at(self.now, 503, Duration::ZERO).raise(&mut view.error);
        }
        let objects = Some(objects());
        if self.read_began.is_some() || objects != view.objects {
            view.revision += 1;
        }
        view.objects = objects;
        view.error = None;
        view.heard_at = self.now;
        view.read_at = self.read_began.unwrap_or(view.read_at);
    }
}

fn address(number: u32) -> IpAddr {
    Ipv4Addr::from_bits(number).into()
}

fn revision(template: PodTemplate) -> Option<String> {
    Some(format!("{template:?}"))
}

fn storage(template: PodTemplate) -> StorageSpec {
    StorageSpec {
        data_dir: Some(DataDir((template == PodTemplate::MovesData).into())),
        shipping: Shipping::ToBucket,
        ..StorageSpec::default()
    }
}
