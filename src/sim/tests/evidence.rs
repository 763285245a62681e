//! When a pod that has restarted is back, by what it and the routers show.

use super::script::*;
use crate::rules::health::Quorum;

const ALL_TENANTS: [&str; 3] = ["steady", "big", "rare"];

/// Each router takes that long to find a pod's new address.
fn with_lags(lags: [u64; 2], setup: Setup) -> Simulation {
    let mut sim = start(setup);
    sim.setup.reconnect = lags.map(|lag| lag..=lag);
    sim
}

fn two_rings(lags: [u64; 2], more_flags: &'static str) -> Simulation {
    let mut sim = start(Setup { more_flags, ..punctual() });
    sim.operate(GiveTenantItsOwnRing).finish().run_for(60).setup.reconnect = lags.map(|lag| lag..=lag);
    sim
}

impl Simulation {
    /// Of a-0, from when it has been replaced and is Ready.
    #[track_caller]
    fn assert_reconnects_in(&mut self, seconds: std::ops::RangeInclusive<u64>) {
        self.evict_now("a-0").run_until(|sim| !sim.causes().contains("a-0"));
        let taken = self.now.since(self.receivers[&pod("a-0")].ready_changed).as_secs() - 1;
        assert!(seconds.contains(&taken), "{taken}\n{}", self.story());
    }
}

#[test]
fn the_next_zone_goes_within_ninety_seconds_and_the_scrapes_slow_down_again() {
    let mut sim = with_lags([35, 44], punctual());
    sim.operate(Roll(Good(1))).run_for(900);
    assert_timeline(&sim.seen.evictions, "0:a-1, 50:a-0, 186:b-1, 236:b-0, 372:c-1, 422:c-0");
    assert_eq!(sim.begin_history().run_for(600).seen.scrapes, 2 * 600 / 15 + 6 * 600 / 60);
}

#[test]
fn the_wait_follows_the_slowest_router() {
    for (lag, seconds) in [(0, 70..=70), (100, 112..=120), (250, 262..=270), (500, 512..=520)] {
        with_lags([0, lag], punctual()).assert_reconnects_in(seconds);
    }
}

#[test]
fn it_never_ends_before_a_delay_that_was_given_or_min_ready_seconds() {
    for (more_flags, seconds) in
        [("--reconnect-delay=3m", 180..=180), ("--query-delay=100s", 100..=100), ("--query-delay=0", 12..=18)]
    {
        start(Setup { more_flags, ..punctual() }).assert_reconnects_in(seconds);
    }
    let mut sim = start(punctual());
    sim.api.edit_set(0, |set| set.min_ready_seconds = 120);
    sim.assert_reconnects_in(120..=120);
}

#[test]
fn without_evidence_the_timer_decides_and_the_status_says_why() {
    for (setup, blocked, why) in [
        (Setup { routers_are_visible: false, ..punctual() }, None, "no router is found"),
        (punctual(), Some("router"), "no answer from 2 routers (no connection, timed out)"),
        (punctual(), Some("router1"), "no answer from router1 (no connection, timed out)"),
        (punctual(), Some("a-"), "no answer from the pod (no connection, timed out)"),
        (Setup { senders: &[], ..punctual() }, None, "no writes pass through 2 routers"),
        (
            Setup { uses_capnproto: true, ..punctual() },
            None,
            "no counter shows the Cap'n Proto forwards of 2 routers",
        ),
    ] {
        let mut sim = start(setup);
        sim.faults.blocked_scrapes.extend(blocked);
        assert_eq!(
            sim.evict_now("a-0").run_for(RESTART + 178).waits_because(),
            format!("{why}, so the timer decides")
        );
        assert_eq!(sim.warnings().contains("NetworkPolicy"), blocked.is_some(), "{why}");
        assert_eq!(sim.run_for(3).causes(), "", "{why}");
    }
}

#[test]
fn a_router_with_another_file_proves_nothing() {
    let mut sim = start(punctual());
    sim.routers[0].counters.config_hash = Some(0);
    sim.assert_reconnects_in(180..=180);
}

#[test]
fn a_write_proves_nothing_until_its_other_copies_have_had_time_to_fail() {
    let mut sim = start(Setup { more_flags: "--query-delay=0", ..punctual() });
    sim.faults.silent_tenants = ALL_TENANTS.into();
    sim.evict_now("a-0").run_for(RESTART + 30).faults.silent_tenants.clear();
    assert_eq!(sim.run_for(5).causes(), "a-0:reconnecting");
    assert_eq!(sim.run_for(7).causes(), "");
}

#[test]
fn counters_that_start_afresh_hide_no_failure() {
    for is_shown_in_the_pod in [false, true] {
        let mut sim = with_lags([0, FOREVER], punctual());
        sim.evict_now("a-0").run_for(RESTART + 178).suffer(RouterRestarts(1));
        sim.routers[1].restarts = is_shown_in_the_pod.into();
        assert_eq!(sim.run_for(170).waits_because(), "router1 still fails to forward");
    }
}

#[test]
fn a_failure_that_a_down_pod_explains_is_not_blamed_on_another() {
    two_rings([0, 0], "--removal-delay=never").hang("x-0").assert_reconnects_in(360..=360);
}

#[test]
fn with_several_rings_only_a_router_that_failed_at_this_pod_can_vouch_for_it() {
    two_rings([0, 30], "").assert_reconnects_in(70..=70);
    two_rings([0, 0], "").evict_now("x-0").assert_reconnects_in(180..=180);

    // The ring's traffic stops while the pod is away, so no router learns that its connection is broken.
    let mut sim = two_rings([0, 0], "");
    sim.faults.silent_tenants = vec!["steady", "rare"];
    sim.evict_now("a-0").run_for(RESTART).faults.silent_tenants.clear();
    assert_eq!(
        sim.run_for(170).waits_because(),
        "the routers' writes may all be for other rings, so the timer decides"
    );
}

#[test]
fn a_template_that_takes_no_writes_stays_in_one_zone_or_on_one_pod_and_its_revert_heals() {
    let flat = |mode| Setup { mode, zones: 0, replicas: 6, ..punctual() };
    for (setup, reached) in [
        (punctual(), "a-0 a-1"),
        (flat(Mode::ReadyOnly), "a-5"),
        (flat(Mode::Dynamic), "a-5"),
        (flat(Mode::Static), "a-5"),
    ] {
        let mut sim = with_lags([30, 40], setup);
        sim.operate(Roll(Deaf)).run_for(600);
        assert_eq!((sim.unreachable().join(" ").as_str(), sim.admitted().as_str()), (reached, reached));

        // Neither a new leader, nor lost answers, nor a pause of the traffic lets it go further.
        sim.restart().run_for(100).faults.blocked_scrapes.push("");
        sim.run_for(300).faults.blocked_scrapes.clear();
        sim.faults.silent_tenants = ALL_TENANTS.into();
        assert_eq!(sim.run_for(600).unreachable().join(" "), reached);
        assert_eq!((sim.seen.evictions.len(), sim.members()), (reached.split(' ').count(), 6));
        sim.faults.silent_tenants.clear();
        assert!(sim.operate(Mend).run_for(300).is_rolled_out(), "{}", sim.story());
    }
}

#[test]
fn members_that_had_no_write_to_show_earlier_are_asked_again() {
    let mut sim = start(Setup { blocks_probes: true, ..punctual() });
    sim.in_a_storm().faults.silent_tenants = ALL_TENANTS.into();
    // As after an install: each is asked while it reconnects, and has taken nothing.
    for key in sim.api.members().iter() {
        sim.suffer(Crash(key, 1));
    }
    sim.run_for(200).faults.silent_tenants.clear();
    assert_eq!(sim.operate(Roll(Deaf)).run_for(500).causes(), "a-0:unreachable a-1:unreachable");
}

#[test]
fn a_member_whose_answers_stop_as_a_router_begins_to_fail_is_the_suspect() {
    let mut sim = start(punctual());
    sim.faults.blocked_scrapes.push("b-1");
    assert_eq!(sim.run_for(300).causes(), "");
    sim.suffer(FallsSick(pod("b-1"), Sickness::Deaf, HOUR));
    assert_eq!(sim.run_for(60).waits_because(), "it gives no answer, while its peers take writes");
}

#[test]
fn a_pod_that_routers_find_very_late_is_unreachable_only_until_then() {
    let mut sim = with_lags([400, 450], punctual());
    assert_eq!(sim.evict_now("a-0").run_for(RESTART + 195).causes(), "a-0:unreachable");
    assert_eq!(sim.run_for(230).causes(), "a-0:reconnecting");
    assert_eq!(sim.run_for(60).causes(), "");
}

#[test]
fn a_pod_that_only_gives_no_answer_is_unreachable_while_routers_fail_but_never_costs_a_second_zone() {
    let mut sim = with_lags([300, 300], punctual());
    sim.faults.blocked_scrapes.extend(["a-", "b-"]);
    // Nothing tells which of the four silent pods the router fails at.
    sim.evict_now("a-0").run_for(RESTART + 180).restart().operate(Roll(Good(1))).run_for(40);
    assert_eq!((sim.unreachable().len(), sim.admitted().as_str(), sim.evicted().as_str()), (4, "", ""));
    sim.assert_loses_nothing();
}

#[test]
fn no_member_of_a_shuffle_sharded_ring_is_idle() {
    let mut sim = with_lags([300, 300], punctual());
    sim.api.set_base(r#"[{"hashring":"main","shuffle_sharding_config":{"shard_size":3}}]"#);
    assert_eq!(sim.run_for(30).evict_now("a-0").run_for(RESTART + 290).causes(), "a-0:reconnecting");
}

#[test]
fn draining_an_unreachable_pod_frees_the_ring_and_it_is_judged_again_when_a_restart_has_not_mended_it() {
    let mut sim = start(Setup { zones: 0, replicas: 5, ..punctual() });
    sim.suffer(FallsSick(pod("a-0"), Sickness::Deaf, HOUR)).run_for(100).drain("a-0");
    assert_eq!(sim.run_for(100).budget_state(), "open");
    assert_eq!(sim.operate(Mend).suffer(Crash(pod("a-0"), 10)).run_for(300).causes(), "a-0:unreachable");
}

#[test]
fn a_pod_that_has_left_counts_while_a_router_has_an_older_file_for_the_grace_at_most() {
    for (catches_up, states) in [(400, "0:closed, 401:open"), (3_000, "0:closed, 600:open")] {
        let mut sim = start(Setup { zones: 0, replicas: 5, ..punctual() });
        sim.routers[0].next_look = sim.now + Duration::from_secs(catches_up);
        assert_eq!(
            sim.operate(Scale(4)).run_for(300).waits_because(),
            "router0 has another file than the published one"
        );
        assert_timeline(&sim.run_for(600).seen.budget_states, states);
    }
}

#[test]
fn a_new_leader_evicts_nothing_until_it_has_had_three_rounds() {
    let mut sim = start(punctual());
    assert!(sim.run_for(600).begin_history().restart().operate(Roll(Good(1))).run_for(8).report().surveying);
    assert_eq!((sim.evicted().as_str(), sim.budget_state().as_str()), ("", "open"));
    assert_timeline(&sim.run_for(10).seen.evictions, "10:a-1");
}

#[test]
fn quorum_counts_unreachable_members_as_down_and_says_when_it_rests_on_reconnecting_ones() {
    let mut sim = with_lags([FOREVER; 2], Setup { more_flags: "--removal-delay=never", ..punctual() });
    sim.in_a_storm().suffer(DeletePod(pod("a-0"))).suffer(DeletePod(pod("b-0")));
    assert_eq!(sim.run_for(RESTART + 10).report().quorum, Some(Quorum::RestsOnReconnecting));
    assert_eq!(sim.run_for(190).report().quorum, Some(Quorum::Lost));
}
