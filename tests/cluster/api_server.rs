//! The controller asks no more of the API server than it must, and loses nothing to one bad call.

use std::{
    fs,
    sync::mpsc,
    time::{Duration, Instant},
};

use serde_json::json;
use testbed::{ACCOUNT, BASE, Relay, Treatment, eventually, eventually_eq};

use crate::*;

const POD_LISTS: &str = "/pods?&limit";

fn behind_relay(replicas: u32, flags: &str) -> (Namespace<'static>, Relay, Daemon, History) {
    let ns = healthy(replicas);
    let relay = Relay::start(ns.plane);
    let (daemon, history) = running(&ns, &format!("{} {READY_ONLY} {flags}", ns.flags_via(&relay.url)));
    daemon.await_leading();
    (ns, relay, daemon, history)
}

#[test]
fn one_hung_lease_call_does_not_end_the_term() {
    let (_ns, relay, daemon, _) = behind_relay(3, "--leader-elect");
    let mut hangs = Some(Treatment::Hold);
    relay.treat(move |request| hangs.take_if(|_| request.contains("leases")).unwrap_or(Treatment::Pass));
    let calls = relay.count("PUT /apis/coordination");
    eventually("renewals past the deadline", || relay.count("PUT /apis/coordination") > calls + 6);
    assert!(!daemon.log().contains("lost the Lease"));
}

#[test]
fn throttled_writes_heed_retry_after_and_do_not_list_the_pods_each_time() {
    let (ns, relay, _daemon, history) = behind_relay(4, "--removal-delay=0");
    let (sender, attempts) = mpsc::channel();
    relay.treat(move |request| match request.starts_with("PUT") {
        true => sender.send(Instant::now()).map_or(Treatment::Pass, |()| Treatment::Throttle(2)),
        false => Treatment::Pass,
    });
    ns.unready("r-3");
    let first = attempts.recv().unwrap();
    let lists = relay.count(POD_LISTS);
    let third = attempts.into_iter().nth(1).unwrap();
    assert!(third - first >= Duration::from_secs(4));
    assert!(lists > 0 && relay.count(POD_LISTS) == lists);
    history.await_members(&r(3));
}

#[test]
fn a_join_that_waits_for_the_pods_delays_no_scale_down_of_another_ring() {
    let (ns, relay, daemon, history) = behind_relay(4, "--scale-timeout=3s");
    ns.deploy(&set_of_ring("t", 3, "own"));
    ns.put_file(BASE, r#"[{"hashring":"own","tenants":["big"]},{"hashring":"main"}]"#);
    history.await_members(&[pods("t", 0..3), r(4)].concat());

    relay.treat_only(POD_LISTS, Treatment::Hold);
    let lists = relay.count(POD_LISTS);
    ns.scale("t", 4);
    ns.ready("t-3");
    eventually("the join to ask for the pods", || relay.count(POD_LISTS) > lists);
    ns.scale("r", 3);
    history.await_members(&[pods("t", 0..3), r(3)].concat());
    assert_eq!(daemon.status()["stale_since"], Value::Null);
}

#[test]
fn an_exec_plugin_is_not_run_again_through_an_outage() {
    let ns = healthy(3);
    let (relay, plugin, runs) = (Relay::start(ns.plane), ns.scratch("plugin"), ns.scratch("runs"));
    let version = "client.authentication.k8s.io/v1";
    let credential =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": ns.token(ACCOUNT)}});
    fs::write(&plugin, format!("echo >> {}\necho '{credential}'\n", runs.display())).unwrap();
    let user = json!({"exec": {"apiVersion": version, "command": "/bin/sh", "args": [plugin], "interactiveMode": "Never"}});
    let (daemon, _) = running(&ns, &format!("{READY_ONLY} {}", ns.kubeconfig_flag(&relay.url, user)));
    let at_start = fs::read(&runs).unwrap();
    relay.cut();
    eventually("every view to fail", || daemon.get("/readyz").1.matches("check the API server").count() == 4);
    relay.mend();
    eventually_eq(|| daemon.get("/readyz").0, 200);
    assert_eq!(fs::read(&runs).unwrap(), at_start);
}

#[test]
fn a_hundred_rings_get_a_hundred_events_without_control_characters() {
    let ns = namespace();
    let ring = |n| json!({"hashring": format!("\u{1b}{n}"), "tenants": [format!("t{n}")], "endpoints": ["a:1", "b:1", "c:1"]});
    ns.put_file(BASE, &(0..100).map(ring).collect::<Value>().to_string());
    let (daemon, _) = running(&ns, READY_ONLY);
    eventually_eq(|| events(&ns, "RingChanged").len(), 100);
    assert!(!(events(&ns, "RingChanged").concat() + &daemon.get("/metrics").1).contains('\u{1b}'));
}

#[test]
fn a_write_that_comes_back_changed_is_reported_and_not_repeated() {
    let (ns, relay, daemon, _) = behind_relay(3, "");
    relay.treat_only("PUT", Treatment::Rewrite("ours", "theirs"));
    ns.put_file(BASE, r#"[{"hashring":"main","external_labels":{"whose":"ours"}}]"#);
    eventually("the report", || daemon.get("/readyz").1.contains("does not read back as it was written"));
    ns.unready("r-0");
    eventually_eq(|| daemon.pod("r-0", "reason"), "tolerated");
    assert_eq!(relay.count("PUT"), 1);
    relay.mend();
    ns.patch("configmaps/generated", json!({"metadata": {"annotations": {"try": "again"}}}));
    eventually("a second try", || ns.file().contains("ours"));
}

#[test]
fn a_record_that_is_cleared_is_cleared_in_the_configmap_too() {
    let ns = healthy(3);
    drop(running(&ns, READY_ONLY));
    let key = "controller.receive.thanos.io/record";
    let record = json!({"version": 1, "pods": {"r-1": {"departures": 3}}}).to_string();
    ns.patch("configmaps/generated", json!({"metadata": {"annotations": {key: record}}}));
    let _daemon = program().start(&ns, READY_ONLY);
    eventually_eq(
        || ns.get("configmaps/generated").unwrap()["metadata"]["annotations"][key].clone(),
        r#"{"version":1,"pods":{}}"#,
    );
}

#[test]
fn the_next_leader_annotates_the_pods_that_the_last_one_did_not_reach() {
    let ns = healthy(3);
    let flags = format!("{READY_ONLY} --annotate-pods-on-change --annotate-pods-label=set=r");
    let (daemon, _) = running(&ns, &flags);
    daemon.await_log("verbs: [");
    drop(daemon);
    ns.grant("pods", "get list watch patch");
    let _daemon = program().start(&ns, &flags);
    eventually("every pod to be annotated", || {
        ns.list("pods")
            .iter()
            .all(|pod| pod["metadata"]["annotations"].to_string().contains("lastControllerUpdate"))
    });
    assert_eq!(ns.writes_of("configmaps"), 1);
}
