//! Scaling by the annotation. The cluster itself checks at each scale-down that no sample is lost or hidden.

use super::cluster::*;
use crate::{
    rules::{
        guard::RetiringStep::{
            *, {self},
        },
        membership::Reason,
    },
    thanos::{DataDir, Shipping, StorageSpec},
};

const NINE: [(&str, u32); 3] = [("a", 3), ("b", 3), ("c", 3)];

/// Three zones of three pods that have samples, of which b and c follow a.
pub fn nine(flags: &str) -> GuardedWorld {
    let mut cluster =
        GuardedWorld::new(&format!("{flags} --hashrings-algorithm=ketama --store-delay=5m"), &NINE);
    cluster.request("a", Some("3")).request("b c", Some("a"));
    cluster
}

impl GuardedWorld {
    pub fn step(&self, pod: &str) -> Option<RetiringStep> {
        let mut pods = self.decision.scale_reports.iter().flat_map(|report| &report.retiring);
        Some(pods.find(|found| found.name == pod)?.step)
    }

    pub fn reach(&mut self, pod: &str, step: RetiringStep) -> &mut Self {
        assert!((0..500).any(|_| self.step(pod) == Some(step) || self.wait(5).step(pod) == Some(step)));
        self
    }

    /// Goes from nine pods to six, and waits until the three have left the ring.
    pub fn shrink(&mut self) -> &mut Self {
        self.request("a", Some("2"));
        assert!((0..600).any(|_| self.wait(1).world.size() == 6));
        self
    }

    pub fn sizes(&self) -> Vec<u32> {
        self.world.sets.values().map(|set| set.replicas()).collect()
    }

    pub fn evicted(&self) -> String {
        self.evictions.iter().map(|(_, pod)| pod.as_str()).collect::<Vec<_>>().join(" ")
    }

    pub fn store(&mut self, change: impl Fn(&mut StorageSpec)) -> &mut Self {
        self.world.sets.values_mut().for_each(|set| change(&mut set.storage));
        self.world.pods.values_mut().for_each(|pod| change(&mut pod.storage));
        self.pass()
    }

    #[track_caller]
    pub fn assert_warns(&self, words: &str) {
        assert!(self.warnings().contains(words), "no {words:?} in {:?}", self.warnings());
    }
}

#[test]
fn growing_is_at_once_and_the_followers_come_along() {
    let mut cluster = nine(ZONED);
    assert_eq!(GuardedWorld::timeline(&cluster.request("a", Some("4")).scales), "0:a=4 0:b=4 0:c=4");
    assert_eq!(cluster.wait(START + 70 + 15).world.size(), 12);
}

#[test]
fn zones_are_flushed_one_after_another_and_go_after_the_store_delay() {
    let mut cluster = nine(ZONED);
    cluster.routers(&[40]).request("a", Some("2"));
    assert_eq!((cluster.world.size(), cluster.world.reason("a-2").0), (9, Reason::AwaitsTurn));
    cluster.wait(40);
    assert_eq!((cluster.world.size(), cluster.world.reason("a-2").0), (6, Reason::Retiring));
    cluster.wait(1_200);
    assert_eq!(GuardedWorld::timeline(&cluster.evictions), "105:a-2 155:a-2 291:b-2 341:b-2 477:c-2 527:c-2");
    assert_eq!(GuardedWorld::timeline(&cluster.scales), "566:a=2 752:b=2 940:c=2");
    assert_eq!(cluster.state(), "open");
}

#[test]
fn without_zones_one_pod_restarts_at_a_time_with_the_query_delay_after_each() {
    let mut cluster = GuardedWorld::new(&format!("{FLAT} --store-delay=5m"), &[("r", 5)]);
    cluster.request("r", Some("3")).wait(1_200);
    assert_eq!((cluster.evicted().as_str(), cluster.sizes()), ("r-4 r-4 r-3 r-3", vec![3]));
    assert!(cluster.evictions.windows(2).all(|pair| pair[1].0 - pair[0].0 >= STOP + START + 70));
}

#[test]
fn no_drain_stops_retiring_pods_of_two_zones_but_one_that_stays_down_is_given_up() {
    let mut cluster = nine(ZONED);
    cluster.request("a", Some("2")).reach("b-2", Serving).wait(100);
    assert_eq!(cluster.evict("b-2").admitted(), "b-0 b-1");
    assert_eq!(cluster.wait(STOP + START + 69).causes(), "b-2:retiring");
    assert_eq!(cluster.wait(20).state(), "open");

    assert_eq!(cluster.turn("b-2", Unready).wait(599).state(), "zone b");
    assert_eq!(cluster.wait(600).state(), "open");
    cluster.assert_warns("keeps b-2, because it is down");
    assert_eq!(cluster.sizes(), [2, 3, 2]);
}

#[test]
fn a_pod_is_not_flushed_while_a_reader_has_another_file_or_it_takes_samples() {
    let mut cluster = nine(ZONED);
    cluster.routers(&[0]).traffic.routers.get_mut("router-x0").unwrap().has_old_file = true;
    // Each removal waits for that router, but only for the grace.
    assert_eq!(cluster.request("a", Some("2")).wait(600).world.size(), 8);
    assert_eq!(cluster.wait(1_300).world.size(), 6);
    assert_eq!(cluster.evicted(), "");
    cluster.assert_warns("router-x0 has another file");

    cluster.traffic.routers.get_mut("router-x0").unwrap().has_old_file = false;
    cluster.reach("a-2", Serving).disks.strays.insert("a-2".into());
    assert_eq!(cluster.wait(20).step("a-2"), Some(Leaving));
    assert_eq!(cluster.wait(1_500).sizes(), [3, 2, 2]);
    cluster.disks.strays.clear();
    assert_eq!(cluster.wait(3_600).sizes(), [2, 2, 2]);
}

#[test]
fn a_broken_bucket_holds_and_mending_it_lets_the_scale_down_finish() {
    let mut cluster = nine(ZONED);
    cluster.disks.is_bucket_broken = true;
    assert_eq!(cluster.request("a", Some("2")).wait(3_600).sizes(), [3, 3, 3]);
    cluster.assert_warns("keeps c-2, because its uploads fail");
    assert!(cluster.release("2").wait(1_800).is_rolled_out());

    cluster.disks.is_bucket_broken = false;
    assert_eq!((cluster.wait(600).sizes(), cluster.warnings()), (vec![2, 2, 2], String::new()));
}

#[test]
fn without_evidence_it_holds_and_evicts_nothing() {
    let claim = Some(DataDir(0));
    for (data_dir, shipping, why) in [
        (None, Shipping::ToBucket, "persistent volume claim"),
        (claim, Shipping::NoBucket, "it has no bucket"),
        (claim, Shipping::ToBucket, "it gives no answer"),
    ] {
        let mut cluster = nine(ZONED);
        cluster.traffic.silent.extend(why.contains("answer").then(String::new));
        cluster
            .store(|storage| *storage = StorageSpec { data_dir, shipping, ..*storage })
            .request("a", Some("2"))
            .wait(1_200);
        assert_eq!(
            (cluster.evicted().as_str(), cluster.sizes(), cluster.world.size()),
            ("", vec![3, 3, 3], 6)
        );
        cluster.assert_warns(why);
        assert_eq!(cluster.release("2").wait(1_800).evicted().contains("a-2"), data_dir.is_some(), "{why}");
    }
}

#[test]
fn a_template_that_is_paused_or_moves_the_data_flushes_nothing() {
    let mut cluster = nine(ZONED);
    cluster.world.sets.get_mut("a").unwrap().updates.request = Some(RolloutRequest::Paused);
    let moved = cluster.world.sets.get_mut("b").unwrap();
    moved.storage.data_dir = Some(DataDir(1));
    moved.accepted_storage = Some(moved.storage.token.to_string());
    assert_eq!(cluster.request("a", Some("2")).wait(1_200).evicted(), "c-2 c-2");
    cluster.assert_warns("keeps b-2, because the newest template keeps its data in another place");
}

#[test]
fn a_bad_template_takes_one_retiring_pod_and_its_revert_heals() {
    let mut cluster = nine(ZONED);
    cluster.world.sets.values_mut().for_each(|set| set.updates.request = None);
    assert_eq!(cluster.release("bad").request("a", Some("2")).wait(3_600).evicted(), "c-2");
    cluster.assert_warns("the newest template, on which c-2 is not Ready");

    cluster.world.sets.values_mut().for_each(|set| set.updates.request = Some(RolloutRequest::Managed));
    assert_eq!(cluster.release("1").wait(1_800).sizes(), [2, 2, 2]);
}

#[test]
fn a_head_that_no_restart_empties_is_given_four() {
    let mut cluster = nine(ZONED);
    cluster.disks.claims.get_mut("a-2").unwrap().head = 100;
    assert_eq!(cluster.request("a", Some("2")).wait(3_600).evicted(), "c-2 c-2 a-2 a-2 a-2 a-2 b-2 b-2");
    cluster.assert_warns("only one timestamp");
    cluster.disks.claims.get_mut("a-2").unwrap().head = 0;
    assert_eq!(cluster.wait(400).sizes(), [2, 2, 2]);
}

#[test]
fn in_any_step_a_new_leader_goes_on_and_a_change_of_mind_lets_the_pods_rejoin() {
    for step in [Leaving, Flushing, Uploading, Serving] {
        let retiring = || {
            let mut cluster = nine(ZONED);
            cluster.request("a", Some("2")).reach("a-2", step);
            cluster
        };
        assert_eq!(retiring().restart().wait(1_800).sizes(), [2, 2, 2], "{step}");
        for annotation in [Some("3"), Some("tree"), None] {
            let mut cluster = retiring();
            cluster.request("a", annotation).wait(1_200);
            assert_eq!((cluster.world.size(), cluster.scales.len()), (9, 0), "{step} {annotation:?}");
        }
    }
}

#[test]
fn a_number_that_the_floor_forbids_changes_nothing() {
    let mut cluster = GuardedWorld::new(FLAT, &[("r", 5)]);
    cluster.turn("r-4", Unready).wait(60).request("r", Some("2")).turn("r-4", Available).wait(3_600);
    assert_eq!((cluster.world.size(), cluster.evictions.len(), cluster.scales.len()), (4, 0, 0));
    cluster.world.assert_warns("fewer than 3 members");
    assert_eq!(cluster.release("bad").wait(599).evictions.len(), 1);
}

#[test]
fn a_scale_up_that_never_started_is_taken_back_by_the_leader_that_saw_it() {
    let mut cluster = nine(ZONED);
    assert_eq!(cluster.request("a", Some("5")).wait(5).request("a", Some("3")).sizes(), [3, 3, 3]);

    let mut cluster = nine(ZONED);
    cluster.request("a", Some("4")).wait(5).restart().request("a", Some("3")).wait(10);
    cluster.assert_warns("keeps a-3, because it is down");
    // Once it is up, it shows that it has no tenants.
    assert_eq!((cluster.wait(100).sizes(), cluster.evictions.len()), (vec![3, 3, 3], 0));
}

#[test]
fn followers_of_an_autoscaled_zone_leave_and_wait_for_the_store_before_they_flush() {
    let mut cluster = nine(ZONED);
    cluster.request("a", None).scale("a", 2).wait(380);
    assert_eq!((cluster.world.size(), cluster.world.decision.as_ref().unwrap().warnings.len()), (6, 0));
    assert_eq!(cluster.wait(369).evicted(), "");
    assert_eq!(cluster.wait(1_200).evicted(), "b-2 b-2 c-2 c-2");
    assert_eq!(cluster.scale("a", 4).sizes(), [4, 4, 4]);

    nine(FLAT)
        .request("a", None)
        .world
        .assert_warns("StatefulSet b follows a, whose pods stop without retiring");
}

#[test]
fn someone_elses_change_is_undone_once_an_hour() {
    let mut cluster = nine(ZONED);
    assert_eq!(cluster.scale("b", 5).sizes(), [3, 3, 3]);
    assert_eq!(cluster.wait(3_600).scale("b", 1).sizes(), [3, 3, 3]);
    assert_eq!(cluster.wait(3_599).scale("b", 1).wait(7_200).sizes(), [3, 1, 3]);
    cluster.assert_warns("StatefulSet b is no longer scaled to 3");
    assert_eq!(cluster.request("b", None).request("b", Some("a")).sizes(), [3, 3, 3]);
}

#[test]
fn scaling_by_hand_skips_no_step_and_helping_a_scale_up_is_no_rivalry() {
    let mut cluster = nine(ZONED);
    assert_eq!(cluster.request("a", Some("2")).wait(10).scale("a", 2).sizes(), [3, 3, 3]);
    assert_eq!(cluster.wait(1_800).sizes(), [2, 2, 2]);

    cluster.refused.push("a".into());
    cluster.request("a", Some("4")).scale("a", 3).scale("a", 4);
    assert_eq!(cluster.warnings(), "");
}
