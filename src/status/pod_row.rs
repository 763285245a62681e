//! All that is said of one pod of one ring. Each set of rules fills its own cells.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::scaling::ScaleReport;
use crate::{
    model::{Condition, PodId},
    rules::{
        Reason,
        health::{Disruption, DisruptionCause},
        scaling::{MemberLoad, RetiringProgress, RetiringStep},
    },
    time::Time,
};

#[derive(Debug, Default)]
pub struct PodRow {
    pub name: String,
    pub membership: Option<MembershipCells>,
    pub disruption: Option<DisruptionCells>,
    pub retirement: Option<RetirementCells>,
    pub load: Option<MemberLoad>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MembershipCells {
    pub state: PodState,
    pub pod: Condition,
    /// Why the pod is not running, in the words of the kubelet or the scheduler.
    pub cause: Option<Box<str>>,
    /// Of all its containers.
    pub restarts: u32,
    pub reason: Reason,
    pub explanation: Cow<'static, str>,
    /// When the reason ends by itself, if it does.
    pub until: Option<Time>,
    /// Nothing but its health would keep it out.
    #[serde(skip)]
    pub is_wanted: bool,
    /// It keeps restarting, or is down and not just starting.
    #[serde(rename = "failing", default)]
    pub is_failing: bool,
    /// It is listed in another zone than it should be.
    #[serde(skip)]
    pub is_misplaced: bool,
    /// By the kubelet's clock.
    #[serde(skip)]
    pub ready_changed: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PodState {
    Member,
    /// A member that stays although it is unavailable or unwanted.
    Held,
    /// A candidate that is no member.
    Pending,
    Drained,
    Retiring,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DisruptionCells {
    pub zone: String,
    pub cause: DisruptionCause,
    pub since: Time,
    /// When it ends by itself, if it does.
    pub until: Option<Time>,
    pub waits_because: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RetirementCells {
    pub step: RetiringStep,
    pub held: bool,
    pub until: Option<Time>,
    pub waits_because: String,
}

/// The rows of all rings.
#[derive(Debug, Default)]
pub struct PodRows(BTreeMap<String, RingRows>);

#[derive(Debug, Default)]
struct RingRows {
    /// In the order in which they were added.
    rows: Vec<PodRow>,
    /// Into those, sorted by name.
    by_name: Vec<usize>,
}

impl PodRows {
    /// Adds one if there is none.
    pub fn row(&mut self, ring: &str, pod: &str) -> &mut PodRow {
        let RingRows { rows, by_name } = self.0.entry(ring.into()).or_default();
        let place = by_name.binary_search_by_key(&pod, |&index| &rows[index].name).unwrap_or_else(|place| {
            by_name.insert(place, rows.len());
            rows.push(PodRow { name: pod.into(), ..PodRow::default() });
            place
        });
        &mut rows[by_name[place]]
    }

    /// The pods of a ring that have these cells, each with its name.
    fn of_ring<'a, T: 'a>(
        &'a self,
        ring: &str,
        cells: fn(&PodRow) -> &Option<T>,
    ) -> impl Iterator<Item = (&'a str, &'a T)> + Clone + use<'a, T> {
        let rows = self.0.get(ring).map_or(&[][..], |ring| &ring.rows);
        rows.iter().filter_map(move |row| Some((row.name.as_str(), cells(row).as_ref()?)))
    }

    pub fn memberships(
        &self,
        ring: &str,
    ) -> impl Iterator<Item = (&str, &MembershipCells)> + Clone + use<'_> {
        self.of_ring(ring, |row| &row.membership)
    }

    pub fn disrupted(&self, ring: &str) -> impl Iterator<Item = (&str, &DisruptionCells)> + use<'_> {
        self.of_ring(ring, |row| &row.disruption)
    }

    pub fn disrupted_by(
        &self,
        ring: &str,
        cause: DisruptionCause,
    ) -> impl Iterator<Item = (&str, &DisruptionCells)> + use<'_> {
        self.disrupted(ring).filter(move |(_, disruption)| disruption.cause == cause)
    }

    pub fn retiring<'a>(
        &'a self,
        report: &'a ScaleReport,
    ) -> impl Iterator<Item = (&'a str, &'a RetirementCells)> {
        let is_of_set = |name| PodId::named(name).is_some_and(|pod| pod.set == report.set);
        self.of_ring(&report.ring, |row| &row.retirement).filter(move |&(name, _)| is_of_set(name))
    }

    pub fn loads(&self, ring: &str) -> impl Iterator<Item = (&str, &MemberLoad)> + use<'_> {
        self.of_ring(ring, |row| &row.load)
    }
}

impl MembershipCells {
    /// It is on its way into the ring.
    pub fn is_starting(&self) -> bool {
        matches!(self.reason, Reason::Unavailable | Reason::Settling | Reason::Batching)
    }
}

impl From<&Disruption> for DisruptionCells {
    fn from(Disruption { zone, cause, since, blocked }: &Disruption) -> Self {
        Self {
            zone: zone.clone(),
            cause: *cause,
            since: *since,
            until: blocked.until,
            waits_because: blocked.to_string(),
        }
    }
}

impl From<&RetiringProgress> for RetirementCells {
    fn from(progress: &RetiringProgress) -> Self {
        match &progress.blocked {
            Some(blocked) => Self {
                step: progress.step,
                held: blocked.needs_operator,
                until: blocked.until,
                waits_because: blocked.to_string(),
            },
            None => Self {
                step: RetiringStep::Serving,
                held: false,
                until: None,
                waits_because: "it may go, once the other retiring pods may".into(),
            },
        }
    }
}
