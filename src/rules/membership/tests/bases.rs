//! Bases in the shapes that users really have.

use serde_json::Value;

use super::world::*;
use crate::thanos::Hashrings;

/// What each base of `tests/data/bases.json` gives, with `POD` for the one pod of the ring "main",
/// and words from its warning.
const EXPECTED: [(&str, &str); 10] = [
    (r#"[{"hashring":"main","endpoints":[POD]}]"#, "replication factor"),
    (
        r#"[{"hashring":"shared","endpoints":[],"algorithm":"hashmod"},{"hashring":"ring-0","tenants":["red","blue"],"endpoints":[],"algorithm":"hashmod"}]"#,
        r#"ring "ring-0" is hidden by the earlier ring "shared""#,
    ),
    (r#"[{"hashring":"main","tenants":["lab"],"endpoints":[POD]}]"#, "replication factor"),
    (
        r#"[{"endpoints":[{"address":"recv.metrics.svc.cluster.local:10908","az":""}]}]"#,
        "keeps the base's endpoints",
    ),
    (
        r#"[{"hashring":"teams","tenants":["team-*","ops","lab-?"],"tenant_matcher_type":"glob","endpoints":[],"algorithm":"hashmod"},{"hashring":"rest","endpoints":[],"algorithm":"hashmod"}]"#,
        r#"ring "teams" has no StatefulSet"#,
    ),
    (
        r#"[{"hashring":"main","endpoints":[],"algorithm":"hashmod"}]"#,
        r#"override for ["solo"] that Thanos ignores"#,
    ),
    (
        r#"[{"endpoints":[{"address":"192.0.2.1:10901","az":"","ordinal":0},{"address":"192.0.2.2:10901","az":"","ordinal":0}],"algorithm":"ketama_static"}]"#,
        r#"names the algorithm "ketama_static""#,
    ),
    ("", "one JSON string"),
    (
        r#"[{"hashring":"a","tenants":["red"],"endpoints":[],"algorithm":"hashmod"},{"hashring":"b","endpoints":[],"algorithm":"hashmod"}]"#,
        r#"ring "b" has no StatefulSet"#,
    ),
    (
        r#"[{"hashring":"main","tenants":["red"],"endpoints":[POD],"algorithm":"ketama"}]"#,
        "replication factor",
    ),
];

fn bases() -> Vec<String> {
    let bases: Vec<Value> = serde_json::from_str(include_str!("../../../../tests/data/bases.json")).unwrap();
    bases.iter().map(|base| base["text"].as_str().unwrap().into()).collect()
}

#[test]
fn every_sample_base_gives_its_file_and_its_warning() {
    assert_eq!(bases().len(), EXPECTED.len());
    for (base, (file, words)) in bases().iter().zip(EXPECTED) {
        if file.is_empty() {
            assert!(Hashrings::read_base(base).unwrap_err().to_string().contains(words));
            continue;
        }
        let mut world = World::unstarted("", base, &[("r", 1)]);
        let pod = r#"{"address":"r-0.svc.default.svc.cluster.local:10901","az":""}"#;
        assert_eq!(world.pass().json(), file.replace("POD", pod));
        world.assert_warns(words);
    }
}

#[test]
fn the_sharded_sample_is_passed_on_whole_once_its_largest_shard_fits() {
    let base = &bases()[5];
    assert_eq!(World::unstarted(STATIC, base, &[("r", 5)]).pass().size(), 0);
    let published: Value =
        serde_json::from_str(&World::unstarted(STATIC, base, &[("r", 6)]).pass().json()).unwrap();
    let base: Value = serde_json::from_str(base).unwrap();
    assert_eq!(
        published[0]["shuffle_sharding_config"].to_string(),
        base[0]["shuffle_sharding_config"].to_string()
    );
}

#[test]
fn rings_of_one_name_are_each_filled_with_a_warning() {
    let base = r#"[{"hashring":"main","tenants":["a"]},{"hashring":"main","tenants":["b"]}]"#;
    let mut world = World::unstarted(STATIC, base, &[("r", 3)]);
    assert_eq!(world.pass().size(), 6);
    world.assert_warns(r#"duplicate ring name "main""#);
}

#[test]
fn slips_in_a_stateful_set_are_warned_of() {
    let mut world = World::new(STATIC, &[("r", 4)]);
    world.drain("r", "1-2").assert_warns(r#"has "1-2" in controller.receive.thanos.io/drain"#);
    world.edit("r", |set| set.service.clear()).assert_warns("set its spec.serviceName");
}

#[test]
fn an_edit_of_endpoints_by_hand_is_published_at_once_even_if_they_are_live_pods() {
    let base = |pod| format!(r#"[{{"hashring":"hand","endpoints":["{pod}.svc.default.svc:1"]}}]"#);
    let mut world = World::unstarted("", &base("r-0"), &[("r", 2)]);
    assert_eq!(world.pass().restart().set_base(&base("r-1")).members(), ["r-1"]);
}

#[test]
fn what_matches_nothing_or_hurts_later_is_named() {
    for (settings, words) in [
        (r#""tenants":["a"],"tenant_matcher_type":"Glob""#, r#"tenant_matcher_type "Glob""#),
        (r#""tenants":["acme-*"]"#, r#"takes "acme-*" as a tenant's exact name"#),
        (r#""tenant":["a"]"#, r#"key "tenant", which Thanos ignores; did you mean "tenants"?"#),
        (r#""shuffle_sharding_config":{"shardsize":3}"#, r#"did you mean "shard_size"?"#),
        (r#""shuffle_sharding_config":{"shard_size":3}"#, "panics at every change"),
        (r#""endpoints":["http://a:19291/api/v1/receive"]"#, "cannot dial a URL"),
    ] {
        World::unstarted(STATIC, &format!(r#"[{{"hashring":"main",{settings}}}]"#), &[("r", 3)])
            .pass()
            .assert_warns(words);
    }
}

#[test]
fn any_number_is_written_once() {
    for number in ["5e32", "1.0", "-0", "0.1e-310", "123456789012345678901234567890", "8.41e21"] {
        let mut world =
            World::unstarted(STATIC, &format!(r#"[{{"hashring":"main","x":{number}}}]"#), &[("r", 3)]);
        world.published.rings = Hashrings::read(&world.pass().json()).unwrap();
        assert_eq!(world.pass().writes, 1, "{number}");
    }
}

#[test]
fn warnings_are_few_and_short_whatever_the_base() {
    let base = format!(r#"[{{"hashring":"{}"}}{}]"#, "n".repeat(100_000), ",{}".repeat(9_999));
    let mut world = World::unstarted(STATIC, &base, &[]);
    world.decide();
    let warnings = world.status.rule_warnings;
    assert_eq!(warnings.len(), 41);
    assert!(warnings.iter().all(|warning| warning.to_string().len() < 1_000));
}
