use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};
use testbed::{Behaviour, Counter, MetricsPage, eventually, receiving, yaml_documents};

use super::{manifests::helm, read, tool};
use crate::*;

const PREFIX: &str = "thanos_receive_controller_";
const ALERTS: &str = "manifests/chart/monitoring/alerts.yaml";
const DASHBOARD: &str = "manifests/chart/monitoring/dashboard.json";
const CASES: &str = "tests/data/alert-cases.yaml";

fn rules() -> Value {
    yaml_documents(&read(ALERTS))[0]["spec"].clone()
}

/// The words that follow each `start` in `text`.
fn names_after(start: &str, text: &str) -> BTreeSet<String> {
    let word =
        |rest: &str| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap().to_owned();
    text.split(start).skip(1).map(word).collect()
}

#[test]
fn promtool_passes_every_case_of_every_alert() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rules.json"), rules().to_string()).unwrap();
    fs::write(folder.path().join("cases.yaml"), read(CASES)).unwrap();
    assert_contains(
        &tool("promtool", &format!("test rules {}/cases.yaml", folder.path().display())),
        "SUCCESS",
    );
}

#[test]
fn every_alert_has_both_kinds_of_case_and_a_runbook_entry() {
    let cases = &yaml_documents(&read(CASES))[0]["tests"];
    let checks: Vec<_> = cases.as_array().unwrap().iter().map(|case| &case["alert_rule_test"][0]).collect();
    let alerts = names_after("alert: ", &read(ALERTS));
    for alert in &alerts {
        let fires = checks
            .iter()
            .filter(|check| check["alertname"] == *alert)
            .map(|check| check["exp_alerts"] != json!([]));
        assert_eq!(fires.collect::<BTreeSet<_>>(), [false, true].into(), "{alert}");
    }
    let entries = names_after("\n## ", &read("docs/runbook.md"));
    assert_eq!(
        entries.into_iter().filter(|entry| entry.starts_with("Thanos")).collect::<BTreeSet<_>>(),
        alerts
    );
}

#[test]
fn every_query_of_the_dashboard_is_valid() {
    let dashboard: Value = serde_json::from_str(&read(DASHBOARD)).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|panel| panel["targets"].as_array())
        .flatten();
    let queries = targets.map(|target| target["expr"].as_str().unwrap().replace("$__interval", "5m"));
    let rules: Vec<_> = queries
        .enumerate()
        .map(|(n, query)| json!({"record": format!("query_{n}"), "expr": query}))
        .collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    assert_contains(
        &tool("promtool", &format!("check rules {}", file.path().display())),
        "SUCCESS: 28 rules",
    );
}

#[test]
fn every_metric_that_is_used_is_exported_and_every_one_exported_is_documented() {
    let ns = namespace();
    ns.deploy(&receiving(stateful_set("r", 3)));
    ns.grant_disruptions();
    ns.run_router("router", "--receive.replication-factor=3 --receive.hashrings-algorithm=ketama");
    let [.., router] = ["r-0", "r-1", "r-2", "router"].map(|pod| {
        let page = MetricsPage::start(Behaviour::Counting(&[Counter::Taken, Counter::Forwarded]));
        page.show(
            "http_requests_total{code=\"200\",handler=\"receive\"} RISING\nprometheus_tsdb_head_series 100",
        );
        ns.place(pod, page.address);
        page
    });
    ns.request_replicas("r", Some("3-3"));
    ns.patch(
        "statefulsets/r",
        json!({"metadata": {"annotations": {"controller.receive.thanos.io/series-per-pod": "1M"}}}),
    );
    let (daemon, _) =
        running(&ns, &format!("{READY_ONLY} --manage-disruptions --reconnect-delay=1s --grow-after=1s"));
    eventually("the first file", || daemon.metric(r#"hashring_nodes{name="main"}"#) == Some(3.0));
    router.load(daemon.metric("configmap_sha256_hash").unwrap());
    let sync = program().start(&ns, &format!("sync --output={}", ns.scratch("file").display()));
    eventually("both to have the file", || {
        daemon.metric(r#"hashring_series{name="main"}"#).is_some()
            && daemon.metric(r#"reader_failed_writes_ratio{reader="router"}"#).is_some()
            && sync.metric("sync_file_hash").is_some()
    });
    let page = daemon.get("/metrics").1;
    let exported = names_after(PREFIX, &page);
    for path in [ALERTS, DASHBOARD] {
        let text = read(path);
        let used = names_after(PREFIX, &text);
        assert!(!used.is_empty() && used.is_subset(&exported), "{path}: {:?}", &used - &exported);
        for label in ["problem", "reason", "resource", "kind", "state"] {
            for value in [r#"=""#, r#"!=""#]
                .iter()
                .flat_map(|operator| names_after(&format!("{label}{operator}"), &text))
            {
                assert_contains(&page, &format!(r#"{label}="{value}""#));
            }
        }
    }
    let documented = names_after("\n| `", read("docs/metrics.md").split("## Metrics").nth(1).unwrap());
    assert_eq!(documented, &exported | &names_after(PREFIX, &sync.get("/metrics").1));
}

#[test]
fn every_severity_of_warning_that_an_alert_names_exists() {
    let ns = namespace();
    let (daemon, _) = running(&ns, "");
    let (alerts, page) = (read(ALERTS), daemon.get("/metrics").1);
    let severities = names_after("warnings{severity=\"", &alerts);
    assert_eq!(severities.len(), 6);
    for severity in severities {
        assert_contains(&page, &format!(r#"severity="{severity}"}}"#));
    }
}

/// `expected` are the alerts that fire, each with its namespace, once these pages have been scraped for an hour.
fn assert_firing(groups: Vec<Value>, pages: &[(&str, &str)], expected: &[(&str, &str)]) {
    let series = pages.iter().flat_map(|&(namespace, page)| {
        let samples = page.lines().filter(|line| line.starts_with(PREFIX)).chain(["up 1"]);
        samples.map(move |line| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
            let series =
                format!(r#"{name}{{namespace="{namespace}",job="thanos-receive-controller",{labels}"#);
            json!({"series": series, "values": format!("{value}+0x60")})
        })
    });
    let samples = expected.iter().map(|(alert, namespace)| {
        json!({"labels": format!(r#"{{alertname="ThanosReceiveController{alert}",namespace="{namespace}"}}"#), "value": 1})
    });
    let check = json!({"expr": "count by (alertname, namespace) (ALERTS)", "eval_time": "1h", "exp_samples": samples.collect::<Value>()});
    let test =
        json!({"interval": "1m", "input_series": series.collect::<Value>(), "promql_expr_test": [check]});
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rules.json"), json!({"groups": groups}).to_string()).unwrap();
    fs::write(
        folder.path().join("cases.json"),
        json!({"rule_files": ["rules.json"], "tests": [test]}).to_string(),
    )
    .unwrap();
    assert_contains(
        &tool("promtool", &format!("test rules {}/cases.json", folder.path().display())),
        "SUCCESS",
    );
}

#[test]
fn releases_that_share_a_prometheus_each_alert_once_on_their_own_daemons_real_metrics() {
    let (well, ill) = (healthy(3), namespace());
    let daemons = [&well, &ill].map(|ns| running(ns, READY_ONLY).0);
    eventually("both files", || daemons.iter().all(|daemon| daemon.metric("configmap_hash").is_some()));
    let (mut groups, mut dashboards) = (Vec::new(), BTreeSet::new());
    for namespace in ["well", "ill", "vanished"] {
        let objects = helm(
            namespace,
            "--set=monitoring.enabled=true,monitoring.runbookUrl=https://example.org/runbook",
        )
        .unwrap();
        let mut group =
            objects.iter().find(|object| object["kind"] == "PrometheusRule").unwrap()["spec"]["groups"][0]
                .clone();
        assert_eq!(
            group["rules"][0]["annotations"]["runbook_url"],
            "https://example.org/runbook#thanosreceivecontrollerdown"
        );
        group["name"] = namespace.into();
        groups.push(group);
        let files = objects
            .iter()
            .find(|object| object["metadata"]["labels"]["grafana_dashboard"] == "1")
            .unwrap()["data"]
            .clone();
        let (file, text) = files.as_object().unwrap().iter().next().unwrap();
        let dashboard: Value = serde_json::from_str(text.as_str().unwrap()).unwrap();
        dashboards.extend([file.clone(), dashboard["uid"].to_string(), dashboard["title"].to_string()]);
    }
    assert_eq!(dashboards.len(), 9);
    let pages = daemons.each_ref().map(|daemon| daemon.get("/metrics").1);
    assert_firing(
        groups,
        &[("well", &pages[0]), ("ill", &pages[1])],
        &[("PlaceholderGetsWrites", "ill"), ("Down", "vanished")],
    );
}
