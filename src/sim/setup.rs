//! What differs from one simulated cluster to the next.

use std::{ops::Range, time::Duration};

use fastrand::Rng;

use crate::model::Mode;

#[derive(Clone, Debug)]
pub struct Setup {
    /// Three StatefulSets that are a zone each, or else one.
    pub has_zones: bool,
    /// Of each.
    pub replicas: u32,
    pub copies: usize,
    pub mode: Mode,
    pub is_ordered: bool,
    pub has_guard: bool,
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
    pub file_delivery: FileDelivery,
    /// The most seconds that a router takes to find a pod's new address.
    pub longest_reconnect: u64,
    pub pre_stop_seconds: u64,
    pub scrape_time: Duration,
    /// How often pods move and writes flow.
    pub tick: Duration,
    /// At the start.
    pub series: u64,
    /// Each tenant, and the seconds between its writes.
    pub senders: &'static [(&'static str, u64)],
    /// For the controller, after those that follow from the above.
    pub more_flags: &'static str,
}

/// What brings a new file to the routers.
#[derive(Clone, Copy, Debug)]
pub enum FileDelivery {
    /// At once.
    Sync,
    /// Up to 90 s late.
    Kubelet,
    /// The kubelet, and then Thanos's default `--receive.hashrings-file-refresh-interval` of five minutes.
    RefreshInterval,
}

/// The most that a store gateway takes to find a block here, which is just within the `--store-delay` below.
pub const LONGEST_STORE_LAG: u64 = 9 * 60;

impl Setup {
    /// As `manifests/example`.
    pub fn example() -> Self {
        Self {
            has_zones: true,
            replicas: 2,
            copies: 3,
            mode: Mode::ReadyOnly,
            is_ordered: false,
            has_guard: true,
            scales_by_annotation: true,
            routers_are_visible: true,
            receivers_route: false,
            uses_capnproto: false,
            has_default_workers: false,
            blocks_probes: false,
            file_delivery: FileDelivery::Sync,
            longest_reconnect: 90,
            pre_stop_seconds: 30,
            scrape_time: Duration::from_millis(10),
            tick: Duration::from_secs(1),
            senders: &[("steady", 1), ("big", 1), ("rare", 300)],
            series: 6_000,
            more_flags: "",
        }
    }

    pub fn random(rng: &mut Rng) -> Self {
        let has_zones = rng.u8(..10) < 7;
        let routers_are_visible = rng.u8(..10) < 8;
        Self {
            has_zones,
            replicas: if has_zones { rng.u32(2..=3) } else { rng.u32(4..=6) },
            copies: 3,
            mode: if rng.u8(..10) < 2 { Mode::Dynamic } else { Mode::ReadyOnly },
            is_ordered: rng.u8(..10) < 2,
            scales_by_annotation: rng.u8(..10) < 8,
            routers_are_visible,
            receivers_route: routers_are_visible && rng.u8(..10) < 2,
            uses_capnproto: rng.u8(..10) < 1,
            has_default_workers: rng.u8(..10) < 3,
            blocks_probes: rng.u8(..10) < 1,
            file_delivery: match rng.u8(..10) {
                0..5 => FileDelivery::Sync,
                5..7 => FileDelivery::RefreshInterval,
                _ => FileDelivery::Kubelet,
            },
            longest_reconnect: [40, 170][rng.usize(..2)],
            pre_stop_seconds: [0, 30][rng.usize(..2)],
            // Quick scrapes double the steps, and so the time that a history takes.
            scrape_time: Duration::from_millis(if rng.u8(..10) == 0 { 10 } else { 4_000 }),
            ..Self::example()
        }
    }

    pub fn flags(&self) -> String {
        let mode = match self.mode {
            Mode::Static => "",
            Mode::ReadyOnly => "--allow-only-ready-replicas",
            Mode::Dynamic => "--allow-dynamic-scaling",
        };
        format!(
            "--configmap-name=base --configmap-generated-name=generated {mode} --replication-factor={} \
             --hashrings-algorithm=ketama --use-az-aware-hashring={} --manage-disruptions={} --store-delay=10m {}",
            self.copies, self.has_zones, self.has_guard, self.more_flags
        )
    }

    /// Those of the ring "main".
    pub fn sets(&self) -> Range<usize> {
        if self.has_zones { 0..3 } else { 0..1 }
    }
}
