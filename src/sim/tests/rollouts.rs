//! Which pods the controller evicts, and when.

use kube::core::Selector;

use super::script::*;
use crate::model::{BudgetAuthor, UpdateStrategy};

/// Rings that cannot spare a zone.
fn flat_rings(replicas: u32) -> [Setup; 3] {
    [Mode::ReadyOnly, Mode::Dynamic, Mode::Static].map(|mode| Setup { mode, ..flat(replicas) })
}

#[test]
fn zones_go_one_after_the_other_with_the_delay_only_between_them_and_the_ring_stays() {
    let mut sim = start(Setup { more_flags: "--reconnect-delay=3m --max-unavailable=2", ..zoned() });
    sim.scale_by_hand(0, 4);
    sim.finish().begin_history().operate(Roll(Good(1))).assert_loses_nothing();
    assert_timeline(
        &sim.seen.evictions,
        "0:a-3, 50:a-2, 50:a-1, 100:a-0, 346:b-1, 396:b-0, 642:c-1, 692:c-0",
    );
    assert_eq!(sim.seen.ring_changes, 0);
}

#[test]
fn without_a_delay_a_zone_still_stays_open_until_it_is_done() {
    let mut sim = start(Setup { more_flags: "--reconnect-delay=0", ..zoned() });
    sim.in_a_storm().operate(Roll(Good(1))).assert_ends();
    assert_timeline(&sim.seen.evictions, "0:a-1, 50:a-0, 116:b-1, 166:b-0, 232:c-1, 282:c-0");
}

#[test]
fn a_ring_that_cannot_spare_a_zone_goes_pod_by_pod_with_the_delay_after_each() {
    for copies in [1, 3] {
        let mut sim = start(Setup { copies, mode: Mode::Static, ..flat(3) });
        assert_timeline(&sim.operate(Roll(Good(1))).finish().seen.evictions, "0:a-2, 236:a-1, 472:a-0");
    }
    let mut sim = start(Setup { copies: 5, ..flat(5) });
    assert_timeline(&sim.operate(Roll(Good(1))).run_for(300).seen.evictions, "0:a-4, 236:a-3");
}

#[test]
fn a_bad_image_costs_the_ring_one_pod_for_good_and_its_revert_heals_at_once() {
    let one_copy = Setup { copies: 1, mode: Mode::Static, ..flat(6) };
    for setup in flat_rings(6).into_iter().chain([zoned(), one_copy]) {
        let mut sim = start(setup);
        let first = sim.operate(Roll(NeverReady)).run_for(1_200).restart().run_for(1_199).evicted();
        assert_eq!(sim.rollout(), format!("5 outdated; waits for {first} to turn available"));
        assert!(sim.report().rollout_held);
        sim.operate(Mend).assert_ends();
        assert_timeline(&sim.seen.evictions, &format!("0:{first}, 2400:{first}"));
    }
}

#[test]
fn a_blip_hands_nobody_an_untried_image_and_an_outage_only_one_pod() {
    let mut sim = start(zoned());
    sim.in_a_storm().hang("a-0 b-0 c-0").operate(Roll(NeverReady)).run_for(1_200);
    assert_timeline(&sim.seen.evictions, "30:a-0");
    sim.operate(Roll(Good(1))).assert_ends();
}

#[test]
fn an_updated_pod_must_pass_min_ready_seconds() {
    let mut sim = start(zoned());
    sim.api.edit_set(0, |set| set.min_ready_seconds = 15);
    assert_timeline(&sim.operate(Roll(Good(1))).run_for(100).seen.evictions, "0:a-1, 65:a-0");
}

#[test]
fn ordered_pods_go_highest_first_one_at_a_time_and_never_above_one_that_is_down() {
    let more_flags = "--reconnect-delay=3m --max-unavailable=9";
    let ordered = || start(Setup { is_ordered: true, replicas: 3, more_flags, ..zoned() });
    assert_timeline(&ordered().operate(Roll(Good(1))).run_for(200).seen.evictions, "0:a-2, 50:a-1, 100:a-0");
    assert_timeline(
        &ordered().hang("a-0").operate(Roll(Good(1))).run_for(200).seen.evictions,
        "30:a-0, 80:a-2, 130:a-1",
    );
}

#[test]
fn paused_stops_after_the_pods_under_way_and_others_are_left_to_kubernetes() {
    let mut sim = start(zoned());
    sim.operate(Roll(Good(1))).run_for(5).operate(Pause(true)).run_for(600);
    sim.api.edit_set(2, |set| set.updates.strategy = UpdateStrategy::RollingUpdate);
    let report = sim.in_a_storm().run_for(600).report();
    assert_eq!((report.outdated, &report.unguarded[..]), (0, &["c".into()][..]));
    assert_eq!((sim.evicted().as_str(), sim.rollout()), ("a-1", "3 outdated; paused"));
    sim.assert_warns("rollingUpdate: null");
}

#[test]
fn a_rollout_keeps_its_pace_beside_a_foreign_budget_and_obeys_that_too() {
    let mut sim = start(zoned());
    sim.add_budget("theirs", BudgetAuthor::Other, Some(Selector::default()))
        .operate(Roll(Good(1)))
        .run_for(310);
    assert_timeline(&sim.seen.evictions, "6:a-1, 56:a-0, 296:b-1");
    sim.api.budgets.get_mut("theirs").unwrap().allows_eviction = false;
    sim.api.changed(CacheKind::Budgets);
    assert_eq!(sim.run_for(900).rollout(), "3 outdated; waits for the PodDisruptionBudget theirs");
}

#[test]
fn nothing_is_evicted_on_a_spec_that_is_not_observed_or_a_frozen_view() {
    let mut sim = start(zoned());
    sim.api.edit_set(2, |set| set.is_observed = false);
    assert!(sim.operate(Roll(Good(1))).hang("a-0").run_for(60).rollout().ends_with("the latest spec of c"));
    sim.faults.pod_reads_fail_until = sim.now + Duration::from_secs(FOREVER);
    sim.api.changed(CacheKind::Pods);
    sim.run_for(1).api.edit_set(2, |set| set.is_observed = true);
    assert_eq!(sim.run_for(600).evicted(), "");
}

#[test]
fn a_new_ring_with_a_bad_image_heals_although_it_is_a_placeholder_or_not_published_yet() {
    for (base, rings) in [(None, 1), (Some(r#"[{"hashring":"main"},{"hashring":"own","tenants":["t"]}]"#), 2)]
    {
        let mut sim = start(flat(3));
        sim.operate(GiveTenantItsOwnRing).api.edit_set(3, |set| set.pod.template = NeverReady);
        base.inspect(|base| sim.api.set_base(base));
        assert_eq!((sim.run_for(600).members(), sim.api.published().unwrap().0.len()), (3, rings));
        assert_eq!(sim.api.budgets.len(), 1);
        sim.api.edit_set(3, |set| set.pod.template = Good(1));
        sim.assert_loses_nothing();
        assert_timeline(&sim.seen.evictions, "600:x-2, 650:x-1, 650:x-0");
    }
}

#[test]
fn the_annotation_is_read_as_people_type_it_and_a_slip_is_named() {
    assert_eq!(RolloutRequest::parse(" Managed\n"), RolloutRequest::Managed);
    let mut sim = start(Setup { has_guard: false, ..flat(3) });
    for (word, warning) in [("managed", "set --manage-disruptions"), ("true", "write managed or paused")] {
        sim.edit_main_ring(|set| {
            set.updates.strategy = UpdateStrategy::OnDelete;
            set.updates.request = Some(RolloutRequest::parse(word));
        });
        sim.run_for(1).assert_warns(warning);
    }
}

#[test]
fn an_image_that_crashes_after_turning_ready_stays_in_one_zone_or_on_one_pod_and_its_revert_heals() {
    for setup in flat_rings(9).into_iter().chain([Setup { replicas: 3, ..zoned() }]) {
        let mut sim = start(setup);
        sim.operate(Roll(CrashLoop)).run_for(1_200).restart().run_for(1_200);
        let crashing = sim.pods_that(|pod| pod.spec.template == CrashLoop);
        let most = if sim.setup.zones > 0 { 3 } else { 1 };
        assert!(crashing.len() <= most && crashing.iter().all(|key| key.set == 0), "{}", sim.story());
        sim.operate(Mend).assert_loses_nothing();
    }
}

#[test]
fn an_updated_pod_that_dies_later_holds_the_rollout_even_once_it_has_left_the_ring() {
    let mut sim = start(flat(6));
    sim.operate(Roll(Good(1))).run_for(100).hang("a-5").run_for(HOUR);
    assert_eq!((sim.evicted().as_str(), sim.budget_state().as_str(), sim.members()), ("a-5", "closed", 5));
    assert_eq!(sim.rollout(), "5 outdated; waits for a-5 to turn available");
}

#[test]
fn a_rollout_that_is_held_by_a_bad_image_lets_no_drain_spread_it() {
    let mut sim = start(Setup { replicas: 3, ..zoned() });
    assert_eq!(sim.operate(Roll(NeverReady)).run_for(60).budget_state(), "zone a");
    assert_eq!((sim.run_for(HOUR).evicted().as_str(), sim.admitted().as_str()), ("a-2", "a-0 a-1"));
    assert!(sim.report().reason.contains("a-2"), "{}", sim.report().reason);
}

#[test]
fn pods_that_flush_get_the_time_that_membership_gives_them() {
    let mut sim = start(Setup { algorithm: Algorithm::Hashmod, receivers_route: true, ..flat(5) });
    sim.in_a_storm().operate(Roll(Good(1))).run_for(100).hang("a-0 a-1 a-2 a-3").run_for(597);
    assert_eq!(sim.evicted(), "a-4");
    assert_eq!(sim.run_for(5).seen.evictions.len(), 5);
}

#[test]
fn a_drained_pod_that_is_dead_or_cannot_stop_holds_nothing_once_it_is_released() {
    for is_terminating in [false, true] {
        let mut sim = start(flat(5));
        sim.operate(Roll(Good(1))).run_for(60).hang("a-4");
        let gone_at = sim.now + Duration::from_secs(FOREVER);
        if is_terminating {
            sim.edit_pod("a-4", |pod| pod.phase = PodPhase::Stopping { serves_until: None, gone_at });
        }
        assert_eq!(sim.run_for(1_200).evicted(), "a-4");
        assert_eq!(
            sim.drain("a-4").release_pod("a-4").run_for(1_200).seen.evictions.len(),
            5,
            "{is_terminating}"
        );
    }
}

#[test]
fn an_ordered_rollout_names_the_pod_below_that_is_down() {
    let mut sim = start(Setup { is_ordered: true, ..flat(5) });
    let gone_at = sim.now + Duration::from_secs(FOREVER);
    sim.drain("a-0")
        .run_for(600)
        .edit_pod("a-0", |pod| pod.phase = PodPhase::Stopping { serves_until: None, gone_at });
    sim.operate(Roll(Good(1))).run_for(1_200);
    assert!(sim.rollout().starts_with("4 outdated; waits for a-0, which is drained and down"));
}

#[test]
fn a_drain_that_asks_every_five_seconds_gets_the_next_opening() {
    let mut sim = start(flat(5));
    sim.operate(Roll(Good(1))).run_for(4).operate(DrainNode(2));
    assert_eq!(sim.run_until(|sim| sim.node_drains.is_empty()).evicted(), "a-4");
    sim.assert_loses_nothing();
}

#[test]
fn a_refused_budget_or_eviction_delays_no_other_ring() {
    for refused in ["generated-main", "a-"] {
        let mut sim = start(flat(3));
        sim.operate(GiveTenantItsOwnRing).finish().begin_history();
        sim.api.budgets.retain(|name, _| !name.starts_with(refused));
        sim.api.changed(CacheKind::Budgets);
        sim.faults.refused_names.push(refused);
        sim.operate(Roll(Good(1))).api.edit_set(3, |set| set.pod.template = Good(1));
        assert_eq!(sim.run_for(600).evicted(), "x-2 x-1 x-0", "{refused}");
        assert!(!sim.controller.status.problems.is_empty());
        sim.faults.refused_names.clear();
        assert!(sim.finish().is_rolled_out() && sim.controller.status.problems.is_empty());
    }
}

#[test]
fn a_refused_eviction_gives_up_its_zone_and_is_tried_again_once_a_minute() {
    let mut sim = start(zoned());
    sim.faults.refused_names.push("a-0");
    sim.operate(Roll(Good(1))).run_for(1_800);
    assert_eq!((sim.seen.evictions.len(), sim.budget_state().as_str()), (5, "open"));
    assert_eq!(
        sim.rollout(),
        "1 outdated; waits to try a-0 again, whose eviction is refused; remove the cause that `status` quotes under Problems"
    );
    assert_eq!(sim.begin_history().run_for(600).seen.pod_reads, 10);
}

#[test]
fn where_every_eviction_is_refused_the_pods_are_not_read_over_and_over() {
    let mut sim = start(flat(9));
    sim.faults.refused_names.push("a-");
    assert!(sim.operate(Roll(Good(1))).run_for(600).begin_history().run_for(600).seen.pod_reads <= 10);
}

#[test]
fn a_rollout_stops_at_a_pod_that_comes_back_without_a_dns_name() {
    let mut sim = start(Setup { has_endpoint_slices: true, ..flat(6) });
    assert_eq!(sim.operate(Roll(Nameless)).run_for(HOUR).evicted(), "a-5");
    assert_eq!(sim.rollout(), "5 outdated; waits for a-5 to turn available");
    sim.operate(Mend).assert_loses_nothing();
}

#[test]
fn no_untried_pod_joins_for_a_quorum_that_the_pods_which_wait_to_leave_still_give() {
    let mut sim = start(Setup::example());
    sim.hang("b-0 b-1").operate(Pause(true)).operate(MistypeReplicas("0"));
    sim.api.edit_set(2, |set| (set.pod.template, set.replicas) = (Deaf, 3));
    assert!(!sim.run_for(400).api.members().contains(pod("c-2")), "{}", sim.story());
}
