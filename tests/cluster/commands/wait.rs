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
    waiting.await_log("waiting: 2 pods to go");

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
        waiting.await_log(&format!("waiting: {} pod", 5 - done));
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
    await_shut(&ns, "still lists r-4");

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

#[test]
fn a_base_that_is_refused_or_waits_keeps_the_gate_shut() {
    let ns = healthy(3);
    let (_daemon, _) = running(&ns, READY_ONLY);
    ns.put_file(BASE, "[{");
    await_shut(&ns, "the base ConfigMap base cannot be used");
    ns.put_file(BASE, r#"[{"hashring":"own","tenants":["big"]},{"hashring":"main"}]"#);
    await_shut(&ns, "an edit of the base ConfigMap base is not published yet");
    ns.put_file(BASE, r#"[{"hashring":"main"}]"#);
    eventually_eq(|| gate(&ns, "").code, 0);
}

#[test]
fn what_needs_a_person_fails_it_long_before_the_timeout() {
    let ns = healthy(3);
    let (_daemon, _) = running(&ns, READY_ONLY);
    ns.put_file(BASE, "[{");
    let finished = program().run(&format!("wait {} --timeout=5m", ns.flags()));
    assert_eq!((finished.code, finished.stdout.lines().count()), (1, 1), "{finished:?}");
    assert_contains(
        &finished.stderr,
        "this has needed a person for 2m:\n  the base ConfigMap base cannot be used",
    );
}

#[test]
fn it_waits_for_min_ready_seconds_but_not_for_a_drained_pod_that_is_dead() {
    let ns = healthy(4);
    let (_daemon, history) = running(&ns, READY_ONLY);
    ns.unready("r-3");
    ns.drain("r", "3");
    history.await_members(&r(3));
    eventually_eq(|| gate(&ns, "").code, 0);
    ns.patch("statefulsets/r", json!({"spec": {"minReadySeconds": 600}}));
    ns.ready("r-1");
    await_shut(&ns, "r-1 is Ready, and passes minReadySeconds");
}

#[test]
fn with_routers_it_waits_for_each_and_names_one_that_cannot_be_asked() {
    let ns = healthy(3);
    let (daemon, _) = running(&ns, READY_ONLY);
    assert_contains(&gate(&ns, "--routers").stderr, "no pod in this namespace is seen to read");
    ns.run_router("new", "--receive.replication-factor=3");
    ns.run_router("old", "--receive.replication-factor=3 --http-address=:9");
    assert_contains(&gate(&ns, "--routers").stderr, "resources: [pods/proxy], verbs: [get]");

    // The API server proxies to no pod on loopback, so the relay answers for them.
    eventually("the hashes", || daemon.metric("configmap_hash").is_some());
    let page = |hash: f64| Treatment::Answer(format!("# HELP\nthanos_receive_config_hash {hash:e}\n"));
    let relay = Relay::start(ns.plane);
    let answer = |of_old: Treatment| {
        let of_new = page(daemon.metric("configmap_sha256_hash").unwrap());
        relay.treat(move |request| match request.rsplit("/pods/").next() {
            Some("new:10902/proxy/metrics") => of_new.clone(),
            Some("old:9/proxy/metrics") => of_old.clone(),
            _ => Treatment::Pass,
        });
    };
    answer(page(1.0));
    let flags = ns.flags_via(&relay.url);
    let table = program().run(&format!("status {flags}")).stdout;
    let routers = table.split("ROUTER ").nth(1).unwrap();
    assert_eq!(
        [super::row(routers, "new")[2], super::row(routers, "old")[2]],
        ["published", "NOT the published one"]
    );
    let mut waiting = program().start(&ns, &format!("{flags} wait --routers"));
    waiting.await_log("old has not loaded the published file");
    answer(Treatment::Refuse(503));
    waiting.await_log("old cannot be asked");
    answer(page(daemon.metric("configmap_hash").unwrap()));
    assert_eq!(waiting.await_exit(), Some(0));
}
