//! The cluster at one moment.

use std::collections::HashSet;

use super::{
    address::{Addressing, DomainEvidence, LookUp, PodId, Suffix},
    policy::{Mode, Policy},
    record::Record,
    slices::Slices,
    workload::{Condition, Pod, Pods, StatefulSet, StatefulSets},
};
use crate::{
    thanos::{Endpoint, Hashrings, Shipping, StorageHarm, StorageSpec},
    time::Time,
};

pub struct Snapshot<'a> {
    /// The last usable base, if there has been one.
    pub base: Option<&'a Hashrings>,
    pub sets: &'a StatefulSets,
    /// The pods as last seen, if they ever were.
    pub pods: Option<&'a Pods>,
    /// Unless they cannot be read.
    pub slices: Option<&'a Slices>,
    pub domain_evidence: &'a DomainEvidence,
    pub freshness: Freshness,
    pub published: &'a Publication,
    /// How many bytes the file may take.
    pub room: usize,
}

/// How far the StatefulSets and pods of a snapshot can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Current,
    /// The StatefulSets are current, but the Role hides the pods.
    PodsDenied,
    /// For a stalled watch, `since` is its last sign of life.
    Stale {
        since: Time,
    },
}

/// What the generated ConfigMap stores.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Publication {
    /// Empty if nothing has been published.
    pub rings: Hashrings,
    pub record: Record,
}

impl<'a> Snapshot<'a> {
    /// For a look at the rings as they are published.
    pub fn without_base(sets: &'a StatefulSets, pods: Option<&'a Pods>, published: &'a Publication) -> Self {
        Self {
            base: None,
            sets,
            pods,
            slices: None,
            domain_evidence: &DomainEvidence::Lacking,
            freshness: Freshness::Current,
            published,
            room: usize::MAX,
        }
    }

    pub fn pod(&self, name: &str) -> Option<&'a Pod> {
        self.pods?.get(name).map(Box::as_ref)
    }

    /// The pods that are named after this StatefulSet, whether it exists or not.
    pub fn pods_of(&self, set: &str) -> impl Iterator<Item = (&'a str, &'a Pod)> {
        // A dot sorts just after a dash.
        let names = format!("{set}-")..format!("{set}.");
        let pods = self.pods.map(|pods| pods.range(names)).unwrap_or_default();
        pods.filter(move |(name, _)| PodId::named(name).is_some_and(|pod| pod.set == set))
            .map(|(name, pod)| (name.as_str(), &**pod))
    }

    /// What the newest template of `set` is compared with: its oldest member, or else its oldest pod. So a revert to
    /// the template under which the samples were written is no change.
    pub fn storage_in_use(&self, set: &StatefulSet) -> StorageSpec {
        let running = || self.pods_of(&set.name).filter(|(_, pod)| pod.created.is_some());
        if running().all(|(_, pod)| pod.storage == set.storage) {
            return set.storage;
        }
        let members: HashSet<_> =
            self.published.rings.endpoints().filter_map(|member| member.address.split('.').next()).collect();
        let oldest = running().min_by_key(|(name, pod)| (!members.contains(name), pod.created));
        oldest.map_or(set.storage, |(_, pod)| pod.storage)
    }

    /// What a rollout of `set` would cost.
    pub fn storage_harms(&self, set: &StatefulSet) -> Vec<StorageHarm> {
        let mut harms = self.storage_in_use(set).harms_of_replacing_with(&set.storage);
        if self
            .outdated_pods(set)
            .any(|pod| pod.storage.is_ephemeral && pod.storage.shipping == Shipping::NoBucket)
        {
            harms.push(StorageHarm::DestroysSamples);
        }
        harms
    }

    /// The first of those that its annotation does not accept.
    pub fn storage_harm(&self, set: &StatefulSet) -> Option<StorageHarm> {
        self.storage_harms(set).into_iter().find(|&harm| !set.accepts(harm, set.storage))
    }

    /// Those that a rollout of `set` has still to replace.
    pub fn outdated_pods(&self, set: &StatefulSet) -> impl Iterator<Item = &'a Pod> {
        let pods = self.pods_of(&set.name).map(|(_, pod)| pod);
        pods.filter(|pod| {
            set.progress.update_revision.is_some() && pod.created.is_some() && !set.has_updated(pod)
        })
    }

    /// Static mode can tell from a StatefulSet's status when to grow, so there a Role may hide the pods for good.
    pub fn does_without_pods(&self, policy: &Policy) -> bool {
        self.freshness == Freshness::PodsDenied && policy.mode == Mode::Static
    }

    /// What the addresses of a ring's `members` end in, if the flags would change that.
    pub(super) fn old_suffix(&self, members: &'a [Endpoint], addressing: &Addressing) -> Option<Suffix<'a>> {
        let is_candidate = |host: &str| {
            host.split('.').next().and_then(PodId::named).is_some_and(|pod| self.sets.contains_key(pod.set))
        };
        let mut parts = members.iter().filter_map(|member| addressing.split(&member.address));
        Some(parts.find(|&(host, suffix)| suffix != addressing.suffix() && is_candidate(host))?.1)
    }

    /// What would tell whether a ring with these `members` can take a new `--cluster-domain`.
    pub fn look_up(&self, members: &'a [Endpoint], addressing: &Addressing) -> Option<LookUp> {
        const ENOUGH: usize = 3;
        let flags = addressing.suffix();
        let old = self.old_suffix(members, addressing).filter(|old| old.domain != flags.domain)?;
        let serving = members.iter().filter(|member| !self.condition(&member.address, addressing).is_down());
        let hosts = serving.filter_map(|member| Some(addressing.split(&member.address)?.0));
        let addresses: Vec<_> =
            hosts.take(ENOUGH).map(|host| [old, flags].map(|end| addressing.address(host, end))).collect();
        (!addresses.is_empty()).then(|| LookUp { old_domain: old.domain.into(), addresses })
    }

    /// Of the pod at a published address.
    pub fn condition(&self, address: &str, addressing: &Addressing) -> Condition {
        let Some(name) = self.pods.and(addressing.pod_name_at(address)) else {
            return Condition::Unknown;
        };
        let answers = |pod: &&Pod| {
            pod.host
                .as_ref()
                .is_none_or(|host| address.strip_prefix(host).is_some_and(|rest| rest.starts_with('.')))
        };
        self.pod(name).filter(answers).map_or(Condition::Missing, |pod| pod.condition)
    }
}
