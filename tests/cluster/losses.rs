//! Pods that have lost their samples or their node, or that keep restarting.

use serde_json::json;
use testbed::{GENERATED, eventually, eventually_eq};

use crate::{
    scaling::{flags, scene},
    *,
};

const OPEN: &str = "thanos_receive_multi_db_updates_completed_total 1";
const OLDEST: &str = "prometheus_tsdb_lowest_timestamp{tenant=\"t\"}";

#[test]
fn a_new_leader_notices_a_pod_that_has_come_back_empty_and_keeps_the_others_from_stopping() {
    let mut scene = scene("");
    scene.page.show(&format!("{OPEN}\n{OLDEST} 1000"));
    eventually("the record", || {
        scene.ns.get(&format!("configmaps/{GENERATED}")).unwrap().to_string().contains("oldest_sample")
    });
    scene.daemon.signal("KILL");
    scene.ns.unready("r-3");
    scene.page.show(&format!("{OPEN}\n{OLDEST} 9.223372036854776e+18"));
    scene.ns.ready("r-3");
    scene.ns.place("r-3", scene.page.address);
    scene.daemon = program().start(&scene.ns, &flags(""));

    eventually("the Event", || json!(scene.ns.list("events")).to_string().contains("SamplesLost"));
    eventually_eq(|| scene.ns.list("poddisruptionbudgets")[0]["status"]["desiredHealthy"].clone(), json!(4));
    assert_eq!(scene.ns.try_evict("r-0"), 429);
    assert_contains(&scene.run("status").stdout, "it has come back without its samples");

    let released = json!({"controller.receive.thanos.io/release": "true"});
    scene.ns.patch("pods/r-3", json!({"metadata": {"annotations": released}}));
    eventually_eq(|| scene.ns.try_evict("r-0"), 201);
}

#[test]
fn a_claim_on_a_lost_node_gets_its_commands_but_one_on_a_cordoned_node_does_not() {
    let scene = scene("");
    let unschedulable = |message: &str| {
        let conditions = json!([
            {"type": "Ready", "status": "False", "reason": "ContainersNotReady"},
            {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message},
        ]);
        scene.ns.patch("pods/r-1/status", json!({"status": {"phase": "Pending", "conditions": conditions}}));
    };
    unschedulable("0/2 nodes are available: 2 node(s) had volume node affinity conflict.");
    eventually("the commands", || {
        scene.daemon.status()["warnings"].to_string().contains("delete pvc data-r-1 --wait=false")
    });
    unschedulable(
        "0/3 nodes are available: 1 node(s) were unschedulable, 2 node(s) had volume node affinity conflict.",
    );
    eventually_eq(|| scene.daemon.warnings("claim_on_lost_node"), Some(0.0));
}
