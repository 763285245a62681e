//! Operations that overlap, and routers that are late with the file.

use super::script::*;

#[test]
fn a_scale_down_that_starts_during_a_node_drain_spares_the_other_zones() {
    for operation in [Scale(2), DrainOrdinal(Some(2))] {
        let mut sim = start(Setup { replicas: 3, ..Setup::example() });
        sim.operate(DrainNode(1)).run_for(40).operate(operation).assert_ends();
    }
}

#[test]
fn an_evicted_pod_is_awaited_although_it_leaves_the_ring_by_a_slip_in_its_label() {
    let mut sim = start(Setup::example());
    sim.operate(MistypeLabel(0)).run_for(5).operate(DrainNode(0)).run_for(1).operate(DrainNode(1));
    sim.run_until(|sim| sim.count_in_timeline("evicts b-") > 0);
    assert!(
        sim.receivers
            .values()
            .take(2)
            .all(|pod| pod.phase == PodPhase::Ready && pod.found_by_querier <= sim.now),
        "{}",
        sim.story()
    );
    sim.operate(Mend).assert_loses_nothing();
}

#[test]
fn an_evicted_pod_is_awaited_although_it_is_drained_or_loses_its_stateful_set_meanwhile() {
    for operation in [DrainOrdinal(Some(1)), RecreateSet(0, 100)] {
        let setup = Setup { zones: 0, replicas: 6, mode: Mode::Dynamic, ..Setup::example() };
        let mut sim = start(setup);
        sim.operate(DrainNode(1)).operate(DrainNode(2)).run_for(3).operate(operation).run_for(900);
        sim.operate(Mend).assert_loses_nothing();
    }
}

#[test]
fn no_router_cuts_two_copies_of_a_write() {
    for routers_are_visible in [true, false] {
        let setup = Setup { file_delivery: Kubelet, routers_are_visible, ..Setup::example() };
        start(Setup { zones: 0, replicas: 5, ..setup.clone() }).operate(Scale(3)).assert_ends();
        start(setup).operate(Scale(1)).assert_ends();
    }
}

#[test]
fn an_old_scrape_without_writes_does_not_let_a_serving_pod_go_past_a_closed_budget() {
    // One router is slow to find a-1, and its scrapes hang from just before the other finds it.
    let mut sim = start(Setup { pre_stop: 0, ..Setup::example() });
    sim.in_a_storm().suffer(DeletePod(pod("a-1")));
    sim.run_until(|sim| sim.receivers.get(&pod("a-1")).is_some_and(Receiver::is_ready));
    sim.receivers.get_mut(&pod("a-1")).unwrap().found_by_routers =
        [45, 45].map(|seconds| sim.now + Duration::from_secs(seconds));
    sim.run_for(40)
        .suffer(ScrapesHang(pod("a-1"), 900))
        .suffer(Crash(pod("b-0"), 400))
        .suffer(Crash(pod("b-1"), 400))
        .run_for(1);
    sim.api.edit_set(1, |set| set.updates.request = Some(RolloutRequest::Paused));
    sim.api.edit_set(0, |set| set.pod.template = Good(1));
    assert_eq!(sim.run_for(390).evicted(), "");
    sim.operate(Mend).assert_ends();
}

#[test]
fn a_new_leader_finds_an_unreachable_pod_among_sixty_that_are_slow_to_scrape() {
    let mut sim = start(Setup { replicas: 20, ..Setup::example() });
    sim.suffer(SlowScrapes { millis: 4_500 });
    sim.api.edit_set(2, |set| set.pod.template = Deaf);
    sim.run_for(900).operate(Pause(true)).operate(DrainNode(0)).suffer(LeaderDies).run_for(600);
    assert_eq!(sim.count_in_timeline("the node drain evicts"), 0);
}

#[test]
fn a_flapping_pod_changes_the_ring_no_more_often_than_the_manual_says() {
    start(Setup::example()).flap(pod("a-1"), 2 * HOUR).assert_ends();
}

#[test]
fn undoing_a_scale_down_keeps_no_terminating_pod_in_the_ring() {
    let mut sim = start(Setup { replicas: 3, scales_by_annotation: false, ..Setup::example() });
    sim.in_a_storm().operate(Scale(1)).run_for(1).operate(Scale(3)).assert_ends();
    assert_eq!(sim.seen.failed_writes, 0);
}

#[test]
fn followers_do_not_take_a_leader_past_the_limit_of_candidates() {
    start(Setup::example()).operate(MistypeReplicas("4000")).run_for(60).operate(Mend).assert_ends();
}

#[test]
fn routers_get_their_time_to_load_a_removal_after_an_outage_of_the_api_server() {
    for seed in 0..3 {
        let setup =
            Setup { routers_are_visible: false, file_delivery: Kubelet, pre_stop: 0, ..Setup::example() };
        let mut sim = Simulation::new(setup, seed);
        sim.operate(DrainOrdinal(Some(1))).run_for(11).suffer(ApiFails(200)).run_for(210);
        sim.operate(DrainNode(1)).assert_ends();
    }
}

#[test]
fn no_serving_pod_leaves_on_the_word_of_a_stalled_watch() {
    let mut sim = start(Setup::example());
    sim.suffer(WatchStalls(CacheKind::Pods, 30)).suffer(Crash(pod("b-0"), 100)).run_for(5);
    sim.operate(DrainOrdinal(Some(1))).run_for(900).operate(Mend).assert_ends();
}

#[test]
fn a_ring_that_retires_keeps_its_members_until_slow_routers_have_stopped_using_it() {
    for restarts in [false, true] {
        let mut sim = start(Setup { file_delivery: RefreshInterval, ..Setup::example() });
        sim.operate(GiveTenantItsOwnRing);
        sim.run_until(|sim| sim.routers.iter().all(|router| router.listed.len() == 9));
        sim.operate(RetireOwnRing);
        if restarts {
            sim.run_for(10).suffer(LeaderDies);
        }
        sim.assert_ends();
    }
}

#[test]
fn a_restarted_controller_knows_that_routers_may_list_a_pod_that_is_gone() {
    for routers_are_visible in [true, false] {
        let mut sim = Simulation::new(
            Setup {
                zones: 0,
                replicas: 5,
                scales_by_annotation: false,
                pre_stop: 0,
                file_delivery: Kubelet,
                routers_are_visible,
                ..Setup::example()
            },
            1,
        );
        sim.routers.iter_mut().for_each(|router| router.next_look = sim.now + Duration::from_secs(90));
        sim.operate(Scale(4));
        sim.run_until(|sim| sim.receivers.len() <= 4);
        sim.suffer(LeaderDies).operate(DrainNode(2)).assert_ends();
    }
}
