//! Whom to ask. Nobody, unless a rule needs the answer soon.

use std::time::Duration;

use super::{
    disruption::{DisruptionState, InRouterFiles},
    group::{Group, GuardedPod},
    memory::GroupMemory,
    routers::{ForwardingWindow, LOOK},
    scaling::{Retiring, Wait},
    scrapes::ScrapeTarget,
    traffic::{StartupCheck, TrafficCheck},
};
use crate::time::Time;

/// For how long readers are asked when a pod goes down, so that their later failures are known to be new.
const BASELINE: Duration = Duration::from_secs(1);
/// How many other members are asked whether their ring gets writes at all.
const WITNESSES: usize = 3;

#[derive(Default)]
pub struct WantedScrapes {
    pub ask_readers: bool,
    pub receivers: Vec<ScrapeTarget>,
    /// When there will be more to ask, or scrapes can first count.
    pub wake: Option<Time>,
}

impl WantedScrapes {
    pub fn of(group: &Group, memory: &GroupMemory, retiring: &Retiring, reach: &TrafficCheck) -> Self {
        let (mut questions, routers) = (Self::default(), reach.routers);
        for progress in retiring.values() {
            questions.ask_readers |= progress.asks_readers();
            if let Some(end) = progress.wait.as_ref().and_then(Wait::until) {
                questions.is_due(end, reach.now);
            }
            if let Some((time, source)) = &progress.question
                && questions.is_due(*time, reach.now)
            {
                questions.receivers.push(source.clone());
            }
        }
        if routers.readers.is_empty() || group.is_frozen() {
            return questions;
        }
        if let Some(scrapes) = routers.scrapes.filter(|_| reach.survey == StartupCheck::Running) {
            questions.ask_readers = !questions.is_due(scrapes.since + LOOK, reach.now);
        }
        // Without a reader that can fail, no rule reads a receiver's answer.
        let can_judge = (routers.readers.iter()).any(|reader| {
            matches!(
                reader.window,
                ForwardingWindow::Clean(_)
                    | ForwardingWindow::Open
                    | ForwardingWindow::OtherFile
                    | ForwardingWindow::Idle
            )
        });
        let mut needs_witnesses = false;
        for (name, own) in &memory.receivers {
            if let InRouterFiles::Left(left) = own.listing {
                questions.ask_readers |=
                    questions.is_due(left + reach.policy.reconnect_delay - LOOK, reach.now);
            }
            let Some(receiver) = group.receivers.get(name.as_str()).filter(|receiver| receiver.is_member)
            else {
                continue;
            };
            let is_fresh = own.standing.since().is_some_and(|since| reach.now < since + BASELINE);
            questions.ask_readers |= is_fresh && reach.shares_readers;
            let Some(ready) = own.readiness.ready_since() else { continue };
            let (is_watched, is_near_verdict) = match own.standing {
                DisruptionState::Reconnecting { until, .. } => {
                    let earliest = reach.earliest(receiver, ready);
                    questions.is_due(earliest, reach.now);
                    (questions.is_due(earliest - routers.lead_time, reach.now), reach.now >= until - LOOK)
                }
                DisruptionState::Overdue { .. } => (true, true),
                DisruptionState::Unreachable { .. } => (true, false),
                DisruptionState::Undisrupted | DisruptionState::Down { .. } => (false, false),
            };
            let is_surveyed = reach.survey == StartupCheck::Running && routers.failing.is_some();
            questions.ask_readers |= is_watched;
            if is_surveyed || (is_watched && can_judge && !reach.takes_writes(receiver, ready)) {
                questions.receivers.extend(source(name, receiver));
                needs_witnesses |= is_near_verdict && routers.failing.is_some() && !group.is_sharded();
            }
        }
        if needs_witnesses {
            let members = group.receivers.iter().filter(|(_, receiver)| receiver.is_member);
            // One that turns out to have nothing to tell makes way for the next.
            let serves = |&(&name, receiver): &(&&str, &GuardedPod)| {
                !reach.is_poor_witness(receiver)
                    && (!memory.disruptions.contains_key(name) || reach.takes_writes(receiver, Time::EPOCH))
            };
            let witnesses = members.filter(serves).filter_map(|(name, receiver)| source(name, receiver));
            questions.receivers.extend(witnesses.take(WITNESSES));
        }
        questions
    }

    /// If it is not, asks to be woken then.
    fn is_due(&mut self, time: Time, now: Time) -> bool {
        self.wake = self.wake.into_iter().chain(Some(time).filter(|&time| time > now)).min();
        time <= now
    }
}

fn source(name: &str, receiver: &GuardedPod) -> Option<ScrapeTarget> {
    ScrapeTarget::new(name, receiver.pod?, receiver.pod?.http_port)
}
