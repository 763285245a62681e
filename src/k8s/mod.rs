//! Everything that talks to Kubernetes.

mod annotate;
mod api;
mod budgets;
mod configmap;
mod connection;
mod controllers;
mod decode;
mod error;
mod events;
mod lease;
mod names;
mod objects;
mod permission;
mod pod_page;
mod pod_spec;
mod readers;
mod reflector;
mod retry;
mod ring_pods;
mod selector;
mod tasks;
mod view;

pub use annotate::Annotator;
pub use api::Api;
pub use budgets::{BudgetClient, GENERATED_LABEL};
pub use configmap::{ConfigMapRef, HashringsMap, MAX_FILE_BYTES, Metadata};
pub use connection::Credentials;
pub use controllers::ControllerPod;
pub use decode::Identity;
pub use error::ApiError;
pub use events::{EventType, Recorder};
pub use lease::{Election, Leadership, LeaseTiming, Term};
pub use names::weigh_domain;
use objects::SliceObject;
pub use objects::{POD_NAME_LABEL, PodObject, ReadOptions, SetObject, ZoneKeys};
pub use permission::{Permission, Resource, Verb, how_to_grant};
pub use pod_page::PodPage;
use reflector::Scope;
pub use retry::Retry;
use ring_pods::RingPods;
pub use selector::Selector;
pub use tasks::Tasks;
pub use view::{Cache, View, changed};

use crate::{
    model::{Pod, Policy, SliceEntry, StatefulSet},
    time::Time,
};

/// Which objects to follow, and how to read them.
#[derive(Clone, Debug)]
pub struct Target {
    pub selector: Selector,
    pub generated: ConfigMapRef,
    pub options: ReadOptions,
    pub policy: Policy,
}

/// The StatefulSets, their pods and EndpointSlices, and the two ConfigMaps, kept up to date in the background.
pub struct Watches {
    pub sets: Cache<StatefulSet>,
    pub pods: Cache<Box<Pod>>,
    pub slices: Cache<Vec<SliceEntry>>,
    pub generated: Cache<HashringsMap>,
    /// `wait` may not know its name.
    pub base: Option<Cache<HashringsMap>>,
    ring_pods: RingPods,
}

impl Watches {
    pub fn follow(api: &Api, target: &Target, base: Option<Cache<HashringsMap>>, tasks: &mut Tasks) -> Self {
        let options = target.options.clone();
        let scope = Scope::Labelled(target.selector.to_string());
        let reduce = move |set: SetObject| Some(set.reduce(&options));
        let sets = reflector::start(api, scope, reduce, |_, _| true, tasks);
        let generated = target.generated.follow_generated(api, tasks);

        let ring_pods =
            RingPods { sets: sets.clone(), generated: generated.clone(), policy: target.policy.clone() };
        let (options, of_rings) = (target.options.clone(), ring_pods.clone());
        let scope = Scope::Pods(Box::new(ring_pods.clone()));
        let reduce = move |pod: PodObject| pod.reduce(&options);
        let pods =
            reflector::start(api, scope, reduce, move |name, pod| of_rings.is_relevant(name, pod), tasks);
        let of_rings = ring_pods.clone();
        let matters = move |_: &str, entries: &Vec<SliceEntry>| {
            entries.iter().filter_map(|entry| entry.host.split('.').next()).any(|pod| of_rings.include(pod))
        };
        let slices = reflector::start(api, Scope::Optional, SliceObject::reduce, matters, tasks);
        Self { sets, pods, slices, generated, base, ring_pods }
    }

    /// Whether every view has been read or has failed.
    pub fn has_answered(&self) -> bool {
        let (sets, generated) = (self.sets.view(), self.generated.view());
        // Pods that can only be got by name wait for the other two.
        let has_failed = sets.error.is_some() || generated.error.is_some();
        sets.has_answered()
            && generated.has_answered()
            && self.slices.view().has_answered()
            && self.base.iter().all(|base| base.view().has_answered())
            && (self.pods.view().has_answered() || has_failed)
    }

    /// Whether everything has been read since `time`, asking for what has not. The rules can do
    /// without pods and the base, so a failure to read those is an answer too.
    pub fn ensure_read_since(&self, time: Time) -> bool {
        self.sets.ensure_read_since(time)
            & self.generated.ensure_read_since(time)
            & (self.pods.ensure_read_since(time) || self.pods.view().error.is_some())
            & self.base.iter().all(|base| base.ensure_read_since(time) || base.view().error.is_some())
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.sets.changed() => {}
            () = self.pods.changed() => {}
            () = self.slices.changed() => {}
            () = self.generated.changed() => {}
            () = changed(self.base.as_mut().map(|base| &mut base.view)) => {}
        }
    }
}
