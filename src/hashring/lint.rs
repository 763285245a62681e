//! Things in a base that Thanos loads, but that hardly do what their author meant.

use std::collections::BTreeSet;

use super::Hashrings;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lint {
    #[error(
        "ring {ring:?} is hidden by the earlier ring {by:?}, which has no tenants and so matches all; \
         move {by:?} last"
    )]
    Hidden { ring: String, by: String },
    #[error("duplicate ring name {0:?}: each such ring gets the same StatefulSets; rename one")]
    DuplicateName(String),
    #[error(
        "ring {ring:?} has a shard override for {tenants:?} that Thanos ignores; set its \
         tenant_matcher_type to exact or glob"
    )]
    OverrideWithoutMatcher { ring: String, tenants: Vec<String> },
    #[error(
        "ring {ring:?} names the algorithm {word:?}, which Thanos 0.41 takes as hashmod; write ketama or \
         hashmod"
    )]
    UnknownAlgorithm { ring: String, word: String },
}

impl Hashrings {
    pub fn lints(&self) -> Vec<Lint> {
        let mut lints = Vec::new();
        let mut names = BTreeSet::new();
        let mut catch_all: Option<&String> = None;
        for ring in &self.0 {
            let name = || ring.name.clone();
            match catch_all {
                Some(by) => lints.push(Lint::Hidden { ring: name(), by: by.clone() }),
                None if ring.tenants.is_empty() => catch_all = Some(&ring.name),
                None => {}
            }
            if !ring.name.is_empty() && !names.insert(&ring.name) {
                lints.push(Lint::DuplicateName(name()));
            }
            if !matches!(ring.algorithm.as_str(), "" | "hashmod" | "ketama") {
                lints.push(Lint::UnknownAlgorithm { ring: name(), word: ring.algorithm.clone() });
            }
            let overrides = ring.sharding.iter().flat_map(|sharding| &sharding.overrides);
            for ignored in overrides.filter(|o| !o.has_matcher()) {
                lints.push(Lint::OverrideWithoutMatcher { ring: name(), tenants: ignored.tenants.clone() });
            }
        }
        lints
    }
}
