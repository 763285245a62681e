//! One ring's pass. Rings share nothing, so a stuck one delays no other.

use super::{
    Pass, Reader, StatefulSet, Warning,
    draft::{Draft, Terms, Zoning},
    leaving::Restraint,
    memory::RingMemory,
    outcome::Outcome,
};
use crate::hashring::{Endpoint, Ring, RingId};

pub(super) struct RingPass<'a> {
    pub pass: &'a Pass<'a>,
    pub id: RingId,
    pub base: &'a Ring,
    pub published: Option<&'a Ring>,
    pub sets: &'a [&'a StatefulSet],
}

impl<'a> RingPass<'a> {
    pub fn new(pass: &'a Pass, base: &'a Ring, published: Option<&'a Ring>, id: RingId) -> Self {
        let sets = pass.sets_by_ring.get(base.name.as_str()).map_or(&[][..], Vec::as_slice);
        Self { pass, id, base, published, sets }
    }

    pub fn members(&self) -> &'a [Endpoint] {
        self.published.map_or(&[], |ring| &ring.endpoints)
    }

    pub fn candidates(&self) -> usize {
        self.sets.iter().map(|set| set.ordinals.len()).sum()
    }

    pub fn name(&self) -> String {
        self.base.name.clone()
    }

    pub fn reader(&self) -> Option<Reader> {
        self.sets.iter().filter_map(|set| set.reader).reduce(Reader::merge)
    }

    pub fn decide(&self, memory: &mut RingMemory) -> Outcome {
        if self.pass.snapshot.base.is_none() && self.members().is_empty() {
            // The placeholder has lost the ring's algorithm and sharding, so only the base can end it.
            return self.refuse(Warning::AwaitsBase { ring: self.name() });
        }
        if !self.sets.is_empty() {
            memory.reader = self.reader();
        }
        let routers = self.pass.policy.routers(memory.reader);
        let mut seats = self.roster(memory);
        let recovered = !self.pass.is_frozen() && self.observe(&mut seats, memory);

        let meant_size = seats.iter().filter(|seat| seat.is_meant()).count();
        if meant_size == 0 {
            return self.without_pods(&seats, routers);
        }
        // A ring that already runs smaller than the guess has shown that it can.
        let proven_size = if self.members().is_empty() { meant_size } else { self.members().len() };
        let floor = routers.floor(meant_size.min(proven_size));
        let terms = Terms { settings: self.base, routers, floor, zoning: Zoning::Current };

        let as_published =
            Terms { settings: self.published.unwrap_or(self.base), zoning: Zoning::AsPublished, ..terms };
        let published = Draft::new(&seats, as_published);
        let has_lost_quorum = !published.quorum_holds() && !self.members().is_empty();
        let lost_since = memory.quorum_lost_since.filter(|_| !recovered).unwrap_or(self.pass.now);
        memory.quorum_lost_since = has_lost_quorum.then_some(lost_since);
        let gives_way = memory.quorum_lost_since.map(|since| since + self.pass.policy.disruption_grace);
        let restraint = Restraint { budget: self.pass.policy.budget, gives_way, now: self.pass.now };

        let proposal = self.best_proposal(&seats, terms, restraint);
        if proposal.admission.timed_out {
            for seat in seats.iter().filter(|seat| seat.is_pending()) {
                if let Some(history) = memory.histories.as_mut().and_then(|all| all.get_mut(&seat.name)) {
                    history.waited_out = true;
                }
            }
        }
        self.conclude(&proposal, &published, gives_way)
    }
}
