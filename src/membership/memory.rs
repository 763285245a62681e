//! What this process has seen. A restart loses it, and rebuilds it from the pods.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    Condition, Mode, Reader, Sight,
    history::{History, Patience, Sighting},
    ring::RingPass,
    roster::{Role, Seat},
};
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

impl RingPass<'_> {
    /// Brings the candidates' histories up to date and gives each its deadlines.
    /// Returns whether a member has recovered.
    pub(super) fn observe(&self, seats: &mut [Seat], memory: &mut RingMemory) -> bool {
        let (policy, snapshot) = (self.pass.policy, self.pass.snapshot);
        let is_first = memory.histories.is_none();
        let mut earlier = memory.histories.take().unwrap_or_default();
        let histories = memory.histories.insert(HashMap::with_capacity(seats.len()));
        let mut recovered = false;
        for seat in seats.iter_mut().filter(|seat| matches!(seat.role, Role::Candidate | Role::Drained)) {
            let Some(set) = seat.origin.and_then(|(set, _)| self.set_named(set)) else { continue };
            let patience = Patience {
                mode: policy.mode,
                settle: policy.scale_timeout.max(set.min_ready),
                removal_delay: policy.removal_delay(memory.reader),
                grace: policy.disruption_grace,
            };
            let qualifies = match (policy.mode, snapshot.sight) {
                (Mode::Static, Sight::PodsDenied) => set.reports_all_ready(),
                (Mode::Static, _) => matches!(seat.condition, Condition::Available | Condition::Unready),
                _ => seat.condition == Condition::Available,
            };
            let (name, mut history) =
                earlier.remove_entry(&seat.name).unwrap_or_else(|| (seat.name.clone(), History::default()));
            recovered |= history.is_down() && seat.condition == Condition::Available;

            let (pod, condition, is_member) = (snapshot.pod(&name), seat.condition, seat.is_member());
            history.observe(
                &Sighting { pod, condition, qualifies, is_member, is_first },
                &patience,
                self.pass.now,
            );
            seat.deadlines = history.deadlines(&seat.mark, &patience);
            seat.waited_out = history.waited_out;
            histories.insert(name, history);
        }
        recovered
    }
}
