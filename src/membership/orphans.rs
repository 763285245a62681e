//! Members whose StatefulSet is gone. They stay for a while, because deleting one with
//! `--cascade=orphan` and creating it again is how volumes are resized.

use std::collections::{BTreeMap, BTreeSet};

use super::{Cause, Sight, memory::RingMemory, ring::RingPass, roster::Role, snapshot::pod_name};
use crate::hashring::Endpoint;

impl<'a> RingPass<'a> {
    /// The role of the members of each StatefulSet that is gone.
    pub fn orphan_roles(&self, others: &[&'a Endpoint], memory: &mut RingMemory) -> BTreeMap<&'a str, Role> {
        let (pass, now) = (self.pass, self.pass.now);
        let is_in_a_ring = |set: &str| {
            let ring = pass.snapshot.sets.get(set).and_then(|set| set.ring.as_deref());
            ring.is_some_and(|ring| pass.sets_by_ring.contains_key(ring))
        };
        let mut any_available = BTreeMap::<&str, bool>::new();
        for (set, ordinal) in others.iter().filter_map(|e| pass.policy.addressing.pod_at(&e.address)) {
            if !is_in_a_ring(set) {
                let is_down = pass.snapshot.condition(&pod_name(set, ordinal)).is_down();
                *any_available.entry(set).or_default() |= !is_down || pass.is_frozen();
            }
        }

        // After a restart any pod may be an orphan, unless the base simply lists the ring by hand.
        let addresses =
            |endpoints: &'a [Endpoint]| endpoints.iter().map(|e| &e.address).collect::<BTreeSet<_>>();
        let known = memory.sets.take().unwrap_or_else(|| {
            let by_hand =
                self.sets.is_empty() && addresses(self.members()) == addresses(&self.base.endpoints);
            any_available.keys().filter(|_| !by_hand).map(|&set| (set.into(), None)).collect()
        });
        let remembered = memory.sets.insert(self.sets.iter().map(|set| (set.name.clone(), None)).collect());
        let mut roles = BTreeMap::new();
        for (set, any_available) in any_available {
            let Some(gone_since) = known.get(set).map(|since| since.unwrap_or(now)) else { continue };
            remembered.insert(set.into(), Some(gone_since));
            let until = gone_since + pass.policy.disruption_grace;
            let stays = any_available && (now < until || pass.snapshot.sight == Sight::Stale);
            roles.insert(set, if stays { Role::Orphan { until } } else { Role::Leaving(Cause::Orphaned) });
        }
        roles
    }
}
