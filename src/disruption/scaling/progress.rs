//! How far one retiring pod has come, and what it waits for.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use crate::{disruption::evidence::Source, input::NoAnswer, time::Time};

/// Two clean restarts empty a head. The others allow for one that was not clean.
pub const MOST_EVICTIONS: u32 = 4;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RetiringStep {
    Leaving,
    Flushing,
    Uploading,
    Serving,
}

#[derive(Debug)]
pub struct Progress {
    pub step: RetiringStep,
    /// `None` once it may go.
    pub wait: Option<Wait>,
    /// The wait will not end by itself, or should have long ago.
    pub is_held: bool,
    pub restart: Restart,
    /// When to ask the pod next.
    pub question: Option<(Time, Source)>,
}

/// Whether the controller may evict a retiring pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    ToFlush,
    IfOutdated,
    Never,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Wait {
    #[error("the controller cannot see the pods")]
    UnseenPods,
    #[error("only the leader knows how far it is")]
    Leader,
    #[error("{0} is still in the ring")]
    Member(String),
    #[error("its new pod is not Ready yet")]
    Start,
    #[error("it has not answered yet")]
    Answer,
    #[error("not every reader has said yet which file it has")]
    Readers,
    #[error("{0} has another file")]
    File(String),
    #[error("it must take no sample for a while")]
    Quiet(Time),
    #[error("it must restart to flush its head")]
    Eviction,
    #[error("a flush would bring the newest template, and the rollout is paused")]
    Paused,
    #[error("a flush would bring the newest template, on which {0} is not Ready")]
    Template(String),
    #[error("each tenant must sync with the bucket twice")]
    Syncs,
    #[error("store gateways need --store-delay to find its blocks")]
    StoreDelay(Time),
    #[error(transparent)]
    Hold(#[from] Hold),
}

/// Each has its remedy.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Hold {
    #[error("it is down, so nothing shows that its samples are in the bucket; mend the pod")]
    Down,
    #[error(
        "its --tsdb.path is not seen to be on a persistent volume claim, so a restart could destroy its samples; \
         scale down by hand"
    )]
    NoClaim,
    #[error("the newest template keeps its data in another place, so a restart would hide it; revert that")]
    MovesData,
    #[error("it has no bucket; give it --objstore.config or --objstore.config-file")]
    NoBucket,
    #[error("it may skip blocks when it uploads; remove --shipper.ignore-unequal-block-size")]
    SkipsBlocks,
    #[error("its flags cannot be read; write them out in the container's arguments")]
    UnknownFlags,
    #[error("it gives no answer ({0}); let the controller reach its metrics")]
    NoAnswer(NoAnswer),
    #[error("its metrics do not show the head and the uploads of every tenant; check that its bucket is set")]
    NoCounters,
    #[error("its uploads fail; mend the bucket, as its log says")]
    UploadsFail,
    #[error(
        "its head is not empty after {MOST_EVICTIONS} restarts, as with out-of-order samples; wait until Thanos has \
         flushed them, which takes hours"
    )]
    HeadNotEmpty,
}

impl Wait {
    pub fn until(&self) -> Option<Time> {
        if let Self::Quiet(time) | Self::StoreDelay(time) = self { Some(*time) } else { None }
    }
}

impl Progress {
    pub fn asks_readers(&self) -> bool {
        matches!(self.wait, Some(Wait::Readers | Wait::File(_)))
    }
}
