//! What pods' metrics have shown, and when to scrape them again. A new leader starts with nothing.

use std::{
    collections::{BTreeMap, VecDeque},
    net::SocketAddr,
    ops::Range,
    time::Duration,
};

use crate::{
    model::{Pod, Policy},
    thanos::{Counters, Metrics, NoAnswer, Storage},
    time::{Clock, Time},
};

const CALLS_AT_ONCE: usize = 8;
/// Of each pod: a little over three minutes' worth.
const MOST_SAMPLES: usize = 64;
/// A router's sample from before a pod went down must last until the pod is back.
const KEPT_FOR: Duration = Duration::from_mins(15);

/// One run of one process. Another pod or container counts from zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScrapeTarget {
    pub pod: String,
    pub address: SocketAddr,
    uid: String,
    restarts: u32,
}

/// The pods whose metrics a rule needs now.
#[derive(Debug, Default)]
pub struct WantedScrapes {
    pub routers: Vec<ScrapeTarget>,
    pub receivers: Vec<ScrapeTarget>,
}

#[derive(Debug)]
pub struct Scrapes {
    /// When this process took charge.
    pub since: Time,
    by_address: BTreeMap<SocketAddr, PodScrapes>,
}

#[derive(Debug)]
pub struct PodScrapes {
    pub target: ScrapeTarget,
    /// The oldest first.
    samples: VecDeque<Sample>,
    /// Of the latest sample only, since it grows with the tenants.
    pub storage: Option<Storage>,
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

    pub fn is_same_run(&self, pod: &Pod) -> bool {
        self.uid == pod.uid && self.restarts == pod.restarts
    }
}

impl Scrapes {
    pub fn new(since: Time) -> Self {
        Self { since, by_address: BTreeMap::new() }
    }

    /// Those of `wanted` to scrape now.
    pub fn start(&mut self, wanted: &WantedScrapes, policy: &Policy, clock: &Clock) -> Vec<ScrapeTarget> {
        // A short delay must still have room for a few samples.
        let period = (policy.reconnect_delay / 8).clamp(Duration::from_millis(250), Duration::from_secs(3));
        self.by_address.retain(|_, scrapes| clock.now() < scrapes.started_at + KEPT_FOR);
        let mut due = Vec::new();
        for (index, target) in wanted.routers.iter().chain(&wanted.receivers).enumerate() {
            let turn = match self.by_address.get(&target.address) {
                Some(scrapes) if scrapes.is_under_way => continue,
                Some(scrapes) if scrapes.target == *target => scrapes.started_at + period,
                _ => Time::EPOCH,
            };
            if clock.has_reached(turn) {
                let is_receiver = index >= wanted.routers.len();
                due.push(((is_receiver, turn), target));
            }
        }
        // Routers go first, or many slow receivers would keep them waiting.
        due.sort_by_key(|&(order, _)| order);

        let under_way = self.by_address.values().filter(|scrapes| scrapes.is_under_way).count();
        let mut started = Vec::new();
        for (_, target) in due {
            if under_way + started.len() >= CALLS_AT_ONCE {
                break;
            }
            let scrapes = self.by_address.entry(target.address).or_insert_with(|| PodScrapes::new(target));
            if scrapes.is_under_way {
                continue;
            }
            if scrapes.target != *target {
                *scrapes = PodScrapes::new(target);
            }
            scrapes.started_at = clock.now();
            scrapes.is_under_way = true;
            started.push(target.clone());
        }
        started
    }

    pub fn finish(&mut self, address: SocketAddr, answer: Result<Metrics, NoAnswer>, now: Time) {
        let Some(scrapes) = self.by_address.get_mut(&address) else { return };
        scrapes.is_under_way = false;
        scrapes.heard_at = scrapes.started_at;
        scrapes.error = answer.as_ref().err().cloned();
        let Ok(Metrics { counters, storage }) = answer else { return };
        scrapes.storage = storage;
        // The process restarted, and its pod does not show that yet.
        let has_fallen = |old: &Counters| {
            counters.taken < old.taken || counters.forwarded < old.forwarded || counters.failed < old.failed
        };
        if scrapes.latest().is_some_and(|latest| has_fallen(&latest.counters)) {
            scrapes.samples.clear();
        }
        if scrapes.samples.len() == MOST_SAMPLES {
            scrapes.samples.pop_front();
        }
        scrapes.samples.push_back(Sample { taken: scrapes.started_at..now, counters });
    }

    pub fn for_receiver(&self, pod: &Pod) -> Option<&PodScrapes> {
        self.for_port(pod, pod.http_port)
    }

    /// A receiver that cannot be scraped is not waited for.
    pub fn awaits_two_samples_of(&self, pod: &Pod) -> bool {
        match self.for_receiver(pod) {
            Some(scrapes) => scrapes.error.is_none() && scrapes.samples.len() < 2,
            None => pod.ip.is_some() && pod.http_port.is_some(),
        }
    }

    /// `None` until a call to this very process has ended.
    pub fn for_port(&self, pod: &Pod, port: Option<u16>) -> Option<&PodScrapes> {
        let scrapes = self.by_address.get(&SocketAddr::new(pod.ip?, port?))?;
        let has_ended = scrapes.error.is_some() || scrapes.latest().is_some();
        (scrapes.target.is_same_run(pod) && has_ended).then_some(scrapes)
    }

    pub fn all(&self) -> impl Iterator<Item = &PodScrapes> {
        self.by_address.values()
    }
}

impl PodScrapes {
    fn new(target: &ScrapeTarget) -> Self {
        Self {
            target: target.clone(),
            samples: VecDeque::new(),
            storage: None,
            heard_at: Time::EPOCH,
            error: None,
            started_at: Time::EPOCH,
            is_under_way: false,
        }
    }

    pub fn latest(&self) -> Option<&Sample> {
        self.samples.back()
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
