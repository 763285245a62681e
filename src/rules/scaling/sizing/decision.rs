//! What is known of one ring's load, and the size that follows from it.

use serde::{Deserialize, Serialize};

use crate::{
    model::Warning,
    rules::blocked::{Blocked, Why},
};

#[derive(Debug, Default)]
pub struct SizingDecision {
    pub ring: String,
    /// Each counted once, however many copies it has.
    pub series: Option<u64>,
    /// Why that is missing, or not of the ring as it is now.
    pub doubt: Option<Why>,
    pub members: Vec<(String, MemberLoad)>,
    pub largest_tenants: Vec<TenantLoad>,
    /// Only with the series-per-pod annotation.
    pub size: Option<Size>,
    /// The change of size that has just been stored.
    pub stored_resize: Option<Resize>,
    pub warning: Option<Warning>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MemberLoad {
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

/// In replicas of each StatefulSet of the ring.
#[derive(Debug)]
pub struct Size {
    /// The one that has the annotation.
    pub set: String,
    pub series_per_pod: u64,
    pub recommended: Option<u32>,
    /// Only with a range.
    pub chosen: Option<u32>,
    /// The size that is wanted instead, and what stands in its way.
    pub next: Option<(u32, Blocked)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resize {
    pub ring: String,
    pub from: u32,
    pub to: u32,
    /// The ring's series, and the target for each pod. `None` if the size was outside the range.
    pub figures: Option<(u64, u64)>,
}
