//! Which of a pod's containers read the hashrings file, and with what flags.

use std::{
    path::{Component, Path},
    time::Duration,
};

use super::pod_spec::{Container, Mount, PodSpec, http_port};
use crate::{
    core::ReadOptions,
    model::{Forwarding, Hazard, Router, Workers},
    thanos::{Algorithm, CommandLine, FlagValue, RouterFlags},
};

const FILE_FLAG: &str = "receive.hashrings-file";
const WORKERS_FLAG: &str = "receive.forward.async-workers";
const TIMEOUT_FLAG: &str = "receive-forward-timeout";

impl PodSpec {
    /// A plain ingester is no router: its flags say nothing about the routers.
    pub fn routers(&self, pod: &str, workload: &str, options: &ReadOptions) -> Vec<Router> {
        let router = |(container, line): (&Container, CommandLine)| {
            let mounts = mounts_of_file(container, &line)?;
            let flags = RouterFlags {
                replication_factor: line
                    .flag_or("receive.replication-factor", "1")
                    .and_then(|n| n.parse().ok()),
                algorithm: line.flag_or("receive.hashrings-algorithm", "hashmod").map(Algorithm::named),
            };
            let generated = options.generated.as_deref();
            let has_generated_file = generated.is_none_or(|generated| {
                mounts.iter().any(|mount| {
                    self.holds(mount, Some(generated)) || self.syncs(mount, generated, pod, options)
                }) || self.names(generated, pod, options)
            });
            let (forwarding, workers) = (forwarding(&line), workers(&line));
            let hazards = [
                (
                    mounts.iter().any(|mount| mount.has_sub_path() && self.holds(mount, generated)),
                    Hazard::SubPath,
                ),
                (!container.has_pre_stop(), Hazard::NoPreStop),
                (forwarding == Forwarding::CapnProto, Hazard::StallingCapnProto),
                (flags.copies() == 2, Hazard::QuorumOfTwo),
                (
                    workers.is_some()
                        && flags.copies() > 1
                        && matches!(line.flag(WORKERS_FLAG), FlagValue::Absent),
                    Hazard::DefaultWorkers,
                ),
            ];
            let hazards =
                hazards.into_iter().filter_map(|(applies, hazard)| applies.then_some(hazard)).collect();
            let http_port = http_port(&line);
            Some(Router {
                workload: workload.into(),
                flags,
                has_generated_file,
                image: container.image(),
                http_port,
                forwarding,
                workers,
                hazards,
            })
        };
        self.command_lines(FILE_FLAG, pod, &options.namespace).filter_map(router).collect()
    }

    /// Whether a `sync` may fill that volume from `generated`.
    fn syncs(&self, mount: &Mount, generated: &str, pod: &str, options: &ReadOptions) -> bool {
        self.command_lines("configmap-generated-name", pod, &options.namespace).any(|(container, line)| {
            let writes_to =
                |path| container.mount_of(Path::new(path)).is_some_and(|found| found.name == mount.name);
            line.flag_or("configmap-generated-name", "").is_none_or(|name| name == generated)
                && !names_other_namespace(&line, options)
                && matches!(line.flag("output"), FlagValue::Known(path) if writes_to(path))
        })
    }

    /// As someone else's sidecar does, which fills the file in its own way.
    fn names(&self, generated: &str, pod: &str, options: &ReadOptions) -> bool {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
        self.all_containers().any(|container| {
            container.texts().flat_map(|text| text.split(|c| !is_in_name(c))).any(|word| word == generated)
                && !names_other_namespace(&container.command_line(pod, &options.namespace), options)
        })
    }
}

/// Those in which the file may be, or `None` if the container has no such file.
fn mounts_of_file<'a>(container: &'a Container, line: &CommandLine) -> Option<Vec<&'a Mount>> {
    let is_plain =
        |path: &Path| path.is_absolute() && path.components().all(|part| part != Component::ParentDir);
    let has_flag = |text: &str| text.split(FILE_FLAG).skip(1).any(|rest| !rest.starts_with('-'));
    match line.flag(FILE_FLAG) {
        FlagValue::Known("") => None,
        FlagValue::Absent if !(line.may_hide_flags() && container.texts().any(has_flag)) => None,
        FlagValue::Known(path) if is_plain(Path::new(path)) => {
            Some(container.mount_of(Path::new(path)).into_iter().collect())
        }
        _ => Some(container.mounts().collect()),
    }
}

fn names_other_namespace(line: &CommandLine, options: &ReadOptions) -> bool {
    matches!(line.flag("namespace"), FlagValue::Known(namespace) if namespace != options.namespace)
}

fn workers(line: &CommandLine) -> Option<Workers> {
    Some(Workers {
        count: line.flag_or(WORKERS_FLAG, "5")?.parse().ok()?,
        timeout: duration(line, TIMEOUT_FLAG)?,
    })
}

fn duration(line: &CommandLine, flag: &str) -> Option<Duration> {
    line.flag_or(flag, "5s")?.parse::<kube::core::Duration>().ok().map(Into::into)
}

fn forwarding(line: &CommandLine) -> Forwarding {
    let times = duration(line, TIMEOUT_FLAG).zip(duration(line, "receive-forward-max-backoff"));
    match (line.flag_or("receive.replication-protocol", "protobuf"), times) {
        (Some("protobuf"), Some((timeout, backoff))) => Forwarding::Grpc { timeout, backoff },
        (Some("capnproto"), _) => Forwarding::CapnProto,
        _ => Forwarding::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const FILE: &str = "--receive.hashrings-file=/rings/hashrings.json";

    fn routers(spec: Value) -> Vec<String> {
        let options =
            ReadOptions { namespace: "ns".into(), generated: Some("ours".into()), ..ReadOptions::default() };
        let routers = from_value::<PodSpec>(spec).unwrap().routers("r-0", "r", &options);
        routers.iter().map(|router| format!("{}, {}", router.flags, router.has_generated_file)).collect()
    }

    fn container(args: Value) -> Value {
        let mounts = json!([{"name": "root", "mountPath": "/"}, {"name": "v", "mountPath": "/rings/"}]);
        json!({"args": args, "volumeMounts": mounts})
    }

    #[test]
    fn a_plain_ingester_says_nothing() {
        let args = json!(["--receive.replication-factor=1", "--receive.hashrings-file-refresh-interval=1m"]);
        assert_eq!(routers(json!({"containers": [container(args)]})), [""; 0]);
    }

    #[test]
    fn a_variable_counts_only_if_its_value_is_known() {
        let mut router = container(json!([
            FILE,
            "--receive.replication-factor=$(RF)",
            "--receive.hashrings-algorithm=$(SECRET)"
        ]));
        router["env"] = json!([
            {"name": "N", "value": "5"}, {"name": "RF", "value": "$(N)"},
            {"name": "SECRET", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
        ]);
        assert_eq!(
            routers(json!({"containers": [router]})),
            ["replication factor 5, algorithm unknown, false"]
        );
    }

    #[test]
    fn the_generated_file_is_found_in_a_volume_a_projection_or_behind_sync() {
        let sync = |name| {
            container(json!(["sync", "-configmap-generated-name", name, "--output=/rings/hashrings.json"]))
        };
        for (name, is_ours) in [("ours", true), ("theirs", false)] {
            for (volume, sidecars) in [
                (json!({"name": "v", "configMap": {"name": name}}), json!([])),
                (json!({"name": "v", "projected": {"sources": [{"configMap": {"name": name}}]}}), json!([])),
                (json!({"name": "v", "emptyDir": {}}), json!([sync(name)])),
            ] {
                let volumes = json!([volume, {"name": "root", "configMap": {"name": "ours"}}]);
                let spec = json!({"containers": [container(json!([FILE]))], "initContainers": sidecars, "volumes": volumes});
                assert_eq!(routers(spec), [format!("replication factor 1, hashmod, {is_ours}")], "{volume}");
            }
        }
    }

    #[test]
    fn a_command_that_is_not_understood_still_makes_a_router() {
        let volumes = json!([{"name": "v", "configMap": {"name": "ours"}}]);
        for (args, flags) in [
            (json!(["sh", "-c", "exec thanos receive \"$@\"", "--", FILE]), "unknown, algorithm unknown"),
            (
                json!(["sh", "-c", format!("(thanos receive {FILE} --receive.hashrings-algorithm=ketama)")]),
                "unknown, algorithm unknown",
            ),
            (json!(["runner", format!("thanos receive {FILE}")]), "unknown, algorithm unknown"),
            (json!(["receive", "--receive.hashrings-file=rings/hashrings.json"]), "1, hashmod"),
            (json!(["receive", "--receive.hashrings-file=/a/../rings/hashrings.json"]), "1, hashmod"),
        ] {
            let spec = json!({"containers": [container(args.clone())], "volumes": volumes});
            assert_eq!(routers(spec), [format!("replication factor {flags}, true")], "{args}");
        }
    }

    #[test]
    fn any_sidecar_that_names_the_generated_configmap_makes_it_ours() {
        for (sidecar, is_ours) in [
            (json!({"args": ["--configmap-name=ours", "--namespace=ns"]}), true),
            (json!({"command": ["sh", "-c", "kubectl get cm/ours > /rings/f"]}), true),
            (json!({"env": [{"name": "MAP", "value": "ours"}]}), true),
            (json!({"env": [{"name": "TEXT", "valueFrom": {"configMapKeyRef": {"name": "ours"}}}]}), true),
            (json!({"args": ["--configmap-name=ours-too"]}), false),
            (json!({"args": ["--configmap-name=ours", "--namespace=elsewhere"]}), false),
        ] {
            let found = routers(json!({"containers": [container(json!([FILE])), sidecar]}));
            assert_eq!(found, [format!("replication factor 1, hashmod, {is_ours}")], "{sidecar}");
        }
    }

    #[test]
    fn hazards_are_named_only_where_the_pod_shows_them() {
        let (capnproto, two) = ("--receive.replication-protocol=capnproto", "--receive.replication-factor=2");
        for (image, flag, volume, expected) in [
            ("quay.io/thanos/thanos:v0.41.0@sha256:1", capnproto, "", &[Hazard::StallingCapnProto][..]),
            ("thanos:v0.42.0", capnproto, "", &[]),
            (
                "registry:5000/thanos:0.36.1-debian-12-r2",
                two,
                "",
                &[Hazard::QuorumOfTwo, Hazard::DefaultWorkers],
            ),
            ("thanos:v0.37.0", two, "", &[Hazard::DefaultWorkers]),
            ("thanos:v0.41.0", "--receive.replication-factor=3 --receive.forward.async-workers=500", "", &[]),
            ("thanos:v0.42.0", two, "", &[]),
            ("thanos:main-2024-01-01", two, "", &[]),
            ("thanos:v4.15", two, "", &[]),
            ("thanos", capnproto, "ours", &[Hazard::SubPath]),
        ] {
            let args: Vec<_> = flag.split(' ').chain([FILE]).collect();
            let router = json!({
                "image": image, "args": args, "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
                "volumeMounts": [{"name": "v", "mountPath": "/rings/hashrings.json", "subPath": "hashrings.json"}],
            });
            let spec =
                json!({"containers": [router], "volumes": [{"name": "v", "configMap": {"name": volume}}]});
            let options = ReadOptions { generated: Some("ours".into()), ..ReadOptions::default() };
            let mut router = from_value::<PodSpec>(spec).unwrap().routers("r-0", "r", &options).remove(0);
            router.hazards.retain(|hazard| hazard.applies_to(router.image.tagged_minor_version));
            assert_eq!(router.hazards, expected, "{image}");
        }
    }
}
