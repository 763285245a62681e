//! What differs from one simulated cluster to the next.

use std::{
    ops::{Range, RangeInclusive},
    time::Duration,
};

use crate::{model::Mode, thanos::Algorithm};

#[derive(Clone, Debug)]
pub struct Setup {
    /// The ring "main" has one StatefulSet for each. Without zones, it has one.
    pub zones: usize,
    /// Of each.
    pub replicas: u32,
    pub copies: usize,
    pub algorithm: Algorithm,
    pub mode: Mode,
    pub is_ordered: bool,
    pub has_guard: bool,
    pub has_standby: bool,
    /// Or else somebody sets `spec.replicas`.
    pub scales_by_annotation: bool,
    /// Or else they run in another namespace.
    pub routers_are_visible: bool,
    /// Then there are no separate routers, and the senders keep their connection to one receiver.
    pub receivers_route: bool,
    pub uses_capnproto: bool,
    /// With Thanos's default, one slow receiver stalls a router.
    pub has_default_workers: bool,
    /// A NetworkPolicy lets the controller reach only the HTTP ports.
    pub blocks_probes: bool,
    pub has_endpoint_slices: bool,
    /// Now and then a watch lags, or the answer to a call that has landed is lost.
    pub has_hiccups: bool,
    pub file_delivery: FileDelivery,
    /// In seconds: how long a pod serves after it is deleted, then takes to flush, and takes to turn Ready.
    pub pre_stop: u64,
    pub flush: RangeInclusive<u64>,
    pub start: RangeInclusive<u64>,
    /// What the receivers say of themselves.
    pub minor_version: u32,
    /// The seconds that each router takes to find a pod's new address.
    pub reconnect: [RangeInclusive<u64>; 2],
    /// The controller gets the answers to its scrapes only this often.
    pub scrape_period: Duration,
    pub block_duration: Duration,
    /// How often pods move and writes flow.
    pub tick: Duration,
    /// At the start.
    pub series: u64,
    /// The ring "main" has a range of replicas.
    pub sizes_itself: bool,
    /// A pod that owns more series is killed a few minutes after each start.
    pub most_series: u64,
    /// Each tenant, and the seconds between its writes.
    pub senders: &'static [(&'static str, u64)],
    /// For the controller, after those that follow from the above.
    pub more_flags: &'static str,
}

/// What brings a new file to the routers.
#[derive(Clone, Copy, Debug)]
pub enum FileDelivery {
    Sync,
    Kubelet,
    /// The kubelet, and then Thanos's default `--receive.hashrings-file-refresh-interval`.
    RefreshInterval,
}

/// The most that a store gateway takes to find a block here, which is just within the `--store-delay` below.
pub const LONGEST_STORE_LAG: u64 = 9 * 60;
pub const SPARSE_SENDERS: &[(&str, u64)] = &[("rare", 300), ("big", 120)];

impl FileDelivery {
    /// From one look at the file to the next.
    pub fn seconds(self) -> RangeInclusive<u64> {
        match self {
            Self::Sync => 0..=0,
            Self::Kubelet => 60..=90,
            Self::RefreshInterval => 300..=390,
        }
    }
}

impl Setup {
    /// As `manifests/example`.
    pub fn example() -> Self {
        Self {
            zones: 3,
            replicas: 2,
            copies: 3,
            algorithm: Algorithm::Ketama,
            mode: Mode::ReadyOnly,
            is_ordered: false,
            has_guard: true,
            has_standby: false,
            scales_by_annotation: true,
            routers_are_visible: true,
            receivers_route: false,
            uses_capnproto: false,
            has_default_workers: false,
            blocks_probes: false,
            has_endpoint_slices: false,
            has_hiccups: false,
            file_delivery: FileDelivery::Sync,
            pre_stop: 30,
            flush: 1..=10,
            start: 5..=40,
            minor_version: 41,
            reconnect: [0..=90, 0..=90],
            scrape_period: Duration::from_millis(10),
            block_duration: Duration::from_hours(2),
            tick: Duration::from_secs(1),
            senders: &[("steady", 1), ("big", 1), ("rare", 300)],
            series: 6_000,
            sizes_itself: false,
            most_series: u64::MAX,
            more_flags: "",
        }
    }

    pub fn flags(&self) -> String {
        let mode = match self.mode {
            Mode::Static => "",
            Mode::ReadyOnly => "--allow-only-ready-replicas",
            Mode::Dynamic => "--allow-dynamic-scaling",
        };
        let Self { copies, algorithm, has_guard, more_flags, .. } = self;
        format!(
            "--configmap-name=base --configmap-generated-name=generated {mode} --replication-factor={copies} \
             --hashrings-algorithm={algorithm} --use-az-aware-hashring={} --manage-disruptions={has_guard} \
             --store-delay=10m {more_flags}",
            self.zones > 0
        )
    }

    /// Those of the ring "main".
    pub fn sets(&self) -> Range<usize> {
        0..self.zones.max(1)
    }

    /// Those that a StatefulSet of "main" can rightly have.
    pub fn sizes(&self) -> RangeInclusive<u32> {
        let fewest = self.copies.max(3).div_ceil(self.sets().len()) as u32;
        fewest..=if self.zones > 0 { 4 } else { 7 }
    }

    /// How many copies a write needs.
    pub fn quorum(&self) -> usize {
        if self.copies == 2 { 1 } else { self.copies / 2 + 1 }
    }
}
