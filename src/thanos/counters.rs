//! What a Thanos process says when it is asked for its metrics.

use super::storage::Storage;

/// How much of a page of metrics to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Totals,
    Tenants,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metrics {
    pub counters: Counters,
    /// Only with [`Detail::Tenants`].
    pub storage: Option<Storage>,
}

/// Each counts calls of gRPC's `RemoteWrite` since the process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// From readers. A conflict counts, since the pod has those samples.
    pub taken: u64,
    pub forwarded: u64,
    /// Forwards again. Nothing says to whom.
    pub failed: u64,
    /// Of the file that a reader has loaded.
    pub config_hash: Option<u64>,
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
