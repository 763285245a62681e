//! Rings that choose their own size. Each pod's target is 4,000 series, so a zone needs one pod for each 4,000.

use super::script::*;
use crate::sim::state::ProcessCounters;

const DAY: u64 = 24 * HOUR;

pub fn sized(setup: Setup) -> Simulation {
    let mut sim = start(setup);
    sim.operate(SetRange("2-6")).run_for(60);
    sim
}

impl Simulation {
    pub fn size(&self) -> u32 {
        self.api.sets[0].as_ref().unwrap().replicas
    }

    pub fn sizes_so_far(&self) -> Vec<u32> {
        let changes = self.timeline.iter().filter_map(|line| line.split_once(": scaled StatefulSet a from"));
        changes.map(|(_, rest)| rest.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    }

    #[track_caller]
    fn run_with_a_true_estimate(&mut self, seconds: u64) -> &mut Self {
        for _ in 0..seconds / 10 {
            let mut loads = self.run_for(10).controller.status.load.iter();
            let estimate = loads.find(|load| load.ring == "main").and_then(|load| load.series);
            let is_close = estimate.is_none_or(|estimate| estimate.abs_diff(self.series) < self.series / 10);
            assert!(is_close, "{estimate:?}\n{}", self.timeline.join("\n"));
        }
        self
    }
}

#[test]
fn a_ring_grows_in_two_steps_when_its_series_triple_and_shrinks_back_through_new_leaders() {
    let mut sim =
        sized(Setup { more_flags: "--shrink-after=20m", tick: Duration::from_secs(3), ..Setup::example() });
    sim.series *= 3;
    sim.run_until(|sim| sim.size() > 2);
    sim.suffer(LeaderDies).run_for(HOUR);
    assert_eq!(sim.sizes_so_far(), [4, 5]);
    sim.series /= 3;
    sim.run_for(2 * HOUR).run_until(|sim| sim.routers[0].listed.len() < 15);
    sim.suffer(LeaderDies).run_for(3 * HOUR);
    assert_eq!((sim.sizes_so_far(), sim.seen.failed_writes), (vec![4, 5, 4, 3, 2], 0));
    sim.assert_ends();
}

#[test]
fn pods_that_retire_rejoin_when_the_load_returns() {
    let mut sim = Simulation::new(
        Setup { replicas: 3, more_flags: "--shrink-after=10m --store-delay=1h", ..Setup::example() },
        1,
    );
    sim.operate(SetRange("2-6"));
    sim.run_until(|sim| sim.routers[0].listed.len() <= 6);
    sim.series = 11_000;
    sim.run_for(1_500).assert_ends();
    assert_eq!((sim.sizes_so_far(), sim.routers[0].listed.len()), (vec![], 9));
}

#[test]
fn no_operation_changes_the_size_or_the_estimate_under_steady_load() {
    let mut sim = sized(Setup::example());
    sim.series = 7_500;
    sim.run_for(120).operate(Roll(Good(1))).run_with_a_true_estimate(1_200);
    sim.operate(DrainNode(1)).run_with_a_true_estimate(600);
    sim.suffer(Hang(pod("c-0"), 900)).run_with_a_true_estimate(1_500);
    sim.api.edit_set(0, |set| set.replicas = 4);
    sim.run_with_a_true_estimate(1_500);
    assert_eq!((sim.sizes_so_far(), sim.size()), (vec![2], 2));
    for range in ["4-6", "3-3"] {
        sim.operate(SetRange(range))
            .run_with_a_true_estimate(200)
            .suffer(LeaderDies)
            .run_with_a_true_estimate(2_400);
    }
    assert_eq!(sim.sizes_so_far(), [2, 4, 3]);
}

#[test]
fn at_the_maximum_a_warning_names_the_largest_tenant() {
    let mut sim = sized(Setup::example());
    sim.series = 30_000;
    sim.run_for(1_800);
    assert_eq!(sim.sizes_so_far(), [4, 6]);
    assert!(
        sim.controller.status.warnings[0].ends_with(r#"limit the largest tenants: ["steady"] [at_maximum]"#)
    );
}

fn four_in_each_zone() -> Simulation {
    sized(Setup { replicas: 4, series: 14_000, more_flags: "--shrink-after=10m", ..slow_ticks() })
}

pub fn slow_ticks() -> Setup {
    Setup { tick: Duration::from_secs(3), scrape_period: Duration::from_secs(3), ..Setup::example() }
}

#[test]
fn no_empty_or_unreadable_head_shrinks_a_ring() {
    let mut sim = four_in_each_zone();
    sim.edit_pod("a-1", |pod| {
        pod.counters = ProcessCounters::default();
        pod.found_by_routers[0] = pod.created + Duration::from_hours(9);
    });
    assert_eq!(sim.in_a_storm().restart().run_for(HOUR).api.chosen_replicas(), Some(4));

    let mut sim = four_in_each_zone();
    sim.faults.unreadable_heads = sim.api.members();
    assert_eq!(sim.restart().run_for(HOUR).api.chosen_replicas(), Some(4));
}

#[test]
fn the_size_outlives_the_stateful_set_that_has_the_range() {
    for zones in [3, 0] {
        let series = if zones > 0 { 18_000 } else { 6_000 };
        let mut sim = start(Setup { zones, replicas: 5, series, ..slow_ticks() });
        sim.operate(SetRange("3-6")).run_for(60).in_a_storm();
        let mut manifest = sim.api.sets[0].take().unwrap();
        sim.api.changed(CacheKind::StatefulSets);
        for ordinal in 0..5 {
            sim.suffer(DeletePod(PodKey { set: 0, ordinal }));
        }
        sim.run_for(900).restart().run_for(60);
        manifest.replicas = 1;
        sim.api.sets[0] = Some(manifest);
        sim.api.edit_set(0, |_| {});
        sim.run_for(900).assert_ends();
        assert_eq!((sim.members(), sim.count_in_timeline("is retiring")), (5 * zones.max(1), 0));
    }
}

#[test]
fn a_number_ends_the_chosen_size() {
    let mut sim = sized(slow_ticks());
    sim.operate(Scale(4)).finish().operate(SetRange("2-6")).run_for(600);
    assert_eq!((sim.api.chosen_replicas(), sim.members()), (Some(4), 12));
}

#[test]
fn a_tenant_that_has_moved_to_another_ring_does_not_grow_this_one() {
    let mut sim = sized(slow_ticks());
    sim.series_of_big = 5_000;
    sim.run_for(70).operate(GiveTenantItsOwnRing).run_for(1_800);
    assert_eq!((sim.sizes_so_far(), sim.warnings().as_str()), (vec![], ""));
    sim.run_with_a_true_estimate(60);
}

#[test]
fn new_pods_that_stay_silent_end_the_growth_and_raise_a_warning() {
    let mut sim = sized(slow_ticks());
    sim.faults.blocked_scrapes = vec!["a-2", "b-2", "c-2"];
    sim.series = 11_000;
    sim.run_for(900).run_with_a_true_estimate(1_800).restart().run_for(1_200);
    assert_eq!(sim.sizes_so_far(), [3]);
    sim.assert_warns("does not grow, because a-2 has not shown its series lately");
}

#[test]
fn the_series_that_have_moved_raise_no_warning_under_any_leader() {
    let mut sim = sized(slow_ticks());
    sim.series = 15_000;
    sim.run_for(1_800).restart().run_for(4 * HOUR);
    assert_eq!((sim.sizes_so_far(), sim.count_in_timeline("does not grow")), (vec![4], 0));
}

#[test]
fn a_new_pod_that_finds_no_node_holds_only_further_growth() {
    let mut sim = sized(Setup { more_flags: "--shrink-after=10m", ..slow_ticks() });
    sim.faults.unschedulable.insert(pod("a-2"));
    sim.series = 11_000;
    sim.run_until(|sim| sim.members() == 8).series = 15_000;
    sim.run_for(1_200).assert_warns("does not grow, because a-2 has not joined the ring yet");

    sim.operate(Roll(Good(1))).run_for(60).restart().operate(DrainNode(1)).run_for(1_800);
    assert!(sim.receivers.values().all(|pod| pod.spec.template == Good(1)), "{}", sim.story());
    assert_eq!((sim.node_drains.len(), sim.size()), (0, 3));

    sim.series = 6_000;
    sim.restart().run_for(5 * HOUR).assert_loses_nothing();
    assert_eq!(sim.sizes_so_far(), [3, 2]);
}

#[test]
fn a_new_pod_that_finds_no_node_on_a_template_of_its_own_holds_the_rollout() {
    let mut sim = start(slow_ticks());
    sim.faults.unschedulable = ["a-2", "b-2", "c-2"].map(pod).into_iter().collect();
    sim.operate(Pause(true)).operate(Roll(Good(1))).operate(Scale(3)).run_for(60);
    sim.operate(Pause(false)).run_for(1_800);
    assert_eq!((sim.evicted().as_str(), sim.report().rollout_held), ("", true));
}

#[test]
fn over_a_week_the_size_changes_only_when_the_load_calls_for_it() {
    let setup = Setup { tick: Duration::from_secs(20), routers_are_visible: false, ..Setup::example() };
    let mut sim = sized(setup);
    let mut sizes_by_day = Vec::new();
    for day in 0..7 {
        for time in (0..DAY).step_by(600) {
            let is_working_hours = (8 * HOUR..16 * HOUR).contains(&time);
            // Series that come and go pile up in a head, until it is cut every two hours.
            let churn = time % (2 * HOUR) / 20;
            sim.series = match day {
                // Around the very number that two pods in each zone can hold.
                0 | 1 => 7_800 + churn + sim.rng.u64(..100),
                2 | 3 if is_working_hours => 14_000 + churn,
                2 | 3 => 9_000 + churn,
                4 => 9_000 + time / 10,
                _ => 3_000 + churn,
            };
            sim.run_for(600);
        }
        sizes_by_day.push(sim.sizes_so_far());
        sim.timeline.clear();
    }
    assert_eq!(sizes_by_day, [&[3][..], &[], &[4], &[3, 4], &[3, 4, 5], &[4, 3, 2], &[]]);
    assert_eq!(sim.seen.failed_writes, 0);
}
