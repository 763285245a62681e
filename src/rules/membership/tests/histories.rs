//! What must hold through any history. The checks restate Thanos's limits, and share no code with the rules.

use std::{collections::BTreeMap, num::NonZeroUsize};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::world::*;
use crate::{
    rules::reason::ChangeReason,
    thanos::{Algorithm, Layout, Ring, RouterFlags},
};

const SETS: [&str; 3] = ["a", "b", "c"];
const BASES: [&str; 6] = [
    r#"[{"hashring":"main"}]"#,
    r#"[{"hashring":"main","shuffle_sharding_config":{"shard_size":3}}]"#,
    r#"[{"hashring":"main","shuffle_sharding_config":{"shard_size":6}}]"#,
    r#"[{"hashring":"other","tenants":["t"]},{"hashring":"main"}]"#,
    r#"[{"hashring":"main","tenants":["t"],"algorithm":"ketama"},{"hashring":"other"}]"#,
    r#"[{"hashring":"other"}]"#,
];
const MOST_REPLICAS: u32 = 6;

#[derive(Clone, Debug)]
enum Step {
    Scale(usize, u32),
    Pod(usize, u32, Condition),
    /// Every pod of a StatefulSet at once.
    Zone(usize, Condition),
    Drain(usize, &'static str),
    DeleteSet(usize),
    Base(&'static str),
    Label(usize, Option<&'static str>),
    /// A replication factor of 0 removes the router.
    Router(usize, usize, Algorithm, Condition),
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
        2 => prop::sample::select(&BASES[..]).prop_map(Step::Base),
        2 => (set(), prop::sample::select(&[Some("main"), Some("other"), Some("mian"), None][..])).prop_map(|(set, ring)| Step::Label(set, ring)),
        1 => (0..2usize, 0..=5usize, prop::sample::select(&[Algorithm::Ketama, Algorithm::Hashmod][..]), condition())
            .prop_map(|(router, copies, algorithm, to)| Step::Router(router, copies, algorithm, to)),
        1 => prop::sample::select(&[Freshness::Current, Freshness::Current, Freshness::Current, Freshness::PodsDenied][..]).prop_map(Step::See),
        1 => (0..30u64).prop_map(Step::Stall),
        1 => Just(Step::Restart),
        8 => prop::sample::select(&[1, 5, 30, 70, 700][..]).prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 1..60)
}

fn flags() -> impl Strategy<Value = String> {
    let mode = prop::sample::select(&["", "--allow-only-ready-replicas", "--allow-dynamic-scaling"][..]);
    (mode, 0..=5, any::<bool>(), any::<bool>()).prop_map(|(mode, copies, zoned, ketama)| {
        let algorithm = if ketama { "ketama" } else { "hashmod" };
        let copies = if copies == 0 { String::new() } else { format!("--replication-factor={copies}") };
        format!("{mode} {copies} --use-az-aware-hashring={zoned} --hashrings-algorithm={algorithm}")
    })
}

fn play(world: &mut World, step: &Step) {
    match *step {
        Step::Scale(set, replicas) => world.scale(SETS[set], replicas),
        Step::Pod(set, ordinal, to) => world.turn(&format!("{}-{ordinal}", SETS[set]), to),
        Step::Zone(set, to) => world.turn(&pods_of(SETS[set], MOST_REPLICAS).join(" "), to),
        Step::Drain(set, annotation) => world.drain(SETS[set], annotation),
        Step::DeleteSet(set) => world.delete_set(SETS[set]),
        Step::Base(base) => world.set_base(base),
        Step::Label(set, ring) => world.label(SETS[set], ring),
        Step::Router(index, copies, _, to) if copies == 0 || to == Missing => {
            world.turn(&format!("router-x{index}"), Missing)
        }
        Step::Router(index, copies, algorithm, to) => {
            world.router(&format!("router-x{index}"), router(copies, algorithm), to)
        }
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

fn thanos_can_use(flags: RouterFlags, ring: &Ring) -> bool {
    let copies = flags.replication_factor.map_or(1, NonZeroUsize::get);
    let shard = serde_json::to_value(ring).unwrap()["shuffle_sharding_config"]["shard_size"]
        .as_u64()
        .unwrap_or(0) as usize;
    let zones = zone_sizes(ring);
    let Some(&smallest) = zones.values().min() else {
        return (ring.algorithm.as_str(), shard) == ("hashmod", 0);
    };
    let per_zone = shard.div_ceil(zones.len());
    let is_hashmod = ring.algorithm.is_empty() && flags.algorithm == Some(Algorithm::Hashmod);
    ring.endpoints.len() >= copies.max(shard)
        && zones.values().map(|&size| size.min(smallest + 1)).sum::<usize>() >= copies
        && (shard == 0 || (per_zone <= smallest && per_zone * zones.len() >= copies))
        && (!is_hashmod || (zones.into_keys().eq([""]) && shard == 0))
}

fn pods_in(ring: &Ring) -> impl Iterator<Item = &str> {
    ring.endpoints.iter().map(|endpoint| endpoint.address.split('.').next().unwrap())
}

fn is_available(world: &World, pod: &str) -> bool {
    world.pods.get(pod).is_some_and(|pod| pod.condition == Available)
}

/// No router that can use the published ring is given one that it cannot.
fn assert_routers_are_not_hurt(world: &World, before: Option<&Ring>, after: &Ring) {
    let found = world.pods.values().flat_map(|pod| &pod.routers).map(|router| router.flags);
    for flags in found.filter(|_| world.freshness != Freshness::PodsDenied).chain([world.policy.routers]) {
        let was_hurt = before.is_some_and(|before| !thanos_can_use(flags, before));
        assert!(thanos_can_use(flags, after) || was_hurt, "{flags} on {after:?}");
    }
}

fn assert_only_available_pods_join(world: &World, before: Option<&Ring>, after: &Ring) {
    for pod in pods_in(after).filter(|&pod| !before.into_iter().flat_map(pods_in).any(|member| member == pod))
    {
        assert!(
            world.policy.mode == Mode::Static
                || (world.freshness == Freshness::Current && is_available(world, pod))
        );
    }
}

/// Unless it is scaled away, a member that is available leaves its ring's tenants with a ring that has members.
fn assert_serving_ring_is_not_emptied(
    world: &World,
    before: &Ring,
    after: Option<&Ring>,
    decision: &MembershipDecision,
) {
    let is_wanted = |pod: &str| {
        let pod = PodId::named(pod).unwrap();
        world.sets.get(pod.set).is_none_or(|set| set.ordinals.contains(&pod.ordinal))
    };
    if pods_in(before).any(|pod| is_available(world, pod) && is_wanted(pod)) {
        let rings = &decision.file.as_ref().unwrap().rings().0;
        let tenant = before.tenants.first().cloned().unwrap_or_default();
        let heir = rings.iter().find(|ring| ring.tenants.is_empty() || ring.tenants.contains(&tenant));
        assert!(
            after.or(heir).is_none_or(|ring| !ring.endpoints.is_empty()),
            "a working ring became the placeholder"
        );
    }
}

/// By Thanos's own placement, for some router. An unknown replication factor may be 1.
fn loses_writes(world: &World, ring: &str) -> bool {
    let ring = world.published.rings.0.iter().find(|published| published.name == ring).unwrap();
    let is_down: Vec<_> = pods_in(ring).map(|pod| !is_available(world, pod)).collect();
    let found = world.pods.values().flat_map(|pod| &pod.routers).map(|router| router.flags);
    found.chain([world.policy.routers]).any(|flags| {
        let copies = flags.replication_factor.map_or(1, NonZeroUsize::get);
        let may_fail = [0, 1, 1, 1, 2][copies - 1];
        // A router that cannot load the ring writes nothing at all.
        Layout::new(ring, flags.algorithm.unwrap(), copies).is_none_or(|layout| {
            layout
                .replica_sets()
                .iter()
                .any(|owners| owners.iter().filter(|&&owner| is_down[owner]).count() > may_fail)
        })
    })
}

fn assert_budget_holds(world: &World, decision: &MembershipDecision, after: &Ring) {
    let record: serde_json::Value = serde_json::from_str(&decision.record.to_annotation()).unwrap();
    let marks = record["pods"].as_object().unwrap();
    let changes =
        decision.changes.iter().filter(|change| change.ring == after.name && !after.endpoints.is_empty());
    for pod in changes.flat_map(|change| change.pods_by(ChangeReason::Unavailable)) {
        assert!(
            world.freshness == Freshness::Current
                && world.pods.get(pod).is_none_or(|pod| pod.condition != Available)
        );
        let zone = marks[pod]["out_of"].as_str().unwrap();
        let out = marks
            .iter()
            .filter(|(pod, mark)| {
                mark["out_of"] == zone
                    && world.sets.get(&pod[..1]).is_some_and(|set| set.ring.as_ref() == Some(&after.name))
            })
            .count();
        let size = out + zone_sizes(after).get(zone).unwrap_or(&0);
        let is_desperate =
            || world.policy.disruption_grace.as_secs() < 3_600 && loses_writes(world, &after.name);
        assert!(
            out <= (size * 34 / 100).max(1) || is_desperate(),
            "{out} of {size} are out in zone {zone:?}"
        );
    }
}

fn inspect(world: &World, decision: &MembershipDecision) {
    let (published, wanted) = (&world.published.rings.0, &decision.file.as_ref().unwrap().rings().0);
    for after in wanted.iter() {
        let before = published.iter().find(|before| before.name == after.name);
        assert_routers_are_not_hurt(world, before, after);
        assert_only_available_pods_join(world, before, after);
        assert_budget_holds(world, decision, after);
    }
    for before in published.iter() {
        assert_serving_ring_is_not_emptied(
            world,
            before,
            wanted.iter().find(|after| after.name == before.name),
            decision,
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(20_261_225), ..Config::default() })]

    #[test]
    fn every_write_is_safe_and_a_healthy_cluster_comes_to_rest(flags in flags(), steps in steps(), size in 2..=MOST_REPLICAS) {
        let mut world = World::new(&flags, &SETS.map(|set| (set, 4)));
        world.inspect = inspect;
        steps.iter().for_each(|step| play(&mut world, step));

        world.see(Freshness::Current).set_base(BASES[0]).turn("router-x0 router-x1", Missing);
        for set in SETS {
            world.label(set, Some("main")).drain(set, "").scale(set, size).turn(&pods_of(set, size).join(" "), Available);
        }
        let writes = world.wait(11 * 60).writes;
        prop_assert_eq!(world.members(), SETS.map(|set| pods_of(set, size)).concat());
        prop_assert_eq!(world.wait(86_400).wake, None);
        prop_assert_eq!(world.restart().wait(86_400).writes, writes);
    }

    #[test]
    fn the_budget_is_never_passed_before_the_grace_is_over(flags in flags(), steps in steps()) {
        let mut world = World::new(&format!("{flags} --disruption-grace=1000h"), &SETS.map(|set| (set, 5)));
        world.inspect = inspect;
        steps.iter().for_each(|step| play(&mut world, step));
    }
}
