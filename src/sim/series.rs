//! How many series the senders have, and how many of them each receiver's head holds.

use std::{collections::VecDeque, time::Duration};

use super::{Simulation, pods::PodKey, routers::SERIES_PER_TENANT};
use crate::{
    thanos::{Algorithm, Layout, Ring},
    time::Time,
};

/// A head holds a series for this long after its last sample.
const LINGERING: Duration = Duration::from_hours(3);

/// The most series that a pod has owned lately. The first entry is the largest.
#[derive(Default)]
pub struct HeadSeries(VecDeque<(Time, u64)>);

impl HeadSeries {
    pub fn count(&self) -> u64 {
        self.0.front().map_or(0, |&(_, series)| series)
    }

    fn own(&mut self, series: u64, now: Time) {
        while self.0.pop_back_if(|(_, earlier)| *earlier <= series).is_some() {}
        self.0.push_back((now, series));
        while self.0.pop_front_if(|(time, _)| *time + LINGERING < now).is_some() {}
    }
}

impl Simulation {
    pub(super) fn fill_heads(&mut self) {
        let router = &self.routers[0];
        for (key, pod) in
            self.receivers.iter_mut().filter(|(_, pod)| self.samples.are_sent && pod.is_serving())
        {
            let share = router.shares.iter().find(|(owner, _)| owner == key).map(|&(_, share)| share);
            // A pod that is listed and has no share is in a tenant's own ring.
            let series = match share {
                Some(share) => (self.series as f64 * share) as u64,
                None if router.listed.contains(*key) => SERIES_PER_TENANT,
                None => 0,
            };
            if pod.found_by_routers[0] <= self.now {
                pod.counters.head_series.own(series, self.now);
            }
        }
    }
}

/// Counted from sample series, and not by the arcs that the controller adds up.
pub fn shares(ring: &Ring, copies: usize) -> Vec<(PodKey, f64)> {
    const SAMPLES: u64 = 5_000;
    let mut shares: Vec<_> =
        ring.endpoints.iter().map(|endpoint| (PodKey::parse(&endpoint.address), 0.0)).collect();
    let Some(layout) = Layout::new(ring, Algorithm::Ketama, copies) else { return shares };
    for owner in (0..SAMPLES).flat_map(|series| layout.owners(series * (u64::MAX / SAMPLES))) {
        shares[owner].1 += 1.0 / SAMPLES as f64;
    }
    shares
}
