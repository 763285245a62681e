//! Brings `spec.replicas` to what the replicas annotation asks for: up at once, and down only past pods that have
//! retired.

mod progress;
mod replicas;
mod restarts;
mod retirement;
mod tenants;

use std::{collections::BTreeMap, time::Duration};

pub use progress::{Hold, Restart, RetiringProgress, RetiringStep, Wait};
pub use replicas::ForeignChange;
use replicas::ReplicasMemory;
use retirement::{Retirement, RetirementInput};
use serde::{Deserialize, Serialize};

use super::{
    group::{Group, GuardInput},
    memory::GroupMemory,
    traffic::TrafficCheck,
};
use crate::{
    model::{Candidate, Condition, Period, PodId, RingInput, StatefulSet, Warning},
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

/// Of a StatefulSet that has the annotation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScaleReport {
    pub set: String,
    pub ring: String,
    pub replicas: u32,
    pub wanted: u32,
    /// The last change of `spec.replicas` that someone else made against the annotation.
    pub foreign_change: Option<ForeignChange>,
    /// There were two within an hour, so it is not scaled any more.
    pub stopped: bool,
    pub retiring: Vec<RetiringPod>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RetiringPod {
    pub name: String,
    pub step: RetiringStep,
    pub held: bool,
    pub until: Option<Time>,
    pub waits_because: String,
}

/// By pod name.
pub type Retiring<'a> = BTreeMap<&'a str, RetiringProgress>;

/// It lasts for one term of leading: others may have acted between two.
#[derive(Debug, Default)]
pub struct ScalingMemory {
    term: Option<Time>,
    sets: BTreeMap<String, ReplicasMemory>,
    retirements: BTreeMap<String, Retirement>,
}

impl ScalingMemory {
    pub fn observe(&mut self, input: &GuardInput, now: Time) {
        let term = input.scrapes.map(|scrapes| scrapes.since);
        if term != self.term {
            *self = Self { term, ..Self::default() };
        }
        if term.is_none() || input.cluster.is_frozen() {
            return;
        }
        let mut earlier = std::mem::take(self);
        self.term = term;
        for (ring, set) in annotated_sets(input) {
            let mut memory = earlier.sets.remove(&set.name).unwrap_or_else(|| {
                let surplus = ring.surplus().filter(|(_, own)| own.name == set.name);
                let last = surplus.filter_map(|(name, _)| PodId::named(name)).map(|pod| pod.ordinal).max();
                ReplicasMemory::at_first_sight(set, last.map_or(0, |last| last.saturating_add(1)))
            });
            let running = candidates(ring, set).iter().filter(|candidate| {
                candidate.published.is_some()
                    || matches!(candidate.condition, Condition::Available | Condition::Unready)
            });
            let wanted = ring.wanted(set).map(|wanted| wanted.replicas);
            memory.observe(set, wanted, running.map(|candidate| candidate.id.ordinal), now);
            self.sets.insert(set.name.clone(), memory);

            let retiring = candidates(ring, set).iter().filter(|candidate| candidate.is_retiring());
            self.retirements
                .extend(retiring.filter_map(|candidate| earlier.retirements.remove_entry(&candidate.name)));
        }
    }

    /// Moves each retiring pod of the group on.
    pub fn retire<'a>(
        &mut self,
        group: &Group<'a>,
        memory: &GroupMemory,
        reach: &TrafficCheck,
    ) -> Retiring<'a> {
        let candidates = || group.receivers.values().filter_map(|receiver| receiver.candidate);
        let retiring = || candidates().filter(|candidate| candidate.is_retiring());
        let has_failed = |candidate: &&Candidate| {
            candidate.condition.is_down()
                && candidate.pod.is_none_or(|pod| {
                    pod.condition == Condition::Terminating
                        || pod.revision == candidate.set.progress.update_revision
                })
        };
        let name = |candidate: &'a Candidate| candidate.name.as_str();
        let member = retiring().map(name).find(|name| group.receivers[name].is_member);
        let failed = retiring().find(has_failed).map(name);

        let (ring, record) = (group.rings[0], &group.input.cluster.snapshot.published.record);
        let mut all = Retiring::new();
        for candidate in candidates().filter(|candidate| candidate.is_beyond_annotation()) {
            let step =
                self.retirements.get(&candidate.name).map_or(RetiringStep::Leaving, Retirement::current);
            let only = |wait, restart| RetiringProgress { step, wait, restart, question: None };
            let set_record = record.set(candidate.id.set);
            let progress = match (self.sets.get(candidate.id.set), candidate.reason_to_stay) {
                _ if group.is_frozen() => only(Some(Wait::UnseenPods), Restart::Never),
                (None, _) => only(Some(Wait::Leader), Restart::Never),
                (Some(set), _) if set.has_never_started(candidate.id.ordinal) => {
                    only(None, Restart::IfOutdated)
                }
                (_, Some(reason)) => {
                    only(Some(Wait::in_ring(reason, candidate.set, set_record)), Restart::IfOutdated)
                }
                _ if ring.wanted(candidate.set).is_none() => only(Some(Wait::NoNumber), Restart::Never),
                _ => {
                    let standing = memory.receivers.get(&candidate.name).map(|receiver| receiver.standing);
                    let may_compact = candidate.pod.is_some_and(|pod| pod.storage.may_compact);
                    let compaction = if may_compact { Some(Period::Ongoing) } else { set_record.compaction };
                    let sight = RetirementInput {
                        candidate,
                        is_expected_back: standing
                            .is_some_and(|standing| standing.is_expected_back(reach.now)),
                        quiet_time: quiet_time(ring, candidate.set),
                        compacted_until: compaction.map(|period| period.end(reach.now)),
                        member,
                        failed,
                        reach,
                    };
                    let new =
                        || Retirement::new(record.pod(&candidate.name).unshipped_tenant.clone(), reach.now);
                    self.retirements.entry(candidate.name.clone()).or_insert_with(new).step(&sight)
                }
            };
            all.insert(name(candidate), progress);
        }
        all
    }

    pub fn unshipped_tenants(&self) -> BTreeMap<String, Option<String>> {
        let tenant = |retirement: &Retirement| retirement.unshipped.most_at_risk().map(Into::into);
        self.retirements.iter().map(|(pod, retirement)| (pod.clone(), tenant(retirement))).collect()
    }

    pub fn scale(&mut self, input: &GuardInput, retiring: &Retiring) -> (Vec<ScaleWrite>, Vec<ScaleReport>) {
        let (mut scales, mut reports) = (Vec::new(), Vec::new());
        for (ring, set) in annotated_sets(input) {
            let Some(wanted) = ring.wanted(set).map(|wanted| wanted.replicas) else { continue };
            let has_retired =
                |ordinal| retiring.get(&*set.pod(ordinal).to_string()).is_some_and(|own| own.wait.is_none());
            // A number that the floor forbids changes nothing.
            let may_lower =
                || !ring.candidates.iter().any(|own| own.is_retiring() && own.published.is_some());
            let mut memory = self.sets.get_mut(&set.name);
            let next = memory
                .as_mut()
                .filter(|_| !input.cluster.is_frozen())
                .and_then(|own| own.next(set, wanted, has_retired));
            let from = set.replicas();
            let scale = |to| ScaleWrite { set: set.name.clone(), version: set.version.clone(), from, to };
            scales.extend(next.filter(|&to| to > from || may_lower()).map(scale));

            let report = |candidate: &Candidate| {
                Some(RetiringPod::new(&candidate.name, retiring.get(&*candidate.name)?))
            };
            reports.push(ScaleReport {
                set: set.name.clone(),
                ring: ring.name.into(),
                replicas: from,
                wanted,
                foreign_change: memory.as_ref().and_then(|memory| memory.foreign_change),
                stopped: memory.is_some_and(|memory| memory.has_stopped),
                retiring: candidates(ring, set).iter().filter_map(report).collect(),
            });
        }
        (scales, reports)
    }
}

impl ScaleReport {
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let held = self.retiring.iter().filter(|pod| pod.held);
        held.map(|pod| Warning::RetiringHeld { pod: pod.name.clone(), why: pod.waits_because.clone() })
            .chain(self.stopped.then(|| Warning::RivalScaler { set: self.set.clone(), wanted: self.wanted }))
    }
}

impl RetiringPod {
    fn new(name: &str, progress: &RetiringProgress) -> Self {
        let &RetiringProgress { step, ref wait, .. } = progress;
        Self {
            name: name.into(),
            step: if wait.is_some() { step } else { RetiringStep::Serving },
            held: progress.is_held(),
            until: wait.as_ref().and_then(Wait::until),
            waits_because: wait
                .as_ref()
                .map_or("it may go, once the pods above it may".into(), Wait::to_string),
        }
    }
}

/// For how long a retiring pod of `set` must take no sample before it is flushed. Where a leader's pod has stopped
/// at once, queries need the followers' copies until a store gateway has found that pod's blocks.
pub fn quiet_time(ring: &RingInput, set: &StatefulSet) -> Duration {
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
