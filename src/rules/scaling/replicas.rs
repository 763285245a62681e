//! What this leader has seen of one StatefulSet's `spec.replicas`, and so what that should be now.
//!
//! The admission policy keeps others from lowering it. They can still raise it, and the policy may be left out.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    model::{MAX_CANDIDATES, PodId, Record, StatefulSet},
    time::Time,
};

/// Two changes by others within this time are no slip, but a program that would go on for ever.
const RIVALRY: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub struct ReplicasMemory {
    seen: u32,
    /// What has been asked for since then, and may land at any time.
    asked: BTreeSet<u32>,
    /// What it was before someone else lowered it. Those pods have not retired.
    to_restore: u32,
    pub foreign_change: Option<ForeignChange>,
    /// A rival has made us stop, until the controller restarts.
    pub has_stopped: bool,
    /// A leader saw the ordinals from here on being added.
    added_from: u32,
    /// Those of them that have been seen to run.
    started: BTreeSet<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForeignChange {
    pub at: Time,
    pub from: u32,
    pub to: u32,
}

impl ReplicasMemory {
    /// `end` is past every ordinal that has a pod.
    pub fn at_first_sight(set: &StatefulSet, end: u32, record: &Record) -> Self {
        let end = end.max(set.ordinals.end);
        let recorded = record.pods.iter().filter(|(_, pod)| pod.has_never_started);
        let recorded = recorded.filter_map(|(name, _)| PodId::named(name)).filter(|pod| pod.set == set.name);
        let never_started: BTreeSet<_> = recorded.map(|pod| pod.ordinal).collect();
        let added_from = never_started.first().map_or(end, |&first| first.min(end));
        let others =
            (added_from..end).take(MAX_CANDIDATES).filter(|ordinal| !never_started.contains(ordinal));
        Self { seen: set.replicas(), added_from, started: others.collect(), ..Self::default() }
    }

    /// `wanted` is `None` while the annotation has a mistake.
    pub fn observe(
        &mut self,
        set: &StatefulSet,
        wanted: Option<u32>,
        running: impl Iterator<Item = u32>,
        now: Time,
    ) {
        self.observe_change(set, wanted, now);
        self.started.extend(running.filter(|&ordinal| ordinal >= self.added_from));
    }

    fn observe_change(&mut self, set: &StatefulSet, wanted: Option<u32>, now: Time) {
        let to = set.replicas();
        let from = std::mem::replace(&mut self.seen, to);
        if from == to {
            return;
        }
        if std::mem::take(&mut self.asked).contains(&to) {
            self.to_restore = 0;
            if to < from {
                self.added_from = self.added_from.min(set.ordinals.end);
                self.started.split_off(&set.ordinals.end);
            }
        } else if wanted.is_some_and(|wanted| to < from || to > wanted) {
            self.has_stopped |= self.foreign_change.is_some_and(|change| now < change.at + RIVALRY);
            self.foreign_change = Some(ForeignChange { at: now, from, to });
            self.to_restore = if to < from { from } else { 0 };
        } else if to >= self.to_restore {
            self.to_restore = 0;
        }
    }

    /// It holds no sample, so a scale-up that found no room can be taken back.
    pub fn has_never_started(&self, ordinal: u32) -> bool {
        ordinal >= self.added_from && !self.started.contains(&ordinal)
    }

    /// The next `spec.replicas`, if it should change.
    pub fn next(&mut self, set: &StatefulSet, wanted: u32, has_retired: impl Fn(u32) -> bool) -> Option<u32> {
        let surplus = set.ordinals_at(wanted).end..set.ordinals.end;
        let may_hold_samples = (surplus.start..surplus.end.min(self.added_from))
            .chain(self.started.iter().copied().filter(|ordinal| surplus.contains(ordinal)));
        let last_needed = may_hold_samples.rev().find(|&ordinal| !has_retired(ordinal));
        let next =
            last_needed.map_or(wanted, |ordinal| ordinal - set.ordinals.start + 1).max(self.to_restore);
        let next = Some(next).filter(|&next| next != set.replicas() && !self.has_stopped);
        self.asked.extend(next);
        next
    }
}
