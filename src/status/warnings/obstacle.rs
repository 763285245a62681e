//! Why a ring is not published as it was asked for.

use crate::{
    model::{DomainEvidence, RingInput, Warning},
    rules::{
        PausableClock,
        membership::{Choice, EndpointSource, Obstacle},
    },
    thanos::Defect,
    words::Excerpt,
};

pub fn warning_of_obstacle(choice: &Choice, clock: &PausableClock) -> Option<Warning> {
    let ring = Excerpt::new(&choice.input.base.name);
    Some(match choice.obstacle.clone()? {
        Obstacle::Unusable(defect) if only_time_is_lacking(choice, &defect, clock) => {
            Warning::Settling { ring }
        }
        Obstacle::Unusable(defect) if choice.source == EndpointSource::Placeholder => {
            Warning::Placeholder { ring, defect }
        }
        Obstacle::Unusable(defect) => Warning::Held { ring, defect },
        Obstacle::NoBase => Warning::AwaitsBase { ring },
        Obstacle::FileTooLarge => Warning::FileTooLarge { ring },
        Obstacle::TooManyCandidates => {
            let set = choice.input.sets.iter().max_by_key(|set| set.ordinals.len())?;
            Warning::TooManyCandidates { ring, set: set.name.clone(), replicas: set.ordinals.len() }
        }
    })
}

pub fn warning_of_held_address(ring: &RingInput) -> Option<Warning> {
    let is_port = ring.held_suffix?.port != ring.policy.addressing.port.get();
    let is_refuted = is_port || *ring.snapshot.domain_evidence != DomainEvidence::Awaited;
    is_refuted.then(|| Warning::AddressHeld { ring: Excerpt::new(&ring.base.name), is_port })
}

fn only_time_is_lacking(choice: &Choice, defect: &Defect, clock: &PausableClock) -> bool {
    let wanted = || choice.receivers.iter().filter(|receiver| receiver.is_desired());
    let up = wanted().filter(|receiver| receiver.deadlines.settled.is_some()).count();
    let needed = match *defect {
        Defect::BelowFloor { floor } => floor,
        Defect::ShardAboveRing { shard_size } => shard_size.try_into().unwrap_or(usize::MAX),
        Defect::UnevenZones { .. } | Defect::ShardAboveZone { .. } => wanted().count(),
        _ => return false,
    };
    up >= needed
        && wanted().any(|receiver| {
            receiver.is_pending() && receiver.deadlines.may_join.is_some_and(|time| !clock.has_reached(time))
        })
}
