//! How far one retiring pod has come, and what it waits for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use crate::{
    model::{Candidate, ReasonToStay, RingInput, Server, SetRecord, StatefulSet},
    rules::{
        blocked::{Blocked, Why},
        health::ScrapeTarget,
    },
    thanos::{Shipping, StorageSpec},
    time::Time,
};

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

/// By pod name.
pub type Retiring<'a> = BTreeMap<&'a str, RetiringProgress>;

#[derive(Debug)]
pub struct RetiringProgress {
    pub step: RetiringStep,
    /// `None` once it may go.
    pub blocked: Option<Blocked>,
    pub restart: Restart,
    /// If it is to be scraped, and when.
    pub scrape: Option<(ScrapeTarget, Time)>,
}

/// Whether the controller may evict a retiring pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    ToFlush,
    IfOutdated,
    Never,
}

/// Of a pod that is kept in its ring.
pub fn blocked_in_ring(reason: ReasonToStay, set: &StatefulSet, record: &SetRecord) -> Blocked {
    match (reason, record.out_of_order_flushed_at(set)) {
        (ReasonToStay::UnknownFlags, _) => Why::UnknownFlags.needs_operator(),
        (ReasonToStay::ShortRetention, _) => Why::ShortRetention.needs_operator(),
        (ReasonToStay::AcceptedOutOfOrderLately, Some(time)) => {
            Why::AcceptedOutOfOrderLately.waits_until(time)
        }
        (ReasonToStay::AcceptedOutOfOrderLately | ReasonToStay::AcceptsOutOfOrder, _) => {
            Why::AcceptsOutOfOrder.needs_operator()
        }
    }
}

/// What keeps a pod with these flags and volumes from ever retiring, once it has left its ring.
pub fn blocked_by_storage(spec: StorageSpec) -> Option<Blocked> {
    let why = match spec.shipping {
        Shipping::Unknown => Why::UnknownFlags,
        _ if spec.data_dir.is_none() => Why::NoClaim,
        Shipping::NoBucket => Why::NoBucket,
        Shipping::ToBucket => return None,
    };
    Some(why.needs_operator())
}

/// What is known in advance to keep this pod from retiring in the usual time.
pub fn foreseen_wait(candidate: &Candidate, ring: &RingInput) -> Option<Blocked> {
    let set = candidate.set;
    let record = ring.snapshot.published.record.set(&set.name);
    if let Some(reason) = ring.reason_to_stay(set, candidate.pod) {
        return Some(blocked_in_ring(reason, set, record));
    }
    match blocked_by_storage(set.storage) {
        Some(blocked) => Some(blocked),
        None if matches!(set.server, Server::Receive { has_http_config: true, .. }) => {
            Some(Why::HttpConfig.needs_operator())
        }
        None if set.storage.may_compact || record.compaction.is_some() => {
            Some(Why::MayHaveCompacted(None).needs_operator())
        }
        None if set.storage.accepts_out_of_order => Some(Why::AwaitsIdleFlush.waits()),
        None => None,
    }
}
