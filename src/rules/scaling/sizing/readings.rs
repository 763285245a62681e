//! What each member's head says of its ring's series.
//!
//! A member's reading is its highest head series within `--grow-after`, divided by its share of the ring. One that is
//! still filling reads too low. One that has lost a part of its share reads too high, until its head is cut. So the
//! true number lies between the smallest reading and the largest, whatever has happened to the pods.

use std::collections::{BTreeMap, VecDeque};

use crate::{
    rules::{
        group::Group,
        health::{Evidence, PodScrapes},
    },
    thanos::{Algorithm, Endpoint, Layout, Ring},
    time::Time,
};

/// Laying out a larger ring takes too long for one step. Its members get their zone's usual share.
const MOST_LAID_OUT: usize = 150;

#[derive(Debug, Default)]
pub struct Heads {
    /// The endpoints and the replication factor that the shares are of.
    laid_out: (Vec<Endpoint>, usize),
    /// `None` until those have changed.
    pub changed_at: Option<Time>,
    members: BTreeMap<String, Member>,
}

#[derive(Debug, Default)]
struct Member {
    share: f64,
    /// `None` if it was a member at the first look.
    joined_at: Option<Time>,
    /// Those that may yet be the highest. The first is, and the last is the latest.
    heads: VecDeque<Head>,
    last_answer: Option<Time>,
    is_answering: bool,
}

#[derive(Debug)]
struct Head {
    seen_at: Time,
    series: u64,
    largest_tenants: Vec<(String, u64)>,
}

pub struct Reading<'a> {
    pub pod: &'a str,
    /// Of the whole ring. `None` if it has not answered since it joined.
    pub series: Option<u64>,
    /// Or else the reading is the last one that it had.
    pub is_answering: bool,
    /// It has joined under this leader.
    pub is_new: bool,
    pub share: f64,
    /// Those of this ring, each with its series in this head.
    pub tenants: Vec<(&'a str, u64)>,
}

impl Heads {
    pub fn share(&self, pod: &str) -> Option<f64> {
        Some(self.members.get(pod)?.share)
    }

    pub fn observe(&mut self, ring: &Ring, copies: usize, group: &Group, evidence: &Evidence) {
        let has_answers = group
            .members()
            .any(|member| evidence.scrapes_of(member).is_some_and(|scrapes| scrapes.latest().is_some()));
        let is_laid_out = self.laid_out.0 == ring.endpoints && self.laid_out.1 == copies;
        if !is_laid_out && (has_answers || !self.members.is_empty()) {
            self.lay_out(ring, copies, group, evidence.clock.now());
        }
        for (name, member) in &mut self.members {
            member.observe(group.pods.get(name.as_str()).and_then(|pod| evidence.scrapes_of(pod)), evidence);
        }
    }

    /// The smallest first. A tenant that has moved to another ring stays in the heads, and does not count.
    pub fn readings(&self, is_of_this_ring: impl Fn(&str) -> bool) -> Vec<Reading<'_>> {
        let mut readings = Vec::new();
        for (pod, member) in &self.members {
            let head = member.heads.front();
            let largest = head.iter().flat_map(|head| &head.largest_tenants);
            let (tenants, moved): (Vec<_>, Vec<_>) = largest
                .map(|(tenant, series)| (tenant.as_str(), *series))
                .partition(|(tenant, _)| is_of_this_ring(tenant));
            let own =
                |head: &Head| moved.iter().fold(head.series, |own, (_, series)| own.saturating_sub(*series));
            readings.push(Reading {
                pod,
                series: head.map(|head| of_whole_ring(own(head), member.share)),
                is_answering: member.is_answering,
                is_new: member.joined_at.is_some(),
                share: member.share,
                tenants,
            });
        }
        readings.sort_by_key(|reading| reading.series);
        readings
    }

    fn lay_out(&mut self, ring: &Ring, copies: usize, group: &Group, now: Time) {
        let mut earlier = std::mem::take(&mut self.members);
        self.changed_at = (!earlier.is_empty()).then_some(now);
        for (endpoint, share) in std::iter::zip(&ring.endpoints, shares(ring, copies)) {
            let Some(name) = group.rings[0].pod_name_at(endpoint) else { continue };
            let member =
                earlier.remove(name).unwrap_or(Member { joined_at: self.changed_at, ..Member::default() });
            self.members.insert(name.into(), Member { share, ..member });
        }
        self.laid_out = (ring.endpoints.clone(), copies);
    }
}

impl Member {
    fn observe(&mut self, scrapes: Option<&PodScrapes>, evidence: &Evidence) {
        let now = evidence.clock.now();
        let sample =
            scrapes.and_then(PodScrapes::current).filter(|sample| Some(sample.taken.start) >= self.joined_at);
        let series = sample.and_then(|sample| sample.counters.head_series);
        let was_answering = std::mem::replace(&mut self.is_answering, series.is_some());
        let (Some(scrapes), Some(sample), Some(series)) = (scrapes, sample, series) else { return };
        if !was_answering {
            // Its last reading has stood until now, however long it was down. It now replays, and reads low.
            self.heads.truncate(1);
            self.heads.iter_mut().for_each(|head| head.seen_at = now);
        }
        if self.last_answer.replace(sample.taken.start) != Some(sample.taken.start) {
            while self.heads.pop_back_if(|head| head.series <= series).is_some() {}
            self.heads.push_back(Head {
                seen_at: now,
                series,
                largest_tenants: scrapes.tenants.largest.clone(),
            });
        }
        while self.heads.len() > 1 && self.heads[0].seen_at + evidence.policy.grow_after < now {
            self.heads.pop_front();
        }
    }
}

/// For each endpoint, the share of the ring's series that it has a copy of.
pub fn shares(ring: &Ring, copies: usize) -> Vec<f64> {
    if ring.endpoints.len() <= MOST_LAID_OUT
        && let Some(layout) = Layout::new(ring, Algorithm::Ketama, copies)
    {
        return layout.shares();
    }
    let zones = ring.zone_sizes();
    ring.endpoints.iter().map(|endpoint| zones.usual_share(&endpoint.az, copies)).collect()
}

pub fn of_whole_ring(series: u64, share: f64) -> u64 {
    (series as f64 / share).round() as u64
}
