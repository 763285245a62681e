//! `shuffle_sharding_config`: passed on as the user wrote it, and read for the sizes it demands.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Ring;

type Object = Map<String, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Object", into = "Object")]
pub struct Sharding {
    pub(super) shard_size: i64,
    pub(super) zone_awareness_disabled: bool,
    pub(super) overrides: Vec<Override>,
    pub(super) written: Object,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    pub shard_size: i64,
    pub tenants: Vec<String>,
    matcher: String,
}

impl Ring {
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
}

impl Override {
    /// Unlike a ring, an override has no default matcher.
    pub fn has_matcher(&self) -> bool {
        matches!(self.matcher.as_str(), "exact" | "glob")
    }

    fn read(written: &mut Value) -> Result<Self, String> {
        let object = written.as_object_mut().ok_or("each of the overrides must be an object")?;
        lower_keys(object, &["shard_size", "tenants", "tenant_matcher_type"]);
        Ok(Self {
            shard_size: field(object, "shard_size", "a whole number")?,
            tenants: field(object, "tenants", "a list of strings")?,
            matcher: field(object, "tenant_matcher_type", "a string")?,
        })
    }
}

impl TryFrom<Object> for Sharding {
    type Error = String;

    fn try_from(mut written: Object) -> Result<Self, String> {
        lower_keys(&mut written, &["shard_size", "cache_size", "zone_awareness_disabled", "overrides"]);
        field::<i64>(&written, "cache_size", "a whole number")?;
        let overrides = match written.get_mut("overrides") {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(list)) => list.iter_mut().map(Override::read).collect::<Result<_, _>>()?,
            Some(_) => return Err("overrides must be a list".into()),
        };
        Ok(Self {
            shard_size: field(&written, "shard_size", "a whole number")?,
            zone_awareness_disabled: field(&written, "zone_awareness_disabled", "true or false")?,
            overrides,
            written,
        })
    }
}

impl From<Sharding> for Object {
    fn from(sharding: Sharding) -> Self {
        sharding.written
    }
}

fn lower_keys(object: &mut Object, known: &[&str]) {
    let lower =
        |key: String| known.iter().find(|k| k.eq_ignore_ascii_case(&key)).map_or(key, |k| (*k).to_owned());
    *object = std::mem::take(object).into_iter().map(|(key, value)| (lower(key), value)).collect();
}

fn field<'a, T: Deserialize<'a> + Default>(object: &'a Object, key: &str, kind: &str) -> Result<T, String> {
    match object.get(key) {
        None | Some(Value::Null) => Ok(T::default()),
        Some(value) => T::deserialize(value).map_err(|_| format!("{key} must be {kind}")),
    }
}

#[cfg(test)]
mod tests {
    use crate::hashring::Hashrings;

    #[test]
    fn known_keys_are_lowered_and_all_are_kept_in_order() {
        let base = r#"[{"Shuffle_Sharding_Config":{"New":1,"SHARD_SIZE":3,"Overrides":[{"Shard_Size":0}]}}]"#;
        assert_eq!(
            Hashrings::read(base).unwrap().to_json(),
            r#"[{"endpoints":[],"shuffle_sharding_config":{"New":1,"shard_size":3,"overrides":[{"shard_size":0}]}}]"#
        );
    }
}
