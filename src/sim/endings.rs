//! How a history must end: each sample is readable, and each operation is over or held for its true cause.
//!
//! The cluster says what is unfinished, and what is really wrong. `status` must say the same.

use std::fmt;

use super::{
    checks::Check,
    simulation::Simulation,
    state::{Head, OWN_SET, PodKey, PodSet, PodTemplate, SET_NAMES, SetManifest},
};
use crate::{
    model::{BudgetState, PodManagement, ReplicasRequest},
    rules::Reason,
    status::{GuardReport, MembershipCells, ProblemKind, RetirementCells},
};

/// The longest wait that ends by itself is that for a head to be cut and served.
const MINUTES_TO_END: u64 = 5 * 60;

/// What is not yet as the operator has asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfinished {
    NodeDrain(PodKey),
    Scale(usize),
    /// The ring has a range, and more series than its pods should hold.
    Growth,
    Rollout(PodKey),
    Start(PodKey),
    Join(PodKey),
    Leave(PodKey),
    /// A router does not have the published members.
    File,
    ShutBudget,
}

impl Simulation {
    pub fn is_at_rest(&self) -> bool {
        self.unfinished().is_empty()
    }

    pub fn unfinished(&self) -> Vec<Unfinished> {
        let mut unfinished = Vec::new();
        let waiting = self.node_drains.iter().flat_map(|drain| &drain.pods);
        unfinished.extend(waiting.map(|&(key, _)| Unfinished::NodeDrain(key)));
        let (candidates, members) = (self.candidates(), self.api.members());
        let wanted = self.wanted_members();
        for (index, set) in self.api.sets.iter().enumerate() {
            let Some(set) = set else { continue };
            let replicas = self.wanted_replicas(set);
            let has_surplus = self.receivers.keys().any(|key| key.set == index && key.ordinal >= replicas);
            if set.replicas != replicas || has_surplus {
                unfinished.push(Unfinished::Scale(index));
            }
            for key in candidates.iter().filter(|key| key.set == index && key.ordinal < replicas) {
                match self.receivers.get(&key) {
                    Some(pod) if pod.spec.template != set.pod.template => {
                        unfinished.push(Unfinished::Rollout(key))
                    }
                    Some(pod) if pod.is_sound_at(self.now) => {}
                    _ => unfinished.push(Unfinished::Start(key)),
                }
            }
        }
        unfinished.extend(self.is_too_small().then_some(Unfinished::Growth));
        unfinished.extend(wanted.without(members).iter().map(Unfinished::Join));
        unfinished.extend(members.without(wanted).iter().map(Unfinished::Leave));
        if self.routers.iter().any(|router| router.listed != members) {
            unfinished.push(Unfinished::File);
        }
        let mut ours = self.api.budgets.values().filter_map(|live| live.ours());
        if ours.any(|budget| budget.state != BudgetState::Open) {
            unfinished.push(Unfinished::ShutBudget);
        }
        unfinished
    }

    /// The pods that the operator wants in a ring: neither drained, nor retiring.
    pub fn wanted_members(&self) -> PodSet {
        let is_wanted = |key: &PodKey| {
            let set = self.api.sets[key.set].as_ref().unwrap();
            key.ordinal < self.wanted_replicas(set) && !set.is_drained(*key)
        };
        self.candidates().iter().filter(is_wanted).collect()
    }

    /// A follower does not follow a slip, or to 0.
    fn wanted_replicas(&self, set: &SetManifest) -> u32 {
        let number = |set: &SetManifest| match ReplicasRequest::parse(set.replicas_annotation.as_ref()?) {
            ReplicasRequest::Number(number) => (number < 1_000).then_some(number),
            ReplicasRequest::Range(range) => {
                Some(self.api.chosen_replicas()?.clamp(*range.start(), *range.end()))
            }
            ReplicasRequest::Follow(_) => None,
        };
        let wanted = match (set.replicas_annotation.as_deref(), &self.api.sets[0]) {
            (Some("a"), Some(leader)) if leader.replicas_annotation.is_none() => Some(leader.replicas),
            (Some("a"), Some(leader)) => number(leader).filter(|&number| number > 0),
            _ => number(set),
        };
        wanted.unwrap_or(set.replicas)
    }

    /// Runs until every operation has ended or is held for its true cause.
    pub fn run_until_ended_or_held(&mut self) -> &mut Self {
        for _ in 0..MINUTES_TO_END {
            self.release_slow_pods();
            self.run_for(60);
            if self.unfinished().into_iter().all(|unfinished| self.is_held_for_its_cause(unfinished)) {
                return self;
            }
        }
        let mut unexplained = self.unfinished();
        unexplained.retain(|&unfinished| !self.is_held_for_its_cause(unfinished));
        self.violate(Check::EveryOperationEnds, format_args!("{unexplained:?}\n{}", StatusInBrief(self)));
    }

    /// Of a cluster in which every slip and bad template has been taken back.
    pub fn finish(&mut self) -> &mut Self {
        self.run_until_ended_or_held();
        let abandoned = self.volumes.iter().filter(|(_, volume)| volume.is_abandoned).map(|(&key, _)| key);
        self.check_readable(self.pods_that(|pod| pod.is_queried_at(self.now)), abandoned.collect());
        self
    }

    fn is_held_for_its_cause(&self, unfinished: Unfinished) -> bool {
        match unfinished {
            Unfinished::NodeDrain(key) => self.is_budget_shut_for_a_cause(key.set),
            Unfinished::ShutBudget => self.is_budget_shut_for_a_cause(0),
            Unfinished::Start(key) => self.broken_pods().contains(key),
            Unfinished::File => false,
            Unfinished::Growth => {
                let is_held = |other| other != Unfinished::Growth && self.is_held_for_its_cause(other);
                self.unfinished().into_iter().any(is_held) || self.has_range_below_the_floor()
            }
            Unfinished::Scale(set) => self.has_named_slip(set) || self.is_scale_down_held(set),
            Unfinished::Rollout(key) => self.has_named_slip(key.set) || self.is_rollout_held(key.set),
            Unfinished::Join(key) if key.set == OWN_SET && self.has_named_broken_base() => true,
            Unfinished::Join(key) | Unfinished::Leave(key) => {
                self.has_named_slip(key.set) || self.is_move_held(key)
            }
        }
    }

    /// Those on a broken template that no rollout can mend, and those that Kubernetes does not create because of one.
    fn broken_pods(&self) -> PodSet {
        let can_mend = |set: &SetManifest| {
            matches!(set.pod.template, PodTemplate::Good(_))
                && !set.updates.are_paused()
                && set.ring != "mian"
        };
        if self.api.sets.iter().flatten().all(can_mend) {
            return PodSet::default();
        }
        let broken = self.pods_that(|pod| pod.spec.template.is_broken());
        let is_kept_back = |key: &PodKey| {
            self.is_ordered(key.set)
                && !self.receivers.contains_key(key)
                && broken.iter().any(|lower| lower.set == key.set && lower.ordinal < key.ordinal)
        };
        broken.or(self.candidates().iter().filter(is_kept_back).collect())
    }

    fn is_ordered(&self, set: usize) -> bool {
        self.api.sets[set]
            .as_ref()
            .is_some_and(|set| set.updates.pod_management == PodManagement::OrderedReady)
    }

    fn has_template_that_moves_data(&self) -> bool {
        self.api.sets.iter().flatten().any(|set| set.pod.template == PodTemplate::MovesData)
    }

    fn is_paused(&self, set: usize) -> bool {
        self.api.sets[set].as_ref().is_some_and(|set| set.updates.are_paused())
    }

    fn names_a_cause(&self, text: &str) -> bool {
        let broken = self.broken_pods();
        // Such a slip keeps out the pods that could take the place of one that was scaled away.
        let gone = self.api.members().without(self.candidates());
        let causes = broken.or(gone.iter().filter(|key| self.has_named_slip(key.set)).collect());
        let is_broken = |word: &str| causes.iter().any(|key| key.to_string() == word);
        text.split([' ', ',', ';']).any(is_broken)
            || (text.contains("moves --tsdb.path") && self.has_template_that_moves_data())
    }

    /// A slip in its label or in the annotation that it goes by, of which `status` warns.
    fn has_named_slip(&self, set: usize) -> bool {
        let Some(manifest) = &self.api.sets[set] else { return false };
        let warns =
            |words: &str| self.controller.status.warnings.iter().any(|warning| warning.contains(words));
        let is_too_few = set != OWN_SET
            && self.setup.zones == 0
            && (self.wanted_replicas(manifest) as usize) < self.setup.copies;
        let follows_a_slip = manifest.replicas_annotation.as_deref() == Some("a")
            && self.api.sets[0].as_ref().is_some_and(|leader| leader.ring != manifest.ring);
        (manifest.ring == "mian" && warns("[unknown_ring]"))
            || ((is_too_few || follows_a_slip) && warns("[bad_replicas]"))
    }

    /// A new leader knows only the rings that were published before it broke.
    fn has_named_broken_base(&self) -> bool {
        self.api.base.file.is_err()
            && self.api.published().is_some_and(|file| file.0.iter().all(|ring| ring.name != "own"))
            && self.controller.status.problem(ProblemKind::BaseUnusable).is_some()
    }

    pub fn membership_of(&self, key: PodKey) -> Option<&MembershipCells> {
        let mut rows = self.controller.status.pods.memberships(key.ring());
        rows.find(|(name, _)| PodKey::parse(name) == key).map(|(_, cells)| cells)
    }

    pub fn retirement_of(&self, key: PodKey) -> Option<&RetirementCells> {
        let status = &self.controller.status;
        let mut rows = status.scaling.iter().flat_map(|report| status.pods.retiring(report));
        rows.find(|(name, _)| PodKey::parse(name) == key).map(|(_, cells)| cells)
    }

    fn guard_report(&self, set: usize) -> Option<&GuardReport> {
        let ring = PodKey { set, ordinal: 0 }.ring();
        self.controller.status.disruptions.iter().find(|report| report.ring == ring)
    }

    fn is_budget_shut_for_a_cause(&self, set: usize) -> bool {
        self.guard_report(set)
            .is_some_and(|report| report.shut_since.is_some() && self.names_a_cause(&report.reason))
    }

    fn is_rollout_held(&self, set: usize) -> bool {
        let Some(GuardReport { rollout: Some(words), rollout_held, .. }) = self.guard_report(set) else {
            return false;
        };
        if self.is_paused(set) {
            return words.ends_with("paused") || *rollout_held;
        }
        *rollout_held && (self.names_a_cause(words) || self.is_budget_shut_for_a_cause(set))
    }

    /// A slip in a label can leave too few StatefulSets for the start of the range, which then scales nothing.
    fn has_range_below_the_floor(&self) -> bool {
        let in_ring = self.api.sets.iter().flatten().filter(|set| set.ring == "main").count();
        in_ring * (*self.setup.sizes().start() as usize) < self.setup.copies
            && self.controller.status.warnings.iter().any(|warning| warning.contains("the range starts at"))
    }

    /// By the highest of its pods, below which no other can go.
    fn is_scale_down_held(&self, set: usize) -> bool {
        let Some(key) = self.candidates().iter().filter(|key| key.set == set).last() else { return false };
        let Some(row) = self.retirement_of(key) else {
            // Under OrderedReady, Kubernetes deletes no pod while one below it is down.
            return self.is_ordered(set) && self.broken_pods().iter().any(|broken| broken.set == set);
        };
        let words = row.waits_because.as_str();
        if words.starts_with("it may go") {
            let is_held =
                |member| self.retirement_of(member).is_some_and(|row| row.held) && self.is_move_held(member);
            let waits_for_follower = |other: usize| {
                let annotation =
                    self.api.sets[other].as_ref().and_then(|other| other.replicas_annotation.as_deref());
                annotation == Some(SET_NAMES[set]) && self.is_scale_down_held(other)
            };
            return self.api.members().iter().any(is_held)
                || (0..self.api.sets.len()).any(waits_for_follower);
        }
        let is_true = if let Some((member, _)) = words.split_once(" is still in the ring") {
            self.is_move_held(PodKey::parse(member))
        } else if words.contains("only one timestamp") {
            self.volumes[&key].head == Head::OneTimestamp
        } else if words.contains("paused") {
            self.is_paused(set)
        } else if words.contains("in another place") {
            self.has_template_that_moves_data()
        } else if words.starts_with("it must restart") {
            self.names_a_cause(words) || self.is_budget_shut_for_a_cause(set)
        } else {
            self.broken_pods().contains(key) || self.names_a_cause(words)
        };
        row.held && is_true
    }

    /// Of a pod that should join its ring, or leave it.
    fn is_move_held(&self, key: PodKey) -> bool {
        let Some(row) = self.membership_of(key) else { return false };
        let broken = self.broken_pods();
        match row.reason {
            Reason::AwaitsTurn => self.is_budget_shut_for_a_cause(key.set),
            Reason::Unavailable | Reason::Out | Reason::Settling | Reason::Probation => broken.contains(key),
            Reason::StorageChange => self.has_template_that_moves_data(),
            Reason::UntriedTemplate => !broken.is_empty(),
            Reason::Unusable => !self.could_load_without_unwanted_pods(key.set),
            _ => false,
        }
    }

    /// Whether the wanted pods that are up, and that no bad template keeps out, would make a ring.
    fn could_load_without_unwanted_pods(&self, of_set: usize) -> bool {
        let sets = if of_set == OWN_SET { OWN_SET..OWN_SET + 1 } else { self.setup.sets() };
        let is_kept_out = |key: &PodKey| {
            self.membership_of(*key).is_some_and(|row| row.reason == Reason::UntriedTemplate)
                && self.is_move_held(*key)
        };
        let sound = self.pods_that(|pod| pod.is_sound_at(self.now));
        let usable = self.api.members().or(sound.iter().filter(|key| !is_kept_out(key)).collect());
        let mut sizes = Vec::new();
        for (index, set) in sets.filter_map(|index| Some((index, self.api.sets[index].as_ref()?))) {
            let is_wanted = |key: &PodKey| {
                key.set == index
                    && key.ordinal < self.wanted_replicas(set)
                    && !set.is_drained(*key)
                    && set.ring != "mian"
            };
            sizes.push(usable.without(self.broken_pods()).iter().filter(is_wanted).count());
        }
        let smallest = sizes.iter().copied().filter(|&size| size > 0).min().unwrap_or(0);
        sizes.iter().map(|&size| size.min(smallest + 1)).sum::<usize>() >= self.setup.copies
    }
}

/// What the controller says, for whoever looks into a violation.
struct StatusInBrief<'a>(&'a Simulation);

impl fmt::Display for StatusInBrief<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Simulation { controller, api, .. } = self.0;
        for (name, set) in std::iter::zip(SET_NAMES, &api.sets) {
            set.iter()
                .try_for_each(|set| writeln!(f, "  {name}: {} of {:?}", set.replicas, set.pod.template))?;
        }
        let status = &controller.status;
        for report in &status.disruptions {
            writeln!(f, "  {}; rollout: {:?}", report.reason, report.rollout)?;
        }
        for key in self.0.candidates().iter() {
            let reason = self
                .0
                .membership_of(key)
                .map(|cells| cells.reason)
                .filter(|&reason| reason != Reason::Healthy);
            let waits_because = self.0.retirement_of(key).map(|cells| &cells.waits_because);
            if reason.is_some() || waits_because.is_some() {
                writeln!(f, "  {key}: {reason:?} {waits_because:?}")?;
            }
        }
        Ok(())
    }
}
