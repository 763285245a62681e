//! Turns what has happened, and what has changed in the status, into log lines and Events. Silent at rest.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use serde::Serialize;
use tracing::Level;

use super::{
    document::{Role, Status},
    findings::{Finding, Urgency},
};
use crate::{
    model::{BudgetWrite, Policy},
    rules::{
        ScaleWrite,
        guard::{Eviction, Purpose},
        membership::RingChange,
        scaling::Resize,
    },
    time::{Clock, Time},
};

/// No finding is logged more often than this, even if it comes and goes.
const QUIET_TIME: Duration = Duration::from_mins(1);
/// The settings that the Go controller passed on to Thanos.
const KNOWN_TO_GO: [&str; 4] = ["tenants", "tenant_matcher_type", "algorithm", "external_labels"];

#[derive(Clone, Copy, Serialize)]
pub enum EventType {
    Normal,
    Warning,
}

pub enum Notice {
    Log(Level, String),
    /// With its reason.
    Event(EventType, &'static str, String),
}

impl Notice {
    /// If it is a log line.
    pub fn log(&self) {
        match self {
            Self::Log(Level::ERROR, message) => tracing::error!("{message}"),
            Self::Log(Level::WARN, message) => tracing::warn!("{message}"),
            Self::Log(_, message) => tracing::info!("{message}"),
            Self::Event(..) => {}
        }
    }
}

#[derive(Default)]
pub struct Notifier {
    pending: Vec<Notice>,
    /// Findings that last only for the present step.
    passing: Vec<Finding>,
    known: BTreeMap<String, KnownFinding>,
    role: Role,
}

#[derive(Default)]
struct KnownFinding {
    /// `None` once it is over.
    since: Option<Time>,
    logged_at: Option<Time>,
    /// The log's last word on it is that it lasts.
    is_logged: bool,
    has_event: bool,
    recovery: Option<&'static str>,
}

impl Notifier {
    pub fn ring_changed(&mut self, change: &RingChange, prefix: &str) {
        self.announce("RingChanged", format!("{prefix}{change}"));
    }

    pub fn rings_reordered(&mut self) {
        self.announce("RingChanged", "the rings are in a new order".into());
    }

    pub fn took_over_from_go_controller(&mut self, change: &RingChange) {
        for setting in change.new_settings.iter().filter(|setting| !KNOWN_TO_GO.contains(&setting.as_str())) {
            let message = format!(
                "ring {:?} now passes {setting:?} on to Thanos, which the Go controller dropped; remove it from the base \
                 if that is not wanted",
                change.ring
            );
            self.pending.push(Notice::Log(Level::WARN, message));
        }
    }

    /// It is a finding, because a rival writer can force a repair every second.
    pub fn repaired(&mut self, damage: &str) {
        let message = format!(
            "repaired the generated ConfigMap, which was {damage}; edit the base instead, and let nothing else write it"
        );
        self.passing.push(Finding::warning_with_event("Repaired", message));
    }

    pub fn budget_written(&mut self, write: &BudgetWrite, policy: &Policy) {
        let message = match write {
            BudgetWrite::Create(budget) | BudgetWrite::Patch { budget, .. } => {
                format!("PodDisruptionBudget {}: {}", budget.name, budget.reason)
            }
            BudgetWrite::Delete { name, .. } if !policy.manages_disruptions => {
                format!("deleted the PodDisruptionBudget {name}, as --manage-disruptions is off")
            }
            BudgetWrite::Delete { name, .. } => format!("deleted the PodDisruptionBudget {name}"),
        };
        self.pending.push(Notice::Log(Level::INFO, message));
    }

    pub fn evicted(&mut self, Eviction { ring, pod, purpose, .. }: &Eviction) {
        let purpose = match purpose {
            Purpose::Update => "give it its StatefulSet's new template",
            Purpose::Flush => "flush its samples before it retires",
        };
        self.announce("PodEvicted", format!("evicted {pod} of ring {ring:?}, to {purpose}"));
    }

    pub fn resized(&mut self, resize: &Resize, prefix: &str) {
        self.announce("Resized", format!("{prefix}{resize}"));
    }

    pub fn scaled(&mut self, ScaleWrite { set, from, to, .. }: &ScaleWrite) {
        self.announce("Scaled", format!("scaled StatefulSet {set} from {from} to {to}"));
    }

    /// Ends a step, and returns all its news.
    pub fn notices(&mut self, status: &Status, clock: &Clock) -> Vec<Notice> {
        match (std::mem::replace(&mut self.role, status.role), status.role) {
            (Role::Standby, Role::Leader) => {
                self.pending.push(Notice::Log(Level::INFO, "now in charge of the generated ConfigMap".into()))
            }
            (Role::Leader, Role::Standby) => {
                self.pending.push(Notice::Log(Level::WARN, "lost the Lease, and stands by".into()))
            }
            _ => {}
        }
        let mut findings = Finding::all(status);
        findings.append(&mut self.passing);
        self.report(&findings, clock)
    }

    /// The same for all `findings` that last now.
    pub fn report(&mut self, findings: &[Finding], clock: &Clock) -> Vec<Notice> {
        let now = clock.now();
        for finding in findings {
            let known = self.known.entry(finding.key.clone()).or_default();
            let since = *known.since.get_or_insert(now);
            let may_speak = known.logged_at.is_none_or(|time| now.since(time) >= QUIET_TIME);
            let is_news = !known.is_logged || finding.recovery.is_some();
            if may_speak && is_news && clock.has_reached(since + finding.log_after) {
                self.pending.push(Notice::Log(finding.level, finding.message.clone()));
                known.logged_at = Some(now);
                known.is_logged = true;
                known.recovery = finding.recovery;
            }
            if self.role == Role::Standby {
                known.has_event = false;
            } else if let Some((reason, delay)) = finding.event
                && known.is_logged
                && !known.has_event
                && clock.has_reached(since + delay)
            {
                let kind =
                    if finding.urgency == Urgency::None { EventType::Normal } else { EventType::Warning };
                self.pending.push(Notice::Event(kind, reason, finding.message.clone()));
                known.has_event = true;
            }
        }

        let lasting: HashSet<_> = findings.iter().map(|finding| &finding.key).collect();
        self.known.retain(|key, known| {
            if lasting.contains(key) {
                return true;
            }
            if let Some(recovery) = known.recovery {
                self.pending.push(Notice::Log(Level::INFO, recovery.into()));
            }
            *known = KnownFinding { logged_at: known.logged_at, ..KnownFinding::default() };
            known.logged_at.is_some_and(|time| now.since(time) < QUIET_TIME)
        });
        std::mem::take(&mut self.pending)
    }

    fn announce(&mut self, reason: &'static str, message: String) {
        self.pending.push(Notice::Log(Level::INFO, message.clone()));
        self.pending.push(Notice::Event(EventType::Normal, reason, message));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a leader says in ten minutes with a step every second.
    fn said(finding: impl Fn(u64) -> Option<Finding>) -> Vec<String> {
        let mut notifier = Notifier { role: Role::Leader, ..Notifier::default() };
        let clock = |second| Clock::at(Time::EPOCH + Duration::from_secs(second));
        let notices = (0..600).flat_map(|second| notifier.report(finding(second).as_slice(), &clock(second)));
        let in_words = |notice| match notice {
            Notice::Log(level, message) => format!("{level} {message}"),
            Notice::Event(_, reason, _) => format!("Event {reason}"),
        };
        notices.map(in_words).collect()
    }

    fn problem() -> Finding {
        Finding { recovery: Some("mended"), ..Finding::new(Level::ERROR, "broken".into()) }
    }

    #[test]
    fn a_warning_is_logged_once_and_gets_an_event_only_if_it_lasts() {
        let warning = || Finding {
            event: Some(("Odd", Duration::from_secs(10))),
            ..Finding::new(Level::WARN, "odd".into())
        };
        assert_eq!(said(|_| Some(warning())), ["WARN odd", "Event Odd"]);
        assert_eq!(said(|second| (second < 10).then(warning)), ["WARN odd"]);
    }

    #[test]
    fn a_problem_is_logged_once_a_minute_and_when_it_ends() {
        assert_eq!(
            said(|second| (second < 90).then(problem)),
            ["ERROR broken", "ERROR broken", "INFO mended"]
        );
    }

    #[test]
    fn a_flapping_problem_costs_two_lines_a_minute() {
        assert_eq!(said(|second| (second % 2 == 0).then(problem)).len(), 20);
    }
}
