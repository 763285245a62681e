use std::time::Duration;

use super::cluster::*;
use crate::{
    model::{Drain, Forwarding},
    rules::guard::report::Quorum,
};

/// When the first pod is Ready again.
const BACK: u64 = STOP + START;

fn zoned(flags: &str, lags: &[u64]) -> GuardedWorld {
    let mut cluster = GuardedWorld::new(&format!("{ZONED} {flags}"), &THREE_ZONES);
    cluster.routers(lags);
    cluster
}

/// The seconds for which a-0 stays disrupted after it has been replaced and is Ready.
fn reconnecting_time(cluster: &mut GuardedWorld) -> u64 {
    cluster.evict("a-0").wait(BACK);
    (1..=3_600).find(|_| !cluster.wait(1).causes().contains("a-0")).unwrap_or(NEVER)
}

fn evictions(cluster: &GuardedWorld) -> String {
    GuardedWorld::timeline(&cluster.evictions)
}

#[test]
fn the_next_zone_goes_within_ninety_seconds_and_the_scrapes_slow_down_again() {
    let mut cluster = zoned("", &[35, 44]);
    let questions = cluster.wait(3_600).release("2").wait(900).traffic.questions;
    assert_eq!(evictions(&cluster), "3600:a-1 3650:a-0 3786:b-1 3836:b-0 3972:c-1 4022:c-0");
    assert_eq!(cluster.wait(600).traffic.questions - questions, 2 * 600 / 15 + 6 * 600 / 60);
}

#[test]
fn the_wait_follows_the_slowest_router() {
    for (lags, least, most) in
        [([0, 0], 70, 70), ([0, 100], 112, 120), ([0, 250], 262, 270), ([0, 500], 512, 520)]
    {
        let seconds = reconnecting_time(&mut zoned("", &lags));
        assert!((least..=most).contains(&seconds), "{lags:?}: {seconds}");
    }
}

#[test]
fn it_never_ends_before_a_delay_that_was_given_or_min_ready_seconds() {
    assert_eq!(reconnecting_time(&mut zoned("--reconnect-delay=3m", &[0])), 180);
    assert_eq!(reconnecting_time(&mut zoned("--query-delay=100s", &[0])), 100);
    assert!(reconnecting_time(&mut zoned("--query-delay=0", &[0])) <= 18);
    let mut cluster = zoned("", &[0]);
    cluster.world.sets.get_mut("a").unwrap().min_ready = Duration::from_secs(120);
    assert_eq!(reconnecting_time(&mut cluster), 120);
}

#[test]
fn without_evidence_the_timer_decides_and_the_report_says_why() {
    type Setup = fn(&mut GuardedWorld);
    let capnproto: Setup = |cluster| {
        cluster.world.pods.get_mut("router-x0").unwrap().readers[0].forwarding = Forwarding::CapnProto;
    };
    let cases: [(&[u64], Setup, &str); 6] = [
        (&[], |_| {}, "no reader is found"),
        (
            &[0, 0],
            |cluster| _ = cluster.traffic.silent.insert("router".into()),
            "no answer from 2 readers (no connection, timed out)",
        ),
        (
            &[0, 0],
            |cluster| _ = cluster.traffic.silent.insert("router-x1".into()),
            "no answer from router-x1 (no connection, timed out)",
        ),
        (
            &[0],
            |cluster| _ = cluster.traffic.silent.insert("a-".into()),
            "no answer from the pod (no connection, timed out)",
        ),
        (&[0], |cluster| _ = cluster.traffic.idle.insert("main".into()), "no writes pass through router-x0"),
        (&[0], capnproto, "no counter shows the Cap'n Proto forwards of router-x0"),
    ];
    for (lags, setup, why) in cases {
        let mut cluster = zoned("", lags);
        setup(&mut cluster);
        assert_eq!(
            cluster.evict("a-0").wait(BACK + 179).waits_because(),
            format!("{why}, so the timer decides")
        );
        assert_eq!(cluster.warnings().contains("NetworkPolicy"), why.contains("no connection"), "{why}");
        assert_eq!(cluster.wait(1).causes(), "", "{why}");
    }
}

#[test]
fn a_router_with_another_file_proves_nothing() {
    let mut cluster = zoned("", &[0]);
    cluster.traffic.routers.get_mut("router-x0").unwrap().has_old_file = true;
    assert_eq!(reconnecting_time(&mut cluster), 180);
}

#[test]
fn a_write_proves_nothing_until_its_other_copies_have_had_time_to_fail() {
    let mut cluster = zoned("--query-delay=0", &[0]);
    cluster.traffic.idle.insert("main".into());
    cluster.evict("a-0").wait(BACK + 30).traffic.idle.clear();
    assert_eq!(cluster.wait(5).causes(), "a-0:reconnecting");
    assert_eq!(cluster.wait(6).causes(), "");
}

#[test]
fn counters_that_start_afresh_hide_no_failure() {
    for is_shown_in_the_pod in [false, true] {
        let mut cluster = zoned("", &[0, NEVER]);
        let router = cluster.evict("a-0").wait(BACK + 179).world.pods.get_mut("router-x1").unwrap();
        router.restarts += u32::from(is_shown_in_the_pod);
        cluster.traffic.reset(&cluster.world.pods["router-x1"]);
        assert_eq!(cluster.pass().wait(180).waits_because(), "router-x1 still fails to forward");
    }
}

#[test]
fn a_failure_that_a_down_pod_explains_is_not_blamed_on_another() {
    let mut cluster = GuardedWorld::with_two_rings(
        &format!("{ZONED} --removal-delay=never"),
        &[("a", 2), ("b", 2), ("c", 2), ("x", 3)],
    );
    assert_eq!(reconnecting_time(cluster.routers(&[0]).turn("x-0", Unready)), 360);
}

#[test]
fn with_several_rings_only_a_router_that_failed_at_this_pod_can_vouch_for_it() {
    let two_rings = || GuardedWorld::with_two_rings(ZONED, &[("a", 2), ("b", 2), ("c", 2), ("x", 3)]);
    assert_eq!(reconnecting_time(two_rings().routers(&[0, 30])), 70);

    // The ring's traffic stops while the pod is away, so no router learns that its connection is broken.
    let mut cluster = two_rings();
    cluster.routers(&[0, 0]).traffic.idle.insert("main".into());
    cluster.evict("a-0").wait(BACK).traffic.idle.clear();
    assert_eq!(
        cluster.wait(179).waits_because(),
        "the readers' writes may all be for other rings, so the timer decides"
    );

    assert_eq!(reconnecting_time(two_rings().routers(&[0]).evict("x-0")), 180);
}

#[test]
fn a_template_that_takes_no_writes_stays_in_one_zone_or_on_one_pod_and_its_revert_heals() {
    let dynamic = "--allow-dynamic-scaling --replication-factor=3";
    for (flags, reached) in
        [(ZONED, "a-0 a-1"), (FLAT, "a-1"), (dynamic, "a-1"), ("--replication-factor=3", "a-1")]
    {
        let mut cluster = GuardedWorld::new(flags, &THREE_ZONES);
        cluster.routers(&[30, 40]).release("deaf").wait(600);
        let causes = reached.split(' ').map(|pod| format!("{pod}:unreachable")).collect::<Vec<_>>().join(" ");
        assert_eq!((cluster.causes(), cluster.admitted().as_str()), (causes.clone(), reached), "{flags}");

        // Neither a new leader, nor lost answers, nor a pause of the traffic lets it go further.
        cluster.restart().wait(100).traffic.silent.insert(String::new());
        cluster.wait(300).traffic.silent.clear();
        cluster.traffic.idle.insert("main".into());
        assert_eq!(
            (cluster.wait(600).causes(), cluster.evictions.len()),
            (causes, reached.split(' ').count()),
            "{flags}"
        );
        assert_eq!(cluster.world.size(), 6, "scrapes changes no ring");
        cluster.traffic.idle.clear();
        assert!(cluster.release("1").wait(300).is_rolled_out(), "{flags}: {}", cluster.rollout());
        assert_eq!(cluster.state(), "open");
    }
}

#[test]
fn members_that_had_no_write_to_show_earlier_are_asked_again() {
    let mut cluster = zoned("", &[0]);
    cluster.traffic.idle.insert("main".into());
    // As after an install: each is asked while it reconnects, and has taken nothing.
    for pod in ["a-0", "a-1", "b-0", "b-1", "c-0", "c-1"] {
        cluster.turn(pod, Unready).turn(pod, Available);
    }
    cluster.wait(200).traffic.idle.clear();
    assert_eq!(cluster.release("deaf").wait(500).causes(), "a-0:unreachable a-1:unreachable");
}

#[test]
fn a_member_whose_answers_stop_as_a_router_begins_to_fail_is_the_suspect() {
    let mut cluster = zoned("", &[0]);
    cluster.wait(300).traffic.silent.insert("b-1".into());
    assert_eq!(cluster.wait(300).causes(), "");
    cluster.world.pods.get_mut("b-1").unwrap().revision = Some("deaf".into());
    cluster.world.sets.get_mut("b").unwrap().updates.request = Some(RolloutRequest::Paused);
    assert_eq!(cluster.wait(60).waits_because(), "it gives no answer, while its peers take writes");
}

#[test]
fn a_pod_that_routers_find_very_late_is_unreachable_only_until_then() {
    let mut cluster = zoned("", &[400, 450]);
    assert_eq!(cluster.evict("a-0").wait(BACK + 190).causes(), "a-0:unreachable");
    assert_eq!(cluster.wait(230).causes(), "a-0:reconnecting");
    assert_eq!(cluster.wait(60).causes(), "");
}

#[test]
fn a_pod_that_only_gives_no_answer_is_unreachable_while_readers_fail_but_never_costs_a_second_zone() {
    let mut cluster = zoned("", &[250]);
    cluster.traffic.silent.extend(["a-".into(), "b-".into()]);
    // Nothing tells which of the four silent pods the router fails at.
    cluster.evict("a-0").wait(BACK + 180).restart().release("2").wait(40);
    assert_eq!((cluster.causes().matches("unreachable").count(), cluster.admitted().as_str()), (4, ""));
    assert_eq!(evictions(&cluster), "");
    assert!(cluster.wait(3_600).is_rolled_out());
}

#[test]
fn no_member_of_a_shuffle_sharded_ring_is_idle() {
    let mut cluster = zoned("", &[300]);
    cluster.world.set_base(r#"[{"hashring":"main","shuffle_sharding_config":{"shard_size":3}}]"#);
    assert_eq!(cluster.evict("a-0").wait(BACK + 299).causes(), "a-0:reconnecting");
}

#[test]
fn draining_an_unreachable_pod_frees_the_ring_and_it_is_judged_again_on_its_return() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
    cluster.routers(&[NEVER]).evict("r-0").wait(600).world.sets.get_mut("r").unwrap().drain =
        Drain::parse("0");
    assert_eq!(cluster.pass().wait(200).state(), "open");
    cluster.world.sets.get_mut("r").unwrap().drain = Drain::default();
    assert_eq!(cluster.pass().wait(200).causes(), "r-0:unreachable");
}

#[test]
fn a_pod_that_has_left_counts_while_a_router_has_an_older_file_for_the_grace_at_most() {
    for (catches_up, states) in [(400, "0:open 0:closed 402:open"), (3_000, "0:open 0:closed 600:open")] {
        let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
        cluster.routers(&[0]).traffic.routers.get_mut("router-x0").unwrap().has_old_file = true;
        cluster.world.sets.get_mut("r").unwrap().ordinals = 0..4;
        assert_eq!(
            cluster.pass().wait(300).waits_because(),
            "router-x0 has another file than the published one"
        );
        cluster.wait(catches_up - 300).traffic.routers.get_mut("router-x0").unwrap().has_old_file = false;
        assert_eq!(GuardedWorld::timeline(&cluster.wait(600).states), states);
    }
}

#[test]
fn a_new_leader_evicts_nothing_until_it_has_had_three_rounds() {
    let mut cluster = zoned("", &[0, 0]);
    cluster.restart().release("2").wait(9);
    assert_eq!((evictions(&cluster).as_str(), cluster.state().as_str()), ("", "open"));
    assert_eq!(evictions(cluster.wait(1)), "10:a-1");

    let mut cluster = zoned("", &[0]);
    cluster.turn("a-0", Unready).restart().wait(9);
    assert!(cluster.decision.reports[0].surveying && cluster.decision.scrapes.receivers.len() == 5);
    assert!(!cluster.wait(1).decision.reports[0].surveying);
}

#[test]
fn quorum_counts_unreachable_members_as_down_and_says_when_it_rests_on_reconnecting_ones() {
    let mut cluster = zoned("--removal-delay=never", &[NEVER]);
    cluster.stop("a-0");
    cluster.stop("b-0");
    assert_eq!(cluster.pass().wait(BACK + 10).decision.reports[0].quorum, Some(Quorum::RestsOnReconnecting));
    assert_eq!(cluster.wait(180).decision.reports[0].quorum, Some(Quorum::Lost));
}
