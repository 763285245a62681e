//! One pod of `thanos receive`.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::pods::PodKey;
use crate::{
    k8s::POD_NAME_LABEL,
    thanos::{Counters, DataDir, Image, Shipping, StorageSpec, StorageToken},
    time::Time,
};

/// The tenant whose clock can be ahead.
pub const AHEAD: &str = "big";

pub struct Receiver {
    pub uid: u32,
    pub spec: PodSpec,
    /// Of its node.
    pub zone: &'static str,
    pub created: Time,
    pub phase: PodPhase,
    pub ready_changed: Time,
    pub restarts: u32,
    pub killed_at: Option<Time>,
    pub is_released: bool,
    pub is_evicted: bool,
    pub is_deleted_by_force: bool,
    /// What it replays after a crash.
    pub series_in_log: u64,
    /// When each router, and the querier, find this address.
    pub found_by_routers: [Time; 2],
    pub found_by_querier: Time,
    /// What is wrong with it although it is Ready, and until when.
    pub sickness: Option<(Sickness, Time)>,
    /// Its head refuses older samples of [`AHEAD`].
    pub head_begins: Time,
    pub counters: ProcessCounters,
}

/// What a pod gets from its StatefulSet.
#[derive(Clone, Debug)]
pub struct PodSpec {
    /// It also stands for the revision.
    pub template: PodTemplate,
    pub labels: BTreeMap<String, String>,
    pub storage: StorageSpec,
    pub termination_grace: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodTemplate {
    Good(u32),
    NeverReady,
    /// It crashes a few seconds after each start.
    CrashLoop,
    /// Ready, but neither routers nor queriers reach it.
    Deaf,
    /// The same, because it names another Service.
    Nameless,
    /// It keeps its data in another folder of the claim.
    MovesData,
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
    /// Its gRPC and Cap'n Proto ports take no connection.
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
    pub syncs: u64,
    pub failed_syncs: u64,
    pub next_sync: Time,
    /// As up to Thanos 0.40.
    pub shows_a_deleted_tenant: bool,
    /// Of the tenant "steady", and of [`AHEAD`].
    pub heads: [TenantHead; 2],
}

/// The most series of one tenant that a pod has owned lately. The first entry is the largest.
#[derive(Default)]
pub struct TenantHead(VecDeque<(Time, u64)>);

impl PodSpec {
    pub fn new(block_duration: Duration) -> Self {
        let storage = StorageSpec {
            data_dir: Some(DataDir(0)),
            shipping: Shipping::ToBucket,
            block_duration,
            longest_block: block_duration,
            image: Image::named("thanos:v0.41.0"),
            ..StorageSpec::default()
        };
        Self {
            template: PodTemplate::Good(0),
            labels: BTreeMap::new(),
            storage,
            termination_grace: Duration::from_mins(15),
        }
    }

    pub fn storage(&self) -> StorageSpec {
        match self.template {
            PodTemplate::MovesData => {
                StorageSpec { data_dir: Some(DataDir(1)), token: StorageToken(1), ..self.storage }
            }
            _ => self.storage,
        }
    }

    pub fn revision(&self) -> Option<String> {
        Some(format!("{:?}", self.template))
    }
}

impl PodTemplate {
    /// Its pods do not stay up, or cannot be reached.
    pub fn is_broken(self) -> bool {
        !matches!(self, Self::Good(_) | Self::MovesData)
    }
}

impl Receiver {
    pub fn labels(&self, key: PodKey) -> BTreeMap<String, String> {
        let mut labels = self.spec.labels.clone();
        labels.insert(POD_NAME_LABEL.into(), key.to_string());
        labels
    }

    pub fn is_ready(&self) -> bool {
        self.phase == PodPhase::Ready
    }

    /// One that was killed does so while it replays its log.
    pub fn shows_metrics(&self) -> bool {
        self.is_ready() || (matches!(self.phase, PodPhase::Failing { .. }) && self.killed_at.is_some())
    }

    pub fn is_stopping(&self) -> bool {
        matches!(self.phase, PodPhase::Stopping { .. })
    }

    pub fn is_serving(&self) -> bool {
        let is_running =
            matches!(self.phase, PodPhase::Ready | PodPhase::Stopping { serves_until: Some(_), .. });
        is_running && !matches!(self.spec.template, PodTemplate::Deaf | PodTemplate::Nameless)
    }

    pub fn is_queried_at(&self, now: Time) -> bool {
        self.is_serving() && self.found_by_querier <= now && self.sickness_at(now) != Some(Sickness::CutOff)
    }

    /// Whether every router and the querier reach it, and nothing is wrong with it.
    pub fn is_sound_at(&self, now: Time) -> bool {
        self.is_ready()
            && !self.spec.template.is_broken()
            && self.sickness_at(now).is_none()
            && self.head_begins <= now
            && self.found_by_querier <= now
            && self.found_by_routers.iter().all(|&time| time <= now)
    }

    pub fn sickness_at(&self, now: Time) -> Option<Sickness> {
        self.sickness.filter(|&(_, until)| now < until).map(|(sickness, _)| sickness)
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
}

impl TenantHead {
    pub fn series(&self) -> u64 {
        self.0.front().map_or(0, |&(_, series)| series)
    }

    /// It holds a series for `lingering` after its last sample.
    pub fn own(&mut self, series: u64, now: Time, lingering: Duration) {
        while self.0.pop_back_if(|(_, earlier)| *earlier <= series).is_some() {}
        self.0.push_back((now, series));
        while self.0.pop_front_if(|(time, _)| *time + lingering < now).is_some() {}
    }
}
