//! Asks the controller's pods for the leader's status.

use futures::future::join_all;

use super::discovery::Daemon;
use crate::{
    k8s::{Api, PodPage},
    status::{Role, Status},
};

/// The error says why there is none.
pub async fn ask(api: &Api, daemons: &[Daemon]) -> Result<Status, String> {
    let ask = async |Daemon { pod, flags }: &Daemon| {
        PodPage::Proxied { api, pod, port: flags.http_port(), path: "/status" }.json::<Status>().await
    };
    let mut why = "none answers as the leader".to_owned();
    for answer in join_all(daemons.iter().map(ask)).await {
        match answer {
            Ok(status) if status.role == Role::Leader => return Ok(status),
            Ok(_) => {}
            Err(error) => why = error.to_string(),
        }
    }
    Err(why)
}
