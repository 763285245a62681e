//! Pods that will not get well by themselves.

use crate::{
    model::{RingInput, Stranded, Warning},
    rules::PodHistories,
};

pub(super) fn warnings(ring: &RingInput, histories: &PodHistories) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for candidate in &ring.candidates {
        let Some(pod) = candidate.pod else { continue };
        let name = || candidate.name.clone();
        match pod.stranded.as_deref() {
            Some(Stranded::OnNode(node)) => {
                warnings.push(Warning::LostNode { pod: name(), node: node.clone() })
            }
            Some(Stranded::ByClaims(claims)) => warnings.push(Warning::ClaimOnLostNode {
                namespace: ring.policy.addressing.namespace.clone(),
                pod: name(),
                claims: claims.join(" "),
            }),
            None => {}
        }
        if histories.keeps_restarting(&candidate.name) {
            warnings.push(Warning::KeepsRestarting { pod: name(), was_killed: pod.killed_at.is_some() });
        }
    }
    warnings
}
