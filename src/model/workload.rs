//! StatefulSets and pods, cut down to what the rules read.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    ops::{Range, RangeInclusive},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    address::PodId, annotations::UnknownAnnotation, drain::Drain, router::Router, series::BadQuantity,
    updates::Updates,
};
use crate::{
    thanos::{StorageHarm, StorageSpec},
    time::Time,
};

/// The StatefulSet label that names its ring.
pub const RING_LABEL: &str = "controller.receive.thanos.io/hashring";

/// In all rings together.
pub const MAX_CANDIDATES: usize = 10_000;

pub type StatefulSets = BTreeMap<String, StatefulSet>;
/// Boxed, because a map that is filled in order leaves half of its slots empty.
pub type Pods = BTreeMap<String, Box<Pod>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatefulSet {
    pub name: String,
    pub ring: Option<String>,
    pub service: String,
    /// Of its selector, which cannot change.
    pub match_labels: BTreeMap<String, String>,
    pub ordinals: Range<u32>,
    pub min_ready: Duration,
    /// Whether Kubernetes would reset `spec.replicas` if its manifest lost that line.
    pub applier_owns_replicas: bool,
    /// `whenScaled: Delete`
    pub deletes_scaled_claims: bool,
    /// The one by which Reloader restarts its pods when the generated ConfigMap changes.
    pub reloader_annotation: Option<&'static str>,
    /// A container has the resizePolicy `RestartContainer`.
    pub restarts_on_resize: bool,
    pub drain: Drain,
    pub replicas_request: Option<ReplicasRequest>,
    pub series_per_pod: Option<Result<u64, BadQuantity>>,
    /// The tokens in its accept-storage annotation, with commas between them.
    pub accepted_storage: Option<String>,
    pub unknown_annotations: Vec<UnknownAnnotation>,
    /// Its resourceVersion, kept only beside a request, since every new one causes a pass.
    pub version: String,
    /// Of its pod template.
    pub routers: Vec<Router>,
    pub server: Server,
    pub storage: StorageSpec,
    /// Of its images and arguments, which read the same in a manifest as in the live object.
    pub containers_hash: u64,
    /// The zone that its pod template gives to every pod.
    pub template_zone: Option<String>,
    pub updates: Updates,
    pub progress: SetProgress,
}

/// What the replicas annotation says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplicasRequest {
    Number(u32),
    /// The controller chooses, by the ring's series.
    Range(RangeInclusive<u32>),
    /// The name of a StatefulSet, or a slip.
    Follow(String),
}

impl ReplicasRequest {
    pub fn parse(annotation: &str) -> Self {
        let word = annotation.trim().to_lowercase();
        if let Some((start, end)) = word.split_once('-')
            && let (Ok(start), Ok(end)) = (start.trim().parse(), end.trim().parse())
        {
            return Self::Range(start..=end);
        }
        word.parse().map_or(Self::Follow(word), Self::Number)
    }
}

/// What a pod template runs, as its first pod would.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Server {
    #[default]
    Unknown,
    OtherCommand(&'static str),
    Receive {
        grpc_port: Option<u16>,
        /// Of all its containers, since a proxy may stand before Thanos.
        declared_ports: Vec<u16>,
        local_endpoint: LocalEndpoint,
        /// Its HTTP port may want TLS or a password.
        has_http_config: bool,
    },
}

/// By `--receive.local-endpoint`, a receiver that reads a hashrings file finds itself in it.
#[derive(Clone, Debug, PartialEq)]
pub enum LocalEndpoint {
    /// It reads no such file, or its flags cannot be read.
    Unchecked,
    Missing,
    Address(String),
}

/// Why a pod's own arguments say that it takes no writes on `--port`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    OtherCommand,
    OtherPort,
}

/// How far the StatefulSet controller has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SetProgress {
    /// Whether the status describes the current spec.
    pub observed: bool,
    pub pods: usize,
    pub ready_pods: usize,
    pub update_revision: Option<String>,
    /// How many of the first candidates a rollout leaves alone.
    pub partition: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub uid: String,
    pub created: Option<Time>,
    pub condition: Condition,
    /// The Ready condition's `lastTransitionTime`, by the kubelet's clock.
    pub ready_changed: Option<Time>,
    pub zone: Option<String>,
    pub revision: Option<String>,
    /// `HOSTNAME.SUBDOMAIN`, which a pod keeps if its StatefulSet comes back with another service.
    pub host: Option<String>,
    pub routers: Box<[Router]>,
    pub misfit: Option<Misfit>,
    /// Of all its containers. Each resets that container's counters.
    pub restarts: u32,
    /// A container has ended, and the kubelet has not started it again yet.
    pub has_exited: bool,
    pub storage: StorageSpec,
    /// Whether it runs `thanos query`.
    pub is_querier: bool,
    /// These six are kept only where disruptions are managed.
    pub labels: Labels,
    pub ip: Option<IpAddr>,
    /// Of its `thanos receive`.
    pub http_port: Option<u16>,
    pub termination_grace: Duration,
    /// It gets no time to flush. The last moment of any deletion looks the same.
    pub is_deleted_by_force: bool,
    /// It has the release annotation.
    pub is_released: bool,
    /// When a container was last killed, as for lack of memory.
    pub killed_at: Option<Time>,
    /// Why it is not running, in the words of the kubelet or the scheduler.
    pub cause: Option<Box<str>>,
    pub stranded: Option<Box<Stranded>>,
}

/// How a pod is tied to a node that cannot run it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stranded {
    /// That node no longer reports.
    OnNode(String),
    /// The scheduler finds no node that has their volumes.
    ByClaims(Vec<String>),
}

/// As `key=value,key=value`, which takes a fifth of a map's memory. No label can hold either sign.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Box<str>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Condition {
    /// Ready, and not being deleted.
    Available,
    /// Running, but not Ready.
    Unready,
    #[default]
    NotRunning,
    Terminating,
    Missing,
    /// Pods cannot be seen, or the address is no pod's.
    Unknown,
}

impl Pod {
    /// It changes whenever the pod is replaced, or a container restarts.
    pub fn run(&self) -> String {
        format!("{}/{}", self.uid, self.restarts)
    }
}

impl Labels {
    pub fn new(labels: &BTreeMap<String, String>) -> Self {
        Self(labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",").into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(',').filter_map(|label| label.split_once('='))
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.into(), value.into())).collect()
    }
}

impl Server {
    pub fn misfit(&self, port: u16) -> Option<Misfit> {
        match self {
            Self::OtherCommand(_) => Some(Misfit::OtherCommand),
            Self::Receive { grpc_port: Some(served), declared_ports, .. } => {
                (*served != port && !declared_ports.contains(&port)).then_some(Misfit::OtherPort)
            }
            Self::Receive { .. } | Self::Unknown => None,
        }
    }
}

impl Condition {
    pub fn is_down(self) -> bool {
        !matches!(self, Self::Available | Self::Unknown)
    }
}

impl StatefulSet {
    pub fn pod(&self, ordinal: u32) -> PodId<'_> {
        PodId { set: &self.name, ordinal }
    }

    pub fn replicas(&self) -> u32 {
        self.ordinals.end - self.ordinals.start
    }

    pub fn replicas_range(&self) -> Option<&RangeInclusive<u32>> {
        if let Some(ReplicasRequest::Range(range)) = &self.replicas_request { Some(range) } else { None }
    }

    pub fn follows(&self, leader: &Self) -> bool {
        matches!(&self.replicas_request, Some(ReplicasRequest::Follow(name)) if *name == leader.name)
    }

    /// Whether `pod` is from its newest template.
    pub fn has_updated(&self, pod: &Pod) -> bool {
        pod.revision == self.progress.update_revision
    }

    /// By its accept-storage annotation.
    pub fn accepts(&self, harm: StorageHarm, storage: StorageSpec) -> bool {
        let mut accepted = self.accepted_storage.iter().flat_map(|tokens| tokens.split(','));
        accepted.any(|token| token.trim() == storage.token_for(harm).to_string())
    }

    /// Its ordinals, if it had that many replicas.
    pub fn ordinals_at(&self, replicas: u32) -> Range<u32> {
        self.ordinals.start..self.ordinals.start.saturating_add(replicas)
    }

    pub fn reports_all_ready(&self) -> bool {
        let SetProgress { observed, pods, ready_pods, .. } = self.progress;
        observed && pods == self.ordinals.len() && ready_pods == pods
    }
}
