//! How many more copies a series can lose before its writes fail.

use super::{ring::Algorithm, ring::Endpoint, ring::Ring, usable::RouterFlags, zones::ZoneSizes};

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub address: &'a str,
    pub zone: &'a str,
    pub is_down: bool,
}

impl<'a> Member<'a> {
    pub fn new(endpoint: &'a Endpoint, is_down: bool) -> Self {
        Self { address: &endpoint.address, zone: &endpoint.az, is_down }
    }
}

/// For the series that is hit worst. `None` if it has lost quorum.
pub(super) fn spare_copies(flags: RouterFlags, settings: &Ring, members: &[Member]) -> Option<usize> {
    match flags.algorithm_of(settings) {
        Some(Algorithm::Hashmod) => spare_after(flags, members, lost_to_neighbours),
        _ => spare_copies_in_any_order(flags, settings, members),
    }
}

pub(super) fn spare_copies_in_any_order(
    flags: RouterFlags,
    settings: &Ring,
    members: &[Member],
) -> Option<usize> {
    spare_after(flags, members, if settings.ignores_zones() { lost_anywhere } else { lost_to_zones })
}

fn spare_after(flags: RouterFlags, members: &[Member], lost: fn(usize, &[Member]) -> usize) -> Option<usize> {
    let copies = Some(flags.copies()).filter(|&copies| copies <= members.len())?;
    let quorum = if copies == 2 { 1 } else { copies / 2 + 1 };
    (copies - quorum).checked_sub(lost(copies, members))
}

/// A shard without zone awareness may lie in any zones.
fn lost_anywhere(_copies: usize, members: &[Member]) -> usize {
    members.iter().filter(|member| member.is_down).count()
}

/// Hashmod puts a series on endpoints that follow each other by address.
fn lost_to_neighbours(copies: usize, members: &[Member]) -> usize {
    let mut by_address = members.to_vec();
    by_address.sort_by_key(|member| member.address);
    by_address.extend_from_within(..copies - 1);
    by_address
        .windows(copies)
        .map(|run| run.iter().filter(|member| member.is_down).count())
        .max()
        .unwrap_or(0)
}

/// Ketama gives every zone the same number of copies, and the rest to any zones, one each.
fn lost_to_zones(copies: usize, members: &[Member]) -> usize {
    let zones = members.iter().map(|member| member.zone).collect::<ZoneSizes>().count();
    let down: ZoneSizes = members.iter().filter(|member| member.is_down).map(|member| member.zone).collect();
    let (each, rest) = (copies / zones, copies % zones);
    let of_rest = down.iter().filter(|&(_, down)| down > each).count().min(rest);
    down.iter().map(|(_, down)| down.min(each)).sum::<usize>() + of_rest
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{from_value, json};

    use super::{Algorithm::*, *};
    use crate::thanos::hashring::placement::Layout;

    /// One letter an endpoint, naming its zone; a capital is down.
    fn ring(letters: &str, algorithm: Algorithm) -> (Ring, Vec<bool>) {
        let az = |letter: char| {
            if algorithm == Ketama { letter.to_lowercase().to_string() } else { String::new() }
        };
        let endpoints = letters
            .char_indices()
            .map(|(n, letter)| json!({"address": format!("r-{n}:1"), "az": az(letter)}));
        let ring = from_value(json!({"endpoints": endpoints.collect::<Vec<_>>()})).unwrap();
        (ring, letters.chars().map(char::is_uppercase).collect())
    }

    fn spare(ring: &Ring, down: &[bool], algorithm: Algorithm, copies: usize) -> Option<usize> {
        let members: Vec<_> =
            ring.endpoints.iter().zip(down).map(|(e, &is_down)| Member::new(e, is_down)).collect();
        let flags = RouterFlags { replication_factor: NonZeroUsize::new(copies), algorithm: Some(algorithm) };
        spare_copies(flags, ring, &members)
    }

    #[test]
    fn quorum_survives_one_copy_of_three_or_two() {
        for (algorithm, copies, letters, holds) in [
            (Ketama, 3, "Aaaaa", true),
            (Ketama, 3, "AAaaa", false),
            (Ketama, 3, "AAbbcc", true),
            (Ketama, 3, "AaBbcc", false),
            (Ketama, 3, "AAabbb", false),
            (Ketama, 2, "Aaa", true),
            (Ketama, 1, "Aaa", false),
            (Ketama, 0, "aaa", true),
            (Ketama, 0, "", false),
            (Hashmod, 3, "AaaAaa", true),
            (Hashmod, 3, "AaaaAa", false),
        ] {
            let (ring, down) = ring(letters, algorithm);
            assert_eq!(
                spare(&ring, &down, algorithm, copies).is_some(),
                holds,
                "{algorithm} {copies} {letters}"
            );
        }
    }

    #[test]
    fn a_shard_without_zone_awareness_cannot_spare_a_zone() {
        let (mut ring, down) = ring("AAbbcc", Ketama);
        let shard = Ring { endpoints: ring.endpoints[..3].to_vec(), ..Ring::default() };
        assert_eq!(Layout::new(&shard, Ketama, 3).unwrap().most_copies_on(|index| down[index]), 2);
        ring.sharding = from_value(json!({"shard_size": 3, "zone_awareness_disabled": true})).unwrap();
        assert_eq!(spare(&ring, &down, Ketama, 3), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn the_formula_is_what_the_real_placement_gives(letters in "[aabbcA-C]{1,8}|[aaaA]{1,8}", copies in 1..=5usize, is_ketama: bool) {
            let algorithm = if is_ketama { Ketama } else { Hashmod };
            let (ring, down) = ring(&letters, algorithm);
            let layout = Layout::new(&ring, algorithm, copies);
            prop_assume!(layout.is_some());
            let lost = layout.unwrap().most_copies_on(|index| down[index]);
            let may_fail: usize = [0, 1, 1, 1, 2][copies - 1];
            prop_assert_eq!(spare(&ring, &down, algorithm, copies), may_fail.checked_sub(lost));
        }
    }
}
