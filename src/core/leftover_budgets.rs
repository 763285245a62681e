//! With the guard off, deletes the budgets that it left behind, which would block drains for good.

use std::time::Duration;

use super::pending_write::{Urgency, back_off};
use crate::{
    model::{ApiError, BudgetWrite, Budgets, budget_writes},
    time::{Clock, Time},
};

/// Without an election, the controller that this one replaces may still write for a while.
const LAST_LIST_AFTER: Duration = Duration::from_mins(1);

pub struct LeftoverBudgets {
    last_list: Time,
    /// `None` while a list is under way, and after the last.
    next_list: Option<Time>,
    failures: u32,
}

impl LeftoverBudgets {
    pub fn new(now: Time) -> Self {
        Self { last_list: now + LAST_LIST_AFTER, next_list: Some(now), failures: 0 }
    }

    pub fn is_list_due(&mut self, clock: &Clock) -> bool {
        self.next_list.take_if(|time| clock.has_reached(*time)).is_some()
    }

    /// Returns the deletions to make.
    pub fn listed(&mut self, budgets: &Budgets, now: Time) -> Vec<BudgetWrite> {
        self.next_list = (now < self.last_list).then_some(self.last_list);
        budget_writes(Vec::new(), budgets)
    }

    /// Of a list or a deletion.
    pub fn failed(&mut self, error: &ApiError, now: Time) {
        self.failures = self.failures.saturating_add(1);
        // Such a Role has made no budget, or their owner went with its verbs.
        self.next_list = (!error.is_forbidden()).then(|| now + back_off(self.failures, Urgency::High));
    }
}
