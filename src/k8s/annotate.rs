//! Touches pods after a change, which makes their kubelet refresh the mounted ConfigMap at once.
//! It works beside the loop and never holds that up.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use kube::api::{ListParams, Patch};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{
    api::Api, cache::changed, objects::PodObject, reflector::CALL_SPACING, retry::Retry, ring_pods::RingPods,
    tasks::Tasks, watches::Watches,
};
use crate::{
    core::Selector,
    model::{ApiError, Resource},
    time::Time,
};

/// A pod that was created this long after a change has the new file, even if clocks differ.
const CLOCK_SLACK: Duration = Duration::from_mins(1);

pub struct Annotator {
    /// When the file last changed, in Unix seconds.
    stamp: watch::Sender<Option<i64>>,
    pub error: watch::Receiver<Option<ApiError>>,
}

struct Worker {
    api: Api,
    selector: Selector,
    key: String,
    ring_pods: RingPods,
    error: watch::Sender<Option<ApiError>>,
}

/// The progress of telling the pods of one change.
struct Round {
    stamp: i64,
    done: BTreeSet<String>,
    may_patch: bool,
}

impl Annotator {
    pub fn start(api: &Api, cluster: &Watches, selector: Selector, key: String, tasks: &mut Tasks) -> Self {
        let (sender, error) = watch::channel(None);
        let (stamp, stamps) = watch::channel(None);
        let worker =
            Worker { api: api.clone(), selector, key, ring_pods: cluster.ring_pods.clone(), error: sender };
        tasks.spawn(worker.run(stamps));
        Self { stamp, error }
    }

    /// The stamp is stored beside the file, so a new leader finishes what the last one left.
    pub fn follow(&self, stamp: Option<i64>) {
        self.stamp.send_if_modified(|last| stamp.is_some() && std::mem::replace(last, stamp) != stamp);
    }

    /// Two changes within a second must still differ, or the second would not touch the pod.
    pub fn next_stamp(&self, now: Time) -> i64 {
        self.stamp.borrow().map_or(0, |last| last.saturating_add(1)).max(now.unix_seconds())
    }
}

impl Worker {
    async fn run(mut self, mut stamps: watch::Receiver<Option<i64>>) -> Infallible {
        changed(Some(&mut stamps)).await;
        loop {
            let stamp = stamps.borrow_and_update().unwrap_or_default();
            let mut round = Round { stamp, done: BTreeSet::new(), may_patch: true };
            let mut retry = Retry::default();
            loop {
                let Err(error) = self.annotate_all(&mut round).await else {
                    self.error.send_if_modified(|slot| slot.take().is_some());
                    break changed(Some(&mut stamps)).await;
                };
                let pause = retry.pause_after(&error);
                round.may_patch |= error.is_forbidden();
                if !error.is_conflict() {
                    self.error.send_modify(|slot| error.raise(slot));
                }
                tokio::select! {
                    () = sleep(pause) => {}
                    () = changed(Some(&mut stamps)) => break,
                }
            }
        }
    }

    async fn annotate_all(&mut self, round: &mut Round) -> Result<(), ApiError> {
        let selected = ListParams::default().labels(&self.selector.to_string());
        let needs_stamp = |pod: &PodObject| {
            pod.annotation(&self.key) != Some(&round.stamp.to_string())
                && pod.created().is_none_or(|created| (created - CLOCK_SLACK).unix_seconds() <= round.stamp)
        };
        let names = match self.api.list(selected, |pod| needs_stamp(&pod).then_some(())).await {
            Ok((pods, _)) => pods.into_keys().collect(),
            // Without `list` only the rings' own pods can be found, and each must be read for its labels.
            Err(error) if error.is_forbidden() => {
                round.may_patch = false;
                self.ring_pods.names().await
            }
            Err(error) => return Err(error),
        };
        let mut result = Ok(());
        for name in &names - &round.done {
            match self.annotate(&name, round).await {
                Err(error) if error.is_not_found() => {}
                Err(error) if error.is_forbidden() || error.code().is_none() => return Err(error),
                // One pod's trouble does not keep the others waiting.
                Err(error) => result = Err(error),
                Ok(()) => drop(round.done.insert(name)),
            }
        }
        result
    }

    async fn annotate(&self, name: &str, round: &mut Round) -> Result<(), ApiError> {
        if round.may_patch {
            let patch =
                Patch::Merge(json!({"metadata": {"annotations": {&self.key: round.stamp.to_string()}}}));
            match self.api.patch(Resource::Pods, name, &patch).await {
                Err(error) if error.is_forbidden() => round.may_patch = false,
                result => return result.map(drop),
            }
        }
        let spacing = sleep(CALL_SPACING);
        // A typed pod would drop the fields that our API types do not know, and `update` would erase them.
        let pod = self.api.get::<Value>(Resource::Pods, name).await?;
        let stamp = json!(round.stamp.to_string());
        if let Some(mut pod) = pod.filter(|pod| self.selector.matches(pod))
            && let Some(metadata) = pod["metadata"].as_object_mut()
            && let Some(annotations) = metadata.entry("annotations").or_insert(json!({})).as_object_mut()
            && annotations.insert(self.key.clone(), stamp.clone()) != Some(stamp)
        {
            self.api.update::<IgnoredAny>(Resource::Pods, name, &pod).await?;
        }
        spacing.await;
        Ok(())
    }
}
