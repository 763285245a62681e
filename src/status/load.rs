//! What `status` says of a ring's load and size.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    rules::scaling::{Resize, SizingDecision, TenantLoad},
    time::Time,
    words::span,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadReport {
    pub ring: String,
    /// Each counted once, however many copies it has.
    pub series: Option<u64>,
    /// Why that is missing, or not of the ring as it is now.
    pub note: Option<String>,
    pub largest_tenants: Vec<TenantLoad>,
    /// Only with the series-per-pod annotation.
    pub size: Option<SizeReport>,
}

/// Sizes are replicas of each StatefulSet of the ring.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SizeReport {
    /// The one that has the annotation.
    pub set: String,
    pub series_per_pod: u64,
    pub recommended: Option<u32>,
    /// Only with a range.
    pub chosen: Option<u32>,
    /// What comes next, or stands in its way.
    pub outlook: Option<String>,
}

impl LoadReport {
    pub fn new(decision: &SizingDecision, now: Time) -> Self {
        Self {
            ring: decision.ring.clone(),
            series: decision.series,
            note: decision.doubt.as_ref().map(ToString::to_string),
            largest_tenants: decision.largest_tenants.clone(),
            size: decision.size.as_ref().map(|size| SizeReport {
                set: size.set.clone(),
                series_per_pod: size.series_per_pod,
                recommended: size.recommended,
                chosen: size.chosen,
                outlook: size.next.as_ref().map(|(next, blocked)| match blocked.until {
                    Some(due) => format!("goes to {next} in {}, if the load stays", span(due.since(now))),
                    None => format!("would go to {next}, but {blocked}"),
                }),
            }),
        }
    }
}

impl fmt::Display for Resize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { ring, from, to, figures } = self;
        write!(f, "each StatefulSet of ring {ring:?} goes from {from} to {to} replicas, ")?;
        match figures {
            Some((series, target)) => write!(f, "for about {series} series and at most {target} on each pod"),
            None => write!(f, "which is the nearest end of its range"),
        }
    }
}
