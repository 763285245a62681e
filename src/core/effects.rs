//! What goes into one step of the core besides the caches, and what comes out.

use std::collections::BTreeSet;

use super::{
    caches::CacheKind,
    configmap::{ConfigMapWrite, Written},
    guard_calls::{GuardAnswer, GuardCall},
    leadership::Leadership,
    publisher::Update,
};
use crate::{
    model::{ApiError, Budgets, DomainEvidence, LookUp},
    rules::health::{ScrapeRequest, ScrapeTarget},
    status::{Notice, Status},
    thanos::{Metrics, NoAnswer, Probe},
    time::Time,
};

/// What has happened since the last step.
#[derive(Default)]
pub struct Results {
    pub leadership: Leadership,
    pub outcomes: Vec<Outcome>,
    /// Why pods cannot be annotated, and why the last Event was lost.
    pub annotation_error: Option<ApiError>,
    pub event_error: Option<ApiError>,
}

pub enum Call {
    Publish(Box<(Update, ConfigMapWrite)>),
    Guard(GuardCall),
    Scrape(ScrapeRequest),
    /// With what earlier look-ups have found.
    LookUp(LookUp, DomainEvidence),
    /// Without the guard, no watch shows them.
    ListOurBudgets,
}

/// Of a [`Call`].
pub enum Outcome {
    Published(Update, Result<Written, ApiError>),
    Guard(GuardCall, GuardAnswer),
    /// With the time at which the answer was complete.
    Scraped(ScrapeTarget, Result<Metrics, NoAnswer>, Option<Probe>, Time),
    LookedUp(DomainEvidence),
    ListedOurBudgets(Result<Budgets, ApiError>),
}

#[derive(Default)]
pub struct Effects {
    /// A term of leading has begun or ended, so the calls under way must be dropped before these are made.
    pub cancels_calls: bool,
    pub calls: Vec<Call>,
    /// The term ends then, and no write may be sent later.
    pub deadline: Time,
    pub rereads: BTreeSet<CacheKind>,
    pub notices: Vec<Notice>,
    /// Of the generated ConfigMap, on which Events are recorded.
    pub generated_uid: Option<String>,
    pub status: Status,
    /// When to make the next step, even if nothing happens.
    pub wake: Time,
}
