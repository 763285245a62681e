//! The objects in the API server, and the calls that change them.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::Expression;

use super::{
    pods::{PodKey, PodSet},
    receiver::{PodPhase, PodSpec, Receiver},
};
use crate::{
    core::{CacheKind, ConfigMapRef, HashringsMap},
    k8s::POD_NAME_LABEL,
    model::{
        BudgetAuthor, BudgetWrite, Budgets, LiveBudget, PodManagement, RolloutRequest, UnreadyPods,
        UpdateStrategy, Updates,
    },
    sim::setup::Setup,
    thanos::Hashrings,
    time::Time,
};

pub const MAIN_RING: &str = r#"[{"hashring":"main"}]"#;

pub struct ApiServer {
    pub sets: [Option<SetManifest>; 4],
    pub budgets: Budgets,
    pub base: HashringsMap,
    pub generated: Option<HashringsMap>,
    /// Of each [`CacheKind`]. A watch has news when this has risen.
    pub versions: [u64; 5],
    /// Those that the controllers of Kubernetes have seen.
    pub reconciled_versions: [u64; 5],
}

#[derive(Clone, Debug)]
pub struct SetManifest {
    pub ring: &'static str,
    pub replicas: u32,
    pub replicas_annotation: Option<String>,
    pub drain_annotation: String,
    pub updates: Updates,
    pub min_ready_seconds: u64,
    pub accepts_storage: bool,
    /// Whether the StatefulSet controller has seen this spec.
    pub is_observed: bool,
    pub pod: PodSpec,
    pub version: u64,
}

/// It asks every 5 s to evict the pods that were on the node when it began.
pub struct NodeDrain {
    pub on_node: PodSet,
    /// Those that are still to be evicted, with their UIDs.
    pub pods: Vec<(PodKey, u32)>,
    pub next_try: Time,
}

impl SetManifest {
    pub fn new(
        ring: &'static str,
        replicas: u32,
        replicas_annotation: Option<String>,
        setup: &Setup,
    ) -> Self {
        let mut updates = Updates::default();
        if setup.has_guard {
            updates.strategy = UpdateStrategy::OnDelete;
            updates.request = Some(RolloutRequest::Managed);
        }
        updates.pod_management =
            if setup.is_ordered { PodManagement::OrderedReady } else { PodManagement::Parallel };
        Self {
            ring,
            replicas,
            replicas_annotation,
            drain_annotation: String::new(),
            updates,
            min_ready_seconds: 0,
            accepts_storage: false,
            is_observed: true,
            pod: PodSpec::new(setup.block_duration),
            version: 0,
        }
    }

    pub fn is_drained(&self, key: PodKey) -> bool {
        self.drain_annotation.split(',').any(|word| word == "all" || word.parse() == Ok(key.ordinal))
    }
}

impl ApiServer {
    pub fn new(setup: &Setup) -> Self {
        let mut sets = [const { None }; 4];
        for set in setup.sets() {
            let annotation = if set == 0 { setup.replicas.to_string() } else { "a".into() };
            let annotation = setup.scales_by_annotation.then_some(annotation);
            sets[set] = Some(SetManifest::new("main", setup.replicas, annotation, setup));
        }
        Self {
            sets,
            budgets: Budgets::new(),
            base: base(MAIN_RING),
            generated: None,
            versions: [1; 5],
            reconciled_versions: [0; 5],
        }
    }

    pub fn changed(&mut self, kind: CacheKind) -> u64 {
        self.versions[kind as usize] += 1;
        self.versions[kind as usize]
    }

    pub fn edit_set(&mut self, set: usize, edit: impl FnOnce(&mut SetManifest)) {
        let version = self.changed(CacheKind::StatefulSets);
        if let Some(manifest) = &mut self.sets[set] {
            edit(manifest);
            manifest.version = version;
        }
    }

    pub fn set_base(&mut self, text: &str) {
        self.base = base(text);
        self.changed(CacheKind::Base);
    }

    pub fn published(&self) -> Option<&Hashrings> {
        self.generated.as_ref()?.file.as_ref().ok()
    }

    /// Of the ring "main", as the generated ConfigMap stores it.
    pub fn chosen_replicas(&self) -> Option<u32> {
        self.generated.as_ref()?.publication()?.record.chosen_replicas.get("main").copied()
    }

    /// Of all rings in the published file.
    pub fn members(&self) -> PodSet {
        let endpoints = self.published().into_iter().flat_map(Hashrings::endpoints);
        endpoints.map(|member| PodKey::parse(&member.address)).collect()
    }

    /// The error is an HTTP status, as below.
    pub fn write_generated(&mut self, mut object: ConfigMap) -> Result<String, u16> {
        if object.metadata.resource_version.as_deref() != self.generated.as_ref().map(HashringsMap::version) {
            return Err(409);
        }
        let version = self.changed(CacheKind::Generated).to_string();
        object.metadata.resource_version = Some(version.clone());
        self.generated = Some(configmap("generated").read_generated(object));
        Ok(version)
    }

    /// A budget that has changed admits nothing until the disruption controller has seen it.
    pub fn write_budget(&mut self, write: &BudgetWrite) -> Result<(), u16> {
        match (write, self.budgets.contains_key(write.name())) {
            (BudgetWrite::Create(_), true) => return Err(409),
            (BudgetWrite::Patch { .. } | BudgetWrite::Delete { .. }, false) => return Err(404),
            (BudgetWrite::Delete { name, .. }, true) => _ = self.budgets.remove(name),
            (BudgetWrite::Create(budget) | BudgetWrite::Patch { budget, .. }, _) => {
                assert!(!budget.pods.is_empty(), "the API server refuses `In []`");
                let live = LiveBudget {
                    uid: budget.name.clone(),
                    selector: Some(Expression::In(POD_NAME_LABEL.into(), budget.pods.clone()).into()),
                    author: BudgetAuthor::Us(budget.clone()),
                    allows_eviction: false,
                    evicted: self.budgets.remove(&budget.name).map_or(BTreeSet::new(), |old| old.evicted),
                };
                self.budgets.insert(budget.name.clone(), live);
            }
        }
        self.changed(CacheKind::Budgets);
        Ok(())
    }

    /// What the Eviction API would say. It names the budget of ours that the eviction would use up.
    pub fn answer_to_eviction(&self, key: PodKey, pod: &Receiver) -> Result<Option<String>, u16> {
        let labels = pod.labels(key);
        let selecting: Vec<_> = self.budgets.values().filter(|live| live.selects(&labels)).collect();
        match selecting[..] {
            [] => Ok(None),
            [_] if matches!(pod.phase, PodPhase::Starting { .. } | PodPhase::Stopping { .. }) => Ok(None),
            [live]
                if !pod.is_ready()
                    && live.ours().is_none_or(|ours| ours.unready_pods == UnreadyPods::AlwaysAllow) =>
            {
                Ok(None)
            }
            [live] if live.allows_eviction => Ok(live.ours().map(|budget| budget.name.clone())),
            [_] => Err(429),
            _ => Err(500),
        }
    }

    pub fn admit_eviction(&mut self, key: PodKey, pod: &Receiver) -> Result<(), u16> {
        if let Some(name) = self.answer_to_eviction(key, pod)? {
            let live = self.budgets.get_mut(&name).unwrap();
            live.allows_eviction = false;
            live.evicted.insert(key.to_string());
            self.changed(CacheKind::Budgets);
        }
        Ok(())
    }
}

fn configmap(name: &str) -> ConfigMapRef {
    ConfigMapRef { name: name.into(), key: "hashrings.json".into() }
}

fn base(text: &str) -> HashringsMap {
    let mut object =
        ConfigMap { data: Some([("hashrings.json".into(), text.into())].into()), ..ConfigMap::default() };
    object.metadata.name = Some("base".into());
    object.metadata.uid = Some("base".into());
    configmap("base").read_base(object)
}
