//! Label selectors of the form `key=value`.

use std::{fmt, str::FromStr};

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
