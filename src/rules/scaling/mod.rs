//! How many pods there are. A rule about `spec.replicas`, or about when a pod may go for good, belongs here.
//!
//! `spec.replicas` follows the replicas annotation: up at once, and down only past pods that have retired.
//!
//! | Module | Says |
//! |---|---|
//! | `replicas` | What `spec.replicas` should be now |
//! | `shipping`, `restarts`, `tenants` | What has been seen of one retiring pod |
//! | `retirement`, `progress` | What that pod waits for |
//! | `sizing` | How many series a ring has, and which size of its range they need |

mod progress;
mod replicas;
mod restarts;
mod retirement;
mod shipping;
mod sizing;
mod tenants;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use progress::blocked_in_ring;
pub use progress::{Restart, Retiring, RetiringProgress, RetiringStep, foreseen_wait};
pub use replicas::ForeignChange;
use replicas::ReplicasMemory;
use retirement::{Retirement, RetirementInput};
pub use sizing::{MemberLoad, Resize, SizingDecision, SizingMemory, TenantLoad, Tenants, shares};

use super::blocked::Blocked;
use crate::{
    model::{Candidate, Condition, Period, PodId, ReplicasRequest, RingInput, StatefulSet},
    rules::{
        blocked::Why,
        group::{Group, GuardInput},
        health::{Evidence, GroupHealth},
    },
    time::Time,
};

/// A write of `spec.replicas`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScaleWrite {
    pub set: String,
    /// The resourceVersion on which it was decided.
    pub version: String,
    pub from: u32,
    pub to: u32,
}

/// Where a StatefulSet that has the replicas annotation stands.
#[derive(Debug)]
pub struct SetScaling {
    pub set: String,
    pub ring: String,
    pub replicas: u32,
    pub wanted: u32,
    /// The last change of `spec.replicas` that someone else made against the annotation.
    pub foreign_change: Option<ForeignChange>,
    /// There were two within an hour, so it is not scaled any more.
    pub has_stopped: bool,
    /// By ordinal, each with its name.
    pub retiring: Vec<(String, RetiringProgress)>,
    pub forecast: Option<Forecast>,
}

/// What is known in advance of the retirement of a StatefulSet's pods.
#[derive(Clone, Debug)]
pub struct Forecast {
    pub quiet_time: Duration,
    /// Those in which its pods restart together. Empty if they restart one at a time.
    pub zones: BTreeSet<String>,
    /// What keeps them from retiring in the usual time.
    pub wait: Option<Blocked>,
}

/// It lasts for one term of leading: others may have acted between two.
#[derive(Debug, Default)]
pub struct ScalingMemory {
    term: Option<Time>,
    sets: BTreeMap<String, ReplicasMemory>,
    retirements: BTreeMap<String, Retirement>,
}

impl ScalingMemory {
    pub fn observe(&mut self, input: &GuardInput) {
        let term = input.sources.scrapes.map(|scrapes| scrapes.since);
        if term != self.term {
            *self = Self { term, ..Self::default() };
        }
        if term.is_none() || input.cluster.is_frozen() {
            return;
        }
        let mut earlier = std::mem::replace(self, Self { term, ..Self::default() });
        for (ring, set) in annotated_sets(input) {
            let mut memory = earlier.sets.remove(&set.name).unwrap_or_else(|| {
                let pods =
                    input.cluster.snapshot.pods_of(&set.name).filter_map(|(name, _)| PodId::named(name));
                ReplicasMemory::at_first_sight(
                    set,
                    pods.map(|pod| pod.ordinal.saturating_add(1)).max().unwrap_or(0),
                    &input.cluster.snapshot.published.record,
                )
            });
            let running = candidates(ring, set).iter().filter(|candidate| {
                candidate.published.is_some()
                    || matches!(candidate.condition, Condition::Available | Condition::Unready)
            });
            let wanted = ring.wanted(set).map(|wanted| wanted.replicas);
            memory.observe(set, wanted, running.map(|candidate| candidate.id.ordinal), input.clock.now());
            self.sets.insert(set.name.clone(), memory);

            for candidate in candidates(ring, set).iter().filter(|candidate| candidate.is_retiring()) {
                self.retirements.extend(earlier.retirements.remove_entry(&candidate.name));
            }
        }
    }

    /// Moves each retiring pod of the group on.
    pub fn retire<'a>(
        &mut self,
        group: &Group<'a>,
        health: &GroupHealth,
        evidence: &Evidence,
    ) -> Retiring<'a> {
        let candidates = || group.pods.values().filter_map(|pod| pod.candidate);
        let mut members = Vec::new();
        let mut failed = None;
        for candidate in candidates().filter(|candidate| candidate.is_retiring()) {
            let name = candidate.name.as_str();
            if group.pods[name].is_member {
                members.push(name);
            }
            if failed.is_none() && is_down_on_newest_template(candidate) {
                failed = Some(name);
            }
        }

        let record = &group.input.cluster.snapshot.published.record;
        let now = evidence.clock.now();
        let mut all = Retiring::new();
        for candidate in candidates().filter(|candidate| candidate.is_beyond_annotation()) {
            if let Some(progress) = self.progress_without_steps(candidate, group) {
                all.insert(&candidate.name, progress);
                continue;
            }
            let may_compact = candidate.pod.is_some_and(|pod| pod.storage.may_compact);
            let compaction =
                if may_compact { Some(Period::Ongoing) } else { record.set(candidate.id.set).compaction };
            let known = health.pods.get(&candidate.name);
            let input = RetirementInput {
                candidate,
                is_expected_back: known.is_some_and(|pod| pod.is_expected_back(evidence.clock)),
                is_listed: known.is_none_or(|pod| pod.is_listed()),
                quiet_time: quiet_time(group.rings[0], candidate.set),
                compacted_until: compaction.map(|period| period.end(now)),
                minor_version: candidate.pod.and_then(|pod| record.minor_version(pod.storage.image)),
                lost_samples_until: health
                    .lost_samples
                    .get(&candidate.name)
                    .and_then(|loss| loss.blocked.until),
                members: &members,
                failed,
                evidence,
            };
            let new = || Retirement::new(record.pod(&candidate.name).unshipped_tenant.clone(), now);
            let retirement = self.retirements.entry(candidate.name.clone()).or_insert_with(new);
            all.insert(&candidate.name, retirement.step(&input));
        }
        all
    }

    /// For a pod that need not, or cannot, go through the steps now.
    fn progress_without_steps(&self, candidate: &Candidate, group: &Group) -> Option<RetiringProgress> {
        let step = self
            .retirements
            .get(&candidate.name)
            .map_or(RetiringStep::Leaving, |known| known.shipping.step());
        let progress = |blocked, restart| Some(RetiringProgress { step, blocked, restart, scrape: None });
        if group.is_frozen() {
            return progress(Some(Why::UnseenPods.waits()), Restart::Never);
        }
        let Some(replicas) = self.sets.get(candidate.id.set) else {
            return progress(Some(Why::NotLeader.waits()), Restart::Never);
        };
        if replicas.has_never_started(candidate.id.ordinal) {
            return progress(None, Restart::IfOutdated);
        }
        if let Some(reason) = candidate.reason_to_stay {
            let record = group.input.cluster.snapshot.published.record.set(candidate.id.set);
            return progress(Some(blocked_in_ring(reason, candidate.set, record)), Restart::IfOutdated);
        }
        if let (None, Some(ReplicasRequest::Follow(leader))) =
            (group.rings[0].wanted(candidate.set), &candidate.set.replicas_request)
        {
            return progress(Some(Why::SetIsGone(leader.clone()).waits()), Restart::Never);
        }
        None
    }

    /// `None` unless this process leads, and sees the pods.
    pub fn never_started(&self, input: &GuardInput) -> Option<BTreeSet<String>> {
        self.term.filter(|_| !input.cluster.is_frozen())?;
        let mut pods = BTreeSet::new();
        for (ring, set) in annotated_sets(input) {
            let memory = self.sets.get(&set.name)?;
            let added = candidates(ring, set).iter().filter(|pod| memory.has_never_started(pod.id.ordinal));
            pods.extend(added.map(|pod| pod.name.clone()));
        }
        Some(pods)
    }

    pub fn unshipped_tenants(&self) -> BTreeMap<String, Option<String>> {
        let tenant = |retirement: &Retirement| retirement.shipping.unshipped.most_at_risk().map(Into::into);
        self.retirements.iter().map(|(pod, retirement)| (pod.clone(), tenant(retirement))).collect()
    }

    pub fn scale_writes(&mut self, input: &GuardInput, retiring: &Retiring) -> Vec<ScaleWrite> {
        let mut writes = Vec::new();
        if input.cluster.is_frozen() {
            return writes;
        }
        for (ring, set) in annotated_sets(input) {
            let (Some(wanted), Some(memory)) = (ring.wanted(set), self.sets.get_mut(&set.name)) else {
                continue;
            };
            let has_retired = |ordinal| {
                retiring.get(&*set.pod(ordinal).to_string()).is_some_and(|pod| pod.blocked.is_none())
            };
            let Some(to) = memory.next(set, wanted.replicas, has_retired) else { continue };
            // A number that the floor forbids changes nothing.
            let is_member = |candidate: &Candidate| candidate.is_retiring() && candidate.published.is_some();
            // Only the leader's object says what is wanted, so a health check needs it to be the last to shrink.
            let is_larger_follower = |other: &&StatefulSet| {
                other.follows(set) && ring.wanted(other).is_some() && other.replicas() > to
            };
            let must_wait = ring.candidates.iter().any(is_member) || ring.sets.iter().any(is_larger_follower);
            if to > set.replicas() || !must_wait {
                writes.push(ScaleWrite {
                    set: set.name.clone(),
                    version: set.version.clone(),
                    from: set.replicas(),
                    to,
                });
            }
        }
        writes
    }

    pub fn of_sets(&self, input: &GuardInput, mut retiring: Retiring) -> Vec<SetScaling> {
        let mut sets = Vec::new();
        for (ring, set) in annotated_sets(input) {
            let Some(wanted) = ring.wanted(set) else { continue };
            let memory = self.sets.get(&set.name);
            let progress =
                |candidate: &Candidate| Some((candidate.name.clone(), retiring.remove(&*candidate.name)?));
            sets.push(SetScaling {
                set: set.name.clone(),
                ring: ring.name.into(),
                replicas: set.replicas(),
                wanted: wanted.replicas,
                foreign_change: memory.and_then(|memory| memory.foreign_change),
                has_stopped: memory.is_some_and(|memory| memory.has_stopped),
                retiring: candidates(ring, set).iter().filter_map(progress).collect(),
                forecast: forecast(ring, set),
            });
        }
        sets
    }
}

fn forecast(ring: &RingInput, set: &StatefulSet) -> Option<Forecast> {
    let retiring = || candidates(ring, set).iter().filter(|candidate| candidate.is_beyond_annotation());
    let has_zones = !ring.is_retiring && !ring.base.ignores_zones();
    let zones = retiring().filter_map(|candidate| candidate.published).map(|member| member.az.clone());
    Some(Forecast {
        wait: foreseen_wait(retiring().next()?, ring),
        quiet_time: quiet_time(ring, set),
        zones: zones.filter(|zone| has_zones && !zone.is_empty()).collect(),
    })
}

/// One that is on its way there counts too.
fn is_down_on_newest_template(candidate: &Candidate) -> bool {
    match candidate.pod {
        _ if !candidate.condition.is_down() => false,
        Some(pod) if pod.condition != Condition::Terminating => {
            pod.revision == candidate.set.progress.update_revision
        }
        _ => true,
    }
}

/// For how long a retiring pod of `set` must take no sample before it is flushed. Where a leader's pod has stopped
/// at once, queries need the followers' copies until a store gateway has found that pod's blocks.
fn quiet_time(ring: &RingInput, set: &StatefulSet) -> Duration {
    let follows_unmanaged = ring.wanted(set).is_some_and(|wanted| wanted.unmanaged_leader.is_some());
    let more = if follows_unmanaged { ring.policy.store_delay } else { Duration::ZERO };
    ring.policy.query_delay.saturating_add(more)
}

/// Each once, although two rings of one name share their StatefulSets.
fn annotated_sets<'a>(input: &GuardInput<'a>) -> impl Iterator<Item = (&'a RingInput<'a>, &'a StatefulSet)> {
    let sets = input
        .rings()
        .flat_map(|ring| ring.sets.iter().map(move |&set| (&set.name, (ring, set))))
        .filter(|(_, (_, set))| set.replicas_request.is_some());
    sets.collect::<BTreeMap<_, _>>().into_values()
}

/// Candidates are in the order of their StatefulSets' names.
fn candidates<'a>(ring: &'a RingInput<'a>, set: &StatefulSet) -> &'a [Candidate<'a>] {
    let start = ring.candidates.partition_point(|candidate| candidate.id.set < set.name.as_str());
    ring.candidates.get(start..start + set.ordinals.len()).unwrap_or_default()
}
