//! What this process has seen of one group's budgets.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::BudgetState,
    rules::{group::Group, health::GroupHealth},
    time::Time,
};

#[derive(Debug, Default)]
pub struct BudgetMemory {
    /// The state that is in force, and since when we know that.
    pub in_force: Option<(BudgetState, Time)>,
    /// Since when the state has not been open, and no member has been let go.
    pub shut_since: Option<Time>,
    /// Since when there have been pods to evict, and none has been let go.
    pub evictions_wait_since: Option<Time>,
    /// The StatefulSets that have had outdated pods since there last were none.
    pub rolling_sets: BTreeSet<String>,
    /// A StatefulSet that is gone while its pods run, and since when.
    pub gone_set: Option<(String, Time)>,
    /// Since when each budget on these pods has allowed an eviction. By its UID.
    pub allowing_since: BTreeMap<String, Time>,
}

impl BudgetMemory {
    pub fn observe(&mut self, group: &Group, health: &GroupHealth) {
        let now = group.input.clock.now();
        if let Some(budget) = group.our_budget() {
            self.enter(&budget.state, now);
        }
        let earlier = std::mem::take(&mut self.allowing_since);
        let foreign = group.foreign_budgets.iter().map(|foreign| foreign.live);
        for live in foreign.chain(group.live_budget).filter(|live| live.allows_eviction) {
            self.allowing_since.insert(live.uid.clone(), earlier.get(&live.uid).copied().unwrap_or(now));
        }
        let since = self.gone_set.take().map_or(now, |(_, since)| since);
        self.gone_set = group.gone_set().map(|set| (set.into(), since));
        let candidates = group.pods.values().filter_map(|pod| pod.candidate);
        let outdated = candidates.filter(|candidate| candidate.has_outdated_pod());
        let sets: BTreeSet<_> = outdated.map(|candidate| candidate.id.set).collect();
        if sets.is_empty() {
            self.rolling_sets.clear();
        }
        self.rolling_sets.extend(sets.into_iter().map(Into::into));
        // That wait is long, but it has an end and needs nobody.
        let awaits_only_store_gateways = health.disruptions.is_empty() && !health.lost_samples.is_empty();
        if health.has_new_replacement || awaits_only_store_gateways {
            self.shut_since = None;
            self.evictions_wait_since = None;
        }
    }

    pub fn remember(&mut self, state: &BudgetState, group: &Group, has_pods_to_evict: bool) {
        let now = group.input.clock.now();
        // Without a budget to show it, what was decided is what is in force.
        if group.live_budget.is_none() {
            self.enter(state, now);
        }
        if *state == BudgetState::Open {
            self.shut_since = None;
        } else {
            self.shut_since.get_or_insert(now);
        }
        if has_pods_to_evict {
            self.evictions_wait_since.get_or_insert(now);
        } else {
            self.evictions_wait_since = None;
        }
    }

    fn enter(&mut self, state: &BudgetState, now: Time) {
        if self.in_force.as_ref().is_none_or(|(known, _)| known != state) {
            self.in_force = Some((state.clone(), now));
        }
    }
}
