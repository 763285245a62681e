//! Scale-downs and moves that could lose or hide a sample, or would wait for ever in silence.

use serde_json::json;
use testbed::{
    BASE, Behaviour, GENERATED, MetricsPage, eventually, eventually_eq, managed_stateful_set, storing,
};

use crate::{
    scaling::{Scene, deployed, flags, scene, scene_of},
    *,
};

const CONTAINER: &str = "/spec/template/spec/containers/0";
const OWN_RING: &str = r#"[{"hashring":"own","tenants":["t"]},{"hashring":"main"}]"#;

fn set_with(flag: &str) -> Value {
    let mut set = storing(managed_stateful_set("r", 4));
    set.pointer_mut(CONTAINER).unwrap()["args"].as_array_mut().unwrap().push(flag.into());
    set
}

fn record(ns: &Namespace) -> String {
    let map = ns.get(&format!("configmaps/{GENERATED}")).unwrap();
    map["metadata"]["annotations"]["controller.receive.thanos.io/record"].as_str().unwrap().into()
}

fn budgeted_pods(ns: &Namespace) -> String {
    let budgets = ns.list("poddisruptionbudgets");
    budgets.iter().map(|budget| budget["spec"]["selector"].to_string()).collect()
}

impl Scene {
    #[track_caller]
    fn await_held(&self, words: &str) {
        eventually(words, || {
            let pod = self.daemon.status()["scaling"][0]["retiring"][0].clone();
            pod["held"] == true && pod["waits_because"].as_str().unwrap().contains(words)
        });
        eventually("the metric of the alert", || self.daemon.warnings("retiring_held") > Some(0.0));
    }

    fn new_leader(&mut self, more: &str) {
        self.daemon.signal("KILL");
        self.daemon = program().start(&self.ns, &flags(more));
    }

    fn release(&self, pod: &str) {
        let annotations = json!({"controller.receive.thanos.io/release": "true"});
        self.ns.patch(&format!("pods/{pod}"), json!({"metadata": {"annotations": annotations}}));
    }
}

#[test]
fn a_pod_that_accepts_out_of_order_samples_is_held_in_the_ring_until_it_is_released() {
    let scene = scene_of(&set_with("--tsdb.out-of-order.time-window=1h"), "--store-delay=1s");
    scene.answer(["7", "9", "RISING", "0"]);
    scene.ns.request_replicas("r", Some("3"));
    scene.await_held("it accepts out-of-order samples");
    assert_eq!(scene.ns.members(), r(4));
    assert_contains(&scene.run("plan").stderr, "it accepts out-of-order samples");

    scene.release("r-3");
    eventually_eq(|| scene.ns.replicas("r"), 3);
    assert_eq!(scene.ns.writes_of("pods"), 0);
}

#[test]
fn on_thanos_0_42_such_a_pod_goes_without_an_eviction_once_its_head_is_empty() {
    let mut set = set_with("--tsdb.out-of-order.time-window=1h");
    set.pointer_mut(CONTAINER).unwrap()["image"] = json!("thanos:v0.42.4");
    let scene = scene_of(&set, "--store-delay=1s");
    scene.retire_until("flushing");
    scene.await_retiring("which Thanos writes out by itself");
    scene.answer(["7", "0", "RISING", "0"]);
    eventually_eq(|| scene.ns.replicas("r"), 3);
    assert_eq!(scene.ns.writes_of("pods"), 0);
}

#[test]
fn plan_and_status_say_that_a_rollout_risks_out_of_order_samples() {
    const WARNING: &str = "restarts pods that accept out-of-order samples";
    let mut set = set_with("--tsdb.out-of-order.time-window=1h");
    let scene = scene_of(&set, "");
    let plan = |set: &Value| {
        program()
            .run_with_input(&format!("plan --live -f - {} {}", scene.ns.flags(), flags("")), &set.to_string())
    };
    assert!(!plan(&set).stderr.contains(WARNING));
    set.pointer_mut(CONTAINER).unwrap()["image"] = json!("thanos:2");
    assert_contains(&plan(&set).stderr, WARNING);
    scene.ns.set_image("r", "thanos:2");
    eventually("the warning", || scene.run("status").stdout.contains(WARNING));
}

#[test]
fn a_statefulset_that_could_compact_is_remembered_after_its_template_is_corrected() {
    let mut set = set_with("--shipper.ignore-unequal-block-size");
    set["metadata"]["annotations"] = json!({});
    let mut scene = scene_of(&set, "--store-delay=1s");
    let template = &storing(managed_stateful_set("r", 4))["spec"]["template"];
    scene.ns.patch("statefulsets/r", json!({"spec": {"template": template}}));
    eventually("the new revision", || {
        scene.ns.get("statefulsets/r").unwrap()["status"]["observedGeneration"] == 2
    });
    for pod in r(4) {
        scene.ns.delete(&format!("pods/{pod}?gracePeriodSeconds=0"));
        scene.ns.ready(&pod);
    }
    scene.ns.place("r-3", scene.page.address);
    eventually("the record", || record(&scene.ns).contains("ended"));

    scene.new_leader("--store-delay=1s");
    scene.page.show(concat!(
        "prometheus_tsdb_head_series{tenant=\"t\"} 0\nthanos_shipper_dir_syncs_total{tenant=\"t\"} RISING\n",
        "prometheus_tsdb_lowest_timestamp{tenant=\"t\"} 1.7e+12\n"
    ));
    scene.ns.request_replicas("r", Some("3"));
    scene.await_held(r#"compacted blocks of tenant "t""#);
    scene.release("r-3");
    eventually_eq(|| scene.ns.replicas("r"), 3);
}

#[test]
fn a_pod_that_loses_its_volume_is_held_even_if_the_leader_dies_meanwhile() {
    let mut scene = scene("--store-delay=0");
    scene.retire_until("flushing");
    scene.ns.await_terminating("r-3");
    scene.daemon.signal("KILL");
    scene.replace(["0"; 4]);
    scene.page.show("thanos_receive_multi_db_updates_completed_total 1");
    scene.daemon = program().start(&scene.ns, &flags("--store-delay=0"));
    scene.await_held(r#"tenant "t" had samples"#);
    assert_eq!(scene.ns.replicas("r"), 4);
}

#[test]
fn a_tenant_with_a_slash_is_named_and_its_pod_is_not_restarted() {
    let scene = scene("");
    scene.page.show(
        "prometheus_tsdb_head_series{tenant=\"a/b\"} 5\nthanos_shipper_dir_syncs_total{tenant=\"a/b\"} 1",
    );
    scene.ns.request_replicas("r", Some("3"));
    scene.await_held(r#"tenant "a/b" has a slash"#);
    assert_eq!(scene.ns.writes_of("pods"), 0);
}

#[test]
fn a_head_that_four_restarts_leave_has_one_timestamp_or_too_short_a_grace_period() {
    std::thread::scope(|scope| {
        for (grace, cause) in [(900, "only one timestamp"), (1, "raise terminationGracePeriodSeconds")] {
            scope.spawn(move || {
                let mut set = storing(managed_stateful_set("r", 4));
                set["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(grace);
                let scene = scene_of(&set, "");
                scene.retire_until("flushing");
                for _ in 0..4 {
                    scene.ns.await_terminating("r-3");
                    eventually_eq(|| scene.daemon.pod("r-3", "pod"), "terminating");
                    scene.replace(["0", "9", "RISING", "0"]);
                }
                scene.await_held(cause);
            });
        }
    });
}

#[test]
fn tls_on_the_http_port_is_named() {
    let scene = scene("");
    scene.page.behave(Behaviour::Tls);
    scene.ns.request_replicas("r", Some("3"));
    scene.await_held("wants TLS or a password");
}

#[test]
fn no_follower_goes_to_zero() {
    let scene = scene("");
    scene.ns.deploy(&storing(managed_stateful_set("s", 4)));
    scene.ns.request_replicas("s", Some("r"));
    eventually_eq(|| scene.ns.members().len(), 8);
    scene.ns.request_replicas("r", Some("0"));
    scene.daemon.await_log("it follows r, which goes to 0 replicas");
    eventually_eq(|| scene.ns.members(), pods("s", 0..4));
}

#[test]
fn zero_retires_a_ring_that_gets_no_tenant_whether_or_not_it_is_in_the_base() {
    for base in [r#"[{"hashring":"main"}]"#, r#"[{"hashring":"main"},{"hashring":"own","tenants":["t"]}]"#] {
        let ns = deployed(&managed_stateful_set("r", 3));
        ns.put_file(BASE, OWN_RING);
        let mut set = storing(managed_stateful_set("o", 3));
        set["metadata"]["labels"][testbed::RING_LABEL] = json!("own");
        ns.deploy(&set);
        for pod in pods("o", 0..3) {
            let page = MetricsPage::start(Behaviour::Counting(&[]));
            page.show("prometheus_tsdb_head_series{tenant=\"t\"} 0\nthanos_shipper_dir_syncs_total{tenant=\"t\"} RISING");
            ns.place(&pod, page.address);
        }
        let (daemon, _) = running(&ns, &flags("--store-delay=1s"));
        ns.put_file(BASE, base);
        eventually_eq(|| rings(&ns)[0]["hashring"].clone(), "main");
        eventually_eq(|| daemon.status()["disruptions"].as_array().unwrap().len(), 2);
        eventually("a budget on the old pods", || budgeted_pods(&ns).contains("o-2"));

        ns.request_replicas("o", Some("0"));
        eventually_eq(|| ns.replicas("o"), 0);
        assert_eq!(program().run(&format!("wait --timeout=20s {} {}", ns.flags(), flags(""))).code, 0);
        assert_eq!(daemon.metric(r#"hashring_placeholder{name="own"}"#).unwrap_or(0.0), 0.0);
    }
}

#[test]
fn creating_a_leader_again_leaves_its_retiring_pod_guarded_and_its_followers_out() {
    let mut leader = storing(managed_stateful_set("r", 4));
    let scene = scene_of(&leader, "");
    scene.ns.deploy(&storing(managed_stateful_set("s", 4)));
    scene.ns.request_replicas("s", Some("r"));
    eventually_eq(|| scene.ns.members().len(), 8);
    scene.retire_until("leaving");
    eventually_eq(|| scene.ns.members().len(), 6);

    scene.ns.delete("statefulsets/r?propagationPolicy=Orphan");
    eventually("the StatefulSet to go", || scene.ns.get("statefulsets/r").is_none());
    eventually_eq(|| scene.daemon.pod("r-0", "reason"), "orphaned");
    assert_eq!(scene.daemon.pod("s-3", "reason"), "retiring");
    scene.ns.unready("r-3");
    eventually("r-3 to count", || {
        scene.daemon.status()["disruptions"][0]["disrupted"].to_string().contains("r-3")
    });

    leader["metadata"]["annotations"]["controller.receive.thanos.io/replicas"] = json!("3");
    scene.ns.create(&leader);
    eventually_eq(|| scene.daemon.pod("r-3", "reason"), "retiring");
    assert_eq!(scene.daemon.log().matches("goes from").count(), 3, "from 4 to 8, 7 and 6");
}

#[test]
fn a_statefulset_that_others_scale_and_that_deletes_its_volumes_is_warned_of() {
    let scene = scene("");
    scene.ns.patch(
        "statefulsets/r",
        json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}}),
    );
    eventually_eq(|| scene.daemon.warnings("scale_deletes_volumes"), Some(1.0));
    scene.ns.request_replicas("r", Some("4"));
    eventually_eq(|| scene.daemon.warnings("scale_deletes_volumes"), Some(0.0));
}

#[test]
fn without_the_guard_a_move_waits_for_a_querier_and_status_says_that_the_guard_is_off() {
    let ns = healthy(3);
    ns.run_pod("querier", "query --endpoint=receive:10901");
    let (daemon, _) = running(&ns, READY_ONLY);
    ns.create(&set_of_ring("o", 3, "own"));
    pods("o", 0..3).iter().for_each(|pod| ns.ready(pod));
    ns.put_file(BASE, OWN_RING);
    eventually_eq(|| daemon.status()["rings"][1]["pods"][2]["reason"].clone(), "joining");
    eventually_eq(|| daemon.warnings("settling"), Some(1.0));
    assert_contains(&program().run(&format!("status --url={}", daemon.address())).stdout, "The guard is off");
    assert_eq!(ns.members(), r(3));

    ns.delete("pods/querier");
    ns.ready("r-0");
    eventually_eq(|| ns.members().len(), 6);
}

#[test]
fn a_pause_is_a_hold() {
    let scene = scene("");
    let annotations = json!({"controller.receive.thanos.io/rollout": "paused"});
    scene.ns.patch("statefulsets/r", json!({"metadata": {"annotations": annotations}}));
    scene.retire_until("flushing");
    scene.await_held("the rollout is paused");
}

#[test]
fn a_refused_eviction_is_a_hold() {
    let scene = scene("");
    scene.ns.grant("pods/eviction", "");
    scene.retire_until("flushing");
    scene.await_held("whose eviction is refused");
}

#[test]
fn a_pod_that_keeps_crashing_is_a_hold_also_while_it_is_ready() {
    let scene = scene("");
    scene.retire_until("serving");
    let status =
        json!({"name": "receive", "ready": true, "restartCount": 3, "image": "thanos:1", "imageID": ""});
    scene.ns.patch("pods/r-3/status", json!({"status": {"containerStatuses": [status]}}));
    scene.await_held("it keeps restarting");
}

#[test]
fn a_sender_that_keeps_filling_a_retiring_pod_is_a_hold() {
    let scene = scene("");
    scene.retire_until("serving");
    scene.answer(["RISING", "1", "RISING", "0"]);
    scene.await_held("it still takes samples");
}

#[test]
fn a_drained_dead_pod_under_ordered_ready_is_a_hold() {
    let mut set = storing(managed_stateful_set("r", 5));
    set["spec"]["podManagementPolicy"] = json!("OrderedReady");
    let scene = scene_of(&set, "");
    // r-3 shows this address too, as the pod of a lost node can.
    scene.ns.place("r-4", scene.page.address);
    scene.ns.drain("r", "0");
    scene.ns.unready("r-0");
    scene.release("r-0");
    scene.answer(["7", "9", "RISING", "0"]);
    scene.ns.request_replicas("r", Some("4"));
    scene.await_held("r-0, which is drained and down");
    assert_contains(
        &program().run(&format!("status --url={}", scene.daemon.address())).stdout,
        "rollout HELD",
    );
}
