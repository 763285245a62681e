//! A sample from the future, and then a restart, make a head refuse its tenant until the clock catches up.

use std::{collections::BTreeMap, time::Duration};

use super::{evidence::Evidence, scrapes::WantedScrapes};
use crate::{
    rules::group::{Group, GuardedPod},
    time::Time,
};

/// For how long after its start a pod is held for that.
const LONGEST_REFUSAL: Duration = Duration::from_hours(1);

pub struct WatchedTenants<'a> {
    evidence: &'a Evidence<'a>,
    /// For each, a time after which some member appended a sample.
    appended_after: BTreeMap<&'a str, Time>,
}

impl<'a> WatchedTenants<'a> {
    /// It has every pod asked about the tenants that some member may refuse.
    pub fn new(group: &Group, evidence: &'a Evidence, wanted: &mut WantedScrapes) -> Self {
        let mut tenants = Self { evidence, appended_after: BTreeMap::new() };
        // A member of such a ring may rightly get none of a tenant's writes.
        if group.is_sharded() {
            return tenants;
        }
        for member in group.members() {
            tenants.heads_in_the_future(member).for_each(|(tenant, _)| wanted.watch(tenant));
            for (tenant, &after) in evidence.scrapes_of(member).iter().flat_map(|pod| &pod.appended_after) {
                let latest = tenants.appended_after.entry(tenant).or_default();
                *latest = after.max(*latest);
            }
        }
        tenants
    }

    /// One that it refuses while other members take it, and when that stops counting.
    pub fn refused_by(&self, pod: &GuardedPod) -> Option<(&'a str, Time)> {
        let (own, ready) = (&self.evidence.scrapes_of(pod)?.tenants, pod.ready_since()?);
        let is_refused = |tenant: &str| {
            own.appended_of(tenant).is_some() && self.appended_after.get(tenant) >= Some(&ready)
        };
        let (tenant, until) = self.suspects(pod).filter(|(tenant, _)| is_refused(tenant)).last()?;
        (!self.evidence.clock.has_reached(until)).then_some((tenant, until))
    }

    /// As far as its own metrics tell.
    pub fn may_be_refused_by(&self, pod: &GuardedPod) -> bool {
        self.suspects(pod).next().is_some()
    }

    fn suspects(&self, pod: &GuardedPod) -> impl Iterator<Item = (&'a str, Time)> {
        let scrapes = self.evidence.scrapes_of(pod);
        self.heads_in_the_future(pod).filter_map(move |(tenant, until)| {
            let has_conflicts = scrapes?.latest()?.counters.conflicts > 0;
            let has_appended = scrapes?.tenants.appended_of(tenant) > Some(0);
            (has_conflicts && !has_appended).then_some((tenant.as_str(), until))
        })
    }

    /// Of a pod that started lately: each such tenant, and until when it matters.
    fn heads_in_the_future(&self, pod: &GuardedPod) -> impl Iterator<Item = (&'a String, Time)> + use<'a> {
        let now = self.evidence.clock.now();
        let last = pod.ready_since().map_or(Time::EPOCH, |ready| ready + LONGEST_REFUSAL);
        let heads =
            self.evidence.scrapes_of(pod).into_iter().flat_map(|scrapes| &scrapes.tenants.latest_heads);
        heads.map(move |(tenant, begins)| (tenant, last.min(*begins))).filter(move |&(_, until)| until > now)
    }
}
