//! What the operator chose.

use std::{num::NonZeroU16, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Reader, StatefulSet};
use crate::hashring::{Algorithm, Endpoint, EndpointFormat, Routers};

#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub scale_timeout: Duration,
    pub scale_up_wait: Duration,
    /// `None` leaves it to the mode and the ring.
    pub removal_delay: Option<RemovalDelay>,
    pub disruption_grace: Duration,
    pub budget: Budget,
    /// What the flags say; the rest is looked up in container arguments.
    pub routers: Routers,
    pub zones: Zones,
    pub addressing: Addressing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovalDelay {
    After(Duration),
    Never,
}

/// How many pods of a zone may be out for unavailability at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    Percent(u8),
    Count(usize),
}

#[derive(Clone, Debug)]
pub struct Addressing {
    pub namespace: String,
    pub cluster_domain: String,
    pub port: NonZeroU16,
    pub capnproto_port: Option<NonZeroU16>,
    pub format: EndpointFormat,
}

impl Policy {
    pub(super) fn removal_delay(&self, reader: Option<Reader>) -> RemovalDelay {
        // Such pods go unready to flush at every change of the file, so each removal would cause the next.
        let flushes =
            reader.is_some_and(|r| r.algorithm.or(self.routers.algorithm) != Some(Algorithm::Ketama));
        let default_seconds = match self.mode {
            Mode::Static => return RemovalDelay::Never,
            _ if flushes => 600,
            Mode::ReadyOnly => 30,
            Mode::Dynamic => 5,
        };
        self.removal_delay.unwrap_or(RemovalDelay::After(Duration::from_secs(default_seconds)))
    }

    pub(super) fn routers(&self, reader: Option<Reader>) -> Routers {
        Routers {
            replication_factor: self.routers.replication_factor.or(reader.and_then(|r| r.replication_factor)),
            algorithm: self.routers.algorithm.or(reader.and_then(|r| r.algorithm)),
        }
    }
}

impl Budget {
    pub(super) fn allowed(self, zone_size: usize) -> usize {
        match self {
            Self::Percent(percent) => (zone_size * usize::from(percent) / 100).max(1),
            Self::Count(count) => count,
        }
    }
}

impl Addressing {
    pub fn address(&self, set: &StatefulSet, ordinal: u32) -> String {
        let Self { namespace, cluster_domain, port, .. } = self;
        let dot = if cluster_domain.is_empty() { "" } else { "." };
        format!("{}-{ordinal}.{}.{namespace}.svc{dot}{cluster_domain}:{port}", set.name, set.service)
    }

    /// The StatefulSet and ordinal of the pod that `address` names, if it is one in this namespace.
    pub fn pod_at<'a>(&self, address: &'a str) -> Option<(&'a str, u32)> {
        let (pod_and_service, _) = address.rsplit_once(".svc")?;
        let (pod, _) =
            pod_and_service.strip_suffix(self.namespace.as_str())?.strip_suffix('.')?.rsplit_once('.')?;
        let (set, ordinal) = pod.rsplit_once('-')?;
        Some((set, ordinal.parse().ok()?))
    }

    pub(super) fn endpoint(&self, address: &str, az: &str) -> Endpoint {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        Endpoint {
            address: address.into(),
            capnproto_address: self.capnproto_port.map(|port| format!("{host}:{port}")).unwrap_or_default(),
            az: az.into(),
            format: self.format,
            ..Endpoint::default()
        }
    }

    /// An endpoint that was written by hand, in the chosen format.
    pub(super) fn reformat(&self, endpoint: &Endpoint, az: &str) -> Endpoint {
        match self.format {
            EndpointFormat::Object => Endpoint { az: az.into(), format: self.format, ..endpoint.clone() },
            EndpointFormat::String => self.endpoint(&endpoint.address, ""),
        }
    }
}
