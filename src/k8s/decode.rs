//! Lists and watch events. An object that cannot be read counts as absent, so that it affects no other.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::{
    Deserialize,
    de::{DeserializeOwned, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{from_str, value::RawValue};

/// Visits a page and its items. Each is handed over as soon as it is read, so that only one is held whole.
struct ListPage<'a, W>(&'a mut dyn FnMut(W));

/// What can be read of any object.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Identified {
    pub metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    /// Empty in a bookmark.
    pub name: String,
    pub uid: Option<String>,
    pub resource_version: String,
}

#[derive(Deserialize)]
struct WatchEvent<T> {
    r#type: WatchEventType,
    object: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum WatchEventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// On a page with an odd object, `take` gets those before it twice.
pub fn page<W: DeserializeOwned>(text: &str, mut take: impl FnMut(W)) -> kube::Result<ListMeta> {
    let json = || serde_json::Deserializer::from_str(text);
    // Setting each object apart first takes as long again, so it is not done for every page.
    let metadata = ListPage(&mut take).deserialize(&mut json()).or_else(|_| {
        let mut read = |raw: &RawValue| match from_str(raw.get()) {
            Ok(object) => take(object),
            Err(error) => warn(&from_str::<Identified>(raw.get()).unwrap_or_default().metadata.name, &error),
        };
        ListPage(&mut read).deserialize(&mut json())
    });
    metadata.and_then(|found| found.ok_or(Error::missing_field("metadata"))).map_err(kube::Error::SerdeError)
}

/// Which object it is about, and that object unless it is now absent.
pub fn event<W: DeserializeOwned>(line: &str) -> kube::Result<(Identity, Option<W>)> {
    let WatchEvent { r#type, object: Identified { metadata } } = parse(line)?;
    let object = match r#type {
        WatchEventType::Added | WatchEventType::Modified => {
            from_str::<WatchEvent<W>>(line).inspect_err(|error| warn(&metadata.name, error)).ok()
        }
        WatchEventType::Deleted | WatchEventType::Bookmark => None,
        WatchEventType::Error => return Err(kube::Error::Api(parse::<WatchEvent<_>>(line)?.object)),
    };
    Ok((metadata, object.map(|event| event.object)))
}

pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> kube::Result<T> {
    from_str(text).map_err(kube::Error::SerdeError)
}

fn warn(name: &str, error: &serde_json::Error) {
    tracing::warn!("takes {name:?} for absent, as it cannot be read: {error}; correct that field");
}

impl<'de, W: Deserialize<'de>> DeserializeSeed<'de> for ListPage<'_, W> {
    type Value = Option<ListMeta>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, W: Deserialize<'de>> Visitor<'de> for ListPage<'_, W> {
    type Value = Option<ListMeta>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut metadata = None;
        while let Some(key) = map.next_key()? {
            match key {
                "metadata" => metadata = map.next_value()?,
                "items" => _ = map.next_value_seed(ListPage(self.0))?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(metadata)
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<Self::Value, S::Error> {
        while items.next_element()?.map(&mut *self.0).is_some() {}
        Ok(None)
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Port {
        port: u16,
    }

    fn ports(text: &str) -> kube::Result<(BTreeSet<u16>, ListMeta)> {
        let mut ports = BTreeSet::new();
        let metadata = page(text, |Port { port }| _ = ports.insert(port))?;
        Ok((ports, metadata))
    }

    fn read(kind: &str, object: serde_json::Value) -> (String, String, Option<Port>) {
        let (identity, object) = event(&json!({"object": object, "type": kind}).to_string()).unwrap();
        (identity.name, identity.resource_version, object)
    }

    #[test]
    fn a_page_keeps_the_objects_around_an_odd_one() {
        let text = r#"{"items":[{"port":1},{"port":109010},7,{"port":2}],"metadata":{"continue":"on"}}"#;
        let (ports, metadata) = ports(text).unwrap();
        assert_eq!((ports, metadata.continue_), ([1, 2].into(), Some("on".into())));
    }

    #[test]
    fn only_a_whole_list_passes_for_an_empty_one() {
        for items in ["null", "[]"] {
            assert!(ports(&format!(r#"{{"metadata":{{}},"items":{items}}}"#)).unwrap().0.is_empty());
        }
        for text in
            ["", "null", "[]", "{}", r#"{"metadata":{},"items":[{"port":1}"#, r#"{"metadata":{},"items":7}"#]
        {
            assert!(ports(text).is_err(), "{text}");
        }
    }

    #[test]
    fn every_event_moves_the_version_on_and_only_a_readable_object_is_present() {
        let object = |port: u32| json!({"metadata": {"name": "r", "resourceVersion": "7"}, "port": port});
        assert_eq!(read("ADDED", object(1)), ("r".into(), "7".into(), Some(Port { port: 1 })));
        assert_eq!(read("MODIFIED", object(109_010)), ("r".into(), "7".into(), None));
        assert_eq!(read("DELETED", object(1)), ("r".into(), "7".into(), None));
        assert_eq!(
            read("BOOKMARK", json!({"metadata": {"resourceVersion": "8"}})),
            ("".into(), "8".into(), None)
        );
    }

    #[test]
    fn an_error_event_keeps_its_code() {
        let line =
            r#"{"type":"ERROR","object":{"kind":"Status","metadata":{},"status":"Failure","code":410}}"#;
        assert!(matches!(event::<Port>(line), Err(kube::Error::Api(status)) if status.code == 410));
    }
}
