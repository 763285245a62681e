//! Pods come and go, and the ring follows with care.

use serde_json::json;
use testbed::{LABEL, RING_LABEL, eventually, eventually_eq, pods, stateful_set};

use crate::*;

#[test]
fn from_15_to_18_nobody_joins_early_and_all_join_in_one_write() {
    let ns = healthy(15);
    let (daemon, history) = running(&ns, &format!("{READY_ONLY} --scale-timeout=2s"));
    ns.scale("r", 18);
    for pod in ["r-17", "r-15"] {
        ns.ready(pod);
        eventually_eq(|| daemon.pod(pod, "reason"), "batching");
        assert_eq!(ns.members(), r(15));
    }
    assert_eq!(daemon.metric(r#"hashring_pending_nodes{name="main"}"#), Some(3.0));
    ns.ready("r-16");
    history.await_exactly(&[r(15), r(18)]);
    daemon.await_log("goes from 15 to 18 members; joined: r-15, r-16, r-17");
}

#[test]
fn pods_that_start_one_after_another_join_in_one_write_too() {
    let ns = namespace();
    let mut set = stateful_set("r", 3);
    set["spec"]["podManagementPolicy"] = json!("OrderedReady");
    ns.deploy(&set);
    let (daemon, history) = running(&ns, READY_ONLY);
    ns.scale("r", 5);
    eventually_eq(|| daemon.pod("r-4", "pod"), "missing");
    ns.ready("r-3");
    eventually_eq(|| daemon.pod("r-3", "reason"), "batching");
    ns.ready("r-4");
    history.await_exactly(&[r(3), r(5)]);
}

#[test]
fn growth_while_the_controller_is_dead_publishes_no_unready_pod_and_a_restart_writes_nothing() {
    let ns = healthy(3);
    let (daemon, history) = running(&ns, READY_ONLY);
    drop(daemon);
    ns.scale("r", 6);
    ns.unready("r-3");
    ns.ready("r-4");

    let daemon = program().start(&ns, &format!("{READY_ONLY} --scale-up-wait=1s"));
    history.await_exactly(&[r(3), r_without(5, &["r-3"])]);
    drop(daemon);

    let mut daemon = program().start(&ns, READY_ONLY);
    daemon.await_leading();
    assert_at_rest_after(&ns, 2);
    daemon.signal("TERM");
    assert_eq!(daemon.await_exit(), Some(0));
}

#[test]
fn a_first_start_leaves_out_unready_and_terminating_pods() {
    let ns = healthy(5);
    ns.unready("r-1");
    ns.delete("pods/r-3");
    let (_daemon, history) = running(&ns, READY_ONLY);
    assert_eq!(history.versions(), [["r-0", "r-2", "r-4"]]);
}

#[test]
fn a_pod_that_stays_unready_leaves_after_the_delay_and_returns() {
    let ns = healthy(5);
    let (daemon, history) = running(&ns, &format!("{READY_ONLY} --removal-delay=2s"));
    let before = std::time::Instant::now();
    ns.unready("r-2");
    let left = history.await_members(&r_without(5, &["r-2"]));
    assert!((left - before).as_secs() >= 2);
    eventually_eq(|| daemon.pod("r-2", "reason"), "out");
    ns.ready("r-2");
    history.await_exactly(&[r(5), r_without(5, &["r-2"]), r(5)]);
    eventually_eq(|| daemon.metric(r#"hashring_changes_total{name="main",reason="returned"}"#), Some(1.0));
    assert_eq!(daemon.metric(r#"hashring_changes_total{name="main",reason="unavailable"}"#), Some(1.0));
}

#[test]
fn ten_short_blips_cause_no_write() {
    let ns = healthy(5);
    let (daemon, _) = running(&ns, READY_ONLY);
    for _ in 0..10 {
        ns.unready("r-2");
        eventually_eq(|| daemon.pod("r-2", "reason"), "tolerated");
        ns.ready("r-2");
        eventually_eq(|| daemon.pod("r-2", "reason"), "healthy");
    }
    assert_at_rest_after(&ns, 1);
}

#[test]
fn who_is_out_and_who_flaps_survives_a_restart() {
    let ns = healthy(5);
    let flags = format!("{READY_ONLY} --allow-dynamic-scaling --removal-delay=200ms");
    let (daemon, history) = running(&ns, &flags);
    ns.unready("r-2");
    history.await_members(&r_without(5, &["r-2"]));
    ns.ready("r-2");
    history.await_members(&r(5));
    ns.unready("r-2");
    history.await_members(&r_without(5, &["r-2"]));
    drop(daemon);

    ns.ready("r-2");
    ns.unready("r-3");
    let daemon = program().start(&ns, &format!("{flags} --replication-factor=2"));
    eventually_eq(|| daemon.pod("r-2", "reason"), "probation");
    eventually_eq(|| daemon.pod("r-3", "reason"), "budget");
    assert_eq!(history.versions().len(), 4);
    assert_at_rest_after(&ns, 4);
}

#[test]
fn static_mode_lists_every_candidate_at_first_and_later_running_pods() {
    let ns = namespace();
    ns.create(&stateful_set("r", 3));
    let (daemon, history) = running(&ns, "--scale-timeout=0");
    ns.scale("r", 4);
    eventually_eq(|| daemon.pod("r-3", "pod"), "not_running");
    assert_eq!(ns.members(), r(3));
    ns.unready("r-3");
    history.await_exactly(&[r(3), r(4)]);
}

#[test]
fn dynamic_mode_removes_a_terminating_pod_at_once() {
    let ns = healthy(4);
    let (_daemon, history) =
        running(&ns, "--allow-dynamic-scaling --replication-factor=3 --removal-delay=1h");
    ns.delete("pods/r-3");
    history.await_exactly(&[r(4), r(3)]);
}

#[test]
fn a_rolling_update_and_an_orphaning_delete_change_nothing() {
    let ns = healthy(4);
    // Without the rule for replacements, a delay of 0 would remove each pod at once.
    let (daemon, _) = running(&ns, &format!("{READY_ONLY} --removal-delay=0"));
    ns.set_image("r", "thanos:2");
    for pod in r(4).iter().rev() {
        eventually_eq(|| daemon.pod(pod, "reason"), "replacement");
        ns.finish(pod);
        ns.unready(pod);
        eventually_eq(|| daemon.pod(pod, "pod"), "unready");
        ns.ready(pod);
    }
    eventually_eq(|| daemon.status()["rings"][0]["rollouts"]["r"]["state"].clone(), "done");

    let mut set = stateful_set("r", 4);
    set["spec"]["template"]["spec"]["containers"][0]["image"] = json!("thanos:2");
    ns.delete("statefulsets/r?propagationPolicy=Orphan");
    eventually_eq(|| daemon.metric(r#"hashring_held_nodes{name="main",reason="orphaned"}"#), Some(4.0));
    ns.create(&set);
    eventually_eq(|| daemon.pod("r-0", "reason"), "healthy");
    assert_at_rest_after(&ns, 1);
}

#[test]
fn a_drain_takes_pods_out_ahead_of_the_scale_down() {
    let ns = healthy(6);
    let (daemon, history) = running(&ns, READY_ONLY);
    ns.drain("r", "4,5");
    history.await_members(&r(4));
    ns.scale("r", 4);
    eventually_eq(|| daemon.pod("r-5", "reason"), "");
    assert_eq!(history.versions(), [r(6), r(4)]);
    assert_at_rest_after(&ns, 2);
}

fn three_zones(size: u32) -> Vec<String> {
    ["a", "b", "c"].map(|zone| pods(zone, 0..size)).concat()
}

fn zoned_namespace() -> testbed::Namespace<'static> {
    let ns = namespace();
    for zone in ["c", "a", "b"] {
        ns.deploy(&stateful_set(zone, 2));
    }
    ns
}

#[test]
fn three_zones_grown_seconds_apart_land_as_one_write() {
    let ns = zoned_namespace();
    let (daemon, history) = running(&ns, &format!("{READY_ONLY} --use-az-aware-hashring --scale-timeout=5s"));
    for zone in ["a", "b", "c"] {
        ns.scale(zone, 3);
        ns.ready(&format!("{zone}-2"));
        eventually("the pod to have settled", || {
            ["balancing", "healthy"].contains(&daemon.pod(&format!("{zone}-2"), "reason").as_str())
        });
    }
    history.await_exactly(&[three_zones(2), three_zones(3)]);
    assert_eq!(rings(&ns)[0]["endpoints"][8]["az"], "c");
}

#[test]
fn a_zone_that_two_owners_fight_over_never_gets_an_unready_pod_listed() {
    let ns = zoned_namespace();
    ns.grant("statefulsets", "get list watch update patch");
    let (daemon, history) = running(&ns, &format!("{READY_ONLY} --use-az-aware-hashring"));
    for zone in ["a", "b", "c"] {
        ns.scale(zone, 3);
    }
    ns.ready("a-2");
    ns.ready("c-2");
    ns.unready("b-2");
    eventually_eq(|| daemon.pod("a-2", "reason"), "batching");

    // Scaled away, the pod turns Ready as it terminates, and is then wanted again.
    ns.scale("b", 2);
    ns.await_terminating("b-2");
    ns.ready("b-2");
    eventually_eq(|| daemon.pod("a-2", "reason"), "balancing");
    ns.scale("b", 3);
    eventually_eq(|| daemon.pod("b-2", "pod"), "terminating");
    ns.finish("b-2");
    eventually_eq(|| daemon.pod("b-2", "pod"), "not_running");
    assert_eq!(history.versions(), [three_zones(2)]);

    ns.ready("b-2");
    history.await_exactly(&[three_zones(2), three_zones(3)]);
    assert_eq!(ns.writes_of("statefulsets"), 0);
}

#[test]
fn a_stuck_scale_up_delays_no_other_ring() {
    let ns = healthy(3);
    ns.put_file("base", r#"[{"hashring":"other","tenants":["t"]},{"hashring":"main"}]"#);
    let mut other = stateful_set("o", 3);
    other["metadata"]["labels"] = json!({LABEL.0: LABEL.1, RING_LABEL: "other"});
    ns.deploy(&other);
    let (daemon, history) = running(&ns, &format!("{READY_ONLY} --scale-up-wait=1h"));
    ns.scale("o", 5);
    ns.ready("o-3");
    eventually_eq(|| daemon.pod("o-3", "reason"), "batching");
    ns.scale("r", 4);
    ns.ready("r-3");
    history.await_members(&[pods("o", 0..3), r(4)].concat());
}

#[test]
fn a_pod_of_no_ring_causes_no_pass() {
    let ns = healthy(4);
    let mut unrelated = stateful_set("u", 1);
    unrelated["metadata"]["labels"] = json!({});
    ns.deploy(&unrelated);
    let (daemon, _) = running(&ns, READY_ONLY);
    let passes = || daemon.metric("reconcile_attempts_total").unwrap();
    let before = passes();
    for _ in 0..50 {
        ns.unready("u-0");
        ns.ready("u-0");
    }
    // One watch carries both, so this comes after them all.
    ns.unready("r-0");
    eventually_eq(|| daemon.pod("r-0", "reason"), "tolerated");
    assert!(passes() - before < 20.0, "{} passes", passes() - before);

    ns.patch("statefulsets/u", json!({"metadata": {"labels": {LABEL.0: LABEL.1, RING_LABEL: "main"}}}));
    eventually_eq(|| daemon.pod("u-0", "reason"), "healthy");
}
