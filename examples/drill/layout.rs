//! The ways in which writes can reach the receivers, each as changes to `manifests/example`.

use serde_json::{Value, json};

use crate::install::{CONTAINER, Patches, add, argument};

const FILE: &str = "/var/lib/hashrings/hashrings.json";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Layout {
    /// Separate routers that forward by gRPC, as in the example
    Routers,
    /// Receivers that also route
    Routing,
    /// Separate routers that forward by Cap'n Proto
    Capnproto,
    /// Separate routers, and the controller in static mode
    Static,
}

impl Layout {
    /// How many pods the sender writes to. With one, a receiver that also routes gets no write from another.
    pub fn connections(self) -> usize {
        if self == Self::Routing { 1 } else { 2 }
    }

    pub fn add_to(self, patches: &mut Patches) {
        match self {
            Self::Routers => {}
            Self::Routing => let_receivers_route(patches),
            Self::Capnproto => patches.routers.push(argument("--receive.replication-protocol=capnproto")),
            Self::Static => {
                patches.controller.push(argument("--allow-only-ready-replicas=false"));
                patches.receiver_service.push(add("/spec/publishNotReadyAddresses", json!(true)));
            }
        }
    }
}

fn let_receivers_route(patches: &mut Patches) {
    let flags = [
        &format!("--receive.hashrings-file={FILE}"),
        "--receive.local-endpoint=$(POD).thanos-receive-ingester.$(NAMESPACE).svc.cluster.local:10901",
        "--receive.hashrings-algorithm=ketama",
        "--receive.replication-factor=3",
        "--receive.forward.async-workers=500",
    ];
    let namespace =
        json!({"name": "NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}});
    let mount = json!({"name": "hashrings", "mountPath": "/var/lib/hashrings"});
    let sync = |name: &str, once: bool| -> Value {
        let args = [
            "sync",
            &format!("--once={once}"),
            "--namespace=$(NAMESPACE)",
            "--configmap-generated-name=thanos-receive-hashrings-generated",
            &format!("--output={FILE}"),
        ];
        json!({"name": name, "image": "thanos-receive-controller", "args": args, "env": [namespace], "volumeMounts": [mount]})
    };
    patches.receivers.extend(flags.map(argument));
    patches.receivers.extend([
        add(&format!("{CONTAINER}/env/-"), namespace.clone()),
        add(&format!("{CONTAINER}/volumeMounts/-"), mount.clone()),
        add("/spec/template/spec/volumes/-", json!({"name": "hashrings", "emptyDir": {"medium": "Memory"}})),
        add("/spec/template/spec/initContainers", json!([sync("first-sync", true)])),
        add("/spec/template/spec/containers/-", sync("sync", false)),
        add("/spec/template/spec/serviceAccountName", json!("thanos-receive-router")),
        add("/spec/template/spec/automountServiceAccountToken", json!(true)),
    ]);
    let receivers = json!({"app.kubernetes.io/name": "thanos-receive-ingester"});
    patches.router_service.push(add("/spec/selector", receivers));
    patches.deletes_routers = true;
}
