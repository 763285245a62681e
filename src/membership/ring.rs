//! One ring's pass. Rings share nothing, so a stuck one delays no other.

use super::{
    Cause, Pass, Reader, Record, RingChange, RingReport, StatefulSet, Warning,
    draft::{Draft, SeatIndex, Terms, Zoning},
    joining::{self, Admission},
    leaving::{self, Restraint},
    memory::RingMemory,
    roster::{Role, Seat},
};
use crate::{
    hashring::{Algorithm, Defect, Endpoint, Ring, RingId, Routers},
    time::Time,
};

pub(super) struct RingPass<'a> {
    pub pass: &'a Pass<'a>,
    pub id: RingId,
    pub base: &'a Ring,
    pub published: Option<&'a Ring>,
    pub sets: &'a [&'a StatefulSet],
}

pub(super) struct Outcome {
    pub ring: Ring,
    pub record: Record,
    pub change: Option<RingChange>,
    pub report: RingReport,
    pub warnings: Vec<Warning>,
    pub wake: Option<Time>,
}

/// What the rules make of a ring under one set of terms.
pub(super) struct Proposal<'a> {
    pub draft: Draft<'a>,
    pub admission: Admission,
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

    fn name(&self) -> String {
        self.base.name.clone()
    }

    fn reader(&self) -> Option<Reader> {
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

        let meant_size = seats.iter().filter(|seat| !matches!(seat.role, Role::Leaving(_))).count();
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
        if published.quorum_holds() || recovered || self.members().is_empty() {
            memory.quorum_lost_since = None;
        }
        if !published.quorum_holds() && !self.members().is_empty() {
            memory.quorum_lost_since.get_or_insert(self.pass.now);
        }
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

    /// New zones or new settings may not suit the members. Those then wait, while membership goes on.
    fn best_proposal<'s>(
        &self,
        seats: &'s [Seat<'s>],
        wanted: Terms<'s>,
        restraint: Restraint,
    ) -> Proposal<'s>
    where
        'a: 's,
    {
        let first = self.propose(seats, wanted, restraint);
        let (Err(defect), Some(published)) = (first.draft.check(), self.published) else { return first };
        if published.endpoints.is_empty() {
            return first;
        }
        let fallback = [
            (self.base, Zoning::AsPublished),
            (published, Zoning::Current),
            (published, Zoning::AsPublished),
        ]
        .into_iter()
        .map(|(settings, zoning)| self.propose(seats, Terms { settings, zoning, ..wanted }, restraint))
        .find(|proposal| proposal.draft.check().is_ok());
        fallback.map_or(first, |mut fallback| {
            fallback.draft.obstacle = Some(defect);
            fallback
        })
    }

    fn propose<'s>(&self, seats: &'s [Seat<'s>], terms: Terms<'s>, restraint: Restraint) -> Proposal<'s> {
        let start = Draft::new(seats, terms);
        let with = |joiners: &[SeatIndex]| {
            let mut draft = start.clone();
            draft.add(joiners);
            leaving::remove_unwanted(&mut draft);
            leaving::remove_unavailable(&mut draft, restraint);
            draft
        };
        let admission = joining::admit(&start, self.pass);
        let mut draft = with(&admission.joiners);

        if let (Err(defect), false) = (draft.check(), admission.joiners.is_empty()) {
            // It is usually a new zone that is still too small, so let the others grow.
            let mut to_old_zones = admission.joiners.clone();
            to_old_zones.retain(|&index| start.sizes().of(start.zone(index)) > 0);
            draft =
                Some(with(&to_old_zones)).filter(|draft| draft.check().is_ok()).unwrap_or_else(|| with(&[]));
            draft.hold_as_unusable(&admission.joiners, defect);
        }
        let is_superseded = |seat: &Seat| seat.role == Role::Leaving(Cause::Superseded);
        if !seats.iter().any(Seat::is_staying)
            && draft.find(is_superseded).iter().any(|&index| draft.lists(index))
        {
            // The old addresses may be the same pods by another name, so swap all at once or not at all.
            draft = with(&[]);
        }
        if !draft.quorum_holds() && !self.members().is_empty() {
            let rescued = with(&joining::rescuers(&start, self.pass.now));
            if rescued.quorum_holds() && rescued.check().is_ok() {
                draft = rescued;
            }
        }
        Proposal { draft, admission }
    }

    fn conclude(&self, proposal: &Proposal, published: &Draft, gives_way: Option<Time>) -> Outcome {
        let Proposal { draft, admission } = proposal;
        let Terms { settings, routers, .. } = draft.terms;
        let mut warnings = Vec::new();
        if routers.replication_factor.is_none() {
            warnings.push(Warning::UnknownReplicationFactor { ring: self.name() });
        }
        if self.drops_zones(routers, draft.seats.iter().map(|seat| seat.zone.as_str())) {
            warnings.push(Warning::ZonesDropped { ring: self.name() });
        }
        let (ring, obstacle) = match draft.check() {
            Ok(()) => (settings.with_endpoints(self.endpoints(draft)), draft.obstacle.clone()),
            Err(defect) => (self.last_resort(routers), draft.obstacle.clone().or(Some(defect))),
        };
        warnings.extend(obstacle.map(|defect| self.unusable(&ring, defect)));

        let now = self.pass.now;
        let deadlines = draft.seats.iter().flat_map(|seat| {
            seat.deadlines.all().chain(if let Role::Orphan { until } = seat.role {
                Some(until)
            } else {
                None
            })
        });
        let gives_way = gives_way.filter(|_| !self.pass.is_frozen());
        let wake = deadlines
            .chain(admission.wait.map(|(_, until)| until))
            .chain(gives_way)
            .filter(|&at| at > now)
            .min();

        let change = RingChange::between(self.published, &ring, draft.seats, &self.pass.policy.addressing);
        Outcome {
            record: self.record(draft, change.as_ref()),
            report: self.report_seats(proposal, published, gives_way),
            change,
            ring,
            warnings,
            wake,
        }
        .noting_blocks()
    }

    fn endpoints(&self, draft: &Draft) -> Vec<Endpoint> {
        let addressing = &self.pass.policy.addressing;
        let listed = draft.seats.iter().enumerate().filter(|(index, _)| draft.lists(*index));
        listed
            .map(|(index, seat)| match (seat.role, seat.published) {
                (Role::Leaving(Cause::Superseded), Some(by_hand)) => {
                    addressing.reformat(by_hand, draft.zone(index))
                }
                _ => addressing.endpoint(&seat.address, draft.zone(index)),
            })
            .collect()
    }

    /// The record as it stands once `change` is published.
    fn record(&self, draft: &Draft, change: Option<&RingChange>) -> Record {
        let moves = change.map(|change| &change.pods);
        let mut record = Record::default();
        for (index, seat) in
            draft.seats.iter().enumerate().filter(|(_, seat)| !matches!(seat.role, Role::Leaving(_)))
        {
            let mut mark = seat.mark.clone();
            if seat.deadlines.cleared.is_some_and(|cleared| cleared <= self.pass.now) {
                mark.departures = 0;
            }
            match moves.and_then(|moves| moves.get(&seat.name)) {
                Some(Cause::Unavailable) => {
                    mark.departures = mark.departures.saturating_add(1);
                    mark.out_of = Some(draft.zone(index).into());
                }
                None if seat.is_pending() => {}
                _ => mark.out_of = None,
            }
            record.set(&seat.name, mark);
        }
        record
    }

    /// A ring with no candidates and no orphans: the base's own endpoints, or the placeholder.
    fn without_pods(&self, seats: &[Seat], routers: Routers) -> Outcome {
        // A stand-in for the base lists former members, which were never written by hand.
        let had_pods = seats.iter().any(|seat| seat.role == Role::Leaving(Cause::Orphaned));
        let is_by_hand = self.sets.is_empty() && (self.pass.snapshot.base.is_some() || !had_pods);
        let by_hand = if is_by_hand { self.base.endpoints.as_slice() } else { &[] };

        let mut warnings = Vec::new();
        if self.sets.is_empty() {
            warnings.push(Warning::NoStatefulSet { ring: self.name(), own_endpoints: by_hand.len() });
        }
        let drops_zones = self.drops_zones(routers, by_hand.iter().map(|endpoint| endpoint.az.as_str()));
        if drops_zones {
            warnings.push(Warning::ZonesDropped { ring: self.name() });
        }
        let reformat =
            |e: &Endpoint| self.pass.policy.addressing.reformat(e, if drops_zones { "" } else { &e.az });
        let mut ring = self.base.with_endpoints(by_hand.iter().map(reformat).collect());
        if by_hand.is_empty() {
            ring = ring.placeholder();
        } else if let Err(defect) = routers.check(&ring, &ring.zone_sizes(), routers.floor(by_hand.len())) {
            ring = self.last_resort(routers);
            warnings.push(self.unusable(&ring, defect));
        }
        Outcome {
            record: Record::default(),
            change: RingChange::between(self.published, &ring, seats, &self.pass.policy.addressing),
            report: self.report(routers, by_hand.len()),
            ring,
            warnings,
            wake: None,
        }
        .noting_blocks()
    }

    /// Leaves the ring as it is, without a look at its pods.
    pub fn refuse(&self, why: Warning) -> Outcome {
        let routers = self.pass.policy.routers(self.reader());
        let ring = self.last_resort(routers);
        let mut record = Record::default();
        self.sets.iter().for_each(|set| record.extend(self.pass.snapshot.published.record.of_set(&set.name)));
        Outcome {
            change: RingChange::between(self.published, &ring, &[], &self.pass.policy.addressing),
            report: self.report(routers, self.candidates()),
            warnings: vec![why],
            wake: None,
            record,
            ring,
        }
        .noting_blocks()
    }

    /// With nothing usable to offer, keep what is published, unless that takes no writes either.
    fn last_resort(&self, routers: Routers) -> Ring {
        let takes_writes = |ring: &&Ring| {
            !routers.check(ring, &ring.zone_sizes(), routers.copies()).is_err_and(|defect| defect.is_total())
        };
        self.published.filter(takes_writes).cloned().unwrap_or_else(|| self.base.placeholder())
    }

    fn unusable(&self, instead: &Ring, defect: Defect) -> Warning {
        if instead.endpoints.is_empty() {
            Warning::Placeholder { ring: self.name(), defect }
        } else {
            Warning::Held { ring: self.name(), defect }
        }
    }

    fn drops_zones<'z>(&self, routers: Routers, mut zones: impl Iterator<Item = &'z str>) -> bool {
        routers.algorithm_of(self.base) == Some(Algorithm::Hashmod) && zones.any(|zone| !zone.is_empty())
    }
}

impl Outcome {
    fn noting_blocks(mut self) -> Self {
        self.report.blocked = self.warnings.iter().find(|warning| warning.blocks()).map(Warning::to_string);
        self
    }
}
