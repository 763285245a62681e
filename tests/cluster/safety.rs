//! Nothing that Thanos cannot load is ever published.

use serde_json::json;
use testbed::{BASE, LABEL, RING_LABEL, eventually, eventually_eq, stateful_set};

use crate::*;

const BASE_UNUSABLE: &str = r#"problem_since_timestamp_seconds{problem="base_unusable"}"#;

#[test]
fn a_first_install_gets_the_placeholder_and_a_ketama_ring_never_drops_below_the_floor() {
    let ns = namespace();
    ns.put_file(BASE, r#"[{"hashring":"main","algorithm":"ketama"}]"#);
    let mut set = stateful_set("r", 4);
    let arguments = ["--receive.hashrings-file=/etc/hashrings.json", "--receive.replication-factor=4"];
    set["spec"]["template"]["spec"]["containers"][0]["args"] = json!(arguments);
    ns.create(&set);
    let (daemon, history) = running(&ns, "--allow-dynamic-scaling --scale-timeout=0 --removal-delay=0");
    assert_eq!(ns.file(), r#"[{"hashring":"main","endpoints":[],"algorithm":"hashmod"}]"#);

    r(4).iter().for_each(|pod| ns.ready(pod));
    history.await_members(&r(4));
    assert_eq!(rings(&ns)[0]["algorithm"], "ketama");

    ns.unready("r-0");
    ns.scale("r", 2);
    eventually_eq(|| daemon.metric(r#"hashring_held_nodes{name="main",reason="unusable"}"#), Some(3.0));
    assert_eq!(history.versions(), [r(0), r(4)]);
    eventually("an Event for the hold", || {
        ns.list("events").iter().any(|event| event["reason"] == "RingHeld" && event["type"] == "Warning")
    });
}

#[test]
fn a_broken_base_never_reaches_the_file_while_scale_downs_do() {
    let ns = healthy(6);
    ns.put_file(BASE, r#"[{"hashring":"main","tenants":["red"]}]"#);
    let (daemon, history) = running(&ns, READY_ONLY);
    for (base, complaint) in [
        ("", "it lists no ring"),
        (r#"{"hashring":"main"}"#, "expected a sequence"),
        (r#""[]""#, "one JSON string"),
        (r#"[{"hashring":"main","endpoints":[""]}]"#, "an endpoint has no address"),
        ("[\n  {\"hashring\": \"main\",}\n]", "trailing comma at line 2 column 23"),
    ] {
        ns.put_file(BASE, base);
        daemon.await_log(complaint);
    }
    eventually("the gauge", || daemon.metric(BASE_UNUSABLE) > Some(0.0));
    assert!(daemon.metric(r#"reconcile_errors_total{type="decode"}"#) > Some(0.0));
    ns.scale("r", 5);
    history.await_members(&r(5));

    drop(daemon);
    let daemon = program().start(&ns, READY_ONLY);
    ns.scale("r", 4);
    history.await_exactly(&[r(6), r(5), r(4)]);
    assert_eq!(rings(&ns)[0]["tenants"], json!(["red"]));

    ns.put_file(BASE, r#"[{"hashring":"main","tenants":["blue"]}]"#);
    eventually_eq(|| rings(&ns)[0]["tenants"].clone(), json!(["blue"]));
    assert_eq!(daemon.metric(BASE_UNUSABLE), Some(0.0));
}

#[test]
fn with_no_base_and_no_file_nothing_is_published_and_readyz_says_why() {
    let ns = healthy(3);
    let daemon = program().start(&ns, &format!("{READY_ONLY} --file-name=other.json"));
    eventually("the cause", || {
        daemon.get("/readyz").1.contains(r#"it has no key "other.json", only ["hashrings.json"]"#)
    });
    ns.delete("configmaps/base");
    eventually("the new cause", || daemon.get("/readyz").1.contains("it does not exist"));
    assert_eq!((daemon.get("/readyz").0, ns.writes_of("configmaps")), (503, 0));
}

#[test]
fn a_slip_in_the_replica_count_is_refused_and_the_ring_stays() {
    let ns = namespace();
    let mut set = stateful_set("r", 3);
    // The StatefulSet controller then stops at the first pod that is not Ready.
    set["spec"]["podManagementPolicy"] = json!("OrderedReady");
    ns.deploy(&set);
    let (daemon, history) = running(&ns, "--replication-factor=3");
    ns.scale("r", 10_001);
    daemon.await_log("more than 10000 candidates; correct spec.replicas");
    assert_eq!(daemon.metric(r#"hashring_blocked{name="main"}"#), Some(1.0));
    ns.scale("r", 3);
    eventually_eq(|| daemon.metric(r#"hashring_blocked{name="main"}"#), Some(0.0));
    assert_eq!(history.versions(), [r(3)]);
    assert_at_rest_after(&ns, 1);
}

#[test]
fn a_file_past_a_configmaps_limit_is_refused_and_the_ring_stays() {
    let ns = healthy(3);
    let (daemon, _) = running(&ns, READY_ONLY);
    ns.put_file(BASE, &json!([{"hashring": "main", "tenants": ["<".repeat(200_000)]}]).to_string());
    daemon.await_log("the file would pass the 1 MiB");
    ns.put_file(BASE, r#"[{"hashring":"main"}]"#);
    assert_at_rest_after(&ns, 1);
}

#[test]
fn each_warning_is_logged_once_and_shown_in_the_status() {
    let ns = healthy(3);
    let sharding = json!({"shard_size": 3, "overrides": [{"shard_size": 3, "tenants": ["t"]}]});
    let base = json!([{"hashring": "main", "shuffle_sharding_config": sharding}, {"hashring": "idle"}, {"hashring": "idle"}]);
    ns.put_file(BASE, &base.to_string());
    for (name, labels) in
        [("loose", json!({LABEL.0: LABEL.1})), ("lost", json!({LABEL.0: LABEL.1, RING_LABEL: "mian"}))]
    {
        let mut set = stateful_set(name, 0);
        set["metadata"]["labels"] = labels;
        ns.create(&set);
    }
    let (daemon, history) = running(&ns, "--scale-timeout=0");
    ns.scale("r", 4);
    ns.ready("r-3");
    history.await_members(&r(4));

    for warning in [
        "StatefulSet loose is in no ring",
        "StatefulSet lost names the ring",
        "has no StatefulSet",
        "is hidden by the earlier ring",
        "duplicate ring name",
        "that Thanos ignores",
        "set --replication-factor",
    ] {
        assert_eq!(daemon.log().matches(warning).count(), 1, "{warning}");
        assert_contains(&daemon.status()["warnings"].to_string(), warning);
    }
}
