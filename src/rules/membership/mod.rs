//! Who belongs in each ring. [`decide`] is the only entry, does no I/O and reads no clock.
//!
//! Its steps are modules, and each imports only those before it: `memory`, `ring`, `file`, `explain`.
//!
//! [`MembershipMemory`] holds only what was observed. What was decided lives in the [`Publication`], and comes
//! back as input once it has been written, so a decision that is dropped leaves no trace.

mod explain;
mod file;
mod memory;
mod ring;

#[cfg(test)]
pub mod tests;

pub use explain::{PodState, RingChange, RingReport};
pub use memory::MembershipMemory;
pub use ring::{ChangeReason, Reason};
pub use tests::{World, reader};

use crate::{
    model::{ClusterInput, LookUp, Publication, ReaderGroup, Record, Warning},
    thanos::{Loadable, Readers, check_file},
    time::Time,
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
    pub warnings: Vec<Warning>,
    pub reader_groups: Vec<ReaderGroup>,
    /// Their flags, together with ours.
    pub readers: Readers,
    /// The names to look up before `--cluster-domain` takes the place of another.
    pub look_up: Option<LookUp>,
    /// When the answer may change even if the cluster does not.
    pub wake: Option<Time>,
}

pub fn decide(input: &ClusterInput, memory: &mut MembershipMemory, now: Time) -> MembershipDecision {
    let snapshot = input.snapshot;
    memory.observe(input, now);
    let (rings, choices) = file::choose(input, memory);
    let record = file::record(input, &rings, &choices.rings, memory, now);
    let file = check_file(rings, &snapshot.published.rings, &memory.readers, snapshot.room);
    MembershipDecision {
        wake: file::wake(input, &choices, &record, memory)
            .into_iter()
            .chain(explain::wake(input, memory))
            .min(),
        record,
        changes: explain::changes(input, &choices.rings, file.as_ref().ok()),
        reports: explain::reports(&choices, file.as_ref().err(), memory),
        warnings: explain::warnings(input, &choices, file.as_ref().err(), memory),
        reader_groups: memory.reader_groups.to_vec(),
        readers: memory.readers.clone(),
        look_up: input
            .published_rings()
            .find_map(|ring| snapshot.look_up(ring.members(), &input.policy.addressing)),
        file: file.ok(),
    }
}

impl MembershipDecision {
    /// What is published once this has been written.
    pub fn publication(&self) -> Option<Publication> {
        Some(Publication { rings: self.file.as_ref()?.rings().clone(), record: self.record.clone() })
    }
}
