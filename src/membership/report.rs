//! The published ring in an operator's terms, with a reason for every pod.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{
    Condition, Mode, Rollout,
    draft::{Draft, SeatIndex},
    proposal::Proposal,
    ring::RingPass,
    roster::Role,
};
use crate::{
    hashring::{Algorithm, Routers},
    time::Time,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RingReport {
    pub name: String,
    pub tenants: usize,
    pub members: usize,
    /// Candidates that are not drained.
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
    pub rollouts: BTreeMap<String, Rollout>,
    pub pods: Vec<PodReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PodReport {
    pub name: String,
    pub state: Standing,
    pub pod: Condition,
    pub reason: Reason,
    pub explanation: Cow<'static, str>,
    /// When the reason ends by itself, if it does.
    pub until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Member,
    /// A member that stays although it is unavailable or unwanted.
    Held,
    /// A candidate that is no member.
    Pending,
    Drained,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Healthy,
    Kept,
    Tolerated,
    Replacement,
    Budget,
    Orphaned,
    Unusable,
    Frozen,
    Leaving,
    Unavailable,
    Out,
    Settling,
    Probation,
    Batching,
    Balancing,
    Drained,
    Joining,
}

impl Reason {
    /// The reasons for which a member counts as held.
    pub const HOLDS: [Self; 5] =
        [Self::Replacement, Self::Budget, Self::Orphaned, Self::Unusable, Self::Frozen];

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Healthy => "a healthy member",
            Self::Kept => "stays, because these flags never remove a member for being unavailable",
            Self::Tolerated => "leaves unless it recovers within the removal delay",
            Self::Replacement => "is being replaced, and stays while quorum holds",
            Self::Budget => "is due to leave, but more would be out than --max-unavailable allows",
            Self::Orphaned => "its StatefulSet is gone; it stays in case that is created again",
            Self::Unusable => "waits, because Thanos could not use the ring after this change",
            Self::Frozen => "nothing changes while the pods cannot be seen",
            Self::Leaving => "leaves with the next write",
            Self::Unavailable => "joins once its pod is up",
            Self::Out => "left for being unavailable, and returns once it is available",
            Self::Settling => "is up, and must stay so for --scale-timeout or minReadySeconds",
            Self::Probation => "keeps leaving, so it must stay available for longer",
            Self::Batching => "waits for the other new pods, to join in one write",
            Self::Balancing => "waits for the other zones to grow as well",
            Self::Drained => "is kept out by the drain annotation",
            Self::Joining => "joins with the next write",
        }
    }
}

impl RingPass<'_> {
    /// What can be said without a look at the pods.
    pub(super) fn report(&self, routers: Routers, desired: usize) -> RingReport {
        let is_empty = self.members().is_empty();
        RingReport {
            name: self.base.name.clone(),
            tenants: self.published.unwrap_or(self.base).tenants.len(),
            members: self.members().len(),
            desired,
            ready: is_empty.then_some(0),
            quorum: is_empty.then_some(false),
            replication_factor: routers.replication_factor.map(Into::into),
            global_algorithm: routers.algorithm,
            blocked: None,
            rollouts: self
                .sets
                .iter()
                .map(|set| (set.name.clone(), Rollout::of(set, self.pass.snapshot.pods)))
                .collect(),
            pods: Vec::new(),
        }
    }

    pub(super) fn report_seats(
        &self,
        proposal: &Proposal,
        published: &Draft,
        gives_way: Option<Time>,
    ) -> RingReport {
        let seats = published.seats;
        let desired =
            seats.iter().filter(|seat| matches!(seat.role, Role::Candidate | Role::Orphan { .. })).count();
        let mut report = self.report(published.terms.routers, desired);
        if self.pass.snapshot.pods.is_some() {
            report.ready =
                Some(seats.iter().filter(|s| s.is_member() && s.condition == Condition::Available).count());
            report.quorum = Some(published.quorum_holds());
        }
        let is_usable = proposal.draft.check().is_ok();
        for (index, seat) in seats.iter().enumerate() {
            let (reason, until) = match (seat.is_member(), proposal.draft.lists(index)) {
                (true, true) => self.why_listed(&proposal.draft, index, published, gives_way),
                (false, false) => self.why_absent(proposal, index),
                _ if !is_usable => (Reason::Unusable, None),
                (true, false) => (Reason::Leaving, None),
                (false, true) => (Reason::Joining, None),
            };
            let state = match seat.is_member() {
                true if Reason::HOLDS.contains(&reason) => Standing::Held,
                true => Standing::Member,
                false if seat.role == Role::Drained => Standing::Drained,
                false => Standing::Pending,
            };
            report.pods.push(PodReport {
                name: seat.name.clone(),
                state,
                pod: seat.condition,
                reason,
                explanation: reason.in_words().into(),
                until: until.filter(|&until| until > self.pass.now),
            });
        }
        report
    }

    fn why_listed(
        &self,
        draft: &Draft,
        index: SeatIndex,
        published: &Draft,
        gives_way: Option<Time>,
    ) -> (Reason, Option<Time>) {
        let seat = &draft.seats[index];
        let (due, grace_over) = (seat.deadlines.due, seat.deadlines.grace_over);
        match (draft.held.get(&index), seat.role) {
            (Some(Reason::Replacement), _) => (Reason::Replacement, grace_over),
            (Some(Reason::Budget), _) => (Reason::Budget, gives_way),
            (Some(&reason), _) => (reason, None),
            (None, Role::Orphan { until }) => (Reason::Orphaned, Some(until)),
            _ if seat.condition == Condition::Available => (Reason::Healthy, None),
            _ if self.pass.is_frozen() && self.pass.policy.mode != Mode::Static => (Reason::Frozen, None),
            _ if due.is_none() => (Reason::Kept, None),
            _ if grace_over > due && published.quorum_holds() => (Reason::Replacement, grace_over),
            _ => (Reason::Tolerated, due),
        }
    }

    fn why_absent(&self, proposal: &Proposal, index: SeatIndex) -> (Reason, Option<Time>) {
        let seat = &proposal.draft.seats[index];
        let is_ahead = |deadline: Time| deadline > self.pass.now;
        match (proposal.draft.held.get(&index), seat.deadlines.settled.zip(seat.deadlines.trusted)) {
            _ if seat.role == Role::Drained => (Reason::Drained, None),
            (Some(&reason), _) => (reason, None),
            _ if self.pass.is_frozen() => (Reason::Frozen, None),
            (_, None) if seat.is_out() => (Reason::Out, None),
            (_, None) => (Reason::Unavailable, None),
            (_, Some((settled, trusted))) if trusted > settled && is_ahead(trusted) => {
                (Reason::Probation, Some(trusted))
            }
            (_, Some((settled, _))) if is_ahead(settled) => (Reason::Settling, Some(settled)),
            _ => proposal
                .admission
                .wait
                .map_or((Reason::Unusable, None), |(reason, until)| (reason, Some(until))),
        }
    }
}
