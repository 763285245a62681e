//! Waiting on conditions.

use std::{
    fmt::Debug,
    thread::sleep,
    time::{Duration, Instant},
};

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

fn poll(limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !is_done() {
        if Instant::now() > deadline {
            return false;
        }
        sleep(POLL_INTERVAL);
    }
    true
}

#[track_caller]
pub fn within(limit: Duration, what: &str, is_done: impl FnMut() -> bool) {
    assert!(poll(limit, is_done), "waited {limit:?} in vain for: {what}");
}

#[track_caller]
pub fn eventually(what: &str, is_done: impl FnMut() -> bool) {
    within(PATIENCE, what, is_done);
}

#[track_caller]
pub fn eventually_eq<T: PartialEq<U> + Debug, U: Debug>(mut actual: impl FnMut() -> T, expected: U) {
    if !poll(PATIENCE, || actual() == expected) {
        assert_eq!(actual(), expected, "after waiting {PATIENCE:?}");
    }
}
