//! `plan -f` on manifests as people and tools really write them.

use std::{fs, process::Command};

use serde_json::json;
use testbed::members_of;

use super::plan::{YAML, base, offline};
use crate::*;

#[test]
fn strict_turns_any_warning_into_exit_1() {
    let slip = format!("{YAML}---\n{}", set_of_ring("x", 3, "defualt"));
    assert_eq!(
        [offline("--strict", YAML).code, offline("", &slip).code, offline("--strict", &slip).code],
        [0, 0, 1]
    );
}

#[test]
fn a_routers_deployment_sets_the_floor() {
    let router = json!({"args": ["receive", "--receive.hashrings-file=/r/f", "--receive.replication-factor=5"], "volumeMounts": [{"name": "r", "mountPath": "/r"}]});
    let deployment = json!({"kind": "Deployment", "metadata": {"name": "router"}, "spec": {"template": {"spec": {"containers": [router]}}}});
    assert_contains(&offline("", &format!("{YAML}---\n{deployment}")).stderr, "fewer than 5 members");
}

#[test]
fn without_replicas_the_autoscalers_minimum_counts() {
    for (kind, field, target, replicas) in [
        ("HorizontalPodAutoscaler", "minReplicas", "StatefulSet", 5),
        ("ScaledObject", "minReplicaCount", "StatefulSet", 5),
        ("ScaledObject", "minReplicaCount", "Deployment", 0),
    ] {
        let autoscaler =
            json!({"kind": kind, "spec": {field: 5, "scaleTargetRef": {"kind": target, "name": "r"}}});
        let manifests = format!("{}---\n{autoscaler}", YAML.replace("  replicas: 3\n", ""));
        assert_eq!(members_of(&offline("-o json", &manifests).stdout), r(replicas), "{kind}");
    }
}

#[test]
fn a_statefulset_of_another_namespace_is_named_and_an_empty_one_is_none() {
    let with = |namespace: &str| {
        offline("-o json", &YAML.replace("  name: r\n", &format!("  name: r\n  namespace: {namespace:?}\n")))
    };
    assert_contains(&with("other").stderr, "left out, as they are not in namespace thanos: other/r");
    assert_eq!(members_of(&with("").stdout), r(3));
}

#[test]
fn a_type_error_names_the_object_the_field_and_the_remedy() {
    for (from, to, words) in [
        (
            "replicas: 3",
            "replicas: \"3\"",
            "spec.replicas: invalid type: string \"3\", expected a whole number; remove the quotes",
        ),
        (
            "  labels:",
            "  annotations: {controller.receive.thanos.io/drain: 3}\n  labels:",
            "thanos.io/drain: invalid type: integer `3`, expected a string; put",
        ),
        ("hashring: main", "hashring: 7", "metadata.labels.controller.receive.thanos.io/hashring"),
    ] {
        let stderr = offline("", &YAML.replace(from, to)).stderr;
        assert_contains(&stderr, "StatefulSet r in standard input is not valid");
        assert_contains(&stderr, words);
    }
}

#[test]
fn a_document_of_another_kind_cannot_stop_the_run() {
    let aliases = format!("a: &x 1, b: [{}]", ["*x"; 100].join(", "));
    for fields in ["a: 1, a: 2", "a: !!binary /w==", &aliases] {
        for document in [
            format!("kind: Secret\ndata: {{{fields}}}"),
            format!("{{kind: Secret, {fields}}}"),
            format!("kind: List\nitems: [{{kind: Secret, {fields}}}]"),
        ] {
            let finished = offline("--strict", &format!("{YAML}---\n{document}\n"));
            assert_eq!(finished.code, 0, "{document}\n{}", finished.stderr);
        }
    }
    assert_contains(
        &offline("", &YAML.replace("replicas: 3", "replicas: 3\n  replicas: 4")).stderr,
        "duplicate",
    );
}

#[test]
fn a_format_that_is_not_read_is_named() {
    assert_contains(
        &offline("", "kind: Template\nmetadata: {name: t}\nobjects: []").stderr,
        "an OpenShift Template is not read",
    );
    assert_contains(
        &offline("", "{{- if .Values.x }}\nkind: StatefulSet\n{{- end }}").stderr,
        "`helm template`",
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    for start in ["\u{feff}", ""] {
        fs::write(
            &file,
            format!("{start}kind: List").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        )
        .unwrap();
        assert_contains(&program().run(&format!("plan -f {}", file.path().display())).stderr, "UTF-16");
    }
}

#[test]
fn huge_input_gets_an_answer_or_a_refusal_within_512_mib() {
    let base = base(&json!([{"hashring": "main"}]));
    let sets = |replicas| {
        (0..1_000).map(|n| stateful_set(&format!("s{n}"), replicas).to_string()).collect::<String>()
    };
    for (manifests, words) in [
        (format!("{base}{}", sets(10_001)), "more than 10000 candidates"),
        (format!("{base}{}", sets(10_000)), "more than 10000 candidates"),
        ("---\na: 1\n".repeat(3 << 20), "more than 100000 documents"),
        ("- a\n".repeat(7 << 20), "more than 1000000 values"),
        ("{}".repeat(14 << 20), "more than 100000 documents"),
        (format!("[{}0]", "{},".repeat(9 << 20)), "more than 1000000 values"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, manifests).unwrap();
        let script =
            format!("ulimit -v 524288; exec {} plan -f {}", program().0.display(), file.path().display());
        let output = Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_contains(&String::from_utf8_lossy(&output.stderr), words);
    }
}

#[test]
fn an_autoscalers_minimum_counts_where_it_is_above_the_replicas() {
    for (least, replicas) in [(5, 5), (2, 3)] {
        let target = json!({"kind": "StatefulSet", "name": "r"});
        let autoscaler = json!({"kind": "HorizontalPodAutoscaler", "spec": {"minReplicas": least, "scaleTargetRef": target}});
        assert_eq!(members_of(&offline("-o json", &format!("{YAML}---\n{autoscaler}")).stdout), r(replicas));
    }
}

#[test]
fn under_the_guard_a_router_without_pre_stop_and_a_budget_on_the_receivers_are_named() {
    let router =
        json!({"args": ["receive", "--receive.hashrings-file=/r/f", "--receive.replication-factor=3"]});
    let router = json!({"kind": "Deployment", "metadata": {"name": "router"}, "spec": {"template": {"spec": {"containers": [router]}}}});
    let budget = |name, set| json!({"kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"set": set}}}});
    let manifests = [stateful_set("s", 3), router, budget("other", "x"), budget("mine", "s")]
        .map(|object| format!("---\n{object}\n"));
    let manifests = format!("{YAML}{}", manifests.concat());
    let warnings = offline("--manage-disruptions", &manifests).stderr;
    assert_contains(&warnings, "router has no preStop hook");
    assert_contains(&warnings, "the PodDisruptionBudget mine selects s-0");
    assert_eq!(offline("--strict", &manifests).code, 0);
}

#[test]
fn a_live_plan_shows_the_end_state_and_warns_of_a_lost_zone() {
    let ns = namespace();
    ["a", "b", "c"].iter().for_each(|zone| ns.deploy(&stateful_set(zone, 3)));
    let flags = format!("{READY_ONLY} --use-az-aware-hashring --hashrings-algorithm=ketama");
    drop(running(&ns, &flags));
    let plan = |more| program().run(&format!("plan {} {flags} {more}", ns.flags()));
    let shrunk = plan("--strict --scale a=2 --scale b=2 --scale c=2");
    assert_contains(&shrunk.stdout, "9 members -> 6 members");
    let crowded = plan("--scale c=0");
    assert_contains(&crowded.stderr, "3 copies of each series in only 2 zones");
    assert_eq!((shrunk.code, crowded.code), (0, 0));

    ["a", "b"].iter().for_each(|zone| ns.drain(zone, "2"));
    assert_contains(&plan("").stdout, "9 members -> 7 members");
}

#[test]
fn a_manifest_that_has_lost_its_replicas_line_is_named_where_the_applier_owns_it() {
    let ns = namespace();
    let mut by_client = stateful_set("client", 3);
    by_client["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": by_client.to_string()});
    ns.create(&by_client);
    ns.create(&stateful_set("created", 3));
    ["server", "handed", "scaled"].iter().for_each(|name| ns.apply("flux", &stateful_set(name, 3)));
    ns.apply("handover", &json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "handed"}, "spec": {"replicas": 3}}));
    ns.scale("scaled", 4);
    for (name, is_reset) in
        [("client", true), ("server", true), ("created", false), ("handed", false), ("scaled", false)]
    {
        let mut set = stateful_set(name, 3);
        set["spec"].as_object_mut().unwrap().remove("replicas");
        let plan = program().run_with_input(
            &format!("plan --live -f - {} --replication-factor=3", ns.flags()),
            &set.to_string(),
        );
        assert_eq!(
            (plan.stderr.contains("would scale it to 1"), plan.code),
            (is_reset, 0),
            "{name}: {}",
            plan.stderr
        );
    }
}

#[test]
fn a_service_that_is_not_headless_is_warned_of() {
    let with = |spec: &str| {
        offline("--strict", &YAML.replace("{name: svc}\n", &format!("{{name: svc}}\nspec: {spec}\n")))
    };
    assert_contains(&with("{ports: [{port: 10901}]}").stderr, "the Service svc is not headless");
    assert_eq!([with("{type: ClusterIP}").code, with("{clusterIP: None}").code], [1, 0]);
}

#[test]
fn a_ring_that_only_gets_a_name_moves_no_series() {
    let mut present: serde_json::Value = serde_json::from_str(&offline("-o json", YAML).stdout).unwrap();
    present[0].as_object_mut().unwrap().remove("hashring");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, present.to_string()).unwrap();
    let against = format!("--against={}", file.path().display());
    assert_eq!(offline(&against, YAML).stdout, "ring main: no change, 3 members\n");
    assert_contains(&offline(&format!("{against} --scale=r=4"), YAML).stdout, "series copies that move: ");
}

#[test]
fn only_those_endpoints_of_the_base_that_are_lost_are_warned_of() {
    for (address, is_lost) in [
        ("r-0.svc.ns.svc.cluster.local:10901", false),
        ("r-7.svc.ns.svc:10901", false),
        ("r-0.svc.ns.svc.other-cluster.example:10901", true),
        ("receive.example.org:10901", true),
    ] {
        let rings = base(&json!([{"hashring": "main", "endpoints": [address]}]));
        let stderr = offline("--namespace=ns", &format!("{rings}\n{}", stateful_set("r", 3))).stderr;
        assert_eq!(stderr.contains("[dropped_endpoint]"), is_lost, "{address}: {stderr}");
    }
}

#[test]
fn receivers_that_store_nothing_or_restart_by_themselves_are_warned_of() {
    let warnings = |flags: &str, annotations: serde_json::Value, container: serde_json::Value| {
        let mut set = stateful_set("r", 3);
        set["metadata"]["annotations"] = annotations;
        set["spec"]["template"]["spec"] = json!({"containers": [container], "volumes": [{"name": "r", "configMap": {"name": "generated"}}]});
        let manifests = format!("{}\n{set}", base(&json!([{"hashring": "main"}])));
        offline(&format!("--configmap-generated-name=generated {flags}"), &manifests).stderr
    };
    for (more, is_missing) in
        [("--x", true), ("--receive.local-endpoint=$(POD_IP):10901", false), ("@flags", false)]
    {
        let stderr =
            warnings("", json!({}), json!({"args": ["receive", "--receive.hashrings-file=/r/f", more]}));
        assert_eq!(stderr.contains("[no_local_endpoint]"), is_missing, "{more}");
    }

    let mounting = || json!({"volumeMounts": [{"name": "r", "mountPath": "/r"}]});
    let auto = || json!({"reloader.stakater.com/auto": "true"});
    for (flags, annotations, container, loops) in [
        ("--allow-dynamic-scaling", auto(), mounting(), true),
        (
            "--allow-dynamic-scaling",
            json!({"configmap.reloader.stakater.com/reload": "a, generated"}),
            json!({}),
            true,
        ),
        ("--allow-dynamic-scaling", auto(), json!({}), false),
        ("", auto(), mounting(), false),
    ] {
        assert_eq!(warnings(flags, annotations, container).contains("[reloader_loop]"), loops);
    }

    for (policy, restarts) in [("RestartContainer", true), ("NotRequired", false)] {
        let container = json!({"resizePolicy": [{"resourceName": "memory", "restartPolicy": policy}]});
        assert_eq!(
            warnings("--manage-disruptions", json!({}), container).contains("[restart_on_resize]"),
            restarts
        );
    }
}
