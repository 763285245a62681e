//! Which size of its range a ring should have.
//!
//! It grows soon, by as much as even the smallest reading needs. It shrinks late and by one, if even the largest allows.

use std::{collections::BTreeMap, ops::RangeInclusive};

use crate::{model::Policy, time::Time};

/// A smaller size must have this much room to spare, so that a steady load never makes a ring swing.
const ROOM_TO_SPARE: f64 = 1.1;

/// A new leader starts with none, which errs towards doing nothing.
#[derive(Debug, Default)]
pub struct SizeWindows {
    too_small_since: Option<Time>,
    /// When the load was first known, and the last time at which it needed each size, with room to spare.
    watched_since: Option<Time>,
    last_needed: BTreeMap<u32, Time>,
}

pub struct SizeInput<'a> {
    pub range: &'a RangeInclusive<u32>,
    pub size: u32,
    /// The sizes at which each pod would own exactly its target, by the smallest reading and by the largest.
    pub at_least: f64,
    /// `None` unless every member has a reading.
    pub at_most: Option<f64>,
    /// The fewest members that a StatefulSet would have after it has shrunk.
    pub members_after_shrinking: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub struct WantedSize {
    pub size: u32,
    /// If the load stays as it is.
    pub due: Time,
}

pub fn rounded_up(exact_size: f64) -> u32 {
    exact_size.ceil().max(1.0) as u32
}

impl SizeWindows {
    /// `None` if the present size is right.
    pub fn choose(&mut self, input: SizeInput, policy: &Policy, now: Time) -> Option<WantedSize> {
        let SizeInput { range, size, at_least, at_most, members_after_shrinking } = input;
        let within_range = |exact_size| rounded_up(exact_size).clamp(*range.start(), *range.end());
        let wanted = within_range(at_least);
        let needed = at_most.map_or(size, |at_most| within_range(at_most * ROOM_TO_SPARE));
        let watched_since = *self.watched_since.get_or_insert(now);
        self.last_needed.insert(needed, now);
        self.too_small_since = if wanted > size { self.too_small_since.or(Some(now)) } else { None };

        if let Some(since) = self.too_small_since {
            return Some(WantedSize {
                size: wanted.min(size.saturating_mul(2)),
                due: since + policy.grow_after,
            });
        }
        let needed_more = self.last_needed.range(members_after_shrinking + 1..).map(|(_, &time)| time);
        let due = needed_more.fold(watched_since, Time::max) + policy.shrink_after;
        (needed <= members_after_shrinking).then(|| WantedSize { size: size - 1, due })
    }
}
