//! The objects in the API server, and the calls that change them.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::Expression;

use super::{pods::PodKey, setup::Setup};
use crate::{
    k8s::{CacheKind, ConfigMapRef, HashringsMap, POD_NAME_LABEL},
    model::{BudgetAuthor, BudgetWrite, Budgets, LiveBudget},
    thanos::Hashrings,
};

pub const MAIN_RING: &str = r#"[{"hashring":"main"}]"#;

pub struct ApiServer {
    pub sets: [Option<SetManifest>; 4],
    pub budgets: Budgets,
    pub base: HashringsMap,
    pub generated: Option<HashringsMap>,
    /// Of each [`CacheKind`]. A watch has news when this has risen.
    pub versions: [u64; 5],
    /// Those that the disruption controller has seen.
    pub versions_at_last_count: [u64; 5],
}

#[derive(Clone, Debug)]
pub struct SetManifest {
    pub ring: &'static str,
    pub replicas: u32,
    pub replicas_annotation: Option<String>,
    pub drain_annotation: String,
    pub is_paused: bool,
    pub accepts_storage: bool,
    pub template: PodTemplate,
    pub version: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodTemplate {
    Good(u32),
    NeverReady,
    /// Ready, but neither routers nor queriers reach it.
    Deaf,
    /// It keeps its data in another folder of the claim.
    MovesData,
}

/// A kind of call that the API server may refuse.
#[derive(Clone, Copy, Debug)]
pub enum Refusable {
    File,
    Budgets,
    Evictions,
    Scales,
}

impl SetManifest {
    pub fn new(ring: &'static str, replicas: u32, replicas_annotation: Option<String>) -> Self {
        let template = PodTemplate::Good(0);
        Self {
            ring,
            replicas,
            replicas_annotation,
            drain_annotation: String::new(),
            is_paused: false,
            accepts_storage: false,
            template,
            version: 0,
        }
    }
}

impl ApiServer {
    pub fn new(setup: &Setup) -> Self {
        let mut sets = [const { None }; 4];
        for set in setup.sets() {
            let annotation = if set == 0 { setup.replicas.to_string() } else { "a".into() };
            sets[set] = Some(SetManifest::new(
                "main",
                setup.replicas,
                setup.scales_by_annotation.then_some(annotation),
            ));
        }
        Self {
            sets,
            budgets: Budgets::new(),
            base: base(MAIN_RING),
            generated: None,
            versions: [1; 5],
            versions_at_last_count: [0; 5],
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

    /// The error is an HTTP status.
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
                let live = LiveBudget {
                    uid: budget.name.clone(),
                    selector: Some(Expression::In(POD_NAME_LABEL.into(), budget.pods.clone()).into()),
                    author: BudgetAuthor::Us(budget.clone()),
                    allows_eviction: false,
                    evicted: BTreeSet::new(),
                };
                self.budgets.insert(budget.name.clone(), live);
            }
        }
        self.changed(CacheKind::Budgets);
        Ok(())
    }

    pub fn admit_eviction(&mut self, pod: PodKey, is_ready: bool) -> Result<(), u16> {
        let name = pod.to_string();
        let selects = |live: &&mut LiveBudget| live.ours().is_some_and(|budget| budget.pods.contains(&name));
        let mut selecting: Vec<_> = self.budgets.values_mut().filter(selects).collect();
        match &mut selecting[..] {
            [] => Ok(()),
            [_] if !is_ready => Ok(()),
            [live] => {
                if std::mem::take(&mut live.allows_eviction) {
                    Ok(())
                } else {
                    Err(429)
                }
            }
            _ => Err(500),
        }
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
