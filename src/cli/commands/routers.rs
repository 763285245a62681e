//! Asks each reader which file it has loaded.

use futures::{StreamExt, stream};

use crate::{
    k8s::{Api, Caches, PodPage, Watches},
    model::{Addressing, Reader, Snapshot},
    status::{LoadedFile, ReaderPod},
    thanos::{Detail, NoAnswer},
};

const CALLS_AT_ONCE: usize = 16;

pub async fn ask_all(api: &Api, watches: &Watches, addressing: &Addressing) -> Vec<ReaderPod> {
    let published = watches.with_caches(|caches| caches.generated.only()?.digests);
    let ask = async |(pod, reader): (String, Reader)| {
        let metrics = match reader.http_port {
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
        ReaderPod { pod, flags: reader.flags, loaded }
    };
    stream::iter(watches.with_caches(|caches| readers(caches, addressing)))
        .map(ask)
        .buffered(CALLS_AT_ONCE)
        .collect()
        .await
}

fn readers(caches: &Caches, addressing: &Addressing) -> Vec<(String, Reader)> {
    let Some(sets) = &caches.sets.objects else { return Vec::new() };
    let published = &caches.generated.publication();
    Reader::running(&Snapshot::without_base(sets, caches.pods.objects.as_ref(), published), addressing)
        .into_iter()
        .map(|(pod, _, reader)| (pod.into(), reader.clone()))
        .collect()
}
