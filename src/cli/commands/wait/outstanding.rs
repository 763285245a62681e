//! What keeps the gate shut, in words.

use std::time::Duration;

use super::{WaitViews, verdicts::Verdicts};
use crate::{
    k8s::{HashringsMap, View},
    model::{
        Candidate, ClusterInput, Condition, MAX_CANDIDATES, REPLICAS_ANNOTATION, RingInput, RolloutProgress,
        Snapshot, StatefulSet, StatefulSets, Wanted, Zones,
    },
    thanos::{Hashrings, Readers, Ring},
    time::Time,
    words::some_of,
};

pub(super) fn all(views: &WaitViews, verdicts: &Verdicts, only_ring: Option<&str>, now: Time) -> Vec<String> {
    let WaitViews { cluster, target, .. } = views;
    let (sets, pods, generated) = (cluster.sets.view(), cluster.pods.view(), cluster.generated.view());
    let errors: Vec<_> =
        [&sets.error, &pods.error, &generated.error].into_iter().flatten().map(ToString::to_string).collect();
    if !errors.is_empty() {
        return errors;
    }
    let is_asked_for = |ring: Option<&str>| only_ring.is_none() || ring == only_ring;
    let own_sets: Vec<_> = sets.iter().filter(|set| is_asked_for(set.ring.as_deref())).collect();
    let Some(sets) = sets.objects.as_ref().filter(|_| !own_sets.is_empty()) else {
        let of_ring = only_ring.map(|ring| format!(" and names the ring {ring:?}")).unwrap_or_default();
        let namespace = &target.policy.addressing.namespace;
        return vec![format!("no StatefulSet in {namespace} has the label {}{of_ring}", target.selector)];
    };
    let wanted = |set| Wanted::resolve(set, sets)?.ok();
    let rollouts = own_sets
        .iter()
        .map(|set| (&set.name, RolloutProgress::from_pods(set, wanted(set), pods.objects.as_ref())));
    let mut outstanding: Vec<_> = (rollouts.filter(|(_, rollout)| *rollout != RolloutProgress::Done))
        .map(|(set, rollout)| format!("the rollout of StatefulSet {set}: {rollout}"))
        .chain(own_sets.iter().filter_map(|set| unscaled(set, sets)))
        .collect();

    let name = &target.generated.name;
    match generated.only().map(|map| &map.file) {
        None => outstanding.push(format!("the ConfigMap {name} does not exist")),
        Some(Err(error)) => outstanding.push(format!("the ConfigMap {name} cannot be used: {error}")),
        Some(Ok(file)) => {
            let base = views.base_name.zip(cluster.base.as_ref());
            outstanding.extend(base.and_then(|(name, base)| of_base(name, &base.view(), file, only_ring)));
            let published = generated.publication();
            let slices = cluster.slices.view();
            let snapshot = Snapshot {
                slices: slices.objects.as_ref(),
                ..Snapshot::without_base(sets, pods.objects.as_ref(), &published)
            };
            let input = ClusterInput::new(&target.policy, &snapshot);
            let readers = Readers::new(target.policy.routers, input.readers.iter().map(|group| group.flags));
            let is_listed = |set: &str| {
                input.rings.first().is_some_and(|ring| ring.is_in_a_ring(set))
                    || published.record.set(set).removed_ring.is_some()
            };
            let unlisted = own_sets.iter().filter(|set| !is_listed(&set.name)).flat_map(|set| &set.ring);
            outstanding.extend(unlisted.map(|ring| format!("ring {ring:?} is not in the ConfigMap {name}")));
            let is_awaited = |ring: &&RingInput| !ring.sets.is_empty() && is_asked_for(Some(&ring.base.name));
            for ring in input.rings.iter().filter(is_awaited) {
                let has_timer = !verdicts.replace_the_timer_of(&ring.base.name);
                let delay = if has_timer { target.policy.reconnect_delay } else { Duration::ZERO };
                outstanding.extend(too_young(ring, delay, now).into_iter().chain(mismatches(ring)));
                // A gate that is given its own flags need not be told of zones.
                let knows_zones = views.has_daemons_flags || target.policy.zones != Zones::Off;
                outstanding
                    .extend(misplaced(ring).filter(|_| knows_zones && !readers.use_hashmod_for(ring.base)));
            }
        }
    }
    outstanding.extend(verdicts.outstanding(only_ring));
    outstanding.dedup();
    outstanding
}

fn unscaled(set: &StatefulSet, sets: &StatefulSets) -> Option<String> {
    let (name, replicas) = (&set.name, set.replicas());
    match Wanted::resolve(set, sets)? {
        Ok(Wanted { replicas: wanted, .. }) => (wanted != replicas)
            .then(|| format!("StatefulSet {name} has {replicas} replicas, and is to have {wanted}")),
        Err(why) => Some(format!("StatefulSet {name} has a mistake in {REPLICAS_ANNOTATION}: {why}")),
    }
}

/// Ready is not yet available, and not yet reached by routers.
fn too_young(ring: &RingInput, reconnect_delay: Duration, now: Time) -> Option<String> {
    let passes = |candidate: &Candidate| {
        let pod =
            candidate.pod.filter(|pod| pod.condition == Condition::Available && candidate.is_wanted())?;
        let (delay, name) =
            (candidate.set.min_ready, "minReadySeconds").max((reconnect_delay, "--reconnect-delay"));
        // Transition times are cut down to whole seconds.
        let until = pod.ready_changed? + delay + Duration::from_secs(1);
        (!delay.is_zero() && until > now).then(|| (until, candidate.name.clone(), name))
    };
    let (until, pod, name) = ring.candidates.iter().filter_map(passes).max()?;
    Some(format!("{pod} is Ready, and passes {name} at {until}"))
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
    let base = match base.file() {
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

fn misplaced(ring: &RingInput) -> Option<String> {
    let pods = some_of(
        ring.candidates.iter().filter(|candidate| candidate.is_misplaced()).map(|candidate| candidate.id),
    );
    (!pods.is_empty())
        .then(|| format!("ring {:?} does not have the wanted zone of {pods} yet", ring.base.name))
}

fn mismatches(ring: &RingInput) -> Vec<String> {
    let name = &ring.base.name;
    if ring.has_too_many_candidates() {
        return vec![format!(
            "ring {name:?} has more than {MAX_CANDIDATES} candidates; correct spec.replicas"
        )];
    }
    if ring.held_suffix.is_some() {
        return vec![format!(
            "ring {name:?} keeps its addresses, because its pods do not serve gRPC on --port"
        )];
    }
    let (wanted, drained): (Vec<_>, Vec<_>) =
        ring.candidates.iter().partition(|candidate| candidate.is_wanted());
    let absent =
        wanted.iter().filter(|candidate| candidate.published.is_none()).map(|candidate| candidate.id);
    let unwanted =
        drained.iter().filter_map(|candidate| candidate.published).chain(ring.other_members.iter().copied());
    [("does not list", some_of(absent)), ("still lists", some_of(unwanted.map(|member| &member.address)))]
        .into_iter()
        .filter(|(_, pods)| !pods.is_empty())
        .map(|(complaint, pods)| format!("ring {name:?} {complaint} {pods}"))
        .collect()
}
