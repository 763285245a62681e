//! What the guard says to the changes that membership would make.

use std::collections::{BTreeMap, BTreeSet};

/// By pod name.
#[derive(Debug, Default, PartialEq)]
pub struct GuardLimits {
    /// Of the serving pods that are due to leave their ring, those that may now.
    pub may_leave: BTreeSet<String>,
    /// These join only to restore quorum.
    pub kept_out: BTreeMap<String, TemplateDoubt>,
}

/// Why a pod's template should not get writes yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplateDoubt {
    Untried,
    HarmsStorage,
}
