//! The tenants of a retiring pod whose samples may be in no bucket yet. One that is gone is not one that is flushed.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    thanos::{EarlierSyncs, Storage, TenantId},
    time::Time,
};

#[derive(Debug, Default)]
pub struct UnshippedTenants {
    /// Those of the last answer, which has their names.
    present: Vec<(TenantId, Deletion)>,
    last_answer: Arc<Storage>,
    /// An empty tenant of the same name counts as missing.
    missing: BTreeSet<String>,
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
        Self { missing: tenant.iter().cloned().collect(), most_at_risk: tenant, ..Self::default() }
    }

    /// What is gone after a restart was not deleted by Thanos.
    pub fn pod_restarted(&mut self) {
        self.present.iter_mut().for_each(|(_, deletion)| *deletion = Deletion::LosesSamples);
    }

    /// `earlier` is given if this Thanos goes on showing the tenants that it has deleted.
    pub fn observe(
        &mut self,
        storage: &Arc<Storage>,
        compacted_until: Option<Time>,
        earlier: Option<&EarlierSyncs>,
    ) {
        self.missing.retain(|name| !storage.has_samples_of(TenantId::of(name)));
        for (id, deletion) in self.present.drain(..) {
            if deletion == Deletion::LosesSamples && !storage.has_samples_of(id) {
                self.missing.extend(self.last_answer.name_of(id).map(Into::into));
            }
        }
        for (id, tenant) in storage.tenants().filter(|(_, tenant)| tenant.has_samples()) {
            let may_be_compacted = compacted_until.is_some_and(|time| tenant.has_samples_from_before(time));
            if tenant.has_head != Some(false) || may_be_compacted {
                self.present.push((id, Deletion::LosesSamples));
            } else if !earlier.is_some_and(|earlier| earlier.has_stood_still(id, tenant)) {
                self.present.push((id, Deletion::Harmless));
            }
        }
        self.last_answer = storage.clone();

        let known = self.most_at_risk.as_deref().map(TenantId::of);
        let present = self.present.iter().find(|&&(id, _)| Some(id) == known).or(self.present.first());
        let present = present.and_then(|&(id, _)| storage.name_of(id));
        self.most_at_risk = self.missing().or(storage.tenant_with_a_slash()).or(present).map(Into::into);
    }

    /// From the last answer.
    pub fn missing(&self) -> Option<&str> {
        self.missing.first().map(String::as_str)
    }

    pub fn most_at_risk(&self) -> Option<&str> {
        self.most_at_risk.as_deref()
    }
}
