//! The daemon's metrics, as a function of its status.

use std::collections::{BTreeMap, BTreeSet};

use strum::{VariantArray, VariantNames};

use super::{
    disruptions::GuardReport,
    document::{ProblemKind, Role, Status},
    load::LoadReport,
    page::Page,
    pod_row::PodState,
    rings::RingReport,
};
use crate::{
    model::{BudgetState, Permission, Verb, WarningKind},
    rules::{
        ChangeReason, Reason,
        health::{DisruptionCause, RouterShares},
        scaling::{MemberLoad, RetiringStep},
    },
    time::Time,
};

/// `wanted` are the permissions whose series exist even while nothing is denied.
pub fn render(status: &Status, wanted: &BTreeSet<Permission>) -> prometheus::Result<String> {
    let page = Page::new()?;
    add_counters(&page, status)?;
    let has = |role| Some(f64::from(status.role == role));
    page.gauge("leader", "1 if this process writes the generated ConfigMap.", has(Role::Leader))?;
    page.gauge("dry_run", "1 if this process runs with --dry-run.", has(Role::DryRun))?;
    page.gauges(
        "permission_denied",
        "1 while the API server refuses this call.",
        ["resource", "verb"],
        (wanted.union(&status.missing_permissions)).map(|p| {
            ([p.resource.to_string(), p.verb.to_string()], f64::from(status.missing_permissions.contains(p)))
        }),
    )?;
    page.gauges(
        "problem_since_timestamp_seconds",
        "When the problem began, or 0 if it is absent.",
        ["problem"],
        ProblemKind::VARIANTS
            .iter()
            .copied()
            .map(|kind| ([kind.to_string()], timestamp(status.problem(kind).map(|problem| problem.since)))),
    )?;
    // Two replicas must not both speak for the file.
    if status.role != Role::Standby {
        add_file(&page, status)?;
        add_rings(&page, status)?;
        add_routers_and_warnings(&page, status)?;
        add_disruptions(&page, status)?;
        add_scaling(&page, status)?;
        add_load(&page, status)?;
        add_forwarding(&page, status)?;
    }
    page.into_text()
}

fn add_counters(page: &Page, status: &Status) -> prometheus::Result<()> {
    let counters = &status.totals;
    let failed = |verb| counters.failed_writes.get(&verb).copied().unwrap_or(0);
    let by_type = |(name, count): (&str, u64)| ([name.to_owned()], count as f64);
    page.counter("reconcile_attempts_total", "Passes of the loop.", counters.passes)?;
    let errors = [
        ("fetch", counters.passes_with_fetch_error),
        ("decode", counters.passes_with_decode_error),
        ("save", counters.failed_writes.values().sum()),
        ("poll", counters.passes_with_poll_error),
    ];
    page.counters("reconcile_errors_total", "Passes that met an error.", ["type"], errors.map(by_type))?;
    page.counter("configmap_change_attempts_total", "Writes of the generated ConfigMap.", counters.writes)?;
    page.counter("configmap_repairs_total", "Writes that undid an edit or a deletion.", counters.repairs)?;
    // Every write is a create or an update; `other` is there for the Go controller's dashboards.
    let errors = [("create", failed(Verb::Create)), ("update", failed(Verb::Update)), ("other", 0)];
    page.counters("configmap_change_errors_total", "Writes that failed.", ["type"], errors.map(by_type))
}

fn add_file(page: &Page, status: &Status) -> prometheus::Result<()> {
    page.hashes("configmap", "The published file", status.published)?;
    page.gauge(
        "configmap_last_reload_success_timestamp_seconds",
        "When this process last wrote the generated ConfigMap, or took it over.",
        Some(timestamp(status.totals.last_write)),
    )
}

fn add_routers_and_warnings(page: &Page, status: &Status) -> prometheus::Result<()> {
    let routers = status.routers.iter().map(|group| {
        let unknown = || "unknown".to_owned();
        let factor = group.flags.replication_factor.map_or_else(unknown, |factor| factor.to_string());
        let algorithm = group.flags.algorithm.map_or_else(unknown, |algorithm| algorithm.to_string());
        ([group.workload.clone(), factor, algorithm], group.pods as f64)
    });
    page.gauges(
        "readers",
        "Containers that load the generated file.",
        ["workload", "replication_factor", "algorithm"],
        routers,
    )?;
    let row = |&kind: &WarningKind| {
        let count = status.rule_warnings.iter().filter(|warning| warning.kind() == kind).count();
        ([kind.to_string(), kind.severity().to_string()], count as f64)
    };
    page.gauges(
        "warnings",
        "Warnings of this kind, up to 20.",
        ["kind", "severity"],
        WarningKind::VARIANTS.iter().map(row),
    )
}

fn add_rings(page: &Page, status: &Status) -> prometheus::Result<()> {
    // Of two rings with one name, the first is reported.
    let rings: BTreeMap<_, _> = status.rings.iter().rev().map(|ring| (&ring.name, ring)).collect();
    let gauge = |name, help, value: &dyn Fn(&RingReport) -> Option<usize>| {
        let rows = rings.values().filter_map(|ring| Some(([ring.name.clone()], value(ring)? as f64)));
        page.gauges(name, help, ["name"], rows)
    };
    gauge("hashring_nodes", "Members.", &|ring| Some(ring.members))?;
    gauge("hashring_tenants", "Tenants that the ring lists.", &|ring| Some(ring.tenants))?;
    gauge("hashring_desired_nodes", "Candidates that are neither drained nor retiring.", &|ring| {
        Some(ring.desired)
    })?;
    gauge("hashring_ready_nodes", "Members that are available.", &|ring| ring.ready)?;
    gauge("hashring_write_quorum", "1 if every series can reach write quorum.", &|ring| {
        ring.quorum.map(usize::from)
    })?;
    gauge("hashring_blocked", "1 while a change is refused as unusable or too large.", &|ring| {
        Some(ring.blocked.is_some().into())
    })?;
    gauge("hashring_placeholder", "1 while tenants are sent to it although it has no members.", &|ring| {
        Some(ring.refuses_writes.into())
    })?;
    gauge("hashring_pending_nodes", "Desired candidates that are no members.", &|ring| {
        Some(status.pods.memberships(&ring.name).filter(|(_, pod)| pod.state == PodState::Pending).count())
    })?;

    let failing = rings.keys().flat_map(|&ring| {
        let pods = status.pods.memberships(ring);
        pods.map(|(name, pod)| ([ring.clone(), name.into()], f64::from(pod.is_failing)))
    });
    page.gauges(
        "member_failing",
        "1 for a pod that is down or keeps restarting.",
        ["name", "member"],
        failing,
    )?;

    let held = rings.values().flat_map(|ring| {
        Reason::HOLDS.map(|reason| {
            let pods = status
                .pods
                .memberships(&ring.name)
                .filter(|(_, pod)| pod.state == PodState::Held && pod.reason == reason);
            ([ring.name.clone(), reason.to_string()], pods.count() as f64)
        })
    });
    page.gauges(
        "hashring_held_nodes",
        "Members that stay although unavailable or unwanted.",
        ["name", "reason"],
        held,
    )?;

    let changes = rings.keys().flat_map(|&name| {
        let counts = status.totals.ring_changes.get(name);
        ChangeReason::VARIANTS.iter().map(move |&reason| {
            (
                [name.clone(), reason.to_string()],
                counts.and_then(|c| c.get(&reason)).map_or(0.0, |&n| n as f64),
            )
        })
    });
    page.counters(
        "hashring_changes_total",
        "Changes of the ring, once for each reason in a write.",
        ["name", "reason"],
        changes,
    )
}

fn add_disruptions(page: &Page, status: &Status) -> prometheus::Result<()> {
    let states = status.disruptions.iter().flat_map(|report| {
        let current: &str = (&report.state).into();
        BudgetState::VARIANTS
            .iter()
            .map(move |&state| ([report.ring.clone(), state.into()], f64::from(state == current)))
    });
    page.gauges(
        "hashring_disruption_state",
        "1 for the state that says who may stop.",
        ["name", "state"],
        states,
    )?;
    let rows = |value: &dyn Fn(&GuardReport) -> f64| -> Vec<_> {
        status.disruptions.iter().map(|report| ([report.ring.clone()], value(report))).collect()
    };
    let gauge =
        |name, help, value: &dyn Fn(&GuardReport) -> f64| page.gauges(name, help, ["name"], rows(value));
    gauge("hashring_disrupted_nodes", "Receivers that routers may not reach.", &|report| {
        status.pods.disrupted(&report.ring).count() as f64
    })?;
    gauge(
        "hashring_disrupted_since_timestamp_seconds",
        "When the oldest disruption began, or 0.",
        &|report| timestamp(status.pods.disrupted(&report.ring).map(|(_, pod)| pod.since).min()),
    )?;
    gauge(
        "hashring_budget_shut_since_timestamp_seconds",
        "Since when drains have waited, or 0.",
        &|report| timestamp(report.shut_since),
    )?;
    gauge(
        "hashring_unreachable_nodes",
        "Members that are Ready, but slow or cut off, or take no writes.",
        &|report| status.pods.disrupted_by(&report.ring, DisruptionCause::Unreachable).count() as f64,
    )?;
    page.gauges(
        "member_unreachable",
        "1 for such a member, and for a pod that has left for being slow.",
        ["name", "member"],
        unreachable_pods(status),
    )?;
    gauge(
        "hashring_lost_samples_nodes",
        "Pods that came back without their samples, while others wait for that.",
        &|report| status.pods.disrupted_by(&report.ring, DisruptionCause::LostSamples).count() as f64,
    )?;
    gauge("hashring_outdated_nodes", "Pods that a managed rollout has still to replace.", &|report| {
        report.outdated as f64
    })?;
    let evictions = rows(&|report| status.totals.evictions.get(&report.ring).map_or(0.0, |&n| n as f64));
    page.counters("hashring_evictions_total", "Pods that this process has evicted.", ["name"], evictions)
}

/// By ring and pod.
fn unreachable_pods(status: &Status) -> BTreeMap<[String; 2], f64> {
    let mut pods = BTreeMap::new();
    for ring in status.rings.iter().filter(|_| status.manages_disruptions) {
        for (name, pod) in status.pods.memberships(&ring.name) {
            pods.insert([ring.name.clone(), name.into()], f64::from(pod.reason == Reason::TooSlow));
        }
    }
    for report in &status.disruptions {
        for (name, _) in status.pods.disrupted_by(&report.ring, DisruptionCause::Unreachable) {
            pods.insert([report.ring.clone(), name.into()], 1.0);
        }
    }
    pods
}

fn add_scaling(page: &Page, status: &Status) -> prometheus::Result<()> {
    let mut counts = BTreeMap::new();
    for (report, &step) in
        status.scaling.iter().flat_map(|report| RetiringStep::VARIANTS.iter().map(move |step| (report, step)))
    {
        let pods = status.pods.retiring(report).filter(|(_, pod)| pod.step == step);
        *counts.entry([report.ring.clone(), step.to_string()]).or_default() += pods.count() as f64;
    }
    page.gauges("hashring_retiring_nodes", "Retiring pods that are in this step.", ["name", "step"], counts)
}

fn add_load(page: &Page, status: &Status) -> prometheus::Result<()> {
    let of_rings = |name, help, value: fn(&LoadReport) -> Option<u64>| {
        let rows =
            status.load.iter().filter_map(|report| Some(([report.ring.clone()], value(report)? as f64)));
        page.gauges(name, help, ["name"], rows)
    };
    of_rings("hashring_series", "The estimated series, each counted once.", |report| report.series)?;
    of_rings("hashring_series_per_pod_target", "The series-per-pod annotation.", |report| {
        Some(report.size.as_ref()?.series_per_pod)
    })?;
    of_rings("hashring_recommended_replicas", "Of each StatefulSet, for that target.", |report| {
        Some(report.size.as_ref()?.recommended?.into())
    })?;
    of_rings("hashring_chosen_replicas", "Of each StatefulSet, within its range.", |report| {
        Some(report.size.as_ref()?.chosen?.into())
    })?;
    let of_pods = |name, help, value: fn(&MemberLoad) -> Option<f64>| {
        let pods = status
            .load
            .iter()
            .flat_map(|report| status.pods.loads(&report.ring).map(|pod| (&report.ring, pod)));
        let rows = pods.filter_map(|(ring, (name, load))| Some(([ring.clone(), name.into()], value(load)?)));
        page.gauges(name, help, ["name", "member"], rows)
    };
    of_pods("member_head_series", "The series in a member's memory.", |pod| Some(pod.head_series as f64))?;
    of_pods("member_share_ratio", "The share of its ring's series that a member owns.", |pod| pod.share)
}

fn add_forwarding(page: &Page, status: &Status) -> prometheus::Result<()> {
    let report = &status.forwarding.failures;
    let of_routers = |name, help, value: fn(&RouterShares) -> Option<f64>| {
        let rows = report.routers.iter().filter_map(|router| Some(([router.pod.clone()], value(router)?)));
        page.gauges(name, help, ["reader"], rows)
    };
    of_routers("reader_failed_forwards_ratio", "Forwards that failed in the last minute.", |router| {
        router.failed_forwards
    })?;
    of_routers("reader_failed_writes_ratio", "Remote writes that got a 5xx in the last minute.", |router| {
        router.failed_writes
    })?;
    page.gauge(
        "refused_tenants",
        "Tenants that routers have refused for their series limit in the last minute.",
        status.manages_disruptions.then_some(status.forwarding.refused_tenants.len() as f64),
    )?;
    page.gauge(
        "forwards_failing",
        "1 while over 5% of a router's forwards fail, and no disrupted pod explains that.",
        status.manages_disruptions.then(|| report.forwards_fail_at.is_some().into()),
    )
}

pub fn timestamp(time: Option<Time>) -> f64 {
    time.map_or(0.0, |time| time.unix_seconds() as f64)
}
