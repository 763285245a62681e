//! One router, with its own copy of the file.

use std::rc::Rc;

use super::pods::{PodKey, PodSet};
use crate::{thanos::Counters, time::Time};

#[derive(Default)]
pub struct Router {
    /// Of the generated ConfigMap.
    pub version: u64,
    pub next_look: Time,
    pub listed: PodSet,
    /// For each sender, the owners of each of its series.
    pub owners: Vec<Rc<[PodSet]>>,
    /// Of the last ring's series.
    pub shares: Rc<[(PodKey, f64)]>,
    /// Whether that ring also takes the tenant "big".
    pub main_takes_big: bool,
    /// Of that tenant, for its series limit.
    pub refused_requests: u64,
    /// It answers every write with a 500, and forwards none.
    pub has_bad_template: bool,
    /// Its `--receive.replication-factor`, where that is not the usual one. It forwards as the others do.
    pub stated_copies: Option<usize>,
    pub restarts: u32,
    pub counters: Counters,
}
