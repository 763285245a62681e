//! Who belongs in each ring.
//!
//! Its steps are modules, and each imports only those before it: `memory`, `ring`, `file`, `explain`.

mod explain;
mod file;
mod memory;
mod ring;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use explain::{PodReport, PodState, RingChange, RingReport, SetReport};
use memory::MembershipContext;
pub use memory::MembershipMemory;
pub use ring::{ChangeReason, Reason};

use super::{history::PodHistories, limits::GuardLimits};
use crate::{
    model::{ClusterInput, LookUp, ReaderGroup, Record, Warning},
    thanos::{Loadable, check_file},
    time::Clock,
};

#[derive(Debug, Default)]
pub struct MembershipDecision {
    /// What should be published now, or `None` to leave the ConfigMap alone.
    pub file: Option<Loadable>,
    pub record: Record,
    /// How the file differs from the published one.
    pub changes: Vec<RingChange>,
    /// The rings as they are published, so that a failing write hides nothing.
    pub reports: Vec<RingReport>,
    pub set_reports: Vec<SetReport>,
    /// The base has other rings, or other tenants for them, than the published file.
    pub has_unpublished_edit: bool,
    pub warnings: Vec<Warning>,
    pub reader_groups: Vec<ReaderGroup>,
    /// The names to look up before `--cluster-domain` takes the place of another.
    pub look_up: Option<LookUp>,
}

impl MembershipDecision {
    pub fn pods_awaiting_turn(&self) -> BTreeSet<&str> {
        let pods = self.reports.iter().flat_map(|ring| &ring.pods);
        pods.filter(|pod| pod.reason == Reason::AwaitsTurn).map(|pod| pod.name.as_str()).collect()
    }
}

pub fn decide(
    cluster: &ClusterInput,
    memory: &MembershipMemory,
    histories: &PodHistories,
    guard: Option<&GuardLimits>,
    clock: &Clock,
) -> MembershipDecision {
    let snapshot = cluster.snapshot;
    let context = MembershipContext { memory, histories, clock: &histories.clock, guard };
    let (rings, choices) = file::choose(cluster, context);
    let record = file::record(cluster, &rings, &choices.rings, context, clock);
    let file = check_file(rings, &snapshot.published.rings, &memory.readers, snapshot.room);
    MembershipDecision {
        record,
        changes: explain::changes(cluster, &choices.rings, file.as_ref().ok()),
        reports: explain::reports(&choices, file.as_ref().err(), context),
        set_reports: explain::set_reports(cluster),
        has_unpublished_edit: !cluster.unedited_rings.is_empty(),
        warnings: explain::warnings(cluster, &choices, file.as_ref().err(), context),
        reader_groups: memory.reader_groups.to_vec(),
        look_up: cluster
            .published_rings()
            .find_map(|ring| snapshot.look_up(ring.members(), &cluster.policy.addressing)),
        file: file.ok(),
    }
}
