//! A receiver that stays Ready, and answers late or not at all.

use super::script::*;

fn default_workers() -> Setup {
    Setup { has_default_workers: true, ..Setup::example() }
}

#[test]
fn behind_enough_workers_a_sick_pod_is_named_and_stays_and_the_other_zones_wait() {
    for sickness in [Sickness::Late, Sickness::Stuck, Sickness::CutOff] {
        let mut sim = start(Setup::example());
        sim.suffer(FallsSick(pod("b-1"), sickness, 900)).run_for(70);
        assert_eq!(sim.unreachable(), ["b-1"], "{sickness:?}");
        sim.operate(DrainNode(0)).run_for(400).suffer(LeaderDies).run_for(400);
        assert_eq!((sim.count_in_timeline("evicts"), sim.count_in_timeline("loads a file")), (0, 0));
        sim.assert_loses_nothing();
    }
}

#[test]
fn a_pod_that_stalls_the_routers_leaves_within_a_minute_and_returns_only_after_a_restart() {
    for (sickness, mode) in [(Sickness::Late, Mode::ReadyOnly), (Sickness::Stuck, Mode::Dynamic)] {
        let mut sim = start(Setup { mode, ..default_workers() });
        let failed = sim.suffer(FallsSick(pod("b-1"), sickness, 300)).run_for(60).seen.failed_writes;
        sim.run_for(600).suffer(LeaderDies).run_for(900);
        assert_eq!((sim.routers[0].listed.len(), sim.seen.failed_writes), (5, failed), "{sickness:?}");
        sim.suffer(Crash(pod("b-1"), 10)).run_until(|sim| sim.routers[0].listed.len() == 6).assert_ends();
    }
}

#[test]
fn no_slow_pod_leaves_where_the_others_could_not_take_its_load_or_are_as_slow() {
    type Before = fn(&mut Simulation);
    let cases: [(Setup, Before); 6] = [
        (Setup { mode: Mode::Static, ..default_workers() }, |_| {}),
        (Setup { more_flags: "--removal-delay=never", ..default_workers() }, |_| {}),
        (Setup { replicas: 1, series: 3_000, ..default_workers() }, |_| {}),
        (Setup { series: 9_000, ..default_workers() }, |_| {}),
        (default_workers(), |sim| _ = sim.suffer(OomKill(pod("a-0"), 10)).run_for(120)),
        (default_workers(), |sim| _ = sim.suffer(FallsSick(pod("a-0"), Sickness::Late, 400))),
    ];
    for (setup, before) in cases {
        let mut sim = start(setup);
        before(&mut sim);
        sim.suffer(FallsSick(pod("b-0"), Sickness::Late, 400)).run_for(300);
        assert!(sim.unreachable().contains(&"b-0"), "{:?}", sim.setup);
        assert_eq!((sim.count_in_timeline("loads a file"), sim.count_in_timeline("more workers")), (0, 1));
    }

    let mut sim = start(default_workers());
    for key in sim.routers[0].listed.iter() {
        sim.suffer(FallsSick(key, Sickness::Late, 400));
    }
    sim.run_for(600);
    assert_eq!((sim.count_in_timeline("loads a file"), sim.count_in_timeline("unreachable")), (0, 0));
}

#[test]
fn only_one_pod_of_a_ring_is_out_for_being_slow_and_the_annotation_lets_it_return() {
    let mut sim = start(Setup { replicas: 3, ..default_workers() });
    sim.suffer(FallsSick(pod("b-1"), Sickness::Late, 200)).run_for(100);
    sim.suffer(FallsSick(pod("c-1"), Sickness::Late, 200)).run_for(400);
    assert_eq!((sim.routers[0].listed.len(), sim.count_in_timeline("b-1 was slow or unreachable")), (8, 1));
    sim.assert_ends();
}

#[test]
fn the_annotation_waives_a_verdict() {
    let mut sim = start(Setup::example());
    assert_eq!(sim.suffer(FallsSick(pod("b-1"), Sickness::Late, HOUR)).run_for(70).unreachable(), ["b-1"]);
    sim.receivers.get_mut(&pod("b-1")).unwrap().is_released = true;
    sim.api.changed(CacheKind::Pods);
    assert_eq!(sim.run_for(60).budget_state(), "open");
}

#[test]
fn a_slow_template_stays_in_one_zone_also_once_its_pod_has_left() {
    for setup in [Setup::example(), default_workers(), Setup { mode: Mode::Static, ..Setup::example() }] {
        let mut sim = start(setup);
        sim.operate(Roll(Good(1))).run_until(|sim| {
            sim.members_on(Good(1)) == "a-1" && sim.receivers[&pod("a-1")].phase == PodPhase::Ready
        });
        sim.suffer(FallsSick(pod("a-1"), Sickness::Late, 1_500)).operate(DrainNode(1)).run_for(1_400);
        assert_eq!(sim.count_in_timeline("evicted b-") + sim.count_in_timeline("evicts b-"), 0);
        sim.assert_ends();
    }
}

#[test]
fn sick_pods_in_two_zones_stay_and_the_status_says_how_to_replace_one() {
    let mut sim = start(Setup::example());
    sim.suffer(FallsSick(pod("a-0"), Sickness::Late, 600)).suffer(FallsSick(pod("b-0"), Sickness::Late, 600));
    sim.run_for(70).operate(Roll(Good(1))).operate(DrainNode(1)).run_for(400);
    assert_eq!((sim.count_in_timeline("evict"), sim.count_in_timeline("no sick pod may stop")), (0, 1));
    assert!(sim.controller.status.disruptions[0].advice.as_ref().unwrap().ends_with("delete pod a-0`"));
    sim.assert_loses_nothing();
}

#[test]
fn a_router_is_told_how_many_workers_its_rate_needs() {
    // Forty writes a second, three copies, and a time-out of five seconds.
    let busy = Setup { senders: &[("steady", 1); 40], ..Setup::example() };
    for (setup, advice) in [(Setup::example(), None), (default_workers(), Some(500)), (busy, Some(1_024))] {
        let mut sim = start(setup);
        // A change of the file must not change the number.
        sim.run_for(200).timeline.clear();
        sim.operate(Scale(3)).run_for(300);
        let mut warnings = sim.controller.status.warnings.iter();
        let given =
            warnings.find_map(|text| text.strip_suffix(" [few_workers]")?.rsplit('=').next()?.parse().ok());
        assert_eq!((given, sim.count_in_timeline("workers")), (advice, 0));
    }
}

#[test]
fn a_slow_pod_stays_if_the_ring_would_have_no_quorum_without_it() {
    let mut sim = start(default_workers());
    sim.api.edit_set(1, |set| set.drain_annotation = "1".into());
    sim.run_for(60).suffer(Hang(pod("a-0"), 400)).suffer(Hang(pod("a-1"), 400)).run_for(5);
    sim.suffer(FallsSick(pod("b-0"), Sickness::Late, 300)).run_for(300);
    assert_eq!((sim.unreachable(), sim.count_in_timeline("unavailable: b-0")), (vec!["b-0"], 0));
}

#[test]
fn a_pod_stays_out_for_being_slow_through_a_restart_at_which_the_pods_cannot_be_listed() {
    let mut sim = start(default_workers());
    sim.suffer(FallsSick(pod("b-1"), Sickness::Late, 100)).run_for(100);
    sim.faults.pod_reads_fail_until = sim.now + Duration::from_secs(60);
    sim.suffer(LeaderDies).run_for(300);
    assert_eq!(sim.routers[0].listed.len(), 5, "{}", sim.story());
}

#[test]
fn a_slow_pod_leaves_only_once_the_other_zones_are_back() {
    let mut sim = start(default_workers());
    sim.suffer(DeletePod(pod("a-0"))).run_for(1).suffer(FallsSick(pod("b-1"), Sickness::Late, 900));
    sim.run_until(|sim| sim.routers[0].listed.len() == 5);
    assert!(sim.receivers[&pod("a-0")].is_sound_at(sim.now));
}

#[test]
fn a_pod_that_was_sick_when_it_was_drained_joins_again_only_after_a_restart() {
    let mut sim = start(Setup::example());
    sim.suffer(FallsSick(pod("b-1"), Sickness::Stuck, FOREVER)).run_for(200).drain("b-1").run_for(200);
    assert_eq!(sim.restart().operate(Mend).run_for(600).members(), 5);
    assert_eq!(sim.evict_now("b-1").run_for(600).members(), 6);
}
