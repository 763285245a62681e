//! What this process has seen of each receiver, and so who is disrupted. A restart rebuilds it from the pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    budget::{LiveBudget, State},
    group::{Group, Receiver},
};
use crate::{membership::Condition, time::Time};

#[derive(Debug, Default)]
pub struct Memory(BTreeMap<String, GroupMemory>);

#[derive(Debug, Default)]
pub struct GroupMemory {
    /// Of every receiver of the group, and of those that are gone but still disrupted.
    pub histories: BTreeMap<String, History>,
    /// The state that is in force, and since when we know that.
    pub in_force: Option<(State, Time)>,
}

#[derive(Debug)]
pub struct History {
    uid: Option<String>,
    ready_changed: Option<Time>,
    pub is_ready: bool,
    /// Since when it has been Ready, or not.
    pub since: Time,
    pub best: Best,
    /// As it was last published, which a pod that is not scheduled yet cannot tell.
    pub zone: String,
    listing: Listing,
    replaced_since: Option<Time>,
    pub disruption: Option<Disruption>,
}

/// The furthest that this very pod, and not an earlier one of its name, has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Best {
    NeverReady,
    /// Or it may have been, before this process started.
    Ready,
    /// Ready for its StatefulSet's `minReadySeconds`.
    Available,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Listing {
    Never,
    Member,
    Left(Time),
}

/// Routers may send writes to this receiver that it does not get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disruption {
    pub cause: Cause,
    pub since: Time,
    /// When it ends by itself, if it does.
    pub until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    /// A member that is not Ready.
    Down,
    /// A member that routers may not have found again yet.
    Reconnecting,
    /// It is down and has left, but routers may still list it.
    JustLeft,
    /// It has left to be replaced, and is expected back.
    Replacing,
}

impl Memory {
    pub(super) fn keep_only(&mut self, groups: &[Group]) {
        let names: BTreeSet<_> = groups.iter().map(Group::name).collect();
        self.0.retain(|name, _| names.contains(name.as_str()));
    }

    pub(super) fn observe(&mut self, group: &Group, now: Time) -> &mut GroupMemory {
        let memory = self.0.entry(group.name().into()).or_default();
        if let Some(budget) = group.live_budget().and_then(LiveBudget::ours) {
            memory.enter(budget.state.clone(), now);
        }
        if !group.is_frozen() {
            memory.observe_receivers(group, now);
        }
        memory
    }
}

impl GroupMemory {
    /// Without a budget to show it, what was decided is what is in force.
    pub fn remember(&mut self, state: State, group: &Group, now: Time) {
        if group.live_budget().is_none() {
            self.enter(state, now);
        }
    }

    pub fn disrupted(&self) -> impl Iterator<Item = (&String, &History, Disruption)> {
        self.histories.iter().filter_map(|(name, history)| Some((name, history, history.disruption?)))
    }

    fn enter(&mut self, state: State, now: Time) {
        self.in_force = self.in_force.take().filter(|(known, _)| *known == state).or(Some((state, now)));
    }

    fn observe_receivers(&mut self, group: &Group, now: Time) {
        for (name, receiver) in &group.receivers {
            if !self.histories.contains_key(name) {
                self.histories.insert(name.clone(), History::at_first_sight(name, receiver, group, now));
            }
        }
        let gone =
            Receiver { pod: None, condition: Condition::Missing, zone: "", is_member: false, place: None };
        let evicted = group.live_budget().map(|live| &live.evicted);
        self.histories.retain(|name, history| {
            let receiver = group.receivers.get(name);
            history.observe(receiver.unwrap_or(&gone), now);
            let is_evicted = evicted.is_some_and(|evicted| evicted.contains(name));
            history.judge(receiver.unwrap_or(&gone), is_evicted, group, now);
            receiver.is_some() || history.disruption.is_some()
        });
    }
}

impl History {
    /// Where the pod cannot tell, this assumes what keeps others from stopping.
    fn at_first_sight(name: &str, receiver: &Receiver, group: &Group, now: Time) -> Self {
        let is_terminating = receiver.condition == Condition::Terminating;
        let ready_changed = receiver.pod.and_then(|pod| pod.ready_changed);
        let since = ready_changed.filter(|_| !is_terminating).map_or(now, |changed| changed.min(now));
        let out_of = group.snapshot.cluster.published.record.of(name).out_of.as_deref();
        let has_left = out_of.is_some() || is_terminating;
        Self {
            uid: receiver.pod.map(|pod| pod.uid.clone()),
            ready_changed,
            is_ready: receiver.condition == Condition::Available,
            since,
            best: if receiver.condition == Condition::Unready { Best::Ready } else { Best::NeverReady },
            zone: out_of.filter(|_| !receiver.zone.is_empty()).unwrap_or(receiver.zone).into(),
            listing: if has_left {
                Listing::Left(now.min(since + group.policy.disruption_grace))
            } else {
                Listing::Never
            },
            replaced_since: has_left.then_some(since),
            disruption: None,
        }
    }

    fn observe(&mut self, receiver: &Receiver, now: Time) {
        let (uid, is_ready) = (receiver.pod.map(|pod| &pod.uid), receiver.condition == Condition::Available);
        let ready_changed = receiver.pod.and_then(|pod| pod.ready_changed);
        let is_new_pod = self.uid.as_ref() != uid;
        let was_serving = self.is_ready || self.listing == Listing::Member;
        if was_serving && (is_new_pod || receiver.condition == Condition::Terminating) {
            self.replaced_since.get_or_insert(now);
        }
        if is_new_pod {
            (self.uid, self.best) = (uid.cloned(), Best::NeverReady);
        }
        // A new transition time betrays a blip between two looks at the pod.
        if is_ready != self.is_ready || (is_ready && (is_new_pod || ready_changed != self.ready_changed)) {
            self.since = now;
        }
        (self.is_ready, self.ready_changed) = (is_ready, ready_changed);
        if is_ready {
            let is_available = now >= self.since + min_ready(receiver);
            self.best = self.best.max(if is_available { Best::Available } else { Best::Ready });
        }

        self.listing = match self.listing {
            _ if receiver.is_member => Listing::Member,
            Listing::Member => Listing::Left(now),
            other => other,
        };
        if receiver.is_member || (self.listing == Listing::Never && receiver.pod.is_some()) {
            receiver.zone.clone_into(&mut self.zone);
        }
        if receiver.is_member && is_ready {
            self.replaced_since = None;
        }
    }

    fn judge(&mut self, receiver: &Receiver, is_evicted: bool, group: &Group, now: Time) {
        let (delay, grace) = (group.policy.reconnect_delay, group.policy.disruption_grace);
        let lasting = |cause, until: Time| (until > now).then_some((cause, Some(until)));
        let is_wanted = receiver.place.is_some_and(|(set, ordinal)| !set.drain.covers(ordinal));
        let cause = match self.listing {
            Listing::Never => None,
            Listing::Member if is_evicted || !self.is_ready => Some((Cause::Down, None)),
            Listing::Member => lasting(Cause::Reconnecting, self.since + delay.max(min_ready(receiver))),
            Listing::Left(at) => (self.replaced_since.filter(|_| is_wanted))
                .and_then(|since| lasting(Cause::Replacing, since + grace))
                .or(lasting(Cause::JustLeft, at + delay).filter(|_| !self.is_ready)),
        };
        let since =
            self.disruption.map_or(if self.is_ready { now } else { self.since }, |earlier| earlier.since);
        self.disruption = cause.map(|(cause, until)| Disruption { cause, since, until });
    }
}

pub fn min_ready(receiver: &Receiver) -> Duration {
    receiver.place.map_or(Duration::ZERO, |(set, _)| set.min_ready)
}
