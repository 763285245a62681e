//! The warnings that follow from the rings and their settings.

mod base;
mod obstacle;
mod pods;
mod sets;

use std::collections::BTreeSet;

pub use obstacle::{warning_of_held_address, warning_of_obstacle};

use crate::{
    model::{ClusterInput, Hazard, Warning},
    rules::{
        MembershipGrounds,
        membership::{Candidacy, Choice, EndpointSource, HeldEdit},
    },
    thanos::{Defect, RouterFlags},
    words::{Excerpt, some_of},
};

pub fn membership_warnings(grounds: &MembershipGrounds) -> Vec<Warning> {
    let MembershipGrounds { cluster: input, choices, refusal, .. } = grounds;
    if input.rings.is_empty() {
        return Vec::new();
    }
    let of_edit = choices.held_edit.as_ref().map(|edit| match edit {
        HeldEdit::TooLarge => Warning::FileHeld(Defect::TooLarge),
        HeldEdit::WouldHideSamples { ring, .. } => Warning::Settling { ring: ring.clone() },
        HeldEdit::WouldFailWrites { ring, tenants } => {
            Warning::EditWaits { ring: ring.clone(), tenants: tenants.clone() }
        }
    });
    Warning::bounded(
        (of_edit.into_iter().chain(refusal.clone().map(Warning::FileHeld)))
            .chain(of_routers(input, grounds))
            .chain(of_hazards(input))
            .chain(base::warnings(input))
            .chain(input.snapshot.sets.values().flat_map(|set| sets::of_set(set, input)).flatten())
            .chain(input.snapshot.sets.values().flat_map(sets::of_annotations))
            .chain(input.snapshot.sets.values().flat_map(|set| sets::of_template(set, input)))
            .chain(sets::of_buckets(input))
            .chain(choices.rings.iter().flat_map(|choice| of_ring(choice, grounds)))
            .chain(choices.waiting.iter().flat_map(|choice| of_waiting_ring(choice, grounds))),
    )
}

/// It is in no file yet, so it cannot be a placeholder to which writes are sent.
fn of_waiting_ring(choice: &Choice, grounds: &MembershipGrounds) -> impl Iterator<Item = Warning> {
    of_ring(choice, grounds).into_iter().map(|warning| match warning {
        Warning::Placeholder { ring, defect } => Warning::Held { ring, defect },
        other => other,
    })
}

fn of_routers<'a>(
    input: &'a ClusterInput,
    grounds: &MembershipGrounds,
) -> impl Iterator<Item = Warning> + use<'a> {
    let found = grounds.router_groups.iter().map(|group| (group.workload.clone(), group.flags));
    let stated = Some(input.policy.routers).filter(|&flags| flags != RouterFlags::default());
    let routers: Vec<_> =
        found.chain(stated.map(|flags| ("a router with this controller's flags".into(), flags))).collect();
    let each = routers.iter().map(|(router, flags)| format!("{router} ({flags})"));
    let disagreement = grounds.routers.disagree().then(|| Warning::ReadersDisagree(some_of(each)));

    let rings = input.snapshot.published.rings.0.iter().filter(|ring| !ring.endpoints.is_empty());
    disagreement.into_iter().chain(rings.filter_map(move |ring| {
        let zones = ring.zone_sizes();
        let failing = routers
            .iter()
            .find_map(|(router, flags)| Some((router, *flags, flags.check(ring, &zones).err()?)));
        let (router, flags, defect) = failing?;
        Some(Warning::ReaderCannotLoad {
            router: router.clone(),
            flags,
            ring: Excerpt::new(&ring.name),
            defect,
        })
    }))
}

fn of_hazards<'a>(input: &'a ClusterInput) -> impl Iterator<Item = Warning> + use<'a> {
    let all =
        input.routers.iter().flat_map(|group| group.hazards.iter().map(|&hazard| (&group.workload, hazard)));
    all.collect::<BTreeSet<_>>().into_iter().filter_map(|(workload, hazard)| match hazard {
        Hazard::SubPath => Some(Warning::SubPath(workload.clone())),
        Hazard::NoPreStop => input.policy.manages_disruptions.then(|| Warning::NoPreStop(workload.clone())),
        Hazard::StallingCapnProto => Some(Warning::StallingCapnproto(workload.clone())),
        Hazard::DefaultWorkers => Some(Warning::DefaultWorkers(workload.clone())),
        Hazard::QuorumOfTwo => Some(Warning::QuorumOfTwo(workload.clone())),
    })
}

fn of_ring(choice: &Choice, grounds: &MembershipGrounds) -> Vec<Warning> {
    let (input, has_pods) = (choice.input, choice.selection.is_some());
    let ring = || Excerpt::new(&input.base.name);
    let has_zones = match choice.source {
        EndpointSource::BaseEndpoints => input.base.endpoints.iter().any(|endpoint| !endpoint.az.is_empty()),
        _ => has_pods && choice.receivers.iter().any(|receiver| !receiver.zone.is_empty()),
    };
    let is_hashmod = choice.routers.use_hashmod_for(input.base);
    let is_algorithm_known =
        is_hashmod || input.base.own_algorithm().is_some() || choice.routers.all_have_known_algorithms();
    let of_settings = [
        (input.sets.is_empty() && !has_pods)
            .then(|| Warning::NoStatefulSet { ring: ring(), own_endpoints: choice.desired }),
        (has_pods && choice.routers.replication_factor().is_none())
            .then(|| Warning::UnknownReplicationFactor { ring: ring() }),
        ((has_zones || input.base.active_sharding().is_some()) && !is_algorithm_known)
            .then(|| Warning::UnknownAlgorithm { ring: ring() }),
        (has_zones && is_hashmod).then(|| Warning::ZonesDropped { ring: ring() }),
        warning_of_obstacle(choice, grounds.clock),
        warning_of_held_address(input),
        sets::of_zone_sizes(choice),
        base::of_dropped_endpoints(input),
    ];

    let orphans =
        choice.receivers.iter().filter(|receiver| matches!(receiver.candidacy, Candidacy::Orphan { .. }));
    let orphaned: BTreeSet<_> = orphans.filter_map(|orphan| Some(orphan.pod?.set)).collect();
    (of_settings.into_iter().flatten())
        .chain(sets::of_followers(choice))
        .chain(orphaned.into_iter().map(|set| Warning::Orphans { ring: ring(), set: set.into() }))
        .chain(sets::of_pods(input, grounds.clock))
        .chain(pods::warnings(input, grounds.histories))
        .collect()
}
