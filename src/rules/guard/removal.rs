//! Which of the pods that are due to leave their ring, and still serve, go next.
//!
//! A router cuts its open calls to a pod that leaves, so a removal costs what a stop costs. But no API server admits
//! it. So the budget closes first, and the pods leave once no eviction can be under way. They then count as disrupted
//! until the routers have loaded the file.

use std::collections::BTreeSet;

use super::sick::SickPods;
use crate::{
    model::BudgetState,
    rules::{
        group::Group,
        health::{GroupHealth, can_spare_zone},
    },
};

#[derive(Debug, Default)]
pub struct NextRemoval<'a> {
    /// To wait would save no write.
    pub at_once: BTreeSet<&'a str>,
    pub once_closed: BTreeSet<&'a str>,
}

impl<'a> NextRemoval<'a> {
    /// `allowed` is what the disrupted pods alone would allow.
    pub fn new(
        group: &Group<'a>,
        health: &GroupHealth,
        sick: &SickPods,
        allowed: &BudgetState,
        lacks_spare_copy: bool,
    ) -> Self {
        let mut next = Self::default();
        let mut due = BTreeSet::new();
        for &pod in group.input.due_to_leave.iter().filter(|pod| group.pods.contains_key(*pod)) {
            if lacks_spare_copy || sick.evictable.contains(pod) {
                next.at_once.insert(pod);
            } else {
                due.insert(pod);
            }
        }
        let Some(&first) = due.first() else { return next };
        let zone = health.zone_of(first);
        match allowed {
            BudgetState::Closed => due.clear(),
            BudgetState::Zone(open) => due.retain(|pod| health.zone_of(pod) == open),
            // Each write would move nearly all series.
            BudgetState::Open if group.uses_hashmod() => {}
            BudgetState::Open
                if health.disruptions.is_empty()
                    && health.lost_samples.is_empty()
                    && can_spare_zone(zone, group, health) =>
            {
                due.retain(|pod| health.zone_of(pod) == zone);
            }
            BudgetState::Open => due = [first].into(),
        }
        next.once_closed = due;
        next
    }
}
