//! Time as a plain value, so that rules can be handed any moment.

use std::{
    cell::Cell,
    fmt,
    ops::{Add, Sub},
    sync::LazyLock,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// Milliseconds since the Unix epoch. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct Time(i64);

/// The wall clock is read once. From then on only the monotonic clock counts, so no step of the
/// wall clock can fire or stall a timer.
static ORIGIN: LazyLock<(Time, Instant)> = LazyLock::new(|| (Timestamp::now().into(), Instant::now()));

/// The time of one pass. Asking it whether a time has come records that time, so no rule can forget its wake-up.
#[derive(Debug, Default)]
pub struct Clock {
    now: Time,
    wake: Cell<Option<Time>>,
}

impl Clock {
    pub fn at(now: Time) -> Self {
        Self { now, wake: Cell::new(None) }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn has_reached(&self, time: Time) -> bool {
        if time > self.now && self.wake.get().is_none_or(|wake| time < wake) {
            self.wake.set(Some(time));
        }
        time <= self.now
    }

    /// The first time that was asked for and has not come.
    pub fn wake(&self) -> Option<Time> {
        self.wake.get()
    }
}

impl Time {
    pub const EPOCH: Self = Self(0);

    pub fn now() -> Self {
        ORIGIN.0 + ORIGIN.1.elapsed()
    }

    pub fn from_unix_millis(millis: u64) -> Self {
        Self::EPOCH + Duration::from_millis(millis)
    }

    pub async fn reached(self) {
        tokio::time::sleep(self.since(Self::now())).await;
    }

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub fn unix_seconds(self) -> i64 {
        self.0 / 1000
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        Self::from_millisecond(time.0).unwrap_or(Self::MAX)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.0}", Timestamp::from(*self))
    }
}
