//! What pods have answered, and when to ask them again. A new leader starts with none.

use std::{
    collections::{BTreeMap, VecDeque},
    net::SocketAddr,
    ops::Range,
    time::Duration,
};

use crate::{
    model::{Pod, Policy},
    thanos::{Counters, Metrics, NoAnswer, Storage},
    time::Time,
};

const CALLS_AT_ONCE: usize = 8;
/// Of each source: a little over three minutes' worth.
const MOST_SAMPLES: usize = 64;
/// An answer from before a pod went down must last until the pod is back.
const KEPT_FOR: Duration = Duration::from_mins(15);

/// One run of one process. Another pod or container counts from zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScrapeTarget {
    pub pod: String,
    pub address: SocketAddr,
    uid: String,
    restarts: u32,
}

#[derive(Debug)]
pub struct Scrapes {
    /// When this process took charge.
    pub since: Time,
    answers: BTreeMap<SocketAddr, PodScrapes>,
}

#[derive(Debug)]
pub struct PodScrapes {
    pub source: ScrapeTarget,
    /// The oldest first.
    samples: VecDeque<Sample>,
    /// Of the latest sample only, since it grows with the tenants.
    pub storage: Option<Storage>,
    /// When the last call that has ended began.
    pub heard_at: Time,
    /// Why the last call brought no sample.
    pub error: Option<NoAnswer>,
    asked_at: Time,
    is_being_asked: bool,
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
}

impl Scrapes {
    pub fn new(since: Time) -> Self {
        Self { since, answers: BTreeMap::new() }
    }

    /// Those of `wanted` to ask now, and when to be called again if no answer comes first.
    pub fn start_asking(
        &mut self,
        wanted: &[ScrapeTarget],
        policy: &Policy,
        now: Time,
    ) -> (Vec<ScrapeTarget>, Option<Time>) {
        // A short delay must still have room for a few answers.
        let period = (policy.reconnect_delay / 8).clamp(Duration::from_millis(250), Duration::from_secs(3));
        self.answers.retain(|_, answers| now < answers.asked_at + KEPT_FOR);
        let turn = |source: &ScrapeTarget| match self.answers.get(&source.address) {
            Some(answers) if answers.is_being_asked => None,
            Some(answers) if answers.source == *source => Some(answers.asked_at + period),
            _ => Some(Time::EPOCH),
        };
        let mut turns: Vec<_> = wanted.iter().filter_map(|source| Some((turn(source)?, source))).collect();
        turns.sort_by_key(|&(time, _)| time);

        let under_way = self.answers.values().filter(|answers| answers.is_being_asked).count();
        let mut asked = Vec::new();
        for (time, source) in turns {
            if under_way + asked.len() >= CALLS_AT_ONCE || time > now {
                return (asked, Some(time).filter(|&time| time > now));
            }
            let answers = self.answers.entry(source.address).or_insert_with(|| PodScrapes::new(source));
            if !answers.is_being_asked {
                if answers.source != *source {
                    *answers = PodScrapes::new(source);
                }
                (answers.asked_at, answers.is_being_asked) = (now, true);
                asked.push(source.clone());
            }
        }
        (asked, None)
    }

    pub fn answered(&mut self, address: SocketAddr, answer: Result<Metrics, NoAnswer>, now: Time) {
        let Some(answers) = self.answers.get_mut(&address) else { return };
        (answers.is_being_asked, answers.heard_at, answers.error) =
            (false, answers.asked_at, answer.as_ref().err().cloned());
        let Ok(Metrics { counters, storage }) = answer else { return };
        answers.storage = storage;
        // The process restarted, and its pod does not show that yet.
        let has_fallen = |old: &Counters| {
            counters.taken < old.taken || counters.forwarded < old.forwarded || counters.failed < old.failed
        };
        if answers.latest().is_some_and(|latest| has_fallen(&latest.counters)) {
            answers.samples.clear();
        }
        if answers.samples.len() == MOST_SAMPLES {
            answers.samples.pop_front();
        }
        answers.samples.push_back(Sample { taken: answers.asked_at..now, counters });
    }

    /// `None` until a call to this very process has ended.
    pub fn of(&self, pod: &Pod, port: Option<u16>) -> Option<&PodScrapes> {
        let answers = self.answers.get(&SocketAddr::new(pod.ip?, port?))?;
        let is_same_run = answers.source.uid == pod.uid && answers.source.restarts == pod.restarts;
        (is_same_run && (answers.error.is_some() || answers.latest().is_some())).then_some(answers)
    }

    pub fn all(&self) -> impl Iterator<Item = &PodScrapes> {
        self.answers.values()
    }
}

impl PodScrapes {
    fn new(source: &ScrapeTarget) -> Self {
        let (source, samples, storage) = (source.clone(), VecDeque::new(), None);
        Self {
            source,
            samples,
            storage,
            heard_at: Time::EPOCH,
            error: None,
            asked_at: Time::EPOCH,
            is_being_asked: false,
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
