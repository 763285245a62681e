//! Routers: each has its own copy of the file, and forwards the senders' writes as Thanos places them.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use super::{
    Simulation,
    pods::{PodKey, PodSet},
    receiver::{AHEAD, PodPhase, Receiver},
    series,
    setup::FileDelivery,
};
use crate::{
    k8s::CacheKind,
    thanos::{Algorithm, Counters, Layout, Ring},
    time::Time,
};

const SERIES_PER_TENANT: u64 = 100;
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
        if !self.samples.are_sent {
            return;
        }
        let now = self.now;
        let pods_that = |test: &dyn Fn(&Receiver) -> bool| -> PodSet {
            self.receivers.iter().filter(|(_, pod)| test(pod)).map(|(&key, _)| key).collect()
        };
        let reached =
            pods_that(&|pod| pod.is_serving() && pod.found_by_routers[index].max(pod.is_deaf_until) <= now);
        let reached = reached.without(cut);
        let refusing = pods_that(&|pod| pod.head_begins > now);
        let mut sent_to = PodSet::default();
        for (sender, &(tenant, period)) in self.setup.senders.iter().enumerate() {
            let Some(owners) = self.routers[index].owners.get(sender).cloned() else { continue };
            if !(now.unix_seconds() as u64).is_multiple_of(period) {
                continue;
            }
            let router = &mut self.routers[index];
            router.counters.requests += 1;
            if router.has_bad_template {
                router.counters.server_errors += 1;
                continue;
            }
            let all_owners = owners.iter().fold(PodSet::default(), |all, &owners| all.or(owners));
            let storing = match tenant {
                DUPLICATES => PodSet::default(),
                AHEAD if !self.faults.clock_stays_ahead => reached.without(refusing),
                _ => reached,
            };
            sent_to = sent_to.or(all_owners);
            for key in all_owners.and(reached).iter() {
                self.receive(key, tenant, storing.contains(key));
            }
            if tenant != DUPLICATES && !self.acknowledge(index, tenant, &owners, storing) {
                self.routers[index].counters.server_errors += 1;
            }
        }
        let counters = &mut self.routers[index].counters;
        counters.forwarded += sent_to.and(reached).len() as u64;
        // A call that is cut counts as `Canceled`.
        counters.failed += sent_to.without(reached).without(cut).len() as u64;
        counters.failed += u64::from(now < self.faults.bad_requests_until);
    }

    fn receive(&mut self, key: PodKey, tenant: &str, is_stored: bool) {
        let counters = &mut self.receivers.get_mut(&key).unwrap().counters;
        if is_stored {
            counters.writes += 1;
            counters.writes_of_ahead += u64::from(tenant == AHEAD);
            self.volumes.get_mut(&key).unwrap().append(self.now);
        } else {
            counters.conflicts += 1;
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
        Some(
            (0..if tenant == TINY { 1 } else { SERIES_PER_TENANT })
                .map(pods)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
        )
    };
    let key = format!("{tenant} {copies} {:?}", ring.map(|ring| &ring.endpoints));
    // Without a ring, a series has no owner.
    KNOWN.with_borrow_mut(|known| {
        known.entry(key).or_insert_with(|| place().unwrap_or([PodSet::default()].into())).clone()
    })
}
