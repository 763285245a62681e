//! Which ring each tenant is sent to, and how near it is to its series limit.

use std::collections::HashMap;

use super::{decision::TenantLimit, readings::Reading};
use crate::{
    rules::{
        group::GuardInput,
        health::{Evidence, RefusedTenant},
    },
    thanos::{Hashrings, Ring, TenantTable, is_exact_name},
};

/// Of all rings, in one pass.
pub struct Tenants<'a> {
    file: &'a Hashrings,
    table: TenantTable<'a>,
    refused: &'a [RefusedTenant],
    evidence: &'a Evidence<'a>,
    /// The sums over all pods, as Thanos takes them by default. Empty if no router has a limit.
    head_series: HashMap<&'a str, u64>,
}

impl<'a> Tenants<'a> {
    pub fn new(input: &'a GuardInput, evidence: &'a Evidence, refused: &'a [RefusedTenant]) -> Self {
        let snapshot = input.cluster.snapshot;
        let mut head_series = HashMap::<_, u64>::new();
        if let (Some(scrapes), Some(pods)) = (evidence.scrapes, snapshot.pods)
            && evidence.routers.have_series_limits()
        {
            let answers = pods.values().filter_map(|pod| scrapes.for_receiver(pod));
            for (tenant, series) in answers.flat_map(|answer| &answer.tenants.largest) {
                let sum = head_series.entry(tenant.as_str()).or_default();
                *sum = sum.saturating_add(*series);
            }
        }
        let file = &snapshot.published.rings;
        Self { file, table: TenantTable::new(file), refused, evidence, head_series }
    }

    pub fn may_be_sent_to(&self, tenant: &str, ring: &Ring) -> bool {
        !is_exact_name(tenant)
            || self.table.ring_of(tenant).is_some_and(|index| self.file.0[index].name == ring.name)
    }

    /// `readings` are of the tenant's ring.
    pub fn limit_of(&self, tenant: &str, readings: &[Reading], copies: usize) -> Option<TenantLimit> {
        let limit = self.evidence.routers.series_limit_of(tenant)?;
        let is_refused = self.refused.iter().any(|refused| refused.name == tenant);
        let sum = self.head_series.get(tenant).copied().unwrap_or(0);

        // The members that are down or filling will have their part again.
        let (mut series, mut share) = (0.0, 0.0);
        for reading in readings {
            if let Some(&(_, own)) = reading.tenants.iter().find(|&&(name, _)| name == tenant) {
                series += own as f64;
                share += reading.share;
            }
        }
        let mut counted = sum.max((series / share * copies as f64) as u64);
        if sum >= limit && !is_refused {
            // The routers have a query of their own, which counts each series once.
            counted /= copies.max(1) as u64;
        }
        Some(TenantLimit { limit, counted, is_refused })
    }
}
