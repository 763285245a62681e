//! A status as tables.

use super::{
    load::{fullest_pods, load_lines},
    router_table::router_table,
};
use crate::{
    cli::commands::terminal::{ring_name, table},
    model::{Permission, RolloutProgress, how_to_grant},
    rules::{Reason, health::Quorum},
    status::{GuardReport, RingReport, Role, Status},
    time::Time,
    words::{count, printable, some_of, span},
};

const GUARD_IS_OFF: &str =
    "The guard is off, so rollouts and node drains can fail writes. --manage-disruptions switches it on.\n";

pub fn status(status: &Status, now: Time) -> anyhow::Result<String> {
    let ends =
        |until: Option<Time>| until.map_or("-".into(), |until| format!("in {}", span(until.since(now))));
    let source = match status.role {
        Role::Observer => "read from the cluster; timers are estimates".into(),
        role => format!("reported by the daemon ({role})"),
    };
    let pods = status.rings.iter().flat_map(|ring| {
        status.pods.memberships(&ring.name).filter(|(_, pod)| pod.reason != Reason::Healthy).map(
            |(name, pod)| {
                let restarts = (pod.restarts > 0).then(|| count(pod.restarts as usize, "restart"));
                let details = some_of(pod.cause.as_deref().into_iter().chain(restarts.as_deref()));
                let condition =
                    if details.is_empty() { pod.pod.to_string() } else { format!("{} ({details})", pod.pod) };
                [
                    name.into(),
                    ring_name(&ring.name),
                    pod.state.to_string(),
                    condition,
                    ends(pod.until),
                    pod.reason.to_string(),
                    pod.explanation.to_string(),
                ]
            },
        )
    });
    let disrupted = status.disruptions.iter().flat_map(|report| status.pods.disrupted(&report.ring)).map(
        |(name, disruption)| {
            let zone = if disruption.zone.is_empty() { "-" } else { &disruption.zone };
            [
                name.into(),
                zone.into(),
                disruption.cause.to_string(),
                ends(disruption.until),
                disruption.waits_because.clone(),
            ]
        },
    );
    let scaling = status.scaling.iter().filter(|report| report.replicas != report.wanted).map(|report| {
        format!("StatefulSet {}: {} replicas, {} wanted", report.set, report.replicas, report.wanted)
    });
    let retiring =
        status.scaling.iter().flat_map(|report| status.pods.retiring(report)).map(|(name, pod)| {
            let ends = if pod.held { "HELD".into() } else { ends(pod.until) };
            [name.into(), pod.step.to_string(), ends, pod.waits_because.clone()]
        });
    let mut missing: Vec<_> = status.missing_permissions.iter().map(Permission::to_string).collect();
    if !missing.is_empty() {
        missing.push(how_to_grant(&status.missing_permissions));
    }

    let sections = [
        format!("{}\nMode {}, {source}.\n", printable(&status.verdict()), status.mode),
        status
            .stale_since
            .map(|since| format!("STALE since {since}: what follows is as it was last seen.\n"))
            .unwrap_or_default(),
        table(
            ["RING", "MEMBERS", "READY", "DESIRED", "QUORUM", "ROLLOUT"],
            status.rings.iter().map(|ring| ring_row(ring, status)),
        )?,
        table(["POD", "RING", "STATE", "CONDITION", "ENDS", "REASON", "MEANING"], pods)?,
        list("Load", status.load.iter().flat_map(|report| load_lines(report, status.role))),
        table(
            ["MEMBER", "HEAD SERIES", "SHARE"],
            status.load.iter().flat_map(|report| fullest_pods(report, &status.pods)),
        )?,
        list("Scaling", scaling),
        table(["RETIRING", "STEP", "ENDS", "WAITS BECAUSE"], retiring)?,
        list("Disruptions", status.disruptions.iter().flat_map(guard_lines)),
        if status.manages_disruptions { String::new() } else { GUARD_IS_OFF.into() },
        table(["DISRUPTED", "ZONE", "CAUSE", "ENDS", "WAITS BECAUSE"], disrupted)?,
        router_table(status)?,
        list(
            "Failing",
            status.forwarding.forwards_failure().into_iter().chain(status.forwarding.writes_failure()),
        ),
        list("Refused", status.forwarding.refused_tenants.iter().map(ToString::to_string)),
        list(
            "Problems",
            status.problems.iter().map(|problem| format!("since {}: {}", problem.since, problem.message)),
        ),
        list("Warnings", status.warnings.iter().cloned()),
        list("Missing permissions", missing.into_iter()),
    ];
    Ok(sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n"))
}

/// Nothing if there are no lines.
fn list(title: &str, lines: impl Iterator<Item = String>) -> String {
    let lines: String = lines.map(|line| format!("  {}\n", printable(&line))).collect();
    if lines.is_empty() { lines } else { format!("{title}:\n{lines}") }
}

fn ring_row(ring: &RingReport, status: &Status) -> [String; 6] {
    let is_published = status.published.is_some() || status.role == Role::DryRun;
    let guard = status.disruptions.iter().find(|report| report.ring == ring.name);
    let quorum = match ring.quorum {
        _ if ring.waiting || !is_published => "not published",
        _ if ring.members == 0 => "placeholder",
        Some(true) => match guard.and_then(|report| report.quorum) {
            Some(Quorum::RestsOnReconnecting) => "rests on reconnecting pods",
            Some(Quorum::ForwardsFail) => "IN DOUBT: forwards fail",
            Some(Quorum::NoReadyRouter) => "IN DOUBT: no router is Ready",
            Some(Quorum::Lost) | None => "holds",
        },
        Some(false) => "LOST",
        None => "unknown",
    };
    let unfinished = ring.rollouts.iter().filter(|(_, rollout)| **rollout != RolloutProgress::Done);
    let unfinished: Vec<_> = unfinished.map(|(set, rollout)| format!("{set}: {rollout}")).collect();
    let rollout = match (ring.rollouts.is_empty(), unfinished.is_empty()) {
        (true, _) => "-".into(),
        (false, true) => "done".into(),
        (false, false) => unfinished.join("; "),
    };
    let count =
        |count: Option<usize>| count.filter(|_| is_published).map_or("-".into(), |count| count.to_string());
    [
        ring_name(&ring.name),
        count(Some(ring.members)),
        count(ring.ready),
        ring.desired.to_string(),
        quorum.into(),
        rollout,
    ]
}

fn guard_lines(report: &GuardReport) -> impl Iterator<Item = String> {
    let ring = ring_name(&report.ring);
    let unenforced = if report.budget.is_none() { " (no budget of ours enforces this)" } else { "" };
    let unguarded = (!report.unguarded.is_empty()).then(|| {
        format!("not guarded, so a new template ignores the budget: {}", some_of(&report.unguarded))
    });
    let held = if report.rollout_held { " HELD" } else { "" };
    let state: &str = (&report.state).into();
    let lines = [
        Some(format!("{state}; {}{unenforced}", report.reason)),
        report.rollout.as_ref().map(|rollout| format!("rollout{held}: {rollout}")),
        report.advice.clone(),
        unguarded,
    ];
    lines.into_iter().flatten().map(move |line| format!("ring {ring}: {line}"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use strum::VariantArray;

    use super::*;
    use crate::{model::WarningKind, rules::health::DisruptionCause};

    fn codes_under(heading: &str) -> BTreeSet<String> {
        let page = std::fs::read_to_string(testbed::repository("docs/reasons.md")).unwrap();
        let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let first_cells = section.split("\n| `").skip(1).map(|row| row.split('|').next().unwrap());
        first_cells.flat_map(str::split_whitespace).map(|code| code.replace('`', "")).collect()
    }

    #[test]
    fn the_manual_explains_exactly_the_codes_that_can_be_printed() {
        assert_eq!(
            codes_under("Why a pod is as it is"),
            Reason::VARIANTS.iter().map(ToString::to_string).collect()
        );
        assert_eq!(
            codes_under("Why a pod is disrupted"),
            DisruptionCause::VARIANTS.iter().map(ToString::to_string).collect()
        );
        assert_eq!(codes_under("Warnings"), WarningKind::VARIANTS.iter().map(ToString::to_string).collect());
    }
}
