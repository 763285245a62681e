//! Everything that one pass knows. `/status` is this as JSON, and `/metrics` and `/readyz` derive from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    k8s::{ApiError, Permission, Verb, how_to_grant},
    model::{Mode, Policy, ReaderGroup, Warning},
    rules::{
        Decisions,
        guard::{GuardReport, LoadReport, Quorum, ScaleReport},
        health::ForwardingReport,
        membership::{ChangeReason, RingChange, RingReport, SetReport},
    },
    thanos::{Digests, RouterFlags},
    time::Time,
};

#[derive(Debug, Default, Serialize, Deserialize)]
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
    pub rings: Vec<RingReport>,
    #[serde(skip)]
    pub statefulsets: Vec<SetReport>,
    /// The base has other rings, or other tenants for them, than the published file.
    #[serde(skip)]
    pub has_unpublished_edit: bool,
    pub readers: Vec<ReaderGroup>,
    /// Only the `status` command asks them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reader_pods: Vec<ReaderPod>,
    /// Empty without `--manage-disruptions`.
    pub disruptions: Vec<GuardReport>,
    /// The StatefulSets that have the replicas annotation.
    pub scaling: Vec<ScaleReport>,
    /// These two are empty unless this process scrapes the pods.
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
pub struct ReaderPod {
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

    pub fn add_decisions(&mut self, Decisions { membership, guard }: Decisions) {
        self.rings = membership.reports;
        self.statefulsets = membership.set_reports;
        self.has_unpublished_edit = membership.has_unpublished_edit;
        self.readers = membership.reader_groups;
        self.rule_warnings = membership.warnings;
        if let Some(guard) = guard {
            for report in guard.reports.iter().filter(|report| report.quorum == Some(Quorum::Lost)) {
                for ring in self.rings.iter_mut().filter(|ring| ring.name == report.ring) {
                    ring.quorum = Some(false);
                }
            }
            self.disruptions = guard.reports;
            self.scaling = guard.scale_reports;
            self.load = guard.load_reports;
            self.forwarding = guard.forwarding;
            self.rule_warnings.extend(guard.warnings);
        }
        self.warnings.extend(self.rule_warnings.iter().map(Warning::in_full));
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
