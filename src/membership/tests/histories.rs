//! What must hold through any history. The checks restate Thanos's limits, and share no code with the rules.

use std::collections::BTreeMap;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::world::*;
use crate::hashring::Ring;

const SETS: [&str; 3] = ["a", "b", "c"];
const MOST_REPLICAS: u32 = 6;

#[derive(Clone, Debug)]
enum Step {
    Scale(usize, u32),
    Pod(usize, u32, Condition),
    /// Every pod of a StatefulSet at once.
    Zone(usize, Condition),
    Drain(usize, &'static str),
    DeleteSet(usize),
    Shard(u32),
    See(Freshness),
    Stall(u64),
    Restart,
    Wait(u64),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let set = || 0..SETS.len();
    let condition = || {
        prop::sample::select(
            &[Available, Available, Available, Unready, Unready, NotRunning, Terminating, Missing][..],
        )
    };
    let step = prop_oneof![
        3 => (set(), 0..=MOST_REPLICAS).prop_map(|(set, replicas)| Step::Scale(set, replicas)),
        10 => (set(), 0..MOST_REPLICAS, condition()).prop_map(|(set, ordinal, to)| Step::Pod(set, ordinal, to)),
        2 => (set(), condition()).prop_map(|(set, to)| Step::Zone(set, to)),
        1 => (set(), prop::sample::select(&["", "0", "2,3", "all"][..])).prop_map(|(set, text)| Step::Drain(set, text)),
        1 => set().prop_map(Step::DeleteSet),
        1 => prop::sample::select(&[0, 0, 3, 6][..]).prop_map(Step::Shard),
        1 => prop::sample::select(&[Freshness::Current, Freshness::Current, Freshness::Current, Freshness::PodsDenied][..]).prop_map(Step::See),
        1 => (0..30u64).prop_map(Step::Stall),
        1 => Just(Step::Restart),
        8 => prop::sample::select(&[1, 5, 30, 70, 700][..]).prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 1..60)
}

fn flags() -> impl Strategy<Value = String> {
    let mode = prop::sample::select(&["", "--allow-only-ready-replicas", "--allow-dynamic-scaling"][..]);
    (mode, 1..=5, any::<bool>(), any::<bool>()).prop_map(|(mode, copies, zoned, ketama)| {
        let algorithm = if ketama { "ketama" } else { "hashmod" };
        format!("{mode} --replication-factor={copies} --use-az-aware-hashring={zoned} --hashrings-algorithm={algorithm}")
    })
}

fn play(world: &mut World, step: &Step) {
    match *step {
        Step::Scale(set, replicas) => world.scale(SETS[set], replicas),
        Step::Pod(set, ordinal, to) => world.turn(&format!("{}-{ordinal}", SETS[set]), to),
        Step::Zone(set, to) => world.turn(&pods_of(SETS[set], MOST_REPLICAS).join(" "), to),
        Step::Drain(set, annotation) => world.drain(SETS[set], annotation),
        Step::DeleteSet(set) => world.delete_set(SETS[set]),
        Step::Shard(size) => world.set_base(&format!(
            r#"[{{"hashring":"main","shuffle_sharding_config":{{"shard_size":{size}}}}}]"#
        )),
        Step::See(freshness) => world.see(freshness),
        Step::Stall(seconds) => world.stall(seconds),
        Step::Restart => world.restart(),
        Step::Wait(seconds) => world.wait(seconds),
    };
}

fn pods_of(set: &str, replicas: u32) -> Vec<String> {
    (0..replicas).map(|ordinal| format!("{set}-{ordinal}")).collect()
}

fn zone_sizes(ring: &Ring) -> BTreeMap<&str, usize> {
    let mut sizes = BTreeMap::new();
    ring.endpoints.iter().for_each(|endpoint| *sizes.entry(endpoint.az.as_str()).or_default() += 1);
    sizes
}

fn assert_thanos_can_use(world: &World, ring: &Ring) {
    let copies = world.policy.routers.replication_factor.unwrap().get();
    let shard = serde_json::to_value(ring).unwrap()["shuffle_sharding_config"]["shard_size"]
        .as_u64()
        .unwrap_or(0) as usize;
    if ring.endpoints.is_empty() {
        return assert_eq!((ring.algorithm.as_str(), shard), ("hashmod", 0));
    }
    let zones = zone_sizes(ring);
    let smallest = *zones.values().min().unwrap();
    assert!(ring.endpoints.len() >= copies.max(shard));
    assert!(zones.values().map(|&size| size.min(smallest + 1)).sum::<usize>() >= copies);
    if shard > 0 {
        let per_zone = shard.div_ceil(zones.len());
        assert!(per_zone <= smallest && per_zone * zones.len() >= copies);
    }
    if world.policy.routers.algorithm == Some(crate::hashring::Algorithm::Hashmod) {
        assert_eq!((zones.into_keys().collect(), shard), (vec![""], 0));
    }
}

fn assert_only_available_pods_join(world: &World, after: &Ring) {
    for endpoint in &after.endpoints {
        let pod = endpoint.address.split('.').next().unwrap();
        if world.policy.mode != Mode::Static && !world.has(pod) {
            assert_eq!(
                (world.freshness, world.pods.get(pod).map(|pod| pod.condition)),
                (Freshness::Current, Some(Available))
            );
        }
    }
}

fn assert_budget_holds(world: &World, decision: &Decision, after: &Ring) {
    let record: serde_json::Value = serde_json::from_str(&decision.record.to_annotation()).unwrap();
    let marks = record["pods"].as_object().unwrap();
    for pod in decision.changes.iter().flat_map(|change| change.pods_by(ChangeReason::Unavailable)) {
        assert!(
            world.freshness == Freshness::Current
                && world.pods.get(pod).is_none_or(|pod| pod.condition != Available)
        );
        let zone = marks[pod]["out_of"].as_str().unwrap();
        let out = marks.values().filter(|mark| mark["out_of"] == zone).count();
        let size = out + zone_sizes(after).get(zone).unwrap_or(&0);
        let is_desperate =
            decision.reports[0].quorum == Some(false) && world.policy.disruption_grace.as_secs() < 3_600;
        assert!(out <= (size * 34 / 100).max(1) || is_desperate, "{out} of {size} are out in zone {zone:?}");
    }
}

fn inspect(world: &World, decision: &Decision) {
    let after = &decision.file.as_ref().unwrap().rings().0[0];
    assert_thanos_can_use(world, after);
    assert_only_available_pods_join(world, after);
    assert_budget_holds(world, decision, after);
    let has_candidates = world.sets.values().any(|set| !set.ordinals.is_empty());
    assert!(
        !after.endpoints.is_empty() || world.size() == 0 || !has_candidates,
        "a working ring became the placeholder"
    );
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(20_261_225), ..Config::default() })]

    #[test]
    fn every_write_is_safe_and_a_healthy_cluster_comes_to_rest(flags in flags(), steps in steps(), size in 2..=MOST_REPLICAS) {
        let mut world = World::new(&flags, &SETS.map(|set| (set, 4)));
        world.inspect = inspect;
        steps.iter().for_each(|step| play(&mut world, step));

        world.see(Freshness::Current).set_base(r#"[{"hashring":"main"}]"#);
        for set in SETS {
            world.drain(set, "").scale(set, size).turn(&pods_of(set, size).join(" "), Available);
        }
        let writes = world.wait(11 * 60).writes;
        prop_assert_eq!(world.members(), SETS.map(|set| pods_of(set, size)).concat());
        prop_assert_eq!(world.wait(86_400).decision.as_ref().unwrap().wake, None);
        prop_assert_eq!(world.restart().wait(86_400).writes, writes);
    }

    #[test]
    fn the_budget_is_never_passed_before_the_grace_is_over(flags in flags(), steps in steps()) {
        let mut world = World::new(&format!("{flags} --disruption-grace=1000h"), &SETS.map(|set| (set, 5)));
        world.inspect = inspect;
        steps.iter().for_each(|step| play(&mut world, step));
    }
}
