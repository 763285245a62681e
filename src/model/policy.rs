//! What the operator chose.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{address::Addressing, zone_keys::ZoneKeys};
use crate::thanos::RouterFlags;

#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub scale_timeout: Duration,
    pub scale_up_wait: Duration,
    /// `None` leaves it to the mode and the ring.
    pub removal_delay: Option<RemovalDelay>,
    pub disruption_grace: Duration,
    pub max_unavailable: MaxUnavailable,
    /// What the flags say; the rest is looked up in container arguments.
    pub routers: RouterFlags,
    pub zones: Zones,
    pub zone_keys: ZoneKeys,
    pub addressing: Addressing,
    pub manages_disruptions: bool,
    /// How long routers may take to reach a pod again after it turned Ready.
    pub reconnect_delay: Duration,
    /// The same if it was given by hand, since no evidence shortens it then.
    pub least_reconnect_wait: Duration,
    /// How long routers that cannot be asked may take to load a file.
    pub file_delay: Duration,
    /// How long queriers may take to find a pod after it turned Ready.
    pub query_delay: Duration,
    /// The same while the namespace has a querier, which without the guard is the only sign that it matters.
    pub query_delay_with_querier: Duration,
    /// How long store gateways may take to find a block after it was uploaded.
    pub store_delay: Duration,
    /// For how long a ring must need more pods before it grows, and fewer before it shrinks.
    pub grow_after: Duration,
    pub shrink_after: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    #[default]
    Static,
    ReadyOnly,
    Dynamic,
}

/// Where an endpoint's `az` comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zones {
    Off,
    BySet,
    /// From the pod, and failing that the StatefulSet's name.
    ByPod,
    /// The same, but with its node's zone before the name.
    ByNode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovalDelay {
    After(Duration),
    Never,
}

/// How many pods of a zone may be out for unavailability at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxUnavailable {
    Percent(u8),
    Count(usize),
}

impl Policy {
    /// The downtime that makes a member leave. `flushes` is for one that goes unready at every ring change.
    pub fn removal_delay(&self, flushes: bool) -> RemovalDelay {
        let is_quick = self.mode == Mode::Dynamic && !flushes;
        let usual = if is_quick { Duration::from_secs(5) } else { blip(flushes) };
        self.removal_delay.unwrap_or(RemovalDelay::After(usual))
    }

    /// The downtime after which a rollout takes an outdated pod for broken.
    pub fn broken_after(&self, flushes: bool) -> Duration {
        if let Some(RemovalDelay::After(delay)) = self.removal_delay { delay } else { blip(flushes) }
    }
}

/// How long a sound pod may be unready.
fn blip(flushes: bool) -> Duration {
    Duration::from_secs(if flushes { 600 } else { 30 })
}

impl MaxUnavailable {
    pub fn allowed(self, zone_size: usize) -> usize {
        match self {
            Self::Percent(percent) => (zone_size * usize::from(percent) / 100).max(1),
            Self::Count(count) => count,
        }
    }
}
