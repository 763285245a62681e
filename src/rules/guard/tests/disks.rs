//! Where each receiver's samples are, as Thanos moves them from its head to blocks and on to the bucket.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    model::{Condition, Pod, PodId},
    rules::membership::World,
    thanos::{Storage, Tenant},
    time::Time,
};

const SYNC_PERIOD: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Disks {
    /// By the pod's name, since a claim outlives its pod.
    pub claims: BTreeMap<String, Claim>,
    pub is_bucket_broken: bool,
    /// Pods that are written to although they are no members.
    pub strays: BTreeSet<String>,
    /// By the pod's UID and restarts.
    runs: BTreeMap<(String, u32), ProcessRun>,
}

#[derive(Debug, Default)]
pub struct Claim {
    /// How many clean restarts its head needs.
    pub head: u32,
    has_new_blocks: bool,
    pub tenant: String,
    pub oldest_sample: Option<Time>,
    uploaded_at: Time,
}

#[derive(Clone, Copy, Default)]
struct ProcessRun {
    uptime: Duration,
    appended: u64,
    syncs: u64,
    failures: u64,
}

impl Disks {
    /// From the world's time on, during which no pod changes.
    pub fn run_until(&mut self, end: Time, world: &World) {
        let (time, members) = (end.since(world.now), world.members());
        let is_up = |name, pod: &Pod| pod.condition == Condition::Available && PodId::named(name).is_some();
        for (name, pod) in world.pods.iter().filter(|(name, pod)| is_up(name, pod) && !time.is_zero()) {
            let run = self.runs.entry((pod.uid.clone(), pod.restarts)).or_default();
            if members.contains(&name.as_str()) || self.strays.contains(name) {
                let claim = self.claims.entry(name.clone()).or_default();
                claim.oldest_sample.get_or_insert(world.now);
                (run.appended, claim.head) = (run.appended + 1, claim.head.max(2));
            }
            let rounds = |uptime: Duration| uptime.as_secs() / SYNC_PERIOD.as_secs();
            let syncs = rounds(run.uptime + time) - rounds(run.uptime);
            run.uptime += time;
            match self.claims.get_mut(name).filter(|claim| claim.has_new_blocks && syncs > 0) {
                Some(_) if self.is_bucket_broken => run.failures += syncs,
                Some(claim) => {
                    (claim.has_new_blocks, claim.uploaded_at, run.syncs) = (false, end, run.syncs + syncs)
                }
                None => run.syncs += syncs,
            }
        }
    }

    /// A clean stop cuts a block, and leaves its upload to the next pod.
    pub fn stop(&mut self, pod: &str) {
        if let Some(claim) = self.claims.get_mut(pod).filter(|claim| claim.head > 0) {
            (claim.head, claim.has_new_blocks) = (claim.head - 1, true);
        }
    }

    /// Whether a store gateway has had the time to find all that the pod ever took.
    pub fn can_spare(&self, pod: &str, world: &World) -> bool {
        self.claims.get(pod).is_none_or(|claim| {
            claim.head == 0
                && !claim.has_new_blocks
                && world.now >= claim.uploaded_at + world.policy.store_delay
        })
    }

    /// With the samples that it has appended.
    pub fn answer(&self, name: &str, pod: &Pod) -> (u64, Storage) {
        let run = self.runs.get(&(pod.uid.clone(), pod.restarts)).copied().unwrap_or_default();
        let tenant = |claim: &Claim| {
            let &Claim { head, oldest_sample, .. } = claim;
            let tenant = Tenant {
                head_series: Some(head.into()),
                blocks: Some(1),
                syncs: Some(run.syncs),
                oldest_sample,
            };
            (claim.tenant.clone(), tenant)
        };
        let tenants = self.claims.get(name).map(tenant).into_iter().collect();
        (run.appended, Storage { is_open: true, upload_failures: run.failures, tenants })
    }
}
