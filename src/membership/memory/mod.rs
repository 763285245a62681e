//! What this process has seen. A restart loses it, and rebuilds it from the pods.

mod clock;
mod history;
mod ring;

use std::collections::BTreeMap;

pub use clock::{Clock, Tick};
pub use history::{Batch, Deadlines};
pub use ring::RingMemory;

use super::input::{Freshness, Input, RingInput};
use crate::{
    hashring::{Readers, RingId},
    time::Time,
};

#[derive(Debug, Default)]
pub struct Memory {
    clock: Clock,
    readers: Readers,
    rings: BTreeMap<RingId, RingMemory>,
}

impl Memory {
    /// The only step that changes memory.
    pub(super) fn observe(&mut self, input: &Input, now: Time) {
        let since = if let Freshness::Stale { since } = input.snapshot.freshness { since } else { now };
        self.clock.advance(now, input.is_frozen().then_some(since));

        let sets = input.snapshot.sets;
        // Without their StatefulSets, the orphans still read the file.
        if !sets.is_empty() || self.rings.is_empty() {
            self.readers = Readers::new(input.policy.routers, sets.values().filter_map(|set| set.reader));
        }

        let mut earlier = std::mem::take(&mut self.rings);
        for ring in &input.rings {
            let mut memory = earlier.remove(&ring.id).unwrap_or_default();
            memory.observe(ring, &self.readers, &self.clock);
            self.rings.insert(ring.id.clone(), memory);
        }
    }

    pub(super) fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn readers(&self) -> &Readers {
        &self.readers
    }

    /// `ring` is one of those that were observed last.
    pub(super) fn ring(&self, ring: &RingInput) -> &RingMemory {
        &self.rings[&ring.id]
    }
}
