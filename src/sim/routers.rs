//! Routers load the file, and forward the senders' writes as Thanos places them.

use std::rc::Rc;

use super::{
    placement::{Placement, series_of},
    simulation::Simulation,
    state::{AHEAD, PodKey, PodSet, Receiver, Sickness},
};
use crate::{
    core::CacheKind,
    thanos::{Counters, Ring},
};

/// Every pod answers this tenant with a conflict.
pub const DUPLICATES: &str = "duplicates";

/// What becomes of one router's calls in one second.
#[derive(Default)]
struct Peers {
    /// These store what they get.
    reached: PodSet,
    /// These begin a write, and never end it.
    stuck: PodSet,
    /// These keep the router's workers busy.
    slow: PodSet,
    /// These refuse the tenant whose clock was ahead.
    refusing: PodSet,
}

impl Simulation {
    pub fn run_routers(&mut self) {
        self.keep_connection();
        for index in 0..self.routers.len() {
            let version = self.api.versions[CacheKind::Generated as usize];
            if self.routers[index].next_look <= self.now {
                let can_read = self.now >= self.faults.api_fails_until;
                if can_read && self.routers[index].version != version {
                    self.load_file(index, version);
                }
                self.routers[index].next_look = self.in_seconds(self.setup.file_delivery.seconds());
            }
            self.forward(index, PodSet::default());
        }
    }

    /// Senders dial the Service again only when their receiver has stopped serving.
    fn keep_connection(&mut self) {
        let is_serving = |key| self.receivers.get(&key).is_some_and(Receiver::is_serving);
        if self.setup.receivers_route && !self.connected_to.is_some_and(is_serving) {
            let ready: Vec<_> = self.pods_that(|pod| pod.is_serving() && pod.is_ready()).iter().collect();
            self.connected_to = self.rng.choice(ready);
        }
    }

    fn router_counters(&mut self, index: usize) -> &mut Counters {
        match self.connected_to {
            Some(key) => &mut self.receivers.get_mut(&key).unwrap().counters.shown,
            None => &mut self.routers[index].counters,
        }
    }

    fn load_file(&mut self, index: usize, version: u64) {
        let Some(file) = self.api.published().cloned() else { return };
        let (earlier, listed) = (self.routers[index].listed, self.api.members());
        if listed != earlier {
            self.log(format_args!("router {index} loads a file of {}", listed.len()));
        }
        if !earlier.without(listed).is_empty() {
            // The write that is in flight loses its calls to the pods that leave.
            self.forward(index, earlier.without(listed));
        }
        for key in listed.without(earlier).iter() {
            // It dials these afresh.
            if let Some(pod) = self.receivers.get_mut(&key).filter(|pod| pod.is_ready()) {
                pod.found_by_routers[index] = self.now;
            }
        }
        let placement = |tenant: &str| {
            let takes_it =
                |ring: &&Ring| ring.tenants.is_empty() || ring.tenants.iter().any(|name| name == tenant);
            Placement::of(file.0.iter().find(takes_it).unwrap_or(&Ring::default()), &self.setup)
        };
        let router = &mut self.routers[index];
        let senders = self.setup.senders.iter().enumerate();
        router.owners =
            senders.map(|(sender, (tenant, _))| placement(tenant).owners[sender].clone()).collect();
        router.shares = placement("").shares.clone();
        router.main_takes_big = Rc::ptr_eq(&placement(AHEAD), &placement(""));
        router.counters.config_hash = self.api.generated.as_ref().and_then(|map| Some(map.digests?.sha256));
        router.listed = listed;
        router.version = version;
    }

    /// `cut` are the pods that leave its file at this moment.
    fn forward(&mut self, index: usize, cut: PodSet) {
        let is_dialled = if self.setup.receivers_route {
            index == 0 && self.connected_to.is_some()
        } else {
            !self.faults.routers_are_unready
        };
        if !self.has_senders || !is_dialled {
            return;
        }
        let peers = self.peers(index, cut);
        let (mut sent_to, mut timed_out) = (PodSet::default(), PodSet::default());
        for (sender, &(tenant, period)) in self.setup.senders.iter().enumerate() {
            let Some(owners) = self.routers[index].owners.get(sender).cloned() else { continue };
            // Even a rare write can be the one that is in flight.
            let is_due = (self.now.unix_seconds() as u64).is_multiple_of(period) || !cut.is_empty();
            if !is_due || self.faults.silent_tenants.contains(&tenant) {
                continue;
            }
            self.router_counters(index).requests += 1;
            if self.is_over_limit(tenant) {
                self.routers[index].refused_requests += 1;
                self.seen.refused_writes += 1;
                continue;
            }
            if self.routers[index].has_bad_template {
                self.router_counters(index).server_errors += 1;
                continue;
            }
            let all_owners = owners.iter().fold(PodSet::default(), |all, &owners| all.or(owners));
            let storing = match tenant {
                DUPLICATES => PodSet::default(),
                AHEAD if !self.faults.clock_stays_ahead => peers.reached.without(peers.refusing),
                _ => peers.reached,
            };
            sent_to = sent_to.or(all_owners);
            for key in all_owners.and(peers.reached.or(peers.stuck)).iter() {
                self.receive(key, tenant, storing.contains(key));
            }
            // The calls to a slow peer fill its queue, and a full queue blocks the whole request.
            let is_stalled = self.setup.has_default_workers && !all_owners.and(peers.slow).is_empty();
            timed_out = timed_out.or(all_owners.and(if is_stalled { peers.slow } else { peers.stuck }));
            if is_stalled || (tenant != DUPLICATES && !self.acknowledge(index, tenant, &owners, storing, cut))
            {
                self.seen.failed_writes += 1;
                self.router_counters(index).server_errors += 1;
            }
        }
        if self.setup.uses_capnproto {
            return;
        }
        let has_bad_requests = self.now < self.faults.bad_requests_until;
        // A call that is cut counts as `Canceled`.
        let calls = sent_to.without(self.connected_to.into_iter().collect()).without(cut);
        let answered = calls.and(peers.reached).without(timed_out);
        let counters = self.router_counters(index);
        counters.forwarded += answered.len() as u64;
        counters.timed_out += calls.and(timed_out).len() as u64;
        counters.failed += calls.without(answered).len() as u64 + u64::from(has_bad_requests);
    }

    fn peers(&self, router: usize, cut: PodSet) -> Peers {
        let mut peers = Peers::default();
        for (&key, pod) in &self.receivers {
            let sickness = pod.sickness_at(self.now);
            let is_found = pod.is_serving() && pod.found_by_routers[router] <= self.now;
            let is_connected = is_found && sickness != Some(Sickness::CutOff) && !cut.contains(key);
            if !is_connected && self.connected_to != Some(key) {
                continue;
            }
            match sickness {
                Some(Sickness::Deaf) => {}
                Some(Sickness::Stuck) => peers.stuck.insert(key),
                None | Some(Sickness::Late | Sickness::CutOff) => peers.reached.insert(key),
            }
            if matches!(sickness, Some(Sickness::Late | Sickness::Stuck)) {
                peers.slow.insert(key);
            }
            if pod.head_begins > self.now {
                peers.refusing.insert(key);
            }
        }
        peers
    }

    fn receive(&mut self, key: PodKey, tenant: &str, is_stored: bool) {
        let is_grpc_call = !self.setup.uses_capnproto && self.connected_to != Some(key);
        let pod = self.receivers.get_mut(&key).unwrap();
        let sickness = pod.sickness_at(self.now);
        let counters = &mut pod.counters;
        counters.shown.started += u64::from(is_grpc_call);
        if sickness == Some(Sickness::Stuck) {
            return;
        }
        // Those that were stuck end too.
        counters.shown.handled = counters.shown.started;
        if is_stored {
            counters.shown.accepted += u64::from(is_grpc_call);
            counters.writes_of_ahead += u64::from(tenant == AHEAD);
            self.append(key, series_of(tenant));
        } else {
            counters.shown.conflicts += u64::from(is_grpc_call);
        }
    }

    /// Returns whether every series had quorum.
    fn acknowledge(
        &mut self,
        router: usize,
        tenant: &str,
        owners: &[PodSet],
        storing: PodSet,
        cut: PodSet,
    ) -> bool {
        if let Some(&owners) = owners.iter().find(|owners| owners.and(storing).len() < self.setup.quorum()) {
            let failed = owners.without(storing);
            let what = format_args!(
                "router {router} fails a write of {tenant:?}, which needs {owners}, at {failed}"
            );
            self.check_failed_write(what, cut);
            return false;
        }
        self.samples.extend(owners.iter().map(|owners| (owners.and(storing), self.now)));
        true
    }
}
