//! One test's corner of the cluster: its objects, and the account under which the controller runs.

use std::{
    fs,
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};

use crate::{Call, ControlPlane, eventually, members_of, repository};

pub const BASE: &str = "base";
pub const GENERATED: &str = "generated";
pub const FILE: &str = "hashrings.json";
/// The name of the ServiceAccount, Role and RoleBinding in `rbac/`.
pub const ACCOUNT: &str = "thanos-receive-controller";

/// Its objects belong to no namespace.
const ADMISSION: &str = "admissionregistration.k8s.io";

pub struct Namespace<'a> {
    pub plane: &'a ControlPlane,
    pub name: String,
}

pub fn yaml_documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(text).unwrap()
}

fn unique_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl ControlPlane {
    pub fn empty_namespace(&self) -> Namespace<'_> {
        let name = format!("thanos-{}", unique_number());
        self.admin.call("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        Namespace { plane: self, name }
    }

    /// With the objects of `rbac/`, and a base that has the one ring "main".
    pub fn namespace(&self) -> Namespace<'_> {
        let namespace = self.empty_namespace();
        for file in ["serviceaccount", "role", "rolebinding"] {
            namespace.create(&shipped(file));
        }
        namespace.await_permission("configmaps", "create", true);
        namespace.put_file(BASE, r#"[{"hashring":"main"}]"#);
        namespace
    }
}

fn shipped(file: &str) -> Value {
    yaml_documents(&fs::read_to_string(repository(&format!("rbac/{file}.yaml"))).unwrap()).remove(0)
}

fn group(resource: &str) -> &'static str {
    match resource {
        "statefulsets" | "statefulsets/scale" | "deployments" => "apps",
        "endpointslices" => "discovery.k8s.io",
        "validatingadmissionpolicies" | "validatingadmissionpolicybindings" => ADMISSION,
        "jobs" => "batch",
        "networkpolicies" => "networking.k8s.io",
        "leases" => "coordination.k8s.io",
        "roles" | "rolebindings" => "rbac.authorization.k8s.io",
        "poddisruptionbudgets" => "policy",
        "servicemonitors" | "prometheusrules" => "monitoring.coreos.com",
        _ => "",
    }
}

impl Namespace<'_> {
    /// `object` is a resource with whatever follows it: `pods`, `pods/a-0/status`, `pods?limit=1`.
    pub fn url(&self, object: &str) -> String {
        match group(object.split(['/', '?']).next().unwrap()) {
            ADMISSION => format!("/apis/{ADMISSION}/v1/{object}"),
            "" => format!("/api/v1/namespaces/{}/{object}", self.name),
            group => format!("/apis/{group}/v1/namespaces/{}/{object}", self.name),
        }
    }

    /// Unknown fields are refused.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let resource = object["kind"].as_str().unwrap().to_lowercase() + "s";
        let resource = resource.replace("policys", "policies");
        self.plane.admin.call("POST", &self.url(&format!("{resource}?fieldValidation=Strict")), object)
    }

    /// Server-side apply.
    #[track_caller]
    pub fn apply(&self, manager: &str, object: &Value) {
        let (kind, name) = (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        self.plane.admin.call(
            "APPLY",
            &self.url(&format!("{}s/{name}?fieldManager={manager}", kind.to_lowercase())),
            object,
        );
    }

    pub fn get(&self, object: &str) -> Option<Value> {
        self.plane.admin.get(&self.url(object))
    }

    pub fn list(&self, resource: &str) -> Vec<Value> {
        self.get(resource).unwrap()["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn patch(&self, object: &str, merge: Value) -> Value {
        self.plane.admin.call("PATCH", &self.url(object), &merge)
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.plane.admin.call("DELETE", &self.url(object), &Value::Null);
    }

    /// Creates the ConfigMap, or replaces its file.
    pub fn put_file(&self, configmap: &str, text: &str) {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": configmap}, "data": {FILE: text}});
        match self.get(&format!("configmaps/{configmap}")) {
            Some(_) => self.patch(&format!("configmaps/{configmap}"), object),
            None => self.create(&object),
        };
    }

    /// The ConfigMap's file, or nothing.
    pub fn file_of(&self, configmap: &str) -> String {
        let configmap = self.get(&format!("configmaps/{configmap}")).unwrap_or_default();
        configmap["data"][FILE].as_str().unwrap_or_default().into()
    }

    /// The generated file, or nothing.
    pub fn file(&self) -> String {
        self.file_of(GENERATED)
    }

    pub fn members(&self) -> Vec<String> {
        members_of(&self.file())
    }

    /// Replaces the verbs that the Role grants on `resource`, and waits until that is in force.
    pub fn grant(&self, resource: &str, verbs: &str) {
        let verbs: Vec<_> = verbs.split_whitespace().collect();
        let mut rules = self.get(&format!("roles/{ACCOUNT}")).unwrap()["rules"].as_array().unwrap().clone();
        rules.retain(|rule| rule["resources"] != json!([resource]));
        if !verbs.is_empty() {
            rules.push(json!({"apiGroups": [group(resource)], "resources": [resource], "verbs": verbs}));
        }
        self.patch(&format!("roles/{ACCOUNT}"), json!({"rules": rules}));
        for verb in ["get", "list", "watch", "create", "update", "patch", "delete"] {
            self.await_permission(resource, verb, verbs.contains(&verb));
        }
    }

    fn await_permission(&self, resource: &str, verb: &str, is_allowed: bool) {
        let (name, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = json!({"spec": {"user": self.user(ACCOUNT), "resourceAttributes": {
            "namespace": self.name, "group": group(resource), "resource": name, "subresource": subresource, "verb": verb,
        }}});
        eventually("the Role to be in force", || {
            let answer =
                self.plane.admin.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review);
            answer["status"]["allowed"] == is_allowed
        });
    }

    /// Adds what `--manage-disruptions` needs.
    pub fn grant_disruptions(&self) {
        self.grant("poddisruptionbudgets", "list watch create patch delete");
        self.grant("pods/eviction", "create");
    }

    pub fn user(&self, account: &str) -> String {
        format!("system:serviceaccount:{}:{account}", self.name)
    }

    pub fn token(&self, account: &str) -> String {
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        let answer =
            self.plane.admin.call("POST", &self.url(&format!("serviceaccounts/{account}/token")), &request);
        answer["status"]["token"].as_str().unwrap().into()
    }

    /// A new path in a folder that goes with the control plane.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.plane.path(&format!("{}-{name}", unique_number()))
    }

    /// Writes a kubeconfig, and returns the flag that names it.
    pub fn kubeconfig_flag(&self, server: &str, user: Value) -> String {
        let path = self.scratch("kubeconfig");
        fs::write(&path, self.plane.kubeconfig(server, user).to_string()).unwrap();
        format!("--kubeconfig={}", path.display())
    }

    /// The flags that point the controller at this namespace, under its Role, by way of `server`.
    pub fn flags_via(&self, server: &str) -> String {
        format!(
            "{} --namespace={} --configmap-name={BASE} --configmap-generated-name={GENERATED} --file-name={FILE} \
             --internal-addr=127.0.0.1:0",
            self.kubeconfig_flag(server, json!({"token": self.token(ACCOUNT)})),
            self.name
        )
    }

    pub fn flags(&self) -> String {
        self.flags_via(&self.plane.url())
    }

    /// Every call made under the controller's account.
    pub fn calls(&self) -> Vec<Call> {
        self.plane.calls_by(&self.user(ACCOUNT))
    }

    /// How many writes of `resource` the controller has tried.
    pub fn writes_of(&self, resource: &str) -> usize {
        self.calls().iter().filter(|call| call.is_write() && call.resource == resource).count()
    }
}
