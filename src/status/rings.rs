//! The published ring in an operator's terms, with a reason for every pod.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    pod_row::{MembershipCells, PodRows, PodState},
    warnings::{warning_of_held_address, warning_of_obstacle},
};
use crate::{
    model::{BadRequest, ClusterInput, Condition, Exclusion, Mode, RolloutProgress, StatefulSet, Warning},
    rules::{
        Delay, MembershipGrounds, PausableClock, PodHistories, Reason, Tick,
        membership::{Candidacy, Choice, Index, RingPod, Selection},
    },
    thanos::Algorithm,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RingReport {
    pub name: String,
    /// It is in the base, but that edit is not published yet.
    pub waiting: bool,
    /// It is a placeholder, and no earlier ring takes all its tenants.
    pub refuses_writes: bool,
    pub tenants: usize,
    pub members: usize,
    /// Candidates that are neither drained nor retiring.
    pub desired: usize,
    /// Available members, where their pods can be seen.
    pub ready: Option<usize>,
    pub quorum: Option<bool>,
    pub replication_factor: Option<usize>,
    /// The routers' flag, which the ring's own algorithm overrides.
    pub global_algorithm: Option<Algorithm>,
    /// Why something that was asked for is not published.
    pub blocked: Option<String>,
    /// By StatefulSet.
    pub rollouts: BTreeMap<String, RolloutProgress>,
    /// It serves with other settings than the base gives it.
    #[serde(skip)]
    pub has_old_settings: bool,
}

#[derive(Clone, Debug)]
pub struct SetReport {
    pub name: String,
    pub ring: Option<String>,
    /// That ring is in the file, or was until it was taken out of the base.
    pub has_published_ring: bool,
    pub replicas: u32,
    /// By its replicas annotation.
    pub wanted: Option<Result<u32, BadRequest>>,
    pub min_ready: Duration,
}

/// Also fills in the pods' rows.
pub fn ring_reports(grounds: &MembershipGrounds, rows: &mut PodRows) -> Vec<RingReport> {
    let MembershipGrounds { choices, routers, clock, .. } = grounds;
    let refusal = grounds.refusal.clone().map(Warning::FileHeld);
    let catch_all = choices.rings.iter().position(|choice| choice.input.base.tenants.is_empty());
    let report = |(index, choice): (usize, &Choice)| {
        let waiting = index >= choices.rings.len();
        let is_reached = !waiting && catch_all.is_none_or(|catch_all| index <= catch_all);
        let (ring, receivers) = (choice.input, &choice.receivers);
        let count = |test: fn(&RingPod) -> bool| receivers.iter().filter(|receiver| test(receiver)).count();
        let is_known =
            ring.members().is_empty() || (choice.selection.is_some() && ring.snapshot.pods.is_some());
        if let Some(selection) = &choice.selection {
            for (index, receiver) in receivers.iter().enumerate() {
                // Of two rings with one name, the first is reported.
                let cells = &mut rows.row(&ring.base.name, receiver.name).membership;
                cells.get_or_insert_with(|| membership_cells(choice, selection, index, grounds.histories));
            }
        }
        let seen_pods = if ring.has_too_many_candidates() { None } else { ring.snapshot.pods };
        let rollout = |set| RolloutProgress::from_pods(set, ring.wanted(set), seen_pods);
        RingReport {
            name: ring.base.name.clone(),
            waiting,
            refuses_writes: is_reached
                && !ring.is_retiring
                && ring.published.is_some_and(|published| published.endpoints.is_empty()),
            tenants: ring.published.unwrap_or(ring.base).tenants.len(),
            members: ring.members().len(),
            desired: choice.desired,
            ready: is_known.then(|| {
                count(|receiver| receiver.is_member() && receiver.condition == Condition::Available)
            }),
            quorum: (is_known && !waiting)
                .then(|| choice.selection.as_ref().is_some_and(|selection| selection.had_quorum)),
            replication_factor: routers.replication_factor(),
            global_algorithm: routers.global_algorithm(),
            blocked: refusal
                .clone()
                .or_else(|| warning_of_obstacle(choice, clock))
                .or_else(|| warning_of_held_address(ring))
                .map(|why| why.to_string()),
            rollouts: ring.sets.iter().map(|set| (set.name.clone(), rollout(set))).collect(),
            has_old_settings: ring.has_old_settings(),
        }
    };
    choices.all().enumerate().map(report).collect()
}

pub fn set_reports(cluster: &ClusterInput) -> Vec<SetReport> {
    let snapshot = cluster.snapshot;
    let published: HashSet<_> = snapshot.published.rings.0.iter().map(|ring| &ring.name).collect();
    let report = |set: &StatefulSet| SetReport {
        name: set.name.clone(),
        ring: set.ring.clone(),
        has_published_ring: set.ring.as_ref().is_some_and(|ring| published.contains(ring))
            || snapshot.published.record.set(&set.name).removed_ring.is_some(),
        replicas: set.replicas(),
        wanted: cluster.replicas_requests.get(set).map(|wanted| wanted.map(|wanted| wanted.replicas)),
        min_ready: set.min_ready,
    };
    snapshot.sets.values().map(report).collect()
}

fn membership_cells(
    choice: &Choice,
    selection: &Selection,
    index: Index,
    histories: &PodHistories,
) -> MembershipCells {
    let (receiver, clock) = (&choice.receivers[index], &histories.clock);
    let held = selection.held.get(&index).copied();
    let (reason, until) = match (receiver.is_member(), selection.listed[index]) {
        (true, true) => why_listed(receiver, held, selection, choice.input.policy.mode, clock),
        (false, false) => why_absent(receiver, held, selection, clock),
        _ if !choice.is_as_selected() => (Reason::Unusable, None),
        (true, false) => (Reason::Leaving, None),
        (false, true) => (Reason::Joining, None),
    };
    let state = match receiver.is_member() {
        true if Reason::HOLDS.contains(&reason) => PodState::Held,
        true => PodState::Member,
        false if receiver.candidacy == Candidacy::Excluded(Exclusion::Drained) => PodState::Drained,
        false if receiver.candidacy == Candidacy::Excluded(Exclusion::Retiring) => PodState::Retiring,
        false => PodState::Pending,
    };
    let pod = choice.input.snapshot.pod(receiver.name);
    let cause = pod.and_then(|pod| pod.cause.clone());
    let is_stuck = cause
        .as_deref()
        .is_some_and(|cause| !["ContainerCreating", "PodInitializing", "Completed"].contains(&cause));
    let explanation = match reason {
        Reason::Replacement if is_stuck && receiver.condition != Condition::Terminating => {
            "its new pod does not come up; it stays while quorum holds".into()
        }
        Reason::Settling => {
            format!("is up, and waits for {}", delay_before_joining(receiver, choice, clock)).into()
        }
        _ => reason.in_words().into(),
    };
    let is_wanted = receiver.candidacy == Candidacy::Candidate;
    let is_starting = matches!(reason, Reason::Replacement | Reason::Unavailable) && !is_stuck;
    MembershipCells {
        is_wanted,
        is_failing: histories.keeps_restarting(receiver.name)
            || (is_wanted && receiver.condition.is_down() && !is_starting),
        is_misplaced: receiver.is_misplaced && !choice.routers.use_hashmod_for(choice.input.base),
        ready_changed: pod.and_then(|pod| pod.ready_changed),
        cause,
        restarts: pod.map_or(0, |pod| pod.restarts),
        state,
        pod: receiver.condition,
        reason,
        explanation,
        until: until.and_then(|until| clock.when(until)),
    }
}

fn delay_before_joining(receiver: &RingPod, choice: &Choice, clock: &PausableClock) -> Delay {
    let (ring, deadlines) = (choice.input, &receiver.deadlines);
    let set = receiver.pod.and_then(|pod| ring.snapshot.sets.get(pod.set));
    if deadlines.may_join > deadlines.settled || deadlines.settled.is_some_and(|time| clock.has_reached(time))
    {
        Delay::Query
    } else if set.is_some_and(|set| set.min_ready > ring.policy.scale_timeout) {
        Delay::MinReady
    } else {
        Delay::ScaleTimeout
    }
}

fn why_listed(
    receiver: &RingPod,
    held: Option<Reason>,
    selection: &Selection,
    mode: Mode,
    clock: &PausableClock,
) -> (Reason, Option<Tick>) {
    let (due, grace_over) = (receiver.deadlines.must_leave, receiver.deadlines.grace_over);
    match (held, receiver.candidacy) {
        (Some(Reason::Replacement), _) => (Reason::Replacement, grace_over),
        (Some(Reason::Budget), _) => (Reason::Budget, selection.limit_gives_way),
        (Some(reason), _) => (reason, None),
        (None, Candidacy::Orphan { until }) => (Reason::Orphaned, Some(until)),
        _ if receiver.condition == Condition::Available => (Reason::Healthy, None),
        _ if clock.is_stopped() && mode != Mode::Static => (Reason::Frozen, None),
        _ if due.is_none() => (Reason::Kept, None),
        _ if grace_over > due && selection.had_quorum => (Reason::Replacement, grace_over),
        _ => (Reason::Tolerated, due),
    }
}

fn why_absent(
    receiver: &RingPod,
    held: Option<Reason>,
    selection: &Selection,
    clock: &PausableClock,
) -> (Reason, Option<Tick>) {
    if let Candidacy::Excluded(exclusion) = receiver.candidacy {
        let reason = match exclusion {
            Exclusion::Drained => Reason::Drained,
            Exclusion::Retiring | Exclusion::RingRemoved => Reason::Retiring,
            Exclusion::NotReceive => Reason::NotReceive,
        };
        return (reason, None);
    }
    match (held, receiver.deadlines.settled.zip(receiver.deadlines.may_join)) {
        (Some(reason), _) => (reason, None),
        _ if clock.is_stopped() => (Reason::Frozen, None),
        _ if receiver.lacks_dns_name && receiver.condition == Condition::Available => {
            (Reason::NoDnsName, None)
        }
        (_, None) if receiver.zone_is_guess && receiver.condition == Condition::Available => {
            (Reason::NoZone, None)
        }
        (_, None) if receiver.is_out() => (Reason::Out, None),
        (_, None) => (Reason::Unavailable, None),
        (_, Some((settled, trusted))) if !clock.has_reached(trusted) => {
            let is_on_probation = trusted > settled && !receiver.record.probation().is_zero();
            (if is_on_probation { Reason::Probation } else { Reason::Settling }, Some(trusted))
        }
        _ => selection.wait.map_or((Reason::Unusable, None), |(reason, until)| (reason, Some(until))),
    }
}
