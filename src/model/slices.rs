//! What EndpointSlices say of the pods that have a DNS name.

use std::collections::{BTreeMap, HashMap};

/// By name.
pub type Slices = BTreeMap<String, Vec<SliceEntry>>;

/// An endpoint with a hostname. Kubernetes keeps one for an unready pod too, once that has an IP address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SliceEntry {
    /// `HOSTNAME.SERVICE`
    pub host: String,
    pub pod_uid: String,
    /// Of the pod's node.
    pub zone: Option<String>,
    pub is_headless: bool,
}

pub(super) struct SliceIndex<'a>(HashMap<(&'a str, &'a str), &'a SliceEntry>);

impl<'a> SliceIndex<'a> {
    pub fn new(slices: &'a Slices) -> Self {
        Self(slices.values().flatten().map(|entry| ((&*entry.host, &*entry.pod_uid), entry)).collect())
    }

    /// The entry of an earlier pod of that name does not count.
    pub fn entry(&self, host: &str, pod_uid: &str) -> Option<&'a SliceEntry> {
        self.0.get(&(host, pod_uid)).or_else(|| self.0.get(&(host, ""))).copied()
    }
}
