//! Turns what `disruption` decides into calls. It does no I/O.
//!
//! Each object has its own phase, pause and error, so that a refusal for one delays no other.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    k8s::ApiError,
    model::{BudgetWrite, Budgets},
    rules::{
        GuardDecision,
        guard::{Eviction, Refusals, ScaleWrite},
    },
    status::ProblemKind,
    time::Time,
};

/// How long the watch gets to show a write before the budgets are read again.
const ECHO_PATIENCE: Duration = Duration::from_millis(500);
/// Before the same write is sent again, as when a webhook keeps changing it.
const REPEAT_AFTER: Duration = Duration::from_secs(2);
/// One read serves all who asked meanwhile, so that many rings cost no more reads than one.
const READ_SPACING: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Budget(BudgetWrite),
    Evict(Eviction),
    Scale(ScaleWrite),
}

#[derive(Debug)]
pub enum Answer {
    Done,
    Failed(ApiError),
    /// Its turn came too late.
    NotSent,
}

/// What the decision was made on.
pub struct Views<'a> {
    pub budgets: &'a Budgets,
    /// When the last complete read of each began.
    pub budgets_read_at: Time,
    pub pods_read_at: Time,
}

#[derive(Debug, Default)]
pub struct Orders {
    pub calls: Vec<Call>,
    pub read_budgets: bool,
    /// A read of the pods and the StatefulSets must have begun since then.
    pub read_pods_since: Option<Time>,
    pub wake: Option<Time>,
}

#[derive(Default)]
pub struct Executor {
    slots: BTreeMap<Object, Slot>,
    /// By the name of the ring's budget. Where every eviction is refused, trying each pod in turn would never rest.
    ring_pauses: BTreeMap<String, Time>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Object {
    Budget(String),
    Pod(String),
    StatefulSet(String),
}

struct Slot {
    /// The last that was sent, or else the first that was wanted.
    call: Call,
    phase: Phase,
    /// In a row.
    failures: u32,
    error: Option<ApiError>,
    answered_at: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Idle,
    /// For a read that begins after this: a stalled watch looks just like a quiet one.
    AwaitingPods(Time),
    Sending,
    /// The view may be behind our own write.
    AwaitingEcho,
}

impl Executor {
    pub fn step(&mut self, decision: &GuardDecision, views: &Views, now: Time) -> Orders {
        let mut orders = Orders::default();
        let writes = decision.writes.iter().cloned().map(Call::Budget);
        let evictions = decision.evictions.iter().cloned().map(Call::Evict);
        let calls: Vec<_> =
            writes.chain(evictions).chain(decision.scales.iter().cloned().map(Call::Scale)).collect();
        let wanted: BTreeSet<_> = calls.iter().map(Call::object).collect();
        let refused: BTreeSet<_> = decision.refused.iter().cloned().map(Object::Pod).collect();
        self.ring_pauses.retain(|_, until| *until > now);
        self.slots.retain(|object, slot| {
            slot.await_echo(views, &mut orders, now);
            if !wanted.contains(object) && matches!(slot.phase, Phase::AwaitingPods(_)) {
                slot.phase = Phase::Idle;
            }
            let is_recent = slot.failures == 0 && now < slot.answered_at + REPEAT_AFTER;
            slot.phase != Phase::Idle || is_recent || wanted.contains(object) || refused.contains(object)
        });

        let busy =
            self.slots.values().filter(|slot| matches!(slot.phase, Phase::Sending | Phase::AwaitingEcho));
        let busy_rings: BTreeSet<_> =
            busy.filter_map(|slot| slot.call.budget_name().map(String::from)).collect();
        for call in calls {
            let slot = self.slots.entry(call.object()).or_insert_with(|| Slot::new(call.clone()));
            let evicts_from = call.budget_name().filter(|_| matches!(call, Call::Evict(_)));
            let ring_pause = evicts_from.and_then(|ring| self.ring_pauses.get(ring).copied());
            let loosens = call.loosens(views.budgets);
            let not_before = slot.not_before(&call, loosens).max(ring_pause.unwrap_or_default());
            slot.phase = match slot.phase {
                Phase::Sending | Phase::AwaitingEcho => continue,
                // Whatever the answer, it changes what may be evicted next.
                _ if evicts_from.is_some_and(|ring| busy_rings.contains(ring)) => Phase::Idle,
                _ if !orders.is_due(not_before, now) => Phase::Idle,
                Phase::Idle if loosens => Phase::AwaitingPods(now),
                Phase::AwaitingPods(since) if loosens && views.pods_read_at < since => {
                    Phase::AwaitingPods(since)
                }
                Phase::Idle | Phase::AwaitingPods(_) => Phase::Sending,
            };
            if slot.phase == Phase::Sending {
                slot.call = call.clone();
                orders.calls.push(call);
            } else if let Phase::AwaitingPods(since) = slot.phase
                && orders.is_due(views.pods_read_at + READ_SPACING, now)
            {
                orders.read_pods_since = orders.read_pods_since.max(Some(since));
            }
        }
        orders
    }

    pub fn answered(&mut self, call: &Call, answer: Answer, now: Time) {
        let Some(slot) = self.slots.get_mut(&call.object()) else { return };
        // After a time-out or a conflict, only a read tells what the object is like.
        let may_have_changed = match answer {
            Answer::NotSent => return slot.phase = Phase::Idle,
            Answer::Done => {
                (slot.failures, slot.error) = (0, None);
                true
            }
            Answer::Failed(error) if error.is_conflict() || error.is_not_found() => true,
            Answer::Failed(error) => {
                let is_unanswered = error.code().is_none_or(|code| code >= 500);
                slot.failures += 1;
                error.raise(&mut slot.error);
                is_unanswered
            }
        };
        let awaits_echo = may_have_changed && matches!(call, Call::Budget(_));
        (slot.phase, slot.answered_at) = (if awaits_echo { Phase::AwaitingEcho } else { Phase::Idle }, now);
        if let Some(ring) = call.budget_name().filter(|_| slot.is_refused_eviction()) {
            let refused = self
                .slots
                .values()
                .filter(|slot| slot.is_refused_eviction() && slot.call.budget_name() == Some(ring));
            let doublings = (2 * refused.count()).try_into().unwrap_or(u32::MAX);
            self.ring_pauses.insert(ring.into(), now + back_off(doublings, true));
        }
    }

    pub fn refusals(&self) -> Refusals {
        let refusal = |(object, slot): (&Object, &Slot)| match object {
            Object::Pod(pod) if slot.is_refused_eviction() => {
                Some((pod.clone(), slot.not_before(&slot.call, true)))
            }
            _ => None,
        };
        self.slots.iter().filter_map(refusal).collect()
    }

    pub fn errors(&self) -> impl Iterator<Item = (ProblemKind, &ApiError)> {
        self.slots.values().filter_map(|slot| match slot.call {
            Call::Budget(_) => Some((ProblemKind::BudgetFailing, slot.error.as_ref()?)),
            Call::Scale(_) => Some((ProblemKind::ScaleFailing, slot.error.as_ref()?)),
            Call::Evict(_) => Some((
                ProblemKind::EvictionFailing,
                slot.error.as_ref().filter(|_| slot.is_refused_eviction())?,
            )),
        })
    }
}

impl Call {
    fn object(&self) -> Object {
        match self {
            Self::Budget(write) => Object::Budget(write.name().into()),
            Self::Evict(eviction) => Object::Pod(eviction.pod.clone()),
            Self::Scale(scale) => Object::StatefulSet(scale.set.clone()),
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

impl Slot {
    fn new(call: Call) -> Self {
        Self { call, phase: Phase::Idle, failures: 0, error: None, answered_at: Time::EPOCH }
    }

    /// One refusal is ordinary: a drain may have been quicker.
    fn is_refused_eviction(&self) -> bool {
        matches!(self.call, Call::Evict(_)) && self.failures >= 2
    }

    fn not_before(&self, call: &Call, loosens: bool) -> Time {
        self.answered_at
            + match &self.error {
                Some(error) => {
                    back_off(self.failures, loosens).max(error.retry_after().min(back_off(u32::MAX, loosens)))
                }
                None if *call == self.call => REPEAT_AFTER,
                None => Duration::ZERO,
            }
    }

    fn await_echo(&mut self, views: &Views, orders: &mut Orders, now: Time) {
        let (Phase::AwaitingEcho, Call::Budget(write)) = (self.phase, &self.call) else { return };
        if write.shows_in(views.budgets) || views.budgets_read_at >= self.answered_at {
            self.phase = Phase::Idle;
        } else {
            orders.read_budgets |= orders.is_due(self.answered_at + ECHO_PATIENCE, now);
        }
    }
}

impl Orders {
    /// If it is not, asks to be woken then.
    fn is_due(&mut self, time: Time, now: Time) -> bool {
        if time > now {
            self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
        }
        time <= now
    }
}

/// What tightens the guard is urgent. What loosens it can wait, and costs a read of all pods each time.
fn back_off(doublings: u32, loosens: bool) -> Duration {
    let longest = Duration::from_secs(if loosens { 60 } else { 5 });
    (Duration::from_millis(250) * 2u32.saturating_pow(doublings)).min(longest)
}
