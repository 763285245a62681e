use std::time::Duration;

use super::world::*;
use crate::rules::reason::Reason;

const THREE_ZONES: &[(&str, u32)] = &[("a", 3), ("b", 3), ("c", 3)];

#[test]
fn pods_that_turn_ready_apart_join_in_one_write() {
    let mut world = World::new(READY_ONLY, &[("r", 15)]);
    world.scale("r", 18).wait(20).turn("r-17", Available).wait(8).turn("r-15", Available).wait(8);
    assert_eq!(world.reason("r-17"), (Reason::Batching, Some(49)));
    assert_eq!(world.turn("r-16", Available).wait(4).size(), 15);
    assert_eq!(world.reason("r-16"), (Reason::Settling, Some(1)));
    assert_eq!((world.wait(1).size(), world.writes), (18, 1));
}

#[test]
fn a_break_restarts_the_settling_time_even_if_no_pass_saw_it() {
    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    world.scale("r", 4).turn("r-3", Available).wait(4).put("r-3", Unready);
    assert!(!world.turn("r-3", Available).wait(4).has("r-3"));
    assert!(world.wait(1).has("r-3"));
}

#[test]
fn min_ready_seconds_wins_when_it_is_longer() {
    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    world.edit("r", |set| set.min_ready = Duration::from_secs(20)).scale("r", 4).turn("r-3", Available);
    assert!(!world.wait(19).has("r-3"));
    assert!(world.wait(1).has("r-3"));
}

#[test]
fn a_stuck_pod_is_waited_for_only_once() {
    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    assert!(!world.scale("r", 5).turn("r-4", Available).wait(64).has("r-4"));
    assert!(world.wait(1).has("r-4"));
    assert!(world.scale("r", 6).turn("r-5", Available).wait(5).has("r-5"));
    assert_eq!(world.reason("r-3"), (Reason::Unavailable, None));
}

#[test]
fn equal_zones_wait_for_each_other_even_before_they_are_scaled() {
    let mut world = World::new(ZONED, THREE_ZONES);
    world.scale("a", 4).turn("a-3", Available).wait(10);
    assert_eq!(world.reason("a-3"), (Reason::Balancing, Some(55)));
    world.scale("b", 4).turn("b-3", Available).wait(10).scale("c", 4).turn("c-3", Available).wait(5);
    assert_eq!((world.size(), world.writes), (12, 1));
}

#[test]
fn a_zone_that_grows_alone_gets_its_way_after_the_wait() {
    let mut world = World::new(ZONED, THREE_ZONES);
    assert!(world.scale("a", 4).turn("a-3", Available).wait(65).has("a-3"));
    assert!(world.scale("b", 4).turn("b-3", Available).wait(5).has("b-3"));
}

#[test]
fn a_single_zone_has_no_balance_to_keep() {
    let mut world = World::new(ZONED, &[("a", 4)]);
    world.scale("a", 5).scale("b", 1).turn("a-4 b-0", Available);
    assert_eq!((world.wait(5).size(), world.writes), (6, 1));
}

#[test]
fn an_empty_ring_is_entered_by_a_majority_or_after_the_wait() {
    let install = || {
        let mut world = World::new(READY_ONLY, &[]);
        world.scale("r", 6).turn("r-0 r-1 r-2", Available).wait(30);
        assert_eq!(world.size(), 0);
        world
    };
    assert_eq!(install().turn("r-3", Available).wait(5).size(), 4);
    assert_eq!(install().wait(35).size(), 3);
}

#[test]
fn a_new_zone_is_entered_by_its_own_majority() {
    let mut world = World::new(ZONED, &[("a", 3), ("b", 3)]);
    assert_eq!(world.scale("c", 3).turn("c-0", Available).wait(30).size(), 6);
    assert_eq!(world.turn("c-1", Available).wait(5).size(), 8);
}

#[test]
fn pods_of_no_known_zone_count_against_a_new_zones_majority() {
    let mut world = World::new(&format!("{ZONED} --pod-az-label-key=zone"), &[("a", 3), ("b", 3)]);
    world.scale("c", 3).put("c-0", Available);
    world.pods.get_mut("c-0").unwrap().zone = Some("west".into());
    assert!(!world.pass().wait(30).has("c-0"));
}

#[test]
fn joins_that_restore_quorum_wait_for_nobody() {
    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    world.turn("r-0 r-1", Unready).wait(60).scale("r", 6).turn("r-3", Available).wait(5);
    assert_eq!(world.members(), ["r-1", "r-2", "r-3"]);
    assert_eq!(world.report().quorum, Some(true));
}

#[test]
fn a_start_trusts_the_pods_own_transition_time_but_not_a_future_one() {
    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    world.sets.insert("r".into(), stateful_set("r", 5));
    for (pod, ready_since) in
        [("r-3", world.now - Duration::from_secs(90)), ("r-4", world.now + Duration::from_secs(90))]
    {
        world.put(pod, Available);
        world.pods.get_mut(pod).unwrap().ready_changed = Some(ready_since);
    }
    assert_eq!(world.restart().size(), 4);
    assert_eq!(world.wait(5).size(), 5);
}

#[test]
fn static_mode_starts_with_every_candidate_and_later_waits_for_running_pods() {
    let mut world = World::new(STATIC, &[]);
    assert_eq!(world.scale("r", 3).size(), 3);
    assert_eq!(world.scale("r", 4).turn("r-3", NotRunning).wait(600).size(), 3);
    assert_eq!(world.turn("r-3", Unready).wait(5).size(), 4);
    assert_eq!(world.reason("r-0"), (Reason::Kept, None));
}

#[test]
fn without_pod_access_static_mode_grows_by_the_status_and_ready_modes_never() {
    for (flags, size) in [(STATIC, 4), (READY_ONLY, 3), (DYNAMIC, 3)] {
        let mut world = World::new(flags, &[("r", 3)]);
        let status =
            |ready_pods| SetProgress { observed: true, pods: 4, ready_pods, ..SetProgress::default() };
        world.see(Freshness::PodsDenied).scale("r", 4).edit("r", |set| set.progress = status(3));
        assert_eq!(world.wait(600).size(), 3);
        assert_eq!(world.edit("r", |set| set.progress = status(4)).wait(5).size(), size);
    }
}

#[test]
fn a_stuck_ring_delays_no_other() {
    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    world.set_base(r#"[{"hashring":"other","tenants":["t"]},{"hashring":"main"}]"#);
    world.edit("o", |set| set.ring = Some("other".into())).scale("o", 5).turn("o-0", Available);
    assert!(world.scale("r", 4).turn("r-3", Available).wait(5).has("r-3"));
}

#[test]
fn a_pod_that_cannot_join_does_not_use_up_the_wait_of_later_ones() {
    let flags = "--allow-only-ready-replicas --replication-factor=4 --use-az-aware-hashring";
    // The held pod's own wait ends at 65s.
    for (scaled_at, starting) in [(600, 0), (10, 60), (10, 49), (0, 58)] {
        let mut world = World::new(flags, &[("a", 4)]);
        world.scale("b", 1).turn("b-0", Available).wait(scaled_at).scale("a", 6).wait(starting);
        world.turn("a-4", Available).wait(2).turn("a-5", Available).wait(120);
        assert_eq!((world.size(), world.writes), (6, 1), "{scaled_at} {starting}");
        assert_eq!(world.reason("b-0"), (Reason::Unusable, None));
    }
}

#[test]
fn a_new_pod_waits_for_queriers_before_the_batch_begins_and_one_that_returns_does_not() {
    let mut world = World::new(&format!("{READY_ONLY} --manage-disruptions"), &[("r", 4)]);
    world.scale("r", 6).turn("r-4", Available);
    assert_eq!(world.wait(10).reason("r-4"), (Reason::Settling, Some(60)));
    assert_eq!(world.wait(60).reason("r-4"), (Reason::Batching, Some(60)));
    assert!(world.wait(60).has("r-4"));

    assert!(!world.turn("r-0", Unready).wait(60).has("r-0"));
    assert!(world.turn("r-0", Available).wait(5).has("r-0"));
}

#[test]
fn the_query_delay_holds_neither_a_first_ring_nor_static_mode_nor_a_pod_that_restores_quorum() {
    let guarded = |flags| format!("{flags} --manage-disruptions");
    assert_eq!(
        World::unstarted(&guarded(READY_ONLY), r#"[{"hashring":"main"}]"#, &[("r", 3)]).pass().wait(5).size(),
        3
    );
    assert!(
        World::new(&guarded(STATIC), &[("r", 3)]).scale("r", 4).turn("r-3", Available).wait(5).has("r-3")
    );

    let mut world = World::new(&guarded(READY_ONLY), &[("r", 3)]);
    world.turn("r-0 r-1", Unready).wait(60).scale("r", 4).turn("r-3", Available);
    assert!(world.wait(5).has("r-3"));
}

#[test]
fn with_one_copy_a_guarded_pod_returns_only_once_dns_has_forgotten_that_it_was_gone() {
    let cases = [("1 --manage-disruptions", 35), ("1", 5), ("3 --manage-disruptions", 5)];
    for (flags, seconds) in cases {
        let mut world =
            World::new(&format!("--allow-dynamic-scaling --replication-factor={flags}"), &[("r", 4)]);
        assert!(!world.turn("r-3", Terminating).wait(30).turn("r-3", Available).wait(seconds - 1).has("r-3"));
        assert!(world.wait(1).has("r-3"), "{flags}");
    }
}

#[test]
fn a_pod_that_was_up_before_the_first_ring_does_not_wait_for_queriers() {
    let flags = format!("{READY_ONLY} --manage-disruptions");
    let mut world = World::unstarted(&flags, r#"[{"hashring":"main"}]"#, &[("r", 4)]);
    assert_eq!(world.turn("r-3", Unready).wait(1).turn("r-3", Available).wait(4).size(), 3);
    assert_eq!(world.wait(1).size(), 4);
}

#[test]
fn no_series_gets_all_its_copies_on_pods_that_queriers_take_for_empty() {
    let sizes = |flags: &str, sets: &[(&str, u32)], to| {
        let mut world = World::new(&format!("{flags} --manage-disruptions"), sets);
        for &(set, from) in sets {
            world.scale(set, to);
            (from..to).for_each(|ordinal| world.put(&format!("{set}-{ordinal}"), Available));
        }
        world.pass();
        [70, 14, 1].map(|seconds| world.wait(seconds).size())
    };
    let zones = [("a", 2), ("b", 2), ("c", 2)];
    assert_eq!(sizes(ZONED, &zones, 5), [12, 12, 15]);
    assert_eq!(sizes(READY_ONLY, &[("r", 6)], 9), [8, 8, 9]);
    assert_eq!(sizes(READY_ONLY, &[("r", 6)], 8), [8; 3]);
    assert_eq!(sizes("--allow-only-ready-replicas --replication-factor=5", &[("r", 6)], 14), [10, 10, 14]);
    // A second write would not be enough, or would cost too much.
    assert_eq!(sizes(READY_ONLY, &[("r", 6)], 11), [11; 3]);
    assert_eq!(sizes(&format!("{READY_ONLY} --hashrings-algorithm=hashmod"), &[("r", 6)], 9), [9; 3]);
    assert_eq!(sizes(&format!("{ZONED} --query-delay=5s"), &zones, 3), [9; 3]);
}
