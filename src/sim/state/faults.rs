//! What is wrong at the moment, apart from the pods themselves.

use std::{collections::BTreeMap, time::Duration};

use super::pods::{PodKey, PodSet};
use crate::time::Time;

#[derive(Default)]
pub struct Faults {
    pub api_fails_until: Time,
    pub pod_reads_fail_until: Time,
    /// By the controller's Role.
    pub pods_are_denied: bool,
    /// For each `CacheKind`.
    pub watches_stall_until: [Time; 5],
    /// For each [`Refusable`].
    pub refusals_until: [Time; 4],
    /// The API server refuses every call for an object whose name begins with one of these.
    pub refused_names: Vec<&'static str>,
    pub bucket_fails_until: Time,
    pub bad_requests_until: Time,
    /// Of the separate routers. Senders get no connection meanwhile.
    pub routers_are_unready: bool,
    /// These send nothing.
    pub silent_tenants: Vec<&'static str>,
    /// Some sender writes to these pods directly.
    pub stray_writes: PodSet,
    /// The tenant that sent a sample from the future sends only such samples, so no head refuses them.
    pub clock_stays_ahead: bool,
    /// No other node can run a pod of a node that is being drained, so its new pod starts only when that drain is over.
    pub volumes_are_local: bool,
    /// No node has room for these.
    pub unschedulable: PodSet,
    /// Several receivers show one IP address, as when a lost node's pod still has the one that a new pod was given.
    pub addresses_repeat: bool,
    /// A node drain of the zone that may stop begins just before the write that ends that state.
    pub drain_races_budget: bool,
    /// Of a receiver.
    pub scrape_time: Duration,
    pub scrapes_hang_until: BTreeMap<PodKey, Time>,
    /// The metrics of these show NaN as their head series.
    pub unreadable_heads: PodSet,
    /// No scrape connects to a pod whose name begins with one of these.
    pub blocked_scrapes: Vec<&'static str>,
}

/// A kind of call that the API server may refuse.
#[derive(Clone, Copy, Debug)]
pub enum Refusable {
    File,
    Budgets,
    Evictions,
    Scales,
}

impl Faults {
    /// The error is an HTTP status.
    pub fn admit(&self, call: Refusable, object: &str, now: Time) -> Result<(), u16> {
        if now < self.api_fails_until {
            return Err(503);
        }
        let is_refused = now < self.refusals_until[call as usize]
            || self.refused_names.iter().any(|start| object.starts_with(start));
        if is_refused { Err(403) } else { Ok(()) }
    }

    /// From then on the controller can see and change everything, as far as is known now.
    pub fn api_works_from(&self) -> Time {
        let ends = self.watches_stall_until.into_iter().chain(self.refusals_until);
        ends.fold(self.api_fails_until, Time::max)
    }
}
