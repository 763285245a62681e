//! A Thanos container that loads a hashrings file.

use std::time::Duration;

use crate::thanos::RouterFlags;

/// A container with `--receive.hashrings-file`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Router {
    /// The name of its Deployment, StatefulSet or the like.
    pub workload: String,
    pub flags: RouterFlags,
    /// Whether that file is seen to come from the generated ConfigMap.
    pub has_generated_file: bool,
    pub http_port: Option<u16>,
    pub forwarding: Forwarding,
    /// Only of a Thanos that is known to stall once they are all busy.
    pub workers: Option<Workers>,
    pub hazards: Vec<Hazard>,
}

/// A setting of a router that will cost writes one day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hazard {
    SubPath,
    NoPreStop,
    StallingCapnProto,
    QuorumOfTwo,
    DefaultWorkers,
}

/// Those that a router has for each receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workers {
    pub count: u64,
    /// A slow receiver keeps one busy for this long.
    pub timeout: Duration,
}

/// How a router sends writes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Forwarding {
    /// A failure shows within `timeout`, and its peer is then left alone for at most `backoff`.
    Grpc { timeout: Duration, backoff: Duration },
    /// No counter shows these forwards.
    CapnProto,
    #[default]
    Unknown,
}

impl Workers {
    /// Enough for 33 requests a second at replication factor 3.
    pub const ADVISED: u64 = 500;
}
