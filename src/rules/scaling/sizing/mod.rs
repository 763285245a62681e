//! Reads each ring's load, and chooses the size of a ring that has a range of replicas.
//!
//! The chosen size goes into the record. From there it acts like a number in the replicas annotation.

mod choice;
mod decision;
mod estimate;
mod obstacles;
mod readings;
mod size;
mod tenants;

use std::collections::BTreeMap;

pub use decision::{MemberLoad, Resize, SizingDecision, TenantLoad};
use estimate::Estimate;
pub use readings::shares;
use readings::{Heads, Reading};
use size::{SizeMemory, SizedRing};
pub use tenants::Tenants;

use crate::{
    model::{Condition, NoEstimate, Warning, copies_for_estimate},
    rules::{
        blocked::Why,
        group::{Group, GuardInput},
        health::{Evidence, GroupHealth, Pace, ScrapeTarget, WantedScrapes},
    },
    time::Time,
    words::Excerpt,
};

/// It lasts for one term of leading.
#[derive(Debug, Default)]
pub struct SizingMemory {
    term: Option<Time>,
    rings: BTreeMap<String, RingSizing>,
}

#[derive(Debug, Default)]
struct RingSizing {
    heads: Heads,
    estimate: Estimate,
    size: SizeMemory,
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
        tenants: &Tenants,
        scrapes: &mut WantedScrapes,
    ) -> Option<SizingDecision> {
        self.term?;
        let (ring, now) = (group.rings[0], evidence.clock.now());
        let published = ring.published.filter(|published| !published.endpoints.is_empty())?;
        let RingSizing { heads, estimate, size } = self.rings.entry(group.name().into()).or_default();
        let mut copies = match group.rings.len() {
            1 => copies_for_estimate(published, group.input.routers),
            _ => Err(NoEstimate::SharedPods),
        };
        match copies {
            Ok(copies) => heads.observe(published, copies, group, evidence),
            Err(_) => (*heads, *estimate) = Default::default(),
        }
        let mut readings = Vec::new();
        if copies.is_ok() && most_give_no_answer(group, evidence) {
            copies = Err(NoEstimate::NoAnswers);
        } else {
            readings = heads.readings(|tenant| tenants.may_be_sent_to(tenant, published));
        }
        // The first answer may be from any member, and so far too high.
        if !health.is_surveying {
            let has_just_changed =
                heads.changed_at.is_some_and(|time| now < time + evidence.policy.grow_after);
            estimate.observe(&readings, has_just_changed, now);
        }

        let mut decision = SizingDecision {
            ring: group.name().into(),
            series: estimate.series,
            doubt: copies.map_or_else(|why| Some(Why::NoEstimate(why)), |_| doubt(estimate, &readings)),
            members: member_loads(group, evidence, heads),
            largest_tenants: estimate.largest_tenants().collect(),
            ..SizingDecision::default()
        };
        for tenant in &mut decision.largest_tenants {
            tenant.limit = copies.ok().and_then(|copies| tenants.limit_of(&tenant.name, &readings, copies));
        }
        let with_target = ring.sets.iter().filter_map(|&set| Some((set, set.series_per_pod.clone()?.ok()?)));
        if let Some((set, series_per_pod)) = with_target.min_by_key(|(set, _)| set.replicas_range().is_none())
        {
            ask_unready_members(group, evidence, scrapes);
            let readings = &readings;
            let sized = SizedRing {
                group,
                health,
                evidence,
                set,
                series_per_pod,
                copies: copies.unwrap_or(0),
                readings,
            };
            let size = size.decide(&sized, &mut decision);
            if let (Some(_), Err(why)) = (size.chosen, copies) {
                decision.warning = Some(Warning::NoEstimate { ring: Excerpt::new(ring.name), why });
            }
            decision.size = Some(size);
        }
        Some(decision)
    }
}

/// Why the estimate is missing, or may not be of the ring as it is now.
fn doubt(estimate: &Estimate, readings: &[Reading]) -> Option<Why> {
    match readings.first() {
        Some(reading) if reading.series.is_none() => Some(Why::NoReading(reading.pod.into())),
        _ => estimate.series.is_none().then_some(Why::Surveying),
    }
}

fn member_loads(group: &Group, evidence: &Evidence, heads: &Heads) -> Vec<(String, MemberLoad)> {
    let mut loads = Vec::new();
    for (&name, member) in group.pods.iter().filter(|(_, pod)| pod.is_member) {
        if let Some(sample) = evidence.scrapes_of(member).and_then(|scrapes| scrapes.current()) {
            let head_series = sample.counters.head_series.unwrap_or(0);
            loads.push((name.into(), MemberLoad { head_series, share: heads.share(name) }));
        }
    }
    loads
}

/// One that dies of memory may never get past the replay of its log, during which it shows its series.
fn ask_unready_members(group: &Group, evidence: &Evidence, wanted: &mut WantedScrapes) {
    for (&name, member) in group.pods.iter().filter(|(_, pod)| pod.is_member) {
        let pod = member.pod.filter(|pod| pod.condition == Condition::Unready);
        if let Some(target) = pod.and_then(|pod| ScrapeTarget::new(name, pod, pod.http_port)) {
            let pause = Pace::Quick.of_rounds(evidence.policy);
            let due = evidence.scrapes_of(member).map_or(Time::EPOCH, |scrapes| scrapes.heard_at + pause);
            wanted.add_unready(target, due);
        }
    }
}

fn most_give_no_answer(group: &Group, evidence: &Evidence) -> bool {
    let silent = group.members().filter(|member| match (member.pod, evidence.scrapes_of(member)) {
        _ if member.ready_since().is_none() => false,
        (_, Some(scrapes)) => scrapes.error.is_some() && Some(scrapes.heard_at) >= member.ready_since(),
        (pod, None) => pod.is_some_and(|pod| pod.ip.is_none() || pod.http_port.is_none()),
    });
    2 * silent.count() > group.members().count()
}
