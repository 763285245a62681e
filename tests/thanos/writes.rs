//! Writes go on, without a retry, through the changes that operators make.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use serde_json::json;
use testbed::{
    BASE, ControlPlane, Daemon, FILE, Namespace, RING_LABEL, eventually, eventually_eq, pods, stateful_set,
};

use crate::{
    process::{self, Thanos},
    program, remote_write,
};

const ROUTER_FLAGS: &str = "--receive.replication-factor=3 --receive.hashrings-algorithm=ketama";
/// The generated file, with an address on loopback for each pod's name. It stands in for the cluster's DNS.
const RESOLVED: &str = "resolved";
const TENANTS: [&str; 2] = ["big", "small"];

struct Stage {
    ns: Namespace<'static>,
    controller: Daemon,
    ingesters: Mutex<BTreeMap<String, Thanos>>,
    sent: AtomicUsize,
}

impl Stage {
    fn start_pods(&self, pods: &[String]) {
        for pod in pods {
            let ingester = Thanos::ingester(&self.ns);
            assert!(ingester.is_ready());
            self.ingesters.lock().unwrap().insert(pod.clone(), ingester);
            self.ns.ready(pod);
        }
    }

    /// A pod that is listed before it runs gets an address that refuses.
    fn resolve(&self) {
        let mut file = self.ns.file();
        for (index, pod) in self.ns.members().into_iter().enumerate() {
            let address = self
                .ingesters
                .lock()
                .unwrap()
                .get(&pod)
                .map_or(format!("127.0.1.{index}:1"), |ingester| ingester.grpc.clone());
            file = file.replace(&format!("{pod}.svc.{}.svc.cluster.local:10901", self.ns.name), &address);
        }
        if file != self.ns.file_of(RESOLVED) {
            self.ns.put_file(RESOLVED, &file);
        }
    }

    fn let_writes_pass(&self) {
        let before = self.sent.load(Relaxed);
        eventually("more writes", || self.sent.load(Relaxed) > before + 60);
    }

    fn await_warning(&self, words: &str) {
        self.controller.await_log(words);
        self.let_writes_pass();
    }

    /// Until the router sends writes to each of these pods.
    fn await_traffic(&self, pods: &[String]) {
        for pod in pods {
            let head =
                || self.ingesters.lock().unwrap()[pod].metric(r#"prometheus_tsdb_head_series{tenant="big"}"#);
            let before = head();
            eventually("writes to reach the pod", || head() > before);
        }
        self.let_writes_pass();
    }
}

/// Runs `change` beside a ring "main" of three pods, a router behind `sync`, and two tenants that write.
fn assert_no_write_fails(change: impl FnOnce(&Stage)) {
    process::binary();
    let ns = ControlPlane::shared().namespace();
    ns.create(&stateful_set("r", 3));
    ns.run_router("router", ROUTER_FLAGS);
    let controller = program().start(&ns, "--allow-only-ready-replicas --scale-timeout=1s");
    let stage = Stage { ns, controller, ingesters: Mutex::default(), sent: 0.into() };
    stage.start_pods(&pods("r", 0..3));
    eventually_eq(|| stage.ns.members(), pods("r", 0..3));
    stage.resolve();
    let path = stage.ns.scratch(FILE);
    let sync = program()
        .start(&stage.ns, &format!("sync --configmap-generated-name={RESOLVED} --output={}", path.display()));
    eventually("a file", || path.exists());
    let router = Thanos::router(&stage.ns, &path, ROUTER_FLAGS);

    let is_over = AtomicBool::new(false);
    let repeat = |step: &(dyn Fn() + Sync)| {
        while !is_over.load(Relaxed) {
            step();
            thread::sleep(Duration::from_millis(20));
        }
    };
    let failures = Mutex::new(Vec::new());
    let write = || {
        failures.lock().unwrap().extend(
            TENANTS.iter().filter_map(|tenant| remote_write::send(&router.remote_write, tenant).err()),
        );
        stage.sent.fetch_add(TENANTS.len(), Relaxed);
    };
    thread::scope(|scope| {
        let _stop = Stop(&is_over);
        scope.spawn(|| repeat(&|| stage.resolve()));
        scope.spawn(|| repeat(&write));
        stage.let_writes_pass();
        change(&stage);
        eventually("the router to have the last file", || {
            router.metric("thanos_receive_config_hash") == sync.metric("sync_file_sha256_hash")
        });
        stage.let_writes_pass();
    });
    let failures = failures.into_inner().unwrap();
    println!("{} of {} writes failed", failures.len(), stage.sent.load(Relaxed));
    assert_eq!(failures.first(), None);
}

/// Ends the threads, also when a check fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn through_a_scale_up() {
    assert_no_write_fails(|stage| {
        stage.ns.scale("r", 6);
        eventually_eq(|| stage.controller.pod("r-5", "reason"), "unavailable");
        stage.let_writes_pass();
        stage.start_pods(&pods("r", 3..6));
        stage.await_traffic(&pods("r", 3..6));
    });
}

#[test]
fn through_a_tenants_move_to_a_ring_that_has_no_pods_yet() {
    assert_no_write_fails(|stage| {
        stage.ns.put_file(BASE, r#"[{"hashring":"own","tenants":["big"]},{"hashring":"main"}]"#);
        stage.await_warning("the edit of the base waits");
        let mut set = stateful_set("t", 3);
        set["metadata"]["labels"][RING_LABEL] = "own".into();
        stage.ns.create(&set);
        stage.start_pods(&pods("t", 0..3));
        stage.await_traffic(&pods("t", 0..3));
    });
}

#[test]
fn through_a_rename_in_either_order() {
    assert_no_write_fails(|stage| {
        let rename = |name: &str| stage.ns.put_file(BASE, &json!([{"hashring": name}]).to_string());
        let relabel = |name: &str| {
            stage.ns.patch("statefulsets/r", json!({"metadata": {"labels": {RING_LABEL: name}}}))
        };
        let await_name =
            |name: &str| eventually("the new name", || stage.ns.file_of(RESOLVED).contains(name));
        rename("second");
        stage.await_warning("the edit of the base waits");
        relabel("second");
        await_name("second");
        relabel("third");
        stage.await_warning(r#"names the ring \"third\""#);
        rename("third");
        await_name("third");
    });
}
