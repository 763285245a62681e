//! Keeps evictions from spreading a bad template. Kubernetes creates every new pod from the newest one, whether a
//! rollout or a node drain has evicted the last.

use std::collections::{BTreeMap, BTreeSet};

use super::{budget_memory::BudgetMemory, replica::Replica};
use crate::{
    model::{BudgetState, PodId},
    rules::{
        blocked::Why,
        group::Group,
        health::{GroupHealth, can_spare_zone},
    },
};

pub struct Templates<'a> {
    /// Why no pod at all may be replaced.
    pub hold: Option<Why>,
    /// The pods on the newest template that are down or unreachable, each with its zone.
    failing: BTreeMap<&'a str, &'a str>,
    /// The zones of the Ready pods that would come back on a new template.
    outdated_zones: BTreeSet<&'a str>,
}

impl<'a> Templates<'a> {
    pub fn new(
        group: &Group<'a>,
        health: &'a GroupHealth,
        replicas: &[Replica<'a>],
        memory: &BudgetMemory,
    ) -> Self {
        let snapshot = group.input.cluster.snapshot;
        // A StatefulSet that names another ring by a slip still replaces its pods.
        let sets: BTreeSet<_> =
            group.pods.keys().filter_map(|name| PodId::named(name)).map(|pod| pod.set).collect();
        let harmful =
            sets.into_iter().find_map(|set| Some((set, snapshot.storage_harm(snapshot.sets.get(set)?)?)));
        // One that is being created again may come back with any template.
        let grace = group.input.cluster.policy.disruption_grace;
        let hold = match (harmful, &memory.gone_set) {
            (Some((set, harm)), _) => Some(Why::TemplateHarmsStorage(set.into(), harm)),
            (None, Some((set, since))) if !group.input.clock.has_reached(*since + grace) => {
                Some(Why::SetIsGone(set.clone()))
            }
            _ => None,
        };
        let failing = replicas.iter().filter(|replica| replica.is_updated_but_unavailable());
        let outdated = replicas.iter().filter(|replica| replica.is_ready() && !replica.is_updated());
        let mut templates = Self {
            hold,
            failing: failing.map(|replica| (replica.candidate.name.as_str(), replica.zone())).collect(),
            outdated_zones: outdated.map(Replica::zone).collect(),
        };
        templates.add_pods_of_mislabelled_sets(group, health);
        templates
    }

    /// They are no candidates, and get the newest template all the same.
    fn add_pods_of_mislabelled_sets(&mut self, group: &Group<'a>, health: &'a GroupHealth) {
        let sets = group.input.cluster.snapshot.sets;
        for (&name, guarded) in group.pods.iter().filter(|(_, pod)| pod.candidate.is_none()) {
            let (Some(id), Some(pod)) = (PodId::named(name), guarded.pod) else { continue };
            let Some(set) = sets.get(id.set).filter(|set| set.updates.are_guarded()) else { continue };
            let is_wanted = set.ordinals.contains(&id.ordinal) && !set.drain.covers(id.ordinal);
            match (set.has_updated(pod), pod.condition.is_down()) {
                (true, true) if is_wanted => _ = self.failing.insert(name, health.zone_of(name)),
                (false, false) => _ = self.outdated_zones.insert(health.zone_of(name)),
                _ => {}
            }
        }
    }

    /// What is left of the state that the disrupted pods allow, and why that is less.
    pub fn tighten(
        &self,
        allowed: BudgetState,
        is_undisrupted: bool,
        group: &Group,
        health: &GroupHealth,
    ) -> (BudgetState, Option<Why>) {
        if self.hold.is_some() {
            return (BudgetState::Closed, self.hold.clone());
        }
        let fails_only_in = |zone: &str| self.failing.values().all(|&failing| failing == zone);
        let Some(&failing_zone) = self.failing.values().next() else { return (allowed, None) };
        let would_spread = match &allowed {
            BudgetState::Closed => false,
            BudgetState::Open => !self.outdated_zones.is_empty(),
            BudgetState::Zone(open) => self.outdated_zones.contains(open.as_str()) && !fails_only_in(open),
        };
        if !would_spread {
            return (allowed, None);
        }
        let why = Why::TemplateFails(self.failing.keys().map(|&pod| pod.into()).collect());
        // A drain of that zone must go on, because its new pods may be waiting for that very node.
        if is_undisrupted && fails_only_in(failing_zone) && can_spare_zone(failing_zone, group, health) {
            (BudgetState::Zone(failing_zone.into()), Some(why))
        } else {
            (BudgetState::Closed, Some(why))
        }
    }
}
