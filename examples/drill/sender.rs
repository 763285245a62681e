//! Like Prometheus, the sender stays with a pod of the Service for as long as that pod serves.

use std::sync::Mutex;

use serde_json::Value;

use crate::cluster::Cluster;

const SERVICE: &str = "thanos-receive-router";
const PORT: u16 = 19_291;

pub struct Sender<'a> {
    cluster: &'a Cluster,
    connections: usize,
    /// The name and the UID of each pod that it writes to.
    pods: Mutex<Vec<(String, String)>>,
}

impl<'a> Sender<'a> {
    pub fn connect(cluster: &'a Cluster, connections: usize) -> Self {
        let sender = Self { cluster, connections, pods: Mutex::default() };
        sender.follow_service();
        sender
    }

    /// Leaves the pods that the Service has dropped, and takes others.
    pub fn follow_service(&self) {
        let Some(ready) = self.ready_pods() else { return };
        let mut pods = self.pods.lock().unwrap();
        pods.retain(|pod| ready.contains(pod));
        for pod in ready {
            if pods.len() < self.connections && !pods.contains(&pod) {
                pods.push(pod);
            }
        }
    }

    pub fn send(&self, tenant: &str, batch: u64, time: u64) -> Result<(), String> {
        let pods = self.pods.lock().unwrap().clone();
        let (pod, _) = pods.iter().cycle().nth(batch as usize).ok_or("the Service has no Ready pod")?;
        let (address, path) = self.cluster.proxy_to("pods", pod, PORT);
        testbed::remote_write::send_at(&format!("{address}{path}"), tenant, batch, time)
    }

    fn ready_pods(&self) -> Option<Vec<(String, String)>> {
        let path = format!(
            "/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices?labelSelector=kubernetes.io/service-name={SERVICE}",
            self.cluster.namespace
        );
        let (_, text) = testbed::http_get(self.cluster.proxy_address(), &path).ok()?;
        let slices: Value = serde_json::from_str(&text).ok()?;
        let endpoints = slices["items"].as_array()?.iter().filter_map(|slice| slice["endpoints"].as_array());
        let ready = endpoints.flatten().filter(|endpoint| endpoint["conditions"]["ready"] == true);
        let pod = |target: &Value| Some((target["name"].as_str()?.into(), target["uid"].as_str()?.into()));
        ready.map(|endpoint| pod(&endpoint["targetRef"])).collect()
    }
}
