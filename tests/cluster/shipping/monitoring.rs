use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};
use testbed::{eventually, yaml_documents};

use super::{read, tool};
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
        "SUCCESS: 15 rules",
    );
}

#[test]
fn every_metric_that_is_used_is_exported_and_every_one_exported_is_documented() {
    let ns = healthy(3);
    let (daemon, _) = running(&ns, READY_ONLY);
    let sync = program().start(&ns, &format!("sync --output={}", ns.scratch("file").display()));
    eventually("both to have the file", || {
        daemon.metric("configmap_hash").is_some() && sync.metric("sync_file_hash").is_some()
    });
    let page = daemon.get("/metrics").1;
    let exported = names_after(PREFIX, &page);
    for path in [ALERTS, DASHBOARD] {
        let text = read(path);
        let used = names_after(PREFIX, &text);
        assert!(!used.is_empty() && used.is_subset(&exported), "{path}: {:?}", &used - &exported);
        for label in ["problem", "reason", "resource"] {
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
