//! The two things that a verdict allows: to evict the sick pod, and to take it out of its ring.
//!
//! A verdict may be wrong. So each also needs facts which show that it costs no write.

use std::collections::BTreeSet;

use crate::{
    model::{Mode, RemovalDelay},
    rules::{
        blocked::{Blocked, Why},
        group::{Group, GuardedPod},
        health::{Evidence, GroupHealth, can_spare_zone},
    },
};

pub struct SickPods<'a> {
    /// These may be evicted in any state of the budget.
    pub evictable: BTreeSet<&'a str>,
    /// The one that should leave its ring now.
    pub too_slow: Option<&'a str>,
    /// What only a person can do about them.
    pub advice: Option<Blocked>,
}

impl<'a> SickPods<'a> {
    pub fn new(group: &Group, health: &'a GroupHealth, evidence: &Evidence) -> Self {
        let sick: Vec<_> = health.sick_pods().filter(|name| group.pods.contains_key(name)).collect();
        let mut members = Self { evictable: BTreeSet::new(), too_slow: None, advice: None };
        // A new leader may be about to find others.
        let (Some(&first), false) = (sick.first(), health.is_surveying) else { return members };

        let zone = health.zone_of(first);
        let is_in_one_zone = health.disruptions.keys().all(|pod| health.zone_of(pod) == zone);
        let can_spare_them =
            health.disruptions.len() == 1 || (is_in_one_zone && can_spare_zone(zone, group, health));
        let may_go = |name: &&str| can_spare_them || has_never_written(&group.pods[*name], evidence);
        // It may have the last copy of what another pod has lost. Outside the ring it still answers queries.
        let has_last_copies = |name: &&str| {
            let zone = health.zone_of(name);
            let mut losses = health.lost_samples.iter();
            losses
                .any(|(pod, loss)| pod != name && (loss.zone != zone || !can_spare_zone(zone, group, health)))
        };
        members.evictable =
            sick.iter().copied().filter(|name| may_go(name) && !has_last_copies(name)).collect();

        let slow = sick.iter().find(|name| health.is_slow(name));
        if let (Some(slow), Some(router)) = (slow, evidence.routers.stalled()) {
            // Routers cut their calls to a pod that leaves, and it may be sound again by then.
            let may_leave = sick.len() == 1 && may_go(&first);
            members.too_slow = (may_leave && can_take_more_load(group, health, evidence)).then_some(first);
            members.advice =
                Some(Why::RouterStalls { router: router.into(), pod: (*slow).into() }.needs_operator());
        } else if sick.len() > 1 && members.evictable.is_empty() {
            let namespace = evidence.policy.addressing.namespace.clone();
            members.advice = Some(Why::TooManySick { namespace, pod: first.into() }.needs_operator());
        }
        members
    }
}

/// Whether it left for being slow, or while it was sick. Nothing shows a bad disk without writes, so it stays out until it restarts.
pub fn is_out_as_too_slow(name: &str, group: &Group) -> bool {
    let record = group.input.cluster.snapshot.published.record.pod(name);
    match (&record.too_slow, group.pods.get(name).and_then(|guarded| guarded.pod)) {
        (Some(run), Some(pod)) => *run == pod.run() && !pod.is_released,
        (Some(_), None) => group.is_frozen(),
        (None, _) => false,
    }
}

fn has_never_written(pod: &GuardedPod, evidence: &Evidence) -> bool {
    let sample = evidence.scrapes_of(pod).and_then(|scrapes| scrapes.current());
    pod.is_member && sample.is_some_and(|sample| !sample.counters.has_taken_writes())
}

/// Whether the other members may get the series of one that leaves.
fn can_take_more_load(group: &Group, health: &GroupHealth, evidence: &Evidence) -> bool {
    let policy = evidence.policy;
    let lately = evidence.clock.now() - policy.disruption_grace;
    let is_short_of_memory =
        group.pods.values().any(|pod| pod.history.is_some_and(|history| history.killed_at > Some(lately)));
    policy.mode != Mode::Static
        && policy.removal_delay != Some(RemovalDelay::Never)
        && !group.pods.iter().any(|(name, pod)| pod.is_wanted() && is_out_as_too_slow(name, group))
        && !is_short_of_memory
        && !is_over_series_per_pod(group, health, evidence)
}

/// By the Ready members' heads, with the series that have moved away. A new leader assumes it until it has asked them.
pub fn is_over_series_per_pod(group: &Group, health: &GroupHealth, evidence: &Evidence) -> bool {
    let targets = group.sets().into_values().filter_map(|set| set.series_per_pod.clone()?.ok());
    let Some(target) = targets.min() else { return false };
    let ready = group.members().filter(|member| member.ready_since().is_some());
    let heads = ready.filter_map(|member| evidence.scrapes_of(member)?.latest()?.counters.head_series);
    let heads: Vec<_> = heads.map(u128::from).collect();
    health.is_surveying || heads.iter().sum::<u128>() > u128::from(target) * heads.len() as u128
}
