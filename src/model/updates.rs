//! Who replaces a StatefulSet's pods when its template changes.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Updates {
    pub strategy: UpdateStrategy,
    pub request: Option<RolloutRequest>,
    pub pod_management: PodManagement,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub enum UpdateStrategy {
    OnDelete,
    #[default]
    #[serde(other)]
    RollingUpdate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub enum PodManagement {
    Parallel,
    /// A pod is not created while a lower ordinal is down.
    #[default]
    #[serde(other)]
    OrderedReady,
}

/// The value of the rollout annotation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RolloutRequest {
    Managed,
    Paused,
    Unreadable(String),
}

impl RolloutRequest {
    pub fn parse(text: &str) -> Self {
        match text.trim().to_lowercase().as_str() {
            "managed" => Self::Managed,
            "paused" => Self::Paused,
            _ => Self::Unreadable(text.into()),
        }
    }
}

impl Updates {
    /// Whether its rollouts are left to this controller, paused or not.
    pub fn are_guarded(&self) -> bool {
        self.strategy == UpdateStrategy::OnDelete
            && matches!(self.request, Some(RolloutRequest::Managed | RolloutRequest::Paused))
    }

    pub fn are_paused(&self) -> bool {
        self.request == Some(RolloutRequest::Paused)
    }
}
