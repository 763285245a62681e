//! A file, its rings and their endpoints.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::Display;

use super::{
    sharding::{Override, Sharding},
    zones::ZoneSizes,
};

/// A whole file. Order matters: the first ring that matches a tenant gets its series.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hashrings(pub Arc<[Ring]>);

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
    /// Boxed, since an empty map would be half of every endpoint.
    pub unknown: Option<Box<Map<String, Value>>>,
    pub format: EndpointFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum EndpointFormat {
    #[default]
    Object,
    String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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

impl RingId {
    pub fn first(name: &str) -> Self {
        Self { name: name.into(), occurrence: 1 }
    }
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

    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.0.iter().flat_map(|ring| &ring.endpoints)
    }

    pub fn routes_as(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && std::iter::zip(&*self.0, &*other.0).all(|(ring, other)| ring.routes_as(other))
    }

    /// For each of these rings, the same ring in `other`.
    pub fn counterparts<'a>(&self, other: &'a Self) -> Vec<Option<&'a Ring>> {
        self.pair_with(other).into_iter().map(|index| Some(&other.0[index?])).collect()
    }

    /// Those of these rings that `other` lacks.
    pub fn missing_from(&self, other: &Self) -> impl Iterator<Item = &Ring> {
        std::iter::zip(&*self.0, self.pair_with(other))
            .filter_map(|(ring, twin)| twin.is_none().then_some(ring))
    }

    /// Rings are the same by name. Among namesakes, those with the same tenants pair up first.
    fn pair_with(&self, other: &Self) -> Vec<Option<usize>> {
        let (mut pairs, mut is_taken) = (vec![None; self.0.len()], vec![false; other.0.len()]);
        for by_tenants in [true, false] {
            let mut free = BTreeMap::<_, VecDeque<_>>::new();
            for (index, ring) in other.0.iter().enumerate().filter(|&(index, _)| !is_taken[index]) {
                free.entry((&ring.name, by_tenants.then_some(&ring.tenants))).or_default().push_back(index);
            }
            for (ring, pair) in self.0.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none()) {
                *pair = free
                    .get_mut(&(&ring.name, by_tenants.then_some(&ring.tenants)))
                    .and_then(VecDeque::pop_front);
                pair.inspect(|&index| is_taken[index] = true);
            }
        }
        pairs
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

    /// Whether it takes the same tenants under the same name.
    pub fn routes_as(&self, other: &Self) -> bool {
        (&self.name, &self.tenants, &self.tenant_matcher_type)
            == (&other.name, &other.tenants, &other.tenant_matcher_type)
    }

    /// An endpoint that is listed twice counts once.
    pub fn zone_sizes(&self) -> ZoneSizes<'_> {
        let distinct: BTreeSet<_> =
            self.endpoints.iter().map(|endpoint| (endpoint.az.as_str(), &endpoint.address)).collect();
        distinct.into_iter().map(|(zone, _)| zone).collect()
    }

    /// Thanos shards only above a size of 0, whatever the overrides say.
    pub fn active_sharding(&self) -> Option<&Sharding> {
        self.sharding.as_ref().filter(|sharding| sharding.shard_size > 0)
    }

    pub fn ignores_zones(&self) -> bool {
        self.active_sharding().is_some_and(|sharding| sharding.zone_awareness_disabled)
    }

    pub fn overrides(&self) -> impl Iterator<Item = &Override> {
        self.sharding.iter().flat_map(|sharding| &sharding.overrides)
    }

    /// The keys that Thanos does not know, wherever in the ring they are.
    pub fn unknown_keys(&self) -> impl Iterator<Item = &String> {
        let of_endpoints =
            self.endpoints.iter().filter_map(|endpoint| endpoint.unknown.as_deref()).flat_map(Map::keys);
        self.unknown.keys().chain(of_endpoints).chain(self.sharding.iter().flat_map(Sharding::unknown_keys))
    }
}
