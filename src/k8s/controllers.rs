//! The pods that may run this controller, or the Go one.

use kube::api::ListParams;

use super::{api::Api, error::ApiError, objects::PodObject};
use crate::time::Time;

pub struct ControllerPod {
    pub name: String,
    pub created: Option<Time>,
    /// Its command line.
    pub words: Vec<String>,
}

impl ControllerPod {
    pub async fn all(api: &Api) -> Result<Vec<Self>, ApiError> {
        let reduce = |pod: PodObject| Some(pod.controllers(api.namespace())).filter(|all| !all.is_empty());
        let (pods, _) = api.list(ListParams::default(), reduce).await?;
        Ok(pods.into_values().flatten().collect())
    }
}
