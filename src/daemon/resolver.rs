//! Looks names up beside the loop, while members are listed under another domain than `--cluster-domain`.

use std::time::Duration;

use tokio::task::JoinSet;

use crate::{
    k8s::weigh_domain,
    model::{DomainEvidence, LookUp},
    time::Time,
};

/// As long as DNS caches an answer.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Resolver {
    /// At most one.
    pub call: JoinSet<DomainEvidence>,
    next_call: Time,
}

impl Resolver {
    /// Outside a pod, the cluster's names say nothing.
    pub fn first_evidence() -> DomainEvidence {
        let is_in_a_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        if is_in_a_pod { DomainEvidence::Awaited } else { DomainEvidence::Lacking }
    }

    /// Returns when to be called again.
    pub fn look_up(&mut self, wanted: Option<&LookUp>, evidence: &DomainEvidence, now: Time) -> Option<Time> {
        let wanted = wanted.filter(|_| *evidence != DomainEvidence::Lacking && self.call.is_empty())?;
        if now >= self.next_call {
            self.next_call = now + LOOK_AGAIN_AFTER;
            self.call.spawn(weigh_domain(wanted.clone(), evidence.clone()));
        }
        Some(self.next_call)
    }
}
