//! A ring in the making: which seats it lists, and whether Thanos could live with that.

use std::collections::BTreeMap;

use super::{Reason, roster::Seat};
use crate::hashring::{Algorithm, Defect, Ring, Routers, ZoneSizes};

/// An index into the roster.
pub(super) type SeatIndex = usize;

/// What a draft is checked against.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub settings: &'a Ring,
    pub routers: Routers,
    pub floor: usize,
    pub zoning: Zoning,
}

/// Whether members move to the zone that their pod is in now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Zoning {
    Current,
    AsPublished,
}

#[derive(Clone)]
pub(super) struct Draft<'a> {
    pub seats: &'a [Seat<'a>],
    pub terms: Terms<'a>,
    /// Why a seat stays as it is published, against its own rule.
    pub held: BTreeMap<SeatIndex, Reason>,
    /// The first defect that made the draft refuse a step.
    pub obstacle: Option<Defect>,
    listed: Vec<bool>,
    sizes: ZoneSizes<'a>,
    down: ZoneSizes<'a>,
}

impl<'a> Draft<'a> {
    /// Starts from the published members.
    pub fn new(seats: &'a [Seat<'a>], terms: Terms<'a>) -> Self {
        let mut draft = Self {
            seats,
            terms,
            held: BTreeMap::new(),
            obstacle: None,
            listed: vec![false; seats.len()],
            sizes: ZoneSizes::default(),
            down: ZoneSizes::default(),
        };
        draft.add(&draft.find(Seat::is_member));
        draft
    }

    pub fn find(&self, test: impl Fn(&Seat<'a>) -> bool) -> Vec<SeatIndex> {
        (0..self.seats.len()).filter(|&index| test(&self.seats[index])).collect()
    }

    pub fn lists(&self, index: SeatIndex) -> bool {
        self.listed[index]
    }

    pub fn zone(&self, index: SeatIndex) -> &'a str {
        let seat = &self.seats[index];
        match seat.published {
            _ if self.terms.routers.algorithm_of(self.terms.settings) == Some(Algorithm::Hashmod) => "",
            Some(endpoint) if self.terms.zoning == Zoning::AsPublished => &endpoint.az,
            _ => &seat.zone,
        }
    }

    pub fn zones(&self, seats: &[SeatIndex]) -> ZoneSizes<'a> {
        seats.iter().map(|&index| self.zone(index)).collect()
    }

    pub fn sizes(&self) -> &ZoneSizes<'a> {
        &self.sizes
    }

    pub fn check(&self) -> Result<(), Defect> {
        self.terms.routers.check(self.terms.settings, &self.sizes, self.terms.floor)
    }

    pub fn quorum_holds(&self) -> bool {
        self.terms.routers.quorum_holds(&self.sizes, &self.down)
    }

    /// Lists seats that were not listed.
    pub fn add(&mut self, seats: &[SeatIndex]) {
        for &index in seats {
            self.listed[index] = true;
            self.sizes.add(self.zone(index));
            if self.seats[index].condition.is_down() {
                self.down.add(self.zone(index));
            }
        }
    }

    /// Removes all of these listed seats, or none if the rest would be unusable.
    pub fn remove_all(&mut self, seats: &[SeatIndex]) -> Result<(), Defect> {
        for &index in seats {
            self.listed[index] = false;
            self.sizes.remove(self.zone(index));
            if self.seats[index].condition.is_down() {
                self.down.remove(self.zone(index));
            }
        }
        self.check().inspect_err(|_| self.add(seats))
    }

    /// Removes as many as leave the ring usable, preferring the first.
    pub fn remove_most(&mut self, seats: &[SeatIndex]) -> Result<(), Defect> {
        self.remove_all(seats).inspect_err(|_| {
            for &index in seats {
                self.remove_all(&[index]).ok();
            }
        })
    }

    /// Notes why those of `seats` that are still as published stay so.
    pub fn hold(&mut self, seats: &[SeatIndex], reason: Reason) {
        let unchanged = seats.iter().filter(|&&index| self.listed[index] == self.seats[index].is_member());
        self.held.extend(unchanged.map(|&index| (index, reason)));
    }

    pub fn hold_as_unusable(&mut self, seats: &[SeatIndex], defect: Defect) {
        self.hold(seats, Reason::Unusable);
        self.obstacle.get_or_insert(defect);
    }
}
