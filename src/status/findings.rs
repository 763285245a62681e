//! What in a status is worth a log line or an Event, for as long as it lasts.

use std::{collections::BTreeSet, time::Duration};

use tracing::Level;

use super::{
    disruptions::GuardReport,
    document::{Problem, ProblemKind, Role, Status},
    forwarding::ForwardingReport,
    pod_row::{DisruptionCells, PodRows},
    rings::RingReport,
    scaling::ScaleReport,
};
use crate::{
    model::{REPLICAS_ANNOTATION, Severity, WarningKind},
    rules::{Reason, health::DisruptionCause, scaling::ForeignChange},
    words::some_of,
};

/// What passes sooner, as in the middle of an apply, is worth no Event.
const LASTING: Duration = Duration::from_secs(10);
/// Every install and every rollout waits for pods, for as long as one takes to start.
const SLOW_START: Duration = Duration::from_mins(5);
/// A default limit that is too low refuses all tenants.
const MOST_TENANTS: usize = 20;

pub struct Finding {
    /// Tells it from others, even if its words change.
    pub key: String,
    pub message: String,
    pub level: Level,
    pub urgency: Urgency,
    /// For how long it must last to be logged.
    pub log_after: Duration,
    /// The reason of its Event, and for how long it must last to get one.
    pub event: Option<(&'static str, Duration)>,
    /// What to log when it is over. One that has this is also logged again while it lasts.
    pub recovery: Option<&'static str>,
}

/// What it means for the person on call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// There is nothing to do. Its Event is Normal.
    None,
    /// It ends when some pods have started, and needs a person only if they do not.
    AwaitsPods,
    /// A setting that may well be meant.
    Note,
    NeedsOperator,
    /// The controller cannot do a part of its job.
    Problem,
    WritesFail,
}

impl Finding {
    pub fn new(level: Level, message: String) -> Self {
        let urgency = match level {
            Level::ERROR => Urgency::Problem,
            Level::WARN => Urgency::NeedsOperator,
            _ => Urgency::None,
        };
        let key = message.clone();
        Self { key, message, level, urgency, log_after: Duration::ZERO, event: None, recovery: None }
    }

    pub fn warning_with_event(reason: &'static str, message: String) -> Self {
        Self { event: Some((reason, Duration::ZERO)), ..Self::new(Level::WARN, message) }
    }

    pub fn all(status: &Status) -> Vec<Self> {
        let mut findings: Vec<_> = status.problems.iter().map(problem).collect();
        let is_starting =
            |ring: &RingReport| status.pods.memberships(&ring.name).any(|(_, pod)| pod.is_starting());
        let pods_are_starting = status.rings.iter().any(is_starting);
        findings.extend(status.warnings.iter().map(|text| warning(text, pods_are_starting)));
        if status.role != Role::Standby {
            let pods = &status.pods;
            for ring in &status.rings {
                findings.extend(holds(ring, pods, pods_are_starting));
                findings.extend(too_slow_pods(ring, pods));
            }
            for report in &status.disruptions {
                findings.extend(
                    pods.disrupted_by(&report.ring, DisruptionCause::Unreachable).map(unreachable_pod),
                );
                findings.extend(
                    pods.disrupted_by(&report.ring, DisruptionCause::RefusesTenant).map(refusing_pod),
                );
                findings.extend(
                    pods.disrupted_by(&report.ring, DisruptionCause::LostSamples).filter_map(lost_samples),
                );
                findings.extend(advice(report));
            }
            findings.extend(failing_routers(&status.forwarding));
            let refused = status.forwarding.refused_tenants.iter().take(MOST_TENANTS);
            findings.extend(refused.map(|tenant| Self {
                urgency: Urgency::WritesFail,
                ..Self::warning_with_event("TenantOverLimit", tenant.to_string())
            }));
            findings.extend(status.scaling.iter().flat_map(|report| scaling(report, pods)));
        }
        findings
    }
}

fn problem(Problem { kind, message, .. }: &Problem) -> Finding {
    let finding = Finding { recovery: Some(kind.recovery()), ..Finding::new(Level::ERROR, message.clone()) };
    // Each new mistake in the base is news, while a fault's wording may change with every retry.
    match kind {
        ProblemKind::BaseUnusable => Finding { event: Some(("BaseRefused", Duration::ZERO)), ..finding },
        _ => Finding { key: kind.to_string(), ..finding },
    }
}

fn warning(text: &str, pods_are_starting: bool) -> Finding {
    let (urgency, event_after) = match WarningKind::named_in(text) {
        Some(WarningKind::Settling | WarningKind::EphemeralRollout) => (Urgency::None, None),
        Some(WarningKind::Placeholder | WarningKind::Held | WarningKind::EditWaits) if pods_are_starting => {
            (Urgency::AwaitsPods, Some(SLOW_START))
        }
        Some(WarningKind::LostNode | WarningKind::ClaimOnLostNode | WarningKind::KeepsRestarting) => {
            (Urgency::NeedsOperator, Some(LASTING))
        }
        Some(kind) if kind.severity() == Severity::Note => (Urgency::Note, Some(LASTING)),
        _ => (Urgency::NeedsOperator, Some(LASTING)),
    };
    let event = event_after.map(|delay| ("CheckSettings", delay));
    Finding { urgency, event, ..Finding::new(Level::WARN, text.into()) }
}

fn holds(ring: &RingReport, rows: &PodRows, pods_are_starting: bool) -> impl Iterator<Item = Finding> {
    let mut reasons: BTreeSet<_> = rows
        .memberships(&ring.name)
        .map(|(_, pod)| pod.reason)
        .filter(|reason| Reason::HOLDS.contains(reason))
        .collect();
    if ring.blocked.is_some() {
        reasons.insert(Reason::Unusable);
    }
    reasons.into_iter().map(move |reason| {
        let held = rows.memberships(&ring.name).filter(|(_, pod)| pod.reason == reason);
        let pods = some_of(held.clone().map(|(name, _)| name));
        let message = match &ring.blocked {
            Some(blocked) if reason == Reason::Unusable && pods.is_empty() => format!("still so: {blocked}"),
            _ => format!("ring {:?} holds {pods} ({reason}): {}", ring.name, reason.in_words()),
        };
        let (urgency, delay) = match reason {
            // A long replay is no fault.
            Reason::Replacement if !held.clone().any(|(_, pod)| pod.is_failing) => {
                (Urgency::None, SLOW_START)
            }
            Reason::Replacement => (Urgency::AwaitsPods, SLOW_START),
            Reason::Unusable if pods_are_starting => (Urgency::AwaitsPods, SLOW_START),
            // The warning or the problem behind it has the remedy.
            _ => (Urgency::Note, LASTING),
        };
        Finding {
            key: format!("{reason} in {:?}, {urgency:?}", ring.name),
            urgency,
            log_after: delay,
            event: Some(("RingHeld", delay)),
            ..Finding::new(Level::WARN, message)
        }
    })
}

fn unreachable_pod((name, disruption): (&str, &DisruptionCells)) -> Finding {
    let message = format!(
        "{name} is Ready but unreachable: {}; if its template is new, revert that, and else look at its volume, its node and its network",
        disruption.waits_because
    );
    Finding { key: format!("unreachable {name}"), ..Finding::warning_with_event("PodUnreachable", message) }
}

fn too_slow_pods(ring: &RingReport, rows: &PodRows) -> impl Iterator<Item = Finding> {
    let pods = rows.memberships(&ring.name).filter(|(_, pod)| pod.reason == Reason::TooSlow);
    pods.map(|(name, pod)| Finding::warning_with_event("PodTooSlow", format!("{name} {}", pod.explanation)))
}

/// It must last, because a pod that stalls the routers mostly leaves at once.
fn advice(report: &GuardReport) -> Option<Finding> {
    Some(Finding {
        key: format!("advice on {:?}", report.ring),
        log_after: LASTING,
        event: Some(("PodUnreachable", LASTING)),
        ..Finding::new(Level::WARN, report.advice.clone()?)
    })
}

fn refusing_pod((name, disruption): (&str, &DisruptionCells)) -> Finding {
    let message = format!("no other zone may stop for now, because of {name}: {}", disruption.waits_because);
    Finding::warning_with_event("TenantRefused", message)
}

fn lost_samples((name, disruption): (&str, &DisruptionCells)) -> Option<Finding> {
    let message = format!(
        "no other zone may stop until {}, because of {name}: {}",
        disruption.until?, disruption.waits_because
    );
    Some(Finding { urgency: Urgency::None, ..Finding::warning_with_event("SamplesLost", message) })
}

fn failing_routers(report: &ForwardingReport) -> impl Iterator<Item = Finding> {
    let failures = [("forwards", report.forwards_failure()), ("writes", report.writes_failure())];
    failures.into_iter().filter_map(|(what, message)| {
        Some(Finding {
            key: format!("failing {what}"),
            urgency: Urgency::WritesFail,
            event: Some(("RouterFailing", LASTING)),
            ..Finding::new(Level::WARN, message?)
        })
    })
}

fn scaling<'a>(report: &'a ScaleReport, rows: &'a PodRows) -> impl Iterator<Item = Finding> {
    let steps = rows
        .retiring(report)
        .map(|(name, pod)| Finding::new(Level::INFO, format!("{name} is retiring, and now {}", pod.step)));
    steps.chain(report.foreign_change.map(|ForeignChange { at, from, to }| {
        let set = &report.set;
        let outcome = if report.stopped { "is not undone again" } else { "is undone" };
        let message = format!(
            "someone else scaled StatefulSet {set} from {from} to {to}, which {outcome}; with {REPLICAS_ANNOTATION} \
             it must have no `replicas` in its manifest, and no autoscaler"
        );
        let finding = Finding::warning_with_event("ScaledByOthers", message);
        // It stays in the report after the manifest has been mended.
        Finding { key: format!("{at:?} {set}"), urgency: Urgency::Note, ..finding }
    }))
}
