//! Sizes past which a ring is left as it is. The largest offender is refused first, so that one
//! slip does not stop the other rings.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{Addressing, StatefulSet, Warning, outcome::Outcome, ring::RingPass, snapshot::pod_name};
use crate::hashring::{Hashrings, Ring};

pub const MAX_CANDIDATES: usize = 10_000;
/// What a ConfigMap can hold.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// For each ring, why it is refused, if it is. Only counts, so a wild `spec.replicas` allocates nothing.
pub(super) fn crowded(rings: &[RingPass]) -> Vec<Option<Warning>> {
    let mut sizes: Vec<_> = rings.iter().map(RingPass::candidates).enumerate().collect();
    sizes.sort_by_key(|&(_, candidates)| candidates);
    let mut refusals = vec![None; rings.len()];
    let mut total = 0;
    for (index, candidates) in sizes {
        total += candidates;
        if total > MAX_CANDIDATES {
            let ring = &rings[index];
            let largest = ring.sets.iter().max_by_key(|set| set.ordinals.len());
            refusals[index] = largest.map(|set| Warning::TooManyCandidates {
                ring: ring.base.name.clone(),
                set: set.name.clone(),
                replicas: set.ordinals.len(),
            });
        }
    }
    refusals
}

/// Refuses the rings that grew most until the file fits in `room`, and says whether it does.
pub(super) fn shrink_to_fit(rings: &[RingPass], outcomes: &mut [Outcome], room: usize) -> bool {
    let sizes: Vec<_> = outcomes.iter().map(|outcome| outcome.ring.json_len()).collect();
    let brackets_and_commas = sizes.len() + 1;
    let mut total = sizes.iter().sum::<usize>() + brackets_and_commas;
    if total <= room {
        return true;
    }
    let growth = |index: usize| sizes[index].saturating_sub(rings[index].published.map_or(0, Ring::json_len));
    let mut grown: Vec<_> =
        (0..rings.len()).map(|index| (growth(index), index)).filter(|(by, _)| *by > 0).collect();
    grown.sort_by_key(|&(by, _)| Reverse(by));
    for (_, index) in grown {
        outcomes[index] = rings[index].refuse(Warning::FileTooLarge { ring: rings[index].base.name.clone() });
        total = total - sizes[index] + outcomes[index].ring.json_len();
        if total <= room {
            return true;
        }
    }
    false
}

/// The pods that a decision could read, for a Role that can only get them by name.
pub fn pods_to_see<'a>(
    sets: impl Iterator<Item = &'a StatefulSet>,
    published: Option<&Hashrings>,
    addressing: &Addressing,
) -> BTreeSet<String> {
    let members = (published.iter().flat_map(|rings| &rings.0).flat_map(|ring| &ring.endpoints))
        .filter_map(|endpoint| addressing.pod_at(&endpoint.address))
        .map(|(set, ordinal)| pod_name(set, ordinal));
    let candidates = (sets.filter(|set| set.ordinals.len() <= MAX_CANDIDATES))
        .flat_map(|set| set.ordinals.clone().map(|ordinal| set.pod_name(ordinal)));
    members.chain(candidates.take(MAX_CANDIDATES)).collect()
}
