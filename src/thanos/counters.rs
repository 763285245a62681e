//! What a Thanos process says when it is asked for its metrics.

use std::time::Duration;

use super::{series_limits::SeriesLimits, storage_metrics::Storage};
use crate::time::Time;

/// How much of a page of metrics to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Totals,
    Tenants,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Metrics {
    pub counters: Counters,
    pub tenants: NotableTenants,
    pub limits: SeriesLimits,
    /// Only with [`Detail::Tenants`].
    pub storage: Option<Storage>,
}

/// Sums over all tenants. Those that count do so from the start of the process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Writes from routers that a receiver answered with `OK`.
    pub accepted: u64,
    /// Those that it answered with `AlreadyExists`: some sample was a duplicate, or out of bounds.
    pub conflicts: u64,
    /// Writes from routers that it has begun, that it has ended in any way, and the time that those took.
    pub started: u64,
    pub handled: u64,
    pub handling_millis: u64,
    /// Samples.
    pub appended: u64,
    /// `None` if the page has none, or one that is no number.
    pub head_series: Option<u64>,
    /// A router's forwards that arrived.
    pub forwarded: u64,
    /// Those that did not. Nothing says to whom they went.
    pub failed: u64,
    /// Those of them that timed out.
    pub timed_out: u64,
    /// Remote writes and OTLP requests that a router has answered.
    pub requests: u64,
    /// Those that it answered with a 5xx.
    pub server_errors: u64,
    /// Of the file that a router has loaded.
    pub config_hash: Option<u64>,
    /// Until it is, a receiver replays its log and shows no sample.
    pub is_storage_open: bool,
    /// Of any tenant.
    pub oldest_sample: Option<Time>,
    /// The 41 of `0.41.0`.
    pub minor_version: Option<u32>,
}

/// What a receiver has done between two answers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Writes {
    pub samples: u64,
    /// Whether it answered one with `OK`.
    pub came_by_grpc: bool,
    /// How long one took, if there were any by gRPC.
    pub time: Option<Duration>,
}

/// A few tenants by name, however many the pod has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NotableTenants {
    /// Those with the most head series, the largest first.
    pub largest: Vec<(String, u64)>,
    /// Those whose heads begin latest. A head refuses older samples.
    pub latest_heads: Vec<(String, Time)>,
    /// The appended samples of those that the scrape asked for.
    pub appended: Vec<(String, u64)>,
}

impl NotableTenants {
    /// `None` unless the scrape asked for that tenant.
    pub fn appended_of(&self, tenant: &str) -> Option<u64> {
        self.appended.iter().find(|(name, _)| name == tenant).map(|(_, samples)| *samples)
    }
}

impl Counters {
    /// What a receiver routes to itself, or gets by Cap'n Proto, raises only its samples.
    pub fn took_writes_since(&self, earlier: &Self) -> bool {
        self.accepted > earlier.accepted || self.appended > earlier.appended
    }

    pub fn has_taken_writes(&self) -> bool {
        self.took_writes_since(&Self::default())
    }

    /// `elapsed` is the time since `earlier`.
    pub fn writes_since(&self, earlier: &Self, elapsed: Duration) -> Writes {
        let millis = self.handling_millis.saturating_sub(earlier.handling_millis);
        let mean =
            millis.checked_div(self.handled.saturating_sub(earlier.handled)).map(Duration::from_millis);
        let has_stayed_open = self.handled < earlier.started;
        Writes {
            samples: self.appended.saturating_sub(earlier.appended),
            came_by_grpc: self.accepted > earlier.accepted,
            time: if has_stayed_open { Some(elapsed) } else { mean },
        }
    }

    /// Whether these are of a newer process than `earlier`.
    pub fn have_fallen_since(&self, earlier: &Self) -> bool {
        self.accepted < earlier.accepted
            || self.conflicts < earlier.conflicts
            || self.started < earlier.started
            || self.forwarded < earlier.forwarded
            || self.failed < earlier.failed
    }
}

/// Why a pod's answer is missing, or of no use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoAnswer {
    #[error("its IP address or --http-address cannot be read from its pod")]
    NoAddress,
    #[error("no connection, {0}")]
    NoConnection(String),
    #[error("it answered {0}")]
    Status(u16),
    #[error("it does not answer in time")]
    TooSlow,
    #[error("its answer is too large")]
    TooLarge,
    #[error("its answer cannot be read, {0}")]
    Unreadable(String),
    /// In the API server's words.
    #[error("{0}")]
    Proxy(String),
}
