//! Set-ups that differ from the example in how writes reach a receiver.

use super::script::*;

fn routing_receivers() -> Setup {
    Setup { receivers_route: true, ..Setup::example() }
}

#[test]
fn a_receiver_that_only_writes_to_itself_is_not_evicted_beside_another_zone() {
    let mut sim = start(routing_receivers());
    let connected_to = sim.connected_to.unwrap();
    let other = PodKey { set: (connected_to.set + 1) % 3, ordinal: 0 };
    sim.suffer(BadRequests(900)).run_for(200).suffer(Crash(other, 400)).run_for(10);
    sim.operate(DrainNode(connected_to.set as u32)).run_for(300);
    assert_eq!(sim.count_in_timeline("unreachable"), 0, "{}", sim.story());
    sim.assert_loses_nothing();
}

#[test]
fn a_pod_that_has_taken_writes_is_not_evicted_beside_another_zone_however_long_it_is_quiet() {
    let mut sim = start(Setup::example());
    sim.in_a_storm().suffer(Crash(pod("a-0"), 500)).run_for(10).operate(DrainNode(1));
    sim.suffer(FallsSick(pod("b-1"), Sickness::Deaf, 300)).run_for(290);
    assert_eq!((sim.unreachable(), sim.count_in_timeline("evicts b-1")), (vec!["b-1"], 0));
    sim.assert_ends();
}

#[test]
fn every_layout_rolls_and_drains_without_a_verdict_and_keeps_an_unreachable_template_in_one_zone() {
    let capnproto = Setup { uses_capnproto: true, ..Setup::example() };
    for layout in [routing_receivers(), capnproto, Setup { mode: Mode::Static, ..Setup::example() }] {
        for blocks_probes in [false, true] {
            let mut sim = start(Setup { blocks_probes, ..layout.clone() });
            sim.operate(Roll(Good(1))).operate(DrainNode(2)).assert_loses_nothing();
            assert_eq!(sim.count_in_timeline("unreachable"), 0, "{}", sim.story());
            sim.operate(Roll(Deaf)).run_for(1_200);
            let on_it: Vec<_> = sim.receivers.iter().filter(|(_, pod)| pod.spec.template == Deaf).collect();
            assert!(on_it.iter().all(|(key, _)| key.set == 0), "{}", sim.story());
            assert_eq!(sim.unreachable().len(), on_it.len());
            sim.operate(Mend).assert_loses_nothing();
        }
    }
}

#[test]
fn in_static_mode_no_pod_of_a_template_that_crashes_joins() {
    let mut sim = start(Setup { mode: Mode::Static, ..Setup::example() });
    sim.operate(Pause(true)).operate(Roll(NeverReady)).operate(Scale(3)).run_for(900);
    assert_eq!((sim.members_on(NeverReady).as_str(), sim.seen.failed_writes), ("", 0));
    // In static mode new pods do not wait for queriers.
    sim.in_a_storm().operate(Mend).assert_ends();
}

#[test]
fn a_pod_that_is_down_in_one_ring_hides_no_cut_off_pod_in_another() {
    for blocks_probes in [false, true] {
        let setup = Setup { blocks_probes, more_flags: "--removal-delay=never", ..Setup::example() };
        let mut sim = start(setup);
        sim.operate(GiveTenantItsOwnRing).run_for(600).suffer(Crash(pod("x-0"), 900)).run_for(100);
        sim.suffer(ScrapesHang(pod("b-1"), 600)).suffer(FallsSick(pod("b-1"), Sickness::CutOff, 600));
        assert_eq!(sim.run_for(40).unreachable(), ["b-1"]);
        sim.operate(DrainNode(2)).assert_loses_nothing();
    }
}

#[test]
fn no_rollout_goes_on_while_no_router_is_ready() {
    let mut sim = start(Setup::example());
    sim.faults.routers_are_unready = true;
    sim.api.changed(CacheKind::Pods);
    sim.run_for(5).operate(Roll(Good(1))).run_for(HOUR);
    assert_eq!(sim.count_in_timeline("evicted"), 0);
    assert!(sim.controller.status.disruptions[0].quorum.is_some());
    sim.faults.routers_are_unready = false;
    sim.api.changed(CacheKind::Pods);
    sim.assert_loses_nothing();
}

#[test]
fn a_probe_that_is_blocked_for_all_members_is_named_and_blames_none() {
    let mut sim = start(Setup { blocks_probes: true, ..Setup::example() });
    assert!(sim.run_for(600).controller.status.warnings.concat().contains("[probe_blocked]"));
    assert_eq!(sim.unfinished(), []);
}

#[test]
fn a_pod_that_only_one_router_reaches_holds_the_other_zones_until_both_do() {
    let mut sim = start(Setup::example());
    sim.suffer(Crash(pod("a-0"), 10)).run_for(20).operate(DrainNode(1));
    sim.receivers.get_mut(&pod("a-0")).unwrap().found_by_routers[1] = sim.now + Duration::from_secs(900);
    assert_eq!(sim.run_for(800).unreachable(), ["a-0"]);
    sim.assert_loses_nothing();
}

#[test]
fn routers_that_cannot_be_seen_get_the_time_that_thanos_takes_by_default_to_load_a_file() {
    let setup = Setup { routers_are_visible: false, file_delivery: RefreshInterval, ..Setup::example() };
    for seed in 0..3 {
        Simulation::new(setup.clone(), seed).operate(Scale(1)).assert_loses_nothing();
    }
}

#[test]
fn a_receiver_that_fails_only_the_writes_that_it_routes_to_itself_is_found() {
    let mut sim = start(routing_receivers());
    let connected_to = sim.connected_to.unwrap();
    sim.suffer(FallsSick(connected_to, Sickness::Deaf, 900)).run_for(135);
    assert_eq!(sim.unreachable(), [connected_to.to_string()]);
}

#[test]
fn every_router_is_asked_although_there_are_more_slow_ones_than_calls_at_once() {
    let setup = Setup {
        receivers_route: true,
        replicas: 7,
        scrape_period: Duration::from_secs(5),
        ..Setup::example()
    };
    assert!(!start(setup).restart().run_for(120).report().surveying);
}
