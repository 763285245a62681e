//! `wait`: a gate for deploy pipelines.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;

use super::terminal;
use crate::{
    cli::{Flags, WaitArgs},
    cluster::{Cluster, Target, Tasks},
    hashring::Ring,
    membership::{Addressing, MAX_CANDIDATES, Pods, Rollout, StatefulSet},
    time::Time,
    words::{printable, some_of, span},
};

pub async fn run(flags: &Flags, args: &WaitArgs) -> anyhow::Result<()> {
    let deadline = Time::now() + args.timeout;
    let (api, target) = (flags.api().await?, flags.target()?);
    let mut tasks = Tasks::default();
    let mut cluster = Cluster::follow(&api, &target, &mut tasks);
    let wait = async {
        // Even a time-out of 0 gets one look.
        while !cluster.has_answered() {
            cluster.changed().await;
        }
        let mut shown = Vec::new();
        let mut confirm_from = None;
        loop {
            let outstanding = outstanding(&cluster, &target, args.hashring.as_deref());
            if outstanding.is_empty() {
                // The watches run apart, and may have shown a state that never was. A fresh read decides.
                if cluster.ensure_read_since(*confirm_from.get_or_insert_with(Time::now)) {
                    return terminal::print(
                        "done: every rollout is over, and the ring lists exactly its candidates\n",
                    );
                }
                cluster.changed().await;
                continue;
            }
            confirm_from = None;
            for news in outstanding.iter().filter(|&item| !shown.contains(item)) {
                terminal::print(&format!("waiting: {}\n", printable(news)))?;
            }
            shown = outstanding;
            tokio::select! {
                biased;
                () = deadline.reached() => {
                    bail!("still waiting after {}:\n  {}", span(args.timeout), shown.join("\n  "));
                }
                () = cluster.changed() => {}
            }
        }
    };
    tasks.supervise(wait).await
}

/// Everything that keeps the gate shut, in words.
fn outstanding(cluster: &Cluster, target: &Target, only_ring: Option<&str>) -> Vec<String> {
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
        if let Some(ring) = &set.ring {
            by_ring.entry(ring).or_default().push(set);
        }
    }
    let name = &target.generated.name;
    match generated.only().map(|map| &map.file) {
        None => outstanding.push(format!("the ConfigMap {name} does not exist")),
        Some(Err(error)) => outstanding.push(format!("the ConfigMap {name} cannot be used: {error}")),
        Some(Ok(file)) => {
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
