//! Lists and watch events. An object that cannot be read counts as absent, so that it affects no other.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{from_str, value::RawValue};

/// Its objects stay text until their turn, so that only one at a time is held whole.
#[derive(Deserialize)]
pub struct Page<'a> {
    pub metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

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
struct Event<T> {
    r#type: EventType,
    object: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl Page<'_> {
    pub fn objects<W: DeserializeOwned>(&self) -> impl Iterator<Item = W> {
        self.items.iter().flatten().filter_map(|raw| {
            let name = || from_str::<Identified>(raw.get()).unwrap_or_default().metadata.name;
            from_str(raw.get()).inspect_err(|error| warn(&name(), error)).ok()
        })
    }
}

/// Which object it is about, and that object unless it is now absent.
pub fn event<W: DeserializeOwned>(line: &str) -> kube::Result<(Identity, Option<W>)> {
    let Event { r#type, object: Identified { metadata } } = parse(line)?;
    let object = match r#type {
        EventType::Added | EventType::Modified => {
            from_str::<Event<W>>(line).inspect_err(|error| warn(&metadata.name, error)).ok()
        }
        EventType::Deleted | EventType::Bookmark => None,
        EventType::Error => return Err(kube::Error::Api(parse::<Event<_>>(line)?.object)),
    };
    Ok((metadata, object.map(|event| event.object)))
}

pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> kube::Result<T> {
    from_str(text).map_err(kube::Error::SerdeError)
}

fn warn(name: &str, error: &serde_json::Error) {
    tracing::warn!("takes {name:?} for absent, as it cannot be read: {error}; correct that field");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Port {
        port: u16,
    }

    fn read(kind: &str, object: serde_json::Value) -> (String, String, Option<Port>) {
        let (identity, object) = event(&json!({"object": object, "type": kind}).to_string()).unwrap();
        (identity.name, identity.resource_version, object)
    }

    #[test]
    fn a_page_keeps_the_objects_around_an_odd_one() {
        let page: Page =
            parse(r#"{"metadata":{},"items":[{"port":1},{"port":109010},7,{"port":2}]}"#).unwrap();
        assert_eq!(page.objects().collect::<Vec<Port>>(), [Port { port: 1 }, Port { port: 2 }]);
        assert_eq!(parse::<Page>(r#"{"metadata":{},"items":null}"#).unwrap().objects::<Port>().count(), 0);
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
