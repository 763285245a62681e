//! The generated ConfigMap: edits, repairs, owners, Events and dry runs.

use serde_json::{Value, json};
use testbed::{BASE, GENERATED, eventually, eventually_eq};

use crate::*;

fn generated(ns: &Namespace) -> Value {
    ns.get("configmaps/generated").unwrap_or_default()
}

#[test]
fn an_edit_of_the_base_arrives_with_every_field_known_or_not() {
    let ns = healthy(3);
    let (_daemon, _) = running(&ns, READY_ONLY);
    let base = "\u{feff}[\r\n\t{\"Hashring\": \"main\", \"tenants\": [\"équipe\"], \"algorithm\": \"ketama\",\r\n\
                \"shuffle_sharding_config\": {\"shard_size\": 3}, \"future\": {\"x\": [1.5]}}\r\n]\r\n";
    ns.put_file(BASE, base);
    let settings = || {
        let mut ring = rings(&ns)[0].clone();
        ring["endpoints"] = Value::Null;
        ring
    };
    let expected = json!({
        "hashring": "main", "tenants": ["équipe"], "endpoints": null, "algorithm": "ketama",
        "shuffle_sharding_config": {"shard_size": 3}, "future": {"x": [1.5]},
    });
    eventually_eq(settings, expected);
    assert_eq!(ns.members(), r(3));
}

#[test]
fn an_edited_or_deleted_configmap_is_repaired_from_the_last_known_members() {
    let ns = healthy(5);
    let (daemon, _) = running(&ns, &format!("{READY_ONLY} --removal-delay=1h"));
    let file = ns.file();
    // A fresh start would leave this pod out.
    ns.unready("r-1");
    eventually_eq(|| daemon.pod("r-1", "reason"), "tolerated");
    ns.patch(
        "configmaps/generated",
        json!({"metadata": {"labels": {"a": "1"}, "annotations": {"b": "2"}}, "data": {"c": "3"}}),
    );

    for damage in ["not JSON", r#"[{"hashring":"main","endpoints":["stranger:1"]}]"#] {
        ns.put_file(GENERATED, damage);
        eventually_eq(|| ns.file(), file.as_str());
    }
    let kept = generated(&ns);
    assert_eq!(
        [&kept["metadata"]["labels"]["a"], &kept["metadata"]["annotations"]["b"], &kept["data"]["c"]],
        ["1", "2", "3"]
    );
    ns.delete("configmaps/generated");
    eventually_eq(|| ns.file(), file.as_str());
    daemon.await_log("repaired the generated ConfigMap, which was deleted");
    eventually_eq(|| daemon.metric("configmap_repairs_total"), Some(3.0));
    assert_eq!(daemon.log().matches("which was edited").count(), 1);
}

#[test]
fn a_record_that_was_removed_is_put_back() {
    const RECORD: &str = "controller.receive.thanos.io/record";
    let ns = healthy(4);
    let (_daemon, history) = running(&ns, &format!("{READY_ONLY} --removal-delay=0"));
    ns.unready("r-3");
    history.await_members(&r(3));
    ns.patch("configmaps/generated", json!({"metadata": {"annotations": {RECORD: null}}}));
    let record = r#"{"version":1,"pods":{"r-3":{"departures":1,"out_of":""}}}"#;
    eventually_eq(|| generated(&ns)["metadata"]["annotations"][RECORD].clone(), record);
}

#[test]
fn the_base_owns_the_file_but_its_loss_does_not_take_the_file_along() {
    let ns = healthy(5);
    let (_daemon, history) = running(&ns, READY_ONLY);
    let owner = || json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": BASE, "uid": ns.get("configmaps/base").unwrap()["metadata"]["uid"]}]);
    let first = generated(&ns);
    assert_eq!(first["metadata"]["ownerReferences"], owner());

    ns.delete("configmaps/base");
    eventually("a repair after the garbage collector", || {
        let now = &generated(&ns)["metadata"];
        now["uid"].is_string() && now["uid"] != first["metadata"]["uid"] && now["ownerReferences"].is_null()
    });

    // This cluster enforces owner permissions, and the Role lacks `delete`.
    ns.put_file(BASE, r#"[{"hashring":"main","tenants":["back"]}]"#);
    eventually_eq(|| rings(&ns)[0]["tenants"][0].clone(), "back");
    assert_eq!(generated(&ns)["metadata"]["ownerReferences"], Value::Null);
    ns.grant("configmaps", "list watch create update delete");
    ns.scale("r", 4);
    history.await_members(&r(4));
    assert_eq!(generated(&ns)["metadata"]["ownerReferences"], owner());
}

#[test]
fn the_first_change_goes_out_at_once_and_later_ones_are_merged() {
    let ns = healthy(8);
    drop(running(&ns, READY_ONLY));
    let (daemon, history) = running(&ns, &format!("{READY_ONLY} --min-write-interval=5s"));
    daemon.await_leading();
    ns.scale("r", 7);
    history.await_members(&r(7));
    for replicas in [6, 5, 4] {
        ns.scale("r", replicas);
    }
    history.await_exactly(&[r(8), r(7), r(4)]);
}

#[test]
fn each_change_gets_one_log_line_and_one_event() {
    let ns = healthy(4);
    let (daemon, _) = running(&ns, &format!("{READY_ONLY} --log.format=json"));
    ns.scale("r", 3);
    let expected = [
        r#"ring "main" starts with 4 members; joined: r-0, r-1, r-2, r-3"#,
        r#"ring "main" goes from 4 to 3 members; left, scaled away: r-3"#,
    ];
    let about_the_file = format!(
        "events?fieldSelector=involvedObject.uid={}",
        generated(&ns)["metadata"]["uid"].as_str().unwrap()
    );
    eventually_eq(|| ns.list(&about_the_file).len(), 2);
    let events = ns.list(&about_the_file);
    let log: Vec<Value> = daemon.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for message in expected {
        assert_eq!(events.iter().filter(|event| event["message"] == message).count(), 1, "{message}");
        assert_eq!(log.iter().filter(|line| line["message"] == message).count(), 1, "{message}");
    }
}

#[test]
fn a_users_text_stays_text_in_the_log_and_the_metrics() {
    let ns = namespace();
    let name = "a\"b\\c\nlevel=error \u{1b}[2J";
    ns.put_file(BASE, &json!([{"hashring": name, "endpoints": ["x\ny:1"]}]).to_string());
    let (daemon, _) = running(&ns, "");
    daemon.await_log("starts with 1 member");
    assert!(
        daemon.log().lines().all(|line| line.starts_with("ts=") && !line.contains('\u{1b}')),
        "{}",
        daemon.log()
    );
    eventually_eq(
        || daemon.metric("hashring_nodes{name=\"a\\\"b\\\\c\\nlevel=error \\\\u{1b}[2J\"}"),
        Some(1.0),
    );
    assert_eq!(daemon.status()["rings"][0]["name"], name);
}

#[test]
fn a_dry_run_decides_and_reports_but_writes_nothing() {
    let ns = healthy(5);
    drop(running(&ns, READY_ONLY));
    let writes = || ns.calls().iter().filter(|call| call.is_write()).count();
    let daemon =
        program().start(&ns, &format!("{READY_ONLY} --dry-run --leader-elect --annotate-pods-on-change"));
    eventually_eq(|| daemon.metric(r#"hashring_nodes{name="main"}"#), Some(5.0));
    let before = writes();
    ns.scale("r", 4);
    eventually_eq(|| daemon.metric(r#"hashring_nodes{name="main"}"#), Some(4.0));
    assert_eq!(daemon.log().matches("dry run: ring").count(), 1);
    assert_eq!(
        (ns.members(), writes(), ns.writes_of("leases"), daemon.metric("leader")),
        (r(5), before, 0, Some(0.0))
    );
}
