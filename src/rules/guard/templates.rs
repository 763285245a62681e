//! Keeps a bad template from spreading. Kubernetes creates every new pod from the newest one, whether a rollout, a
//! node drain or a scale-up asks for that pod.

use std::collections::{BTreeMap, BTreeSet};

use super::{replica::Replica, spare_copies::can_spare_zone};
use crate::{
    model::{BudgetState, Mode},
    rules::{
        blocked::Why,
        group::{Group, GuardedPod},
        health::{DisruptionCause, Evidence, GroupHealth},
        limits::KeepOut,
    },
};

pub struct Templates<'a> {
    /// The StatefulSets whose newest template moves the data or drops the bucket.
    harmful: BTreeSet<&'a str>,
    /// The pods on the newest template that are down or unreachable, and their zones.
    failing: Vec<(&'a str, &'a str)>,
    /// The zones of the Ready pods that would come back on a new template.
    outdated_zones: BTreeSet<&'a str>,
}

impl<'a> Templates<'a> {
    pub fn new(group: &Group<'a>, replicas: &[Replica<'a>]) -> Self {
        let snapshot = group.input.cluster.snapshot;
        let mut harmful = group.sets();
        harmful.retain(|_, set| snapshot.storage_harm(set).is_some());
        let failing = replicas.iter().filter(|replica| replica.is_updated_but_unavailable());
        let outdated = replicas.iter().filter(|replica| replica.is_ready() && !replica.is_updated());
        Self {
            harmful: harmful.into_keys().collect(),
            failing: failing.map(|replica| (replica.candidate.name.as_str(), replica.zone())).collect(),
            outdated_zones: outdated.map(Replica::zone).collect(),
        }
    }

    pub fn harmful_set(&self) -> Option<&'a str> {
        self.harmful.first().copied()
    }

    /// The one zone in which the new template fails, while there are still old pods.
    pub fn failing_zone(&self) -> Option<&'a str> {
        let &(_, zone) = self.failing.first()?;
        let is_the_only_one = self.failing.iter().all(|&(_, other)| other == zone);
        (is_the_only_one && !self.outdated_zones.is_empty()).then_some(zone)
    }

    pub fn may_spread(&self) -> Why {
        Why::TemplateMaySpread(self.failing.iter().map(|&(pod, _)| pod.into()).collect())
    }

    /// Why the budget must not be in this state, which the disrupted pods would allow.
    pub fn reason_to_close(&self, allowed: &BudgetState) -> Option<Why> {
        if let Some(set) = self.harmful_set() {
            return Some(Why::TemplateHarmsStorage(set.into()));
        }
        let would_spread = match allowed {
            BudgetState::Closed => false,
            BudgetState::Open => !self.failing.is_empty() && !self.outdated_zones.is_empty(),
            BudgetState::Zone(open) => {
                self.outdated_zones.contains(open.as_str())
                    && self.failing.iter().any(|(_, zone)| zone != open)
            }
        };
        would_spread.then(|| self.may_spread())
    }

    /// The pods outside the ring whose template must not get more writes yet.
    pub fn kept_out(
        &self,
        group: &Group,
        health: &GroupHealth,
        evidence: &Evidence,
    ) -> BTreeMap<String, KeepOut> {
        let mut kept_out = BTreeMap::new();
        let is_rolling = group.pods.values().any(is_outdated);
        if group.members().next().is_none() || (!is_rolling && self.harmful.is_empty()) {
            return kept_out;
        }
        // Where the ring cannot spare a zone, each pod stands for one.
        let mut zones: BTreeSet<_> = group.pods.keys().map(|name| health.zone_of(name)).collect();
        zones.retain(|zone| can_spare_zone(zone, group, health));
        let zone_of = |name| zones.get(health.zone_of(name)).copied().unwrap_or(name);
        let mut tried = BTreeSet::new();
        let mut unsound_zones = BTreeSet::new();
        // The ring may need new members before such a one can leave, and no rollout goes on meanwhile.
        let mut has_dead_member = false;
        for (&name, member) in group.pods.iter().filter(|(_, pod)| pod.is_member) {
            let disruption = health.disruptions.get(name);
            let is_sound = disruption.is_none() && !health.is_surveying;
            let takes_writes = disruption
                .is_none_or(|disruption| disruption.cause == DisruptionCause::Reconnecting)
                && member.ready_since().is_some_and(|ready| evidence.shows_a_write(member, ready));
            let outage = member.history.and_then(|history| history.outage);
            let is_dead = outage.is_some_and(|outage| {
                group.input.histories.clock.has_reached(outage.since + evidence.policy.disruption_grace)
            });
            if is_sound || takes_writes {
                tried.extend(revision(member));
            }
            if is_dead && (member.pod.is_none() || is_outdated(member)) {
                has_dead_member = true;
            } else if !is_sound {
                unsound_zones.insert(zone_of(name));
            }
        }
        // In static mode a pod joins without being Ready.
        let could_join = |pod: &GuardedPod| evidence.policy.mode == Mode::Static || !pod.condition.is_down();
        for (&name, pod) in group.pods.iter().filter(|(_, pod)| !pod.is_member && could_join(pod)) {
            let Some(candidate) = pod.candidate.filter(|candidate| candidate.is_wanted()) else { continue };
            let updates = &candidate.set.updates;
            if self.harmful.contains(candidate.id.set) && !is_outdated(pod) {
                kept_out.insert(name.into(), KeepOut::TemplateHarmsStorage);
            } else if revision(pod).is_some_and(|revision| !tried.contains(&revision)) {
                let will_be_replaced =
                    is_outdated(pod) && updates.are_guarded() && !updates.are_paused() && !has_dead_member;
                if will_be_replaced
                    || pod.condition.is_down()
                    || unsound_zones.iter().any(|&zone| zone != zone_of(name))
                {
                    kept_out.insert(name.into(), KeepOut::UntriedTemplate);
                } else {
                    unsound_zones.insert(zone_of(name));
                }
            }
        }
        kept_out
    }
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
