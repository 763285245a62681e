//! Which objects the controller follows, and how it reads them.

use std::{fmt, str::FromStr};

use super::configmap::ConfigMapRef;
use crate::model::{Policy, ZoneKeys};

#[derive(Clone, Debug)]
pub struct Target {
    pub selector: Selector,
    pub generated: ConfigMapRef,
    /// `wait` may not know its name.
    pub base: Option<ConfigMapRef>,
    /// The ConfigMap that owns our PodDisruptionBudgets. Without one, budgets are not followed.
    pub budget_owner: Option<String>,
    pub options: ReadOptions,
    pub policy: Policy,
}

/// What must be known to cut an object down.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub namespace: String,
    /// The generated ConfigMap's name. Without one, any hashrings file counts as that.
    pub generated: Option<String>,
    pub zone_keys: ZoneKeys,
    pub grpc_port: u16,
    /// The guard needs more of each pod.
    pub is_for_guard: bool,
}

/// One label, as `key=value`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    pub key: String,
    value: String,
}

impl Selector {
    pub fn matches(&self, object: &serde_json::Value) -> bool {
        object["metadata"]["labels"][&self.key] == self.value
    }
}

impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        text.split_once('=')
            .map(|(key, value)| Self { key: key.trim().into(), value: value.trim().into() })
            .filter(|Self { key, value }| {
                !key.is_empty() && key.chars().all(|c| is_name(c) || c == '/') && value.chars().all(is_name)
            })
            .ok_or("write one label as key=value")
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}
