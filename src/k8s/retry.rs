//! How long to wait after a failed call.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::model::{ApiError, ApiErrorKind};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Retry(ExponentialBackoff);

impl Default for Retry {
    fn default() -> Self {
        // Jitter can double a delay, which still keeps it under the longest pause.
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(2))
            .with_jitter()
            .without_max_times();
        Self(delays.build())
    }
}

impl Retry {
    pub fn pause_after(&mut self, error: &ApiError) -> Duration {
        match error.kind {
            // The time-out was pause enough.
            ApiErrorKind::Silence => Duration::ZERO,
            _ => self.pause().max(error.retry_after()).min(LONGEST_PAUSE),
        }
    }

    pub(super) fn pause(&mut self) -> Duration {
        self.0.next().unwrap_or(LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn throttled(seconds: u64) -> ApiError {
        ApiError::refusal(429, Duration::from_secs(seconds))
    }

    #[test]
    fn pauses_grow_and_heed_the_server_but_never_pass_five_seconds() {
        let mut retry = Retry::default();
        assert_eq!(retry.pause_after(&throttled(3)), Duration::from_secs(3));
        assert_eq!(retry.pause_after(&throttled(60)), LONGEST_PAUSE);
        let late: Vec<_> = (0..50).map(|_| retry.pause_after(&throttled(0))).skip(10).collect();
        assert!(
            late.iter().all(|pause| (Duration::from_secs(2)..=LONGEST_PAUSE).contains(pause)),
            "{late:?}"
        );
    }
}
