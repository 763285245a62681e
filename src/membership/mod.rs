//! Who belongs in each ring. [`decide`] is the only entry, does no I/O and reads no clock.
//!
//! For each ring a pass lines up a `roster` of seats, one for every candidate and every published
//! member, and brings the `history` of their pods up to date. `joining` and `leaving` then edit a
//! `draft`, which refuses any step that Thanos could not load.
//!
//! [`Memory`] holds only what was observed. What was decided lives in the [`Publication`], and comes
//! back as input once it has been written, so a decision that is dropped leaves no trace.

mod change;
mod draft;
mod drain;
mod history;
mod joining;
mod leaving;
mod limits;
mod memory;
mod orphans;
mod outcome;
mod policy;
mod proposal;
mod reader;
mod record;
mod report;
mod ring;
mod rollout;
mod roster;
mod snapshot;
mod warning;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use change::{Cause, RingChange};
pub use drain::{DRAIN_ANNOTATION, Drain};
pub use limits::{MAX_CANDIDATES, MAX_FILE_BYTES, pods_to_see};
pub use memory::Memory;
pub use policy::{Addressing, Budget, Mode, Policy, RemovalDelay, Zones};
pub use reader::Reader;
pub use record::Record;
pub use report::{Reason, RingReport, Standing};
pub use rollout::Rollout;
pub use snapshot::{Condition, Pod, Pods, Progress, RING_LABEL, Sight, Snapshot, StatefulSet, StatefulSets};
pub use warning::Warning;

use crate::{hashring::Hashrings, time::Time};
use outcome::Outcome;
use ring::RingPass;

/// What the generated ConfigMap stores.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Publication {
    /// Empty if nothing has been published.
    pub rings: Hashrings,
    pub record: Record,
}

#[derive(Debug)]
pub struct Decision {
    /// What should be published now.
    pub publication: Publication,
    /// How that differs from what is, in the order of the file.
    pub changes: Vec<RingChange>,
    /// The rings as they are published, so that a failing write hides nothing.
    pub reports: Vec<RingReport>,
    pub warnings: Vec<Warning>,
    /// When the answer may change even if the cluster does not.
    pub wake: Option<Time>,
}

/// What all the rings of one pass share.
struct Pass<'a> {
    policy: &'a Policy,
    snapshot: &'a Snapshot<'a>,
    /// The StatefulSets of every ring in the base.
    sets_by_ring: BTreeMap<&'a str, Vec<&'a StatefulSet>>,
    now: Time,
}

pub fn decide(policy: &Policy, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> Decision {
    // Without a base, the published file has to stand in for one.
    let base = snapshot.base.unwrap_or(&snapshot.published.rings);
    let mut warnings: Vec<_> = base.lints().into_iter().map(Warning::Base).collect();
    let sets_by_ring = assign_sets(base, snapshot.sets, &mut warnings);
    let pass = Pass { policy, snapshot, sets_by_ring, now };

    let mut published: BTreeMap<_, _> = snapshot.published.rings.identified().collect();
    let (ids, rings): (BTreeSet<_>, Vec<_>) = base
        .identified()
        .map(|(id, base)| (id.clone(), RingPass::new(&pass, base, published.remove(&id), id)))
        .unzip();
    memory.begin_pass(&ids, pass.is_frozen(), now);

    let crowded = limits::crowded(&rings);
    let mut outcomes: Vec<Outcome> = (rings.iter().zip(crowded))
        .map(|(ring, crowded)| match crowded {
            Some(warning) => ring.refuse(warning),
            None => ring.decide(memory.ring(&ring.id)),
        })
        .collect();
    let fits = limits::shrink_to_fit(&rings, &mut outcomes, snapshot.room);

    let mut decision = Decision {
        publication: Publication::default(),
        changes: published.into_values().map(RingChange::removal).collect(),
        reports: Vec::new(),
        warnings,
        wake: None,
    };
    for outcome in outcomes {
        decision.publication.rings.0.push(outcome.ring);
        decision.publication.record.extend(outcome.record);
        decision.changes.extend(outcome.change);
        decision.reports.push(outcome.report);
        decision.warnings.extend(outcome.warnings);
        decision.wake = decision.wake.into_iter().chain(outcome.wake).min();
    }
    if !fits {
        decision.publication = snapshot.published.clone();
        decision.changes.clear();
        decision.reports.iter_mut().for_each(|ring| ring.blocked = Some(Warning::BaseTooLarge.to_string()));
        decision.warnings.push(Warning::BaseTooLarge);
    }
    decision
}

fn assign_sets<'a>(
    base: &'a Hashrings,
    sets: &'a StatefulSets,
    warnings: &mut Vec<Warning>,
) -> BTreeMap<&'a str, Vec<&'a StatefulSet>> {
    let mut by_ring: BTreeMap<_, _> = base.0.iter().map(|ring| (ring.name.as_str(), Vec::new())).collect();
    if by_ring.is_empty() {
        return by_ring;
    }
    for set in sets.values() {
        let name = || set.name.clone();
        match &set.ring {
            None => warnings.push(Warning::NoRingLabel { set: name() }),
            Some(ring) => match by_ring.get_mut(ring.as_str()) {
                Some(sets) => sets.push(set),
                None => warnings.push(Warning::UnknownRing { set: name(), ring: ring.clone() }),
            },
        }
        if set.service.is_empty() {
            warnings.push(Warning::NoService { set: name() });
        }
        if let Some(word) = &set.drain.unreadable {
            warnings.push(Warning::UnreadableDrain { set: name(), word: word.clone() });
        }
    }
    by_ring
}

impl Pass<'_> {
    /// While frozen, no pod's time passes, and nobody joins or leaves on account of a pod.
    fn is_frozen(&self) -> bool {
        match self.snapshot.sight {
            Sight::Current => false,
            // Static mode can tell from a StatefulSet's status when to grow.
            Sight::PodsDenied => self.policy.mode != Mode::Static,
            Sight::Stale => true,
        }
    }
}
