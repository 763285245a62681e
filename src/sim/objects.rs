//! The cluster as the controller's watches show it.

use std::{
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use super::{
    series::SERIES_PER_POD,
    simulation::Simulation,
    state::{PodKey, PodPhase, PodTemplate, Receiver, SET_NAMES},
};
use crate::{
    model::{
        Condition, Drain, Forwarding, Labels, Pod, Pods, ReplicasRequest, Router, SetProgress, SliceEntry,
        Slices, StatefulSet, StatefulSets, Workers,
    },
    thanos::{Image, RouterFlags},
};

const HTTP_PORT: u16 = 10_902;
/// The first two addresses are the routers'.
const FIRST_POD_ADDRESS: u32 = 2;

impl Simulation {
    pub fn stateful_sets(&self) -> StatefulSets {
        let mut sets = StatefulSets::new();
        for (name, manifest) in std::iter::zip(SET_NAMES, &self.api.sets) {
            let Some(manifest) = manifest else { continue };
            let storage = manifest.pod.storage();
            let set = StatefulSet {
                name: name.into(),
                ring: Some(manifest.ring.into()),
                service: "svc".into(),
                match_labels: manifest.pod.labels.clone(),
                ordinals: 0..manifest.replicas,
                min_ready: Duration::from_secs(manifest.min_ready_seconds),
                drain: Drain::parse(&manifest.drain_annotation),
                replicas_request: manifest.replicas_annotation.as_deref().map(ReplicasRequest::parse),
                version: manifest.version.to_string(),
                storage,
                accepted_storage: manifest.accepts_storage.then(|| storage.token.to_string()),
                series_per_pod: Some(Ok(SERIES_PER_POD)),
                updates: manifest.updates.clone(),
                progress: SetProgress {
                    observed: manifest.is_observed,
                    update_revision: manifest.pod.revision(),
                    ..SetProgress::default()
                },
                ..StatefulSet::default()
            };
            sets.insert(name.into(), set);
        }
        sets
    }

    pub fn pods(&self) -> Pods {
        let mut pods = Pods::new();
        for (&key, receiver) in &self.receivers {
            pods.insert(key.to_string(), self.receiver_pod(key, receiver).into());
        }
        if self.setup.routers_are_visible && !self.setup.receivers_route {
            for (index, router) in self.routers.iter().enumerate() {
                let pod = Pod {
                    restarts: router.restarts,
                    condition: if self.faults.routers_are_unready {
                        Condition::Unready
                    } else {
                        Condition::Available
                    },
                    routers: [self.router_container(router.stated_copies.unwrap_or(self.setup.copies))]
                        .into(),
                    ip: Some(address(index as u32)),
                    ..Pod::default()
                };
                pods.insert(format!("router{index}"), pod.into());
            }
        }
        pods.insert("querier".into(), Pod { is_querier: true, ..Pod::default() }.into());
        pods
    }

    pub fn endpoint_slices(&self) -> Slices {
        if !self.setup.has_endpoint_slices {
            return Slices::new();
        }
        let named = self.receivers.iter().filter(|(_, pod)| pod.spec.template != PodTemplate::Nameless);
        let entries = named.map(|(key, pod)| SliceEntry {
            host: format!("{key}.svc"),
            pod_uid: pod.uid.to_string(),
            zone: Some(pod.zone.into()),
            is_headless: true,
        });
        [("svc".into(), entries.collect())].into()
    }

    pub fn address_of(&self, pod: &Receiver) -> IpAddr {
        address(FIRST_POD_ADDRESS + if self.faults.addresses_repeat { pod.uid % 2 } else { pod.uid })
    }

    fn receiver_pod(&self, key: PodKey, receiver: &Receiver) -> Pod {
        Pod {
            uid: receiver.uid.to_string(),
            created: Some(receiver.created),
            condition: match receiver.phase {
                PodPhase::Starting { .. } => Condition::NotRunning,
                PodPhase::Ready => Condition::Available,
                PodPhase::Failing { .. } => Condition::Unready,
                PodPhase::Stopping { .. } => Condition::Terminating,
            },
            ready_changed: Some(receiver.ready_changed),
            revision: receiver.spec.revision(),
            host: (receiver.spec.template == PodTemplate::Nameless).then(|| format!("{key}.typo")),
            restarts: receiver.restarts,
            killed_at: receiver.killed_at,
            is_released: receiver.is_released,
            is_deleted_by_force: receiver.is_deleted_by_force,
            storage: receiver.spec.storage(),
            labels: Labels::new(&receiver.labels(key)),
            ip: Some(self.address_of(receiver)),
            http_port: Some(HTTP_PORT),
            termination_grace: receiver.spec.termination_grace,
            routers: self
                .setup
                .receivers_route
                .then(|| self.router_container(self.setup.copies))
                .into_iter()
                .collect(),
            ..Pod::default()
        }
    }

    fn router_container(&self, copies: usize) -> Router {
        let usual = Duration::from_secs(5);
        Router {
            workload: "router".into(),
            flags: RouterFlags {
                replication_factor: copies.try_into().ok(),
                algorithm: Some(self.setup.algorithm),
            },
            has_generated_file: true,
            image: Image::named("thanos:v0.41.0"),
            http_port: Some(HTTP_PORT),
            forwarding: if self.setup.uses_capnproto {
                Forwarding::CapnProto
            } else {
                Forwarding::Grpc { timeout: usual, backoff: usual }
            },
            workers: Some(Workers {
                count: if self.setup.has_default_workers { 5 } else { 500 },
                timeout: usual,
            }),
            ..Router::default()
        }
    }
}

fn address(number: u32) -> IpAddr {
    Ipv4Addr::from_bits(number).into()
}
