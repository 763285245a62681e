//! PodDisruptionBudgets: those that exist, those that should, and the writes in between.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "state", content = "zone", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BudgetState {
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
    /// They narrow nothing. Policy engines that read only these would take the budget to select every pod.
    pub match_labels: BTreeMap<String, String>,
    pub min_available: usize,
    pub unready_pods: UnreadyPods,
    pub state: BudgetState,
    pub reason: String,
    pub owner: BudgetOwner,
}

/// The `unhealthyPodEvictionPolicy`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum UnreadyPods {
    /// They take no writes, so their eviction costs nothing.
    #[default]
    AlwaysAllow,
    /// Under a closed budget that is never.
    IfHealthyBudget,
}

/// The ConfigMap whose deletion takes a budget with it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BudgetOwner {
    pub name: String,
    pub uid: String,
}

/// By name.
pub type Budgets = BTreeMap<String, LiveBudget>;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveBudget {
    pub uid: String,
    pub author: BudgetAuthor,
    /// `None` selects no pod, and an empty one selects all.
    pub selector: Option<Selector>,
    /// Whether the API server would admit the eviction of a healthy pod now.
    pub allows_eviction: bool,
    /// Evictions that it has admitted, which a watch of the pods may not show yet.
    pub evicted: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BudgetAuthor {
    Us(Budget),
    /// A controller like this one, for the generated ConfigMap of this name.
    Peer(String),
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BudgetWrite {
    Create(Budget),
    Patch { budget: Budget, uid: String },
    Delete { name: String, uid: String },
}

/// How the budgets of one generated ConfigMap are named and labelled.
#[derive(Clone, Debug)]
pub struct BudgetNaming {
    generated: String,
}

const HASH_DIGITS: usize = 8;

impl BudgetNaming {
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

impl BudgetState {
    /// The reverse of `Display`. What cannot be read counts as closed.
    pub fn parse(text: &str) -> Self {
        match text.split_once(' ') {
            Some(("zone", zone)) => Self::Zone(zone.into()),
            _ if text == "open" => Self::Open,
            _ => Self::Closed,
        }
    }
}

impl fmt::Display for BudgetState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Zone(zone) => write!(f, "zone {zone}"),
            _ => f.write_str(self.into()),
        }
    }
}

impl BudgetWrite {
    pub fn name(&self) -> &str {
        match self {
            Self::Create(budget) | Self::Patch { budget, .. } => &budget.name,
            Self::Delete { name, .. } => name,
        }
    }

    /// Whether it may let a pod stop that `live` does not.
    pub fn loosens(&self, live: &Budgets) -> bool {
        let admits_as = |a: &Budget, b: &Budget| (&a.pods, a.min_available) == (&b.pods, b.min_available);
        match self {
            Self::Create(_) => false,
            Self::Patch { budget, .. } => {
                let old = live.get(&budget.name).and_then(LiveBudget::ours);
                let frees_unready_pods = budget.unready_pods == UnreadyPods::AlwaysAllow
                    && old.is_some_and(|old| old.unready_pods != budget.unready_pods);
                frees_unready_pods
                    || (budget.state != BudgetState::Closed && !old.is_some_and(|old| admits_as(old, budget)))
            }
            Self::Delete { .. } => true,
        }
    }

    pub fn shows_in(&self, live: &Budgets) -> bool {
        match (self, live.get(self.name()).and_then(LiveBudget::ours)) {
            (Self::Create(budget) | Self::Patch { budget, .. }, live) => live == Some(budget),
            (Self::Delete { .. }, live) => live.is_none(),
        }
    }
}

impl LiveBudget {
    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    pub fn ours(&self) -> Option<&Budget> {
        if let BudgetAuthor::Us(budget) = &self.author { Some(budget) } else { None }
    }
}

/// A budget stays until those that take its pods over exist, so that a renamed ring is never without one.
pub fn budget_writes(wanted: Vec<Budget>, live: &Budgets) -> Vec<BudgetWrite> {
    let names: BTreeSet<_> = wanted.iter().map(|budget| &budget.name).collect();
    let absent = wanted.iter().filter(|budget| !live.contains_key(&budget.name));
    let uncovered: BTreeSet<_> = absent.flat_map(|budget| &budget.pods).collect();
    let is_obsolete =
        |old: &Budget| !names.contains(&old.name) && !old.pods.iter().any(|pod| uncovered.contains(pod));
    let deletions: Vec<_> = (live.iter().filter(|(_, live)| live.ours().is_some_and(is_obsolete)))
        .map(|(name, live)| BudgetWrite::Delete { name: name.clone(), uid: live.uid.clone() })
        .collect();
    let put = |budget: Budget| match live.get(&budget.name) {
        None => Some(BudgetWrite::Create(budget)),
        Some(live) => (*live.ours()? != budget).then(|| BudgetWrite::Patch { budget, uid: live.uid.clone() }),
    };
    wanted.into_iter().filter_map(put).chain(deletions).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_ring_and_any_configmap_give_a_name_and_a_label_that_kubernetes_accepts() {
        let naming = BudgetNaming::new(&"long.".repeat(50));
        let names = ["", "a/b", "a_b", &"é".repeat(100_000)].map(|ring| naming.name(ring));
        assert!(naming.label().len() <= 63 && names[1] != names[2]);
        for name in names {
            assert!(
                name.len() <= 253 && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-'),
                "{name}"
            );
            assert!(naming.could_have_named(&name) && !naming.could_have_named(&format!("{name}-copy")));
        }
    }
}
