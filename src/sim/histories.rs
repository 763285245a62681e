//! Random histories. Each kind says what may happen in it, so that the checks need no exception.
//!
//! `docs/architecture.md` lists what each kind leaves out, and why. Keep that list true.

use std::time::Duration;

use fastrand::Rng;

use super::{
    faults::Fault,
    operator::Operation,
    series::SERIES_PER_POD,
    setup::{FileDelivery, SPARSE_SENDERS, Setup},
    simulation::{Promise, Simulation},
    state::{ALL_CACHES, PodKey, PodTemplate, Refusable, Sickness},
};
use crate::{
    core::CacheKind,
    model::{BudgetState, Mode},
    thanos::Algorithm,
};

/// Of operations and faults. Then everything gets its time to end.
const SECONDS: u64 = 40 * 60;
/// For the controller to see a change and act on it, although a watch lags and an answer is lost.
const SECONDS_TO_SEE: u64 = 12;
/// The same for a pod that stays Ready, which takes two marks.
const SECONDS_TO_JUDGE: u64 = 150;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// Every operation and slip in any overlap, bad templates, and restarts and takeovers of the controller.
    Planned,
    /// The same, and faults of pods in one zone at a time.
    OneFault,
    /// Anything at any time.
    Storm,
}

pub fn run_random_history(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let kind = [Kind::Planned, Kind::OneFault, Kind::Planned, Kind::OneFault, Kind::Storm][seed as usize % 5];
    let mut setup = random_setup(kind, &mut rng);
    // The controller's own step may meet a fault that it cannot have seen.
    if kind != Kind::OneFault && (seed / 5).is_multiple_of(4) {
        setup = with_a_range(setup, kind);
    }
    let mut sim = Simulation::new(setup, rng.u64(..));
    sim.log(format_args!("OPERATOR begins seed {seed}, of the kind {kind:?}"));
    if sim.setup.sizes_itself {
        sim.operate(Operation::Load(rng.u32(sim.setup.sizes()))).operate(Operation::Mend);
    }
    if kind == Kind::Storm {
        sim.promise = Promise::Recovery;
        if rng.u8(..20) == 0 {
            sim.flap(PodKey { set: 0, ordinal: 1 }, 2 * SECONDS);
        }
    }
    while sim.second() < SECONDS {
        match (kind, rng.u8(..10)) {
            (Kind::Storm, 0..5) => {
                let fault = sim.random_fault();
                sim.suffer(fault);
            }
            (Kind::Storm, 5) => sim.crash_a_pod_unseen(),
            (Kind::OneFault, 0..3) => sim.suffer_one_fault(),
            (_, 9) => sim.restart_controller(),
            _ => sim.operate_at_random(kind),
        }
        let longest_pause = [3, 60, 200, 700][rng.usize(..4)];
        sim.run_for(rng.u64(..=longest_pause));
    }
    if rng.u8(..5) == 0 {
        sim.log("OPERATOR goes home");
        sim.run_until_ended_or_held();
    }
    sim.operate(Operation::Mend).finish();
}

fn random_setup(kind: Kind, rng: &mut Rng) -> Setup {
    let mut percent = |share| rng.u8(..100) < share;
    let algorithm = if percent(8) { Algorithm::Hashmod } else { Algorithm::Ketama };
    let is_ketama = algorithm == Algorithm::Ketama;
    let zones = if is_ketama && percent(70) { 3 } else { 0 };
    let routers_are_visible = percent(80);
    let usual = Setup::example();
    let setup = Setup {
        zones,
        algorithm,
        routers_are_visible,
        is_ordered: percent(20),
        has_standby: percent(15),
        scales_by_annotation: percent(85),
        receivers_route: routers_are_visible && is_ketama && percent(20),
        uses_capnproto: percent(10),
        has_default_workers: percent(30),
        blocks_probes: percent(10),
        has_hiccups: percent(50),
        senders: if percent(10) { SPARSE_SENDERS } else { usual.senders },
        // Quick answers take several times the steps.
        scrape_period: if percent(4) { usual.scrape_period } else { Duration::from_secs(5) },
        pre_stop: if percent(50) { 0 } else { 30 },
        reconnect: if percent(50) { [0..=40, 0..=40] } else { [0..=170, 0..=170] },
        // Outside a storm, the controller is never away for as long as a pod takes to restart.
        start: if kind == Kind::Storm { 5..=40 } else { 25..=50 },
        block_duration: Duration::from_mins(20),
        ..usual
    };
    let copies = [1, 2, 5, 3, 3, 3, 3, 3, 3, 3, 3, 3][rng.usize(..12)];
    Setup {
        copies,
        replicas: if zones > 0 { rng.u32(2..=3) } else { rng.u32(copies.max(4) as u32..=6) },
        mode: match rng.u8(..10) {
            0 => Mode::Static,
            1..3 => Mode::Dynamic,
            _ => Mode::ReadyOnly,
        },
        file_delivery: match rng.u8(..10) {
            0..5 => FileDelivery::Sync,
            5..7 => FileDelivery::RefreshInterval,
            _ => FileDelivery::Kubelet,
        },
        ..setup
    }
}

fn with_a_range(setup: Setup, kind: Kind) -> Setup {
    if setup.algorithm == Algorithm::Hashmod || setup.mode == Mode::Static {
        return setup;
    }
    Setup {
        sizes_itself: true,
        scales_by_annotation: true,
        series: 1_000,
        most_series: if kind == Kind::Storm { SERIES_PER_POD * 5 / 3 } else { u64::MAX },
        more_flags: "--shrink-after=10m",
        ..setup
    }
}

impl Simulation {
    fn operate_at_random(&mut self, kind: Kind) {
        let operation = loop {
            let operation = self.random_operation();
            if self.may_operate(operation, kind) {
                break operation;
            }
        };
        self.operate(operation);
        match operation {
            Operation::Roll(PodTemplate::MovesData) => _ = self.run_for(SECONDS_TO_SEE),
            // Nobody notices for longer than the failing pods count as disrupted.
            Operation::Roll(PodTemplate::NeverReady) if self.rng.u8(..3) == 0 => {
                let node = self.rng.u32(..3);
                self.run_for(120).operate(Operation::DrainNode(node)).run_for(1_500);
            }
            _ => {}
        }
    }

    fn random_operation(&mut self) -> Operation {
        let set = self.rng.usize(self.setup.sets());
        match self.rng.u8(..36) {
            0..=5 => Operation::Roll(PodTemplate::Good(self.rng.u32(..3))),
            6 => Operation::Roll(PodTemplate::NeverReady),
            7 => Operation::Roll(PodTemplate::CrashLoop),
            8 => Operation::Roll(PodTemplate::Deaf),
            9 => Operation::Roll(PodTemplate::MovesData),
            10 => Operation::Pause(self.rng.bool()),
            11..=16 if self.setup.sizes_itself => Operation::Load(self.rng.u32(self.setup.sizes())),
            11..=16 => Operation::Scale(self.rng.u32(self.setup.sizes())),
            17..=22 => Operation::DrainNode(self.rng.u32(..3)),
            23 => Operation::DrainNodeLate,
            24 => Operation::DrainOrdinal(Some(self.rng.u32(..3))),
            25 => Operation::DrainOrdinal(None),
            26 => Operation::GiveTenantItsOwnRing,
            27 => Operation::RetireOwnRing,
            28 => Operation::RecreateSet(set, self.rng.u64(1..200)),
            29 => Operation::MistypeLabel(set),
            30 => Operation::MistypeReplicas(["tree", "0", "40000"][self.rng.usize(..3)]),
            31 => Operation::BreakBase,
            _ => Operation::Mend,
        }
    }

    fn may_operate(&self, operation: Operation, kind: Kind) -> bool {
        let setup = &self.setup;
        match operation {
            Operation::MistypeReplicas(_) => setup.scales_by_annotation,
            // Kubernetes gives that template to any pod that is down already.
            Operation::Roll(PodTemplate::MovesData) => kind == Kind::Planned && self.is_at_rest(),
            _ if kind == Kind::Storm => true,
            // Under hashmod all pods leave in one write, and a scale-down by hand goes past the guard.
            Operation::Scale(replicas) if replicas < self.meant_replicas => {
                setup.scales_by_annotation && setup.algorithm == Algorithm::Ketama
            }
            // In static mode a new pod joins before queriers have found it.
            Operation::Scale(_) | Operation::GiveTenantItsOwnRing => setup.mode != Mode::Static,
            // Only the probe shows that of a pod which gets no writes.
            Operation::Roll(PodTemplate::Deaf) => !setup.blocks_probes,
            _ => true,
        }
    }

    fn restart_controller(&mut self) {
        if self.controller.leads_from.is_some_and(|time| self.now.since(time).as_secs() < 2 * SECONDS_TO_SEE)
        {
            return;
        }
        let late = ALL_CACHES[self.rng.usize(..ALL_CACHES.len())];
        let fault = [Fault::LeaderDies, Fault::LeaderStops, Fault::LeaderDiesAndListsLate(late, 5)]
            [self.rng.usize(..3)];
        self.suffer(fault);
    }

    /// It waits for a moment at which no other zone is disrupted or about to be, and then for the controller to see it.
    fn suffer_one_fault(&mut self) {
        if self.rng.u8(..10) == 0 && self.may_lose_a_volume() {
            let key = self.rng.choice(self.api.members().iter().collect::<Vec<_>>()).unwrap();
            self.suffer(Fault::LoseVolume(key, 45)).run_for(SECONDS_TO_JUDGE);
            return;
        }
        for _ in 0..SECONDS / 20 {
            let pods: Vec<_> = self.pods_that_may_fail();
            if let Some(key) = self.rng.choice(pods) {
                let fault = self.random_pod_fault(key);
                let seconds = match fault {
                    Fault::FallsSick(_, sickness, _) if !self.shows_in_a_round(sickness) => continue,
                    Fault::FallsSick(..) => SECONDS_TO_JUDGE,
                    _ => SECONDS_TO_SEE,
                };
                self.suffer(fault).run_for(seconds);
                return;
            }
            self.run_for(5);
        }
    }

    /// Only its metrics show that. And a pod outside the ring may keep the other copy in its head for ever.
    fn may_lose_a_volume(&self) -> bool {
        self.is_at_rest()
            && self.pods_that_may_fail().len() == self.api.members().len()
            && self.faults.scrapes_hang_until.is_empty()
            && self.setup.senders != SPARSE_SENDERS
    }

    /// Any while nothing is under way. Or those of the one zone that may stop, while it has a member that is down.
    fn pods_that_may_fail(&self) -> Vec<PodKey> {
        if self.controller.leads_from.is_some_and(|time| self.now.since(time).as_secs() < SECONDS_TO_SEE) {
            return Vec::new();
        }
        if self.is_at_rest() && self.api.sets.iter().flatten().all(|set| set.ring != "mian") {
            return self.receivers.keys().copied().collect();
        }
        let members = self.api.members();
        let sound = self.pods_that(|pod| pod.is_sound_at(self.now));
        let mut disrupted = self.candidates().or(self.pods_that(|_| true)).without(sound);
        for router in &self.routers {
            disrupted = disrupted.or(router.listed.without(members));
        }
        let Some(down) = members.without(self.pods_that(|pod| pod.is_ready())).iter().next() else {
            return Vec::new();
        };
        let zone = BudgetState::Zone(down.zone().into());
        let is_open =
            self.api.budgets.values().filter_map(|live| live.ours()).any(|budget| budget.state == zone);
        if !is_open || disrupted.iter().any(|key| key.set != down.set) {
            return Vec::new();
        }
        self.receivers.keys().copied().filter(|key| key.set == down.set).collect()
    }

    /// With sparse senders, most rounds have only the probe to go by.
    fn shows_in_a_round(&self, sickness: Sickness) -> bool {
        let shows_in_probe =
            !self.setup.blocks_probes && matches!(sickness, Sickness::CutOff | Sickness::Late);
        shows_in_probe || self.setup.senders != SPARSE_SENDERS
    }

    fn random_pod_fault(&mut self, pod: PodKey) -> Fault {
        let seconds = [10, 45, 200, 700, 2_000][self.rng.usize(..5)];
        match self.rng.u8(..9) {
            0 => Fault::Crash(pod, seconds),
            1 => Fault::OomKill(pod, seconds),
            2 => Fault::Hang(pod, seconds),
            3 if seconds > 200 => Fault::DeleteByForce(pod),
            3 => Fault::DeletePod(pod),
            4 => Fault::ScrapesHang(pod, seconds),
            5 => Fault::FallsSick(pod, Sickness::Deaf, seconds),
            6 => Fault::FallsSick(pod, Sickness::CutOff, seconds),
            7 => Fault::FallsSick(pod, Sickness::Late, seconds),
            _ => Fault::FallsSick(pod, Sickness::Stuck, seconds),
        }
    }

    /// While a budget is closed and may be about to open, which chance alone seldom meets.
    fn crash_a_pod_unseen(&mut self) {
        self.seen.budget_states.clear();
        for _ in 0..600 {
            if self.run_for(1).seen.budget_states.last().is_some_and(|(_, state)| state == "closed") {
                break;
            }
        }
        if let Some(pod) = self.rng.choice(self.receivers.keys().copied().collect::<Vec<_>>()) {
            self.suffer(Fault::WatchStalls(CacheKind::Pods, 30)).suffer(Fault::Crash(pod, 45));
        }
    }

    fn random_fault(&mut self) -> Fault {
        let seconds = [10, 45, 200, 700][self.rng.usize(..4)];
        let calls = [Refusable::File, Refusable::Budgets, Refusable::Evictions, Refusable::Scales];
        match self.rng.u8(..18) {
            0 => Fault::SlowScrapes { millis: self.rng.u64(..5_000) },
            1 => Fault::BucketFails(seconds),
            2 => Fault::ApiFails(seconds.min(200)),
            3 => Fault::WatchStalls(ALL_CACHES[self.rng.usize(..ALL_CACHES.len())], 30),
            4..=5 => Fault::Refuse(calls[self.rng.usize(..4)], seconds),
            6 => Fault::BadRequests(3 * seconds),
            7 => Fault::RouterRestarts(self.rng.usize(..2)),
            8 => Fault::LeaderDies,
            _ => match self.rng.choice(self.receivers.keys().copied().collect::<Vec<_>>()) {
                Some(pod) => self.random_pod_fault(pod),
                None => Fault::LeaderDies,
            },
        }
    }
}
