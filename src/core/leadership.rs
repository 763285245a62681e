//! Whether this process leads.

use std::time::Duration;

use crate::{model::ApiError, time::Time};

#[derive(Clone, Debug, Default)]
pub struct Leadership {
    /// It may have ended since.
    pub last_term: Option<Term>,
    pub error: Option<ApiError>,
}

/// An unbroken stretch of leading. It ends by the clock, even while a renewal hangs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    pub since: Time,
    pub until: Time,
}

impl Leadership {
    /// For a controller that runs alone.
    pub fn uncontested() -> Self {
        Self { last_term: Some(Term { since: Time::EPOCH, until: Time::EPOCH + Duration::MAX }), error: None }
    }

    #[cfg(test)]
    pub fn since(since: Time) -> Self {
        Self { last_term: Some(Term { since, until: since + Duration::MAX }), error: None }
    }

    pub fn term(&self, now: Time) -> Option<Term> {
        self.last_term.filter(|term| now < term.until)
    }
}
