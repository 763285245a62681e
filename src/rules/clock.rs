//! The rules' own time, which stands still while the cluster cannot be seen.

use std::{
    ops::{Add, Sub},
    time::Duration,
};

use crate::time::{Clock, Time};

/// A reading of the [`PausableClock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(Time);

#[derive(Debug, Default)]
pub struct PausableClock {
    /// The time that it shows, or at which it stopped.
    shown: Time,
    is_stopped: bool,
    started: Time,
    /// How long it has stood still in all.
    behind: Duration,
    /// This pass, in ticks.
    ticks: Clock,
}

impl PausableClock {
    /// A stall is noticed late, so `frozen_since` may set the clock back.
    pub fn advance(&mut self, now: Time, frozen_since: Option<Time>) {
        match (self.is_stopped, frozen_since) {
            (false, None) => self.shown = now,
            (false, Some(since)) => self.shown = since.max(self.started).min(now),
            (true, Some(_)) => {}
            (true, None) => {
                self.behind += now.since(self.shown);
                self.shown = now;
                self.started = now;
            }
        }
        self.is_stopped = frozen_since.is_some();
        self.ticks = Clock::at(self.now().0);
    }

    pub fn has_reached(&self, tick: Tick) -> bool {
        self.ticks.has_reached(tick.0)
    }

    pub fn wake(&self) -> Option<Time> {
        self.when(Tick(self.ticks.wake()?))
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub fn now(&self) -> Tick {
        self.at(self.shown)
    }

    /// A time in the future counts as now.
    pub fn at(&self, time: Time) -> Tick {
        Tick(time.min(self.shown) - self.behind)
    }

    /// When it will show `tick`, if it is running and has not shown that yet.
    pub fn when(&self, tick: Tick) -> Option<Time> {
        (!self.is_stopped && tick > self.now()).then(|| tick.0 + self.behind)
    }
}

impl Tick {
    pub fn since(self, earlier: Self) -> Duration {
        self.0.since(earlier.0)
    }
}

impl Add<Duration> for Tick {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl Sub<Duration> for Tick {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration)
    }
}
