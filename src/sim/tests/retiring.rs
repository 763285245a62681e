//! Scaling by the annotation. The checks see to it that no pod is scaled away with its samples.

use super::script::*;
use crate::{
    rules::scaling::RetiringStep::{self, *},
    sim::state::Head,
    thanos::{DataDir, Shipping, StorageSpec},
};

/// Three zones of three pods, of which b and c follow a.
pub fn nine() -> Setup {
    Setup { replicas: 3, scales_by_annotation: true, scrape_period: Duration::from_secs(5), ..zoned() }
}

impl Simulation {
    fn retiring_step(&self, name: &str) -> Option<RetiringStep> {
        Some(self.retirement_of(pod(name))?.step)
    }

    #[track_caller]
    pub(super) fn reach(&mut self, pod: &str, step: RetiringStep) -> &mut Self {
        self.run_until(|sim| sim.retiring_step(pod) == Some(step))
    }

    /// Goes from nine pods to six, and waits until the three have left the ring.
    pub(super) fn shrink(&mut self) -> &mut Self {
        self.operate(Scale(2)).run_until(|sim| sim.members() == 6)
    }

    /// In the templates and the running pods.
    pub(super) fn edit_storage(&mut self, edit: impl Fn(&mut StorageSpec)) -> &mut Self {
        self.edit_main_ring(|set| edit(&mut set.pod.storage));
        self.receivers.values_mut().for_each(|pod| edit(&mut pod.spec.storage));
        self.api.changed(CacheKind::Pods);
        self.run_for(2)
    }

    pub(super) fn annotate(&mut self, set: usize, replicas: Option<&str>) -> &mut Self {
        self.api.edit_set(set, |set| set.replicas_annotation = replicas.map(Into::into));
        self.run_for(2)
    }

    /// As someone other than the controller would.
    fn set_replicas(&mut self, set: usize, replicas: u32) -> &mut Self {
        self.scale_by_hand(set, replicas);
        self.run_for(4)
    }
}

#[test]
fn growing_is_at_once_and_the_followers_come_along() {
    let mut sim = start(nine());
    assert_eq!(sim.operate(Scale(4)).run_for(1).replicas(), [4, 4, 4]);
    assert_eq!(sim.run_for(20 + 70 + 17).members(), 12);
}

#[test]
fn zones_that_are_raised_one_after_another_are_not_called_unequal() {
    let mut sim = start(nine());
    sim.faults.refused_names.push("c");
    assert_eq!(sim.operate(Scale(6)).run_for(5).replicas(), [6, 6, 3]);
    assert!(!sim.warnings().contains("unequal_zones"));
}

#[test]
fn zones_are_flushed_one_after_another_and_go_after_the_store_delay() {
    let mut sim = start(Setup { replicas: 3, scales_by_annotation: true, ..punctual() });
    assert_eq!((sim.operate(Scale(2)).run_for(5).members(), sim.run_for(45).members()), (9, 6));
    sim.begin_history().assert_loses_nothing();
    assert_timeline(&sim.seen.evictions, "55:a-2, 105:a-2, 241:b-2, 291:b-2, 427:c-2, 477:c-2");
    assert_timeline(&sim.seen.scales, "1009:b=2, 1196:c=2, 1197:a=2");
}

#[test]
fn without_zones_one_pod_restarts_at_a_time_with_the_query_delay_after_each() {
    let mut sim = start(Setup { zones: 0, replicas: 5, ..nine() });
    sim.operate(Scale(3)).assert_loses_nothing();
    assert_eq!(sim.evicted(), "a-4 a-4 a-3 a-3");
    assert!(sim.seen.evictions.windows(2).all(|pair| pair[1].0 - pair[0].0 >= RESTART + 70));
}

#[test]
fn no_drain_stops_retiring_pods_of_two_zones_but_one_that_stays_down_is_given_up() {
    let mut sim = start(nine());
    sim.operate(Scale(2)).reach("b-2", Serving).run_until(|sim| sim.budget_state() == "open").run_for(1);
    assert_eq!(sim.evict_now("b-2").admitted(), "b-0 b-1");
    assert_eq!(sim.run_for(RESTART + 68).causes(), "b-2:retiring");
    assert_eq!(sim.run_for(20).budget_state(), "open");

    assert_eq!(sim.hang("b-2").run_for(595).budget_state(), "zone b");
    assert_eq!((sim.run_for(4 * HOUR).budget_state().as_str(), sim.replicas()), ("open", vec![3, 3, 2]));
    sim.assert_warns("keeps b-2, because it is down");
}

#[test]
fn a_pod_is_not_flushed_while_a_router_has_another_file_or_it_takes_samples() {
    let mut sim = start(Setup { routers_are_visible: true, ..nine() });
    sim.in_a_storm().routers[0].next_look = sim.now + Duration::from_secs(FOREVER);
    // Each removal waits for that router, but only for the grace.
    assert_eq!(sim.operate(Scale(2)).run_for(600).members(), 8);
    assert_eq!((sim.run_for(1_400).members(), sim.evicted().as_str()), (6, ""));
    sim.assert_warns("router0 has another file");

    sim.routers[0].next_look = sim.now;
    sim.reach("a-2", Serving).faults.stray_writes.insert(pod("a-2"));
    assert_eq!(sim.run_for(25).retiring_step("a-2"), Some(Leaving));
    assert_eq!(sim.run_for(1_800).replicas(), [3, 2, 2]);
    sim.faults.stray_writes = PodSet::default();
    sim.assert_ends();
}

#[test]
fn a_broken_bucket_holds_and_mending_it_lets_the_scale_down_finish() {
    let mut sim = start(nine());
    assert_eq!(sim.suffer(BucketFails(FOREVER)).operate(Scale(2)).run_for(HOUR).replicas(), [3, 3, 3]);
    sim.assert_warns("keeps c-2, because its uploads fail");
    assert!(sim.operate(Roll(Good(1))).run_for(1_800).is_rolled_out());
    sim.suffer(BucketFails(0)).assert_loses_nothing();
    assert_eq!(sim.warnings(), "");
}

#[test]
fn without_evidence_it_holds_and_evicts_nothing() {
    let claim = Some(DataDir(0));
    for (data_dir, shipping, why) in [
        (None, Shipping::ToBucket, "persistent volume claim"),
        (claim, Shipping::NoBucket, "it has no bucket"),
        (claim, Shipping::ToBucket, "it gives no answer"),
    ] {
        let mut sim = start(nine());
        sim.faults.blocked_scrapes.extend(why.contains("answer").then_some(""));
        sim.edit_storage(|storage| *storage = StorageSpec { data_dir, shipping, ..*storage });
        sim.operate(Scale(2)).run_for(1_200);
        assert_eq!((sim.evicted().as_str(), sim.replicas(), sim.members()), ("", vec![3, 3, 3], 6));
        sim.assert_warns(why);
        assert_eq!(
            sim.operate(Roll(Good(1))).run_for(1_800).evicted().contains("a-2"),
            data_dir.is_some(),
            "{why}"
        );
    }
}

#[test]
fn a_template_that_is_paused_or_moves_the_data_flushes_nothing() {
    let mut sim = start(nine());
    sim.api.edit_set(0, |set| set.updates.request = Some(RolloutRequest::Paused));
    sim.api.edit_set(1, |set| {
        set.pod.storage.data_dir = Some(DataDir(1));
        set.accepts_storage = true;
    });
    assert_eq!(sim.operate(Scale(2)).run_for(1_500).evicted(), "c-2 c-2");
    sim.assert_warns("keeps b-2, because the newest template keeps its data in another place");
}

#[test]
fn a_bad_template_takes_one_retiring_pod_and_its_revert_heals() {
    let mut sim = start(nine());
    sim.edit_main_ring(|set| set.updates.request = None);
    assert_eq!(sim.operate(Roll(NeverReady)).operate(Scale(2)).run_for(HOUR).seen.evictions.len(), 1);
    sim.assert_warns(&format!("{} is down or unreachable on the newest template", sim.evicted()));
    sim.operate(Pause(false)).operate(Roll(Good(0))).assert_loses_nothing();
}

#[test]
fn a_head_that_no_restart_empties_is_given_four() {
    let mut sim = start(nine());
    sim.shrink().run_for(5).volumes.get_mut(&pod("a-2")).unwrap().head = Head::OneTimestamp;
    assert_eq!(sim.finish().evicted().matches("a-2").count(), 4);
    sim.assert_warns("keeps a-2, because 4 restarts have not emptied the head");

    // As the manual says: until the tenant has written to the pod again.
    sim.operate(Scale(3)).finish().operate(Scale(2)).assert_loses_nothing();
}

#[test]
fn in_any_step_a_new_leader_goes_on_and_a_change_of_mind_lets_the_pods_rejoin() {
    for (step, annotation) in
        [(Leaving, Some("3")), (Flushing, Some("tree")), (Uploading, None), (Serving, Some("3"))]
    {
        start(nine()).operate(Scale(2)).reach("a-2", step).restart().assert_loses_nothing();
        let mut sim = start(nine());
        sim.operate(Scale(2)).reach("a-2", step).annotate(0, annotation).assert_loses_nothing();
        assert_eq!((sim.members(), sim.seen.scales.len()), (9, 0), "{step} {annotation:?}");
    }
}

#[test]
fn a_number_that_the_floor_forbids_changes_nothing() {
    let mut sim = start(Setup { zones: 0, replicas: 5, ..nine() });
    sim.operate(Scale(2)).run_for(HOUR);
    assert_eq!((sim.members(), sim.seen.evictions.len(), sim.seen.scales.len()), (5, 0, 0));
    sim.assert_warns("fewer than 3 members");
    assert_eq!(sim.operate(Roll(NeverReady)).run_for(599).seen.evictions.len(), 1);
}

#[test]
fn a_scale_up_that_never_started_is_taken_back_by_any_leader() {
    assert_eq!(start(nine()).operate(Scale(5)).run_for(5).operate(Scale(3)).run_for(3).replicas(), [3, 3, 3]);

    let mut sim = start(nine());
    sim.operate(Scale(4)).run_for(5).restart().operate(Scale(3)).run_for(10);
    assert_eq!((sim.replicas(), sim.evicted().as_str()), (vec![3, 3, 3], ""));

    // Nobody saw these being added, so they may have samples.
    let mut sim = start(nine());
    sim.suffer(LeaderDies).edit_main_ring(|set| set.replicas = 4);
    sim.faults.unschedulable.insert(pod("a-3"));
    sim.run_for(120).assert_warns("keeps a-3, because it is down");
}

#[test]
fn followers_of_an_autoscaled_zone_leave_and_wait_for_the_store_before_they_flush() {
    let mut sim = start(nine());
    sim.annotate(0, None).set_replicas(0, 2).run_for(390);
    assert_eq!((sim.members(), sim.warnings().as_str()), (6, ""));
    assert_eq!(sim.run_for(650).evicted(), "");
    assert_eq!(sim.finish().evicted(), "b-2 b-2 c-2 c-2");
    assert_eq!(sim.set_replicas(0, 4).replicas(), [4, 4, 4]);

    start(Setup { zones: 2, ..nine() })
        .annotate(0, None)
        .assert_warns("StatefulSet b follows a, whose pods stop without retiring");
}

#[test]
fn someone_elses_change_is_undone_once_an_hour() {
    let mut sim = start(nine());
    assert_eq!(sim.in_a_storm().set_replicas(1, 5).replicas(), [3, 3, 3]);
    assert_eq!(sim.run_for(HOUR).set_replicas(1, 1).replicas(), [3, 3, 3]);
    assert_eq!(sim.run_for(HOUR - 10).set_replicas(1, 1).run_for(2 * HOUR).replicas(), [3, 1, 3]);
    sim.assert_warns("StatefulSet b is no longer scaled to 3");
    assert_eq!(sim.restart().run_for(30).replicas(), [3, 3, 3]);
}

#[test]
fn the_remedy_for_a_rival_lets_a_scale_down_go_on() {
    let mut sim = start(nine());
    sim.shrink().set_replicas(0, 4).set_replicas(0, 4).assert_warns("then restart the controller");
    let replicas = sim.restart().run_for(120).replicas();
    assert_eq!((&replicas[1..], sim.members()), (&[3, 3][..], 6));
    assert!(!sim.warnings().contains("rival_scaler"));
}

#[test]
fn scaling_by_hand_skips_no_step_and_helping_a_scale_up_is_no_rivalry() {
    let mut sim = start(nine());
    assert_eq!(sim.operate(Scale(2)).run_for(10).set_replicas(0, 2).replicas(), [3, 3, 3]);
    sim.assert_ends();

    sim.faults.refused_names.push("a");
    sim.operate(Scale(4)).set_replicas(0, 3).set_replicas(0, 4);
    assert!(!sim.warnings().contains("no longer scaled"));
}
