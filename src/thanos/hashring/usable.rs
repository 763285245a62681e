//! What Thanos can load and write to. One bad ring takes down every router, for all tenants.

use std::{fmt, num::NonZeroUsize};

use serde::{Deserialize, Serialize};

use super::{read::FileError, ring::Algorithm, ring::Ring, sharding::Sharding, zones::ZoneSizes};

/// What is known of a process that reads the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RouterFlags {
    pub replication_factor: Option<NonZeroUsize>,
    /// Their global flag, which a ring's own algorithm overrides.
    pub algorithm: Option<Algorithm>,
}

/// Why Thanos could not use a ring, or a file.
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
    #[error("even without new members it would pass the 1 MiB that a ConfigMap holds; shorten the base")]
    TooLarge,
    #[error(transparent)]
    Unreadable(#[from] FileError),
    #[error("it would not read back as it was written; look for an odd value in the base")]
    Unstable,
}

impl Defect {
    /// Whether a ring with this defect takes no write at all, so that the placeholder is no worse.
    pub fn is_total(&self) -> bool {
        !matches!(self, Self::ShardAboveZone { .. } | Self::ShardBelowCopies { .. })
    }
}

impl fmt::Display for RouterFlags {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let factor = self.replication_factor.map_or("unknown".into(), |factor| factor.to_string());
        let algorithm = self.algorithm.map_or("algorithm unknown".into(), |algorithm| algorithm.to_string());
        write!(f, "replication factor {factor}, {algorithm}")
    }
}

impl RouterFlags {
    /// With what is unknown taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            replication_factor: self.replication_factor.or(other.replication_factor),
            algorithm: self.algorithm.or(other.algorithm),
        }
    }

    /// The replication factor for every purpose but the floor.
    pub fn copies(self) -> usize {
        self.replication_factor.map_or(1, NonZeroUsize::get)
    }

    pub fn algorithm_of(self, ring: &Ring) -> Option<Algorithm> {
        ring.own_algorithm().or(self.algorithm)
    }

    /// Whether this process could use `settings` around endpoints in `zones`.
    pub fn check(self, settings: &Ring, zones: &ZoneSizes) -> Result<(), Defect> {
        let sharding = settings.active_sharding();
        let hashmod = self.algorithm_of(settings) == Some(Algorithm::Hashmod);
        if hashmod && (sharding.is_some() || zones.iter().any(|(zone, _)| !zone.is_empty())) {
            return Err(Defect::NeedsKetama);
        }
        if zones.total() < self.copies() {
            return Err(Defect::BelowFloor { floor: self.copies() });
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
            // Such a shard keeps its endpoints' zones, in whatever mix it draws.
            if sharding.zone_awareness_disabled
                && zones.most_uneven_part(needed).placeable_copies() < self.copies()
            {
                return Err(Defect::UnevenZones { copies: self.copies() });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{Defect::*, *};
    use crate::thanos::hashring::{Hashrings, routers::Routers};

    fn routers(copies: usize) -> RouterFlags {
        RouterFlags { replication_factor: NonZeroUsize::new(copies), algorithm: None }
    }

    /// One letter an endpoint, naming its zone; a dot has none.
    fn zones(letters: &str) -> ZoneSizes<'_> {
        (0..letters.len()).map(|i| letters[i..=i].trim_matches('.')).collect()
    }

    fn check(settings: &str, letters: &str, copies: usize) -> Result<(), Defect> {
        let rings = Hashrings::read(&format!("[{{{settings}}}]")).unwrap();
        routers(copies).check(&rings.0[0], &zones(letters))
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
        let floor = |copies, size| Routers::new(routers(copies), []).floor(size, 0, false);
        assert_eq!([0, 1, 2, 3, 9].map(|size| floor(0, size)), [1, 1, 2, 3, 3]);
        assert_eq!(floor(5, 2), 5);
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
    fn a_shard_without_zone_awareness_must_not_be_able_to_draw_uneven_zones() {
        let shard = |size| {
            format!(r#""shuffle_sharding_config":{{"shard_size":{size},"zone_awareness_disabled":true}}"#)
        };
        assert_eq!(check(&shard(4), "aaabbb", 4), Err(UnevenZones { copies: 4 }));
        assert_eq!(check(&shard(4), "aabbcc", 4), Ok(()));
        assert_eq!(check(&shard(5), "aaabbb", 4), Ok(()));
    }

    #[test]
    fn an_override_counts_only_if_thanos_would_apply_it() {
        let with =
            |matcher| format!(r#""shard_size":3,"overrides":[{{"shard_size":6,"tenants":["t"]{matcher}}}]"#);
        let exact = with(r#","tenant_matcher_type":"exact""#);
        assert_eq!(sharded(&exact, "...."), Err(ShardAboveZone { shard_size: 6, needed: 6 }));
        assert_eq!(sharded(&with(""), "...."), Ok(()));
    }
}
