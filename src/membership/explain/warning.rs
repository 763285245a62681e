//! What an operator should hear about, once.

use crate::{
    hashring::Defect,
    membership::{
        input::{DRAIN_ANNOTATION, MAX_CANDIDATES, RING_LABEL},
        ring::{Choice, Obstacle, Source},
    },
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    #[error(
        "ring {ring:?} is hidden by the earlier ring {by:?}, which has no tenants and so matches all; \
         move {by:?} last"
    )]
    Hidden { ring: String, by: String },
    #[error("duplicate ring name {0:?}: each such ring gets the same StatefulSets; rename one")]
    DuplicateName(String),
    #[error(
        "ring {ring:?} has a shard override for {tenants:?} that Thanos ignores; set its \
         tenant_matcher_type to exact or glob"
    )]
    OverrideWithoutMatcher { ring: String, tenants: Vec<String> },
    #[error(
        "ring {ring:?} names the algorithm {word:?}, which Thanos 0.41 takes as hashmod; write ketama or \
         hashmod"
    )]
    UnknownAlgorithm { ring: String, word: String },
    #[error("StatefulSet {set} is in no ring; give it the label {RING_LABEL}")]
    NoRingLabel { set: String },
    #[error(
        "StatefulSet {set} names the ring {ring:?}, which the base lacks; add the ring or correct the \
         label {RING_LABEL}"
    )]
    UnknownRing { set: String, ring: String },
    #[error(
        "ring {ring:?} has no StatefulSet and {}; to fill it, give one the label {RING_LABEL}",
        if *own_endpoints == 0 { "takes no writes" } else { "keeps the base's endpoints" }
    )]
    NoStatefulSet { ring: String, own_endpoints: usize },
    #[error(
        "StatefulSet {set} has {word:?} in {DRAIN_ANNOTATION}, which is ignored; write ordinals such as \
         \"16,17\", or \"all\""
    )]
    UnreadableDrain { set: String, word: String },
    #[error(
        "the pods of StatefulSet {set} have no DNS name that routers could reach; set its spec.serviceName"
    )]
    NoService { set: String },
    #[error(
        "the replication factor of ring {ring:?} is unknown, so it keeps up to 3 members and any unavailable one \
         counts as lost quorum; set --replication-factor to the routers' value"
    )]
    UnknownReplicationFactor { ring: String },
    #[error(
        "ring {ring:?} is published without az, because Thanos exits on zones under hashmod; set \
         \"algorithm\": \"ketama\""
    )]
    ZonesDropped { ring: String },

    #[error("a change to ring {ring:?} is held: {defect}")]
    Held { ring: String, defect: Defect },
    #[error("ring {ring:?} is a placeholder and takes no writes: {defect}")]
    Placeholder { ring: String, defect: Defect },
    #[error("ring {ring:?} stays a placeholder, because only the base knows its settings; mend the base")]
    AwaitsBase { ring: String },
    #[error(
        "ring {ring:?} is left as it is: with the {replicas} replicas of StatefulSet {set} there are more than \
         {MAX_CANDIDATES} candidates; correct spec.replicas"
    )]
    TooManyCandidates { ring: String, set: String, replicas: usize },
    #[error(
        "ring {ring:?} is left as it is: the file would pass the 1 MiB that a ConfigMap holds; use fewer \
         pods or tenants, or an empty --cluster-domain"
    )]
    FileTooLarge { ring: String },
    #[error("the file is left as it is: {0}")]
    FileHeld(Defect),
}

impl Warning {
    /// Whether it keeps something that was asked for from being published.
    pub fn blocks(&self) -> bool {
        matches!(
            self,
            Self::Held { .. }
                | Self::Placeholder { .. }
                | Self::AwaitsBase { .. }
                | Self::TooManyCandidates { .. }
                | Self::FileTooLarge { .. }
                | Self::FileHeld(_)
        )
    }
}

/// Why a ring is not published as it was asked for.
pub(super) fn of_obstacle(choice: &Choice) -> Option<Warning> {
    let ring = choice.input.base.name.clone();
    Some(match choice.obstacle.clone()? {
        Obstacle::Unusable(defect) if choice.source == Source::Placeholder => {
            Warning::Placeholder { ring, defect }
        }
        Obstacle::Unusable(defect) => Warning::Held { ring, defect },
        Obstacle::NoBase => Warning::AwaitsBase { ring },
        Obstacle::FileTooLarge => Warning::FileTooLarge { ring },
        Obstacle::TooManyCandidates => {
            let set = choice.input.sets.iter().max_by_key(|set| set.ordinals.len())?;
            Warning::TooManyCandidates { ring, set: set.name.clone(), replicas: set.ordinals.len() }
        }
    })
}
