//! A router's `head_series_limit`, by its metrics. At that limit, it answers all of a tenant's writes with a 429.

use std::collections::BTreeMap;

use super::tenant::{TenantId, short_name};

const MOST_LIMITS: usize = 50_000;
const MOST_REFUSED_TENANTS: usize = 1_000;

/// A limit of 0 is none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SeriesLimits {
    default: u64,
    by_tenant: BTreeMap<TenantId, u64>,
    /// By tenant, since the process started.
    pub refused_requests: BTreeMap<String, u64>,
}

impl SeriesLimits {
    /// The empty tenant stands for the default.
    pub fn add_limit(&mut self, tenant: &str, limit: u64) {
        if tenant.is_empty() {
            self.default = limit;
        } else if self.by_tenant.len() < MOST_LIMITS {
            self.by_tenant.insert(TenantId::of(&short_name(tenant)), limit);
        }
    }

    pub fn add_refusals(&mut self, tenant: &str, requests: u64) {
        if self.refused_requests.len() < MOST_REFUSED_TENANTS {
            self.refused_requests.insert(short_name(tenant), requests);
        }
    }

    pub fn are_any(&self) -> bool {
        self.default > 0 || !self.by_tenant.is_empty()
    }

    pub fn of(&self, tenant: &str) -> Option<u64> {
        let limit = self.by_tenant.get(&TenantId::of(tenant)).copied().unwrap_or(self.default);
        (limit > 0).then_some(limit)
    }
}
