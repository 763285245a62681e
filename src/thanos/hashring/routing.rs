//! Which ring takes which tenant.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    glob::{ANYTHING, Glob},
    ring::Hashrings,
    ring::Ring,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Matcher {
    Exact,
    Glob,
    /// Thanos compares the word exactly, so `Glob` matches nobody.
    Unknown,
}

/// Where some tenants go in two files, as indexes of rings.
#[derive(Debug, PartialEq, Eq)]
pub struct Route<'a> {
    /// A name or a pattern, or `None` for those that no ring lists.
    pub tenants: Option<&'a str>,
    pub before: Option<usize>,
    pub after: Option<usize>,
}

/// A file's tenants, indexed so that a look-up need not try them all.
#[derive(Default)]
pub struct TenantTable<'a> {
    exact: HashMap<&'a str, usize>,
    globs_by_prefix: HashMap<String, Vec<(Glob, usize)>>,
    longest_prefix: usize,
    catch_all: Option<usize>,
}

impl Matcher {
    pub fn from_ring(ring: &Ring) -> Self {
        match ring.tenant_matcher_type.as_str() {
            "" | "exact" => Self::Exact,
            "glob" => Self::Glob,
            _ => Self::Unknown,
        }
    }
}

impl Hashrings {
    /// Whether a ring of that name may get writes. It gets none if earlier rings take all its tenants, or all tenants.
    pub fn sends_tenants_to(&self, name: &str) -> bool {
        let mut taken = HashSet::new();
        for ring in &*self.0 {
            if ring.tenants.is_empty() {
                return ring.name == name;
            }
            for tenant in &ring.tenants {
                if taken.insert((Matcher::from_ring(ring), tenant)) && ring.name == name {
                    return true;
                }
            }
        }
        false
    }
}

/// Follows one tenant for each name and pattern of either file, and one that neither lists.
pub fn routes<'a>(before: &'a Hashrings, after: &'a Hashrings) -> impl Iterator<Item = Route<'a>> {
    let mut examples = BTreeMap::new();
    for ring in before.0.iter().chain(&*after.0) {
        for tenant in &ring.tenants {
            let glob = if Matcher::from_ring(ring) == Matcher::Glob { Glob::parse(tenant) } else { None };
            examples.insert(glob.map_or_else(|| tenant.clone(), |glob| glob.example()), tenant.as_str());
        }
    }
    let (before, after) = (TenantTable::new(before), TenantTable::new(after));
    (examples.into_iter().map(|(example, tenants)| (example, Some(tenants))))
        .chain([(ANYTHING.into(), None)])
        .map(move |(example, tenants)| Route {
            tenants,
            before: before.ring_of(&example),
            after: after.ring_of(&example),
        })
}

/// The first pattern on which Thanos would fail every tenant that is looked up past it.
pub(super) fn malformed_glob(ring: &Ring) -> Option<&String> {
    ring.tenants
        .iter()
        .find(|tenant| Matcher::from_ring(ring) == Matcher::Glob && Glob::parse(tenant).is_none())
}

impl<'a> TenantTable<'a> {
    pub fn new(file: &'a Hashrings) -> Self {
        let catch_all = file.0.iter().position(|ring| ring.tenants.is_empty());
        let mut table = Self { catch_all, ..Self::default() };
        for (index, ring) in file.0.iter().enumerate() {
            for tenant in &ring.tenants {
                match Matcher::from_ring(ring) {
                    Matcher::Exact => _ = table.exact.entry(tenant).or_insert(index),
                    Matcher::Glob => {
                        let Some(glob) = Glob::parse(tenant) else { continue };
                        table.longest_prefix = table.longest_prefix.max(glob.prefix().len());
                        table.globs_by_prefix.entry(glob.prefix()).or_default().push((glob, index));
                    }
                    Matcher::Unknown => {}
                }
            }
        }
        table
    }

    /// As an index into the file.
    pub fn ring_of(&self, tenant: &str) -> Option<usize> {
        let prefixes = (0..=tenant.len().min(self.longest_prefix)).filter_map(|end| tenant.get(..end));
        let by_glob = (prefixes.filter_map(|prefix| self.globs_by_prefix.get(prefix)))
            .filter_map(|globs| globs.iter().find(|(glob, _)| glob.matches(tenant)))
            .map(|&(_, index)| index);
        by_glob.chain(self.exact.get(tenant).copied()).chain(self.catch_all).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_gets_no_tenant_only_if_earlier_rings_surely_take_them_all() {
        for (file, expected) in [
            (r#"[{},{"hashring":"r","tenants":["a"]}]"#, false),
            (r#"[{"tenants":["a","b"]},{"hashring":"r","tenants":["a"]}]"#, false),
            (r#"[{"tenants":["a"]},{"hashring":"r","tenants":["a","b"]},{}]"#, true),
            (r#"[{"tenants":["a*"]},{"hashring":"r","tenants":["a*"],"tenant_matcher_type":"glob"}]"#, true),
            (r#"[{"tenants":["a"]},{"hashring":"r"}]"#, true),
        ] {
            assert_eq!(Hashrings::read(file).unwrap().sends_tenants_to("r"), expected, "{file}");
        }
    }

    #[test]
    fn the_first_ring_that_matches_takes_a_tenant() {
        let before = Hashrings::read(r#"[{"tenants":["team-a","ops"]},{},{"tenants":["hidden"]}]"#).unwrap();
        let after = r#"[{"tenants":["ops"],"tenant_matcher_type":"Glob"},{"tenants":["team-*"],"tenant_matcher_type":"glob"}]"#;
        let after = Hashrings::read(after).unwrap();
        let routes: Vec<_> =
            routes(&before, &after).map(|route| (route.tenants, route.before, route.after)).collect();
        let expected = [
            (Some("hidden"), Some(1), None),
            (Some("ops"), Some(0), None),
            (Some("team-*"), Some(1), Some(1)),
            (Some("team-a"), Some(0), Some(1)),
            (None, Some(1), None),
        ];
        assert_eq!(routes, expected);
    }
}
