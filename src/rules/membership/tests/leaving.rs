use std::time::Duration;

use super::world::*;
use crate::{rules::reason::Reason, thanos::Algorithm};

fn zones_of(size: u32) -> World {
    World::new(ZONED, &[("a", size), ("b", size), ("c", size)])
}

#[test]
fn an_unready_member_leaves_after_the_delay_of_its_mode_and_returns() {
    for (flags, delay) in [(READY_ONLY, 30), (DYNAMIC, 5)] {
        let mut world = World::new(flags, &[("r", 5)]);
        assert_eq!(world.turn("r-2", Unready).wait(delay - 1).reason("r-2"), (Reason::Tolerated, Some(1)));
        assert!(!world.wait(1).has("r-2"));
        assert_eq!(world.reason("r-2"), (Reason::Out, None));
        assert!(world.turn("r-2", Available).wait(5).has("r-2"));
    }
}

#[test]
fn static_mode_and_a_delay_of_never_keep_members_for_good() {
    for flags in [STATIC, &format!("{DYNAMIC} --removal-delay=never")] {
        let mut world = World::new(flags, &[("r", 5)]);
        assert_eq!(world.turn("r-1", Unready).turn("r-2", Terminating).wait(86_400).writes, 0);
    }
}

#[test]
fn pods_that_flush_at_every_change_get_ten_minutes() {
    for (algorithm, delay) in [(Algorithm::Hashmod, 600), (Algorithm::Ketama, 30)] {
        let mut world = World::new(READY_ONLY, &[("r", 5)]);
        world.edit("r", |set| set.routers = router(3, algorithm)).turn("r-2", Unready);
        assert_eq!(world.reason("r-2"), (Reason::Tolerated, Some(delay)));
    }
}

#[test]
fn the_ten_minutes_do_not_apply_while_a_dead_pod_costs_quorum_but_do_in_a_flush() {
    let flushing = || {
        let mut world = World::new("--allow-dynamic-scaling", &[("r", 5)]);
        world.edit("r", |set| set.routers = router(1, Algorithm::Hashmod));
        world
    };
    assert!(!flushing().turn("r-2", Unready).wait(5).has("r-2"));
    assert_eq!(
        flushing().turn("r-0 r-1 r-2 r-3 r-4", Unready).turn("r-0 r-1 r-2 r-3", Available).wait(599).writes,
        0
    );
}

#[test]
fn downtime_adds_up_within_four_delays_and_no_longer() {
    for (uptime, second_outage_tolerated) in [(10, 10), (90, 10), (91, 30)] {
        let mut world = World::new(READY_ONLY, &[("r", 5)]);
        world.turn("r-2", Unready).wait(20).turn("r-2", Available).wait(uptime).turn("r-2", Unready);
        assert!(world.wait(second_outage_tolerated - 1).has("r-2"), "after {uptime}s");
        assert!(!world.wait(1).has("r-2"), "after {uptime}s");
    }
}

#[test]
fn a_pod_that_keeps_leaving_must_stay_up_ever_longer_even_across_restarts() {
    let mut world = World::new(READY_ONLY, &[("r", 5)]);
    for probation in [5, 60, 120, 240, 480, 600, 600] {
        world.turn("r-2", Unready).wait(30).restart().turn("r-2", NotRunning).turn("r-2", Available);
        assert!(!world.wait(probation - 1).has("r-2"), "{probation}");
        assert!(world.wait(1).has("r-2"), "{probation}");
    }
    // An hour in the ring clears the longest record.
    assert!(world.wait(3_600).turn("r-2", Unready).wait(30).turn("r-2", Available).wait(5).has("r-2"));
}

#[test]
fn a_pod_cycling_with_any_fixed_period_costs_at_most_twelve_changes_an_hour() {
    let lengths = [1, 6, 29, 31, 61, 121, 241, 481, 599, 600, 900];
    for flags in [READY_ONLY, DYNAMIC] {
        for (up, down) in lengths.into_iter().flat_map(|up| lengths.map(|down| (up, down))) {
            let mut world = World::new(flags, &[("r", 4)]);
            let (start, mut changes) = (world.now, Vec::new());
            // A pod that is never up for a minute is out for good long before its 50th cycle.
            let horizon = Duration::from_secs(((up + down) * 50).min(2 * 3_600));
            while world.now.since(start) < horizon {
                for (condition, seconds) in [(Unready, down), (Available, up)] {
                    let end = world.now + Duration::from_secs(seconds);
                    world.turn("r-0", condition);
                    while world.now < end {
                        let next = world.wake.map_or(end, |wake| wake.min(end));
                        world.wait_for(next.since(world.now));
                        changes.resize(world.writes, world.now);
                    }
                }
            }
            let is_too_dense = |run: &[crate::time::Time]| run[12].since(run[0]) < Duration::from_hours(1);
            assert!(!changes.windows(13).any(is_too_dense), "{flags}: up {up}s, down {down}s");
        }
    }
}

#[test]
fn a_rolling_update_changes_nothing_in_ready_only_mode() {
    let mut world = World::new(READY_ONLY, &[("r", 5)]);
    for pod in ["r-4", "r-3", "r-2", "r-1", "r-0"] {
        world.turn(pod, Terminating).wait(40).turn(pod, Missing).wait(1).turn(pod, NotRunning).wait(9);
        assert_eq!(world.turn(pod, Unready).wait(200).reason(pod), (Reason::Replacement, Some(350)));
        // The time of being replaced is forgotten, so a blip right after it is free.
        world.turn(pod, Available).wait(1).turn(pod, Unready).wait(20).turn(pod, Available);
    }
    assert_eq!(world.writes, 0);
}

#[test]
fn a_replacement_is_excused_only_for_the_grace_and_while_quorum_holds() {
    let replacing = || {
        let mut world = World::new(READY_ONLY, &[("r", 6)]);
        assert!(world.turn("r-0", Terminating).wait(599).has("r-0"));
        world
    };
    assert!(!replacing().wait(1).has("r-0"));
    assert!(!replacing().turn("r-1", Unready).has("r-0"));
}

#[test]
fn a_whole_zone_can_restart_without_a_change() {
    let mut world = zones_of(3);
    world.turn("a-0 a-1 a-2", Terminating).wait(60).turn("a-0 a-1 a-2", NotRunning).wait(300);
    assert_eq!(world.report().quorum, Some(true));
    assert_eq!(world.turn("a-0 a-1 a-2", Available).wait(60).writes, 0);
}

#[test]
fn a_terminating_member_leaves_at_once_in_dynamic_mode() {
    assert!(!World::new(DYNAMIC, &[("r", 5)]).turn("r-0", Terminating).has("r-0"));
}

#[test]
fn removals_past_the_budget_are_not_made_while_quorum_holds() {
    let mut world = zones_of(3);
    assert_eq!(world.turn("a-0 a-1", Unready).wait(86_400).writes, 0);
    assert_eq!(world.reason("a-0"), (Reason::Budget, None));
}

#[test]
fn the_budget_counts_those_already_out_even_across_a_restart() {
    let mut world = World::new(READY_ONLY, &[("r", 6)]);
    assert_eq!(world.turn("r-0 r-1", Unready).wait(30).size(), 4);
    assert_eq!(world.restart().turn("r-2", Unready).wait(3_600).size(), 4);
}

#[test]
fn those_that_fit_the_budget_leave_if_that_restores_quorum() {
    let mut world = World::new(READY_ONLY, &[("r", 6)]);
    assert_eq!(world.turn("r-0 r-1 r-2", Unready).wait(30).size(), 4);

    let mut world = zones_of(3);
    world.turn("a-0 a-1 a-2 b-0", Unready).wait(30);
    assert_eq!((world.size(), world.has("b-0"), world.report().quorum), (8, false, Some(true)));
}

#[test]
fn the_budget_gives_way_after_the_grace_without_quorum_or_recovery() {
    let mut world = World::new(READY_ONLY, &[("r", 10)]);
    world.turn("r-0 r-1 r-2 r-3 r-4 r-5", Unready).wait(500).turn("r-5", Available).wait(599);
    assert_eq!((world.writes, world.reason("r-0")), (0, (Reason::Budget, Some(1))));
    assert_eq!(world.wait(1).size(), 5);
}

#[test]
fn the_budget_does_not_give_way_in_vain() {
    let mut world = World::new(READY_ONLY, &[("r", 6)]);
    assert_eq!(world.turn("r-0 r-1 r-2 r-3 r-4", Unready).wait(86_400).writes, 0);
}

#[test]
fn frozen_time_never_counts() {
    let mut world = World::new(READY_ONLY, &[("r", 5)]);
    world.turn("r-0", Unready).wait(20).stall(0).wait(3_600);
    assert_eq!(world.reason("r-0"), (Reason::Frozen, None));
    assert!(world.see(Freshness::Current).wait(9).has("r-0"));
    assert!(!world.wait(1).has("r-0"));
}

#[test]
fn the_time_before_a_stall_is_noticed_is_no_downtime() {
    let mut world = World::new(READY_ONLY, &[("r", 5)]);
    world.turn("r-0", Unready).wait(29).stall(25).wait(60).see(Freshness::Current);
    assert_eq!(world.reason("r-0"), (Reason::Tolerated, Some(26)));
}

#[test]
fn the_orphans_grace_stands_still_through_an_outage() {
    let mut world = zones_of(3);
    world.delete_set("c").wait(100).stall(0).wait(3_600).see(Freshness::Current);
    assert_eq!(world.reason("c-0"), (Reason::Orphaned, Some(500)));
}

#[test]
fn scale_downs_and_drains_are_held_by_no_budget_and_need_no_pods() {
    for flags in [STATIC, READY_ONLY, DYNAMIC] {
        let mut world = World::new(flags, &[("r", 12)]);
        assert_eq!(world.see(Freshness::PodsDenied).scale("r", 6).size(), 6);
        assert_eq!(world.drain("r", "3, 5").members(), ["r-0", "r-1", "r-2", "r-4"]);
        assert_eq!(world.see(Freshness::Current).drain("r", "").wait(5).size(), 6);
    }
}

#[test]
fn a_drain_and_the_scale_down_after_it_are_one_change() {
    let mut world = World::new(READY_ONLY, &[("r", 6)]);
    assert_eq!(world.drain("r", "4,5").reason("r-5"), (Reason::Drained, None));
    assert_eq!(world.wait(120).scale("r", 4).drain("r", "").wait(120).writes, 1);
}

#[test]
fn orphans_stay_for_the_grace_even_across_a_restart() {
    let mut world = World::new(READY_ONLY, &[("r", 5)]);
    assert_eq!(world.delete_set("r").wait(100).reason("r-0"), (Reason::Orphaned, Some(500)));
    assert_eq!(world.restart().wait(599).scale("r", 5).wait(3_600).writes, 0);
    assert_eq!(world.delete_set("r").wait(600).turn("r-0 r-1 r-2 r-3 r-4", Missing).wait(599).size(), 5);
    assert_eq!(world.wait(1).size(), 0);
}

#[test]
fn orphans_leave_soon_after_the_last_of_their_pods_is_deleted() {
    let mut world = zones_of(3);
    assert_eq!(world.delete_set("c").turn("c-0 c-1", Terminating).wait(60).size(), 9);
    assert_eq!(world.turn("c-2", Terminating).wait(29).size(), 9);
    assert_eq!(world.wait(1).size(), 6);
}

#[test]
fn orphans_that_are_down_leave_no_sooner_than_other_members_and_never_below_the_floor() {
    const ALL: &str = "r-0 r-1 r-2 r-3 r-4";
    for flags in [STATIC, READY_ONLY, DYNAMIC] {
        let mut world = World::new(flags, &[("r", 5)]);
        world.delete_set("r").wait(3_600).turn(ALL, Unready).wait(86_400).turn(ALL, Available);
        assert_eq!(world.turn(ALL, Missing).wait(60).turn(ALL, NotRunning).wait(86_400).writes, 0, "{flags}");
    }
    let mut world = World::new(READY_ONLY, &[("a", 4), ("b", 2)]);
    assert_eq!(world.delete_set("b").turn("b-0 b-1", Unready).wait(29).size(), 6);
    assert_eq!(world.wait(1).size(), 4);
}
#[test]
fn orphans_leave_after_the_grace_only_if_the_others_can_serve_without_them() {
    assert_eq!(zones_of(2).label("c", None).wait(600).size(), 4);
    assert_eq!(zones_of(1).label("c", None).wait(86_400).size(), 3);
    let mut world = World::new(STATIC, &[("a", 3), ("b", 3)]);
    assert_eq!(world.label("b", None).turn("a-0 a-1", Unready).wait(86_400).size(), 6);
}

#[test]
fn a_lost_label_never_empties_a_serving_ring() {
    for domain in ["cluster.local", "svc.example.org", ""] {
        let mut world = World::new(&format!("{READY_ONLY} --cluster-domain={domain}"), &[("r", 4)]);
        assert_eq!(world.label("r", None).wait(86_400).restart().wait(86_400).writes, 0, "{domain}");
        assert_eq!(world.reason("r-0"), (Reason::Orphaned, None));
        world.assert_warns("keeps the pods of StatefulSet r");
    }
}

#[test]
fn zones_that_shrink_together_leave_one_write_after_another() {
    let mut world = zones_of(3);
    world.inspect = |_, decision| assert_eq!(decision.changes[0].pods.len(), 1);
    world.sets.values_mut().for_each(|set| set.ordinals.end = 2);
    assert_eq!((world.pass().size(), world.writes), (6, 3));
}

#[test]
fn a_slip_in_the_ring_label_is_treated_as_orphaning() {
    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    assert_eq!(world.edit("r", |set| set.ring = Some("mian".into())).wait(599).writes, 0);
    world.assert_warns(r#"names the ring "mian", which the base lacks"#);
}

#[test]
fn a_stateful_set_moves_between_rings_at_once() {
    let mut world = World::new(READY_ONLY, &[("a", 3), ("b", 3)]);
    world.set_base(r#"[{"hashring":"other","tenants":["t"]},{"hashring":"main"}]"#);
    world.edit("b", |set| set.ring = Some("other".into())).wait(5);
    assert_eq!(world.members(), ["b-0", "b-1", "b-2", "a-0", "a-1", "a-2"]);
}

#[test]
fn an_orphan_that_leaves_is_recorded_for_queries_unless_it_is_gone_for_good() {
    let first_recorded = |orphan: fn(&mut World) -> &mut World| {
        let mut world = World::new(&format!("{READY_ONLY} --manage-disruptions"), &[("a", 3), ("b", 1)]);
        orphan(&mut world);
        world.now = world.now + std::time::Duration::from_hours(1);
        let decision = world.decide();
        assert_eq!(decision.file.unwrap().rings().endpoints().count(), 3);
        decision.record.pod("b-0").retiring_from.clone()
    };
    assert_eq!(first_recorded(|world| world.delete_set("b")).as_deref(), Some("main"));
    assert_eq!(first_recorded(|world| world.label("b", None).turn("b-0", Missing)).as_deref(), Some("main"));
    assert_eq!(first_recorded(|world| world.delete_set("b").turn("b-0", Missing)), None);
}

#[test]
fn a_mislabelled_stateful_set_loses_the_pods_that_are_scaled_away_even_without_a_base() {
    let mut world = World::new(READY_ONLY, &[("r", 5)]);
    world.label("r", Some("mian")).base = None;
    assert_eq!(world.restart().scale("r", 4).size(), 4);
}
