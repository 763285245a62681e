//! Estimates each ring's load, and chooses the size of a ring that has a range of replicas.
//!
//! The chosen size goes into the record. From there it acts like a number in the replicas annotation.

mod choice;
mod decision;
mod estimate;

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use choice::{SizeChoice, SizeInput, SizeWindows, rounded_up};
use decision::Size;
pub use decision::{MemberLoad, Resize, SizingDecision, TenantLoad};
pub use estimate::shares;
use estimate::{Estimate, EstimateAge, Estimator};

use super::progress::foreseen_wait;
use crate::{
    model::{Candidate, NoEstimate, RingInput, StatefulSet, Warning, copies_for_estimate},
    rules::{
        blocked::Why,
        group::{Group, GuardInput},
        health::{Evidence, GroupHealth},
    },
    time::Time,
    words::Excerpt,
};

const TENANTS_SHOWN: usize = 5;
/// The largest tenants are remembered this often and this long, to show which has grown.
const TENANTS_NOTED_EVERY: Duration = Duration::from_mins(10);
const TENANTS_KEPT_FOR: Duration = Duration::from_hours(1);

/// It lasts for one term of leading.
#[derive(Debug, Default)]
pub struct SizingMemory {
    term: Option<Time>,
    rings: BTreeMap<String, RingSizing>,
}

#[derive(Debug, Default)]
struct RingSizing {
    estimator: Estimator,
    earlier_tenants: VecDeque<(Time, Vec<(String, u64)>)>,
    windows: SizeWindows,
    /// The last change that was chosen, until the record has it.
    unstored_resize: Option<Resize>,
}

/// One look at a ring that has the series-per-pod annotation.
struct SizedRing<'a> {
    group: &'a Group<'a>,
    health: &'a GroupHealth,
    evidence: &'a Evidence<'a>,
    set: &'a StatefulSet,
    series_per_pod: u64,
    /// The replication factor, and the age of the estimate.
    estimated: Result<(usize, EstimateAge), NoEstimate>,
}

impl SizingMemory {
    pub fn observe(&mut self, input: &GuardInput, groups: &[Group]) {
        let term = input.sources.scrapes.map(|scrapes| scrapes.since);
        if term != self.term {
            *self = Self { term, rings: BTreeMap::new() };
        }
        let mut earlier = std::mem::take(&mut self.rings);
        self.rings.extend(groups.iter().filter_map(|group| earlier.remove_entry(group.name())));
    }

    /// `None` unless this process leads, and the ring has members.
    pub fn decide(
        &mut self,
        group: &Group,
        health: &GroupHealth,
        evidence: &Evidence,
    ) -> Option<SizingDecision> {
        self.term?;
        let ring = group.rings[0];
        let published = ring.published.filter(|published| !published.endpoints.is_empty())?;
        let sizing = self.rings.entry(group.name().into()).or_default();
        let copies = match group.rings.len() {
            1 => copies_for_estimate(published, group.input.routers),
            _ => Err(NoEstimate::SharedPods),
        };
        if copies.is_err() {
            sizing.estimator = Estimator::default();
        }
        let estimated = copies.and_then(|copies| {
            Ok((copies, sizing.estimator.observe(published, copies, group, health, evidence)?))
        });
        let mut decision = sizing.load(group, evidence);
        decision.doubt = match estimated {
            Ok((_, EstimateAge::Current)) => None,
            Ok((_, EstimateAge::Standing)) => Some(Why::Settling),
            Err(why) => Some(Why::NoEstimate(why)),
        };
        let with_target = ring.sets.iter().filter_map(|&set| Some((set, set.series_per_pod.clone()?.ok()?)));
        if let Some((set, series_per_pod)) = with_target.min_by_key(|(set, _)| set.replicas_range().is_none())
        {
            sizing
                .size(&SizedRing { group, health, evidence, set, series_per_pod, estimated }, &mut decision);
        }
        Some(decision)
    }
}

impl RingSizing {
    fn load(&mut self, group: &Group, evidence: &Evidence) -> SizingDecision {
        let now = evidence.clock.now();
        let mut load = SizingDecision { ring: group.name().into(), ..SizingDecision::default() };
        for (&name, member) in group.pods.iter().filter(|(_, pod)| pod.is_member) {
            if let Some(sample) = evidence.scrapes_of(member).and_then(|scrapes| scrapes.current()) {
                let head_series = sample.counters.head_series;
                load.members
                    .push((name.into(), MemberLoad { head_series, share: self.estimator.share(name) }));
            }
        }
        let Some(Estimate { series, tenants }) = &self.estimator.estimate else { return load };
        if self.earlier_tenants.back().is_none_or(|(time, _)| now >= *time + TENANTS_NOTED_EVERY) {
            self.earlier_tenants.retain(|(time, _)| now < *time + TENANTS_KEPT_FOR);
            self.earlier_tenants.push_back((now, tenants.clone()));
        }
        load.series = Some(*series);
        for (name, series) in tenants.iter().take(TENANTS_SHOWN) {
            let earlier = self.earlier_tenants[0].1.iter().find(|(earlier, _)| earlier == name);
            let earlier_series = earlier.map(|(_, series)| *series);
            load.largest_tenants.push(TenantLoad { name: name.clone(), series: *series, earlier_series });
        }
        load
    }

    fn size(&mut self, sized: &SizedRing, decision: &mut SizingDecision) {
        let &SizedRing { group, evidence, set, series_per_pod, estimated, .. } = sized;
        let ring = group.rings[0];
        let series = decision.series;
        let exact_size = match (series, estimated) {
            (Some(series), Ok((copies, _))) => {
                let exact_pods = copies as f64 * (series as f64 / series_per_pod as f64).max(1.0);
                Some(exact_pods / ring.sets.len() as f64)
            }
            _ => None,
        };
        let sizes = decision.size.insert(Size {
            set: set.name.clone(),
            series_per_pod,
            recommended: exact_size.map(rounded_up),
            chosen: None,
            next: None,
        });
        let (Some(range), Some(wanted)) = (set.replicas_range(), ring.wanted(set)) else {
            self.windows = SizeWindows::default();
            return;
        };
        let size = wanted.replicas;
        let stored = ring.snapshot.published.record.set(&set.name).chosen_replicas;
        decision.stored_resize = self.unstored_resize.take().filter(|resize| stored == Some(resize.to));
        sizes.chosen = Some(size);
        let resize = |from, to, figures| Some(Resize { ring: ring.name.into(), from, to, figures });
        if stored.unwrap_or(set.replicas()) != size {
            self.unstored_resize = resize(stored.unwrap_or(set.replicas()), size, None);
        }
        if let Err(why) = estimated {
            decision.warning = Some(Warning::NoEstimate { ring: Excerpt::new(ring.name), why });
        }
        let Some(exact_size) = exact_size else {
            self.windows = SizeWindows::default();
            return;
        };

        let input = SizeInput {
            range,
            size,
            exact_size,
            growth_obstacle: sized.growth_obstacle(size),
            shrink_obstacle: sized.shrink_obstacle(size),
        };
        match self.windows.choose(input, evidence.policy, evidence.clock) {
            SizeChoice::Keep => {}
            SizeChoice::Wait(next, blocked) => sizes.next = Some((next, blocked)),
            SizeChoice::Change(next) => {
                sizes.chosen = Some(next);
                self.unstored_resize = resize(size, next, series.map(|series| (series, series_per_pod)));
            }
        }
        if size == *range.end() && rounded_up(exact_size) > size {
            let tenants = decision.largest_tenants.iter().take(3).map(|tenant| Excerpt::new(&tenant.name));
            decision.warning = Some(Warning::AtMaximum {
                ring: Excerpt::new(ring.name),
                set: set.name.clone(),
                tenants: tenants.collect(),
            });
        }
    }
}

impl SizedRing<'_> {
    fn ring(&self) -> &RingInput<'_> {
        self.group.rings[0]
    }

    fn growth_obstacle(&self, size: u32) -> Option<Why> {
        let is_current = matches!(self.estimated, Ok((_, EstimateAge::Current)));
        if !is_current || self.group.is_frozen() || self.health.is_surveying {
            return Some(Why::Settling);
        }
        if let Some(set) = self.ring().sets.iter().find(|set| set.replicas() < size) {
            return Some(Why::SetIsChanging(set.name.clone()));
        }
        // One that has left for being down is not waited for: that is when the others need help most.
        let record = &self.ring().snapshot.published.record;
        let is_new = |pod: &&Candidate| {
            pod.is_wanted() && pod.published.is_none() && record.pod(&pod.name).out_of.is_none()
        };
        Some(Why::NotJoined(self.ring().candidates.iter().find(is_new)?.name.clone()))
    }

    fn shrink_obstacle(&self, size: u32) -> Option<Why> {
        if let Some(obstacle) = self.growth_obstacle(size) {
            return Some(obstacle);
        }
        if let Some(pod) = self.health.disruptions.keys().next() {
            return Some(Why::PodsUnavailable(vec![pod.clone()]));
        }
        for candidate in &self.ring().candidates {
            let (name, set) = (&candidate.name, candidate.set);
            if candidate.is_beyond_annotation() || candidate.pod.is_some_and(|pod| !set.has_updated(pod)) {
                return Some(Why::SetIsChanging(set.name.clone()));
            }
            if candidate.is_wanted() && candidate.published.is_none() {
                return Some(Why::NotJoined(name.clone()));
            }
            if candidate.id.ordinal + 1 < set.ordinals.end {
                continue;
            }
            let wait = foreseen_wait(candidate, self.ring());
            if let Some(wait) = wait.filter(|wait| wait.needs_operator || wait.until.is_some()) {
                return Some(Why::CouldNotRetire(name.clone(), wait.into()));
            }
            let scrapes = self.group.pods.get(name.as_str()).and_then(|pod| self.evidence.scrapes_of(pod));
            if let Some(why) = scrapes.and_then(|scrapes| scrapes.error.as_ref()) {
                return Some(Why::CouldNotRetire(name.clone(), Why::ScrapeFails(why.clone()).waits().into()));
            }
        }
        None
    }
}
