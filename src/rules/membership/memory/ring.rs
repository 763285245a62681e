//! What has been seen of one ring: its pods, its StatefulSets and its quorum.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

use super::{
    clock::{Clock, Tick},
    history::{Batch, Deadlines, Delays, History},
};
use crate::{
    model::{Candidate, Condition, Freshness, Mode, RemovalDelay, RingInput},
    thanos::{Endpoint, Member, Readers},
};

/// For this long after a pod is Ready again, a DNS cache may still say that its name does not exist.
const NEGATIVE_CACHING: Duration = Duration::from_secs(35);

#[derive(Debug, Default)]
pub struct RingMemory {
    /// By pod name; `None` until the pods have been seen.
    histories: Option<HashMap<String, History>>,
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
    pub(super) fn observe(&mut self, ring: &RingInput, readers: &Readers, clock: &Clock) {
        if ring.has_too_many_candidates() {
            return;
        }
        self.observe_sets(ring, clock);
        self.has_one_copy = readers.replication_factor() == Some(1);
        if !clock.is_stopped() {
            self.observe_quorum(ring, readers, clock.now());
            self.observe_pods(ring, clock);
            self.observe_batch(ring, clock.now());
        }
    }

    pub fn deadlines(&self, ring: &RingInput, candidate: &Candidate) -> Deadlines {
        let record = ring.snapshot.published.record.pod(&candidate.name);
        let deadlines =
            |history: &History| history.deadlines(candidate, record, &self.delays(ring, candidate));
        self.history(candidate).map(deadlines).unwrap_or_default()
    }

    pub fn batch(&self, candidate: &Candidate) -> Batch {
        self.history(candidate).map(|history| history.batch).unwrap_or_default()
    }

    pub fn orphans(&self, set: &str) -> Option<Orphans> {
        *self.sets.as_ref()?.get(set)?
    }

    fn history(&self, candidate: &Candidate) -> Option<&History> {
        self.histories.as_ref()?.get(&candidate.name)
    }

    fn observe_sets(&mut self, ring: &RingInput, clock: &Clock) {
        let (known, now) = (self.sets.take(), clock.now());
        // After a restart any pod may be an orphan, unless the base simply lists the ring by hand.
        let is_by_hand = ring.sets.is_empty() && addresses(ring.members()) == addresses(&ring.base.endpoints);
        let mut conditions = BTreeMap::<_, Vec<_>>::new();
        for &member in &ring.other_members {
            if let Some(pod) = ring.pod_at(member).filter(|pod| !ring.is_in_a_ring(pod.set)) {
                conditions.entry(pod.set).or_default().push(ring.condition(member));
            }
        }
        let gone = conditions.into_iter().filter_map(|(set, conditions)| {
            let earlier = match &known {
                Some(known) => *known.get(set)?,
                None => (!is_by_hand).then_some(None)?,
            };
            let are_down = !clock.is_stopped() && conditions.iter().all(|condition| condition.is_down());
            let orphans = Orphans {
                since: earlier.map_or(now, |earlier| earlier.since),
                down_since: are_down.then(|| earlier.and_then(|earlier| earlier.down_since).unwrap_or(now)),
                are_gone: conditions
                    .iter()
                    .all(|own| matches!(own, Condition::Terminating | Condition::Missing)),
            };
            Some((set.to_owned(), Some(orphans)))
        });
        self.sets = Some(ring.sets.iter().map(|set| (set.name.clone(), None)).chain(gone).collect());
        (self.is_serving, self.flushes) = (ring.is_serving(), ring.flushes());
    }

    fn observe_quorum(&mut self, ring: &RingInput, readers: &Readers, now: Tick) {
        let members: Vec<_> = ring
            .members()
            .iter()
            .map(|member| Member::new(member, ring.condition(member).is_down()))
            .collect();
        let down = members.iter().filter(|member| member.is_down).count();
        self.is_flushing = 2 * down > members.len() || (self.is_flushing && down > 0);
        let is_lost = !members.is_empty()
            && ring.published.is_some_and(|published| readers.spare_copies(published, &members).is_none());
        let has_recovered = |candidate: &Candidate| {
            candidate.condition == Condition::Available
                && self.history(candidate).is_some_and(History::is_down)
        };
        let since = self.quorum_lost_since.filter(|_| !ring.candidates.iter().any(has_recovered));
        self.quorum_lost_since = is_lost.then_some(since.unwrap_or(now));
    }

    fn observe_pods(&mut self, ring: &RingInput, clock: &Clock) {
        let is_first = self.histories.is_none();
        let members = ring.candidates.iter().filter(|candidate| candidate.published.is_some());
        let histories = members.filter_map(|member| self.history(member));
        let has_ended_a_batch = histories.clone().any(|history| history.batch == Batch::Overdue);
        if histories.clone().any(History::is_new_to_queriers) {
            self.last_join = Some(clock.now());
        }
        let mut histories = self.histories.take().unwrap_or_default();
        for candidate in &ring.candidates {
            let history = histories.entry(candidate.name.clone()).or_default();
            history.observe(
                candidate,
                qualifies(ring, candidate),
                is_first,
                &self.delays(ring, candidate),
                clock,
            );
            if has_ended_a_batch && candidate.published.is_none() && candidate.is_wanted() {
                history.miss_batch();
            }
        }
        if histories.len() > ring.candidates.len() {
            let names: HashSet<_> = ring.candidates.iter().map(|candidate| &candidate.name).collect();
            histories.retain(|name, _| names.contains(name));
        }
        self.histories = Some(histories);
    }

    /// Each pod's time to wait for others is its own, so that one which cannot join uses up nobody else's.
    fn observe_batch(&mut self, ring: &RingInput, now: Tick) {
        for candidate in ring.candidates.iter().filter(|own| own.published.is_none() && own.is_wanted()) {
            let fit_since = self.deadlines(ring, candidate).trusted;
            if fit_since.is_some_and(|since| since + ring.policy.scale_up_wait <= now)
                && let Some(history) = self.histories.as_mut().and_then(|all| all.get_mut(&candidate.name))
            {
                history.batch = Batch::Overdue;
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
