//! What is known of one ring's load, and the size that follows from it.

use serde::{Deserialize, Serialize};

use crate::{
    model::{OverLimit, Warning},
    rules::blocked::{Blocked, Why},
    words::Excerpt,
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
    pub limit: Option<TenantLimit>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TenantLimit {
    pub limit: u64,
    /// The series that routers compare with it.
    pub counted: u64,
    #[serde(rename = "refused")]
    pub is_refused: bool,
}

impl TenantLoad {
    /// If that share of its ring's copies moved.
    pub fn over_limit(&self, moved_share: f64) -> Option<OverLimit> {
        let TenantLimit { limit, counted, .. } = self.limit?;
        // Pods may join one by one, so that some series move several times. This bounds the sum of such steps.
        let added_share = -(1.0 - moved_share.min(0.9)).ln();
        let after = (counted as f64 * (1.0 + added_share)) as u64;
        // Two digits, so that the words do not change with each scrape.
        let unit = 10u64.pow(after.max(10).ilog10() - 1);
        let needed = (after / unit + 1).saturating_mul(unit);
        (moved_share > 0.0 && after >= limit).then(|| OverLimit {
            tenant: Excerpt::new(&self.name),
            limit,
            needed,
        })
    }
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
