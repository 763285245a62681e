//! What a scale-down by the replicas annotation would go through, and how long that takes.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    model::{Candidate, ClusterInput, RingInput, Warning},
    rules::guard::{RetiringStep, foreseen_wait, quiet_time},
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
    pub fn foresee(input: &ClusterInput) -> Self {
        let mut plan = Self::default();
        for ring in input.rings.iter().chain(&input.removed_rings) {
            let retiring: Vec<_> =
                ring.candidates.iter().filter(|candidate| candidate.is_beyond_annotation()).collect();
            for pods in retiring.chunk_by(|one, next| one.id.set == next.id.set) {
                let (set, names) = (pods[0].set, some_of(pods.iter().map(|pod| &pod.name)));
                let (from, to) = (set.ordinals.len(), set.ordinals.len() - pods.len());
                plan.lines
                    .push(format!("StatefulSet {}: {from} -> {to} replicas, by retiring {names}", set.name));
                if let Some(wait) = foreseen_wait(pods[0], ring) {
                    plan.warnings
                        .push(Warning::RetiringHeld { pod: pods[0].name.clone(), why: wait.to_string() });
                }
            }
            plan.lines.extend(steps(ring, &retiring));
        }
        plan
    }
}

fn steps(ring: &RingInput, retiring: &[&Candidate]) -> Vec<String> {
    let Some(leaving) = retiring.iter().map(|pod| quiet_time(ring, pod.set)).max() else { return Vec::new() };
    let zones: BTreeSet<_> =
        retiring.iter().filter_map(|pod| pod.published).map(|member| &member.az).collect();
    let (turns, order) =
        if ring.is_retiring || ring.base.ignores_zones() || zones.iter().all(|zone| zone.is_empty()) {
            (2 * retiring.len(), "pod by pod")
        } else {
            (zones.len(), "zone by zone")
        };
    let flushing = ring.policy.query_delay.saturating_mul(turns.try_into().unwrap_or(u32::MAX));
    let steps = [
        (RetiringStep::Leaving, leaving, String::new()),
        (RetiringStep::Flushing, flushing, format!(", and two restarts of each pod, {order}")),
        (RetiringStep::Uploading, TWO_SYNCS, String::new()),
        (RetiringStep::Serving, ring.policy.store_delay, String::new()),
    ];
    let total = steps.iter().fold(Duration::ZERO, |sum, (_, time, _)| sum.saturating_add(*time));
    let lines = steps.iter().map(|(step, time, more)| format!("  {step}: {}{more}", span(*time)));
    lines.chain([format!("  in all: about {}, and the time for the restarts", span(total))]).collect()
}
