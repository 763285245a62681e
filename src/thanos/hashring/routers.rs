//! Every router loads every ring, so a ring must suit them all.

use std::{collections::BTreeSet, num::NonZeroUsize};

use super::{
    quorum,
    quorum::Member,
    ring::Algorithm,
    ring::Ring,
    usable::{Defect, RouterFlags},
    zones::ZoneSizes,
};

/// The distinct flags of the processes that read the file. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routers(BTreeSet<RouterFlags>);

impl Routers {
    /// `stated` stands for routers that cannot be seen, so it adds to those `found` and overrides nothing.
    /// Each side fills in what the other does not know.
    pub fn new(stated: RouterFlags, found: impl IntoIterator<Item = RouterFlags>) -> Self {
        let found = Self(found.into_iter().map(|flags| flags.or(stated)).collect());
        let strictest = RouterFlags {
            replication_factor: found.0.iter().filter_map(|flags| flags.replication_factor).max(),
            algorithm: found.global_algorithm(),
        };
        let is_needed = found.0.is_empty() || stated != RouterFlags::default();
        Self(found.0.into_iter().chain(is_needed.then(|| stated.or(strictest))).collect())
    }

    /// As if those that exit on this ring's zones or shards had ketama. Others are using those zones.
    pub fn overlooking_zones_of(&self, ring: &Ring) -> Self {
        let zones = ring.zone_sizes();
        let lenient = |&flags: &RouterFlags| match flags.check(ring, &zones) {
            Err(Defect::NeedsKetama) => RouterFlags { algorithm: Some(Algorithm::Ketama), ..flags },
            _ => flags,
        };
        Self(self.0.iter().map(lenient).collect())
    }

    /// As if none asked for more copies than this ring can hold. Others are using it as it is.
    pub fn overlooking_size_of(&self, ring: &Ring) -> Self {
        let zones = ring.zone_sizes();
        let lenient = |&flags: &RouterFlags| {
            let with = |copies| RouterFlags {
                replication_factor: flags.replication_factor.and(NonZeroUsize::new(copies)),
                ..flags
            };
            let fits =
                |flags: &RouterFlags| RouterFlags { algorithm: None, ..*flags }.check(ring, &zones).is_ok();
            (1..=flags.copies().min(zones.placeable_copies())).rev().map(with).find(fits).unwrap_or(flags)
        };
        Self(self.0.iter().map(lenient).collect())
    }

    /// Whether any two are known to differ.
    pub fn disagree(&self) -> bool {
        let factors: BTreeSet<_> = self.0.iter().filter_map(|flags| flags.replication_factor).collect();
        let algorithms: BTreeSet<_> = self.0.iter().filter_map(|flags| flags.algorithm).collect();
        factors.len() > 1 || algorithms.len() > 1
    }

    pub fn all_use_hashmod(&self) -> bool {
        self.0.iter().all(|flags| flags.algorithm == Some(Algorithm::Hashmod))
    }

    pub fn all_have_known_algorithms(&self) -> bool {
        self.0.iter().all(|flags| flags.algorithm.is_some())
    }

    /// The highest, if all are known.
    pub fn replication_factor(&self) -> Option<usize> {
        self.0.iter().try_fold(0, |highest, flags| Some(flags.replication_factor?.get().max(highest)))
    }

    /// Hashmod if any has it, since that allows less.
    pub fn global_algorithm(&self) -> Option<Algorithm> {
        self.0.iter().filter_map(|flags| flags.algorithm).min()
    }

    pub fn use_hashmod_for(&self, ring: &Ring) -> bool {
        ring.own_algorithm().or(self.global_algorithm()) == Some(Algorithm::Hashmod)
    }

    /// The fewest members that a ring may have, if it has `wanted` pods and lists `listed` now. Guessing low
    /// would make routers exit, so an unknown replication factor is taken as the usual 3. A ring that already
    /// runs smaller than the floor, or than that guess, has shown that it can.
    pub fn floor(&self, wanted: usize, listed: usize, is_serving: bool) -> usize {
        let guess = if listed == 0 { wanted } else { wanted.min(listed) }.clamp(1, 3);
        let factors = self.0.iter().map(|flags| flags.replication_factor.map_or(guess, NonZeroUsize::get));
        factors.fold(1, usize::max).min(if is_serving { listed } else { usize::MAX })
    }

    pub fn check(&self, settings: &Ring, zones: &ZoneSizes) -> Result<(), Defect> {
        self.0.iter().rev().try_for_each(|flags| flags.check(settings, zones))
    }

    /// How many more copies any series can lose under any router. `None` if quorum is lost.
    pub fn spare_copies(&self, settings: &Ring, members: &[Member]) -> Option<usize> {
        self.0.iter().map(|&flags| quorum::spare_copies(flags, settings, members)).min().flatten()
    }

    /// The same for each router, without relying on which endpoints hashmod makes neighbours: any ring
    /// change alters that.
    pub fn spare_copies_in_any_order(&self, settings: &Ring, members: &[Member]) -> Vec<Option<usize>> {
        self.0.iter().map(|&flags| quorum::spare_copies_in_any_order(flags, settings, members)).collect()
    }
}

impl Default for Routers {
    fn default() -> Self {
        Self([RouterFlags::default()].into())
    }
}

#[cfg(test)]
mod tests {
    use super::{Algorithm::*, *};

    #[test]
    fn routers_that_disagree_give_the_stricter_answer() {
        let flags = |n: usize, algorithm| RouterFlags { replication_factor: n.try_into().ok(), algorithm };
        let routers = Routers::new(flags(0, None), [flags(3, Some(Ketama)), flags(1, Some(Hashmod))]);
        assert_eq!((routers.replication_factor(), routers.global_algorithm()), (Some(3), Some(Hashmod)));
    }
}
