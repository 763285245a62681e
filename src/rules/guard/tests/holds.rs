//! Retirements that could lose or hide a sample, or would wait for ever.

use std::time::Duration;

use super::{cluster::*, retiring::nine};
use crate::{
    model::Drain,
    rules::guard::RetiringStep::*,
    thanos::{OutOfOrder, Shipping},
};

const FOUR_HOURS: u64 = 4 * 3_600;

impl GuardedWorld {
    fn release_pod(&mut self, pod: &str) -> &mut Self {
        self.world.pods.get_mut(pod).unwrap().is_released = true;
        self.pass()
    }

    fn evictions_of(&self, pod: &str) -> usize {
        self.evictions.iter().filter(|(_, evicted)| evicted == pod).count()
    }

    /// Restarts its container.
    fn crash(&mut self, pod: &str) -> &mut Self {
        self.turn(pod, Unready).wait(10).world.pods.get_mut(pod).unwrap().restarts += 1;
        self.turn(pod, Available)
    }
}

/// The ring "main" with the one tenant "t", beside the ring "other".
fn two_rings() -> GuardedWorld {
    let mut cluster =
        GuardedWorld::with_two_rings(&format!("{FLAT} --store-delay=5m"), &[("m", 3), ("o", 3)]);
    cluster.request("m", Some("3"));
    cluster
}

#[test]
fn a_pod_that_accepts_out_of_order_samples_or_hides_its_flags_stays_in_the_ring() {
    let mut cluster = nine(ZONED);
    cluster.store(|storage| storage.out_of_order = OutOfOrder::FlushedWhileActive);
    cluster.request("a", Some("2")).wait(FOUR_HOURS);
    assert_eq!((cluster.world.writes, cluster.evicted().as_str()), (0, ""));
    cluster.assert_warns("keeps a-2, because it accepts out-of-order samples");

    let mut cluster = nine(ZONED);
    cluster.store(|storage| storage.shipping = Shipping::Unknown).request("a", Some("2")).wait(1_200);
    assert_eq!((cluster.world.writes, cluster.evicted().as_str()), (0, ""));
    cluster.assert_warns("its flags cannot be read");
}

#[test]
fn once_the_window_is_closed_the_pod_takes_writes_for_two_more_blocks_and_then_retires() {
    let mut cluster = nine(ZONED);
    cluster.store(|storage| storage.out_of_order = OutOfOrder::FlushedWhileActive);
    cluster.store(|storage| storage.out_of_order = OutOfOrder::Refused).restart().request("a", Some("2"));
    assert_eq!((cluster.wait(FOUR_HOURS - 1).world.size(), cluster.warnings()), (9, String::new()));
    assert_eq!(cluster.wait(1_800).sizes(), [2, 2, 2]);
}

#[test]
fn a_thanos_that_flushes_idle_tenants_is_never_evicted_and_goes_once_its_head_is_empty() {
    let mut cluster = nine(ZONED);
    cluster.store(|storage| storage.out_of_order = OutOfOrder::FlushedWhenIdle);
    cluster.request("a", Some("2")).wait(FOUR_HOURS);
    assert_eq!((cluster.world.size(), cluster.warnings()), (6, String::new()));
    cluster.disks.claims.get_mut("a-2").unwrap().head = 0;
    assert_eq!((cluster.wait(FOUR_HOURS).sizes(), cluster.evicted().as_str()), (vec![2, 3, 3], ""));
    cluster.assert_warns("keeps b-2, because it may hold out-of-order samples");
}

#[test]
fn a_rollout_of_pods_that_accept_out_of_order_samples_is_warned_of_while_it_is_pending() {
    let mut cluster = nine(ZONED);
    cluster.store(|storage| storage.out_of_order = OutOfOrder::FlushedWhenIdle).release("2");
    cluster.world.assert_warns("the rollout of StatefulSet c restarts pods that accept out-of-order samples");
    assert_eq!(cluster.wait(3_600).world.decision.as_ref().unwrap().warnings, []);
}

#[test]
fn only_a_pod_with_samples_from_the_time_of_compaction_is_held_until_it_is_released() {
    let mut cluster = nine(ZONED);
    cluster.store(|storage| storage.may_compact = true).wait(60);
    cluster.store(|storage| storage.may_compact = false).wait(60).restart();
    cluster.disks.claims.get_mut("b-2").unwrap().oldest_sample = Some(cluster.world.now);
    assert_eq!(cluster.request("a", Some("2")).wait(3_600).sizes(), [3, 2, 3]);
    cluster.assert_warns("keeps a-2, because it may have compacted blocks of tenant");
    assert_eq!(cluster.release_pod("a-2").wait(299).sizes(), [3, 2, 3]);
    assert_eq!(cluster.wait(2).sizes(), [2, 2, 3]);
}

#[test]
fn a_release_skips_no_step_of_a_pod_that_is_not_held_and_lets_one_that_is_down_go_at_once() {
    let mut cluster = nine(ZONED);
    cluster.request("a", Some("2")).release_pod("a-2").reach("a-2", Serving);
    assert_eq!(cluster.evictions_of("a-2"), 2);
    assert_eq!(cluster.turn("c-2", Unready).wait(5).release_pod("c-2").sizes(), [3, 3, 2]);
}

#[test]
fn a_tenant_with_a_slash_is_not_restarted_out_of_sight() {
    let mut cluster = nine(ZONED);
    cluster.disks.claims.get_mut("a-2").unwrap().tenant = "team/a".into();
    cluster.request("a", Some("2")).wait(1_200).release("2").wait(3_600);
    assert_eq!((cluster.evictions_of("a-2"), cluster.sizes()), (0, vec![3, 2, 2]));
    cluster.assert_warns(r#"keeps a-2, because tenant "team/a" has a slash"#);
}

#[test]
fn a_tenant_that_is_gone_holds_the_pod_under_any_leader_until_its_samples_are_in_the_bucket() {
    for step in [Leaving, Flushing, Uploading] {
        let mut cluster = nine(ZONED);
        cluster.disks.claims.get_mut("a-2").unwrap().tenant = "t".into();
        cluster.shrink().wait(20).reach("a-2", step);
        let volume = cluster.disks.claims.remove("a-2").unwrap();
        cluster.crash("a-2").restart().wait(1_800).restart().wait(1_800);
        cluster.assert_warns(r#"keeps a-2, because tenant "t" had samples"#);
        cluster.disks.claims.insert("a-2".into(), volume);
        assert_eq!(cluster.wait(1_200).sizes(), [2, 2, 2], "{step}");
    }
}

#[test]
fn a_tenant_that_thanos_deletes_after_it_is_flushed_holds_nothing() {
    for step in [Uploading, Serving] {
        let mut cluster = nine(ZONED);
        cluster.request("a", Some("2")).reach("a-2", step).disks.claims.remove("a-2");
        assert_eq!(cluster.wait(1_200).sizes(), [2, 2, 2], "{step}");
    }
}

#[test]
fn a_short_grace_period_is_named_and_raising_it_lets_the_pod_go() {
    let mut cluster = nine(ZONED);
    cluster.termination_grace = Duration::from_secs(STOP);
    cluster.release("2").wait(3_600).request("a", Some("2")).wait(3_600);
    cluster.assert_warns("keeps a-2, because it is killed after 30s");
    cluster.termination_grace = Duration::from_mins(15);
    assert_eq!(cluster.release("3").wait(3_600).sizes(), [2, 2, 2]);
}

#[test]
fn no_follower_goes_to_zero() {
    let mut cluster = nine(ZONED);
    assert_eq!(cluster.request("a", Some("0")).wait(3_600).sizes(), [0, 3, 3]);
    assert_eq!(cluster.world.size(), 6);
    cluster.world.assert_warns("it follows a, which goes to 0 replicas");
}

#[test]
fn a_ring_that_is_out_of_the_base_stays_guarded_and_retires_pod_by_pod() {
    let mut cluster = two_rings();
    cluster.world.set_base(r#"[{"hashring":"other"}]"#).assert_warns("is out of the base");
    cluster.restart().wait(600).evict("m-0");
    assert_eq!(cluster.admitted(), "o-0 o-1 o-2");
    assert_eq!(cluster.wait(600).request("m", Some("0")).wait(3_600).sizes(), [0, 3]);
    assert!(cluster.evictions.windows(2).all(|pair| pair[1].0 - pair[0].0 >= STOP + START + 70));
    assert_eq!(cluster.our_budgets().len(), 1);
    assert_eq!(cluster.world.decision.as_ref().unwrap().warnings, []);
}

#[test]
fn a_ring_in_the_base_retires_only_once_no_tenant_is_sent_to_it() {
    let mut cluster = two_rings();
    assert_eq!(cluster.request("m", Some("0")).wait(1_200).world.rings(), "main:3 other:3");
    cluster.assert_warns("first send its tenants to another");

    cluster.world.set_base(r#"[{"hashring":"other"},{"hashring":"main","tenants":["t"]}]"#);
    // Routers stop sending to the ring before they lose it.
    assert_eq!(cluster.pass().wait(179).world.rings(), "other:3 main:3");
    assert_eq!(cluster.wait(1).world.rings(), "other:3 main:0");
    cluster.pass().wait(120);
    // It goes on if the ring is now taken out.
    cluster.world.set_base(r#"[{"hashring":"other"}]"#);
    assert_eq!(cluster.pass().wait(3_600).sizes(), [0, 3]);
}

#[test]
fn a_statefulset_of_a_ring_that_was_never_ours_is_left_alone() {
    let mut cluster = two_rings();
    cluster.world.edit("x", |set| (set.ring, set.ordinals) = (Some("theirs".into()), 0..3));
    assert_eq!(cluster.request("x", Some("0")).wait(3_600).sizes(), [3, 3, 3]);
    assert_eq!(cluster.our_budgets().len(), 2);
}

#[test]
fn creating_a_leader_again_changes_no_ring_and_leaves_its_retiring_pod_guarded() {
    let mut cluster = nine(ZONED);
    cluster.request("a", Some("2")).reach("a-2", Serving).wait(60);
    let (leader, writes) = (cluster.world.sets.remove("a").unwrap(), cluster.world.writes);
    cluster.pass().wait(200).restart().wait(200).evict("b-0");
    assert_eq!(cluster.admitted(), "b-1 b-2");
    cluster.world.sets.insert("a".into(), leader);
    assert_eq!(cluster.pass().wait(1_800).sizes(), [2, 2, 2]);
    assert_eq!(cluster.world.writes, writes);
}

#[test]
fn a_pause_or_a_refused_eviction_is_a_hold() {
    let mut cluster = nine(ZONED);
    cluster.world.sets.get_mut("a").unwrap().updates.request = Some(RolloutRequest::Paused);
    cluster.refused.push("b-2".into());
    cluster.request("a", Some("2")).wait(1_200);
    for _ in 0..100 {
        cluster.wait(1).assert_warns(
            "keeps a-2, because a flush would bring the newest template, and the rollout is paused",
        );
        cluster.assert_warns(
            "keeps b-2, because it must restart to flush its head, but the controller waits to try b-2 again",
        );
    }
}

#[test]
fn a_flush_that_the_budget_never_admits_is_a_hold() {
    let mut cluster = nine(&format!("{ZONED} --removal-delay=never"));
    cluster.shrink().turn("a-0 b-0", Unready).wait(1_200);
    cluster.assert_warns("keeps c-2, because it must restart to flush its head, but the controller waits");
}

#[test]
fn a_pod_that_keeps_crashing_is_held_without_a_break_and_goes_once_it_stays_up() {
    let mut cluster = nine(ZONED);
    cluster.request("a", Some("2")).reach("c-2", Serving);
    for crashes in 1..10 {
        cluster.crash("c-2").wait(200);
        assert_eq!(cluster.warnings().contains("keeps c-2, because it keeps restarting"), crashes > 2);
    }
    assert_eq!(cluster.wait(600).sizes(), [2, 2, 2]);
}

#[test]
fn a_rare_sender_costs_no_further_restarts_and_is_a_hold() {
    let mut cluster = nine(ZONED);
    cluster.shrink();
    assert!((0..900).any(|_| cluster.wait(1).evictions_of("a-2") == 2));
    for _ in 0..12 {
        cluster.wait(290).disks.strays.insert("a-2".into());
        cluster.wait(10).disks.strays.clear();
    }
    assert_eq!(cluster.evictions_of("a-2"), 2);
    cluster.assert_warns("keeps a-2, because it still takes samples");
    assert_eq!(cluster.wait(3_600).sizes(), [2, 2, 2]);
}

#[test]
fn a_drained_dead_pod_under_ordered_ready_holds_the_pods_above_it_in_plain_words() {
    let mut cluster = GuardedWorld::new(&format!("{FLAT} --store-delay=5m"), &[("r", 6)]);
    let set = cluster.world.sets.get_mut("r").unwrap();
    (set.updates.pod_management, set.drain) = (PodManagement::OrderedReady, Drain::parse("0"));
    cluster.turn("r-0", Unready).request("r", Some("5")).wait(600);
    cluster.assert_warns(
        "keeps r-5, because it must restart to flush its head, but the controller waits for r-0",
    );
    assert!(cluster.decision.reports[0].rollout_held && cluster.rollout().contains("OrderedReady"));
}
