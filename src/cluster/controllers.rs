//! The pods that may run this controller, or the Go one.

use super::{Api, ApiError, PodObject, Resource, api::Filter, objects::Object};
use crate::time::Time;

pub struct ControllerPod {
    pub name: String,
    pub created: Option<Time>,
    /// Its command line.
    pub words: Vec<String>,
}

impl ControllerPod {
    pub async fn all(api: &Api) -> Result<Vec<Self>, ApiError> {
        let reduce = |pod: PodObject| {
            Some((
                pod.name().to_owned(),
                Some(pod.controllers(api.namespace())).filter(|all| !all.is_empty())?,
            ))
        };
        let (pods, _) = api.list(Resource::Pods, &Filter::default(), reduce).await?;
        Ok(pods.into_values().flatten().collect())
    }
}
