//! What `status` says of routers that fail.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::rules::health::{RefusedTenant, RouterFailures};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ForwardingReport {
    #[serde(flatten)]
    pub failures: RouterFailures,
    /// A member that may be the cause.
    pub sick_member: Option<String>,
    /// For their series limit.
    #[serde(default)]
    pub refused_tenants: Vec<RefusedTenant>,
}

impl ForwardingReport {
    pub fn forwards_failure(&self) -> Option<String> {
        let router = self.failures.forwards_fail_at.as_ref()?;
        Some(format!("{router} fails to forward writes, and no disrupted pod explains that; read its log"))
    }

    pub fn writes_failure(&self) -> Option<String> {
        let router = self.failures.writes_fail_at.as_ref()?;
        let remedy = match &self.sick_member {
            Some(pod) => format!("mend {pod}, which is Ready but unreachable"),
            None => "read its log, and check its template and that every tenant has a ring".into(),
        };
        Some(format!("{router} answers remote writes with a 5xx; {remedy}"))
    }
}

impl fmt::Display for RefusedTenant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let limit = self.limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
        write!(f, "tenant {:?} gets a 429 for all writes; raise its head_series_limit{limit}", self.name)
    }
}
