//! What a scale-down by the replicas annotation would go through, and how long that takes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    model::{Policy, Warning},
    rules::{Forecast, scaling::RetiringStep},
    status::{ScaleReport, Status},
    words::{some_of, span},
};

/// Thanos syncs with its bucket every 30 s.
const TWO_SYNCS: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Retirements {
    pub lines: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl Retirements {
    pub fn from_status(status: &Status, policy: &Policy) -> Self {
        let mut by_ring = BTreeMap::<_, Vec<_>>::new();
        for report in &status.scaling {
            if let Some(forecast) = &report.forecast {
                by_ring.entry(&report.ring).or_default().push((report, forecast));
            }
        }
        let mut plan = Self::default();
        for sets in by_ring.values() {
            for &(report, forecast) in sets {
                let ScaleReport { set, replicas, wanted, .. } = report;
                let names = || status.pods.retiring(report).map(|(name, _)| name);
                plan.lines.push(format!(
                    "StatefulSet {set}: {replicas} -> {wanted} replicas, by retiring {}",
                    some_of(names())
                ));
                if let (Some(wait), Some(pod)) = (&forecast.wait, names().next()) {
                    plan.warnings.push(Warning::RetiringHeld { pod: pod.into(), why: wait.to_string() });
                }
            }
            plan.lines.extend(steps(sets, policy));
        }
        plan
    }
}

/// Of the StatefulSets of one ring.
fn steps(sets: &[(&ScaleReport, &Forecast)], policy: &Policy) -> Vec<String> {
    let leaving = sets.iter().map(|(_, forecast)| forecast.quiet_time).max().unwrap_or_default();
    let zones: BTreeSet<_> = sets.iter().flat_map(|(_, forecast)| &forecast.zones).collect();
    let pods: usize =
        sets.iter().map(|(report, _)| report.replicas.saturating_sub(report.wanted) as usize).sum();
    let (turns, order) =
        if zones.is_empty() { (2 * pods, "pod by pod") } else { (zones.len(), "zone by zone") };
    let flushing = policy.query_delay.saturating_mul(turns.try_into().unwrap_or(u32::MAX));
    let steps = [
        (RetiringStep::Leaving, leaving, String::new()),
        (RetiringStep::Flushing, flushing, format!(", and two restarts of each pod, {order}")),
        (RetiringStep::Uploading, TWO_SYNCS, String::new()),
        (RetiringStep::Serving, policy.store_delay, String::new()),
    ];
    let total = steps.iter().fold(Duration::ZERO, |sum, (_, time, _)| sum.saturating_add(*time));
    let lines = steps.iter().map(|(step, time, more)| format!("  {step}: {}{more}", span(*time)));
    lines.chain([format!("  in all: about {}, and the time for the restarts", span(total))]).collect()
}
