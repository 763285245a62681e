//! Credentials and connections, and when to start afresh with them.

use std::{
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Context;
use hyper::header::{HeaderValue, RETRY_AFTER, USER_AGENT};
use kube::{
    Client, Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
    core::Status,
};

use crate::{
    model::{ApiError, ApiErrorKind},
    time::Time,
    words::clip,
};

/// Making a client runs a kubeconfig's exec plugin, which may be slow or ask for a login.
const PLUGIN_PAUSE: Duration = Duration::from_mins(1);

/// With neither, kubectl's defaults apply, and after those the pod's service account.
pub struct Credentials {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

pub(super) struct Connection {
    config: Config,
    /// And when it was made.
    client: Mutex<(Client, Time)>,
}

impl Connection {
    pub async fn new(credentials: &Credentials) -> anyhow::Result<Self> {
        let options =
            KubeConfigOptions { context: credentials.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&credentials.kubeconfig, &credentials.context) {
            (Some(path), _) => {
                let load =
                    async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
                load.await.with_context(|| format!("cannot use --kubeconfig {}", path.display()))?
            }
            (None, Some(context)) => Config::from_kubeconfig(&options).await.with_context(|| {
                format!("cannot use --context {context}; see `kubectl config get-contexts`")
            })?,
            (None, None) => Config::infer()
                .await
                .context("found no cluster; run in a pod, or set --kubeconfig or KUBECONFIG")?,
        };
        // The built-in retries go on for minutes, so a write could land long after it was decided.
        config.default_retry = false;
        let agent = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
        config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));
        Self::with(config)
    }

    pub fn context_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    pub fn impersonating(&self, user: &str) -> anyhow::Result<Self> {
        let mut config = self.config.clone();
        config.auth_info.impersonate = Some(user.into());
        Self::with(config)
    }

    /// kube's own calls drop a refusal's headers, and a proxy gives its `Retry-After` only there.
    pub async fn send(&self, request: hyper::Request<Vec<u8>>) -> Result<Body, ApiErrorKind> {
        let client = self.lock().0.clone();
        let (head, body) = client.send(request.map(Body::from)).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let body = body.collect_bytes().await?;
        let (message, details) = match serde_json::from_slice::<Status>(&body) {
            Ok(status) => (status.message, status.details),
            Err(_) => (clip(String::from_utf8_lossy(&body).trim(), 300), None),
        };
        let in_header = head.headers.get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let seconds = in_header.max(details.map(|details| details.retry_after_seconds.into()));
        Err(ApiErrorKind::Refused {
            code: head.status.as_u16(),
            message,
            retry_after: Duration::from_secs(seconds.unwrap_or(0)),
        })
    }

    /// A new client reads the token from disk again, and reuses no connection that may have died silently.
    pub fn renew_after(&self, error: &ApiError) {
        let (mut current, now) = (self.lock(), Time::now());
        let is_due = match self.config.auth_info.exec {
            None => matches!(error.code(), None | Some(401)),
            Some(_) => error.code() == Some(401) && now.since(current.1) >= PLUGIN_PAUSE,
        };
        if is_due {
            *current = (Client::try_from(self.config.clone()).unwrap_or_else(|_| current.0.clone()), now);
        }
    }

    fn with(config: Config) -> anyhow::Result<Self> {
        let client = Client::try_from(config.clone()).context("cannot use the cluster's credentials")?;
        Ok(Self { config, client: (client, Time::now()).into() })
    }

    fn lock(&self) -> MutexGuard<'_, (Client, Time)> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
