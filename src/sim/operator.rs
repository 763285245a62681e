//! What a person or a pipeline does, without waiting for the last thing to end.

use super::{
    faults::Fault,
    simulation::Simulation,
    state::{MAIN_RING, NodeDrain, OWN_SET, PodKey, PodTemplate, SetManifest},
};
use crate::{core::CacheKind, model::RolloutRequest, rules::Reason};

const OWN_RING: &str = r#"[{"hashring":"own","tenants":["big"]},{"hashring":"main"}]"#;
const WITHOUT_BIG: &str = r#"[{"hashring":"main","tenants":["steady","rare"]}]"#;
const OWN_RING_LAST: &str = r#"[{"hashring":"main"},{"hashring":"own","tenants":["big"]}]"#;

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Roll(PodTemplate),
    Pause(bool),
    /// By the annotation, or else by `spec.replicas`.
    Scale(u32),
    /// The senders now need about that many replicas.
    Load(u32),
    DrainNode(u32),
    /// That of the zone that may stop, at the last moment at which the budget admits it.
    DrainNodeLate,
    /// Sets the drain annotation of every StatefulSet of "main" to this ordinal.
    DrainOrdinal(Option<u32>),
    GiveTenantItsOwnRing,
    RetireOwnRing,
    /// With `--cascade=orphan`, and creates it again after this many seconds.
    RecreateSet(usize, u64),
    MistypeLabel(usize),
    MistypeReplicas(&'static str),
    BreakBase,
    AcceptStorage,
    /// In the place of the number.
    SetRange(&'static str),
    RollRouters {
        is_bad: bool,
    },
    /// Leaves the tenant "big" without a ring.
    DropTenant,
    /// Takes back every slip, pause and bad template.
    Mend,
}

impl Simulation {
    pub fn operate(&mut self, operation: Operation) -> &mut Self {
        self.log(format_args!("OPERATOR {operation:?}"));
        let has_own_ring = self.api.sets[OWN_SET].is_some();
        match operation {
            Operation::Roll(template) => self.edit_main_ring(|set| set.pod.template = template),
            Operation::Pause(is_paused) => {
                let request = if is_paused { RolloutRequest::Paused } else { RolloutRequest::Managed };
                self.edit_main_ring(|set| set.updates.request = Some(request.clone()));
            }
            Operation::Scale(replicas) => {
                self.meant_replicas = replicas;
                if self.setup.scales_by_annotation {
                    self.api.edit_set(0, |set| set.replicas_annotation = Some(replicas.to_string()));
                } else {
                    self.setup.sets().for_each(|set| self.scale_by_hand(set, replicas));
                }
            }
            Operation::Load(replicas) => {
                let series = self.series_for(replicas) * self.rng.u64(60..=100) / 100;
                (self.series, self.series_of_big) = (series - series / 3, series / 3);
            }
            Operation::DrainNode(node) => {
                let node_of = |key: &PodKey| {
                    if self.setup.zones > 0 && key.set != OWN_SET { key.set as u32 } else { key.ordinal % 3 }
                };
                let pods = self.receivers.iter().filter(|(key, _)| node_of(key) == node);
                self.node_drains.push(NodeDrain {
                    on_node: pods.clone().map(|(&key, _)| key).collect(),
                    pods: pods.map(|(&key, pod)| (key, pod.uid)).collect(),
                    next_try: self.now,
                });
            }
            Operation::DrainNodeLate => self.faults.drain_races_budget = true,
            Operation::DrainOrdinal(ordinal) => {
                self.edit_main_ring(|set| {
                    set.drain_annotation = ordinal.map(|ordinal| ordinal.to_string()).unwrap_or_default()
                });
            }
            Operation::GiveTenantItsOwnRing if !has_own_ring => {
                let replicas = self.setup.copies.max(3) as u32;
                self.api.sets[OWN_SET] =
                    Some(SetManifest::new("own", replicas, Some(replicas.to_string()), &self.setup));
                self.api.changed(CacheKind::StatefulSets);
                self.api.set_base(OWN_RING);
            }
            Operation::RetireOwnRing if has_own_ring => {
                self.api.set_base(OWN_RING_LAST);
                self.api.edit_set(OWN_SET, |set| set.replicas_annotation = Some("0".into()));
            }
            Operation::GiveTenantItsOwnRing | Operation::RetireOwnRing => {}
            Operation::RecreateSet(set, seconds) => {
                let manifest = self.api.sets[set].take();
                self.api.changed(CacheKind::StatefulSets);
                self.run_for(seconds).log("OPERATOR creates it again");
                self.api.sets[set] = manifest;
                self.api.edit_set(set, |_| {});
            }
            Operation::MistypeLabel(set) => self.api.edit_set(set, |set| set.ring = "mian"),
            Operation::AcceptStorage => self.edit_main_ring(|set| set.accepts_storage = true),
            Operation::RollRouters { is_bad } => {
                self.routers.iter_mut().for_each(|router| router.has_bad_template = is_bad);
                self.suffer(Fault::RouterRestarts(0)).suffer(Fault::RouterRestarts(1));
            }
            Operation::DropTenant => self.api.set_base(WITHOUT_BIG),
            Operation::MistypeReplicas(text) | Operation::SetRange(text) => {
                self.api.edit_set(0, |set| set.replicas_annotation = Some(text.into()))
            }
            Operation::BreakBase => self.api.set_base("[{"),
            Operation::Mend => self.mend(),
        }
        self
    }

    pub fn scale_by_hand(&mut self, set: usize, replicas: u32) {
        self.api.edit_set(set, |set| set.replicas = replicas);
        for (key, volume) in self.volumes.iter_mut().filter(|(key, _)| key.set == set) {
            volume.is_abandoned = key.ordinal >= replicas;
        }
    }

    pub fn edit_main_ring(&mut self, edit: impl Fn(&mut SetManifest)) {
        for set in self.setup.sets() {
            self.api.edit_set(set, &edit);
        }
    }

    fn mend(&mut self) {
        self.faults.drain_races_budget = false;
        self.edit_main_ring(|set| {
            set.ring = "main";
            set.drain_annotation.clear();
            if set.updates.are_paused() {
                set.updates.request = Some(RolloutRequest::Managed);
            }
            if !matches!(set.pod.template, PodTemplate::Good(_)) {
                set.pod.template = PodTemplate::Good(0);
            }
        });
        if self.setup.scales_by_annotation {
            let sizes = self.setup.sizes();
            let meant = match self.setup.sizes_itself {
                true => format!("{}-{}", sizes.start(), sizes.end()),
                false => self.meant_replicas.to_string(),
            };
            self.api.edit_set(0, |set| set.replicas_annotation = Some(meant));
        }
        self.api.set_base(
            match self.api.sets[OWN_SET].as_ref().and_then(|set| set.replicas_annotation.as_deref()) {
                None => MAIN_RING,
                Some("0") => OWN_RING_LAST,
                Some(_) => OWN_RING,
            },
        );
    }

    /// As the alert asks, once such a pod is sound again.
    pub fn release_slow_pods(&mut self) {
        for key in self.pods_that(|pod| pod.sickness_at(self.now).is_none()).iter() {
            if self.membership_of(key).is_some_and(|cells| cells.reason == Reason::TooSlow) {
                self.receivers.get_mut(&key).unwrap().is_released = true;
                self.api.changed(CacheKind::Pods);
            }
        }
    }
}
