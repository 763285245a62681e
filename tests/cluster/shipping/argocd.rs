//! The health check, as Argo CD's own program runs it.

use std::fs;

use serde_json::{Value, json};
use testbed::{eventually_eq, managed_stateful_set};

use super::tool;
use crate::*;

const CHECK: &str = "manifests/argocd/argocd-cm.yaml";

fn health(set: &Value, settings: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, set.to_string()).unwrap();
    let path = file.path().display();
    let output = tool(
        "argocd",
        &format!("admin settings resource-overrides health {path} --argocd-cm-path={settings}"),
    );
    let status = output.lines().find_map(|line| line.strip_prefix("STATUS: "));
    status.unwrap_or_else(|| panic!("{output}")).into()
}

/// Of three replicas, all updated and Ready unless `status` says otherwise.
fn three(annotations: &Value, strategy: &Value, status: &Value) -> Value {
    let mut set = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet",
        "metadata": {"name": "r", "generation": 2, "annotations": annotations},
        "spec": {"replicas": 3, "updateStrategy": strategy},
        "status": {
            "observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "updatedReplicas": 3,
            "currentRevision": "new", "updateRevision": "new",
        },
    });
    set["status"].as_object_mut().unwrap().extend(status.as_object().unwrap().clone());
    set
}

#[test]
fn other_statefulsets_are_judged_as_without_the_check() {
    let plain = tempfile::NamedTempFile::new().unwrap();
    fs::write(&plain, r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}}"#)
        .unwrap();
    for strategy in [
        json!({"type": "OnDelete"}),
        json!({"type": "RollingUpdate"}),
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}}),
        json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}),
    ] {
        for status in [
            json!({}),
            json!({"observedGeneration": 1}),
            json!({"readyReplicas": 2}),
            json!({"replicas": 4}),
            json!({"updatedReplicas": 0, "currentRevision": "old"}),
            json!({"updatedReplicas": 1, "currentRevision": "old"}),
        ] {
            let set = three(&json!({}), &strategy, &status);
            assert_eq!(health(&set, CHECK), health(&set, plain.path().to_str().unwrap()), "{set}");
        }
    }
}

#[test]
fn ours_are_healthy_only_at_the_wanted_number() {
    for (rollout, replicas, status, expected) in [
        ("managed", "3", json!({"currentRevision": "old"}), "Healthy"),
        ("managed", "2", json!({}), "Progressing"),
        ("managed", " 4\n", json!({}), "Progressing"),
        ("managed", "3", json!({"replicas": 4}), "Progressing"),
        ("managed", "2-8", json!({}), "Healthy"),
        ("managed", "4 - 8", json!({}), "Progressing"),
        ("managed", "zone-1", json!({}), "Healthy"),
        ("Paused", "3", json!({"updatedReplicas": 1}), "Suspended"),
        ("paused", "3", json!({}), "Healthy"),
    ] {
        let annotations = json!({"controller.receive.thanos.io/rollout": rollout, "controller.receive.thanos.io/replicas": replicas});
        let set = three(&annotations, &json!({"type": "OnDelete"}), &status);
        assert_eq!(health(&set, CHECK), expected, "{set}");
    }
}

#[test]
fn a_guarded_rollout_is_progressing_until_its_last_pod_is_ready() {
    let ns = namespace();
    ns.deploy(&managed_stateful_set("r", 2));
    let live = || ns.get("statefulsets/r").unwrap();
    eventually_eq(|| health(&live(), CHECK), "Healthy");
    ns.set_image("r", "thanos:2");
    for pod in ["r-1", "r-0"] {
        eventually_eq(
            || [&live()["status"]["observedGeneration"], &live()["status"]["readyReplicas"]] == [2, 2],
            true,
        );
        assert_eq!(health(&live(), CHECK), "Progressing");
        ns.delete(&format!("pods/{pod}"));
        ns.finish(pod);
        ns.ready(pod);
    }
    eventually_eq(|| health(&live(), CHECK), "Healthy");
}
