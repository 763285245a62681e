//! An EndpointSlice.

use serde::Deserialize;

use super::meta::{Meta, Object};
use crate::model::{Resource, SliceEntry};

#[derive(Deserialize)]
pub struct SliceObject {
    metadata: Meta,
    endpoints: Option<Vec<SliceEndpoint>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SliceEndpoint {
    hostname: Option<String>,
    zone: Option<String>,
    target_ref: Option<TargetRef>,
}

#[derive(Deserialize)]
struct TargetRef {
    uid: Option<String>,
}

impl SliceObject {
    pub fn reduce(self) -> Option<Vec<SliceEntry>> {
        let service = self.metadata.label("kubernetes.io/service-name")?;
        let is_headless = self.metadata.label("service.kubernetes.io/headless").is_some();
        let reduce = |entry: SliceEndpoint| {
            Some(SliceEntry {
                host: format!("{}.{service}", entry.hostname?),
                pod_uid: entry.target_ref.and_then(|target| target.uid).unwrap_or_default(),
                zone: entry.zone.filter(|zone| !zone.is_empty()),
                is_headless,
            })
        };
        Some(self.endpoints.into_iter().flatten().filter_map(reduce).collect())
    }
}

impl Object for SliceObject {
    const RESOURCE: Resource = Resource::EndpointSlices;

    fn name(&self) -> &str {
        &self.metadata.name
    }
}
