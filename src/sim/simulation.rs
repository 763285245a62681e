//! The cluster as a whole, and the clock that moves it.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use fastrand::Rng;

use super::{
    setup::Setup,
    state::{ApiServer, ControllerProcess, DataVolume, Faults, NodeDrain, PodKey, PodSet, Receiver, Router},
};
use crate::time::Time;

pub struct Simulation {
    pub setup: Setup,
    pub promise: Promise,
    pub rng: Rng,
    pub began: Time,
    pub now: Time,
    next_tick: Time,
    pub api: ApiServer,
    pub receivers: BTreeMap<PodKey, Receiver>,
    pub volumes: BTreeMap<PodKey, DataVolume>,
    /// Where each new pod is scheduled, if not in the zone of its ordinal.
    pub node_zones: BTreeMap<PodKey, &'static str>,
    pub routers: [Router; 2],
    /// Where receivers also route, the one that the senders are connected to. It plays the first router.
    pub connected_to: Option<PodKey>,
    /// Not until the ring has started.
    pub has_senders: bool,
    /// The newest acknowledged sample, by the pods that stored it. Older ones are readable whenever that is.
    pub samples: BTreeMap<PodSet, Time>,
    /// Of the tenant "steady", which stays in the ring "main".
    pub series: u64,
    /// Those that the tenant "big" has there, unless it has its own ring.
    pub series_of_big: u64,
    /// Of that tenant, at the routers. 0 is none.
    pub series_limit: u64,
    /// The series of the ring "main", each time that they have changed.
    pub loads: Vec<(Time, u64)>,
    /// What the operator last meant the StatefulSets of "main" to have.
    pub meant_replicas: u32,
    pub node_drains: Vec<NodeDrain>,
    pub faults: Faults,
    /// Since when every pod has been sound, and the controller at work.
    pub whole_since: Option<Time>,
    /// The leader, or the process that is about to be.
    pub controller: ControllerProcess,
    pub standby: Option<ControllerProcess>,
    pub seen: Observations,
    pub timeline: Vec<String>,
}

/// What the checks demand of a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// No write fails and no sample is hidden, where the layout has a copy to spare.
    NoLoss,
    /// That holds again once the ring is whole.
    Recovery,
}

/// What the cluster has seen since the history began. Each entry has its second.
#[derive(Default)]
pub struct Observations {
    pub failed_writes: u64,
    /// With a 429.
    pub refused_writes: u64,
    pub ring_changes: u64,
    pub pod_reads: u64,
    pub scrapes: u64,
    /// By the controller.
    pub evictions: Vec<(u64, String)>,
    /// As in `a=2`.
    pub scales: Vec<(u64, String)>,
    /// Each new state of a budget.
    pub budget_states: Vec<(u64, String)>,
}

impl Simulation {
    /// A ring at rest, with writes flowing.
    pub fn new(setup: Setup, seed: u64) -> Self {
        let now = Time::EPOCH + Duration::from_hours(24);
        let mut sim = Self {
            api: ApiServer::new(&setup),
            controller: ControllerProcess::leader(&setup, now),
            standby: setup.has_standby.then(|| ControllerProcess::standby(&setup, now)),
            series: setup.series,
            series_of_big: 0,
            series_limit: 0,
            loads: Vec::new(),
            meant_replicas: setup.replicas,
            setup,
            promise: Promise::NoLoss,
            rng: Rng::with_seed(seed),
            began: now,
            now,
            next_tick: now,
            receivers: BTreeMap::new(),
            volumes: BTreeMap::new(),
            node_zones: BTreeMap::new(),
            routers: Default::default(),
            connected_to: None,
            has_senders: false,
            samples: BTreeMap::new(),
            node_drains: Vec::new(),
            faults: Faults::default(),
            whole_since: None,
            seen: Observations::default(),
            timeline: Vec::new(),
        };
        while !sim.run_for(60).is_at_rest() {
            assert!(sim.second() < 3_600, "the ring does not start:\n{}", sim.timeline.join("\n"));
        }
        sim.has_senders = true;
        sim.run_for(70).begin_history();
        sim
    }

    /// Forgets what has been seen so far, and counts the seconds from now.
    pub fn begin_history(&mut self) -> &mut Self {
        self.began = self.now;
        self.seen = Observations::default();
        self.timeline.clear();
        self
    }

    pub fn run_for(&mut self, seconds: u64) -> &mut Self {
        let end = self.now + Duration::from_secs(seconds);
        loop {
            let processes = self.standby.iter().chain([&self.controller]);
            self.now = processes.map(ControllerProcess::next_event).fold(self.next_tick.min(end), Time::min);
            if self.now == end {
                return self;
            }
            if self.now == self.next_tick {
                self.next_tick = self.now + self.setup.tick;
                self.run_kubernetes();
                self.run_receivers();
                self.note_whether_whole();
                self.run_routers();
                self.check_samples();
            }
            self.run_controllers();
        }
    }

    pub fn second(&self) -> u64 {
        self.now.since(self.began).as_secs()
    }

    pub fn log(&mut self, what: impl std::fmt::Display) {
        let (second, tenth) = (self.second(), self.now.since(self.began).subsec_millis() / 100);
        self.timeline.push(format!("{:3}:{:02}.{tenth} {what}", second / 60, second % 60));
    }

    pub fn in_seconds(&mut self, seconds: RangeInclusive<u64>) -> Time {
        self.now + Duration::from_secs(self.rng.u64(seconds))
    }

    pub fn pods_that(&self, test: impl Fn(&Receiver) -> bool) -> PodSet {
        self.receivers.iter().filter(|(_, pod)| test(pod)).map(|(&key, _)| key).collect()
    }
}
