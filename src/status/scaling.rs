//! What `status` says of a StatefulSet that has the replicas annotation.

use serde::{Deserialize, Serialize};

use crate::{
    model::Warning,
    rules::{Forecast, SetScaling, scaling::ForeignChange},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScaleReport {
    pub set: String,
    pub ring: String,
    pub replicas: u32,
    pub wanted: u32,
    /// The last change of `spec.replicas` that someone else made against the annotation.
    pub foreign_change: Option<ForeignChange>,
    /// There were two within an hour, so it is not scaled any more.
    pub stopped: bool,
    #[serde(skip)]
    pub forecast: Option<Forecast>,
}

impl ScaleReport {
    pub fn new(scaling: &SetScaling) -> Self {
        Self {
            set: scaling.set.clone(),
            ring: scaling.ring.clone(),
            replicas: scaling.replicas,
            wanted: scaling.wanted,
            foreign_change: scaling.foreign_change,
            stopped: scaling.has_stopped,
            forecast: scaling.forecast.clone(),
        }
    }
}

pub fn scaling_warnings(scaling: &SetScaling) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for (pod, progress) in &scaling.retiring {
        if let Some(blocked) = progress.blocked.as_ref().filter(|blocked| blocked.needs_operator) {
            warnings.push(Warning::RetiringHeld { pod: pod.clone(), why: blocked.to_string() });
        }
    }
    if scaling.has_stopped {
        warnings.push(Warning::RivalScaler { set: scaling.set.clone(), wanted: scaling.wanted });
    }
    warnings
}
