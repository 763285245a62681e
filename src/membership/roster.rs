//! Lines up everyone a ring could list: each candidate, and each member that is none.

use std::collections::HashMap;

use super::{
    Cause, Condition, StatefulSet, Zones, history::Deadlines, memory::RingMemory, record::Mark,
    ring::RingPass, snapshot::pod_name,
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

    /// A candidate or an orphan: one that counts towards the size that the ring is meant to have.
    pub fn is_meant(&self) -> bool {
        !matches!(self.role, Role::Leaving(_))
    }

    pub fn wake_ups(&self) -> impl Iterator<Item = Time> {
        let orphaned_until = if let Role::Orphan { until } = self.role { Some(until) } else { None };
        self.deadlines.all().chain(orphaned_until)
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

    pub fn set_named(&self, name: &str) -> Option<&'a StatefulSet> {
        self.pass.snapshot.sets.get(name).filter(|set| set.ring.as_ref() == Some(&self.base.name))
    }

    fn seat(
        &self,
        address: String,
        origin: Option<(&'a str, u32)>,
        role: Role,
        published: Option<&'a Endpoint>,
    ) -> Seat<'a> {
        let snapshot = self.pass.snapshot;
        let name = origin.map_or_else(|| address.clone(), |(set, ordinal)| pod_name(set, ordinal));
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
}
