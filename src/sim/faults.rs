//! What goes wrong through nobody's plan.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Simulation,
    api_server::Refusable,
    checks::Blame,
    controller::ControllerProcess,
    pods::PodKey,
    receiver::{PodPhase, ProcessCounters, Receiver, Sickness},
};
use crate::{k8s::CacheKind, thanos::Counters, time::Time};

#[derive(Default)]
pub struct Faults {
    pub api_fails_until: Time,
    pub pod_reads_fail_until: Time,
    pub bucket_fails_until: Time,
    pub bad_requests_until: Time,
    /// Of the separate routers. Senders get no connection meanwhile.
    pub routers_are_unready: bool,
    /// The tenant that sent a sample from the future sends only such samples, so no head refuses them.
    pub clock_stays_ahead: bool,
    /// No other node can run a pod of a node that is being drained, so its new pod starts only when that drain is over.
    pub volumes_are_local: bool,
    /// Several receivers show one IP address, as when a lost node's pod still has the one that a new pod was given.
    pub addresses_repeat: bool,
    /// For each [`CacheKind`].
    pub watches_stall_until: [Time; 5],
    /// For each [`Refusable`].
    refusals_until: [Time; 4],
    /// Until then, no budget can be expected to follow the pods.
    pub guard_is_away_until: Time,
    /// Of a receiver.
    pub scrape_time: Duration,
    pub scrapes_hang_until: BTreeMap<PodKey, Time>,
}

/// The numbers are seconds.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Its container restarts in place.
    Crash(PodKey, u64),
    /// The same, for lack of memory.
    OomKill(PodKey, u64),
    /// It fails its probe, and runs on.
    Hang(PodKey, u64),
    /// It stays Ready.
    FallsSick(PodKey, Sickness, u64),
    /// This far ahead.
    FutureSample(u64),
    /// Some forwards of one tenant fail at every pod.
    BadRequests(u64),
    RouterRestarts(usize),
    /// Past every budget.
    DeletePod(PodKey),
    ScrapesHang(PodKey, u64),
    SlowScrapes {
        millis: u64,
    },
    BucketFails(u64),
    ApiFails(u64),
    WatchStalls(CacheKind, u64),
    Refuse(Refusable, u64),
    LeaderDies,
    /// The same, and the next leader's first list of that kind is slow.
    LeaderDiesAndListsLate(CacheKind, u64),
}

impl Faults {
    /// The error is an HTTP status.
    pub fn admit(&self, call: Refusable, now: Time) -> Result<(), u16> {
        if now < self.api_fails_until {
            return Err(503);
        }
        if now < self.refusals_until[call as usize] { Err(403) } else { Ok(()) }
    }
}

impl Simulation {
    pub fn suffer(&mut self, fault: Fault) -> &mut Self {
        self.log(format_args!("FAULT {fault:?}"));
        let now = self.now;
        let after = |seconds| now + Duration::from_secs(seconds);
        let mut away_for = None;
        match fault {
            Fault::Crash(key, seconds) => {
                if let Some(pod) = self.turn_unready(key, after(seconds)) {
                    pod.restarts += 1;
                    pod.counters = ProcessCounters::default();
                }
            }
            Fault::OomKill(key, seconds) => {
                self.suffer(Fault::Crash(key, seconds));
                self.receivers.entry(key).and_modify(|pod| pod.killed_at = Some(now));
            }
            Fault::Hang(key, seconds) => _ = self.turn_unready(key, after(seconds)),
            Fault::FallsSick(key, sickness, seconds) => {
                if let Some(pod) = self.receivers.get_mut(&key).filter(|pod| pod.phase == PodPhase::Ready) {
                    pod.sickness = Some((sickness, after(seconds)));
                    if sickness != Sickness::Late || self.setup.has_default_workers {
                        self.begin_outage(key, Blame::HiddenFault);
                    }
                }
            }
            Fault::FutureSample(seconds) => {
                self.volumes.values_mut().for_each(|volume| volume.future_sample = after(seconds))
            }
            Fault::BadRequests(seconds) => self.faults.bad_requests_until = after(seconds),
            Fault::RouterRestarts(index) => {
                let router = &mut self.routers[index];
                router.restarts += 1;
                router.counters =
                    Counters { config_hash: router.counters.config_hash, ..Counters::default() };
                self.api.changed(CacheKind::Pods);
            }
            Fault::DeletePod(key) => self.stop_pod(key, Blame::Fault),
            Fault::ScrapesHang(key, seconds) => {
                _ = self.faults.scrapes_hang_until.insert(key, after(seconds))
            }
            Fault::SlowScrapes { millis } => self.faults.scrape_time = Duration::from_millis(millis),
            Fault::BucketFails(seconds) => self.faults.bucket_fails_until = after(seconds),
            Fault::ApiFails(seconds) => {
                self.faults.api_fails_until = self.faults.api_fails_until.max(after(seconds));
                // Every watch breaks.
                self.api.versions.iter_mut().for_each(|version| *version += 1);
                away_for = Some(seconds);
            }
            Fault::WatchStalls(kind, seconds) => {
                self.faults.watches_stall_until[kind as usize] = after(seconds);
                away_for = Some(seconds);
            }
            Fault::Refuse(call, seconds) => {
                self.faults.refusals_until[call as usize] = after(seconds);
                away_for = matches!(call, Refusable::Budgets).then_some(seconds);
            }
            Fault::LeaderDies => {
                self.controller = ControllerProcess::new(&self.setup, after(15));
                self.note_lost_verdicts();
                away_for = Some(15);
            }
            Fault::LeaderDiesAndListsLate(kind, seconds) => {
                self.suffer(Fault::LeaderDies).controller.delay_list(kind, Duration::from_secs(seconds));
                away_for = Some(15 + seconds);
            }
        }
        if let Some(seconds) = away_for {
            // A retry may be five seconds off.
            self.faults.guard_is_away_until = self.faults.guard_is_away_until.max(after(seconds + 6));
        }
        self
    }

    /// `None` if it was not Ready.
    fn turn_unready(&mut self, key: PodKey, until: Time) -> Option<&mut Receiver> {
        let pod = self.receivers.get_mut(&key).filter(|pod| pod.phase == PodPhase::Ready)?;
        pod.phase = PodPhase::Failing { until };
        pod.ready_changed = self.now;
        self.api.changed(CacheKind::Pods);
        self.begin_outage(key, Blame::Fault);
        self.receivers.get_mut(&key)
    }

    pub(super) fn random_fault(&mut self) -> Fault {
        let pod = *self.rng.choice(self.receivers.keys()).unwrap();
        let seconds = [10, 45, 200, 700][self.rng.usize(..4)];
        let kinds = [CacheKind::StatefulSets, CacheKind::Pods, CacheKind::Generated, CacheKind::Budgets];
        let calls = [Refusable::File, Refusable::Budgets, Refusable::Evictions, Refusable::Scales];
        match self.rng.u8(..21) {
            0 => Fault::Crash(pod, seconds),
            1 => Fault::OomKill(pod, seconds),
            2 => Fault::Hang(pod, seconds),
            3 => Fault::DeletePod(pod),
            4 => Fault::ScrapesHang(pod, seconds),
            5 => Fault::SlowScrapes { millis: self.rng.u64(..5_000) },
            6 => Fault::BucketFails(seconds),
            7 => Fault::ApiFails(seconds.min(200)),
            8 => Fault::WatchStalls(kinds[self.rng.usize(..4)], 30),
            9..=10 => Fault::Refuse(calls[self.rng.usize(..4)], seconds),
            11..=12 => Fault::FallsSick(pod, Sickness::Deaf, 3 * seconds),
            13 => Fault::BadRequests(3 * seconds),
            14 => Fault::RouterRestarts(self.rng.usize(..2)),
            15 => Fault::FallsSick(pod, Sickness::CutOff, 3 * seconds),
            16 => Fault::FallsSick(pod, Sickness::Late, 3 * seconds),
            17 => Fault::FallsSick(pod, Sickness::Stuck, 3 * seconds),
            18 => Fault::LeaderDiesAndListsLate(kinds[self.rng.usize(..4)], 5),
            _ => Fault::LeaderDies,
        }
    }

    /// Makes the pod hang soon after each time that it is back in the ring.
    pub fn flap(&mut self, key: PodKey, seconds: u64) -> &mut Self {
        let began = self.now;
        let mut was_listed = true;
        let mut changes = 0;
        while self.violation.is_none() && self.now.since(began).as_secs() < seconds {
            let is_listed =
                self.api.published().unwrap().endpoints().any(|member| PodKey::parse(&member.address) == key);
            changes += u64::from(std::mem::replace(&mut was_listed, is_listed) != is_listed);
            self.check_flapping(key, changes, began);
            if is_listed && self.receivers[&key].phase == PodPhase::Ready && self.rng.bool() {
                self.suffer(Fault::Hang(key, 45));
            }
            self.run_for(5);
        }
        self
    }
}
