//! What "done" means to `wait`: a status in which nothing is outstanding.

use std::{collections::BTreeMap, time::Duration};

use Outstanding::{NeedsOperator, Other};

use crate::{
    core::Target,
    model::{Condition, PodId, REPLICAS_ANNOTATION, RolloutProgress, Warning},
    rules::{Delay, health::DisruptionCause},
    status::{
        DisruptionCells, MembershipCells, PodState, ProblemKind, RetirementCells, RingReport, SetReport,
        Status,
    },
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

/// One thing that is not done.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Outstanding {
    #[error("the rollout of StatefulSet {set}: {progress}")]
    Rollout { set: String, progress: RolloutProgress },
    #[error("{pod} is Ready, and passes {delay} at {until}")]
    JustReady { pod: String, delay: Delay, until: Time },
    #[error("{pod} is {}: {}", cells.cause, cells.waits_because)]
    Disrupted { pod: String, cells: DisruptionCells },
    #[error("{pod} is {}: {}", cells.step, cells.waits_because)]
    Retiring { pod: String, cells: RetirementCells },
    #[error("the budget of ring {ring:?} is closed: {reason}")]
    ClosedBudget { ring: String, reason: String },
    /// It should end by itself.
    #[error("{0}")]
    Other(String),
    #[error("{0}")]
    NeedsOperator(String),
}

impl Status {
    /// Nothing, once every rollout is over and the file is as it should be.
    pub fn outstanding(&self, awaited: &Awaited) -> Vec<Outstanding> {
        let sets: Vec<_> =
            self.statefulsets.iter().filter(|set| awaited.includes(set.ring.as_deref())).collect();
        if sets.is_empty() {
            let of_ring =
                awaited.ring.map(|ring| format!(" and names the ring {ring:?}")).unwrap_or_default();
            let Target { selector, policy, .. } = awaited.target;
            let namespace = &policy.addressing.namespace;
            return vec![Other(format!("no StatefulSet in {namespace} has the label {selector}{of_ring}"))];
        }
        let rings = || {
            self.rings.iter().filter(|ring| !ring.rollouts.is_empty() && awaited.includes(Some(&ring.name)))
        };
        let mut outstanding = Vec::new();
        for (set, rollout) in rings().flat_map(|ring| &ring.rollouts) {
            if *rollout != RolloutProgress::Done {
                outstanding.push(Outstanding::Rollout { set: set.clone(), progress: *rollout });
            }
        }
        outstanding.extend(sets.iter().filter_map(|set| unscaled(set)));
        for warning in &self.rule_warnings {
            if matches!(warning, Warning::StorageChange { set, .. } if sets.iter().any(|awaited| awaited.name == *set))
            {
                outstanding.push(NeedsOperator(warning.in_full()));
            }
        }

        let generated = &awaited.target.generated.name;
        if let Some(error) = &self.file_error {
            outstanding.push(Other(format!("the ConfigMap {generated} cannot be used: {error}")));
        } else if self.published.is_none() {
            outstanding.push(Other(format!("the ConfigMap {generated} does not exist")));
        } else {
            outstanding.extend(self.unpublished_base(awaited));
            for ring in sets.iter().filter(|set| !set.has_published_ring).flat_map(|set| &set.ring) {
                outstanding.push(Other(format!("ring {ring:?} is not in the ConfigMap {generated}")));
            }
            for ring in rings().filter(|ring| !ring.waiting) {
                outstanding.extend(self.youngest_pod(ring, awaited));
                outstanding.extend(self.mismatches(ring, awaited));
            }
        }
        if let Some(leader) = awaited.leader {
            outstanding.extend(leader.unfinished_by_guard(awaited));
            // These only explain the others. What is held may be no concern of `wait`, as a drained pod is.
            if !outstanding.is_empty() {
                outstanding.extend(leader.holds(awaited).into_iter().map(NeedsOperator));
            }
        }
        outstanding.dedup_by_key(|item| item.to_string());
        outstanding
    }

    fn unpublished_base(&self, awaited: &Awaited) -> Option<Outstanding> {
        let name = &awaited.target.base.as_ref()?.name;
        if let Some(problem) = self.problem(ProblemKind::BaseUnusable) {
            return Some(NeedsOperator(problem.message.clone()));
        }
        let has_old_settings =
            self.rings.iter().any(|ring| ring.has_old_settings && awaited.includes(Some(&ring.name)));
        (self.has_unpublished_edit || has_old_settings).then(|| {
            Other(format!("an edit of the base ConfigMap {name} is not published yet; `status` says why"))
        })
    }

    /// Ready is not yet available, and not yet reached by routers.
    fn youngest_pod(&self, ring: &RingReport, awaited: &Awaited) -> Option<Outstanding> {
        let reconnect_delay = if awaited.leader_decides(&ring.name) {
            Duration::ZERO
        } else {
            awaited.target.policy.reconnect_delay
        };
        let min_ready: BTreeMap<_, _> =
            self.statefulsets.iter().map(|set| (set.name.as_str(), set.min_ready)).collect();
        let still_young = |(name, pod): (&str, &MembershipCells)| {
            let min_ready = *min_ready.get(PodId::named(name)?.set)?;
            let (delay, setting) = (min_ready, Delay::MinReady).max((reconnect_delay, Delay::Reconnect));
            // Transition times are cut down to whole seconds.
            let until = pod.ready_changed? + delay + Duration::from_secs(1);
            (!delay.is_zero() && until > self.time).then(|| (until, name.to_owned(), setting))
        };
        let available = self
            .pods
            .memberships(&ring.name)
            .filter(|(_, pod)| pod.is_wanted && pod.pod == Condition::Available);
        let (until, pod, delay) = available.filter_map(still_young).max()?;
        Some(Outstanding::JustReady { pod, delay, until })
    }

    fn mismatches(&self, ring: &RingReport, awaited: &Awaited) -> Vec<Outstanding> {
        let name = Excerpt::new(&ring.name);
        let hides_pods = |warning: &&Warning| match warning {
            Warning::TooManyCandidates { ring, .. }
            | Warning::AddressHeld { ring, .. }
            | Warning::AwaitsBase { ring } => *ring == name,
            _ => false,
        };
        if let Some(warning) = self.rule_warnings.iter().find(hides_pods) {
            return vec![Other(warning.in_full())];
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
        mismatches.into_iter().map(Other).collect()
    }
}

impl Outstanding {
    pub fn needs_operator(&self) -> bool {
        match self {
            Self::NeedsOperator(_) => true,
            Self::Disrupted { cells, .. } => cells.cause == DisruptionCause::Unreachable,
            Self::Retiring { cells, .. } => cells.held,
            _ => false,
        }
    }
}

impl Awaited<'_> {
    pub fn includes(&self, ring: Option<&str>) -> bool {
        self.ring.is_none() || ring == self.ring
    }

    /// Whether the leader, and not the clock, says when this ring's pods have reconnected.
    fn leader_decides(&self, ring: &str) -> bool {
        self.trusts_leader
            && self.leader.is_some_and(|leader| leader.disruptions.iter().any(|report| report.ring == ring))
    }
}

fn unscaled(SetReport { name, replicas, wanted, .. }: &SetReport) -> Option<Outstanding> {
    match wanted.as_ref()? {
        Ok(wanted) if wanted == replicas => None,
        Ok(wanted) => {
            Some(Other(format!("StatefulSet {name} has {replicas} replicas, and is to have {wanted}")))
        }
        Err(why) => {
            Some(NeedsOperator(format!("StatefulSet {name} has a mistake in {REPLICAS_ANNOTATION}: {why}")))
        }
    }
}
