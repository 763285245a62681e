//! Which size of its range a ring should have. It grows soon and by as much as it needs, and shrinks late and by one.

use std::{collections::BTreeMap, ops::RangeInclusive};

use crate::{
    model::Policy,
    rules::blocked::{Blocked, Why},
    time::{Clock, Time},
};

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
    /// The size at which each pod would own exactly its target.
    pub exact_size: f64,
    pub growth_obstacle: Option<Why>,
    pub shrink_obstacle: Option<Why>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum SizeChoice {
    Keep,
    /// Another size is wanted, but not yet.
    Wait(u32, Blocked),
    Change(u32),
}

pub fn rounded_up(exact_size: f64) -> u32 {
    exact_size.ceil().max(1.0) as u32
}

impl SizeWindows {
    pub fn choose(&mut self, input: SizeInput, policy: &Policy, clock: &Clock) -> SizeChoice {
        let SizeInput { range, size, exact_size, growth_obstacle, shrink_obstacle } = input;
        let now = clock.now();
        let within_range = |exact_size| rounded_up(exact_size).clamp(*range.start(), *range.end());
        let (wanted, needed) = (within_range(exact_size), within_range(exact_size * ROOM_TO_SPARE));
        let watched_since = *self.watched_since.get_or_insert(now);
        self.last_needed.insert(needed, now);
        self.too_small_since = if wanted > size { self.too_small_since.or(Some(now)) } else { None };

        let (due, next, obstacle) = if let Some(since) = self.too_small_since {
            (since + policy.grow_after, wanted.min(size.saturating_mul(2)), growth_obstacle)
        } else if needed < size {
            let last_needed =
                self.last_needed.range(size..).map(|(_, &time)| time).fold(watched_since, Time::max);
            (last_needed + policy.shrink_after, size - 1, shrink_obstacle)
        } else {
            return SizeChoice::Keep;
        };
        match obstacle {
            _ if !clock.has_reached(due) => SizeChoice::Wait(next, Why::LoadMayChange.waits_until(due)),
            Some(obstacle) => SizeChoice::Wait(next, obstacle.waits()),
            None => SizeChoice::Change(next),
        }
    }
}
