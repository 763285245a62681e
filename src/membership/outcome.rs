//! The three ways in which a ring's pass ends: with a proposal, without any pods, or refused.

use super::{
    Cause, Record, RingChange, RingReport, Warning,
    draft::{Draft, Terms},
    proposal::Proposal,
    ring::RingPass,
    roster::{Role, Seat},
};
use crate::{
    hashring::{Algorithm, Defect, Endpoint, Ring, Routers},
    time::Time,
};

pub(super) struct Outcome {
    pub ring: Ring,
    pub record: Record,
    pub change: Option<RingChange>,
    pub report: RingReport,
    pub warnings: Vec<Warning>,
    pub wake: Option<Time>,
}

impl RingPass<'_> {
    pub fn conclude(&self, proposal: &Proposal, published: &Draft, gives_way: Option<Time>) -> Outcome {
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
        let deadlines = draft.seats.iter().flat_map(Seat::wake_ups);
        let gives_way = gives_way.filter(|_| !self.pass.is_frozen());
        let wake = deadlines
            .chain(admission.wait.map(|(_, until)| until))
            .chain(gives_way)
            .filter(|&at| at > now)
            .min();

        let report = self.report_seats(proposal, published, gives_way);
        let outcome = self.outcome(ring, draft.seats, report, warnings);
        Outcome { record: self.record(draft, outcome.change.as_ref()), wake, ..outcome }
    }

    /// Publishes `ring`, with no record and no wake-up.
    fn outcome(&self, ring: Ring, seats: &[Seat], report: RingReport, warnings: Vec<Warning>) -> Outcome {
        let blocked = warnings.iter().find(|warning| warning.blocks()).map(Warning::to_string);
        Outcome {
            change: RingChange::between(self.published, &ring, seats, &self.pass.policy.addressing),
            report: RingReport { blocked, ..report },
            record: Record::default(),
            wake: None,
            ring,
            warnings,
        }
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
        for index in draft.find(Seat::is_meant) {
            let seat = &draft.seats[index];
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
    pub fn without_pods(&self, seats: &[Seat], routers: Routers) -> Outcome {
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
        self.outcome(ring, seats, self.report(routers, by_hand.len()), warnings)
    }

    /// Leaves the ring as it is, without a look at its pods.
    pub fn refuse(&self, why: Warning) -> Outcome {
        let routers = self.pass.policy.routers(self.reader());
        let ring = self.last_resort(routers);
        let mut record = Record::default();
        self.sets.iter().for_each(|set| record.extend(self.pass.snapshot.published.record.of_set(&set.name)));
        Outcome { record, ..self.outcome(ring, &[], self.report(routers, self.candidates()), vec![why]) }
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
