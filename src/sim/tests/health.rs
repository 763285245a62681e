//! Pods that are Ready and take no writes, bad templates, and routers that fail.

use super::script::*;
use crate::sim::{placement::TINY, routers::DUPLICATES};

fn with_routers(routers_are_visible: bool) -> Setup {
    Setup { routers_are_visible, ..Setup::example() }
}

#[test]
fn a_pod_that_goes_deaf_later_holds_the_other_zones_until_it_is_mended_or_replaced() {
    for (routers_are_visible, seconds) in [(true, 30), (false, 135)] {
        for (seed, operation) in [(1, DrainNode(0)), (2, Roll(Good(1)))] {
            let mut sim = Simulation::new(with_routers(routers_are_visible), seed);
            sim.run_for(300 + 23 * seed).suffer(FallsSick(pod("b-1"), Sickness::Deaf, 900)).run_for(seconds);
            assert_eq!(sim.unreachable(), ["b-1"]);
            sim.operate(operation).run_for(100).suffer(LeaderDies).assert_loses_nothing();
        }
    }
}

#[test]
fn a_pod_that_goes_deaf_while_another_is_down_is_found_too() {
    let mut sim = start(Setup::example());
    sim.in_a_storm()
        .suffer(Crash(pod("a-0"), 400))
        .run_for(100)
        .suffer(FallsSick(pod("b-1"), Sickness::Deaf, 400))
        .run_for(60);
    assert_eq!(sim.unreachable(), ["b-1"]);
}

#[test]
fn a_pod_that_is_cut_off_on_both_ports_while_another_restarts_is_found_before_the_next_one_stops() {
    for seconds_of_bad_requests in [0, HOUR] {
        let mut sim = start(Setup { zones: 0, replicas: 6, ..Setup::example() });
        sim.in_a_storm()
            .suffer(BadRequests(seconds_of_bad_requests))
            .run_for(300)
            .operate(DrainNode(1))
            .run_for(5);
        sim.suffer(ScrapesHang(pod("a-2"), 1_200))
            .suffer(FallsSick(pod("a-2"), Sickness::Deaf, 1_200))
            .run_for(900);
        assert_eq!((sim.unreachable(), sim.count_in_timeline("evicts a-4")), (vec!["a-2"], 0));
        sim.assert_ends();
    }
}

#[test]
fn a_pod_that_is_cut_off_on_both_ports_during_a_lasting_failure_is_found_too() {
    let mut sim = start(Setup::example());
    sim.suffer(BadRequests(HOUR)).run_for(300).suffer(ScrapesHang(pod("b-1"), 10)).run_for(100);
    assert_eq!(sim.count_in_timeline("unreachable"), 0);
    sim.suffer(ScrapesHang(pod("b-1"), 600)).suffer(FallsSick(pod("b-1"), Sickness::Deaf, 600)).run_for(60);
    assert_eq!(sim.unreachable(), ["b-1"]);
    sim.operate(DrainNode(0)).assert_loses_nothing();
}

#[test]
fn a_pod_that_goes_deaf_while_the_timer_runs_for_it_is_found_when_that_ends() {
    for seconds in [0, 15, 30, 45] {
        let setup =
            Setup { reconnect: [0..=5, 0..=5], more_flags: "--reconnect-delay=5m", ..with_routers(false) };
        let mut sim = start(setup);
        sim.run_for(300 + seconds).suffer(Crash(pod("a-0"), 10)).run_for(100);
        sim.suffer(FallsSick(pod("a-0"), Sickness::Deaf, 900)).operate(DrainNode(1)).run_for(212);
        assert_eq!(sim.unreachable(), ["a-0"], "{seconds}");
        sim.assert_loses_nothing();
    }
}

#[test]
fn a_short_pause_does_not_become_a_second_restart_in_a_zone_that_the_ring_cannot_spare() {
    let mut sim = start(Setup { replicas: 3, ..Setup::example() });
    sim.api.edit_set(0, |set| set.drain_annotation = "all".into());
    sim.run_for(600).operate(Roll(Good(1)));
    sim.run_until(|sim| sim.count_in_timeline("evicted b-2") != 0);
    sim.run_for(20).in_a_storm().suffer(FallsSick(pod("b-1"), Sickness::Deaf, 55)).run_for(55);
    assert_eq!((sim.unreachable(), sim.count_in_timeline("evicted b-1")), (vec!["b-1"], 0));
}

#[test]
fn a_short_pause_of_an_outdated_pod_does_not_become_a_restart_beside_another_zone() {
    let mut sim = start(Setup::example());
    sim.in_a_storm().suffer(Crash(pod("a-0"), 400)).run_for(100).operate(Roll(Good(1))).run_for(100);
    sim.suffer(FallsSick(pod("b-1"), Sickness::Deaf, 55)).run_for(55);
    assert_eq!((sim.unreachable(), sim.count_in_timeline("evicted b-1")), (vec!["b-1"], 0));
}

#[test]
fn a_pod_that_went_deaf_outside_the_ring_is_found_when_it_rejoins() {
    let setup = Setup { replicas: 3, more_flags: "--store-delay=1h", ..with_routers(false) };
    let mut sim = start(setup);
    sim.operate(Scale(2));
    sim.run_until(|sim| sim.routers[0].listed.len() != 9);
    sim.suffer(FallsSick(pod("a-2"), Sickness::Deaf, 1_200))
        .operate(Scale(3))
        .run_for(30)
        .operate(DrainNode(1));
    sim.assert_loses_nothing();
}

#[test]
fn a_restarted_controller_gives_routers_their_time_to_load_the_pods_that_have_just_joined() {
    for routers_are_visible in [true, false] {
        let setup = Setup { replicas: 3, file_delivery: Kubelet, ..with_routers(routers_are_visible) };
        let mut sim = start(setup);
        sim.suffer(BadRequests(HOUR)).operate(DrainOrdinal(Some(2))).run_for(900).operate(Mend);
        sim.run_until(|sim| sim.count_in_timeline("joined") != 0);
        sim.suffer(LeaderDies).run_for(600);
        assert_eq!(sim.count_in_timeline("unreachable"), 0, "{}", sim.story());
    }
}

#[test]
fn a_restarted_controller_lets_no_other_zone_stop_before_a_pod_that_has_just_joined_takes_writes() {
    let mut sim = Simulation::new(Setup { replicas: 3, file_delivery: Kubelet, ..Setup::example() }, 0);
    sim.operate(DrainOrdinal(Some(2))).run_for(900).suffer(FallsSick(pod("a-2"), Sickness::Deaf, 300));
    sim.api.edit_set(0, |set| set.drain_annotation.clear());
    sim.run_until(|sim| sim.count_in_timeline("joined") != 0);
    sim.suffer(LeaderDies).operate(DrainNode(1)).run_for(600).operate(Mend).assert_loses_nothing();
}

#[test]
fn a_pod_that_joins_is_waited_for_until_slow_routers_have_the_file() {
    for (is_deaf, restarts) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut sim = start(Setup { file_delivery: RefreshInterval, ..Setup::example() });
        sim.api.edit_set(0, |set| set.drain_annotation = "1".into());
        sim.run_until(|sim| sim.routers.iter().all(|router| router.listed.len() == 5));
        if is_deaf {
            sim.suffer(FallsSick(pod("a-1"), Sickness::Deaf, 900));
        } else {
            sim.suffer(BadRequests(900)).run_for(30);
        }
        sim.api.edit_set(0, |set| set.drain_annotation.clear());
        sim.run_for(5).operate(DrainNode(1)).run_for(195);
        if restarts {
            sim.suffer(LeaderDies);
        }
        sim.run_for(900).assert_loses_nothing();
        assert_eq!(sim.count_in_timeline("unreachable") > 0, is_deaf, "{}", sim.story());
    }
}

#[test]
fn a_rare_sender_hides_no_deaf_pod() {
    for senders in [&[("rare", 300)][..], &[("rare", 300), (TINY, 1)]] {
        for name in ["b-0", "b-1"] {
            let mut sim = start(Setup { senders, ..Setup::example() });
            sim.run_for(700).suffer(FallsSick(pod(name), Sickness::Deaf, HOUR)).run_for(630);
            assert!(
                (0..20).all(|_| sim.run_for(45).unreachable() == [name]),
                "{senders:?} {name}\n{}",
                sim.story()
            );
        }
    }
}

#[test]
fn odd_senders_and_router_restarts_raise_no_alarm() {
    for senders in [
        &[("steady", 1), ("big", 1), ("rare", 300), (DUPLICATES, 1)][..],
        &[("rare", 300), (DUPLICATES, 1)],
        &[("rare", 300), (TINY, 1)],
    ] {
        for routers_are_visible in [true, false] {
            let series = if senders.len() > 2 { 6_000 } else { 10 };
            let mut sim = start(Setup { senders, series, ..with_routers(routers_are_visible) });
            sim.faults.clock_stays_ahead = true;
            sim.run_for(600).suffer(FutureSample(5 * HOUR));
            for router in [0, 1, 0] {
                sim.suffer(RouterRestarts(router)).run_for(400);
            }
            sim.operate(Roll(Good(1))).run_for(1_500);
            let alarms = ["unreachable", "refuses", "fails to forward writes", "5xx"]
                .map(|words| sim.count_in_timeline(words));
            assert_eq!(alarms, [0; 4], "{}", sim.story());
        }
    }
}

#[test]
fn pods_that_show_the_same_address_are_each_scraped() {
    let mut sim = start(Setup::example());
    sim.faults.addresses_repeat = true;
    sim.suffer(LeaderDies).run_for(60);
    assert!(!sim.controller.status.disruptions[0].surveying);
    sim.operate(Scale(1)).assert_loses_nothing();
    assert_eq!(sim.receivers.len(), 3);
}

#[test]
fn a_lasting_failure_of_one_tenant_blames_no_pod_and_starves_nothing() {
    let mut sim = start(Setup::example());
    sim.suffer(BadRequests(5 * HOUR))
        .run_for(600)
        .operate(Roll(Good(1)))
        .operate(DrainNode(2))
        .assert_loses_nothing();
    assert_eq!(sim.count_in_timeline("unreachable"), 0);
    assert!(sim.run_for(60).controller.status.forwarding.failures.forwards_fail_at.is_some());
}

#[test]
fn a_deaf_template_stays_in_one_zone_through_a_scale_up_and_node_drains() {
    for routers_are_visible in [true, false] {
        for (seed, scales_first, series) in [(1, false, 30), (2, true, 6_000)] {
            let mut sim = Simulation::new(Setup { series, ..with_routers(routers_are_visible) }, seed);
            sim.operate(Pause(scales_first)).operate(Roll(Deaf)).run_for(400).operate(Scale(3)).run_for(600);
            sim.operate(Pause(false))
                .operate(DrainNode(0))
                .operate(DrainNode(1))
                .run_for(300)
                .suffer(LeaderDies)
                .run_for(900);
            assert_eq!(sim.members_on(Deaf), "a-0, a-1, a-2", "{}", sim.story());
            sim.operate(Mend).assert_loses_nothing();
        }
    }
}

#[test]
fn a_drain_does_not_spread_a_template_whose_first_pod_has_left_the_ring() {
    let mut sim = start(Setup::example());
    sim.operate(Roll(NeverReady)).run_for(1_200).operate(DrainNode(1)).run_for(600);
    assert_eq!(sim.receivers.values().filter(|pod| pod.spec.template == NeverReady).count(), 1);
    sim.operate(Mend).assert_loses_nothing();
}

#[test]
fn a_drain_ends_although_its_first_pod_cannot_start_on_the_new_template_until_then() {
    let mut sim = start(Setup::example());
    sim.faults.volumes_are_local = true;
    sim.suffer(Hang(pod("b-0"), HOUR)).run_for(900).suffer(Crash(pod("a-0"), 60)).run_for(5);
    sim.operate(Pause(true)).operate(Roll(Good(1))).operate(DrainNode(1)).run_for(1_800);
    assert_eq!(sim.count_in_timeline("the node drain evicts b-"), 2, "{}", sim.story());
    sim.operate(Mend).assert_ends();
}

#[test]
fn a_template_that_moves_the_data_replaces_no_pod_until_it_is_accepted_or_reverted() {
    for end in [AcceptStorage, Mend] {
        let mut sim = start(Setup::example());
        sim.operate(Roll(MovesData)).run_for(5).operate(DrainNode(1)).operate(Scale(3));
        sim.suffer(Crash(pod("a-0"), 300)).run_for(600).suffer(LeaderDies).run_for(900);
        assert_eq!((sim.members_on(MovesData).as_str(), sim.count_in_timeline("evict")), ("", 0));
        assert!(sim.controller.status.disruptions[0].rollout_held);
        sim.operate(end).assert_loses_nothing();
    }
}

#[test]
fn a_sample_from_the_future_lets_no_rollout_take_writes_from_its_tenant() {
    for routers_are_visible in [true, false] {
        let mut sim = start(with_routers(routers_are_visible));
        sim.suffer(FutureSample(1_800)).operate(Roll(Good(1))).run_for(600).suffer(LeaderDies).run_for(300);
        assert_eq!(sim.with_cause(DisruptionCause::RefusesTenant), ["a-0", "a-1"]);
        sim.assert_loses_nothing();
    }
}

#[test]
fn a_container_that_restarts_in_place_stays_in_the_ring_and_a_pod_that_hangs_leaves() {
    for (fault, members) in
        [(Crash(pod("a-0"), 400), 6), (Hang(pod("a-0"), 400), 5), (Crash(pod("a-0"), 900), 5)]
    {
        let mut sim = start(Setup::example());
        sim.suffer(fault);
        assert_eq!(
            (0..12).map(|_| sim.run_for(60).routers[0].listed.len()).min(),
            Some(members),
            "{fault:?}"
        );
    }
}

#[test]
fn failed_writes_keep_the_time_at_which_they_began_through_new_routers_and_leaders() {
    for (operation, remedy) in
        [(RollRouters { is_bad: true }, RollRouters { is_bad: false }), (DropTenant, Mend)]
    {
        let mut sim = start(Setup::example());
        let failing_since = |sim: &mut Simulation| {
            let report = &sim.controller.status.forwarding.failures;
            report.writes_fail_at.as_ref().and(report.writes_fail_since)
        };
        let began = sim.run_for(100).now;
        // A pod that is late keeps the ring from being whole.
        sim.in_a_storm().suffer(FallsSick(pod("a-0"), Sickness::Late, HOUR)).operate(operation).run_for(2);
        sim.run_until(|sim| !sim.controller.status.forwarding.failures.observing);
        let since = failing_since(&mut sim).unwrap();
        assert!(since.since(began).as_secs() < 15);
        sim.run_for(600).suffer(LeaderDies).suffer(RouterRestarts(0)).suffer(RouterRestarts(1)).run_for(100);
        assert_eq!(failing_since(&mut sim), Some(since));
        sim.operate(remedy).run_for(180);
        assert_eq!(sim.controller.status.forwarding.failures.writes_fail_since, None);
    }
}
