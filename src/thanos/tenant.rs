//! Tenants' names, as a page of metrics shows them.

use twox_hash::XxHash64;

use crate::words::clip;

const LONGEST_NAME: usize = 100;

/// A hash of the name. A pod can have tens of thousands of tenants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TenantId(u64);

impl TenantId {
    pub fn of(name: &str) -> Self {
        Self(XxHash64::oneshot(0, name.as_bytes()))
    }
}

/// It stays unique, and has a slash if the whole name has one.
pub fn short_name(name: &str) -> String {
    if name.len() <= LONGEST_NAME {
        return name.into();
    }
    let slash = if name.contains('/') { "/" } else { "" };
    format!("{}{slash}{:x}", clip(name, LONGEST_NAME), TenantId::of(name).0)
}

/// Whether it is neither escaped nor shortened, and so can be looked up in the file.
pub fn is_exact_name(name: &str) -> bool {
    name.len() <= LONGEST_NAME && !name.contains('\\')
}
