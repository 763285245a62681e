//! All that the controller knows of the cluster at one moment, as plain values.

use super::{configmap::HashringsMap, view::View};
use crate::{
    model::{ApiError, Freshness, LiveBudget, Mode, Pod, Policy, SliceEntry, StatefulSet},
    time::Time,
};

#[derive(Clone, Copy)]
pub struct Caches<'a> {
    pub sets: &'a View<StatefulSet>,
    pub pods: &'a View<Box<Pod>>,
    pub slices: &'a View<Vec<SliceEntry>>,
    pub generated: &'a View<HashringsMap>,
    /// `wait` may not know its name.
    pub base: Option<&'a View<HashringsMap>>,
    /// Only with the guard.
    pub budgets: Option<BudgetCaches<'a>>,
}

#[derive(Clone, Copy)]
pub struct BudgetCaches<'a> {
    pub live: &'a View<LiveBudget>,
    pub owner: &'a View<HashringsMap>,
}

/// A cache that can be asked for a complete read, which alone can tell a quiet watch from a dead one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CacheKind {
    StatefulSets,
    Pods,
    Generated,
    Base,
    Budgets,
}

impl Caches<'_> {
    /// Whether each has been read or has failed.
    pub fn have_answered(&self) -> bool {
        // Pods that can only be got by name wait for the other two.
        let has_failed = self.sets.error.is_some() || self.generated.error.is_some();
        self.sets.has_answered()
            && self.generated.has_answered()
            && self.slices.has_answered()
            && self.base.is_none_or(View::has_answered)
            && self.budgets.is_none_or(|budgets| budgets.live.has_answered() && budgets.owner.has_answered())
            && (self.pods.has_answered() || has_failed)
    }

    /// Those that have not been read since `time`. The rules can do without pods, the base and the budgets, so a
    /// failure to read those is an answer too.
    pub fn unread_since(&self, time: Time) -> Vec<CacheKind> {
        let mut unread = Vec::new();
        if !self.sets.is_read_since(time) {
            unread.push(CacheKind::StatefulSets);
        }
        if !self.generated.is_read_since(time) {
            unread.push(CacheKind::Generated);
        }
        if !self.pods.is_read_since(time) && self.pods.error.is_none() {
            unread.push(CacheKind::Pods);
        }
        if self.base.is_some_and(|base| !base.is_read_since(time) && base.error.is_none()) {
            unread.push(CacheKind::Base);
        }
        if self
            .budgets
            .is_some_and(|budgets| !budgets.live.is_read_since(time) && budgets.live.error.is_none())
        {
            unread.push(CacheKind::Budgets);
        }
        unread
    }

    pub fn freshness(&self) -> Freshness {
        match (&self.sets.error, &self.pods.error) {
            (None, None) => Freshness::Current,
            (None, Some(error)) if error.is_forbidden() => Freshness::PodsDenied,
            (Some(sets), Some(pods)) => Freshness::Stale { since: sets.since.min(pods.since) },
            (Some(error), None) | (None, Some(error)) => Freshness::Stale { since: error.since },
        }
    }

    /// In static mode a Role without pods is no error, and whatever was once seen of them is void.
    pub fn do_without_pods(&self, policy: &Policy) -> bool {
        policy.mode == Mode::Static && self.pods.error.as_ref().is_some_and(ApiError::is_forbidden)
    }
}
