//! What must hold through any history, judged by Thanos's own placement and not by the guard's formula.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashMap},
};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::cluster::*;
use crate::{
    model::Drain,
    rules::guard::disruption::DisruptionCause,
    thanos::{Layout, Ring},
    time::Time,
};

/// The last is the ring "other".
const SETS: [&str; 4] = ["a", "b", "c", "x"];
const BASES: [&str; 4] = [
    r#"[{"hashring":"main","tenants":["t"]},{"hashring":"other"}]"#,
    r#"[{"hashring":"other","tenants":["u"]},{"hashring":"main"}]"#,
    r#"[{"hashring":"main","tenants":["t"],"algorithm":"ketama"},{"hashring":"other"}]"#,
    r#"[{"hashring":"main"}]"#,
];

#[derive(Clone, Debug)]
enum Step {
    Release(&'static str),
    Drain(String),
    /// Without asking any budget.
    Delete(String),
    Probe(String, Condition),
    Scale(usize, u32),
    Annotate(usize, &'static str),
    Base(&'static str),
    /// The calls for objects whose names begin so.
    Refuse(&'static str),
    /// How many seconds a router now takes to reach a pod.
    Lag(usize, u64),
    /// The pods whose names begin so give no answer.
    Silence(&'static str),
    ResetCounters(usize),
    Request(usize, &'static str),
    BreakBucket,
    /// A router writes to this pod for a moment, member or not.
    Stray(String),
    /// Its container dies without a flush.
    Crash(String),
    Stall,
    Recover,
    Restart,
    Wait(u64),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let pod = || (0..SETS.len(), 0..3u32).prop_map(|(set, ordinal)| format!("{}-{ordinal}", SETS[set]));
    let step = prop_oneof![
        2 => prop::sample::select(&["1", "2", "3", "bad", "crash"][..]).prop_map(Step::Release),
        6 => pod().prop_map(Step::Drain),
        1 => pod().prop_map(Step::Delete),
        3 => (pod(), prop::sample::select(&[Available, Unready][..])).prop_map(|(pod, to)| Step::Probe(pod, to)),
        1 => (0..3usize, 2..=3u32).prop_map(|(set, replicas)| Step::Scale(set, replicas)),
        2 => (0..SETS.len(), prop::sample::select(&["", "0", "2"][..])).prop_map(|(set, text)| Step::Annotate(set, text)),
        1 => prop::sample::select(&BASES[..]).prop_map(Step::Base),
        2 => prop::sample::select(&["generated-main", "generated-other", "a-", "b-1", "x-"][..]).prop_map(Step::Refuse),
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
        Step::Crash(pod) if is_running(&pod) => cluster.world.pods.get_mut(&pod).unwrap().restarts += 1,
        Step::Drain(_) | Step::Delete(_) | Step::Probe(..) | Step::Crash(_) => {}
        Step::Request(set, text) => _ = cluster.request(SETS[set], Some(text)),
        Step::BreakBucket => cluster.disks.is_bucket_broken = true,
        Step::Stray(pod) => {
            cluster.disks.strays.insert(pod);
            cluster.wait(1).disks.strays.clear();
        }
        Step::Scale(set, replicas) => cluster.world.sets.get_mut(SETS[set]).unwrap().ordinals.end = replicas,
        Step::Annotate(set, text) => {
            cluster.world.sets.get_mut(SETS[set]).unwrap().drain = Drain::parse(text)
        }
        Step::Base(base) => _ = cluster.world.set_base(base),
        Step::Refuse(start) => cluster.refused.push(start.into()),
        Step::Lag(router, seconds) => {
            // It keeps the pods that it has reached, and so only ever gets quicker.
            let router = cluster.traffic.routers.get_mut(&format!("router-x{router}")).unwrap();
            router.lag = router.lag.min(seconds);
        }
        Step::Silence(start) => _ = cluster.traffic.silent.insert(start.into()),
        Step::ResetCounters(router) => {
            cluster.traffic.reset(&cluster.world.pods[&format!("router-x{router}")])
        }
        Step::Stall => _ = cluster.world.stall(0),
        Step::Recover => {
            (cluster.world.freshness, cluster.refused) = (Freshness::Current, Vec::new());
            cluster.disks.is_bucket_broken = false;
        }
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
        let sets =
            known.entry(format!("{routers} {} {:?}", ring.algorithm, ring.endpoints)).or_insert_with(lay_out);
        sets.iter().map(|owners| owners.iter().filter(is_down).count()).max().unwrap()
    })
}

/// Whatever a budget admits, and whatever the controller is about to evict, leaves every series its quorum.
fn assert_no_eviction_loses_quorum(cluster: &Cluster) {
    let world = &cluster.world;
    let is_available = |pod: &str| world.pods.get(pod).is_some_and(|pod| pod.condition == Available);
    let is_reached = |pod: &str| {
        is_available(pod)
            && world.now.since(world.pods[pod].ready_changed.unwrap()) >= world.policy.reconnect_delay
    };
    for ring in world.published.rings.0.iter() {
        let members: Vec<_> =
            ring.endpoints.iter().map(|member| member.address.split('.').next().unwrap()).collect();
        let ours = cluster.decision.evictions.iter().map(|eviction| eviction.pod.as_str());
        let mut at_once = vec![ours.filter(|pod| members.contains(pod) && is_available(pod)).collect()];

        // A budget whose write is due or refused is no word of the guard's.
        let is_of_ring = |name: &str| name.starts_with(&format!("generated-{}", ring.name));
        if !cluster.decision.writes.iter().any(|write| is_of_ring(write.name())) {
            let budget = cluster.our_budgets().into_iter().find(|budget| is_of_ring(&budget.name));
            let (selected, free): (Vec<_>, Vec<_>) = (members.iter().copied())
                .filter(|pod| is_available(pod) && cluster.admits(pod))
                .partition(|&pod| budget.is_some_and(|budget| budget.pods.contains(pod)));
            if let Some(budget) = budget.filter(|_| !selected.is_empty()) {
                assert_eq!(
                    budget.pods.iter().filter(|pod| is_available(pod)).count(),
                    budget.min_available + 1
                );
            }
            at_once.extend(selected.into_iter().map(|pod| vec![pod]).chain([free]));
        }
        for evicted in at_once.into_iter().filter(|pods| !pods.is_empty()) {
            let is_down = |pod: &str| evicted.contains(&pod) || !is_reached(pod);
            let may_fail = [0, 1, 1, 1, 2][world.policy.routers.copies() - 1];
            let down = members.iter().filter(|pod| is_down(pod)).count();
            let lost = if down <= may_fail { down } else { most_copies_lost(cluster, ring, is_down) };
            assert!(
                lost <= may_fail,
                "evicting {evicted:?} loses {lost} copies: {:?}",
                cluster.decision.reports
            );
        }
    }
}

fn steps_with_routers() -> impl Strategy<Value = Vec<Step>> {
    let pod = || (0..3usize, 0..2u32).prop_map(|(set, ordinal)| format!("{}-{ordinal}", SETS[set]));
    let step = prop_oneof![
        3 => prop::sample::select(&["2", "3", "deaf"][..]).prop_map(Step::Release),
        4 => pod().prop_map(Step::Drain),
        1 => (0..2usize, prop::sample::select(&[0, 250][..])).prop_map(|(router, lag)| Step::Lag(router, lag)),
        1 => prop::sample::select(&["router-x0", "a-", "b-0", ""][..]).prop_map(Step::Silence),
        2 => (0..2usize).prop_map(Step::ResetCounters),
        2 => Just(Step::Restart),
        10 => prop::sample::select(&[1, 20, 49, 125, 175, 230][..]).prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 1..20)
}

/// By what the routers really reach. A failure counts as explained once any pod is down after the delay.
fn assert_no_second_zone_stops(cluster: &Cluster) {
    thread_local! {
        static EXPLAINED_AT: Cell<Time> = const { Cell::new(Time::EPOCH) };
    }
    let (world, report) = (&cluster.world, &cluster.decision.reports[0]);
    if cluster.evictions.is_empty() && cluster.states.len() == 1 {
        EXPLAINED_AT.set(Time::EPOCH);
    }
    if report.disrupted.iter().any(|pod| {
        !matches!(pod.disruption.cause, DisruptionCause::Reconnecting | DisruptionCause::Unreachable)
    }) {
        EXPLAINED_AT.set(world.now);
    }
    let answers = |pod: &str| !cluster.traffic.silent.iter().any(|start| pod.starts_with(start));
    let is_failed_at = |name: &&str| {
        let Some(pod) = world.pods.get(*name).filter(|pod| pod.condition == Available) else { return false };
        let (ready, delay) = (pod.ready_changed.unwrap(), world.policy.reconnect_delay);
        let mut routers = cluster.traffic.routers.iter().filter(|(name, _)| answers(name));
        let fails = routers.any(|(_, router)| router.reaches_from(pod).is_none_or(|time| time > world.now));
        fails && world.now < ready + 2 * delay && EXPLAINED_AT.get() < ready + delay
    };
    let unreachable: Vec<_> =
        report.with_cause(DisruptionCause::Unreachable).map(|pod| pod.name.as_str()).collect();
    let admitted = if cluster.decision.writes.is_empty() { cluster.admitted() } else { String::new() };
    let stopping = cluster
        .decision
        .evictions
        .iter()
        .map(|eviction| eviction.pod.as_str())
        .chain(admitted.split_whitespace());
    let is_reached = |pod: &&str| {
        cluster
            .traffic
            .routers
            .values()
            .any(|router| router.reaches_from(&world.pods[*pod]).is_some_and(|time| time <= world.now))
    };
    for stops in stopping.filter(is_reached) {
        for first in world.members().into_iter().filter(is_failed_at).chain(unreachable.iter().copied()) {
            assert_eq!(first[..1], stops[..1], "{stops} may stop while routers fail at {first}: {report:?}");
        }
    }
}

fn steps_with_scaling() -> impl Strategy<Value = Vec<Step>> {
    let pod = || (0..3usize, 1..3u32).prop_map(|(set, ordinal)| format!("{}-{ordinal}", SETS[set]));
    let step = prop_oneof![
        5 => prop::sample::select(&["1", "2", "2", "3", "0", "x"][..]).prop_map(|text| Step::Request(0, text)),
        1 => (1..3usize, prop::sample::select(&["a", "2"][..])).prop_map(|(set, text)| Step::Request(set, text)),
        1 => prop::sample::select(&["2", "bad"][..]).prop_map(Step::Release),
        2 => pod().prop_map(Step::Drain),
        1 => pod().prop_map(Step::Delete),
        1 => pod().prop_map(Step::Crash),
        2 => pod().prop_map(Step::Stray),
        1 => (pod(), prop::sample::select(&[Available, Unready][..])).prop_map(|(pod, to)| Step::Probe(pod, to)),
        1 => prop::sample::select(&["a", "b-2", "generated"][..]).prop_map(Step::Refuse),
        1 => Just(Step::BreakBucket),
        1 => Just(Step::Stall),
        2 => Just(Step::Recover),
        2 => Just(Step::Restart),
        10 => prop::sample::select(&[1, 25, 80, 150, 400][..]).prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 1..25)
}

proptest! {
    #![proptest_config(Config { cases: 30, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_state_admits_a_loss_of_quorum_and_every_rollout_ends(
        mode in prop::sample::select(&["", "--allow-only-ready-replicas", "--allow-dynamic-scaling"][..]),
        placement in prop::sample::select(&["hashmod", "ketama", "ketama --use-az-aware-hashring", "ketama --use-az-aware-hashring"][..]),
        copies in prop::sample::select(&[2, 3, 3, 5][..]),
        is_ordered: bool,
        steps in steps(),
    ) {
        let flags = format!("{mode} --replication-factor={copies} --hashrings-algorithm={placement} --max-unavailable=2");
        let mut cluster = Cluster::with_two_rings(&flags, &[("a", 3), ("b", 2), ("c", 2), ("x", 5)]);
        if is_ordered {
            cluster.world.sets.values_mut().for_each(|set| set.updates.pod_management = PodManagement::OrderedReady);
        }
        cluster.inspect = assert_no_eviction_loses_quorum;
        steps.into_iter().for_each(|step| take(&mut cluster, step));

        let repairs = (0..SETS.len()).map(|set| Step::Annotate(set, "")).chain([Step::Base(BASES[0]), Step::Recover]);
        repairs.for_each(|step| take(&mut cluster, step));
        cluster.release("last").wait(3 * 3_600);
        prop_assert!(cluster.is_rolled_out(), "{:?}", cluster.decision.reports);
        prop_assert!(cluster.decision.reports.iter().all(|report| report.state.to_string() == "open"));
    }

    #[test]
    fn no_second_zone_stops_while_routers_fail_at_the_first_and_every_rollout_ends(
        mode in prop::sample::select(&["", "--allow-only-ready-replicas"][..]),
        lags in prop::array::uniform2(prop::sample::select(&[0, 40, 170, 250, NEVER][..])),
        steps in steps_with_routers(),
    ) {
        let mut cluster = Cluster::new(&format!("{mode} --replication-factor=3 --use-az-aware-hashring"), &THREE_ZONES);
        cluster.routers(&lags).inspect = assert_no_second_zone_stops;
        steps.into_iter().for_each(|step| take(&mut cluster, step));

        cluster.traffic.silent.clear();
        cluster.inspect = |_| {};
        [0, 1].into_iter().for_each(|router| take(&mut cluster, Step::Lag(router, 40)));
        prop_assert!(cluster.release("last").wait(3_600).is_rolled_out(), "{:?}", cluster.decision.reports);
        prop_assert_eq!(cluster.state(), "open");
    }

    /// The cluster checks each write of `spec.replicas` against where the samples really are.
    #[test]
    fn no_scale_down_passes_a_pod_whose_samples_are_in_no_bucket_and_every_one_ends(
        flags in prop::sample::select(&[ZONED, ZONED, FLAT, "--replication-factor=3 --use-az-aware-hashring"][..]),
        is_ordered: bool,
        steps in steps_with_scaling(),
    ) {
        let mut cluster = Cluster::new(&format!("{flags} --store-delay=2m"), &[("a", 3), ("b", 3), ("c", 3)]);
        if is_ordered {
            cluster.world.sets.values_mut().for_each(|set| set.updates.pod_management = PodManagement::OrderedReady);
        }
        cluster.request("a", Some("2")).request("b c", Some("a"));
        steps.into_iter().for_each(|step| take(&mut cluster, step));

        take(&mut cluster, Step::Recover);
        cluster.request("a b c", Some("2")).release("last").wait(2 * 3_600);
        prop_assert!(cluster.world.sets.values().all(|set| set.replicas() == 2), "{:?}", cluster.decision);
        prop_assert_eq!((cluster.world.size(), cluster.state()), (6, "open".into()));
    }
}
