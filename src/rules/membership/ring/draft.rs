//! A ring in the making: which receivers it lists, and whether Thanos could live with that.

use std::collections::BTreeMap;

use super::pod::RingPod;
use crate::{
    model::MaxUnavailable,
    rules::{
        clock::{PausableClock, Tick},
        limits::GuardLimits,
        reason::Reason,
    },
    thanos::{Defect, Member, Ring, Routers, ZoneSizes},
};

/// Into a ring's receivers.
pub type Index = usize;

/// What a draft is checked against.
#[derive(Clone, Copy)]
pub(super) struct Constraints<'a> {
    pub settings: &'a Ring,
    pub routers: &'a Routers,
    pub floor: usize,
    pub zoning: Zoning,
}

/// What limits how many may join or leave now.
#[derive(Clone, Copy)]
pub(super) struct Limits<'a> {
    pub max_unavailable: MaxUnavailable,
    /// When that limit gives way, if quorum stays lost.
    pub gives_way: Option<Tick>,
    pub last_join: Option<Tick>,
    pub clock: &'a PausableClock,
    /// `None` without the guard.
    pub guard: Option<&'a GuardLimits>,
}

/// Whether members move to the zone that their pod is in now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Zoning {
    Current,
    AsPublished,
}

#[derive(Clone)]
pub(super) struct Draft<'a> {
    pub receivers: &'a [RingPod<'a>],
    pub constraints: Constraints<'a>,
    /// Why a receiver stays as it is published, against its own rule.
    pub held: BTreeMap<Index, Reason>,
    /// The first defect that made the draft refuse a step.
    pub obstacle: Option<Defect>,
    listed: Vec<bool>,
    sizes: ZoneSizes<'a>,
}

impl<'a> Draft<'a> {
    /// Starts from the published members.
    pub fn new(receivers: &'a [RingPod<'a>], constraints: Constraints<'a>) -> Self {
        let mut draft = Self {
            receivers,
            constraints,
            held: BTreeMap::new(),
            obstacle: None,
            listed: vec![false; receivers.len()],
            sizes: ZoneSizes::default(),
        };
        draft.add(&draft.find(RingPod::is_member));
        draft
    }

    pub fn find(&self, test: impl Fn(&RingPod<'a>) -> bool) -> Vec<Index> {
        (0..self.receivers.len()).filter(|&index| test(&self.receivers[index])).collect()
    }

    pub fn lists(&self, index: Index) -> bool {
        self.listed[index]
    }

    pub fn listed(&self) -> impl Iterator<Item = Index> {
        (0..self.receivers.len()).filter(|&index| self.listed[index])
    }

    pub fn zone(&self, index: Index) -> &'a str {
        let receiver = &self.receivers[index];
        match receiver.published {
            _ if self.constraints.routers.use_hashmod_for(self.constraints.settings) => "",
            Some(endpoint) if self.constraints.zoning == Zoning::AsPublished => &endpoint.az,
            _ => receiver.zone,
        }
    }

    pub fn zones(&self, receivers: &[Index]) -> ZoneSizes<'a> {
        receivers.iter().map(|&index| self.zone(index)).collect()
    }

    pub fn sizes(&self) -> &ZoneSizes<'a> {
        &self.sizes
    }

    pub fn check(&self) -> Result<(), Defect> {
        let Constraints { settings, routers, floor, .. } = self.constraints;
        match routers.check(settings, &self.sizes) {
            Err(Defect::NeedsKetama) => Err(Defect::NeedsKetama),
            _ if self.sizes.total() < floor => Err(Defect::BelowFloor { floor }),
            verdict => verdict,
        }
    }

    pub fn quorum_holds(&self) -> bool {
        let member = |index: Index| {
            let receiver = &self.receivers[index];
            Member {
                address: receiver.address,
                zone: self.zone(index),
                is_down: receiver.condition.is_down(),
            }
        };
        let members: Vec<_> = self.listed().map(member).collect();
        self.constraints.routers.spare_copies(self.constraints.settings, &members).is_some()
    }

    /// Lists receivers that were not listed.
    pub fn add(&mut self, receivers: &[Index]) {
        for &index in receivers {
            self.listed[index] = true;
            self.sizes.add(self.zone(index));
        }
    }

    /// Removes all of these listed receivers, or none if the rest would be unusable.
    pub fn remove_all(&mut self, receivers: &[Index]) -> Result<(), Defect> {
        for &index in receivers {
            self.listed[index] = false;
            self.sizes.remove(self.zone(index));
        }
        self.check().inspect_err(|_| self.add(receivers))
    }

    /// Removes as many as leave the ring usable, preferring the first.
    pub fn remove_most(&mut self, receivers: &[Index]) -> Result<(), Defect> {
        self.remove_all(receivers).inspect_err(|_| {
            for &index in receivers {
                self.remove_all(&[index]).ok();
            }
        })
    }

    /// Notes why those of `receivers` that are still as published stay so.
    pub fn hold(&mut self, receivers: &[Index], reason: Reason) {
        let unchanged =
            receivers.iter().filter(|&&index| self.listed[index] == self.receivers[index].is_member());
        self.held.extend(unchanged.map(|&index| (index, reason)));
    }

    pub fn hold_as_unusable(&mut self, receivers: &[Index], defect: Defect) {
        self.hold(receivers, Reason::Unusable);
        self.obstacle.get_or_insert(defect);
    }
}
