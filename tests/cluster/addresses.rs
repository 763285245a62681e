//! Zones and DNS names from the real EndpointSlice controller, and slips that would publish dead addresses.

use serde_json::json;
use testbed::{eventually, eventually_eq, receiving};

use crate::*;

fn service(ns: &Namespace, name: &str, set: &str, cluster_ip: &str) {
    let spec = json!({"clusterIP": cluster_ip, "selector": {"set": set}, "ports": [{"port": 10901}]});
    ns.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}));
}

/// Its pods are left to [`schedule`].
fn unscheduled(name: &str, replicas: u32) -> Value {
    let mut set = stateful_set(name, replicas);
    set["spec"]["template"]["spec"]["nodeName"] = Value::Null;
    set
}

/// Starts the pod on a new node in `zone`. Nothing is ever sent to its address.
fn schedule(ns: &Namespace, pod: &str, zone: &str) {
    let node =
        json!({"metadata": {"generateName": "node-", "labels": {"topology.kubernetes.io/zone": zone}}});
    let node = ns.plane.admin.call("POST", "/api/v1/nodes", &node);
    ns.unready(pod);
    let binding = json!({"metadata": {"name": pod}, "target": {"name": node["metadata"]["name"]}});
    ns.plane.admin.call("POST", &ns.url(&format!("pods/{pod}/binding")), &binding);
    let last: u8 = pod.bytes().fold(0, u8::wrapping_add);
    ns.place(pod, ([192, 0, 2, last], 0).into());
    ns.ready(pod);
}

fn zones(ns: &Namespace) -> String {
    let rings = rings(ns);
    rings[0]["endpoints"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|member| member["az"].as_str().unwrap())
        .collect()
}

fn spread() -> Namespace<'static> {
    let ns = namespace();
    service(&ns, "svc", "r", "None");
    ns.create(&unscheduled("r", 3));
    std::iter::zip(r(3), ["a", "b", "c"]).for_each(|(pod, zone)| schedule(&ns, &pod, zone));
    eventually_eq(|| Value::from(ns.list("endpointslices")).to_string().matches(r#""zone":"#).count(), 3);
    ns
}

#[test]
fn one_statefulset_gets_the_zones_of_its_nodes_and_wait_waits_for_them() {
    let ns = spread();
    let flags = format!("{READY_ONLY} --hashrings-algorithm=ketama --zones-from-nodes");
    let first = program().start(&ns, READY_ONLY);
    eventually_eq(|| ns.members(), r(3));
    drop(first);
    let mut waiting = program().start(&ns, &format!("wait {flags}"));
    waiting.await_log("does not yet have the wanted zone of r-0, r-1, r-2");
    let daemon = program().start(&ns, &flags);
    assert_eq!((waiting.await_exit(), zones(&ns)), (Some(0), "abc".into()));
    assert_eq!(daemon.status()["warnings"], json!([]));

    ns.delete("pods/r-0");
    ns.finish("r-0");
    eventually_eq(|| daemon.pod("r-0", "pod"), "not_running");
    assert_eq!(zones(&ns), "abc");
    schedule(&ns, "r-0", "d");
    eventually_eq(|| zones(&ns), "dbc");
}

#[test]
fn a_pod_that_its_service_does_not_list_waits_and_a_service_with_a_cluster_ip_only_warns() {
    let ns = spread();
    let (daemon, _) = running(&ns, READY_ONLY);
    eventually_eq(|| ns.members(), r(3));
    let mut set = unscheduled("s", 1);
    set["spec"]["serviceName"] = json!("typo");
    ns.create(&set);
    schedule(&ns, "s-0", "a");
    eventually_eq(|| daemon.pod("s-0", "reason"), "no_dns_name");
    daemon.await_log("the Service typo has no entry for s-0");

    service(&ns, "typo", "s", "");
    eventually_eq(|| ns.members().len(), 4);
    daemon.await_log("the Service typo is not headless");
}

#[test]
fn a_role_without_endpointslices_works_as_before_and_is_named_only_where_zones_need_it() {
    let ns = spread();
    ns.grant("endpointslices", "");
    ns.deploy(&stateful_set("s", 1));
    let (daemon, _) = running(&ns, READY_ONLY);
    eventually_eq(|| ns.members().len(), 4);
    assert_eq!((daemon.get("/readyz").1.as_str(), &daemon.status()["warnings"]), ("ready\n", &json!([])));

    let zoned = program().start(&ns, &format!("{READY_ONLY} --dry-run --zones-from-nodes"));
    zoned.await_log("resources: [endpointslices], verbs: [list, watch]");
}

#[test]
fn a_wrong_port_is_held_and_a_store_never_joins() {
    let ns = namespace();
    ns.deploy(&receiving(stateful_set("r", 4)));
    let mut store = stateful_set("store", 1);
    store["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["store"]);
    ns.deploy(&store);
    let history = running(&ns, READY_ONLY).1;
    let flags = format!("{READY_ONLY} --port=10910");
    let daemon = program().start(&ns, &flags);
    eventually_eq(|| daemon.metric(r#"hashring_blocked{name="main"}"#), Some(1.0));
    assert_eq!(daemon.pod("store-0", "reason"), "not_receive");
    for command in ["plan", "wait --timeout=0"] {
        let refusal = program().run(&format!("{command} {} {flags}", ns.flags()));
        assert_contains(&refusal.stderr, "keeps its addresses");
    }
    ns.scale("r", 3);
    history.await_exactly(&[r(4), r(3)]);
    assert_eq!(ns.file().matches(":10901").count(), 3);
}

#[test]
fn a_slip_in_the_label_and_a_blip_of_all_pods_empty_no_ring() {
    let ns = healthy(4);
    drop(running(&ns, READY_ONLY));
    let daemon = program().start(&ns, &format!("{READY_ONLY} --label=mis=typed --removal-delay=0"));
    r(4).iter().for_each(|pod| ns.unready(pod));
    eventually_eq(|| daemon.status()["rings"][0]["ready"].clone(), 0);
    r(4).iter().for_each(|pod| ns.ready(pod));
    eventually("the pods to be seen", || daemon.status()["rings"][0]["ready"] == 4);
    assert_at_rest_after(&ns, 1);
}
