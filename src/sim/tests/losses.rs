//! Pods that come back without their samples, and templates that would make them.

use super::script::*;
use crate::thanos::Shipping;

/// Seven minutes for the file, three hours for a head to be cut, and the store delay.
const UNTIL_SERVED: u64 = 420 + 3 * HOUR + 600;

fn slow_scrapes() -> Setup {
    Setup { scrape_period: Duration::from_secs(5), ..Setup::example() }
}

impl Simulation {
    /// The samples that were written while c-0 was down then have one copy, in zone b.
    fn lose_the_volume_of_a_0(&mut self) -> &mut Self {
        self.suffer(Crash(pod("c-0"), 30)).finish().begin_history().suffer(LoseVolume(pod("a-0"), 60))
    }

    fn use_empty_dirs(&mut self, shipping: Shipping) -> &mut Self {
        self.edit_storage(|storage| {
            storage.data_dir = None;
            storage.is_ephemeral = true;
            storage.shipping = shipping;
        })
    }
}

#[test]
fn after_a_lost_volume_the_other_zones_wait_until_its_samples_are_served_under_any_leader() {
    for leader_dies_after in [None, Some(1), Some(59), Some(300)] {
        let mut sim = start(slow_scrapes());
        sim.lose_the_volume_of_a_0().operate(Roll(Good(1)));
        if let Some(seconds) = leader_dies_after {
            sim.run_for(seconds).suffer(LeaderDies);
        }
        let rest = UNTIL_SERVED - 60 - sim.run_for(30).second();
        sim.operate(DrainNode(1)).run_for(rest);
        assert_eq!((sim.causes().as_str(), sim.admitted().as_str()), ("a-0:lost_samples", "a-0 a-1"));
        assert!(
            !sim.report().rollout_held && sim.report().shut_since > Some(sim.now - Duration::from_mins(2))
        );
        assert!(sim.count_in_timeline("no other zone may stop until") > 0);
        sim.run_for(200).run_until(|sim| sim.node_drains.is_empty()).assert_loses_nothing();
        assert!(sim.second() < UNTIL_SERVED + 1_800);
    }
}

#[test]
fn the_release_annotation_ends_that_wait_for_good() {
    let mut sim = start(slow_scrapes());
    assert_eq!(sim.lose_the_volume_of_a_0().run_for(600).budget_state(), "zone a");
    assert_eq!(sim.release_pod("a-0").run_for(30).budget_state(), "open");
    assert_eq!(
        sim.edit_pod("a-0", |pod| pod.is_released = false).restart().run_for(60).budget_state(),
        "open"
    );
}

#[test]
fn a_pod_that_has_lost_samples_is_not_scaled_away_before_they_are_served() {
    let mut sim = start(Setup { replicas: 3, ..slow_scrapes() });
    sim.api.edit_set(1, |set| set.replicas_annotation = Some("3".into()));
    sim.api.edit_set(2, |set| set.replicas_annotation = Some("3".into()));
    sim.suffer(LoseVolume(pod("a-2"), 60)).run_for(600).operate(Scale(2));
    assert_eq!((sim.run_for(2 * HOUR).replicas(), sim.budget_state().as_str()), (vec![3, 3, 3], "zone a"));
    assert_eq!(sim.run_for(2 * HOUR).replicas(), [2, 3, 3]);
}

#[test]
fn a_pod_that_was_down_for_longer_than_that_holds_nobody_when_it_comes_back_empty() {
    let mut sim = start(slow_scrapes());
    sim.suffer(LoseVolume(pod("a-0"), UNTIL_SERVED)).run_for(UNTIL_SERVED + 400);
    assert_eq!(sim.budget_state(), "open");
}

#[test]
fn where_waiting_saves_nothing_the_loss_is_only_named() {
    for (copies, shipping) in [(1, Shipping::ToBucket), (3, Shipping::NoBucket)] {
        let mut sim = start(Setup { copies, ..slow_scrapes() });
        sim.in_a_storm().edit_storage(|storage| storage.shipping = shipping);
        assert_eq!(sim.suffer(LoseVolume(pod("a-0"), 20)).run_for(600).budget_state(), "open");
        sim.assert_warns("a-0 has lost the samples on its volume");
    }
}

#[test]
fn neither_retention_nor_a_new_pod_is_a_loss() {
    let mut sim = start(slow_scrapes());
    let after_retention = sim.run_for(2 * HOUR).now - Duration::from_mins(61);
    sim.volumes.get_mut(&pod("a-0")).unwrap().oldest_sample = Some(after_retention);
    sim.operate(Roll(Good(1))).operate(Scale(3)).assert_loses_nothing();
    assert_eq!(sim.count_in_timeline("without its samples"), 0);
}

#[test]
fn a_slow_pod_still_leaves_the_ring_meanwhile_but_is_not_evicted() {
    let mut sim = start(Setup { has_default_workers: true, ..slow_scrapes() });
    sim.lose_the_volume_of_a_0().run_for(600).suffer(FallsSick(pod("b-0"), Sickness::Stuck, FOREVER));
    assert_eq!(sim.run_for(120).members(), 5);
    assert!(!sim.run_for(120).admitted().contains("b-0"));
}

#[test]
fn on_empty_dirs_each_zone_of_a_rollout_waits_for_the_store_delay() {
    let mut sim = start(slow_scrapes());
    sim.use_empty_dirs(Shipping::ToBucket)
        .operate(Roll(Good(1)))
        .run_for(1)
        .assert_warns("[ephemeral_rollout]");
    sim.assert_loses_nothing();
    let first_of = |zone| sim.seen.evictions.iter().find(|(_, pod)| pod.starts_with(zone)).unwrap().0;
    for gap in [first_of("b") - first_of("a"), first_of("c") - first_of("b")] {
        assert!((600..1_000).contains(&gap), "{}", sim.story());
    }
}

#[test]
fn without_a_bucket_that_rollout_waits_until_it_is_accepted() {
    let mut sim = start(slow_scrapes());
    sim.use_empty_dirs(Shipping::NoBucket).operate(Roll(Good(1))).run_for(5).operate(DrainNode(0));
    assert_eq!((sim.run_for(HOUR).evicted().as_str(), sim.admitted().as_str()), ("", ""));
    sim.assert_warns("would destroy all their samples");
    sim.in_a_storm().operate(AcceptStorage).run_until(Simulation::is_rolled_out);
}

#[test]
fn new_names_of_labels_hold_a_rollout_although_the_path_has_been_accepted() {
    let mut sim = start(slow_scrapes());
    sim.edit_storage(|storage| storage.label_names = Some(7)).operate(AcceptStorage);
    sim.edit_main_ring(|set| set.pod.storage.label_names = Some(8));
    assert_eq!(sim.operate(Roll(Good(1))).run_for(1_200).evicted(), "");
    sim.assert_warns("accept-storage=s00000008 ");
}

#[test]
fn no_drain_evicts_an_unready_pod_onto_a_template_that_moves_its_data() {
    let mut sim = start(slow_scrapes());
    sim.hang("a-0").operate(Roll(MovesData)).run_for(5).operate(DrainNode(0)).run_for(1_200);
    assert_eq!(sim.count_in_timeline("the node drain evicts"), 0);
    sim.operate(Mend).assert_loses_nothing();
}

#[test]
fn factor_two_is_warned_of() {
    start(Setup { copies: 2, ..slow_scrapes() }).assert_warns("each stop can hide samples");
}

#[test]
fn a_pod_that_keeps_restarting_is_named_for_half_an_hour() {
    let mut sim = start(slow_scrapes());
    let is_failing = |sim: &Simulation| sim.membership_of(pod("a-0")).unwrap().is_failing;
    for kills in 1..=7 {
        assert_eq!(is_failing(sim.suffer(OomKill(pod("a-0"), 10)).run_for(95)), kills >= 3);
    }
    sim.assert_warns("a-0 keeps restarting, and was last killed");
    assert!(!is_failing(sim.run_for(1_800)));
}

#[test]
fn a_pod_that_was_deleted_by_force_is_awaited_outside_the_ring_until_its_head_is_served() {
    for (fault, is_awaited) in [(DeletePod(pod("a-0")), false), (DeleteByForce(pod("a-0")), true)] {
        let mut sim = start(slow_scrapes());
        sim.faults.unschedulable.insert(pod("a-0"));
        sim.suffer(fault).run_for(HOUR);
        assert_eq!((sim.members(), sim.budget_state() == "zone a"), (5, is_awaited), "{fault:?}");
    }
}
