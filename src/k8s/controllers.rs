//! The pods that may run this controller, or the Go one.

use kube::api::ListParams;

use super::{api::Api, objects::PodObject};
use crate::{model::ApiError, time::Time};

pub struct ControllerPod {
    pub name: String,
    pub created: Option<Time>,
    /// Its command line.
    pub words: Vec<String>,
}

impl ControllerPod {
    pub async fn all(api: &Api) -> Result<Vec<Self>, ApiError> {
        let reduce = |pod: PodObject| {
            let commands = pod.controller_commands(api.namespace());
            (!commands.is_empty()).then(|| (pod.created(), commands))
        };
        let (pods, _) = api.list(ListParams::default(), reduce).await?;
        let mut controllers = Vec::new();
        for (name, (created, commands)) in pods {
            controllers.extend(commands.into_iter().map(|words| Self { name: name.clone(), created, words }));
        }
        Ok(controllers)
    }
}
