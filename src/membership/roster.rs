//! Lines up everyone a ring could list: each candidate, and each member that is none.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    Cause, Condition, Mode, Sight, StatefulSet, Zones,
    history::{Deadlines, History, Patience, Sighting},
    memory::RingMemory,
    record::Mark,
    ring::RingPass,
};
use crate::{hashring::Endpoint, time::Time};

pub(super) struct Seat<'a> {
    /// The pod's name, or the address if it is no pod's.
    pub name: String,
    pub address: String,
    /// Its StatefulSet's name and its ordinal.
    pub origin: Option<(&'a str, u32)>,
    pub role: Role,
    pub published: Option<&'a Endpoint>,
    pub condition: Condition,
    pub zone: String,
    /// The pod has yet to say which zone it is in.
    pub zone_is_guess: bool,
    pub mark: Mark,
    pub deadlines: Deadlines,
    pub waited_out: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Candidate,
    /// A candidate that the drain annotation keeps out.
    Drained,
    /// A member whose StatefulSet is gone, and may come back.
    Orphan {
        until: Time,
    },
    Leaving(Cause),
}

impl Seat<'_> {
    pub fn is_member(&self) -> bool {
        self.published.is_some()
    }

    /// A member that nothing but its pod's health would take out.
    pub fn is_staying(&self) -> bool {
        self.is_member() && matches!(self.role, Role::Candidate | Role::Orphan { .. })
    }

    /// A candidate that could join.
    pub fn is_pending(&self) -> bool {
        !self.is_member() && self.role == Role::Candidate
    }

    pub fn is_out(&self) -> bool {
        self.is_pending() && self.mark.out_of.is_some()
    }

    /// Why it would leave.
    pub fn cause_to_leave(&self) -> Cause {
        match self.role {
            Role::Candidate => Cause::Unavailable,
            Role::Drained => Cause::Drained,
            Role::Orphan { .. } => Cause::Orphaned,
            Role::Leaving(cause) => cause,
        }
    }
}

impl<'a> RingPass<'a> {
    /// Seats in the order of the file: by StatefulSet, then by ordinal.
    pub(super) fn roster(&self, memory: &mut RingMemory) -> Vec<Seat<'a>> {
        let addressing = &self.pass.policy.addressing;
        let mut members: HashMap<_, _> = self.members().iter().map(|e| (e.address.as_str(), e)).collect();
        let mut seats = Vec::with_capacity(self.candidates());
        for set in self.sets {
            for ordinal in set.ordinals.clone() {
                let address = addressing.address(set, ordinal);
                let published = members.remove(address.as_str());
                let role = if set.drain.covers(ordinal) { Role::Drained } else { Role::Candidate };
                seats.push(self.seat(address, Some((&set.name, ordinal)), role, published));
            }
        }

        let others: Vec<_> =
            self.members().iter().filter_map(|e| members.remove(e.address.as_str())).collect();
        let orphan_roles = self.orphan_roles(&others, memory);
        for endpoint in others {
            let origin = addressing.pod_at(&endpoint.address);
            let role = origin.and_then(|(set, ordinal)| match self.set_named(set) {
                Some(set) => (!set.ordinals.contains(&ordinal)).then_some(Role::Leaving(Cause::ScaleDown)),
                None => orphan_roles.get(set).copied(),
            });
            let role = role.unwrap_or(Role::Leaving(Cause::Superseded));
            seats.push(self.seat(endpoint.address.clone(), origin, role, Some(endpoint)));
        }
        seats.sort_by_key(|seat| (seat.origin.is_none(), seat.origin));
        seats
    }

    fn set_named(&self, name: &str) -> Option<&'a StatefulSet> {
        self.pass.snapshot.sets.get(name).filter(|set| set.ring.as_ref() == Some(&self.base.name))
    }

    /// The role of the members of each StatefulSet that is gone.
    fn orphan_roles(&self, others: &[&'a Endpoint], memory: &mut RingMemory) -> BTreeMap<&'a str, Role> {
        let (pass, now) = (self.pass, self.pass.now);
        let is_in_a_ring = |set: &str| {
            let ring = pass.snapshot.sets.get(set).and_then(|set| set.ring.as_deref());
            ring.is_some_and(|ring| pass.sets_by_ring.contains_key(ring))
        };
        let mut any_available = BTreeMap::<&str, bool>::new();
        for (set, ordinal) in others.iter().filter_map(|e| pass.policy.addressing.pod_at(&e.address)) {
            if !is_in_a_ring(set) {
                let is_down = pass.snapshot.condition(&format!("{set}-{ordinal}")).is_down();
                *any_available.entry(set).or_default() |= !is_down || pass.is_frozen();
            }
        }

        // After a restart any pod may be an orphan, unless the base simply lists the ring by hand.
        let addresses =
            |endpoints: &'a [Endpoint]| endpoints.iter().map(|e| &e.address).collect::<BTreeSet<_>>();
        let known = memory.sets.take().unwrap_or_else(|| {
            let by_hand =
                self.sets.is_empty() && addresses(self.members()) == addresses(&self.base.endpoints);
            any_available.keys().filter(|_| !by_hand).map(|&set| (set.into(), None)).collect()
        });
        let remembered = memory.sets.insert(self.sets.iter().map(|set| (set.name.clone(), None)).collect());
        let mut roles = BTreeMap::new();
        for (set, any_available) in any_available {
            let Some(gone_since) = known.get(set).map(|since| since.unwrap_or(now)) else { continue };
            remembered.insert(set.into(), Some(gone_since));
            let until = gone_since + pass.policy.disruption_grace;
            let stays = any_available && (now < until || pass.snapshot.sight == Sight::Stale);
            roles.insert(set, if stays { Role::Orphan { until } } else { Role::Leaving(Cause::Orphaned) });
        }
        roles
    }

    fn seat(
        &self,
        address: String,
        origin: Option<(&'a str, u32)>,
        role: Role,
        published: Option<&'a Endpoint>,
    ) -> Seat<'a> {
        let snapshot = self.pass.snapshot;
        let name = origin.map_or_else(|| address.clone(), |(set, ordinal)| format!("{set}-{ordinal}"));
        let condition = origin.map_or(Condition::Unknown, |_| snapshot.condition(&name));
        let mark = snapshot.published.record.mark(&name);

        let last_zone =
            published.map(|e| e.az.as_str()).or(mark.out_of.as_deref()).filter(|az| !az.is_empty());
        let set = origin.and_then(|(set, _)| self.set_named(set));
        let zone = match (self.pass.policy.zones, set) {
            (Zones::Off, _) => Some(""),
            (_, None) => Some(last_zone.unwrap_or_default()),
            (Zones::BySet, Some(set)) => Some(set.name.as_str()),
            // A new pod may be told its zone some time after it is created, but before it is Ready.
            (Zones::ByPod, Some(set)) => (snapshot.pod(&name).and_then(|pod| pod.zone.as_deref()))
                .or((condition == Condition::Available).then_some(set.name.as_str()))
                .or(last_zone)
                .or(set.template_zone.as_deref()),
        };
        Seat {
            zone_is_guess: zone.is_none(),
            zone: zone.or(set.map(|set| set.name.as_str())).unwrap_or_default().into(),
            deadlines: Deadlines::default(),
            waited_out: false,
            name,
            address,
            origin,
            role,
            published,
            condition,
            mark,
        }
    }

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
