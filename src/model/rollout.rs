//! When a rollout is over. Ready counts say nothing: they are full between any two pods of one.

use serde::{Deserialize, Serialize};

use super::{
    replicas::Wanted,
    workload::{Condition, MAX_CANDIDATES, Pods, StatefulSet},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(tag = "state", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RolloutProgress {
    Done,
    #[strum(to_string = "its latest spec is not observed yet")]
    Unobserved,
    #[strum(to_string = "{done} of {of} pods updated and available")]
    Rolling {
        done: usize,
        of: usize,
    },
    /// The pods cannot be seen, or are too many to look at.
    Unknown,
}

impl RolloutProgress {
    /// Pods that are retiring do not count.
    pub fn from_pods(set: &StatefulSet, wanted: Option<Wanted>, pods: Option<&Pods>) -> Self {
        if !set.progress.observed {
            return Self::Unobserved;
        }
        let Some(pods) = pods else { return Self::Unknown };
        if set.ordinals.len() > MAX_CANDIDATES {
            return Self::Unknown;
        }
        // Under OnDelete `currentRevision` may never advance, so ask the pods themselves.
        let (mut done, mut of) = (0, 0);
        let kept = wanted.map_or(set.replicas(), |wanted| wanted.replicas.min(set.replicas()));
        for ordinal in set.ordinals_at(kept).skip(set.progress.partition) {
            let pod =
                pods.get(&set.pod(ordinal).to_string()).filter(|pod| pod.condition == Condition::Available);
            // Draining is how a dead pod is given up.
            of += usize::from(pod.is_some() || !set.drain.covers(ordinal));
            done += usize::from(pod.is_some_and(|pod| pod.revision == set.progress.update_revision));
        }
        if done == of { Self::Done } else { Self::Rolling { done, of } }
    }
}
