//! Reads the file as Go's `encoding/json` does for Thanos: keys match in any letter case, `null`
//! stands for an empty value, and the last of a repeated key wins.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{
    keys::fold,
    ring::{Endpoint, EndpointFormat, Hashrings, Ring},
    routing,
};
use crate::words::{Excerpt, clip};

const BYTE_ORDER_MARK: char = '\u{feff}';
const MAX_RINGS: usize = 10_000;

/// Why a ConfigMap has no file that Thanos could parse.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("it does not exist; create it, or correct its name or --namespace")]
    NoConfigMap,
    #[error("it has no key {key:?}, only {present:?}; add the key or correct --file-name")]
    NoKey { key: String, present: Vec<String> },
    #[error("its key {0:?} is binary data; save the file as UTF-8 and create the ConfigMap again")]
    Binary(String),
    #[error("{0}; correct the JSON there")]
    Json(String),
    #[error(
        "it is one JSON string instead of a list of rings, at line {line} column 1; \
         a template has probably encoded it twice, so remove one `toJson` or `quote`"
    )]
    EncodedTwice { line: usize },
    #[error("it starts with a byte-order mark, which Thanos refuses; save it without one")]
    ByteOrderMark,
    #[error("it lists no ring, which Thanos refuses; add one, such as [{{\"hashring\":\"default\"}}]")]
    NoRings,
    #[error("it lists more than {MAX_RINGS} rings; let tenants share rings")]
    TooManyRings,
    #[error("two shuffle-sharded rings are named {0:?}, which makes Thanos panic; rename one")]
    ShardedTwins(Excerpt),
    #[error("it is one object, where Thanos expected a sequence of rings; put it in brackets, as [{{…}}]")]
    NotAList,
    #[error(
        "ring {ring:?} has the malformed glob {pattern:?}, on which Thanos fails other tenants' writes; close \
         each [ and put a \\ before any other ], - or \\"
    )]
    MalformedGlob { ring: Excerpt, pattern: Excerpt },
}

impl Hashrings {
    /// Reads a file that goes to Thanos as it is.
    pub fn read(text: &str) -> Result<Self, FileError> {
        if text.starts_with(BYTE_ORDER_MARK) {
            return Err(FileError::ByteOrderMark);
        }
        if text.trim().is_empty() {
            return Err(FileError::NoRings);
        }
        if text.trim_start().starts_with('"') {
            let line = 1 + text.lines().take_while(|line| line.trim().is_empty()).count();
            return Err(FileError::EncodedTwice { line });
        }
        if text.trim_start().starts_with('{') {
            return Err(FileError::NotAList);
        }
        let rings: Option<RingList> =
            serde_json::from_str(text).map_err(|error| FileError::Json(clip(&error.to_string(), 300)))?;
        let RingList(rings) = rings.filter(|list| !list.0.is_empty()).ok_or(FileError::NoRings)?;
        if rings.len() > MAX_RINGS {
            return Err(FileError::TooManyRings);
        }

        let mut sharded = BTreeSet::new();
        match rings.iter().find(|ring| ring.active_sharding().is_some() && !sharded.insert(&ring.name)) {
            Some(twin) => Err(FileError::ShardedTwins(Excerpt::new(&twin.name))),
            None => Ok(Self(rings.into())),
        }
    }

    /// Reads a base, which an editor may have given a byte-order mark.
    pub fn read_base(text: &str) -> Result<Self, FileError> {
        let base = Self::read(text.trim_start_matches(BYTE_ORDER_MARK))?;
        match base.0.iter().find_map(|ring| Some((ring, routing::malformed_glob(ring)?))) {
            Some((ring, pattern)) => Err(FileError::MalformedGlob {
                ring: Excerpt::new(&ring.name),
                pattern: Excerpt::new(pattern),
            }),
            None => Ok(base),
        }
    }
}

fn next_or_empty<'de, T, M>(map: &mut M) -> Result<T, M::Error>
where
    T: Deserialize<'de> + Default,
    M: MapAccess<'de>,
{
    Ok(map.next_value::<Option<T>>()?.unwrap_or_default())
}

/// Keeps at most one ring past the limit, since a mebibyte of `{},` would take far more as rings.
struct RingList(Vec<Ring>);

impl<'de> Deserialize<'de> for RingList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for RingList {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut list: S) -> Result<Self, S::Error> {
        while let Some(ring) = list.next_element()? {
            self.0.push(ring);
            if self.0.len() > MAX_RINGS {
                IgnoredAny.visit_seq(list)?;
                break;
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Ring {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RingVisitor)
    }
}

struct RingVisitor;

impl<'de> Visitor<'de> for RingVisitor {
    type Value = Ring;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"a ring such as {"hashring":"default"}"#)
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Ring, M::Error> {
        let mut ring = Ring::default();
        while let Some(key) = map.next_key::<String>()? {
            match fold(&key).as_str() {
                "hashring" => ring.name = next_or_empty(&mut map)?,
                "tenants" => ring.tenants = next_or_empty(&mut map)?,
                "tenant_matcher_type" => ring.tenant_matcher_type = next_or_empty(&mut map)?,
                "endpoints" => ring.endpoints = next_or_empty(&mut map)?,
                "algorithm" => ring.algorithm = next_or_empty(&mut map)?,
                "external_labels" => {
                    let labels: BTreeMap<String, Option<String>> = next_or_empty(&mut map)?;
                    ring.external_labels =
                        labels.into_iter().map(|(name, value)| (name, value.unwrap_or_default())).collect();
                }
                "shuffle_sharding_config" => ring.sharding = map.next_value()?,
                _ => drop(ring.unknown.insert(key, map.next_value()?)),
            }
        }
        Ok(ring)
    }
}

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EndpointVisitor)
    }
}

struct EndpointVisitor;

impl<'de> Visitor<'de> for EndpointVisitor {
    type Value = Endpoint;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"an endpoint, as "host:port" or {"address":"host:port"}"#)
    }

    fn visit_str<E: de::Error>(self, address: &str) -> Result<Endpoint, E> {
        addressed(Endpoint { address: address.into(), format: EndpointFormat::String, ..Endpoint::default() })
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Endpoint, M::Error> {
        let mut endpoint = Endpoint::default();
        while let Some(key) = map.next_key::<String>()? {
            match fold(&key).as_str() {
                "address" => endpoint.address = next_or_empty(&mut map)?,
                "capnproto_address" => endpoint.capnproto_address = next_or_empty(&mut map)?,
                "az" => endpoint.az = next_or_empty(&mut map)?,
                _ => drop(endpoint.unknown.get_or_insert_default().insert(key, map.next_value()?)),
            }
        }
        addressed(endpoint)
    }
}

fn addressed<E: de::Error>(endpoint: Endpoint) -> Result<Endpoint, E> {
    if endpoint.address.is_empty() {
        return Err(E::custom("an endpoint has no address"));
    }
    Ok(endpoint)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        Hashrings::read_base(text).unwrap_err().to_string()
    }

    #[test]
    fn a_base_reads_the_same_however_an_editor_saved_it() {
        let clean = "[\n  {\n    \"hashring\": \"main\",\n    \"tenants\": [\"équipe\", \"東京\"]\n  }\n]";
        for saved in [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace("  ", "\t"),
            clean.replace("hashring", "HashRing"),
            clean.replace('é', r"\u00e9"),
            format!("\n\n{clean}\n \n"),
            format!("\u{feff}{clean}"),
        ] {
            let written = Hashrings::read_base(&saved).unwrap().to_json();
            assert_eq!(
                written, r#"[{"hashring":"main","tenants":["équipe","東京"],"endpoints":[]}]"#,
                "{saved:?}"
            );
        }
    }

    #[test]
    fn a_mistake_is_reported_with_its_line_and_column() {
        for (text, expected) in [
            ("[\n{\"hashring\": \"a\",}\n]", "trailing comma at line 2 column 18"),
            ("[\n{\"tenants\": \"red\"}]", "expected a sequence at line 2 column 17"),
            ("[{\"endpoints\":\n[\"\"]}]", "an endpoint has no address at line 2 column 3"),
            ("[{\"endpoints\":[{\"az\":\"a\"}]}]", "an endpoint has no address at line 1 column 25"),
            (
                "[{\"shuffle_sharding_config\":{\"shard_size\":\"3\"}}]",
                "shard_size must be a whole number at line 1",
            ),
            (r#"[{"tenantſ":5}]"#, "expected a sequence at line 1"),
            (r#"[{"endpoints":[{"addreſs":5}]}]"#, "expected a string at line 1"),
            (
                r#"[{"shuffle_sharding_config":{"shard_size":"x","shard_size":0}}]"#,
                "shard_size must be a whole",
            ),
            (
                r#"[{"shuffle_sharding_config":{"overrides":[{"tenantſ":5,"tenants":[]}]}}]"#,
                "tenants must be a list",
            ),
            (r#"{"hashring":"a"}"#, "put it in brackets, as [{…}]"),
            (r#"[{"tenants":["team-[a"],"tenant_matcher_type":"glob"}]"#, r#"malformed glob "team-[a""#),
            ("[null]", "expected a ring such as"),
            ("\n\"[]\"", "one JSON string instead of a list of rings, at line 2"),
        ] {
            assert!(refusal(text).contains(expected), "{text:?} gave {:?}", refusal(text));
        }
    }

    #[test]
    fn what_thanos_refuses_is_refused() {
        for empty in ["", " \n", "[]", "null"] {
            assert_eq!(Hashrings::read(empty), Err(FileError::NoRings));
        }
        assert_eq!(Hashrings::read("\u{feff}[{}]"), Err(FileError::ByteOrderMark));
        let sharded = r#"{"hashring":"a","shuffle_sharding_config":{"shard_size":3}}"#;
        assert_eq!(
            Hashrings::read(&format!("[{sharded},{sharded}]")),
            Err(FileError::ShardedTwins(Excerpt::new("a")))
        );
    }

    #[test]
    fn the_number_of_rings_is_limited() {
        let rings = |count| format!("[{}]", vec!["{}"; count].join(","));
        assert!(Hashrings::read(&rings(10_000)).is_ok());
        assert_eq!(Hashrings::read(&rings(10_001)), Err(FileError::TooManyRings));
        assert_eq!(serde_json::from_str::<RingList>(&rings(50_000)).unwrap().0.len(), 10_001);
    }

    #[test]
    fn endless_nesting_is_an_error_and_no_stack_overflow() {
        assert!(refusal(&format!(r#"[{{"x":{}"#, "[".repeat(500_000))).contains("recursion limit"));
    }
}
