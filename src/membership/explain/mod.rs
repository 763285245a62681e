//! Puts finished choices into words. It decides nothing.

mod base;
mod change;
mod report;
mod warning;

use std::collections::BTreeSet;

pub use change::{RingChange, changes};
pub use report::{PodState, RingReport, reports};
pub use warning::Warning;

use super::{
    file::{Choices, HeldEdit},
    input::{Condition, Input, RolloutRequest, Server, StatefulSet, UpdateStrategy, Zones},
    memory::Memory,
    ring::{Candidacy, Choice, Source},
};
use crate::{
    hashring::{Defect, RouterFlags},
    words::{Excerpt, some_of},
};

/// `refusal` is why the file as a whole did not pass the gate.
pub(super) fn warnings(
    input: &Input,
    choices: &Choices,
    refusal: Option<&Defect>,
    memory: &Memory,
) -> Vec<Warning> {
    if input.rings.is_empty() {
        return Vec::new();
    }
    let of_edit = choices.held_edit.as_ref().map(|edit| match edit {
        HeldEdit::TooLarge => Warning::FileHeld(Defect::TooLarge),
        HeldEdit::WouldFailWrites { ring, tenants, until } => Warning::EditWaits {
            ring: ring.clone(),
            tenants: tenants.clone(),
            until: until.and_then(|until| memory.clock().when(until)),
        },
    });
    Warning::bounded(
        (of_edit.into_iter().chain(refusal.cloned().map(Warning::FileHeld)))
            .chain(of_readers(input, memory))
            .chain(base::warnings(input.base))
            .chain(input.snapshot.sets.values().flat_map(|set| of_set(set, input)).flatten())
            .chain(choices.rings.iter().flat_map(|choice| of_ring(choice, memory)))
            .chain(choices.waiting.iter().flat_map(|choice| of_waiting_ring(choice, memory))),
    )
}

/// It is in no file yet, so it cannot be a placeholder to which writes are sent.
fn of_waiting_ring(choice: &Choice, memory: &Memory) -> impl Iterator<Item = Warning> {
    of_ring(choice, memory).into_iter().map(|warning| match warning {
        Warning::Placeholder { ring, defect } => Warning::Held { ring, defect },
        other => other,
    })
}

fn of_readers<'a>(input: &'a Input, memory: &Memory) -> impl Iterator<Item = Warning> + use<'a> {
    let found = memory.reader_groups().iter().map(|group| (group.workload.clone(), group.flags));
    let stated = Some(input.policy.routers).filter(|&flags| flags != RouterFlags::default());
    let readers: Vec<_> =
        found.chain(stated.map(|flags| ("a router with this controller's flags".into(), flags))).collect();
    let each = readers.iter().map(|(reader, flags)| format!("{reader} ({flags})"));
    let disagreement = memory.readers().disagree().then(|| Warning::ReadersDisagree(some_of(each)));

    let rings = input.snapshot.published.rings.0.iter().filter(|ring| !ring.endpoints.is_empty());
    disagreement.into_iter().chain(rings.filter_map(move |ring| {
        let zones = ring.zone_sizes();
        let failing = readers
            .iter()
            .find_map(|(reader, flags)| Some((reader, *flags, flags.check(ring, &zones, 1).err()?)));
        let (reader, flags, defect) = failing?;
        Some(Warning::ReaderCannotLoad {
            reader: reader.clone(),
            flags,
            ring: Excerpt::of(&ring.name),
            defect,
        })
    }))
}

fn of_set(set: &StatefulSet, input: &Input) -> [Option<Warning>; 5] {
    let (name, addressing) = (|| set.name.clone(), &input.policy.addressing);
    let (address, port) =
        (addressing.address(set.pod(set.ordinals.start), &set.service, None), addressing.port.get());
    [
        match &set.ring {
            None => Some(Warning::NoRingLabel { set: name() }),
            Some(_) if input.rings[0].is_in_a_ring(&set.name) => None,
            Some(ring) => Some(Warning::UnknownRing { set: name(), ring: Excerpt::of(ring) }),
        },
        set.service.is_empty().then(|| Warning::NoService { set: name() }),
        set.drain
            .unreadable
            .as_ref()
            .map(|word| Warning::UnreadableDrain { set: name(), word: Excerpt::of(word) }),
        set.updates.request.as_ref().and_then(|request| match request {
            RolloutRequest::Unreadable(word) => {
                Some(Warning::UnreadableRollout { set: name(), word: Excerpt::of(word) })
            }
            _ if set.updates.strategy != UpdateStrategy::OnDelete => {
                Some(Warning::RolloutWithoutOnDelete { set: name() })
            }
            _ => (!input.policy.manages_disruptions).then(|| Warning::RolloutWithoutGuard { set: name() }),
        }),
        match &set.server {
            &Server::OtherCommand(command) => Some(Warning::NotReceive { set: name(), command }),
            Server::Receive { grpc_port: Some(own), declared_ports, .. }
                if *own != port && !declared_ports.contains(&port) =>
            {
                Some(Warning::WrongPort { set: name(), own: *own, listed: port })
            }
            Server::Receive { local_endpoint: Some(own), .. } if *own != address => {
                Some(Warning::WrongLocalEndpoint {
                    set: name(),
                    own: Excerpt::of(own),
                    listed: Excerpt::of(&address),
                })
            }
            Server::Receive { .. } | Server::Unknown => None,
        },
    ]
}

fn of_ring(choice: &Choice, memory: &Memory) -> Vec<Warning> {
    let (input, has_pods) = (choice.input, choice.selection.is_some());
    let ring = || Excerpt::of(&input.base.name);
    let has_zones = match choice.source {
        Source::BaseEndpoints => input.base.endpoints.iter().any(|endpoint| !endpoint.az.is_empty()),
        _ => has_pods && choice.receivers.iter().any(|receiver| !receiver.zone.is_empty()),
    };
    let is_hashmod = choice.readers.use_hashmod_for(input.base);
    let is_algorithm_known =
        is_hashmod || input.base.own_algorithm().is_some() || choice.readers.all_have_known_algorithms();
    let of_settings = [
        (input.sets.is_empty() && !has_pods)
            .then(|| Warning::NoStatefulSet { ring: ring(), own_endpoints: choice.desired }),
        (has_pods && choice.readers.replication_factor().is_none())
            .then(|| Warning::UnknownReplicationFactor { ring: ring() }),
        ((has_zones || input.base.active_sharding().is_some()) && !is_algorithm_known)
            .then(|| Warning::UnknownAlgorithm { ring: ring() }),
        (has_zones && is_hashmod).then(|| Warning::ZonesDropped { ring: ring() }),
        warning::of_obstacle(choice, memory.clock().now()),
    ];

    let orphans =
        choice.receivers.iter().filter(|receiver| matches!(receiver.candidacy, Candidacy::Orphan { .. }));
    let orphaned: BTreeSet<_> = orphans.filter_map(|orphan| Some(orphan.pod?.set)).collect();
    let sets_with = |is_named| -> BTreeSet<_> {
        let available =
            input.candidates.iter().filter(|candidate| candidate.condition == Condition::Available);
        let by_pod = available.filter(|_| input.policy.zones == Zones::ByPod);
        by_pod
            .filter(|candidate| candidate.pod.is_some_and(|pod| pod.zone.is_some() == is_named))
            .map(|candidate| candidate.id.set)
            .collect()
    };
    (of_settings.into_iter().flatten())
        .chain(orphaned.into_iter().map(|set| Warning::Orphans { ring: ring(), set: set.into() }))
        .chain(
            (&sets_with(true) & &sets_with(false))
                .into_iter()
                .map(|set| Warning::PartlyZoned { set: set.into() }),
        )
        .collect()
}
