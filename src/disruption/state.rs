//! From who is disrupted to who else may stop.

use std::time::Duration;

use super::{
    budget::State,
    group::Group,
    memory::{Cause, Disruption, GroupMemory},
};
use crate::{
    hashring::{Member, Ring},
    time::Time,
};

/// How long a budget stays closed before it opens again, so that an eviction which was admitted just
/// before it closed has been seen.
pub const CLOSED_AT_LEAST: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Verdict {
    pub state: State,
    pub ground: Ground,
    /// Each with its zone.
    pub disrupted: Vec<(String, String, Disruption)>,
    /// Even at rest, no member can stop without a cost.
    pub has_no_spare_copy: bool,
    pub wake: Option<Time>,
}

/// What the state rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ground {
    Pods,
    Frozen,
    /// It would be looser, but for [`CLOSED_AT_LEAST`].
    JustClosed,
}

impl Verdict {
    pub fn of(
        group: &Group,
        memory: &GroupMemory,
        rollout_continues_in: impl Fn(&str) -> bool,
        now: Time,
    ) -> Self {
        let has_no_spare_copy = spare_copies(group, memory, |_| false).is_none_or(|spare| spare == 0);
        // A budget that never opens would block the cluster's upgrades for good.
        let counts_until = |disruption: Disruption| {
            (has_no_spare_copy && disruption.cause == Cause::Down)
                .then(|| disruption.since + group.policy.disruption_grace)
        };
        let disrupted: Vec<_> = (memory.disrupted())
            .filter(|&(.., disruption)| counts_until(disruption).is_none_or(|until| until > now))
            .map(|(name, history, disruption)| {
                let until = disruption.until.or(counts_until(disruption));
                (name.clone(), history.zone.clone(), Disruption { until, ..disruption })
            })
            .collect();

        let busy_zone = match (disrupted.first(), &memory.in_force) {
            (Some((_, zone, _)), _) => {
                Some(zone).filter(|&zone| disrupted.iter().all(|(_, own, _)| own == zone))
            }
            (None, Some((State::Zone(zone), _))) => Some(zone).filter(|zone| rollout_continues_in(zone)),
            (None, _) => None,
        };
        let is_disrupted =
            |pod: &str| memory.histories.get(pod).is_some_and(|history| history.disruption.is_some());
        let allowed = match busy_zone {
            _ if has_no_spare_copy && disrupted.is_empty() => State::Open,
            Some(zone) if can_spare(zone, group, memory) => State::Zone(zone.clone()),
            _ if spare_copies(group, memory, is_disrupted) > Some(0) => State::Open,
            _ => State::Closed,
        };

        let mut deadlines: Vec<_> =
            disrupted.iter().filter_map(|(.., disruption)| disruption.until).collect();
        let (state, ground) = match &memory.in_force {
            _ if group.is_frozen() => (State::Closed, Ground::Frozen),
            Some((state, _)) if *state == allowed || allowed == State::Closed => (allowed, Ground::Pods),
            Some((State::Zone(_), _)) => {
                deadlines.push(now + CLOSED_AT_LEAST);
                (State::Closed, Ground::JustClosed)
            }
            Some((State::Closed, since)) if now < *since + CLOSED_AT_LEAST => {
                deadlines.push(*since + CLOSED_AT_LEAST);
                (State::Closed, Ground::JustClosed)
            }
            _ => (allowed, Ground::Pods),
        };
        let wake = deadlines.into_iter().filter(|&deadline| deadline > now).min();
        Self { state, ground, disrupted, has_no_spare_copy, wake }
    }
}

fn can_spare(zone: &str, group: &Group, memory: &GroupMemory) -> bool {
    let is_in_zone = |pod: &str| memory.histories.get(pod).is_some_and(|history| history.zone == zone);
    !zone.is_empty()
        && !group.rings.iter().any(|ring| ring.ignores_zones())
        && spare_copies(group, memory, is_in_zone).is_some()
}

/// The least of any ring, both as it is published and with those that have left it, as routers may still have it.
fn spare_copies(group: &Group, memory: &GroupMemory, is_down: impl Fn(&str) -> bool) -> Option<usize> {
    let has_left = |cause| matches!(cause, Cause::JustLeft | Cause::Replacing);
    let leavers: Vec<_> = (memory.disrupted().filter(|(.., disruption)| has_left(disruption.cause)))
        .map(|(name, history, _)| Member { address: name, zone: &history.zone, is_down: is_down(name) })
        .collect();
    let of_ring = |ring: &&Ring| {
        let member =
            |endpoint| Member::of(endpoint, group.pod_name(endpoint).is_some_and(|pod| is_down(&pod)));
        let members: Vec<_> = ring.endpoints.iter().map(member).collect();
        let spare = |members: &[Member]| group.snapshot.readers.spare_copies_in_any_order(ring, members);
        spare(&members).min(spare(&[members.as_slice(), &leavers].concat()))
    };
    group.rings.iter().map(of_ring).min().flatten()
}
