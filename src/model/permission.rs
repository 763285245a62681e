//! RBAC's terms, for saying exactly what a Role lacks.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Resource {
    StatefulSets,
    #[serde(rename = "statefulsets/scale")]
    #[strum(serialize = "statefulsets/scale")]
    Scale,
    Pods,
    ConfigMaps,
    EndpointSlices,
    Leases,
    Events,
    PodDisruptionBudgets,
    #[serde(rename = "pods/eviction")]
    #[strum(serialize = "pods/eviction")]
    Evictions,
    #[serde(rename = "pods/proxy")]
    #[strum(serialize = "pods/proxy")]
    PodProxy,
    SelfSubjectAccessReviews,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Permission {
    pub resource: Resource,
    pub verb: Verb,
}

impl Resource {
    pub fn to(self, verb: Verb) -> Permission {
        Permission { resource: self, verb }
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::Pods | Self::ConfigMaps | Self::Events | Self::Evictions | Self::PodProxy => "",
            Self::PodDisruptionBudgets => "policy",
            Self::StatefulSets | Self::Scale => "apps",
            Self::EndpointSlices => "discovery.k8s.io",
            Self::Leases => "coordination.k8s.io",
            Self::SelfSubjectAccessReviews => "authorization.k8s.io",
        }
    }

    pub fn path(self, namespace: &str) -> String {
        let (group, plural) = (self.group(), self);
        match self {
            Self::SelfSubjectAccessReviews => format!("/apis/{group}/v1/{plural}"),
            _ if group.is_empty() => format!("/api/v1/namespaces/{namespace}/{plural}"),
            _ => format!("/apis/{group}/v1/namespaces/{namespace}/{plural}"),
        }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)
    }
}

/// The remedy for lacking `permissions`, with rules in YAML that can be pasted into a Role.
pub fn how_to_grant<'a>(permissions: impl IntoIterator<Item = &'a Permission>) -> String {
    let mut verbs = BTreeMap::<_, Vec<_>>::new();
    for &Permission { resource, verb } in permissions {
        verbs.entry(resource).or_default().push(verb.to_string());
    }
    let rule = |(resource, verbs): (Resource, Vec<String>)| {
        format!(
            "{{apiGroups: [{:?}], resources: [{}], verbs: [{}]}}",
            resource.group(),
            resource,
            verbs.join(", ")
        )
    };
    format!("add to the Role: {}", verbs.into_iter().map(rule).collect::<Vec<_>>().join(" and "))
}
