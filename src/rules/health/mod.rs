//! Which pods are disrupted, by what they and the routers show. A rule about whether a pod is sound, or is back,
//! belongs here.
//!
//! A pod is measured by itself, and judged only against its peers: what all members show is nobody's fault. A verdict
//! only holds other pods back, so a wrong one costs time and no write. `guard::sick` has the two exceptions.
//!
//! | Module | Says |
//! |---|---|
//! | `scrapes` | What each pod has answered, and whom to call next |
//! | `routers`, `forwarding` | Which file the routers have, and how much of their work fails |
//! | `refusals` | Which tenants they refuse for a series limit |
//! | `versions` | Which Thanos each image holds |
//! | `evidence` | What one pass goes by |
//! | `marks` | Which members stand out in one round |
//! | `rounds` | When the members are looked at, and which of them are sick |
//! | `tenants` | Which members refuse a tenant |
//! | `listing` | Whether routers may have a pod in their file |
//! | `recovery` | When a Ready pod is back |
//! | `volume` | Whether a pod has come back without its samples |
//! | `disruption` | Whether one pod is disrupted, and why |
//! | `group_health` | The same for all pods of a group |
//! | `spare_copies` | How many more copies a ring can lose |

mod disruption;
mod evidence;
mod forwarding;
mod group_health;
mod listing;
mod marks;
mod recovery;
mod refusals;
mod rounds;
mod routers;
mod scrapes;
mod spare_copies;
mod tenants;
mod versions;
mod volume;

use std::collections::BTreeMap;

pub use disruption::{Disruption, DisruptionCause, PodDisruption};
pub use evidence::Evidence;
pub use forwarding::{ForwardingMemory, RouterFailures, RouterShares, warnings_of_few_workers};
pub use group_health::GroupHealth;
use recovery::OtherRings;
pub use refusals::{RefusalMemory, RefusedTenant};
pub use scrapes::{Pace, PodScrapes, Sample, ScrapeRequest, ScrapeTarget, Scrapes, WantedScrapes};
pub use spare_copies::{
    Quorum, can_spare_zone, few_zones_to_record, period_of_few_zones, quorum_of, spare_copies,
};
pub use versions::minor_versions_to_record;

use super::group::{Group, GuardInput};
use crate::{thanos::Digests, time::Time};

#[derive(Debug, Default)]
pub struct HealthMemory {
    groups: BTreeMap<String, GroupHealth>,
    /// When this process took charge, if it leads.
    term: Option<Time>,
    /// The published file, and since when we know it.
    file: Option<(Digests, Time)>,
}

impl HealthMemory {
    /// Returns the scrapes that it needs next.
    pub fn observe(&mut self, input: &GuardInput, groups: &[Group], evidence: &Evidence) -> WantedScrapes {
        let term = input.sources.scrapes.map(|scrapes| scrapes.since);
        if std::mem::replace(&mut self.term, term) != term {
            self.groups.values_mut().for_each(GroupHealth::begin_term);
        }
        if let Some(digests) = input.sources.digests
            && self.file.is_none_or(|(known, _)| known != digests)
        {
            self.file = Some((digests, input.clock.now()));
        }

        let mut earlier = std::mem::take(&mut self.groups);
        let mut last_disruptions: Vec<_> =
            earlier.iter().map(|(name, group)| (group.disrupted_at, name.clone())).collect();
        last_disruptions.sort();
        let rings = &input.cluster.snapshot.published.rings.0;
        let share_routers = rings.iter().filter(|ring| !ring.endpoints.is_empty()).count() > 1;

        let mut wanted = WantedScrapes::default();
        for group in groups {
            let last_of_others = last_disruptions.iter().rfind(|(_, name)| name != group.name());
            let disrupted_at = last_of_others.and_then(|&(time, _)| time);
            let mut health = earlier.remove(group.name()).unwrap_or_default();
            health.observe(group, evidence, OtherRings { share_routers, disrupted_at }, &mut wanted);
            self.groups.insert(group.name().into(), health);
        }
        wanted
    }

    /// `group` is one of those that were observed last.
    pub fn of(&self, group: &Group) -> &GroupHealth {
        &self.groups[group.name()]
    }

    /// The last time at which a pod of any group was disrupted.
    pub fn disrupted_at(&self) -> Option<Time> {
        self.groups.values().filter_map(|group| group.disrupted_at).max()
    }

    pub fn routers_may_lag(&self, evidence: &Evidence) -> bool {
        self.file.is_none_or(|(_, written)| evidence.awaits_file_until(written).is_some())
    }
}
