//! Which pods a decision could read: those of the watched StatefulSets, and the published members.

use std::collections::BTreeSet;

use super::{Cache, HashringsMap};
use crate::{
    hashring::Hashrings,
    membership::{Addressing, MAX_CANDIDATES, PodId, StatefulSet},
};

#[derive(Clone)]
pub(super) struct RingPods {
    pub sets: Cache<StatefulSet>,
    pub generated: Cache<HashringsMap>,
    pub addressing: Addressing,
}

impl RingPods {
    pub fn include(&self, pod: &str) -> bool {
        let is_watched =
            |pod: PodId| self.sets.view().objects.as_ref().is_none_or(|sets| sets.contains_key(pod.set));
        PodId::named(pod).is_some_and(is_watched)
            || self.published().endpoints().any(|member| member.address.starts_with(pod))
    }

    /// For a Role that can only get pods by name.
    pub async fn names(&mut self) -> BTreeSet<String> {
        self.sets.loaded().await;
        self.generated.loaded().await;
        let (sets, published) = (self.sets.view(), self.published());
        let members = published.endpoints().filter_map(|member| self.addressing.pod_at(&member.address));
        let candidates = (sets.iter().filter(|set| set.ordinals.len() <= MAX_CANDIDATES))
            .flat_map(|set| set.ordinals.clone().map(|ordinal| set.pod(ordinal)));
        members.chain(candidates.take(MAX_CANDIDATES)).map(|pod| pod.to_string()).collect()
    }

    fn published(&self) -> Hashrings {
        self.generated.view().only().and_then(|map| map.file.clone().ok()).unwrap_or_default()
    }
}
