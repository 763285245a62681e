//! Where one receiver's samples are, as Thanos moves them from its head to blocks and on to the bucket.

use std::{collections::VecDeque, time::Duration};

use crate::time::Time;

/// It outlives its pod.
#[derive(Default)]
pub struct DataVolume {
    pub head: Head,
    head_since: Time,
    /// Of the tenant whose clock is ahead.
    pub future_sample: Time,
    pub oldest_sample: Option<Time>,
    newest_sample: Time,
    /// Each of these three says that all samples before it have come that far.
    flushed: Time,
    uploaded: Time,
    pub served_by_store: Time,
    /// When the store gateway will find the samples before each time.
    store_finds: VecDeque<(Time, Time)>,
    /// The name under which the pod's metrics show these samples. `None` once that tenant's folder is gone.
    pub tenant: Option<&'static str>,
    /// Someone other than the controller has scaled its pod away, or it is lost.
    pub is_abandoned: bool,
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

impl DataVolume {
    pub fn append(&mut self, now: Time, block_duration: Duration) {
        if self.newest_sample == now {
            return;
        }
        self.tenant.get_or_insert("t");
        self.oldest_sample.get_or_insert(now);
        self.newest_sample = now;
        if self.head == Head::Empty {
            self.head_since = now;
        }
        self.head =
            if self.head == Head::Empty && self.has_blocks() { Head::OneTimestamp } else { Head::Many };
        while now.since(self.head_since) > block_duration * 3 / 2 {
            self.head_since = self.head_since + block_duration;
            self.flushed = self.head_since;
        }
    }

    pub fn flush(&mut self) {
        match self.head {
            Head::Empty | Head::OneTimestamp => {}
            Head::Many => {
                self.flushed = self.newest_sample;
                self.head_since = self.newest_sample;
                self.head = Head::LeftByFlush;
            }
            Head::LeftByFlush => {
                self.flushed = self.newest_sample + Duration::from_millis(1);
                self.head = Head::Empty;
            }
        }
    }

    pub fn abandoned(self) -> Self {
        Self { is_abandoned: true, ..self }
    }

    pub fn has_blocks(&self) -> bool {
        self.flushed > Time::EPOCH
    }

    pub fn has_blocks_to_upload(&self) -> bool {
        self.uploaded < self.flushed
    }

    pub fn upload(&mut self, found_by_store: Time) {
        self.uploaded = self.flushed;
        self.store_finds.push_back((found_by_store, self.uploaded));
    }

    pub fn run_store_gateway(&mut self, now: Time) {
        while let Some((_, until)) = self.store_finds.pop_front_if(|(time, _)| *time <= now) {
            self.served_by_store = until;
        }
    }

    /// Whether a store gateway serves every sample that it ever took.
    pub fn is_in_store(&self) -> bool {
        self.oldest_sample.is_none() || self.served_by_store > self.newest_sample
    }
}
