//! Measures the release binary against a real control plane, and prints a table.
//!
//! `cargo bench`, or `cargo bench -- WORD` for the scenarios whose name has that word. Linux only.
//! `CONTROLLER=PATH` measures another binary, such as an earlier release.
//!
//! - Scale-down. The controller and a bare client take turns in twin namespaces, 31 times each. The client makes
//!   the same two writes itself: the scale-down and the ConfigMap. Both are timed until a watch shows the new file,
//!   and medians are compared. For `sync`, the time is until its file has changed.
//! - Eviction. They take turns in the same way, 21 times each. The client evicts a pod, and then updates the
//!   budget. Both are timed until a watch shows the new budget. The controller can be faster, because it does not
//!   wait for the eviction's answer.
//! - Rollout. Each ring has three zones, and the reconnect delay is 1s. Pods turn Ready as soon as they are
//!   replaced.
//! - At rest with the guard. Each pod is a stand-in that serves a page of metrics of about 140 kB, with 10 tenants.
//!   With 40,000 tenants, the page has four lines for each, and the controller reads it at least twice.
//! - Answers. The 50 pods keep failing to forward, so the guard asks them all the time. The time is the median of
//!   21 scale-downs.
//! - Start. The time is from starting the process until a watch shows the full ring, with `--scale-timeout=0`. Each
//!   pod is about 5 KB of JSON, and all are in the real API server. Times are the median of five starts. Memory and
//!   calls are the highest of the five. Calls are counted in the audit log.
//! - Unrelated pod. Two controllers each see a pod of another StatefulSet go unready and Ready again, 500 times.
//! - Memory is the kernel's peak resident size, which includes the pages of the program itself.
//! - Takeover is from the signal until the standby leads, with the default durations. It is the slowest of three.

use std::{
    fs,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use testbed::{
    BASE, Behaviour::Counting, ControlPlane, Counter, Daemon, FILE, GENERATED, MetricsPage, Namespace,
    Program, RING_LABEL, eventually, managed_stateful_set, members_of, pods, receiving, stateful_set,
    storing,
};

const FLAGS: &str = "--allow-only-ready-replicas --replication-factor=3 --scale-timeout=0";
/// Longer than the default `--min-write-interval`, so that each change is a first one.
const CALM: Duration = Duration::from_millis(1_200);

type Scenario = fn(&ControlPlane);

fn main() {
    let scenarios: [(&str, Scenario); 11] = [
        ("scale-down", scale_down),
        ("eviction", eviction),
        ("rollout", rollouts),
        ("asking", asking),
        ("rest", at_rest),
        ("takeover", takeover),
        ("tenants", many_tenants),
        ("retirement", retirements),
        ("scraping", scraping),
        ("size", sizes),
        ("unrelated", unrelated),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let plane = ControlPlane::start();
    row("Measure", "Result", "Target");
    for (name, scenario) in scenarios {
        if wanted.is_empty() || wanted.iter().any(|word| name.contains(word)) {
            scenario(&plane);
        }
    }
}

fn row(measure: &str, result: &str, target: &str) {
    println!("{measure:<60} {result:<36} {target}");
}

fn program() -> Program {
    let built = || env!("CARGO_BIN_EXE_thanos-receive-controller").into();
    Program(std::env::var_os("CONTROLLER").unwrap_or_else(built).into())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1_000.0
}

fn hundred_pods(plane: &ControlPlane) -> Namespace<'_> {
    let namespace = plane.namespace();
    namespace.deploy(&stateful_set("r", 100));
    namespace
}

fn leading(namespace: &Namespace, flags: &str) -> Daemon {
    let daemon = program().start(namespace, &format!("{FLAGS} {flags}"));
    daemon.await_leading();
    eventually("a file", || !namespace.file().is_empty());
    daemon
}

/// The controller and a bare client take turns, in twin namespaces. Both are timed from the start
/// of the scale-down until a watch shows the new file.
fn scale_down(plane: &ControlPlane) {
    let (ours, bare, synced) = (hundred_pods(plane), hundred_pods(plane), hundred_pods(plane));
    let _controllers = [leading(&ours, ""), leading(&synced, "")];
    drop(leading(&bare, ""));
    let path = synced.scratch(FILE);
    let sync = program().start(&synced, &format!("sync --output={}", path.display()));
    let (our_history, bare_history) = (ours.history(), bare.history());
    let mut configmap = bare.get(&format!("configmaps/{GENERATED}")).unwrap();

    let (mut our_times, mut bare_times, mut sync_times) = (Vec::new(), Vec::new(), Vec::new());
    for replicas in (69..100).rev() {
        let members = pods("r", 0..replicas);
        let mut rings: Value = serde_json::from_str(configmap["data"][FILE].as_str().unwrap()).unwrap();
        rings[0]["endpoints"].as_array_mut().unwrap().pop();
        configmap["data"][FILE] = rings.to_string().into();

        sleep(CALM / 3);
        let began = Instant::now();
        ours.scale("r", replicas);
        our_times.push(millis(our_history.await_members(&members) - began));

        sleep(CALM / 3);
        let began = Instant::now();
        bare.scale("r", replicas);
        configmap = plane.admin.call("PUT", &bare.url(&format!("configmaps/{GENERATED}")), &configmap);
        bare_times.push(millis(bare_history.await_members(&members) - began));

        sleep(CALM / 3);
        let (length, began) = (fs::metadata(&path).unwrap().len(), Instant::now());
        synced.scale("r", replicas);
        while fs::metadata(&path).unwrap().len() == length {
            sleep(Duration::from_micros(200));
        }
        sync_times.push(millis(began.elapsed()));
        assert_eq!(members_of(&fs::read_to_string(&path).unwrap()), members);
    }
    let (ours, bare) = (median(our_times), median(bare_times));
    let ratio = format!("{:.2}x ({ours:.1} ms to {bare:.1} ms)", ours / bare);
    row("Scale-down to ConfigMap, 100 pods, over a bare client", &ratio, "under 1.5x");
    row("Scale-down to the file of `sync`", &format!("{:.1} ms", median(sync_times)), "under 50 ms");
    row("Peak memory of `sync`", &format!("{:.1} MiB", sync.memory_mib("VmHWM")), "under 10 MiB");
}

/// The same for the guard: from the start of an eviction until a watch shows that the budget has closed.
fn eviction(plane: &ControlPlane) {
    const BUDGETS: &str = "poddisruptionbudgets";
    let guarded = |_| {
        let namespace = plane.namespace();
        namespace.grant_disruptions();
        namespace.deploy(&stateful_set("r", 30));
        let daemon = leading(&namespace, "--manage-disruptions --reconnect-delay=0");
        eventually("an open budget", || {
            !namespace.list(BUDGETS).is_empty() && namespace.try_evict("r-0") == 201
        });
        (namespace, daemon)
    };
    let (mut our_times, mut bare_times) = (Vec::new(), Vec::new());
    for _ in 0..21 {
        let [(ours, _daemon), (bare, idle)] = [(); 2].map(guarded);
        drop(idle);
        let path = format!("{BUDGETS}/{}", bare.list(BUDGETS)[0]["metadata"]["name"].as_str().unwrap());
        let time = |namespace: &Namespace, then: &dyn Fn()| {
            let closed = namespace.when(BUDGETS, |budget| budget["spec"]["minAvailable"] == 30);
            // The watch has taken the open connection, and a handshake would dilute the ratio.
            assert_eq!(namespace.try_evict("r-0"), 201);
            sleep(CALM / 3);
            let began = Instant::now();
            assert_eq!(namespace.evict("r-0"), 201);
            then();
            millis(closed.recv().unwrap() - began)
        };
        our_times.push(time(&ours, &|| {}));
        bare_times.push(time(&bare, &|| _ = bare.patch(&path, json!({"spec": {"minAvailable": 30}}))));
    }
    let (ours, bare) = (median(our_times), median(bare_times));
    let ratio = format!("{:.2}x ({ours:.1} ms to {bare:.1} ms)", ours / bare);
    row("Eviction to updated budget, 30 pods, over a bare client", &ratio, "under 1.5x");
}

fn rollouts(plane: &ControlPlane) {
    for (what, small, large) in
        [("120 rings over 12", (12, 1), (120, 1)), ("999 pods over 99", (1, 33), (1, 333))]
    {
        let [small, large] = [small, large].map(|(rings, zone_size)| rollout_cpu(plane, rings, zone_size));
        let ratio = format!("{:.1}x ({large:.2} s to {small:.2} s)", large / small);
        row(&format!("CPU for a rollout, {what}"), &ratio, "at most 15x");
    }
}

/// Every ring has three zones. Pods stop and turn Ready as fast as this process can play their kubelet.
fn rollout_cpu(plane: &ControlPlane, rings: usize, zone_size: u32) -> f64 {
    let namespace = plane.namespace();
    namespace.grant_disruptions();
    let base =
        (0..rings).map(|ring| json!({"hashring": format!("r{ring}"), "tenants": [format!("t{ring}")]}));
    namespace.put_file(BASE, &base.collect::<Value>().to_string());
    let sets: Vec<_> =
        (0..rings).flat_map(|ring| ["a", "b", "c"].map(|zone| format!("r{ring}-{zone}"))).collect();
    for name in &sets {
        let mut set = managed_stateful_set(name, zone_size);
        set["metadata"]["labels"][RING_LABEL] = json!(name.split('-').next());
        namespace.deploy(&set);
    }
    let guard =
        "--manage-disruptions --use-az-aware-hashring --hashrings-algorithm=ketama --reconnect-delay=1s";
    let daemon = leading(&namespace, &format!("{guard} --removal-delay=never"));
    eventually("the budgets", || namespace.list("poddisruptionbudgets").len() == rings);
    let (before, mut left) = (daemon.cpu_seconds(), sets.len() * zone_size as usize);
    sets.iter().for_each(|set| namespace.set_image(set, "thanos:2"));
    while left > 0 {
        sleep(CALM);
        let pods = namespace.list("pods");
        let evicted = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string());
        let evicted: Vec<_> = evicted.filter_map(|pod| pod["metadata"]["name"].as_str()).collect();
        evicted.iter().for_each(|pod| namespace.finish(pod));
        evicted.iter().for_each(|pod| namespace.ready(pod));
        left -= evicted.len();
    }
    daemon.cpu_seconds() - before
}

/// Fifty pods that route and ingest in one keep failing to forward, so that all are asked all the time.
fn asking(plane: &ControlPlane) {
    let namespace = plane.namespace();
    namespace.grant_disruptions();
    let mut set = stateful_set("r", 50);
    set["spec"]["template"]["spec"]["containers"][0]["args"] = json!([
        "receive",
        "--receive.hashrings-file=/rings",
        "--receive.replication-factor=3",
        "--receive.hashrings-algorithm=ketama",
    ]);
    namespace.deploy(&set);
    namespace.deploy(&receiving(stateful_set("spare", 21)));
    let pages = pods("r", 0..50).into_iter().map(|pod| {
        let page = MetricsPage::start(Counting(&[Counter::Taken, Counter::Forwarded]));
        namespace.place(&pod, page.address);
        page
    });
    let pages: Vec<_> = pages.collect();
    let requests = || pages.iter().map(MetricsPage::requests).sum::<usize>();
    let daemon = leading(&namespace, "--manage-disruptions --query-delay=0");
    eventually("the survey's end", || daemon.status()["disruptions"][0]["surveying"] == false);
    for page in &pages {
        page.behave(Counting(&[Counter::Taken, Counter::Forwarded, Counter::Failed]));
        page.pad(20_000_000);
    }
    let (history, before) = (namespace.history(), requests());
    namespace.unready("r-0");
    namespace.ready("r-0");
    let times = (0..21).rev().map(|replicas| {
        sleep(CALM);
        let began = Instant::now();
        namespace.scale("spare", replicas);
        millis(history.await_members(&[pods("r", 0..50), pods("spare", 0..replicas)].concat()) - began)
    });
    let time = format!("{:.1} ms, beside {} answers", median(times.collect()), requests() - before);
    row("Scale-down while 50 pods answer with 20 MB each", &time, "under 50 ms");
    row("Peak memory in that run", &format!("{:.1} MiB", daemon.memory_mib("VmHWM")), "under 24 MiB");
}

/// Each pod answers with these tenants' lines. Returns the daemon once it has scraped them all, and the pods' pages.
fn scraping_daemon(namespace: &Namespace, count: u32, tenants: usize) -> (Daemon, Vec<MetricsPage>) {
    let families = ["head_min_time", "head_samples_appended_total", "head_series", "blocks_loaded"];
    let line = |family, n| format!("prometheus_tsdb_{family}{{tenant=\"tenant-{n}\"}} {}\n", 1_000 + n % 997);
    let lines: String =
        families.iter().flat_map(|family| (0..tenants).map(move |n| line(family, n))).collect();
    let pages = pods("r", 0..count).into_iter().map(|pod| {
        let page = MetricsPage::start(Counting(&[Counter::Taken]));
        page.show(&lines);
        // The rest of a real page.
        page.pad(140_000);
        namespace.place(&pod, page.address);
        page
    });
    let pages: Vec<_> = pages.collect();
    namespace.grant_disruptions();
    let daemon = leading(namespace, "--manage-disruptions --reconnect-delay=24s");
    eventually("the first scrapes", || daemon.status()["disruptions"][0]["surveying"] == false);
    (daemon, pages)
}

fn many_tenants(plane: &ControlPlane) {
    let namespace = plane.namespace();
    namespace.deploy(&receiving(stateful_set("r", 60)));
    let (daemon, pages) = scraping_daemon(&namespace, 60, 40_000);
    sleep(Duration::from_secs(65));
    assert!(pages.iter().all(|page| page.requests() > 1));
    let peak = format!("{:.1} MiB", daemon.memory_mib("VmHWM"));
    row("Peak memory, 60 pods with 40,000 tenants each", &peak, "under 48 MiB");
}

fn retirements(plane: &ControlPlane) {
    for (count, tenants) in [(6, 50_000), (45, 5_000)] {
        let peak = format!("{:.1} MiB", retirement_peak_mib(plane, count / 3, tenants));
        row(
            &format!("Peak memory, {count} retiring pods with {tenants} tenants each"),
            &peak,
            "under 64 MiB",
        );
    }
}

/// That many pods of each zone retire, and stay in the step for which the most is remembered.
fn retirement_peak_mib(plane: &ControlPlane, count: u32, tenants: usize) -> f64 {
    let namespace = plane.namespace();
    namespace.grant_disruptions();
    namespace.grant("statefulsets/scale", "patch");
    let families = [
        ("prometheus_tsdb_blocks_loaded", 1),
        ("prometheus_tsdb_head_series", 0),
        ("prometheus_tsdb_lowest_timestamp", 1_000),
        ("thanos_shipper_dir_syncs_total", 5),
    ];
    // The names are as long as a UUID.
    let line = |(family, value), n| format!("{family}{{tenant=\"{n:036}\"}} {value}\n");
    let lines: String =
        families.iter().flat_map(|&family| (0..tenants).map(move |n| line(family, n))).collect();
    let mut pages = Vec::new();
    for zone in ["a", "b", "c"] {
        namespace.deploy(&storing(managed_stateful_set(zone, count + 1)));
        for pod in pods(zone, 1..count + 1) {
            let page = MetricsPage::start(Counting(&[]));
            page.show(&lines);
            namespace.place(&pod, page.address);
            pages.push(page);
        }
    }
    let guard =
        "--manage-disruptions --use-az-aware-hashring --hashrings-algorithm=ketama --reconnect-delay=8s";
    let daemon = leading(&namespace, guard);
    ["a", "b", "c"].iter().for_each(|zone| namespace.request_replicas(zone, Some("1")));
    let uploading = || daemon.metric(r#"hashring_retiring_nodes{name="main",step="uploading"}"#);
    sleep(Duration::from_mins(1));
    eventually("every pod to upload", || uploading() == Some(pages.len() as f64));
    let before: Vec<_> = pages.iter().map(MetricsPage::requests).collect();
    sleep(Duration::from_secs(45));
    assert!(std::iter::zip(&pages, before).all(|(page, before)| page.requests() >= before + 3));
    daemon.memory_mib("VmHWM")
}

fn scraping(plane: &ControlPlane) {
    const REST: Duration = Duration::from_mins(2);
    plane.kill_stateful_set_controller();
    let namespace = ready_ring(plane, 1_000);
    let (daemon, pages) = scraping_daemon(&namespace, 1_000, 10);
    sleep(Duration::from_secs(30));
    let requests = || pages.iter().map(MetricsPage::requests).sum::<usize>();
    let (before, cpu) = (requests(), daemon.cpu_seconds());
    sleep(REST);
    let load = 100.0 * (daemon.cpu_seconds() - cpu) / REST.as_secs_f64();
    let result = format!("{load:.1}% of a core, {} scrapes", requests() - before);
    row("Two minutes at rest with the guard, 1,000 pods", &result, "under 5%");
    row("Peak memory in that run", &format!("{:.1} MiB", daemon.memory_mib("VmHWM")), "under 24 MiB");
}

fn at_rest(plane: &ControlPlane) {
    const REST: Duration = Duration::from_mins(1);
    let namespace = hundred_pods(plane);
    let daemon = leading(&namespace, "--leader-elect");
    sleep(CALM);
    let other_writes =
        || namespace.calls().iter().filter(|call| call.is_write() && call.resource != "leases").count();
    let (writes, cpu) = (other_writes(), daemon.cpu_seconds());
    sleep(REST);
    let load = 100.0 * (daemon.cpu_seconds() - cpu) / REST.as_secs_f64();
    let result = format!("{} writes, {load:.2}% of a core", other_writes() - writes);
    row("A minute at rest, besides the Lease", &result, "no write, CPU near 0");

    let (writes, memory) = (other_writes(), daemon.memory_mib("VmRSS"));
    for update in 0..5_000 {
        namespace.patch(
            &format!("pods/r-{}", update % 100),
            json!({"metadata": {"annotations": {"noise": update.to_string()}}}),
        );
    }
    sleep(CALM);
    let result =
        format!("{} writes, {memory:.1} to {:.1} MiB", other_writes() - writes, daemon.memory_mib("VmRSS"));
    row("5,000 pod updates that leave readiness alone", &result, "no write, flat memory");
}

fn takeover(plane: &ControlPlane) {
    let namespace = hundred_pods(plane);
    let mut leader = leading(&namespace, "--leader-elect");
    for (signal, target) in [("TERM", "under 3 s"), ("KILL", "under 17 s")] {
        let mut slowest = Duration::ZERO;
        for round in 0..3 {
            let standby = program().start(&namespace, &format!("{FLAGS} --leader-elect"));
            eventually("a warm standby", || standby.pod("r-0", "reason") == "healthy");
            // Each round meets the renewals at another moment.
            sleep(Duration::from_millis(700) * round);
            let began = Instant::now();
            leader.signal(signal);
            standby.await_leading();
            slowest = slowest.max(began.elapsed());
            leader = standby;
        }
        let result =
            format!("{:.1} s, {} writes", slowest.as_secs_f64(), namespace.writes_of("configmaps") - 1);
        row(&format!("Takeover after SIG{signal}, slowest of 3"), &result, target);
    }
}

fn sizes(plane: &ControlPlane) {
    // It would only compete for the cores, so the pods are made here.
    plane.kill_stateful_set_controller();
    let [small, large] = [1_000, 10_000].map(|count| first_ring(&ready_ring(plane, count), count));
    row(
        "Start to first ring, 1,000 pods of 5 KB",
        &format!("{:.2} s, {} calls", small.seconds, small.calls),
        "under 1 s and 40 calls",
    );
    row("Peak memory in that run", &format!("{:.1} MiB", small.peak_mib), "under 16 MiB");
    let time =
        format!("{:.2} s ({:.1}x), {} calls", large.seconds, large.seconds / small.seconds, large.calls);
    row("Start to first ring, 10,000 pods", &time, "linear: about 10x");
    let cpu = format!("{:.2} s ({:.1}x)", large.cpu_seconds, large.cpu_seconds / small.cpu_seconds);
    row("The controller's own CPU time in that run", &cpu, "at most 10x");
    row(
        "Peak memory in that run",
        &format!("{:.1} MiB ({:.1}x)", large.peak_mib, large.peak_mib / small.peak_mib),
        "under 48 MiB",
    );
    let crowded = ready_ring(plane, 1_000);
    create_ready_pods(&crowded, &pods("other", 0..3_000));
    let peak = format!("{:.1} MiB", first_ring(&crowded, 1_000).peak_mib);
    row("Peak memory, 1,000 pods beside 3,000 of another StatefulSet", &peak, "under 16 MiB");
}

/// Two controllers see the same flapping, in turns.
fn unrelated(plane: &ControlPlane) {
    plane.kill_stateful_set_controller();
    let rings = [10, 1_000].map(|count| {
        let namespace = ready_ring(plane, count);
        create_ready_pod(&namespace, "other-0");
        (leading(&namespace, ""), namespace)
    });
    sleep(CALM);
    let before = rings.each_ref().map(|(daemon, _)| daemon.cpu_seconds());
    for _ in 0..500 {
        rings.iter().for_each(|(_, namespace)| namespace.unready("other-0"));
        rings.iter().for_each(|(_, namespace)| namespace.ready("other-0"));
    }
    sleep(CALM);
    let [small, large] = [0, 1].map(|index| 1_000.0 * (rings[index].0.cpu_seconds() - before[index]));
    let ratio = format!("{:.2}x ({large:.0} ms to {small:.0} ms)", large / small);
    row("CPU for an unrelated pod's flaps, ring of 1,000 over 10", &ratio, "under 1.5x");
}

fn ready_ring(plane: &ControlPlane, count: u32) -> Namespace<'_> {
    let namespace = plane.namespace();
    namespace.create(&stateful_set("r", count));
    create_ready_pods(&namespace, &pods("r", 0..count));
    namespace
}

fn create_ready_pods(namespace: &Namespace, names: &[String]) {
    thread::scope(|scope| {
        for names in names.chunks(names.len() / 8) {
            scope.spawn(|| names.iter().for_each(|name| create_ready_pod(namespace, name)));
        }
    });
}

struct Start {
    seconds: f64,
    cpu_seconds: f64,
    calls: usize,
    peak_mib: f64,
}

/// Of five starts, the median times and the most calls and memory.
fn first_ring(namespace: &Namespace, count: u32) -> Start {
    let members = pods("r", 0..count);
    let flags = format!("{} {FLAGS}", namespace.flags());
    let start = || {
        sleep(CALM);
        let (history, calls, began) = (namespace.history(), namespace.calls().len(), Instant::now());
        let daemon = Daemon::spawn(namespace, &mut program().command(&flags));
        let seconds = (history.await_members(&members) - began).as_secs_f64();
        sleep(CALM);
        let (cpu_seconds, peak_mib) = (daemon.cpu_seconds(), daemon.memory_mib("VmHWM"));
        drop(daemon);
        namespace.delete(&format!("configmaps/{GENERATED}"));
        Start { seconds, cpu_seconds, calls: namespace.calls().len() - calls, peak_mib }
    };
    let starts = [(); 5].map(|()| start());
    Start {
        seconds: median(starts.iter().map(|start| start.seconds).collect()),
        cpu_seconds: median(starts.iter().map(|start| start.cpu_seconds).collect()),
        calls: starts.iter().map(|start| start.calls).max().unwrap(),
        peak_mib: starts.iter().map(|start| start.peak_mib).fold(0.0, f64::max),
    }
}

/// About 5 KB of JSON, most of it in many small fields, as in a real pod.
fn create_ready_pod(namespace: &Namespace, name: &str) {
    let env: Value = (0..26)
        .map(|n| json!({"name": format!("SETTING_{n}"), "value": format!("{name}-{n:040}")}))
        .collect();
    namespace.create(&json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "labels": {"statefulset.kubernetes.io/pod-name": name, "controller-revision-hash": "r-1234567890"}},
        "spec": {"containers": [{"name": "receive", "image": "thanos:1", "args": ["receive"], "env": env}]},
    }));
    namespace.ready(name);
    if name == "r-0" {
        let size = namespace.get("pods/r-0").unwrap().to_string().len();
        assert!((4_500..6_000).contains(&size), "a pod has {size} bytes");
    }
}
