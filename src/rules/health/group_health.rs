//! What this process has seen of the pods of one group.

use std::collections::BTreeMap;

use super::{
    disruption::{Disruption, DisruptionCause, PodDisruption, PodInput},
    evidence::Evidence,
    marks::{Marks, ROUNDS_TO_JUDGE},
    recovery::{OtherRings, Surroundings},
    rounds::Rounds,
    scrapes::{Pace, WantedScrapes},
    tenants::WatchedTenants,
    volume::is_worth_waiting_for,
};
use crate::{
    model::{PodId, VolumeRecord, Warning},
    rules::{
        blocked::{Mark, Why},
        group::{Group, GuardedPod},
    },
    time::Time,
    words::Excerpt,
};

#[derive(Debug, Default)]
pub struct GroupHealth {
    /// Every pod of the group, and those that are gone but still disrupted.
    pub pods: BTreeMap<String, PodDisruption>,
    /// As of the last pass that saw the pods.
    pub disruptions: BTreeMap<String, Disruption>,
    /// The pods that have come back without their samples. They only keep others from stopping.
    pub lost_samples: BTreeMap<String, Disruption>,
    /// Those for which nobody waits, because that would save nothing.
    lost_for_good: Vec<String>,
    /// Nothing stores a verdict, so a new leader loosens nothing until it has judged the members.
    pub is_surveying: bool,
    /// A pod was let go just before this pass.
    pub has_new_replacement: bool,
    /// The last time at which a pod was disrupted.
    pub(super) disrupted_at: Option<Time>,
    rounds: Rounds,
    has_surveyed: bool,
    /// As of the last pass in which no pod was disrupted.
    routers_were_clean: bool,
    is_frozen: bool,
}

impl GroupHealth {
    /// A standby has only timers, so the members that it let pass are judged again.
    pub(super) fn begin_term(&mut self) {
        self.pods.retain(|name, pod| !pod.listing.is_member() || self.disruptions.contains_key(name));
        self.rounds = Rounds::default();
        self.has_surveyed = false;
        self.routers_were_clean = false;
    }

    pub(super) fn observe(
        &mut self,
        group: &Group,
        evidence: &Evidence,
        other_rings: OtherRings,
        wanted: &mut WantedScrapes,
    ) {
        let is_leader = evidence.scrapes.is_some();
        self.is_surveying = is_leader && !self.has_surveyed;
        self.has_new_replacement = false;
        let was_frozen = std::mem::replace(&mut self.is_frozen, group.is_frozen());
        if self.is_frozen {
            return;
        }
        if was_frozen {
            self.pods.values_mut().for_each(|pod| pod.listing.wait_again(evidence.clock.now()));
        }

        let tenants = WatchedTenants::new(group, evidence, wanted);
        self.rounds.observe(group, evidence, |name| {
            let pod = &group.pods[name];
            self.pods.get(name).is_some_and(|known| known.should_get_writes(pod, evidence))
                && !group.is_sharded()
                && !tenants.may_be_refused_by(pod)
        });
        self.observe_pods(group, evidence, other_rings, &tenants);
        self.observe_volumes(group, evidence);
        if !is_leader {
            return;
        }
        self.has_surveyed = self.has_surveyed || self.ends_survey(group, evidence, &tenants);
        self.is_surveying = !self.has_surveyed;

        let is_at_rest = self.has_surveyed
            && self.disruptions.is_empty()
            && evidence.routers.last_failure.is_none()
            && !self.rounds.all_marks().any(Marks::are_any);
        let pace = if is_at_rest { Pace::AtRest } else { Pace::Quick };
        self.rounds.ask(pace, group, evidence, wanted);
        wanted.pace_of_routers = wanted.pace_of_routers.max(pace);
    }

    pub fn zone_of(&self, pod: &str) -> &str {
        self.pods.get(pod).map_or("", |pod| &pod.zone)
    }

    pub fn is_sick(&self, pod: &str) -> bool {
        self.disruptions.get(pod).is_some_and(Disruption::is_of_a_sick_pod)
    }

    pub fn sick_pods(&self) -> impl Iterator<Item = &str> {
        self.disruptions.keys().map(String::as_str).filter(|pod| self.is_sick(pod))
    }

    /// In the last round.
    pub fn is_slow(&self, pod: &str) -> bool {
        self.rounds.marks_of(pod).and_then(Marks::latest).is_some_and(Mark::is_slow)
    }

    /// Whether it keeps others from stopping, for the sake of writes or of queries.
    pub fn holds_others(&self, pod: &str) -> bool {
        self.disruptions.contains_key(pod) || self.lost_samples.contains_key(pod)
    }

    pub fn warnings(&self, group: &Group) -> impl Iterator<Item = Warning> {
        self.lost_for_good.iter().cloned().map(Warning::LostSamples).chain(self.rounds.warning(group))
    }

    pub fn volumes_to_record(&self, group: &Group) -> impl Iterator<Item = (String, VolumeRecord)> {
        let record = &group.input.cluster.snapshot.published.record;
        group.pods.keys().filter_map(|&name| {
            let known = self.pods.get(name).filter(|_| !self.is_frozen);
            let volume = known.map_or(record.pod(name).volume, |known| known.volume.record);
            (volume != VolumeRecord::default()).then(|| (name.into(), volume))
        })
    }

    fn observe_volumes(&mut self, group: &Group, evidence: &Evidence) {
        let earlier = std::mem::take(&mut self.lost_samples);
        self.lost_for_good.clear();
        for (&name, pod) in &group.pods {
            let Some(known) = self.pods.get_mut(name) else { continue };
            known.volume.observe(name, pod, group, evidence);
            let Some(until) = known.volume.record.lost_samples_until else { continue };
            if pod.pod.is_none_or(|pod| is_worth_waiting_for(pod.storage, group)) {
                let since = earlier.get(name).map(|loss| loss.since).or(pod.ready_since());
                let blocked = Why::LostSamples.waits_until(until);
                let since = since.unwrap_or(evidence.clock.now());
                self.lost_samples.insert(
                    name.into(),
                    known.disruption_since(since, DisruptionCause::LostSamples, blocked),
                );
            } else {
                self.lost_for_good.push(name.into());
            }
        }
    }

    fn observe_pods(
        &mut self,
        group: &Group,
        evidence: &Evidence,
        other_rings: OtherRings,
        tenants: &WatchedTenants,
    ) {
        for (&name, pod) in &group.pods {
            if !self.pods.contains_key(name) {
                self.pods.insert(name.into(), PodDisruption::at_first_sight(name, pod, group));
            }
        }
        let writes = group.members().filter_map(|member| evidence.scrapes_of(member)?.wrote_after);
        let members_wrote_after = if group.is_sharded() { None } else { writes.max() };
        let sets = group.input.cluster.snapshot.sets;
        for (name, known) in &mut self.pods {
            // An orphan that was evicted comes back with its StatefulSet.
            let is_orphan = PodId::named(name).is_some_and(|pod| !sets.contains_key(pod.set));
            let is_awaited = known.serves_only_queries || known.is_expected_back(evidence.clock);
            let gone = GuardedPod { is_retiring: is_orphan && is_awaited, ..GuardedPod::default() };
            let pod = group.pods.get(name.as_str()).unwrap_or(&gone);
            let earlier = self.disruptions.remove(name);
            let is_only_suspect = self.routers_were_clean && self.disruptions.is_empty();
            let input = PodInput {
                pod,
                is_evicted: group.live_budget.is_some_and(|live| live.evicted.contains(name)),
                verdict: self.rounds.marks_of(name).and_then(Marks::verdict),
                was_sick: earlier.is_some_and(|earlier| earlier.cause == DisruptionCause::Unreachable),
                queried_until: group.pods.get(name.as_str()).and_then(|_| group.queried_until(name)),
                is_cut_off: self.rounds.is_cut_off(pod, evidence),
                around: Surroundings { other_rings, members_wrote_after, is_only_suspect },
                evidence,
            };
            let was_being_replaced = known.is_being_replaced();
            if let Some(disruption) = known.step(&input).or_else(|| refusal(pod, known, tenants)) {
                self.disruptions.insert(name.clone(), disruption);
            }
            self.has_new_replacement |= known.is_being_replaced() && !was_being_replaced;
        }
        self.pods
            .retain(|name, _| group.pods.contains_key(name.as_str()) || self.disruptions.contains_key(name));
        if self.disruptions.is_empty() {
            self.routers_were_clean =
                self.has_surveyed && evidence.routers.forward_cleanly_since(Time::EPOCH);
        } else {
            self.disrupted_at = Some(evidence.clock.now());
        }
    }

    fn ends_survey(&self, group: &Group, evidence: &Evidence, tenants: &WatchedTenants) -> bool {
        let has_suspect = self.rounds.all_marks().any(|marks| marks.are_any() && marks.verdict().is_none())
            || group.members().any(|member| tenants.may_be_refused_by(member));
        let rounds = if has_suspect { 2 * ROUNDS_TO_JUDGE } else { ROUNDS_TO_JUDGE };
        evidence.routers.scraped_since.is_some()
            && (self.rounds.finished >= rounds || !self.rounds.has_members())
    }
}

fn refusal(pod: &GuardedPod, known: &PodDisruption, tenants: &WatchedTenants) -> Option<Disruption> {
    let (tenant, until) = tenants.refused_by(pod).filter(|_| pod.is_member)?;
    let blocked = Why::RefusesTenant(Excerpt::new(tenant)).waits_until(until);
    Some(known.disruption_since(pod.ready_since()?, DisruptionCause::RefusesTenant, blocked))
}
