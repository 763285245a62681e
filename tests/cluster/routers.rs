//! The routers' own flags count, and a slip in a label or in the base costs no write.

use serde_json::json;
use testbed::{BASE, RING_LABEL, eventually, eventually_eq};

use crate::*;

const NO_ROUTER_FLAGS: &str = "--allow-only-ready-replicas --scale-timeout=0 --min-write-interval=100ms";

/// It shows in the metrics, `status`, `plan` and an Event.
#[track_caller]
fn assert_reported(ns: &Namespace, daemon: &Daemon, kind: &str, words: &str) {
    assert_shown(ns, daemon, kind, words);
    eventually("an Event", || events(ns, "CheckSettings").iter().any(|event| event.contains(words)));
}

#[track_caller]
fn assert_shown(ns: &Namespace, daemon: &Daemon, kind: &str, words: &str) {
    eventually_eq(|| daemon.warnings(kind), Some(1.0));
    assert_contains(&program().run(&format!("status --url={}", daemon.address())).stdout, words);
    assert_contains(&program().run(&format!("plan {} {READY_ONLY}", ns.flags())).stderr, words);
}

#[test]
fn a_router_that_is_still_pending_sets_the_floor_and_keeps_zones_out() {
    let ns = healthy(3);
    ns.run_pod(
        "router",
        "receive --receive.hashrings-file=/rings/hashrings.json --receive.replication-factor=3",
    );
    ns.run_pod("stranger", "receive --receive.hashrings-file=/etc/other.json --receive.replication-factor=5");
    let (daemon, history) =
        running(&ns, &format!("{NO_ROUTER_FLAGS} --replication-factor=1 --use-az-aware-hashring"));
    assert_eq!(
        daemon.metric(r#"readers{algorithm="hashmod",replication_factor="3",workload="router"}"#),
        Some(1.0)
    );
    assert_eq!(rings(&ns)[0]["endpoints"][0]["az"], "");
    ns.scale("r", 2);
    daemon.await_log("fewer than 3 members");
    daemon.await_log("flags differ, so the file must suit them all");
    assert_eq!(history.versions(), [r(3)]);
}

#[test]
fn a_router_that_cannot_load_a_serving_ring_is_reported_and_breaks_nothing() {
    let ns = healthy(3);
    ns.run_router("old", "--receive.replication-factor=3");
    let (daemon, history) = running(&ns, NO_ROUTER_FLAGS);
    ns.run_router("new", "--receive.replication-factor=5");
    assert_reported(
        &ns,
        &daemon,
        "reader_cannot_load",
        "new (replication factor 5, hashmod) cannot use ring",
    );
    ns.scale("r", 4);
    ns.ready("r-3");
    history.await_exactly(&[r(3), r(4)]);
}

#[test]
fn a_tenants_ring_is_published_only_once_it_can_take_writes() {
    let ns = healthy(3);
    let (daemon, history) = running(&ns, READY_ONLY);
    ns.create(&set_of_ring("t", 3, "own"));
    ns.put_file(BASE, r#"[{"hashring":"own","tenants":["big"]},{"hashring":"main"}]"#);
    // While the ring's pods start, it gets no Event yet.
    assert_shown(&ns, &daemon, "edit_waits", "the edit of the base waits");
    pods("t", 0..3).iter().for_each(|pod| ns.ready(pod));
    history.await_exactly(&[r(3), [pods("t", 0..3), r(3)].concat()]);
}

#[test]
fn a_lost_ring_label_empties_no_ring_even_after_the_grace() {
    let ns = healthy(3);
    let (daemon, history) = running(&ns, &format!("{READY_ONLY} --disruption-grace=1s"));
    ns.patch("statefulsets/r", json!({"metadata": {"labels": {RING_LABEL: null}}}));
    assert_reported(&ns, &daemon, "no_ring_label", "StatefulSet r is in no ring");
    assert_eq!(history.versions(), [r(3)]);
}

#[test]
fn a_base_that_would_fail_other_tenants_is_refused_with_an_event() {
    let ns = healthy(3);
    let (_daemon, _) = running(&ns, READY_ONLY);
    let file = ns.file();
    ns.put_file(BASE, r#"[{"hashring":"main","tenants":["team-[a"],"tenant_matcher_type":"glob"}]"#);
    eventually("an Event", || events(&ns, "BaseRefused").iter().any(|event| event.contains("team-[a")));
    assert_eq!(ns.file(), file);
}

#[test]
fn with_keep_generated_the_ring_outlives_the_base_and_carries_what_the_flags_ask() {
    let ns = healthy(3);
    drop(running(&ns, READY_ONLY));
    let metadata = || ns.get("configmaps/generated").unwrap()["metadata"].clone();
    assert_eq!(metadata()["ownerReferences"][0]["name"], BASE);
    let flags = format!("{READY_ONLY} --keep-generated --generated-label=a=b --generated-annotation=c=d=e");
    // This API server, like OpenShift's, lets only those who may delete an object change its owners.
    program().start(&ns, &flags).await_log("for --keep-generated, grant delete on it");
    ns.grant("configmaps", "list watch create update delete");
    let _daemon = program().start(&ns, &flags);
    eventually_eq(|| metadata()["ownerReferences"].clone(), Value::Null);
    assert_eq!((&metadata()["labels"], &metadata()["annotations"]["c"]), (&json!({"a": "b"}), &json!("d=e")));
}
