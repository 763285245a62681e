//! What a person or a pipeline does, without waiting for the last thing to end.

use super::{
    Simulation,
    api_server::{MAIN_RING, PodTemplate, SetManifest},
    checks::Blame,
    faults::Fault,
    kubernetes::NodeDrain,
    pods::{PodKey, PodSet},
};
use crate::{k8s::CacheKind, rules::membership::Reason};

const OWN_RING: &str = r#"[{"hashring":"own","tenants":["big"]},{"hashring":"main"}]"#;
const WITHOUT_BIG: &str = r#"[{"hashring":"main","tenants":["steady","rare"]}]"#;
const OWN_RING_LAST: &str = r#"[{"hashring":"main"},{"hashring":"own","tenants":["big"]}]"#;
/// The StatefulSet of the ring "own".
const OWN_SET: usize = 3;

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Roll(PodTemplate),
    Pause(bool),
    /// By the annotation, or else by `spec.replicas`.
    Scale(u32),
    DrainNode(u32),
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
            Operation::Roll(template) => self.edit_main_ring(|set| set.template = template),
            Operation::Pause(is_paused) => self.edit_main_ring(|set| set.is_paused = is_paused),
            Operation::Scale(replicas) if self.setup.scales_by_annotation => {
                self.api.edit_set(0, |set| set.replicas_annotation = Some(replicas.to_string()));
            }
            Operation::Scale(replicas) => self.scale_by_hand(replicas),
            Operation::DrainNode(node) => {
                let node_of = |key: &PodKey| {
                    if self.setup.has_zones && key.set != OWN_SET { key.set as u32 } else { key.ordinal % 3 }
                };
                let pods = self.receivers.iter().filter(|(key, _)| node_of(key) == node);
                self.node_drains.push(NodeDrain {
                    on_node: pods.clone().map(|(&key, _)| key).collect(),
                    pods: pods.map(|(&key, pod)| (key, pod.uid)).collect(),
                    next_try: self.now,
                });
            }
            Operation::DrainOrdinal(ordinal) => {
                self.edit_main_ring(|set| {
                    set.drain_annotation = ordinal.map(|ordinal| ordinal.to_string()).unwrap_or_default()
                });
            }
            Operation::GiveTenantItsOwnRing if !has_own_ring => {
                self.api.sets[OWN_SET] = Some(SetManifest::new("own", 3, Some("3".into())));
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
            Operation::DropTenant => {
                self.has_dropped_a_tenant = true;
                self.api.set_base(WITHOUT_BIG);
            }
            Operation::MistypeReplicas(text) | Operation::SetRange(text) => {
                self.api.edit_set(0, |set| set.replicas_annotation = Some(text.into()))
            }
            Operation::BreakBase => self.api.set_base("[{"),
            Operation::Mend => self.mend(),
        }
        self
    }

    fn scale_by_hand(&mut self, replicas: u32) {
        self.edit_main_ring(|set| set.replicas = replicas);
        let surplus: PodSet =
            self.receivers.keys().copied().filter(|&key| self.is_past_the_guard(key)).collect();
        for key in surplus.iter() {
            self.begin_outage(key, Blame::Fault);
        }
    }

    /// Whether it has been scaled away by hand, where the annotation would have been safe.
    pub(super) fn is_past_the_guard(&self, key: PodKey) -> bool {
        let is_surplus = self.api.sets[key.set].as_ref().is_none_or(|set| key.ordinal >= set.replicas);
        is_surplus && key.set != OWN_SET && self.setup.has_guard && !self.setup.scales_by_annotation
    }

    fn edit_main_ring(&mut self, edit: impl Fn(&mut SetManifest)) {
        for set in self.setup.sets() {
            self.api.edit_set(set, &edit);
        }
    }

    fn mend(&mut self) {
        self.edit_main_ring(|set| {
            set.ring = "main";
            set.is_paused = false;
            set.drain_annotation.clear();
            if !matches!(set.template, PodTemplate::Good(_)) {
                set.template = PodTemplate::Good(0);
            }
        });
        let usual = self.setup.replicas.to_string();
        let sizes = self.sizes();
        self.api.edit_set(0, |set| {
            if let Some(text) = set
                .replicas_annotation
                .as_mut()
                .filter(|text| !text.parse().is_ok_and(|size| sizes.contains(&size)))
            {
                *text = usual;
            }
        });
        self.api.set_base(
            match self.api.sets[OWN_SET].as_ref().and_then(|set| set.replicas_annotation.as_deref()) {
                None => MAIN_RING,
                Some("0") => OWN_RING_LAST,
                Some(_) => OWN_RING,
            },
        );
    }

    /// As the alert asks, once such a pod is sound again.
    pub(super) fn release_slow_pods(&mut self) {
        let pods = self.controller.status.rings.iter().flat_map(|ring| &ring.pods);
        for key in pods.filter(|pod| pod.reason == Reason::TooSlow).map(|pod| PodKey::parse(&pod.name)) {
            if let Some(pod) = self.receivers.get_mut(&key).filter(|pod| pod.sickness_at(self.now).is_none())
            {
                pod.is_released = true;
                self.api.changed(CacheKind::Pods);
            }
        }
    }

    /// Those that a StatefulSet of "main" can rightly have.
    fn sizes(&self) -> std::ops::RangeInclusive<u32> {
        if self.setup.has_zones { 1..=4 } else { 3..=7 }
    }

    pub(super) fn random_operation(&mut self) -> Operation {
        let set = self.rng.usize(self.setup.sets());
        let sizes = self.sizes();
        match self.rng.u8(..33) {
            0..=5 => Operation::Roll(PodTemplate::Good(self.rng.u32(..3))),
            6 => Operation::Roll(PodTemplate::NeverReady),
            7 => Operation::Pause(self.rng.bool()),
            8..=14 => Operation::Scale(self.rng.u32(sizes)),
            15..=20 => Operation::DrainNode(self.rng.u32(..3)),
            21 => Operation::DrainOrdinal(Some(self.rng.u32(..3))),
            22 => Operation::DrainOrdinal(None),
            23 => Operation::GiveTenantItsOwnRing,
            24 => Operation::RetireOwnRing,
            25 => Operation::RecreateSet(set, self.rng.u64(1..200)),
            26 => Operation::MistypeLabel(set),
            27 if self.setup.scales_by_annotation => {
                Operation::MistypeReplicas(["tree", "0", "40000"][self.rng.usize(..3)])
            }
            28 => Operation::BreakBase,
            29 => Operation::Roll(PodTemplate::Deaf),
            _ => Operation::Mend,
        }
    }
}
