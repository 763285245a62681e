use serde_json::json;
use testbed::{BASE, Finished, LABEL, RING_LABEL, Relay, Treatment, eventually, eventually_eq};

use crate::*;

/// Looks once.
fn gate(ns: &Namespace, flags: &str) -> Finished {
    program().run(&format!("wait {} --timeout=0 {flags}", ns.flags()))
}

#[track_caller]
fn await_shut(ns: &Namespace, why: &str) {
    eventually(why, || {
        let finished = gate(ns, "");
        assert_eq!(finished.code, 1, "{finished:?}");
        finished.stderr.contains(why)
    });
}

fn replace(ns: &Namespace, pod: &str) {
    ns.finish(pod);
    ns.ready(pod);
}

#[test]
fn five_ready_pods_of_which_three_are_updated_do_not_open_the_gate() {
    let ns = healthy(5);
    let (_daemon, _) = running(&ns, READY_ONLY);
    // Under OnDelete nothing touches the other two, so the moment lasts.
    ns.patch(
        "statefulsets/r",
        json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}}),
    );
    ns.set_image("r", "thanos:2");
    await_shut(&ns, "0 of 5 pods updated");
    let mut waiting = program().start(&ns, "wait --timeout=10m");
    for pod in ["r-4", "r-3", "r-2"] {
        ns.delete(&format!("pods/{pod}"));
        replace(&ns, pod);
    }
    eventually_eq(|| ns.get("statefulsets/r").unwrap()["status"]["readyReplicas"].clone(), 5);
    await_shut(&ns, "3 of 5 pods updated and available");
    waiting.await_log("waiting: the rollout of StatefulSet r: 3 of 5");

    for pod in ["r-1", "r-0"] {
        assert!(waiting.is_running());
        ns.delete(&format!("pods/{pod}"));
        replace(&ns, pod);
    }
    assert_eq!(waiting.await_exit(), Some(0));
}

#[test]
fn a_rolling_update_is_over_only_with_its_last_pod() {
    let ns = healthy(5);
    let (_daemon, _) = running(&ns, READY_ONLY);
    ns.set_image("r", "thanos:2");
    let mut waiting = program().start(&ns, "wait --timeout=10m");
    for (done, pod) in r(5).iter().rev().enumerate() {
        waiting.await_log(&format!("{done} of 5 pods updated"));
        assert!(waiting.is_running());
        replace(&ns, pod);
    }
    assert_eq!(waiting.await_exit(), Some(0));
}

#[test]
fn a_partition_counts_from_the_first_ordinal() {
    let ns = namespace();
    let mut set = stateful_set("r", 4);
    set["spec"]["ordinals"] = json!({"start": 10});
    set["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 3}});
    ns.deploy(&set);
    let (_daemon, _) = running(&ns, READY_ONLY);
    ns.set_image("r", "thanos:2");
    await_shut(&ns, "0 of 1 pods updated");
    replace(&ns, "r-13");
    assert_eq!(program().run(&format!("wait {} --timeout=1m", ns.flags())).code, 0);
}

#[test]
fn a_status_that_describes_an_older_spec_does_not_open_the_gate() {
    // Without its controller, the status of a StatefulSet stays as it was.
    let plane = ControlPlane::start();
    let ns = plane.namespace();
    ns.deploy(&stateful_set("r", 3));
    drop(running(&ns, READY_ONLY));
    eventually_eq(|| gate(&ns, "").code, 0);
    plane.kill_stateful_set_controller();
    ns.set_image("r", "thanos:2");
    await_shut(&ns, "its latest spec is not observed yet");
}

#[test]
fn the_ring_must_list_exactly_its_candidates_less_those_drained() {
    let ns = healthy(5);
    await_shut(&ns, "the ConfigMap generated does not exist");
    drop(running(&ns, READY_ONLY));
    ns.scale("r", 6);
    ns.ready("r-5");
    await_shut(&ns, "does not list r-5");
    ns.drain("r", "4,5");
    await_shut(&ns, "still lists r-4.svc");

    let _daemon = program().start(&ns, READY_ONLY);
    assert_eq!(program().run(&format!("wait {} --timeout=1m", ns.flags())).code, 0);
}

#[test]
fn one_ring_can_be_waited_for_alone_but_not_one_that_does_not_exist() {
    let ns = healthy(3);
    ns.put_file(BASE, r#"[{"hashring":"other","tenants":["t"]},{"hashring":"main"}]"#);
    let mut stuck = stateful_set("o", 3);
    stuck["metadata"]["labels"] = json!({LABEL.0: LABEL.1, RING_LABEL: "other"});
    ns.create(&stuck);
    drop(running(&ns, READY_ONLY));
    eventually_eq(|| gate(&ns, "--hashring=main").code, 0);
    assert_eq!(gate(&ns, "").code, 1);
    assert_contains(&gate(&ns, "--hashring=mian").stderr, r#"names the ring "mian""#);
}

#[test]
fn a_cluster_that_cannot_be_read_does_not_open_the_gate() {
    let ns = healthy(3);
    drop(running(&ns, READY_ONLY));
    let relay = Relay::start(ns.plane);
    relay.treat_only("pods", Treatment::Refuse(500));
    let finished = gate(&ns, &ns.flags_via(&relay.url));
    assert_eq!(finished.code, 1);
    assert_contains(&finished.stderr, "cannot list pods");
}
