//! The released JSON of a status.

use serde_json::Value;

use super::{retiring::nine, script::*};
use crate::status::Status;

fn keys(object: &Value) -> String {
    let mut keys: Vec<_> = object.as_object().unwrap().keys().map(String::as_str).collect();
    keys.sort();
    keys.join(" ")
}

#[test]
fn each_report_lists_its_pods_under_the_released_keys_and_reads_back_whole() {
    let mut sim = start(Setup { routers_are_visible: true, ..nine() });
    sim.shrink().run_until(|sim| sim.causes().contains("retiring"));
    let json = serde_json::to_value(&sim.controller.status).unwrap();
    assert_eq!(
        keys(&json),
        "config_hash disruptions forwarding load manages_disruptions missing_permissions mode problems readers rings \
         role scaling stale_since starting time version warnings"
    );
    for (path, expected) in [
        ("/rings/0/pods/8", "cause explanation failing name pod reason restarts state until"),
        ("/disruptions/0/disrupted/0", "cause name since until waits_because zone"),
        ("/scaling/2", "foreign_change replicas retiring ring set stopped wanted"),
        ("/scaling/2/retiring/0", "held name step until waits_because"),
        ("/load/0/pods/5", "head_series name share"),
        (
            "/forwarding",
            "forwards_fail_at observing readers refused_tenants sick_member writes_fail_at writes_fail_since",
        ),
    ] {
        assert_eq!(keys(json.pointer(path).unwrap()), expected);
    }
    assert_eq!(json["scaling"][2]["retiring"][0]["name"], "c-2");

    let read: Status = serde_json::from_value(json.clone()).unwrap();
    assert_eq!(serde_json::to_value(&read).unwrap(), json);
}

#[test]
fn the_first_sentence_names_the_worst_thing() {
    let mut sim = start(Setup { routers_are_visible: true, ..nine() });
    let verdict = |sim: &mut Simulation| {
        let json = serde_json::to_value(&sim.controller.status).unwrap();
        serde_json::from_value::<Status>(json).unwrap().verdict()
    };
    assert_eq!(verdict(sim.run_for(60)), "All is well.");
    assert_eq!(verdict(sim.shrink()), "All is well, and a change is under way.");
    assert!(verdict(sim.annotate(0, Some("three"))).starts_with("Needs you: StatefulSet a is not scaled by"));
}
