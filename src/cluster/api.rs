//! Single calls to the API server. Each has a deadline, and none is retried here: whoever retries
//! must decide afresh.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Context;
use futures::{AsyncReadExt, StreamExt, stream::BoxStream};
use kube::{
    Client, Config,
    api::{GetParams, ListParams, Patch, PatchParams, PostParams, WatchEvent, WatchParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::{Request, request},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned, de::IgnoredAny};
use serde_json::{Value, json};

use super::{ApiError, Permission, Resource, Verb, error::ApiErrorKind};

/// Short enough that a call which hung through an outage is retried within 10 s of its end.
const CALL_DEADLINE: Duration = Duration::from_secs(8);
/// The server ends each watch after this long, so one that stays open longer has stalled.
pub(super) const WATCH_LENGTH: Duration = Duration::from_secs(25);
/// A page is the most that is ever held of whole objects.
const PAGE_SIZE: u32 = 200;

#[derive(Clone)]
pub struct Api {
    config: Arc<Config>,
    client: Arc<Mutex<Option<Client>>>,
    namespace: Arc<str>,
}

/// The label or field selector of a list or watch.
#[derive(Default)]
pub(super) struct Filter {
    pub labels: Option<String>,
    pub fields: Option<String>,
}

pub(super) type Watch<W> = BoxStream<'static, Result<WatchEvent<W>, ApiErrorKind>>;
type Prepared = Result<hyper::Request<Vec<u8>>, request::Error>;

#[derive(Deserialize)]
struct ListPage<W> {
    metadata: k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta,
    items: Option<Vec<W>>,
}

impl Api {
    /// Reads the credentials. The API server need not be up yet.
    pub async fn new(kubeconfig: Option<&Path>, namespace: &str) -> anyhow::Result<Self> {
        let mut config = match kubeconfig {
            Some(path) => {
                let load = async {
                    Config::from_custom_kubeconfig(
                        Kubeconfig::read_from(path)?,
                        &KubeConfigOptions::default(),
                    )
                    .await
                };
                load.await.with_context(|| format!("cannot use --kubeconfig {}", path.display()))?
            }
            None => Config::infer()
                .await
                .context("found no cluster; run in a pod, or set --kubeconfig or KUBECONFIG")?,
        };
        // The built-in retries go on for minutes, so a write could land long after it was decided.
        config.default_retry = false;
        let agent = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
        config.headers.push((hyper::header::USER_AGENT, hyper::header::HeaderValue::from_static(agent)));
        let client = Client::try_from(config.clone()).context("cannot use the cluster's credentials")?;
        Ok(Self { config: config.into(), client: Arc::new(Some(client).into()), namespace: namespace.into() })
    }

    pub fn impersonating(&self, user: &str) -> Self {
        let mut config = Config::clone(&self.config);
        config.auth_info.impersonate = Some(user.into());
        Self { config: config.into(), client: Arc::default(), namespace: self.namespace.clone() }
    }

    pub(super) fn namespace(&self) -> &str {
        &self.namespace
    }

    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        resource: Resource,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        let request = self.request(resource).get(name, &GetParams::default());
        match self.fetch(resource.to(Verb::Get), Some(name), request).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    /// Reduces each object as its page arrives. Also returns the version from which to watch.
    pub(super) async fn list<W: DeserializeOwned, T>(
        &self,
        resource: Resource,
        filter: &Filter,
        reduce: impl Fn(W) -> (String, T),
    ) -> Result<(BTreeMap<String, T>, String), ApiError> {
        let mut params = ListParams {
            label_selector: filter.labels.clone(),
            field_selector: filter.fields.clone(),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        let mut objects = BTreeMap::new();
        loop {
            let page: ListPage<W> =
                self.fetch(resource.to(Verb::List), None, self.request(resource).list(&params)).await?;
            objects.extend(page.items.into_iter().flatten().map(&reduce));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok((objects, page.metadata.resource_version.unwrap_or_default()));
            }
        }
    }

    pub(super) async fn watch<W: DeserializeOwned + Clone + Send + 'static>(
        &self,
        resource: Resource,
        filter: &Filter,
        version: &str,
    ) -> Result<Watch<W>, ApiError> {
        let params = WatchParams {
            label_selector: filter.labels.clone(),
            field_selector: filter.fields.clone(),
            timeout: WATCH_LENGTH.as_secs().try_into().ok(),
            ..WatchParams::default()
        };
        let request = self.request(resource).watch(&params, version);
        self.call(resource.to(Verb::Watch), None, request, async |client, request| {
            Ok(client.request_events(request).await?.map(|event| event.map_err(ApiErrorKind::from)).boxed())
        })
        .await
    }

    pub(super) async fn create<T: DeserializeOwned>(
        &self,
        resource: Resource,
        object: &impl Serialize,
    ) -> Result<T, ApiError> {
        let request =
            body(object).and_then(|body| self.request(resource).create(&PostParams::default(), body));
        self.fetch(resource.to(Verb::Create), None, request).await
    }

    /// Fails with a conflict unless `object` carries the current resourceVersion.
    pub(super) async fn update<T: DeserializeOwned>(
        &self,
        resource: Resource,
        name: &str,
        object: &impl Serialize,
    ) -> Result<T, ApiError> {
        let request =
            body(object).and_then(|body| self.request(resource).replace(name, &PostParams::default(), body));
        self.fetch(resource.to(Verb::Update), Some(name), request).await
    }

    pub(super) async fn merge(
        &self,
        resource: Resource,
        name: &str,
        patch: &Value,
    ) -> Result<IgnoredAny, ApiError> {
        let request = self.request(resource).patch(name, &PatchParams::default(), &Patch::Merge(patch));
        self.fetch(resource.to(Verb::Patch), Some(name), request).await
    }

    /// Asks whether these credentials have `permission`, for the object `name` if given. Stores nothing.
    pub async fn may(&self, permission: Permission, name: Option<&str>) -> Result<bool, ApiError> {
        let review = json!({"spec": {"resourceAttributes": {
            "namespace": &*self.namespace,
            "group": permission.resource.group(),
            "resource": permission.resource,
            "verb": permission.verb,
            "name": name,
        }}});
        let answer: Value = self.create(Resource::SelfSubjectAccessReviews, &review).await?;
        Ok(answer["status"]["allowed"] == true)
    }

    /// Describes a failure. If the client may be to blame, the next call gets a new one, which reads
    /// the token from disk again and reuses no connection that may have died silently.
    pub(super) fn failed(&self, call: Permission, name: Option<&str>, failure: ApiErrorKind) -> ApiError {
        let object = name.map_or_else(
            || format!("namespace {}", self.namespace),
            |name| format!("{}/{name}", self.namespace),
        );
        let error = ApiError::new(call, object, failure);
        if matches!(error.code(), None | Some(401)) {
            *self.client.lock().unwrap_or_else(PoisonError::into_inner) = None;
        }
        error
    }

    fn request(&self, resource: Resource) -> Request {
        Request::new(resource.path(&self.namespace))
    }

    fn client(&self) -> kube::Result<Client> {
        let mut slot = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        let client = slot.take().map_or_else(|| Client::try_from(Config::clone(&self.config)), Ok)?;
        Ok(slot.insert(client).clone())
    }

    async fn fetch<T: DeserializeOwned>(
        &self,
        call: Permission,
        name: Option<&str>,
        request: Prepared,
    ) -> Result<T, ApiError> {
        // `Client::request` would hold three copies of the body.
        self.call(call, name, request, async |client, request| {
            let mut body = Vec::new();
            let mut stream = std::pin::pin!(client.request_stream(request).await?);
            stream.read_to_end(&mut body).await.map_err(kube::Error::ReadEvents)?;
            serde_json::from_slice(&body).map_err(kube::Error::SerdeError)
        })
        .await
    }

    async fn call<T, F: Future<Output = kube::Result<T>>>(
        &self,
        call: Permission,
        name: Option<&str>,
        request: Prepared,
        send: impl FnOnce(Client, hyper::Request<Vec<u8>>) -> F,
    ) -> Result<T, ApiError> {
        let attempt = async { send(self.client()?, request.map_err(kube::Error::BuildRequest)?).await };
        let result = tokio::time::timeout(CALL_DEADLINE, attempt).await;
        (result.map_or(Err(ApiErrorKind::Silence), |result| result.map_err(ApiErrorKind::from)))
            .map_err(|failure| self.failed(call, name, failure))
    }
}

fn body(object: &impl Serialize) -> Result<Vec<u8>, request::Error> {
    serde_json::to_vec(object).map_err(request::Error::SerializeBody)
}
