//! How a ring differs from the published one: who joined, who left, and why.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{
    model::ClusterInput,
    rules::{membership::ring::Choice, reason::ChangeReason},
    thanos::{Endpoint, Loadable, Ring},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RingChange {
    pub ring: String,
    pub pods: BTreeMap<String, ChangeReason>,
    /// The keys of the settings that differ, and of those the ones that were not set before.
    pub settings: BTreeSet<String>,
    pub new_settings: BTreeSet<String>,
    /// `None` where the ring is not in the file.
    pub members_before: Option<usize>,
    pub members_after: Option<usize>,
}

/// The rings that are removed, and then the others in the order of the file.
pub fn changes(input: &ClusterInput, choices: &[Choice], file: Option<&Loadable>) -> Vec<RingChange> {
    let Some(file) = file.map(Loadable::rings) else { return Vec::new() };
    let removed = input.snapshot.published.rings.missing_from(file).map(|ring| RingChange {
        ring: ring.name.clone(),
        members_before: Some(ring.endpoints.len()),
        ..RingChange::default()
    });
    removed
        .chain(
            std::iter::zip(choices, &*file.0).filter_map(|(choice, ring)| RingChange::between(choice, ring)),
        )
        .collect()
}

impl RingChange {
    pub fn adds_a_pod(&self) -> bool {
        self.pods.values().any(|reason| matches!(reason, ChangeReason::Joined | ChangeReason::Returned))
    }

    fn between(choice: &Choice, after: &Ring) -> Option<Self> {
        let before = choice.input.published;
        if before.is_some_and(|before| before.serves_as(after)) {
            return None;
        }
        let mut change = Self {
            ring: after.name.clone(),
            members_before: before.map(|ring| ring.endpoints.len()),
            members_after: Some(after.endpoints.len()),
            ..Self::default()
        };

        let receivers: HashMap<_, _> =
            choice.receivers.iter().map(|receiver| (receiver.address, receiver)).collect();
        let receiver = |endpoint: &Endpoint| receivers.get(endpoint.address.as_str());
        let name = |member: &Endpoint| choice.input.pod_name_at(member).unwrap_or(&member.address).to_owned();
        let mut old: HashMap<_, _> =
            before.iter().flat_map(|ring| &ring.endpoints).map(|e| (&e.address, e)).collect();
        for endpoint in &after.endpoints {
            let reason = match old.remove(&endpoint.address) {
                Some(old) if old.serves_as(endpoint) => continue,
                Some(_) => ChangeReason::Rewritten,
                None if receiver(endpoint).is_some_and(|receiver| receiver.is_out()) => {
                    ChangeReason::Returned
                }
                None => ChangeReason::Joined,
            };
            change.pods.insert(name(endpoint), reason);
        }
        for endpoint in old.into_values() {
            let reason =
                receiver(endpoint).map_or(ChangeReason::Superseded, |receiver| receiver.reason_to_leave());
            change.pods.entry(name(endpoint)).or_insert(reason);
        }

        // The placeholder's settings are its own, and nobody's edit.
        if let Some(before) = before.filter(|ring| ring.endpoints.is_empty() == after.endpoints.is_empty()) {
            let (old, new) = (before.settings(), after.settings());
            change.settings =
                old.keys().chain(new.keys()).filter(|&key| old.get(key) != new.get(key)).cloned().collect();
            change.new_settings = new.keys().filter(|&key| !old.contains_key(key)).cloned().collect();
        }
        Some(change)
    }

    /// The pods whose move is only as right as the view of them is fresh.
    pub fn moved_by_pods(&self) -> impl Iterator<Item = &String> {
        self.pods.iter().filter(|(_, reason)| reason.rests_on_pods()).map(|(pod, _)| pod)
    }

    pub fn reasons(&self) -> BTreeSet<ChangeReason> {
        let settings = (self.pods.is_empty() || !self.settings.is_empty()).then_some(ChangeReason::Settings);
        self.pods.values().copied().chain(settings).collect()
    }

    /// The pods that moved for `reason`, by ordinal.
    pub fn pods_by(&self, reason: ChangeReason) -> Vec<&str> {
        let mut pods: Vec<_> =
            self.pods.iter().filter(|(_, other)| **other == reason).map(|(pod, _)| pod.as_str()).collect();
        pods.sort_by_key(|pod| (pod.trim_end_matches(|c: char| c.is_ascii_digit()), pod.len()));
        pods
    }
}
