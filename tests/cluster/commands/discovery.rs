use std::{fs, os::unix::fs::symlink};

use serde_json::json;
use testbed::{BASE, FILE, Finished, Program, Relay, Treatment, eventually_eq};

use super::row;
use crate::*;

/// As the Go controller's manifests have them.
const ARGUMENTS: &str = "-configmap-name base --configmap-generated-name=generated --namespace=$(NAMESPACE) --allow-only-ready-replicas=true";

/// Its current context is in `current`, and the context "other" in `other`.
fn kubeconfig(ns: &Namespace, server: &str, current: &str, other: &str) -> String {
    let mut config: Value = serde_json::from_slice(&fs::read(ns.plane.path("admin")).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["server"] = server.into();
    let mut second = config["contexts"][0].clone();
    (second["name"], second["context"]["namespace"]) = ("other".into(), other.into());
    config["contexts"][0]["context"]["namespace"] = current.into();
    config["contexts"].as_array_mut().unwrap().push(second);
    let path = ns.scratch("kubeconfig");
    fs::write(&path, config.to_string()).unwrap();
    format!("--kubeconfig={}", path.display())
}

fn run(ns: &Namespace, command: &str) -> Finished {
    program().run(&format!("{command} -n {} --kubeconfig={}", ns.name, ns.plane.path("admin").display()))
}

fn with_controller_pod() -> Namespace<'static> {
    let ns = healthy(4);
    drop(running(&ns, READY_ONLY));
    ns.run_pod("controller", &format!("{ARGUMENTS} --replication-factor=4"));
    ns.run_pod("sidecar", "sync --configmap-generated-name=other --output=/file");
    ns
}

#[test]
fn every_command_takes_the_controllers_flags_and_given_ones_win() {
    let ns = with_controller_pod();
    let status = run(&ns, "status");
    assert_contains(&status.stderr, &format!("Using the flags of the controller {}/controller.", ns.name));
    assert_contains(&status.stderr, "cannot ask the controller itself");
    assert_contains(&status.stdout, "Mode ready-only, read from the cluster");
    eventually_eq(|| run(&ns, "wait --timeout=0").code, 0);
    assert_contains(&run(&ns, "plan --scale=r=3").stderr, "fewer than 4 members");
    assert_eq!(run(&ns, "plan --scale=r=3 --replication-factor=3").code, 0);
}

#[test]
fn with_the_configmaps_named_the_other_flags_are_still_the_controllers() {
    let plan = run(
        &with_controller_pod(),
        "plan --configmap-name=base --configmap-generated-name=generated --scale=r=3",
    );
    assert_eq!(plan.code, 1);
    assert_contains(&plan.stderr, "fewer than 4 members");
}

#[test]
fn none_or_several_controllers_get_a_message_that_says_what_to_pass() {
    let none = run(&namespace(), "status");
    assert_eq!(none.code, 2);
    assert_contains(&none.stderr, "pass -n with its namespace, or --configmap-name");

    let ns = with_controller_pod();
    ns.run_pod("replica", ARGUMENTS);
    assert_eq!(run(&ns, "plan").code, 0);
    ns.run_pod("another", "--configmap-name=b --configmap-generated-name=g");
    let several = run(&ns, "plan");
    assert_eq!(several.code, 2);
    assert_contains(&several.stderr, "--configmap-generated-name=g, --configmap-generated-name=generated");
    assert_eq!(run(&ns, "plan --configmap-generated-name=generated").code, 0);
}

#[test]
fn the_contexts_namespace_counts_only_if_what_is_looked_for_is_there() {
    let (ns, empty) = (with_controller_pod(), ControlPlane::shared().empty_namespace());
    let config = kubeconfig(&ns, &ns.plane.url(), &empty.name, &ns.name);
    let plan = |flags: &str| program().run(&format!("plan {config} {flags}"));
    assert_contains(&plan("").stderr, "found no controller in namespace default");
    assert_eq!(plan("--context=other").stdout, "ring main: no change, 4 members\n");
    assert_eq!(plan("--context=other --configmap-name=base --configmap-generated-name=generated").code, 0);
    assert_eq!(plan("--context=other -n default").code, 2);
}

#[test]
fn status_shows_the_leaders_own_timers() {
    let ns = healthy(4);
    let (daemon, _) = running(&ns, &format!("{READY_ONLY} --removal-delay=100m"));
    ns.run_pod("controller", &format!("{ARGUMENTS} --internal-addr=:9000"));
    ns.unready("r-2");
    eventually_eq(|| daemon.pod("r-2", "reason"), "tolerated");
    // The API server proxies to no pod on loopback, so the relay passes the daemon's answer on.
    let relay = Relay::start(ns.plane);
    relay.treat_only("/pods/controller:9000/proxy/status", Treatment::Answer(daemon.get("/status").1));
    let table = program().run(&format!("status {}", kubeconfig(&ns, &relay.url, &ns.name, ""))).stdout;
    assert_contains(&table, "reported by the daemon (leader)");
    assert!(["in 100m", "in 99m"].iter().any(|start| row(&table, "r-2")[4].starts_with(start)), "{table}");
}

#[test]
fn proposed_manifests_are_tried_against_the_live_ring() {
    let ns = with_controller_pod();
    let rings = json!([{"hashring": "own", "tenants": ["big", "huge"]}, {"hashring": "main"}]).to_string();
    let base = json!({"kind": "ConfigMap", "metadata": {"name": BASE}, "data": {FILE: rings}});
    let plan = |manifests: String| {
        let flags = format!("-n {} --kubeconfig={}", ns.name, ns.plane.path("admin").display());
        program().run_with_input(&format!("plan {flags} --live -f -"), &manifests)
    };
    let whole = plan(format!("{base}{}", set_of_ring("t", 4, "own")));
    assert_eq!(whole.code, 0, "{whole:?}");
    assert_contains(
        &whole.stdout,
        "ring main: no change, 4 members\ntenants that move from ring main to ring own: \"big\", \"huge\"\n",
    );
    let early = plan(base.to_string());
    assert_eq!(early.code, 1);
    assert_contains(&early.stdout, "to ring own, once the edit no longer waits");
    assert_eq!(ns.writes_of("configmaps"), 1);
}

#[test]
fn it_works_as_a_kubectl_plugin_and_completes_under_either_name() {
    let ns = with_controller_pod();
    let folder = ns.scratch("bin");
    fs::create_dir(&folder).unwrap();
    symlink(program().0, folder.join("kubectl-hashring")).unwrap();
    let mut kubectl =
        Program(testbed::tools::find("kubectl")).command(&format!("hashring plan -n {}", ns.name));
    let output = kubectl.env("PATH", &folder).env("KUBECONFIG", ns.plane.path("admin")).output().unwrap();
    assert_eq!(output.stdout, b"ring main: no change, 4 members\n", "{output:?}");

    let plugin = Program(folder.join("kubectl-hashring"));
    assert_contains(&plugin.run("").stderr, "Usage: kubectl hashring");
    assert_contains(&plugin.run("completions zsh").stdout, "#compdef kubectl-hashring");
    assert_contains(&program().run("completions bash").stdout, "--routers");
}
