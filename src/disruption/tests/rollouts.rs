use std::time::Duration;

use super::cluster::*;
use crate::{disruption::Author, membership::UpdateStrategy};

fn evictions(cluster: &Cluster) -> String {
    Cluster::timeline(&cluster.evictions)
}

#[test]
fn zones_go_one_after_the_other_with_the_delay_only_between_them_and_the_ring_stays() {
    let mut cluster = Cluster::new(&format!("{ZONED} --max-unavailable=2"), &[("a", 4), ("b", 2), ("c", 2)]);
    cluster.release("2").wait(3_600);
    assert_eq!(evictions(&cluster), "0:a-3 50:a-2 50:a-1 100:a-0 340:b-1 390:b-0 630:c-1 680:c-0");
    assert!(cluster.is_rolled_out() && cluster.world.writes == 0);
}

#[test]
fn without_a_delay_a_zone_still_stays_open_until_it_is_done() {
    let mut cluster = Cluster::new(&format!("{ZONED} --reconnect-delay=0"), &THREE_ZONES);
    assert_eq!(evictions(cluster.release("2").wait(3_600)), "0:a-1 50:a-0 110:b-1 160:b-0 220:c-1 270:c-0");
}

#[test]
fn a_ring_that_cannot_spare_a_zone_goes_pod_by_pod_with_the_delay_after_each() {
    for copies in [1, 3] {
        let mut cluster = Cluster::new(&format!("--replication-factor={copies}"), &[("r", 3)]);
        assert_eq!(evictions(cluster.release("2").wait(3_600)), "0:r-2 230:r-1 460:r-0");
    }
    let mut cluster = Cluster::new("--replication-factor=5", &[("r", 5)]);
    assert_eq!(evictions(cluster.release("2").wait(300)), "0:r-4 230:r-3");
}

#[test]
fn a_bad_image_costs_the_ring_one_pod_for_good_and_its_revert_heals_at_once() {
    for flags in [ZONED, FLAT, "--allow-dynamic-scaling --replication-factor=3", "--replication-factor=1"] {
        let mut cluster = Cluster::new(flags, &THREE_ZONES);
        cluster.release("bad").wait(3_600).restart().wait(3_600);
        assert_eq!(
            cluster.decision.reports[0].rollout.as_deref(),
            Some("5 outdated; waits for a-1 to turn available")
        );
        assert_eq!(evictions(cluster.release("1").wait(3_600)), "0:a-1 7200:a-1", "{flags}");
        assert!(cluster.is_rolled_out());
    }
}

#[test]
fn a_blip_hands_nobody_an_untried_image_and_an_outage_only_one_pod() {
    let mut cluster = Cluster::new(ZONED, &THREE_ZONES);
    cluster.turn("a-0 b-0 c-0", Unready).release("bad").wait(29);
    assert_eq!(evictions(&cluster), "");
    assert_eq!(evictions(cluster.wait(3_600)), "30:a-0");
    assert!(cluster.release("2").wait(3_600).is_rolled_out());
}

#[test]
fn an_updated_pod_must_pass_min_ready_seconds() {
    let mut cluster = Cluster::new(ZONED, &THREE_ZONES);
    cluster.world.sets.get_mut("a").unwrap().min_ready = Duration::from_secs(15);
    assert_eq!(evictions(cluster.release("2").wait(100)), "0:a-1 65:a-0");
}

#[test]
fn ordered_pods_go_highest_first_one_at_a_time_and_never_above_one_that_is_down() {
    let ordered = || {
        let mut cluster =
            Cluster::new(&format!("{ZONED} --max-unavailable=9"), &[("a", 3), ("b", 3), ("c", 3)]);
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
    let mut cluster = Cluster::new(ZONED, &THREE_ZONES);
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
    let mut cluster = Cluster::new(ZONED, &THREE_ZONES);
    cluster.add_budget("theirs", Author::Other, Some(vec![])).release("2").wait(300);
    assert_eq!(evictions(&cluster), "0:a-1 50:a-0 290:b-1");
    cluster.budgets.get_mut("theirs").unwrap().allows_eviction = false;
    assert_eq!(
        cluster.wait(900).decision.reports[0].rollout.as_deref(),
        Some("3 outdated; waits for the PodDisruptionBudget theirs")
    );
}

#[test]
fn nothing_is_evicted_on_a_spec_that_is_not_observed_or_a_frozen_view() {
    let mut cluster = Cluster::new(ZONED, &THREE_ZONES);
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
    let mut cluster = Cluster::new(FLAT, &[("r", 0)]);
    cluster.release("bad").world.sets.get_mut("r").unwrap().ordinals = 0..3;
    assert_eq!((cluster.pass().wait(600).world.size(), cluster.budgets.len()), (0, 0));
    assert_eq!(evictions(cluster.release("2").wait(600)), "600:r-2 650:r-1 650:r-0");
    assert_eq!((cluster.world.size(), cluster.state().as_str()), (3, "open"));
}

#[test]
fn the_annotation_is_read_as_people_type_it_and_a_slip_is_named() {
    assert_eq!(RolloutRequest::parse(" Managed\n"), RolloutRequest::Managed);
    let mut cluster = Cluster::new(FLAT, &[("r", 3)]);
    cluster.world.policy.manages_disruptions = false;
    cluster.world.pass().assert_warns("set --manage-disruptions");
    cluster
        .world
        .edit("r", |set| set.updates.request = Some(RolloutRequest::parse("true")))
        .assert_warns("write managed or paused");
}
