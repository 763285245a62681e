//! What is outstanding by the leader's status.

use super::outstanding::{
    Awaited,
    Outstanding::{self, NeedsOperator, Other},
};
use crate::{
    model::{BudgetState, Warning},
    rules::{Reason, health::DisruptionCause},
    status::Status,
};

impl Status {
    pub(super) fn unfinished_by_guard(&self, awaited: &Awaited) -> Vec<Outstanding> {
        let mut unfinished = Vec::new();
        for report in self.disruptions.iter().filter(|report| awaited.includes(Some(&report.ring))) {
            if report.surveying {
                unfinished.push(Other(
                    "the controller has just taken over, and is asking whether writes arrive".into(),
                ));
            }
            if report.state == BudgetState::Closed && awaited.trusts_leader {
                unfinished.push(Outstanding::ClosedBudget {
                    ring: report.ring.clone(),
                    reason: report.reason.clone(),
                });
            }
            for (name, disruption) in self.pods.disrupted(&report.ring) {
                let counts = match disruption.cause {
                    DisruptionCause::Unreachable | DisruptionCause::RefusesTenant => true,
                    // The leader may not have seen yet that a pod is Ready again.
                    DisruptionCause::Down | DisruptionCause::Replacing | DisruptionCause::Reconnecting => {
                        awaited.trusts_leader
                    }
                    DisruptionCause::JustLeft | DisruptionCause::Retiring | DisruptionCause::LostSamples => {
                        false
                    }
                };
                if counts {
                    unfinished.push(Outstanding::Disrupted { pod: name.into(), cells: disruption.clone() });
                }
            }
        }
        for report in self.scaling.iter().filter(|report| awaited.includes(Some(&report.ring))) {
            for (name, cells) in self.pods.retiring(report) {
                unfinished.push(Outstanding::Retiring { pod: name.into(), cells: cells.clone() });
            }
        }
        if self.forwarding.failures.observing && awaited.trusts_leader {
            unfinished.push(Other("the controller watches the routers' writes after a change".into()));
        }
        unfinished.extend(self.failing_routers(awaited).into_iter().map(NeedsOperator));
        unfinished
    }

    fn failing_routers(&self, awaited: &Awaited) -> Vec<String> {
        let forwarding = &self.forwarding;
        let mut failures = Vec::from_iter(forwarding.forwards_failure());
        let Some(from) = awaited.server_errors_count_from else { return failures };
        if forwarding.failures.writes_fail_since >= Some(from) {
            let waiver = |failure| {
                format!("{failure}; if you have dropped a tenant on purpose, pass --allow-failed-writes")
            };
            failures.extend(forwarding.writes_failure().map(waiver));
        }
        for tenant in forwarding.refused_tenants.iter().filter(|tenant| tenant.since >= from) {
            failures.push(format!("{tenant}, or pass --allow-failed-writes"));
        }
        failures
    }

    /// What it has given up on.
    pub(super) fn holds(&self, awaited: &Awaited) -> Vec<String> {
        let mut holds = Vec::new();
        for report in self.disruptions.iter().filter(|report| awaited.includes(Some(&report.ring))) {
            holds.extend(report.hold());
            let slow = self.pods.memberships(&report.ring).filter(|(_, pod)| pod.reason == Reason::TooSlow);
            holds.extend(slow.map(|(name, pod)| format!("{name} {}", pod.explanation)));
        }
        for report in self.scaling.iter().filter(|report| awaited.includes(Some(&report.ring))) {
            if report.stopped && report.replicas != report.wanted {
                holds.push(Warning::RivalScaler { set: report.set.clone(), wanted: report.wanted }.in_full());
            }
        }
        holds
    }
}
