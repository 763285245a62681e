//! Samples that were acknowledged with only two copies, and so need more care than the ring's quorum.

use super::script::*;
use crate::thanos::Shipping;

/// Seven minutes for the file, three hours for a head to be cut, and the store delay.
const UNTIL_SERVED: u64 = 420 + 3 * HOUR + 600;

fn five_pods() -> Setup {
    Setup { zones: 0, replicas: 5, scrape_period: Duration::from_secs(5), ..punctual() }
}

impl Simulation {
    /// The samples of that time have two copies.
    fn crash_for_a_moment(&mut self, name: &str) -> &mut Self {
        self.suffer(Crash(pod(name), 30)).finish().begin_history()
    }

    #[track_caller]
    fn assert_opens_after(&mut self, seconds: u64) {
        assert_eq!(self.run_for(seconds - 30 - self.second()).admitted(), "", "{}", self.story());
        assert_eq!(self.run_for(90).budget_state(), "open", "{}", self.story());
    }
}

#[test]
fn a_pod_that_has_died_is_awaited_until_its_samples_are_served_from_other_copies() {
    for is_drained in [false, true] {
        let mut sim = start(five_pods());
        sim.crash_for_a_moment("a-1").hang("a-0");
        if is_drained {
            sim.drain("a-0");
        }
        assert_eq!(
            (sim.run_for(600).restart().run_for(60).members(), sim.causes().as_str()),
            (4, "a-0:retiring")
        );
        sim.assert_opens_after(UNTIL_SERVED);
        sim.operate(DrainNode(1)).operate(DrainNode(2)).run_until(|sim| sim.node_drains.is_empty());
    }
}

#[test]
fn one_that_stopped_gracefully_is_awaited_only_for_the_store_delay() {
    let mut sim = start(Setup { mode: Mode::Dynamic, more_flags: "--store-delay=20m", ..five_pods() });
    sim.edit_main_ring(|set| set.updates.request = None);
    sim.crash_for_a_moment("a-1").operate(Roll(NeverReady)).evict_now("a-0").assert_opens_after(1_200);
}

#[test]
fn nobody_waits_for_one_that_is_released_or_where_that_saves_nothing() {
    type Before = fn(&mut Simulation) -> &mut Simulation;
    let cases: [(usize, Before); 3] = [
        (3, |sim| sim.release_pod("a-0")),
        (3, |sim| sim.edit_storage(|storage| storage.shipping = Shipping::NoBucket)),
        (1, |sim| sim),
    ];
    for (copies, before) in cases {
        let mut sim = start(Setup { copies, ..five_pods() });
        assert_eq!(before(&mut sim).hang("a-0").run_for(90).budget_state(), "open");
    }
}

#[test]
fn without_a_bucket_a_drained_pod_that_is_evicted_is_awaited_for_the_grace() {
    let mut sim = start(five_pods());
    sim.edit_storage(|storage| storage.shipping = Shipping::NoBucket).drain("a-0").finish();
    sim.operate(Pause(true))
        .operate(Roll(NeverReady))
        .begin_history()
        .evict_now("a-0")
        .assert_opens_after(600);
    assert_eq!(sim.run_for(60).causes(), "");
}

#[test]
fn a_pod_outside_the_ring_that_comes_back_deaf_holds_the_others_and_may_be_replaced_itself() {
    let mut sim = start(five_pods());
    sim.crash_for_a_moment("a-1").drain("a-0").finish().operate(Pause(true)).operate(Roll(Deaf));
    assert_eq!(sim.evict_now("a-0").run_for(400).admitted(), "a-0");
    sim.operate(Mend).assert_loses_nothing();
}

#[test]
fn after_a_zone_was_missing_pods_stop_one_at_a_time_until_those_samples_are_served() {
    let mut sim = start(Setup { replicas: 3, scrape_period: Duration::from_secs(5), ..punctual() });
    sim.api.edit_set(0, |set| set.drain_annotation = "all".into());
    sim.finish().crash_for_a_moment("c-0").operate(Mend).finish().restart().run_for(600);
    assert_eq!(sim.evict_now("b-0").admitted(), "");
    assert!(sim.report().reason.ends_with("as the ring had fewer zones lately"));
    sim.operate(DrainNode(1)).assert_loses_nothing();
    assert_eq!(sim.run_for(UNTIL_SERVED).evict_now("b-0").admitted(), "b-1 b-2");
}

#[test]
fn no_pod_is_evicted_while_its_stateful_set_is_gone_for_the_grace_or_names_another_ring_and_moves_the_data() {
    let mut sim = start(five_pods());
    sim.api.sets[0] = None;
    sim.api.changed(CacheKind::StatefulSets);
    sim.assert_opens_after(600);

    let mut sim = start(five_pods());
    sim.operate(MistypeLabel(0)).operate(Roll(MovesData)).run_for(5).operate(DrainNode(0)).run_for(1_200);
    sim.operate(Mend).assert_loses_nothing();
}

#[test]
fn a_pod_from_a_template_that_moved_the_data_stays_out_after_the_revert() {
    let mut sim = start(Setup::example());
    sim.operate(Roll(MovesData)).operate(Scale(3)).run_for(300).operate(Pause(true)).operate(Roll(Good(0)));
    assert_eq!(sim.run_for(600).members(), 6);
    sim.operate(Mend).assert_loses_nothing();
}
