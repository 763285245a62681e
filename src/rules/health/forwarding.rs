//! How much of the routers' work has failed lately.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    routers::{RouterEvidence, RouterStatus},
    scrapes::{Pace, PodScrapes},
};
use crate::{
    model::{Condition, Record, Router, Warning, Workers},
    rules::group::GuardInput,
    thanos::Counters,
    time::Time,
};

const WINDOW: Duration = Duration::from_mins(1);
/// A router fails above this share.
const TOLERATED_SHARE: f64 = 0.05;
/// How many quick scrapes show what a change of the routers or their file has done.
const SCRAPES_AFTER_A_CHANGE: u32 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RouterFailures {
    #[serde(rename = "readers")]
    pub routers: Vec<RouterShares>,
    /// A router whose forwards fail, although no pod is disrupted.
    pub forwards_fail_at: Option<String>,
    /// A router that answers remote writes with a 5xx.
    pub writes_fail_at: Option<String>,
    pub writes_fail_since: Option<Time>,
    /// The routers or their file have changed, and it is too early to say what that has done.
    pub observing: bool,
}

/// `None` without traffic, or without an answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RouterShares {
    pub pod: String,
    pub failed_forwards: Option<f64>,
    pub failed_writes: Option<f64>,
}

#[derive(Debug, Default)]
pub struct ForwardingMemory {
    /// Of the routers' pods and files, and since when it has been like that.
    fingerprint: u64,
    changed_at: Time,
    writes_failed_at: Time,
}

impl ForwardingMemory {
    /// `disrupted_at` is the last time at which a pod of any ring was disrupted.
    pub fn observe(
        &mut self,
        input: &GuardInput,
        routers: &RouterEvidence,
        disrupted_at: Option<Time>,
    ) -> RouterFailures {
        let now = input.clock.now();
        let recorded = input.cluster.snapshot.published.record.server_errors_since;
        let mut failures = RouterFailures { writes_fail_since: recorded, ..RouterFailures::default() };
        let Some(scrapes) = input.sources.scrapes else { return failures };
        for router in &routers.all {
            let share = |part, whole| share_lately(router.scrapes?, part, whole);
            let failed_forwards = share(
                |counters| counters.failed,
                |counters| counters.failed.saturating_add(counters.forwarded),
            );
            let failed_writes = share(|counters| counters.server_errors, |counters| counters.requests);
            let is_unexplained = router.last_failure.as_ref().map(|span| span.start) > disrupted_at;
            if is_failing(failed_forwards) && is_unexplained {
                failures.forwards_fail_at.get_or_insert_with(|| router.pod.into());
            }
            if is_failing(failed_writes) {
                failures.writes_fail_at.get_or_insert_with(|| router.pod.into());
            }
            failures.routers.push(RouterShares { pod: router.pod.into(), failed_forwards, failed_writes });
        }
        failures.observing = self.observe_changes(input, routers);
        if failures.writes_fail_at.is_some() {
            self.writes_failed_at = now;
            failures.writes_fail_since = recorded.or(Some(now));
        } else if !failures.observing && now >= self.writes_failed_at.max(scrapes.since) + WINDOW {
            failures.writes_fail_since = None;
        }
        failures
    }

    /// Returns whether it is too early to judge the last one.
    fn observe_changes(&mut self, input: &GuardInput, routers: &RouterEvidence) -> bool {
        let (cluster, clock) = (input.cluster, input.clock);
        let mut hasher = DefaultHasher::new();
        let mut is_unfinished = routers.with_other_file.is_some();
        for (_, pod, _) in Router::running(cluster.snapshot, &cluster.policy.addressing) {
            (&pod.uid, pod.condition.is_down()).hash(&mut hasher);
            is_unfinished |= pod.condition != Condition::Available;
        }
        for router in &routers.all {
            router.scrapes.and_then(|scrapes| scrapes.latest()?.counters.config_hash).hash(&mut hasher);
        }
        input.sources.digests.map(|digests| digests.sha256).hash(&mut hasher);
        if std::mem::replace(&mut self.fingerprint, hasher.finish()) != self.fingerprint {
            self.changed_at = clock.now();
        }

        let judged_at = self.changed_at + Pace::Quick.of_routers(cluster.policy) * SCRAPES_AFTER_A_CHANGE;
        let is_awaited = |router: &RouterStatus| router.target.is_some() && router.scraped_at < judged_at;
        (is_unfinished || routers.all.iter().any(is_awaited))
            && !clock.has_reached(self.changed_at + cluster.policy.reconnect_delay)
    }
}

fn is_failing(share: Option<f64>) -> bool {
    share > Some(TOLERATED_SHARE)
}

/// A slow receiver keeps a worker busy for the whole time-out with each call that it gets.
pub fn warnings_of_few_workers(routers: &RouterEvidence, record: &Record) -> impl Iterator<Item = Warning> {
    let mut most_needed = BTreeMap::new();
    for router in routers.all.iter().filter(|router| router.container.flags.copies() > 1) {
        let (Some(workers), Some(rate)) =
            (router.container.workers, router.scrapes.and_then(requests_per_second))
        else {
            continue;
        };
        let needed = (rate * router.container.flags.copies() as f64 * workers.timeout.as_secs_f64()) as u64;
        if needed > workers.count && Workers::can_stall(record.minor_version(router.container.image)) {
            let most = most_needed.entry(&router.container.workload).or_default();
            *most = needed.max(*most);
        }
    }
    // Rounded, so that the words do not change with the rate.
    most_needed.into_iter().map(|(workload, needed): (_, u64)| Warning::FewWorkers {
        workload: workload.clone(),
        needed: needed.checked_next_power_of_two().unwrap_or(needed).max(Workers::ADVISED),
    })
}

/// Over at least [`WINDOW`], so that a short burst does not pass for the rate.
fn requests_per_second(scrapes: &PodScrapes) -> Option<f64> {
    let (first, last) = (scrapes.samples().next()?, scrapes.latest()?);
    let time = last.taken.end.since(first.taken.start);
    let requests = last.counters.requests.saturating_sub(first.counters.requests);
    (time >= WINDOW).then(|| requests as f64 / time.as_secs_f64())
}

/// Within [`WINDOW`], and with the file that it has now.
fn share_lately(
    scrapes: &PodScrapes,
    part: fn(&Counters) -> u64,
    whole: fn(&Counters) -> u64,
) -> Option<f64> {
    let last = scrapes.current()?;
    let window = scrapes.samples().rev().take_while(|sample| {
        sample.taken.end + WINDOW >= last.taken.start
            && sample.counters.config_hash == last.counters.config_hash
    });
    let first = window.last()?;
    let rise =
        |counter: fn(&Counters) -> u64| counter(&last.counters).saturating_sub(counter(&first.counters));
    (rise(whole) > 0).then(|| rise(part) as f64 / rise(whole) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_router_fails_only_with_traffic_and_above_one_call_in_twenty() {
        assert_eq!([None, Some(1.0 / 20.0), Some(1.0 / 19.0)].map(is_failing), [false, false, true]);
    }
}
