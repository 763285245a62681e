//! Whatever the base, the StatefulSets and the routers' flags, a router loads the generated file.

use std::{cell::Cell, fs};

use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};
use testbed::{ControlPlane, FILE, RING_LABEL, members_of, stateful_set};

use crate::{
    process::{self, Thanos},
    program,
};

const RINGS: [&str; 3] = ["main", "other", ""];

fn ring() -> impl Strategy<Value = Value> {
    let choose = |values: Value| select(values.as_array().unwrap().clone());
    let zoned =
        json!([{"address": "a:1", "az": "x"}, {"address": "b:1", "az": "y"}, {"address": "c:1", "az": "y"}]);
    (
        select(&RINGS[..]),
        choose(json!([null, null, "ketama", "ketama", "hashmod", "Ketama"])),
        choose(json!([null, ["t"], ["team-*"]])),
        choose(json!([null, "glob", "exact"])),
        choose(json!([null, null, null, {"shard_size": 3}, {"shard_size": 6}, {"shard_size": 2, "zone_awareness_disabled": true}])),
        choose(json!([null, null, ["a:1"], ["a:1", "a:1", "b:1"], ["a:1", "b:1", "c:1"], zoned])),
    )
        .prop_map(|(name, algorithm, tenants, matcher, sharding, endpoints)| {
            json!({
                "hashring": name, "algorithm": algorithm, "tenants": tenants, "tenant_matcher_type": matcher,
                "shuffle_sharding_config": sharding, "endpoints": endpoints,
            })
        })
}

/// The controller is told nothing about the routers but their Deployment.
fn manifests(base: Vec<Value>, sets: Vec<(&str, u32)>, router_flags: &str) -> String {
    let args: Vec<_> = ["receive", "--receive.hashrings-file=/rings/file"]
        .into_iter()
        .chain(router_flags.split(' '))
        .collect();
    let pod =
        json!({"containers": [{"args": args, "volumeMounts": [{"name": "rings", "mountPath": "/rings"}]}]});
    let sets = sets.into_iter().enumerate().map(|(index, (ring, replicas))| {
        let mut set = stateful_set(&format!("s{index}"), replicas);
        set["metadata"]["labels"][RING_LABEL] = ring.into();
        set
    });
    let others = [
        json!({"kind": "ConfigMap", "metadata": {"name": "base"}, "data": {FILE: json!(base).to_string()}}),
        json!({"kind": "Deployment", "metadata": {"name": "router"}, "spec": {"template": {"spec": pod}}}),
    ];
    sets.chain(others).map(|object| object.to_string()).collect()
}

#[test]
fn a_router_loads_the_file_of_any_base() {
    process::binary();
    let ns = ControlPlane::shared().empty_namespace();
    let inputs = (
        prop::collection::vec(ring(), 1..=3),
        prop::collection::vec((select(&RINGS[..2]), 0..5u32), 0..=4),
        (1..=4, select(&["hashmod", "ketama"][..]), select(&["", "--use-az-aware-hashring"][..])),
    );
    let with_members = Cell::new(0);
    let config = Config {
        cases: 120,
        rng_seed: RngSeed::Fixed(10),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&inputs, |(base, sets, (copies, algorithm, zones))| {
        let flags =
            format!("--receive.replication-factor={copies} --receive.hashrings-algorithm={algorithm}");
        let plan =
            program().run_with_input(&format!("plan {zones} -o json -f -"), &manifests(base, sets, &flags));
        prop_assume!(!plan.stderr.contains("cannot be used"));
        let path = ns.scratch(FILE);
        fs::write(&path, &plan.stdout).unwrap();
        let router = Thanos::router(&ns, &path, &flags);
        prop_assert!(router.is_ready(), "{flags}\n{}\n{}", plan.stdout, router.process.log());
        with_members.set(with_members.get() + u32::from(!members_of(&plan.stdout).is_empty()));
        Ok(())
    });
    outcome.unwrap();
    assert!(with_members.get() > 40, "only {} files had members", with_members.get());
}

#[test]
fn a_router_does_exit_on_a_file_that_the_controller_would_hold() {
    let ns = ControlPlane::shared().empty_namespace();
    let path = ns.scratch(FILE);
    fs::write(&path, r#"[{"endpoints":["a:1"]}]"#).unwrap();
    let mut router =
        Thanos::router(&ns, &path, "--receive.replication-factor=3 --receive.hashrings-algorithm=ketama");
    assert_eq!(router.process.await_exit(), Some(1));
}
