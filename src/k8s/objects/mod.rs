//! Objects as they come over the wire. Only the fields that the rules read are parsed.

mod pod;
mod slice;
mod stateful_set;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
pub use pod::{POD_NAME_LABEL, PodObject};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
pub(super) use slice::SliceObject;
pub use stateful_set::SetObject;

use super::permission::Resource;
use crate::model::ZoneKeys;

pub(super) trait Object: DeserializeOwned + Send + 'static {
    const RESOURCE: Resource;

    fn name(&self) -> &str;
}

/// What must be known to cut an object down.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub namespace: String,
    /// The generated ConfigMap's name. Without one, any hashrings file counts as that.
    pub generated: Option<String>,
    pub zone_keys: ZoneKeys,
    pub grpc_port: u16,
    /// The guard needs more of each pod.
    pub is_for_guard: bool,
}

/// Fields are optional throughout, because manifests written by hand leave them out or null.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "M: Default + DeserializeOwned")]
struct Meta<M = IgnoredAny> {
    name: String,
    generate_name: Option<String>,
    uid: String,
    resource_version: String,
    generation: i64,
    creation_timestamp: Option<String>,
    deletion_timestamp: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    /// Only of a StatefulSet.
    managed_fields: M,
}

impl<M> Meta<M> {
    fn label(&self, key: &str) -> Option<&String> {
        self.labels.as_ref()?.get(key)
    }

    fn annotation(&self, key: &str) -> Option<&String> {
        self.annotations.as_ref()?.get(key)
    }

    /// The name of the StatefulSet, Deployment or the like that made this pod.
    fn workload(&self) -> &str {
        let owner = self.generate_name.as_deref().unwrap_or(&self.name).trim_end_matches('-');
        let deployment = self.label("pod-template-hash").and_then(|hash| owner.strip_suffix(hash.as_str()));
        deployment.unwrap_or(owner).trim_end_matches('-')
    }

    fn zone(&self, keys: &ZoneKeys) -> Option<String> {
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
