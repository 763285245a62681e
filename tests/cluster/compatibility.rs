//! A user of the Go controller changes the image and nothing else.

use md5::{Digest, Md5};
use serde_json::json;
use sha2::Sha256;
use testbed::{BASE, GENERATED, eventually, eventually_eq, stateful_set};

use crate::*;

#[test]
fn the_file_has_the_go_controllers_bytes_and_both_gauges_hash_them() {
    let ns = namespace();
    let base = r#"[
      {"algorithm": "ketama", "external_labels": {"z": "<1>", "a": "x&y"}, "tenants": ["t"], "hashring": "main", "endpoints": ["old:1"]},
      {"endpoints": ["by-hand:1"], "tenants": []}
    ]"#;
    ns.put_file(BASE, base);
    let mut late = stateful_set("b", 3);
    late["spec"]["ordinals"] = json!({"start": 9});
    ns.create(&late);
    ns.create(&stateful_set("a", 1));
    let (daemon, _) =
        running(&ns, "-port 9000 -cluster-domain=example.org -scheme=https -allow-dynamic-scaling=F");

    let endpoints = ["a-0", "b-9", "b-10", "b-11"]
        .map(|pod| format!(r#"{{"address":"{pod}.svc.{}.svc.example.org:9000","az":""}}"#, ns.name));
    let expected = format!(
        r#"[{{"hashring":"main","tenants":["t"],"endpoints":[{}],"algorithm":"ketama","external_labels":{{"a":"x\u0026y","z":"\u003c1\u003e"}}}},{{"endpoints":[{{"address":"by-hand:1","az":""}}]}}]"#,
        endpoints.join(",")
    );
    assert_eq!(ns.file(), expected);
    eventually_eq(|| daemon.metric("configmap_hash"), Some(as_thanos_reports(&Md5::digest(&expected))));
    assert_eq!(daemon.metric("configmap_sha256_hash"), Some(as_thanos_reports(&Sha256::digest(&expected))));
    eventually_eq(|| daemon.metric(r#"hashring_tenants{name="main"}"#), Some(1.0));
    for counter in
        ["fetch", "decode", "save", "poll"].map(|kind| format!(r#"reconcile_errors_total{{type="{kind}"}}"#))
    {
        assert_eq!(daemon.metric(&counter), Some(0.0), "{counter}");
    }
    for counter in
        ["create", "update", "other"].map(|kind| format!(r#"configmap_change_errors_total{{type="{kind}"}}"#))
    {
        assert_eq!(daemon.metric(&counter), Some(0.0), "{counter}");
    }
    assert_eq!(daemon.metric("configmap_change_attempts_total"), Some(1.0));
}

fn as_thanos_reports(digest: &[u8]) -> f64 {
    let mut bytes = [0; 8];
    bytes[..6].copy_from_slice(&digest[..6]);
    u64::from_le_bytes(bytes) as f64
}

/// What a later Go controller might leave: another order, and zero-valued fields.
fn left_by_go(ns: &Namespace) -> String {
    let endpoint = |pod| json!({"address": format!("{pod}.svc.{}.svc.cluster.local:10901", ns.name), "capnproto_address": "", "az": ""});
    let sharding = json!({"shard_size": 0, "cache_size": 0, "zone_awareness_disabled": false});
    let ring = json!({"hashring": "main", "endpoints": (["r-2", "r-0", "r-1"].map(endpoint)), "external_labels": {}, "shuffle_sharding_config": sharding});
    serde_json::to_string_pretty(&[ring]).unwrap()
}

#[test]
fn an_equivalent_file_is_taken_over_without_a_write_and_its_own_bytes_are_hashed() {
    let ns = healthy(3);
    let file = left_by_go(&ns);
    ns.put_file(GENERATED, &file);
    let daemon = program().start(&ns, READY_ONLY);
    daemon.await_leading();
    assert_eq!(daemon.metric("configmap_hash"), Some(as_thanos_reports(&Md5::digest(&file))));
    assert!(daemon.metric("configmap_last_reload_success_timestamp_seconds") > Some(0.0));
    assert_eq!((daemon.metric("configmap_change_attempts_total"), ns.file()), (Some(0.0), file));
    assert_at_rest_after(&ns, 0);
}

#[test]
fn a_setting_that_the_go_controller_dropped_arrives_with_a_warning() {
    let ns = healthy(3);
    ns.put_file(GENERATED, &left_by_go(&ns));
    ns.put_file(BASE, r#"[{"hashring":"main","shuffle_sharding_config":{"shard_size":3}}]"#);
    let daemon = program().start(&ns, READY_ONLY);
    daemon.await_log("which the Go controller dropped");
    assert_eq!(rings(&ns)[0]["shuffle_sharding_config"]["shard_size"], 3);
}

#[test]
fn endpoints_follow_the_format_flags() {
    let ns = healthy(1);
    let host = format!("r-0.svc.{}.svc", ns.name);
    for (flags, endpoint) in [
        (
            "--capnproto-port=19391",
            json!({"address": format!("{host}:10901"), "capnproto_address": format!("{host}:19391"), "az": ""}),
        ),
        ("--endpoint-format=string", json!(format!("{host}:10901"))),
    ] {
        let _daemon = program().start(&ns, &format!("--cluster-domain= {flags}"));
        eventually_eq(|| ns.file(), json!([{"hashring": "main", "endpoints": [endpoint]}]).to_string());
    }
}

#[test]
fn a_zone_comes_from_the_annotation_then_the_label_then_the_stateful_set() {
    let ns = healthy(3);
    ns.patch("pods/r-0", json!({"metadata": {"annotations": {"zone": "east"}, "labels": {"topology.kubernetes.io/zone": "x"}}}));
    ns.patch("pods/r-1", json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "west"}}}));
    let flags =
        "--use-az-aware-hashring --pod-az-annotation-key=zone --pod-az-label-key=topology.kubernetes.io/zone";
    let (daemon, history) = running(&ns, &format!("{READY_ONLY} {flags}"));
    let zones = || [0, 1, 2].map(|index| rings(&ns)[0]["endpoints"][index]["az"].clone());
    assert_eq!(zones(), ["east", "west", "r"]);

    ns.delete("pods/r-0?gracePeriodSeconds=0");
    eventually_eq(|| daemon.pod("r-0", "pod"), "not_running");
    assert_eq!(history.versions().len(), 1);
    assert_at_rest_after(&ns, 1);
}

#[test]
fn only_stateful_sets_with_the_label_count() {
    let ns = healthy(3);
    let mut chosen = stateful_set("chosen", 1);
    chosen["metadata"]["labels"]["team"] = json!("a");
    ns.create(&chosen);
    let (daemon, history) = running(&ns, "--statefulset-label=team=a");
    assert_eq!(history.versions(), [["chosen-0"]]);
    assert_contains(&daemon.log(), "deprecated");
}

#[test]
fn the_cluster_is_also_found_through_the_environment() {
    let ns = healthy(3);
    let mut command = program().command(&format!("{} --kubeconfig=", ns.flags()));
    let _daemon = Daemon::spawn(&ns, command.env("KUBECONFIG", ns.plane.path("admin")));
    eventually("a file", || ns.members() == r(3));
}

#[test]
fn wrong_usage_exits_2_and_a_failure_exits_1_each_naming_the_cause() {
    let names = "--configmap-name=a --configmap-generated-name=b --internal-addr=127.0.0.1:0";
    for (arguments, code, words) in [
        (format!("{names} -no-such-flag"), 2, "--no-such-flag"),
        (format!("{names} --allow-dynamic-scaling false"), 2, "--allow-dynamic-scaling=false"),
        (String::new(), 2, "--configmap-name is required"),
        (format!("{names} --kubeconfig=/nonexistent"), 1, "cannot use --kubeconfig /nonexistent"),
        (names.into(), 1, "found no cluster"),
    ] {
        let finished = program().run(&arguments);
        assert_eq!(finished.code, code, "{arguments}");
        assert_contains(&finished.stderr, words);
    }
    assert_eq!(
        program().run("-version").stdout,
        format!("thanos-receive-controller {}\n", env!("CARGO_PKG_VERSION"))
    );
}
