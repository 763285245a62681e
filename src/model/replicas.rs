//! The annotation by which an operator says how many pods a StatefulSet should have.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::{
    annotations::SERIES_PER_POD_ANNOTATION,
    record::Record,
    series::{BadQuantity, NoEstimate, copies_for_estimate},
    workload::{MAX_CANDIDATES, ReplicasRequest, StatefulSet, StatefulSets},
};
use crate::{
    thanos::{Hashrings, Routers},
    words::{Excerpt, clip},
};

/// On a retiring pod: let it go without proof that its samples are in the bucket.
pub const RELEASE_ANNOTATION: &str = "controller.receive.thanos.io/release";
/// The most StatefulSets that may follow one another in a row.
const LONGEST_CHAIN: usize = 8;

/// What a request comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wanted<'a> {
    pub replicas: u32,
    /// The StatefulSet that gives the number, if that has no annotation. Its pods stop without retiring.
    pub unmanaged_leader: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRequest {
    #[error("{:?} is neither a number, a range such as 2-8, nor a StatefulSet of its ring; write one of those", Excerpt::new(.0))]
    Neither(String),
    #[error(
        "the StatefulSets follow one another in a circle, or more than {LONGEST_CHAIN} in a row; give one a number"
    )]
    Circle,
    #[error(
        "that makes {0} pods in all StatefulSets, which is more than {MAX_CANDIDATES}; write a smaller number"
    )]
    TooMany(usize),
    #[error(
        "it follows {0}, which goes to 0 replicas, and no follower does; give it a number, or another StatefulSet to follow"
    )]
    FollowsToZero(String),
    #[error("the range ends below its start; write the smaller number first")]
    BackwardRange,
    #[error("{0} and {1} both have a range, and a ring has only one; let one of them follow the other")]
    TwoRanges(String, String),
    #[error(
        "{leader} has a range, but {other} does not follow it; write {leader} into the annotation of {other}"
    )]
    NotFollowing { leader: String, other: String },
    #[error("{0} has a range, but no {SERIES_PER_POD_ANNOTATION}; add that")]
    NoSeriesPerPod(String),
    #[error(transparent)]
    BadQuantity(#[from] BadQuantity),
    #[error("the range starts at {pods} pods in the ring, which needs {copies}; raise its start")]
    BelowFloor { pods: usize, copies: usize },
    #[error("a range needs an estimate of the series, but {0}")]
    NoEstimate(#[from] NoEstimate),
}

/// The request of each StatefulSet that has the annotation, by its name.
#[derive(Debug, Default)]
pub struct ReplicasRequests<'a>(BTreeMap<&'a str, Result<Wanted<'a>, BadRequest>>);

impl<'a> ReplicasRequests<'a> {
    pub fn resolve(sets: &'a StatefulSets, record: &Record, base: &Hashrings, routers: &Routers) -> Self {
        let mut by_ring = BTreeMap::<_, Vec<_>>::new();
        for set in sets.values() {
            by_ring.entry(set.ring.as_deref()).or_default().push(set);
        }
        let present: usize =
            sets.values().filter(|set| set.ring.is_some()).map(|set| set.ordinals.len()).sum();
        let mut requests = BTreeMap::new();
        for of_ring in by_ring.values() {
            let range_check = check_range(of_ring, sets, base, routers);
            // The StatefulSet with the range may have been created again, without its pods.
            let largest = of_ring.iter().map(|set| set.replicas()).max().unwrap_or(0);
            let chosen = |leader| record.chosen_replicas_for(leader).unwrap_or(largest);
            let mut asked = Vec::new();
            // Other rings count as they are, so that a slip there holds none here.
            let mut total = present;
            for &set in of_ring.iter().filter(|set| set.replicas_request.is_some()) {
                let wanted =
                    leader_of(set, sets).and_then(|leader| wanted(set, leader, chosen(leader), &range_check));
                total += wanted.as_ref().map_or(0, |wanted| wanted.replicas.saturating_sub(set.replicas()))
                    as usize;
                asked.push((set, wanted));
            }
            for (set, mut wanted) in asked {
                if total > MAX_CANDIDATES
                    && wanted.as_ref().is_ok_and(|wanted| wanted.replicas > set.replicas())
                {
                    wanted = Err(BadRequest::TooMany(total));
                }
                requests.insert(set.name.as_str(), wanted);
            }
        }
        Self(requests)
    }

    /// `None` without the annotation.
    pub fn get(&self, set: &StatefulSet) -> Option<Result<Wanted<'a>, BadRequest>> {
        self.0.get(set.name.as_str()).cloned()
    }
}

/// The StatefulSet that gives `asker` its number, which may be `asker` itself.
fn leader_of<'a>(asker: &'a StatefulSet, sets: &'a StatefulSets) -> Result<&'a StatefulSet, BadRequest> {
    let mut set = asker;
    for _ in 0..=LONGEST_CHAIN {
        let Some(ReplicasRequest::Follow(name)) = &set.replicas_request else { return Ok(set) };
        match sets.get(name) {
            Some(leader) if leader.ring == set.ring => set = leader,
            _ => return Err(BadRequest::Neither(clip(name, 253))),
        }
    }
    Err(BadRequest::Circle)
}

fn wanted<'a>(
    asker: &StatefulSet,
    leader: &'a StatefulSet,
    chosen: u32,
    range_check: &Result<(), BadRequest>,
) -> Result<Wanted<'a>, BadRequest> {
    let replicas = match &leader.replicas_request {
        Some(ReplicasRequest::Number(replicas)) => *replicas,
        Some(ReplicasRequest::Range(range)) => {
            range_check.clone()?;
            chosen.min(*range.end()).max(*range.start())
        }
        Some(ReplicasRequest::Follow(_)) | None => leader.replicas(),
    };
    if replicas == 0 && leader.name != asker.name {
        return Err(BadRequest::FollowsToZero(leader.name.clone()));
    }
    Ok(Wanted { replicas, unmanaged_leader: leader.replicas_request.is_none().then_some(&leader.name) })
}

/// Of the StatefulSets of one ring. It passes if none has a range.
fn check_range(
    of_ring: &[&StatefulSet],
    sets: &StatefulSets,
    base: &Hashrings,
    routers: &Routers,
) -> Result<(), BadRequest> {
    let mut ranges = of_ring.iter().filter_map(|set| Some((set, set.replicas_range()?)));
    let Some((leader, range)) = ranges.next() else { return Ok(()) };
    if let Some((second, _)) = ranges.next() {
        return Err(BadRequest::TwoRanges(leader.name.clone(), second.name.clone()));
    }
    if RangeInclusive::is_empty(range) {
        return Err(BadRequest::BackwardRange);
    }
    let follows = |set| leader_of(set, sets).is_ok_and(|found| found.name == leader.name);
    if let Some(other) = of_ring.iter().find(|set| !follows(set)) {
        return Err(BadRequest::NotFollowing { leader: leader.name.clone(), other: other.name.clone() });
    }
    leader.series_per_pod.clone().ok_or_else(|| BadRequest::NoSeriesPerPod(leader.name.clone()))??;
    let copies = match base.0.iter().find(|ring| Some(&ring.name) == leader.ring.as_ref()) {
        Some(ring) => copies_for_estimate(ring, routers)?,
        None => 1,
    };
    let pods = *range.start() as usize * of_ring.len();
    if pods < copies { Err(BadRequest::BelowFloor { pods, copies }) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of the first of the StatefulSets a, b and c, each of which has 5 replicas.
    fn wanted(annotations: [Option<&str>; 3]) -> String {
        let set = |(name, annotation): (&str, Option<&str>)| {
            let replicas_request = annotation.map(ReplicasRequest::parse);
            let ring = Some(if name == "c" { "other" } else { "main" }.into());
            (
                name.into(),
                StatefulSet {
                    name: name.into(),
                    ring,
                    ordinals: 1..6,
                    replicas_request,
                    series_per_pod: Some(Ok(1_000)),
                    ..Default::default()
                },
            )
        };
        let sets: StatefulSets = std::iter::zip(["a", "b", "c"], annotations).map(set).collect();
        match ReplicasRequests::resolve(&sets, &Record::default(), &Hashrings::default(), &Routers::default())
            .get(&sets["a"])
        {
            None => "none".into(),
            Some(Ok(wanted)) => format!("{} {:?}", wanted.replicas, wanted.unmanaged_leader),
            Some(Err(why)) => why.to_string(),
        }
    }

    #[test]
    fn a_request_is_a_number_or_a_leader_as_people_type_them() {
        for (annotations, expected) in [
            ([None, Some("2"), None], "none"),
            ([Some(" 2\r\n"), None, None], "2 None"),
            ([Some("B\n"), Some("1"), None], "1 None"),
            ([Some("0"), None, None], "0 None"),
            ([Some("b"), Some("0"), None], "it follows b, which goes to 0"),
            ([Some("b"), None, None], "5 Some(\"b\")"),
            ([Some("c"), None, None], "\"c\" is neither"),
            ([Some("b"), Some("-1"), None], "\"-1\" is neither"),
            ([Some(""), None, None], "\"\" is neither"),
            ([Some("a"), None, None], "the StatefulSets follow one another in a circle"),
            ([Some("b"), Some("a"), None], "the StatefulSets follow one another in a circle"),
            ([Some(" 2 - 8\n"), Some("a"), None], "5 None"),
            ([Some("b"), Some("2-4"), None], "4 None"),
            ([Some("6-8"), Some("a"), None], "6 None"),
            ([Some("8-2"), Some("a"), None], "the range ends below"),
            ([Some("2-"), Some("a"), None], "\"2-\" is neither"),
            ([Some("0-8"), Some("a"), None], "the range starts at 0 pods"),
            ([Some("2-8"), Some("2-8"), None], "a and b both have a range"),
            ([Some("2-8"), Some("3"), None], "a has a range, but b does not follow"),
            ([Some("10001"), None, None], "that makes 10011 pods"),
            ([Some("b"), Some("5000"), None], "that makes 10005 pods"),
            ([Some("b"), Some("4997"), Some("9999")], "4997 None"),
        ] {
            assert!(wanted(annotations).starts_with(expected), "{annotations:?}: {}", wanted(annotations));
        }
    }
}
