use std::{fs, os::unix::fs::MetadataExt, path::Path};

use serde_json::json;
use testbed::{ACCOUNT, GENERATED, Relay, eventually, eventually_eq};

use crate::*;

const LONG: &str = r#"[{"hashring":"main","endpoints":["a:1","b:1","c:1"]}]"#;
const SHORT: &str = r#"[{"endpoints":["a:1"]}]"#;

/// The Role can read the generated ConfigMap, and nothing else.
fn reader_namespace(verbs: &[&str]) -> Namespace<'static> {
    let ns = namespace();
    let rule =
        json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [GENERATED], "verbs": verbs});
    ns.patch(&format!("roles/{ACCOUNT}"), json!({"rules": [rule]}));
    ns.grant("pods", "");
    ns
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

#[test]
fn the_file_follows_every_change_in_place() {
    for verbs in [&["list", "watch"][..], &["get"]] {
        let ns = reader_namespace(verbs);
        let path = ns.scratch("hashrings.json");
        let mut sync = program().start(&ns, &format!("sync --output={}", path.display()));
        sync.await_log("it does not exist");
        assert_eq!((sync.get("/readyz").0, path.exists()), (503, false));

        let mut inodes = Vec::new();
        for text in [LONG, SHORT, LONG] {
            ns.put_file(GENERATED, text);
            eventually_eq(|| read(&path), text);
            inodes.push(path.metadata().unwrap().ino());
        }
        assert_eq!(inodes, [inodes[0]; 3]);
        assert_eq!((sync.get("/readyz").0, sync.metric("sync_writes_total")), (200, Some(3.0)));
        sync.signal("TERM");
        assert_eq!(sync.await_exit(), Some(0));
    }
}

#[test]
fn the_last_file_outlives_garbage_a_deletion_and_an_outage() {
    let ns = reader_namespace(&["list", "watch"]);
    let (path, relay) = (ns.scratch("hashrings.json"), Relay::start(ns.plane));
    ns.put_file(GENERATED, LONG);
    let sync =
        program().start(&ns, &format!("{} sync --output={}", ns.flags_via(&relay.url), path.display()));
    eventually_eq(|| read(&path), LONG);
    let keeps_the_file = |cause: &str| {
        eventually(cause, || sync.get("/readyz").1.contains(cause));
        assert_eq!(
            (read(&path).as_str(), sync.get("/readyz").0, sync.metric("sync_current")),
            (LONG, 200, Some(0.0))
        );
    };
    for (garbage, cause) in [
        ("[]", "no ring"),
        ("[{", "EOF"),
        ("\u{feff}[{}]", "byte-order"),
        (r#"[{"endpoints":[""]}]"#, "no address"),
    ] {
        ns.put_file(GENERATED, garbage);
        keeps_the_file(cause);
    }
    ns.delete("configmaps/generated");
    keeps_the_file("does not exist");
    relay.cut();
    keeps_the_file("check the API server");

    ns.put_file(GENERATED, SHORT);
    relay.mend();
    eventually_eq(|| read(&path), SHORT);
    fs::remove_file(&path).unwrap();
    eventually_eq(|| read(&path), SHORT);
    sync.await_log("refresh-interval");
}

#[test]
fn an_existing_file_will_do_while_the_api_is_away() {
    let ns = reader_namespace(&["list", "watch"]);
    let (path, relay) = (ns.scratch("hashrings.json"), Relay::start(ns.plane));
    relay.cut();
    let arguments = format!("{} sync --output={}", ns.flags_via(&relay.url), path.display());
    let without_a_file = program().run(&format!("{arguments} --once --timeout=0"));
    assert_eq!(without_a_file.code, 1);
    assert_contains(&without_a_file.stderr, "no file after 0s");

    fs::write(&path, LONG).unwrap();
    assert_eq!(program().run(&format!("{arguments} --once")).code, 0);
    let sync = program().start(&ns, &arguments);
    eventually_eq(|| sync.get("/readyz").0, 200);
    assert_eq!(read(&path), LONG);
}

#[test]
fn once_waits_for_the_configmap_and_exits() {
    let ns = reader_namespace(&["list", "watch"]);
    let path = ns.scratch("hashrings.json");
    let mut once = program().start(&ns, &format!("sync --once --output={}", path.display()));
    once.await_log("it does not exist");
    ns.put_file(GENERATED, LONG);
    assert_eq!((once.await_exit(), read(&path).as_str()), (Some(0), LONG));

    let nowhere = program().run(&format!("{} sync --once --output={}/file", ns.flags(), path.display()));
    assert_eq!(nowhere.code, 1);
    assert_contains(&nowhere.stderr, "check --output");
}

#[test]
fn a_file_that_cannot_grow_stays_whole() {
    let ns = reader_namespace(&["list", "watch"]);
    let path = ns.scratch("hashrings.json");
    fs::write(&path, SHORT).unwrap();
    ns.put_file(GENERATED, &json!([{"tenants": ["t".repeat(100_000)], "endpoints": ["a:1"]}]).to_string());
    // A limit on the size of files stands in for a full volume, which would need root.
    let script = format!(
        "trap '' XFSZ; ulimit -f 64; exec {} sync {} --output={}",
        program().0.display(),
        ns.flags(),
        path.display()
    );
    let sync = Daemon::spawn(&ns, std::process::Command::new("sh").args(["-c", &script]));
    sync.await_log("File too large");
    assert_eq!(read(&path), SHORT);
}
