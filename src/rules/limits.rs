//! What the guard says to the changes that membership would make.

use std::collections::{BTreeMap, BTreeSet};

use super::reason::Reason;

/// Pods are given by name.
#[derive(Debug, Default, PartialEq)]
pub struct GuardLimits {
    /// Of the serving pods that are due to leave their ring, those that may now.
    pub may_leave: BTreeSet<String>,
    /// These join only to restore quorum.
    pub kept_out: BTreeMap<String, Reason>,
    /// These members stall the routers, and leave at once.
    pub too_slow: BTreeSet<String>,
    /// Those of `may_leave` that are sick. They are then kept out as `too_slow` ones are.
    pub leave_sick: BTreeSet<String>,
    /// The rings whose members have more series than `series-per-pod`.
    pub over_target: BTreeSet<String>,
    /// Some router may have an older file than the published one.
    pub routers_may_lag: bool,
}
