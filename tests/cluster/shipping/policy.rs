//! The admission policy that lets only the controller scale a StatefulSet down, tried with real kubectl.

use std::{fs, process::Command};

use serde_json::{Value, json};
use testbed::{eventually, eventually_eq, tools, yaml_documents};

use super::{
    manifests::{deploy_receivers, helm, install, restricted_namespace, start},
    tool,
};
use crate::*;

const REFUSAL: &str = "Lower the annotation controller.receive.thanos.io/replicas instead";

fn from_chart(ns: &Namespace, values: &str) -> Vec<Value> {
    helm(&ns.name, &format!("--set=manageReplicas=true,{values}")).unwrap()
}

fn from_kustomize(ns: &Namespace, component: &str) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(testbed::repository("manifests"), folder.path().join("m")).unwrap();
    let settings = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"namespace": ns.name, "statefulSets": "q r"},
        "metadata": {"name": "thanos-receive-controller-replicas", "annotations": {"config.kubernetes.io/local-config": "true"}},
    });
    fs::write(folder.path().join("replicas.yaml"), settings.to_string()).unwrap();
    let overlay =
        json!({"namespace": ns.name, "resources": ["m", "replicas.yaml"], "components": [component]});
    fs::write(folder.path().join("kustomization.yaml"), overlay.to_string()).unwrap();
    yaml_documents(&tool("kustomize", &format!("build {}", folder.path().display())))
}

fn policy_objects(objects: &[Value]) -> Vec<Value> {
    let is_policy =
        |object: &&Value| object["kind"].as_str().unwrap().starts_with("ValidatingAdmissionPolicy");
    objects.iter().filter(is_policy).cloned().collect()
}

/// Returns its complaint, which is empty if it succeeds.
fn kubectl(ns: &Namespace, arguments: &str) -> String {
    let mut command = Command::new(tools::find("kubectl"));
    command.env_clear().env("HOME", ns.scratch("home")).env("KUBECONFIG", ns.plane.path("admin"));
    let output = command.args(["-n", &ns.name]).args(arguments.split_whitespace()).output().unwrap();
    if output.status.success() { String::new() } else { String::from_utf8(output.stderr).unwrap() }
}

fn await_policy(ns: &Namespace, is_in_force: bool) {
    let is_refused = || kubectl(ns, "scale statefulset r --replicas=0 --dry-run=server").contains(REFUSAL);
    eventually_eq(is_refused, is_in_force);
}

fn file(ns: &Namespace, object: &Value) -> String {
    let path = ns.scratch("object.json");
    fs::write(&path, object.to_string()).unwrap();
    path.display().to_string()
}

fn only_the_controller_scales_down(ns: &Namespace, objects: &[Value]) {
    install(ns, objects);
    deploy_receivers(ns);
    await_policy(ns, true);
    let live = ns.get("statefulsets/r").unwrap();
    let mut manifest = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "spec": live["spec"],
        "metadata": {"name": "r", "labels": live["metadata"]["labels"]},
    });
    assert_eq!(kubectl(ns, &format!("apply -f {}", file(ns, &manifest))), "");

    // One commit adds the annotation and removes the line, or it comes after the annotation.
    manifest["metadata"]["annotations"] = json!({"controller.receive.thanos.io/replicas": "4"});
    manifest["spec"].as_object_mut().unwrap().remove("replicas");
    let without_line = file(ns, &manifest);
    for annotation in [None, Some("4")] {
        ns.request_replicas("r", annotation);
        for command in ["apply", "apply --force", "replace"] {
            assert_contains(&kubectl(ns, &format!("{command} -f {without_line}")), REFUSAL);
        }
    }
    assert_contains(&kubectl(ns, "scale statefulset r --replicas=3"), REFUSAL);
    assert_contains(
        &kubectl(ns, r#"patch statefulset r -p {"spec":{"ordinals":{"start":1}}}"#),
        "spec.ordinals.start",
    );
    assert_eq!(ns.get("statefulsets/r").unwrap()["metadata"]["uid"], live["metadata"]["uid"]);
    assert_eq!(ns.replicas("r"), 4);

    // The controller takes back pods that never started, and so shows that it may lower the number.
    let daemon = start(ns, objects);
    ns.request_replicas("r", Some("6"));
    eventually_eq(|| ns.replicas("r"), 6);
    ns.request_replicas("r", Some("4"));
    eventually_eq(|| ns.replicas("r"), 4);
    drop(daemon);

    let mut other = manifest.clone();
    other["metadata"] = json!({"name": "unrelated"});
    ns.create(&other);
    assert_eq!(kubectl(ns, "scale statefulset unrelated --replicas=0"), "");
    assert_eq!(kubectl(ns, "scale statefulset r --replicas=5"), "");

    let policy = policy_objects(objects);
    policy.iter().for_each(|object| assert_eq!(kubectl(ns, &format!("delete -f {}", file(ns, object))), ""));
    await_policy(ns, false);
    install(ns, &policy);
    await_policy(ns, true);

    // The way to scale by hand.
    ns.request_replicas("r", None);
    assert_eq!(kubectl(ns, r#"patch statefulset r -p {"spec":{"replicas":3}}"#), "");
}

#[test]
fn as_the_chart_installs_it_only_the_controller_scales_down() {
    let ns = restricted_namespace();
    only_the_controller_scales_down(&ns, &from_chart(&ns, "replicasPolicy.statefulSets={q,r}"));
}

#[test]
fn as_kustomize_installs_it_only_the_controller_scales_down() {
    let ns = restricted_namespace();
    only_the_controller_scales_down(&ns, &from_kustomize(&ns, "m/replicas"));
}

#[test]
fn the_chart_and_the_component_have_the_same_policy_and_each_can_leave_it_out() {
    let ns = restricted_namespace();
    let specs = |objects: Vec<Value>| -> Vec<_> {
        policy_objects(&objects)
            .iter()
            .map(|object| json!([object["metadata"]["name"], object["spec"]]))
            .collect()
    };
    assert_eq!(
        specs(from_chart(&ns, "replicasPolicy.statefulSets={q,r}")),
        specs(from_kustomize(&ns, "m/replicas"))
    );

    let other = restricted_namespace();
    for (ns, objects) in [
        (&ns, from_chart(&ns, "replicasPolicy.enabled=false")),
        (&other, from_kustomize(&other, "m/replicas/without-policy")),
    ] {
        assert_eq!(policy_objects(&objects), [Value::Null; 0]);
        install(ns, &objects);
        deploy_receivers(ns);
        ns.request_replicas("r", Some("5"));
        let _daemon = start(ns, &objects);
        eventually("the scale-up", || ns.replicas("r") == 5);
    }
}

#[test]
fn the_manuals_steps_remove_all_that_kustomize_installed_but_the_file() {
    let ns = restricted_namespace();
    let objects = from_kustomize(&ns, "m/replicas");
    install(&ns, &objects);
    deploy_receivers(&ns);
    ns.request_replicas("r", Some("4"));
    await_policy(&ns, true);
    let daemon = start(&ns, &objects);
    let file = || ns.file_of("thanos-receive-hashrings-generated");
    eventually_eq(|| testbed::members_of(&file()), r(4));
    drop(daemon);

    let manual = super::read("docs/operating.md");
    let section = manual.split("## Uninstall").nth(1).unwrap();
    let blocks = section.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let script = blocks.filter(|block| !block.starts_with("helm")).collect::<String>().replace("\\\n", "");
    for command in script.lines() {
        let command = command.replace("kubectl ", "").replace("-n thanos ", "");
        assert_eq!(kubectl(&ns, &command.replace("replicas.thanos", &format!("replicas.{}", ns.name))), "");
    }
    for object in &objects {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|word| word.as_str().unwrap());
        assert_contains(&kubectl(&ns, &format!("get {kind} {name}")), "NotFound");
    }
    assert_eq!((ns.list("leases").len(), testbed::members_of(&file())), (0, r(4)));
    await_policy(&ns, false);
    assert_eq!(kubectl(&ns, "scale statefulset r --replicas=3"), "");
}
