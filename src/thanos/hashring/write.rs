//! Writes the bytes that Go's `encoding/json` writes, so that config hashes survive a takeover.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{ring::Endpoint, ring::EndpointFormat, ring::Hashrings, ring::Ring};

impl Hashrings {
    pub fn to_json(&self) -> String {
        go_json(&&*self.0)
    }
}

impl Ring {
    pub fn json_len(&self) -> usize {
        go_json(self).len()
    }
}

fn go_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("rings hold only strings and JSON values");
    // These characters can only occur inside JSON strings, where Go escapes them for HTML's sake.
    [('<', r"\u003c"), ('>', r"\u003e"), ('&', r"\u0026"), ('\u{2028}', r"\u2028"), ('\u{2029}', r"\u2029")]
        .into_iter()
        .fold(json, |json, (raw, escaped)| if json.contains(raw) { json.replace(raw, escaped) } else { json })
}

impl Serialize for Endpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.format == EndpointFormat::String {
            return serializer.serialize_str(&self.address);
        }
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("address", &self.address)?;
        if !self.capnproto_address.is_empty() {
            map.serialize_entry("capnproto_address", &self.capnproto_address)?;
        }
        map.serialize_entry("az", &self.az)?;
        for (key, value) in self.unknown.as_deref().into_iter().flatten() {
            map.serialize_entry(key, value)?;
        }
        map.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_come_in_the_go_controllers_order_and_then_the_rest() {
        let base = r#"[{"z":[1],"external_labels":{"b":"2","a":"1"},"algorithm":"ketama","a":null,
            "endpoints":[{"weight":2,"az":"x","address":"h:1"}],"tenant_matcher_type":"glob","tenants":["t"],"hashring":"r"}]"#;
        assert_eq!(
            Hashrings::read(base).unwrap().to_json(),
            r#"[{"hashring":"r","tenants":["t"],"tenant_matcher_type":"glob","endpoints":[{"address":"h:1","az":"x","weight":2}],"algorithm":"ketama","external_labels":{"a":"1","b":"2"},"z":[1],"a":null}]"#
        );
    }

    #[test]
    fn html_characters_are_escaped_as_go_does() {
        let rings = Hashrings::read("[{\"tenants\":[\"<a&b>\u{2028}\\\"\"]}]").unwrap();
        assert_eq!(rings.to_json(), r#"[{"tenants":["\u003ca\u0026b\u003e\u2028\""],"endpoints":[]}]"#);
        assert_eq!(Hashrings::read(&rings.to_json()).unwrap(), rings);
    }
}
