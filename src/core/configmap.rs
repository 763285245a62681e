//! The two ConfigMaps: reading the file from either, and the one write that publishes it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::OwnerReference};

use super::view::View;
use crate::{
    model::{PodId, Publication, Record},
    thanos::{Digests, FileError, Hashrings, Loadable},
};

/// What a ConfigMap can hold.
pub const MAX_FILE_BYTES: usize = 1 << 20;
const RECORD_ANNOTATION: &str = "controller.receive.thanos.io/record";
const CHANGED_ANNOTATION: &str = "controller.receive.thanos.io/changed";

/// What the generated ConfigMap carries besides the file and the record.
#[derive(Clone, Debug, Default)]
pub struct Metadata {
    /// The base's name, if it must not be an owner.
    pub disowned: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

/// A ConfigMap's name, and the key of the file in it.
#[derive(Clone, Debug)]
pub struct ConfigMapRef {
    pub name: String,
    pub key: String,
}

/// A ConfigMap with its file already parsed.
#[derive(Clone, Debug, PartialEq)]
pub struct HashringsMap {
    pub file: Result<Hashrings, FileError>,
    pub digests: Option<Digests>,
    /// The StatefulSets whose pods the file seems to list.
    pub listed_sets: BTreeSet<String>,
    key: String,
    object: ConfigMap,
}

/// A write of the generated ConfigMap, conditional on the version that it was decided on.
pub struct ConfigMapWrite {
    pub object: ConfigMap,
    /// The owner references as they were, if this write changes them.
    pub earlier_owners: Option<Vec<OwnerReference>>,
}

/// The API server's answer to that write.
pub struct Written {
    pub version: String,
    pub uid: Option<String>,
}

impl ConfigMapRef {
    pub fn read_base(&self, object: ConfigMap) -> HashringsMap {
        self.read(object, Hashrings::read_base)
    }

    pub fn read_generated(&self, object: ConfigMap) -> HashringsMap {
        self.read(object, Hashrings::read)
    }

    fn read(&self, mut object: ConfigMap, parse: fn(&str) -> Result<Hashrings, FileError>) -> HashringsMap {
        // The API server keeps these when a write leaves them out.
        object.metadata.managed_fields = None;
        let key = self.key.clone();
        let text = object.data.as_ref().and_then(|data| data.get(&key));
        let file = match text {
            Some(text) => parse(text),
            None if object.binary_data.as_ref().is_some_and(|data| data.contains_key(&key)) => {
                Err(FileError::Binary(key.clone()))
            }
            None => Err(FileError::NoKey {
                key: key.clone(),
                present: object.data.iter().flatten().map(|(key, _)| key.clone()).collect(),
            }),
        };
        let pods =
            file.iter().flat_map(Hashrings::endpoints).filter_map(|member| member.address.split('.').next());
        let mut listed_sets = BTreeSet::new();
        // One at a time, since `collect` would first hold a name for every pod.
        listed_sets.extend(pods.filter_map(PodId::named).map(|pod| pod.set.to_owned()));
        HashringsMap { file, digests: text.map(|text| Digests::from_text(text)), listed_sets, key, object }
    }

    /// Puts `file` and `record` into `live`, keeping whatever else that holds.
    pub fn write(
        &self,
        file: &Loadable,
        record: &Record,
        metadata: &Metadata,
        live: Option<&HashringsMap>,
        base: Option<&HashringsMap>,
    ) -> ConfigMapWrite {
        let mut object = live.map(|live| live.object.clone()).unwrap_or_default();
        object.metadata.name = Some(self.name.clone());
        object.data.get_or_insert_default().insert(self.key.clone(), file.rings().to_json());
        object.binary_data.get_or_insert_default().remove(&self.key);
        object
            .metadata
            .annotations
            .get_or_insert_default()
            .insert(RECORD_ANNOTATION.into(), record.to_annotation());
        object.metadata.annotations.get_or_insert_default().extend(metadata.annotations.clone());
        object.metadata.labels.get_or_insert_default().extend(metadata.labels.clone());

        let owners = object.metadata.owner_references.get_or_insert_default();
        let earlier = owners.clone();
        owners.retain(|owner| !metadata.disowns(owner));
        // With an absent owner, the garbage collector would delete every repair.
        if let Some(base) = base.and_then(HashringsMap::as_owner).filter(|base| !metadata.disowns(base))
            && owners.iter().all(|owner| owner.uid != base.uid)
        {
            owners.retain(|owner| (&owner.kind, &owner.name) != (&base.kind, &base.name));
            owners.push(base);
        }
        let earlier_owners = (*owners != earlier).then_some(earlier);
        ConfigMapWrite { object, earlier_owners }
    }
}

impl Metadata {
    pub fn is_on(&self, HashringsMap { object, .. }: &HashringsMap) -> bool {
        self.labels.iter().all(|(key, value)| entry(&object.metadata.labels, key) == Some(value))
            && self
                .annotations
                .iter()
                .all(|(key, value)| entry(&object.metadata.annotations, key) == Some(value))
            && !object.metadata.owner_references.iter().flatten().any(|owner| self.disowns(owner))
    }

    fn disowns(&self, owner: &OwnerReference) -> bool {
        owner.kind == "ConfigMap" && Some(&owner.name) == self.disowned.as_ref()
    }
}

impl HashringsMap {
    pub fn version(&self) -> &str {
        self.object.metadata.resource_version.as_deref().unwrap_or_default()
    }

    /// When the file last changed, if pods are to be told.
    pub fn stamp(&self) -> Option<i64> {
        entry(&self.object.metadata.annotations, CHANGED_ANNOTATION)?.parse().ok()
    }

    pub fn text(&self) -> Option<&str> {
        Some(self.object.data.as_ref()?.get(&self.key)?)
    }

    pub fn uid(&self) -> Option<&str> {
        self.object.metadata.uid.as_deref()
    }

    pub fn record_annotation(&self) -> Option<&str> {
        Some(entry(&self.object.metadata.annotations, RECORD_ANNOTATION)?)
    }

    /// `None` if the annotation cannot be read. The Go controller leaves none, which is an empty record.
    pub fn record(&self) -> Option<Record> {
        self.record_annotation().map_or(Some(Record::default()), Record::from_annotation)
    }

    pub fn stores(&self, record: &Record) -> bool {
        self.record().unwrap_or_default().to_annotation() == record.to_annotation()
    }

    pub fn publication(&self) -> Option<Publication> {
        Some(Publication { rings: self.file.clone().ok()?, record: self.record().unwrap_or_default() })
    }

    /// How many bytes the other keys leave for the file.
    pub fn room(&self) -> usize {
        let text = self.object.data.iter().flatten().map(|(key, text)| (key, text.len()));
        let binary = self.object.binary_data.iter().flatten().map(|(key, bytes)| (key, bytes.0.len()));
        MAX_FILE_BYTES
            .saturating_sub(text.chain(binary).filter(|(key, _)| **key != self.key).map(|(_, len)| len).sum())
    }

    pub fn as_owner(&self) -> Option<OwnerReference> {
        let metadata = &self.object.metadata;
        if metadata.deletion_timestamp.is_some() {
            return None;
        }
        Some(OwnerReference {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            name: metadata.name.clone()?,
            uid: metadata.uid.clone()?,
            ..OwnerReference::default()
        })
    }
}

impl View<HashringsMap> {
    pub fn file(&self) -> Result<Hashrings, FileError> {
        self.only().ok_or(FileError::NoConfigMap)?.file.clone()
    }

    /// Empty if the ConfigMap is absent or unreadable.
    pub fn publication(&self) -> Publication {
        self.only().and_then(HashringsMap::publication).unwrap_or_default()
    }
}

impl ConfigMapWrite {
    pub fn stamped(mut self, stamp: Option<i64>) -> Self {
        self.object
            .metadata
            .annotations
            .get_or_insert_default()
            .extend(stamp.map(|stamp| (CHANGED_ANNOTATION.into(), stamp.to_string())));
        self
    }
}

fn entry<'a>(map: &'a Option<BTreeMap<String, String>>, key: &str) -> Option<&'a String> {
    map.as_ref()?.get(key)
}
