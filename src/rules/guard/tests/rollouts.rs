use std::time::Duration;

use kube::core::Selector;

use super::cluster::*;
use crate::{
    model::{BudgetAuthor, Drain, UpdateStrategy},
    rules::membership::reader,
    thanos::Algorithm,
};

fn evictions(cluster: &GuardedWorld) -> String {
    GuardedWorld::timeline(&cluster.evictions)
}

#[test]
fn zones_go_one_after_the_other_with_the_delay_only_between_them_and_the_ring_stays() {
    let mut cluster =
        GuardedWorld::new(&format!("{ZONED} --max-unavailable=2"), &[("a", 4), ("b", 2), ("c", 2)]);
    cluster.release("2").wait(3_600);
    assert_eq!(evictions(&cluster), "0:a-3 50:a-2 50:a-1 100:a-0 346:b-1 396:b-0 642:c-1 692:c-0");
    assert!(cluster.is_rolled_out() && cluster.world.writes == 0);
}

#[test]
fn without_a_delay_a_zone_still_stays_open_until_it_is_done() {
    let mut cluster = GuardedWorld::new(&format!("{ZONED} --reconnect-delay=0"), &THREE_ZONES);
    assert_eq!(evictions(cluster.release("2").wait(3_600)), "0:a-1 50:a-0 116:b-1 166:b-0 232:c-1 282:c-0");
}

#[test]
fn a_ring_that_cannot_spare_a_zone_goes_pod_by_pod_with_the_delay_after_each() {
    for copies in [1, 3] {
        let mut cluster = GuardedWorld::new(&format!("--replication-factor={copies}"), &[("r", 3)]);
        assert_eq!(evictions(cluster.release("2").wait(3_600)), "0:r-2 236:r-1 472:r-0");
    }
    let mut cluster = GuardedWorld::new("--replication-factor=5", &[("r", 5)]);
    assert_eq!(evictions(cluster.release("2").wait(300)), "0:r-4 230:r-3");
}

#[test]
fn a_bad_image_costs_the_ring_one_pod_for_good_and_its_revert_heals_at_once() {
    let dynamic = "--allow-dynamic-scaling --replication-factor=3";
    // A closed budget must first be written.
    for (flags, second) in
        [(ZONED, 7_200), (FLAT, 7_201), (dynamic, 7_201), ("--replication-factor=1", 7_201)]
    {
        let mut cluster = GuardedWorld::new(flags, &THREE_ZONES);
        cluster.release("bad").wait(3_600).restart().wait(3_600);
        assert_eq!(
            cluster.decision.reports[0].rollout.as_deref(),
            Some("5 outdated; waits for a-1 to turn available")
        );
        assert_eq!(evictions(cluster.release("1").wait(3_600)), format!("0:a-1 {second}:a-1"), "{flags}");
        assert!(cluster.is_rolled_out());
    }
}

#[test]
fn a_blip_hands_nobody_an_untried_image_and_an_outage_only_one_pod() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    cluster.turn("a-0 b-0 c-0", Unready).release("bad").wait(29);
    assert_eq!(evictions(&cluster), "");
    assert_eq!(evictions(cluster.wait(3_600)), "30:a-0");
    assert!(cluster.release("2").wait(3_600).is_rolled_out());
}

#[test]
fn an_updated_pod_must_pass_min_ready_seconds() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    cluster.world.sets.get_mut("a").unwrap().min_ready = Duration::from_secs(15);
    assert_eq!(evictions(cluster.release("2").wait(100)), "0:a-1 65:a-0");
}

#[test]
fn ordered_pods_go_highest_first_one_at_a_time_and_never_above_one_that_is_down() {
    let ordered = || {
        let mut cluster =
            GuardedWorld::new(&format!("{ZONED} --max-unavailable=9"), &[("a", 3), ("b", 3), ("c", 3)]);
        cluster
            .world
            .sets
            .values_mut()
            .for_each(|set| set.updates.pod_management = PodManagement::OrderedReady);
        cluster
    };
    assert_eq!(evictions(ordered().release("2").wait(200)), "0:a-2 50:a-1 100:a-0");
    assert_eq!(evictions(ordered().turn("a-0", Unready).release("2").wait(200)), "30:a-0 80:a-2 130:a-1");
}

#[test]
fn paused_stops_after_the_pods_under_way_and_others_are_left_to_kubernetes() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    cluster
        .release("2")
        .world
        .sets
        .values_mut()
        .for_each(|set| set.updates.request = Some(RolloutRequest::Paused));
    cluster.world.sets.get_mut("c").unwrap().updates.strategy = UpdateStrategy::RollingUpdate;
    assert_eq!(evictions(cluster.wait(3_600)), "0:a-1");
    let report = &cluster.decision.reports[0];
    assert_eq!(
        (report.outdated, report.rollout.as_deref(), &report.unguarded[..]),
        (0, Some("3 outdated; paused"), &["c".into()][..])
    );
    cluster.world.assert_warns("rollingUpdate: null");
}

#[test]
fn a_rollout_keeps_its_pace_beside_a_foreign_budget_and_obeys_that_too() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    cluster.add_budget("theirs", BudgetAuthor::Other, Some(Selector::default())).release("2").wait(300);
    assert_eq!(evictions(&cluster), "6:a-1 56:a-0 296:b-1");
    cluster.budgets.get_mut("theirs").unwrap().allows_eviction = false;
    assert_eq!(
        cluster.wait(900).decision.reports[0].rollout.as_deref(),
        Some("3 outdated; waits for the PodDisruptionBudget theirs")
    );
}

#[test]
fn nothing_is_evicted_on_a_spec_that_is_not_observed_or_a_frozen_view() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    cluster.world.sets.get_mut("c").unwrap().progress.observed = false;
    cluster
        .release("2")
        .turn("a-0", Unready)
        .wait(20)
        .world
        .stall(0)
        .sets
        .get_mut("c")
        .unwrap()
        .progress
        .observed = true;
    assert_eq!(evictions(cluster.pass().wait(600)), "");
}

#[test]
fn a_first_install_with_a_bad_image_heals_although_its_ring_is_a_placeholder() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 0)]);
    cluster.release("bad").world.sets.get_mut("r").unwrap().ordinals = 0..3;
    assert_eq!((cluster.pass().wait(600).world.size(), cluster.budgets.len()), (0, 0));
    assert_eq!(evictions(cluster.release("2").wait(600)), "600:r-2 650:r-1 650:r-0");
    assert_eq!((cluster.world.size(), cluster.state().as_str()), (3, "open"));
}

#[test]
fn the_annotation_is_read_as_people_type_it_and_a_slip_is_named() {
    assert_eq!(RolloutRequest::parse(" Managed\n"), RolloutRequest::Managed);
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 3)]);
    cluster.world.policy.manages_disruptions = false;
    cluster.world.pass().assert_warns("set --manage-disruptions");
    cluster
        .world
        .edit("r", |set| set.updates.request = Some(RolloutRequest::parse("true")))
        .assert_warns("write managed or paused");
}

#[test]
fn an_image_that_crashes_after_turning_ready_stays_in_one_zone_or_on_one_pod_and_its_revert_heals() {
    let dynamic = "--allow-dynamic-scaling --replication-factor=3";
    for (flags, most) in [(ZONED, 3), (FLAT, 1), (dynamic, 1), ("--replication-factor=3", 1)] {
        let mut cluster = GuardedWorld::new(flags, &[("a", 3), ("b", 3), ("c", 3)]);
        cluster.release("crash").wait(3_600).restart().wait(3_600);
        let pods: Vec<_> = cluster.evictions.iter().map(|(_, pod)| pod).collect();
        assert!(pods.len() <= most && pods.iter().all(|pod| pod.starts_with('a')), "{flags}: {pods:?}");
        assert!(cluster.release("1").wait(1_200).is_rolled_out(), "{flags}: {}", cluster.rollout());
    }
}

#[test]
fn an_updated_pod_that_dies_later_holds_the_rollout_even_once_it_has_left_the_ring() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 6)]);
    cluster.release("2").wait(100).turn("r-5", Unready).wait(3_600);
    assert_eq!((evictions(&cluster).as_str(), cluster.state().as_str()), ("0:r-5", "closed"));
    assert_eq!(cluster.rollout(), "5 outdated; waits for r-5 to turn available");
}

#[test]
fn a_rollout_that_is_held_by_a_bad_image_lets_no_drain_spread_it() {
    let mut cluster = GuardedWorld::new(ZONED, &[("a", 3), ("b", 3), ("c", 3)]);
    assert_eq!(cluster.release("bad").wait(60).state(), "zone a");
    assert_eq!(cluster.wait(3_600).state(), "zone a");
    assert_eq!((evictions(&cluster).as_str(), cluster.admits("b-0")), ("0:a-2", false));
}

#[test]
fn pods_that_flush_get_the_time_that_membership_gives_them() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
    cluster.world.sets.get_mut("r").unwrap().readers = reader(3, Algorithm::Hashmod);
    cluster.release("2").wait(100).turn("r-0 r-1 r-2 r-3", Unready).wait(599);
    assert_eq!(evictions(&cluster), "0:r-4");
    assert_eq!(cluster.wait(1).evictions.len(), 5);
}

#[test]
fn a_drained_pod_that_is_dead_or_cannot_stop_holds_nothing() {
    for stuck in [Unready, Terminating] {
        let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
        cluster.release("2").wait(60).turn("r-4", stuck).wait(3_600);
        assert_eq!(cluster.evictions.len(), 1);
        cluster.world.sets.get_mut("r").unwrap().drain = Drain::parse("4");
        assert_eq!(cluster.pass().wait(3_600).evictions.len(), 5, "{stuck}");
    }
}

#[test]
fn an_ordered_rollout_names_the_pod_below_that_is_down() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
    let set = cluster.world.sets.get_mut("r").unwrap();
    (set.updates.pod_management, set.drain) = (PodManagement::OrderedReady, Drain::parse("0"));
    cluster.pass().wait(600).turn("r-0", Terminating).release("2").wait(3_600);
    assert!(cluster.rollout().starts_with("4 outdated; waits for r-0, which is drained and down"));
}

#[test]
fn nothing_is_evicted_while_there_can_be_no_budget() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    cluster.owner = None;
    assert_eq!(evictions(cluster.pass().release("2").wait(600)), "");
    assert!(cluster.rollout().contains("owner"));
}

#[test]
fn a_drain_that_asks_every_five_seconds_gets_the_next_opening() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
    cluster.release("2").wait(4);
    while !cluster.admits("r-0") {
        assert_eq!(cluster.wait(5).evictions.len(), 1);
    }
    assert!(cluster.evict("r-0").wait(3_600).is_rolled_out());
}

#[test]
fn a_refused_budget_or_eviction_delays_no_other_ring() {
    for refused in ["generated-main", "a-"] {
        let mut cluster = GuardedWorld::with_two_rings(FLAT, &[("a", 3), ("x", 3)]);
        cluster.budgets.retain(|name, _| !name.starts_with(refused));
        cluster.refused.push(refused.into());
        assert_eq!(evictions(cluster.release("2").wait(600)), "0:x-2 236:x-1 472:x-0", "{refused}");
        assert!(cluster.executor.errors().count() > 0);
        cluster.refused.clear();
        assert!(cluster.wait(900).is_rolled_out() && cluster.executor.errors().count() == 0);
    }
}

#[test]
fn a_refused_eviction_gives_up_its_zone_and_is_tried_again_once_a_minute() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    cluster.refused.push("a-0".into());
    cluster.release("2").wait(1_800);
    assert_eq!((cluster.evictions.len(), cluster.state().as_str()), (5, "open"));
    assert_eq!(
        cluster.rollout(),
        "1 outdated; waits to try a-0 again, whose eviction is refused; remove the cause that `status` quotes under Problems"
    );
    let reads = cluster.pod_reads;
    assert_eq!(cluster.wait(600).pod_reads - reads, 10);
}

#[test]
fn where_every_eviction_is_refused_the_pods_are_not_read_over_and_over() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 9)]);
    cluster.refused.push("r-".into());
    let reads = cluster.release("2").wait(600).pod_reads;
    assert!(cluster.wait(600).pod_reads - reads <= 10);
}

#[test]
fn a_new_ring_with_a_bad_image_heals_although_it_is_not_published_yet() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 3), ("x", 0)]);
    let set = cluster.world.sets.get_mut("x").unwrap();
    (set.ring, set.ordinals, set.progress.update_revision) = (Some("new".into()), 0..3, Some("bad".into()));
    cluster.world.set_base(r#"[{"hashring":"new","tenants":["t"]},{"hashring":"main"}]"#);
    assert_eq!(cluster.pass().wait(600).world.rings(), "main:3");
    assert_eq!(cluster.release("1").wait(600).world.rings(), "new:3 main:3");
}

#[test]
fn a_rollout_stops_at_a_pod_that_comes_back_without_a_dns_name() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 6)]);
    cluster.world.enter("r-0 r-1 r-2 r-3 r-4 r-5", None);
    cluster.release("2").wait(6 + STOP + 1).world.pods.get_mut("r-5").unwrap().host = Some("r-5.typo".into());
    assert_eq!(cluster.pass().wait(3_600).evictions.len(), 1);
    assert_eq!(cluster.rollout(), "5 outdated; waits for r-5 to turn available");
}
