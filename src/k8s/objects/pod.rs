//! A pod, and why it is not Ready.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

use super::meta::{Meta, Object};
use crate::{
    core::ReadOptions,
    k8s::pod_spec::PodSpec,
    model::{Condition, Labels, Pod, RELEASE_ANNOTATION, Resource, Stranded},
    time::Time,
};

/// Every pod of a StatefulSet has this label, and keeps it as an orphan.
pub const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";

/// The exit code after SIGKILL. Not every runtime says `OOMKilled`.
const KILLED: i32 = 137;
/// As the schedulers of different releases say it.
const VOLUME_IS_ELSEWHERE: [&str; 3] =
    ["volume node affinity conflict", "didn't match PersistentVolume's node affinity", "nodeinfo not found"];

#[derive(Deserialize)]
pub struct PodObject {
    #[serde(default)]
    metadata: Meta,
    #[serde(default)]
    spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStatus {
    phase: Option<String>,
    #[serde(rename = "podIP")]
    pod_ip: Option<String>,
    reason: Option<String>,
    conditions: Option<Vec<PodCondition>>,
    init_container_statuses: Option<Vec<ContainerStatus>>,
    container_statuses: Option<Vec<ContainerStatus>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    ready: bool,
    restart_count: u32,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    waiting: Option<Explained>,
    terminated: Option<Explained>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Explained {
    reason: Option<String>,
    exit_code: Option<i32>,
    finished_at: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodCondition {
    r#type: String,
    status: String,
    reason: Option<String>,
    message: Option<String>,
    last_transition_time: Option<String>,
}

impl PodObject {
    pub fn annotation(&self, key: &str) -> Option<&String> {
        self.metadata.annotation(key)
    }

    pub fn created(&self) -> Option<Time> {
        time(self.metadata.creation_timestamp.as_ref())
    }

    /// The command line of each container that is told the name of a generated ConfigMap.
    pub fn controller_commands(&self, namespace: &str) -> Vec<Vec<String>> {
        if self.metadata.deletion_timestamp.is_some() || self.has_ended() {
            return Vec::new();
        }
        let lines = self.spec.command_lines("configmap-generated-name", &self.metadata.name, namespace);
        lines.map(|(_, line)| line.words().to_vec()).collect()
    }

    fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    /// `None` for a pod that can be no receiver, and is no router or querier.
    pub fn reduce(self, options: &ReadOptions) -> Option<Box<Pod>> {
        let routers = if self.has_ended() {
            Vec::new()
        } else {
            self.spec.routers(&self.metadata.name, self.metadata.workload(), options)
        };
        let is_querier = !self.has_ended() && self.spec.runs_querier(&self.metadata.name, &options.namespace);
        // A label can make any StatefulSet's pods receivers, and they must be known by then.
        if self.metadata.label(POD_NAME_LABEL).is_none()
            && !routers.iter().any(|router| router.has_generated_file)
            && !is_querier
        {
            return None;
        }
        let ready = self.status.condition("Ready");
        let condition = if self.metadata.deletion_timestamp.is_some() {
            Condition::Terminating
        } else if ready.is_some_and(|ready| ready.status == "True") {
            Condition::Available
        } else if self.status.phase.as_deref() == Some("Running") {
            Condition::Unready
        } else {
            Condition::NotRunning
        };
        let for_guard = if options.is_for_guard { self.for_guard(options) } else { Pod::default() };
        Some(Box::new(Pod {
            created: self.created(),
            condition,
            ready_changed: ready.and_then(|ready| time(ready.last_transition_time.as_ref())),
            zone: self.metadata.zone(&options.zone_keys),
            revision: self.metadata.label("controller-revision-hash").cloned(),
            host: self.spec.host(),
            routers: routers.into(),
            misfit: self.spec.server(&self.metadata.name, &options.namespace).misfit(options.grpc_port),
            restarts: self
                .status
                .containers()
                .fold(0, |sum, container| sum.saturating_add(container.restart_count)),
            storage: self.spec.storage(&options.namespace, &[]),
            has_exited: self.status.container_statuses.iter().flatten().any(ContainerStatus::has_exited),
            killed_at: self.status.containers().filter_map(ContainerStatus::killed_at).max(),
            is_querier,
            cause: if condition == Condition::Available { None } else { self.status.cause().map(Into::into) },
            stranded: self.stranded().map(Box::new),
            uid: self.metadata.uid,
            ..for_guard
        }))
    }

    fn stranded(&self) -> Option<Stranded> {
        if self.status.has_lost_its_node() {
            return self.spec.node_name.clone().map(Stranded::OnNode);
        }
        let claims = self.status.awaits_a_lost_node().then(|| self.spec.own_claims(&self.metadata.name))?;
        (!claims.is_empty()).then_some(Stranded::ByClaims(claims))
    }

    fn for_guard(&self, options: &ReadOptions) -> Pod {
        Pod {
            labels: self.metadata.labels.as_ref().map(Labels::new).unwrap_or_default(),
            ip: self.status.pod_ip.as_ref().and_then(|ip| ip.parse().ok()),
            http_port: self.spec.http_port(&self.metadata.name, &options.namespace),
            termination_grace: self.spec.termination_grace(),
            is_deleted_by_force: self.metadata.deletion_grace_period_seconds == Some(0),
            is_released: self
                .annotation(RELEASE_ANNOTATION)
                .is_some_and(|value| value.trim().eq_ignore_ascii_case("true")),
            ..Pod::default()
        }
    }
}

impl PodStatus {
    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        [&self.init_container_statuses, &self.container_statuses].into_iter().flatten().flatten()
    }

    fn condition(&self, name: &str) -> Option<&PodCondition> {
        self.conditions.iter().flatten().find(|condition| condition.r#type == name)
    }

    fn cause(&self) -> Option<String> {
        let unscheduled = self.condition("PodScheduled").filter(|condition| condition.status == "False");
        (self.reason.clone().or_else(|| unscheduled?.reason.clone()))
            .or_else(|| self.has_lost_its_node().then(|| "its node is not ready".into()))
            .or_else(|| {
                self.containers().filter(|container| !container.ready).find_map(ContainerStatus::cause)
            })
    }

    /// By the scheduler's words. A node that is cordoned may be the one, and comes back after its drain.
    fn awaits_a_lost_node(&self) -> bool {
        let unscheduled = self.condition("PodScheduled").filter(|condition| condition.status == "False");
        let message = unscheduled.and_then(|condition| condition.message.as_deref()).unwrap_or_default();
        VOLUME_IS_ELSEWHERE.iter().any(|words| message.contains(words))
            && !message.contains("were unschedulable")
    }

    /// The node controller marks only the condition Ready, and the rest stays as the kubelet last saw it.
    fn has_lost_its_node(&self) -> bool {
        let ready = self.condition("Ready").filter(|ready| ready.status != "True");
        ready.is_some_and(|ready| match ready.reason.as_deref() {
            None => self.condition("ContainersReady").is_some_and(|containers| containers.status == "True"),
            reason => reason == Some("NodeNotReady"),
        })
    }
}

impl ContainerStatus {
    fn has_exited(&self) -> bool {
        self.state.terminated.is_some()
            || (self.state.waiting.is_some() && self.last_state.terminated.is_some())
    }

    fn killed_at(&self) -> Option<Time> {
        let ended = self.state.terminated.as_ref().or(self.last_state.terminated.as_ref())?;
        let was_killed = ended.exit_code == Some(KILLED) || ended.reason.as_deref() == Some("OOMKilled");
        if was_killed { time(ended.finished_at.as_ref()) } else { None }
    }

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

impl Object for PodObject {
    const RESOURCE: Resource = Resource::Pods;

    fn name(&self) -> &str {
        &self.metadata.name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_was_killed_if_its_exit_code_or_its_reason_says_so() {
        let finished = "2026-01-02T03:04:05Z";
        for (state, ending, was_killed) in [
            ("lastState", r#""exitCode": 137, "reason": "Error""#, true),
            ("state", r#""exitCode": 1, "reason": "OOMKilled""#, true),
            ("lastState", r#""exitCode": 1, "reason": "Error""#, false),
        ] {
            let status =
                format!(r#"{{"{state}": {{"terminated": {{{ending}, "finishedAt": "{finished}"}}}}}}"#);
            let killed_at = serde_json::from_str::<ContainerStatus>(&status).unwrap().killed_at();
            assert_eq!(
                killed_at.map(|time| time.to_string()).as_deref(),
                was_killed.then_some(finished),
                "{status}"
            );
        }
    }
}
