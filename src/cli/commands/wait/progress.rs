//! What `wait` says while it waits, and when it gives up.

use std::{collections::BTreeSet, fmt, time::Duration};

use super::outstanding::Outstanding;
use crate::{
    model::RolloutProgress,
    rules::health::DisruptionCause,
    status::{DisruptionCells, RetirementCells},
    time::Time,
    words::{count, span},
};

/// The watches and the leader learn of a change at different times. What is over sooner than this is no step.
const SHORTEST_STEP: Duration = Duration::from_secs(3);
/// Long enough for the leader to see a revert that was applied just before.
pub const HELD_AT_MOST: Duration = Duration::from_mins(2);

#[derive(Default)]
pub struct Progress {
    /// The latest, and since when it lasts.
    current: Option<(Step, Time)>,
    printed: Option<Step>,
    held_since: Option<Time>,
}

/// All that is outstanding, in one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// Pods that are not yet updated and available.
    pub pods_left: usize,
    /// `None` between two steps.
    activity: Option<String>,
}

impl Progress {
    /// Returns the line to print, if there is news.
    pub fn observe(&mut self, outstanding: &[Outstanding], now: Time) -> Option<String> {
        let is_held = outstanding.iter().any(Outstanding::needs_operator);
        self.held_since = is_held.then(|| self.held_since.unwrap_or(now));

        let (step, until) = Step::new(outstanding);
        self.current.take_if(|(current, _)| *current != step);
        let (_, since) = self.current.get_or_insert((step.clone(), now));
        let is_news = self
            .printed
            .as_ref()
            .is_none_or(|printed| now >= *since + SHORTEST_STEP && step != *printed && step.adds_to(printed));
        if !is_news {
            return None;
        }
        let time_left = until.filter(|&until| until > now).map(|until| span(until.since(now)));
        let line = match time_left {
            Some(time_left) => format!("{step} (up to {time_left})"),
            None => step.to_string(),
        };
        self.printed = Some(step);
        Some(line)
    }

    pub fn is_hopeless(&self, now: Time) -> bool {
        self.held_since.is_some_and(|since| now >= since + HELD_AT_MOST)
    }

    pub fn pods_left(&self) -> usize {
        self.current.as_ref().map_or(0, |(step, _)| step.pods_left)
    }
}

impl Step {
    /// With the latest time at which it ends, if that is known.
    fn new(outstanding: &[Outstanding]) -> (Self, Option<Time>) {
        let (mut pods_left, mut disrupted, mut retiring) = (0, Vec::new(), Vec::new());
        let (mut just_ready, mut other) = (None, None);
        for item in outstanding {
            match item {
                Outstanding::Rollout { progress: RolloutProgress::Rolling { done, of }, .. } => {
                    pods_left += of - done;
                }
                Outstanding::Disrupted { cells, .. } => disrupted.push(cells),
                Outstanding::Retiring { cells, .. } => retiring.push(cells),
                Outstanding::JustReady { delay, until, .. } => {
                    just_ready = Some((format!("new pods pass {delay}"), Some(*until)));
                }
                Outstanding::ClosedBudget { .. } => {}
                Outstanding::Rollout { .. } | Outstanding::Other(_) | Outstanding::NeedsOperator(_) => {
                    other.get_or_insert_with(|| (item.to_string(), None));
                }
            }
        }
        let held = outstanding.iter().find(|item| item.needs_operator());
        let activity = (held.map(|item| (format!("needs you: {item}"), None)))
            .or_else(|| of_disrupted(&disrupted))
            .or_else(|| of_retiring(&retiring))
            .or(just_ready)
            .or(other);
        let (activity, until) = activity.unzip();
        (Self { pods_left, activity }, until.flatten())
    }

    fn adds_to(&self, printed: &Self) -> bool {
        self.activity.is_some() || self.pods_left != printed.pods_left
    }
}

fn of_disrupted(pods: &[&DisruptionCells]) -> Option<(String, Option<Time>)> {
    let zones: BTreeSet<_> = pods.iter().map(|pod| pod.zone.as_str()).collect();
    let who = match zones.first()? {
        zone if zones.len() == 1 && !zone.is_empty() => format!("zone {zone}"),
        _ if zones.len() == 1 => count(pods.len(), "pod"),
        _ => count(zones.len(), "zone"),
    };
    let has = |cause| pods.iter().any(|pod| pod.cause == cause);
    let until = pods.iter().filter_map(|pod| pod.until).max();
    Some(if has(DisruptionCause::Down) || has(DisruptionCause::Replacing) {
        (format!("starting {who}"), None)
    } else if has(DisruptionCause::RefusesTenant) {
        (format!("a tenant is refused by {who}"), until)
    } else {
        (format!("routers and queriers find {who}"), until)
    })
}

/// By the pods that are furthest behind.
fn of_retiring(pods: &[&RetirementCells]) -> Option<(String, Option<Time>)> {
    let step = pods.iter().map(|pod| pod.step).min()?;
    let behind = || pods.iter().filter(|pod| pod.step == step);
    let until = behind().filter_map(|pod| pod.until).max();
    Some((format!("retiring {}, with {} still {step}", count(pods.len(), "pod"), behind().count()), until))
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pods = count(self.pods_left, "pod");
        match (self.pods_left, &self.activity) {
            (0, None) => write!(f, "the budget is closed; `status` says why"),
            (0, Some(activity)) => write!(f, "{activity}"),
            (_, None) => write!(f, "{pods} to go"),
            (_, Some(activity)) => write!(f, "{pods} to go; {activity}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: u64) -> Time {
        Time::EPOCH + Duration::from_secs(second)
    }

    fn rolling(done: usize) -> Outstanding {
        Outstanding::Rollout { set: "r".into(), progress: RolloutProgress::Rolling { done, of: 6 } }
    }

    fn disrupted(cause: DisruptionCause, waits_because: String) -> Outstanding {
        let cells =
            DisruptionCells { zone: "a".into(), cause, since: at(0), until: Some(at(200)), waits_because };
        Outstanding::Disrupted { pod: "a-0".into(), cells }
    }

    #[test]
    fn a_line_is_printed_for_each_step_and_none_for_another_router_or_a_moment_between_two() {
        let outstanding = |second| match second {
            0..20 => vec![rolling(0), disrupted(DisruptionCause::Down, "it is down".into())],
            20..22 => vec![rolling(2), disrupted(DisruptionCause::Down, "it is down".into())],
            22..90 => {
                vec![rolling(2), disrupted(DisruptionCause::Reconnecting, format!("router-{second} fails"))]
            }
            _ => vec![rolling(2), Outstanding::ClosedBudget { ring: "r".into(), reason: second.to_string() }],
        };
        let mut progress = Progress::default();
        let lines: Vec<_> =
            (0..100).filter_map(|second| progress.observe(&outstanding(second), at(second))).collect();
        assert_eq!(
            lines,
            ["6 pods to go; starting zone a", "4 pods to go; routers and queriers find zone a (up to 2m55s)"]
        );
    }

    #[test]
    fn it_gives_up_only_on_what_has_needed_a_person_for_two_minutes_without_a_break() {
        let mut progress = Progress::default();
        let is_hopeless = |&second: &u64| {
            let cause = if second == 100 { DisruptionCause::Down } else { DisruptionCause::Unreachable };
            progress.observe(&[rolling(2), disrupted(cause, String::new())], at(second));
            progress.is_hopeless(at(second))
        };
        assert_eq!((0..600).find(is_hopeless), Some(221));
    }
}
