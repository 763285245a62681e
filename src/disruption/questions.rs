//! Whom to ask. Nobody, unless a rule needs the answer soon.

use std::time::Duration;

use super::{
    evidence::Source,
    findings::{LOOK, Window},
    group::{Group, Receiver},
    memory::GroupMemory,
    reach::{Reach, Survey},
    receiver::{Listing, Standing},
    scaling::{Retiring, Wait},
};
use crate::time::Time;

/// For how long readers are asked when a pod goes down, so that their later failures are known to be new.
const BASELINE: Duration = Duration::from_secs(1);
/// How many other members are asked whether their ring gets writes at all.
const WITNESSES: usize = 3;

#[derive(Default)]
pub struct Questions {
    pub ask_readers: bool,
    pub receivers: Vec<Source>,
    /// When there will be more to ask, or evidence can first count.
    pub wake: Option<Time>,
}

impl Questions {
    pub fn of(group: &Group, memory: &GroupMemory, retiring: &Retiring, reach: &Reach) -> Self {
        let (mut questions, findings) = (Self::default(), reach.findings);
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
        if findings.readers.is_empty() || group.is_frozen() {
            return questions;
        }
        if let Some(evidence) = findings.evidence.filter(|_| reach.survey == Survey::Running) {
            questions.ask_readers = !questions.is_due(evidence.since + LOOK, reach.now);
        }
        // Without a reader that can fail, no rule reads a receiver's answer.
        let can_judge = (findings.readers.iter()).any(|reader| {
            matches!(reader.window, Window::Clean(_) | Window::Open | Window::OtherFile | Window::Idle)
        });
        let mut needs_witnesses = false;
        for (name, own) in &memory.receivers {
            if let Listing::Left(left) = own.listing {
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
                Standing::Reconnecting { until, .. } => {
                    let earliest = reach.earliest(receiver, ready);
                    questions.is_due(earliest, reach.now);
                    (questions.is_due(earliest - findings.lead_time, reach.now), reach.now >= until - LOOK)
                }
                Standing::Overdue { .. } => (true, true),
                Standing::Unreachable { .. } => (true, false),
                Standing::Undisrupted | Standing::Down { .. } => (false, false),
            };
            let is_surveyed = reach.survey == Survey::Running && findings.failing.is_some();
            questions.ask_readers |= is_watched;
            if is_surveyed || (is_watched && can_judge && !reach.takes_writes(receiver, ready)) {
                questions.receivers.extend(source(name, receiver));
                needs_witnesses |= is_near_verdict && findings.failing.is_some() && !group.is_sharded();
            }
        }
        if needs_witnesses {
            let members = group.receivers.iter().filter(|(_, receiver)| receiver.is_member);
            // One that turns out to have nothing to tell makes way for the next.
            let serves = |&(&name, receiver): &(&&str, &Receiver)| {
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

fn source(name: &str, receiver: &Receiver) -> Option<Source> {
    Source::of(name, receiver.pod?, receiver.pod?.http_port)
}
