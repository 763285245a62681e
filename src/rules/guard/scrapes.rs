//! What pods' metrics have shown, and when to scrape them again. A new leader starts with nothing.

use std::{
    collections::{BTreeMap, VecDeque},
    net::SocketAddr,
    ops::Range,
    time::Duration,
};

use crate::{
    model::{Pod, Policy},
    thanos::{Counters, Detail, Metrics, NoAnswer, NotableTenants, Storage},
    time::{Clock, Time},
};

const CALLS_AT_ONCE: usize = 16;
/// Pods are spread over their interval in slots of this length, so that one step serves many scrapes.
const SLOT: Duration = Duration::from_secs(3);
const PODS_IN_A_SLOT: usize = 16;
/// Of each pod. The last two samples stay longer.
const SAMPLES_KEPT_FOR: Duration = Duration::from_mins(3);
const MOST_SAMPLES: usize = 64;
/// After a pod was last scraped.
const KEPT_FOR: Duration = Duration::from_mins(5);

/// One run of one process. Another pod or container counts from zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScrapeTarget {
    pub pod: String,
    pub address: SocketAddr,
    uid: String,
    restarts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScrapeInterval {
    /// A rule waits for the answer.
    Short,
    /// Of routers, and of members while a router fails.
    Medium,
    Long,
}

#[derive(Debug)]
pub struct WantedScrape {
    pub target: ScrapeTarget,
    pub interval: ScrapeInterval,
    pub detail: Detail,
}

#[derive(Debug, Default)]
pub struct WantedScrapes {
    pub routers: Vec<WantedScrape>,
    pub receivers: Vec<WantedScrape>,
    /// Some pod may be refusing these, so every pod is asked for their appended samples.
    pub watched_tenants: Vec<String>,
}

/// One call to make.
#[derive(Debug)]
pub struct ScrapeRequest {
    pub target: ScrapeTarget,
    pub detail: Detail,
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
    /// How many samples there have been.
    pub answers: u32,
    /// These two are of the latest sample only.
    pub tenants: NotableTenants,
    pub storage: Option<Storage>,
    /// The last span within which it took a write.
    pub last_write: Option<Range<Time>>,
    /// From then until the latest sample, it took none.
    pub no_write_since: Time,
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
#[derive(Debug)]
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
}

impl ScrapeInterval {
    pub fn length(self, policy: &Policy) -> Duration {
        // A short delay must still have room for a few samples.
        let short = (policy.reconnect_delay / 8).clamp(Duration::from_millis(250), SLOT);
        let long = (policy.grow_after / 5).clamp(short, Duration::from_mins(1));
        match self {
            Self::Short => short,
            Self::Medium => long.min(Duration::from_secs(15)),
            Self::Long => long,
        }
    }

    /// `index` is the pod's place in its list.
    fn next_turn(self, last: Time, index: usize, policy: &Policy) -> Time {
        let length = self.length(policy);
        if self == Self::Short {
            return last + length;
        }
        let (length, slot) = (length.as_millis(), SLOT.as_millis());
        let offset = (index / PODS_IN_A_SLOT) as u128 * slot % length;
        let elapsed = (last.since(Time::EPOCH).as_millis() + length - offset) % length;
        last + Duration::from_millis((length - elapsed) as u64)
    }
}

impl Scrapes {
    pub fn new(since: Time) -> Self {
        Self { since, by_pod: BTreeMap::new() }
    }

    /// Those of `wanted` to scrape now.
    pub fn start(&mut self, wanted: &WantedScrapes, policy: &Policy, clock: &Clock) -> Vec<ScrapeRequest> {
        self.by_pod.retain(|_, scrapes| clock.now() < scrapes.started_at + KEPT_FOR);
        let mut due = Vec::new();
        for (is_receiver, list) in [(false, &wanted.routers), (true, &wanted.receivers)] {
            for (index, scrape) in list.iter().enumerate() {
                let turn = match self.by_pod.get(&scrape.target.key()) {
                    Some(scrapes) if scrapes.is_under_way => continue,
                    Some(scrapes) if scrapes.target == scrape.target => {
                        scrape.interval.next_turn(scrapes.started_at, index, policy)
                    }
                    _ => Time::EPOCH,
                };
                if clock.has_reached(turn) {
                    due.push(((is_receiver, turn), scrape));
                }
            }
        }
        // Routers go first, or many slow receivers would keep them waiting.
        due.sort_by_key(|&(order, _)| order);
        // A pod can be in both lists.
        let detail_of = |target: &ScrapeTarget| {
            let needs_tenants =
                |scrape: &WantedScrape| scrape.detail == Detail::Tenants && scrape.target == *target;
            if wanted.receivers.iter().any(needs_tenants) { Detail::Tenants } else { Detail::Totals }
        };

        let under_way = self.by_pod.values().filter(|scrapes| scrapes.is_under_way).count();
        let mut started = Vec::new();
        for (_, WantedScrape { target, .. }) in due {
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
            scrapes.started_at = clock.now();
            scrapes.is_under_way = true;
            started.push(ScrapeRequest {
                target: target.clone(),
                detail: detail_of(target),
                watched_tenants: wanted.watched_tenants.clone(),
            });
        }
        started
    }

    pub fn finish(&mut self, target: &ScrapeTarget, answer: Result<Metrics, NoAnswer>, now: Time) {
        let Some(scrapes) = self.by_pod.get_mut(&target.key()) else { return };
        scrapes.is_under_way = false;
        scrapes.heard_at = scrapes.started_at;
        scrapes.error = answer.as_ref().err().cloned();
        if let Ok(metrics) = answer {
            scrapes.add(metrics, now);
        }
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

    pub fn all(&self) -> impl Iterator<Item = &PodScrapes> {
        self.by_pod.values()
    }
}

impl PodScrapes {
    fn new(target: &ScrapeTarget) -> Self {
        Self {
            target: target.clone(),
            samples: VecDeque::new(),
            answers: 0,
            tenants: NotableTenants::default(),
            storage: None,
            last_write: None,
            no_write_since: Time::EPOCH,
            appended_after: BTreeMap::new(),
            heard_at: Time::EPOCH,
            error: None,
            started_at: Time::EPOCH,
            is_under_way: false,
        }
    }

    fn add(&mut self, Metrics { counters, tenants, storage }: Metrics, now: Time) {
        // The process restarted, and its pod does not show that yet.
        if self.latest().is_some_and(|latest| counters.have_fallen_since(&latest.counters)) {
            *self = Self { heard_at: self.heard_at, started_at: self.started_at, ..Self::new(&self.target) };
        }
        let earlier = self.samples.back();
        if counters.took_writes_since(&earlier.map(|earlier| earlier.counters).unwrap_or_default()) {
            self.last_write = earlier.map(|earlier| earlier.taken.start..now);
            self.no_write_since = now;
        }
        self.appended_after.retain(|name, _| tenants.appended_of(name).is_some());
        for (name, appended) in &tenants.appended {
            if let Some(earlier) = earlier
                && self.tenants.appended_of(name).is_some_and(|before| before < *appended)
            {
                self.appended_after.insert(name.clone(), earlier.taken.start);
            }
        }
        self.tenants = tenants;
        self.storage = storage;
        self.answers = self.answers.saturating_add(1);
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

    /// The spans within which `counter` rose, the latest first.
    pub fn rises(&self, counter: fn(&Counters) -> u64) -> impl Iterator<Item = Range<Time>> {
        self.spans(move |before, after| counter(after) > counter(before))
    }

    /// The same for its writes.
    pub fn writes(&self) -> impl Iterator<Item = Range<Time>> {
        self.spans(|before, after| after.took_writes_since(before))
    }

    fn spans(&self, has_changed: impl Fn(&Counters, &Counters) -> bool) -> impl Iterator<Item = Range<Time>> {
        std::iter::zip(&self.samples, self.samples.iter().skip(1))
            .rev()
            .filter(move |(before, after)| has_changed(&before.counters, &after.counters))
            .map(|(before, after)| before.taken.start..after.taken.end)
    }

    /// Since when `value` is known to have been as it is in the latest sample.
    pub fn steady_since<T: PartialEq>(&self, value: fn(&Counters) -> T) -> Option<Time> {
        let latest = value(&self.latest()?.counters);
        let steady = self.samples.iter().rev().take_while(|sample| value(&sample.counters) == latest);
        steady.last().map(|sample| sample.taken.end)
    }
}
