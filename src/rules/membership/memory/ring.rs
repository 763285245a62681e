//! What has been seen of one ring: its pods, its StatefulSets and its quorum.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

use super::candidate::{Batch, CandidateMemory, Deadlines, Delays};
use crate::{
    model::{Candidate, Condition, Freshness, Mode, RemovalDelay, RingInput},
    rules::{
        clock::{PausableClock, Tick},
        history::PodHistories,
    },
    thanos::{Endpoint, Member, Routers},
};

/// For this long after a pod is Ready again, a DNS cache may still say that its name does not exist.
const NEGATIVE_CACHING: Duration = Duration::from_secs(35);

#[derive(Debug, Default)]
pub struct RingMemory {
    /// By pod name; `None` until the pods have been seen.
    candidates: Option<HashMap<String, CandidateMemory>>,
    /// The StatefulSets that have members here, and of each that is gone its orphans; `None` before the first pass.
    sets: Option<BTreeMap<String, Option<Orphans>>>,
    is_serving: bool,
    /// At replication factor 1, so that a member which routers cannot look up fails writes.
    has_one_copy: bool,
    /// Whether its pods go unready to flush at every change of the file.
    pub flushes: bool,
    /// Most members were down at once, as in such a flush, and not all are back.
    is_flushing: bool,
    /// Since when quorum has been lost with no member recovering.
    pub quorum_lost_since: Option<Tick>,
    /// When a pod that was new to queriers last joined.
    pub last_join: Option<Tick>,
    /// Since when the published file has sent no tenant to a ring that retires.
    pub unused_since: Option<Tick>,
    /// The members that were scaled away, and have not been up since. To undo a scale-down stops no deletion.
    pub scaled_away: HashSet<String>,
}

/// The members of one StatefulSet that is gone.
#[derive(Clone, Copy, Debug)]
pub struct Orphans {
    pub since: Tick,
    /// Since when all of them have been down.
    pub down_since: Option<Tick>,
    /// None has a pod that is not being deleted.
    pub are_gone: bool,
}

impl RingMemory {
    pub(super) fn observe(&mut self, ring: &RingInput, routers: &Routers, histories: &PodHistories) {
        if ring.has_too_many_candidates() {
            return;
        }
        self.observe_sets(ring, &histories.clock);
        self.observe_scale_downs(ring);
        self.unused_since = ring.is_retiring.then(|| self.unused_since.unwrap_or(histories.clock.now()));
        self.is_serving = ring.is_serving();
        self.flushes = ring.flushes();
        self.has_one_copy = routers.replication_factor() == Some(1);
        if !histories.clock.is_stopped() {
            self.observe_quorum(ring, routers, histories);
            self.observe_candidates(ring, histories);
            self.observe_batch(ring, histories);
        }
    }

    pub fn deadlines(&self, ring: &RingInput, candidate: &Candidate, histories: &PodHistories) -> Deadlines {
        let (Some(memory), Some(history)) = (self.candidate(candidate), histories.get(&candidate.name))
        else {
            return Deadlines::default();
        };
        let record = ring.snapshot.published.record.pod(&candidate.name);
        memory.deadlines(candidate, history, record, &self.delays(ring, candidate))
    }

    pub fn batch(&self, candidate: &Candidate) -> Batch {
        self.candidate(candidate).map(|memory| memory.batch).unwrap_or_default()
    }

    pub fn orphans(&self, set: &str) -> Option<Orphans> {
        *self.sets.as_ref()?.get(set)?
    }

    fn candidate(&self, candidate: &Candidate) -> Option<&CandidateMemory> {
        self.candidates.as_ref()?.get(&candidate.name)
    }

    fn observe_sets(&mut self, ring: &RingInput, clock: &PausableClock) {
        let mut orphans_by_set = BTreeMap::<_, Vec<_>>::new();
        for &member in &ring.other_members {
            if let Some(pod) = ring.pod_at(member).filter(|pod| !ring.is_in_a_ring(pod.set)) {
                orphans_by_set.entry(pod.set).or_default().push(ring.condition(member));
            }
        }
        let mut sets: BTreeMap<_, _> = ring.sets.iter().map(|set| (set.name.clone(), None)).collect();
        for (set, conditions) in orphans_by_set {
            let was_in_ring = match &self.sets {
                Some(known) => known.contains_key(set),
                // A stand-in for the base lists every member, and this one's StatefulSet was meant for some ring.
                None if ring.is_stand_in
                    && ring.snapshot.sets.get(set).is_some_and(|set| set.ring.is_some()) =>
                {
                    true
                }
                // After a restart any pod may be an orphan, unless the base simply lists the ring by hand.
                None => !ring.sets.is_empty() || addresses(ring.members()) != addresses(&ring.base.endpoints),
            };
            if !was_in_ring {
                continue;
            }
            let earlier = self.orphans(set);
            let are_down = !clock.is_stopped() && conditions.iter().all(|condition| condition.is_down());
            let down_since = earlier.and_then(|earlier| earlier.down_since).unwrap_or(clock.now());
            let orphans = Orphans {
                since: earlier.map_or(clock.now(), |earlier| earlier.since),
                down_since: are_down.then_some(down_since),
                are_gone: conditions
                    .iter()
                    .all(|condition| matches!(condition, Condition::Terminating | Condition::Missing)),
            };
            sets.insert(set.into(), Some(orphans));
        }
        self.sets = Some(sets);
    }

    fn observe_scale_downs(&mut self, ring: &RingInput) {
        let earlier = std::mem::take(&mut self.scaled_away);
        for &member in &ring.other_members {
            if let Some(pod) = ring.pod_at(member)
                && ring.own_set(pod.set).is_some_and(|set| !set.ordinals.contains(&pod.ordinal))
            {
                self.scaled_away.insert(pod.to_string());
            }
        }
        for candidate in ring.candidates.iter().filter(|candidate| candidate.published.is_some()) {
            if candidate.condition.is_down() && earlier.contains(&candidate.name) {
                self.scaled_away.insert(candidate.name.clone());
            }
        }
    }

    fn observe_quorum(&mut self, ring: &RingInput, routers: &Routers, histories: &PodHistories) {
        let members: Vec<_> = ring
            .members()
            .iter()
            .map(|member| Member::new(member, ring.condition(member).is_down()))
            .collect();
        let down = members.iter().filter(|member| member.is_down).count();
        self.is_flushing = 2 * down > members.len() || (self.is_flushing && down > 0);
        let is_lost = !members.is_empty()
            && ring.published.is_some_and(|published| routers.spare_copies(published, &members).is_none());
        let has_recovered = |member: &Candidate| match (self.candidate(member), histories.get(&member.name)) {
            (Some(memory), Some(history)) => member.published.is_some() && memory.has_turned_ready(history),
            _ => false,
        };
        if !is_lost {
            self.quorum_lost_since = None;
        } else if self.quorum_lost_since.is_none() || ring.candidates.iter().any(has_recovered) {
            self.quorum_lost_since = Some(histories.clock.now());
        }
    }

    fn observe_candidates(&mut self, ring: &RingInput, histories: &PodHistories) {
        let clock = &histories.clock;
        let members = ring.candidates.iter().filter(|candidate| candidate.published.is_some());
        let members = members.filter_map(|member| self.candidate(member));
        let has_ended_a_batch = members.clone().any(|member| member.batch == Batch::Overdue);
        if members.clone().any(CandidateMemory::is_new_to_queriers) {
            self.last_join = Some(clock.now());
        }

        let is_first_look = self.candidates.is_none();
        let mut memories = self.candidates.take().unwrap_or_default();
        for candidate in &ring.candidates {
            let Some(history) = histories.get(&candidate.name) else { continue };
            let fit_since = match candidate.pod.and_then(|pod| pod.ready_changed) {
                _ if !qualifies(ring, candidate) => None,
                Some(changed) if is_first_look => Some(clock.at(changed)),
                _ => Some(clock.now()),
            };
            let memory = memories.entry(candidate.name.clone()).or_default();
            memory.observe(candidate, history, fit_since, &self.delays(ring, candidate));
            if has_ended_a_batch && candidate.published.is_none() && candidate.is_wanted() {
                memory.miss_batch();
            }
        }
        if memories.len() > ring.candidates.len() {
            let names: HashSet<_> = ring.candidates.iter().map(|candidate| &candidate.name).collect();
            memories.retain(|name, _| names.contains(name));
        }
        self.candidates = Some(memories);
    }

    /// Each pod's time to wait for others is its own, so that one which cannot join uses up nobody else's.
    fn observe_batch(&mut self, ring: &RingInput, histories: &PodHistories) {
        for candidate in &ring.candidates {
            if candidate.published.is_none()
                && candidate.is_wanted()
                && let Some(may_join) = self.deadlines(ring, candidate, histories).may_join
                && histories.clock.has_reached(may_join + ring.policy.scale_up_wait)
                && let Some(memory) = self.candidates.as_mut().and_then(|all| all.get_mut(&candidate.name))
            {
                memory.batch = Batch::Overdue;
            }
        }
    }

    fn delays<'a>(&self, ring: &RingInput<'a>, candidate: &Candidate) -> Delays<'a> {
        let policy = ring.policy;
        // Each removal would cause the next, which is worse unless a dead pod is failing writes.
        let flushes = self.flushes && (self.quorum_lost_since.is_none() || self.is_flushing);
        let removal_delay =
            if policy.mode == Mode::Static { RemovalDelay::Never } else { policy.removal_delay(flushes) };
        let settle = policy.scale_timeout.max(candidate.set.min_ready);
        let query_delay = if policy.mode == Mode::Static { Duration::ZERO } else { ring.query_delay };
        let discovery = if self.is_serving { query_delay } else { Duration::ZERO };
        let rediscovery = if self.has_one_copy { discovery.min(NEGATIVE_CACHING) } else { Duration::ZERO };
        Delays { policy, settle, query_delay, discovery, rediscovery, removal_delay }
    }
}

/// Whether the pod is fit to join in this mode.
fn qualifies(ring: &RingInput, candidate: &Candidate) -> bool {
    let is_up = match (ring.policy.mode, ring.snapshot.freshness) {
        (Mode::Static, Freshness::PodsDenied) => candidate.set.reports_all_ready(),
        (Mode::Static, _) => matches!(candidate.condition, Condition::Available | Condition::Unready),
        _ => candidate.condition == Condition::Available,
    };
    is_up && !candidate.lacks_dns_name
}

fn addresses(endpoints: &[Endpoint]) -> BTreeSet<&str> {
    endpoints.iter().map(|endpoint| endpoint.address.as_str()).collect()
}
