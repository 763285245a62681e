//! A ring that chooses its size from a range, with pods that answer on loopback addresses.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use testbed::{
    BASE, Behaviour::Counting, Counter::Taken, MetricsPage, eventually, eventually_eq, managed_stateful_set,
    storing,
};

use crate::{
    scaling::{deployed, flags},
    *,
};

const SERIES_PER_POD: &str = "controller.receive.thanos.io/series-per-pod";

/// The StatefulSets "r" and "s" of two pods each. Each pod has a copy of three in four series.
fn ring(replicas: [&str; 2], series_per_pod: Option<&str>) -> Namespace<'static> {
    let ns = deployed(&storing(managed_stateful_set("r", 2)));
    ns.deploy(&storing(managed_stateful_set("s", 2)));
    ns.request_replicas("r", Some(replicas[0]));
    ns.request_replicas("s", Some(replicas[1]));
    ns.patch("statefulsets/r", json!({"metadata": {"annotations": {SERIES_PER_POD: series_per_pod}}}));
    ns
}

/// The ring then has about 4,000 series.
fn answer(ns: &Namespace) {
    let page = || MetricsPage::start(Counting(&[Taken]));
    for (pod, page) in ["r-0", "r-1", "s-0", "s-1"].map(|pod| (pod, page())) {
        page.show("prometheus_tsdb_head_series{tenant=\"small\"} 500\nprometheus_tsdb_head_series{tenant=\"big\"} 2500");
        ns.place(pod, page.address);
    }
}

fn start(ns: &Namespace, more: &str) -> Daemon {
    program().start(ns, &flags(&format!("--grow-after=1s {more}")))
}

fn status(daemon: &Daemon) -> String {
    program().run(&format!("status --url={}", daemon.address())).stdout
}

#[track_caller]
fn assert_scales_nothing(ns: &Namespace, daemon: &Daemon, cause: &str) {
    eventually(cause, || status(daemon).contains(cause));
    let passes = || daemon.metric("reconcile_attempts_total").unwrap();
    let before = passes();
    ns.unready("s-1");
    eventually("a later pass", || passes() > before && daemon.pod("s-1", "pod") == "unready");
    assert_eq!((ns.replicas("r"), ns.replicas("s"), ns.writes_of("statefulsets")), (2, 2, 0), "{cause}");
}

#[test]
fn it_grows_to_what_the_series_need_and_a_new_leader_keeps_that_size() {
    let ns = ring(["2-8", "r"], Some("2.5k"));
    answer(&ns);
    let daemon = start(&ns, "");
    eventually_eq(|| (ns.replicas("r"), ns.replicas("s")), (3, 3));
    eventually_eq(|| events(&ns, "Resized").len(), 1);
    assert_contains(&events(&ns, "Resized")[0], "goes from 2 to 3 replicas, for about ");
    let series = daemon.metric(r#"hashring_series{name="main"}"#).unwrap();
    assert!((3_800.0..4_200.0).contains(&series), "{series}");
    assert_contains(&status(&daemon), r#"largest tenants: "big" "#);
    assert!(!daemon.get("/metrics").1.contains("big"));

    drop(daemon);
    ns.scale("r", 5);
    let _daemon = start(&ns, "");
    eventually_eq(
        || {
            program()
                .run(&format!("wait {} {} --timeout=0", ns.flags(), flags("")))
                .stderr
                .contains("r has 5 replicas, and is to have 3")
        },
        true,
    );
}

#[test]
fn the_size_that_0_3_0_stored_moves_to_the_ring() {
    const RECORD: &str = "controller.receive.thanos.io/record";
    let ns = ring(["2-8", "r"], Some("2.5k"));
    drop(running(&ns, &flags("")));
    let record = r#"{"version":1,"pods":{},"statefulsets":{"r":{"chosen_replicas":4}}}"#;
    ns.patch("configmaps/generated", json!({"metadata": {"annotations": {RECORD: record}}}));
    let _daemon = start(&ns, "");
    eventually_eq(|| (ns.replicas("r"), ns.replicas("s")), (4, 4));
    eventually("the migration", || {
        let annotation = ns.get("configmaps/generated").unwrap()["metadata"]["annotations"][RECORD].take();
        let record: Value = serde_json::from_str(annotation.as_str().unwrap()).unwrap();
        record["chosen_replicas"] == json!({"main": 4}) && record["statefulsets"].is_null()
    });
}

#[test]
fn members_that_are_killed_stay_without_quorum_and_the_ring_grows_by_what_they_show_while_unready() {
    let ns = ring(["2-8", "r"], Some("2.5k"));
    drop(running(&ns, &flags("")));
    answer(&ns);
    let killed = json!({"terminated": {"exitCode": 137, "finishedAt": format!("{:.0}", Timestamp::now())}});
    let container = json!({"name": "receive", "image": "", "imageID": "", "ready": false, "restartCount": 1, "lastState": killed});
    for pod in ["r-0", "s-0"] {
        ns.unready(pod);
        ns.patch(&format!("pods/{pod}/status"), json!({"status": {"containerStatuses": [container]}}));
    }
    let daemon = start(&ns, "--removal-delay=0");
    eventually_eq(|| (ns.replicas("r"), ns.replicas("s")), (3, 3));
    eventually_eq(|| daemon.pod("r-0", "reason"), "out_of_memory");
    assert_eq!(ns.members().len(), 4);
}

#[test]
fn at_the_end_of_its_range_it_names_the_largest_tenants() {
    let ns = ring(["2-2", "r"], Some("1k"));
    answer(&ns);
    assert_scales_nothing(
        &ns,
        &start(&ns, ""),
        r#"limit the largest tenants: ["big", "small"] [at_maximum]"#,
    );
}

#[test]
fn with_a_plain_number_it_only_recommends() {
    let ns = ring(["2", "r"], Some("2.5k"));
    answer(&ns);
    assert_scales_nothing(&ns, &start(&ns, ""), "2500 series per pod needs 3 replicas in each StatefulSet");
}

#[test]
fn a_mistake_in_the_annotations_scales_nothing_and_is_named() {
    for (replicas, series_per_pod, cause) in [
        (["8-3", "r"], Some("1k"), "the range ends below its start"),
        (["3..8", "r"], Some("1k"), r#""3..8" is neither a number, a range such as 2-8, nor a StatefulSet"#),
        (["3-8", "3-8"], Some("1k"), "r and s both have a range"),
        (["3-8", "2"], Some("1k"), "r has a range, but s does not follow it"),
        (["3-8", "r"], None, "r has a range, but no controller.receive.thanos.io/series-per-pod"),
        (
            ["3-8", "r"],
            Some("1.5m"),
            r#""1.5m" in its series-per-pod annotation is no whole number of series"#,
        ),
        (["3-8", "r"], Some("1.500"), r#""1.500" in its series-per-pod annotation is no whole number"#),
        (["1-8", "r"], Some("1k"), "the range starts at 2 pods in the ring, which needs 3"),
    ] {
        let ns = ring(replicas, series_per_pod);
        answer(&ns);
        assert_scales_nothing(&ns, &start(&ns, ""), cause);
    }
}

#[test]
fn a_ring_whose_series_cannot_be_estimated_is_not_scaled() {
    for (settings, cause) in [
        (json!({"algorithm": "hashmod"}), "the ring uses hashmod"),
        (
            json!({"algorithm": "ketama", "shuffle_sharding_config": {"shard_size": 3}}),
            "the ring uses shuffle sharding",
        ),
    ] {
        let (ns, mut base) = (ring(["3-8", "r"], Some("1k")), settings);
        base["hashring"] = "main".into();
        ns.put_file(BASE, &json!([base]).to_string());
        answer(&ns);
        assert_scales_nothing(
            &ns,
            &start(&ns, ""),
            &format!("a range needs an estimate of the series, but {cause}"),
        );
    }
}

#[test]
fn pods_that_do_not_answer_scale_nothing() {
    let ns = ring(["2-8", "r"], Some("1k"));
    for pod in ["r-0", "r-1", "s-0"] {
        ns.place(pod, MetricsPage::start(testbed::Behaviour::Unauthorized).address);
    }
    assert_scales_nothing(
        &ns,
        &start(&ns, ""),
        "is not sized by its series, because fewer than half of the members answer",
    );
}

#[test]
fn a_dry_run_says_what_it_would_choose() {
    let ns = ring(["2-8", "r"], Some("2.5k"));
    answer(&ns);
    let daemon = start(&ns, "--dry-run");
    daemon.await_log("dry run: each StatefulSet of ring");
    assert_scales_nothing(&ns, &daemon, "the chosen size is 3; --dry-run scales nothing");
    assert_eq!(ns.writes_of("configmaps"), 0);
}
