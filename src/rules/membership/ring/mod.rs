//! Chooses one ring's endpoints. Rings share nothing, so a stuck one delays no other.
//!
//! `pod` lists everyone that the ring could have. `joining` and `leaving` edit a `draft`, which refuses any step that
//! Thanos could not use. `proposal` picks a draft.

mod draft;
mod joining;
mod leaving;
mod pod;
mod proposal;

use std::collections::BTreeMap;

pub use draft::Index;
use draft::{Constraints, Draft, Limits, Zoning};
use joining::JoinWait;
pub use pod::{Candidacy, RingPod};

use super::memory::{MembershipContext, RingMemory};
use crate::{
    model::RingInput,
    rules::{
        clock::Tick,
        reason::{ChangeReason, Reason},
    },
    thanos::{Defect, Endpoint, Ring, Routers},
};

/// How a ring came to be what it is.
pub struct Choice<'a> {
    pub input: &'a RingInput<'a>,
    pub routers: Routers,
    pub source: EndpointSource,
    /// Why it is not as it was asked for.
    pub obstacle: Option<Obstacle>,
    /// How many members it should have.
    pub desired: usize,
    pub receivers: Vec<RingPod<'a>>,
    /// `None` if the pods were not looked at, or there are none.
    pub selection: Option<Selection>,
}

/// Where a ring's endpoints come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndpointSource {
    StatefulSets,
    BaseEndpoints,
    Placeholder,
    KeptAsPublished,
}

#[derive(Clone, Debug)]
pub enum Obstacle {
    Unusable(Defect),
    /// The placeholder has lost the ring's algorithm and sharding, so only the base can end it.
    NoBase,
    TooManyCandidates,
    FileTooLarge,
}

/// What the rules made of the receivers.
pub struct Selection {
    pub listed: Vec<bool>,
    /// Why a receiver stays as it is published, against its own rule.
    pub held: BTreeMap<Index, Reason>,
    /// The zone of each member that is not listed.
    pub left_zones: BTreeMap<Index, String>,
    pub wait: JoinWait,
    pub limit_gives_way: Option<Tick>,
    /// Of the published members.
    pub had_quorum: bool,
    /// Of those listed.
    pub has_quorum: bool,
}

impl Choice<'_> {
    pub fn is_as_selected(&self) -> bool {
        self.source == EndpointSource::StatefulSets
    }
}

pub fn choose<'a>(input: &'a RingInput, context: MembershipContext) -> (Ring, Choice<'a>) {
    if input.has_too_many_candidates() {
        return refuse(input, context, Obstacle::TooManyCandidates);
    }
    if input.is_stand_in && input.members().is_empty() {
        return refuse(input, context, Obstacle::NoBase);
    }
    let routers = context.memory.routers_for(input);
    let receivers = pod::ring_pods(input, context);
    let has = |test: fn(&RingPod) -> bool| receivers.iter().any(test);
    if input.is_retiring && !has(|receiver| receiver.is_desired()) {
        return retire_ring(input, routers, receivers, context);
    }
    // A stand-in for the base lists former members, which were never written by hand.
    let had_pods = has(|receiver| receiver.candidacy == Candidacy::Ended(ChangeReason::Orphaned));
    let is_by_hand = input.sets.is_empty() && !(input.is_stand_in && had_pods);
    let by_hand = if is_by_hand { input.base.endpoints.as_slice() } else { &[] };
    // With nothing to take their place, these stay: a serving ring is never emptied.
    let has_leftovers = has(|receiver| {
        receiver.candidacy == Candidacy::Ended(ChangeReason::Superseded) && !receiver.condition.is_down()
    });
    if has(|receiver| !receiver.has_ended()) || (by_hand.is_empty() && has_leftovers) {
        from_stateful_sets(input, routers, receivers, context)
    } else {
        from_base(input, routers, receivers, by_hand)
    }
}

/// Leaves the ring as it is, without a look at its pods.
pub fn refuse<'a>(input: &'a RingInput, context: MembershipContext, why: Obstacle) -> (Ring, Choice<'a>) {
    let (routers, desired, receivers) = (context.memory.routers_for(input), input.replicas(), Vec::new());
    let (ring, source) = last_resort(input, &routers);
    (ring, Choice { input, routers, source, obstacle: Some(why), desired, receivers, selection: None })
}

fn from_stateful_sets<'a>(
    input: &'a RingInput,
    routers: Routers,
    receivers: Vec<RingPod<'a>>,
    context: MembershipContext,
) -> (Ring, Choice<'a>) {
    let count = |test: fn(&RingPod<'a>) -> bool| receivers.iter().filter(|receiver| test(receiver)).count();
    let (wanted, desired) = (count(|receiver| !receiver.has_ended()), count(RingPod::is_desired));
    let floor = context.memory.routers.floor(wanted, input.members().len(), input.is_serving());
    let wanted = Constraints { settings: input.base, routers: &routers, floor, zoning: Zoning::Current };
    let published = Constraints {
        settings: input.published.unwrap_or(input.base),
        zoning: Zoning::AsPublished,
        ..wanted
    };
    let &RingMemory { quorum_lost_since, last_join, .. } = context.memory.ring(input);
    let gives_way = quorum_lost_since.map(|since| since + input.policy.disruption_grace);
    let limits = Limits {
        max_unavailable: input.policy.max_unavailable,
        gives_way,
        last_join,
        clock: context.clock,
        guard: context.guard,
    };

    let (draft, wait) = proposal::first_usable(input, &receivers, wanted, limits);
    let obstacle = draft.obstacle.clone().or(draft.check().err()).map(Obstacle::Unusable);
    let (ring, source) = match draft.check() {
        Ok(()) => (
            draft.constraints.settings.with_endpoints(endpoints(input, &draft)),
            EndpointSource::StatefulSets,
        ),
        Err(_) => last_resort(input, &routers),
    };
    let stays = |index| {
        if source == EndpointSource::StatefulSets {
            draft.lists(index)
        } else {
            source != EndpointSource::Placeholder
        }
    };
    let left = draft.find(RingPod::is_member).into_iter().filter(|&index| !stays(index));
    let selection = Selection {
        listed: (0..receivers.len()).map(|index| draft.lists(index)).collect(),
        left_zones: left.map(|index| (index, draft.zone(index).to_owned())).collect(),
        had_quorum: Draft::new(&receivers, published).quorum_holds(),
        has_quorum: draft.quorum_holds(),
        held: draft.held,
        limit_gives_way: gives_way,
        wait,
    };
    (ring, Choice { input, routers, source, obstacle, desired, receivers, selection: Some(selection) })
}

fn endpoints(input: &RingInput, draft: &Draft) -> Vec<Endpoint> {
    let addressing = &input.policy.addressing;
    let endpoint = |index: Index| match &draft.receivers[index] {
        RingPod {
            candidacy: Candidacy::Ended(ChangeReason::Superseded), published: Some(by_hand), ..
        } => addressing.reformat(by_hand, draft.zone(index), input.format),
        receiver => addressing.endpoint(receiver.address, draft.zone(index), input.format),
    };
    draft.listed().map(endpoint).collect()
}

/// Routers must have stopped sending to a ring before they lose it, or they cut all copies of the writes in flight.
fn retire_ring<'a>(
    input: &'a RingInput,
    routers: Routers,
    receivers: Vec<RingPod<'a>>,
    context: MembershipContext,
) -> (Ring, Choice<'a>) {
    let mut wait = input.policy.reconnect_delay;
    if context.guard.is_some_and(|guard| guard.routers_may_lag) {
        wait = wait.max(input.policy.disruption_grace);
    }
    let is_in_use = |since| !context.clock.has_reached(since + wait);
    match input.published {
        Some(published) if context.memory.ring(input).unused_since.is_some_and(is_in_use) => {
            let source = EndpointSource::KeptAsPublished;
            (
                published.clone(),
                Choice { input, routers, source, obstacle: None, desired: 0, receivers, selection: None },
            )
        }
        _ => from_base(input, routers, receivers, &[]),
    }
}

/// A ring with no candidates and no orphans: the base's own endpoints, or the placeholder.
fn from_base<'a>(
    input: &'a RingInput,
    routers: Routers,
    receivers: Vec<RingPod<'a>>,
    by_hand: &[Endpoint],
) -> (Ring, Choice<'a>) {
    let drops_zones = routers.use_hashmod_for(input.base);
    let reformat = |e: &Endpoint| {
        input.policy.addressing.reformat(e, if drops_zones { "" } else { &e.az }, input.format)
    };
    let ring = input.base.with_endpoints(by_hand.iter().map(reformat).collect());
    let ((ring, source), obstacle) = match routers.check(&ring, &ring.zone_sizes()) {
        _ if by_hand.is_empty() => ((ring.placeholder(), EndpointSource::Placeholder), None),
        Ok(()) => ((ring, EndpointSource::BaseEndpoints), None),
        Err(defect) => (last_resort(input, &routers), Some(Obstacle::Unusable(defect))),
    };
    (ring, Choice { input, routers, source, obstacle, desired: by_hand.len(), receivers, selection: None })
}

/// With nothing usable to offer, keep what is published, unless that takes no writes either.
fn last_resort(input: &RingInput, routers: &Routers) -> (Ring, EndpointSource) {
    let takes_writes =
        |ring: &&Ring| !routers.check(ring, &ring.zone_sizes()).is_err_and(|defect| defect.is_total());
    match input.published.filter(takes_writes) {
        Some(published) => (published.clone(), EndpointSource::KeptAsPublished),
        None => (input.base.placeholder(), EndpointSource::Placeholder),
    }
}
