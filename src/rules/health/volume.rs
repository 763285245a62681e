//! Whether a pod has come back without its samples, and until when queries then depend on their other copies.
//!
//! The record has the oldest sample that each volume was first seen with, so that a new leader notices a loss too.

use super::evidence::Evidence;
use crate::{
    model::VolumeRecord,
    rules::group::{Group, GuardedPod},
    thanos::{Shipping, StorageSpec},
    time::Time,
};

#[derive(Debug)]
pub struct Volume {
    /// When its pod last stopped without a flush, since the volume was last seen to have its samples.
    pub unflushed_at: Option<Time>,
    /// What the record should have.
    pub record: VolumeRecord,
}

impl Volume {
    /// Nothing tells how its pod last stopped, before `since`.
    pub fn at_first_sight(since: Time) -> Self {
        Self { unflushed_at: Some(since), record: VolumeRecord::default() }
    }

    pub fn observe(&mut self, name: &str, pod: &GuardedPod, group: &Group, evidence: &Evidence) {
        self.record = group.input.cluster.snapshot.published.record.pod(name).volume;
        self.look_at_samples(pod, group, evidence);
        self.record
            .lost_samples_until
            .take_if(|until| pod.is_released() || evidence.clock.has_reached(*until));
    }

    fn look_at_samples(&mut self, pod: &GuardedPod, group: &Group, evidence: &Evidence) {
        let (Some(ready), Some(storage)) = (pod.ready_since(), pod.pod.map(|pod| pod.storage)) else {
            return;
        };
        let Some(sample) = evidence.scrapes_of(pod).and_then(|scrapes| scrapes.current()) else { return };
        if sample.taken.start < ready || !sample.counters.is_storage_open {
            return;
        }
        let (earlier, oldest) = (self.record.oldest_sample, sample.counters.oldest_sample);
        // Retention deletes old blocks, but a head keeps at least half a block. Senders that lag write into that too.
        let in_any_head = sample.taken.start - storage.block_duration / 2;
        let has_lost_them =
            earlier.is_some_and(|earlier| oldest.is_none_or(|oldest| oldest > earlier.max(in_any_head)));
        // Thanos deletes idle tenants by itself, so this counts only for a pod that has just come back.
        if has_lost_them && ready > in_any_head {
            let until = match self.unflushed_at {
                Some(stopped) => stopped + group.input.cluster.time_until_served(storage),
                None => ready + evidence.policy.store_delay,
            };
            self.record.lost_samples_until = self.record.lost_samples_until.max(Some(until));
        } else {
            self.unflushed_at = None;
        }
        if has_lost_them || earlier.is_none() {
            self.record.oldest_sample = oldest;
        }
    }
}

/// Whether other pods have copies of what a pod loses, and upload them.
pub fn is_worth_waiting_for(storage: StorageSpec, group: &Group) -> bool {
    storage.shipping != Shipping::NoBucket && group.input.routers.replication_factor() != Some(1)
}
