//! Single calls to the API server. Each has a deadline, and none is retried here: whoever retries
//! must decide afresh.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, future::ready, stream::BoxStream};
use http_body_util::BodyExt;
use hyper::{
    body::Bytes,
    header::{ACCEPT_ENCODING, HeaderValue},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchParams},
    client::Body,
    core::{Request, request},
};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use super::{
    connection::{Connection, Credentials},
    decode,
    objects::Object,
};
use crate::{
    model::{ApiError, ApiErrorKind, Permission, Resource, Verb},
    time::Time,
};

/// Short enough that a call which hung through an outage is retried within 10 s of its end.
const CALL_DEADLINE: Duration = Duration::from_secs(8);
/// The server ends each watch after this long, so one that stays open longer has stalled.
pub(super) const WATCH_LENGTH: Duration = Duration::from_secs(25);
/// For a pod behind the API server's proxy, which may well be down.
const PROXY_DEADLINE: Duration = Duration::from_secs(4);
/// A page is the most that is ever held of a list's text.
const PAGE_SIZE: u32 = 200;

#[derive(Clone)]
pub struct Api {
    connection: Arc<Connection>,
    deadline: Duration,
    namespace: Arc<str>,
}

/// One line for each event.
pub(super) type Watch = BoxStream<'static, io::Result<String>>;
type Prepared = Result<hyper::Request<Vec<u8>>, request::Error>;

impl Api {
    /// Reads the credentials. The API server need not be up yet.
    pub async fn new(credentials: &Credentials, namespace: &str) -> anyhow::Result<Self> {
        let connection = Connection::new(credentials).await?.into();
        Ok(Self { connection, deadline: CALL_DEADLINE, namespace: namespace.into() })
    }

    pub fn impersonating(&self, user: &str) -> anyhow::Result<Self> {
        Ok(Self { connection: self.connection.impersonating(user)?.into(), ..self.clone() })
    }

    pub(super) fn giving_up_after(&self, deadline: Duration) -> Self {
        Self { deadline: deadline.min(self.deadline), ..self.clone() }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    pub fn context_namespace(&self) -> &str {
        self.connection.context_namespace()
    }

    pub fn namespace(&self) -> &str {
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

    /// Keeps of each object only what `reduce` returns. Also returns the version from which to watch.
    pub(super) async fn list<W: Object, T>(
        &self,
        selectors: ListParams,
        reduce: impl Fn(W) -> Option<T>,
    ) -> Result<(BTreeMap<String, T>, String), ApiError> {
        let (call, mut params) = (W::RESOURCE.to(Verb::List), selectors.limit(PAGE_SIZE));
        let mut objects = BTreeMap::new();
        loop {
            let text = self.call(call, None, self.request(W::RESOURCE).list(&params), collect).await?;
            let take = |object: W| objects.extend(Some(object.name().to_owned()).zip(reduce(object)));
            let page = decode::page(&text, take).map_err(|error| self.failed(call, None, error.into()))?;
            params.continue_token = page.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok((objects, page.resource_version.unwrap_or_default()));
            }
        }
    }

    pub(super) async fn watch(
        &self,
        resource: Resource,
        ListParams { label_selector, field_selector, .. }: ListParams,
        version: &str,
    ) -> Result<Watch, ApiError> {
        let timeout = WATCH_LENGTH.as_secs().try_into().ok();
        let params = WatchParams { label_selector, field_selector, timeout, ..WatchParams::default() };
        let request = self.request(resource).watch(&params, version).map(|mut request| {
            // Compression would hold events back until a block is full.
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            request
        });
        let body = self.call(resource.to(Verb::Watch), None, request, |body| ready(Ok(body))).await?;
        Ok(body.into_data_stream().map_err(io::Error::other).into_async_read().lines().boxed())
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

    pub(super) async fn patch(
        &self,
        resource: Resource,
        name: &str,
        patch: &Patch<Value>,
    ) -> Result<IgnoredAny, ApiError> {
        let request = self.request(resource).patch(name, &PatchParams::default(), patch);
        self.fetch(resource.to(Verb::Patch), Some(name), request).await
    }

    /// Fails with a conflict if the object of that name has another `uid`.
    pub(super) async fn delete(
        &self,
        resource: Resource,
        name: &str,
        uid: &str,
    ) -> Result<IgnoredAny, ApiError> {
        let request = self.request(resource).delete(name, &only_if(uid));
        self.fetch(resource.to(Verb::Delete), Some(name), request).await
    }

    /// Fails with 429 if a budget forbids it, and with a conflict if the pod has another `uid`.
    pub async fn evict(&self, pod: &str, uid: &str) -> Result<IgnoredAny, ApiError> {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction",
            "metadata": {"name": pod}, "deleteOptions": only_if(uid),
        });
        let pods = self.request(Resource::Pods);
        let request = body(&eviction)
            .and_then(|body| pods.create_subresource("eviction", pod, &PostParams::default(), body));
        self.fetch(Resource::Evictions.to(Verb::Create), Some(pod), request).await
    }

    /// Fails with a conflict if the StatefulSet has another `version`.
    pub async fn scale(&self, set: &str, version: &str, replicas: u32) -> Result<IgnoredAny, ApiError> {
        let patch =
            Patch::Merge(json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}}));
        let sets = self.request(Resource::StatefulSets);
        let request = sets.patch_subresource("scale", set, &PatchParams::default(), &patch);
        self.fetch(Resource::Scale.to(Verb::Patch), Some(set), request).await
    }

    pub async fn has_configmap(&self, name: &str) -> Result<bool, ApiError> {
        // The Roles that work elsewhere need not allow `get`.
        let (found, _) = self.list(named(name), |_: ConfigMap| Some(())).await?;
        Ok(!found.is_empty())
    }

    /// The answer of a pod to a plain HTTP request for `path`.
    pub(super) async fn proxy(&self, pod: &str, port: u16, path: &str) -> Result<Body, ApiError> {
        let uri = format!("{}/{pod}:{port}/proxy{path}", Resource::Pods.path(&self.namespace));
        let request = hyper::Request::get(uri).body(Vec::new()).map_err(request::Error::BuildRequest);
        let call = Resource::PodProxy.to(Verb::Get);
        self.giving_up_after(PROXY_DEADLINE).call(call, Some(pod), request, |body| ready(Ok(body))).await
    }

    /// Asks whether these credentials have `permission`, for the object `name` if given. Stores nothing.
    pub async fn may(&self, permission: Permission, name: Option<&str>) -> Result<bool, ApiError> {
        let path = permission.resource.to_string();
        let (resource, subresource) = path.split_once('/').unwrap_or((&path, ""));
        let review = json!({"spec": {"resourceAttributes": {
            "namespace": &*self.namespace,
            "group": permission.resource.group(),
            "resource": resource,
            "subresource": subresource,
            "verb": permission.verb,
            "name": name,
        }}});
        let answer: Value = self.create(Resource::SelfSubjectAccessReviews, &review).await?;
        Ok(answer["status"]["allowed"] == true)
    }

    pub(super) fn failed(&self, call: Permission, name: Option<&str>, failure: ApiErrorKind) -> ApiError {
        let object = name.map_or_else(
            || format!("namespace {}", self.namespace),
            |name| format!("{}/{name}", self.namespace),
        );
        let error = ApiError::new(call, object, failure, Time::now());
        self.connection.renew_after(&error);
        error
    }

    fn request(&self, resource: Resource) -> Request {
        Request::new(resource.path(&self.namespace))
    }

    async fn fetch<T: DeserializeOwned>(
        &self,
        call: Permission,
        name: Option<&str>,
        request: Prepared,
    ) -> Result<T, ApiError> {
        let text = self.call(call, name, request, collect).await?;
        decode::parse(&text).map_err(|error| self.failed(call, name, error.into()))
    }

    async fn call<T, F: Future<Output = kube::Result<T>>>(
        &self,
        call: Permission,
        name: Option<&str>,
        request: Prepared,
        read: impl FnOnce(Body) -> F,
    ) -> Result<T, ApiError> {
        let attempt = async {
            let body = self.connection.send(request.map_err(kube::Error::BuildRequest)?).await?;
            Ok(read(body).await?)
        };
        let result = tokio::time::timeout(self.deadline, attempt).await;
        result.unwrap_or(Err(ApiErrorKind::Silence)).map_err(|failure| self.failed(call, name, failure))
    }
}

pub(super) fn named(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

/// Collecting the frames first would hold the body twice.
async fn collect(body: Body) -> kube::Result<String> {
    let append = |mut bytes: Vec<u8>, frame: Bytes| {
        bytes.extend_from_slice(&frame);
        ready(Ok(bytes))
    };
    let bytes = body.into_data_stream().try_fold(Vec::new(), append).await?;
    String::from_utf8(bytes).map_err(kube::Error::FromUtf8)
}

fn only_if(uid: &str) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: Some(uid.into()), resource_version: None })
}

fn body(object: &impl Serialize) -> Result<Vec<u8>, request::Error> {
    serde_json::to_vec(object).map_err(request::Error::SerializeBody)
}

impl From<kube::Error> for ApiErrorKind {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused {
                code: status.code,
                retry_after: Duration::from_secs(status.details.map_or(0, |d| d.retry_after_seconds.into())),
                message: status.message,
            },
            // Each layer repeats the one below, and only the last says what happened.
            other => Self::Transport(anyhow::Error::new(other).root_cause().to_string()),
        }
    }
}
