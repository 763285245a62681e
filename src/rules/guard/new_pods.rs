//! Keeps joins from spreading a bad template: one that has taken no write yet is tried where the ring can spare it.

use std::collections::{BTreeMap, BTreeSet};

use super::sick::is_out_as_too_slow;
use crate::{
    model::Mode,
    rules::{
        group::{Group, GuardedPod},
        health::{Disruption, DisruptionCause, Evidence, GroupHealth, can_spare_zone},
        reason::Reason,
    },
};

/// What the ring can lose at once.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FailureDomain<'a> {
    Zone(&'a str),
    /// Where it cannot spare that pod's zone.
    Pod(&'a str),
}

/// What the members show.
#[derive(Default)]
struct Members<'a> {
    /// The revisions that take writes, each with the name of its StatefulSet.
    tried: BTreeSet<(&'a str, &'a str)>,
    /// Where a member is disrupted, or not judged yet.
    unsound: BTreeSet<FailureDomain<'a>>,
    /// Where one has been down for the grace, and not on the newest template. The ring may need new members before it
    /// can leave, and no rollout goes on meanwhile.
    dead: BTreeSet<FailureDomain<'a>>,
}

/// The pods outside the ring that may join only to restore quorum.
pub fn kept_out(group: &Group, health: &GroupHealth, evidence: &Evidence) -> BTreeMap<String, Reason> {
    let mut kept_out = BTreeMap::new();
    if group.members().next().is_some() {
        kept_out.extend(on_harmful_templates(group).map(|pod| (pod.into(), Reason::StorageChange)));
        if group.pods.values().any(is_outdated) {
            add_untried(&mut kept_out, group, health, evidence);
        }
    }
    for &pod in group.pods.keys().filter(|pod| is_out_as_too_slow(pod, group)) {
        kept_out.insert(pod.into(), Reason::TooSlow);
    }
    kept_out
}

/// That may be an older template than the newest, as after a revert.
fn on_harmful_templates<'a>(group: &Group<'a>) -> impl Iterator<Item = &'a str> {
    let mut in_use = BTreeMap::new();
    let outsiders = group.pods.values().filter(|pod| !pod.is_member).filter_map(|pod| pod.candidate);
    let harmful = outsiders.filter(move |candidate| {
        let set = candidate.set;
        let in_use =
            in_use.entry(&set.name).or_insert_with(|| group.input.cluster.snapshot.storage_in_use(set));
        let storage = candidate.pod.map_or(set.storage, |pod| pod.storage);
        candidate.is_wanted()
            && in_use.harms_of_replacing_with(&storage).into_iter().any(|harm| !set.accepts(harm, storage))
    });
    harmful.map(|candidate| candidate.name.as_str())
}

fn add_untried<'a>(
    kept_out: &mut BTreeMap<String, Reason>,
    group: &Group<'a>,
    health: &'a GroupHealth,
    evidence: &Evidence,
) {
    let mut spare_zones: BTreeSet<_> = group.pods.keys().map(|name| health.zone_of(name)).collect();
    spare_zones.retain(|zone| can_spare_zone(zone, group, health));
    let domain_of = |name: &'a str| match spare_zones.get(health.zone_of(name)) {
        Some(zone) => FailureDomain::Zone(zone),
        None => FailureDomain::Pod(name),
    };
    let is_dying =
        |name: &str| health.disruptions.contains_key(name) && group.input.histories.dies_of_memory(name);
    let all_members = || group.pods.iter().filter(|(_, pod)| pod.is_member);
    let dying: BTreeSet<_> =
        all_members().filter(|(name, _)| is_dying(name)).map(|(name, _)| domain_of(name)).collect();
    // Writes fail already, no rollout goes on, and only more members end that. So these hold nobody back.
    let is_short_of_memory = dying.len() > 1;
    let mut members = Members::default();
    for (&name, member) in all_members() {
        let disruption = health.disruptions.get(name);
        members.add_if_tried(member, disruption, health, evidence);
        if !(is_short_of_memory && is_dying(name)) {
            members.add_if_unsound(member, disruption, domain_of(name), group, health);
        }
    }

    // In static mode a pod joins without being Ready.
    let could_join = |pod: &GuardedPod| evidence.policy.mode == Mode::Static || !pod.condition.is_down();
    for (&name, pod) in group.pods.iter().filter(|(_, pod)| !pod.is_member && could_join(pod)) {
        let Some(candidate) = pod.candidate.filter(|candidate| candidate.is_wanted()) else { continue };
        if kept_out.contains_key(name)
            || revision(pod).is_none_or(|revision| members.tried.contains(&revision))
        {
            continue;
        }
        let updates = &candidate.set.updates;
        let stands_in_for_a_dead_member =
            members.dead.iter().any(|&dead| dead == domain_of(name) || matches!(dead, FailureDomain::Pod(_)));
        let will_be_replaced = is_outdated(pod)
            && updates.are_guarded()
            && !updates.are_paused()
            && !stands_in_for_a_dead_member
            && !is_short_of_memory;
        let would_be_a_second = members.unsound.iter().any(|&domain| domain != domain_of(name));
        if will_be_replaced || pod.condition.is_down() || would_be_a_second {
            kept_out.insert(name.into(), Reason::UntriedTemplate);
        } else {
            members.unsound.insert(domain_of(name));
        }
    }
}

impl<'a> Members<'a> {
    fn add_if_tried(
        &mut self,
        member: &GuardedPod<'a>,
        disruption: Option<&Disruption>,
        health: &GroupHealth,
        evidence: &Evidence,
    ) {
        let takes_writes = disruption
            .is_none_or(|disruption| disruption.cause == DisruptionCause::Reconnecting)
            && member.ready_since().is_some_and(|ready| evidence.shows_a_write(member, ready));
        if is_sound(disruption, health) || takes_writes {
            self.tried.extend(revision(member));
        }
    }

    fn add_if_unsound(
        &mut self,
        member: &GuardedPod<'a>,
        disruption: Option<&Disruption>,
        domain: FailureDomain<'a>,
        group: &Group,
        health: &GroupHealth,
    ) {
        let grace = group.input.cluster.policy.disruption_grace;
        let is_dead = member
            .history
            .and_then(|history| history.outage)
            .is_some_and(|outage| group.input.histories.clock.has_reached(outage.since + grace));
        if is_dead && (member.pod.is_none() || is_outdated(member)) {
            self.dead.insert(domain);
        } else if !is_sound(disruption, health) {
            self.unsound.insert(domain);
        }
    }
}

fn is_sound(disruption: Option<&Disruption>, health: &GroupHealth) -> bool {
    disruption.is_none() && !health.is_surveying
}

fn is_outdated(pod: &GuardedPod) -> bool {
    pod.candidate.zip(pod.pod).is_some_and(|(candidate, pod)| !candidate.set.has_updated(pod))
}

/// With the name of its StatefulSet. A pod that is missing will get the newest.
fn revision<'a>(pod: &GuardedPod<'a>) -> Option<(&'a str, &'a str)> {
    let set = pod.candidate?.set;
    let revision = pod.pod.map_or(&set.progress.update_revision, |pod| &pod.revision);
    Some((&set.name, revision.as_deref()?))
}
