//! Through each fault the ring stays and the process lives, and afterwards it catches up.

use std::{fs, time::Duration};

use serde_json::json;
use testbed::{ACCOUNT, Relay, Treatment, eventually, eventually_eq, within};

use crate::*;

const CATCH_UP: Duration = Duration::from_secs(10);

/// Six healthy pods and a controller behind a relay.
struct Scene {
    ns: Namespace<'static>,
    relay: Relay,
    daemon: Daemon,
    history: History,
}

fn scene(flags: &str) -> Scene {
    let ns = healthy(6);
    let relay = Relay::start(ns.plane);
    let (daemon, history) = running(&ns, &format!("{} {READY_ONLY} {flags}", ns.flags_via(&relay.url)));
    daemon.await_log("starts with 6 members");
    Scene { ns, relay, daemon, history }
}

fn problem(daemon: &Daemon, name: &str) -> f64 {
    daemon.metric(&format!(r#"problem_since_timestamp_seconds{{problem="{name}"}}"#)).unwrap()
}

impl Scene {
    #[track_caller]
    fn await_stale(&self) {
        eventually("every view to be stale", || {
            ["pods", "statefulsets", "base", "generated"]
                .iter()
                .all(|view| problem(&self.daemon, &format!("{view}_stale")) > 0.0)
        });
        assert!(self.daemon.status()["stale_since"].is_string());
        assert_eq!((self.daemon.get("/readyz").0, self.daemon.get("/healthz").0), (503, 200));
    }

    /// Scales down while the fault lasts, and then ends it.
    #[track_caller]
    fn catches_up_after(&mut self, end_fault: impl FnOnce(&Self)) {
        let passes = || self.daemon.metric("reconcile_attempts_total").unwrap();
        self.ns.scale("r", 5);
        let before = passes();
        eventually("the controller to have had its chance", || passes() >= before + 2.0);
        assert_eq!(self.history.versions(), [r(6)]);
        end_fault(self);
        within(CATCH_UP, "catching up", || self.ns.members() == r(5) && self.daemon.get("/readyz").0 == 200);
        self.history.await_exactly(&[r(6), r(5)]);
        assert!(self.daemon.is_running());
    }
}

#[test]
fn the_api_server_is_killed_and_restarted() {
    let plane = ControlPlane::start();
    let ns = plane.namespace();
    ns.deploy(&stateful_set("r", 6));
    let (mut daemon, _) = running(&ns, READY_ONLY);
    plane.kill_api_server();
    eventually_eq(|| daemon.get("/readyz").0, 503);
    assert_eq!(daemon.metric(r#"hashring_ready_nodes{name="main"}"#), Some(6.0));

    plane.restart_api_server();
    assert_eq!(ns.members(), r(6));
    ns.scale("r", 5);
    within(CATCH_UP, "catching up", || ns.members() == r(5));
    assert!(daemon.is_running());
}

#[test]
fn connections_stall_in_silence() {
    let mut scene = scene("");
    scene.relay.stall();
    within(Duration::from_mins(1), "the stall to be noticed", || scene.daemon.get("/readyz").0 == 503);
    scene.await_stale();
    scene.catches_up_after(|scene| scene.relay.mend());
}

#[test]
fn a_stalled_watch_neither_adds_a_dead_pod_nor_removes_a_live_one() {
    let Scene { ns, relay, daemon, history } = scene("--scale-timeout=4s --removal-delay=4s");
    ns.scale("r", 7);
    ns.ready("r-6");
    ns.unready("r-0");
    eventually_eq(|| [daemon.pod("r-6", "reason"), daemon.pod("r-0", "reason")], ["settling", "tolerated"]);
    // The old connections stay dead, while new ones would carry a write.
    relay.stall();
    relay.mend();
    ns.unready("r-6");
    ns.ready("r-0");
    eventually_eq(|| [daemon.pod("r-6", "reason"), daemon.pod("r-0", "reason")], ["unavailable", "healthy"]);
    assert_eq!((history.versions(), relay.count("PUT")), (vec![r(6)], 0));
    assert_at_rest_after(&ns, 1);
}

#[test]
fn a_watch_expires() {
    // Once restarted, the real API server answers 410 to any version from before.
    let plane = ControlPlane::start();
    let ns = plane.namespace();
    ns.deploy(&stateful_set("r", 6));
    plane.kill_api_server();
    plane.restart_api_server();
    let relay = Relay::start(&plane);
    let (mut daemon, history) = running(&ns, &format!("{} {READY_ONLY}", ns.flags_via(&relay.url)));

    let lists = || relay.count("statefulsets?&labelSelector");
    let before = lists();
    relay.treat(|request| {
        match request.strip_prefix("GET ").and_then(|path| path.rsplit_once("resourceVersion=")) {
            Some((path, _)) => Treatment::Redirect(format!("{path}resourceVersion=1")),
            None => Treatment::Pass,
        }
    });
    relay.hang_up();
    eventually("lists after expired watches", || lists() > before + 2);
    relay.mend();
    ns.scale("r", 5);
    within(CATCH_UP, "catching up", || ns.members() == r(5));
    history.await_exactly(&[r(6), r(5)]);
    assert!(daemon.is_running() && !daemon.log().contains("answered 410"));
}

#[test]
fn calls_get_429_or_500_and_the_log_stays_short() {
    for code in [429, 500] {
        let mut scene = scene("");
        scene.relay.treat(move |_| Treatment::Refuse(code));
        scene.relay.hang_up();
        scene.await_stale();
        let calls = scene.relay.count("GET");
        eventually("many retries", || scene.relay.count("GET") > calls + 16);
        assert_eq!(scene.daemon.log().matches("level=error").count(), 4, "one line for each view");
        scene.catches_up_after(|scene| scene.relay.mend());
    }
}

#[test]
fn an_outage_is_not_unreadiness() {
    let Scene { ns, relay, daemon, history } = scene("--removal-delay=4s");
    ns.unready("r-0");
    eventually_eq(|| daemon.pod("r-0", "reason"), "tolerated");
    relay.cut();
    eventually_eq(|| daemon.pod("r-0", "reason"), "frozen");
    // Logged when the hold has lasted for 10 s, which is well past the delay.
    daemon.await_log("holds r-0 (frozen)");
    ns.ready("r-0");
    relay.mend();
    eventually_eq(|| daemon.pod("r-0", "reason"), "healthy");
    assert_eq!(history.versions(), [r(6)]);
    assert_at_rest_after(&ns, 1);
}

#[test]
fn a_write_that_conflicts_is_decided_afresh_and_keeps_the_other_edit() {
    let Scene { ns, relay, daemon, history } = scene("");
    relay.treat_only("PUT", Treatment::Hold);
    ns.scale("r", 5);
    eventually("a write", || relay.count("PUT") > 0);
    ns.patch("configmaps/generated", json!({"data": {"theirs": "kept"}}));
    relay.mend();
    relay.release();
    within(CATCH_UP, "catching up", || ns.members() == r(5));
    history.await_exactly(&[r(6), r(6), r(5)]);
    assert_eq!(ns.get("configmaps/generated").unwrap()["data"]["theirs"], "kept");
    assert_eq!(daemon.metric(r#"configmap_change_errors_total{type="update"}"#), Some(1.0));
}

#[test]
fn a_write_whose_answer_is_lost_is_neither_repeated_nor_undone() {
    let Scene { ns, relay, daemon, history } = scene("--removal-delay=0");
    relay.treat_only("PUT", Treatment::LoseAnswer);
    ns.unready("r-5");
    eventually_eq(|| daemon.pod("r-5", "reason"), "out");
    eventually_eq(|| daemon.get("/readyz").0, 200);
    history.await_exactly(&[r(6), r(5)]);
    assert_eq!(daemon.log().matches("left, unavailable: r-5").count(), 1);
}

#[test]
fn a_write_that_hangs_is_tried_again() {
    let mut scene =
        scene("--leader-elect --leader-elect-renew-deadline=3s --leader-elect-retry-period=200ms");
    scene.relay.treat_only("PUT /api/v1", Treatment::Hold);
    scene.catches_up_after(|scene| {
        eventually("a second try", || scene.relay.count("PUT /api/v1") > 1);
        scene.relay.mend();
    });
}

#[test]
fn pods_that_cannot_be_read_at_a_first_start_cause_no_placeholder() {
    let ns = healthy(3);
    let (relay, history) = (Relay::start(ns.plane), ns.history());
    relay.treat_only("pods", Treatment::Refuse(500));
    let _daemon = program().start(&ns, &format!("{} {READY_ONLY}", ns.flags_via(&relay.url)));
    eventually("some retries", || relay.count("pods") > 3);
    relay.mend();
    history.await_exactly(&[r(3)]);
}

#[test]
fn a_permission_is_withdrawn_and_given_back() {
    let mut scene = scene("");
    scene.ns.grant("statefulsets", "");
    // A watch that is open is not checked again.
    scene.relay.hang_up();
    eventually_eq(
        || scene.daemon.metric(r#"permission_denied{resource="statefulsets",verb="list"}"#),
        Some(1.0),
    );
    assert_contains(&scene.daemon.get("/readyz").1, "resources: [statefulsets], verbs: [list, watch]");
    scene.catches_up_after(|scene| scene.ns.grant("statefulsets", "list watch"));
}

#[test]
fn while_writes_are_refused_the_status_still_follows_the_pods() {
    let mut scene = scene("--removal-delay=0");
    let Scene { ns, daemon, .. } = &scene;
    ns.grant("configmaps", "list watch");
    let gauges = || {
        ["hashring_nodes", "hashring_ready_nodes", "hashring_write_quorum"]
            .map(|name| daemon.metric(&format!(r#"{name}{{name="main"}}"#)).unwrap())
    };
    ns.unready("r-5");
    eventually("the write to fail", || problem(daemon, "write_failing") > 0.0);
    assert_eq!((gauges(), daemon.pod("r-5", "reason")), ([6.0, 5.0, 1.0], "leaving".into()));
    assert_contains(&daemon.get("/readyz").1, "resources: [configmaps], verbs: [update]");

    ns.unready("r-0");
    eventually_eq(gauges, [6.0, 4.0, 0.0]);
    assert_eq!(daemon.status()["rings"][0]["quorum"], false);
    ns.ready("r-0");
    eventually_eq(gauges, [6.0, 5.0, 1.0]);
    scene.catches_up_after(|scene| scene.ns.grant("configmaps", "list watch create update"));
}

#[test]
fn the_controller_is_killed_at_random_moments_of_a_scale_up() {
    let ns = healthy(3);
    let flags = format!("{READY_ONLY} --scale-up-wait=300ms");
    let (mut daemon, history) = running(&ns, &flags);
    ns.scale("r", 13);
    let mut seed = 20_261_225_u64;
    for count in 4..=13 {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ns.ready(&format!("r-{}", count - 1));
        // The moment of the kill is this test's input.
        std::thread::sleep(Duration::from_millis((seed >> 33) % 800));
        daemon.signal("KILL");
        daemon.await_exit();
        assert!(
            history
                .versions()
                .iter()
                .all(|members| members.len() <= count && *members == r(members.len() as u32))
        );
        daemon = program().start(&ns, &flags);
    }
    within(CATCH_UP, "catching up", || ns.members() == r(13));
    assert!(history.versions().is_sorted_by(|a, b| a.len() < b.len()));
}

#[test]
fn a_token_that_is_rotated_on_disk_is_picked_up() {
    let ns = healthy(6);
    let (relay, token_file) = (Relay::start(ns.plane), ns.scratch("token"));
    fs::write(&token_file, ns.token(ACCOUNT)).unwrap();
    let kubeconfig = ns.kubeconfig_flag(&relay.url, json!({"tokenFile": token_file}));
    let (daemon, history) = running(&ns, &format!("{READY_ONLY} {kubeconfig}"));

    // A new account of the same name voids the old one's tokens.
    ns.delete(&format!("serviceaccounts/{ACCOUNT}"));
    ns.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": ACCOUNT}}));
    let mut scene = Scene { ns, relay, daemon, history };
    eventually("the old token to be rejected", || {
        scene.relay.hang_up();
        std::thread::sleep(Duration::from_millis(500));
        scene.daemon.get("/readyz").1.matches("rejects the credentials").count() == 4
    });
    scene.catches_up_after(|scene| fs::write(&token_file, scene.ns.token(ACCOUNT)).unwrap());
}
