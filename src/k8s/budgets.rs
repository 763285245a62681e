//! PodDisruptionBudgets as they go over the wire.

use k8s_openapi::{api::policy::v1::PodDisruptionBudget, apimachinery::pkg::util::intstr::IntOrString};
use kube::api::{ListParams, Patch, ResourceExt};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    api::Api,
    cache::Cache,
    objects::{Object, POD_NAME_LABEL},
    reflector::{self, Scope},
    tasks::Tasks,
};
use crate::model::{
    ApiError, Budget, BudgetAuthor, BudgetNaming, BudgetOwner, BudgetState, BudgetWrite, Budgets, LiveBudget,
    Resource, UnreadyPods,
};

pub const GENERATED_LABEL: &str = "controller.receive.thanos.io/generated";
const STATE_ANNOTATION: &str = "controller.receive.thanos.io/state";
const REASON_ANNOTATION: &str = "controller.receive.thanos.io/reason";

/// Reads and writes the budgets of one generated ConfigMap.
#[derive(Clone)]
pub struct BudgetClient {
    api: Api,
    naming: BudgetNaming,
}

impl BudgetClient {
    pub fn new(api: &Api, generated: &str) -> Self {
        Self { api: api.clone(), naming: BudgetNaming::new(generated) }
    }

    /// Every budget in the namespace, since anyone's may select our pods.
    pub fn follow(&self, tasks: &mut Tasks) -> Cache<LiveBudget> {
        let naming = self.naming.clone();
        let read = move |object| Some(read_budget(object, &naming));
        reflector::start(&self.api, Scope::All, read, |_, _| true, tasks)
    }

    /// A patch rather than an update: every eviction changes a budget's status, and would make that conflict.
    pub async fn write(&self, write: &BudgetWrite) -> Result<IgnoredAny, ApiError> {
        let resource = Resource::PodDisruptionBudgets;
        match write {
            BudgetWrite::Create(budget) => self.api.create(resource, &self.object(budget)).await,
            BudgetWrite::Patch { budget, uid } => {
                // A strategic patch replaces the selector whole, but merges owners unless it is told not to.
                let mut patch = self.object(budget);
                patch["metadata"]["uid"] = json!(uid);
                patch["metadata"]["ownerReferences"] = json!([owner(budget), {"$patch": "replace"}]);
                self.api.patch(resource, &budget.name, &Patch::Strategic(patch)).await
            }
            BudgetWrite::Delete { name, uid } => self.api.delete(resource, name, uid).await,
        }
    }

    pub async fn list_ours(self) -> Result<Budgets, ApiError> {
        let labelled = ListParams::default().labels(&format!("{GENERATED_LABEL}={}", self.naming.label()));
        let ours = |object| Some(read_budget(object, &self.naming)).filter(|live| live.ours().is_some());
        let (budgets, _) = self.api.list(labelled, ours).await?;
        Ok(budgets)
    }

    /// The null undoes what someone may have added.
    fn object(&self, budget: &Budget) -> Value {
        json!({
            "metadata": {
                "name": budget.name,
                "labels": {GENERATED_LABEL: self.naming.label()},
                "annotations": {STATE_ANNOTATION: budget.state.to_string(), REASON_ANNOTATION: budget.reason},
                "ownerReferences": [owner(budget)],
            },
            "spec": {
                "selector": {
                    "matchLabels": budget.match_labels,
                    "matchExpressions": [{"key": POD_NAME_LABEL, "operator": "In", "values": budget.pods}],
                },
                "minAvailable": budget.min_available,
                "maxUnavailable": null,
                "unhealthyPodEvictionPolicy": budget.unready_pods.to_string(),
            },
        })
    }
}

fn owner(Budget { owner, .. }: &Budget) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner.name, "uid": owner.uid})
}

fn read_budget(object: PodDisruptionBudget, naming: &BudgetNaming) -> LiveBudget {
    let author = match object.labels().get(GENERATED_LABEL) {
        Some(label) if *label != naming.label() => BudgetAuthor::Peer(label.clone()),
        Some(_) if naming.could_have_named(object.name()) => BudgetAuthor::Us(as_ours(&object)),
        _ => BudgetAuthor::Other,
    };
    let status = object.status.unwrap_or_default();
    LiveBudget {
        author,
        selector: object.spec.and_then(|spec| spec.selector?.try_into().ok()),
        allows_eviction: status.observed_generation >= object.metadata.generation
            && status.disruptions_allowed > 0,
        evicted: status.disrupted_pods.unwrap_or_default().into_keys().collect(),
        uid: object.metadata.uid.unwrap_or_default(),
    }
}

/// One that was edited out of shape comes back without pods, and so is written again.
fn as_ours(object: &PodDisruptionBudget) -> Budget {
    let annotation = |key| object.annotations().get(key).cloned().unwrap_or_default();
    let spec = object.spec.clone().unwrap_or_default();
    let min_available = match spec.min_available {
        Some(IntOrString::Int(count)) => count.try_into().ok(),
        _ => None,
    };
    let unready_pods =
        spec.unhealthy_pod_eviction_policy.and_then(|policy| policy.parse::<UnreadyPods>().ok());
    let is_in_shape = min_available.is_some() && unready_pods.is_some();
    let selector = spec.selector.unwrap_or_default();
    let pods = match selector.match_expressions.as_deref() {
        Some([only]) if is_in_shape && only.key == POD_NAME_LABEL && only.operator == "In" => {
            only.values.clone()
        }
        _ => None,
    };
    let owner = match object.owner_references() {
        [only] => BudgetOwner { name: only.name.clone(), uid: only.uid.clone() },
        _ => BudgetOwner::default(),
    };
    Budget {
        name: object.name_any(),
        pods: pods.into_iter().flatten().collect(),
        match_labels: selector.match_labels.unwrap_or_default(),
        min_available: min_available.unwrap_or_default(),
        unready_pods: unready_pods.unwrap_or_default(),
        state: BudgetState::parse(&annotation(STATE_ANNOTATION)),
        reason: annotation(REASON_ANNOTATION),
        owner,
    }
}

impl Object for PodDisruptionBudget {
    const RESOURCE: Resource = Resource::PodDisruptionBudgets;

    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }
}
