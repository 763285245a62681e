//! `shuffle_sharding_config`: passed on as the user wrote it, and read for the sizes it demands.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, MapAccess, Visitor},
};
use serde_json::{Map, Value};

use super::keys::{KNOWN_KEYS, fold};

type JsonObject = Map<String, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Checked", into = "JsonObject")]
pub struct Sharding {
    pub(super) shard_size: i64,
    pub(super) zone_awareness_disabled: bool,
    pub(super) overrides: Vec<Override>,
    written: JsonObject,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    pub shard_size: i64,
    pub tenants: Vec<String>,
    matcher: String,
}

/// The config, or with `IS_OVERRIDE` one of its overrides. Known keys are in lower case and have their
/// types. Go checks each of a repeated key, so this cannot go by way of a map.
struct Checked<const IS_OVERRIDE: bool = false>(JsonObject);

impl Override {
    /// Unlike a ring, an override has no default matcher.
    pub fn has_matcher(&self) -> bool {
        matches!(self.matcher.as_str(), "exact" | "glob")
    }
}

impl Sharding {
    pub(super) fn unknown_keys(&self) -> impl Iterator<Item = &String> {
        let keys = self.written.keys().chain(overrides(&self.written).flat_map(Map::keys));
        keys.filter(|key| !KNOWN_KEYS.contains(&key.as_str()))
    }
}

impl From<Checked> for Sharding {
    fn from(Checked(written): Checked) -> Self {
        let read = |object| Override {
            shard_size: field(object, "shard_size"),
            tenants: field(object, "tenants"),
            matcher: field(object, "tenant_matcher_type"),
        };
        Self {
            shard_size: field(&written, "shard_size"),
            zone_awareness_disabled: field(&written, "zone_awareness_disabled"),
            overrides: overrides(&written).map(read).collect(),
            written,
        }
    }
}

impl From<Sharding> for JsonObject {
    fn from(sharding: Sharding) -> Self {
        sharding.written
    }
}

impl<'de, const IS_OVERRIDE: bool> Deserialize<'de> for Checked<IS_OVERRIDE> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(JsonObject::new()))
    }
}

impl<'de, const IS_OVERRIDE: bool> Visitor<'de> for Checked<IS_OVERRIDE> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"an object such as {"shard_size":3}"#)
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let known = fold(&key);
            let (kind, is_kind): (_, fn(&Value) -> bool) = match (known.as_str(), IS_OVERRIDE) {
                ("shard_size", _) | ("cache_size", false) => ("a whole number", Value::is_i64),
                ("zone_awareness_disabled", false) => ("true or false", Value::is_boolean),
                ("tenant_matcher_type", true) => ("a string", Value::is_string),
                ("tenants", true) => ("a list of strings", |value| Vec::<String>::deserialize(value).is_ok()),
                ("overrides", false) => {
                    let list: Option<Vec<Checked<true>>> = map.next_value()?;
                    let list = list.map(|list| list.into_iter().map(|object| object.0).collect::<Value>());
                    self.0.insert(known, list.into());
                    continue;
                }
                _ => {
                    self.0.insert(key, map.next_value()?);
                    continue;
                }
            };
            let value: Value = map.next_value()?;
            if !value.is_null() && !is_kind(&value) {
                return Err(M::Error::custom(format!("{known} must be {kind}")));
            }
            self.0.insert(known, value);
        }
        Ok(self)
    }
}

fn overrides(config: &JsonObject) -> impl Iterator<Item = &JsonObject> {
    config.get("overrides").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_object)
}

fn field<'a, T: Deserialize<'a> + Default>(object: &'a JsonObject, key: &str) -> T {
    object.get(key).and_then(|value| T::deserialize(value).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use crate::thanos::hashring::Hashrings;

    #[test]
    fn known_keys_are_lowered_and_all_are_kept_in_order() {
        let base = r#"[{"Shuffle_Sharding_Config":{"New":1,"SHARD_SIZE":3,"Overrides":[{"Shard_Size":0}]}}]"#;
        assert_eq!(
            Hashrings::read(base).unwrap().to_json(),
            r#"[{"endpoints":[],"shuffle_sharding_config":{"New":1,"shard_size":3,"overrides":[{"shard_size":0}]}}]"#
        );
    }
}
