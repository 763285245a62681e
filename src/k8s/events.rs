//! Events on the generated ConfigMap. They only repeat the log, so one that fails is dropped.

use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::{api::Api, tasks::Tasks};
use crate::{
    model::{ApiError, Resource},
    status::EventType,
    time::Time,
    words::{clip, printable},
};

/// One write can change every ring. The queue takes memory only as it fills.
const QUEUE_LENGTH: usize = 12_000;
const LONGEST_MESSAGE: usize = 1_000;

struct Event {
    severity: EventType,
    reason: &'static str,
    message: String,
    uid: Option<String>,
}

pub struct Recorder {
    queue: mpsc::Sender<Event>,
    /// Why the last Event was lost.
    pub error: watch::Receiver<Option<ApiError>>,
}

impl Recorder {
    pub fn start(api: &Api, configmap: &str, tasks: &mut Tasks) -> Self {
        let (queue, mut events) = mpsc::channel::<Event>(QUEUE_LENGTH);
        let (outcome, error) = watch::channel(None);
        let (api, name) = (api.clone(), configmap.to_owned());
        tasks.spawn(async move {
            while let Some(Event { severity, reason, message, uid }) = events.recv().await {
                let now = Time::now().to_string();
                let event = json!({
                    "metadata": {"generateName": format!("{}-", env!("CARGO_PKG_NAME"))},
                    "involvedObject": {
                        "apiVersion": "v1", "kind": "ConfigMap",
                        "namespace": api.namespace(), "name": name, "uid": uid,
                    },
                    "source": {"component": env!("CARGO_PKG_NAME")},
                    "type": severity, "reason": reason, "message": message,
                    "firstTimestamp": now, "lastTimestamp": now, "count": 1,
                });
                match api.create::<IgnoredAny>(Resource::Events, &event).await {
                    Ok(_) => _ = outcome.send_if_modified(|slot| slot.take().is_some()),
                    Err(error) => outcome.send_modify(|slot| error.raise(slot)),
                }
            }
            std::future::pending().await
        });
        Self { queue, error }
    }

    /// `uid` is the ConfigMap's, without which `kubectl describe` does not show an Event.
    pub fn record(&self, severity: EventType, reason: &'static str, message: &str, uid: Option<&str>) {
        let message = printable(&clip(message, LONGEST_MESSAGE));
        self.queue.try_send(Event { severity, reason, message, uid: uid.map(Into::into) }).ok();
    }
}
