//! The annotation by which an operator says how many pods a StatefulSet should have.

use super::workload::{MAX_CANDIDATES, ReplicasRequest, StatefulSet, StatefulSets};
use crate::words::{Excerpt, clip};

pub const REPLICAS_ANNOTATION: &str = "controller.receive.thanos.io/replicas";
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
    #[error("{:?} is neither a number nor a StatefulSet of its ring; write one of those", Excerpt::new(.0))]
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
}

impl<'a> Wanted<'a> {
    /// `None` without the annotation.
    pub fn resolve(asker: &'a StatefulSet, sets: &'a StatefulSets) -> Option<Result<Self, BadRequest>> {
        let wanted = match Self::follow(asker, sets)? {
            Ok(wanted) if wanted.replicas > asker.replicas() => wanted,
            other => return Some(other),
        };
        // One number counts once for each follower. Other rings count as they are, so that a slip there holds none here.
        let mut total = 0;
        for set in sets.values().filter(|set| set.ring.is_some()) {
            let asked = match Self::follow(set, sets) {
                Some(Ok(wanted)) if set.ring == asker.ring => wanted.replicas,
                _ => 0,
            };
            total += asked.max(set.replicas()) as usize;
        }
        Some(if total > MAX_CANDIDATES { Err(BadRequest::TooMany(total)) } else { Ok(wanted) })
    }

    fn follow(asker: &'a StatefulSet, sets: &'a StatefulSets) -> Option<Result<Self, BadRequest>> {
        asker.replicas_request.as_ref()?;
        let mut set = asker;
        for _ in 0..=LONGEST_CHAIN {
            let wanted = match &set.replicas_request {
                None => Self { replicas: set.replicas(), unmanaged_leader: Some(&set.name) },
                Some(ReplicasRequest::Number(replicas)) => {
                    Self { replicas: *replicas, unmanaged_leader: None }
                }
                Some(ReplicasRequest::Follow(name)) => {
                    match sets.get(name).filter(|leader| leader.ring == set.ring) {
                        Some(leader) => set = leader,
                        None => return Some(Err(BadRequest::Neither(clip(name, 253)))),
                    }
                    continue;
                }
            };
            return Some(match wanted.replicas {
                0 if set.name != asker.name => Err(BadRequest::FollowsToZero(set.name.clone())),
                _ => Ok(wanted),
            });
        }
        Some(Err(BadRequest::Circle))
    }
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
                    ..Default::default()
                },
            )
        };
        let sets: StatefulSets = std::iter::zip(["a", "b", "c"], annotations).map(set).collect();
        match Wanted::resolve(&sets["a"], &sets) {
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
            ([Some("10001"), None, None], "that makes 10011 pods"),
            ([Some("b"), Some("5000"), None], "that makes 10005 pods"),
            ([Some("b"), Some("4997"), Some("9999")], "4997 None"),
        ] {
            assert!(wanted(annotations).starts_with(expected), "{annotations:?}: {}", wanted(annotations));
        }
    }
}
