use std::fs;

use serde_json::{Value, json};
use testbed::{BASE, FILE, Finished, GENERATED, members_of};

use crate::*;

pub fn base(rings: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": BASE}, "data": {FILE: rings.to_string()}})
}

pub fn offline(flags: &str, manifests: &str) -> Finished {
    program().run_with_input(&format!("plan --replication-factor=3 {flags} -f -"), manifests)
}

#[test]
fn it_prices_a_scale_up_before_it_happens() {
    let ns = healthy(15);
    drop(running(&ns, READY_ONLY));
    let plan = |flags: &str| program().run(&format!("plan {} {READY_ONLY} {flags}", ns.flags()));
    assert_eq!(plan("").stdout, "ring main: no change, 15 members\n");

    let grown = plan("--scale r=18");
    assert_eq!(grown.code, 0);
    assert_contains(
        &grown.stdout,
        "ring main: 15 members -> 18 members\n  + r-15 (joined)\n  + r-16 (joined)\n  + r-17 (joined)\n",
    );
    // Ketama's share depends on the addresses, and so on the namespace.
    assert_contains(&grown.stdout, "% with ketama or 83.4% with hashmod, at replication factor 3");
    assert_eq!(members_of(&plan("--scale r=18 -o json").stdout), r(18));

    let too_small = plan("--scale r=2 --hashrings-algorithm=hashmod");
    assert_eq!(too_small.code, 1);
    assert_contains(&too_small.stderr, "fewer than 3 members");
    assert_contains(&plan("--scale x=2").stderr, "only these have the label: r");
    assert_eq!((ns.members(), ns.writes_of("configmaps")), (r(15), 1));
}

#[test]
fn it_shows_what_a_takeover_would_add_and_prints_the_bytes_that_are_then_written() {
    let ns = healthy(3);
    drop(running(&ns, READY_ONLY));
    ns.put_file(BASE, r#"[{"hashring":"main","shuffle_sharding_config":{"shard_size":3}}]"#);
    let plan = |flags: &str| program().run(&format!("plan {} {READY_ONLY} {flags}", ns.flags())).stdout;
    assert_contains(&plan(""), r#"~ shuffle_sharding_config: unset -> {"shard_size":3}"#);
    assert_contains(&plan(""), "not estimated for shuffle-sharded rings");
    let file = plan("-o json");
    let _daemon = program().start(&ns, READY_ONLY);
    testbed::eventually_eq(|| ns.file(), file);
}

#[test]
fn from_manifests_it_gives_the_shares_that_thanos_gives() {
    let manifests = format!("{}\n{}", base(&json!([{"hashring": "main"}])), stateful_set("r", 15));
    assert_contains(
        &offline("--namespace=ns --scale=r=18", &manifests).stdout,
        "16.5% with ketama or 83.4% with hashmod",
    );
}

pub const YAML: &str = r#"
# A comment, and an empty document.
---
---
apiVersion: v1
kind: ConfigMap
metadata: {name: base, namespace: thanos}
data:
  hashrings.json: |
    [{"hashring": "main", "tenants": ["équipe"]}]
---
apiVersion: v1
kind: Service
metadata: {name: svc}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: r
  creationTimestamp: null
  labels:
    controller.receive.thanos.io: thanos-receive-controller
    controller.receive.thanos.io/hashring: main
spec:
  replicas: 3
  serviceName: svc
"#;

#[test]
fn manifests_read_the_same_in_every_form() {
    let endpoints = r(3)
        .into_iter()
        .map(|pod| json!({"address": format!("{pod}.svc.thanos.svc.cluster.local:10901"), "az": ""}));
    let expected =
        json!([{"hashring": "main", "tenants": ["équipe"], "endpoints": endpoints.collect::<Value>()}])
            .to_string();
    let objects: Vec<_> = testbed::yaml_documents(YAML).into_iter().filter(Value::is_object).collect();
    for form in [
        YAML.into(),
        YAML.replace('\n', "\r\n"),
        format!("\u{feff}{YAML}"),
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
        objects.iter().map(|object| format!("{object:#}\n")).collect(),
        objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>(),
    ] {
        let finished = offline("--allow-only-ready-replicas -o json", &form);
        assert_eq!((finished.code, &finished.stdout), (0, &expected), "{form}\n{}", finished.stderr);
    }

    let ns = namespace();
    let files = objects.iter().map(|object| {
        let path = ns.scratch("manifest.json");
        fs::write(&path, object.to_string()).unwrap();
        path.display().to_string()
    });
    assert_eq!(
        program().run(&format!("plan -o json -f {}", files.collect::<Vec<_>>().join(" "))).stdout,
        expected
    );
}

#[test]
fn manifests_that_thanos_could_not_load_exit_1_with_the_cause() {
    let sharding = json!({"shard_size": 4});
    for (rings, replicas, cause) in [
        (json!([{"hashring": "main"}]), 2, "fewer than 3 members"),
        (json!([{"hashring": "main", "shuffle_sharding_config": sharding}]), 3, "shard_size of 4"),
        (
            json!([{"hashring": "main", "algorithm": "hashmod", "shuffle_sharding_config": sharding}]),
            4,
            "hashmod supports neither",
        ),
        (json!([{"endpoints": ["a:1"]}]), 3, "fewer than 3 members"),
        (json!([]), 3, "base in standard input cannot be used: it lists no ring"),
        (json!([{"hashring": "main"}]), 2_000_000_000, "more than 10000 candidates"),
    ] {
        let finished = offline("", &format!("{}{}", base(&rings), stateful_set("r", replicas)));
        assert_eq!(finished.code, 1, "{rings}");
        assert_contains(&finished.stderr, cause);
    }
}

#[test]
fn manifests_that_cannot_be_understood_are_refused_with_the_cause() {
    let second = YAML.replace("name: base", &format!("name: {GENERATED}"));
    for (manifests, cause) in [
        ("a: [".into(), "cannot read standard input"),
        (String::new(), "no ConfigMap with the key hashrings.json"),
        (format!("{YAML}---{second}"), "several ConfigMaps could be the base"),
        (YAML.replace("replicas: 3", "replicas: -1"), "StatefulSet r in standard input is not valid"),
        ("#".repeat(33 << 20), "larger than 32 MiB"),
    ] {
        let finished = offline("", &manifests);
        assert_eq!(finished.code, 1);
        assert_contains(&finished.stderr, cause);
    }
}
