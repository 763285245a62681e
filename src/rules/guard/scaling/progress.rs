//! How far one retiring pod has come, and what it waits for.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use crate::{
    model::{ReasonToStay, SetRecord, StatefulSet},
    rules::guard::scrapes::ScrapeTarget,
    thanos::{NoAnswer, Shipping, StorageSpec},
    time::Time,
    words::{Excerpt, span},
};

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
pub struct RetiringProgress {
    pub step: RetiringStep,
    /// `None` once it may go.
    pub wait: Option<Wait>,
    pub restart: Restart,
    /// When to ask the pod next.
    pub question: Option<(Time, ScrapeTarget)>,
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
    #[error("the StatefulSet that it follows is gone")]
    NoNumber,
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
    #[error("a flush would bring the newest template, on which {0} is not Ready")]
    Template(String),
    #[error("it may hold out-of-order samples, which Thanos writes out by itself in about five hours")]
    IdleFlush,
    #[error(
        "it accepted out-of-order samples until lately, and stays in the ring until Thanos has written them out"
    )]
    OutOfOrderFlush(Time),
    #[error("each tenant must sync with the bucket twice")]
    Syncs,
    #[error("store gateways need --store-delay to find its blocks")]
    StoreDelay(Time),
    #[error(transparent)]
    Hold(#[from] Hold),
}

/// A wait that needs a person. Each has its remedy, and no remedy may lose a sample.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Hold {
    #[error(
        "it accepts out-of-order samples, which this Thanos can lose once the pod restarts or gets no writes; raise \
         the number again, or end those samples as docs/scaling.md says"
    )]
    OutOfOrder,
    #[error("its flags cannot be read; write them out in the container's arguments")]
    UnknownFlags,
    #[error(
        "the ring cannot do without {0}; raise the number again, or to retire the whole ring, first send its tenants \
         to another"
    )]
    RingNeeds(String),
    #[error("it is down, so nothing shows that its samples are in the bucket; mend the pod")]
    Down,
    #[error("it keeps restarting, and each restart repeats its waits; mend the pod, as its log says")]
    KeepsRestarting,
    #[error(
        "its --tsdb.path is not seen to be on a persistent volume claim, so a restart could destroy its samples; \
         raise the number again"
    )]
    NoClaim,
    #[error("it has no bucket; give it --objstore.config or --objstore.config-file")]
    NoBucket,
    #[error(
        "its HTTP port wants TLS or a password, so the controller cannot read its metrics; remove --http.config"
    )]
    HttpConfig,
    #[error("it gives no answer ({0}); let the controller reach its metrics")]
    NoAnswer(NoAnswer),
    #[error("its metrics do not show the head and the uploads of every tenant; check that its bucket is set")]
    NoCounters,
    #[error("{0} has another file; restart that reader, or see why its file is not updated")]
    ReaderBehind(String),
    #[error(
        "it still takes samples although it has left the ring; find the sender or router that writes to it"
    )]
    StillWritten,
    #[error(
        "tenant {0:?} has a slash in its name, so a restart would hide its samples; raise the number again"
    )]
    TenantWithSlash(Excerpt),
    #[error(
        "tenant {0:?} had samples that were not known to be in the bucket, and is gone; give the pod its volume back, \
         or look for that tenant's folder on it"
    )]
    TenantGone(Excerpt),
    #[error("the newest template keeps its data in another place, so a restart would hide it; revert that")]
    MovesData,
    #[error("a flush would bring the newest template, and the rollout is paused; set it to managed")]
    Paused,
    #[error("a flush would bring the newest template, on which {0} is not Ready; revert or mend that")]
    BadTemplate(String),
    #[error("it must restart to flush its head, but {0}")]
    NotEvicted(String),
    #[error(
        "it is killed after {}, before it has flushed its head; raise terminationGracePeriodSeconds", span(*.0)
    )]
    KilledEarly(Duration),
    #[error(
        "{MOST_EVICTIONS} restarts have not emptied the head of tenant {0:?}, as happens when it holds only one \
         timestamp; raise the number until that tenant has written to the pod again, and then lower it"
    )]
    OneTimestamp(Excerpt),
    #[error("Thanos has not emptied its head by itself, which is long overdue; read its log")]
    IdleFlushOverdue,
    #[error("its uploads fail; mend the bucket, as its log says")]
    UploadsFail,
    #[error("its uploads do not end; check the bucket, and read its log")]
    UploadsHang,
    #[error(
        "it may have compacted blocks{}, which Thanos never uploads; upload them as docs/scaling.md says, before \
         --tsdb.retention deletes them",
        .0.as_ref().map(|tenant| format!(" of tenant {tenant:?}")).unwrap_or_default()
    )]
    Compacted(Option<Excerpt>),
}

impl Wait {
    pub fn until(&self) -> Option<Time> {
        match *self {
            Self::Quiet(time) | Self::StoreDelay(time) | Self::OutOfOrderFlush(time) => Some(time),
            _ => None,
        }
    }

    /// Of a pod that is kept in its ring.
    pub fn in_ring(reason: ReasonToStay, set: &StatefulSet, record: &SetRecord) -> Self {
        match reason {
            ReasonToStay::AcceptsOutOfOrder => Hold::OutOfOrder.into(),
            ReasonToStay::UnknownFlags => Hold::UnknownFlags.into(),
            ReasonToStay::AcceptedOutOfOrderLately => match record.out_of_order_flushed_at(set) {
                Some(time) => Self::OutOfOrderFlush(time),
                None => Hold::OutOfOrder.into(),
            },
        }
    }
}

impl Hold {
    /// What keeps a pod with these flags and volumes from ever retiring, once it has left its ring.
    pub fn for_storage(spec: StorageSpec) -> Option<Self> {
        match spec.shipping {
            Shipping::Unknown => Some(Self::UnknownFlags),
            _ if spec.data_dir.is_none() => Some(Self::NoClaim),
            Shipping::NoBucket => Some(Self::NoBucket),
            Shipping::ToBucket => None,
        }
    }
}

impl RetiringProgress {
    pub fn is_held(&self) -> bool {
        matches!(self.wait, Some(Wait::Hold(_)))
    }

    pub fn asks_readers(&self) -> bool {
        matches!(self.wait, Some(Wait::Readers | Wait::File(_) | Wait::Hold(Hold::ReaderBehind(_))))
    }
}
