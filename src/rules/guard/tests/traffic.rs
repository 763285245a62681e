//! Routers that forward without a pause, and the counters that this leaves. Each counts milliseconds of traffic.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    model::{Condition, Pod},
    rules::{health::ScrapeTarget, membership::World},
    thanos::{Counters, Digests, NoAnswer},
    time::Time,
};

pub const NEVER: u64 = 1 << 30;

#[derive(Default)]
pub struct Traffic {
    /// By the pod's name.
    pub routers: BTreeMap<String, Router>,
    /// Pods whose names begin with one of these give no answer.
    pub silent: BTreeSet<String>,
    /// Rings that get no writes.
    pub idle: BTreeSet<String>,
    pub questions: usize,
    /// By the pod's UID and restarts.
    counters: BTreeMap<(String, u32), Counters>,
}

pub struct Router {
    /// The seconds that it takes to reach a pod which has turned Ready since it started.
    pub lag: u64,
    pub started: Time,
    pub has_old_file: bool,
}

impl Router {
    /// Pods of the revision "deaf" are Ready and take no writes.
    pub fn reaches_from(&self, pod: &Pod) -> Option<Time> {
        let ready = pod.ready_changed.filter(|_| pod.condition == Condition::Available)?;
        let lag = if ready < self.started { 0 } else { self.lag };
        (pod.revision.as_deref() != Some("deaf")).then(|| ready + Duration::from_secs(lag))
    }
}

impl Traffic {
    /// From the world's time on, during which no pod changes.
    pub fn flow_until(&mut self, end: Time, world: &World) {
        let rings = world.published.rings.0.iter().filter(|ring| !self.idle.contains(&ring.name));
        let members: Vec<_> = (rings.flat_map(|ring| &ring.endpoints))
            .map(|member| world.pods.get(member.address.split('.').next().unwrap()))
            .collect();
        for (name, router) in &self.routers {
            for member in &members {
                let reached =
                    member.and_then(|pod| router.reaches_from(pod)).unwrap_or(end).clamp(world.now, end);
                let (failed, taken) =
                    (reached.since(world.now).as_millis() as u64, end.since(reached).as_millis() as u64);
                let counters = self.counters.entry(run(&world.pods[name])).or_default();
                counters.failed += failed;
                counters.forwarded += taken;
                member.inspect(|pod| self.counters.entry(run(pod)).or_default().accepted += taken);
            }
        }
    }

    /// As when a container has restarted, and its pod does not say so yet.
    pub fn reset(&mut self, pod: &Pod) {
        self.counters.remove(&run(pod));
    }

    pub fn answer(&mut self, source: &ScrapeTarget, world: &World) -> Result<Counters, NoAnswer> {
        self.questions += 1;
        if self.silent.iter().any(|start| source.pod.starts_with(start)) {
            return Err(NoAnswer::NoConnection("timed out".into()));
        }
        let config_hash = self
            .routers
            .get(&source.pod)
            .map(|router| if router.has_old_file { 0 } else { digests(world).md5 });
        let counters = self.counters.get(&run(&world.pods[&source.pod])).copied().unwrap_or_default();
        Ok(Counters { config_hash, head_series: 1_000, appended: counters.accepted, ..counters })
    }
}

/// Any number that changes with the file will do.
pub fn digests(world: &World) -> Digests {
    let version = world.writes as u64 + 1;
    Digests { md5: version, sha256: version }
}

fn run(pod: &Pod) -> (String, u32) {
    (pod.uid.clone(), pod.restarts)
}
