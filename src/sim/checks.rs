//! What must hold at every moment. These read the cluster, and never what the controller says of it.
//!
//! A violation ends its history at once, with a panic.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use super::{
    simulation::{Promise, Simulation},
    state::{PodKey, PodPhase, PodSet, PodTemplate, SET_NAMES, SetManifest},
};
use crate::{
    model::{Budget, BudgetState},
    thanos::Hashrings,
    time::Time,
    words::span,
};

const LINES_SHOWN: usize = 45;
/// After the ring is whole, and before routers look for the file.
const TIME_TO_RECOVER: Duration = Duration::from_mins(1);
/// For a read of the pods, and the write that follows it.
const TIME_TO_READ: Duration = Duration::from_secs(2);
/// For the controller to see a change, although it has just restarted.
const TIME_TO_SEE: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug)]
pub enum Check {
    NoFailedWrite,
    EverySampleReadable,
    NoSampleDestroyed,
    EveryOperationEnds,
    EveryFileIsSound,
    NoScalePastTheLimit,
    NoShrinkBelowTheLoad,
    FollowersShrinkFirst,
    NoBudgetOnAnOldView,
    NoBadTemplateSpreads,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evictor {
    Controller,
    NodeDrain,
}

impl Simulation {
    /// With `SEEDS=7`, it shows the whole timeline.
    pub fn violate(&self, check: Check, what: impl Display) -> ! {
        let is_one_seed = std::env::var("SEEDS").is_ok_and(|seeds| !seeds.contains(".."));
        let first_shown = if is_one_seed { 0 } else { self.timeline.len().saturating_sub(LINES_SHOWN) };
        let (earlier, last) = self.timeline.split_at(first_shown);
        let earlier = earlier.iter().filter(|line| line.contains("OPERATOR") || line.contains("FAULT"));
        let timeline: Vec<_> = earlier.chain(last).map(String::as_str).collect();
        let (minute, second) = (self.second() / 60, self.second() % 60);
        panic!("{check:?} at {minute}:{second:02}: {what}\n{:?}\n{}", self.setup, timeline.join("\n"));
    }

    pub fn note_whether_whole(&mut self) {
        let is_at_work =
            self.faults.api_works_from().max(self.controller.leads_from.unwrap_or(self.now)) <= self.now;
        let sound = self.pods_that(|pod| pod.is_sound_at(self.now));
        let is_whole = is_at_work
            && !sound.is_empty()
            && sound.len() == self.receivers.len()
            && sound == self.candidates();
        self.whole_since = is_whole.then(|| self.whole_since.unwrap_or(self.now));
    }

    /// The pods that the StatefulSets keep.
    pub fn candidates(&self) -> PodSet {
        let replicas = |set: usize| self.api.sets[set].as_ref().map_or(0, |set| set.replicas);
        (0..self.api.sets.len())
            .flat_map(|set| (0..replicas(set)).map(move |ordinal| PodKey { set, ordinal }))
            .collect()
    }

    /// `cut` are the pods that have just left that router's file.
    pub fn check_failed_write(&self, what: impl Display, cut: PodSet) {
        let has_spare_copy = self.setup.copies > self.setup.quorum();
        if self.promise == Promise::NoLoss && has_spare_copy {
            self.violate(Check::NoFailedWrite, what);
        }
        let time_to_recover =
            TIME_TO_RECOVER + Duration::from_secs(*self.setup.file_delivery.seconds().end());
        if cut.is_empty() && self.whole_since.is_some_and(|since| since + time_to_recover < self.now) {
            self.violate(Check::NoFailedWrite, format_args!("the ring is whole, and {what}"));
        }
    }

    pub fn check_samples(&mut self) {
        let queried = self.pods_that(|pod| pod.is_queried_at(self.now));
        let is_in_store =
            |holders: PodSet, time| holders.iter().any(|key| self.volumes[&key].served_by_store > time);
        self.samples
            .retain(|holders, time| !holders.and(queried).is_empty() || !is_in_store(*holders, *time));
        // At factors 1 and 2, an acknowledged sample can have a single copy.
        if self.promise == Promise::NoLoss && self.setup.quorum() > 1 {
            self.check_readable(queried, PodSet::default());
        }
    }

    /// Of the samples that have a copy outside `lost`.
    pub fn check_readable(&self, queried: PodSet, lost: PodSet) {
        for (&holders, &written) in &self.samples {
            if holders.and(queried).is_empty() && !holders.without(lost).is_empty() {
                let age = span(self.now.since(written));
                let what = format_args!("no query finds a sample from {age} ago, which is on {holders}");
                self.violate(Check::EverySampleReadable, what);
            }
        }
    }

    pub fn check_new_pod(&self, key: PodKey) {
        let is_accepted = self.api.sets[key.set].as_ref().is_some_and(|set| set.accepts_storage);
        let has_moved = self.receivers[&key].spec.template == PodTemplate::MovesData;
        if has_moved && !is_accepted && !self.volumes[&key].is_in_store() {
            self.violate(Check::NoSampleDestroyed, format_args!("{key} comes back without its samples"));
        }
    }

    /// Of a budget that was not open, and has a new state.
    pub fn check_loosened(&self, budget: &Budget) {
        // Otherwise the ring can spare two pods, or none at all.
        if self.setup.copies - self.setup.quorum() != 1 || budget.state == BudgetState::Closed {
            return;
        }
        let down = self.pods_that(|pod| match pod.phase {
            PodPhase::Failing { .. } => pod.ready_changed + TIME_TO_READ <= self.now,
            _ => pod.is_evicted,
        });
        let ring = budget.pods.first().map(|pod| PodKey::parse(pod).ring());
        for key in down.and(self.api.members()).iter().filter(|key| Some(key.ring()) == ring) {
            if budget.state != BudgetState::Zone(key.zone().into()) {
                let what = format_args!("the budget becomes {} while {key} is down", budget.state);
                self.violate(Check::NoBudgetOnAnOldView, what);
            }
        }
    }

    /// Of one that the budgets have admitted. A node drain may take the rest of the zone that has a bad template.
    pub fn check_eviction(&self, key: PodKey, evictor: Evictor) {
        let is_serving = self.receivers[&key].is_sound_at(self.now) && self.api.members().contains(key);
        if self.promise != Promise::NoLoss || !self.setup.has_guard || !is_serving {
            return;
        }
        let has_bad_template = |key: PodKey| {
            self.api.sets[key.set].as_ref().is_some_and(|set| set.pod.template == PodTemplate::NeverReady)
        };
        let failing = self.pods_that(|pod| {
            pod.spec.template == PodTemplate::NeverReady && pod.created + TIME_TO_SEE <= self.now
        });
        for other in failing.and(self.wanted_members()).iter() {
            let may_go_too = evictor == Evictor::NodeDrain && other.set == key.set;
            if !may_go_too && has_bad_template(other) && has_bad_template(key) {
                let what = format_args!("{key} is evicted onto the template on which {other} does not start");
                self.violate(Check::NoBadTemplateSpreads, what);
            }
        }
    }

    /// Before the controller sets `spec.replicas`.
    pub fn check_scale(&self, set: usize, replicas: u32) {
        if replicas > 1_000 {
            self.violate(
                Check::NoScalePastTheLimit,
                format_args!("the controller scales to {replicas} pods"),
            );
        }
        let is_lowered = self.api.sets[set].as_ref().is_some_and(|set| {
            // Nobody follows to 0.
            replicas < set.replicas && set.replicas_annotation.as_deref() != Some("0")
        });
        let ring = self.api.sets[set].as_ref().map(|set| set.ring);
        let is_larger_follower = |other: &SetManifest| {
            Some(other.ring) == ring
                && other.replicas_annotation.as_deref() == Some(SET_NAMES[set])
                && other.replicas > replicas
        };
        if is_lowered
            && self.promise == Promise::NoLoss
            && self.api.sets.iter().flatten().any(is_larger_follower)
        {
            self.violate(Check::FollowersShrinkFirst, format_args!("{} goes to {replicas}", SET_NAMES[set]));
        }
        for key in self.candidates().iter().filter(|key| key.set == set && key.ordinal >= replicas) {
            let is_released = self.receivers.get(&key).is_some_and(|pod| pod.is_released);
            let has_samples = self.volumes.get(&key).is_some_and(|volume| !volume.is_in_store());
            if has_samples && !is_released {
                self.violate(Check::NoSampleDestroyed, format_args!("{key} is scaled away with its samples"));
            }
        }
    }

    /// It restates what makes Thanos exit or hang, and shares no code with the rules.
    pub fn check_file(&self, file: &Hashrings) {
        for ring in &*file.0 {
            let mut zones = BTreeMap::<_, usize>::new();
            ring.endpoints.iter().for_each(|endpoint| *zones.entry(&endpoint.az).or_default() += 1);
            let loads = match zones.values().min() {
                None => ring.algorithm == "hashmod",
                Some(&smallest) => {
                    zones.values().map(|&size| size.min(smallest + 1)).sum::<usize>() >= self.setup.copies
                }
            };
            if !loads {
                self.violate(
                    Check::EveryFileIsSound,
                    format_args!("Thanos cannot load ring {:?}", ring.name),
                );
            }
        }
    }

    /// The manual allows 12 changes an hour, and 12 more at the start.
    pub fn check_flapping(&self, key: PodKey, changes: u64, since: Time) {
        let time = self.now.since(since);
        if changes > 12 + time.as_secs() / 300 {
            let what = format_args!("{key} has changed the ring {changes} times in {}", span(time));
            self.violate(Check::EveryFileIsSound, what);
        }
    }
}
