//! Which Thanos each image holds, by the word of the pods that run it.

use std::collections::BTreeMap;

use super::scrapes::Scrapes;
use crate::{model::Snapshot, thanos::Image};

/// What the record should have as its `minor_versions`.
pub fn minor_versions_to_record(snapshot: &Snapshot, scrapes: &Scrapes) -> BTreeMap<u32, u32> {
    // By the image's hash.
    let mut reported = BTreeMap::<u32, (Image, Option<u32>)>::new();
    for pod in snapshot.pods.into_iter().flat_map(|pods| pods.values()) {
        let routers = pod.routers.iter().map(|router| (router.image, router.http_port));
        for (image, port) in routers.chain([(pod.storage.image, pod.http_port)]) {
            let answer =
                scrapes.for_port(pod, port).and_then(|scrapes| scrapes.latest()?.counters.minor_version);
            let (_, oldest) = reported.entry(image.hash).or_insert((image, None));
            // Under a tag that moves, pods can differ. The rules are more careful with the older one.
            *oldest = answer.into_iter().chain(*oldest).min();
        }
    }
    let mut versions = BTreeMap::new();
    for (image, answer) in reported.into_values() {
        if let Some(version) = answer.or(snapshot.published.record.minor_version(image))
            && Some(version) != image.tagged_minor_version
        {
            versions.insert(image.hash, version);
        }
    }
    versions
}
