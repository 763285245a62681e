//! StatefulSets, and the kubelet's part in the life of their pods.

use std::{ops::Range, time::Duration};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{FILE, GENERATED, Namespace, eventually};

pub const LABEL: (&str, &str) = ("controller.receive.thanos.io", "thanos-receive-controller");
pub const RING_LABEL: &str = "controller.receive.thanos.io/hashring";

/// In the ring "main". Its pods all start at once, and stay Terminating until they are removed.
pub fn stateful_set(name: &str, replicas: u32) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet",
        "metadata": {"name": name, "labels": {LABEL.0: LABEL.1, RING_LABEL: "main"}},
        "spec": {
            "replicas": replicas, "serviceName": "svc", "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": {"set": name}},
            "template": {
                "metadata": {"labels": {"set": name}},
                "spec": {"nodeName": "node", "containers": [{"name": "receive", "image": "thanos:1"}]},
            },
        },
    })
}

/// The same, with its rollouts left to the controller.
pub fn managed_stateful_set(name: &str, replicas: u32) -> Value {
    let mut set = stateful_set(name, replicas);
    set["metadata"]["annotations"] = json!({"controller.receive.thanos.io/rollout": "managed"});
    set["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    set
}

/// With the arguments by which the controller knows that its pods run `thanos receive`.
pub fn receiving(mut set: Value) -> Value {
    set["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["receive"]);
    set
}

/// With a bucket, and its data on a claim.
pub fn storing(mut set: Value) -> Value {
    let container = &mut set["spec"]["template"]["spec"]["containers"][0];
    container["args"] = json!(["receive", "--tsdb.path=/data", "--objstore.config-file=/bucket.yaml"]);
    container["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    set
}

pub fn pods(set: &str, ordinals: Range<u32>) -> Vec<String> {
    ordinals.map(|ordinal| format!("{set}-{ordinal}")).collect()
}

impl Namespace<'_> {
    /// Creates a StatefulSet whose pods have been Ready for an hour.
    pub fn deploy(&self, set: &Value) {
        self.create(set);
        let number = |value: &Value| value.as_u64().unwrap_or(0) as u32;
        let (first, replicas) = (number(&set["spec"]["ordinals"]["start"]), number(&set["spec"]["replicas"]));
        for pod in pods(set["metadata"]["name"].as_str().unwrap(), first..first + replicas) {
            self.report(&pod, "True", Timestamp::now() - Duration::from_hours(1));
        }
    }

    pub fn scale(&self, set: &str, replicas: u32) {
        self.patch(&format!("statefulsets/{set}"), json!({"spec": {"replicas": replicas}}));
    }

    pub fn drain(&self, set: &str, ordinals: &str) {
        let annotations = json!({"controller.receive.thanos.io/drain": ordinals});
        self.patch(&format!("statefulsets/{set}"), json!({"metadata": {"annotations": annotations}}));
    }

    /// Sets the replicas annotation, or removes it.
    pub fn request_replicas(&self, set: &str, annotation: Option<&str>) {
        let annotations = json!({"controller.receive.thanos.io/replicas": annotation});
        self.patch(&format!("statefulsets/{set}"), json!({"metadata": {"annotations": annotations}}));
    }

    pub fn replicas(&self, set: &str) -> u64 {
        self.get(&format!("statefulsets/{set}")).unwrap()["spec"]["replicas"].as_u64().unwrap()
    }

    /// Starts a rollout.
    pub fn set_image(&self, set: &str, image: &str) {
        let mut spec = self.get(&format!("statefulsets/{set}")).unwrap()["spec"].take();
        let mut containers = spec["template"]["spec"]["containers"].take();
        containers[0]["image"] = json!(image);
        self.patch(
            &format!("statefulsets/{set}"),
            json!({"spec": {"template": {"spec": {"containers": containers}}}}),
        );
    }

    pub fn ready(&self, pod: &str) {
        self.report(pod, "True", Timestamp::now());
    }

    /// Running, but failing its probe.
    pub fn unready(&self, pod: &str) {
        self.report(pod, "False", Timestamp::now());
    }

    /// Waits for the pod to exist.
    fn report(&self, pod: &str, ready: &str, since: Timestamp) {
        let condition =
            json!({"type": "Ready", "status": ready, "lastTransitionTime": format!("{since:.0}")});
        let status = json!({"status": {"phase": "Running", "conditions": [condition]}});
        let url = self.url(&format!("pods/{pod}/status"));
        eventually(&format!("the pod {pod} to exist"), || {
            self.plane.admin.try_call("PATCH", &url, &status).is_ok()
        });
    }

    /// A pod with one container, which may mount the generated ConfigMap at /rings.
    pub fn run_pod(&self, name: &str, arguments: &str) {
        let container = json!({
            "name": "main", "image": "any", "args": arguments.split_whitespace().collect::<Vec<_>>(),
            "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}],
            "lifecycle": {"preStop": {"exec": {"command": ["sleep", "10"]}}},
            "volumeMounts": [{"name": "rings", "mountPath": "/rings"}],
        });
        let spec = json!({"containers": [container], "volumes": [{"name": "rings", "configMap": {"name": GENERATED}}]});
        self.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
    }

    /// A router that reads the generated file, with these further flags.
    pub fn run_router(&self, name: &str, flags: &str) {
        self.run_pod(name, &format!("receive --receive.hashrings-file=/rings/{FILE} {flags}"));
        self.ready(name);
    }

    /// Asks as a node drain does, and returns the status code.
    pub fn evict(&self, pod: &str) -> u16 {
        self.post_eviction(pod, "")
    }

    /// The same, but nothing happens.
    pub fn try_evict(&self, pod: &str) -> u16 {
        self.post_eviction(pod, "?dryRun=All")
    }

    fn post_eviction(&self, pod: &str, query: &str) -> u16 {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        match self.plane.admin.try_call("POST", &self.url(&format!("pods/{pod}/eviction{query}")), &eviction)
        {
            Ok(_) => 201,
            Err(kube::Error::Api(status)) => status.code,
            Err(error) => panic!("{error}"),
        }
    }

    pub fn await_terminating(&self, pod: &str) {
        eventually(&format!("the pod {pod} to terminate"), || {
            self.get(&format!("pods/{pod}"))
                .is_some_and(|pod| pod["metadata"]["deletionTimestamp"].is_string())
        });
    }

    /// Ends a pod that someone is about to delete.
    pub fn finish(&self, pod: &str) {
        self.await_terminating(pod);
        // If Kubernetes misses the stop, it counts the next pod of that name as evicted for two minutes.
        eventually(&format!("the budgets to see {pod} terminate"), || {
            let budgets = self.list("poddisruptionbudgets");
            budgets.iter().all(|budget| budget["status"]["disruptedPods"][pod].is_null())
        });
        self.delete(&format!("pods/{pod}?gracePeriodSeconds=0"));
    }
}
