//! Where Thanos puts each series, and so what a change of the ring costs.

use std::collections::HashMap;

use twox_hash::XxHash64;

use super::{ring::Algorithm, ring::Ring};

const POINTS_PER_ENDPOINT: u32 = 1_000;
const SAMPLE_SERIES: u32 = 500_000;

/// A ring, laid out for look-ups.
pub struct Layout<'a> {
    ring: &'a Ring,
    copies: usize,
    scheme: Scheme,
}

enum Scheme {
    Hashmod { by_address: Vec<usize> },
    Ketama { points: Vec<(u64, usize)>, zone_of: Vec<usize>, zones: usize },
}

impl<'a> Layout<'a> {
    /// `None` if the ring cannot hold that many copies.
    pub fn new(ring: &'a Ring, algorithm: Algorithm, copies: usize) -> Option<Self> {
        if !(1..=ring.zone_sizes().placeable_copies()).contains(&copies) {
            return None;
        }
        let scheme = match algorithm {
            Algorithm::Hashmod => Scheme::hashmod(ring),
            Algorithm::Ketama => Scheme::ketama(ring),
        };
        Some(Self { ring, copies, scheme })
    }

    /// Indexes into the ring's endpoints, copy by copy.
    pub fn owners(&self, hash: u64) -> Vec<usize> {
        match &self.scheme {
            Scheme::Hashmod { by_address } => (0..self.copies as u64)
                .map(|copy| by_address[(hash.wrapping_add(copy) % by_address.len() as u64) as usize])
                .collect(),
            Scheme::Ketama { points, zone_of, zones } => {
                let mut owners = Vec::with_capacity(self.copies);
                let first = points.partition_point(|(point, _)| *point < hash);
                for &(_, endpoint) in points[first..].iter().chain(points.iter().cycle()) {
                    // Zones fill in rounds, so the emptiest holds one copy for each full round.
                    let in_zone = owners.iter().filter(|&&owner| zone_of[owner] == zone_of[endpoint]).count();
                    if in_zone <= owners.len() / zones && !owners.contains(&endpoint) {
                        owners.push(endpoint);
                        if owners.len() == self.copies {
                            break;
                        }
                    }
                }
                owners
            }
        }
    }

    /// For each endpoint, the share of the ring's series that it has a copy of.
    pub fn shares(&self) -> Vec<f64> {
        let endpoints = self.ring.endpoints.len();
        let Scheme::Ketama { points, .. } = &self.scheme else {
            return vec![self.copies as f64 / endpoints as f64; endpoints];
        };
        let mut shares = vec![0.0; endpoints];
        let mut previous = points.last().map_or(0, |&(point, _)| point);
        for &(point, _) in points {
            let arc = point.wrapping_sub(previous) as f64 / u64::MAX as f64;
            self.owners(point).into_iter().for_each(|owner| shares[owner] += arc);
            previous = point;
        }
        shares
    }

    /// Each set of endpoints that shares some series.
    #[cfg(test)]
    pub fn replica_sets(&self) -> std::collections::BTreeSet<Vec<usize>> {
        let hashes: Vec<_> = match &self.scheme {
            Scheme::Hashmod { by_address } => (0..by_address.len() as u64).collect(),
            Scheme::Ketama { points, .. } => points.iter().map(|&(point, _)| point).collect(),
        };
        hashes.into_iter().map(|hash| self.owners(hash)).collect()
    }

    /// The most copies that any series has on the endpoints for which `test` holds.
    #[cfg(test)]
    pub fn most_copies_on(&self, test: impl Fn(usize) -> bool) -> usize {
        self.replica_sets().iter().map(|owners| owners.iter().filter(|&&e| test(e)).count()).max().unwrap()
    }

    fn address(&self, endpoint: usize) -> &str {
        &self.ring.endpoints[endpoint].address
    }
}

impl Scheme {
    fn hashmod(ring: &Ring) -> Self {
        let mut by_address: Vec<_> = (0..ring.endpoints.len()).collect();
        by_address.sort_by_key(|&index| &ring.endpoints[index].address);
        Self::Hashmod { by_address }
    }

    fn ketama(ring: &Ring) -> Self {
        let mut points = Vec::new();
        let mut zones = HashMap::new();
        let mut zone_of = Vec::new();
        for (index, endpoint) in ring.endpoints.iter().enumerate() {
            let point = |n| XxHash64::oneshot(0, format!("{}:{n}", endpoint.address).as_bytes());
            points.extend((1..=POINTS_PER_ENDPOINT).map(|n| (point(n), index)));
            let next_zone = zones.len();
            zone_of.push(*zones.entry(&endpoint.az).or_insert(next_zone));
        }
        points.sort_unstable();
        Self::Ketama { points, zone_of, zones: zones.len() }
    }
}

/// The hash of the series `m{i="<number>"}` of the tenant `t`.
fn sample_series(number: u32) -> u64 {
    XxHash64::oneshot(0, &[b"t\xff__name__\xffm\xffi\xff", number.to_string().as_bytes(), b"\xff"].concat())
}

/// The share of all copies that `after` gives to an endpoint which did not have the series `before`.
pub fn share_moved(before: &Layout, after: &Layout) -> f64 {
    let moved = |hash| {
        let old = before.owners(hash);
        let is_new = |&new: &usize| old.iter().all(|&old| before.address(old) != after.address(new));
        after.owners(hash).into_iter().filter(is_new).count()
    };
    let moved: usize = (0..SAMPLE_SERIES).map(sample_series).map(moved).sum();
    moved as f64 / (f64::from(SAMPLE_SERIES) * after.copies as f64)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn answers(kind: &str) -> Vec<Value> {
        let all: Value = serde_json::from_str(include_str!("../../../tests/data/placement.json")).unwrap();
        let answers = all[kind].as_array().unwrap().clone();
        assert!(!answers.is_empty());
        answers
    }

    fn layout<'a>(ring: &'a Ring, answer: &Value) -> Layout<'a> {
        let algorithm = from_value(answer["algorithm"].clone()).unwrap();
        Layout::new(ring, algorithm, from_value(answer["replication_factor"].clone()).unwrap()).unwrap()
    }

    #[test]
    fn every_series_lands_where_thanos_puts_it() {
        for answer in answers("placements") {
            let ring = from_value(json!({"endpoints": answer["endpoints"]})).unwrap();
            let layout = layout(&ring, &answer);
            let expected: Vec<Vec<usize>> = from_value(answer["owners"].clone()).unwrap();
            let owners: Vec<_> =
                (0..expected.len() as u32).map(|k| layout.owners(sample_series(k))).collect();
            assert_eq!(owners, expected, "{}", answer["endpoints"]);
        }
    }

    #[test]
    fn the_share_that_moves_is_the_one_thanos_moves() {
        for answer in answers("movement") {
            let ring = |replicas: &str| -> Ring {
                let mut endpoints = Vec::new();
                for zone in answer["zones"].as_array().unwrap() {
                    let name = zone.as_str().filter(|zone| !zone.is_empty()).unwrap_or("r");
                    endpoints.extend((0..answer[replicas].as_u64().unwrap()).map(
                        |n| json!({"address": format!("{name}-{n}.svc.ns.svc.cluster.local:10901"), "az": zone}),
                    ));
                }
                from_value(json!({"endpoints": endpoints})).unwrap()
            };
            let (before, after) = (ring("replicas_before"), ring("replicas_after"));
            let share = share_moved(&layout(&before, &answer), &layout(&after, &answer));
            // The answers have four decimals.
            let difference = share - answer["share_of_copies_moved"].as_f64().unwrap();
            assert!(difference.abs() < 0.0001, "{share} for {answer}");
        }
    }

    #[test]
    fn each_share_is_that_of_the_series_which_land_there() {
        let pods = ["a0", "a1", "a2", "b0", "b1", "b2", "c0"];
        let ring: Ring =
            from_value(json!({"endpoints": pods.map(|pod| json!({"address": pod, "az": pod[..1]}))}))
                .unwrap();
        let layout = Layout::new(&ring, Algorithm::Ketama, 3).unwrap();
        let owners: Vec<_> = (0..20_000).flat_map(|number| layout.owners(sample_series(number))).collect();
        for (index, share) in layout.shares().into_iter().enumerate() {
            let counted = owners.iter().filter(|&&owner| owner == index).count() as f64 / 20_000.0;
            let usual = ring.zone_sizes().usual_share(&pods[index][..1], 3);
            assert!(
                (share - counted).abs() < 0.01 && (share - usual).abs() < 0.04,
                "{share} {counted} {usual}"
            );
        }
    }

    #[test]
    fn a_ring_that_would_hang_thanos_has_no_layout() {
        let endpoints = ["a0", "b0", "b1", "b2"].map(|pod| json!({"address": pod, "az": pod[..1]}));
        let ring = from_value(json!({"endpoints": endpoints})).unwrap();
        assert!(Layout::new(&ring, Algorithm::Ketama, 4).is_none());
        assert!(Layout::new(&Ring::default(), Algorithm::Hashmod, 1).is_none());
    }
}
