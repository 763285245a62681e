//! Rings whose pods die of their series, and tenants near their series limit.

use super::{
    script::*,
    sizing::{sized, slow_ticks},
};
use crate::rules::Reason;

/// A pod holds half as much again as its target.
fn mortal() -> Setup {
    Setup { most_series: 6_000, ..slow_ticks() }
}

impl Simulation {
    fn outlook(&self) -> &str {
        self.controller.status.load[0].size.as_ref().unwrap().outlook.as_deref().unwrap_or_default()
    }

    fn kill(&mut self, pods: &str) -> &mut Self {
        pods.split(' ').for_each(|name| _ = self.suffer(OomKill(pod(name), FOREVER)));
        self
    }
}

#[test]
fn a_ring_whose_pods_keep_dying_grows_to_its_load_and_loses_no_member() {
    for mode in [Mode::ReadyOnly, Mode::Dynamic] {
        let mut sim = sized(Setup { mode, ..mortal() });
        sim.in_a_storm().series = 22_000;
        sim.run_for(420).suffer(LeaderDies).run_for(HOUR).assert_ends();
        assert_eq!((sim.size(), sim.count_in_timeline("left, unavailable")), (6, 0), "{}", sim.story());
        assert!(sim.count_in_timeline("OomKill") >= 6);
    }
}

#[test]
fn a_rollout_that_cannot_go_on_keeps_no_pod_out_of_a_ring_that_dies_of_memory() {
    let mut sim = sized(Setup { replicas: 3, copies: 2, series: 20_000, ..mortal() });
    sim.in_a_storm().operate(MistypeLabel(0)).run_for(1_500).operate(Roll(Good(1))).run_for(1_200);
    assert!(sim.count_in_timeline("OomKill") >= 6 && sim.members() == 6, "{}", sim.story());
    sim.operate(Mend).run_for(HOUR).assert_ends();
}

#[test]
fn a_drained_pod_is_no_room_for_series() {
    let mut sim = sized(Setup { series: 7_000, more_flags: "--shrink-after=10m", ..slow_ticks() });
    sim.operate(DrainOrdinal(Some(0))).run_for(2 * HOUR);
    assert_eq!((sim.sizes_so_far(), sim.members()), (vec![3], 6));
}

#[test]
fn pods_that_never_get_past_their_replay_are_read_by_a_new_leader() {
    let mut sim = sized(slow_ticks());
    sim.in_a_storm().series = 11_000;
    sim.run_for(10).kill("a-0 a-1 b-0 b-1 c-0 c-1").restart().run_for(900);
    assert_eq!((sim.sizes_so_far(), sim.members()), (vec![3], 9));
}

#[test]
fn a_killed_pod_stays_without_quorum_only_while_another_dies_too_or_the_ring_is_over_its_target() {
    for (series, killed, has_guard, stays) in [
        (6_000, "a-0", true, false),
        (6_000, "a-0 c-0", true, true),
        (6_000, "a-0 c-0", false, true),
        (9_000, "a-0", true, true),
    ] {
        let mut sim = start(Setup { series, has_guard, scales_by_annotation: false, ..slow_ticks() });
        sim.in_a_storm().kill(killed).hang("b-0").run_for(600).restart().run_for(600);
        let reason = sim.membership_of(pod("a-0")).unwrap().reason;
        assert_eq!(reason, if stays { Reason::OutOfMemory } else { Reason::Out }, "{series} {killed}");
        assert!(!sim.run_for(1_800).api.members().contains(pod("a-0")), "one that is killed no more leaves");
    }
}

#[test]
fn a_new_template_reaches_a_ring_that_is_all_down_in_two_replays() {
    for replicas in [1, 2] {
        let mut sim = start(Setup { replicas, start: 300..=300, ..slow_ticks() });
        sim.in_a_storm();
        sim.api.members().iter().for_each(|key| _ = sim.suffer(OomKill(key, FOREVER)));
        sim.run_for(60).begin_history().operate(Roll(Good(1))).run_until(Simulation::is_rolled_out);
        assert!((600..720).contains(&sim.second()), "{}", sim.story());
        assert_eq!(sim.seen.ring_changes, 0);
    }
}

#[test]
fn a_bad_template_gets_only_one_pod_of_a_ring_that_is_all_down() {
    let mut sim = start(slow_ticks());
    sim.in_a_storm().kill("a-0 a-1 b-0 b-1 c-0 c-1").run_for(60).operate(Roll(NeverReady)).run_for(1_200);
    assert_eq!(sim.evicted(), "a-1");
}

/// The routers count 27,000 of the tenant's series, and the ring of 3 pods in each zone needs 4.
fn near_the_limit(setup: Setup, limit: u64) -> Simulation {
    let mut sim = sized(Setup { replicas: 3, series: 1_000, ..setup });
    (sim.series_of_big, sim.series_limit) = (9_000, limit);
    sim.run_for(120).series = 5_000;
    sim
}

#[test]
fn growth_waits_for_a_higher_series_limit_and_the_one_that_it_names_is_enough() {
    for receivers_route in [false, true] {
        let mut sim = near_the_limit(Setup { receivers_route, ..slow_ticks() }, 30_000);
        sim.run_for(1_200).assert_warns(r#"because tenant "big" would reach its head_series_limit of 30000"#);
        assert!(sim.outlook().ends_with("raise that limit to 35000"), "{}", sim.outlook());
        assert_eq!(sim.size(), 3);
        sim.series_limit = 35_000;
        sim.run_for(600).assert_loses_nothing();
        assert_eq!((sim.size(), sim.seen.refused_writes), (4, 0));
    }
}

#[test]
fn a_ring_takes_the_largest_step_that_the_limit_allows() {
    let mut sim = near_the_limit(slow_ticks(), 36_000);
    sim.series = 14_000;
    sim.run_for(1_800);
    assert_eq!((sim.sizes_so_far(), sim.seen.refused_writes), (vec![4], 0));
}

#[test]
fn that_hold_lapses_once_the_tenant_is_refused_or_a_member_dies_of_memory() {
    let mut sim = near_the_limit(slow_ticks(), 30_000);
    sim.run_for(600).suffer(OomKill(pod("a-0"), 30)).run_for(30);
    assert_eq!(sim.size(), 4);

    let mut sim = near_the_limit(slow_ticks(), 30_000);
    sim.run_for(600).series_limit = 20_000;
    assert_eq!(sim.run_for(60).size(), 4);
}

#[test]
fn a_ring_does_not_shrink_past_a_series_limit() {
    let mut sim = sized(Setup { replicas: 3, series: 0, more_flags: "--shrink-after=10m", ..slow_ticks() });
    (sim.series_of_big, sim.series_limit) = (5_000, 18_000);
    assert!(
        sim.run_for(1_800).outlook().starts_with(r#"would go to 2, but tenant "big""#),
        "{}",
        sim.outlook()
    );
    sim.series_limit = 22_000;
    sim.run_for(60).assert_loses_nothing();
    assert_eq!((sim.size(), sim.seen.refused_writes), (2, 0));
}

#[test]
fn a_refused_tenant_keeps_its_beginning_under_a_new_leader_and_is_forgotten_after_its_end() {
    let refused = |sim: &Simulation| {
        sim.controller.status.forwarding.refused_tenants.first().map(|tenant| tenant.since)
    };
    let mut sim = start(slow_ticks());
    (sim.series_of_big, sim.series_limit) = (1_000, 2_000);
    let since = refused(sim.run_for(60));
    assert!(since.is_some());
    assert_eq!(refused(sim.run_for(600).suffer(LeaderDies).run_for(120)), since);
    sim.series_limit = 4_000;
    assert_eq!(refused(sim.run_for(120)), None);
    sim.series_limit = 2_000;
    assert!(refused(sim.run_for(60)) > since);
}
