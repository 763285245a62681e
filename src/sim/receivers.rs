//! What the receivers do by themselves: they fill their heads, upload their blocks, and show their metrics.

use std::{collections::BTreeMap, time::Duration};

use super::{
    placement::SERIES_PER_TENANT,
    setup::LONGEST_STORE_LAG,
    simulation::Simulation,
    state::{AHEAD, DataVolume, Head, MOST_ORDINALS, PodKey, PodSet},
};
use crate::{
    rules::health::ScrapeRequest,
    thanos::{Counters, Detail, Metrics, NotableTenants, Shipping, Storage, Tenant},
};

const SYNC_PERIOD: Duration = Duration::from_secs(30);

impl Simulation {
    pub fn run_receivers(&mut self) {
        let now = self.now;
        for key in self.pods_that(|pod| pod.is_ready() && pod.counters.next_sync <= now).iter() {
            let has_synced = self.upload(key);
            let counters = &mut self.receivers.get_mut(&key).unwrap().counters;
            *(if has_synced { &mut counters.syncs } else { &mut counters.failed_syncs }) += 1;
            counters.next_sync = now + SYNC_PERIOD;
        }
        self.volumes.values_mut().for_each(|volume| volume.run_store_gateway(now));
        for key in self.faults.stray_writes.iter() {
            self.append(key, 1);
        }
        if self.has_senders {
            self.fill_heads();
        }
    }

    pub fn append(&mut self, key: PodKey, samples: u64) {
        let Some(pod) = self.receivers.get_mut(&key).filter(|pod| pod.is_serving()) else { return };
        pod.counters.shown.appended += samples;
        self.volumes.get_mut(&key).unwrap().append(self.now, self.setup.block_duration);
    }

    /// As a pod does when it is stopped.
    pub fn flush(&mut self, key: PodKey) {
        self.volumes.get_mut(&key).unwrap().flush();
        self.upload(key);
    }

    /// The old volume gets a name that no pod has, so that what it has uploaded still counts.
    pub fn replace_volume(&mut self, key: PodKey) {
        let mut names = (0..MOST_ORDINALS).rev().map(|ordinal| PodKey { ordinal, ..key });
        let old_key = names.find(|name| !self.volumes.contains_key(name)).unwrap();
        let Some(old) = self.volumes.insert(key, DataVolume::default()) else { return };
        self.volumes.insert(old_key, old.abandoned());
        let renamed =
            |holders: PodSet| holders.iter().map(|pod| if pod == key { old_key } else { pod }).collect();
        self.samples = self.samples.iter().map(|(&holders, &time)| (renamed(holders), time)).collect();
    }

    /// Returns whether the bucket now has every block.
    fn upload(&mut self, key: PodKey) -> bool {
        if !self.volumes[&key].has_blocks_to_upload() {
            return true;
        }
        let has_bucket = self.receivers[&key].spec.storage.shipping != Shipping::NoBucket;
        if !has_bucket || self.now < self.faults.bucket_fails_until {
            return false;
        }
        let found_by_store = self.in_seconds(30..=LONGEST_STORE_LAG);
        self.volumes.get_mut(&key).unwrap().upload(found_by_store);
        true
    }

    fn fill_heads(&mut self) {
        let router = &self.routers[0];
        for (key, pod) in &mut self.receivers {
            let share = router.shares.iter().find(|(owner, _)| owner == key).map(|&(_, share)| share);
            // A pod that is listed and has no share is in a tenant's own ring.
            let series = match share {
                Some(share) => (self.series as f64 * share) as u64,
                None if router.listed.contains(*key) => SERIES_PER_TENANT,
                None => 0,
            };
            if pod.is_serving() && pod.found_by_routers[0] <= self.now {
                pod.counters.own_series(series, self.now);
            }
        }
    }

    pub fn metrics_of(&self, key: PodKey, request: &ScrapeRequest) -> Metrics {
        let pod = &self.receivers[&key];
        let mut counters = Counters {
            head_series: pod.counters.head_series(),
            is_storage_open: true,
            oldest_sample: self.volumes[&key].oldest_sample,
            minor_version: Some(self.setup.minor_version),
            ..pod.counters.shown
        };
        if self.setup.receivers_route {
            let router = usize::from(self.connected_to != Some(key));
            counters.config_hash = self.routers[router].counters.config_hash;
        }
        let watched = request.watched_tenants.iter();
        let tenants = NotableTenants {
            largest: vec![(AHEAD.into(), counters.head_series)],
            latest_heads: vec![(AHEAD.into(), pod.head_begins)],
            appended: watched.map(|tenant| (tenant.clone(), pod.counters.writes_of_ahead)).collect(),
        };
        Metrics {
            counters,
            tenants,
            storage: (request.detail == Detail::Tenants).then(|| self.storage_of(key)),
        }
    }

    fn storage_of(&self, key: PodKey) -> Storage {
        let (counters, volume) = (&self.receivers[&key].counters, &self.volumes[&key]);
        let tenant = Tenant {
            head_series: Some(u64::from(volume.head != Head::Empty)),
            blocks: Some(u64::from(volume.has_blocks())),
            syncs: Some(counters.syncs),
            oldest_sample: volume.oldest_sample,
        };
        let mut tenants: BTreeMap<_, _> =
            volume.tenant.map(|name| (name.into(), tenant)).into_iter().collect();
        if counters.shows_a_deleted_tenant {
            let frozen =
                Tenant { head_series: Some(0), blocks: Some(1), syncs: Some(9), oldest_sample: None };
            tenants.insert("deleted".into(), frozen);
        }
        Storage { is_open: true, upload_failures: counters.failed_syncs, tenants }
    }
}
