//! The whole system on a virtual clock, around the real [`Core`].
//!
//! | File | Plays |
//! |---|---|
//! | `api_server` | The objects, their versions, and evictions that obey budgets |
//! | `controller` | The process around the core: watches that lag or stall, calls, and a leader that dies |
//! | `kubernetes` | The StatefulSet controller, kubelets and node drains |
//! | `receiver`, `routers`, `samples`, `series` | Thanos: heads and blocks, forwards, and what a query finds |
//! | `operator`, `faults` | Planned operations, slips and faults, in any overlap |
//! | `checks` | What must hold. These read the world, and not what the controller says of it |
//!
//! Pods move and writes flow once a second, as a rule. The controller steps to the millisecond.

mod api_server;
mod checks;
mod controller;
mod faults;
mod kubernetes;
mod operator;
mod pods;
mod receiver;
mod routers;
mod samples;
mod series;
mod setup;
mod tests;

use std::{collections::BTreeMap, time::Duration};

use api_server::ApiServer;
use checks::{PodOutage, Violation};
use controller::ControllerProcess;
use fastrand::Rng;
use faults::Faults;
use kubernetes::NodeDrain;
use pods::PodKey;
use receiver::{DataVolume, Receiver};
use routers::SimRouter;
use samples::AckedSamples;
use setup::Setup;

use crate::time::Time;

pub struct Simulation {
    setup: Setup,
    rng: Rng,
    began: Time,
    now: Time,
    next_tick: Time,
    api: ApiServer,
    receivers: BTreeMap<PodKey, Receiver>,
    volumes: BTreeMap<PodKey, DataVolume>,
    routers: Vec<SimRouter>,
    /// Where receivers also route, the one that the senders are connected to. It plays the first router.
    connected_to: Option<PodKey>,
    samples: AckedSamples,
    /// Of the ring "main".
    series: u64,
    has_dropped_a_tenant: bool,
    node_drains: Vec<NodeDrain>,
    faults: Faults,
    outages: BTreeMap<PodKey, PodOutage>,
    /// When and why each pod last joined or left the published file.
    listing_changes: BTreeMap<PodKey, PodOutage>,
    controller: ControllerProcess,
    /// Also those that a fault excuses.
    failed_writes: u64,
    timeline: Vec<String>,
    /// The first check that failed.
    violation: Option<Violation>,
}

impl Simulation {
    /// A ring at rest, with writes flowing.
    pub fn new(setup: Setup, seed: u64) -> Self {
        let now = Time::EPOCH + Duration::from_hours(24);
        let mut sim = Self {
            api: ApiServer::new(&setup),
            controller: ControllerProcess::new(&setup, now),
            routers: (0..2).map(|_| SimRouter::default()).collect(),
            connected_to: None,
            series: setup.series,
            has_dropped_a_tenant: false,
            setup,
            rng: Rng::with_seed(seed),
            began: now,
            now,
            next_tick: now,
            receivers: BTreeMap::new(),
            volumes: BTreeMap::new(),
            samples: AckedSamples::default(),
            node_drains: Vec::new(),
            faults: Faults::default(),
            outages: BTreeMap::new(),
            listing_changes: BTreeMap::new(),
            failed_writes: 0,
            timeline: Vec::new(),
            violation: None,
        };
        sim.run_for(8 * 60);
        sim.samples.are_sent = true;
        sim.timeline.clear();
        sim.began = sim.now;
        sim.run_for(20);
        sim
    }

    /// Stops at the first violation.
    pub fn run_for(&mut self, seconds: u64) -> &mut Self {
        let end = self.now + Duration::from_secs(seconds);
        while self.violation.is_none() {
            self.now = self.next_tick.min(self.controller.next_event()).min(end);
            if self.now == end {
                break;
            }
            if self.now == self.next_tick {
                self.next_tick = self.now + self.setup.tick;
                self.run_kubernetes();
                self.run_receivers();
                self.run_routers();
                self.fill_heads();
                self.check_samples();
            }
            self.run_controller();
        }
        self
    }

    fn log(&mut self, what: impl std::fmt::Display) {
        if self.violation.is_some() {
            return;
        }
        let millis = self.now.since(self.began).as_millis();
        self.timeline.push(format!(
            "{:3}:{:02}.{} {what}",
            millis / 60_000,
            millis / 1_000 % 60,
            millis / 100 % 10
        ));
    }

    fn in_seconds(&mut self, seconds: std::ops::RangeInclusive<u64>) -> Time {
        self.now + Duration::from_secs(self.rng.u64(seconds))
    }
}
