//! Budgets and rollouts, through the real Eviction API and the real disruption controller.

use std::thread;

use serde_json::json;
use testbed::{BASE, Relay, Treatment, eventually, eventually_eq, managed_stateful_set};

use crate::*;

pub const ALL: [&str; 6] = ["a-0", "a-1", "b-0", "b-1", "c-0", "c-1"];

/// Three zones of two pods.
pub fn zones() -> Namespace<'static> {
    let ns = namespace();
    ns.grant_disruptions();
    ["a", "b", "c"].iter().for_each(|zone| ns.deploy(&managed_stateful_set(zone, 2)));
    ns
}

pub fn flags(more: &str) -> String {
    format!(
        "{READY_ONLY} --use-az-aware-hashring --hashrings-algorithm=ketama --manage-disruptions --reconnect-delay=2s {more}"
    )
}

pub fn guarding(ns: &Namespace, more: &str) -> (Daemon, History) {
    let running = running(ns, &flags(more));
    eventually_eq(|| evictable(ns), ALL);
    running
}

pub fn budgets(ns: &Namespace) -> Vec<Value> {
    ns.list("poddisruptionbudgets?labelSelector=controller.receive.thanos.io/generated=generated")
}

pub fn annotation(ns: &Namespace, key: &str) -> String {
    let budget = budgets(ns).pop().unwrap_or_default();
    budget["metadata"]["annotations"][format!("controller.receive.thanos.io/{key}")]
        .as_str()
        .unwrap_or_default()
        .into()
}

/// The pods that a drain could take now, once our budget exists.
pub fn evictable(ns: &Namespace) -> Vec<&'static str> {
    let has_budget = !budgets(ns).is_empty();
    ALL.into_iter()
        .filter(|pod| has_budget && !terminating(ns).contains(pod) && ns.try_evict(pod) == 201)
        .collect()
}

pub fn terminating(ns: &Namespace) -> Vec<&'static str> {
    let pods = ns.list("pods");
    let is_terminating = |name: &&str| {
        pods.iter()
            .any(|pod| pod["metadata"]["name"] == *name && pod["metadata"]["deletionTimestamp"].is_string())
    };
    ALL.into_iter().filter(is_terminating).collect()
}

pub fn release(ns: &Namespace, image: &str) {
    ["a", "b", "c"].iter().for_each(|zone| ns.set_image(zone, image));
}

/// Plays the kubelet for a pod that must be the only one to have been evicted.
#[track_caller]
pub fn replace(ns: &Namespace, pod: &str) {
    ns.await_terminating(pod);
    assert_eq!(terminating(ns), [pod]);
    ns.finish(pod);
    ns.ready(pod);
}

pub fn rollout(daemon: &Daemon) -> String {
    daemon.status()["disruptions"][0]["rollout"].as_str().unwrap_or_default().into()
}

#[test]
fn of_racing_drains_only_one_zone_gets_through_and_the_others_wait_for_the_routers() {
    let ns = zones();
    let (daemon, history) = guarding(&ns, "");
    let ns = &ns;
    let codes = thread::scope(|scope| {
        ["a-0", "b-0", "c-0"].map(|pod| scope.spawn(move || ns.evict(pod))).map(|drain| drain.join().unwrap())
    });
    assert_eq!(codes.iter().filter(|&&code| code == 201).count(), 1, "{codes:?}");
    let gone = terminating(ns)[0];
    let (zone, neighbour) = (&gone[..1], gone.replace('0', "1"));
    eventually_eq(|| evictable(ns), [&neighbour]);
    assert_eq!(annotation(ns, "reason"), format!("only pods of zone {zone} may stop: {gone} is down"));
    assert_eq!(daemon.metric(r#"hashring_disruption_state{name="main",state="zone"}"#), Some(1.0));
    let table = program().run(&format!("status --url={}", daemon.address())).stdout;
    assert_contains(&table, &format!("ring main: zone; only pods of zone {zone} may stop"));

    replace(ns, gone);
    eventually_eq(|| annotation(ns, "state"), "closed");
    assert_eq!(ns.try_evict(&neighbour), 429);
    eventually_eq(|| evictable(ns), ALL);
    assert_eq!(history.versions().len(), 1);
}

#[test]
fn a_rollout_goes_zone_by_zone_through_a_handover_and_changes_nothing_in_the_ring() {
    let ns = zones();
    let (mut leader, history) = guarding(&ns, "--leader-elect");
    let standby = program().start(&ns, &flags("--leader-elect"));
    release(&ns, "thanos:2");
    let mut waiting = program().start(&ns, &format!("wait {}", flags("")));
    ["a-1", "a-0", "b-1"].iter().for_each(|pod| replace(&ns, pod));
    ns.await_terminating("b-0");
    eventually_eq(|| leader.metric(r#"hashring_evictions_total{name="main"}"#), Some(4.0));
    eventually_eq(|| events(&ns, "PodEvicted").len(), 4);
    leader.signal("TERM");
    ["b-0", "c-1", "c-0"].iter().for_each(|pod| replace(&ns, pod));

    assert_eq!(waiting.await_exit(), Some(0));
    let lines = waiting.log();
    assert_contains(&lines, "waiting: ");
    assert!(lines.lines().count() <= 15 && lines.lines().all(|line| line.len() <= 120), "{lines}");
    assert_eq!(ns.list("events?fieldSelector=type=Warning,involvedObject.kind=ConfigMap").len(), 0);
    eventually_eq(|| events(&ns, "PodEvicted").len(), 6);
    assert_eq!((history.versions().len(), rollout(&standby)), (1, String::new()));
    assert!(ns.calls().iter().all(|call| !call.is_write() || call.resource != "statefulsets"));
}

#[test]
fn a_bad_image_costs_one_pod_also_after_it_has_left_the_ring_and_its_revert_heals() {
    let ns = zones();
    let (daemon, history) = guarding(&ns, "--removal-delay=1s --disruption-grace=1s");
    release(&ns, "thanos:bad");
    ns.finish("a-1");
    ns.unready("a-1");
    eventually("the pod to leave, and the budget to hold the template back", || {
        history.versions().len() == 2 && annotation(&ns, "reason").contains("on the newest template")
    });
    assert_eq!(ns.evict("b-0"), 429);
    assert_eq!(
        (rollout(&daemon).as_str(), terminating(&ns).len()),
        ("5 outdated; waits for a-1 to turn available", 0)
    );

    release(&ns, "thanos:1");
    replace(&ns, "a-1");
    history.await_members(&ALL.map(String::from));
    eventually_eq(|| evictable(&ns), ALL);
    assert_eq!(events(&ns, "PodEvicted").len(), 2);
}

#[test]
fn a_restart_in_each_state_leaves_the_budget_as_it_is() {
    let ns = zones();
    let more = "--removal-delay=never";
    let (mut daemon, _) = guarding(&ns, more);
    for (down, state, free) in [
        (None, "open", &ALL[..]),
        (Some("a-0"), "zone a", &ALL[..2]),
        (Some("b-0"), "closed", &["a-0", "b-0"]),
    ] {
        down.inspect(|pod| ns.unready(pod));
        eventually_eq(|| (annotation(&ns, "state"), evictable(&ns)), (state.into(), free.to_vec()));
        let generation = budgets(&ns)[0]["metadata"]["generation"].clone();
        daemon.signal("KILL");
        daemon.await_exit();
        assert_eq!(evictable(&ns), free);
        daemon = program().start(&ns, &flags(more));
        daemon.await_leading();
        eventually("a decision", || daemon.status()["disruptions"][0]["reason"] == annotation(&ns, "reason"));
        assert_eq!(
            (&budgets(&ns)[0]["metadata"]["generation"], evictable(&ns)),
            (&generation, free.to_vec())
        );
    }
}

#[test]
fn ours_makes_way_for_a_foreign_budget_while_rollouts_go_on() {
    let ns = zones();
    let (daemon, _) = guarding(&ns, "");
    let theirs = ns.create(&json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": "theirs"}, "spec": {"selector": {}, "maxUnavailable": 1},
    }));
    daemon.await_log("the PodDisruptionBudget theirs selects a-0");
    eventually_eq(|| (budgets(&ns).len(), ns.try_evict("c-0")), (0, 201));
    release(&ns, "thanos:2");
    replace(&ns, "a-1");
    ns.await_terminating("a-0");
    assert_eq!(ns.get("poddisruptionbudgets/theirs").unwrap()["spec"], theirs["spec"]);
    ns.delete("poddisruptionbudgets/theirs");
    eventually_eq(|| annotation(&ns, "state"), "zone a");
}

#[test]
fn a_budget_that_is_edited_or_deleted_is_repaired() {
    let ns = zones();
    let _running = guarding(&ns, "");
    let ours = budgets(&ns).remove(0);
    let path = format!("poddisruptionbudgets/{}", ours["metadata"]["name"].as_str().unwrap());
    ns.patch(
        &path,
        json!({"spec": {"minAvailable": null, "maxUnavailable": 6, "selector": {"matchLabels": {"x": "y"}}}}),
    );
    let mut owners = ours["metadata"]["ownerReferences"].clone();
    let generated = ns.get("configmaps/generated").unwrap()["metadata"]["uid"].clone();
    owners
        .as_array_mut()
        .unwrap()
        .push(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "generated", "uid": generated}));
    ns.patch(&path, json!({"metadata": {"ownerReferences": owners}}));
    eventually_eq(
        || ns.get(&path).unwrap()["metadata"]["ownerReferences"].clone(),
        ours["metadata"]["ownerReferences"].clone(),
    );
    eventually_eq(|| ns.get(&path).unwrap()["spec"].clone(), ours["spec"].clone());
    ns.delete(&path);
    eventually_eq(|| ns.get(&path).unwrap_or_default()["spec"].clone(), ours["spec"].clone());
}

#[test]
fn a_missing_verb_is_named_and_stops_neither_membership_nor_readiness() {
    let ns = zones();
    ns.grant("poddisruptionbudgets", "");
    ns.grant("pods/eviction", "");
    let (daemon, _) = running(&ns, &flags(""));
    release(&ns, "thanos:2");
    let lacks =
        |rule: &str| eventually(rule, || matches!(daemon.get("/readyz"), (200, why) if why.contains(rule)));
    lacks("resources: [poddisruptionbudgets], verbs: [list, watch]");
    ns.grant("poddisruptionbudgets", "list watch");
    lacks("resources: [poddisruptionbudgets], verbs: [create]");
    eventually_eq(|| rollout(&daemon).starts_with("6 outdated; waits for the PodDisruptionBudget "), true);
    ns.put_file(BASE, r#"[{"hashring":"main","external_labels":{"still":"published"}}]"#);
    eventually("the edit", || ns.file().contains("still"));

    ns.grant("poddisruptionbudgets", "list watch create patch delete");
    lacks("resources: [pods/eviction], verbs: [create]");
    assert_eq!(daemon.metric(r#"permission_denied{resource="pods/eviction",verb="create"}"#), Some(1.0));
    ns.grant("pods/eviction", "create");
    eventually_eq(|| terminating(&ns).len(), 1);
}

#[test]
fn a_budget_call_that_hangs_delays_no_ring_change() {
    let (ns, relay) = (zones(), Relay::start(ControlPlane::shared()));
    let (_daemon, history) = guarding(&ns, &ns.flags_via(&relay.url));
    relay.treat_only("PATCH /apis/policy", Treatment::Hold);
    // The budget may have begun closed.
    let before = relay.count("PATCH /apis/policy");
    let held = || relay.count("PATCH /apis/policy") - before;
    ns.unready("a-0");
    eventually("a write", || held() > 0);
    ns.scale("c", 1);
    history.await_members(&ALL.map(String::from)[..5]);
    assert_eq!(held(), 1);
}

#[test]
fn switching_off_deletes_only_our_budgets_and_says_nothing_without_the_verbs() {
    let ns = zones();
    drop(guarding(&ns, ""));
    let mut copy = budgets(&ns).remove(0);
    (copy["apiVersion"], copy["kind"]) = (json!("policy/v1"), json!("PodDisruptionBudget"));
    copy["metadata"] = json!({"name": "a-copy", "labels": copy["metadata"]["labels"]});
    ns.create(&copy);
    let daemon = program().start(&ns, READY_ONLY);
    daemon.await_log("as --manage-disruptions is off");
    assert_eq!(
        budgets(&ns).iter().map(|budget| budget["metadata"]["name"].clone()).collect::<Vec<_>>(),
        ["a-copy"]
    );
    daemon.await_log("nobody rolls it; set --manage-disruptions");

    let ns = healthy(3);
    let (daemon, _) = running(&ns, READY_ONLY);
    eventually("the refusal", || {
        ns.calls().iter().any(|call| call.resource == "poddisruptionbudgets" && call.code == 403)
    });
    assert_at_rest_after(&ns, 1);
    assert!(!daemon.log().to_lowercase().contains("budget") && daemon.get("/readyz").1 == "ready\n");
}

#[test]
fn budgets_go_with_their_owner_while_no_controller_runs_and_none_is_made_without_it() {
    let ns = zones();
    let (daemon, _) = running(&ns, &flags("--budget-owner=owner"));
    daemon.await_log("the ConfigMap owner that would own them does not exist");
    assert_eq!(ns.writes_of("poddisruptionbudgets"), 0);
    ns.put_file("owner", "");
    eventually_eq(|| evictable(&ns), ALL);
    drop(daemon);
    ns.delete("configmaps/owner");
    eventually_eq(|| budgets(&ns).len(), 0);
}

#[test]
fn a_dry_run_reports_and_touches_nothing() {
    let ns = zones();
    release(&ns, "thanos:2");
    let daemon = program().start(&ns, &flags("--dry-run"));
    eventually("a report", || rollout(&daemon).starts_with("6 outdated"));
    ns.unready("b-0");
    eventually_eq(|| daemon.status()["disruptions"][0]["zone"].clone(), "b");
    assert!(ns.calls().iter().all(|call| !call.is_write()));
}
