//! Puts finished choices into words. It decides nothing.

mod base;
mod change;
mod report;
mod sets;
mod warning;

use std::collections::BTreeSet;

pub use change::{RingChange, changes};
pub use report::{PodState, RingReport, reports};
pub use warning::Warning;

use super::{
    file::{Choices, HeldEdit},
    memory::Memory,
    ring::{Candidacy, Choice, Source},
};
use crate::{
    hashring::{Defect, RouterFlags},
    input::{Hazard, Roster},
    time::Time,
    words::{Excerpt, some_of},
};

/// `refusal` is why the file as a whole did not pass the gate.
pub(super) fn warnings(
    roster: &Roster,
    choices: &Choices,
    refusal: Option<&Defect>,
    memory: &Memory,
) -> Vec<Warning> {
    if roster.rings.is_empty() {
        return Vec::new();
    }
    let of_edit = choices.held_edit.as_ref().map(|edit| match edit {
        HeldEdit::TooLarge => Warning::FileHeld(Defect::TooLarge),
        HeldEdit::WouldHideSamples { ring, .. } => Warning::Settling { ring: ring.clone() },
        HeldEdit::WouldFailWrites { ring, tenants, until } => Warning::EditWaits {
            ring: ring.clone(),
            tenants: tenants.clone(),
            until: until.and_then(|until| memory.clock.when(until)),
        },
    });
    Warning::bounded(
        (of_edit.into_iter().chain(refusal.cloned().map(Warning::FileHeld)))
            .chain(of_readers(roster, memory))
            .chain(of_hazards(roster))
            .chain(base::warnings(roster))
            .chain(roster.snapshot.sets.values().flat_map(|set| sets::of_set(set, roster)).flatten())
            .chain(choices.rings.iter().flat_map(|choice| of_ring(choice, memory)))
            .chain(choices.waiting.iter().flat_map(|choice| of_waiting_ring(choice, memory))),
    )
}

/// When a warning may come that no event brings.
pub(super) fn wake(roster: &Roster, memory: &Memory) -> Option<Time> {
    let candidates = roster.rings.iter().flat_map(|ring| ring.candidates.iter().map(move |own| (own, ring)));
    candidates.filter_map(|(own, ring)| sets::entry_due(own, ring, &memory.clock)).min()
}

/// It is in no file yet, so it cannot be a placeholder to which writes are sent.
fn of_waiting_ring(choice: &Choice, memory: &Memory) -> impl Iterator<Item = Warning> {
    of_ring(choice, memory).into_iter().map(|warning| match warning {
        Warning::Placeholder { ring, defect } => Warning::Held { ring, defect },
        other => other,
    })
}

fn of_readers<'a>(roster: &'a Roster, memory: &Memory) -> impl Iterator<Item = Warning> + use<'a> {
    let found = memory.reader_groups.iter().map(|group| (group.workload.clone(), group.flags));
    let stated = Some(roster.policy.routers).filter(|&flags| flags != RouterFlags::default());
    let readers: Vec<_> =
        found.chain(stated.map(|flags| ("a router with this controller's flags".into(), flags))).collect();
    let each = readers.iter().map(|(reader, flags)| format!("{reader} ({flags})"));
    let disagreement = memory.readers.disagree().then(|| Warning::ReadersDisagree(some_of(each)));

    let rings = roster.snapshot.published.rings.0.iter().filter(|ring| !ring.endpoints.is_empty());
    disagreement.into_iter().chain(rings.filter_map(move |ring| {
        let zones = ring.zone_sizes();
        let failing = readers
            .iter()
            .find_map(|(reader, flags)| Some((reader, *flags, flags.check(ring, &zones).err()?)));
        let (reader, flags, defect) = failing?;
        Some(Warning::ReaderCannotLoad {
            reader: reader.clone(),
            flags,
            ring: Excerpt::of(&ring.name),
            defect,
        })
    }))
}

fn of_hazards<'a>(roster: &'a Roster) -> impl Iterator<Item = Warning> + use<'a> {
    let all =
        roster.readers.iter().flat_map(|group| group.hazards.iter().map(|&hazard| (&group.workload, hazard)));
    all.collect::<BTreeSet<_>>().into_iter().filter_map(|(workload, hazard)| match hazard {
        Hazard::SubPath => Some(Warning::SubPath(workload.clone())),
        Hazard::NoPreStop => roster.policy.manages_disruptions.then(|| Warning::NoPreStop(workload.clone())),
        Hazard::StallingCapnProto => Some(Warning::StallingCapnproto(workload.clone())),
        Hazard::QuorumOfTwo => Some(Warning::QuorumOfTwo(workload.clone())),
    })
}

fn of_ring(choice: &Choice, memory: &Memory) -> Vec<Warning> {
    let (roster, has_pods) = (choice.roster, choice.selection.is_some());
    let ring = || Excerpt::of(&roster.base.name);
    let has_zones = match choice.source {
        Source::BaseEndpoints => roster.base.endpoints.iter().any(|endpoint| !endpoint.az.is_empty()),
        _ => has_pods && choice.receivers.iter().any(|receiver| !receiver.zone.is_empty()),
    };
    let is_hashmod = choice.readers.use_hashmod_for(roster.base);
    let is_algorithm_known =
        is_hashmod || roster.base.own_algorithm().is_some() || choice.readers.all_have_known_algorithms();
    let of_settings = [
        (roster.sets.is_empty() && !has_pods)
            .then(|| Warning::NoStatefulSet { ring: ring(), own_endpoints: choice.desired }),
        (has_pods && choice.readers.replication_factor().is_none())
            .then(|| Warning::UnknownReplicationFactor { ring: ring() }),
        ((has_zones || roster.base.active_sharding().is_some()) && !is_algorithm_known)
            .then(|| Warning::UnknownAlgorithm { ring: ring() }),
        (has_zones && is_hashmod).then(|| Warning::ZonesDropped { ring: ring() }),
        warning::of_obstacle(choice, memory.clock.now()),
        warning::of_held_address(roster),
    ];

    let orphans =
        choice.receivers.iter().filter(|receiver| matches!(receiver.candidacy, Candidacy::Orphan { .. }));
    let orphaned: BTreeSet<_> = orphans.filter_map(|orphan| Some(orphan.pod?.set)).collect();
    (of_settings.into_iter().flatten())
        .chain(sets::of_followers(choice))
        .chain(orphaned.into_iter().map(|set| Warning::Orphans { ring: ring(), set: set.into() }))
        .chain(sets::of_pods(roster, &memory.clock))
        .collect()
}
