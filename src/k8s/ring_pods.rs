//! Which pods a decision could read: those of the watched StatefulSets, and the published members.

use std::collections::BTreeSet;

use super::cache::Cache;
use crate::{
    core::HashringsMap,
    model::{ClusterInput, Pod, PodId, Policy, Snapshot, StatefulSet},
    thanos::{Hashrings, Ring},
};

#[derive(Clone)]
pub(super) struct RingPods {
    pub sets: Cache<StatefulSet>,
    pub generated: Cache<HashringsMap>,
    pub policy: Policy,
}

impl RingPods {
    pub fn include(&self, pod: &str) -> bool {
        let Some(PodId { set, .. }) = PodId::named(pod) else { return false };
        self.sets.view().objects.as_ref().is_none_or(|sets| sets.contains_key(set))
            || self.generated.view().only().is_some_and(|map| map.listed_sets.contains(set))
    }

    /// Whether a decision could read this pod, as a receiver or as a router.
    pub fn is_relevant(&self, name: &str, pod: &Pod) -> bool {
        pod.routers.iter().any(|router| router.has_generated_file) || self.include(name)
    }

    /// For a Role that can only get pods by name.
    pub async fn names(&mut self) -> BTreeSet<String> {
        self.sets.loaded().await;
        self.generated.loaded().await;
        let sets = self.sets.view().objects.clone().unwrap_or_default();
        let published = self.generated.view().publication();
        // A ring may be in the base before it is published, so take every one that a label names.
        let names: BTreeSet<_> = sets.values().filter_map(|set| set.ring.clone()).collect();
        let base = Hashrings(names.into_iter().map(|name| Ring { name, ..Ring::default() }).collect());
        let snapshot = Snapshot { base: Some(&base), ..Snapshot::without_base(&sets, None, &published) };
        let candidates =
            ClusterInput::new(&self.policy, &snapshot).rings.into_iter().flat_map(|ring| ring.candidates);
        let members = published
            .rings
            .endpoints()
            .filter_map(|member| self.policy.addressing.pod_name_at(&member.address));
        candidates.map(|candidate| candidate.name).chain(members.map(Into::into)).collect()
    }
}
