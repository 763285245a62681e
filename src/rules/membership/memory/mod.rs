//! What this process has seen. A restart loses it, and rebuilds it from the pods.

mod candidate;
mod ring;

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

pub use candidate::{Batch, Deadlines};
pub use ring::{Orphans, RingMemory};

use crate::{
    model::{ClusterInput, ReaderGroup, RingInput},
    rules::{
        clock::{PausableClock, Tick},
        history::PodHistories,
        limits::GuardLimits,
    },
    thanos::{Readers, RingId},
};

#[derive(Debug, Default)]
pub struct MembershipMemory {
    pub(super) reader_groups: Vec<ReaderGroup>,
    readers_gone_since: Option<Tick>,
    pub(super) readers: Readers,
    /// A fingerprint of the base's rings, and since when they have been like that.
    routing: Option<(u64, Tick)>,
    rings: BTreeMap<RingId, RingMemory>,
}

impl MembershipMemory {
    /// The only step that changes memory.
    pub fn observe(&mut self, cluster: &ClusterInput, histories: &PodHistories) {
        self.observe_readers(cluster, &histories.clock);
        self.observe_routing(cluster, histories.clock.now());

        let mut earlier = std::mem::take(&mut self.rings);
        for ring in cluster.rings.iter().chain(&cluster.unedited_rings) {
            if !self.rings.contains_key(&ring.id) {
                let mut memory = earlier.remove(&ring.id).unwrap_or_default();
                memory.observe(ring, &self.readers_for(ring), histories);
                self.rings.insert(ring.id.clone(), memory);
            }
        }
    }

    /// The flags of all readers, together with ours.
    pub fn readers(&self) -> &Readers {
        &self.readers
    }

    fn observe_readers(&mut self, cluster: &ClusterInput, clock: &PausableClock) {
        if !cluster.readers.is_empty() {
            self.readers_gone_since = None;
            self.reader_groups.clone_from(&cluster.readers);
        } else if !self.reader_groups.is_empty() {
            // Routers that are all being replaced will be back with the same flags.
            let since = *self.readers_gone_since.get_or_insert(clock.now());
            if clock.has_reached(since + cluster.policy.disruption_grace) {
                self.reader_groups.clear();
            }
            for group in &mut self.reader_groups {
                group.pods = 0;
                group.ready = 0;
            }
        }
        self.readers =
            Readers::new(cluster.policy.routers, self.reader_groups.iter().map(|group| group.flags));
    }

    fn observe_routing(&mut self, cluster: &ClusterInput, now: Tick) {
        let mut hasher = DefaultHasher::new();
        for ring in &cluster.rings {
            (ring.name, &ring.base.tenants, &ring.base.tenant_matcher_type, ring.replicas() > 0)
                .hash(&mut hasher);
        }
        let fingerprint = hasher.finish();
        if self.routing.is_none_or(|(known, _)| known != fingerprint) {
            self.routing = Some((fingerprint, now));
        }
    }

    /// When the base's rings, their tenants, or which of them have candidates last changed.
    pub(super) fn edited_at(&self) -> Option<Tick> {
        self.routing.map(|(_, since)| since)
    }

    /// A reader may hold a change, but never breaks a ring that serves: other routers are using that.
    pub(super) fn readers_for(&self, ring: &RingInput) -> Readers {
        let published = match ring.published {
            Some(published) if ring.is_serving() => published,
            _ => return self.readers.clone(),
        };
        let readers = self.readers.overlooking_size_of(published);
        // A first install may have published zones before its hashmod routers appeared.
        let none_can_start = !self.reader_groups.is_empty()
            && self.readers_gone_since.is_none()
            && self.readers.all_use_hashmod()
            && self.reader_groups.iter().all(|group| group.ready == 0);
        if none_can_start { readers } else { readers.overlooking_zones_of(published) }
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
