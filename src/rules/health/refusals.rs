//! Which tenants the routers refuse for their `head_series_limit`, and since when.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::routers::RouterEvidence;
use crate::{rules::group::GuardInput, time::Time};

/// A tenant counts as refused for this long after its last refusal.
const WINDOW: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RefusedTenant {
    pub name: String,
    pub since: Time,
    pub limit: Option<u64>,
}

#[derive(Debug, Default)]
pub struct RefusalMemory {
    /// By tenant: when it was first and last seen to be refused.
    seen: BTreeMap<String, (Time, Time)>,
}

impl RefusalMemory {
    pub fn observe(&mut self, input: &GuardInput, routers: &RouterEvidence) -> Vec<RefusedTenant> {
        let recorded = &input.cluster.snapshot.published.record.refused_since;
        for scrapes in routers.all.iter().filter_map(|router| router.scrapes) {
            let Some(time) = scrapes.latest().map(|sample| sample.taken.end) else { continue };
            for tenant in &scrapes.refused_tenants {
                let since = recorded.get(tenant).copied().unwrap_or(time);
                let (_, last) = self.seen.entry(tenant.clone()).or_insert((since, time));
                *last = time.max(*last);
            }
        }
        self.seen.retain(|_, (_, last)| !input.clock.has_reached(*last + WINDOW));
        let refused = |(name, &(since, _)): (&String, _)| RefusedTenant {
            name: name.clone(),
            since,
            limit: routers.series_limit_of(name),
        };
        self.seen.iter().map(refused).collect()
    }

    /// A new leader keeps the record's entries until it has had time to see those refusals itself.
    pub fn to_record(&self, input: &GuardInput) -> BTreeMap<String, Time> {
        let mut refused_since = BTreeMap::new();
        if input.sources.scrapes.is_none_or(|scrapes| input.clock.now() < scrapes.since + WINDOW) {
            refused_since.clone_from(&input.cluster.snapshot.published.record.refused_since);
        }
        refused_since.extend(self.seen.iter().map(|(tenant, &(since, _))| (tenant.clone(), since)));
        refused_since
    }
}
