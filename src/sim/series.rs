//! The series in the heads: how they come and go, what too many do, and which size they really need.

use std::time::Duration;

use super::{
    checks::Check,
    faults::Fault,
    placement::SERIES_PER_TENANT,
    simulation::Simulation,
    state::{AHEAD, PodKey, PodPhase},
};
use crate::{model::ReplicasRequest, thanos::SeriesLimits};

pub const SERIES_PER_POD: u64 = 4_000;
/// A pod with too many series lives this long, and then needs this many seconds to replay its log.
const TIME_TO_DIE: Duration = Duration::from_mins(4);
const REPLAY_SECONDS: u64 = 120;
/// For a new load to reach the heads, and for a scrape to show it.
const TIME_TO_SEE_LOAD: Duration = Duration::from_mins(3);

impl Simulation {
    pub fn fill_heads(&mut self) {
        let router = &self.routers[0];
        let of_tenants = [self.series, if router.main_takes_big { self.series_of_big } else { 0 }];
        let load = of_tenants.iter().sum();
        if self.loads.last().is_none_or(|&(_, last)| last != load) {
            self.loads.push((self.now, load));
        }
        let mut dying = Vec::new();
        for (&key, pod) in &mut self.receivers {
            if !pod.is_serving() || pod.found_by_routers[0] > self.now {
                continue;
            }
            // A pod that is listed and has no share is in a tenant's own ring.
            let owned = match router.shares.iter().find(|&&(owner, _)| owner == key) {
                Some((_, share)) => of_tenants.map(|series| (series as f64 * share) as u64),
                None if router.listed.contains(key) => [0, SERIES_PER_TENANT],
                None => [0, 0],
            };
            for (head, series) in std::iter::zip(&mut pod.counters.heads, owned) {
                head.own(series, self.now, self.setup.block_duration * 3 / 2);
            }
            let has_too_many = owned.iter().sum::<u64>() > self.setup.most_series;
            if has_too_many && pod.is_ready() && pod.ready_changed + TIME_TO_DIE <= self.now {
                dying.push(key);
            }
        }
        for key in dying {
            self.suffer(Fault::OomKill(key, REPLAY_SECONDS));
        }
    }

    /// The largest first.
    pub fn tenants_in_head(&self, key: PodKey) -> Vec<(String, u64)> {
        let pod = &self.receivers[&key];
        let [mut steady, big] = pod.counters.heads.each_ref().map(|head| head.series());
        if let PodPhase::Failing { .. } = pod.phase {
            let replayed = self.now.since(pod.ready_changed).as_secs().min(REPLAY_SECONDS);
            steady = steady.max(pod.series_in_log * replayed / REPLAY_SECONDS);
        }
        let mut tenants = vec![("steady".to_owned(), steady), (AHEAD.to_owned(), big)];
        tenants.retain(|&(_, series)| series > 0);
        tenants.sort_by_key(|&(_, series)| std::cmp::Reverse(series));
        tenants
    }

    /// As Thanos counts by default: the sum over all heads.
    pub fn is_over_limit(&self, tenant: &str) -> bool {
        let counted = || self.receivers.values().map(|pod| pod.counters.heads[1].series()).sum::<u64>();
        tenant == AHEAD && self.series_limit > 0 && counted() >= self.series_limit
    }

    pub fn limits_of(&self, router: usize) -> SeriesLimits {
        let mut limits = SeriesLimits::default();
        if self.series_limit > 0 {
            limits.add_limit(AHEAD, self.series_limit);
            limits.add_refusals(AHEAD, self.routers[router].refused_requests);
        }
        limits
    }

    /// The series that the ring "main" should hold at most, with that many replicas in each StatefulSet.
    pub fn series_for(&self, replicas: u32) -> u64 {
        SERIES_PER_POD * u64::from(replicas) * self.setup.sets().len() as u64 / self.setup.copies as u64
    }

    /// The smallest reading may be up to a tenth too low.
    pub fn is_too_small(&self) -> bool {
        let annotation = self.api.sets[0].as_ref().and_then(|set| set.replicas_annotation.as_deref());
        let Some(ReplicasRequest::Range(range)) = annotation.map(ReplicasRequest::parse) else {
            return false;
        };
        let Some((size, &(_, load))) = self.api.chosen_replicas().zip(self.loads.last()) else {
            return false;
        };
        size < *range.end() && load * 9 / 10 > self.series_for(size)
    }

    /// After a write of the generated ConfigMap. `before` is the size that the ring had been given until then.
    pub fn check_chosen_size(&self, before: u32) {
        let annotation = self.api.sets[0].as_ref().and_then(|set| set.replicas_annotation.as_deref());
        let Some(ReplicasRequest::Range(range)) = annotation.map(ReplicasRequest::parse) else { return };
        let Some(size) = self.api.chosen_replicas().filter(|&size| size < before.min(*range.end())) else {
            return;
        };
        let first = self.loads.partition_point(|&(since, _)| since + TIME_TO_SEE_LOAD <= self.now);
        let lately = self.loads[first.saturating_sub(1)..].iter().map(|&(_, load)| load);
        if let Some(load) = lately.min().filter(|&load| load > self.series_for(size)) {
            self.violate(
                Check::NoShrinkBelowTheLoad,
                format_args!("the ring goes to {size} replicas, with {load} series"),
            );
        }
    }
}
