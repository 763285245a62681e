//! What goes wrong through nobody's plan.

use std::time::Duration;

use super::{
    simulation::Simulation,
    state::{ControllerProcess, PodKey, PodPhase, ProcessCounters, Receiver, Refusable, Sickness},
};
use crate::{core::CacheKind, thanos::Counters, time::Time};

/// The seconds until another process may take the Lease of one that has died.
const LEASE: u64 = 15;

/// The numbers are seconds.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Its container restarts in place.
    Crash(PodKey, u64),
    /// The same, for lack of memory.
    OomKill(PodKey, u64),
    /// The same, and it comes back with an empty volume.
    LoseVolume(PodKey, u64),
    /// It fails its probe, and runs on.
    Hang(PodKey, u64),
    /// It stays Ready.
    FallsSick(PodKey, Sickness, u64),
    /// Past every budget.
    DeletePod(PodKey),
    /// The same, with no time to flush.
    DeleteByForce(PodKey),
    ScrapesHang(PodKey, u64),
    /// This far ahead.
    FutureSample(u64),
    /// Some forwards of one tenant fail at every pod.
    BadRequests(u64),
    RouterRestarts(usize),
    SlowScrapes {
        millis: u64,
    },
    BucketFails(u64),
    ApiFails(u64),
    WatchStalls(CacheKind, u64),
    Refuse(Refusable, u64),
    /// The standby takes over, or else a new process.
    LeaderDies,
    /// The same, after the leader has handed the Lease over.
    LeaderStops,
    /// A new process takes over, and its first list of that kind is slow.
    LeaderDiesAndListsLate(CacheKind, u64),
}

impl Simulation {
    pub fn suffer(&mut self, fault: Fault) -> &mut Self {
        self.log(format_args!("FAULT {fault:?}"));
        let now = self.now;
        let after = |seconds| now + Duration::from_secs(seconds);
        match fault {
            Fault::Crash(key, seconds) => self.crash(key, after(seconds)),
            Fault::OomKill(key, seconds) => {
                self.crash(key, after(seconds));
                self.receivers.entry(key).and_modify(|pod| pod.killed_at = Some(now));
            }
            Fault::LoseVolume(key, seconds) => {
                self.crash(key, after(seconds));
                self.replace_volume(key);
            }
            Fault::Hang(key, seconds) => _ = self.turn_unready(key, after(seconds)),
            Fault::FallsSick(key, sickness, seconds) => {
                if let Some(pod) = self.receivers.get_mut(&key).filter(|pod| pod.is_ready()) {
                    pod.sickness = Some((sickness, after(seconds)));
                }
            }
            Fault::DeletePod(key) => self.stop_pod(key),
            Fault::DeleteByForce(key) => {
                if let Some(pod) = self.receivers.get_mut(&key) {
                    pod.is_deleted_by_force = true;
                    pod.phase = PodPhase::Stopping { serves_until: None, gone_at: after(3) };
                    self.api.changed(CacheKind::Pods);
                }
            }
            Fault::ScrapesHang(key, seconds) => {
                _ = self.faults.scrapes_hang_until.insert(key, after(seconds))
            }
            Fault::FutureSample(seconds) => {
                self.volumes.values_mut().for_each(|volume| volume.future_sample = after(seconds))
            }
            Fault::BadRequests(seconds) => self.faults.bad_requests_until = after(seconds),
            Fault::RouterRestarts(index) => {
                let router = &mut self.routers[index];
                router.restarts += 1;
                router.refused_requests = 0;
                router.counters =
                    Counters { config_hash: router.counters.config_hash, ..Counters::default() };
                self.api.changed(CacheKind::Pods);
            }
            Fault::SlowScrapes { millis } => self.faults.scrape_time = Duration::from_millis(millis),
            Fault::BucketFails(seconds) => self.faults.bucket_fails_until = after(seconds),
            Fault::ApiFails(seconds) => {
                self.faults.api_fails_until = self.faults.api_fails_until.max(after(seconds));
                // Every watch breaks.
                self.api.versions.iter_mut().for_each(|version| *version += 1);
            }
            Fault::WatchStalls(kind, seconds) => {
                self.faults.watches_stall_until[kind as usize] = after(seconds)
            }
            Fault::Refuse(call, seconds) => self.faults.refusals_until[call as usize] = after(seconds),
            Fault::LeaderDies => self.replace_leader(after(LEASE)),
            Fault::LeaderStops => self.replace_leader(now),
            Fault::LeaderDiesAndListsLate(kind, seconds) => {
                self.controller = ControllerProcess::leader(&self.setup, after(LEASE));
                self.controller.delay_list(kind, Duration::from_secs(seconds));
            }
        }
        self
    }

    fn replace_leader(&mut self, time: Time) {
        let new = ControllerProcess::standby(&self.setup, time);
        self.controller = match &mut self.standby {
            Some(standby) => std::mem::replace(standby, new),
            None => new,
        };
        self.controller.leads_from = Some(time);
        self.controller.wake = self.controller.wake.min(time);
    }

    pub fn crash(&mut self, key: PodKey, until: Time) {
        if let Some(pod) = self.turn_unready(key, until) {
            pod.restarts += 1;
            pod.series_in_log = pod.counters.heads.iter().map(|head| head.series()).sum();
            pod.counters = ProcessCounters::default();
        }
    }

    /// `None` if it was not Ready.
    fn turn_unready(&mut self, key: PodKey, until: Time) -> Option<&mut Receiver> {
        let pod = self.receivers.get_mut(&key).filter(|pod| pod.is_ready())?;
        pod.phase = PodPhase::Failing { until };
        pod.ready_changed = self.now;
        self.api.changed(CacheKind::Pods);
        Some(pod)
    }

    /// Makes the pod hang soon after each time that it is back in the ring.
    pub fn flap(&mut self, key: PodKey, seconds: u64) -> &mut Self {
        let began = self.now;
        let mut was_listed = true;
        let mut changes = 0;
        while self.now.since(began).as_secs() < seconds {
            let is_listed = self.api.members().contains(key);
            changes += u64::from(std::mem::replace(&mut was_listed, is_listed) != is_listed);
            self.check_flapping(key, changes, began);
            if is_listed && self.receivers[&key].is_ready() && self.rng.bool() {
                self.suffer(Fault::Hang(key, 45));
            }
            self.run_for(5);
        }
        self
    }
}
