//! The hashrings file: how it is read and written, what Thanos can load, and where it sends series.
//!
//! Nothing here knows of Kubernetes.

mod digest;
mod lint;
mod meaning;
mod placement;
mod read;
mod sharding;
mod usable;
mod write;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use digest::Digests;
pub use lint::Lint;
pub use placement::{Layout, share_moved};
pub use read::ReadError;
pub use sharding::Sharding;
pub use usable::{Defect, Routers, ZoneSizes};

/// A whole file. Order matters: the first ring that matches a tenant gets its series.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hashrings(pub Vec<Ring>);

/// One ring. As in Thanos, an empty value is the same as an absent one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Ring {
    #[serde(rename = "hashring", skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tenants: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tenant_matcher_type: String,
    pub endpoints: Vec<Endpoint>,
    /// As the user spelled it; [`Ring::own_algorithm`] says what Thanos makes of it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub algorithm: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub external_labels: BTreeMap<String, String>,
    #[serde(rename = "shuffle_sharding_config", skip_serializing_if = "Option::is_none")]
    pub sharding: Option<Sharding>,
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Endpoint {
    pub address: String,
    pub capnproto_address: String,
    pub az: String,
    pub unknown: Map<String, Value>,
    pub format: EndpointFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum EndpointFormat {
    #[default]
    Object,
    String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    Hashmod,
    Ketama,
}

/// Tells rings apart even when a base uses one name twice.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RingId {
    name: String,
    occurrence: usize,
}

impl Algorithm {
    /// Thanos falls back to hashmod for every word but this one, `Ketama` included.
    pub fn named(word: &str) -> Self {
        if word == "ketama" { Self::Ketama } else { Self::Hashmod }
    }
}

impl Hashrings {
    pub fn identified(&self) -> impl Iterator<Item = (RingId, &Ring)> {
        let mut seen = BTreeMap::<&str, usize>::new();
        self.0.iter().map(move |ring| {
            let occurrence = seen.entry(&ring.name).or_default();
            *occurrence += 1;
            (RingId { name: ring.name.clone(), occurrence: *occurrence }, ring)
        })
    }
}

impl Ring {
    pub fn own_algorithm(&self) -> Option<Algorithm> {
        (!self.algorithm.is_empty()).then(|| Algorithm::named(&self.algorithm))
    }

    /// This ring's settings around other endpoints.
    pub fn with_endpoints(&self, endpoints: Vec<Endpoint>) -> Self {
        Self {
            name: self.name.clone(),
            tenants: self.tenants.clone(),
            tenant_matcher_type: self.tenant_matcher_type.clone(),
            endpoints,
            algorithm: self.algorithm.clone(),
            external_labels: self.external_labels.clone(),
            sharding: self.sharding.clone(),
            unknown: self.unknown.clone(),
        }
    }

    /// The one empty ring that Thanos loads under any flags. Its writes get a 500, which senders retry.
    pub fn placeholder(&self) -> Self {
        Self { algorithm: "hashmod".into(), sharding: None, ..self.with_endpoints(Vec::new()) }
    }

    pub fn zone_sizes(&self) -> ZoneSizes<'_> {
        self.endpoints.iter().map(|endpoint| endpoint.az.as_str()).collect()
    }
}
