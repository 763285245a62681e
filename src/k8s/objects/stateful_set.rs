//! A StatefulSet, and how far its rollout is.

use std::time::Duration;

use k8s_openapi::{
    api::apps::v1::StatefulSetPersistentVolumeClaimRetentionPolicy,
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use serde::{Deserialize, de::IgnoredAny};

use super::meta::{Meta, Object};
use crate::{
    core::ReadOptions,
    k8s::pod_spec::{Container, PodSpec},
    model::{
        ACCEPT_STORAGE_ANNOTATION, DRAIN_ANNOTATION, Drain, PodId, PodManagement, REPLICAS_ANNOTATION,
        RING_LABEL, ROLLOUT_ANNOTATION, ReplicasRequest, Resource, RolloutRequest, SERIES_PER_POD_ANNOTATION,
        SetProgress, StatefulSet, UpdateStrategy, Updates, series_per_pod, unknown_annotations,
    },
};

#[derive(Deserialize)]
pub struct SetObject {
    metadata: Meta<Option<Vec<Manager>>>,
    spec: SetSpec,
    status: Option<SetStatus>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SetSpec {
    replicas: Option<u32>,
    service_name: Option<String>,
    selector: Option<LabelSelector>,
    min_ready_seconds: Option<u32>,
    ordinals: Option<Ordinals>,
    update_strategy: Option<StrategySpec>,
    pod_management_policy: Option<PodManagement>,
    template: Option<Template>,
    volume_claim_templates: Option<Vec<ClaimTemplate>>,
    persistent_volume_claim_retention_policy: Option<StatefulSetPersistentVolumeClaimRetentionPolicy>,
}

#[derive(Deserialize)]
struct ClaimTemplate {
    metadata: Option<Meta>,
}

#[derive(Deserialize)]
struct Ordinals {
    start: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StrategySpec {
    r#type: Option<UpdateStrategy>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Deserialize)]
struct RollingUpdate {
    partition: Option<usize>,
}

#[derive(Default, Deserialize)]
struct Template {
    metadata: Option<Meta>,
    spec: Option<PodSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetStatus {
    observed_generation: i64,
    replicas: usize,
    ready_replicas: usize,
    update_revision: Option<String>,
}

/// An entry of `managedFields`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manager {
    manager: String,
    operation: String,
    fields_v1: Fields,
}

/// The fields that a manager owns, or that a manifest has.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(alias = "f:spec")]
    spec: SpecFields,
}

#[derive(Default, Deserialize)]
struct SpecFields {
    #[serde(alias = "f:replicas")]
    replicas: Option<IgnoredAny>,
    #[serde(alias = "f:template")]
    template: Option<IgnoredAny>,
}

/// Client-side apply and Helm 3 reset a field that the last manifest had. Server-side apply does if nobody else owns it.
fn applier_owns_replicas(metadata: &Meta<Option<Vec<Manager>>>) -> bool {
    let managers = metadata.managed_fields.iter().flatten();
    let owners: Vec<_> = managers.filter(|manager| manager.fields_v1.spec.replicas.is_some()).collect();
    let last_applied = metadata.annotation("kubectl.kubernetes.io/last-applied-configuration");
    last_applied
        .and_then(|text| serde_json::from_str::<Fields>(text).ok())
        .is_some_and(|last| last.spec.replicas.is_some())
        || owners.iter().any(|manager| manager.manager == "helm" && manager.operation == "Update")
        || matches!(owners[..], [manager] if manager.operation == "Apply" && manager.fields_v1.spec.template.is_some())
}

/// Reloader reads these on a workload, and on its pod template.
fn reloader_annotation<M>(
    metadata: &Meta<M>,
    pod_spec: &PodSpec,
    options: &ReadOptions,
) -> Option<&'static str> {
    const BY_NAME: &str = "configmap.reloader.stakater.com/reload";
    const BY_MOUNT: [&str; 2] = ["reloader.stakater.com/auto", "configmap.reloader.stakater.com/auto"];
    let generated = options.generated.as_deref();
    let mut names = metadata.annotation(BY_NAME).into_iter().flat_map(|names| names.split(','));
    if names.any(|name| Some(name.trim()) == generated) {
        return Some(BY_NAME);
    }
    let is_on = |key: &&str| metadata.annotation(key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let annotation = BY_MOUNT.into_iter().find(is_on)?;
    let mut mounts = pod_spec.all_containers().flat_map(Container::mounts);
    mounts.any(|mount| pod_spec.holds(mount, generated)).then_some(annotation)
}

impl SetObject {
    pub fn reduce(self, options: &ReadOptions) -> StatefulSet {
        let Self { metadata, spec, status } = self;
        let (status, template) = (status.unwrap_or_default(), spec.template.unwrap_or_default());
        let first = spec.ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0);
        let (pod_spec, first_pod) =
            (template.spec.unwrap_or_default(), PodId { set: &metadata.name, ordinal: first }.to_string());
        let claims = spec.volume_claim_templates.into_iter().flatten().filter_map(|claim| claim.metadata);
        let claims: Vec<_> = claims.map(|metadata| metadata.name).collect();
        let replicas_request =
            metadata.annotation(REPLICAS_ANNOTATION).map(|text| ReplicasRequest::parse(text));
        StatefulSet {
            ring: metadata.label(RING_LABEL).cloned(),
            service: spec.service_name.unwrap_or_default(),
            match_labels: spec.selector.and_then(|selector| selector.match_labels).unwrap_or_default(),
            ordinals: first..first.saturating_add(spec.replicas.unwrap_or(1)),
            applier_owns_replicas: applier_owns_replicas(&metadata),
            deletes_scaled_claims: spec
                .persistent_volume_claim_retention_policy
                .is_some_and(|policy| policy.when_scaled.as_deref() == Some("Delete")),
            reloader_annotation: reloader_annotation(&metadata, &pod_spec, options)
                .or_else(|| reloader_annotation(template.metadata.as_ref()?, &pod_spec, options)),
            restarts_on_resize: pod_spec.restarts_on_resize(),
            min_ready: Duration::from_secs(spec.min_ready_seconds.unwrap_or(0).into()),
            drain: metadata.annotation(DRAIN_ANNOTATION).map(|text| Drain::parse(text)).unwrap_or_default(),
            version: replicas_request.as_ref().map(|_| metadata.resource_version.clone()).unwrap_or_default(),
            replicas_request,
            storage: pod_spec.storage(&options.namespace, &claims),
            accepted_storage: metadata
                .annotation(ACCEPT_STORAGE_ANNOTATION)
                .map(|text| text.trim().to_lowercase()),
            series_per_pod: metadata.annotation(SERIES_PER_POD_ANNOTATION).map(|text| series_per_pod(text)),
            unknown_annotations: unknown_annotations(
                metadata.annotations.iter().flatten().map(|(key, _)| key.as_str()),
            ),
            containers_hash: pod_spec.containers_hash(),
            routers: pod_spec.routers(&first_pod, &metadata.name, options),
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
            progress: SetProgress {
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

impl Object for SetObject {
    const RESOURCE: Resource = Resource::StatefulSets;

    fn name(&self) -> &str {
        &self.metadata.name
    }
}
