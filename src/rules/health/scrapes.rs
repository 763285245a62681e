//! What pods' metrics have shown, and when to scrape them again. A new leader starts with nothing.

use std::{
    collections::{BTreeMap, VecDeque},
    net::SocketAddr,
    ops::Range,
    sync::Arc,
    time::Duration,
};

use crate::{
    model::{Condition, Pod, Policy, Snapshot, Warning},
    thanos::{
        Counters, Detail, Metrics, NoAnswer, NotableTenants, Probe, SeriesLimits, Storage, WritePorts, Writes,
    },
    time::{Clock, Time},
};

const CALLS_AT_ONCE: usize = 16;
/// An answer takes memory for each tenant, beside the last one, while it is read.
const TENANTS_AT_ONCE: usize = 80_000;
const MOST_WATCHED_TENANTS: usize = 64;
/// Of each pod. The last two samples stay longer.
const SAMPLES_KEPT_FOR: Duration = Duration::from_mins(3);
const MOST_SAMPLES: usize = 64;
/// After a pod was last scraped.
const KEPT_FOR: Duration = Duration::from_mins(5);
/// A pod that has just crashed refuses connections too, until it turns unready.
const BLOCKED_AFTER: Duration = Duration::from_secs(90);

/// One run of one process. Another pod or container counts from zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScrapeTarget {
    pub pod: String,
    pub address: SocketAddr,
    uid: String,
    restarts: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    #[default]
    AtRest,
    /// A rule waits for the answers.
    Quick,
}

#[derive(Debug, Default)]
pub struct WantedScrapes {
    pub routers: Vec<ScrapeTarget>,
    pub pace_of_routers: Pace,
    pub receivers: Vec<WantedScrape>,
    /// Some pod may be refusing these, so every pod is asked for their appended samples.
    watched_tenants: Vec<String>,
}

#[derive(Debug)]
pub struct WantedScrape {
    target: ScrapeTarget,
    /// A call that began earlier is too old.
    due: Time,
    detail: Detail,
    ports: Option<WritePorts>,
}

/// One call to make.
#[derive(Debug)]
pub struct ScrapeRequest {
    pub target: ScrapeTarget,
    pub detail: Detail,
    /// To be probed meanwhile.
    pub ports: Option<WritePorts>,
    pub watched_tenants: Vec<String>,
}

#[derive(Debug)]
pub struct Scrapes {
    /// When this process took charge.
    pub since: Time,
    /// By address and UID. Two pods can show one address, as when the status of a lost node's pod is out of date.
    by_pod: BTreeMap<(SocketAddr, String), PodScrapes>,
}

#[derive(Debug)]
pub struct PodScrapes {
    pub target: ScrapeTarget,
    /// The oldest first.
    samples: VecDeque<Sample>,
    /// These three are of the latest sample only.
    pub tenants: NotableTenants,
    pub limits: SeriesLimits,
    pub storage: Option<Arc<Storage>>,
    /// The tenants that it has refused for their limit since the sample before.
    pub refused_tenants: Vec<String>,
    /// Of the last call.
    pub probe: Option<Probe>,
    /// The starts of the two calls between which it last took a write.
    pub wrote_after: Option<Time>,
    pub wrote_before: Time,
    /// For each watched tenant, the start of the last span within which it appended a sample.
    pub appended_after: BTreeMap<String, Time>,
    /// When the last call that has ended began.
    pub heard_at: Time,
    /// Why the last call brought no sample.
    pub error: Option<NoAnswer>,
    started_at: Time,
    is_under_way: bool,
}

/// The counters were read at some moment of `taken`.
#[derive(Clone, Debug)]
pub struct Sample {
    pub taken: Range<Time>,
    pub counters: Counters,
}

impl ScrapeTarget {
    pub fn new(name: &str, pod: &Pod, port: Option<u16>) -> Option<Self> {
        let address = SocketAddr::new(pod.ip?, port?);
        Some(Self { pod: name.into(), address, uid: pod.uid.clone(), restarts: pod.restarts })
    }

    fn key(&self) -> (SocketAddr, String) {
        (self.address, self.uid.clone())
    }

    pub fn is_same_run(&self, pod: &Pod) -> bool {
        self.uid == pod.uid && self.restarts == pod.restarts
    }

    pub fn is_receiver_of(&self, pod: &Pod) -> bool {
        self.is_same_run(pod)
            && pod.ip == Some(self.address.ip())
            && pod.http_port == Some(self.address.port())
    }
}

impl Pace {
    pub fn of_rounds(self, policy: &Policy) -> Duration {
        self.interval(Duration::from_mins(1), Duration::from_secs(5), policy)
    }

    pub fn of_routers(self, policy: &Policy) -> Duration {
        self.interval(Duration::from_secs(15), Duration::from_secs(3), policy)
    }

    /// Short delays must still have room for a few samples.
    fn interval(self, at_rest: Duration, quick: Duration, policy: &Policy) -> Duration {
        let quick = (policy.reconnect_delay / 8).clamp(Duration::from_millis(250), quick);
        match self {
            Self::AtRest => (policy.grow_after / 5).clamp(quick, at_rest),
            Self::Quick => quick,
        }
    }
}

impl WantedScrapes {
    pub fn add_probed(&mut self, target: ScrapeTarget, due: Time, ports: WritePorts) {
        self.receivers.push(WantedScrape { target, due, detail: Detail::Totals, ports: Some(ports) });
    }

    pub fn add_unready(&mut self, target: ScrapeTarget, due: Time) {
        self.receivers.push(WantedScrape { target, due, detail: Detail::Totals, ports: None });
    }

    pub fn add_retiring(&mut self, target: ScrapeTarget, due: Time) {
        self.receivers.push(WantedScrape { target, due, detail: Detail::Tenants, ports: None });
    }

    pub fn watch(&mut self, tenant: &String) {
        if self.watched_tenants.len() < MOST_WATCHED_TENANTS && !self.watched_tenants.contains(tenant) {
            self.watched_tenants.push(tenant.clone());
        }
    }
}

impl Sample {
    /// `None` if the process has restarted since.
    pub fn writes_since(&self, earlier: &Self) -> Option<Writes> {
        let elapsed = self.taken.end.since(earlier.taken.start);
        let is_same_process = !self.counters.have_fallen_since(&earlier.counters);
        is_same_process.then(|| self.counters.writes_since(&earlier.counters, elapsed))
    }
}

impl Scrapes {
    pub fn new(since: Time) -> Self {
        Self { since, by_pod: BTreeMap::new() }
    }

    /// Those of `wanted` to scrape now.
    pub fn start(&mut self, wanted: &WantedScrapes, policy: &Policy, clock: &Clock) -> Vec<ScrapeRequest> {
        self.by_pod.retain(|_, scrapes| clock.now() < scrapes.started_at + KEPT_FOR);
        let known = |target: &ScrapeTarget| {
            self.by_pod.get(&target.key()).filter(|scrapes| scrapes.target == *target)
        };
        let last_start = |target: &ScrapeTarget| Some(known(target)?.started_at);
        let interval = wanted.pace_of_routers.of_routers(policy);
        let mut due = Vec::new();
        // Routers go first, or many slow receivers would keep them waiting.
        for target in &wanted.routers {
            if known(target)
                .is_none_or(|last| !last.is_under_way && clock.has_reached(last.started_at + interval))
            {
                due.push(target);
            }
        }
        // Or more slow routers than there are calls would keep the last ones from ever being asked.
        due.sort_by_key(|target| last_start(target));
        let mut receivers: Vec<_> = wanted.receivers.iter().collect();
        receivers
            .retain(|scrape| last_start(&scrape.target) < Some(scrape.due) && clock.has_reached(scrape.due));
        receivers.sort_by_key(|scrape| scrape.due);
        due.extend(receivers.iter().map(|scrape| &scrape.target));

        let under_way = self.by_pod.values().filter(|scrapes| scrapes.is_under_way);
        let mut tenants: usize = under_way.clone().map(PodScrapes::tenant_count).sum();
        let under_way = under_way.count();
        let mut started = Vec::new();
        for target in due {
            if under_way + started.len() >= CALLS_AT_ONCE {
                break;
            }
            let scrapes = self.by_pod.entry(target.key()).or_insert_with(|| PodScrapes::new(target));
            if scrapes.is_under_way {
                continue;
            }
            if scrapes.target != *target {
                *scrapes = PodScrapes::new(target);
            }
            if scrapes.tenant_count() > 0 && tenants >= TENANTS_AT_ONCE {
                continue;
            }
            tenants += scrapes.tenant_count();
            scrapes.started_at = clock.now();
            scrapes.is_under_way = true;
            // One pod can be a router, be probed and retire. Each call then serves all of that.
            let as_receiver = || wanted.receivers.iter().filter(|scrape| scrape.target == *target);
            let wants_tenants = as_receiver().any(|scrape| scrape.detail == Detail::Tenants);
            started.push(ScrapeRequest {
                target: target.clone(),
                detail: if wants_tenants { Detail::Tenants } else { Detail::Totals },
                ports: as_receiver().find_map(|scrape| scrape.ports),
                watched_tenants: wanted.watched_tenants.clone(),
            });
        }
        started
    }

    pub fn finish(
        &mut self,
        target: &ScrapeTarget,
        answer: Result<Metrics, NoAnswer>,
        probe: Option<Probe>,
        now: Time,
    ) {
        let Some(scrapes) = self.by_pod.get_mut(&target.key()) else { return };
        scrapes.is_under_way = false;
        scrapes.heard_at = scrapes.started_at;
        scrapes.error = answer.as_ref().err().cloned();
        if let Ok(metrics) = answer {
            scrapes.add(metrics, now);
        }
        scrapes.probe = probe;
    }

    pub fn for_receiver(&self, pod: &Pod) -> Option<&PodScrapes> {
        self.for_port(pod, pod.http_port)
    }

    /// `None` until a call to this very process has ended.
    pub fn for_port(&self, pod: &Pod, port: Option<u16>) -> Option<&PodScrapes> {
        let scrapes = self.by_pod.get(&(SocketAddr::new(pod.ip?, port?), pod.uid.clone()))?;
        let has_ended = scrapes.error.is_some() || scrapes.latest().is_some();
        (scrapes.target.is_same_run(pod) && has_ended).then_some(scrapes)
    }

    /// Of all the reasons for a failed scrape, only this one can be mended.
    pub fn warning(&self, snapshot: &Snapshot) -> Option<Warning> {
        let is_blocked = |scrapes: &&PodScrapes| {
            let pod = snapshot.pod(&scrapes.target.pod);
            matches!(scrapes.error, Some(NoAnswer::NoConnection(_)))
                && scrapes.latest().is_none_or(|latest| scrapes.heard_at > latest.taken.end + BLOCKED_AFTER)
                && pod.is_some_and(|pod| {
                    let was_ready = pod.ready_changed <= Some(scrapes.heard_at);
                    pod.condition == Condition::Available && was_ready && scrapes.target.is_same_run(pod)
                })
        };
        let target = &self.by_pod.values().find(is_blocked)?.target;
        Some(Warning::MetricsBlocked { pod: target.pod.clone(), port: target.address.port() })
    }
}

impl PodScrapes {
    fn new(target: &ScrapeTarget) -> Self {
        Self {
            target: target.clone(),
            samples: VecDeque::new(),
            tenants: NotableTenants::default(),
            limits: SeriesLimits::default(),
            storage: None,
            refused_tenants: Vec::new(),
            probe: None,
            wrote_after: None,
            wrote_before: Time::EPOCH,
            appended_after: BTreeMap::new(),
            heard_at: Time::EPOCH,
            error: None,
            started_at: Time::EPOCH,
            is_under_way: false,
        }
    }

    fn tenant_count(&self) -> usize {
        self.storage.as_ref().map_or(0, |storage| storage.tenants().len())
    }

    fn add(&mut self, Metrics { counters, tenants, limits, storage }: Metrics, now: Time) {
        // The process restarted, and its pod does not show that yet.
        if self.latest().is_some_and(|latest| counters.have_fallen_since(&latest.counters)) {
            *self = Self { heard_at: self.heard_at, started_at: self.started_at, ..Self::new(&self.target) };
        }
        let earlier = self.samples.back();
        if counters.took_writes_since(&earlier.map(|earlier| earlier.counters).unwrap_or_default()) {
            self.wrote_after = earlier.map(|earlier| earlier.taken.start);
            self.wrote_before = self.started_at;
        }
        self.appended_after.retain(|name, _| tenants.appended_of(name).is_some());
        for (name, appended) in &tenants.appended {
            if let Some(earlier) = earlier
                && self.tenants.appended_of(name).is_some_and(|before| before < *appended)
            {
                self.appended_after.insert(name.clone(), earlier.taken.start);
            }
        }
        self.refused_tenants.clear();
        for (tenant, requests) in limits.refused_requests.iter().filter(|_| earlier.is_some()) {
            if Some(requests) > self.limits.refused_requests.get(tenant) && *requests > 0 {
                self.refused_tenants.push(tenant.clone());
            }
        }
        self.tenants = tenants;
        self.limits = limits;
        self.storage = storage.map(Arc::new);
        self.samples.push_back(Sample { taken: self.started_at..now, counters });
        while self.samples.len() > MOST_SAMPLES
            || (self.samples.len() > 2 && self.samples[0].taken.end + SAMPLES_KEPT_FOR < now)
        {
            self.samples.pop_front();
        }
    }

    /// The oldest first.
    pub fn samples(&self) -> impl DoubleEndedIterator<Item = &Sample> {
        self.samples.iter()
    }

    /// The latest sample, unless a scrape has failed since.
    pub fn current(&self) -> Option<&Sample> {
        if self.error.is_none() { self.latest() } else { None }
    }

    pub fn latest(&self) -> Option<&Sample> {
        self.samples.back()
    }

    /// Since its process started.
    pub fn has_taken_writes(&self) -> bool {
        self.latest().is_some_and(|sample| sample.counters.has_taken_writes())
    }

    /// The spans within which `counter` rose, the latest first.
    pub fn rises(&self, counter: fn(&Counters) -> u64) -> impl Iterator<Item = Range<Time>> {
        std::iter::zip(&self.samples, self.samples.iter().skip(1))
            .rev()
            .filter(move |(before, after)| counter(&after.counters) > counter(&before.counters))
            .map(|(before, after)| before.taken.start..after.taken.end)
    }

    /// Since when `value` is known to have been as it is in the latest sample.
    pub fn steady_since<T: PartialEq>(&self, value: fn(&Counters) -> T) -> Option<Time> {
        let latest = value(&self.latest()?.counters);
        let steady = self.samples.iter().rev().take_while(|sample| value(&sample.counters) == latest);
        steady.last().map(|sample| sample.taken.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_two_samples_stay_however_far_apart_they_are() {
        let pod = Pod { ip: Some([127, 0, 0, 1].into()), ..Pod::default() };
        let mut scrapes = PodScrapes::new(&ScrapeTarget::new("a-0", &pod, Some(1)).unwrap());
        for round in 0..4 {
            scrapes
                .add(Metrics::default(), Time::EPOCH + (SAMPLES_KEPT_FOR + Duration::from_secs(1)) * round);
        }
        assert_eq!(scrapes.samples().count(), 2);
    }
}
