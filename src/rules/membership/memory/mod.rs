//! What this process has seen. A restart loses it, and rebuilds it from the pods.

mod candidate;
mod ring;

use std::collections::BTreeMap;

pub use candidate::{Batch, Deadlines};
pub use ring::{Orphans, RingMemory};

use crate::{
    model::{ClusterInput, RingInput, RouterGroup},
    rules::{
        clock::{PausableClock, Tick},
        history::PodHistories,
        limits::GuardLimits,
    },
    thanos::{RingId, Routers},
};

#[derive(Debug, Default)]
pub struct MembershipMemory {
    pub(super) router_groups: Vec<RouterGroup>,
    routers_gone_since: Option<Tick>,
    /// The flags of all routers, together with ours.
    pub(super) routers: Routers,
    rings: BTreeMap<RingId, RingMemory>,
}

impl MembershipMemory {
    /// The only step that changes memory.
    pub fn observe(&mut self, cluster: &ClusterInput, histories: &PodHistories) {
        self.observe_routers(cluster, &histories.clock);

        let mut earlier = std::mem::take(&mut self.rings);
        for ring in cluster.rings.iter().chain(&cluster.unedited_rings) {
            if !self.rings.contains_key(&ring.id) {
                let mut memory = earlier.remove(&ring.id).unwrap_or_default();
                memory.observe(ring, &self.routers_for(ring), histories);
                self.rings.insert(ring.id.clone(), memory);
            }
        }
    }

    fn observe_routers(&mut self, cluster: &ClusterInput, clock: &PausableClock) {
        if !cluster.routers.is_empty() {
            self.routers_gone_since = None;
            self.router_groups.clone_from(&cluster.routers);
        } else if !self.router_groups.is_empty() {
            // Routers that are all being replaced will be back with the same flags.
            let since = *self.routers_gone_since.get_or_insert(clock.now());
            if clock.has_reached(since + cluster.policy.disruption_grace) {
                self.router_groups.clear();
            }
            for group in &mut self.router_groups {
                group.pods = 0;
                group.ready = 0;
            }
        }
        self.routers =
            Routers::new(cluster.policy.routers, self.router_groups.iter().map(|group| group.flags));
    }

    /// A router may hold a change, but never breaks a ring that serves: other routers are using that.
    pub(super) fn routers_for(&self, ring: &RingInput) -> Routers {
        let published = match ring.published {
            Some(published) if ring.is_serving() => published,
            _ => return self.routers.clone(),
        };
        let routers = self.routers.overlooking_size_of(published);
        // A first install may have published zones before its hashmod routers appeared.
        let none_can_start = !self.router_groups.is_empty()
            && self.routers_gone_since.is_none()
            && self.routers.all_use_hashmod()
            && self.router_groups.iter().all(|group| group.ready == 0);
        if none_can_start { routers } else { routers.overlooking_zones_of(published) }
    }

    /// `ring` is one of those that were observed last.
    pub(super) fn ring(&self, ring: &RingInput) -> &RingMemory {
        &self.rings[&ring.id]
    }
}

/// What the rules of membership go by in one pass, besides the rings themselves.
#[derive(Clone, Copy)]
pub struct MembershipContext<'a> {
    pub memory: &'a MembershipMemory,
    pub histories: &'a PodHistories,
    pub clock: &'a PausableClock,
    /// `None` without the guard.
    pub guard: Option<&'a GuardLimits>,
}
