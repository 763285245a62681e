//! What a pod's containers give away: their command lines and volumes, and where Thanos listens and stores.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Component, Path},
    time::Duration,
};

use serde::{Deserialize, de::IgnoredAny};
use twox_hash::XxHash64;

use crate::{
    model::{LocalEndpoint, Server},
    thanos::{CommandLine, DataDir, FlagValue, Image, StorageSpec, UNKNOWN, expand_references, storage_spec},
};

/// Stands for a pod's name in a path, so that a template reads the same for each of its pods.
const ANY_POD: &str = "POD";

const OTHER_THANOS_COMMANDS: [&str; 7] =
    ["compact", "query", "query-frontend", "rule", "sidecar", "store", "tools"];

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSpec {
    hostname: Option<String>,
    subdomain: Option<String>,
    pub node_name: Option<String>,
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    volumes: Option<Vec<Volume>>,
    termination_grace_period_seconds: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Container {
    image: Option<String>,
    lifecycle: Option<Lifecycle>,
    command: Option<Vec<String>>,
    args: Option<Vec<String>>,
    working_dir: Option<String>,
    env: Option<Vec<Variable>>,
    ports: Option<Vec<ContainerPort>>,
    volume_mounts: Option<Vec<Mount>>,
    resize_policy: Option<Vec<ResizePolicy>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResizePolicy {
    restart_policy: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Variable {
    name: String,
    value: Option<String>,
    value_from: Option<Box<serde_json::Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerPort {
    /// Older API servers accept any number in a template.
    container_port: Option<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Mount {
    pub name: String,
    mount_path: String,
    sub_path: Option<String>,
    sub_path_expr: Option<String>,
}

/// Also a source of a projected volume.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: Option<String>,
    config_map: Option<Reference>,
    projected: Option<Projection>,
    persistent_volume_claim: Option<ClaimSource>,
    empty_dir: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lifecycle {
    pre_stop: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Reference {
    name: Option<String>,
}

#[derive(Deserialize)]
struct Projection {
    sources: Option<Vec<Volume>>,
}

impl PodSpec {
    /// The start of the pod's DNS name.
    pub fn host(&self) -> Option<String> {
        Some(format!("{}.{}", self.hostname.as_ref()?, self.subdomain.as_ref()?))
    }

    pub fn server(&self, pod: &str, namespace: &str) -> Server {
        let lines: Vec<_> = self.command_lines("", pod, namespace).map(|(_, line)| line).collect();
        if let Some(line) = lines.iter().find(|line| runs_receive(line)) {
            let ports = self.all_containers().flat_map(|container| container.ports.iter().flatten());
            return Server::Receive {
                grpc_port: line.port_or("grpc-address", 10_901),
                declared_ports: ports.filter_map(|port| port.container_port?.try_into().ok()).collect(),
                local_endpoint: local_endpoint(line),
                has_http_config: !matches!(
                    line.flag("http.config"),
                    FlagValue::Absent | FlagValue::Known("")
                ),
            };
        }
        lines.iter().find_map(other_command).map_or(Server::Unknown, Server::OtherCommand)
    }

    pub fn runs_querier(&self, pod: &str, namespace: &str) -> bool {
        self.command_lines("query", pod, namespace).any(|(_, line)| other_command(&line) == Some("query"))
    }

    pub fn termination_grace(&self) -> Duration {
        Duration::from_secs(self.termination_grace_period_seconds.unwrap_or(30).unsigned_abs())
    }

    pub fn restarts_on_resize(&self) -> bool {
        let mut policies =
            self.all_containers().flat_map(|container| container.resize_policy.iter().flatten());
        policies.any(|policy| policy.restart_policy.as_deref() == Some("RestartContainer"))
    }

    pub fn containers_hash(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for container in self.all_containers() {
            container.image.hash(&mut hasher);
            container.texts().filter(|text| !text.is_empty()).for_each(|text| text.hash(&mut hasher));
        }
        hasher.finish()
    }

    pub fn http_port(&self, pod: &str, namespace: &str) -> Option<u16> {
        http_port(&self.command_lines("receive", pod, namespace).map(|(_, line)| line).find(runs_receive)?)
    }

    /// `claim_templates` are volumes that a StatefulSet adds to its pod template.
    pub fn storage(&self, namespace: &str, claim_templates: &[String]) -> StorageSpec {
        let mut lines = self.command_lines("receive", ANY_POD, namespace);
        let Some((container, line)) = lines.find(|(_, line)| runs_receive(line)) else {
            return StorageSpec::default();
        };
        let is_on_claim = |mount: &&Mount| {
            let mut claims =
                self.volumes.iter().flatten().filter(|volume| volume.persistent_volume_claim.is_some());
            claim_templates.contains(&mount.name)
                || claims.any(|claim| claim.name.as_ref() == Some(&mount.name))
        };
        let working_dir = Path::new(container.working_dir.as_deref().unwrap_or_default());
        let path = line.flag_or("tsdb.path", "./data").map(|path| working_dir.join(path));
        let data_dir = path.as_ref().and_then(|path| {
            let mount = container.mount_of(path).filter(is_on_claim)?;
            let within = Path::new(&mount.name)
                .join(container.sub_path(mount, namespace)?)
                .join(path.strip_prefix(&mount.mount_path).ok()?);
            let add = |hash, part: Component| {
                (part != Component::ParentDir)
                    .then(|| XxHash64::oneshot(hash, part.as_os_str().as_encoded_bytes()))
            };
            within.components().try_fold(0, add).map(DataDir)
        });
        let is_ephemeral = data_dir.is_none()
            && !line.may_hide_flags()
            && path.is_some_and(|path| self.is_ephemeral(&path, container));
        StorageSpec { is_ephemeral, ..storage_spec(&line, container.image(), data_dir) }
    }

    /// A relative path may be anywhere, since the image has a working directory of its own.
    fn is_ephemeral(&self, path: &Path, container: &Container) -> bool {
        if path.is_relative() || path.components().any(|part| part == Component::ParentDir) {
            return false;
        }
        let Some(mount) = container.mount_of(path) else { return true };
        let volume = self.volumes.iter().flatten().find(|volume| volume.name.as_ref() == Some(&mount.name));
        volume.is_some_and(|volume| volume.empty_dir.is_some() || volume.ephemeral.is_some())
    }

    /// Those that its StatefulSet has made for this pod alone.
    pub fn own_claims(&self, pod: &str) -> Vec<String> {
        let sources =
            self.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        let names = sources.filter_map(|source| source.claim_name.clone());
        names.filter(|claim| claim.ends_with(&format!("-{pod}"))).collect()
    }

    /// Of the containers whose arguments mention `word`. Most have no such word, and cost nothing more.
    pub fn command_lines<'a>(
        &'a self,
        word: &'a str,
        pod: &'a str,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a Container, CommandLine)> {
        let mentioning = self.all_containers().filter(move |container| container.mentions(word));
        mentioning.map(move |container| (container, container.command_line(pod, namespace)))
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.init_containers).flatten()
    }

    /// Whether that volume comes from the ConfigMap of this name, or without a name from any.
    pub fn holds(&self, mount: &Mount, configmap: Option<&str>) -> bool {
        let mut volumes = self.volumes.iter().flatten();
        volumes.any(|volume| volume.name.as_ref() == Some(&mount.name) && volume.has_configmap(configmap))
    }
}

impl Container {
    fn arguments(&self) -> impl Iterator<Item = &str> {
        self.command.iter().chain(&self.args).flatten().map(String::as_str)
    }

    /// Its arguments and its environment, as they are written.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let values = self.env.iter().flatten().filter_map(|Variable { value, value_from, .. }| {
            value.as_deref().or_else(|| value_from.as_ref()?["configMapKeyRef"]["name"].as_str())
        });
        self.arguments().chain(values)
    }

    fn mentions(&self, word: &str) -> bool {
        self.arguments().next().is_some() && self.texts().any(|text| text.contains(word))
    }

    pub fn has_pre_stop(&self) -> bool {
        self.lifecycle.as_ref().is_some_and(|lifecycle| lifecycle.pre_stop.is_some())
    }

    pub fn image(&self) -> Image {
        Image::named(self.image.as_deref().unwrap_or_default())
    }

    pub fn command_line(&self, pod: &str, namespace: &str) -> CommandLine {
        let known = self.known_variables(pod, namespace);
        CommandLine::new(self.arguments(), |name| known.get(name).cloned())
    }

    /// `None` if it may differ from one pod of a name to the next, as with the pod's UID.
    fn sub_path(&self, mount: &Mount, namespace: &str) -> Option<String> {
        let Some(expression) = mount.sub_path_expr.as_deref().filter(|text| !text.is_empty()) else {
            return Some(mount.sub_path.clone().unwrap_or_default());
        };
        let known = self.known_variables(ANY_POD, namespace);
        Some(expand_references(expression, &|name| known.get(name).cloned()))
            .filter(|path| !path.contains(UNKNOWN))
    }

    fn known_variables(&self, pod: &str, namespace: &str) -> HashMap<&str, String> {
        let mut known = HashMap::from([("HOSTNAME", pod.to_owned())]);
        for Variable { name, value, value_from } in self.env.iter().flatten() {
            let value = match value_from.as_ref().map(|source| source["fieldRef"]["fieldPath"].as_str()) {
                None => Some(expand_references(value.as_deref().unwrap_or_default(), &|name| {
                    known.get(name).cloned()
                })),
                Some(Some("metadata.name" | "metadata.labels['statefulset.kubernetes.io/pod-name']")) => {
                    Some(pod.into())
                }
                Some(Some("metadata.namespace")) => Some(namespace.into()),
                Some(_) => None,
            };
            match value {
                Some(value) => known.insert(name, value),
                None => known.remove(name.as_str()),
            };
        }
        known
    }

    pub fn mounts(&self) -> impl Iterator<Item = &Mount> {
        self.volume_mounts.iter().flatten()
    }

    pub fn mount_of(&self, path: &Path) -> Option<&Mount> {
        self.mounts()
            .filter(|mount| path.starts_with(&mount.mount_path))
            .max_by_key(|mount| mount.mount_path.len())
    }
}

impl Mount {
    pub fn has_sub_path(&self) -> bool {
        self.sub_path.iter().chain(&self.sub_path_expr).any(|path| !path.is_empty())
    }
}

impl Volume {
    fn has_configmap(&self, name: Option<&str>) -> bool {
        let mut sources = self.projected.iter().flat_map(|projection| projection.sources.iter().flatten());
        self.config_map.as_ref().is_some_and(|map| name.is_none() || map.name.as_deref() == name)
            || sources.any(|source| source.has_configmap(name))
    }
}

fn runs_receive(line: &CommandLine) -> bool {
    line.words().iter().any(|word| word == "receive" || word.starts_with("--receive."))
}

fn local_endpoint(line: &CommandLine) -> LocalEndpoint {
    let is_given = |flag| !matches!(line.flag(flag), FlagValue::Absent | FlagValue::Known(""));
    if !is_given("receive.hashrings-file") && !is_given("receive.hashrings") {
        return LocalEndpoint::Unchecked;
    }
    match line.flag_or("receive.local-endpoint", "") {
        None => LocalEndpoint::Unchecked,
        Some("") => LocalEndpoint::Missing,
        Some(address) => LocalEndpoint::Address(address.into()),
    }
}

pub(super) fn http_port(line: &CommandLine) -> Option<u16> {
    line.port_or("http-address", 10_902)
}

fn other_command(line: &CommandLine) -> Option<&'static str> {
    let program = line.words().iter().rposition(|word| word.rsplit('/').next() == Some("thanos"));
    let arguments = &line.words()[program.map_or(0, |index| index + 1)..];
    let word = arguments.iter().find(|word| !word.starts_with('-'))?;
    OTHER_THANOS_COMMANDS.into_iter().find(|command| command == word)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn storage(args: &str, volume: Value, mount: Value) -> StorageSpec {
        let container = json!({"args": args.split(' ').collect::<Vec<_>>(), "workingDir": "/v", "volumeMounts": [
            mount, {"name": "scratch", "mountPath": "/v/scratch"},
        ]});
        let spec =
            json!({"containers": [container], "volumes": [volume, {"name": "scratch", "emptyDir": {}}]});
        from_value::<PodSpec>(spec).unwrap().storage("ns", &["templated".into()])
    }

    #[test]
    fn data_is_ephemeral_only_where_that_is_plain_to_see() {
        for (path, source, is_ephemeral) in [
            ("/v/data", "emptyDir", true),
            ("/v/data", "ephemeral", true),
            ("/outside", "persistentVolumeClaim", true),
            ("/v/data", "persistentVolumeClaim", false),
            ("/v/data", "hostPath", false),
            ("$(UNKNOWN)", "emptyDir", false),
        ] {
            let (volume, mount) = (json!({"name": "v", source: {}}), json!({"name": "v", "mountPath": "/v"}));
            let spec = storage(&format!("receive --tsdb.path={path}"), volume, mount);
            assert_eq!(spec.is_ephemeral, is_ephemeral, "{path} on {source}");
        }
    }

    #[test]
    fn data_outlives_a_pod_only_where_that_is_plain_to_see() {
        let claim = || json!({"name": "v", "persistentVolumeClaim": {"claimName": "c"}});
        let mount = || json!({"name": "v", "mountPath": "/v/"});
        let at = |path| storage(&format!("receive {path}"), claim(), mount()).data_dir;
        assert!(at("--tsdb.path=/v/data").is_some());
        assert_eq!([at("--tsdb.path /v/./data/"), at("--x")], [at("--tsdb.path=/v/data"); 2]);
        assert_ne!(at("--tsdb.path=/v/other"), at("--tsdb.path=/v/data"));
        for path in [
            "--tsdb.path=/v/scratch/a",
            "--tsdb.path=/v/../a",
            "--tsdb.path=/v2",
            "--tsdb.path=/v/$(UID)",
            "@flags",
        ] {
            assert_eq!(at(path), None, "{path}");
        }
        for (volume, mount, outlives) in [
            (json!({"name": "v", "emptyDir": {}}), mount(), false),
            (json!({"name": "v", "ephemeral": {}}), mount(), false),
            (claim(), json!({"name": "v", "mountPath": "/v", "subPathExpr": "$(UID)"}), false),
            (claim(), json!({"name": "v", "mountPath": "/v", "subPathExpr": "$(HOSTNAME)"}), true),
            (claim(), json!({"name": "templated", "mountPath": "/v", "subPath": "thanos"}), true),
        ] {
            assert_eq!(storage("receive", volume.clone(), mount).data_dir.is_some(), outlives, "{volume}");
        }
    }
}
