//! The two ConfigMaps: reading the file from either, and the one write that publishes it.

use k8s_openapi::{
    api::core::v1::ConfigMap,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use serde::Deserialize;

use super::{
    Api, ApiError, Cache, Resource, Tasks, Verb,
    error::ApiErrorKind,
    objects::Object,
    reflector::{self, Scope},
};
use crate::{
    hashring::{Digests, FileError, Hashrings, Loadable},
    membership::{Publication, Record},
    time::Time,
};

/// What a ConfigMap can hold.
pub const MAX_FILE_BYTES: usize = 1 << 20;
const RECORD_ANNOTATION: &str = "controller.receive.thanos.io/record";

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
    key: String,
    object: ConfigMap,
}

/// A write of the generated ConfigMap, conditional on the version that it was decided on.
pub struct Write {
    object: ConfigMap,
    /// The owner references as they were, if this write changes them.
    earlier_owners: Option<Vec<OwnerReference>>,
}

impl ConfigMapRef {
    pub fn read_base(&self, object: ConfigMap) -> HashringsMap {
        self.read(object, Hashrings::read_base)
    }

    pub fn read_generated(&self, object: ConfigMap) -> HashringsMap {
        self.read(object, Hashrings::read)
    }

    pub fn follow_base(&self, api: &Api, tasks: &mut Tasks) -> Cache<HashringsMap> {
        let this = self.clone();
        reflector::start(api, Scope::Named(self.name.clone()), move |object| this.read_base(object), tasks)
    }

    pub fn follow_generated(&self, api: &Api, tasks: &mut Tasks) -> Cache<HashringsMap> {
        let this = self.clone();
        reflector::start(
            api,
            Scope::Named(self.name.clone()),
            move |object| this.read_generated(object),
            tasks,
        )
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
        HashringsMap { file, digests: text.map(|text| Digests::of(text)), key, object }
    }

    /// Puts `file` and `record` into `live`, keeping whatever else that holds.
    pub fn write(
        &self,
        file: &Loadable,
        record: &Record,
        live: Option<&HashringsMap>,
        base: Option<&HashringsMap>,
    ) -> Write {
        let new = || ConfigMap {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
            ..ConfigMap::default()
        };
        let mut object = live.map_or_else(new, |live| live.object.clone());
        object.data.get_or_insert_default().insert(self.key.clone(), file.rings().to_json());
        object.binary_data.get_or_insert_default().remove(&self.key);
        let annotations = object.metadata.annotations.get_or_insert_default();
        annotations.insert(RECORD_ANNOTATION.into(), record.to_annotation());

        // With an absent owner, the garbage collector would delete every repair.
        let owners = object.metadata.owner_references.get_or_insert_default();
        let earlier_owners = base
            .and_then(HashringsMap::as_owner)
            .filter(|base| owners.iter().all(|o| o.uid != base.uid))
            .map(|base| {
                let earlier = owners.clone();
                owners.retain(|owner| (&owner.kind, &owner.name) != (&base.kind, &base.name));
                owners.push(base);
                earlier
            });
        Write { object, earlier_owners }
    }
}

impl HashringsMap {
    pub fn text(&self) -> Option<&str> {
        Some(self.object.data.as_ref()?.get(&self.key)?)
    }

    pub fn uid(&self) -> Option<&str> {
        self.object.metadata.uid.as_deref()
    }

    pub fn record_annotation(&self) -> Option<&str> {
        Some(self.object.metadata.annotations.as_ref()?.get(RECORD_ANNOTATION)?)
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

    fn as_owner(&self) -> Option<OwnerReference> {
        let metadata =
            Some(&self.object.metadata).filter(|metadata| metadata.deletion_timestamp.is_none())?;
        Some(OwnerReference {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            name: metadata.name.clone()?,
            uid: metadata.uid.clone()?,
            ..OwnerReference::default()
        })
    }
}

impl Write {
    /// Returns the ConfigMap's uid. Nothing is sent after `deadline`.
    pub async fn send(self, api: Api, deadline: Time) -> Result<Option<String>, ApiError> {
        let (call, name) = (Resource::ConfigMaps.to(self.verb()), self.object.name().to_owned());
        tokio::select! {
            // After a pause of the process, the deadline must be looked at first.
            biased;
            () = deadline.reached() => Err(api.failed(call, Some(&name), ApiErrorKind::Silence)),
            result = self.with_or_without_owner(&api) => result,
        }
    }

    fn verb(&self) -> Verb {
        if self.object.version().is_empty() { Verb::Create } else { Verb::Update }
    }

    async fn with_or_without_owner(mut self, api: &Api) -> Result<Option<String>, ApiError> {
        match (self.attempt(api).await, self.earlier_owners.take()) {
            // Some clusters demand `delete` for changing owners. The ring matters more.
            (Err(error), Some(earlier)) if error.is_forbidden() => {
                self.object.metadata.owner_references = Some(earlier);
                self.attempt(api).await
            }
            (result, _) => result,
        }
    }

    async fn attempt(&self, api: &Api) -> Result<Option<String>, ApiError> {
        #[derive(Deserialize)]
        struct Written {
            metadata: ObjectMeta,
        }
        let written: Written = match self.verb() {
            Verb::Create => api.create(Resource::ConfigMaps, &self.object).await?,
            _ => api.update(Resource::ConfigMaps, self.object.name(), &self.object).await?,
        };
        Ok(written.metadata.uid)
    }
}
