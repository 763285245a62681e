//! The rules. [`Rules::decide`] is their only entry. It does no I/O, and is given the time.
//!
//! [`Rules`] holds only what was observed. What was decided lives in the cluster, and comes back as input once it has
//! been written, so a decision that is dropped leaves no trace.

mod blocked;
mod clock;
mod group;
pub mod guard;
pub mod health;
mod history;
mod limits;
pub mod membership;

use group::GuardInput;
pub use group::{GuardSources, Refusals};
pub use guard::GuardDecision;
use guard::GuardMemory;
use history::PodHistories;
use limits::GuardLimits;
pub use membership::MembershipDecision;
use membership::MembershipMemory;

use crate::{model::ClusterInput, time::Clock};

#[derive(Debug, Default)]
pub struct Rules {
    histories: PodHistories,
    membership: MembershipMemory,
    guard: GuardMemory,
    /// The limits of the last step, except that nobody leaves.
    standing_limits: GuardLimits,
}

#[derive(Debug)]
pub struct Decisions {
    pub membership: MembershipDecision,
    /// `None` without the guard.
    pub guard: Option<GuardDecision>,
}

impl Rules {
    pub fn decide(
        &mut self,
        cluster: &ClusterInput,
        sources: Option<GuardSources>,
        clock: &Clock,
    ) -> Decisions {
        self.histories.observe(cluster, clock.now());
        let histories = &self.histories;
        self.membership.observe(cluster, histories);

        let decide_membership = |limits: Option<&GuardLimits>| {
            membership::decide(cluster, &self.membership, histories, limits, clock)
        };

        let decisions = if let Some(sources) = sources {
            // The guard must know who is due to leave, and that depends on who may join.
            let mut membership = decide_membership(Some(&self.standing_limits));
            let readers = self.membership.readers();
            let due_to_leave = &membership.pods_awaiting_turn();
            let input = GuardInput { cluster, histories, readers, due_to_leave, sources, clock };
            let guard = guard::decide(&input, &mut self.guard);
            if guard.limits != self.standing_limits {
                membership = decide_membership(Some(&guard.limits));
            }
            self.standing_limits.kept_out.clone_from(&guard.limits.kept_out);
            self.standing_limits.routers_may_lag = guard.limits.routers_may_lag;
            guard.add_to(&mut membership.record);
            if membership.changes.iter().any(|change| !change.pods.is_empty()) {
                membership.record.members_changed = Some(clock.now());
            }
            Decisions { membership, guard: Some(guard) }
        } else {
            Decisions { membership: decide_membership(None), guard: None }
        };
        if let Some(time) = histories.clock.wake() {
            clock.has_reached(time);
        }
        decisions
    }
}
