//! A status in one sentence: all is well, or the worst thing and what to do.

use super::{
    disruptions::GuardReport,
    document::{LoadedFile, Role, Status},
    findings::{Finding, Urgency},
};
use crate::{
    model::{RolloutProgress, how_to_grant},
    words::some_of,
};

impl Status {
    pub fn verdict(&self) -> String {
        if self.is_starting {
            return "The controller is still reading the cluster.".into();
        }
        let findings = Finding::all(self);
        let found = |urgency| {
            findings.iter().find(|finding| finding.urgency == urgency).map(|finding| finding.message.clone())
        };
        // Nothing else can be trusted while the cluster cannot be seen.
        let worst = (self.stale_since.and_then(|_| found(Urgency::Problem)))
            .or_else(|| self.lost_quorum())
            .or_else(|| self.routers_down())
            .or_else(|| found(Urgency::WritesFail))
            .or_else(|| found(Urgency::Problem))
            .or_else(|| found(Urgency::NeedsOperator))
            .or_else(|| self.failing_pod())
            .or_else(|| self.disruptions.iter().find_map(GuardReport::hold))
            .or_else(|| self.lack_of_permissions());
        if let Some(worst) = worst {
            format!("Needs you: {worst}.")
        } else if self.role == Role::Standby {
            "This replica stands by, and only the leader knows whether all is well.".into()
        } else if found(Urgency::AwaitsPods).is_some() {
            "Pods are starting, and a ring waits for them.".into()
        } else if self.is_changing() {
            "All is well, and a change is under way.".into()
        } else if found(Urgency::Note).is_some() && !self.warnings.is_empty() {
            "All is well, but read the warnings below.".into()
        } else {
            "All is well.".into()
        }
    }

    fn lost_quorum(&self) -> Option<String> {
        let ring = self.rings.iter().find(|ring| ring.members > 0 && ring.quorum == Some(false))?;
        let down = self.pods.memberships(&ring.name).filter(|(_, pod)| pod.pod.is_down());
        let remedy = match some_of(down.map(|(name, _)| name)) {
            pods if pods.is_empty() => "mend its unreachable members".into(),
            pods => format!("mend {pods}"),
        };
        Some(format!("ring {:?} has lost its quorum, so writes can fail; {remedy}", ring.name))
    }

    fn failing_pod(&self) -> Option<String> {
        let mut pods = self.rings.iter().flat_map(|ring| self.pods.memberships(&ring.name));
        let (name, pod) = pods.find(|(_, pod)| pod.is_failing)?;
        let cause = pod.cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
        Some(format!("{name} is down{cause}; see `kubectl describe pod {name}`"))
    }

    fn routers_down(&self) -> Option<String> {
        let first = self.routers.first()?;
        let are_down = self.routers.iter().all(|group| group.ready == 0);
        are_down.then(|| format!("no router is Ready, so writes fail; read the log of {}", first.workload))
    }

    fn lack_of_permissions(&self) -> Option<String> {
        let missing = &self.missing_permissions;
        (!missing.is_empty()).then(|| format!("permissions are missing; {}", how_to_grant(missing)))
    }

    fn is_changing(&self) -> bool {
        let mut rollouts = self.rings.iter().flat_map(|ring| ring.rollouts.values());
        rollouts
            .any(|rollout| matches!(rollout, RolloutProgress::Unobserved | RolloutProgress::Rolling { .. }))
            || self.rings.iter().any(|ring| ring.members != ring.desired)
            || self.router_pods.iter().any(|router| matches!(router.loaded, LoadedFile::Other))
            || self.scaling.iter().any(|report| report.replicas != report.wanted)
            || self.disruptions.iter().any(|report| self.pods.disrupted(&report.ring).next().is_some())
    }
}
