//! What keeps a ring from changing to the size that its load calls for.

use super::decision::TenantLoad;
use crate::{
    model::{Candidate, RingInput},
    rules::{
        blocked::Why,
        group::Group,
        health::{Evidence, GroupHealth},
        scaling::progress::foreseen_wait,
    },
};

pub struct Obstacles<'a> {
    pub group: &'a Group<'a>,
    pub health: &'a GroupHealth,
    pub evidence: &'a Evidence<'a>,
    pub tenants: &'a [TenantLoad],
    /// The present one.
    pub size: u32,
}

impl Obstacles<'_> {
    /// The size to go to now. On the way up that may be less than is wanted.
    pub fn next_size(&self, wanted: u32) -> Result<u32, Why> {
        if self.group.is_frozen() {
            return Err(Why::UnseenPods);
        }
        if self.health.is_surveying {
            return Err(Why::Surveying);
        }
        if let Some(set) = self.ring().sets.iter().find(|set| set.replicas() < self.size) {
            return Err(Why::SetIsChanging(set.name.clone()));
        }
        if wanted > self.size { self.grow(wanted) } else { self.shrink(wanted) }
    }

    /// The fewest members that a StatefulSet would have with one replica less.
    pub fn members_after_shrinking(&self) -> u32 {
        let smaller = self.size.saturating_sub(1);
        let of_sets = self.ring().candidates.chunk_by(|a, b| a.id.set == b.id.set);
        let missing = |of_set: &[Candidate]| {
            of_set.iter().take(smaller as usize).filter(|pod| self.has_never_started(pod)).count() as u32
        };
        smaller - of_sets.map(missing).max().unwrap_or(0)
    }

    fn ring(&self) -> &RingInput<'_> {
        self.group.rings[0]
    }

    fn has_never_started(&self, candidate: &Candidate) -> bool {
        self.ring().snapshot.published.record.pod(&candidate.name).has_never_started
    }

    fn grow(&self, wanted: u32) -> Result<u32, Why> {
        // One that has left for being down is not waited for: that is when the others need help most.
        let record = &self.ring().snapshot.published.record;
        let is_new = |pod: &&Candidate| {
            pod.is_wanted() && pod.published.is_none() && record.pod(&pod.name).out_of.is_none()
        };
        if let Some(new) = self.ring().candidates.iter().find(is_new) {
            return Err(Why::NotJoined(new.name.clone()));
        }
        // The writes of all tenants are at stake then.
        let histories = self.group.input.histories;
        if self.group.pods.iter().any(|(name, pod)| pod.is_member && histories.dies_of_memory(name)) {
            return Ok(wanted);
        }
        let mut next = wanted;
        loop {
            match self.check_limits(next) {
                Err(_) if next > self.size + 1 => next -= 1,
                result => return result,
            }
        }
    }

    fn shrink(&self, wanted: u32) -> Result<u32, Why> {
        if let Some(pod) = self.health.disruptions.keys().next() {
            return Err(Why::PodsUnavailable(vec![pod.clone()]));
        }
        for candidate in &self.ring().candidates {
            let (name, set) = (&candidate.name, candidate.set);
            if candidate.is_beyond_annotation() || candidate.has_outdated_pod() {
                return Err(Why::SetIsChanging(set.name.clone()));
            }
            if candidate.is_wanted() && candidate.published.is_none() && !self.has_never_started(candidate) {
                return Err(Why::NotJoined(name.clone()));
            }
            if candidate.id.ordinal + 1 < set.ordinals.end {
                continue;
            }
            let wait = foreseen_wait(candidate, self.ring());
            if let Some(wait) = wait.filter(|wait| wait.needs_operator || wait.until.is_some()) {
                return Err(Why::CouldNotRetire(name.clone(), wait.into()));
            }
            let scrapes = self.group.pods.get(name.as_str()).and_then(|pod| self.evidence.scrapes_of(pod));
            if let Some(why) = scrapes.and_then(|scrapes| scrapes.error.as_ref()) {
                return Err(Why::CouldNotRetire(name.clone(), Why::ScrapeFails(why.clone()).waits().into()));
            }
        }
        self.check_limits(wanted)
    }

    fn check_limits(&self, next: u32) -> Result<u32, Why> {
        let moved_share = f64::from(next.abs_diff(self.size)) / f64::from(next.max(self.size));
        for tenant in self.tenants {
            let has_nothing_to_lose = next > self.size && tenant.limit.is_some_and(|limit| limit.is_refused);
            if let Some(why) = tenant.over_limit(moved_share).filter(|_| !has_nothing_to_lose) {
                return Err(Why::SeriesLimit(why));
            }
        }
        Ok(next)
    }
}
