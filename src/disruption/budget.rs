//! PodDisruptionBudgets: those that exist, those that should, and the writes in between.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::membership::Labels;

#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(tag = "state", content = "zone", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// Nobody may stop.
    Closed,
    /// This zone may stop freely, and no other.
    Zone(String),
    /// Any one member may stop.
    Open,
}

/// One of ours.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub name: String,
    pub pods: BTreeSet<String>,
    pub min_available: usize,
    pub state: State,
    pub reason: String,
    pub owner_uid: String,
}

/// By name.
pub type Budgets = BTreeMap<String, LiveBudget>;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveBudget {
    pub uid: String,
    pub author: Author,
    /// `None` selects no pod, and no requirement selects all.
    pub selector: Option<Vec<Requirement>>,
    /// Whether the API server would admit the eviction of a healthy pod now.
    pub allows_eviction: bool,
    /// Evictions that it has admitted, which a watch of the pods may not show yet.
    pub evicted: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Author {
    Us(Budget),
    /// A controller like this one, for another generated ConfigMap.
    Peer,
    Other,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BudgetWrite {
    Create(Budget),
    Patch { budget: Budget, uid: String },
    Delete { name: String, uid: String },
}

/// How the budgets of one generated ConfigMap are named and labelled.
#[derive(Clone, Debug)]
pub struct Naming {
    generated: String,
}

const HASH_DIGITS: usize = 8;

impl Naming {
    pub fn new(generated: &str) -> Self {
        Self { generated: generated.into() }
    }

    /// The generated ConfigMap's name, if a label has room for it.
    pub fn label(&self) -> String {
        match self.generated.len() {
            ..=63 => self.generated.clone(),
            _ => format!("{}-{}", slug(&self.generated), hash(&self.generated)),
        }
    }

    /// The hash tells apart rings whose names differ only in what an object's name cannot hold.
    pub fn name(&self, ring: &str) -> String {
        format!("{}-{}-{}", self.label(), slug(ring), hash(&format!("{}/{ring}", self.generated)))
    }

    pub fn could_have_named(&self, budget: &str) -> bool {
        budget.rsplit_once('-').is_some_and(|(start, hash)| {
            start.starts_with(&format!("{}-", self.label()))
                && hash.len() == HASH_DIGITS
                && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
        })
    }
}

fn slug(text: &str) -> String {
    text.chars()
        .take(40)
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
        .collect()
}

fn hash(text: &str) -> String {
    format!("{:0HASH_DIGITS$x}", XxHash64::oneshot(0, text.as_bytes()) >> 32)
}

impl State {
    /// The reverse of `Display`. What cannot be read counts as closed.
    pub fn parse(text: &str) -> Self {
        match text.split_once(' ') {
            Some(("zone", zone)) => Self::Zone(zone.into()),
            _ if text == "open" => Self::Open,
            _ => Self::Closed,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Zone(zone) => write!(f, "zone {zone}"),
            _ => f.write_str(self.into()),
        }
    }
}

impl LiveBudget {
    pub fn selects(&self, labels: &Labels) -> bool {
        let is_met = |Requirement { key, operator, values }: &Requirement| match (operator, labels.get(key)) {
            (Operator::In, value) => value.is_some_and(|value| values.contains(value)),
            (Operator::NotIn, value) => value.is_none_or(|value| !values.contains(value)),
            (Operator::Exists, value) => value.is_some(),
            (Operator::DoesNotExist, value) => value.is_none(),
        };
        self.selector.as_ref().is_some_and(|requirements| requirements.iter().all(is_met))
    }

    pub fn ours(&self) -> Option<&Budget> {
        if let Author::Us(budget) = &self.author { Some(budget) } else { None }
    }
}

/// The tightest budgets come first. Deletions come last, so that a renamed ring is never without one.
pub(super) fn writes(mut wanted: Vec<Budget>, live: &Budgets) -> Vec<BudgetWrite> {
    let names: BTreeSet<_> = wanted.iter().map(|budget| budget.name.clone()).collect();
    let deletions = (live.iter().filter(|(name, live)| live.ours().is_some() && !names.contains(*name)))
        .map(|(name, live)| BudgetWrite::Delete { name: name.clone(), uid: live.uid.clone() });
    wanted.sort_by(|a, b| a.state.cmp(&b.state));
    let put = |budget: Budget| match live.get(&budget.name) {
        None => Some(BudgetWrite::Create(budget)),
        Some(live) => (*live.ours()? != budget).then(|| BudgetWrite::Patch { budget, uid: live.uid.clone() }),
    };
    wanted.into_iter().filter_map(put).chain(deletions).collect()
}
