//! Everything that talks to Kubernetes.

mod annotate;
mod api;
mod configmap;
mod error;
mod events;
mod follow;
mod lease;
mod objects;
mod permission;
mod retry;
mod selector;
mod tasks;
mod view;

use std::collections::BTreeSet;

pub use annotate::Annotator;
pub use api::Api;
pub use configmap::{ConfigMapRef, FileError, HashringsMap};
pub use error::{ApiError, Fault};
pub use events::{Event, Recorder, Severity};
pub use lease::{Election, Leadership, LeaseTiming, Term};
pub use objects::{SetObject, ZoneKeys};
pub use permission::{Permission, Resource, Verb, how_to_grant};
pub use retry::Retry;
pub use selector::Selector;
pub use tasks::Tasks;
pub use view::{Mirror, View};

use crate::{
    membership::{self, Addressing, Pod, StatefulSet},
    time::Time,
};
use follow::Scope;
use objects::PodObject;

/// Every pod of a StatefulSet has this label, and keeps it as an orphan.
const STATEFULSET_POD_LABEL: &str = "statefulset.kubernetes.io/pod-name";

/// Which objects to follow, and how to read them.
#[derive(Clone, Debug)]
pub struct Target {
    pub selector: Selector,
    pub generated: ConfigMapRef,
    pub zone_keys: ZoneKeys,
    pub addressing: Addressing,
}

/// The StatefulSets, their pods and the generated ConfigMap, kept up to date in the background.
pub struct Cluster {
    pub sets: Mirror<StatefulSet>,
    pub pods: Mirror<Pod>,
    pub generated: Mirror<HashringsMap>,
    pod_names: PodNames,
}

/// The pods that matter, for a Role that cannot list them.
#[derive(Clone)]
struct PodNames {
    sets: Mirror<StatefulSet>,
    generated: Mirror<HashringsMap>,
    addressing: Addressing,
}

impl Cluster {
    pub fn follow(api: &Api, target: &Target, tasks: &mut Tasks) -> Self {
        let keys = target.zone_keys.clone();
        let scope = Scope::Labelled { selector: target.selector.to_string(), names: None };
        let sets = follow::start(api, scope, move |set: SetObject| set.reduce(&keys), tasks);
        let generated = target.generated.follow_generated(api, tasks);

        let pod_names = PodNames {
            sets: sets.clone(),
            generated: generated.clone(),
            addressing: target.addressing.clone(),
        };
        let keys = target.zone_keys.clone();
        let scope = Scope::Labelled {
            selector: STATEFULSET_POD_LABEL.into(),
            names: Some(Box::new(pod_names.clone())),
        };
        let pods = follow::start(api, scope, move |pod: PodObject| pod.reduce(&keys), tasks);
        Self { sets, pods, generated, pod_names }
    }

    /// Whether every view has been read or has failed.
    pub fn has_answered(&self) -> bool {
        let (sets, generated) = (self.sets.view(), self.generated.view());
        // Pods that can only be got by name wait for the other two.
        let has_failed = sets.fault.is_some() || generated.fault.is_some();
        sets.has_answered() && generated.has_answered() && (self.pods.view().has_answered() || has_failed)
    }

    /// Whether everything has been read since `time`, asking for what has not. The rules can do
    /// without pods, so a failure to read those is an answer too.
    pub fn ensure_read_since(&self, time: Time) -> bool {
        self.sets.ensure_read_since(time)
            & self.generated.ensure_read_since(time)
            & (self.pods.ensure_read_since(time) || self.pods.view().fault.is_some())
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.sets.changed() => {}
            () = self.pods.changed() => {}
            () = self.generated.changed() => {}
        }
    }
}

impl PodNames {
    async fn current(&mut self) -> BTreeSet<String> {
        self.sets.loaded().await;
        self.generated.loaded().await;
        let generated = self.generated.view();
        let published = generated.only().and_then(|map| map.file.as_ref().ok());
        let sets = self.sets.view();
        membership::pods_to_see(sets.iter(), published, &self.addressing)
    }
}
