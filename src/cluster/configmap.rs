//! The two ConfigMaps: reading the file from either, and the one write that publishes it.

use k8s_openapi::{
    api::core::v1::ConfigMap,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use serde::Deserialize;

use super::{
    Api, ApiError, Mirror, Resource, Tasks, Verb, error::Failure, follow, follow::Scope, objects::Object,
};
use crate::{
    hashring::{Digests, Hashrings, ReadError},
    membership::{MAX_FILE_BYTES, Publication, Record},
    time::Time,
};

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

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("it does not exist; create it, or correct its name or --namespace")]
    NoConfigMap,
    #[error("it has no key {key:?}, only {present:?}; add the key or correct --file-name")]
    NoKey { key: String, present: Vec<String> },
    #[error("its key {0:?} is binary data; save the file as UTF-8 and create the ConfigMap again")]
    Binary(String),
    #[error(transparent)]
    Unreadable(#[from] ReadError),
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

    pub fn follow_base(&self, api: &Api, tasks: &mut Tasks) -> Mirror<HashringsMap> {
        let this = self.clone();
        follow::start(api, Scope::Named(self.name.clone()), move |object| this.read_base(object), tasks)
    }

    pub fn follow_generated(&self, api: &Api, tasks: &mut Tasks) -> Mirror<HashringsMap> {
        let this = self.clone();
        follow::start(api, Scope::Named(self.name.clone()), move |object| this.read_generated(object), tasks)
    }

    fn read(&self, mut object: ConfigMap, parse: fn(&str) -> Result<Hashrings, ReadError>) -> HashringsMap {
        // The API server keeps these when a write leaves them out.
        object.metadata.managed_fields = None;
        let key = self.key.clone();
        let text = object.data.as_ref().and_then(|data| data.get(&key));
        let file = match text {
            Some(text) => parse(text).map_err(FileError::from),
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

    /// Puts `publication` into `live`, keeping whatever else that holds.
    pub fn write(
        &self,
        publication: &Publication,
        live: Option<&HashringsMap>,
        base: Option<&HashringsMap>,
    ) -> Write {
        let new = || ConfigMap {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
            ..ConfigMap::default()
        };
        let mut object = live.map_or_else(new, |live| live.object.clone());
        object.data.get_or_insert_default().insert(self.key.clone(), publication.rings.to_json());
        object.binary_data.get_or_insert_default().remove(&self.key);
        let annotations = object.metadata.annotations.get_or_insert_default();
        annotations.insert(RECORD_ANNOTATION.into(), publication.record.to_annotation());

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
            () = deadline.reached() => Err(api.failed(call, Some(&name), Failure::Silence)),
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
