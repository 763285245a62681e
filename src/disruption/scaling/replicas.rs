//! What this leader has seen of one StatefulSet's `spec.replicas`, and so what that should be now.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{input::StatefulSet, time::Time};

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
    /// What was wanted when a rival made us stop.
    given_up_on: Option<u32>,
    /// This leader saw the ordinals from here on being added.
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
    pub fn at_first_sight(set: &StatefulSet, end: u32) -> Self {
        Self { seen: set.replicas(), added_from: end.max(set.ordinals.end), ..Self::default() }
    }

    /// `wanted` is `None` while the annotation has a mistake.
    pub fn observe(
        &mut self,
        set: &StatefulSet,
        wanted: Option<u32>,
        running: impl Iterator<Item = u32>,
        now: Time,
    ) {
        let (from, to) = (std::mem::replace(&mut self.seen, set.replicas()), set.replicas());
        let is_ours = from != to && std::mem::take(&mut self.asked).contains(&to);
        let has_rival = self.foreign_change.is_some_and(|change| now < change.at + RIVALRY);
        if is_ours && to < from {
            self.added_from = self.added_from.min(set.ordinals.end);
            self.started.split_off(&set.ordinals.end);
        } else if let Some(wanted) = wanted.filter(|&wanted| !is_ours && (to < from || to > from.max(wanted)))
        {
            self.foreign_change = Some(ForeignChange { at: now, from, to });
            self.given_up_on = has_rival.then_some(wanted).or(self.given_up_on);
            self.to_restore = from;
        } else if !has_rival {
            self.given_up_on.take_if(|&mut old| wanted.is_some_and(|wanted| wanted == to || wanted != old));
        }
        if to >= self.to_restore || self.given_up_on.is_some() {
            self.to_restore = 0;
        }
        self.started.extend(running.filter(|&ordinal| ordinal >= self.added_from));
    }

    pub fn has_given_up(&self) -> bool {
        self.given_up_on.is_some()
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
        let next = Some(next).filter(|&next| next != set.replicas() && !self.has_given_up());
        self.asked.extend(next);
        next
    }
}
