//! What "done" means to `wait`: a status in which nothing is outstanding.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    core::Target,
    model::{BudgetState, Condition, PodId, REPLICAS_ANNOTATION, RolloutProgress, Warning},
    rules::health::DisruptionCause,
    status::{MembershipCells, PodState, ProblemKind, RingReport, SetReport, Status},
    time::Time,
    words::{Excerpt, some_of},
};

/// What to wait for, besides the status.
pub struct Awaited<'a> {
    /// `None` is all rings.
    pub ring: Option<&'a str>,
    pub target: &'a Target,
    /// The leader's word on which pods routers reach, unless there is none.
    pub leader: Option<&'a Status>,
    /// Whether that word replaces the reconnect delay.
    pub trusts_leader: bool,
    /// A command that has only its own flags need not have been told of zones.
    pub knows_zones: bool,
    /// The routers' 5xx answers count if they began after this. `None` waives them.
    pub server_errors_count_from: Option<Time>,
}

impl Status {
    /// In words. Nothing, once every rollout is over and the file is as it should be.
    pub fn outstanding(&self, awaited: &Awaited) -> Vec<String> {
        let sets: Vec<_> =
            self.statefulsets.iter().filter(|set| awaited.includes(set.ring.as_deref())).collect();
        if sets.is_empty() {
            let of_ring =
                awaited.ring.map(|ring| format!(" and names the ring {ring:?}")).unwrap_or_default();
            let Target { selector, policy, .. } = awaited.target;
            return vec![format!(
                "no StatefulSet in {} has the label {selector}{of_ring}",
                policy.addressing.namespace
            )];
        }
        let rings = || {
            self.rings.iter().filter(|ring| !ring.rollouts.is_empty() && awaited.includes(Some(&ring.name)))
        };
        let mut outstanding = Vec::new();
        for (set, rollout) in rings().flat_map(|ring| &ring.rollouts) {
            if *rollout != RolloutProgress::Done {
                outstanding.push(format!("the rollout of StatefulSet {set}: {rollout}"));
            }
        }
        outstanding.extend(sets.iter().filter_map(|set| unscaled(set)));
        for warning in &self.rule_warnings {
            if matches!(warning, Warning::StorageChange { set, .. } if sets.iter().any(|awaited| awaited.name == *set))
            {
                outstanding.push(warning.in_full());
            }
        }

        let generated = &awaited.target.generated.name;
        if let Some(error) = &self.file_error {
            outstanding.push(format!("the ConfigMap {generated} cannot be used: {error}"));
        } else if self.published.is_none() {
            outstanding.push(format!("the ConfigMap {generated} does not exist"));
        } else {
            outstanding.extend(self.unpublished_base(awaited));
            for ring in sets.iter().filter(|set| !set.has_published_ring).flat_map(|set| &set.ring) {
                outstanding.push(format!("ring {ring:?} is not in the ConfigMap {generated}"));
            }
            for ring in rings().filter(|ring| !ring.waiting) {
                outstanding.extend(self.youngest_pod(ring, awaited));
                outstanding.extend(self.mismatches(ring, awaited));
            }
        }
        outstanding
            .extend(awaited.leader.map(|leader| leader.unfinished_by_guard(awaited)).unwrap_or_default());
        outstanding.dedup();
        outstanding
    }

    fn unpublished_base(&self, awaited: &Awaited) -> Option<String> {
        let name = &awaited.target.base.as_ref()?.name;
        if let Some(problem) = self.problem(ProblemKind::BaseUnusable) {
            return Some(problem.message.clone());
        }
        let has_old_settings =
            self.rings.iter().any(|ring| ring.has_old_settings && awaited.includes(Some(&ring.name)));
        (self.has_unpublished_edit || has_old_settings)
            .then(|| format!("an edit of the base ConfigMap {name} is not published yet; `status` says why"))
    }

    /// Ready is not yet available, and not yet reached by routers.
    fn youngest_pod(&self, ring: &RingReport, awaited: &Awaited) -> Option<String> {
        let reconnect_delay = if awaited.leader_decides(&ring.name) {
            Duration::ZERO
        } else {
            awaited.target.policy.reconnect_delay
        };
        let min_ready: BTreeMap<_, _> =
            self.statefulsets.iter().map(|set| (set.name.as_str(), set.min_ready)).collect();
        let still_young = |(name, pod): (&str, &MembershipCells)| {
            let min_ready = *min_ready.get(PodId::named(name)?.set)?;
            let (delay, setting) = (min_ready, "minReadySeconds").max((reconnect_delay, "--reconnect-delay"));
            // Transition times are cut down to whole seconds.
            let until = pod.ready_changed? + delay + Duration::from_secs(1);
            (!delay.is_zero() && until > self.time).then(|| (until, name.to_owned(), setting))
        };
        let available = self
            .pods
            .memberships(&ring.name)
            .filter(|(_, pod)| pod.is_wanted && pod.pod == Condition::Available);
        let (until, pod, setting) = available.filter_map(still_young).max()?;
        Some(format!("{pod} is Ready, and passes {setting} at {until}"))
    }

    fn mismatches(&self, ring: &RingReport, awaited: &Awaited) -> Vec<String> {
        let name = Excerpt::new(&ring.name);
        let hides_pods = |warning: &&Warning| match warning {
            Warning::TooManyCandidates { ring, .. }
            | Warning::AddressHeld { ring, .. }
            | Warning::AwaitsBase { ring } => *ring == name,
            _ => false,
        };
        if let Some(warning) = self.rule_warnings.iter().find(hides_pods) {
            return vec![warning.in_full()];
        }
        let is_member = |pod: &MembershipCells| matches!(pod.state, PodState::Member | PodState::Held);
        let mut mismatches = Vec::new();
        let mut complain = |complaint: &str, test: &dyn Fn(&MembershipCells) -> bool| {
            let pods =
                some_of(self.pods.memberships(&ring.name).filter(|(_, pod)| test(pod)).map(|(name, _)| name));
            if !pods.is_empty() {
                mismatches.push(format!("ring {name:?} {complaint} {pods}"));
            }
        };
        complain("does not list", &|pod| pod.is_wanted && !is_member(pod));
        complain("still lists", &|pod| !pod.is_wanted && is_member(pod));
        complain("does not yet have the wanted zone of", &|pod| awaited.knows_zones && pod.is_misplaced);
        if self.pods.memberships(&ring.name).next().is_none() && ring.members != ring.desired {
            mismatches
                .push(format!("ring {name:?} has {} members, and is to have {}", ring.members, ring.desired));
        }
        mismatches
    }

    /// Of the leader's status.
    fn unfinished_by_guard(&self, awaited: &Awaited) -> Vec<String> {
        let mut unfinished = Vec::new();
        for report in self.disruptions.iter().filter(|report| awaited.includes(Some(&report.ring))) {
            if report.surveying {
                unfinished
                    .push("the controller has just taken over, and is asking whether writes arrive".into());
            }
            if report.state == BudgetState::Closed && awaited.trusts_leader {
                unfinished.push(format!("the budget of ring {:?} is closed: {}", report.ring, report.reason));
            }
            for (name, disruption) in self.pods.disrupted(&report.ring) {
                let counts = match disruption.cause {
                    DisruptionCause::Unreachable | DisruptionCause::RefusesTenant => true,
                    // The leader may not have seen yet that a pod is Ready again.
                    DisruptionCause::Down | DisruptionCause::Replacing | DisruptionCause::Reconnecting => {
                        awaited.trusts_leader
                    }
                    DisruptionCause::JustLeft | DisruptionCause::Retiring | DisruptionCause::LostSamples => {
                        false
                    }
                };
                if counts {
                    unfinished.push(format!("{name} is {}: {}", disruption.cause, disruption.waits_because));
                }
            }
        }
        for report in self.scaling.iter().filter(|report| awaited.includes(Some(&report.ring))) {
            let retiring = self.pods.retiring(report);
            unfinished
                .extend(retiring.map(|(name, pod)| format!("{name} is {}: {}", pod.step, pod.waits_because)));
        }
        unfinished.extend(self.failing_routers(awaited));
        unfinished
    }

    fn failing_routers(&self, awaited: &Awaited) -> Vec<String> {
        let forwarding = &self.forwarding;
        let mut failures = Vec::from_iter(forwarding.forwards_failure());
        if forwarding.failures.observing && awaited.trusts_leader {
            failures.push(
                "the routers or their file have just changed, and the controller is watching their writes"
                    .into(),
            );
        }
        if awaited
            .server_errors_count_from
            .is_some_and(|from| forwarding.failures.writes_fail_since >= Some(from))
        {
            let waiver = |failure| {
                format!("{failure}; if you have dropped a tenant on purpose, pass --allow-failed-writes")
            };
            failures.extend(forwarding.writes_failure().map(waiver));
        }
        for tenant in &forwarding.refused_tenants {
            if awaited.server_errors_count_from.is_some_and(|from| tenant.since >= from) {
                failures.push(format!("{tenant}, or pass --allow-failed-writes"));
            }
        }
        failures
    }
}

impl Awaited<'_> {
    fn includes(&self, ring: Option<&str>) -> bool {
        self.ring.is_none() || ring == self.ring
    }

    /// Whether the leader, and not the clock, says when this ring's pods have reconnected.
    fn leader_decides(&self, ring: &str) -> bool {
        self.trusts_leader
            && self.leader.is_some_and(|leader| leader.disruptions.iter().any(|report| report.ring == ring))
    }
}

fn unscaled(SetReport { name, replicas, wanted, .. }: &SetReport) -> Option<String> {
    match wanted.as_ref()? {
        Ok(wanted) if wanted == replicas => None,
        Ok(wanted) => Some(format!("StatefulSet {name} has {replicas} replicas, and is to have {wanted}")),
        Err(why) => Some(format!("StatefulSet {name} has a mistake in {REPLICAS_ANNOTATION}: {why}")),
    }
}
