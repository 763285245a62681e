//! Asks pods over plain HTTP: at their own address, or through the API server's proxy.
//!
//! An answer is read as it comes, and is bounded in size and time. No redirect is followed, and no proxy of the
//! environment is used.

use std::{error::Error, pin::pin, sync::LazyLock, time::Duration};

use http_body_util::{BodyExt, Empty};
use hyper::{
    Uri,
    body::{Body, Bytes},
};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde::de::DeserializeOwned;

use super::api::Api;
use crate::thanos::{CounterReader, Detail, Metrics, NoAnswer};

/// A NetworkPolicy drops packets in silence.
const CONNECT_DEADLINE: Duration = Duration::from_secs(2);
/// Prometheus's own default for a scrape.
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 128 << 20;
/// The most that one call holds of an answer, and reads before other work gets its turn.
const BUFFER_BYTES: usize = 64 << 10;

static CLIENT: LazyLock<Client<HttpConnector, Empty<Bytes>>> = LazyLock::new(|| {
    let mut connector = HttpConnector::new();
    connector.set_connect_timeout(Some(CONNECT_DEADLINE));
    // An idle connection would outlive the pod at its address.
    Client::builder(TokioExecutor::new())
        .pool_max_idle_per_host(0)
        .http1_max_buf_size(BUFFER_BYTES)
        .build(connector)
});

pub enum PodPage<'a> {
    At(Uri),
    Proxied { api: &'a Api, pod: &'a str, port: u16, path: &'a str },
}

impl PodPage<'_> {
    pub async fn metrics(self, detail: Detail, watched_tenants: &[String]) -> Result<Metrics, NoAnswer> {
        let mut reader = CounterReader::new(detail, watched_tenants);
        self.read(|bytes| reader.feed(bytes)).await?;
        reader.finish()
    }

    pub async fn json<T: DeserializeOwned>(self) -> Result<T, NoAnswer> {
        let mut text = Vec::new();
        self.read(|bytes| text.extend_from_slice(bytes)).await?;
        serde_json::from_slice(&text).map_err(|error| NoAnswer::Unreadable(error.to_string()))
    }

    async fn read(self, take: impl FnMut(&[u8])) -> Result<(), NoAnswer> {
        let read = async {
            match self {
                Self::Proxied { api, pod, port, path } => {
                    let body = api.proxy(pod, port, path).await;
                    drain(body.map_err(|error| NoAnswer::Proxy(error.to_string()))?, take).await
                }
                Self::At(uri) => match CLIENT.get(uri).await {
                    Ok(response) if response.status().is_success() => drain(response.into_body(), take).await,
                    Ok(response) => Err(NoAnswer::Status(response.status().as_u16())),
                    Err(error) if error.is_connect() => Err(NoAnswer::NoConnection(root_cause(error))),
                    Err(error) => Err(NoAnswer::Unreadable(root_cause(error))),
                },
            }
        };
        tokio::time::timeout(DEADLINE, read).await.unwrap_or(Err(NoAnswer::TooSlow))
    }
}

async fn drain<B>(body: B, mut take: impl FnMut(&[u8])) -> Result<(), NoAnswer>
where
    B: Body<Data = Bytes, Error: Error + Send + Sync + 'static>,
{
    let (mut body, mut left) = (pin!(body), MAX_BYTES);
    while let Some(frame) = body.frame().await {
        let bytes =
            frame.map_err(|error| NoAnswer::Unreadable(root_cause(error)))?.into_data().unwrap_or_default();
        left = left.checked_sub(bytes.len()).ok_or(NoAnswer::TooLarge)?;
        take(&bytes);
        // The loop shares this thread.
        tokio::task::yield_now().await;
    }
    Ok(())
}

fn root_cause(error: impl Error + Send + Sync + 'static) -> String {
    anyhow::Error::new(error).root_cause().to_string()
}
