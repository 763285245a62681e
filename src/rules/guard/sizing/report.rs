//! What `status` says of a ring's load and size.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LoadReport {
    pub ring: String,
    /// Each counted once, however many copies it has.
    pub series: Option<u64>,
    /// Why that is missing, or not of the ring as it is now.
    pub note: Option<String>,
    pub pods: Vec<PodLoad>,
    pub largest_tenants: Vec<TenantLoad>,
    /// Only with the series-per-pod annotation.
    pub size: Option<SizeReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PodLoad {
    pub name: String,
    pub head_series: u64,
    /// Of the ring's series.
    pub share: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TenantLoad {
    pub name: String,
    pub series: u64,
    /// Up to an hour ago, if it was among the largest then.
    pub earlier_series: Option<u64>,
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resize {
    pub ring: String,
    pub from: u32,
    pub to: u32,
    /// The ring's series, and the target for each pod. `None` if the size was outside the range.
    pub figures: Option<(u64, u64)>,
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
