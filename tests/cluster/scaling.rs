//! Scaling by the replicas annotation, with a retiring pod that answers on a loopback address.

use serde_json::json;
use testbed::{
    Behaviour::Counting, MetricsPage, Relay, Treatment, eventually, eventually_eq, managed_stateful_set,
    storing,
};

use crate::*;

const GUARD: &str = "--manage-disruptions --reconnect-delay=1s --query-delay=1s";
const STEPS: [&str; 4] = ["leaving", "flushing", "uploading", "serving"];

/// The ring "r" of four pods, of which the last answers.
pub struct Scene {
    pub ns: Namespace<'static>,
    pub daemon: Daemon,
    pub page: MetricsPage,
}

pub fn deployed(set: &Value) -> Namespace<'static> {
    let ns = namespace();
    ns.grant_disruptions();
    ns.grant("statefulsets/scale", "patch");
    ns.deploy(set);
    ns
}

pub fn flags(more: &str) -> String {
    format!("{READY_ONLY} {GUARD} {more}")
}

pub fn scene_of(set: &Value, more: &str) -> Scene {
    let (ns, page) = (deployed(set), MetricsPage::start(Counting(&[])));
    ns.place("r-3", page.address);
    let (daemon, _) = running(&ns, &flags(more));
    Scene { ns, daemon, page }
}

pub fn scene(more: &str) -> Scene {
    scene_of(&storing(managed_stateful_set("r", 4)), more)
}

impl Scene {
    /// One tenant's samples appended, series in the head, syncs and failures.
    pub fn answer(&self, values: [&str; 4]) {
        let names = [
            "prometheus_tsdb_head_samples_appended_total",
            "prometheus_tsdb_head_series",
            "thanos_shipper_dir_syncs_total",
            "thanos_shipper_dir_sync_failures_total",
        ];
        let lines =
            std::iter::zip(names, values).map(|(name, value)| format!("{name}{{tenant=\"t\"}} {value}\n"));
        self.page.show(&lines.collect::<String>());
    }

    /// As in `leaving: it must take no sample for a while`.
    #[track_caller]
    pub fn await_retiring(&self, words: &str) {
        eventually(words, || {
            let pod = self.daemon.status()["scaling"][0]["retiring"][0].clone();
            ["step", "waits_because"]
                .map(|key| pod[key].as_str().unwrap_or_default())
                .join(": ")
                .contains(words)
        });
    }

    pub fn replace(&self, values: [&str; 4]) {
        self.ns.finish("r-3");
        self.ns.unready("r-3");
        self.answer(values);
        self.ns.place("r-3", self.page.address);
        self.ns.ready("r-3");
    }

    /// Plays the pod until it is in `step`, where it stays.
    pub fn retire_until(&self, step: &str) {
        self.answer(["RISING", "9", "0", "0"]);
        self.ns.request_replicas("r", Some("3"));
        for next in &STEPS[..=STEPS.iter().position(|&own| own == step).unwrap()] {
            match *next {
                "leaving" => self.await_retiring("leaving: it must take no sample"),
                "flushing" => self.answer(["7", "9", "0", "0"]),
                "uploading" => self.replace(["0", "0", "0", "0"]),
                _ => self.answer(["0", "0", "RISING", "0"]),
            }
            self.await_retiring(next);
        }
    }

    pub fn run(&self, command: &str) -> testbed::Finished {
        program().run(&format!("{command} {} {}", self.ns.flags(), flags("")))
    }

    /// Waits for a pass that began after all that the test has done so far.
    pub fn settle(&self) {
        let passes = || self.daemon.metric("reconcile_attempts_total");
        for _ in 0..2 {
            let before = passes();
            self.ns.ready("r-0");
            eventually("a pass", || passes() > before);
        }
    }
}

#[test]
fn a_pod_leaves_flushes_uploads_and_serves_and_only_then_is_it_scaled_away() {
    let mut scene = scene("--store-delay=2s");
    scene.retire_until("leaving");
    assert_eq!((scene.ns.members(), scene.daemon.pod("r-3", "reason")), (r(3), "retiring".into()));
    assert_eq!(scene.daemon.metric(r#"hashring_retiring_nodes{name="main",step="leaving"}"#), Some(1.0));
    let mut waiting = program().start(&scene.ns, &format!("wait {}", flags("")));
    waiting.await_log("StatefulSet r has 4 replicas, and is to have 3");

    scene.answer(["7", "9", "RISING", "0"]);
    scene.replace(["0", "1", "RISING", "0"]);
    scene.replace(["0", "0", "0", "RISING"]);
    scene.await_retiring("uploading: its uploads fail");
    let table = program().run(&format!("status --url={}", scene.daemon.address())).stdout;
    assert_contains(&table, "r-3        uploading   HELD   its uploads fail; mend the bucket");
    assert_eq!(scene.daemon.warnings("retiring_held"), Some(1.0));
    eventually_eq(
        || events(&scene.ns, "PodEvicted"),
        ["evicted r-3 of ring \"main\", to flush its samples before it retires"; 2],
    );

    scene.daemon.signal("KILL");
    scene.daemon = program().start(&scene.ns, &flags("--store-delay=2s"));
    scene.await_retiring("uploading: its uploads fail");
    assert_eq!(scene.ns.replicas("r"), 4);
    scene.answer(["0", "0", "RISING", "0"]);
    scene.daemon.await_log("r-3 is retiring, and now serving");
    assert_eq!((waiting.await_exit(), scene.ns.replicas("r")), (Some(0), 3));
    eventually_eq(|| events(&scene.ns, "Scaled"), ["scaled StatefulSet r from 4 to 3"]);
}

#[test]
fn a_change_of_mind_in_any_step_lets_the_pod_rejoin() {
    std::thread::scope(|scope| {
        for (step, annotation) in std::iter::zip(STEPS, [Some("4"), Some("4"), None, Some("4")]) {
            scope.spawn(move || {
                let scene = scene("");
                scene.retire_until(step);
                scene.ns.request_replicas("r", annotation);
                if step == "flushing" {
                    // The eviction may or may not have come first.
                    scene.ns.delete("pods/r-3");
                    scene.replace(["0"; 4]);
                }
                eventually_eq(|| scene.ns.members(), r(4));
                assert_eq!(scene.ns.writes_of("statefulsets"), 0, "{step}");
            });
        }
    });
}

#[test]
fn switching_the_guard_off_lets_the_pod_rejoin_and_says_that_nobody_scales() {
    let mut scene = scene("");
    scene.retire_until("serving");
    scene.daemon.signal("KILL");
    scene.daemon = program().start(&scene.ns, READY_ONLY);
    scene.daemon.await_log("but nobody scales it");
    eventually_eq(|| scene.ns.members(), r(4));
    assert_eq!(scene.ns.replicas("r"), 4);
}

#[test]
fn a_pod_on_an_empty_dir_is_never_evicted() {
    let mut set = storing(managed_stateful_set("r", 4));
    set["spec"]["volumeClaimTemplates"] = Value::Null;
    set["spec"]["template"]["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    let scene = scene_of(&set, "--store-delay=0");
    scene.answer(["0", "9", "RISING", "0"]);
    scene.ns.request_replicas("r", Some("3"));
    scene.await_retiring("not seen to be on a persistent volume claim");
    scene.ns.set_image("r", "thanos:2");
    scene.ns.await_terminating("r-2");
    eventually("the Event", || !events(&scene.ns, "PodEvicted").is_empty());
    assert_eq!((events(&scene.ns, "PodEvicted").len(), scene.ns.replicas("r")), (1, 4));
}

#[test]
fn followers_grow_at_once_a_missing_verb_is_named_and_pods_that_never_started_are_taken_back() {
    let scene = scene("");
    scene.ns.deploy(&managed_stateful_set("s", 4));
    scene.ns.grant("statefulsets/scale", "");
    scene.ns.request_replicas("s", Some("r"));
    scene.ns.request_replicas("r", Some("6"));
    scene.daemon.await_log(r#"{apiGroups: [\"apps\"], resources: [statefulsets/scale], verbs: [patch]}"#);
    assert_eq!(scene.daemon.get("/readyz").0, 200);

    scene.ns.grant("statefulsets/scale", "patch");
    eventually_eq(|| ["r", "s"].map(|set| scene.ns.replicas(set)), [6, 6]);
    scene.ns.request_replicas("r", Some("4"));
    eventually_eq(|| ["r", "s"].map(|set| scene.ns.replicas(set)), [4, 4]);
    assert_eq!(events(&scene.ns, "ScaledByOthers"), [""; 0]);
}

#[test]
fn a_write_is_refused_if_the_statefulset_has_changed_since_it_was_seen() {
    let ns = deployed(&managed_stateful_set("r", 4));
    let relay = Relay::start(ns.plane);
    relay.treat_only("/scale", Treatment::Hold);
    ns.request_replicas("r", Some("9"));
    let _daemon =
        Daemon::spawn(&ns, &mut program().command(&format!("{} {}", ns.flags_via(&relay.url), flags(""))));
    eventually("the write", || relay.count("/scale") > 0);
    ns.request_replicas("r", Some("5"));
    relay.mend();
    relay.release();
    eventually_eq(|| events(&ns, "Scaled"), ["scaled StatefulSet r from 4 to 5"]);
    eventually("the conflict", || {
        ns.calls().iter().any(|call| call.resource == "statefulsets" && call.code == 409)
    });
}

#[test]
fn someone_elses_change_is_undone_once_and_a_second_stops_the_writes() {
    let scene = scene("");
    scene.ns.request_replicas("r", Some("4"));
    eventually_eq(|| scene.daemon.status()["scaling"][0]["wanted"].clone(), 4);
    scene.ns.scale("r", 3);
    eventually_eq(|| events(&scene.ns, "Scaled"), ["scaled StatefulSet r from 3 to 4"]);
    eventually("the Event", || !events(&scene.ns, "ScaledByOthers").is_empty());
    eventually_eq(|| scene.daemon.status()["scaling"][0]["replicas"].clone(), 4);

    scene.ns.scale("r", 3);
    eventually_eq(|| scene.daemon.warnings("rival_scaler"), Some(1.0));
    scene.settle();
    assert_eq!(scene.ns.replicas("r"), 3);
}

#[test]
fn a_bad_annotation_or_a_number_below_the_floor_changes_nothing() {
    let scene = scene("--store-delay=0");
    for (annotation, words) in [
        ("three", "is neither a number, a range such as 2-8, nor a StatefulSet"),
        ("r", "in a circle"),
        ("2", "it would have fewer than 3 members"),
    ] {
        scene.ns.request_replicas("r", Some(annotation));
        scene.daemon.await_log(words);
        assert_eq!(scene.run("wait --timeout=0").code, 1);
        assert_contains(&scene.run("plan").stderr, words);
    }
    assert_eq!(scene.ns.replicas("r"), 4);
    assert_at_rest_after(&scene.ns, 1);
}

#[test]
fn neither_a_dry_run_nor_a_standby_scales() {
    let ns = deployed(&managed_stateful_set("r", 4));
    let leader = program().start(&ns, &format!("{READY_ONLY} --leader-elect"));
    leader.await_leading();
    ns.request_replicas("r", Some("5"));
    for more in ["--dry-run", "--leader-elect"] {
        let daemon = program().start(&ns, &flags(more));
        eventually_eq(|| daemon.status()["scaling"][0]["wanted"].clone(), 5);
        let passes = daemon.metric("reconcile_attempts_total");
        ns.unready("r-0");
        ns.ready("r-0");
        eventually("another pass", || daemon.metric("reconcile_attempts_total") > passes);
    }
    assert_eq!((ns.replicas("r"), ns.writes_of("statefulsets")), (4, 0));
}

#[test]
fn plan_shows_the_end_and_the_steps_and_refuses_a_second_scaler() {
    let set = |name, annotation| {
        let mut set = storing(stateful_set(name, 0));
        set["metadata"]["annotations"] = json!({"controller.receive.thanos.io/replicas": annotation});
        set["spec"]["replicas"] = Value::Null;
        set
    };
    let base = json!({"kind": "ConfigMap", "data": {testbed::FILE: r#"[{"hashring":"main","algorithm":"ketama"}]"#}});
    let plan = |more: &str, last: Value| {
        let flags = "--manage-disruptions --use-az-aware-hashring --replication-factor=3";
        let manifests = json!([base, set("a", "3"), set("b", "a"), last]);
        program().run_with_input(&format!("plan -f - {flags} {more}"), &manifests.to_string())
    };
    let shrunk = plan("--strict --scale a=2", set("c", "a"));
    assert_eq!(shrunk.code, 0, "{}", shrunk.stderr);
    for words in [
        "9 members -> 6 members",
        "StatefulSet c: 3 -> 2 replicas, by retiring c-2",
        "flushing: 3m30s, and two restarts of each pod, zone by zone",
        "in all: about 40m40s",
    ] {
        assert_contains(&shrunk.stdout, words);
    }

    let mut changed = set("c", "a");
    changed["spec"]["volumeClaimTemplates"] = Value::Null;
    assert_contains(&plan("--scale a=2", changed.clone()).stderr, "keeps c-2, because its --tsdb.path");
    changed["spec"]["replicas"] = json!(3);
    let autoscaler = json!({"kind": "HorizontalPodAutoscaler", "spec": {"scaleTargetRef": {"kind": "StatefulSet", "name": "b"}}});
    for (last, words) in [(changed, "and spec.replicas"), (autoscaler, "and the autoscaler")] {
        let refused = plan("", last);
        assert_contains(&refused.stderr, words);
        assert_eq!(refused.code, 1);
    }
}
