//! The four things that must hold, and who is to blame when a pod is out.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Simulation,
    api_server::{PodTemplate, SetManifest},
    pods::{PodKey, PodSet, SET_NAMES},
    receiver::{Head, PodPhase, Receiver},
};
use crate::{model::Severity, rules::membership::PodState, thanos::Hashrings, time::Time, words::span};

/// The controller cannot have seen a fault that is younger than this.
const WATCH_LAG: Duration = Duration::from_secs(3);
/// Nor one that shows only in the metrics. Routers that cannot be seen give it no sign to look sooner.
const SCRAPE_LAG: Duration = Duration::from_secs(75);
const SCRAPE_LAG_WITHOUT_ROUTERS: Duration = Duration::from_secs(150);

/// The controller waits no longer for a pod.
const GRACE: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    NoFailedWrite,
    EverySampleReadable,
    EveryOperationEnds,
    EveryFileIsSound,
    NoScalePastTheLimit,
}

#[derive(Debug)]
pub struct Violation {
    pub check: Check,
    pub what: String,
}

/// From the moment at which a pod is stopped or fails, until every router and the querier reach it again.
#[derive(Clone, Copy, Debug)]
pub struct PodOutage {
    since: Time,
    blame: Blame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The controller evicted it.
    Rollout,
    /// Its budget admitted that, or it scaled the pod away or took it out of the ring.
    Plan,
    /// It can neither have caused nor prevented it.
    Fault,
    /// The same, and the pod stays Ready.
    HiddenFault,
}

impl PodOutage {
    fn is_fault(&self) -> bool {
        matches!(self.blame, Blame::Fault | Blame::HiddenFault)
    }
}

impl Simulation {
    pub(super) fn violate(&mut self, check: Check, what: String) {
        self.violation.get_or_insert(Violation { check, what });
    }

    /// How many copies of a write may fail.
    fn spare_copies(&self) -> usize {
        (self.setup.copies - 1) / 2
    }

    /// To stop a pod that is out already changes nothing, but a fault in such a pod makes its outage longer.
    pub(super) fn begin_outage(&mut self, key: PodKey, blame: Blame) {
        let outage = PodOutage { since: self.now, blame };
        if outage.is_fault() {
            self.outages.insert(key, outage);
        } else {
            self.outages.entry(key).or_insert(outage);
        }
    }

    /// Routers may load that change long after the outage that caused it.
    pub(super) fn note_listing_change(&mut self, key: PodKey, listed_before: PodSet) {
        // Once faults have cost quorum, a new pod joins without waiting for the querier.
        let has_failed = |key: &PodKey| self.outages.get(key).is_some_and(PodOutage::is_fault);
        let failed: PodSet = listed_before.iter().filter(has_failed).collect();
        let is_rescue = !listed_before.contains(key) && failed.len() > self.spare_copies();
        // That join cannot wait for the pod to prove sound either, so its outage counts as a fault too.
        if is_rescue && self.outages.contains_key(&key) {
            self.begin_outage(key, Blame::Fault);
        }
        // Nothing shows that a pod takes no writes until routers send it some.
        if let Some(outage) = self.outages.get_mut(&key)
            && outage.blame == Blame::HiddenFault
            && !listed_before.contains(key)
        {
            outage.since = self.now;
        }
        let change = PodOutage { since: self.now, blame: if is_rescue { Blame::Fault } else { Blame::Plan } };
        self.listing_changes.insert(key, self.outages.get(&key).copied().unwrap_or(change));
    }

    /// The controller answers for a bad template only where its own eviction brought it.
    pub(super) fn blame_template(&mut self, key: PodKey) {
        if self.outages.get(&key).is_none_or(|outage| outage.blame != Blame::Rollout) {
            self.begin_outage(key, Blame::Fault);
        }
    }

    /// The deaf pods that nothing shows, because their own metrics and the routers' are both out of sight.
    fn unseen_deaf_pods(&self) -> PodSet {
        let is_unseen = |(key, pod): &(&PodKey, &Receiver)| {
            !self.setup.routers_are_visible
                && self.faults.scrapes_hang_until.get(key) > Some(&self.now)
                && pod.phase == PodPhase::Ready
                && (pod.misses_writes_at(self.now) || pod.template == PodTemplate::Deaf)
        };
        self.receivers.iter().filter(is_unseen).map(|(&key, _)| key).collect()
    }

    /// A verdict that the controller had time to reach must stand.
    pub(super) fn postpone_unseen_faults(&mut self) {
        for key in self.unseen_deaf_pods().iter() {
            if let Some(outage) = self.outages.get_mut(&key)
                && outage.blame == Blame::HiddenFault
                && self.now.since(outage.since) < SCRAPE_LAG_WITHOUT_ROUTERS
            {
                outage.since = self.now;
            }
        }
    }

    /// Nothing stores a verdict, so a new leader must find such pods again.
    pub(super) fn note_lost_verdicts(&mut self) {
        for key in self.unseen_deaf_pods().iter() {
            self.begin_outage(key, Blame::HiddenFault);
        }
    }

    pub(super) fn end_outages(&mut self, queried: PodSet) {
        let is_found = |pod: &Receiver| {
            pod.phase == PodPhase::Ready
                && !pod.misses_writes_at(self.now)
                && !(self.setup.has_default_workers && pod.sickness_at(self.now).is_some())
                && pod.head_begins <= self.now
                && pod.found_by_routers.iter().all(|&time| time <= self.now)
        };
        let is_back = |key: &PodKey| {
            queried.contains(*key)
                && self.receivers.get(key).is_some_and(is_found)
                && !self.is_past_the_guard(*key)
        };
        let back: PodSet = self.outages.keys().copied().filter(is_back).collect();
        self.outages.retain(|&key, _| !back.contains(key));
    }

    /// Whether `out` are too many only by the controller's doing: it let the pod go that was one more than
    /// `tolerated`, while it could see the others.
    fn is_controllers_doing(&self, out: PodSet, tolerated: usize) -> bool {
        let outage = |key| {
            // A pod that is not out has been cut from the ring, or was listed before it was found.
            let unexplained = PodOutage { since: self.now, blame: Blame::Plan };
            self.outages.get(&key).or(self.listing_changes.get(&key)).copied().unwrap_or(unexplained)
        };
        let mut outages: Vec<_> = out.iter().map(outage).collect();
        outages.sort_by_key(|outage| outage.since);
        let Some(last) = outages.get(tolerated) else { return true };
        let is_unseen = |earlier: &PodOutage| {
            let lag = match earlier.blame {
                Blame::Rollout | Blame::Plan => Duration::ZERO,
                Blame::Fault => WATCH_LAG,
                Blame::HiddenFault if self.setup.routers_are_visible => SCRAPE_LAG,
                Blame::HiddenFault => SCRAPE_LAG_WITHOUT_ROUTERS,
            };
            last.since.since(earlier.since) < lag
        };
        !last.is_fault() && !outages[..tolerated].iter().any(is_unseen)
    }

    pub(super) fn check_failed_write(
        &mut self,
        tenant: &str,
        router: usize,
        owners: PodSet,
        reached: PodSet,
    ) {
        self.failed_writes += 1;
        if self.has_dropped_a_tenant && owners.is_empty() {
            return;
        }
        // Unless the operator has dropped it, a tenant without a ring is excused only if no ring could have served it.
        let failed = if owners.is_empty() { self.routers[router].listed } else { owners }.without(reached);
        if self.is_controllers_doing(failed, self.spare_copies())
            && !self.has_lost_a_zone_since_stop(failed, router)
        {
            let what =
                format!("router {router} fails a write of {tenant:?}, which needs {owners}, at {failed}");
            self.violate(Check::NoFailedWrite, what);
        }
    }

    /// Whether `failed` are of one zone, and share a series only because a later fault took another zone out of the ring.
    fn has_lost_a_zone_since_stop(&self, failed: PodSet, router: usize) -> bool {
        let stopped_at =
            failed.iter().filter_map(|key| self.outages.get(&key)).map(|outage| outage.since).max();
        let is_lost = |(key, change): (&PodKey, &PodOutage)| {
            let zone_is_gone = self.routers[router].listed.iter().all(|member| member.set != key.set);
            zone_is_gone && change.is_fault() && stopped_at.is_some_and(|time| change.since > time)
        };
        self.is_in_one_zone(failed) && self.listing_changes.iter().any(is_lost)
    }

    fn is_in_one_zone(&self, pods: PodSet) -> bool {
        self.setup.has_zones && self.setup.sets().any(|zone| pods.iter().all(|key| key.set == zone))
    }

    pub(super) fn check_hidden_sample(&mut self, holders: PodSet, written: Time) {
        // A sample whose other copies are on broken pods cannot outlast the next planned stop.
        let is_broken = |key| {
            self.outages
                .get(&key)
                .is_some_and(|outage| outage.is_fault() || self.now.since(outage.since) > GRACE)
                || self.is_past_the_guard(key)
                || self.receivers.get(&key).is_some_and(|pod| !matches!(pod.template, PodTemplate::Good(_)))
        };
        let sound: PodSet = holders.iter().filter(|&key| !is_broken(key)).collect();
        // Nor can one that a ring which lacked a zone put twice into one zone outlast that zone's turn.
        let is_excused = sound.len() <= 1 || self.is_in_one_zone(sound);
        if !is_excused && self.is_controllers_doing(holders, holders.len() - 1) {
            let what = format!(
                "no query finds a sample from {} ago, which is on {holders}",
                span(self.now.since(written))
            );
            self.violate(Check::EverySampleReadable, what);
        }
    }

    /// Of a pod that starts in another folder than its samples are in.
    pub(super) fn check_moved_data(&mut self, key: PodKey) {
        let is_accepted = self.api.sets[key.set].as_ref().is_some_and(|set| set.accepts_storage);
        if !is_accepted && self.outages.get(&key).is_some_and(|outage| !outage.is_fault()) {
            self.violate(
                Check::EverySampleReadable,
                format!("{key} was let go, and comes back without its samples"),
            );
        }
    }

    /// It restates what makes Thanos exit or hang, and shares no code with the rules.
    pub(super) fn check_file(&mut self, file: &Hashrings) {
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
                self.violate(Check::EveryFileIsSound, format!("Thanos cannot load ring {:?}", ring.name));
            }
        }
    }

    pub(super) fn check_candidates(&mut self) {
        let total: u32 = self.api.sets.iter().flatten().map(|set| set.replicas).sum();
        if total > 10_000 {
            self.violate(
                Check::NoScalePastTheLimit,
                format!("the controller has scaled to {total} pods, past its own limit"),
            );
        }
    }

    /// The manual allows 12 changes an hour, and 12 more at the start.
    pub(super) fn check_flapping(&mut self, key: PodKey, changes: u64, since: Time) {
        let time = self.now.since(since);
        if changes > 12 + time.as_secs() / 300 {
            self.violate(
                Check::EveryFileIsSound,
                format!("{key} has changed the ring {changes} times in {}", span(time)),
            );
        }
    }

    /// What is not yet as the operator has asked.
    pub(super) fn unfinished(&self) -> Option<String> {
        if let Some(drain) = self.node_drains.first() {
            return Some(format!("a node drain waits for {}", drain.pods[0].0));
        }
        let mut members = Vec::new();
        for (index, set) in self.api.sets.iter().enumerate() {
            let Some(set) = set else { continue };
            let wanted = self.wanted_replicas(set);
            let pods = self.receivers.iter().filter(|(key, _)| key.set == index);
            if set.replicas != wanted || pods.clone().count() != wanted as usize {
                return Some(format!(
                    "{} has {} replicas, and is to have {wanted}",
                    SET_NAMES[index], set.replicas
                ));
            }
            for (&key, pod) in pods {
                if pod.template != set.template || self.outages.contains_key(&key) {
                    return Some(format!("{key} is {:?} on {:?}", pod.phase, pod.template));
                }
                if set.drain_annotation != key.ordinal.to_string() {
                    members.push(key);
                }
            }
        }
        let members: PodSet = members.into_iter().collect();
        if let Some(router) = self.routers.iter().find(|router| router.listed != members) {
            return Some(format!("a router lists {}, and not {members}", router.listed));
        }
        let shut = self.api.budgets.values().find(|budget| !budget.allows_eviction)?;
        Some(format!("a budget stays shut: {}", shut.ours()?.reason))
    }

    fn wanted_replicas(&self, set: &SetManifest) -> u32 {
        match (set.replicas_annotation.as_deref(), &self.api.sets[0]) {
            (Some("a"), Some(leader)) => self.wanted_replicas(leader),
            (annotation, _) => annotation.and_then(|text| text.parse().ok()).unwrap_or(set.replicas),
        }
    }

    /// `is_mended` says that the operator has taken back every slip and bad template.
    pub(super) fn check_operations_end(&mut self, is_mended: bool) {
        let Some(unfinished) = self.unfinished() else { return };
        let has_cause = !is_mended || self.volumes.values().any(|volume| volume.head == Head::OneTimestamp);
        let status = &self.controller.status;
        let asks_for_operator =
            status.rule_warnings.iter().any(|warning| warning.kind().severity() != Severity::Note)
                || !status.problems.is_empty()
                || status.disruptions.iter().any(|report| report.rollout_held || report.shut_since.is_some())
                || status.rings.iter().flat_map(|ring| &ring.pods).any(|pod| pod.state != PodState::Member);
        let is_paused = self.api.sets.iter().flatten().any(|set| set.is_paused);
        if !(has_cause && (asks_for_operator || is_paused)) {
            self.violate(Check::EveryOperationEnds, unfinished);
        }
    }
}
