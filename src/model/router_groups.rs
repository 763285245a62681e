//! The Thanos containers that load the generated file.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    address::{Addressing, PodId},
    router::{Hazard, Router},
    snapshot::Snapshot,
    workload::{Condition, Pod},
};
use crate::thanos::RouterFlags;

/// The routers of one workload that have the same flags.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouterGroup {
    pub workload: String,
    #[serde(flatten)]
    pub flags: RouterFlags,
    /// 0 for a template that has not rolled out, or for routers that have just gone.
    pub pods: usize,
    pub ready: usize,
    #[serde(skip)]
    pub hazards: BTreeSet<Hazard>,
}

impl RouterGroup {
    pub(super) fn all(snapshot: &Snapshot, addressing: &Addressing) -> Vec<Self> {
        let templates = snapshot.sets.values().flat_map(|set| &set.routers).map(|router| (router, None));
        let running =
            Router::running(snapshot, addressing).into_iter().map(|(_, pod, router)| (router, Some(pod)));
        let mut groups = BTreeMap::new();
        for (Router { workload, flags, hazards, image, .. }, pod) in templates.chain(running) {
            let empty =
                || Self { workload: workload.clone(), flags: *flags, pods: 0, ready: 0, hazards: [].into() };
            let group = groups.entry((workload, flags)).or_insert_with(empty);
            group.pods += usize::from(pod.is_some());
            group.ready += usize::from(pod.is_some_and(|pod| pod.condition == Condition::Available));
            let minor_version = snapshot.published.record.minor_version(*image);
            group.hazards.extend(hazards.iter().filter(|hazard| hazard.applies_to(minor_version)));
        }
        groups.into_values().collect()
    }
}

impl Router {
    /// With the name of each one's pod. A ring's own pods count wherever their file comes from.
    pub fn running<'a>(
        snapshot: &Snapshot<'a>,
        addressing: &Addressing,
    ) -> Vec<(&'a str, &'a Pod, &'a Self)> {
        let members =
            snapshot.published.rings.endpoints().filter_map(|member| addressing.pod_at(&member.address));
        let own_sets: BTreeSet<_> =
            members.map(|pod| pod.set).chain(snapshot.sets.keys().map(String::as_str)).collect();
        let pods = snapshot.pods.into_iter().flatten();
        pods.flat_map(|(name, pod)| pod.routers.iter().map(move |router| (name.as_str(), &**pod, router)))
            .filter(|(name, _, router)| {
                router.has_generated_file || PodId::named(name).is_some_and(|pod| own_sets.contains(pod.set))
            })
            .collect()
    }
}
