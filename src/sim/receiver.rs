//! One pod of `thanos receive`, and the volume that outlives it.

use std::{collections::VecDeque, time::Duration};

use super::{
    Simulation,
    api_server::PodTemplate,
    pods::{PodKey, PodSet},
    series::HeadSeries,
    setup::LONGEST_STORE_LAG,
};
use crate::{
    rules::health::ScrapeRequest,
    thanos::{Counters, Detail, Metrics, NotableTenants, Storage, Tenant},
    time::Time,
};

const SYNC_PERIOD: Duration = Duration::from_secs(30);
/// The tenant whose clock can be ahead.
pub const AHEAD: &str = "big";

pub struct Receiver {
    pub uid: u32,
    pub template: PodTemplate,
    pub created: Time,
    pub phase: PodPhase,
    pub ready_changed: Time,
    pub restarts: u32,
    pub killed_at: Option<Time>,
    pub is_released: bool,
    /// When each router, and the querier, find this address.
    pub found_by_routers: [Time; 2],
    pub found_by_querier: Time,
    /// What is wrong with it although it is Ready, and until when.
    pub sickness: Option<(Sickness, Time)>,
    /// Its head refuses older samples of [`AHEAD`].
    pub head_begins: Time,
    pub counters: ProcessCounters,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodPhase {
    Starting {
        until: Time,
    },
    Ready,
    /// It has crashed or hangs, and turns Ready again by itself.
    Failing {
        until: Time,
    },
    /// It serves during its preStop sleep, if it did before.
    Stopping {
        serves_until: Option<Time>,
        gone_at: Time,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sickness {
    /// It answers every write with an error, as with a read-only volume.
    Deaf,
    /// Its write ports take no connection.
    CutOff,
    /// Every answer comes a second late.
    Late,
    /// No write returns, as with a hung disk.
    Stuck,
}

/// Since the process started.
#[derive(Default)]
pub struct ProcessCounters {
    /// Those that Thanos shows as they are.
    pub shown: Counters,
    pub writes_of_ahead: u64,
    pub head_series: HeadSeries,
    syncs: u64,
    failed_syncs: u64,
    next_sync: Time,
}

/// Each of its times says that all samples before it have come that far.
#[derive(Default)]
pub struct DataVolume {
    pub head: Head,
    /// Of the tenant [`AHEAD`].
    pub future_sample: Time,
    newest_sample: Time,
    flushed: Time,
    uploaded: Time,
    pub served_by_store: Time,
    /// When the store gateway will find the samples before each time.
    store_finds: VecDeque<(Time, Time)>,
}

/// A flush ends just before the newest timestamp, unless the last flush ended there too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Head {
    #[default]
    Empty,
    /// No flush writes it out.
    OneTimestamp,
    Many,
    LeftByFlush,
}

impl Receiver {
    pub fn is_serving(&self) -> bool {
        let is_running =
            matches!(self.phase, PodPhase::Ready | PodPhase::Stopping { serves_until: Some(_), .. });
        is_running && self.template != PodTemplate::Deaf
    }

    pub fn sickness_at(&self, now: Time) -> Option<Sickness> {
        self.sickness.filter(|&(_, until)| now < until).map(|(sickness, _)| sickness)
    }

    pub fn misses_writes_at(&self, now: Time) -> bool {
        self.sickness_at(now).is_some_and(|sickness| sickness != Sickness::Late)
    }

    /// To a probe of its write port, if that takes a connection.
    pub fn time_to_answer(&self, now: Time) -> Option<Duration> {
        match self.sickness_at(now) {
            _ if !self.is_serving() => None,
            Some(Sickness::CutOff) => None,
            Some(Sickness::Late) => Some(Duration::from_secs(1)),
            _ => Some(Duration::from_millis(1)),
        }
    }

    pub fn is_stopping(&self) -> bool {
        matches!(self.phase, PodPhase::Stopping { .. })
    }

    pub fn metrics(&self, volume: &DataVolume, request: &ScrapeRequest) -> Metrics {
        let ProcessCounters { shown, writes_of_ahead, syncs, failed_syncs, .. } = self.counters;
        let mut storage = Storage { is_open: true, upload_failures: failed_syncs, ..Storage::default() };
        if volume.newest_sample > Time::EPOCH {
            let head_series = Some(u64::from(volume.head != Head::Empty));
            let blocks = Some(u64::from(volume.flushed > Time::EPOCH));
            storage
                .tenants
                .insert("t".into(), Tenant { head_series, blocks, syncs: Some(syncs), oldest_sample: None });
        }
        let head_series = self.counters.head_series.count();
        let counters = Counters { head_series, ..shown };
        let tenants = NotableTenants {
            largest: vec![(AHEAD.into(), head_series)],
            latest_heads: vec![(AHEAD.into(), self.head_begins)],
            appended: request
                .watched_tenants
                .iter()
                .map(|tenant| (tenant.clone(), writes_of_ahead))
                .collect(),
        };
        Metrics { counters, tenants, storage: (request.detail == Detail::Tenants).then_some(storage) }
    }
}

impl DataVolume {
    pub fn append(&mut self, now: Time) {
        if self.newest_sample != now {
            let follows_a_block = self.head == Head::Empty && self.flushed > Time::EPOCH;
            self.head = if follows_a_block { Head::OneTimestamp } else { Head::Many };
            self.newest_sample = now;
        }
    }

    pub fn flush(&mut self) {
        match self.head {
            Head::Empty | Head::OneTimestamp => {}
            Head::Many => {
                self.flushed = self.newest_sample;
                self.head = Head::LeftByFlush;
            }
            Head::LeftByFlush => {
                self.flushed = self.newest_sample + Duration::from_millis(1);
                self.head = Head::Empty;
            }
        }
    }
}

impl Simulation {
    pub(super) fn run_receivers(&mut self) {
        let now = self.now;
        let is_due = |pod: &Receiver| pod.phase == PodPhase::Ready && pod.counters.next_sync <= now;
        let syncing: PodSet =
            self.receivers.iter().filter(|(_, pod)| is_due(pod)).map(|(&key, _)| key).collect();
        for key in syncing.iter() {
            let has_synced = self.upload(key);
            let counters = &mut self.receivers.get_mut(&key).unwrap().counters;
            *(if has_synced { &mut counters.syncs } else { &mut counters.failed_syncs }) += 1;
            counters.next_sync = now + SYNC_PERIOD;
        }
        for volume in self.volumes.values_mut() {
            while let Some((_, until)) = volume.store_finds.pop_front_if(|(time, _)| *time <= now) {
                volume.served_by_store = until;
            }
        }
    }

    /// Returns whether the bucket now has every block.
    pub(super) fn upload(&mut self, key: PodKey) -> bool {
        let found_at = self.in_seconds(30..=LONGEST_STORE_LAG);
        let volume = self.volumes.entry(key).or_default();
        if volume.uploaded < volume.flushed && self.now >= self.faults.bucket_fails_until {
            volume.uploaded = volume.flushed;
            volume.store_finds.push_back((found_at, volume.uploaded));
        }
        volume.uploaded == volume.flushed
    }
}
