//! Retirements that could lose or hide a sample, or would wait for ever.

use super::{retiring::nine, script::*};
use crate::{
    rules::scaling::RetiringStep::*,
    thanos::{Image, Shipping},
};

impl Simulation {
    fn evictions_of(&self, pod: &str) -> usize {
        self.evicted().matches(pod).count()
    }

    fn set_tenant(&mut self, name: &str, tenant: Option<&'static str>) -> &mut Self {
        self.volumes.get_mut(&pod(name)).unwrap().tenant = tenant;
        self
    }

    /// Each ring's name and size, as in `main:3 own:0`.
    fn rings(&self) -> String {
        let rings = self.api.published().unwrap().0.iter();
        rings.map(|ring| format!("{}:{}", ring.name, ring.endpoints.len())).collect::<Vec<_>>().join(" ")
    }
}

fn two_rings() -> Simulation {
    let mut sim = start(Setup { zones: 0, ..nine() });
    sim.operate(GiveTenantItsOwnRing).finish().begin_history();
    sim
}

#[test]
fn a_pod_that_accepts_out_of_order_samples_or_hides_its_flags_stays_in_the_ring() {
    let mut sim = start(nine());
    sim.edit_storage(|storage| storage.accepts_out_of_order = true);
    sim.operate(Scale(2)).run_for(4 * HOUR);
    assert_eq!((sim.seen.ring_changes, sim.evicted().as_str()), (0, ""));
    sim.assert_warns("keeps a-2, because it accepts out-of-order samples");

    let mut sim = start(nine());
    sim.edit_storage(|storage| storage.shipping = Shipping::Unknown).operate(Scale(2)).run_for(1_200);
    assert_eq!((sim.seen.ring_changes, sim.evicted().as_str()), (0, ""));
    sim.assert_warns("its flags cannot be read");
}

#[test]
fn once_the_window_is_closed_the_pod_takes_writes_for_two_more_blocks_and_then_retires() {
    let mut sim = start(nine());
    sim.edit_storage(|storage| storage.accepts_out_of_order = true);
    sim.edit_storage(|storage| storage.accepts_out_of_order = false).restart().operate(Scale(2));
    assert_eq!((sim.run_for(4 * HOUR - 10).members(), sim.warnings().as_str()), (9, ""));
    assert_eq!(sim.run_for(HOUR).replicas(), [2, 2, 2]);
}

#[test]
fn a_thanos_that_flushes_idle_tenants_is_never_evicted_and_goes_once_its_head_is_empty() {
    let mut sim = start(Setup { minor_version: 42, ..nine() });
    sim.edit_storage(|storage| storage.accepts_out_of_order = true);
    assert_eq!((sim.operate(Scale(2)).run_for(4 * HOUR).members(), sim.warnings().as_str()), (6, ""));
    (0..2).for_each(|_| sim.flush(pod("c-2")));
    assert_eq!((sim.run_for(3 * HOUR).replicas(), sim.evicted().as_str()), (vec![3, 3, 2], ""));
    sim.assert_warns("keeps b-2, because it may hold out-of-order samples");
}

#[test]
fn there_a_retention_that_ends_before_the_idle_flush_keeps_the_pod_in_the_ring() {
    let mut sim = start(Setup { minor_version: 42, ..nine() });
    sim.edit_storage(|storage| {
        storage.accepts_out_of_order = true;
        storage.retention = Some(Duration::from_hours(12));
        storage.longest_block = Duration::from_hours(8);
    });
    assert_eq!(sim.operate(Scale(2)).run_for(1_200).members(), 9);
    sim.assert_warns("keeps a-2, because it accepts out-of-order samples, and --tsdb.retention");
}

#[test]
fn the_version_that_a_pod_reports_counts_and_not_its_tag_also_under_a_new_leader() {
    for (image, minor_version, members) in [("thanos:0.50.1", 41, 9), ("thanos@sha256:1", 42, 6)] {
        let mut sim = start(Setup { minor_version, ..nine() });
        sim.edit_storage(|storage| {
            storage.accepts_out_of_order = true;
            storage.image = Image::named(image);
        });
        assert_eq!(sim.run_for(120).operate(Scale(2)).run_for(1_200).members(), members);
        assert_eq!(sim.begin_history().restart().run_for(600).seen.ring_changes, 0);
    }
}

#[test]
fn a_deleted_tenant_that_an_old_thanos_still_shows_holds_nothing() {
    for step in [Leaving, Uploading] {
        let mut sim = start(Setup { minor_version: 40, ..nine() });
        sim.operate(Scale(2)).reach("a-2", step);
        sim.edit_pod("a-2", |pod| pod.counters.shows_a_deleted_tenant = true).assert_loses_nothing();
    }
}

#[test]
fn a_hold_has_no_break_where_the_retiring_pod_is_also_asked_as_a_router() {
    let mut sim = start(Setup { receivers_route: true, replicas: 3, ..Setup::example() });
    sim.set_tenant("a-2", Some("team/a")).operate(Scale(2)).run_for(1_200);
    for _ in 0..120 {
        sim.run_for(1).assert_warns("keeps a-2, because");
    }
}

#[test]
fn a_rollout_of_pods_that_accept_out_of_order_samples_is_warned_of_while_it_is_pending() {
    let mut sim = start(nine());
    sim.edit_storage(|storage| storage.accepts_out_of_order = true).operate(Roll(Good(1)));
    sim.run_for(1)
        .assert_warns("the rollout of StatefulSet c restarts pods that accept out-of-order samples");
    assert_eq!(sim.finish().warnings(), "");
}

#[test]
fn only_a_pod_with_samples_from_the_time_of_compaction_is_held_until_it_is_released() {
    let mut sim = start(nine());
    sim.edit_storage(|storage| storage.may_compact = true).run_for(60);
    sim.edit_storage(|storage| storage.may_compact = false).run_for(60).restart();
    sim.volumes.get_mut(&pod("b-2")).unwrap().oldest_sample = Some(sim.now);
    assert_eq!(sim.operate(Scale(2)).run_for(HOUR).replicas(), [3, 2, 3]);
    sim.assert_warns("keeps a-2, because it may have compacted blocks of tenant");
    assert_eq!(sim.release_pod("c-2").run_for(598).replicas(), [3, 2, 3]);
    assert_eq!(sim.run_for(3).replicas(), [3, 2, 2]);
}

#[test]
fn a_release_skips_no_step_of_a_pod_that_is_not_held_and_lets_one_that_is_down_go_at_once() {
    let mut sim = start(nine());
    sim.operate(Scale(2)).release_pod("a-2").reach("a-2", Serving);
    assert_eq!(sim.evictions_of("a-2"), 2);
    sim.run_until(|sim| sim.receivers[&pod("c-2")].is_ready()).in_a_storm().hang("c-2").run_for(5);
    assert_eq!(sim.release_pod("c-2").run_for(2).replicas(), [3, 3, 2]);
}

#[test]
fn a_tenant_with_a_slash_is_not_restarted_out_of_sight() {
    let mut sim = start(nine());
    sim.set_tenant("a-2", Some("team/a"))
        .operate(Scale(2))
        .run_for(1_200)
        .operate(Roll(Good(1)))
        .run_for(HOUR);
    assert_eq!((sim.evictions_of("a-2"), sim.replicas()), (0, vec![3, 2, 2]));
    sim.assert_warns(r#"keeps a-2, because tenant "team/a" has a slash"#);
}

#[test]
fn a_tenant_that_is_gone_holds_the_pod_under_any_leader_until_its_samples_are_in_the_bucket() {
    for step in [Leaving, Flushing, Uploading] {
        let mut sim = start(nine());
        sim.in_a_storm().shrink().run_for(20).reach("a-2", step).set_tenant("a-2", None);
        sim.suffer(Crash(pod("a-2"), 10)).restart().run_for(1_200).restart().run_for(1_200);
        sim.assert_warns(r#"keeps a-2, because tenant "t" had samples"#);
        sim.set_tenant("a-2", Some("t")).assert_ends();
    }
}

#[test]
fn a_tenant_that_thanos_deletes_after_it_is_flushed_holds_nothing() {
    for step in [Uploading, Serving] {
        let mut sim = start(nine());
        sim.operate(Scale(2)).reach("a-2", step);
        // That takes far longer than a store gateway does.
        sim.volumes.get_mut(&pod("a-2")).unwrap().served_by_store = sim.now;
        sim.set_tenant("a-2", None).assert_ends();
    }
}

#[test]
fn a_short_grace_period_is_named_and_raising_it_lets_the_pod_go() {
    let mut sim = start(nine());
    sim.edit_main_ring(|set| set.pod.termination_grace = Duration::from_secs(30));
    sim.operate(Roll(Good(1))).finish().operate(Scale(2)).run_for(HOUR);
    sim.assert_warns("keeps a-2, because it is killed after 30s");
    sim.edit_main_ring(|set| set.pod.termination_grace = Duration::from_mins(15));
    sim.operate(Roll(Good(2))).assert_loses_nothing();
}

#[test]
fn no_follower_goes_to_zero() {
    let mut sim = start(nine());
    assert_eq!((sim.operate(Scale(0)).finish().replicas(), sim.members()), (vec![0, 3, 3], 6));
    sim.assert_warns("it follows a, which goes to 0 replicas");
}

#[test]
fn a_ring_that_is_out_of_the_base_stays_guarded_and_retires_pod_by_pod() {
    let mut sim = two_rings();
    sim.in_a_storm().api.set_base(r#"[{"hashring":"main"}]"#);
    sim.run_for(2).assert_warns("is out of the base");
    assert_eq!(sim.restart().run_for(600).evict_now("x-0").admitted(), "a-0 a-1 a-2");
    assert_eq!(sim.run_for(600).annotate(3, Some("0")).run_for(HOUR).replicas(), [3, 0]);
    assert!(sim.seen.evictions.windows(2).all(|pair| pair[1].0 - pair[0].0 >= RESTART + 70));
    assert_eq!((sim.our_budgets().len(), sim.warnings().as_str()), (1, ""));
}

#[test]
fn a_ring_in_the_base_retires_only_once_no_tenant_is_sent_to_it() {
    let mut sim = two_rings();
    assert_eq!(sim.annotate(3, Some("0")).run_for(1_200).rings(), "own:3 main:3");
    sim.assert_warns("first send its tenants to another");

    // Routers stop sending to the ring before they lose it.
    assert_eq!(sim.operate(RetireOwnRing).run_for(179).rings(), "main:3 own:3");
    assert_eq!(sim.run_for(3).rings(), "main:3 own:0");
    // It goes on if the ring is now taken out.
    sim.run_for(120).api.set_base(r#"[{"hashring":"main"}]"#);
    sim.assert_loses_nothing();
}

#[test]
fn a_statefulset_of_a_ring_that_was_never_ours_is_left_alone() {
    let mut sim = start(Setup { zones: 0, ..nine() });
    sim.operate(GiveTenantItsOwnRing).api.set_base(r#"[{"hashring":"main"}]"#);
    assert_eq!(sim.annotate(3, Some("0")).run_for(HOUR).replicas(), [3, 3]);
    assert_eq!(sim.our_budgets().len(), 1);
}

#[test]
fn creating_a_leader_again_changes_no_ring_and_leaves_its_retiring_pod_guarded() {
    let mut sim = start(nine());
    let leader = sim.operate(Scale(2)).reach("a-2", Serving).begin_history().api.sets[0].take();
    sim.api.changed(CacheKind::StatefulSets);
    assert!(sim.run_for(200).restart().run_for(250).our_budgets()[0].pods.contains("a-2"));
    sim.api.sets[0] = leader;
    sim.api.edit_set(0, |_| {});
    sim.assert_loses_nothing();
    assert_eq!(sim.seen.ring_changes, 0);
}

#[test]
fn a_pause_or_a_refused_eviction_is_a_hold() {
    let mut sim = start(nine());
    sim.api.edit_set(0, |set| set.updates.request = Some(RolloutRequest::Paused));
    sim.faults.refused_names.push("b-2");
    sim.operate(Scale(2)).run_for(1_500);
    for _ in 0..100 {
        sim.run_for(1).assert_warns(
            "keeps a-2, because a flush would bring the newest template, and the rollout is paused",
        );
        sim.assert_warns(
            "keeps b-2, because it must restart to flush its head, but the controller waits to try b-2 again",
        );
    }
}

#[test]
fn a_flush_that_the_budget_never_admits_is_a_hold() {
    let mut sim = start(Setup { more_flags: "--reconnect-delay=3m --removal-delay=never", ..nine() });
    sim.in_a_storm().shrink().hang("a-0 b-0").run_for(1_500);
    sim.assert_warns("keeps c-2, because it must restart to flush its head, but the controller waits");
}

#[test]
fn a_pod_that_keeps_crashing_is_held_without_a_break_and_goes_once_it_stays_up() {
    let mut sim = start(nine());
    sim.operate(Scale(2)).reach("c-2", Serving);
    for crashes in 1..10 {
        sim.suffer(Crash(pod("c-2"), 10)).run_for(210);
        assert_eq!(sim.warnings().contains("keeps c-2, because it keeps restarting"), crashes > 2);
    }
    sim.assert_ends();
}

#[test]
fn a_rare_sender_costs_no_further_restarts_and_is_a_hold() {
    let mut sim = start(nine());
    sim.shrink().run_until(|sim| sim.evictions_of("a-2") == 2);
    for _ in 0..12 {
        sim.run_for(290).faults.stray_writes.insert(pod("a-2"));
        sim.run_for(10).faults.stray_writes = PodSet::default();
    }
    assert_eq!(sim.evictions_of("a-2"), 2);
    sim.assert_warns("it still takes samples");
    assert_eq!(sim.run_for(HOUR).replicas(), [2, 2, 2]);
}

#[test]
fn a_drained_dead_pod_under_ordered_ready_holds_the_pods_above_it_in_plain_words() {
    let mut sim = start(Setup { zones: 0, replicas: 6, is_ordered: true, ..nine() });
    sim.hang("a-0").drain("a-0").release_pod("a-0").operate(Scale(5)).run_for(900);
    sim.assert_warns(
        "keeps a-5, because it must restart to flush its head, but the controller waits for a-0",
    );
    assert!(sim.report().rollout_held && sim.rollout().contains("OrderedReady"));
}
