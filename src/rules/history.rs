//! When each pod was up, down and replaced. Both sets of rules read it. A restart rebuilds it from the pods.

use std::{collections::HashMap, ops::Range, time::Duration};

use super::clock::{PausableClock, Tick};
use crate::{
    model::{ClusterInput, Condition, Freshness, Pod},
    time::Time,
};

/// Downtime adds up over this many removal delays.
const WINDOW_IN_DELAYS: u32 = 4;
/// A pod keeps restarting if it has done so this often within that time.
const RESTARTS_IN_A_LOOP: usize = 3;
const RESTARTS_COUNT_FOR: Duration = Duration::from_mins(30);

#[derive(Debug, Default)]
pub struct PodHistories {
    pub clock: PausableClock,
    /// By the pod's name, so that a history outlives its pod.
    by_name: HashMap<String, PodHistory>,
    pass: u64,
}

#[derive(Debug, Default)]
pub struct PodHistory {
    pub changes: PodChanges,
    pub readiness: Readiness,
    pub outage: Option<Outage>,
    earlier_outages: Vec<Range<Tick>>,
    uid: Option<String>,
    /// By the kubelet's clock. A new one betrays a blip between two looks at the pod.
    ready_changed: Option<Time>,
    /// Whether this very pod, and not an earlier one of its name, was seen available.
    was_available: bool,
    /// Of its containers.
    restarts: u32,
    /// When the last few of those were seen, the latest first.
    restarted_at: [Option<Tick>; RESTARTS_IN_A_LOOP],
    /// When a pod of this name was last killed while it ran, as for lack of memory.
    pub killed_at: Option<Time>,
    is_member: bool,
    observed_in_pass: u64,
}

/// Counts, so that a rule can tell what has happened since it last looked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodChanges {
    /// How often the pod of this name went or came.
    pub replacements: u32,
    pub times_ready: u32,
}

/// Of this very pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    #[default]
    NeverReady,
    ReadySince(Time),
    Unready,
}

#[derive(Clone, Copy, Debug)]
pub struct Outage {
    pub since: Tick,
    /// Since when the pod has been terminating, missing, new and not yet Ready, or restarting a container.
    pub replaced_since: Option<Tick>,
    pub was_terminating: bool,
}

impl PodHistories {
    pub fn observe(&mut self, cluster: &ClusterInput, now: Time) {
        let frozen_since = match cluster.snapshot.freshness {
            _ if !cluster.is_frozen() => None,
            Freshness::Stale { since } => Some(since),
            Freshness::Current | Freshness::PodsDenied => Some(now),
        };
        self.clock.advance(now, frozen_since);
        if self.clock.is_stopped() {
            return;
        }
        self.pass += 1;
        // Members come first, since a pod is observed once even if several rings have it.
        for member in cluster.snapshot.published.rings.endpoints() {
            if let Some(name) = cluster.policy.addressing.pod_name_at(&member.address) {
                self.observe_pod(name, true, cluster, now);
            }
        }
        for ring in cluster.rings.iter().chain(&cluster.unedited_rings).chain(&cluster.removed_rings) {
            let candidates = ring.candidates.iter().map(|candidate| candidate.name.as_str());
            for name in candidates.chain(ring.surplus().map(|(name, _)| name)).chain(ring.orphans()) {
                self.observe_pod(name, false, cluster, now);
            }
        }
        self.by_name.retain(|_, history| history.observed_in_pass == self.pass);
    }

    pub fn get(&self, pod: &str) -> Option<&PodHistory> {
        self.by_name.get(pod)
    }

    pub fn keeps_restarting(&self, pod: &str) -> bool {
        let first = self.get(pod).and_then(|history| history.restarted_at[RESTARTS_IN_A_LOOP - 1]);
        first.is_some_and(|time| !self.clock.has_reached(time + RESTARTS_COUNT_FOR))
    }

    /// For as long as a restart counts, since the replay after it can be long.
    pub fn dies_of_memory(&self, pod: &str) -> bool {
        let killed_at = self.get(pod).and_then(|history| history.killed_at);
        killed_at.is_some_and(|time| !self.clock.has_reached(self.clock.at(time) + RESTARTS_COUNT_FOR))
    }

    fn observe_pod(&mut self, name: &str, is_member: bool, cluster: &ClusterInput, now: Time) {
        let pod = cluster.snapshot.pod(name);
        let condition = match pod {
            Some(pod) => pod.condition,
            None if cluster.snapshot.pods.is_some() => Condition::Missing,
            None => Condition::Unknown,
        };
        let Some(history) = self.by_name.get_mut(name) else {
            let mut history = PodHistory::at_first_sight(pod, condition, &self.clock, now);
            history.is_member = is_member;
            history.observed_in_pass = self.pass;
            self.by_name.insert(name.into(), history);
            return;
        };
        if std::mem::replace(&mut history.observed_in_pass, self.pass) == self.pass {
            return;
        }
        if !std::mem::replace(&mut history.is_member, is_member) && is_member {
            // A pod joins without downtime, or its start-up would count against it.
            history.outage = None;
            history.earlier_outages.clear();
        }
        history.observe_readiness(pod, condition, now);
        let is_restarting = history.observe_restarts(pod, self.clock.now());
        history.observe_outage(condition, is_restarting, self.clock.now());
        let longest_window = cluster.policy.broken_after(true).saturating_mul(WINDOW_IN_DELAYS);
        history.earlier_outages.retain(|outage| outage.end > self.clock.now() - longest_window);
    }
}

impl PodHistory {
    /// Only now does the pod's own account of its past count.
    fn at_first_sight(pod: Option<&Pod>, condition: Condition, clock: &PausableClock, now: Time) -> Self {
        let ready_changed = pod.and_then(|pod| pod.ready_changed);
        let since = match ready_changed {
            Some(changed) if condition != Condition::Terminating => changed.min(now),
            _ => now,
        };
        let mut history = Self {
            changes: PodChanges { replacements: 1, times_ready: 0 },
            readiness: match condition {
                Condition::Available => Readiness::ReadySince(since),
                Condition::Unready => Readiness::Unready,
                _ => Readiness::NeverReady,
            },
            uid: pod.map(|pod| pod.uid.clone()),
            ready_changed,
            restarts: pod.map_or(0, |pod| pod.restarts),
            killed_at: pod.and_then(killed_while_running),
            ..Self::default()
        };
        history.observe_outage(condition, false, clock.at(since));
        history
    }

    fn observe_readiness(&mut self, pod: Option<&Pod>, condition: Condition, now: Time) {
        let uid = pod.map(|pod| &pod.uid);
        if self.uid.as_ref() != uid {
            self.uid = uid.cloned();
            self.changes.replacements += 1;
            self.readiness = Readiness::NeverReady;
            self.was_available = false;
            self.restarted_at = Default::default();
        }
        let ready_changed = pod.and_then(|pod| pod.ready_changed);
        let has_blipped = std::mem::replace(&mut self.ready_changed, ready_changed) != ready_changed;
        let was_ready = self.ready_since().is_some();
        if condition == Condition::Available && (!was_ready || has_blipped) {
            self.readiness = Readiness::ReadySince(now);
            self.changes.times_ready += 1;
        } else if condition != Condition::Available && was_ready {
            self.readiness = Readiness::Unready;
        }
    }

    /// Whether a container restarts in place, as after an OOM kill. To remove such a pod would give its series to
    /// the others just when memory is short.
    fn observe_restarts(&mut self, pod: Option<&Pod>, now: Tick) -> bool {
        let Some(pod) = pod else { return false };
        self.killed_at = self.killed_at.max(killed_while_running(pod));
        let has_restarted = std::mem::replace(&mut self.restarts, pod.restarts) < pod.restarts;
        if has_restarted {
            self.restarted_at.rotate_right(1);
            self.restarted_at[0] = Some(now);
        }
        has_restarted || pod.has_exited
    }

    fn observe_outage(&mut self, condition: Condition, is_restarting: bool, now: Tick) {
        self.was_available |= condition == Condition::Available;
        if condition.is_down() {
            let outage = self.outage.get_or_insert(Outage {
                since: now,
                replaced_since: None,
                was_terminating: false,
            });
            outage.was_terminating |= condition == Condition::Terminating;
            if outage.was_terminating || is_restarting || !self.was_available {
                outage.replaced_since.get_or_insert(now);
            }
        } else if let Some(outage) = self.outage.take() {
            // Time spent being replaced is forgotten.
            self.earlier_outages.push(outage.since..outage.replaced_since.unwrap_or(now));
        }
    }

    pub fn ready_since(&self) -> Option<Time> {
        if let Readiness::ReadySince(since) = self.readiness { Some(since) } else { None }
    }

    /// When a pod that stays down will have been down for `delay` in total, within the window.
    pub fn downtime_reaches(&self, delay: Duration) -> Option<Tick> {
        // The window holds one delay of downtime once it holds no more than the rest in uptime. So walk back from
        // the present outage until that much uptime has passed: the window starts there.
        let down_since = self.outage?.since;
        let mut uptime_left = delay.saturating_mul(WINDOW_IN_DELAYS - 1);
        let mut cursor = down_since;
        for earlier in self.earlier_outages.iter().rev() {
            let Some(left) = uptime_left.checked_sub(cursor.since(earlier.end)) else { break };
            uptime_left = left;
            cursor = earlier.start;
        }
        Some(down_since.max(cursor - uptime_left + delay.saturating_mul(WINDOW_IN_DELAYS)))
    }
}

/// The end of a grace period looks the same.
fn killed_while_running(pod: &Pod) -> Option<Time> {
    pod.killed_at.filter(|_| pod.condition != Condition::Terminating)
}
