//! Things in a base that Thanos loads, but that hardly do what their author meant.

use std::collections::BTreeSet;

use super::warning::Warning;
use crate::hashring::Hashrings;

pub(super) fn warnings(base: &Hashrings) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut names = BTreeSet::new();
    let mut catch_all: Option<&String> = None;
    for ring in &*base.0 {
        let name = || ring.name.clone();
        match catch_all {
            Some(by) => warnings.push(Warning::Hidden { ring: name(), by: by.clone() }),
            None if ring.tenants.is_empty() => catch_all = Some(&ring.name),
            None => {}
        }
        if !ring.name.is_empty() && !names.insert(&ring.name) {
            warnings.push(Warning::DuplicateName(name()));
        }
        if !matches!(ring.algorithm.as_str(), "" | "hashmod" | "ketama") {
            warnings.push(Warning::UnknownAlgorithm { ring: name(), word: ring.algorithm.clone() });
        }
        for ignored in ring.overrides().filter(|o| !o.has_matcher()) {
            warnings.push(Warning::OverrideWithoutMatcher { ring: name(), tenants: ignored.tenants.clone() });
        }
    }
    warnings
}
