//! What Thanos can load and write to. One bad ring takes down every router, for all tenants.

use std::{collections::BTreeMap, num::NonZeroUsize};

use super::{Algorithm, Ring, Sharding};

/// What is known of the processes that read a ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Routers {
    pub replication_factor: Option<NonZeroUsize>,
    /// Their global flag, which a ring's own algorithm overrides.
    pub algorithm: Option<Algorithm>,
}

/// How many endpoints each zone has. A ring without zones is one zone with an empty name.
#[derive(Clone, Debug, Default)]
pub struct ZoneSizes<'a>(BTreeMap<&'a str, usize>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Defect {
    #[error(
        "it would have fewer than {floor} members, the least that replication needs; scale up or mend the \
         pods"
    )]
    BelowFloor { floor: usize },
    #[error("hashmod supports neither zones nor shuffle sharding; set \"algorithm\": \"ketama\"")]
    NeedsKetama,
    #[error(
        "its zones would be too uneven to place {copies} copies, and Thanos would hang; grow the smallest \
         zone"
    )]
    UnevenZones { copies: usize },
    #[error("it would have fewer members than its shard_size of {shard_size}; scale up or lower shard_size")]
    ShardAboveRing { shard_size: i64 },
    #[error(
        "a shard of {shard_size} needs {needed} members in every zone; scale up or lower that shard_size"
    )]
    ShardAboveZone { shard_size: i64, needed: usize },
    #[error("a shard of {shard_size} cannot hold {copies} copies; raise that shard_size")]
    ShardBelowCopies { shard_size: i64, copies: usize },
}

impl Defect {
    /// Whether a ring with this defect takes no write at all, so that the placeholder is no worse.
    pub fn is_total(&self) -> bool {
        !matches!(self, Self::ShardAboveZone { .. } | Self::ShardBelowCopies { .. })
    }
}

impl Routers {
    /// The replication factor for every purpose but the floor.
    pub fn copies(self) -> usize {
        self.replication_factor.map_or(1, NonZeroUsize::get)
    }

    /// The fewest members that a ring may have. Guessing low would make the routers exit, so an
    /// unknown replication factor is taken as the usual 3, unless the ring is meant to be smaller.
    pub fn floor(self, meant_size: usize) -> usize {
        self.replication_factor.map_or(meant_size.clamp(1, 3), NonZeroUsize::get)
    }

    pub fn algorithm_of(self, ring: &Ring) -> Option<Algorithm> {
        ring.own_algorithm().or(self.algorithm)
    }

    /// The check that every ring passes before it is published: `settings` around endpoints in `zones`.
    pub fn check(self, settings: &Ring, zones: &ZoneSizes, floor: usize) -> Result<(), Defect> {
        let sharding = settings.active_sharding();
        let hashmod = self.algorithm_of(settings) == Some(Algorithm::Hashmod);
        if hashmod && (sharding.is_some() || zones.iter().any(|(zone, _)| !zone.is_empty())) {
            return Err(Defect::NeedsKetama);
        }
        if zones.total() < floor {
            return Err(Defect::BelowFloor { floor });
        }
        if self.copies() > zones.placeable_copies() {
            return Err(Defect::UnevenZones { copies: self.copies() });
        }
        sharding.map_or(Ok(()), |sharding| self.check_shards(sharding, zones))
    }

    fn check_shards(self, sharding: &Sharding, zones: &ZoneSizes) -> Result<(), Defect> {
        let wanted = |shard_size: i64| usize::try_from(shard_size).unwrap_or(0);
        if wanted(sharding.shard_size) > zones.total() {
            return Err(Defect::ShardAboveRing { shard_size: sharding.shard_size });
        }
        let (zone_count, smallest) = if sharding.zone_awareness_disabled {
            (1, zones.total())
        } else {
            (zones.count(), zones.smallest())
        };
        let overrides = sharding.overrides.iter().filter(|o| o.has_matcher() && !o.tenants.is_empty());
        for shard_size in overrides.map(|o| o.shard_size).chain([sharding.shard_size]) {
            let needed = wanted(shard_size).div_ceil(zone_count);
            if needed > smallest {
                return Err(Defect::ShardAboveZone { shard_size, needed });
            }
            if needed * zone_count < self.copies() {
                return Err(Defect::ShardBelowCopies { shard_size, copies: self.copies() });
            }
        }
        Ok(())
    }

    /// Whether every series still reaches enough replicas when the `down` among `zones` take no writes.
    pub fn quorum_holds(self, zones: &ZoneSizes, down: &ZoneSizes) -> bool {
        let copies = self.copies();
        if zones.total() < copies {
            return false;
        }
        let quorum = if copies == 2 { 1 } else { copies / 2 + 1 };
        let copies_per_zone = copies.div_ceil(zones.count());
        down.iter().map(|(_, down)| down.min(copies_per_zone)).sum::<usize>() <= copies - quorum
    }
}

impl<'a> ZoneSizes<'a> {
    pub fn add(&mut self, zone: &'a str) {
        *self.0.entry(zone).or_default() += 1;
    }

    pub fn remove(&mut self, zone: &str) {
        match self.0.get_mut(zone) {
            Some(size @ 2..) => *size -= 1,
            _ => drop(self.0.remove(zone)),
        }
    }

    pub fn of(&self, zone: &str) -> usize {
        self.0.get(zone).copied().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, usize)> {
        self.0.iter().map(|(zone, size)| (*zone, *size))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn total(&self) -> usize {
        self.0.values().sum()
    }

    pub fn are_equal(&self) -> bool {
        self.smallest() * self.count() == self.total()
    }

    fn smallest(&self) -> usize {
        self.0.values().copied().min().unwrap_or(0)
    }

    /// Ketama never lets a zone get two copies ahead of another, and searches for ever if it must.
    pub(super) fn placeable_copies(&self) -> usize {
        let most_per_zone = self.smallest() + 1;
        self.0.values().map(|size| most_per_zone.min(*size)).sum()
    }
}

impl<'a> FromIterator<&'a str> for ZoneSizes<'a> {
    fn from_iter<I: IntoIterator<Item = &'a str>>(zones: I) -> Self {
        let mut sizes = Self::default();
        zones.into_iter().for_each(|zone| sizes.add(zone));
        sizes
    }
}

#[cfg(test)]
mod tests {
    use super::{Defect::*, *};
    use crate::hashring::Hashrings;

    fn routers(copies: usize) -> Routers {
        Routers { replication_factor: NonZeroUsize::new(copies), algorithm: None }
    }

    /// One letter an endpoint, naming its zone; a dot has none.
    fn zones(letters: &str) -> ZoneSizes<'_> {
        (0..letters.len()).map(|i| letters[i..=i].trim_matches('.')).collect()
    }

    fn check(settings: &str, letters: &str, copies: usize) -> Result<(), Defect> {
        let rings = Hashrings::read(&format!("[{{{settings}}}]")).unwrap();
        routers(copies).check(&rings.0[0], &zones(letters), copies)
    }

    fn sharded(config: &str, letters: &str) -> Result<(), Defect> {
        check(&format!(r#""shuffle_sharding_config":{{{config}}}"#), letters, 3)
    }

    #[test]
    fn a_ring_needs_an_endpoint_for_each_copy() {
        assert_eq!(check("", "..", 3), Err(BelowFloor { floor: 3 }));
        assert_eq!(check("", "...", 3), Ok(()));
    }

    #[test]
    fn an_unknown_replication_factor_gives_a_floor_of_three_at_most() {
        assert_eq!([0, 1, 2, 3, 9].map(|size| routers(0).floor(size)), [1, 1, 2, 3, 3]);
        assert_eq!(routers(5).floor(2), 5);
    }

    #[test]
    fn hashmod_under_any_name_takes_no_zones_and_no_shards() {
        assert_eq!(check(r#""algorithm":"hashmod""#, "abc", 3), Err(NeedsKetama));
        assert_eq!(check(r#""algorithm":"Ketama""#, "abc", 3), Err(NeedsKetama));
        let shards = r#""algorithm":"hashmod","shuffle_sharding_config":{"shard_size":3}"#;
        assert_eq!(check(shards, "...", 3), Err(NeedsKetama));
    }

    #[test]
    fn zones_that_would_hang_the_ring_builder_are_refused() {
        assert_eq!(check("", "abbb", 4), Err(UnevenZones { copies: 4 }));
        assert_eq!(check("", "abccc", 5), Err(UnevenZones { copies: 5 }));
        assert_eq!(check("", "abb", 3), Ok(()));
        assert_eq!(check("", "abbbb", 3), Ok(()));
    }

    #[test]
    fn every_shard_must_fit_and_hold_all_copies() {
        assert_eq!(sharded(r#""shard_size":4"#, "..."), Err(ShardAboveRing { shard_size: 4 }));
        assert_eq!(sharded(r#""shard_size":4"#, "abbcc"), Err(ShardAboveZone { shard_size: 4, needed: 2 }));
        assert_eq!(sharded(r#""shard_size":4,"zone_awareness_disabled":true"#, "abbcc"), Ok(()));
        assert_eq!(sharded(r#""shard_size":2"#, "...."), Err(ShardBelowCopies { shard_size: 2, copies: 3 }));
        assert_eq!(sharded(r#""shard_size":2"#, "abc"), Ok(()));
    }

    #[test]
    fn an_override_counts_only_if_thanos_would_apply_it() {
        let with =
            |matcher| format!(r#""shard_size":3,"overrides":[{{"shard_size":6,"tenants":["t"]{matcher}}}]"#);
        let exact = with(r#","tenant_matcher_type":"exact""#);
        assert_eq!(sharded(&exact, "...."), Err(ShardAboveZone { shard_size: 6, needed: 6 }));
        assert_eq!(sharded(&with(""), "...."), Ok(()));
    }

    #[test]
    fn quorum_survives_one_copy_of_three_or_two() {
        for (copies, members, down, holds) in [
            (3, ".....", ".", true),
            (3, ".....", "..", false),
            (3, "aabbcc", "aa", true),
            (3, "aabbcc", "ab", false),
            (3, "aaabbb", "aa", false),
            (2, "...", ".", true),
            (1, "...", ".", false),
            (0, "...", "", true),
            (0, "", "", false),
        ] {
            assert_eq!(
                routers(copies).quorum_holds(&zones(members), &zones(down)),
                holds,
                "{copies} {members} {down}"
            );
        }
    }
}
