//! Turns what the guard decides into calls. Each object has its own write in flight, so that a refusal for one delays
//! no other.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::pending_write::{PendingWrite, Urgency, back_off};
use crate::{
    model::{ApiError, BudgetWrite, Budgets},
    rules::{GuardDecision, Refusals, ScaleWrite, guard::Eviction},
    status::ProblemKind,
    time::{Clock, Time},
};

/// Before the same write is sent again, as when a webhook keeps changing it.
const REPEAT_AFTER: Duration = Duration::from_secs(2);
/// One read serves all who asked meanwhile, so that many rings cost no more reads than one.
const READ_SPACING: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum GuardCall {
    Budget(BudgetWrite),
    Evict(Eviction),
    Scale(ScaleWrite),
}

#[derive(Debug)]
pub enum GuardAnswer {
    Done,
    Failed(ApiError),
    /// Its turn came too late.
    NotSent,
}

/// What the decision was made on.
pub struct GuardReads<'a> {
    pub budgets: &'a Budgets,
    /// When the last complete read of each began.
    pub budgets_read_at: Time,
    /// Of the pods and the StatefulSets.
    pub pods_read_at: Time,
    /// Routers may have that file already, and the rules count the pod as a member only once the write is answered.
    pub is_publishing_a_join: bool,
}

#[derive(Debug, Default)]
pub struct GuardRequests {
    pub calls: Vec<GuardCall>,
    pub read_budgets: bool,
    /// A read of the pods and the StatefulSets must have begun since then.
    pub read_pods_since: Option<Time>,
}

#[derive(Default)]
pub struct GuardCalls {
    objects: BTreeMap<ObjectKey, ObjectCalls>,
    /// By the name of the ring's budget. Where every eviction is refused, trying each pod in turn would never rest.
    ring_pauses: BTreeMap<String, Time>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum ObjectKey {
    Budget(String),
    Pod(String),
    StatefulSet(String),
}

struct ObjectCalls {
    /// The last that was sent, or else the first that was wanted.
    call: GuardCall,
    write: PendingWrite,
    /// It waits for a read of the pods that begins after this: a stalled watch looks just like a quiet one.
    awaits_pods_since: Option<Time>,
}

impl GuardCalls {
    pub fn step(&mut self, decision: &GuardDecision, reads: &GuardReads, clock: &Clock) -> GuardRequests {
        let rollouts = || decision.groups.iter().map(|group| &group.rollout);
        let mut calls: Vec<_> = decision.budget_writes.iter().cloned().map(GuardCall::Budget).collect();
        calls.extend(rollouts().flat_map(|rollout| &rollout.evictions).cloned().map(GuardCall::Evict));
        calls.extend(decision.scales.iter().cloned().map(GuardCall::Scale));
        let mut requests =
            GuardRequests { read_budgets: self.await_echoes(reads, clock), ..GuardRequests::default() };
        self.forget_unwanted(&calls, rollouts().flat_map(|rollout| &rollout.refused), clock.now());

        let busy = self.objects.values().filter(|object| !object.write.is_idle());
        let busy_rings: BTreeSet<_> =
            busy.filter_map(|object| object.call.budget_name().map(String::from)).collect();
        for call in calls {
            // Whatever the answer to a call for its ring, it changes what may be evicted next.
            let ring_must_wait = match &call {
                GuardCall::Evict(Eviction { budget, .. }) => {
                    busy_rings.contains(budget)
                        || self.ring_pauses.get(budget).is_some_and(|&until| !clock.has_reached(until))
                }
                GuardCall::Budget(_) | GuardCall::Scale(_) => false,
            };
            let object = self.objects.entry(call.key()).or_insert_with(|| ObjectCalls::new(call.clone()));
            let loosens = call.loosens(reads.budgets);
            if !object.write.is_idle()
                || ring_must_wait
                || (loosens && reads.is_publishing_a_join)
                || !clock.has_reached(object.not_before(&call, loosens))
            {
                object.awaits_pods_since = None;
            } else if loosens && object.awaits_pods_since.is_none_or(|since| reads.pods_read_at < since) {
                let since = *object.awaits_pods_since.get_or_insert(clock.now());
                if clock.has_reached(reads.pods_read_at + READ_SPACING) {
                    requests.read_pods_since = requests.read_pods_since.max(Some(since));
                }
            } else {
                object.awaits_pods_since = None;
                object.call = call.clone();
                object.write.sent();
                requests.calls.push(call);
            }
        }
        requests
    }

    /// Returns whether the budgets must be read again.
    fn await_echoes(&mut self, reads: &GuardReads, clock: &Clock) -> bool {
        let mut must_reread = false;
        for ObjectCalls { call, write, .. } in self.objects.values_mut() {
            let has_caught_up = match call {
                GuardCall::Budget(budget) => {
                    budget.shows_in(reads.budgets) || reads.budgets_read_at >= write.answered_at
                }
                // These name the UID or the version that they were decided on, so they cannot land twice.
                GuardCall::Evict(_) | GuardCall::Scale(_) => true,
            };
            must_reread |= write.await_echo(has_caught_up, clock);
        }
        must_reread
    }

    fn forget_unwanted<'a>(
        &mut self,
        calls: &[GuardCall],
        refused: impl Iterator<Item = &'a String>,
        now: Time,
    ) {
        let wanted: BTreeSet<_> = calls.iter().map(GuardCall::key).collect();
        let refused: BTreeSet<_> = refused.cloned().map(ObjectKey::Pod).collect();
        self.ring_pauses.retain(|_, until| *until > now);
        self.objects.retain(|key, object| {
            if wanted.contains(key) {
                return true;
            }
            object.awaits_pods_since = None;
            let is_recent = object.write.error.is_none() && now < object.write.answered_at + REPEAT_AFTER;
            !object.write.is_idle() || is_recent || refused.contains(key)
        });
    }

    pub fn answered(&mut self, call: &GuardCall, answer: &GuardAnswer, now: Time) {
        let Some(object) = self.objects.get_mut(&call.key()) else { return };
        match answer {
            GuardAnswer::NotSent => return object.write.was_not_sent(),
            GuardAnswer::Done => object.write.answered(Ok(()), now),
            GuardAnswer::Failed(error) => object.write.answered(Err(error), now),
        }
        if object.is_refused_eviction()
            && let Some(ring) = call.budget_name()
        {
            let of_ring = self.objects.values().filter(|object| object.call.budget_name() == Some(ring));
            let refused = of_ring.filter(|object| object.is_refused_eviction()).count();
            let doublings = (2 * refused).try_into().unwrap_or(u32::MAX);
            self.ring_pauses.insert(ring.into(), now + back_off(doublings, Urgency::Low));
        }
    }

    pub fn refusals(&self) -> Refusals {
        let refusal = |(key, object): (&ObjectKey, &ObjectCalls)| match key {
            ObjectKey::Pod(pod) if object.is_refused_eviction() => {
                Some((pod.clone(), object.write.retry_at(Urgency::Low)?))
            }
            _ => None,
        };
        self.objects.iter().filter_map(refusal).collect()
    }

    pub fn errors(&self) -> impl Iterator<Item = (ProblemKind, &ApiError)> {
        self.objects.values().filter_map(|object| {
            let kind = match object.call {
                GuardCall::Budget(_) => ProblemKind::BudgetFailing,
                GuardCall::Scale(_) => ProblemKind::ScaleFailing,
                GuardCall::Evict(_) if object.is_refused_eviction() => ProblemKind::EvictionFailing,
                GuardCall::Evict(_) => return None,
            };
            Some((kind, object.write.error.as_ref()?))
        })
    }
}

impl GuardCall {
    fn key(&self) -> ObjectKey {
        match self {
            Self::Budget(write) => ObjectKey::Budget(write.name().into()),
            Self::Evict(eviction) => ObjectKey::Pod(eviction.pod.clone()),
            Self::Scale(scale) => ObjectKey::StatefulSet(scale.set.clone()),
        }
    }

    fn budget_name(&self) -> Option<&str> {
        match self {
            Self::Budget(write) => Some(write.name()),
            Self::Evict(eviction) => Some(&eviction.budget),
            Self::Scale(_) => None,
        }
    }

    /// Whether it may stop a pod, or let one stop.
    fn loosens(&self, live: &Budgets) -> bool {
        match self {
            Self::Budget(write) => write.loosens(live),
            Self::Evict(_) => true,
            Self::Scale(scale) => scale.to < scale.from,
        }
    }
}

impl ObjectCalls {
    fn new(call: GuardCall) -> Self {
        Self { call, write: PendingWrite::default(), awaits_pods_since: None }
    }

    /// One refusal is ordinary: a drain may have been quicker.
    fn is_refused_eviction(&self) -> bool {
        matches!(self.call, GuardCall::Evict(_)) && self.write.error.is_some() && self.write.failures >= 2
    }

    fn not_before(&self, call: &GuardCall, loosens: bool) -> Time {
        match self.write.retry_at(if loosens { Urgency::Low } else { Urgency::High }) {
            Some(time) if self.write.error.is_some() => time,
            _ if *call == self.call => self.write.answered_at + REPEAT_AFTER,
            _ => Time::EPOCH,
        }
    }
}
