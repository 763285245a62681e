//! The built binary against a real API server. Each test has a namespace and an account of its own.

mod addresses;
mod api_server;
mod commands;
mod compatibility;
mod disruptions;
mod election;
mod evidence;
mod faults;
mod holds;
mod http;
mod losses;
mod membership;
mod publishing;
mod refusals;
mod roles;
mod routers;
mod safety;
mod scaling;
mod shipping;
mod sizing;
mod templates;

use serde_json::Value;
use testbed::{ControlPlane, Daemon, History, Namespace, Program, pods, stateful_set};

/// Ready-only at replication factor 3, with timers short enough for a test.
const READY_ONLY: &str = "--allow-only-ready-replicas=true --replication-factor=3 --scale-timeout=200ms \
     --min-write-interval=100ms";

fn program() -> Program {
    Program(env!("CARGO_BIN_EXE_thanos-receive-controller").into())
}

fn namespace() -> Namespace<'static> {
    ControlPlane::shared().namespace()
}

/// A namespace in which the StatefulSet "r" has been healthy for long.
fn healthy(replicas: u32) -> Namespace<'static> {
    let ns = namespace();
    ns.deploy(&stateful_set("r", replicas));
    ns
}

/// Starts the controller, and waits for its first write.
fn running(ns: &Namespace, flags: &str) -> (Daemon, History) {
    let history = ns.history();
    let daemon = program().start(ns, flags);
    testbed::eventually("a first file", || !history.versions().is_empty());
    (daemon, history)
}

/// Checks that the controller has written the file `writes` times, and wants no other members.
/// A look alone could come before a write, so this has a later edit of the base published first.
#[track_caller]
fn assert_at_rest_after(ns: &Namespace, writes: usize) {
    let sorted = || ns.members().into_iter().collect::<std::collections::BTreeSet<_>>();
    let members = sorted();
    let mut base: Value = serde_json::from_str(&ns.file_of(testbed::BASE)).unwrap();
    base[0]["external_labels"] = serde_json::json!({"later": "edit"});
    ns.put_file(testbed::BASE, &base.to_string());
    testbed::eventually("the later edit", || ns.file().contains("later"));
    // A write that may not set the owner is sent again without it, and counts once.
    let made = || {
        ns.calls()
            .iter()
            .filter(|call| call.is_write() && call.resource == "configmaps" && call.code != 403)
            .count()
    };
    testbed::eventually("the audit log to show it", || made() > writes);
    assert_eq!((sorted(), made()), (members, writes + 1));
}

/// The first `count` pods of "r".
fn r(count: u32) -> Vec<String> {
    pods("r", 0..count)
}

fn r_without(count: u32, absent: &[&str]) -> Vec<String> {
    r(count).into_iter().filter(|pod| !absent.contains(&pod.as_str())).collect()
}

/// The messages of the Events with that reason.
fn events(ns: &Namespace, reason: &str) -> Vec<String> {
    let events = ns.list(&format!("events?fieldSelector=reason={reason}"));
    events.iter().map(|event| event["message"].as_str().unwrap().into()).collect()
}

/// A StatefulSet of another ring than "main".
fn set_of_ring(name: &str, replicas: u32, ring: &str) -> Value {
    let mut set = stateful_set(name, replicas);
    set["metadata"]["labels"][testbed::RING_LABEL] = ring.into();
    set
}

fn rings(ns: &Namespace) -> Value {
    serde_json::from_str(&ns.file()).unwrap_or_default()
}

#[track_caller]
fn assert_contains(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}
