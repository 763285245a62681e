//! Puts finished choices into words. It decides nothing.

mod base;
mod change;
mod report;
mod warning;

pub use change::{RingChange, changes};
pub use report::{PodState, RingReport, reports};
pub use warning::Warning;

use super::{
    input::{Input, StatefulSet},
    ring::{Choice, Source},
};
use crate::hashring::Defect;

/// `refusal` is why the file as a whole did not pass the gate.
pub(super) fn warnings(input: &Input, choices: &[Choice], refusal: Option<&Defect>) -> Vec<Warning> {
    if input.rings.is_empty() {
        return Vec::new();
    }
    (base::warnings(input.base).into_iter())
        .chain(input.snapshot.sets.values().flat_map(|set| of_set(set, input)).flatten())
        .chain(choices.iter().flat_map(of_ring).flatten())
        .chain(refusal.cloned().map(Warning::FileHeld))
        .collect()
}

fn of_set(set: &StatefulSet, input: &Input) -> [Option<Warning>; 3] {
    let name = || set.name.clone();
    [
        match &set.ring {
            None => Some(Warning::NoRingLabel { set: name() }),
            Some(_) if input.rings[0].is_in_a_ring(&set.name) => None,
            Some(ring) => Some(Warning::UnknownRing { set: name(), ring: ring.clone() }),
        },
        set.service.is_empty().then(|| Warning::NoService { set: name() }),
        set.drain.unreadable.clone().map(|word| Warning::UnreadableDrain { set: name(), word }),
    ]
}

fn of_ring(choice: &Choice) -> [Option<Warning>; 4] {
    let (ring, has_pods) = (choice.input, choice.selection.is_some());
    let name = || ring.base.name.clone();
    let has_zones = match choice.source {
        Source::BaseEndpoints => ring.base.endpoints.iter().any(|endpoint| !endpoint.az.is_empty()),
        _ => has_pods && choice.receivers.iter().any(|receiver| !receiver.zone.is_empty()),
    };
    [
        (ring.sets.is_empty() && !has_pods)
            .then(|| Warning::NoStatefulSet { ring: name(), own_endpoints: choice.desired }),
        (has_pods && choice.readers.replication_factor().is_none())
            .then(|| Warning::UnknownReplicationFactor { ring: name() }),
        (has_zones && choice.readers.use_hashmod_for(ring.base))
            .then(|| Warning::ZonesDropped { ring: name() }),
        warning::of_obstacle(choice),
    ]
}
