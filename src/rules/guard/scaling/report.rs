//! What `status` says of a StatefulSet that has the replicas annotation.

use serde::{Deserialize, Serialize};

use super::{
    progress::{RetiringProgress, RetiringStep},
    replicas::ForeignChange,
};
use crate::{model::Warning, time::Time};

/// Of a StatefulSet that has the annotation.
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
    pub retiring: Vec<RetiringPod>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RetiringPod {
    pub name: String,
    pub step: RetiringStep,
    pub held: bool,
    pub until: Option<Time>,
    pub waits_because: String,
}

impl ScaleReport {
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let held = self.retiring.iter().filter(|pod| pod.held);
        held.map(|pod| Warning::RetiringHeld { pod: pod.name.clone(), why: pod.waits_because.clone() })
            .chain(self.stopped.then(|| Warning::RivalScaler { set: self.set.clone(), wanted: self.wanted }))
    }
}

impl RetiringPod {
    pub(super) fn new(name: &str, progress: &RetiringProgress) -> Self {
        let name = name.into();
        match &progress.blocked {
            Some(blocked) => Self {
                name,
                step: progress.step,
                held: blocked.needs_operator,
                until: blocked.until,
                waits_because: blocked.to_string(),
            },
            None => Self {
                name,
                step: RetiringStep::Serving,
                held: false,
                until: None,
                waits_because: "it may go, once the pods above it may".into(),
            },
        }
    }
}
