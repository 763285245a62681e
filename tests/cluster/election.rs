//! Two replicas, of which only one ever writes.

use testbed::{Relay, Treatment, eventually, eventually_eq};

use crate::*;

const QUICK: &str = "--leader-elect --leader-elect-lease-duration=5s --leader-elect-renew-deadline=4s \
     --leader-elect-retry-period=300ms";

/// A leader that is started with `leader_flags` too, and a standby that has read everything.
fn pair(ns: &Namespace, flags: &str, leader_flags: &str) -> (Daemon, Daemon, History) {
    let (leader, history) = running(ns, &format!("{READY_ONLY} {flags} {leader_flags}"));
    let standby = program().start(ns, &format!("{READY_ONLY} {flags}"));
    eventually_eq(|| standby.pod("r-0", "reason"), "healthy");
    (leader, standby, history)
}

#[test]
fn a_standby_is_ready_and_silent_and_takes_over_a_released_lease_without_a_write() {
    let ns = healthy(5);
    // Only a release can end this Lease within the test.
    let (mut leader, standby, history) = pair(&ns, "--leader-elect --leader-elect-lease-duration=1h", "");
    assert_eq!(
        (standby.get("/readyz").0, standby.metric("leader"), leader.metric("leader")),
        (200, Some(0.0), Some(1.0))
    );
    let metrics = standby.get("/metrics").1;
    assert!(!metrics.contains("_hash") && !metrics.contains("hashring_"), "{metrics}");
    assert!(ns.get("leases/generated").is_some());

    leader.signal("TERM");
    assert_eq!(leader.await_exit(), Some(0));
    standby.await_leading();
    assert_eq!(ns.writes_of("configmaps"), 1);
    ns.scale("r", 4);
    history.await_exactly(&[r(5), r(4)]);
}

#[test]
fn after_sigkill_the_standby_takes_over_with_its_timers_warm() {
    let ns = healthy(5);
    let (mut leader, standby, _) = pair(&ns, &format!("{QUICK} --removal-delay=1h"), "");
    ns.unready("r-1");
    eventually_eq(|| standby.pod("r-1", "reason"), "tolerated");
    let until = standby.pod("r-1", "until");
    leader.signal("KILL");
    standby.await_leading();
    assert_eq!((standby.pod("r-1", "until"), ns.writes_of("configmaps")), (until, 1));
    assert_at_rest_after(&ns, 1);
}

#[test]
fn a_paused_leader_never_overwrites_its_successor() {
    let ns = healthy(6);
    let relay = Relay::start(ns.plane);
    let (mut leader, standby, history) = pair(&ns, QUICK, &ns.flags_via(&relay.url));
    // Its write is already on the wire when it is paused, and arrives after the successor's.
    relay.treat_only("PUT /api/v1", Treatment::Hold);
    ns.scale("r", 5);
    eventually("a write", || relay.count("PUT /api/v1") > 0);
    leader.signal("STOP");
    ns.scale("r", 4);
    standby.await_leading();
    history.await_members(&r(4));

    relay.mend();
    relay.release();
    eventually("the late write to be refused", || {
        ns.calls().iter().any(|call| call.resource == "configmaps" && call.code == 409)
    });
    leader.signal("CONT");
    eventually_eq(
        || (leader.status()["role"].clone(), leader.status()["rings"][0]["members"].clone()),
        ("standby".into(), 4.into()),
    );
    assert_eq!((history.versions(), relay.count("PUT /api/v1")), (vec![r(6), r(4)], 1));
}

#[test]
fn a_leader_that_is_cut_off_stands_down_and_comes_back_as_the_standby() {
    let ns = healthy(6);
    let relay = Relay::start(ns.plane);
    let (leader, mut standby, history) = pair(&ns, QUICK, &ns.flags_via(&relay.url));
    relay.stall();
    standby.await_leading();
    assert_eq!(leader.metric("leader"), Some(0.0));
    ns.scale("r", 7);
    ns.ready("r-6");
    history.await_members(&r(7));

    // Its watches are still dead when it leads again, and what they showed last must not come back.
    relay.mend();
    standby.signal("TERM");
    leader.await_leading();
    assert_eq!(leader.metric(r#"hashring_nodes{name="main"}"#), Some(7.0));
    assert_eq!((history.versions(), ns.writes_of("configmaps")), (vec![r(6), r(7)], 2));
    assert_at_rest_after(&ns, 2);
}

#[test]
fn without_the_lease_rule_nobody_leads_and_readyz_names_it() {
    let ns = healthy(3);
    ns.grant("leases", "");
    let daemon = program().start(&ns, &format!("{READY_ONLY} {QUICK}"));
    eventually("the rule", || daemon.get("/readyz").1.contains("resources: [leases]"));
    assert_eq!((daemon.get("/readyz").0, ns.writes_of("configmaps")), (503, 0));
    ns.grant("leases", "get create update");
    eventually_eq(|| ns.members(), r(3));
}
