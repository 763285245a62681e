//! Everything that one pass knows. `/status` is this as JSON, and `/metrics` and `/readyz` derive from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    disruptions::GuardReport,
    forwarding::ForwardingReport,
    load::LoadReport,
    pod_row::PodRows,
    rings::{RingReport, SetReport, ring_reports, set_reports},
    scaling::{ScaleReport, scaling_warnings},
    warnings::membership_warnings,
};
use crate::{
    model::{ApiError, Mode, Permission, Policy, RouterGroup, Verb, Warning, how_to_grant},
    rules::{
        ChangeReason, GuardDecision, MembershipGrounds,
        health::{DisruptionCause, Quorum},
        membership::RingChange,
    },
    thanos::{Digests, RouterFlags},
    time::Time,
};

/// `json` adds the pods to what is derived here.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Status {
    pub version: String,
    /// When the pass was made.
    pub time: Time,
    pub role: Role,
    pub mode: Mode,
    pub manages_disruptions: bool,
    #[serde(rename = "starting")]
    pub is_starting: bool,
    /// If set, what follows is as it was last seen at that time.
    pub stale_since: Option<Time>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// Those of them that the rules gave.
    #[serde(skip)]
    pub rule_warnings: Vec<Warning>,
    pub missing_permissions: BTreeSet<Permission>,
    /// Of the bytes in the generated ConfigMap.
    #[serde(rename = "config_hash")]
    pub published: Option<Digests>,
    /// Why those bytes are no file that Thanos could load.
    #[serde(skip)]
    pub file_error: Option<String>,
    #[serde(skip_serializing)]
    pub rings: Vec<RingReport>,
    #[serde(skip)]
    pub pods: PodRows,
    #[serde(skip)]
    pub statefulsets: Vec<SetReport>,
    /// The base has other rings, or other tenants for them, than the published file.
    #[serde(skip)]
    pub has_unpublished_edit: bool,
    #[serde(rename = "readers")]
    pub routers: Vec<RouterGroup>,
    /// Only the `status` command asks them.
    #[serde(rename = "reader_pods", default, skip_serializing_if = "Vec::is_empty")]
    pub router_pods: Vec<RouterPod>,
    /// Empty without `--manage-disruptions`.
    #[serde(skip_serializing)]
    pub disruptions: Vec<GuardReport>,
    /// The StatefulSets that have the replicas annotation.
    #[serde(skip_serializing)]
    pub scaling: Vec<ScaleReport>,
    /// These two are empty unless this process scrapes the pods.
    #[serde(skip_serializing)]
    pub load: Vec<LoadReport>,
    pub forwarding: ForwardingReport,
    #[serde(skip)]
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Leader,
    #[default]
    Standby,
    DryRun,
    /// The `status` command, reading the cluster by itself.
    Observer,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RouterPod {
    pub pod: String,
    #[serde(flatten)]
    pub flags: RouterFlags,
    #[serde(flatten)]
    pub loaded: LoadedFile,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "file", content = "error", rename_all = "snake_case")]
pub enum LoadedFile {
    Published,
    Other,
    /// Why it could not be asked.
    Unknown(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Problem {
    #[serde(rename = "problem")]
    pub kind: ProblemKind,
    pub since: Time,
    /// Whether it keeps the controller from doing its job.
    #[serde(rename = "fatal")]
    pub is_fatal: bool,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProblemKind {
    StatefulsetsStale,
    PodsStale,
    BaseStale,
    GeneratedStale,
    BaseUnusable,
    WriteFailing,
    LeaseFailing,
    AnnotationFailing,
    BudgetFailing,
    EvictionFailing,
    ScaleFailing,
}

/// Totals since the process started.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub passes: u64,
    pub passes_with_fetch_error: u64,
    pub passes_with_decode_error: u64,
    pub passes_with_poll_error: u64,
    pub writes: u64,
    pub failed_writes: BTreeMap<Verb, u64>,
    pub repairs: u64,
    pub evictions: BTreeMap<String, u64>,
    pub last_write: Option<Time>,
    pub ring_changes: BTreeMap<String, BTreeMap<ChangeReason, u64>>,
}

impl ProblemKind {
    fn is_staleness(self) -> bool {
        matches!(self, Self::StatefulsetsStale | Self::PodsStale | Self::BaseStale | Self::GeneratedStale)
    }

    /// What to log when it is over.
    pub fn recovery(self) -> &'static str {
        match self {
            Self::StatefulsetsStale => "the StatefulSets can be seen again",
            Self::PodsStale => "the pods can be seen again",
            Self::BaseStale => "the base ConfigMap can be seen again",
            Self::GeneratedStale => "the generated ConfigMap can be seen again",
            Self::BaseUnusable => "that mistake in the base is gone",
            Self::WriteFailing => "no write of the generated ConfigMap is failing any more",
            Self::LeaseFailing => "the Lease can be reached again",
            Self::AnnotationFailing => "pods can be annotated again",
            Self::BudgetFailing => "PodDisruptionBudgets can be read and written again",
            Self::EvictionFailing => "no eviction is failing any more",
            Self::ScaleFailing => "no write of spec.replicas is failing any more",
        }
    }
}

impl Status {
    pub fn new(role: Role, policy: &Policy, time: Time) -> Self {
        let &Policy { mode, manages_disruptions, .. } = policy;
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            time,
            role,
            mode,
            manages_disruptions,
            ..Self::default()
        }
    }

    /// The rings are shown as they are published, so that a failing write hides nothing.
    pub fn add_decisions(&mut self, grounds: &MembershipGrounds, guard: Option<&GuardDecision>) {
        self.rings = ring_reports(grounds, &mut self.pods);
        self.statefulsets = set_reports(grounds.cluster);
        self.has_unpublished_edit = !grounds.cluster.unedited_rings.is_empty();
        self.routers = grounds.router_groups.to_vec();
        self.rule_warnings = membership_warnings(grounds);
        if let Some(decision) = guard {
            self.add_disruptions(decision);
            self.add_scaling(decision);
            let of_sizes = decision.sizes.iter().filter_map(|sizing| sizing.warning.clone());
            let of_sets = decision.sets.iter().flat_map(scaling_warnings);
            self.rule_warnings
                .extend(Warning::bounded(decision.warnings.iter().cloned().chain(of_sizes).chain(of_sets)));
        }
        self.warnings.extend(self.rule_warnings.iter().map(Warning::in_full));
    }

    fn add_disruptions(&mut self, decision: &GuardDecision) {
        self.forwarding.failures = decision.router_failures.clone();
        self.forwarding.refused_tenants.clone_from(&decision.refused_tenants);
        for group in &decision.groups {
            for (ring, &quorum) in &group.rings {
                self.disruptions.push(GuardReport::new(ring, group, decision));
                for (pod, disruption) in &group.budget.disrupted {
                    self.pods.row(ring, pod).disruption = Some(disruption.into());
                    if disruption.cause == DisruptionCause::Unreachable {
                        self.forwarding.sick_member.get_or_insert_with(|| pod.clone());
                    }
                }
                if quorum == Some(Quorum::Lost) {
                    self.rings
                        .iter_mut()
                        .filter(|report| report.name == *ring)
                        .for_each(|report| report.quorum = Some(false));
                }
            }
        }
    }

    fn add_scaling(&mut self, decision: &GuardDecision) {
        for scaling in &decision.sets {
            self.scaling.push(ScaleReport::new(scaling));
            for (pod, progress) in &scaling.retiring {
                self.pods.row(&scaling.ring, pod).retirement = Some(progress.into());
            }
        }
        for sizing in &decision.sizes {
            self.load.push(LoadReport::new(sizing, self.time));
            for (pod, load) in &sizing.members {
                self.pods.row(&sizing.ring, pod).load = Some(*load);
            }
        }
    }

    pub fn add_error(&mut self, kind: ProblemKind, error: Option<&ApiError>) {
        let Some(error) = error else { return };
        if kind.is_staleness() {
            self.stale_since = Some(self.stale_since.map_or(error.since, |since| since.min(error.since)));
        }
        self.missing_permissions.extend(&error.denied);
        let is_fatal = !matches!(
            kind,
            ProblemKind::AnnotationFailing
                | ProblemKind::BudgetFailing
                | ProblemKind::EvictionFailing
                | ProblemKind::ScaleFailing
        );
        self.problems.push(Problem { kind, since: error.since, is_fatal, message: error.to_string() });
    }

    /// Notes something that works less well for lack of the `missing` permissions.
    pub fn add_limitation(&mut self, what: &str, missing: &BTreeSet<Permission>) {
        self.warnings.push(format!("{what}; {}", how_to_grant(missing)));
        self.missing_permissions.extend(missing);
    }

    pub fn problem(&self, kind: ProblemKind) -> Option<&Problem> {
        self.problems.iter().find(|problem| problem.kind == kind)
    }

    pub fn is_ready(&self) -> bool {
        !self.is_starting && self.problems.iter().all(|problem| !problem.is_fatal)
    }

    /// The body of `/readyz`.
    pub fn readiness_in_words(&self) -> String {
        let verdict = match (self.is_ready(), self.is_starting) {
            (true, _) => "ready",
            (false, true) => "not ready: still reading the cluster",
            (false, false) => "not ready",
        };
        let problems =
            self.problems.iter().map(|problem| format!("since {}: {}", problem.since, problem.message));
        let missing =
            self.missing_permissions.iter().map(|permission| format!("the Role lacks: {permission}"));
        [verdict.to_owned()].into_iter().chain(problems).chain(missing).map(|line| line + "\n").collect()
    }
}

impl Totals {
    /// Errors count once a pass, so that their ratio to passes stays between 0 and 1.
    pub fn count_pass(&mut self, status: &Status) {
        let has = |kinds: &[ProblemKind]| u64::from(kinds.iter().any(|&kind| status.problem(kind).is_some()));
        self.passes += 1;
        self.passes_with_fetch_error +=
            has(&[ProblemKind::StatefulsetsStale, ProblemKind::BaseStale, ProblemKind::GeneratedStale]);
        self.passes_with_decode_error += has(&[ProblemKind::BaseUnusable]);
        self.passes_with_poll_error += has(&[ProblemKind::PodsStale]);
        if status.role == Role::Leader && status.published.is_some() {
            // A file that needed no write counts as loaded when it is taken over.
            self.last_write.get_or_insert(status.time);
        }
        if self.ring_changes.len() > status.rings.len() {
            let rings: BTreeSet<_> = status.rings.iter().map(|ring| &ring.name).collect();
            self.ring_changes.retain(|ring, _| rings.contains(ring));
        }
    }

    pub fn count_change(&mut self, change: &RingChange) {
        let counts = self.ring_changes.entry(change.ring.clone()).or_default();
        change.reasons().into_iter().for_each(|reason| *counts.entry(reason).or_default() += 1);
    }
}
