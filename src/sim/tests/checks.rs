//! Random histories, the drills, and the proof that each check can fail.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Mutex,
};

use super::script::*;
use crate::sim::{checks::Check, histories::run_random_history};

fn violates(check: Check, history: impl FnOnce()) -> bool {
    let Err(panic) = catch_unwind(AssertUnwindSafe(history)) else { return false };
    panic.downcast_ref::<String>().is_some_and(|message| message.starts_with(&format!("{check:?} ")))
}

/// `SEEDS=0..10000` runs those, and `SEEDS=7` shows all of that one if it fails.
#[test]
fn random_histories_pass_all_checks() {
    let setting = std::env::var("SEEDS").unwrap_or("0..200".into());
    let number = |text: &str| text.parse::<u64>().expect("write SEEDS as 7 or 0..100");
    let seeds = Mutex::new(match setting.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&setting)..number(&setting) + 1,
    });
    let failures = Mutex::new(BTreeSet::new());
    let next_seed = || seeds.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    if catch_unwind(|| run_random_history(seed)).is_err() {
                        failures.lock().unwrap().insert(seed);
                    }
                }
            });
        }
    });
    assert_eq!(failures.into_inner().unwrap(), [].into(), "these seeds fail");
}

#[test]
fn a_seed_gives_the_same_history_every_time() {
    let story = || start(Setup::example()).operate(Roll(Good(1))).operate(DrainNode(1)).run_for(900).story();
    assert_eq!(story(), story());
}

#[test]
fn each_drill_fails_writes_without_the_guard_and_none_with_it() {
    let drills: [fn(&mut Simulation) -> &mut Simulation; 3] = [
        |sim| sim.operate(Roll(Good(1))),
        |sim| sim.operate(DrainNode(0)).run_for(70).operate(DrainNode(1)).run_for(70).operate(DrainNode(2)),
        |sim| sim.operate(Roll(Deaf)).run_for(900).operate(Mend),
    ];
    for drill in drills {
        drill(&mut start(Setup::example())).assert_loses_nothing();
        let unguarded = Setup { has_guard: false, scales_by_annotation: false, ..Setup::example() };
        assert!(violates(Check::NoFailedWrite, || drill(&mut start(unguarded)).assert_ends()));
    }
}

#[test]
fn the_scaling_drill_hides_samples_without_the_guard_and_none_with_it() {
    let setup = Setup { replicas: 3, ..Setup::example() };
    start(setup.clone()).operate(Scale(2)).assert_loses_nothing();
    let unguarded = Setup { has_guard: false, scales_by_annotation: false, ..setup };
    assert!(violates(Check::EverySampleReadable, || start(unguarded).operate(Scale(2)).assert_ends()));
}

#[test]
fn without_a_delay_the_check_that_it_serves_fails() {
    for (more_flags, operation, check) in [
        ("--reconnect-delay=0", Roll(Good(1)), Check::NoFailedWrite),
        ("--query-delay=0", Scale(4), Check::EverySampleReadable),
        ("--store-delay=0", Scale(1), Check::NoSampleDestroyed),
        ("--store-delay=100h", Scale(1), Check::EveryOperationEnds),
    ] {
        let setup = Setup { more_flags, scrape_period: Duration::from_secs(5), ..Setup::example() };
        let fails =
            |seed| violates(check, || Simulation::new(setup.clone(), seed).operate(operation).assert_ends());
        assert!((0..10).any(fails), "{more_flags}");
    }
}

#[test]
fn the_routers_metrics_hold_a_rollout_when_a_dns_cache_outlasts_the_reconnect_delay() {
    let roll = |routers_are_visible, seed| {
        let setup = Setup { reconnect: [0..=300, 0..=300], routers_are_visible, ..Setup::example() };
        Simulation::new(setup, seed).operate(Roll(Good(1))).assert_ends();
    };
    (0..3).for_each(|seed| roll(true, seed));
    assert!((0..5).any(|seed| violates(Check::NoFailedWrite, || roll(false, seed))));
}

#[test]
fn a_storm_must_end_once_the_ring_is_whole() {
    let drop_a_tenant = || _ = start(Setup::example()).in_a_storm().operate(DropTenant).run_for(120);
    assert!(violates(Check::NoFailedWrite, drop_a_tenant));
}
