//! From a ring's readings to its size, or to a warning that it has too many series.

use super::{
    choice::{SizeInput, SizeWindows, WantedSize, rounded_up},
    decision::{Resize, Size, SizingDecision},
    obstacles::Obstacles,
    readings::Reading,
};
use crate::{
    model::{Candidate, StatefulSet, Warning},
    rules::{
        blocked::Why,
        group::Group,
        health::{Evidence, GroupHealth},
    },
    time::Time,
    words::Excerpt,
};

/// A ring that is too small for this many times `--grow-after` needs a person.
const PATIENCE: u32 = 3;

#[derive(Debug, Default)]
pub struct SizeMemory {
    windows: SizeWindows,
    /// By the median reading.
    over_target_since: Option<Time>,
    /// The last change that was chosen, until the record has it.
    unstored_resize: Option<Resize>,
}

/// One look at a ring that has the series-per-pod annotation.
pub struct SizedRing<'a> {
    pub group: &'a Group<'a>,
    pub health: &'a GroupHealth,
    pub evidence: &'a Evidence<'a>,
    pub set: &'a StatefulSet,
    pub series_per_pod: u64,
    pub copies: usize,
    /// The smallest first. Empty if the ring's series cannot be told.
    pub readings: &'a [Reading<'a>],
}

impl SizeMemory {
    pub fn decide(&mut self, sized: &SizedRing, decision: &mut SizingDecision) -> Size {
        let &SizedRing { group, health, evidence, set, series_per_pod, readings, .. } = sized;
        let ring = group.rings[0];
        let estimate = decision.series.filter(|_| !readings.is_empty());
        let recommended = estimate.map(|series| rounded_up(sized.exact_size(series)));
        let mut sizes = Size { set: set.name.clone(), series_per_pod, recommended, chosen: None, next: None };
        let (Some(range), Some(wanted)) = (set.replicas_range(), ring.wanted(set)) else {
            *self = Self::default();
            return sizes;
        };
        let size = wanted.replicas;
        let stored = ring.snapshot.published.record.chosen_replicas_for(set);
        decision.stored_resize = self.unstored_resize.take().filter(|resize| stored == Some(resize.to));
        sizes.chosen = Some(size);
        let resize = |from, to, figures| Some(Resize { ring: ring.name.into(), from, to, figures });
        if stored.is_some_and(|stored| stored != size)
            || (stored.is_none() && !range.contains(&set.replicas()))
        {
            self.unstored_resize = resize(stored.unwrap_or(set.replicas()), size, None);
        }
        let (Some(smallest), Some(largest)) = (readings.first(), readings.last()) else {
            self.windows = SizeWindows::default();
            return sizes;
        };

        let obstacles = Obstacles { group, health, evidence, tenants: &decision.largest_tenants, size };
        let input = SizeInput {
            range,
            size,
            at_least: sized.exact_size(smallest.series.unwrap_or(0)),
            at_most: smallest.series.and(largest.series).map(|series| sized.exact_size(series)),
            members_after_shrinking: obstacles.members_after_shrinking(),
        };
        if let Some(WantedSize { size: wanted, due }) =
            self.windows.choose(input, evidence.policy, evidence.clock.now())
        {
            match evidence.clock.has_reached(due).then(|| obstacles.next_size(wanted)) {
                None => sizes.next = Some((wanted, Why::LoadMayChange.waits_until(due))),
                Some(Err(obstacle)) => sizes.next = Some((wanted, obstacle.waits())),
                Some(Ok(next)) => {
                    sizes.chosen = Some(next);
                    let series = if next > size { smallest.series } else { largest.series };
                    self.unstored_resize = resize(size, next, series.map(|series| (series, series_per_pod)));
                }
            }
        }

        let name = Excerpt::new(ring.name);
        let why_not_growing = self.why_not_growing(sized, size, &sizes);
        if size < *range.end() {
            let why = why_not_growing.map(|why| why.needs_operator().to_string());
            decision.warning = why.map(|why| Warning::NotGrowing { ring: name, why });
        } else if recommended > Some(size) {
            let tenants = decision.largest_tenants.iter().take(3).map(|tenant| Excerpt::new(&tenant.name));
            decision.warning =
                Some(Warning::AtMaximum { ring: name, set: set.name.clone(), tenants: tenants.collect() });
        }
        sizes
    }

    fn why_not_growing(&mut self, sized: &SizedRing, size: u32, sizes: &Size) -> Option<Why> {
        let Evidence { policy, clock, .. } = sized.evidence;
        let why = match &sizes.next {
            _ if sizes.chosen != Some(size) || !sized.is_median_over(size) => None,
            Some((next, blocked)) if *next > size => Some(blocked.why.clone()),
            _ => sized.doubt_in_smallest_reading(),
        };
        self.over_target_since = why.as_ref().and(self.over_target_since.or(Some(clock.now())));
        let is_overdue =
            clock.has_reached(self.over_target_since? + policy.grow_after.saturating_mul(PATIENCE));
        why.filter(|why| is_overdue && *why != Why::LoadMayChange)
    }
}

impl SizedRing<'_> {
    /// The replicas at which each pod would own exactly its target.
    fn exact_size(&self, series: u64) -> f64 {
        let pods = self.copies as f64 * (series as f64 / self.series_per_pod as f64).max(1.0);
        // A drained pod owns nothing, so others must stand in for it.
        let ring = self.group.rings[0];
        let sets = ring.sets.iter().filter(|set| !set.drain.all).count();
        let is_drained = |pod: &&Candidate| !pod.set.drain.all && pod.set.drain.covers(pod.id.ordinal);
        let drained = ring.candidates.iter().filter(is_drained).count();
        if sets == 0 { pods / ring.sets.len() as f64 } else { (pods + drained as f64) / sets as f64 }
    }

    fn is_median_over(&self, size: u32) -> bool {
        let median = self.readings[self.readings.len() / 2].series;
        median.is_some_and(|series| rounded_up(self.exact_size(series)) > size)
    }

    /// For some hours after a change of the ring most members read too high, and a sound one that reads less is right.
    fn doubt_in_smallest_reading(&self) -> Option<Why> {
        let Reading { pod, series, is_answering, .. } = self.readings[0];
        if !is_answering {
            return Some(Why::NoReading(pod.into()));
        }
        let record = &self.group.rings[0].snapshot.published.record;
        let time_in_head = self.set.storage.time_in_head(record.minor_version(self.set.storage.image));
        let heads_have_moved_series =
            record.members_changed.is_some_and(|time| self.evidence.clock.now() < time + time_in_head);
        let is_sound = series > Some(0) && !self.health.disruptions.contains_key(pod);
        (!heads_have_moved_series || !is_sound).then(|| Why::LowReading(pod.into()))
    }
}
