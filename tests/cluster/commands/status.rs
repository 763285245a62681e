use serde_json::{Value, json};
use testbed::{ACCOUNT, BASE, eventually_eq};

use super::row;
use crate::*;

#[test]
fn from_the_cluster_it_explains_each_pod_that_is_no_healthy_member_and_changes_nothing() {
    let ns = healthy(4);
    drop(running(&ns, READY_ONLY));
    ns.delete("pods/r-1");
    ns.scale("r", 5);
    ns.unready("r-4");
    eventually_eq(|| ns.get("statefulsets/r").unwrap()["status"]["replicas"].clone(), 5);

    let finished = program().run(&format!("status {} {READY_ONLY}", ns.flags()));
    assert_eq!(finished.code, 0, "{finished:?}");
    let table = &finished.stdout;
    assert_eq!(row(table, "main"), ["main", "4", "3", "5", "holds", "r: 3 of 5 pods updated and available"]);
    let [_, _, state, pod, ends, reason, why] = row(table, "r-1")[..] else { panic!("{table}") };
    assert_eq!(
        [state, pod, reason, why],
        ["held", "terminating", "replacement", "is being replaced, and stays while quorum holds"]
    );
    assert!(ends == "in 10m" || ends.starts_with("in 9m"), "{table}");
    assert_eq!(
        row(table, "r-4")[2..],
        ["pending", "unready", "-", "unavailable", "joins once its pod is up"]
    );
    assert!(!table.contains("r-0") && !table.contains("Missing permissions"), "{table}");

    let as_json: Value =
        serde_json::from_str(&program().run(&format!("status {} {READY_ONLY} -o json", ns.flags())).stdout)
            .unwrap();
    assert_eq!(as_json["rings"][0]["pods"][1]["reason"], "replacement");
    assert_eq!(ns.writes_of("configmaps") + ns.writes_of("pods") + ns.writes_of("leases"), 1);
}

#[test]
fn from_the_daemon_it_shows_that_processs_timers() {
    let ns = healthy(4);
    let (daemon, _) = running(&ns, &format!("{READY_ONLY} --removal-delay=100m"));
    ns.unready("r-2");
    eventually_eq(|| daemon.pod("r-2", "reason"), "tolerated");
    let table = program().run(&format!("status --url=http://{}", daemon.address())).stdout;
    assert_contains(&table, "reported by the daemon (leader)");
    let ends = row(&table, "r-2")[4];
    assert!(ends == "in 100m" || ends.starts_with("in 99m"), "{table}");

    let address = daemon.address();
    drop(daemon);
    let unreachable = program().run(&format!("status --url={address}"));
    assert_eq!(unreachable.code, 1);
    assert_contains(&unreachable.stderr, "check --url");
}

#[test]
fn it_names_each_permission_that_the_chosen_features_lack() {
    let ns = healthy(3);
    ns.grant("pods", "get list");
    ns.grant("leases", "get");
    let as_admin = format!("status {} --kubeconfig={}", ns.flags(), ns.plane.path("admin").display());
    let missing = |flags: &str| {
        let status: Value =
            serde_json::from_str(&program().run(&format!("{as_admin} -o json {flags}")).stdout).unwrap();
        let words = |permission: &Value| {
            format!("{} {}", permission["verb"], permission["resource"]).replace('"', "")
        };
        status["missing_permissions"].as_array().unwrap().iter().map(words).collect::<Vec<_>>()
    };
    let account = format!("--as={}", ns.user(ACCOUNT));
    assert_eq!(missing(""), [""; 0]);
    assert_eq!(missing(&account), ["watch pods"]);
    assert_eq!(
        missing(&format!("{account} --leader-elect --annotate-pods-on-change")),
        ["watch pods", "patch pods", "create leases", "update leases"]
    );
    assert_contains(
        &program().run(&format!("status {}", ns.flags())).stdout,
        "Missing permissions:\n  watch pods\n",
    );
}

#[test]
fn a_rings_name_cannot_steer_the_terminal() {
    let ns = namespace();
    ns.put_file(BASE, &json!([{"hashring": "a\u{1b}[2J\tb\n"}]).to_string());
    for command in ["status", "plan"] {
        let finished = program().run(&format!("{command} {}", ns.flags()));
        assert_contains(&finished.stdout, r"a\u{1b}[2J\tb\n");
        assert!(!(finished.stdout + &finished.stderr).contains('\u{1b}'));
    }

    let name = "\u{9b}2J\u{7f}";
    ns.put_file(BASE, &json!([{"hashring": name}]).to_string());
    let (daemon, _) = running(&ns, "");
    for text in [program().run(&format!("status {} -o json", ns.flags())).stdout, daemon.get("/status").1] {
        assert!(!text.contains(['\u{9b}', '\u{7f}']));
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["rings"][0]["name"], name);
    }
}

#[test]
fn an_install_raises_no_warning_event_while_its_pods_start_and_settle() {
    let ns = namespace();
    ns.create(&stateful_set("r", 3));
    let daemon = program().start(&ns, &format!("{READY_ONLY} --scale-timeout=12s"));
    let table = || program().run(&format!("status --url={}", daemon.address())).stdout;
    daemon.await_log("is a placeholder and takes no writes");
    assert!(table().starts_with("Pods are starting"), "{}", table());
    r(3).iter().for_each(|pod| ns.ready(pod));
    eventually_eq(|| daemon.pod("r-2", "explanation"), "is up, and waits for --scale-timeout");
    eventually_eq(|| events(&ns, "RingChanged").len(), 2);
    eventually_eq(|| table().lines().next().map(String::from), Some("All is well.".to_owned()));
    assert_eq!(ns.list("events?fieldSelector=type=Warning,involvedObject.kind=ConfigMap").len(), 0);
}

#[test]
fn it_gives_each_pods_own_cause() {
    let ns = healthy(5);
    let (daemon, _) = running(&ns, &format!("{READY_ONLY} --removal-delay=1h"));
    ns.delete("pods/r-0?gracePeriodSeconds=0");
    eventually_eq(|| daemon.pod("r-0", "pod"), "not_running");
    let unscheduled = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    ns.patch("pods/r-0/status", json!({"status": {"conditions": [unscheduled]}}));
    for (pod, reason, last) in [
        ("r-1", "CrashLoopBackOff", json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}})),
        ("r-2", "ImagePullBackOff", json!({})),
    ] {
        ns.unready(pod);
        let container =
            json!({"name": "receive", "state": {"waiting": {"reason": reason}}, "lastState": last});
        ns.patch(&format!("pods/{pod}/status"), json!({"status": {"containerStatuses": [container]}}));
    }
    eventually_eq(|| daemon.pod("r-2", "cause"), "ImagePullBackOff");
    let table = program().run(&format!("status --url={}", daemon.address())).stdout;
    assert_eq!(
        [row(&table, "r-0")[3], row(&table, "r-1")[3]],
        ["not_running (Unschedulable)", "unready (CrashLoopBackOff after OOMKilled)"]
    );
    assert!(table.starts_with("Needs you: ring \"main\" has lost its quorum"), "{table}");
    assert!(!table.contains("is being replaced"), "{table}");
}

#[test]
fn a_missing_configmap_is_named_and_pods_that_only_settle_need_no_mending() {
    let ns = healthy(3);
    let table = program().run(&format!("status {} {READY_ONLY} --scale-timeout=2h", ns.flags())).stdout;
    assert_eq!(row(&table, "main")[..5], ["main", "-", "-", "3", "not published"]);
    assert_contains(&table, "the generated ConfigMap generated does not exist");
    assert!(table.contains("this ends by itself") && !table.contains("mend the pods"), "{table}");
}

#[test]
fn a_sound_ring_without_a_ready_router_is_not_well() {
    let ns = healthy(3);
    let (daemon, _) = running(&ns, READY_ONLY);
    ns.run_router("router", "--receive.replication-factor=3");
    ns.unready("router");
    testbed::eventually("the first sentence", || {
        let table = program().run(&format!("status --url={}", daemon.address())).stdout;
        table.starts_with("Needs you: no router is Ready")
    });
}

#[test]
fn a_lost_node_and_restarts_are_named() {
    let ns = healthy(3);
    let (daemon, _) = running(&ns, READY_ONLY);
    let conditions = serde_json::json!([{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]);
    let container =
        serde_json::json!({"name": "receive", "ready": true, "restartCount": 3, "image": "", "imageID": ""});
    ns.patch(
        "pods/r-0/status",
        serde_json::json!({"status": {"conditions": conditions, "containerStatuses": [container]}}),
    );
    testbed::eventually_eq(|| daemon.pod("r-0", "pod"), "unready");
    let table = program().run(&format!("status --url={}", daemon.address())).stdout;
    assert_contains(&table, "unready (its node is not ready, 3 restarts)");
}
