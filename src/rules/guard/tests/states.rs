use kube::core::{Expression, Selector};

use super::cluster::*;
use crate::{
    model::{BudgetAuthor, BudgetNaming, BudgetState, Drain, Labels},
    rules::{health::DisruptionCause, membership::reader},
    thanos::Algorithm,
};

const ALL: &str = "a-0 a-1 b-0 b-1 c-0 c-1";

#[test]
fn an_eviction_opens_its_zone_until_routers_have_had_time_and_then_all_close_for_a_moment() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    assert_eq!((cluster.admitted().as_str(), cluster.our_budgets()[0].min_available), (ALL, 5));
    assert_eq!(cluster.evict("b-0").admitted(), "b-1");
    assert_eq!(cluster.decision.reports[0].reason, "only pods of zone b may stop: b-0 is down");
    assert_eq!(cluster.wait(STOP + START + 179).admitted(), "b-0 b-1");
    assert_eq!(cluster.wait(1).admitted(), "");
    assert_eq!(GuardedWorld::timeline(&cluster.wait(60).states), "0:open 0:zone b 230:closed 240:open");
}

#[test]
fn a_blip_starts_the_delay_again() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
    cluster
        .turn("r-0", Unready)
        .turn("r-0", Available)
        .wait(100)
        .turn("r-0", Unready)
        .turn("r-0", Available)
        .wait(600);
    assert_eq!(GuardedWorld::timeline(&cluster.states), "0:open 0:closed 280:open");
}

#[test]
fn the_state_follows_zones_and_quorum() {
    let five = "--allow-only-ready-replicas --replication-factor=5";
    let zoned_five = &format!("{five} --use-az-aware-hashring");
    let hashmod = &format!("{FLAT} --hashrings-algorithm=hashmod");
    for (flags, sets, down, state) in [
        (ZONED, &THREE_ZONES[..], "a-0 b-0", "closed"),
        (ZONED, &[("a", 3), ("b", 3)], "a-0", "closed"),
        (FLAT, &THREE_ZONES, "a-0", "closed"),
        (hashmod, &[("r", 9)], "r-0", "closed"),
        (five, &[("r", 7)], "r-0", "open"),
        (five, &[("r", 7)], "r-0 r-1", "closed"),
        (zoned_five, &THREE_ZONES, "a-0", "zone a"),
    ] {
        assert_eq!(GuardedWorld::new(flags, sets).turn(down, Unready).state(), state, "{flags} {down}");
    }
}

#[test]
fn a_ring_without_zone_awareness_has_no_zones() {
    let mut cluster = GuardedWorld::new(ZONED, &[("a", 1), ("b", 1), ("c", 1)]);
    cluster.world.set_base(
        r#"[{"hashring":"main","shuffle_sharding_config":{"shard_size":3,"zone_awareness_disabled":true}}]"#,
    );
    assert_eq!(cluster.evict("a-0").state(), "closed");
}

#[test]
fn a_pod_that_died_counts_until_routers_have_dropped_it() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
    cluster.turn("r-0", Unready).wait(600);
    assert_eq!(GuardedWorld::timeline(&cluster.states), "0:open 0:closed 210:open");
    assert_eq!(cluster.our_budgets()[0].min_available, 3);
}

#[test]
fn a_pod_that_left_to_be_replaced_is_awaited_for_the_grace_also_across_a_restart() {
    let mut cluster = GuardedWorld::new("--allow-dynamic-scaling --replication-factor=3", &[("r", 5)]);
    cluster.world.sets.get_mut("r").unwrap().updates.request = None;
    cluster.release("bad").evict("r-0").wait(300);
    assert!(!cluster.world.has("r-0"));
    assert_eq!(cluster.restart().wait(299).state(), "closed");
    assert_eq!(cluster.wait(600).state(), "open");
}

#[test]
fn a_pod_that_is_scaled_away_counts_while_routers_may_list_it() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
    cluster.world.sets.get_mut("r").unwrap().ordinals = 0..4;
    cluster.pass().restart().wait(600);
    assert_eq!(GuardedWorld::timeline(&cluster.states), "0:open 0:closed 180:open");
}

#[test]
fn a_member_that_is_down_for_good_keeps_the_others_shut_unless_the_ring_never_had_a_spare_copy() {
    assert_eq!(
        GuardedWorld::new("--replication-factor=3", &[("r", 5)]).turn("r-0", Unready).wait(7_200).state(),
        "closed"
    );
    for flags in ["--replication-factor=1", ""] {
        let mut cluster = GuardedWorld::new(flags, &[("r", 3)]);
        assert!(cluster.warnings().contains("no copy to spare"));
        cluster.turn("r-0", Unready).wait(7_200);
        assert_eq!(GuardedWorld::timeline(&cluster.states), "0:open 0:closed 600:open");
        assert_eq!(cluster.evict("r-1").admitted(), "");
    }
}

#[test]
fn a_frozen_view_closes_and_a_restart_changes_nothing() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    cluster.restart().wait(10).evict("a-0").restart().wait(90).restart().wait(10);
    cluster.world.stall(5);
    cluster.pass().wait(890).world.freshness = Freshness::Current;
    assert_eq!(GuardedWorld::timeline(&cluster.pass().states), "0:open 10:zone a 110:closed 1000:open");
}

#[test]
fn a_role_that_hides_the_pods_closes_the_budget_but_in_static_mode_removes_it() {
    for (flags, states) in [(FLAT, &[BudgetState::Closed][..]), ("--replication-factor=3", &[])] {
        let mut cluster = GuardedWorld::new(flags, &[("r", 3)]);
        cluster.world.freshness = Freshness::PodsDenied;
        let budgets = cluster.restart().wait(600).our_budgets();
        assert_eq!(budgets.iter().map(|budget| budget.state.clone()).collect::<Vec<_>>(), states);
    }
}

#[test]
fn an_admitted_eviction_counts_before_the_pod_shows_it() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    cluster.budgets.values_mut().for_each(|budget| budget.evicted = ["b-0".into()].into());
    cluster.turn("a-0", Unready);
    assert_eq!(cluster.states[1].1, "closed");
}

#[test]
fn ours_makes_way_for_a_budget_that_selects_a_member() {
    let name = || "name".to_owned();
    for (selector, makes_way) in [
        (Some(Selector::default()), true),
        (None, false),
        (Some(Expression::In(name(), ["c-1".into()].into()).into()), true),
        (Some(Expression::In(name(), ["other-0".into()].into()).into()), false),
        (Some(Expression::NotIn(name(), ["a-0".into()].into()).into()), true),
        (Some(Expression::Exists(name()).into()), true),
        (Some(Expression::DoesNotExist(name()).into()), false),
    ] {
        let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
        cluster.add_budget("theirs", BudgetAuthor::Other, selector);
        assert_eq!(
            (cluster.our_budgets().is_empty(), cluster.warnings().contains("delete theirs")),
            (makes_way, makes_way)
        );
        assert!(cluster.budgets.remove("theirs").is_some());
        assert_eq!(cluster.pass().our_budgets().len(), 1);
    }
}

#[test]
fn of_two_controllers_one_keeps_its_budget_and_both_name_the_other_one() {
    for (peer, ours_left) in [("aaa", 0), ("zzz", 1)] {
        let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
        cluster.add_budget(peer, BudgetAuthor::Peer("old".into()), Some(Selector::default()));
        assert_eq!(cluster.our_budgets().len(), ours_left);
        let warnings = cluster.warnings();
        assert!(warnings.contains(&format!("delete {peer} if the generated ConfigMap old")), "{warnings}");
    }
}

#[test]
fn rings_that_share_pods_share_a_budget_and_a_ring_without_pods_has_none() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 4)]);
    let shared = ["r-0.svc.default.svc.cluster.local:10901", "x:1", "y:1"];
    cluster.world.set_base(&format!(
        r#"[{{"hashring":"by hand","tenants":["t"],"endpoints":{shared:?}}},
            {{"hashring":"far","tenants":["u"],"endpoints":["x:1","y:1","z:1"]}}, {{"hashring":"main"}}]"#
    ));
    cluster.pass();
    assert_eq!(
        (cluster.our_budgets().len(), cluster.our_budgets()[0].pods.len(), cluster.decision.reports.len()),
        (1, 4, 2)
    );
}

#[test]
fn a_renamed_ring_keeps_its_state_and_nothing_is_made_without_an_owner() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    cluster.evict("a-0").wait(60).world.set_base(r#"[{"hashring":"New Name"}]"#);
    cluster.world.sets.values_mut().for_each(|set| set.ring = Some("New Name".into()));
    cluster.pass().wait(60);
    assert!(cluster.budgets.len() == 1 && cluster.our_budgets()[0].name.starts_with("generated-new-name-"));
    // All its members are new to that name.
    assert_eq!(GuardedWorld::timeline(&cluster.states), "0:open 0:zone a 65:closed");
    cluster.owner = None;
    assert!(cluster.pass().budgets.is_empty() && cluster.warnings().contains("--budget-owner"));
}

#[test]
fn any_ring_and_any_configmap_give_a_name_and_a_label_that_kubernetes_accepts() {
    let naming = BudgetNaming::new(&"long.".repeat(50));
    let names = ["", "a/b", "a_b", &"é".repeat(100_000)].map(|ring| naming.name(ring));
    assert!(naming.label().len() <= 63 && names[1] != names[2]);
    for name in names {
        assert!(name.len() <= 253 && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-'), "{name}");
        assert!(naming.could_have_named(&name) && !naming.could_have_named(&format!("{name}-copy")));
    }
}

#[test]
fn a_pod_that_has_come_back_is_disrupted_before_it_joins() {
    let mut cluster = GuardedWorld::new(&format!("{FLAT} --scale-timeout=60s"), &[("r", 5)]);
    assert_eq!(cluster.turn("r-0", Unready).wait(600).state(), "open");
    assert!(!cluster.turn("r-0", Available).wait(1).world.has("r-0"));
    assert_eq!(cluster.decision.reports[0].disrupted[0].disruption.cause, DisruptionCause::Reconnecting);
    assert_eq!(cluster.admitted(), "");
}

#[test]
fn a_reader_with_fewer_copies_only_tightens_the_guard() {
    let mut cluster = GuardedWorld::new("--replication-factor=3", &[("r", 5)]);
    cluster.world.router("router", reader(1, Algorithm::Ketama), Available);
    assert_eq!(cluster.pass().state(), "open");
    assert_eq!(cluster.turn("r-0", Unready).wait(7_200).state(), "closed");
}

#[test]
fn a_drained_pod_is_waited_for_also_if_its_budget_shows_the_eviction_first() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
    cluster.world.sets.get_mut("r").unwrap().drain = Drain::parse("4");
    cluster.pass().wait(600).budgets.values_mut().for_each(|budget| budget.evicted = ["r-4".into()].into());
    cluster.pass().stop("r-4");
    assert_eq!(cluster.pass().causes(), "r-4:retiring");
}

#[test]
fn a_drained_pod_is_guarded_for_the_sake_of_queries_unless_it_fails() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
    cluster.world.sets.get_mut("r").unwrap().drain = Drain::parse("4");
    assert!(cluster.pass().wait(9).world.has("r-4") && !cluster.wait(1).world.has("r-4"));
    assert_eq!(cluster.restart().wait(179).admitted(), "");
    assert_eq!(cluster.wait(1).evict("r-4").causes(), "r-4:retiring");
    assert_eq!(cluster.wait(STOP + START + 69).admitted(), "");
    for _ in 0..3 {
        assert_eq!(cluster.wait(10).turn("r-4", Unready).state(), "open");
        assert_eq!(cluster.wait(10).turn("r-4", Available).state(), "open");
    }
}

#[test]
fn serving_pods_leave_in_one_write_where_more_writes_would_save_nothing_or_move_all_series_again() {
    for flags in [
        "--replication-factor=1 --hashrings-algorithm=ketama",
        "--replication-factor=3 --hashrings-algorithm=hashmod",
    ] {
        let mut cluster = GuardedWorld::new(&format!("--allow-only-ready-replicas {flags}"), &[("r", 6)]);
        cluster.world.sets.get_mut("r").unwrap().drain = Drain::parse("3,4,5");
        assert_eq!((cluster.pass().wait(10).world.size(), cluster.world.writes), (3, 1), "{flags}");
    }
}

#[test]
fn a_pod_that_is_down_cannot_refill_an_open_budget_by_coming_back() {
    let mut cluster = GuardedWorld::new("--replication-factor=5", &[("r", 7)]);
    let budget = cluster.turn("r-0", Unready).our_budgets()[0].clone();
    assert_eq!(
        (budget.state, budget.pods.contains("r-0"), budget.min_available),
        (BudgetState::Open, false, 5)
    );
}

#[test]
fn a_slip_in_the_owner_leaves_the_budget_at_work_under_the_owner_it_has() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
    (cluster.owner_name, cluster.owner) = ("bsae", None);
    let budget = cluster.restart().turn("r-0", Unready).our_budgets()[0].clone();
    assert_eq!((budget.state, budget.owner.name.as_str()), (BudgetState::Closed, "base"));
}

#[test]
fn an_old_budget_stays_until_the_renamed_ring_has_its_own() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    cluster.refused.push("generated-new".into());
    cluster.world.set_base(r#"[{"hashring":"new"}]"#);
    cluster.world.sets.values_mut().for_each(|set| set.ring = Some("new".into()));
    assert!(cluster.pass().wait(600).our_budgets()[0].name.starts_with("generated-main"));
    cluster.refused.clear();
    assert!(
        cluster.wait(10).budgets.len() == 1 && cluster.our_budgets()[0].name.starts_with("generated-new")
    );
}

#[test]
fn pods_that_blip_in_turn_keep_the_budget_shut_since_the_first_and_a_drain_that_passes_starts_afresh() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    let began = cluster.world.now;
    for pod in ["a-0", "b-0", "c-0"].repeat(5) {
        cluster.turn(pod, Unready).turn(pod, Available).wait(170);
    }
    assert_eq!(cluster.decision.reports[0].shut_since, Some(began));
    assert_eq!(cluster.wait(60).decision.reports[0].shut_since, None);

    cluster.evict("a-0").wait(200);
    let second = cluster.world.now;
    assert_eq!(cluster.evict("a-1").wait(100).decision.reports[0].shut_since, Some(second));
}

#[test]
fn the_budget_has_the_labels_that_all_selectors_share_unless_a_pod_lacks_one() {
    let mut cluster = GuardedWorld::new(ZONED, &THREE_ZONES);
    let labels = |zone: &str| [("app".into(), "receive".into()), ("zone".into(), zone.into())].into();
    cluster.world.sets.values_mut().for_each(|set| set.match_labels = labels(&set.name));
    assert!(cluster.pass().our_budgets()[0].match_labels.is_empty());
    cluster.release("2").wait(3_600);
    assert_eq!(cluster.our_budgets()[0].match_labels, [("app".into(), "receive".into())].into());
    cluster.world.pods.get_mut("a-0").unwrap().labels = Labels::default();
    assert!(cluster.pass().our_budgets()[0].match_labels.is_empty());
}

#[test]
fn a_member_that_came_back_in_another_zone_stops_only_alone_until_routers_know_that() {
    let mut cluster = GuardedWorld::new(&format!("{FLAT} --zones-from-nodes"), &[("r", 6)]);
    cluster.world.enter("r-0 r-1", Some("a")).enter("r-2 r-3", Some("b")).enter("r-4 r-5", Some("c"));
    assert_eq!(cluster.pass().wait(200).evict("r-0").wait(STOP + 1).admitted(), "r-1");
    cluster.world.enter("r-0", Some("b"));
    assert_eq!(cluster.pass().wait(START + 100).admitted(), "");
    assert_eq!(cluster.wait(100).evict("r-2").admitted(), "r-3");
    assert_eq!(cluster.wait(180).admitted(), "r-0 r-2 r-3");
}

#[test]
fn a_restart_does_not_forget_that_routers_may_have_a_member_in_its_old_zone() {
    let mut cluster = GuardedWorld::new(&format!("{FLAT} --zones-from-nodes"), &[("r", 6)]);
    cluster.world.enter("r-0 r-1", Some("a")).enter("r-2 r-3", Some("b")).enter("r-4 r-5", Some("c"));
    cluster.pass().wait(200).evict("r-0").wait(STOP + 1);
    cluster.world.enter("r-0", Some("b"));
    cluster.pass().wait(START + 200).evict("r-2").restart();
    assert_eq!(cluster.wait(60).admitted(), "");
    assert_eq!(cluster.wait(120).admitted(), "r-0 r-2 r-3");
}

#[test]
fn a_member_that_changed_its_zone_stops_only_alone_while_a_router_has_an_older_file() {
    let mut cluster = GuardedWorld::new(&format!("{FLAT} --zones-from-nodes"), &[("r", 6)]);
    cluster.world.enter("r-0 r-1", Some("a")).enter("r-2 r-3", Some("b")).enter("r-4 r-5", Some("c"));
    cluster.routers(&[0]).wait(700).evict("r-0").wait(STOP + 1);
    cluster.world.enter("r-0", Some("b"));
    cluster.pass().wait(START + 170);
    cluster.traffic.routers.get_mut("router-x0").unwrap().has_old_file = true;
    assert_eq!(cluster.wait(300).evict("r-2").admitted(), "r-3");
    cluster.traffic.routers.get_mut("router-x0").unwrap().has_old_file = false;
    assert_eq!(cluster.wait(STOP + START + 20).admitted(), "r-0 r-2 r-3");
}
