//! Who is in each ring. A rule about when a pod joins or leaves belongs here.
//!
//! | Module | Says |
//! |---|---|
//! | `memory` | How long each pod has been fit or down, and the deadlines that follow |
//! | `ring` | Which pods one ring lists |
//! | `file` | Whether an edit of the base may be published, and what is stored beside the file |

mod file;
mod memory;
mod ring;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use file::{Choices, HeldEdit, RingChange};
use memory::MembershipContext;
pub use memory::MembershipMemory;
pub use ring::{Candidacy, Choice, EndpointSource, Index, Obstacle, RingPod, Selection};

use super::{clock::PausableClock, history::PodHistories, limits::GuardLimits, reason::Reason};
use crate::{
    model::{ClusterInput, LookUp, Record, RouterGroup},
    thanos::{Defect, Loadable, Routers, check_file},
    time::Clock,
};

#[derive(Debug, Default)]
pub struct MembershipDecision {
    /// What should be published now, or `None` to leave the ConfigMap alone.
    pub file: Option<Loadable>,
    pub record: Record,
    /// How the file differs from the published one.
    pub changes: Vec<RingChange>,
    /// The names to look up before `--cluster-domain` takes the place of another.
    pub look_up: Option<LookUp>,
}

/// How a decision came about.
pub struct MembershipGrounds<'a> {
    pub cluster: &'a ClusterInput<'a>,
    pub choices: Choices<'a>,
    /// Why the file as a whole did not pass the gate.
    pub refusal: Option<Defect>,
    pub routers: &'a Routers,
    pub router_groups: &'a [RouterGroup],
    pub histories: &'a PodHistories,
    pub clock: &'a PausableClock,
}

impl<'a> MembershipGrounds<'a> {
    /// The members that still serve, and that would leave their ring if the guard let them.
    pub fn due_to_leave(&self) -> BTreeSet<&'a str> {
        let mut pods = BTreeSet::new();
        for choice in self.choices.all() {
            let held = choice.selection.iter().flat_map(|selection| &selection.held);
            let waiting = held.filter(|(_, reason)| **reason == Reason::AwaitsTurn);
            pods.extend(waiting.map(|(&index, _)| choice.receivers[index].name));
        }
        pods
    }
}

pub fn decide<'a>(
    cluster: &'a ClusterInput,
    memory: &'a MembershipMemory,
    histories: &'a PodHistories,
    guard: Option<&GuardLimits>,
    clock: &Clock,
) -> (MembershipDecision, MembershipGrounds<'a>) {
    let snapshot = cluster.snapshot;
    let context = MembershipContext { memory, histories, clock: &histories.clock, guard };
    let (rings, choices) = file::choose(cluster, context);
    let record = file::record(cluster, &rings, &choices.rings, context, clock);
    let checked = check_file(rings, &snapshot.published.rings, &memory.routers, snapshot.room);
    let refusal = checked.as_ref().err().cloned();
    let decision = MembershipDecision {
        record,
        changes: file::changes(cluster, &choices.rings, checked.as_ref().ok()),
        look_up: cluster
            .published_rings()
            .find_map(|ring| snapshot.look_up(ring.members(), &cluster.policy.addressing)),
        file: checked.ok(),
    };
    let MembershipMemory { routers, router_groups, .. } = memory;
    (
        decision,
        MembershipGrounds {
            cluster,
            choices,
            refusal,
            routers,
            router_groups,
            histories,
            clock: &histories.clock,
        },
    )
}
