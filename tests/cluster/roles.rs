//! The Roles that are deployed with the Go controller, and what each still allows.

use serde_json::json;
use testbed::{LABEL, Relay, Treatment, eventually, eventually_eq, stateful_set};

use crate::*;

const STAMP: &str = "controller.receive.thanos.io/lastControllerUpdate";

/// No Events, no Leases, and these verbs on pods. The pods of "r" have the controller's label.
fn with_go_role(pod_verbs: &str, replicas: u32) -> Namespace<'static> {
    let ns = namespace();
    let mut set = stateful_set("r", replicas);
    set["spec"]["template"]["metadata"]["labels"][LABEL.0] = json!(LABEL.1);
    ns.deploy(&set);
    for (resource, verbs) in [
        ("statefulsets", "get list watch"),
        ("configmaps", "get list watch create update"),
        ("events", ""),
        ("leases", ""),
        ("pods", pod_verbs),
    ] {
        ns.grant(resource, verbs);
    }
    ns
}

fn stamp(ns: &Namespace, pod: &str) -> Option<i64> {
    ns.get(&format!("pods/{pod}"))?["metadata"]["annotations"][STAMP].as_str()?.parse().ok()
}

fn follows_pods(pod_verbs: &str) -> (Namespace<'static>, Daemon) {
    let ns = with_go_role(pod_verbs, 3);
    let (daemon, history) =
        running(&ns, &format!("{READY_ONLY} --removal-delay=1s --annotate-pods-on-change"));
    ns.scale("r", 5);
    ns.unready("r-3");
    ns.ready("r-4");
    eventually_eq(|| daemon.pod("r-4", "reason"), "batching");
    ns.ready("r-3");
    history.await_members(&r(5));
    ns.unready("r-4");
    history.await_exactly(&[r(3), r(5), r(4)]);
    assert_eq!(daemon.get("/readyz").0, 200);
    (ns, daemon)
}

#[test]
fn get_list_watch_follows_pods_and_says_that_it_cannot_annotate() {
    let (_ns, daemon) = follows_pods("get list watch");
    assert!(!daemon.log().contains("polls"));
    daemon.await_log("resources: [pods], verbs: [update]");
}

#[test]
fn get_list_update_polls_by_list_and_annotates() {
    let (ns, daemon) = follows_pods("get list update");
    assert_eq!(daemon.log().matches("resources: [pods], verbs: [watch]").count(), 1);
    eventually("every pod to be annotated", || r(5).iter().all(|pod| stamp(&ns, pod).is_some()));
}

#[test]
fn get_update_polls_by_name_and_annotates() {
    let (ns, daemon) = follows_pods("get update");
    assert_eq!(daemon.log().matches("resources: [pods], verbs: [list, watch]").count(), 1);
    eventually("every pod to be annotated", || r(5).iter().all(|pod| stamp(&ns, pod).is_some()));
}

#[test]
fn get_alone_polls_by_name() {
    let (ns, _daemon) = follows_pods("get");
    assert_eq!(stamp(&ns, "r-0"), None);
}

#[test]
fn polling_by_name_is_paced_and_ends_once_watch_is_granted() {
    let ns = with_go_role("get", 30);
    let (daemon, history) = running(&ns, READY_ONLY);
    assert_eq!(history.versions(), [r(30)]);
    let denied = r#"permission_denied{resource="pods",verb="watch"}"#;
    assert_eq!(daemon.metric(denied), Some(1.0));
    ns.grant("pods", "get list watch");
    eventually_eq(|| daemon.metric(denied), Some(0.0));

    let gets: Vec<_> =
        ns.calls().into_iter().filter(|call| call.verb == "get" && call.resource == "pods").collect();
    let seconds = (gets.last().unwrap().unix_millis - gets[0].unix_millis) as f64 / 1000.0;
    assert!(gets.len() >= 30 && gets.len() as f64 <= 20.0 * seconds, "{} calls in {seconds}s", gets.len());
}

#[test]
fn without_pods_a_ready_mode_guesses_nobody_says_what_is_missing_and_heals() {
    let ns = with_go_role("", 3);
    let (daemon, history) = running(&ns, READY_ONLY);
    let rule = r#"{apiGroups: [""], resources: [pods], verbs: [get, list, watch]}"#;
    let (code, body) = daemon.get("/readyz");
    assert_eq!(code, 503);
    assert_contains(&body, rule);
    daemon.await_log("resources: [pods], verbs: [get, list, watch]");
    assert_eq!(daemon.metric(r#"permission_denied{resource="pods",verb="get"}"#), Some(1.0));
    assert_eq!((daemon.get("/healthz").0, history.versions()), (200, vec![r(0)]));

    ns.grant("pods", "get list watch");
    history.await_exactly(&[r(0), r(3)]);
    eventually_eq(|| daemon.get("/readyz").0, 200);
}

#[test]
fn without_pods_static_mode_grows_when_all_replicas_are_ready() {
    let ns = with_go_role("", 3);
    let (daemon, history) = running(&ns, "--scale-timeout=0");
    ns.scale("r", 5);
    ns.ready("r-3");
    eventually_eq(|| ns.get("statefulsets/r").unwrap()["status"]["readyReplicas"].clone(), 4);
    eventually_eq(|| daemon.pod("r-3", "reason"), "unavailable");
    ns.ready("r-4");
    history.await_exactly(&[r(3), r(5)]);
    assert_eq!(
        (daemon.get("/readyz").0, daemon.metric(r#"reconcile_errors_total{type="poll"}"#)),
        (200, Some(0.0))
    );
}

#[test]
fn pods_that_static_mode_may_no_longer_see_are_not_reported_as_ready() {
    let ns = healthy(3);
    let relay = Relay::start(ns.plane);
    let (daemon, _) = running(&ns, &ns.flags_via(&relay.url));
    let ready = || daemon.metric(r#"hashring_ready_nodes{name="main"}"#);
    eventually_eq(ready, Some(3.0));
    ns.grant("pods", "");
    relay.hang_up();
    eventually_eq(ready, None);
}

#[test]
fn annotating_by_update_loses_no_field_and_happens_only_after_a_real_change() {
    let ns = with_go_role("get list update", 4);
    let router = ns.create(&json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "router", "labels": {"app": "router"}, "annotations": {"theirs": "kept"}},
        "spec": {"hostnameOverride": "newer-than-our-types", "containers": [{"name": "router", "image": "thanos:1"}]},
    }));
    assert!(router["spec"]["hostnameOverride"].is_string());
    let flags = format!("{READY_ONLY} --annotate-pods-on-change --annotate-pods-label=app=router");
    let (daemon, _) = running(&ns, &flags);
    eventually("the router to be annotated", || stamp(&ns, "router").is_some());
    let annotated = ns.get("pods/router").unwrap();
    assert_eq!(
        (&annotated["spec"], &annotated["metadata"]["annotations"]["theirs"]),
        (&router["spec"], &json!("kept"))
    );
    drop(daemon);

    // Neither a restart nor a blip is a change.
    let (first, updates) = (stamp(&ns, "router"), || {
        ns.calls().iter().filter(|c| c.verb == "update" && c.resource == "pods").count()
    });
    let daemon = program().start(&ns, &flags);
    daemon.await_leading();
    ns.unready("r-0");
    eventually_eq(|| daemon.pod("r-0", "pod"), "unready");
    assert_eq!(updates(), 1);
    ns.scale("r", 3);
    eventually("a new stamp", || stamp(&ns, "router") > first);
    assert_eq!(stamp(&ns, "r-0"), None);
}

#[test]
fn annotating_is_retried_and_never_holds_up_the_ring() {
    let ns = with_go_role("get list watch patch", 5);
    let relay = Relay::start(ns.plane);
    relay.treat_only("PATCH", Treatment::Hold);
    let (daemon, history) =
        running(&ns, &format!("{} {READY_ONLY} --annotate-pods-on-change", ns.flags_via(&relay.url)));
    eventually("a patch to hang", || relay.count("PATCH") > 0);
    ns.scale("r", 4);
    history.await_members(&r(4));

    relay.treat_only("PATCH", Treatment::Refuse(500));
    daemon.await_log("cannot patch pods");
    assert_eq!((daemon.get("/readyz").0, stamp(&ns, "r-0")), (200, None));
    relay.mend();
    eventually("every pod to be annotated", || r(4).iter().all(|pod| stamp(&ns, pod).is_some()));
}
