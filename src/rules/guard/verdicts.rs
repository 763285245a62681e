//! Whether a Ready member misses writes that the other members take.
//!
//! It must have taken none for a few scrapes, while another member took one. A member may also own none of the series
//! that are written now, so one more sign is needed:
//!
//! | Routers | Sign |
//! |---|---|
//! | One has just begun to fail, and no disrupted pod explains that | The member is known to own series |
//! | One fails | The member is far behind its usual rate, or has shown no write since it or the leader started |
//! | None can be seen | The member is far behind its usual rate |

use std::{ops::Range, time::Duration};

use super::{group::GuardedPod, routers::LOOK, scrapes::ScrapeInterval, traffic::TrafficCheck};
use crate::time::Time;

/// A member is far behind once it has missed this many writes at its usual rate.
const MISSED_WRITES: u32 = 10;
/// A pause of fewer short scrape intervals may be a hiccup.
const LEAST_SCRAPES: u32 = 3;
/// For how long after its start a pod is held for refusing a tenant.
const LONGEST_REFUSAL: Duration = Duration::from_hours(1);

/// Why a member counts as unreachable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// It has taken no write since it started.
    NoWrite,
    /// The pod may be sound, or be so again in a moment.
    WritesStopped,
    /// It may well be taking writes.
    NoAnswer,
}

/// What is known of the writes that a member should get. It outlives the pod.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExpectedWrites {
    /// Before this, routers need not have reached it.
    pub from: Time,
    /// The latest time at which it may have joined. Writes from before say nothing about it.
    pub joined: Time,
    /// The longest pause that its rate of writes explains, or that of an earlier pod of its name.
    pub usual_pause: Option<Duration>,
}

impl<'a> TrafficCheck<'a> {
    /// `has_just_started` is for a pod whose reconnect delay, or a new leader's first look, has shown no write.
    pub fn misses_writes(&self, pod: &GuardedPod, expected: ExpectedWrites, has_just_started: bool) -> bool {
        let (Some(scrapes), Some(ready)) = (self.scrapes(pod), pod.ready_since()) else { return false };
        let now = self.clock.now();
        let router_fails = self.routers.failing_since(ready).is_some();
        let Some(latest) = scrapes.current() else {
            // It is the suspect only for want of a better, so its silence must be news.
            if has_just_started {
                return router_fails && self.stands_out(&(now - self.routers.lead_time..now));
            }
            let Some(last_answer) = scrapes.latest() else { return false };
            if let Some(since) = self.comparison.running_since() {
                return self.stands_out(&(since..scrapes.heard_at));
            }
            // A lasting failure is compared only once, and would hide a member that is cut off later.
            let silence = last_answer.taken.start..scrapes.heard_at;
            return router_fails
                && self.comparison.is_cleared()
                && silence.end >= silence.start + LOOK
                && self.stands_out(&silence);
        };
        if !self.may_miss_writes(pod, expected) {
            return false;
        }
        let owns_series = expected.usual_pause.is_some() || self.peers.have_many_series;
        let is_far_behind = match expected.usual_pause {
            _ if has_just_started && router_fails => true,
            Some(usual) => latest.taken.start >= scrapes.no_write_since.max(ready) + usual,
            None => owns_series,
        };
        if self.routers.can_show_failures() {
            (self.comparison.running_since().is_some() && owns_series) || (router_fails && is_far_behind)
        } else {
            is_far_behind
        }
    }

    /// Whether another member has taken a write, and this one has lately shown that it took none meanwhile.
    pub fn may_miss_writes(&self, pod: &GuardedPod, expected: ExpectedWrites) -> bool {
        let Some(scrapes) = self.scrapes(pod) else { return false };
        let Some(latest) = scrapes.current() else { return false };
        self.clock.now() < latest.taken.end + LOOK
            && self.stands_out(&(scrapes.no_write_since.max(expected.from)..latest.taken.start))
            && self.refused_tenant(pod).is_none()
    }

    /// Whether it has taken a write since it turned Ready, and since it joined.
    pub fn has_shown_writes(&self, pod: &GuardedPod, expected: ExpectedWrites) -> bool {
        pod.ready_since().is_some_and(|ready| self.takes_writes(pod, ready.max(expected.joined)))
    }

    /// Of a member that misses writes.
    pub fn symptom(&self, pod: &GuardedPod) -> Symptom {
        let Some(scrapes) = self.scrapes(pod) else { return Symptom::NoAnswer };
        match scrapes.current() {
            Some(latest) if !latest.counters.has_taken_writes() => Symptom::NoWrite,
            // Its first answers after a silence show no pause yet.
            Some(latest) if latest.taken.start >= scrapes.no_write_since + self.shortest_pause() => {
                Symptom::WritesStopped
            }
            _ => Symptom::NoAnswer,
        }
    }

    /// Whether routers have forwarded without a failure for so long that they would have failed at this pod.
    pub fn routers_acquit(&self, pod: &GuardedPod, found: Time) -> bool {
        let pause = self.longest_usual_pause(pod).unwrap_or_default().min(self.policy.disruption_grace);
        self.routers.are_clean_since(found) && self.clock.has_reached(self.comparison.last_failure + pause)
    }

    /// Since when its latest sample shows it far behind its usual rate, if that could lead to a verdict.
    pub fn far_behind_since(&self, pod: &GuardedPod) -> Option<Time> {
        let scrapes = self.scrapes(pod)?;
        let since = scrapes.no_write_since + self.longest_usual_pause(pod)?;
        let would_count = self.routers.last_failure.is_some() || !self.routers.can_show_failures();
        (would_count && scrapes.current()?.taken.start > since).then_some(since)
    }

    /// Whether it has fallen far behind so lately that it is worth comparing with the others.
    pub fn has_just_stopped_taking_writes(&self, pod: &GuardedPod) -> bool {
        let seen_within = ScrapeInterval::Long.length(self.policy);
        self.far_behind_since(pod).is_some_and(|since| self.clock.now() < since + seen_within + LOOK)
    }

    /// A tenant that it refuses while other members take it, and when that stops counting. A sample from the future
    /// and then a restart make a head refuse everything until the clock catches up.
    pub fn refused_tenant(&self, pod: &GuardedPod) -> Option<(&'a str, Time)> {
        let (tenants, ready) = (&self.scrapes(pod)?.tenants, pod.ready_since()?);
        let is_refused =
            |tenant: &str| tenants.appended_of(tenant).is_some() && self.peers.appended_since(tenant, ready);
        let (tenant, until) = self.suspect_tenants(pod).filter(|(tenant, _)| is_refused(tenant)).last()?;
        (!self.clock.has_reached(until)).then_some((tenant, until))
    }

    /// Those that it may be refusing, as far as its own metrics tell.
    pub fn suspect_tenants(&self, pod: &GuardedPod) -> impl Iterator<Item = (&'a str, Time)> {
        let scrapes = self.scrapes(pod);
        self.heads_in_the_future(pod).filter_map(move |(tenant, until)| {
            let has_conflicts = scrapes?.latest()?.counters.conflicts > 0;
            let has_appended = scrapes?.tenants.appended_of(tenant) > Some(0);
            (has_conflicts && !has_appended).then_some((tenant.as_str(), until))
        })
    }

    /// Of a pod that started lately: each such tenant, and until when it matters.
    pub fn heads_in_the_future(&self, pod: &GuardedPod) -> impl Iterator<Item = (&'a String, Time)> {
        let now = self.clock.now();
        let last = pod.ready_since().map_or(Time::EPOCH, |ready| ready + LONGEST_REFUSAL);
        let heads = self.scrapes(pod).into_iter().flat_map(|scrapes| &scrapes.tenants.latest_heads);
        heads.map(move |(tenant, begins)| (tenant, last.min(*begins))).filter(move |&(_, until)| until > now)
    }

    fn stands_out(&self, pause: &Range<Time>) -> bool {
        pause.end >= pause.start + self.shortest_pause() && self.peers.took_a_write_within(pause)
    }

    fn shortest_pause(&self) -> Duration {
        ScrapeInterval::Short.length(self.policy) * LEAST_SCRAPES
    }

    /// The first few writes of a new pod say little about its rate.
    pub fn has_settled_rate(&self, pod: &GuardedPod) -> bool {
        let latest = self.scrapes(pod).and_then(|scrapes| scrapes.latest());
        latest.is_some_and(|latest| latest.counters.accepted >= 10 * u64::from(MISSED_WRITES))
    }

    /// `None` if it has taken no write since it started.
    pub fn longest_usual_pause(&self, pod: &GuardedPod) -> Option<Duration> {
        let scrapes = self.scrapes(pod)?;
        let counters = scrapes.latest()?.counters;
        let writes = u32::try_from(counters.accepted.saturating_add(counters.conflicts)).unwrap_or(u32::MAX);
        let time = scrapes.no_write_since.since(pod.ready_since()?);
        if counters.has_taken_writes() {
            time.saturating_mul(MISSED_WRITES).checked_div(writes)
        } else {
            None
        }
    }
}
