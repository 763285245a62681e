//! What the receivers do by themselves: they upload their blocks, and show their metrics.

use std::time::Duration;

use super::{
    setup::LONGEST_STORE_LAG,
    simulation::Simulation,
    state::{AHEAD, DataVolume, Head, MOST_ORDINALS, PodKey, PodSet},
};
use crate::{
    rules::health::ScrapeRequest,
    thanos::{Counters, Detail, Metrics, NotableTenants, Shipping, Storage},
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

    pub fn metrics_of(&self, key: PodKey, request: &ScrapeRequest) -> Metrics {
        let pod = &self.receivers[&key];
        let largest = self.tenants_in_head(key);
        let head_series = largest.iter().map(|(_, series)| series).sum::<u64>().min(self.setup.most_series);
        let mut counters = Counters {
            head_series: (!self.faults.unreadable_heads.contains(key)).then_some(head_series),
            is_storage_open: pod.is_ready(),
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
            largest,
            latest_heads: vec![(AHEAD.into(), pod.head_begins)],
            appended: watched.map(|tenant| (tenant.clone(), pod.counters.writes_of_ahead)).collect(),
        };
        Metrics {
            counters,
            tenants,
            limits: if self.setup.receivers_route { self.limits_of(0) } else { Default::default() },
            storage: (request.detail == Detail::Tenants).then(|| self.storage_of(key)),
        }
    }

    fn storage_of(&self, key: PodKey) -> Storage {
        let (counters, volume) = (&self.receivers[&key].counters, &self.volumes[&key]);
        let mut storage = Storage::default();
        storage.is_open = true;
        storage.upload_failures = counters.failed_syncs;
        if let Some(name) = volume.tenant {
            let tenant = storage.tenant_mut(name);
            tenant.has_head = Some(volume.head != Head::Empty);
            tenant.has_blocks = Some(volume.has_blocks());
            tenant.syncs = Some(counters.syncs as u32);
            tenant.oldest_sample = volume.oldest_sample.unwrap_or_default();
        }
        if counters.shows_a_deleted_tenant {
            let frozen = storage.tenant_mut("deleted");
            (frozen.has_head, frozen.has_blocks, frozen.syncs) = (Some(false), Some(true), Some(9));
        }
        storage
    }
}
