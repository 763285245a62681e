//! Keeps a [`View`] current in the best way that the Role allows: watch, else list, else get by name.
//!
//! kube's own watcher reconnects in silence and goes on after errors that lose events. Here any
//! surprise marks the view stale and leads to a complete read.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use kube::api::ListParams;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use super::{
    api::{Api, WATCH_LENGTH, Watch, named},
    cache::Cache,
    decode,
    objects::Object,
    retry::Retry,
    ring_pods::RingPods,
    tasks::Tasks,
};
use crate::{
    core::View,
    model::{ApiError, ApiErrorKind, Permission, Verb},
    time::Time,
};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Keeps calls for single pods under 20 a second.
pub(super) const CALL_SPACING: Duration = Duration::from_millis(52);
const RETRY_BETTER_WAY_AFTER: Duration = Duration::from_secs(30);
/// How long past its end a watch may stay open before it counts as stalled.
const WATCH_SLACK: Duration = Duration::from_secs(5);

pub(super) enum Scope {
    All,
    /// All, of a kind that a Role may withhold for good.
    Optional,
    Named(String),
    Labelled(String),
    /// All pods, since a router may have any labels. Those of the rings can also be fetched one by one.
    Pods(Box<RingPods>),
}

type Matters<T> = dyn Fn(&str, &T) -> bool + Send + Sync;

struct Reflector<W, T> {
    api: Api,
    scope: Scope,
    reduce: Box<dyn Fn(W) -> Option<T> + Send + Sync>,
    matters: Box<Matters<T>>,
    view: watch::Sender<View<T>>,
    reread: Arc<Notify>,
    /// What the present attempt has been refused.
    denied: Vec<Permission>,
    retry: Retry,
}

/// Follows the objects in `scope`, keeping of each only what `reduce` returns. A change wakes nobody unless the
/// object `matters`.
pub(super) fn start<W: Object, T: PartialEq + Send + Sync + 'static>(
    api: &Api,
    scope: Scope,
    reduce: impl Fn(W) -> Option<T> + Send + Sync + 'static,
    matters: impl Fn(&str, &T) -> bool + Send + Sync + 'static,
    tasks: &mut Tasks,
) -> Cache<T> {
    let (sender, view) = watch::channel(View::default());
    let reread = Arc::new(Notify::new());
    let reflector = Reflector {
        api: api.clone(),
        scope,
        reduce: Box::new(reduce),
        matters: Box::new(matters),
        view: sender,
        reread: reread.clone(),
        denied: Vec::new(),
        retry: Retry::default(),
    };
    tasks.spawn(reflector.run());
    Cache { view, reread }
}

impl<W: Object, T: PartialEq> Reflector<W, T> {
    async fn run(mut self) -> Infallible {
        loop {
            self.denied.clear();
            let began = Time::now();
            let result = self.follow().await;
            if Time::now().since(began) > WATCH_LENGTH {
                self.retry = Retry::default();
            }
            let Err(error) = result else { continue };
            let is_withheld = matches!(self.scope, Scope::Optional) && error.is_forbidden();
            let pause = if is_withheld { RETRY_BETTER_WAY_AFTER } else { self.retry.pause_after(&error) };
            tracing::debug!(retry_in = ?pause, "{error}");
            // Versions expire in the ordinary course of things.
            if !error.is_expired() {
                self.mark_stale(error);
            }
            sleep(pause).await;
        }
    }

    /// Returns `Ok` when it is time to start over from a complete read.
    async fn follow(&mut self) -> Result<(), ApiError> {
        let began = Time::now();
        let (objects, version) = match self.list().await {
            Ok(listed) => listed,
            Err(error) if error.is_forbidden() => {
                self.denied.push(error.call);
                // Only to name every missing verb at once.
                let refusal = self.open_watch("").await.err().filter(ApiError::is_forbidden);
                self.denied.extend(refusal.map(|refusal| refusal.call));
                if matches!(self.scope, Scope::All | Scope::Optional | Scope::Labelled(_)) {
                    return Err(error);
                }
                let objects = self.get_each().await?;
                return self.poll(objects, began).await;
            }
            Err(error) => return Err(error),
        };
        match self.open_watch(&version).await {
            Ok(events) => {
                self.replace(objects, began);
                self.watch(events, version).await
            }
            Err(error) if error.is_forbidden() => {
                self.denied.push(error.call);
                self.poll(objects, began).await
            }
            Err(error) => Err(error),
        }
    }

    async fn watch(&mut self, mut events: Watch, mut version: String) -> Result<(), ApiError> {
        loop {
            let opened = Time::now();
            let stalled = (opened + WATCH_LENGTH + WATCH_SLACK).reached();
            let consume = async {
                // A watch that is cut off has merely ended, and is resumed from its last whole event.
                while let Some(Ok(line)) = events.next().await {
                    let (identity, object) = match decode::event(&line) {
                        Err(kube::Error::SerdeError(error)) if error.is_eof() => continue,
                        event => event?,
                    };
                    version = identity.resource_version;
                    self.apply(identity.name, object.and_then(&self.reduce));
                }
                Ok(())
            };
            let ended = tokio::select! {
                ended = consume => ended,
                () = stalled => Err(ApiErrorKind::Silence),
                () = self.reread.notified() => return Ok(()),
            };
            ended.map_err(|failure| self.api.failed(W::RESOURCE.to(Verb::Watch), None, failure))?;
            if Time::now().since(opened) < POLL_INTERVAL {
                // Something closes watches at once; do not answer that with a flood.
                sleep(self.retry.pause()).await;
            }
            events = self.open_watch(&version).await?;
        }
    }

    fn apply(&self, name: String, kept: Option<T>) {
        self.view.send_if_modified(|view| {
            view.heard_at = Time::now();
            let objects = view.objects.get_or_insert_default();
            // Most updates touch nothing that was kept, and wake nobody.
            if objects.get(&name) == kept.as_ref() {
                return false;
            }
            let matters = kept.iter().chain(objects.get(&name)).any(|object| (self.matters)(&name, object));
            match kept {
                Some(kept) => objects.insert(name, kept),
                None => objects.remove(&name),
            };
            view.revision += 1;
            matters
        });
    }

    async fn poll(&mut self, mut objects: BTreeMap<String, T>, mut began: Time) -> Result<(), ApiError> {
        let may_list = !self.denied.contains(&W::RESOURCE.to(Verb::List));
        let retry_better_way = began + RETRY_BETTER_WAY_AFTER;
        loop {
            self.replace(objects, began);
            tokio::select! {
                () = (began + POLL_INTERVAL).reached() => {}
                () = self.reread.notified() => {}
            }
            began = Time::now();
            if began >= retry_better_way {
                return Ok(());
            }
            objects = if may_list { self.list().await?.0 } else { self.get_each().await? };
        }
    }

    fn selectors(&self) -> ListParams {
        match &self.scope {
            Scope::Named(name) => named(name),
            Scope::Labelled(selector) => ListParams::default().labels(selector),
            Scope::All | Scope::Optional | Scope::Pods(_) => ListParams::default(),
        }
    }

    async fn list(&self) -> Result<(BTreeMap<String, T>, String), ApiError> {
        self.api.list(self.selectors(), &self.reduce).await
    }

    async fn open_watch(&self, version: &str) -> Result<Watch, ApiError> {
        self.api.watch(W::RESOURCE, self.selectors(), version).await
    }

    async fn get_each(&mut self) -> Result<BTreeMap<String, T>, ApiError> {
        let mut names = match &mut self.scope {
            Scope::Named(name) => [name.clone()].into(),
            Scope::Pods(pods) => pods.names().await,
            Scope::All | Scope::Optional | Scope::Labelled(_) => [].into(),
        };
        if names.is_empty() {
            // Any name will show whether the Role allows this much.
            names.insert("none-0".into());
        }
        let mut objects = BTreeMap::new();
        for name in names {
            let spacing = sleep(CALL_SPACING);
            if let Some(object) = self.api.get(W::RESOURCE, &name).await? {
                objects.extend((self.reduce)(object).map(|kept| (name, kept)));
            }
            spacing.await;
        }
        Ok(objects)
    }

    fn replace(&self, objects: BTreeMap<String, T>, began: Time) {
        tracing::debug!(resource = %W::RESOURCE, objects = objects.len(), "read in full");
        // Whoever asked during this read is woken now, and asks again if it will not do.
        self.reread.notified().now_or_never();
        self.view.send_modify(|view| {
            *view = View {
                objects: Some(objects),
                error: None,
                polled_for_lack_of: self.denied.clone(),
                read_at: began,
                heard_at: Time::now(),
                revision: view.revision + 1,
            };
        });
    }

    fn mark_stale(&self, mut error: ApiError) {
        self.view.send_modify(|view| {
            // A stall began at some point after the last sign of life.
            if error.kind == ApiErrorKind::Silence && view.objects.is_some() {
                error.since = view.heard_at;
            }
            if error.is_forbidden() {
                error.denied.extend(&self.denied);
            }
            error.raise(&mut view.error);
            view.polled_for_lack_of.clear();
        });
    }
}
