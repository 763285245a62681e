//! `manifests/example` in the chosen layout, with a querier beside it, and a bucket and a store gateway if there is a folder for that.

use std::fs;

use serde_json::{Value, json};

use crate::{
    Options,
    cluster::{Cluster, run},
    operations::Operation,
};

/// Marks the pods that only watch, and that no operation touches.
pub const OBSERVER_LABEL: &str = "drill-observer";
pub const THANOS: &str = "thanosio/thanos:v0.41.0";
/// How often the store gateway looks for blocks here, and the delay that suits it.
const STORE_FLAGS: [&str; 2] = ["--sync-block-duration=30s", "--store-delay=1m"];
pub const CONTAINER: &str = "/spec/template/spec/containers/0";

/// JSON patches of the example's objects.
#[derive(Default)]
pub struct Patches {
    pub receivers: Vec<Value>,
    pub receiver_service: Vec<Value>,
    pub routers: Vec<Value>,
    pub router_service: Vec<Value>,
    pub controller: Vec<Value>,
    pub deletes_routers: bool,
}

pub fn example(cluster: &Cluster, options: &Options) -> anyhow::Result<()> {
    let (mut objects, mut patches) = (Vec::new(), Patches::default());
    patches.receivers.push(add("/spec/template/spec/volumes", json!([])));
    patches
        .receivers
        .push(add(&format!("{CONTAINER}/args/2"), json!("--receive.capnproto-address=0.0.0.0:19391")));
    options.layout.add_to(&mut patches);
    let Patches { receivers, controller, .. } = &mut patches;
    let mut query =
        vec!["query".to_owned(), format!("--endpoint={}", endpoints("thanos-receive-ingester", cluster))];
    if let Some(folder) = &options.bucket_dir {
        let bucket = format!(
            "--objstore.config={{type: FILESYSTEM, config: {{directory: /bucket/{}}}}}",
            cluster.namespace
        );
        let mount = json!({"name": "bucket", "mountPath": "/bucket"});
        let volumes = json!([{"name": "bucket", "hostPath": {"path": folder, "type": "Directory"}}]);
        receivers.extend([
            argument(&bucket),
            add(&format!("{CONTAINER}/volumeMounts/-"), mount.clone()),
            add("/spec/template/spec/volumes/-", volumes[0].clone()),
        ]);
        controller.push(argument(STORE_FLAGS[1]));
        let [mut store, service] =
            observer("store", json!(["store", "--data-dir=/tmp/store", STORE_FLAGS[0], bucket]));
        store["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = json!([mount]);
        store["spec"]["template"]["spec"]["volumes"] = volumes;
        objects.extend([store, service]);
        query.push(format!("--endpoint={}", endpoints("store", cluster)));
    }
    if options.operations.contains(&Operation::Series) {
        // Short blocks let a head forget a series within minutes, and not hours.
        receivers.extend(["--tsdb.min-block-duration=1m", "--tsdb.max-block-duration=1m"].map(argument));
        controller.extend(["--grow-after=45s", "--shrink-after=1m"].map(argument));
    }
    if options.operations.contains(&Operation::Wipe) {
        // The other copies then reach the bucket within minutes, and not hours.
        receivers.extend(["--tsdb.min-block-duration=3m", "--tsdb.max-block-duration=3m"].map(argument));
        controller.push(argument("--reconnect-delay=75s"));
    }
    if options.empty_dir {
        // A shorter one would be over before routers have found the pod.
        controller.push(argument("--store-delay=2m30s"));
        receivers.push(add("/spec/volumeClaimTemplates", json!([])));
        receivers.push(add("/spec/template/spec/volumes/-", json!({"name": "data", "emptyDir": {}})));
    }
    if options.operations.iter().any(|operation| matches!(operation, Operation::Slow | Operation::Memory)) {
        // The first process of a container cannot be stopped from within it.
        receivers.push(add("/spec/template/spec/shareProcessNamespace", json!(true)));
    }
    objects.extend(observer("query", json!(query)));
    if options.without_guard {
        controller.push(argument("--manage-disruptions=false"));
        receivers.extend([
            add("/spec/updateStrategy", json!({"type": "RollingUpdate"})),
            add("/metadata/annotations", json!({})),
        ]);
        objects.push(static_budget());
    }

    objects.push(json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "thanos-receive-controller-replicas", "annotations": {"config.kubernetes.io/local-config": "true"}},
        "data": {
            "namespace": cluster.namespace,
            "statefulSets": "thanos-receive-ingester-a thanos-receive-ingester-b thanos-receive-ingester-c",
        },
    }));
    let component =
        if options.without_guard { "manifests/replicas/without-policy" } else { "manifests/replicas" };

    let overlay = json!({
        "namespace": cluster.namespace,
        "resources": ["manifests/example", "objects.json"],
        "components": [component],
        "images": [image(&options.image)],
        "patches": patches.for_kustomize(),
    });
    let folder = tempfile::tempdir()?;
    std::os::unix::fs::symlink(testbed::repository("manifests"), folder.path().join("manifests"))?;
    fs::write(folder.path().join("kustomization.yaml"), overlay.to_string())?;
    fs::write(
        folder.path().join("objects.json"),
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    )?;
    run(cluster.command("apply -k").arg(folder.path())).map(drop)
}

impl Patches {
    fn for_kustomize(self) -> Vec<Value> {
        let named = |kind, name| json!({"kind": kind, "name": name});
        let mut patches = vec![
            (json!({"kind": "StatefulSet"}), json!(self.receivers)),
            (named("Service", "thanos-receive-ingester"), json!(self.receiver_service)),
            (named("Deployment", "thanos-receive-router"), json!(self.routers)),
            (named("Service", "thanos-receive-router"), json!(self.router_service)),
            (named("Deployment", "thanos-receive-controller"), json!(self.controller)),
        ];
        patches.retain(|(_, patch)| *patch != json!([]));
        if self.deletes_routers {
            let delete = json!({"$patch": "delete", "kind": "Any", "metadata": {"name": "any"}});
            patches.push((named("Deployment|PodDisruptionBudget", "thanos-receive-router"), delete));
        }
        patches
            .into_iter()
            .map(|(target, patch)| json!({"target": target, "patch": patch.to_string()}))
            .collect()
    }
}

pub fn argument(flag: &str) -> Value {
    add(&format!("{CONTAINER}/args/-"), json!(flag))
}

pub fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

fn endpoints(service: &str, cluster: &Cluster) -> String {
    format!("dnssrv+_grpc._tcp.{service}.{}.svc.cluster.local", cluster.namespace)
}

fn image(reference: &str) -> Value {
    let tagged = reference.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (name, tag) = tagged.unwrap_or((reference, "latest"));
    json!({"name": "thanos-receive-controller", "newName": name, "newTag": tag})
}

/// A Deployment of Thanos, and its Service.
fn observer(name: &str, arguments: Value) -> [Value; 2] {
    let labels = json!({OBSERVER_LABEL: name});
    let probe = json!({"httpGet": {"path": "/-/ready", "port": 10902}});
    let container = json!({"name": name, "image": THANOS, "args": arguments, "readinessProbe": probe});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let ports = json!([{"name": "grpc", "port": 10901}, {"name": "http", "port": 10902}]);
    [
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
               "spec": {"selector": {"matchLabels": labels}, "template": template}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"selector": labels, "ports": ports}}),
    ]
}

/// One zone's worth. With less, a node whose two receivers can run nowhere else could never be drained.
fn static_budget() -> Value {
    let selector = json!({"matchLabels": {"app.kubernetes.io/name": "thanos-receive-ingester"}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "thanos-receive-ingester"},
           "spec": {"maxUnavailable": 2, "selector": selector}})
}
