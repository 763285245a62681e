//! What this process has seen. A restart loses it, and rebuilds it from the pods.

mod clock;
mod history;
mod ring;

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

pub use clock::{Clock, Tick};
pub use history::{Batch, Deadlines};
pub use ring::{Orphans, RingMemory};

use crate::{
    model::{ClusterInput, Freshness, ReaderGroup, RingInput},
    thanos::{Readers, RingId},
    time::Time,
};

#[derive(Debug, Default)]
pub struct MembershipMemory {
    pub(super) clock: Clock,
    pub(super) reader_groups: Vec<ReaderGroup>,
    readers_gone_since: Option<Tick>,
    pub(super) readers: Readers,
    /// A fingerprint of the base's rings, and since when they have been like that.
    routing: Option<(u64, Tick)>,
    rings: BTreeMap<RingId, RingMemory>,
}

impl MembershipMemory {
    /// The only step that changes memory.
    pub(super) fn observe(&mut self, input: &ClusterInput, now: Time) {
        let since = if let Freshness::Stale { since } = input.snapshot.freshness { since } else { now };
        self.clock.advance(now, input.is_frozen().then_some(since));

        self.observe_readers(input);
        self.observe_routing(input);

        let mut earlier = std::mem::take(&mut self.rings);
        for ring in input.rings.iter().chain(&input.unedited_rings) {
            if !self.rings.contains_key(&ring.id) {
                let mut memory = earlier.remove(&ring.id).unwrap_or_default();
                memory.observe(ring, &self.readers_for(ring), &self.clock);
                self.rings.insert(ring.id.clone(), memory);
            }
        }
    }

    fn observe_readers(&mut self, input: &ClusterInput) {
        let now = self.clock.now();
        self.readers_gone_since = input.readers.is_empty().then(|| self.readers_gone_since.unwrap_or(now));
        // Routers that are all being replaced will be back with the same flags.
        if self.readers_gone_since.is_some_and(|since| now < since + input.policy.disruption_grace) {
            self.reader_groups.iter_mut().for_each(|group| (group.pods, group.ready) = (0, 0));
        } else {
            self.reader_groups.clone_from(&input.readers);
        }
        self.readers = Readers::new(input.policy.routers, self.reader_groups.iter().map(|group| group.flags));
    }

    fn observe_routing(&mut self, input: &ClusterInput) {
        let mut hasher = DefaultHasher::new();
        for ring in &input.rings {
            (&ring.base.name, &ring.base.tenants, &ring.base.tenant_matcher_type, ring.replicas() > 0)
                .hash(&mut hasher);
        }
        let fingerprint = hasher.finish();
        self.routing =
            self.routing.filter(|&(known, _)| known == fingerprint).or(Some((fingerprint, self.clock.now())));
    }

    /// When the base's rings, their tenants, or which of them have candidates last changed.
    pub(super) fn edited_at(&self) -> Tick {
        self.routing.map_or(self.clock.now(), |(_, since)| since)
    }

    /// Since when the readers in force are only remembered.
    pub(super) fn readers_gone_since(&self) -> Option<Tick> {
        self.readers_gone_since.filter(|_| !self.reader_groups.is_empty())
    }

    /// A reader may hold a change, but never breaks a ring that serves: other routers are using that.
    pub(super) fn readers_for(&self, ring: &RingInput) -> Readers {
        let Some(published) = ring.published.filter(|_| ring.is_serving()) else {
            return self.readers.clone();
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
