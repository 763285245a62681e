//! The tenants of a retiring pod whose samples may be in no bucket yet. One that is gone is not one that is flushed.

use std::collections::BTreeMap;

use crate::{thanos::Storage, time::Time};

#[derive(Debug, Default)]
pub struct UnshippedTenants {
    by_name: BTreeMap<String, Deletion>,
    /// The one to store in the record.
    most_at_risk: Option<String>,
}

/// What it would mean if a running Thanos deleted the tenant, as it does with one that stays idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Deletion {
    /// It uploads the tenant's blocks first, and the head is empty.
    Harmless,
    LosesSamples,
}

impl UnshippedTenants {
    pub fn from_record(tenant: Option<String>) -> Self {
        let by_name = tenant.iter().map(|name| (name.clone(), Deletion::LosesSamples)).collect();
        Self { by_name, most_at_risk: tenant }
    }

    /// What is gone after a restart was not deleted by Thanos.
    pub fn pod_restarted(&mut self) {
        self.by_name.values_mut().for_each(|deletion| *deletion = Deletion::LosesSamples);
    }

    /// `earlier` is an earlier answer, if this Thanos goes on showing the tenants that it has deleted.
    pub fn observe(&mut self, storage: &Storage, compacted_until: Option<Time>, earlier: Option<&Storage>) {
        self.by_name.retain(|_, deletion| *deletion == Deletion::LosesSamples);
        for (name, tenant) in storage.tenants.iter().filter(|(_, tenant)| tenant.has_samples()) {
            let may_be_compacted = compacted_until.is_some_and(|time| tenant.has_samples_from_before(time));
            let is_harmless = tenant.head_series == Some(0) && !may_be_compacted;
            let stands_still = earlier.is_some_and(|earlier| earlier.tenants.get(name) == Some(tenant));
            if is_harmless && stands_still {
                self.by_name.remove(name);
            } else {
                self.by_name.insert(
                    name.clone(),
                    if is_harmless { Deletion::Harmless } else { Deletion::LosesSamples },
                );
            }
        }
        let known = self.most_at_risk.as_deref().filter(|name| self.by_name.contains_key(*name));
        let any = || self.by_name.keys().next().map(String::as_str);
        self.most_at_risk = self
            .missing_from(storage)
            .or(storage.tenant_with_a_slash())
            .or(known)
            .or_else(any)
            .map(Into::into);
    }

    /// An empty tenant of the same name counts as missing.
    pub fn missing_from(&self, storage: &Storage) -> Option<&str> {
        let is_there = |name: &str| storage.tenants.get(name).is_some_and(|tenant| tenant.has_samples());
        self.by_name.keys().map(String::as_str).find(|name| !is_there(name))
    }

    pub fn most_at_risk(&self) -> Option<&str> {
        self.most_at_risk.as_deref()
    }
}
