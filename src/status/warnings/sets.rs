//! Slips in a StatefulSet, its pods or its Service.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    model::{
        Candidate, ClusterInput, Condition, LocalEndpoint, Misfit, Mode, Pod, RingInput, RolloutRequest,
        Server, StatefulSet, UpdateStrategy, Wanted, Warning, Zones,
    },
    rules::{
        PausableClock,
        membership::{Choice, RingPod},
    },
    thanos::{Shipping, ZoneSizes},
    words::Excerpt,
};

/// How far an EndpointSlice may be behind a pod that has turned Ready.
const SLICE_LAG: Duration = Duration::from_secs(5);

pub(super) fn of_set(set: &StatefulSet, input: &ClusterInput) -> [Option<Warning>; 7] {
    let (name, addressing) = (|| set.name.clone(), &input.policy.addressing);
    let (host, port) = (format!("{}.{}", set.pod(set.ordinals.start), set.service), addressing.port.get());
    let request = input.replicas_requests.get(set);
    let is_removed = input.snapshot.published.record.set(&set.name).removed_ring == set.ring;
    let is_retiring = matches!(request, Some(Ok(Wanted { replicas: 0, .. })));
    let address = addressing.address(&host, addressing.suffix());
    [
        match &set.ring {
            None => Some(Warning::NoRingLabel { set: name() }),
            Some(_) if input.rings[0].is_in_a_ring(&set.name) => None,
            Some(_) if is_removed && is_retiring => None,
            Some(ring) if is_removed => Some(Warning::RemovedRing { set: name(), ring: Excerpt::new(ring) }),
            Some(ring) => Some(Warning::UnknownRing { set: name(), ring: Excerpt::new(ring) }),
        },
        set.service.is_empty().then(|| Warning::NoService { set: name() }),
        set.drain
            .unreadable
            .as_ref()
            .map(|word| Warning::UnreadableDrain { set: name(), word: Excerpt::new(word) }),
        set.updates.request.as_ref().and_then(|request| match request {
            RolloutRequest::Unreadable(word) => {
                Some(Warning::UnreadableRollout { set: name(), word: Excerpt::new(word) })
            }
            _ if set.updates.strategy != UpdateStrategy::OnDelete => {
                Some(Warning::RolloutWithoutOnDelete { set: name() })
            }
            _ => (!input.policy.manages_disruptions).then(|| Warning::RolloutWithoutGuard { set: name() }),
        }),
        (set.deletes_scaled_claims && request.is_none())
            .then(|| Warning::ScaleDeletesVolumes { set: name() }),
        request.and_then(|wanted| match wanted {
            Err(why) => Some(Warning::BadReplicas { set: name(), why }),
            Ok(_) => {
                (!input.policy.manages_disruptions).then(|| Warning::ReplicasWithoutGuard { set: name() })
            }
        }),
        match &set.server {
            &Server::OtherCommand(command) => Some(Warning::NotReceive { set: name(), command }),
            Server::Receive { grpc_port: Some(served), .. }
                if set.server.misfit(port) == Some(Misfit::OtherPort) =>
            {
                Some(Warning::WrongPort { set: name(), served: *served, listed: port })
            }
            Server::Receive { local_endpoint: LocalEndpoint::Missing, .. } => {
                Some(Warning::NoLocalEndpoint { set: name() })
            }
            Server::Receive { local_endpoint: LocalEndpoint::Address(local), .. } if *local != address => {
                Some(Warning::WrongLocalEndpoint {
                    set: name(),
                    local: Excerpt::new(local),
                    listed: Excerpt::new(&address),
                })
            }
            Server::Receive { .. } | Server::Unknown => None,
        },
    ]
}

pub(super) fn of_annotations(set: &StatefulSet) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for slip in &set.unknown_annotations {
        let key = Excerpt::new(&slip.key);
        warnings.push(Warning::UnknownAnnotation { set: set.name.clone(), key, nearest: slip.nearest });
    }
    // Beside a range, it is a mistake in the replicas annotation.
    if let (Some(Err(why)), None) = (&set.series_per_pod, set.replicas_range()) {
        warnings.push(Warning::BadSeriesPerPod { set: set.name.clone(), why: why.clone() });
    }
    warnings
}

/// What its pod template would cost although it takes writes.
pub(super) fn of_template(set: &StatefulSet, input: &ClusterInput) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let harms = input.snapshot.storage_harms(set);
    let tokens: BTreeSet<_> = harms.iter().map(|&harm| set.storage.token_for(harm).to_string()).collect();
    for &harm in harms.iter().filter(|&&harm| !set.accepts(harm, set.storage)) {
        let tokens = Vec::from_iter(tokens.iter().cloned()).join(",");
        warnings.push(Warning::StorageChange { set: set.name.clone(), harm, tokens });
    }
    let is_paced = |pod: &Pod| pod.storage.is_ephemeral && pod.storage.shipping == Shipping::ToBucket;
    if input.policy.manages_disruptions && input.snapshot.outdated_pods(set).any(is_paced) {
        warnings.push(Warning::EphemeralRollout { set: set.name.clone() });
    }
    let needs_metrics = input.policy.manages_disruptions || set.updates.request.is_some();
    if needs_metrics && matches!(set.server, Server::Receive { has_http_config: true, .. }) {
        warnings.push(Warning::HttpConfig { set: set.name.clone() });
    }
    if let Some(annotation) = set.reloader_annotation.filter(|_| input.policy.mode == Mode::Dynamic) {
        warnings.push(Warning::ReloaderLoop { set: set.name.clone(), annotation });
    }
    if input.policy.manages_disruptions && set.restarts_on_resize {
        warnings.push(Warning::RestartOnResize { set: set.name.clone() });
    }
    warnings
}

/// Where some receivers have a bucket, a tenant that moves to the others is likely to expect one too.
pub(super) fn of_buckets(input: &ClusterInput) -> Vec<Warning> {
    let sets_with =
        |shipping| input.snapshot.sets.values().filter(move |set| set.storage.shipping == shipping);
    let Some(other) = sets_with(Shipping::ToBucket).next() else { return Vec::new() };
    let without = sets_with(Shipping::NoBucket);
    without.map(|set| Warning::NoBucket { set: set.name.clone(), other: other.name.clone() }).collect()
}

/// By the pods that the ring should have, so that an outage changes nothing.
pub(super) fn of_zone_sizes(choice: &Choice) -> Option<Warning> {
    let (ring, copies) = (choice.input, choice.routers.replication_factor()?);
    let desired = || choice.receivers.iter().filter(|pod| pod.is_desired());
    // StatefulSets are raised one after another.
    let is_growing =
        |set: &&StatefulSet| ring.wanted(set).is_some_and(|wanted| wanted.replicas > set.replicas());
    if choice.routers.use_hashmod_for(ring.base)
        || ring.sets.iter().any(is_growing)
        || ring.base.ignores_zones()
        || desired().any(|pod| pod.zone_is_guess)
    {
        return None;
    }
    let zones: ZoneSizes = desired().map(|pod| pod.zone).collect();
    let (small, _) = zones.iter().min_by_key(|&(_, size)| size)?;
    let (large, _) = zones.iter().max_by_key(|&(_, size)| size)?;
    (zones.usual_share(small, copies) >= 2.0 * zones.usual_share(large, copies)).then(|| {
        Warning::UnequalZones {
            ring: Excerpt::new(ring.name),
            small: Excerpt::new(small),
            large: Excerpt::new(large),
        }
    })
}

/// Whether it is too early to say that no slice has an entry for this pod.
fn awaits_entry(candidate: &Candidate, ring: &RingInput, clock: &PausableClock) -> bool {
    let Some(ready_changed) = candidate.pod.and_then(|pod| pod.ready_changed) else { return false };
    candidate.entry.is_none()
        && ring.snapshot.slices.is_some()
        && !clock.is_stopped()
        && !clock.has_reached(clock.at(ready_changed) + SLICE_LAG)
}

pub(super) fn of_pods(ring: &RingInput, clock: &PausableClock) -> Vec<Warning> {
    let is_by_pod = matches!(ring.policy.zones, Zones::ByPod | Zones::ByNode);
    // A namespace without any slice has nothing that makes them.
    let shows_names = ring.snapshot.slices.is_some_and(|slices| !slices.is_empty());
    let of_set = move |candidates: &[Candidate]| {
        // A pod that `plan` has made up cannot tell.
        let is_up = |candidate: &&Candidate| {
            candidate.condition == Condition::Available
                && candidate.is_wanted()
                && !awaits_entry(candidate, ring, clock)
                && candidate.pod.is_some_and(|pod| pod.created.is_some())
        };
        let (set, up) = (candidates[0].set, || candidates.iter().filter(is_up));
        let has_pods = |is_zoned| is_by_pod && up().any(|candidate| candidate.own_zone.is_some() == is_zoned);
        let service =
            |candidate: &Candidate| candidate.address.split('.').nth(1).unwrap_or_default().to_owned();
        let nameless =
            up().find(|candidate| shows_names && candidate.entry.is_none() && !set.service.is_empty());
        [
            (ring.snapshot.outdated_pods(set).any(|pod| pod.storage.accepts_out_of_order))
                .then(|| Warning::OutOfOrderRollout { set: set.name.clone() }),
            has_pods(false).then(|| match has_pods(true) {
                true => Warning::PartlyZoned { set: set.name.clone() },
                false => Warning::NoPodZone {
                    set: set.name.clone(),
                    keys: ring.policy.zone_keys.clone(),
                    by_node: ring.policy.zones == Zones::ByNode,
                },
            }),
            nameless.map(|candidate| Warning::NoDnsName {
                pod: candidate.name.clone(),
                service: service(candidate),
            }),
            up().find(|candidate| candidate.entry.is_some_and(|entry| !entry.is_headless))
                .map(|candidate| Warning::NotHeadless(service(candidate))),
        ]
    };
    let mut warnings: Vec<_> =
        ring.candidates.chunk_by(|one, next| one.id.set == next.id.set).flat_map(of_set).flatten().collect();
    // The StatefulSets of a ring often share a Service.
    warnings.dedup();
    warnings
}

/// Following a StatefulSet that someone else scales is safe only if each sample has a copy outside that one.
pub(super) fn of_followers<'a>(choice: &'a Choice) -> impl Iterator<Item = Warning> + use<'a> {
    let (input, routers) = (choice.input, &choice.routers);
    let zones = move |of_set: Option<&str>| {
        let is_counted = |receiver: &&RingPod| of_set.is_none() || receiver.pod.map(|pod| pod.set) == of_set;
        choice
            .receivers
            .iter()
            .filter(is_counted)
            .map(|receiver| receiver.zone)
            .collect::<BTreeSet<_>>()
            .len()
    };
    input.sets.iter().filter_map(move |set| {
        let leader = input.wanted(set)?.unmanaged_leader?;
        let is_safe = routers.replication_factor() >= Some(3)
            && !routers.use_hashmod_for(input.base)
            && !input.base.ignores_zones()
            && zones(None) >= 3
            && zones(Some(leader)) <= 1;
        (!is_safe).then(|| Warning::UnsafeFollowing { set: set.name.clone(), leader: leader.into() })
    })
}
