//! A router fails, and no disrupted pod explains it. Nobody may stop until the members have been compared.
//!
//! | From | To | When |
//! |---|---|---|
//! | `Idle` | `Running` | Such a failure is seen |
//! | `Running` | `Cleared` | Every member takes writes, or [`LOOK`] is over |
//! | `Running` | `Idle` | The same, but a pod has been found disrupted meanwhile |
//! | `Cleared` | `Idle` | No router has failed for [`QUIET_TIME`], or a disrupted pod may have hidden a new cause |

use std::time::Duration;

use super::routers::{LOOK, Routers};
use crate::time::{Clock, Time};

/// Failures that are closer together are one lasting failure, such as one tenant's bad requests.
const QUIET_TIME: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, Debug, Default)]
pub struct Comparison {
    state: ComparisonState,
    /// When a router was last seen to have failed.
    pub last_failure: Time,
}

#[derive(Clone, Copy, Debug, Default)]
enum ComparisonState {
    #[default]
    Idle,
    Running {
        since: Time,
    },
    Cleared {
        at: Time,
    },
}

impl Comparison {
    /// `explained_at` is the last time at which a disrupted pod of any ring explained a failure.
    pub fn observe(
        &mut self,
        routers: &Routers,
        explained_at: Option<Time>,
        all_take_writes_since: impl Fn(Time) -> bool,
        clock: &Clock,
    ) {
        let failures = routers.all.iter().filter_map(|router| router.last_failure.clone());
        let mut is_unexplained = false;
        let known = self.last_failure;
        for failure in failures.filter(|failure| failure.end > known) {
            self.last_failure = self.last_failure.max(failure.end);
            is_unexplained |= Some(failure.start) > explained_at;
        }
        self.state = match self.state {
            ComparisonState::Idle if is_unexplained => ComparisonState::Running { since: clock.now() },
            ComparisonState::Cleared { at }
                if explained_at >= Some(at) || clock.now() >= self.last_failure + QUIET_TIME =>
            {
                ComparisonState::Idle
            }
            state => state,
        };
        if let ComparisonState::Running { since } = self.state
            && (all_take_writes_since(since) || clock.has_reached(since + LOOK))
        {
            self.state = if explained_at >= Some(since) {
                ComparisonState::Idle
            } else {
                ComparisonState::Cleared { at: clock.now() }
            };
        }
    }

    pub fn running_since(&self) -> Option<Time> {
        if let ComparisonState::Running { since } = self.state { Some(since) } else { None }
    }

    /// Whether a failure has outlasted its comparison, and no member was found to cause it.
    pub fn is_cleared(&self) -> bool {
        matches!(self.state, ComparisonState::Cleared { .. })
    }
}
