//! Who may stop, and the budget that says so.

use kube::core::{Expression, Selector};

use super::script::*;
use crate::{
    k8s::POD_NAME_LABEL,
    model::{BudgetAuthor, LiveBudget},
};

impl Simulation {
    pub(super) fn add_budget(
        &mut self,
        name: &str,
        author: BudgetAuthor,
        selector: Option<Selector>,
    ) -> &mut Self {
        let budget =
            LiveBudget { uid: name.into(), author, selector, allows_eviction: true, evicted: [].into() };
        self.api.budgets.insert(name.into(), budget);
        self.api.changed(CacheKind::Budgets);
        self.run_for(2)
    }

    fn rename_ring(&mut self, name: &'static str) -> &mut Self {
        self.api.set_base(&format!(r#"[{{"hashring":"{name}"}}]"#));
        self.edit_main_ring(|set| set.ring = name);
        self
    }

    /// It comes back in the zone of a-2 and a-3.
    fn move_first_pod(&mut self) -> &mut Self {
        self.node_zones.insert(pod("a-0"), "north");
        self.evict_now("a-0")
    }
}

/// Six pods of one StatefulSet, two in each zone.
fn zones_from_nodes(routers_are_visible: bool) -> Simulation {
    let more_flags = "--reconnect-delay=3m --zones-from-nodes";
    start(Setup { routers_are_visible, has_endpoint_slices: true, more_flags, ..flat(6) })
}

#[test]
fn an_eviction_opens_its_zone_until_routers_have_had_time_and_then_all_close_for_a_moment() {
    let mut sim = start(zoned());
    assert_eq!((sim.admitted().as_str(), sim.our_budgets()[0].min_available), ("a-0 a-1 b-0 b-1 c-0 c-1", 5));
    assert_eq!(sim.evict_now("b-0").admitted(), "b-1");
    assert_eq!(sim.report().reason, "only pods of zone b may stop: b-0 is down");
    assert_eq!(sim.run_for(RESTART + 178).admitted(), "b-0 b-1");
    assert_eq!(sim.run_for(3).admitted(), "");
    assert_timeline(&sim.run_for(60).seen.budget_states, "0:zone b, 230:closed, 240:open");
}

#[test]
fn a_blip_starts_the_delay_again() {
    let mut sim = start(flat(5));
    sim.suffer(Hang(pod("a-0"), 1)).run_for(100).suffer(Hang(pod("a-0"), 1)).run_for(600);
    assert_timeline(&sim.seen.budget_states, "0:closed, 281:open");
}

#[test]
fn the_state_follows_zones_and_quorum() {
    for (setup, down, state) in [
        (zoned(), "a-0 b-0", "closed"),
        (Setup { zones: 2, replicas: 3, ..zoned() }, "a-0", "closed"),
        (flat(6), "a-0", "closed"),
        (Setup { algorithm: Algorithm::Hashmod, ..flat(9) }, "a-0", "closed"),
        (Setup { copies: 5, ..flat(7) }, "a-0", "open"),
        (Setup { copies: 5, ..flat(7) }, "a-0 a-1", "closed"),
        (Setup { copies: 5, ..zoned() }, "a-0", "zone a"),
    ] {
        let mut sim = start(setup);
        assert_eq!(sim.in_a_storm().hang(down).run_for(2).budget_state(), state, "{:?} {down}", sim.setup);
    }
}

#[test]
fn a_ring_without_zone_awareness_has_no_zones() {
    let mut sim = start(Setup { replicas: 1, ..zoned() });
    sim.api.set_base(
        r#"[{"hashring":"main","shuffle_sharding_config":{"shard_size":3,"zone_awareness_disabled":true}}]"#,
    );
    assert_eq!(sim.run_for(5).evict_now("a-0").budget_state(), "closed");
}

#[test]
fn a_pod_that_is_scaled_away_counts_while_routers_may_list_it() {
    let mut sim = start(flat(5));
    sim.operate(Scale(4)).run_for(1).restart().run_for(600);
    assert_timeline(&sim.seen.budget_states, "0:closed, 180:open");
}

#[test]
fn a_member_that_is_down_for_good_keeps_the_others_shut_unless_the_ring_never_had_a_spare_copy() {
    assert_eq!(
        start(Setup { mode: Mode::Static, ..flat(5) }).hang("a-0").run_for(HOUR).budget_state(),
        "closed"
    );

    let mut sim = start(Setup { mode: Mode::Static, copies: 1, ..flat(3) });
    sim.assert_warns("no copy to spare");
    assert_timeline(&sim.hang("a-0").run_for(900).seen.budget_states, "0:closed, 600:open");
    assert_eq!(sim.evict_now("a-1").admitted(), "");
}

#[test]
fn a_frozen_view_closes_and_a_restart_changes_nothing() {
    let mut sim = start(zoned());
    sim.restart().run_for(19).evict_now("a-0").restart().run_for(68).restart().run_for(29);
    sim.faults.pod_reads_fail_until = sim.now + Duration::from_secs(880);
    sim.api.changed(CacheKind::Pods);
    assert_timeline(&sim.run_for(900).seen.budget_states, "20:zone a, 120:closed, 1000:open");
}

#[test]
fn a_role_that_hides_the_pods_closes_the_budget_but_in_static_mode_removes_it() {
    for (mode, states) in [(Mode::ReadyOnly, &["closed"][..]), (Mode::Static, &[])] {
        let mut sim = start(Setup { mode, ..flat(3) });
        sim.faults.pods_are_denied = true;
        let budgets = sim.restart().run_for(600).our_budgets();
        assert_eq!(budgets.iter().map(|budget| budget.state.to_string()).collect::<Vec<_>>(), states);
    }
}

#[test]
fn an_admitted_eviction_counts_before_the_pod_shows_it() {
    let mut sim = start(zoned());
    sim.run_for(1).suffer(WatchStalls(CacheKind::Pods, 30));
    sim.api.budgets.values_mut().for_each(|budget| budget.evicted = ["b-0".into()].into());
    sim.api.changed(CacheKind::Budgets);
    // The disruption controller is late too.
    sim.api.reconciled_versions = sim.api.versions;
    assert_eq!(sim.run_for(1).causes(), "b-0:down");
}

#[test]
fn ours_makes_way_for_a_budget_that_selects_a_member() {
    let name = || POD_NAME_LABEL.to_owned();
    let mut sim = start(zoned());
    for (selector, makes_way) in [
        (Some(Selector::default()), true),
        (None, false),
        (Some(Expression::In(name(), ["c-1".into()].into()).into()), true),
        (Some(Expression::In(name(), ["other-0".into()].into()).into()), false),
        (Some(Expression::NotIn(name(), ["a-0".into()].into()).into()), true),
        (Some(Expression::Exists(name()).into()), true),
        (Some(Expression::DoesNotExist(name()).into()), false),
    ] {
        sim.add_budget("theirs", BudgetAuthor::Other, selector);
        assert_eq!(
            (sim.our_budgets().is_empty(), sim.warnings().contains("delete theirs")),
            (makes_way, makes_way)
        );
        sim.api.budgets.remove("theirs");
        sim.api.changed(CacheKind::Budgets);
        assert_eq!(sim.run_for(5).our_budgets().len(), 1);
    }
}

#[test]
fn of_two_controllers_one_keeps_its_budget_and_both_name_the_other_one() {
    for (peer, ours_left) in [("aaa", 0), ("zzz", 1)] {
        let mut sim = start(zoned());
        sim.add_budget(peer, BudgetAuthor::Peer("old".into()), Some(Selector::default()));
        assert_eq!(sim.our_budgets().len(), ours_left);
        sim.assert_warns(&format!("delete {peer} if the generated ConfigMap old"));
    }
}

#[test]
fn rings_that_share_pods_share_a_budget_and_a_ring_without_pods_has_none() {
    let mut sim = start(flat(4));
    let shared = ["a-0.svc.default.svc.cluster.local:10901", "x-1.far:1", "x-2.far:1"];
    sim.api.set_base(&format!(
        r#"[{{"hashring":"by hand","tenants":["t"],"endpoints":{shared:?}}},
            {{"hashring":"far","tenants":["u"],"endpoints":["x-1.far:1","x-2.far:1","x-3.far:1"]}}, {{"hashring":"main"}}]"#
    ));
    let budgets = sim.run_for(5).our_budgets();
    assert_eq!((budgets.len(), budgets[0].pods.len(), sim.controller.status.disruptions.len()), (1, 4, 2));
}

#[test]
fn a_renamed_ring_keeps_its_state() {
    let mut sim = start(zoned());
    sim.evict_now("a-0").run_for(59).rename_ring("New Name").run_for(60);
    assert!(sim.api.budgets.len() == 1 && sim.our_budgets()[0].name.starts_with("generated-new-name-"));
    assert!(sim.seen.budget_states.iter().all(|(_, state)| state != "open"), "{}", sim.story());
    sim.assert_loses_nothing();
}

#[test]
fn an_old_budget_stays_until_the_renamed_ring_has_its_own() {
    let mut sim = start(zoned());
    sim.faults.refused_names.push("generated-new");
    assert!(sim.rename_ring("new").run_for(600).our_budgets()[0].name.starts_with("generated-main"));
    sim.faults.refused_names.clear();
    assert!(sim.run_for(10).api.budgets.len() == 1 && sim.our_budgets()[0].name.starts_with("generated-new"));
}

#[test]
fn a_slip_in_the_owner_leaves_the_budget_at_work_under_the_owner_it_has() {
    let mut sim = start(flat(5));
    sim.setup.more_flags = "--budget-owner=bsae";
    let budget = sim.restart().hang("a-0").our_budgets()[0];
    assert_eq!((budget.state.to_string().as_str(), budget.owner.name.as_str()), ("closed", "base"));
}

#[test]
fn without_an_owner_no_budget_is_made_and_nothing_is_evicted() {
    let mut sim = start(Setup { more_flags: "--budget-owner=bsae", ..zoned() });
    assert_eq!((sim.operate(Roll(Good(1))).run_for(600).evicted().as_str(), sim.api.budgets.len()), ("", 0));
    assert!(sim.report().rollout_held && sim.rollout().contains("owner"));
    sim.assert_warns("--budget-owner");
}

#[test]
fn a_pod_that_has_come_back_is_disrupted_before_it_joins() {
    let mut sim = start(Setup { more_flags: "--reconnect-delay=3m --scale-timeout=60s", ..flat(5) });
    sim.hang("a-0").run_for(600).recover("a-0").run_for(1);
    assert_eq!((sim.members(), sim.causes().as_str(), sim.admitted().as_str()), (4, "a-0:reconnecting", ""));
}

#[test]
fn a_router_with_fewer_copies_only_tightens_the_guard() {
    let mut sim = start(Setup { mode: Mode::Static, routers_are_visible: true, ..flat(5) });
    sim.routers[0].stated_copies = Some(1);
    sim.api.changed(CacheKind::Pods);
    assert_eq!(sim.run_for(5).budget_state(), "open");
    assert_eq!(sim.hang("a-0").run_for(900).budget_state(), "closed");
}

#[test]
fn a_drained_pod_leaves_in_its_turn_and_is_guarded_for_the_sake_of_queries() {
    let mut sim = start(flat(5));
    assert_eq!((sim.drain("a-4").run_for(8).members(), sim.run_for(3).members()), (5, 4));
    assert_eq!(sim.restart().run_for(175).admitted(), "");
    assert_eq!(sim.run_for(10).evict_now("a-4").causes(), "a-4:retiring");
    assert_eq!(sim.run_for(RESTART + 68).admitted(), "");
    assert_eq!(sim.run_for(5).budget_state(), "open");
}

#[test]
fn serving_pods_leave_in_one_write_where_more_writes_would_save_nothing_or_move_all_series_again() {
    for setup in [Setup { copies: 1, ..flat(6) }, Setup { algorithm: Algorithm::Hashmod, ..flat(6) }] {
        let mut sim = start(setup);
        sim.in_a_storm().edit_main_ring(|set| set.drain_annotation = "3,4,5".into());
        assert_eq!((sim.run_for(12).members(), sim.seen.ring_changes), (3, 1), "{:?}", sim.setup);
    }
}

#[test]
fn a_pod_that_is_down_cannot_refill_an_open_budget_by_coming_back() {
    let mut sim = start(Setup { copies: 5, ..flat(7) });
    let budget = sim.hang("a-0").run_for(1).our_budgets()[0];
    assert_eq!(
        (budget.state.to_string().as_str(), budget.pods.contains("a-0"), budget.min_available),
        ("open", false, 5)
    );
}

#[test]
fn pods_that_blip_in_turn_keep_the_budget_shut_since_the_first_and_a_drain_that_passes_starts_afresh() {
    let mut sim = start(zoned());
    let shut_for = |sim: &Simulation| Some(sim.now.since(sim.report().shut_since?).as_secs());
    for name in ["a-0", "b-0", "c-0"].repeat(3) {
        sim.suffer(Hang(pod(name), 1)).run_for(170);
    }
    assert_eq!((shut_for(&sim), shut_for(sim.run_for(60))), (Some(9 * 170 - 1), None));
    assert_eq!(shut_for(sim.evict_now("a-0").run_for(200).evict_now("a-1").run_for(100)), Some(100));
}

#[test]
fn the_budget_has_the_labels_that_all_selectors_share_unless_a_pod_lacks_one() {
    let mut sim = start(zoned());
    for set in 0..3 {
        let labels = [("app".into(), "receive".into()), ("zone".into(), set.to_string())].into();
        sim.api.edit_set(set, |set| set.pod.labels = labels);
    }
    assert!(sim.run_for(5).our_budgets()[0].match_labels.is_empty());
    sim.operate(Roll(Good(1))).assert_ends();
    assert_eq!(sim.our_budgets()[0].match_labels, [("app".into(), "receive".into())].into());
    assert!(sim.edit_pod("a-0", |pod| pod.spec.labels.clear()).our_budgets()[0].match_labels.is_empty());
}

#[test]
fn a_member_that_came_back_in_another_zone_stops_only_alone_until_routers_know_that() {
    let mut sim = zones_from_nodes(false);
    assert_eq!(sim.move_first_pod().admitted(), "a-1");
    assert_eq!(sim.run_for(RESTART + 100).admitted(), "");
    assert_eq!(sim.run_for(100).evict_now("a-2").admitted(), "a-3");
    assert_eq!(sim.run_for(180).admitted(), "a-0 a-2 a-3");
}

#[test]
fn a_restart_does_not_forget_that_routers_may_have_a_member_in_its_old_zone() {
    let mut sim = zones_from_nodes(false);
    sim.move_first_pod().run_for(RESTART + 200).evict_now("a-2").restart();
    assert_eq!(sim.run_for(60).admitted(), "");
    assert_eq!(sim.run_for(120).admitted(), "a-0 a-2 a-3");
}

#[test]
fn a_member_that_changed_its_zone_stops_only_alone_while_a_router_has_an_older_file() {
    let mut sim = zones_from_nodes(true);
    sim.routers[0].next_look = sim.now + Duration::from_secs(FOREVER);
    assert_eq!(sim.move_first_pod().run_for(RESTART + 470).evict_now("a-2").admitted(), "a-3");
    sim.routers[0].next_look = sim.now;
    assert_eq!(sim.run_for(RESTART + 20).admitted(), "a-0 a-2 a-3");
}

#[test]
fn with_the_guard_off_its_budgets_are_deleted_through_an_outage_and_once_more_a_minute_later() {
    let mut sim = start(zoned());
    let budgets = sim.api.budgets.clone();
    sim.setup.has_guard = false;
    sim.restart().api.budgets = budgets.clone();
    assert_eq!(sim.run_for(50).api.budgets.len(), 1);
    assert_eq!(sim.suffer(ApiFails(100)).run_for(110).api.budgets.len(), 0);
    sim.api.budgets = budgets;
    assert_eq!((sim.run_for(600).api.budgets.len(), sim.restart().api.budgets.len()), (1, 0));
}
