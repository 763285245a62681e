//! A Thanos container that loads a hashrings file.

use std::time::Duration;

use crate::thanos::{Image, RouterFlags};

/// A container with `--receive.hashrings-file`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Router {
    /// The name of its Deployment, StatefulSet or the like.
    pub workload: String,
    pub flags: RouterFlags,
    /// Whether that file is seen to come from the generated ConfigMap.
    pub has_generated_file: bool,
    pub image: Image,
    pub http_port: Option<u16>,
    pub forwarding: Forwarding,
    pub workers: Option<Workers>,
    /// By its settings. Some apply only to some versions of Thanos.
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

impl Hazard {
    pub fn applies_to(self, minor_version: Option<u32>) -> bool {
        match self {
            Self::SubPath | Self::NoPreStop => true,
            Self::StallingCapnProto => matches!(minor_version, Some(37..=41)),
            Self::QuorumOfTwo => matches!(minor_version, Some(..37)),
            Self::DefaultWorkers => Workers::can_stall(minor_version),
        }
    }
}

impl Workers {
    /// Enough for 33 requests a second at replication factor 3.
    pub const ADVISED: u64 = 500;

    /// Whether that Thanos is known to stall once they are all busy.
    pub fn can_stall(minor_version: Option<u32>) -> bool {
        matches!(minor_version, Some(35..=41))
    }
}
