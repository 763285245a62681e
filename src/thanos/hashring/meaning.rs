//! Whether two files say the same thing, whatever their spacing, endpoint order or zero values.

use serde_json::{Map, Value, json};

use super::{ring::Endpoint, ring::EndpointFormat, ring::Hashrings, ring::Ring};

impl Hashrings {
    /// Whether this file can stay where `wanted` would be written.
    pub fn serves_as(&self, wanted: &Self) -> bool {
        self == wanted
            || self.0.len() == wanted.0.len()
                && std::iter::zip(&*self.0, &*wanted.0).all(|(ring, wanted)| ring.serves_as(wanted))
    }
}

impl Ring {
    pub fn serves_as(&self, wanted: &Self) -> bool {
        self.name == wanted.name
            && self.has_settings_of(wanted)
            && self.endpoints.len() == wanted.endpoints.len()
            && std::iter::zip(self.by_address(), wanted.by_address())
                .all(|(have, wanted)| have.serves_as(wanted))
    }

    pub fn has_settings_of(&self, other: &Self) -> bool {
        let are_written_alike = self.routes_as(other)
            && (&self.algorithm, &self.external_labels) == (&other.algorithm, &other.external_labels)
            && (&self.sharding, &self.unknown) == (&other.sharding, &other.unknown);
        are_written_alike || self.settings() == other.settings()
    }

    /// Every setting that has a value, by its key in the file.
    pub fn settings(&self) -> Map<String, Value> {
        let settings = json!(Self { name: String::new(), ..self.with_endpoints(Vec::new()) });
        settings.as_object().map(without_zeros).unwrap_or_default()
    }

    fn by_address(&self) -> Vec<&Endpoint> {
        let mut endpoints: Vec<_> = self.endpoints.iter().collect();
        endpoints.sort_by_key(|endpoint| (&endpoint.address, &endpoint.az));
        endpoints
    }
}

impl Endpoint {
    pub fn serves_as(&self, wanted: &Self) -> bool {
        // Every Thanos reads strings, but those who ask for strings cannot read objects.
        let readable = self.format == EndpointFormat::String || wanted.format == EndpointFormat::Object;
        let unknown =
            |endpoint: &Self| endpoint.unknown.as_deref().map(without_zeros).filter(|keys| !keys.is_empty());
        readable
            && (&self.address, &self.capnproto_address, &self.az)
                == (&wanted.address, &wanted.capnproto_address, &wanted.az)
            && unknown(self) == unknown(wanted)
    }
}

fn without_zeros(object: &Map<String, Value>) -> Map<String, Value> {
    object.iter().filter_map(|(key, value)| Some((key.clone(), non_zero(value)?))).collect()
}

fn non_zero(value: &Value) -> Option<Value> {
    match value {
        Value::Null | Value::Bool(false) => None,
        Value::Number(number) if number.as_f64() == Some(0.0) => None,
        Value::String(text) if text.is_empty() => None,
        Value::Array(items) if items.is_empty() => None,
        Value::Array(items) => Some(items.iter().map(non_zero).collect()),
        Value::Object(object) => {
            Some(without_zeros(object)).filter(|rest| !rest.is_empty()).map(Value::Object)
        }
        _ => Some(value.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WANTED: &str = r#"[{"hashring":"r","endpoints":[{"address":"a:1","az":""},{"address":"b:1","az":""}],"x":{"y":1,"z":2}}]"#;

    fn serves(have: &str, wanted: &str) -> bool {
        Hashrings::read(have).unwrap().serves_as(&Hashrings::read(wanted).unwrap())
    }

    #[test]
    fn spacing_order_and_zero_values_mean_nothing() {
        let have = r#"[ {"x":{"z":2,"y":1,"w":false}, "Hashring":"r", "tenants":null, "external_labels":{},
            "endpoints":["b:1", {"address":"a:1","capnproto_address":"","ordinal":0}],
            "shuffle_sharding_config":{"shard_size":0,"cache_size":0,"zone_awareness_disabled":false}} ]"#;
        assert!(serves(have, WANTED));
    }

    #[test]
    fn any_other_difference_counts() {
        for (from, to) in
            [("b:1", "c:1"), (r#""az":"""#, r#""az":"z""#), (r#""y":1"#, r#""y":3"#), ("\"r\"", "\"s\"")]
        {
            assert!(!serves(&WANTED.replace(from, to), WANTED), "{from} to {to}");
        }
        assert!(!serves(r#"[{"hashring":"a"},{"hashring":"b"}]"#, r#"[{"hashring":"b"},{"hashring":"a"}]"#));
        assert!(!serves(r#"[{"endpoints":["a:1","a:1"]}]"#, r#"[{"endpoints":["a:1"]}]"#));
    }

    #[test]
    fn objects_do_not_serve_where_strings_are_wanted() {
        assert!(!serves(r#"[{"endpoints":[{"address":"a:1"}]}]"#, r#"[{"endpoints":["a:1"]}]"#));
    }
}
