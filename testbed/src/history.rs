//! Every version that the generated file has had, so that a test can speak of all of them.

use std::{
    sync::{Arc, Condvar, Mutex, mpsc},
    time::Instant,
};

use serde_json::Value;

use crate::{FILE, GENERATED, Namespace, wait::PATIENCE};

#[derive(Clone, Default)]
pub struct History(Arc<(Mutex<Vec<Version>>, Condvar)>);

struct Version {
    seen: Instant,
    members: Vec<String>,
}

/// The pods of all rings, in the order of the file.
pub fn members_of(file: &str) -> Vec<String> {
    let rings: Vec<Value> = serde_json::from_str(file).unwrap_or_default();
    let endpoints = rings.iter().flat_map(|ring| ring["endpoints"].as_array().into_iter().flatten());
    let addresses = endpoints.filter_map(|endpoint| endpoint.as_str().or(endpoint["address"].as_str()));
    addresses.map(|address| address.split('.').next().unwrap().into()).collect()
}

impl Namespace<'_> {
    /// Records from now on, starting with the present version if there is one.
    pub fn history(&self) -> History {
        let history = History::default();
        let shared = history.0.clone();
        let record = move |configmap: &Value| {
            if let Some(file) = configmap["data"][FILE].as_str() {
                shared.0.lock().unwrap().push(Version { seen: Instant::now(), members: members_of(file) });
                shared.1.notify_all();
            }
        };
        let query = format!("configmaps?fieldSelector=metadata.name={GENERATED}");
        let list = self.get(&query).unwrap();
        record(&list["items"][0]);
        let version = list["metadata"]["resourceVersion"].as_str().unwrap();
        self.plane.admin.watch(
            &self.url(&format!("{query}&watch=true&resourceVersion={version}")),
            move |event| {
                if event["type"] != "DELETED" {
                    record(&event["object"]);
                }
            },
        );
        history
    }

    /// Gives the moment at which a watch shows an object of `resource` that passes `test`.
    pub fn when(&self, resource: &str, test: fn(&Value) -> bool) -> mpsc::Receiver<Instant> {
        let (sender, moments) = mpsc::channel();
        self.plane.admin.watch(
            &self.url(&format!("{resource}?watch=true&resourceVersion=0")),
            move |event| {
                if test(&event["object"]) {
                    sender.send(Instant::now()).ok();
                }
            },
        );
        moments
    }
}

impl History {
    pub fn versions(&self) -> Vec<Vec<String>> {
        self.0.0.lock().unwrap().iter().map(|version| version.members.clone()).collect()
    }

    /// Waits until the latest version lists `members`, and returns when it was seen.
    #[track_caller]
    pub fn await_members(&self, members: &[String]) -> Instant {
        let (versions, grown) = &*self.0;
        let is_other =
            |versions: &mut Vec<Version>| versions.last().is_none_or(|last| last.members != members);
        let (versions, _) = grown.wait_timeout_while(versions.lock().unwrap(), PATIENCE, is_other).unwrap();
        let (latest, seen) = versions.last().map(|last| (last.members.clone(), last.seen)).unzip();
        drop(versions);
        assert_eq!(latest.as_deref(), Some(members), "after waiting {PATIENCE:?}");
        seen.unwrap()
    }

    /// Waits for the last of `expected`, and checks that there have been no other versions.
    #[track_caller]
    pub fn await_exactly(&self, expected: &[Vec<String>]) {
        crate::eventually("that many versions", || self.versions().len() >= expected.len());
        assert_eq!(self.versions(), expected);
    }
}
