//! What keeps the gate shut, in words.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::Views;
use crate::{
    cluster::{HashringsMap, View},
    hashring::{FileError, Hashrings, Ring},
    membership::{Addressing, Condition, MAX_CANDIDATES, Pods, Rollout, StatefulSet},
    time::Time,
    words::some_of,
};

pub(super) fn all(views: &Views, only_ring: Option<&str>, now: Time) -> Vec<String> {
    let Views { cluster, target, .. } = views;
    let (sets, pods, generated) = (cluster.sets.view(), cluster.pods.view(), cluster.generated.view());
    let errors: Vec<_> =
        [&sets.error, &pods.error, &generated.error].into_iter().flatten().map(ToString::to_string).collect();
    if !errors.is_empty() {
        return errors;
    }
    let sets: Vec<_> =
        sets.iter().filter(|set| only_ring.is_none() || set.ring.as_deref() == only_ring).collect();
    if sets.is_empty() {
        let of_ring = only_ring.map(|ring| format!(" and names the ring {ring:?}")).unwrap_or_default();
        return vec![format!(
            "no StatefulSet in {} has the label {}{of_ring}",
            target.addressing.namespace, target.selector
        )];
    }

    let mut outstanding = Vec::new();
    let mut by_ring = BTreeMap::<_, Vec<_>>::new();
    for set in sets {
        match Rollout::of(set, pods.objects.as_ref()) {
            Rollout::Done => {}
            rollout => outstanding.push(format!("the rollout of StatefulSet {}: {rollout}", set.name)),
        }
        outstanding.extend(too_young(set, pods.objects.as_ref(), views.reconnect_delay, now));
        if let Some(ring) = &set.ring {
            by_ring.entry(ring).or_default().push(set);
        }
    }
    let name = &target.generated.name;
    match generated.only().map(|map| &map.file) {
        None => outstanding.push(format!("the ConfigMap {name} does not exist")),
        Some(Err(error)) => outstanding.push(format!("the ConfigMap {name} cannot be used: {error}")),
        Some(Ok(file)) => {
            outstanding.extend(
                views.base.as_ref().and_then(|(name, base)| of_base(name, &base.view(), file, only_ring)),
            );
            for (ring, sets) in by_ring {
                match file.0.iter().find(|published| published.name == *ring) {
                    Some(published) => outstanding.extend(mismatches(
                        published,
                        &sets,
                        pods.objects.as_ref(),
                        &target.addressing,
                    )),
                    None => outstanding.push(format!("ring {ring:?} is not in the ConfigMap {name}")),
                }
            }
        }
    }
    outstanding
}

/// Ready is not yet available, and not yet reached by routers.
fn too_young(set: &StatefulSet, pods: Option<&Pods>, reconnect_delay: Duration, now: Time) -> Option<String> {
    let (delay, name) = (set.min_ready, "minReadySeconds").max((reconnect_delay, "--reconnect-delay"));
    let wanted = set
        .ordinals
        .clone()
        .take(MAX_CANDIDATES)
        .filter(|&ordinal| !delay.is_zero() && !set.drain.covers(ordinal));
    let ready_since = |ordinal| {
        let pod =
            pods?.get(&set.pod(ordinal).to_string()).filter(|pod| pod.condition == Condition::Available)?;
        Some((pod.ready_changed?, set.pod(ordinal)))
    };
    let (since, pod) = wanted.filter_map(ready_since).max()?;
    // Transition times are cut down to whole seconds.
    let until = since + delay + Duration::from_secs(1);
    (until > now).then(|| format!("{pod} is Ready, and passes {name} at {until}"))
}

fn of_base(
    name: &str,
    base: &View<HashringsMap>,
    published: &Hashrings,
    only_ring: Option<&str>,
) -> Option<String> {
    if let Some(error) = &base.error {
        // A pipeline's Role need not show the base.
        return (!error.is_forbidden()).then(|| error.to_string());
    }
    let base = match base.only().map_or(Err(FileError::NoConfigMap), |base| base.file.clone()) {
        Ok(base) => base,
        Err(error) => return Some(format!("the base ConfigMap {name} is refused: {error}")),
    };
    let lags = |(wanted, own): (&Ring, &Ring)| {
        only_ring.is_none_or(|ring| ring == own.name)
            && !own.endpoints.is_empty()
            && wanted.settings() != own.settings()
    };
    (!base.routes_as(published) || std::iter::zip(&*base.0, &*published.0).any(lags))
        .then(|| format!("an edit of the base ConfigMap {name} is not published yet; `status` says why"))
}

fn mismatches(
    ring: &Ring,
    sets: &[&StatefulSet],
    pods: Option<&Pods>,
    addressing: &Addressing,
) -> Vec<String> {
    if sets.iter().map(|set| set.ordinals.len()).sum::<usize>() > MAX_CANDIDATES {
        return vec![format!(
            "ring {:?} has more than {MAX_CANDIDATES} candidates; correct spec.replicas",
            ring.name
        )];
    }
    let mut surplus: BTreeSet<_> = ring.endpoints.iter().map(|endpoint| endpoint.address.as_str()).collect();
    let mut absent = Vec::new();
    for set in sets {
        for ordinal in set.ordinals.clone().filter(|&ordinal| !set.drain.covers(ordinal)) {
            let host = pods.and_then(|pods| pods.get(&set.pod(ordinal).to_string())?.host.as_deref());
            if !surplus.remove(addressing.address(set.pod(ordinal), &set.service, host).as_str()) {
                absent.push(set.pod(ordinal));
            }
        }
    }
    let absent =
        (!absent.is_empty()).then(|| format!("ring {:?} does not list {}", ring.name, some_of(absent)));
    let surplus =
        (!surplus.is_empty()).then(|| format!("ring {:?} still lists {}", ring.name, some_of(surplus)));
    absent.into_iter().chain(surplus).collect()
}
