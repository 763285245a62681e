//! Pods and StatefulSets as they come over the wire. Only the fields that the rules read are parsed.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{api::core::v1::ConfigMap, jiff::Timestamp};
use serde::{Deserialize, de::DeserializeOwned};

use super::{ControllerPod, Resource, command_line::CommandLine, pod_spec::PodSpec};
use crate::{
    membership::{
        Condition, DRAIN_ANNOTATION, Drain, Labels, Pod, PodId, PodManagement, Progress, RING_LABEL,
        ROLLOUT_ANNOTATION, RolloutRequest, StatefulSet, UpdateStrategy, Updates,
    },
    time::Time,
};

/// Every pod of a StatefulSet has this label, and keeps it as an orphan.
pub const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";

pub(super) trait Object: DeserializeOwned + Clone + Send + 'static {
    const RESOURCE: Resource;

    fn name(&self) -> &str;
    fn version(&self) -> &str;
}

/// Where a pod says which zone it is in. The annotation wins.
#[derive(Clone, Debug, Default)]
pub struct ZoneKeys {
    pub annotation: Option<String>,
    pub label: Option<String>,
}

/// What must be known to cut an object down.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub namespace: String,
    /// The generated ConfigMap's name. Without one, any hashrings file counts as that.
    pub generated: Option<String>,
    pub zone_keys: ZoneKeys,
    pub keeps_pod_labels: bool,
}

/// Fields are optional throughout, because manifests written by hand leave them out or null.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta {
    name: String,
    generate_name: Option<String>,
    uid: String,
    resource_version: String,
    generation: i64,
    creation_timestamp: Option<String>,
    deletion_timestamp: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Deserialize)]
pub struct PodObject {
    #[serde(default)]
    metadata: Meta,
    #[serde(default)]
    spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStatus {
    phase: Option<String>,
    reason: Option<String>,
    conditions: Option<Vec<PodCondition>>,
    init_container_statuses: Option<Vec<ContainerStatus>>,
    container_statuses: Option<Vec<ContainerStatus>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    ready: bool,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Clone, Default, Deserialize)]
struct ContainerState {
    waiting: Option<Explained>,
    terminated: Option<Explained>,
}

#[derive(Clone, Deserialize)]
struct Explained {
    reason: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodCondition {
    r#type: String,
    status: String,
    reason: Option<String>,
    last_transition_time: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct SetObject {
    metadata: Meta,
    spec: SetSpec,
    status: Option<SetStatus>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SetSpec {
    replicas: Option<u32>,
    service_name: Option<String>,
    min_ready_seconds: Option<u32>,
    ordinals: Option<Ordinals>,
    update_strategy: Option<StrategySpec>,
    pod_management_policy: Option<PodManagement>,
    template: Option<Template>,
}

#[derive(Clone, Deserialize)]
struct Ordinals {
    start: Option<u32>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StrategySpec {
    r#type: Option<UpdateStrategy>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Deserialize)]
struct RollingUpdate {
    partition: Option<usize>,
}

#[derive(Clone, Default, Deserialize)]
struct Template {
    metadata: Option<Meta>,
    spec: Option<PodSpec>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetStatus {
    observed_generation: i64,
    replicas: usize,
    ready_replicas: usize,
    update_revision: Option<String>,
}

impl Meta {
    fn label(&self, key: &str) -> Option<&String> {
        self.labels.as_ref()?.get(key)
    }

    fn annotation(&self, key: &str) -> Option<&String> {
        self.annotations.as_ref()?.get(key)
    }

    /// The name of the StatefulSet, Deployment or the like that made this pod.
    fn workload(&self) -> &str {
        let owner = self.generate_name.as_deref().unwrap_or(&self.name).trim_end_matches('-');
        let deployment = self.label("pod-template-hash").and_then(|hash| owner.strip_suffix(hash.as_str()));
        deployment.unwrap_or(owner).trim_end_matches('-')
    }

    fn zone(&self, keys: &ZoneKeys) -> Option<String> {
        let annotation = keys.annotation.as_ref().and_then(|key| self.annotation(key));
        let label = keys.label.as_ref().and_then(|key| self.label(key));
        annotation.into_iter().chain(label).find(|zone| !zone.is_empty()).cloned()
    }
}

impl PodObject {
    pub fn annotation(&self, key: &str) -> Option<&String> {
        self.metadata.annotation(key)
    }

    pub fn created(&self) -> Option<Time> {
        time(self.metadata.creation_timestamp.as_ref())
    }

    /// One for each container that is told the name of a generated ConfigMap.
    pub(super) fn controllers(&self, namespace: &str) -> Vec<ControllerPod> {
        let name = &self.metadata.name;
        let is_alive = self.metadata.deletion_timestamp.is_none() && !self.has_ended();
        let lines = self.spec.command_lines("configmap-generated-name", name, namespace).filter(|_| is_alive);
        let pod = |(_, line): (_, CommandLine)| ControllerPod {
            name: name.clone(),
            created: self.created(),
            words: line.words().to_vec(),
        };
        lines.map(pod).collect()
    }

    fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    /// `None` for a pod that can be no receiver, and is no reader.
    pub fn reduce(self, options: &ReadOptions) -> Option<Pod> {
        let readers = if self.has_ended() {
            Vec::new()
        } else {
            self.spec.readers(&self.metadata.name, self.metadata.workload(), options)
        };
        // A label can make any StatefulSet's pods receivers, and they must be known by then.
        if self.metadata.label(POD_NAME_LABEL).is_none()
            && !readers.iter().any(|reader| reader.has_generated_file)
        {
            return None;
        }
        let ready = self.status.conditions.iter().flatten().find(|condition| condition.r#type == "Ready");
        let condition = if self.metadata.deletion_timestamp.is_some() {
            Condition::Terminating
        } else if ready.is_some_and(|ready| ready.status == "True") {
            Condition::Available
        } else if self.status.phase.as_deref() == Some("Running") {
            Condition::Unready
        } else {
            Condition::NotRunning
        };
        Some(Pod {
            condition,
            ready_changed: ready.and_then(|ready| time(ready.last_transition_time.as_ref())),
            zone: self.metadata.zone(&options.zone_keys),
            revision: self.metadata.label("controller-revision-hash").cloned(),
            host: self.spec.host(),
            readers: readers.into(),
            labels: self
                .metadata
                .labels
                .as_ref()
                .filter(|_| options.keeps_pod_labels)
                .map(Labels::new)
                .unwrap_or_default(),
            cause: self.status.cause().filter(|_| condition != Condition::Available).map(Into::into),
            uid: self.metadata.uid,
        })
    }
}

impl PodStatus {
    fn cause(&self) -> Option<String> {
        let mut conditions = self.conditions.iter().flatten();
        let unscheduled =
            conditions.find(|condition| condition.r#type == "PodScheduled" && condition.status == "False");
        let containers =
            [&self.init_container_statuses, &self.container_statuses].into_iter().flatten().flatten();
        (self.reason.clone().or_else(|| unscheduled?.reason.clone()))
            .or_else(|| containers.filter(|container| !container.ready).find_map(ContainerStatus::cause))
    }
}

impl ContainerStatus {
    /// A crash loop's cause is in how the last run ended.
    fn cause(&self) -> Option<String> {
        let reason =
            |state: &ContainerState| state.waiting.as_ref().or(state.terminated.as_ref())?.reason.clone();
        match (reason(&self.state), reason(&self.last_state)) {
            (Some(now), Some(last)) if now != last => Some(format!("{now} after {last}")),
            (now, last) => now.or(last),
        }
    }
}

fn time(text: Option<&String>) -> Option<Time> {
    text?.parse::<Timestamp>().ok().map(Into::into)
}

impl SetObject {
    pub fn reduce(self, options: &ReadOptions) -> StatefulSet {
        let Self { metadata, spec, status } = self;
        let (status, template) = (status.unwrap_or_default(), spec.template.unwrap_or_default());
        let first = spec.ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0);
        let (pod_spec, first_pod) =
            (template.spec.unwrap_or_default(), PodId { set: &metadata.name, ordinal: first }.to_string());
        StatefulSet {
            ring: metadata.label(RING_LABEL).cloned(),
            service: spec.service_name.unwrap_or_default(),
            ordinals: first..first.saturating_add(spec.replicas.unwrap_or(1)),
            min_ready: Duration::from_secs(spec.min_ready_seconds.unwrap_or(0).into()),
            drain: metadata.annotation(DRAIN_ANNOTATION).map(|text| Drain::parse(text)).unwrap_or_default(),
            readers: pod_spec.readers(&first_pod, &metadata.name, options),
            server: pod_spec.server(&first_pod, &options.namespace),
            template_zone: template.metadata.and_then(|metadata| metadata.zone(&options.zone_keys)),
            updates: Updates {
                strategy: spec
                    .update_strategy
                    .as_ref()
                    .and_then(|strategy| strategy.r#type)
                    .unwrap_or_default(),
                request: metadata.annotation(ROLLOUT_ANNOTATION).map(|text| RolloutRequest::parse(text)),
                pod_management: spec.pod_management_policy.unwrap_or_default(),
            },
            progress: Progress {
                observed: status.observed_generation >= metadata.generation,
                pods: status.replicas,
                ready_pods: status.ready_replicas,
                update_revision: status.update_revision,
                partition: spec
                    .update_strategy
                    .and_then(|strategy| strategy.rolling_update?.partition)
                    .unwrap_or(0),
            },
            name: metadata.name,
        }
    }
}

impl Object for PodObject {
    const RESOURCE: Resource = Resource::Pods;

    fn name(&self) -> &str {
        &self.metadata.name
    }

    fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Object for SetObject {
    const RESOURCE: Resource = Resource::StatefulSets;

    fn name(&self) -> &str {
        &self.metadata.name
    }

    fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Object for ConfigMap {
    const RESOURCE: Resource = Resource::ConfigMaps;

    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    fn version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }
}
