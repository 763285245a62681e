//! Asks each router which file it has loaded.

use futures::{StreamExt, stream};

use crate::{
    core::Caches,
    k8s::{Api, PodPage, Watches},
    model::{Addressing, Router, Snapshot},
    status::{LoadedFile, RouterPod},
    thanos::{Detail, NoAnswer},
};

const CALLS_AT_ONCE: usize = 16;

pub async fn ask_all(api: &Api, watches: &Watches, addressing: &Addressing) -> Vec<RouterPod> {
    let published = watches.with_caches(|caches| caches.generated.only()?.digests);
    let ask = async |(pod, router): (String, Router)| {
        let metrics = match router.http_port {
            None => Err(NoAnswer::NoAddress),
            Some(port) => {
                PodPage::Proxied { api, pod: &pod, port, path: "/metrics" }.metrics(Detail::Totals, &[]).await
            }
        };
        let loaded = match metrics.map(|metrics| metrics.counters.config_hash) {
            Err(why) => LoadedFile::Unknown(why.to_string()),
            Ok(None) => LoadedFile::Unknown("its metrics have no thanos_receive_config_hash".into()),
            Ok(Some(hash)) if published.is_some_and(|file| file.include(hash)) => LoadedFile::Published,
            Ok(Some(_)) => LoadedFile::Other,
        };
        RouterPod { pod, flags: router.flags, loaded }
    };
    stream::iter(watches.with_caches(|caches| routers(caches, addressing)))
        .map(ask)
        .buffered(CALLS_AT_ONCE)
        .collect()
        .await
}

fn routers(caches: &Caches, addressing: &Addressing) -> Vec<(String, Router)> {
    let Some(sets) = &caches.sets.objects else { return Vec::new() };
    let published = &caches.generated.publication();
    Router::running(&Snapshot::without_base(sets, caches.pods.objects.as_ref(), published), addressing)
        .into_iter()
        .map(|(pod, _, router)| (pod.into(), router.clone()))
        .collect()
}
