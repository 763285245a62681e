//! The guard reads the counters of real Thanos as it means to.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::json;
use testbed::{ControlPlane, Daemon, FILE, Namespace, eventually, stateful_set};

use crate::{process::Thanos, program, remote_write};

const TENANT: &str = "tenant";
const ROUTER_FLAGS: &str = "--receive.replication-factor=3 --receive.hashrings-algorithm=ketama \
                            --receive-forward-timeout=1s --receive-forward-max-backoff=1s";

/// From a pod's name to its gRPC address.
type Routes = Arc<Mutex<BTreeMap<String, String>>>;
type Send = fn(&str, &str) -> Result<(), String>;

/// Three zones of one pod, and a router with the very file that is published.
struct Stage {
    ns: Namespace<'static>,
    controller: Daemon,
    router: Thanos,
    ingesters: BTreeMap<&'static str, Thanos>,
    routes: Routes,
}

/// gRPC dials through an HTTP proxy if it is given one, and this one stands in for the cluster's DNS.
fn proxy(routes: Routes) -> String {
    fn tunnel(mut client: TcpStream, routes: &Routes) -> Option<()> {
        let head: Vec<_> = BufReader::new(&client)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let pod = head.first()?.strip_prefix("CONNECT ")?.split('.').next()?;
        let server = TcpStream::connect(routes.lock().unwrap().get(pod)?).ok()?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
        thread::scope(|scope| {
            for (mut from, mut to) in [(&client, &server), (&server, &client)] {
                scope.spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
        });
        Some(())
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let routes = routes.clone();
            thread::spawn(move || tunnel(client, &routes));
        }
    });
    url
}

fn arguments(ingester: &Thanos) -> serde_json::Value {
    json!([{"name": "receive", "image": "thanos", "args": ["receive", format!("--http-address={}", ingester.http)]}])
}

fn stage(flags: &str) -> Stage {
    let (ns, routes) = (ControlPlane::shared().namespace(), Routes::default());
    ns.grant_disruptions();
    let ingesters: BTreeMap<_, _> = ["a", "b", "c"].map(|zone| (zone, Thanos::ingester(&ns))).into();
    for (zone, ingester) in &ingesters {
        let mut set = stateful_set(zone, 1);
        set["spec"]["template"]["spec"]["containers"] = arguments(ingester);
        ns.deploy(&set);
        ns.place(&format!("{zone}-0"), ingester.http.parse().unwrap());
        routes.lock().unwrap().insert(format!("{zone}-0"), ingester.grpc.clone());
    }
    let controller = program().start(&ns, &format!("--replication-factor=3 --manage-disruptions {flags}"));
    eventually("a file", || ns.members().len() == 3);
    let path = ns.scratch(FILE);
    fs::write(&path, ns.file()).unwrap();
    let router = Thanos::router_with(&ns, &path, ROUTER_FLAGS, &[("HTTPS_PROXY", &proxy(routes.clone()))]);
    ns.run_router("router", &format!("{ROUTER_FLAGS} --http-address={}", router.http));
    ns.place("router", router.http.parse().unwrap());
    remote_write::send(&router.remote_write, TENANT).unwrap();
    Stage { ns, controller, router, ingesters, routes }
}

impl Stage {
    /// The router does not find the new pod yet.
    fn replace_a(&mut self, ingester: Thanos) {
        self.routes.lock().unwrap().remove("a-0");
        self.ns.patch(
            "statefulsets/a",
            json!({"spec": {"template": {"spec": {"containers": arguments(&ingester)}}}}),
        );
        self.ns.finish("a-0");
        self.ns.unready("a-0");
        self.ns.place("a-0", ingester.http.parse().unwrap());
        self.ingesters.insert("a", ingester);
        self.ns.ready("a-0");
    }

    fn let_router_find_a(&self) {
        self.routes.lock().unwrap().insert("a-0".into(), self.ingesters["a"].grpc.clone());
    }

    /// Sends writes until the guard says `expected` of its first disrupted pod, or has none for "".
    #[track_caller]
    fn write_until(&self, send: Send, expected: &str) {
        eventually(expected, || {
            send(&self.router.remote_write, TENANT).ok();
            let pod = self.controller.status()["disruptions"][0]["disrupted"][0].clone();
            ["cause", "waits_because"].map(|key| pod[key].as_str().unwrap_or_default()).join(" ").trim()
                == expected
        });
    }
}

/// The timer would take three minutes, which is longer than any test waits.
fn assert_the_wait_ends_early(send: Send) -> Stage {
    let mut stage = stage("--query-delay=0");
    stage.replace_a(Thanos::ingester(&stage.ns));
    stage.write_until(send, "reconnecting router still fails to forward");
    stage.let_router_find_a();
    stage.write_until(send, "");
    stage
}

#[test]
fn a_router_fails_until_it_finds_the_new_pod_and_then_both_show_that_writes_arrive() {
    assert_the_wait_ends_early(remote_write::send);
}

#[test]
fn a_conflict_counts_as_a_write_that_arrived() {
    let stage = assert_the_wait_ends_early(remote_write::send_out_of_order);
    let refusal = remote_write::send_out_of_order(&stage.router.remote_write, TENANT).unwrap_err();
    assert!(refusal.starts_with("HTTP/1.0 409"), "{refusal}");
}

#[test]
fn a_pod_that_cannot_store_a_write_has_not_taken_it() {
    let mut stage = stage("--reconnect-delay=5s");
    stage.replace_a(Thanos::ingester_without_room(&stage.ns, TENANT));
    stage.let_router_find_a();
    stage.write_until(remote_write::send, "unreachable it takes no writes, while its peers do");
    let refused = r#"grpc_server_handled_total{grpc_code="Internal",grpc_method="RemoteWrite",grpc_service="thanos.WriteableStore",grpc_type="unary"}"#;
    eventually("the pod to refuse writes", || {
        remote_write::send(&stage.router.remote_write, TENANT).unwrap();
        stage.ingesters["a"].metric(refused) > Some(100.0)
    });
    assert_eq!(stage.controller.metric(r#"hashring_unreachable_nodes{name="main"}"#), Some(1.0));
}
