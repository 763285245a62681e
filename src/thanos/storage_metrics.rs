//! How far each tenant's samples are on their way to the bucket, by a receiver's metrics.

use std::collections::BTreeMap;

use super::tenant::TenantId;
use crate::time::Time;

/// The failures are those of all tenants, from the start of the process.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Storage {
    pub is_open: bool,
    pub upload_failures: u64,
    tenants: BTreeMap<TenantId, Tenant>,
    /// One on each line. A string for each would take several times the memory.
    names: String,
}

/// `None` is a series that the answer lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tenant {
    pub has_head: Option<bool>,
    pub has_blocks: Option<bool>,
    pub syncs: Option<u32>,
    /// The epoch, if the answer lacks it.
    pub oldest_sample: Time,
    name_start: u32,
}

/// What is kept of an earlier answer, to tell which tenants have synced since.
#[derive(Debug, Default)]
pub struct EarlierSyncs(Vec<EarlierTenant>);

#[derive(Debug)]
struct EarlierTenant {
    id: TenantId,
    syncs: u32,
    has_empty_head: bool,
}

impl Storage {
    /// It is added if it is new.
    pub fn tenant_mut(&mut self, name: &str) -> &mut Tenant {
        self.tenants.entry(TenantId::of(name)).or_insert_with(|| {
            let name_start = self.names.len() as u32;
            self.names.extend([name, "\n"]);
            Tenant { name_start, ..Tenant::default() }
        })
    }

    pub fn tenants(&self) -> impl ExactSizeIterator<Item = (TenantId, &Tenant)> {
        self.tenants.iter().map(|(&id, tenant)| (id, tenant))
    }

    pub fn name_of(&self, id: TenantId) -> Option<&str> {
        self.names[self.tenants.get(&id)?.name_start as usize..].lines().next()
    }

    pub fn has_samples_of(&self, id: TenantId) -> bool {
        self.tenants.get(&id).is_some_and(Tenant::has_samples)
    }

    /// With its head and its uploads.
    pub fn shows_every_tenant(&self) -> bool {
        let lacking = self.first_tenant(|tenant| tenant.has_head.and(tenant.syncs).is_none());
        lacking.is_none() && (self.is_open || !self.tenants.is_empty())
    }

    pub fn tenant_with_a_head(&self) -> Option<&str> {
        self.first_tenant(|tenant| tenant.has_head != Some(false))
    }

    /// Its folder is nested, so a restarted pod does not open it.
    pub fn tenant_with_a_slash(&self) -> Option<&str> {
        self.names.lines().find(|name| name.contains('/') && self.has_samples_of(TenantId::of(name)))
    }

    pub fn first_tenant(&self, test: impl Fn(&Tenant) -> bool) -> Option<&str> {
        let (id, _) = self.tenants().find(|(_, tenant)| test(tenant))?;
        self.name_of(id)
    }

    /// The first sync may have begun too early, so only the second has seen every block.
    pub fn has_synced_twice_since(&self, earlier: &EarlierSyncs) -> bool {
        self.tenants().all(|(id, tenant)| {
            let before = earlier.get(id).map_or(0, |tenant| tenant.syncs);
            tenant.syncs.is_some_and(|syncs| syncs.saturating_sub(before) >= 2)
        })
    }
}

impl EarlierSyncs {
    pub fn of(storage: &Storage) -> Self {
        let earlier = |(id, tenant): (TenantId, &Tenant)| EarlierTenant {
            id,
            syncs: tenant.syncs.unwrap_or(0),
            has_empty_head: tenant.has_head == Some(false),
        };
        Self(storage.tenants().map(earlier).collect())
    }

    /// Whether its head was empty then, and it has not synced since.
    pub fn has_stood_still(&self, id: TenantId, tenant: &Tenant) -> bool {
        self.get(id).is_some_and(|earlier| earlier.has_empty_head && Some(earlier.syncs) == tenant.syncs)
    }

    fn get(&self, id: TenantId) -> Option<&EarlierTenant> {
        self.0.get(self.0.binary_search_by_key(&id, |tenant| tenant.id).ok()?)
    }
}

/// Whether a tenant that Thanos has deleted stays in its metrics, with counters that stand still.
pub fn shows_deleted_tenants(minor_version: Option<u32>) -> bool {
    matches!(minor_version, Some(..=40))
}

impl Tenant {
    /// It has, unless its metrics show otherwise.
    pub fn has_samples(&self) -> bool {
        self.has_head != Some(false) || self.has_blocks != Some(false)
    }

    pub fn has_samples_from_before(&self, time: Time) -> bool {
        self.has_samples() && self.oldest_sample <= time
    }
}
