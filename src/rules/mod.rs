//! The rules. [`Rules::decide`] is their only entry. It does no I/O, and is given the time.
//!
//! | Folder | Decides |
//! |---|---|
//! | `membership` | Who is in a ring |
//! | `health` | Which pods are disrupted, and how many copies a ring can still lose |
//! | `guard` | Who may stop: the budget, rollouts and templates |
//! | `scaling` | How many pods there are: the replicas annotation, retiring and sizing |
//!
//! `with_guard` runs the last three, which need `--manage-disruptions`. The other files are what the folders share.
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
mod reason;
pub mod scaling;
mod with_guard;

pub use blocked::Delay;
pub use clock::{PausableClock, Tick};
use group::GuardInput;
pub use group::{GuardSources, Refusals};
pub use guard::GroupDecision;
pub use history::PodHistories;
use limits::GuardLimits;
use membership::MembershipMemory;
pub use membership::{MembershipDecision, MembershipGrounds};
pub use reason::{ChangeReason, Reason};
pub use scaling::{Forecast, ScaleWrite, SetScaling};
pub use with_guard::GuardDecision;
use with_guard::GuardMemory;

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
    pub fn decide<'a>(
        &'a mut self,
        cluster: &'a ClusterInput,
        sources: Option<GuardSources>,
        clock: &Clock,
    ) -> (Decisions, MembershipGrounds<'a>) {
        self.histories.observe(cluster, clock.now());
        self.membership.observe(cluster, &self.histories);
        let (histories, memory) = (&self.histories, &self.membership);
        let Some(sources) = sources else {
            let (membership, grounds) = membership::decide(cluster, memory, histories, None, clock);
            return (Decisions { membership, guard: None }, grounds);
        };

        // The guard must know who is due to leave, and that depends on who may join.
        let (mut membership, mut grounds) =
            membership::decide(cluster, memory, histories, Some(&self.standing_limits), clock);
        let due_to_leave = &grounds.due_to_leave();
        let input = GuardInput { cluster, histories, routers: grounds.routers, due_to_leave, sources, clock };
        let guard = self.guard.decide(&input);
        if guard.limits != self.standing_limits {
            (membership, grounds) =
                membership::decide(cluster, memory, histories, Some(&guard.limits), clock);
        }
        self.standing_limits.kept_out.clone_from(&guard.limits.kept_out);
        self.standing_limits.over_target.clone_from(&guard.limits.over_target);
        self.standing_limits.routers_may_lag = guard.limits.routers_may_lag;
        guard.add_to(&mut membership.record);
        if membership.changes.iter().any(|change| !change.pods.is_empty()) {
            membership.record.members_changed = Some(clock.now());
        }
        (Decisions { membership, guard: Some(guard) }, grounds)
    }
}
