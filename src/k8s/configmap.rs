//! Sends the write of the generated ConfigMap.

use k8s_openapi::api::core::v1::ConfigMap;

use super::{api::Api, decode::Identified, objects::Object};
use crate::{
    core::{ConfigMapWrite, Written},
    model::{ApiError, ApiErrorKind, Resource, Verb},
    time::Time,
};

impl Api {
    /// Nothing is sent after `deadline`.
    pub async fn publish(self, write: ConfigMapWrite, deadline: Time) -> Result<Written, ApiError> {
        let (call, name) = (Resource::ConfigMaps.to(verb(&write.object)), write.object.name().to_owned());
        tokio::select! {
            // After a pause of the process, the deadline must be looked at first.
            biased;
            () = deadline.reached() => Err(self.failed(call, Some(&name), ApiErrorKind::Silence)),
            result = with_or_without_owner(write, &self) => result,
        }
    }
}

fn verb(object: &ConfigMap) -> Verb {
    if object.metadata.resource_version.is_none() { Verb::Create } else { Verb::Update }
}

async fn with_or_without_owner(write: ConfigMapWrite, api: &Api) -> Result<Written, ApiError> {
    let ConfigMapWrite { mut object, earlier_owners } = write;
    match (attempt(&object, api).await, earlier_owners) {
        // Some clusters demand `delete` for changing owners. The ring matters more.
        (Err(error), Some(earlier)) if error.is_forbidden() => {
            object.metadata.owner_references = Some(earlier);
            attempt(&object, api).await
        }
        (result, _) => result,
    }
}

async fn attempt(object: &ConfigMap, api: &Api) -> Result<Written, ApiError> {
    let Identified { metadata } = match verb(object) {
        Verb::Create => api.create(Resource::ConfigMaps, object).await?,
        _ => api.update(Resource::ConfigMaps, object.name(), object).await?,
    };
    Ok(Written { version: metadata.resource_version, uid: metadata.uid })
}
