//! Where a pod says which zone it is in.

use std::fmt;

use crate::words::Excerpt;

/// The annotation wins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ZoneKeys {
    pub annotation: Option<String>,
    pub label: Option<String>,
}

/// As the flags that give them.
impl fmt::Display for ZoneKeys {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut flags = Vec::new();
        for (flag, key) in
            [("--pod-az-annotation-key", &self.annotation), ("--pod-az-label-key", &self.label)]
        {
            flags.extend(key.as_ref().map(|key| format!("{flag}={:?}", Excerpt::new(key))));
        }
        f.write_str(&flags.join(" or "))
    }
}
