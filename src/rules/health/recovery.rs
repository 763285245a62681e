//! When a pod that has turned Ready, has joined or has been sick is back.
//!
//! | Time | It is back when |
//! |---|---|
//! | Within `--reconnect-delay` | It shows a write, and every router has had a clean window |
//! | Within twice that | No router fails, and it cannot be about to get an idle mark |
//! | Later | At once, unless only this pod explains why routers fail |

use super::evidence::Evidence;
use crate::{
    rules::{
        blocked::{BlindSpot, Blocked, Delay, Why},
        group::GuardedPod,
    },
    time::Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reconnect {
    /// When it turned Ready or joined. What metrics showed before says nothing about it.
    pub from: Time,
    /// No evidence ends the wait before this.
    earliest_end: Time,
    /// The setting behind that.
    delay: Delay,
    /// Routers have had their time then.
    pub until: Time,
    /// When it went down, if routers had a connection to it then.
    away_since: Option<Time>,
}

pub enum Recovery {
    Back,
    Waits(Blocked),
    /// Its time is up, and routers still fail at it, for all we know.
    RoutersFail,
}

#[derive(Clone, Copy)]
pub struct OtherRings {
    pub share_routers: bool,
    /// When one of them last had a disrupted pod.
    pub disrupted_at: Option<Time>,
}

/// What else bears on a pod's recovery.
#[derive(Clone, Copy)]
pub struct Surroundings {
    pub other_rings: OtherRings,
    /// A time after which some member took a write, unless members may rightly get none.
    pub members_wrote_after: Option<Time>,
    /// Routers were clean before its group was disrupted, and no other pod of that group still is.
    pub is_only_suspect: bool,
}

impl Reconnect {
    pub fn new(
        pod: &GuardedPod,
        ready: Time,
        joined: Time,
        away_since: Option<Time>,
        evidence: &Evidence,
    ) -> Self {
        let from = ready.max(joined);
        let policy = evidence.policy;
        let (least_wait, delay) = (pod.min_ready(), Delay::MinReady)
            .max((policy.least_reconnect_wait, Delay::Reconnect))
            .max((policy.query_delay, Delay::Query));
        let earliest_end = ready + least_wait;
        Self { from, earliest_end, delay, until: earliest_end.max(from + policy.reconnect_delay), away_since }
    }

    /// Whether a lack of writes says nothing about the pod yet.
    pub fn excuses(&self, pod: &GuardedPod, evidence: &Evidence) -> bool {
        evidence.clock.now() < self.until && !evidence.shows_a_write(pod, self.from)
    }

    pub fn judge(&self, pod: &GuardedPod, around: Surroundings, evidence: &Evidence) -> Recovery {
        let Evidence { routers, clock, policy, .. } = evidence;
        if !clock.has_reached(self.until) {
            return match self.confirm_reached(pod, around.other_rings, evidence) {
                Ok(()) => Recovery::Back,
                Err(why) => Recovery::Waits(why.waits_until(self.until)),
            };
        }
        let Some(doubt) = self.doubt(pod, around, evidence) else { return Recovery::Back };
        let end = self.until + policy.reconnect_delay;
        if !clock.has_reached(end) {
            return Recovery::Waits(doubt.waits_until(end));
        }
        let is_to_blame = around.is_only_suspect && around.other_rings.disrupted_at < Some(self.until);
        if is_to_blame && routers.failing_since(self.from).is_some() {
            Recovery::RoutersFail
        } else {
            Recovery::Back
        }
    }

    fn confirm_reached(&self, pod: &GuardedPod, others: OtherRings, evidence: &Evidence) -> Result<(), Why> {
        let routers = &evidence.routers;
        if evidence.scrapes.is_none() {
            return Err(Why::TimerDecides(BlindSpot::NotLeader));
        }
        if let Some(router) = routers.failing_since(self.from) {
            return Err(Why::RouterFails(router.into()));
        }
        if !pod.is_member {
            return Err(Why::NotJoined("it".into()));
        }
        if let Some(blind_spot) = &routers.blind_spot {
            return Err(Why::TimerDecides(blind_spot.clone()));
        }
        if let Some(router) = routers.with_other_file {
            return Err(Why::RouterHasOtherFile(router.into()));
        }
        if !evidence.shows_a_write(pod, self.from) {
            return Err(match evidence.scrapes_of(pod).and_then(|scrapes| scrapes.error.as_ref()) {
                Some(why) => Why::TimerDecides(BlindSpot::PodGivesNoAnswer(why.clone())),
                None => Why::NoWriteYet,
            });
        }
        if routers.clean_since < Some(self.from) {
            return Err(Why::NoCleanWindow);
        }
        // Only a router that failed at this very pod is known to have traffic for its ring.
        if others.share_routers
            && let Some(away) = self.away_since
            && (routers.all_failed_since < Some(away) || others.disrupted_at >= Some(away))
        {
            return Err(Why::TimerDecides(BlindSpot::OtherRings));
        }
        if evidence.clock.has_reached(self.earliest_end) {
            Ok(())
        } else {
            Err(Why::DelayNotOver(self.delay))
        }
    }

    /// What keeps the timer from deciding.
    fn doubt(&self, pod: &GuardedPod, around: Surroundings, evidence: &Evidence) -> Option<Why> {
        let routers = &evidence.routers;
        let may_be_idle = !evidence.shows_a_write(pod, self.from)
            && around.members_wrote_after >= Some(self.from)
            && !evidence.routers_clear(pod, self.from);
        if !pod.is_member {
            None
        } else if let Some(router) = routers.failing_since(self.from) {
            Some(Why::RouterFails(router.into()))
        } else if routers.are_in_doubt_since(self.from) {
            Some(Why::NoCleanWindow)
        } else {
            may_be_idle.then_some(Why::NoWriteYet)
        }
    }
}
