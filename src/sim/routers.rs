//! Routers: each has its own copy of the file, and forwards the senders' writes as Thanos places them.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use super::{
    Simulation,
    pods::{PodKey, PodSet},
    receiver::{PodPhase, Receiver},
};
use crate::{
    k8s::CacheKind,
    thanos::{Algorithm, Counters, Layout, Ring},
    time::Time,
};

const SERIES_PER_TENANT: u64 = 100;
/// Each tenant, and the seconds between its writes.
const SENDERS: [(&str, u64); 3] = [("steady", 1), ("big", 1), ("rare", 300)];

#[derive(Default)]
pub struct SimRouter {
    pub version: u64,
    next_look: Time,
    pub listed: PodSet,
    /// For each sender, the owners of each of its series.
    owners: Vec<Rc<[PodSet]>>,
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
                if !self.setup.routers_have_sync {
                    self.routers[index].next_look = self.in_seconds(60..=90);
                }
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
        router.owners =
            SENDERS.iter().map(|(tenant, _)| owners(ring_of(tenant), tenant, self.setup.copies)).collect();
        router.counters.config_hash = self.api.generated.as_ref().and_then(|map| Some(map.digests?.sha256));
        router.listed = listed;
        router.version = version;
    }

    fn forward(&mut self, index: usize, cut: PodSet) {
        if !self.samples.are_sent {
            return;
        }
        let is_reached = |pod: &Receiver| pod.is_serving() && pod.found_by_routers[index] <= self.now;
        let reached: PodSet =
            self.receivers.iter().filter(|(_, pod)| is_reached(pod)).map(|(&key, _)| key).collect();
        let reached = reached.without(cut);
        let quorum = self.setup.copies / 2 + 1;
        let mut sent_to = PodSet::default();
        for (sender, &(tenant, period)) in SENDERS.iter().enumerate() {
            let Some(owners) = self.routers[index].owners.get(sender).cloned() else { continue };
            if !(self.now.unix_seconds() as u64).is_multiple_of(period) {
                continue;
            }
            sent_to = owners.iter().fold(sent_to, |all, &owners| all.or(owners));
            let mut is_acknowledged = true;
            for &owners in owners.iter().filter(|owners| owners.and(reached).len() < quorum) {
                self.check_failed_write(tenant, index, owners, reached);
                is_acknowledged = false;
            }
            if is_acknowledged {
                owners.iter().for_each(|owners| self.samples.add(owners.and(reached), self.now));
            }
        }
        for key in sent_to.and(reached).iter() {
            self.receivers.get_mut(&key).unwrap().counters.writes += 1;
            self.volumes.get_mut(&key).unwrap().append(self.now);
        }
        let counters = &mut self.routers[index].counters;
        counters.forwarded += sent_to.and(reached).len() as u64;
        // A call that is cut counts as `Canceled`.
        counters.failed += sent_to.without(reached).without(cut).len() as u64;
    }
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
        Some((0..SERIES_PER_TENANT).map(pods).collect::<BTreeSet<_>>().into_iter().collect())
    };
    let key = format!("{tenant} {copies} {:?}", ring.map(|ring| &ring.endpoints));
    // Without a ring, a series has no owner.
    KNOWN.with_borrow_mut(|known| {
        known.entry(key).or_insert_with(|| place().unwrap_or([PodSet::default()].into())).clone()
    })
}
