//! How much of the routers' work has failed lately.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    group::GuardInput,
    routers::{RouterStatus, Routers},
    scrapes::{PodScrapes, ScrapeInterval},
};
use crate::{
    model::{Condition, Reader},
    thanos::Counters,
    time::Time,
};

const WINDOW: Duration = Duration::from_mins(1);
/// A router fails above this share.
const TOLERATED_SHARE: f64 = 0.05;
/// How many short scrape intervals show what a change of the routers or their file has done.
const SCRAPES_AFTER_A_CHANGE: u32 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ForwardingReport {
    pub readers: Vec<RouterShares>,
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

impl ForwardingReport {
    pub fn forwards_failure(&self) -> Option<String> {
        let router = self.forwards_fail_at.as_ref()?;
        Some(format!("{router} fails to forward writes, and no disrupted pod explains that; read its log"))
    }

    pub fn writes_failure(&self) -> Option<String> {
        let router = self.writes_fail_at.as_ref()?;
        Some(format!(
            "{router} answers remote writes with a 5xx; read its log, and check its template and that every tenant has a ring"
        ))
    }
}

impl ForwardingMemory {
    /// `disrupted_at` is the last time at which a pod of any ring was disrupted.
    pub fn report(
        &mut self,
        input: &GuardInput,
        routers: &Routers,
        disrupted_at: Option<Time>,
    ) -> ForwardingReport {
        let now = input.clock.now();
        let recorded = input.cluster.snapshot.published.record.server_errors_since;
        let mut report = ForwardingReport { writes_fail_since: recorded, ..ForwardingReport::default() };
        let Some(scrapes) = routers.scrapes else { return report };
        for router in &routers.all {
            let share = |part, whole| share_lately(router.scrapes?, part, whole);
            let failed_forwards = share(
                |counters| counters.failed,
                |counters| counters.failed.saturating_add(counters.forwarded),
            );
            let failed_writes = share(|counters| counters.server_errors, |counters| counters.requests);
            let is_unexplained = router.last_failure.as_ref().map(|span| span.start) > disrupted_at;
            if failed_forwards > Some(TOLERATED_SHARE) && is_unexplained {
                report.forwards_fail_at.get_or_insert_with(|| router.pod.into());
            }
            if failed_writes > Some(TOLERATED_SHARE) {
                report.writes_fail_at.get_or_insert_with(|| router.pod.into());
            }
            report.readers.push(RouterShares { pod: router.pod.into(), failed_forwards, failed_writes });
        }
        report.observing = self.observe_changes(input, routers);
        if report.writes_fail_at.is_some() {
            self.writes_failed_at = now;
            report.writes_fail_since = recorded.or(Some(now));
        } else if !report.observing && now >= self.writes_failed_at.max(scrapes.since) + WINDOW {
            report.writes_fail_since = None;
        }
        report
    }

    /// Returns whether it is too early to judge the last one.
    fn observe_changes(&mut self, input: &GuardInput, routers: &Routers) -> bool {
        let (cluster, clock) = (input.cluster, input.clock);
        let mut hasher = DefaultHasher::new();
        let mut is_unfinished = routers.with_other_file.is_some();
        for (_, pod, _) in Reader::running(cluster.snapshot, &cluster.policy.addressing) {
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

        let judged_at =
            self.changed_at + ScrapeInterval::Short.length(cluster.policy) * SCRAPES_AFTER_A_CHANGE;
        let is_awaited = |router: &RouterStatus| router.target.is_some() && router.scraped_at < judged_at;
        (is_unfinished || routers.all.iter().any(is_awaited))
            && !clock.has_reached(self.changed_at + cluster.policy.reconnect_delay)
    }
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
