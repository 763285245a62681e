//! Which pods get each series. Laying out a ring is slow, and the same few come up again and again.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use super::{
    setup::Setup,
    state::{PodKey, PodSet},
};
use crate::thanos::{Layout, Ring};

pub const SERIES_PER_TENANT: u64 = 100;
/// This tenant has a single series, and so writes to only some pods.
pub const TINY: &str = "tiny";
const SAMPLE_SERIES: u64 = 2_000;

/// Of one ring, for each of a set-up's senders.
pub struct Placement {
    /// The owners of each of its series. In an empty ring, a series has none.
    pub owners: Vec<Rc<[PodSet]>>,
    /// Counted from sample series, and not by the arcs that the controller adds up.
    pub shares: Rc<[(PodKey, f64)]>,
}

pub fn series_of(tenant: &str) -> u64 {
    if tenant == TINY { 1 } else { SERIES_PER_TENANT }
}

impl Placement {
    pub fn of(ring: &Ring, setup: &Setup) -> Rc<Self> {
        thread_local! {
            static KNOWN: RefCell<HashMap<String, Rc<Placement>>> = RefCell::default();
        }
        let key = format!("{:?}", (setup.algorithm, setup.copies, setup.senders, &ring.endpoints));
        KNOWN.with_borrow_mut(|known| {
            known.entry(key).or_insert_with(|| Self::new(ring, setup).into()).clone()
        })
    }

    fn new(ring: &Ring, setup: &Setup) -> Self {
        let layout = Layout::new(ring, setup.algorithm, setup.copies);
        let pods: Vec<_> = ring.endpoints.iter().map(|endpoint| PodKey::parse(&endpoint.address)).collect();
        let owners_of = |tenant: &str, series| {
            let hash = twox_hash::XxHash64::oneshot(series, tenant.as_bytes());
            layout.iter().flat_map(|layout| layout.owners(hash)).map(|owner| pods[owner]).collect::<PodSet>()
        };
        let mut owners = Vec::new();
        for &(tenant, _) in setup.senders {
            let distinct: BTreeSet<_> =
                (0..series_of(tenant)).map(|series| owners_of(tenant, series)).collect();
            owners.push(distinct.into_iter().collect());
        }
        let mut shares: Vec<_> = pods.iter().map(|&pod| (pod, 0.0)).collect();
        for hash in (0..SAMPLE_SERIES).map(|series| series * ((u64::MAX / SAMPLE_SERIES) | 1)) {
            for owner in layout.iter().flat_map(|layout| layout.owners(hash)) {
                shares[owner].1 += 1.0 / SAMPLE_SERIES as f64;
            }
        }
        Self { owners, shares: shares.into() }
    }
}
