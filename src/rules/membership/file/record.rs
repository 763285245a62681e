//! The record as it stands once a file is published.

use std::collections::{BTreeMap, HashSet};

use crate::{
    model::{
        ClusterInput, Period, Pod, PodId, PodRecord, Queried, Record, ReplicasRequest, SetRecord, StatefulSet,
    },
    rules::{
        membership::{memory::MembershipContext, ring::Choice},
        reason::ChangeReason,
    },
    thanos::{Hashrings, Shipping},
    time::Clock,
};

/// `choices` are those that led to `file`.
pub fn record(
    input: &ClusterInput,
    file: &Hashrings,
    choices: &[Choice],
    context: MembershipContext,
    clock: &Clock,
) -> Record {
    let mut pods = BTreeMap::new();
    for choice in choices {
        add_departures(&mut pods, choice, context);
    }
    add_retiring_pods(&mut pods, input, file, choices);
    if context.guard.is_some() && context.memory.routers.replication_factor() != Some(1) {
        add_queried_pods(&mut pods, input, file, clock);
    }
    let Record { server_errors_since, members_changed, few_zones, minor_versions, refused_since, .. } =
        &input.snapshot.published.record;
    Record {
        pods,
        sets: sets(input, file, clock),
        server_errors_since: *server_errors_since,
        members_changed: *members_changed,
        few_zones: few_zones.clone(),
        minor_versions: minor_versions.clone(),
        chosen_replicas: chosen_replicas(input, file),
        refused_since: refused_since.clone(),
    }
}

/// A ring keeps its size while the StatefulSet with the range is gone or has a slip, until it is given another way.
fn chosen_replicas(input: &ClusterInput, file: &Hashrings) -> BTreeMap<String, u32> {
    let record = &input.snapshot.published.record;
    let mut chosen = record.chosen_replicas.clone();
    chosen.retain(|name, _| file.0.iter().any(|ring| ring.name == *name));
    let sets = || input.snapshot.sets.values().filter_map(|set| Some((set.ring.as_ref()?, set)));
    for (ring, set) in sets() {
        if matches!(set.replicas_request, None | Some(ReplicasRequest::Number(_))) {
            chosen.remove(ring);
        }
    }
    for (ring, set) in sets().filter(|(_, set)| set.replicas_range().is_some()) {
        chosen.extend(record.chosen_replicas_for(set).map(|replicas| (ring.clone(), replicas)));
    }
    chosen
}

/// A sample on a pod that leaves may have only one other copy, until that copy is served from the bucket.
fn add_queried_pods(
    pods: &mut BTreeMap<String, PodRecord>,
    input: &ClusterInput,
    file: &Hashrings,
    clock: &Clock,
) {
    let (snapshot, addressing) = (input.snapshot, &input.policy.addressing);
    let mut queried = BTreeMap::new();
    for (name, record) in &snapshot.published.record.pods {
        queried.extend(record.queried.clone().map(|entry| (name.as_str(), entry)));
    }
    let edited_rings = snapshot.published.rings.0.iter().filter(|_| *file != snapshot.published.rings);
    for ring in edited_rings {
        for name in ring.endpoints.iter().filter_map(|member| addressing.pod_name_at(&member.address)) {
            let of_set = || Some(snapshot.sets.get(PodId::named(name)?.set)?.storage);
            let storage = snapshot.pod(name).map(|pod| pod.storage).or_else(of_set);
            if let Some(storage) = storage.filter(|storage| storage.shipping == Shipping::ToBucket) {
                let until = clock.now() + input.time_until_served(storage);
                queried.insert(name, Queried { ring: ring.name.clone(), until });
            }
        }
    }
    if queried.is_empty() {
        return;
    }
    for name in file.endpoints().filter_map(|member| addressing.pod_name_at(&member.address)) {
        queried.remove(name);
    }
    for (name, entry) in queried {
        let is_scaled_away = PodId::named(name).is_some_and(|pod| {
            snapshot.sets.get(pod.set).is_some_and(|set| !set.ordinals.contains(&pod.ordinal))
        });
        if !is_scaled_away && !clock.has_reached(entry.until) {
            pods.entry(name.into()).or_default().queried = Some(entry);
        }
    }
}

fn add_departures(pods: &mut BTreeMap<String, PodRecord>, choice: &Choice, context: MembershipContext) {
    let Some(selection) = &choice.selection else {
        if choice.obstacle.is_some() {
            let is_own = |pod| PodId::named(pod).is_some_and(|pod| choice.input.own_set(pod.set).is_some());
            let stored = choice.input.snapshot.published.record.pods.iter();
            pods.extend(
                stored.filter(|(pod, _)| is_own(pod)).map(|(pod, record)| (pod.clone(), record.clone())),
            );
        }
        return;
    };
    for (index, receiver) in choice.receivers.iter().enumerate() {
        // An orphan that is down comes back with its samples, if its StatefulSet has only lost a label.
        let comes_back = receiver.reason_to_leave() == ChangeReason::Orphaned
            && choice.input.will_be_created(receiver.name);
        if receiver.has_ended() && !comes_back {
            continue;
        }
        let mut record = PodRecord::default();
        if selection.left_zones.contains_key(&index) && receiver.reason_to_leave() == ChangeReason::Orphaned {
            // Queries need its samples for as long as it runs, as they need those of a pod that retires.
            record.retiring_from = Some(choice.input.name.into());
        }
        if receiver.deadlines.record_cleared.is_none_or(|time| !context.clock.has_reached(time)) {
            record.departures = receiver.record.departures;
        }
        let joins = choice.is_as_selected() && selection.listed[index];
        if let Some(zone) = selection.left_zones.get(&index)
            && receiver.reason_to_leave() == ChangeReason::Unavailable
        {
            record.departures = record.departures.saturating_add(1);
            record.out_of = Some(zone.clone());
        } else if receiver.is_pending() && !joins {
            record.out_of.clone_from(&receiver.record.out_of);
        }
        record.has_never_started = receiver.record.has_never_started && !joins;
        let is_outside = selection.left_zones.contains_key(&index) || !(receiver.is_member() || joins);
        let leaves_sick = context.guard.is_some_and(|guard| guard.leave_sick.contains(receiver.name));
        if is_outside && (receiver.is_too_slow || leaves_sick) {
            let run = choice.input.snapshot.pod(receiver.name).map(Pod::run);
            record.too_slow = run.or_else(|| receiver.record.too_slow.clone());
        }
        if record != PodRecord::default() {
            pods.insert(receiver.name.into(), record);
        }
    }
}

fn add_retiring_pods(
    pods: &mut BTreeMap<String, PodRecord>,
    input: &ClusterInput,
    file: &Hashrings,
    choices: &[Choice],
) {
    let mut listed = None;
    for ring in choices.iter().map(|choice| choice.input).chain(&input.removed_rings) {
        let mut names: Vec<_> = ring.retiring_orphans().collect();
        for candidate in ring.candidates.iter().filter(|candidate| candidate.is_retiring()) {
            let listed: &HashSet<_> =
                listed.get_or_insert_with(|| file.endpoints().map(|member| &member.address).collect());
            if !listed.contains(&candidate.address) {
                names.push(&candidate.name);
            }
        }
        for name in names {
            let record = pods.entry(name.into()).or_default();
            record.retiring_from = Some(ring.name.into());
            record.unshipped_tenant.clone_from(&input.snapshot.published.record.pod(name).unshipped_tenant);
        }
    }
}

/// An entry stays when its StatefulSet goes, because the volumes do too.
fn sets(input: &ClusterInput, file: &Hashrings, clock: &Clock) -> BTreeMap<String, SetRecord> {
    let published = input.snapshot.published;
    let in_file: HashSet<_> = file.0.iter().map(|ring| &ring.name).collect();
    let were_serving: HashSet<_> =
        published.rings.0.iter().filter(|ring| !ring.endpoints.is_empty()).map(|ring| &ring.name).collect();
    let mut records = published.record.sets.clone();
    for set in input.snapshot.sets.values() {
        let mut record = records.remove(&set.name).unwrap_or_default();
        let was_ours = |ring: &String| {
            were_serving.contains(ring)
                || record.removed_ring.as_ref() == Some(ring)
                || has_retiring_pod(set, &published.record)
        };
        record.removed_ring = set.ring.clone().filter(|ring| !in_file.contains(ring) && was_ours(ring));
        record.chosen_replicas = None;
        if !input.is_frozen() {
            observe_storage(&mut record, set, input, clock);
        }
        if record != SetRecord::default() {
            records.insert(set.name.clone(), record);
        }
    }
    records.retain(|name, record| {
        let has_pods = input.snapshot.pods_of(name).next().is_some();
        input.snapshot.sets.contains_key(name) || record.compaction.is_some() || has_pods
    });
    records
}

fn has_retiring_pod(set: &StatefulSet, record: &Record) -> bool {
    let last = set.pod(set.ordinals.end.saturating_sub(1)).to_string();
    record.pod(&last).retiring_from == set.ring
}

fn observe_storage(record: &mut SetRecord, set: &StatefulSet, input: &ClusterInput, clock: &Clock) {
    let mut may_compact = set.storage.may_compact;
    let mut accepts_out_of_order = set.storage.accepts_out_of_order;
    for (_, pod) in input.snapshot.pods_of(&set.name) {
        may_compact |= pod.storage.may_compact;
        accepts_out_of_order |= pod.storage.accepts_out_of_order;
    }
    let period = |earlier: Option<Period>, goes_on: bool| {
        if goes_on { Some(Period::Ongoing) } else { Some(Period::Ended(earlier?.end(clock.now()))) }
    };
    record.compaction = period(record.compaction, may_compact);
    record.out_of_order = period(record.out_of_order, accepts_out_of_order);
    if record.out_of_order_flushed_at(set).is_some_and(|time| clock.has_reached(time)) {
        record.out_of_order = None;
    }
}
