//! Which pods have each acknowledged sample, and so whether a query finds it.

use std::collections::BTreeMap;

use super::{Simulation, pods::PodSet, receiver::Receiver};
use crate::time::Time;

#[derive(Default)]
pub struct AckedSamples {
    /// Not until the ring has started.
    pub are_sent: bool,
    /// By the pods that stored it. Older ones are readable whenever the newest is.
    newest: BTreeMap<PodSet, Time>,
}

impl AckedSamples {
    pub fn add(&mut self, holders: PodSet, now: Time) {
        self.newest.insert(holders, now);
    }
}

impl Simulation {
    pub(super) fn check_samples(&mut self) {
        let is_queried = |pod: &Receiver| pod.is_serving() && pod.found_by_querier <= self.now;
        let queried: PodSet =
            self.receivers.iter().filter(|(_, pod)| is_queried(pod)).map(|(&key, _)| key).collect();
        let mut hidden = Vec::new();
        self.samples.newest.retain(|&holders, &mut time| {
            if !holders.and(queried).is_empty() {
                return true;
            }
            let is_in_store = holders.iter().any(|key| self.volumes[&key].served_by_store > time);
            hidden.extend((!is_in_store).then_some((holders, time)));
            !is_in_store
        });
        for (holders, time) in hidden {
            self.check_hidden_sample(holders, time);
        }
        self.postpone_unseen_faults();
        self.end_outages(queried);
    }
}
