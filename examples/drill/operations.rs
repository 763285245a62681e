//! What people do to a running Thanos Receive.

use std::{collections::BTreeSet, thread, time::Instant};

use anyhow::ensure;
use serde_json::{Value, json};
use testbed::RING_LABEL;

use crate::{
    Options,
    cluster::{Cluster, pause, run, wait_until},
    install::{CONTAINER, OBSERVER_LABEL, THANOS},
    load,
};

const RECEIVERS: &str = "app.kubernetes.io/name=thanos-receive-ingester";
const REPLICAS_ANNOTATION: &str = "controller.receive.thanos.io/replicas";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    /// A new template for all receivers at once
    Rollout,
    /// A drain of each node in turn
    Nodes,
    /// A restart of the routers
    Routers,
    /// From 6 receivers to 9, and back
    Scale,
    /// A template whose pods are Ready but unreachable, and its revert five minutes later
    Unreachable,
    /// A rollout of one zone, while routers cannot reach a Ready pod of another
    Deaf,
    /// A rollout of one zone, while a Ready pod of another runs only a tenth of the time
    Slow,
    /// Half as many series again, until the ring has grown by itself, and then as few as before, until it has shrunk
    Series,
    /// A restart of one pod, the loss of a volume in another zone, and then a drain of the third zone's pod
    Wipe,
    /// Three times the series, while each old pod is killed every four minutes, until the ring has grown. Writes may fail
    Memory,
}

impl Operation {
    /// A fault that comes first. No controller can prevent what that costs, so it is counted apart.
    pub fn cause_fault(self, cluster: &Cluster, options: &Options) -> anyhow::Result<()> {
        if self == Self::Deaf {
            let tally = load::during(cluster, options.layout, || {
                cut_off_from_routers(cluster, "thanos-receive-ingester-b-1", 240)?;
                pause("before anyone does anything else", 60)
            })?;
            eprintln!("  the fault alone: {tally}");
        }
        Ok(())
    }

    pub fn run(self, cluster: &Cluster, options: &Options) -> anyhow::Result<()> {
        match self {
            Self::Rollout => _ = cluster.kubectl(&format!("rollout restart statefulsets -l {RING_LABEL}"))?,
            Self::Nodes => drain_nodes(cluster)?,
            Self::Routers => _ = cluster.kubectl("rollout restart deployment/thanos-receive-router")?,
            Self::Scale => [3, 2].into_iter().try_for_each(|replicas| scale(cluster, options, replicas))?,
            Self::Unreachable => {
                listen_on(cluster, "127.0.0.1")?;
                pause("before anyone notices", 300)?;
                listen_on(cluster, "0.0.0.0")?;
            }
            Self::Deaf => {
                cluster.kubectl("rollout restart statefulset/thanos-receive-ingester-a")?;
                pause("until routers reach that pod again", 180)?;
            }
            Self::Slow => roll_beside_a_slow_pod(cluster, options)?,
            Self::Series => follow_series(cluster)?,
            Self::Wipe => lose_a_volume(cluster)?,
            Self::Memory => grow_while_pods_die(cluster)?,
        }
        await_rollouts(cluster)?;
        pause("for routers to find the last pod", 45)
    }
}

pub fn await_rest(cluster: &Cluster) -> anyhow::Result<()> {
    await_rollouts(cluster)?;
    wait_until("a write to succeed and be read back", || Ok(load::works(cluster)))?;
    pause("for routers and queriers to find every pod", 75)?;
    wait_until("every budget to allow an eviction", || {
        let allows = |budget: &Value| budget["status"]["disruptionsAllowed"].as_u64() > Some(0);
        // The guard sees sooner that all is well while writes flow.
        Ok(load::works(cluster) && cluster.list("poddisruptionbudgets")?.iter().all(allows))
    })
}

fn await_rollouts(cluster: &Cluster) -> anyhow::Result<()> {
    let is_done = |workload: &Value| {
        let (spec, status) = (&workload["spec"], &workload["status"]);
        workload["metadata"]["generation"] == status["observedGeneration"]
            && ["replicas", "updatedReplicas", "readyReplicas"]
                .iter()
                .all(|&count| status[count] == spec["replicas"])
    };
    wait_until("every pod to be Ready on its newest template", || {
        Ok(cluster.list("statefulsets,deployments")?.iter().all(is_done)
            && cluster.list("pods")?.iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_null()))
    })
}

/// As a node pool's upgrade, which waits for nothing but the drain.
fn drain_nodes(cluster: &Cluster) -> anyhow::Result<()> {
    let pods = cluster.list(&format!("pods -l {RECEIVERS}"))?;
    let nodes: BTreeSet<_> = pods.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect();
    nodes.into_iter().try_for_each(|node| drain(cluster, node))
}

fn drain(cluster: &Cluster, node: &str) -> anyhow::Result<()> {
    eprintln!("  draining {node}");
    let flags =
        format!("--ignore-daemonsets --delete-emptydir-data --timeout=20m --pod-selector=!{OBSERVER_LABEL}");
    let drained =
        cluster.kubectl(&format!("drain {node} {flags}")).and_then(|_| pause("as the node restarts", 20));
    cluster.kubectl(&format!("uncordon {node}"))?;
    drained
}

/// The samples that are written while c-0 is away then have one copy left, in zone b.
fn lose_a_volume(cluster: &Cluster) -> anyhow::Result<()> {
    cluster.kubectl("delete pod thanos-receive-ingester-c-0")?;
    await_rollouts(cluster)?;
    pause("for routers to find that pod", 75)?;
    cluster.kubectl("delete pvc data-thanos-receive-ingester-a-0 --wait=false")?;
    cluster.kubectl("delete pod thanos-receive-ingester-a-0 --force")?;
    wait_until("an Event that names the loss", || {
        Ok(cluster.kubectl("get events --field-selector=reason=SamplesLost")?.contains("ingester-a-0"))
    })?;
    let node = cluster.kubectl("get pod thanos-receive-ingester-b-0 -o jsonpath={.spec.nodeName}")?;
    drain(cluster, &node)
}

fn scale(cluster: &Cluster, options: &Options, replicas: usize) -> anyhow::Result<()> {
    let how = match options.without_guard {
        true => format!("scale statefulsets --replicas={replicas}"),
        false => format!("annotate statefulsets --overwrite {REPLICAS_ANNOTATION}={replicas}"),
    };
    cluster.kubectl(&format!("{how} -l {RING_LABEL}"))?;
    await_size(cluster, replicas)
}

fn set_range(cluster: &Cluster, range: &str, series_per_pod: &str) -> anyhow::Result<()> {
    let annotate = |zone, annotations: &str| {
        cluster.kubectl(&format!(
            "annotate --overwrite statefulset/thanos-receive-ingester-{zone} {annotations}"
        ))
    };
    for zone in ["b", "c"] {
        annotate(zone, &format!("{REPLICAS_ANNOTATION}=thanos-receive-ingester-a"))?;
    }
    let target = format!("controller.receive.thanos.io/series-per-pod={series_per_pod}");
    annotate("a", &format!("{REPLICAS_ANNOTATION}={range} {target}")).map(drop)
}

fn follow_series(cluster: &Cluster) -> anyhow::Result<()> {
    set_range(cluster, "2-4", "3k")?;
    let failed = load::with_more_series(cluster, 50, || await_size(cluster, 3))?;
    ensure!(failed == 0, "{failed} writes of the other tenant failed");
    await_size(cluster, 2)
}

/// The load has 5,120 series. Three times that needs five pods in each zone.
fn grow_while_pods_die(cluster: &Cluster) -> anyhow::Result<()> {
    set_range(cluster, "2-8", "3.3k")?;
    let (began, mut kills, mut most_members) = (Instant::now(), 0, 0);
    let grow = || {
        wait_until("15 receivers in the ring", || {
            let count = members(cluster)?;
            ensure!(count >= most_members, "the ring has lost a member");
            most_members = count;
            if began.elapsed().as_secs() / 40 > kills {
                let pod = format!(
                    "thanos-receive-ingester-{}-{}",
                    ["a", "b", "c"][kills as usize % 3],
                    kills / 3 % 2
                );
                // That fails if the pod is still down.
                run(cluster
                    .command(&format!("exec {pod} -c receive -- sh -c"))
                    .arg("kill -KILL $(busybox pidof thanos)"))
                .ok();
                kills += 1;
            }
            Ok(count >= 15)
        })?;
        await_rollouts(cluster)?;
        pause("to see that it grows no further", 360)
    };
    load::with_more_series(cluster, 200, grow)?;
    eprintln!("  after {kills} kills");
    ensure!(members(cluster)? == 15, "the ring has grown past its load");
    Ok(())
}

fn members(cluster: &Cluster) -> anyhow::Result<usize> {
    let file = cluster.kubectl("get configmap thanos-receive-hashrings-generated -o jsonpath={.data}")?;
    Ok(file.matches(":10901").count())
}

fn roll_beside_a_slow_pod(cluster: &Cluster, options: &Options) -> anyhow::Result<()> {
    const POD: &str = "thanos-receive-ingester-b-1";
    // Three minutes of pauses that are just short enough for its readiness probe.
    const THROTTLE: &str = "pid=$(busybox pidof thanos); for _ in $(busybox seq 200); do \
                            kill -STOP $pid; busybox usleep 810000; kill -CONT $pid; busybox usleep 90000; done";
    thread::scope(|scope| {
        let throttle =
            scope.spawn(|| run(cluster.command(&format!("exec {POD} -c receive -- sh -c")).arg(THROTTLE)));
        if !options.without_guard {
            wait_until("an Event that names the slow pod", || {
                ensure!(!throttle.is_finished(), "no Event has named {POD}");
                Ok(cluster.kubectl("get events --field-selector=reason=PodUnreachable")?.contains(POD))
            })?;
        }
        cluster.kubectl("rollout restart statefulset/thanos-receive-ingester-a")?;
        wait_until("that pod to be quick again", || Ok(throttle.is_finished()))?;
        throttle.join().expect("it only runs kubectl").map(drop)
    })
}

/// An ephemeral container takes away the pod's routes to the routers for a while. Its probes go on passing.
fn cut_off_from_routers(cluster: &Cluster, pod: &str, seconds: u64) -> anyhow::Result<()> {
    let routers = cluster.kubectl(
        "get pods -l app.kubernetes.io/name=thanos-receive-router -o jsonpath={.items[*].status.podIP}",
    )?;
    let routes = |verb| format!("for ip in {routers}; do busybox route {verb} -host $ip reject; done");
    let context = json!({"runAsUser": 0, "runAsNonRoot": false, "capabilities": {"add": ["NET_ADMIN"]}});
    let script = format!("{}; sleep {seconds}; {}", routes("add"), routes("del"));
    let name = format!("cut-{}", testbed::remote_write::unix_millis());
    let container =
        json!({"name": name, "image": THANOS, "command": ["sh", "-c", script], "securityContext": context});
    let mut body = tempfile::NamedTempFile::new()?;
    let mut object: Value = serde_json::from_str(&cluster.kubectl(&format!("get pod {pod} -o json"))?)?;
    let mut containers = object["spec"]["ephemeralContainers"].as_array().cloned().unwrap_or_default();
    containers.push(container);
    object["spec"]["ephemeralContainers"] = containers.into();
    serde_json::to_writer(&mut body, &object)?;
    let path = format!("/api/v1/namespaces/{}/pods/{pod}/ephemeralcontainers", cluster.namespace);
    run(cluster.command(&format!("replace --raw {path} -f")).arg(body.path())).map(drop)
}

fn await_size(cluster: &Cluster, replicas: usize) -> anyhow::Result<()> {
    wait_until(&format!("{} receivers in the ring, and no others", 3 * replicas), || {
        Ok([members(cluster)?, cluster.list(&format!("pods -l {RECEIVERS}"))?.len()] == [3 * replicas; 2])
    })?;
    pause("with this ring", 30)
}

fn listen_on(cluster: &Cluster, address: &str) -> anyhow::Result<()> {
    // `install` has made these the first two arguments after `receive`.
    let replace = |index: usize, flag: String| json!({"op": "replace", "path": format!("{CONTAINER}/args/{index}"), "value": flag});
    let patch = json!([
        replace(1, format!("--grpc-address={address}:10901")),
        replace(2, format!("--receive.capnproto-address={address}:19391")),
    ]);
    let sets = cluster.kubectl(&format!("get statefulsets -l {RING_LABEL} -o name"))?;
    run(cluster.command(&format!("patch {sets} --type=json --patch")).arg(patch.to_string())).map(drop)
}
