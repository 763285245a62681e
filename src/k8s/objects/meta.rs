//! What every object has.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::model::{Resource, ZoneKeys};

pub trait Object: DeserializeOwned + Send + 'static {
    const RESOURCE: Resource;

    fn name(&self) -> &str;
}

/// Fields are optional throughout, because manifests written by hand leave them out or null.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "M: Default + DeserializeOwned")]
pub struct Meta<M = IgnoredAny> {
    pub name: String,
    pub generate_name: Option<String>,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub labels: Option<BTreeMap<String, String>>,
    pub annotations: Option<BTreeMap<String, String>>,
    /// Only of a StatefulSet.
    pub managed_fields: M,
}

impl<M> Meta<M> {
    pub fn label(&self, key: &str) -> Option<&String> {
        self.labels.as_ref()?.get(key)
    }

    pub fn annotation(&self, key: &str) -> Option<&String> {
        self.annotations.as_ref()?.get(key)
    }

    /// The name of the StatefulSet, Deployment or the like that made this pod.
    pub fn workload(&self) -> &str {
        let owner = self.generate_name.as_deref().unwrap_or(&self.name).trim_end_matches('-');
        let deployment = self.label("pod-template-hash").and_then(|hash| owner.strip_suffix(hash.as_str()));
        deployment.unwrap_or(owner).trim_end_matches('-')
    }

    pub fn zone(&self, keys: &ZoneKeys) -> Option<String> {
        let annotation = keys.annotation.as_ref().and_then(|key| self.annotation(key));
        let label = keys.label.as_ref().and_then(|key| self.label(key));
        annotation.into_iter().chain(label).find(|zone| !zone.is_empty()).cloned()
    }
}

impl Object for ConfigMap {
    const RESOURCE: Resource = Resource::ConfigMaps;

    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }
}
