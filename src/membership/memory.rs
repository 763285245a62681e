//! What this process has seen. A restart loses it, and rebuilds it from the pods.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Reader, history::History};
use crate::{hashring::RingId, time::Time};

#[derive(Debug, Default)]
pub struct Memory {
    rings: BTreeMap<RingId, RingMemory>,
    /// The time of the last pass, if it was frozen.
    frozen_at: Option<Time>,
}

#[derive(Debug, Default)]
pub(super) struct RingMemory {
    /// By pod name; `None` until the pods have been seen.
    pub histories: Option<HashMap<String, History>>,
    /// The StatefulSets that have members here, and since when each is gone; `None` before the first pass.
    pub sets: Option<BTreeMap<String, Option<Time>>>,
    /// Kept while the StatefulSets are gone, since their orphans still read the file.
    pub reader: Option<Reader>,
    /// Since when quorum has been lost with no member recovering.
    pub quorum_lost_since: Option<Time>,
}

impl Memory {
    pub(super) fn begin_pass(&mut self, rings: &BTreeSet<RingId>, is_frozen: bool, now: Time) {
        self.rings.retain(|id, _| rings.contains(id));
        let Some(frozen_at) = std::mem::replace(&mut self.frozen_at, is_frozen.then_some(now)) else {
            return;
        };
        let frozen = now.since(frozen_at);
        for ring in self.rings.values_mut() {
            ring.histories.iter_mut().flat_map(HashMap::values_mut).for_each(|history| history.skip(frozen));
            ring.quorum_lost_since = ring.quorum_lost_since.map(|since| since + frozen);
        }
    }

    pub(super) fn ring(&mut self, id: &RingId) -> &mut RingMemory {
        self.rings.entry(id.clone()).or_default()
    }
}
