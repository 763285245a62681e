//! The Thanos containers that load the generated file.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    address::{Addressing, PodId},
    snapshot::Snapshot,
    workload::{Condition, Pod},
};
use crate::thanos::RouterFlags;

/// A container with `--receive.hashrings-file`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reader {
    /// The name of its Deployment, StatefulSet or the like.
    pub workload: String,
    pub flags: RouterFlags,
    /// Whether that file is seen to come from the generated ConfigMap.
    pub has_generated_file: bool,
    pub http_port: Option<u16>,
    pub forwarding: Forwarding,
    pub hazards: Vec<Hazard>,
}

/// A setting of a reader that will cost writes one day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hazard {
    SubPath,
    NoPreStop,
    StallingCapnProto,
    QuorumOfTwo,
}

/// How a reader sends writes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Forwarding {
    /// A failure shows within `timeout`, and its peer is then left alone for at most `backoff`.
    Grpc { timeout: Duration, backoff: Duration },
    /// No counter shows these forwards.
    CapnProto,
    #[default]
    Unknown,
}

/// The readers of one workload that have the same flags.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReaderGroup {
    pub workload: String,
    #[serde(flatten)]
    pub flags: RouterFlags,
    /// 0 for a template that has not rolled out, or for readers that have just gone.
    pub pods: usize,
    pub ready: usize,
    #[serde(skip)]
    pub hazards: BTreeSet<Hazard>,
}

impl ReaderGroup {
    pub(super) fn all(snapshot: &Snapshot, addressing: &Addressing) -> Vec<Self> {
        let templates = snapshot.sets.values().flat_map(|set| &set.readers).map(|reader| (reader, None));
        let running =
            Reader::running(snapshot, addressing).into_iter().map(|(_, pod, reader)| (reader, Some(pod)));
        let mut groups = BTreeMap::new();
        for (Reader { workload, flags, hazards, .. }, pod) in templates.chain(running) {
            let empty =
                || Self { workload: workload.clone(), flags: *flags, pods: 0, ready: 0, hazards: [].into() };
            let group = groups.entry((workload, flags)).or_insert_with(empty);
            group.pods += usize::from(pod.is_some());
            group.ready += usize::from(pod.is_some_and(|pod| pod.condition == Condition::Available));
            group.hazards.extend(hazards);
        }
        groups.into_values().collect()
    }
}

impl Reader {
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
        pods.flat_map(|(name, pod)| pod.readers.iter().map(move |reader| (name.as_str(), &**pod, reader)))
            .filter(|(name, _, reader)| {
                reader.has_generated_file || PodId::named(name).is_some_and(|pod| own_sets.contains(pod.set))
            })
            .collect()
    }
}
