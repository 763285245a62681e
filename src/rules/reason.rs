//! The codes for why a pod is in its ring or not, and why it moved. The manual lists them.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Healthy,
    Kept,
    Tolerated,
    Replacement,
    Budget,
    OutOfMemory,
    Orphaned,
    Unusable,
    Frozen,
    Leaving,
    AwaitsTurn,
    Unavailable,
    Out,
    Settling,
    Probation,
    Batching,
    Balancing,
    Drained,
    Retiring,
    Joining,
    NoZone,
    NoDnsName,
    NotReceive,
    UntriedTemplate,
    StorageChange,
    TooSlow,
}

impl Reason {
    /// The reasons for which a member counts as held.
    pub const HOLDS: [Self; 6] =
        [Self::Replacement, Self::Budget, Self::OutOfMemory, Self::Orphaned, Self::Unusable, Self::Frozen];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum ChangeReason {
    Joined,
    Returned,
    ScaleDown,
    Unavailable,
    Drained,
    Retiring,
    Orphaned,
    /// An endpoint that is not one of the ring's pods made way.
    Superseded,
    /// An endpoint kept its address, but not its zone or form.
    Rewritten,
    /// Anything but endpoints.
    Settings,
}

impl ChangeReason {
    /// Whether it is only as true as the view of the pods is fresh.
    pub fn rests_on_pods(self) -> bool {
        !matches!(self, Self::ScaleDown | Self::Superseded | Self::Rewritten | Self::Settings)
    }
}
