//! The leader asks pods on loopback addresses whether writes arrive.

use std::{collections::BTreeMap, time::Duration};

use testbed::{
    Behaviour::{self, *},
    Counter::*,
    MetricsPage, Relay, Treatment, eventually, eventually_eq, managed_stateful_set, receiving,
};

use crate::{
    disruptions::{ALL, annotation, evictable, release, rollout, terminating},
    *,
};

const GUARD: &str = "--use-az-aware-hashring --manage-disruptions";
const ROUTER: &str = "--receive.replication-factor=3 --receive.hashrings-algorithm=ketama \
                      --receive-forward-timeout=100ms --receive-forward-max-backoff=100ms";
const SERVING: Behaviour = Counting(&[Taken]);
const DEAF: Behaviour = Counting(&[]);
const CLEAN: Behaviour = Counting(&[Forwarded]);
const FAILING: Behaviour = Counting(&[Forwarded, Failed]);

/// Three zones of two pods and a router, once the leader has asked around.
struct Scene {
    ns: Namespace<'static>,
    daemon: Daemon,
    router: MetricsPage,
    receivers: BTreeMap<&'static str, MetricsPage>,
    flags: String,
}

fn receiver(behaviour: Behaviour) -> MetricsPage {
    let page = MetricsPage::start(behaviour);
    page.show(r#"prometheus_tsdb_head_series{tenant="t"} 1000"#);
    page
}

fn scene(flags: &str) -> Scene {
    let ns = namespace();
    ns.grant_disruptions();
    ["a", "b", "c"].iter().for_each(|zone| ns.deploy(&receiving(managed_stateful_set(zone, 2))));
    let receivers: BTreeMap<_, _> = ALL.map(|pod| (pod, receiver(SERVING))).into();
    receivers.iter().for_each(|(pod, page)| ns.place(pod, page.address));
    let router = MetricsPage::start(CLEAN);
    ns.run_router("router", ROUTER);
    ns.place("router", router.address);
    let flags = format!("{READY_ONLY} {GUARD} {flags}");
    let (daemon, _) = running(&ns, &flags);
    eventually("the hash", || daemon.metric("configmap_sha256_hash").is_some());
    router.load(daemon.metric("configmap_sha256_hash").unwrap());
    eventually_eq(|| daemon.status()["disruptions"][0]["surveying"].clone(), false);
    eventually_eq(|| evictable(&ns), ALL);
    Scene { ns, daemon, router, receivers, flags }
}

impl Scene {
    /// Plays the kubelet for a pod that has been evicted.
    fn replace(&mut self, pod: &'static str, behaviour: Behaviour) {
        self.ns.finish(pod);
        self.ns.unready(pod);
        self.receivers.insert(pod, receiver(behaviour));
        self.ns.place(pod, self.receivers[pod].address);
        self.ns.ready(pod);
    }

    /// As in `a-0 down: it is down`.
    fn disrupted(&self) -> String {
        let words =
            |pod: &Value| ["name", "cause", "waits_because"].map(|key| pod[key].as_str().unwrap().to_owned());
        let status = self.daemon.status();
        let pods = status["disruptions"][0]["disrupted"].as_array().into_iter().flatten().map(words);
        pods.map(|[name, cause, why]| format!("{name} {cause}: {why}")).collect::<Vec<_>>().join("; ")
    }

    #[track_caller]
    fn await_disrupted(&self, words: &str) {
        eventually(words, || self.disrupted().contains(words));
    }

    /// Puts a pod with the daemon's flags into the namespace, and answers for it behind the pod proxy.
    fn expose_daemon(&self) -> Relay {
        let names = format!(
            "--namespace={} --configmap-name=base --configmap-generated-name=generated",
            self.ns.name
        );
        self.ns.run_pod("controller", &format!("{names} {}", self.flags));
        let (relay, address) = (Relay::start(self.ns.plane), self.daemon.address());
        relay.treat(move |request| match request.contains("/pods/controller:8080/proxy/status") {
            true => testbed::http_get(&address, "/status")
                .map_or(Treatment::Refuse(503), |(_, text)| Treatment::Answer(text)),
            false => Treatment::Pass,
        });
        relay
    }

    fn wait_command(&self, relay: &Relay, flags: &str) -> String {
        let kubeconfig = self
            .ns
            .kubeconfig_flag(&relay.url, serde_json::json!({"token": self.ns.token(testbed::ACCOUNT)}));
        format!("wait {kubeconfig} -n {} {flags}", self.ns.name)
    }
}

#[test]
fn the_wait_ends_early_once_the_router_reaches_the_pod_and_so_does_the_command() {
    let mut scene = scene("--query-delay=0");
    let relay = scene.expose_daemon();
    scene.router.behave(FAILING);
    assert_eq!(scene.ns.evict("a-0"), 201);
    scene.replace("a-0", SERVING);
    scene.await_disrupted("a-0 reconnecting: router still fails to forward");
    let mut waiting = Daemon::spawn(&scene.ns, &mut program().command(&scene.wait_command(&relay, "")));
    waiting.await_log("waiting: routers and queriers find zone a (up to ");
    let look = program().run(&scene.wait_command(&relay, "--timeout=0"));
    assert_contains(&look.stderr, "a-0 is reconnecting: router still fails to forward");
    assert_eq!(program().run(&scene.wait_command(&relay, "--reconnect-delay=0 --timeout=0")).code, 0);
    assert_contains(
        &program().run(&format!("status --url={}", scene.daemon.address())).stdout,
        "router still fails to forward",
    );

    // The timer would take three minutes, which is longer than any test waits.
    scene.router.behave(CLEAN);
    assert_eq!(waiting.await_exit(), Some(0));
    assert_eq!(annotation(&scene.ns, "state"), "open");
}

#[test]
fn a_pod_that_goes_deaf_later_holds_the_other_zones_until_it_takes_writes_again() {
    let scene = scene("--reconnect-delay=4s --grow-after=5s");
    scene.receivers["b-1"].behave(DEAF);
    scene.router.behave(FAILING);
    scene.await_disrupted("b-1 unreachable: it takes no writes, while its peers do");
    eventually_eq(|| evictable(&scene.ns), ["b-0", "b-1"]);
    eventually_eq(|| events(&scene.ns, "PodUnreachable").len(), 1);

    scene.receivers["b-1"].behave(SERVING);
    scene.router.behave(CLEAN);
    eventually_eq(|| evictable(&scene.ns), ALL);
    assert_eq!(scene.ns.writes_of("configmaps"), 1);
}

#[test]
fn a_slow_pod_is_named_and_leaves_only_when_it_costs_writes_and_stays_out_until_it_is_released() {
    let mut scene = scene("--reconnect-delay=4s --grow-after=5s");
    let is_named =
        |scene: &Scene| scene.daemon.metric(r#"member_unreachable{member="b-1",name="main"}"#) == Some(1.0);
    scene.receivers["b-1"].delay_probes(Duration::from_secs(1));
    scene.await_disrupted("b-1 unreachable: it answers far more slowly than its peers");
    eventually_eq(|| evictable(&scene.ns), ["b-0", "b-1"]);
    assert!(is_named(&scene) && scene.ns.members().len() == 6);

    scene.router.show(concat!(
        r#"http_requests_total{code="500",handler="otlp"} RISING"#,
        "\n",
        r#"grpc_client_handled_total{grpc_code="DeadlineExceeded",grpc_method="RemoteWrite"} RISING"#
    ));
    eventually_eq(|| scene.ns.members().len(), 5);
    eventually_eq(|| events(&scene.ns, "PodTooSlow").len(), 1);

    scene.router.show("");
    scene.receivers["b-1"].delay_probes(Duration::ZERO);
    scene.daemon.signal("KILL");
    scene.daemon = program().start(&scene.ns, &scene.flags);
    eventually("the new leader to keep it out", || is_named(&scene));
    assert_contains(&program().run(&format!("status --url={}", scene.daemon.address())).stdout, "too_slow");
    let annotations = serde_json::json!({"controller.receive.thanos.io/release": "true"});
    scene.ns.patch("pods/b-1", serde_json::json!({"metadata": {"annotations": annotations}}));
    eventually_eq(|| scene.ns.members().len(), 6);
}

#[test]
fn routers_that_fail_show_in_the_status_and_fail_the_command() {
    let scene = scene("--reconnect-delay=4s --grow-after=5s");
    let relay = scene.expose_daemon();
    let wait = |flags: &str| program().run(&scene.wait_command(&relay, &format!("--timeout=0 {flags}")));
    scene.router.show(r#"http_requests_total{code="500",handler="receive"} RISING"#);
    eventually("the 5xx", || wait("").stderr.contains("router answers remote writes with a 5xx"));
    assert_eq!(scene.daemon.metric(r#"reader_failed_writes_ratio{reader="router"}"#), Some(1.0));
    eventually_eq(|| wait("--allow-failed-writes").code, 0);

    scene.router.behave(FAILING);
    eventually("the forwards", || {
        wait("--allow-failed-writes").stderr.contains("router fails to forward writes")
    });
    assert_contains(&program().run(&format!("status --url={}", scene.daemon.address())).stdout, "IN DOUBT");
    assert_eq!(scene.daemon.metric("forwards_failing"), Some(1.0));
}

#[test]
fn a_series_limit_shows_in_a_plan_and_fails_the_wait_only_if_its_refusals_are_new() {
    const LIMIT: &str = r#"thanos_receive_head_series_limit{tenant=""} 7000"#;
    let mut scene = scene("--reconnect-delay=4s --grow-after=5s");
    let relay = scene.expose_daemon();
    scene.router.show(LIMIT);
    let plan = scene.wait_command(&relay, "--scale=a=3 --scale=b=3 --scale=c=3").replacen("wait", "plan", 1);
    eventually("the warning", || {
        program().run(&plan).stderr.contains(r#"tenant "t" would reach its head_series_limit of 7000"#)
    });

    scene
        .router
        .show(&format!("{LIMIT}\nthanos_receive_head_series_limited_requests_total{{tenant=\"t\"}} RISING"));
    let refusal = r#"tenant "t" gets a 429 for all writes"#;
    eventually(refusal, || {
        program().run(&scene.wait_command(&relay, "--timeout=0")).stderr.contains(refusal)
    });
    let table = program().run(&format!("status --url={}", scene.daemon.address())).stdout;
    assert!(table.starts_with(&format!("Needs you: {refusal}")), "{table}");
    assert_eq!(scene.daemon.metric("refused_tenants"), Some(1.0));

    scene.daemon.signal("KILL");
    let record = r#"{"version":1,"pods":{},"refused_since":{"t":"2020-01-01T00:00:00Z"}}"#;
    let annotations = serde_json::json!({"controller.receive.thanos.io/record": record});
    scene.ns.patch("configmaps/generated", serde_json::json!({"metadata": {"annotations": annotations}}));
    scene.ns.delete("pods/controller?gracePeriodSeconds=0");
    scene.daemon = program().start(&scene.ns, &scene.flags);
    eventually_eq(|| scene.daemon.metric("refused_tenants"), Some(1.0));
    let relay = scene.expose_daemon();
    eventually_eq(|| program().run(&scene.wait_command(&relay, "--timeout=0")).code, 0);
}

#[test]
fn a_tenant_that_was_dropped_long_ago_fails_no_later_wait() {
    let mut scene = scene("--reconnect-delay=4s --grow-after=5s");
    scene.router.show(r#"http_requests_total{code="500",handler="receive"} RISING"#);
    scene.daemon.signal("KILL");
    let record = r#"{"version":1,"pods":{},"server_errors_since":"2020-01-01T00:00:00Z"}"#;
    let annotations = serde_json::json!({"controller.receive.thanos.io/record": record});
    scene.ns.patch("configmaps/generated", serde_json::json!({"metadata": {"annotations": annotations}}));
    scene.daemon = program().start(&scene.ns, &scene.flags);
    eventually_eq(|| scene.daemon.status()["forwarding"]["writes_fail_at"].clone(), "router");
    let relay = scene.expose_daemon();
    eventually_eq(|| program().run(&scene.wait_command(&relay, "--timeout=0")).code, 0);
}

#[test]
fn a_template_that_takes_no_writes_stays_in_its_zone_through_a_restart_and_its_revert_heals() {
    let mut scene = scene("--reconnect-delay=4s");
    let relay = scene.expose_daemon();
    release(&scene.ns, "thanos:deaf");
    scene.router.behave(FAILING);
    ["a-1", "a-0"].into_iter().for_each(|pod| scene.replace(pod, DEAF));
    eventually_eq(|| scene.daemon.metric(r#"hashring_unreachable_nodes{name="main"}"#), Some(2.0));
    scene.await_disrupted("a-0 unreachable: it takes no writes, while its peers do");
    eventually_eq(|| events(&scene.ns, "PodUnreachable").len(), 2);
    let refusal = program().run(&scene.wait_command(&relay, "--reconnect-delay=0 --timeout=0"));
    assert_contains(&refusal.stderr, "a-0 is unreachable");

    scene.daemon.signal("KILL");
    scene.daemon = program().start(&scene.ns, &scene.flags);
    scene.await_disrupted("a-1 unreachable");
    eventually_eq(|| rollout(&scene.daemon), "4 outdated; waits for a-1, a-0 to turn available");
    assert_eq!(terminating(&scene.ns).len(), 0);
    scene.ns.unready("b-0");
    eventually_eq(|| scene.daemon.metric(r#"hashring_write_quorum{name="main"}"#), Some(0.0));
    scene.ns.ready("b-0");

    release(&scene.ns, "thanos:1");
    ["a-1", "a-0"].into_iter().for_each(|pod| scene.replace(pod, SERVING));
    scene.router.behave(CLEAN);
    eventually_eq(|| evictable(&scene.ns), ALL);
}

#[test]
fn a_rollout_that_the_leader_calls_held_needs_a_person_for_the_command_too() {
    let scene = scene("--reconnect-delay=1s --disruption-grace=5s");
    let relay = scene.expose_daemon();
    release(&scene.ns, "thanos:never-ready");
    scene.ns.await_terminating("a-1");
    scene.ns.finish("a-1");
    eventually("the hold", || {
        let look = program().run(&scene.wait_command(&relay, "--timeout=0"));
        look.stdout.contains(r#"needs you: the rollout of ring "main" is held"#)
    });
}

#[test]
fn a_bad_answer_is_no_evidence_and_delays_nothing() {
    let mut scene = scene("--query-delay=0");
    let elsewhere = MetricsPage::start(CLEAN);
    scene.router.behave(Unauthorized);
    assert_eq!(scene.ns.evict("a-0"), 201);
    scene.replace("a-0", SERVING);
    for (behaviour, why) in [
        (Unauthorized, "it answered 401"),
        (RedirectTo(elsewhere.address), "it answered 302"),
        (Garbage, "its answer cannot be read, it has none of Thanos's counters"),
        (Slow, "it does not answer in time"),
    ] {
        scene.router.behave(behaviour);
        scene.await_disrupted(&format!("no answer from router ({why}), so the timer decides"));
    }
    scene.router.behave(Garbage);
    scene.await_disrupted("cannot be read");
    scene.router.behave(Endless);
    // Which limit comes first depends on the machine.
    eventually("the answer to be cut off", || {
        ["too large", "in time"].iter().any(|why| scene.disrupted().contains(why))
    });
    assert_eq!((elsewhere.requests(), scene.daemon.status()["warnings"].clone()), (0, serde_json::json!([])));
    scene.ns.scale("c", 1);
    eventually_eq(|| scene.ns.members().len(), 5);
}

#[test]
fn a_port_that_is_out_of_reach_is_named_and_the_timer_ends_the_wait() {
    let mut scene = scene("--reconnect-delay=3s");
    scene.ns.run_router("walled", &format!("{ROUTER} --http-address=:1"));
    scene.ns.place("walled", scene.router.address);
    assert_eq!(scene.ns.evict("a-0"), 201);
    scene.replace("a-0", SERVING);
    scene.daemon.await_log("cannot connect to port 1 of walled");
    eventually_eq(|| evictable(&scene.ns), ALL);
}
