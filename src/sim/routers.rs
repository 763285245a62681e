//! Routers: each has its own copy of the file, and forwards the senders' writes as Thanos places them.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use super::{
    Simulation,
    pods::{PodKey, PodSet},
    receiver::{AHEAD, PodPhase, Receiver, Sickness},
    series,
    setup::FileDelivery,
};
use crate::{
    k8s::CacheKind,
    thanos::{Algorithm, Counters, Layout, Ring},
    time::Time,
};

pub const SERIES_PER_TENANT: u64 = 100;
/// Every pod answers this tenant with a conflict.
pub const DUPLICATES: &str = "duplicates";
/// This tenant has a single series, and so writes to only some pods.
pub const TINY: &str = "tiny";

#[derive(Default)]
pub struct SimRouter {
    pub version: u64,
    pub next_look: Time,
    pub listed: PodSet,
    /// For each sender, the owners of each of its series.
    owners: Vec<Rc<[PodSet]>>,
    /// Of the last ring's series.
    pub shares: Rc<[(PodKey, f64)]>,
    /// It answers every write with a 500, and forwards none.
    pub has_bad_template: bool,
    pub restarts: u32,
    pub counters: Counters,
}

impl Simulation {
    pub(super) fn run_routers(&mut self) {
        self.keep_connection();
        for index in 0..self.routers.len() {
            let version = self.api.versions[CacheKind::Generated as usize];
            if self.routers[index].next_look <= self.now {
                let can_read = self.now >= self.faults.api_fails_until;
                if can_read && self.routers[index].version != version {
                    self.load_file(index, version);
                }
                self.routers[index].next_look = match self.setup.file_delivery {
                    FileDelivery::Sync => self.now,
                    FileDelivery::Kubelet => self.in_seconds(60..=90),
                    FileDelivery::RefreshInterval => self.in_seconds(300..=390),
                };
            }
            self.forward(index, PodSet::default());
        }
    }

    /// Senders dial the Service again only when their receiver has stopped serving.
    fn keep_connection(&mut self) {
        let is_serving = |key| self.receivers.get(&key).is_some_and(Receiver::is_serving);
        if self.setup.receivers_route && !self.connected_to.is_some_and(is_serving) {
            let ready = self.receivers.iter().filter(|(_, pod)| pod.is_serving() && !pod.is_stopping());
            self.connected_to = self.rng.choice(ready.map(|(&key, _)| key).collect::<Vec<_>>());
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
        let listed: PodSet = file.endpoints().map(|endpoint| PodKey::parse(&endpoint.address)).collect();
        let earlier = self.routers[index].listed;
        if !earlier.without(listed).is_empty() {
            // The write that is in flight loses its calls to the pods that leave.
            self.forward(index, earlier.without(listed));
        }
        for key in listed.without(earlier).iter() {
            // It dials these afresh.
            if let Some(pod) = self.receivers.get_mut(&key).filter(|pod| pod.phase == PodPhase::Ready) {
                pod.found_by_routers[index] = self.now;
            }
        }
        if listed != earlier {
            self.log(format_args!("router {index} loads a file of {}", listed.len()));
        }
        let ring_of = |tenant: &str| {
            file.0
                .iter()
                .find(|ring| ring.tenants.is_empty() || ring.tenants.iter().any(|name| name == tenant))
        };
        let router = &mut self.routers[index];
        router.owners = self
            .setup
            .senders
            .iter()
            .map(|(tenant, _)| owners(ring_of(tenant), tenant, self.setup.copies))
            .collect();
        router.counters.config_hash = self.api.generated.as_ref().and_then(|map| Some(map.digests?.sha256));
        router.shares = shares(ring_of(""), self.setup.copies);
        router.listed = listed;
        router.version = version;
    }

    fn forward(&mut self, index: usize, cut: PodSet) {
        let has_senders = if self.setup.receivers_route {
            index == 0 && self.connected_to.is_some()
        } else {
            !self.faults.routers_are_unready
        };
        if !self.samples.are_sent || !has_senders {
            return;
        }
        let now = self.now;
        let pods_that = |test: &dyn Fn(&Receiver) -> bool| -> PodSet {
            self.receivers.iter().filter(|(_, pod)| test(pod)).map(|(&key, _)| key).collect()
        };
        let with = |sickness| pods_that(&|pod| pod.sickness_at(now) == Some(sickness));
        let local: PodSet = self.connected_to.into_iter().collect();
        let found = pods_that(&|pod| pod.is_serving() && pod.found_by_routers[index] <= now);
        let connected = found.without(with(Sickness::CutOff)).without(cut).or(local);
        let stuck = with(Sickness::Stuck).and(connected);
        let reached = connected.without(stuck).without(with(Sickness::Deaf));
        let slow = with(Sickness::Late).and(connected).or(stuck);
        let refusing = pods_that(&|pod| pod.head_begins > now);
        let (mut sent_to, mut timed_out) = (PodSet::default(), PodSet::default());
        for (sender, &(tenant, period)) in self.setup.senders.iter().enumerate() {
            let Some(owners) = self.routers[index].owners.get(sender).cloned() else { continue };
            if !(now.unix_seconds() as u64).is_multiple_of(period) {
                continue;
            }
            self.router_counters(index).requests += 1;
            if self.routers[index].has_bad_template {
                self.router_counters(index).server_errors += 1;
                continue;
            }
            let all_owners = owners.iter().fold(PodSet::default(), |all, &owners| all.or(owners));
            let storing = match tenant {
                DUPLICATES => PodSet::default(),
                AHEAD if !self.faults.clock_stays_ahead => reached.without(refusing),
                _ => reached,
            };
            sent_to = sent_to.or(all_owners);
            for key in all_owners.and(reached.or(stuck)).iter() {
                self.receive(key, tenant, storing.contains(key));
            }
            // A full queue for one peer blocks the whole request.
            let is_stalled = self.setup.has_default_workers && !all_owners.and(slow).is_empty();
            timed_out = timed_out.or(all_owners.and(if is_stalled { slow } else { stuck }));
            self.failed_writes += u64::from(is_stalled);
            if is_stalled || (tenant != DUPLICATES && !self.acknowledge(index, tenant, &owners, storing)) {
                self.router_counters(index).server_errors += 1;
            }
        }
        if self.setup.uses_capnproto {
            return;
        }
        let has_bad_requests = now < self.faults.bad_requests_until;
        // A call that is cut counts as `Canceled`.
        let calls = sent_to.without(local).without(cut);
        let answered = calls.and(reached).without(timed_out);
        let counters = self.router_counters(index);
        counters.forwarded += answered.len() as u64;
        counters.timed_out += calls.and(timed_out).len() as u64;
        counters.failed += calls.without(answered).len() as u64 + u64::from(has_bad_requests);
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
            counters.shown.appended += series_of(tenant);
            counters.writes_of_ahead += u64::from(tenant == AHEAD);
            self.volumes.get_mut(&key).unwrap().append(self.now);
        } else {
            counters.shown.conflicts += u64::from(is_grpc_call);
        }
    }

    /// Returns whether every series had quorum.
    fn acknowledge(&mut self, router: usize, tenant: &str, owners: &[PodSet], storing: PodSet) -> bool {
        let quorum = self.setup.copies / 2 + 1;
        let mut is_acknowledged = true;
        for &owners in owners.iter().filter(|owners| owners.and(storing).len() < quorum) {
            self.check_failed_write(tenant, router, owners, storing);
            is_acknowledged = false;
        }
        if is_acknowledged {
            owners.iter().for_each(|owners| self.samples.add(owners.and(storing), self.now));
        }
        is_acknowledged
    }
}

fn series_of(tenant: &str) -> u64 {
    if tenant == TINY { 1 } else { SERIES_PER_TENANT }
}

fn shares(ring: Option<&Ring>, copies: usize) -> Rc<[(PodKey, f64)]> {
    type Shares = Rc<[(PodKey, f64)]>;
    thread_local! {
        static KNOWN: RefCell<HashMap<String, Shares>> = RefCell::default();
    }
    let Some(ring) = ring else { return Rc::default() };
    let key = format!("{copies} {:?}", ring.endpoints);
    KNOWN.with_borrow_mut(|known| {
        known.entry(key).or_insert_with(|| series::shares(ring, copies).into()).clone()
    })
}

/// Laying out a ring is slow, and the same few come up again and again.
fn owners(ring: Option<&Ring>, tenant: &str, copies: usize) -> Rc<[PodSet]> {
    thread_local! {
        static KNOWN: RefCell<HashMap<String, Rc<[PodSet]>>> = RefCell::default();
    }
    let place = || {
        let ring = ring?;
        let layout = Layout::new(ring, Algorithm::Ketama, copies)?;
        let pods = |series| {
            let hash = twox_hash::XxHash64::oneshot(series, tenant.as_bytes());
            layout
                .owners(hash)
                .into_iter()
                .map(|owner| PodKey::parse(&ring.endpoints[owner].address))
                .collect()
        };
        Some((0..series_of(tenant)).map(pods).collect::<BTreeSet<_>>().into_iter().collect())
    };
    let key = format!("{tenant} {copies} {:?}", ring.map(|ring| &ring.endpoints));
    // Without a ring, a series has no owner.
    KNOWN.with_borrow_mut(|known| {
        known.entry(key).or_insert_with(|| place().unwrap_or([PodSet::default()].into())).clone()
    })
}
