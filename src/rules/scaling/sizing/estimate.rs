//! How many series a ring has.
//!
//! A head keeps a series that has moved to another pod for up to three hours, so sums and maxima feed back on each
//! change of the ring. But no head holds fewer series than its pod owns. So the estimate is the smallest of
//! (head series ÷ share of the ring), over the members that have had time to get all of theirs.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    model::NoEstimate,
    rules::{
        group::Group,
        health::{Evidence, GroupHealth},
    },
    thanos::{Algorithm, Endpoint, Layout, Ring},
    time::Time,
};

const LONGEST_SETTLING: Duration = Duration::from_mins(10);
/// Laying out a larger ring takes too long for one step. Its members get their zone's usual share.
const MOST_LAID_OUT: usize = 150;
/// A share that rises by less has not grown.
const SHARE_NOISE: f64 = 1.01;

#[derive(Debug, Default)]
pub struct Estimator {
    /// The endpoints and the replication factor that the shares are of.
    laid_out: (Vec<Endpoint>, usize),
    members: BTreeMap<String, MemberShare>,
    /// It stands while too few members are settled.
    pub estimate: Option<Estimate>,
}

#[derive(Debug)]
struct MemberShare {
    share: f64,
    /// When it last was disrupted, or its share grew.
    unsettled_at: Time,
    /// It has not been settled since its share grew.
    is_filling: bool,
}

#[derive(Debug)]
pub struct Estimate {
    pub series: u64,
    /// The largest first.
    pub tenants: Vec<(String, u64)>,
}

/// Whether the estimate is of the ring as it is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EstimateAge {
    Current,
    Standing,
}

impl Estimator {
    pub fn share(&self, pod: &str) -> Option<f64> {
        Some(self.members.get(pod)?.share)
    }

    pub fn observe(
        &mut self,
        ring: &Ring,
        copies: usize,
        group: &Group,
        health: &GroupHealth,
        evidence: &Evidence,
    ) -> Result<EstimateAge, NoEstimate> {
        let now = evidence.clock.now();
        let has_answers = group
            .members()
            .any(|member| evidence.scrapes_of(member).is_some_and(|scrapes| scrapes.latest().is_some()));
        if has_answers && (self.laid_out.0 != ring.endpoints || self.laid_out.1 != copies) {
            self.lay_out(ring, copies, group, now);
        }
        let settling_time = LONGEST_SETTLING.min(evidence.policy.grow_after);
        let mut settled = Vec::new();
        let mut is_filling = false;
        for (name, member) in &mut self.members {
            if health.disruptions.contains_key(name) {
                member.unsettled_at = now;
            }
            let Some(pod) = group.pods.get(name.as_str()).filter(|pod| pod.ready_since().is_some()) else {
                continue;
            };
            let scrapes = evidence.scrapes_of(pod);
            match scrapes.and_then(|scrapes| Some((scrapes.current()?, &scrapes.tenants.largest))) {
                Some((sample, tenants)) if sample.taken.start > member.unsettled_at + settling_time => {
                    member.is_filling = false;
                    settled.push((whole(sample.counters.head_series, member.share), member.share, tenants));
                }
                _ if scrapes.is_some_and(|scrapes| scrapes.error.is_some()) => {}
                _ => is_filling |= member.is_filling && !health.is_sick(name),
            }
        }
        // The members that took over series are the only ones whose heads hold none that have moved away.
        if is_filling || 2 * settled.len() < ring.endpoints.len() {
            return if most_give_no_answer(group, evidence) {
                Err(NoEstimate::NoAnswers)
            } else {
                Ok(EstimateAge::Standing)
            };
        }
        self.estimate =
            settled.into_iter().min_by_key(|&(series, ..)| series).map(|(series, share, tenants)| {
                let tenants = tenants.iter().map(|(name, series)| (name.clone(), whole(*series, share)));
                Estimate { series, tenants: tenants.collect() }
            });
        Ok(EstimateAge::Current)
    }

    fn lay_out(&mut self, ring: &Ring, copies: usize, group: &Group, now: Time) {
        let is_first_look = self.members.is_empty();
        let mut earlier = std::mem::take(&mut self.members);
        for (endpoint, share) in std::iter::zip(&ring.endpoints, shares(ring, copies)) {
            let Some(name) = group.rings[0].pod_name_at(endpoint) else { continue };
            let member = match earlier.remove(name) {
                Some(known) if share < known.share * SHARE_NOISE => MemberShare { share, ..known },
                _ => {
                    // At worst this reads too low for a few minutes, which changes no size.
                    let ready =
                        group.pods.get(name).and_then(|pod| pod.ready_since()).filter(|_| is_first_look);
                    MemberShare { share, unsettled_at: ready.unwrap_or(now), is_filling: true }
                }
            };
            self.members.insert(name.into(), member);
        }
        self.laid_out = (ring.endpoints.clone(), copies);
    }
}

/// For each endpoint, the share of the ring's series that it has a copy of.
pub fn shares(ring: &Ring, copies: usize) -> Vec<f64> {
    if ring.endpoints.len() <= MOST_LAID_OUT
        && let Some(layout) = Layout::new(ring, Algorithm::Ketama, copies)
    {
        return layout.shares();
    }
    let zones = ring.zone_sizes();
    ring.endpoints.iter().map(|endpoint| zones.usual_share(&endpoint.az, copies)).collect()
}

fn whole(series: u64, share: f64) -> u64 {
    (series as f64 / share).round() as u64
}

fn most_give_no_answer(group: &Group, evidence: &Evidence) -> bool {
    let silent = group.members().filter(|member| match (member.pod, evidence.scrapes_of(member)) {
        _ if member.ready_since().is_none() => false,
        (_, Some(scrapes)) => scrapes.error.is_some(),
        (pod, None) => pod.is_some_and(|pod| pod.ip.is_none() || pod.http_port.is_none()),
    });
    2 * silent.count() > group.members().count()
}
