//! Random histories, the drills, and the proof that each check can fail.

mod health;
mod layouts;
mod restarts;
mod sizing;
mod slow;

use std::sync::Mutex;

use fastrand::Rng;

use self::{Fault::*, Operation::*};
use super::{
    api_server::PodTemplate::*,
    checks::{Check, Check::*},
    faults::Fault,
    operator::Operation,
    pods::PodKey,
    receiver::{PodPhase, Sickness},
    setup::{FileDelivery::*, Setup},
    *,
};
use crate::k8s::CacheKind;

const HOUR: u64 = 3_600;
const LINES_SHOWN: usize = 45;

impl Simulation {
    /// Runs until nothing is left to do, or for three hours.
    fn finish(&mut self) -> &mut Self {
        for _ in 0..3 * 60 {
            self.release_slow_pods();
            if self.run_for(60).unfinished().is_none() {
                break;
            }
        }
        self.check_operations_end(true);
        self
    }

    /// Fails at a violation, or if that takes an hour.
    #[track_caller]
    fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) -> &mut Self {
        for _ in 0..HOUR {
            assert_eq!(self.run_for(1).story(LINES_SHOWN), None);
            if is_done(self) {
                return self;
            }
        }
        panic!("it did not happen:\n{}", self.timeline.join("\n"));
    }

    fn failed_check(&self) -> Option<Check> {
        self.violation.as_ref().map(|violation| violation.check)
    }

    fn story(&self, lines: usize) -> Option<String> {
        let violation = self.violation.as_ref()?;
        let (earlier, last) = self.timeline.split_at(self.timeline.len().saturating_sub(lines));
        let earlier = earlier.iter().filter(|line| line.contains("OPERATOR") || line.contains("FAULT"));
        let timeline: Vec<_> = earlier.chain(last).map(String::as_str).collect();
        Some(format!("{:?}: {}\n{:?}\n{}", violation.check, violation.what, self.setup, timeline.join("\n")))
    }

    #[track_caller]
    fn assert_passes(&mut self) {
        if let Some(story) = self.finish().story(LINES_SHOWN) {
            panic!("{story}");
        }
    }
}

fn pod(name: &str) -> PodKey {
    PodKey::parse(name)
}

/// An hour of operations and faults, and at least another for them to end.
fn random_history(seed: u64) -> Simulation {
    let mut rng = Rng::with_seed(seed);
    let mut sim = Simulation::new(Setup::random(&mut rng), rng.u64(..));
    let end = sim.now + Duration::from_secs(2 * HOUR);
    let share_of_faults = [0.0, 0.2, 0.5][rng.usize(..3)];
    if rng.u8(..50) == 0 {
        sim.flap(pod("a-1"), 2 * HOUR);
    }
    while sim.violation.is_none() && end.since(sim.now).as_secs() > HOUR {
        if rng.f64() < share_of_faults {
            let fault = sim.random_fault();
            sim.suffer(fault);
        } else {
            let operation = sim.random_operation();
            sim.operate(operation);
        }
        let longest_pause = [3, 60, 300, 900][rng.usize(..4)];
        sim.run_for(rng.u64(..=longest_pause));
    }
    let is_mended = rng.u8(..5) > 0;
    if is_mended {
        sim.operate(Mend);
    }
    sim.run_for(end.since(sim.now).as_secs());
    if is_mended {
        sim.finish();
    } else {
        sim.check_operations_end(false);
    }
    sim
}

/// `SEEDS=0..10000` runs those, and `SEEDS=7` shows all of that one if it fails.
#[test]
fn random_histories_pass_all_checks() {
    let setting = std::env::var("SEEDS").unwrap_or("0..12".into());
    let number = |text: &str| text.parse::<u64>().expect("write SEEDS as 7 or 0..100");
    let (seeds, lines) = match setting.split_once("..") {
        Some((start, end)) => (number(start)..number(end), LINES_SHOWN),
        None => (number(&setting)..number(&setting) + 1, usize::MAX),
    };
    let (seeds, failures) = (Mutex::new(seeds), Mutex::new(BTreeMap::new()));
    let next_seed = || seeds.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    if let Some(story) = random_history(seed).story(lines) {
                        println!("seed {seed}: {}", story.lines().next().unwrap());
                        failures.lock().unwrap().insert(seed, story);
                    }
                }
            });
        }
    });
    let failures = failures.into_inner().unwrap();
    if let Some((seed, story)) = failures.first_key_value() {
        panic!("{} seeds fail, and the first is\nSEEDS={seed}\n{story}", failures.len());
    }
}

#[test]
fn a_seed_gives_the_same_history_every_time() {
    let timeline = || {
        Simulation::new(Setup::example(), 1)
            .operate(Roll(Good(1)))
            .operate(DrainNode(1))
            .run_for(900)
            .timeline
            .clone()
    };
    assert_eq!(timeline(), timeline());
}

#[test]
fn each_drill_fails_writes_without_the_guard_and_none_with_it() {
    let drills: [fn(&mut Simulation); 3] = [
        |sim| _ = sim.operate(Roll(Good(1))),
        |sim| (0..3).for_each(|node| _ = sim.operate(DrainNode(node)).run_for(70)),
        |sim| _ = sim.operate(Roll(Deaf)).run_for(900).operate(Mend),
    ];
    for drill in drills {
        let mut guarded = Simulation::new(Setup::example(), 1);
        drill(&mut guarded);
        guarded.assert_passes();

        let mut unguarded =
            Simulation::new(Setup { has_guard: false, scales_by_annotation: false, ..Setup::example() }, 1);
        drill(&mut unguarded);
        assert_eq!(unguarded.finish().failed_check(), Some(NoFailedWrite));
    }
}

#[test]
fn the_scaling_drill_hides_samples_without_the_guard_and_none_with_it() {
    let setup = Setup { replicas: 3, ..Setup::example() };
    Simulation::new(setup.clone(), 1).operate(Scale(2)).assert_passes();
    let mut unguarded = Simulation::new(Setup { has_guard: false, scales_by_annotation: false, ..setup }, 1);
    assert_eq!(unguarded.operate(Scale(2)).finish().failed_check(), Some(EverySampleReadable));
}

#[test]
fn without_a_delay_the_check_that_it_serves_fails() {
    for (more_flags, operation, check) in [
        ("--reconnect-delay=0", Roll(Good(1)), NoFailedWrite),
        ("--query-delay=0", Scale(4), EverySampleReadable),
        ("--store-delay=0", Scale(1), EverySampleReadable),
        ("--store-delay=100h", Scale(1), EveryOperationEnds),
    ] {
        let fails = |seed| {
            let mut sim = Simulation::new(Setup { more_flags, ..Setup::example() }, seed);
            sim.operate(operation).finish().failed_check() == Some(check)
        };
        assert!((0..10).any(fails), "{more_flags}");
    }
}

#[test]
fn a_scale_down_that_starts_during_a_node_drain_spares_the_other_zones() {
    for operation in [Scale(2), DrainOrdinal(Some(2))] {
        let mut sim = Simulation::new(Setup { replicas: 3, ..Setup::example() }, 1);
        sim.operate(DrainNode(1)).run_for(40).operate(operation).assert_passes();
    }
}

#[test]
fn an_evicted_pod_is_awaited_although_it_leaves_the_ring_by_a_slip_in_its_label() {
    let mut sim = Simulation::new(Setup::example(), 1);
    sim.operate(MistypeLabel(0)).run_for(5).operate(DrainNode(0)).run_for(1).operate(DrainNode(1));
    sim.run_until(|sim| sim.count_in_timeline("evicts b-") > 0);
    assert!(
        sim.receivers
            .values()
            .take(2)
            .all(|pod| pod.phase == PodPhase::Ready && pod.found_by_querier <= sim.now),
        "{}",
        sim.timeline.join("\n")
    );
    sim.operate(Mend).assert_loses_nothing();
}

#[test]
fn an_evicted_pod_is_awaited_although_it_is_drained_or_loses_its_stateful_set_meanwhile() {
    for operation in [DrainOrdinal(Some(1)), RecreateSet(0, 100)] {
        let setup =
            Setup { has_zones: false, replicas: 6, mode: crate::model::Mode::Dynamic, ..Setup::example() };
        let mut sim = Simulation::new(setup, 1);
        sim.operate(DrainNode(1)).operate(DrainNode(2)).run_for(3).operate(operation).run_for(900);
        sim.operate(Mend).assert_loses_nothing();
    }
}

#[test]
fn no_router_cuts_two_copies_of_a_write() {
    for routers_are_visible in [true, false] {
        let setup = Setup { file_delivery: Kubelet, routers_are_visible, ..Setup::example() };
        Simulation::new(Setup { has_zones: false, replicas: 5, ..setup.clone() }, 1)
            .operate(Scale(3))
            .assert_passes();
        Simulation::new(setup, 1).operate(Scale(1)).assert_passes();
    }
}

#[test]
fn an_old_scrape_without_writes_does_not_let_a_serving_pod_go_past_a_closed_budget() {
    // One router is slow to find a-1, and its scrapes hang from just before the other finds it.
    let mut sim = Simulation::new(Setup { pre_stop_seconds: 0, ..Setup::example() }, 1);
    sim.suffer(DeletePod(pod("a-1")));
    while sim.run_for(1).receivers.get(&pod("a-1")).is_none_or(|pod| pod.phase != PodPhase::Ready) {}
    sim.receivers.get_mut(&pod("a-1")).unwrap().found_by_routers =
        [45, 45].map(|seconds| sim.now + Duration::from_secs(seconds));
    sim.run_for(40)
        .suffer(ScrapesHang(pod("a-1"), 900))
        .suffer(Crash(pod("b-0"), 400))
        .suffer(Crash(pod("b-1"), 400))
        .run_for(1);
    sim.api.edit_set(1, |set| set.is_paused = true);
    sim.api.edit_set(0, |set| set.template = Good(1));
    sim.run_for(600).operate(Mend).assert_passes();
}

#[test]
fn a_new_leader_finds_an_unreachable_pod_among_sixty_that_are_slow_to_scrape() {
    let mut sim = Simulation::new(Setup { replicas: 20, ..Setup::example() }, 1);
    sim.suffer(SlowScrapes { millis: 4_500 });
    sim.api.edit_set(2, |set| set.template = Deaf);
    sim.run_for(900).operate(Pause(true)).operate(DrainNode(0)).suffer(LeaderDies).run_for(600);
    assert_eq!(sim.story(LINES_SHOWN), None);
}

#[test]
fn a_flapping_pod_changes_the_ring_no_more_often_than_the_manual_says() {
    Simulation::new(Setup::example(), 1).flap(pod("a-1"), 2 * HOUR).assert_passes();
}

#[test]
fn undoing_a_scale_down_keeps_no_terminating_pod_in_the_ring() {
    let mut sim = Simulation::new(Setup { replicas: 3, scales_by_annotation: false, ..Setup::example() }, 1);
    sim.operate(Scale(1)).run_for(1).operate(Scale(3)).assert_passes();
    assert_eq!(sim.failed_writes, 0);
}

#[test]
fn followers_do_not_take_a_leader_past_the_limit_of_candidates() {
    Simulation::new(Setup::example(), 1)
        .operate(MistypeReplicas("4000"))
        .run_for(60)
        .operate(Mend)
        .assert_passes();
}

#[test]
fn the_routers_metrics_hold_a_rollout_when_a_dns_cache_outlasts_the_reconnect_delay() {
    let roll = |routers_are_visible, seed| {
        let setup = Setup { longest_reconnect: 300, routers_are_visible, ..Setup::example() };
        Simulation::new(setup, seed).operate(Roll(Good(1))).finish().failed_check()
    };
    assert!((0..5).all(|seed| roll(true, seed).is_none()));
    assert!((0..5).any(|seed| roll(false, seed) == Some(NoFailedWrite)));
}

#[test]
fn routers_get_their_time_to_load_a_removal_after_an_outage_of_the_api_server() {
    for seed in 0..3 {
        let setup = Setup {
            routers_are_visible: false,
            file_delivery: Kubelet,
            pre_stop_seconds: 0,
            ..Setup::example()
        };
        let mut sim = Simulation::new(setup, seed);
        sim.operate(DrainOrdinal(Some(1))).run_for(11).suffer(ApiFails(200)).run_for(210);
        sim.operate(DrainNode(1)).assert_passes();
    }
}

#[test]
fn no_serving_pod_leaves_on_the_word_of_a_stalled_watch() {
    let mut sim = Simulation::new(Setup::example(), 1);
    sim.suffer(WatchStalls(CacheKind::Pods, 30)).suffer(Crash(pod("b-0"), 100)).run_for(5);
    sim.operate(DrainOrdinal(Some(1))).run_for(900).operate(Mend).assert_passes();
}

#[test]
fn a_ring_that_retires_keeps_its_members_until_slow_routers_have_stopped_using_it() {
    for restarts in [false, true] {
        let mut sim = Simulation::new(Setup { file_delivery: RefreshInterval, ..Setup::example() }, 1);
        sim.operate(GiveTenantItsOwnRing);
        while sim.run_for(1).routers.iter().any(|router| router.listed.len() != 9) {}
        sim.operate(RetireOwnRing);
        if restarts {
            sim.run_for(10).suffer(LeaderDies);
        }
        sim.assert_passes();
    }
}

#[test]
fn a_restarted_controller_knows_that_routers_may_list_a_pod_that_is_gone() {
    for routers_are_visible in [true, false] {
        let mut sim = Simulation::new(
            Setup {
                has_zones: false,
                replicas: 5,
                scales_by_annotation: false,
                pre_stop_seconds: 0,
                file_delivery: Kubelet,
                routers_are_visible,
                ..Setup::example()
            },
            1,
        );
        sim.routers.iter_mut().for_each(|router| router.next_look = sim.now + Duration::from_secs(90));
        sim.operate(Scale(4));
        while sim.run_for(1).receivers.len() > 4 {}
        sim.suffer(LeaderDies).operate(DrainNode(2)).assert_passes();
    }
}
