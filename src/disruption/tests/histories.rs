//! What must hold through any history, judged by Thanos's own placement and not by the guard's formula.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::cluster::*;
use crate::hashring::{Layout, Ring};

const SETS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
enum Step {
    Release(&'static str),
    Drain(String),
    /// Without asking any budget.
    Delete(String),
    Probe(String, Condition),
    Scale(usize, u32),
    Stall,
    Recover,
    Restart,
    Wait(u64),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let pod = || (0..SETS.len(), 0..3u32).prop_map(|(set, ordinal)| format!("{}-{ordinal}", SETS[set]));
    let step = prop_oneof![
        2 => prop::sample::select(&["1", "2", "3", "bad"][..]).prop_map(Step::Release),
        6 => pod().prop_map(Step::Drain),
        1 => pod().prop_map(Step::Delete),
        3 => (pod(), prop::sample::select(&[Available, Unready][..])).prop_map(|(pod, to)| Step::Probe(pod, to)),
        1 => (0..SETS.len(), 2..=3u32).prop_map(|(set, replicas)| Step::Scale(set, replicas)),
        1 => Just(Step::Stall),
        2 => Just(Step::Recover),
        2 => Just(Step::Restart),
        8 => prop::sample::select(&[1, 10, 45, 170, 200, 700][..]).prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 1..40)
}

fn take(cluster: &mut Cluster, step: Step) {
    let is_running = |pod: &str| {
        cluster.world.pods.get(pod).is_some_and(|pod| matches!(pod.condition, Available | Unready))
    };
    match step {
        Step::Release(revision) => _ = cluster.release(revision),
        Step::Drain(pod) if is_running(&pod) && cluster.admits(&pod) => cluster.stop(&pod),
        Step::Delete(pod) if is_running(&pod) => cluster.stop(&pod),
        Step::Probe(pod, to) if is_running(&pod) => _ = cluster.turn(&pod, to),
        Step::Drain(_) | Step::Delete(_) | Step::Probe(..) => {}
        Step::Scale(set, replicas) => cluster.world.sets.get_mut(SETS[set]).unwrap().ordinals.end = replicas,
        Step::Stall => _ = cluster.world.stall(0),
        Step::Recover => cluster.world.freshness = Freshness::Current,
        Step::Restart => _ = cluster.restart(),
        Step::Wait(seconds) => _ = cluster.wait(seconds),
    }
    cluster.pass();
}

/// Laying out a ring is slow, and the same few come up again and again.
fn most_copies_lost(cluster: &Cluster, ring: &Ring, is_down: impl Fn(&str) -> bool) -> usize {
    thread_local! {
        static REPLICA_SETS: RefCell<HashMap<String, BTreeSet<Vec<usize>>>> = RefCell::default();
    }
    let routers = cluster.world.policy.routers;
    let is_down = |index: &&usize| is_down(ring.endpoints[**index].address.split('.').next().unwrap());
    REPLICA_SETS.with_borrow_mut(|known| {
        let lay_out =
            || Layout::new(ring, routers.algorithm.unwrap(), routers.copies()).unwrap().replica_sets();
        let sets = known.entry(format!("{routers} {:?}", ring.endpoints)).or_insert_with(lay_out);
        sets.iter().map(|owners| owners.iter().filter(is_down).count()).max().unwrap()
    })
}

/// Whatever the budget admits, and whatever the controller is about to evict, leaves every series its quorum.
fn assert_no_eviction_loses_quorum(cluster: &Cluster) {
    let (world, ring) = (&cluster.world, &cluster.world.published.rings.0[0]);
    let is_reached = |pod: &str| {
        world.pods.get(pod).is_some_and(|pod| {
            pod.condition == Available
                && world.now.since(pod.ready_changed.unwrap()) >= world.policy.reconnect_delay
        })
    };
    let admitted = cluster.admitted();
    let (selected, free): (Vec<_>, Vec<_>) = (admitted.split_whitespace().filter(|pod| world.has(pod)))
        .partition(|&pod| cluster.our_budgets().iter().any(|budget| budget.pods.contains(pod)));
    let healthy = world
        .members()
        .into_iter()
        .filter(|pod| world.pods.get(*pod).is_some_and(|pod| pod.condition == Available));
    assert!(selected.is_empty() || healthy.count() == cluster.our_budgets()[0].min_available + 1);

    let ours = cluster.decision.evictions.iter().map(|eviction| eviction.pod.as_str());
    let ours = ours.filter(|pod| world.has(pod) && world.pods[*pod].condition == Available).collect();
    for evicted in
        selected.into_iter().map(|pod| vec![pod]).chain([free, ours]).filter(|pods| !pods.is_empty())
    {
        let lost = most_copies_lost(cluster, ring, |pod| evicted.contains(&pod) || !is_reached(pod));
        let may_fail = [0, 1, 1, 1, 2][world.policy.routers.copies() - 1];
        assert!(
            lost <= may_fail,
            "evicting {evicted:?} loses {lost} copies: {}",
            cluster.decision.reports[0].reason
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_state_admits_a_loss_of_quorum_and_every_rollout_ends(
        mode in prop::sample::select(&["", "--allow-only-ready-replicas", "--allow-dynamic-scaling"][..]),
        placement in prop::sample::select(&["hashmod", "ketama", "ketama --use-az-aware-hashring", "ketama --use-az-aware-hashring"][..]),
        copies in prop::sample::select(&[2, 3, 3, 5][..]),
        is_ordered: bool,
        steps in steps(),
    ) {
        let flags = format!("{mode} --replication-factor={copies} --hashrings-algorithm={placement} --max-unavailable=2");
        let mut cluster = Cluster::new(&flags, &[("a", 3), ("b", 2), ("c", 2)]);
        if is_ordered {
            cluster.world.sets.values_mut().for_each(|set| set.updates.pod_management = PodManagement::OrderedReady);
        }
        cluster.inspect = assert_no_eviction_loses_quorum;
        steps.into_iter().for_each(|step| take(&mut cluster, step));

        take(&mut cluster, Step::Recover);
        cluster.release("last").wait(3 * 3_600);
        prop_assert!(cluster.is_rolled_out(), "{:?}", cluster.decision.reports);
        prop_assert_eq!(cluster.state(), "open");
    }
}
