//! Puts manifests into the planned cluster: alone, for a check that needs no cluster, or over the live objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, anyhow, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{cluster::PlannedCluster, documents};
use crate::{
    cli::flags::Flags,
    core::{ReadOptions, Target},
    k8s::{GENERATED_LABEL, POD_NAME_LABEL, PodObject, SetObject},
    model::{REPLICAS_ANNOTATION, StatefulSet, Warning},
    words::{Excerpt, clip, some_of},
};

const MAX_OBJECTS: usize = 20_000;
/// Anchors can make an object far larger than its text.
const MAX_KEPT_BYTES: usize = 64 << 20;

pub struct Manifests<'a> {
    flags: &'a Flags,
    objects: Vec<Manifest>,
    kept_bytes: usize,
    pub warnings: Vec<Warning>,
}

/// An object of a kind that matters, and where it was found.
struct Manifest {
    kind: Kind,
    name: String,
    namespace: Option<String>,
    source: Rc<str>,
    /// As text, which takes a tenth of a tree's memory.
    json: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
enum Kind {
    ConfigMap,
    StatefulSet,
    Deployment,
    DaemonSet,
    Service,
    PodDisruptionBudget,
    HorizontalPodAutoscaler,
    /// KEDA's autoscaler.
    ScaledObject,
    /// OpenShift's, which is not read.
    Template,
}

#[derive(Deserialize)]
struct Autoscaler {
    spec: AutoscalerSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AutoscalerSpec {
    #[serde(alias = "minReplicaCount")]
    min_replicas: Option<u32>,
    idle_replica_count: Option<u32>,
}

impl<'a> Manifests<'a> {
    pub fn read(flags: &'a Flags, files: &[PathBuf]) -> anyhow::Result<Self> {
        let mut manifests = Self { flags, objects: Vec::new(), kept_bytes: 0, warnings: Vec::new() };
        for path in files {
            let source: Rc<str> = if path == Path::new("-") {
                "standard input".into()
            } else {
                path.display().to_string().into()
            };
            documents::read(
                path,
                |kind| kind.parse::<Kind>().is_ok(),
                |document| manifests.collect(document, &source),
            )
            .with_context(|| format!("cannot read {source}"))?;
        }
        let templates = some_of(manifests.of_kind(Kind::Template).map(Manifest::place));
        if !templates.is_empty() {
            manifests.warnings.push(Warning::UnusedManifest(format!(
                "an OpenShift Template is not read: {templates}; pass the output of `oc process --local -f`"
            )));
        }
        Ok(manifests)
    }

    fn collect(&mut self, mut body: Value, source: &Rc<str>) -> anyhow::Result<()> {
        let Some(kind) = body["kind"].as_str().and_then(|kind| kind.parse().ok()) else {
            let Some(Value::Array(items)) = body.get_mut("items").map(Value::take).or(Some(body)) else {
                return Ok(());
            };
            return items.into_iter().try_for_each(|item| self.collect(item, source));
        };
        let text =
            |key| body["metadata"][key].as_str().filter(|text| !text.is_empty()).map(|text| clip(text, 253));
        let (name, namespace) = (text("name"), text("namespace"));
        let cluster = &self.flags.cluster;
        let is_named =
            name.is_some() && [&cluster.configmap_name, &cluster.configmap_generated_name].contains(&&name);
        if kind == Kind::ConfigMap && !is_named && body["data"].get(&cluster.file_name).is_none() {
            return Ok(());
        }
        let json = body.to_string();
        self.kept_bytes += json.len();
        ensure!(
            self.objects.len() < MAX_OBJECTS && self.kept_bytes <= MAX_KEPT_BYTES,
            "there are more than {MAX_OBJECTS} workloads, or more than 64 MiB of them; pass only those of Thanos Receive"
        );
        self.objects.push(Manifest {
            kind,
            name: name.unwrap_or_default(),
            namespace,
            source: source.clone(),
            json,
        });
        Ok(())
    }

    pub fn cluster(&mut self) -> anyhow::Result<PlannedCluster> {
        let flags = self.flags;
        let base = self.find_base()?;
        let generated_name = flags.cluster.configmap_generated_name.as_deref().unwrap_or_default();
        let mut target = Target { budget_owner: None, ..flags.target_for(flags.configmap(generated_name)) };
        if let Some(namespace) = &base.namespace {
            target.policy.addressing.namespace.clone_from(namespace);
        }
        let generated = self
            .configmap(flags.cluster.configmap_generated_name.as_ref(), &target.policy.addressing.namespace);
        let generated = generated
            .map(|map| map.parse().map(|object| flags.configmap(&map.name).read_generated(object)))
            .transpose()?;
        let mut planned = PlannedCluster::new(target, generated);
        planned.set_base(base.place(), flags.configmap(&base.name).read_base(base.parse()?));
        planned.base()?;
        self.add_workloads(&mut planned)?;
        Ok(planned)
    }

    pub fn apply_to(&mut self, planned: &mut PlannedCluster) -> anyhow::Result<()> {
        let flags = self.flags;
        match self.configmap(flags.cluster.configmap_name.as_ref(), flags.namespace()) {
            Some(base) => {
                planned.set_base(base.place(), flags.configmap(&base.name).read_base(base.parse()?))
            }
            None => {
                let is_other =
                    |map: &&Manifest| Some(&map.name) != flags.cluster.configmap_generated_name.as_ref();
                let others = some_of(self.of_kind(Kind::ConfigMap).filter(is_other).map(Manifest::place));
                if !others.is_empty() {
                    let base = format!("{}/{}", flags.namespace(), flags.base()?.name);
                    self.warnings.push(Warning::UnusedManifest(format!(
                        "the live base {base} stays, since no manifest has that name: {others}"
                    )));
                }
            }
        }
        self.add_workloads(planned)
    }

    fn add_workloads(&mut self, planned: &mut PlannedCluster) -> anyhow::Result<()> {
        let namespace = planned.target.policy.addressing.namespace.clone();
        let options = ReadOptions { namespace: namespace.clone(), ..self.flags.read_options() };
        let (autoscalers, budgets) = (self.autoscalers(&namespace), self.foreign_budgets(&namespace));
        let mut not_headless = self.services_with_an_address(&namespace);
        let mut warnings = Vec::new();
        let (mut given, mut elsewhere) = (BTreeSet::new(), Vec::new());
        for manifest in &self.objects {
            if !matches!(manifest.kind, Kind::StatefulSet | Kind::Deployment | Kind::DaemonSet) {
                continue;
            }
            let (body, name) = (manifest.tree()?, &manifest.name);
            let selector = self.flags.selector();
            let may_be_ours =
                manifest.kind == Kind::StatefulSet && body["metadata"]["labels"].get(&selector.key).is_some();
            if may_be_ours {
                // Only to name a label that is not a string.
                manifest.parse::<SetObject>()?;
            }
            let is_ours = may_be_ours && selector.matches(&body);
            if !manifest.is_in(&namespace) {
                elsewhere.extend(
                    is_ours.then(|| format!("{}/{name}", manifest.namespace.as_deref().unwrap_or_default())),
                );
            } else if is_ours {
                ensure!(given.insert(name), "StatefulSet {name} is given twice; keep one");
                let mut set = manifest.parse::<SetObject>()?.reduce(&options);
                if set.replicas_request.is_some() {
                    ensure_sole_scaler(manifest, &body, autoscalers.get(name).copied())?;
                }
                let live = planned.sets.get(name);
                let stated = (!body["spec"]["replicas"].is_null()).then(|| set.replicas());
                let least = autoscalers.get(name).map(|autoscaler| autoscaler.min_replicas()).transpose()?;
                set.ordinals =
                    set.ordinals_at(stated.max(least).or(live.map(StatefulSet::replicas)).unwrap_or(1));
                if stated.is_none()
                    && live.is_some_and(|live| live.applier_owns_replicas && live.replicas() > 1)
                {
                    warnings.push(Warning::ReplicasLineLost(manifest.place()));
                }
                if let Some(live) = live {
                    let is_new_template = live.containers_hash != set.containers_hash;
                    set.progress.update_revision = if is_new_template {
                        Some("proposed".into())
                    } else {
                        live.progress.update_revision.clone()
                    };
                }
                warnings.extend(foreign_budget(&set, &body, &budgets));
                warnings.extend(not_headless.take(&set.service).map(Warning::NotHeadless));
                planned.sets.insert(name.clone(), set);
            } else {
                if manifest.kind == Kind::StatefulSet && !given.contains(name) {
                    planned.sets.remove(name);
                }
                // Its template may be a router's.
                let pod = json!({"metadata": {"name": name}, "spec": body["spec"]["template"]["spec"]});
                let pod = serde_json::from_str::<PodObject>(&pod.to_string()).ok();
                planned
                    .pods
                    .extend(pod.and_then(|pod| Some((format!("{name}/template"), pod.reduce(&options)?))));
            }
        }
        self.warnings.extend(warnings);
        if !elsewhere.is_empty() {
            self.warnings.push(Warning::UnusedManifest(format!(
                "these StatefulSets are left out, as they are not in namespace {namespace}: {}; correct their namespace or --namespace",
                some_of(elsewhere)
            )));
        }
        Ok(())
    }

    /// By the StatefulSet that each one scales.
    fn autoscalers(&self, namespace: &str) -> BTreeMap<String, &Manifest> {
        let all = self.of_kind(Kind::HorizontalPodAutoscaler).chain(self.of_kind(Kind::ScaledObject));
        all.filter(|manifest| manifest.is_in(namespace))
            .filter_map(|manifest| {
                let body = manifest.tree().ok()?;
                let target =
                    Some(&body["spec"]["scaleTargetRef"]).filter(|target| target["kind"] == "StatefulSet")?;
                Some((target["name"].as_str()?.into(), manifest))
            })
            .collect()
    }

    /// Those that are not headless. One without a spec is only a patch.
    fn services_with_an_address(&self, namespace: &str) -> BTreeSet<String> {
        let has_address = |service: &&Manifest| {
            let Ok(body) = service.tree() else { return false };
            let spec = &body["spec"];
            spec.is_object() && spec["clusterIP"] != "None" && spec["clusterIPs"][0] != "None"
        };
        let services = self.of_kind(Kind::Service).filter(|service| service.is_in(namespace));
        services.filter(has_address).map(|service| service.name.clone()).collect()
    }

    /// With their names. Without the guard, they are in nobody's way.
    fn foreign_budgets(&self, namespace: &str) -> Vec<(&str, Selector)> {
        let is_in_the_way =
            |budget: &&Manifest| self.flags.disruptions.manage_disruptions && budget.is_in(namespace);
        let selector = |manifest: &Manifest| {
            let body =
                manifest.tree().ok().filter(|body| body["metadata"]["labels"][GENERATED_LABEL].is_null())?;
            LabelSelector::deserialize(&body["spec"]["selector"]).ok()?.try_into().ok()
        };
        let budgets = self.of_kind(Kind::PodDisruptionBudget).filter(is_in_the_way);
        budgets.filter_map(|manifest| Some((manifest.name.as_str(), selector(manifest)?))).collect()
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Manifest> {
        self.objects.iter().filter(move |manifest| manifest.kind == kind)
    }

    fn configmap(&self, name: Option<&String>, namespace: &str) -> Option<&Manifest> {
        self.of_kind(Kind::ConfigMap).find(|map| Some(&map.name) == name && map.is_in(namespace))
    }

    /// The ConfigMap that `--configmap-name` names, or else the only one that has the file.
    fn find_base(&self) -> anyhow::Result<&Manifest> {
        let cluster = &self.flags.cluster;
        let is_base = |map: &&Manifest| {
            cluster.namespace.as_ref().is_none_or(|namespace| map.is_in(namespace))
                && cluster.configmap_name.as_ref().is_none_or(|name| map.name == *name)
                && Some(&map.name) != cluster.configmap_generated_name.as_ref()
        };
        let found: Vec<_> = self.of_kind(Kind::ConfigMap).filter(is_base).collect();
        match (found.as_slice(), &cluster.configmap_name) {
            ([base], _) => Ok(base),
            ([], Some(name)) => bail!(
                "the manifests have no ConfigMap {name}; add it, or correct --configmap-name or --namespace"
            ),
            ([], None) => bail!(
                "the manifests have no ConfigMap with the key {}; add the base, or correct --file-name or --namespace",
                cluster.file_name
            ),
            (several, _) => bail!(
                "several ConfigMaps could be the base: {}; choose with --configmap-name and --namespace",
                some_of(several.iter().map(|map| map.place()))
            ),
        }
    }
}

fn foreign_budget(set: &StatefulSet, body: &Value, budgets: &[(&str, Selector)]) -> Option<Warning> {
    let pod = set.pod(set.ordinals.start).to_string();
    let mut labels =
        BTreeMap::deserialize(&body["spec"]["template"]["metadata"]["labels"]).unwrap_or_default();
    labels.insert(POD_NAME_LABEL.into(), pod.clone());
    let &(budget, _) = budgets.iter().find(|(_, selector)| selector.matches(&labels))?;
    let ring = Excerpt::new(set.ring.as_ref()?);
    Some(Warning::ForeignBudget { ring, budget: budget.into(), pod, made_for: None })
}

/// Of a StatefulSet that has the replicas annotation.
fn ensure_sole_scaler(set: &Manifest, body: &Value, autoscaler: Option<&Manifest>) -> anyhow::Result<()> {
    // What `kubectl get` prints always has the line.
    let is_export = body["metadata"]["resourceVersion"].is_string();
    ensure!(
        is_export || body["spec"]["replicas"].is_null(),
        "StatefulSet {} has both {REPLICAS_ANNOTATION} and spec.replicas, which every sync would restore; remove \
         spec.replicas as docs/scaling.md says, since a plain apply would scale it to 1",
        set.place()
    );
    let Some(autoscaler) = autoscaler else { return Ok(()) };
    bail!(
        "StatefulSet {} has both {REPLICAS_ANNOTATION} and the autoscaler {}; remove one of them",
        set.place(),
        autoscaler.place()
    )
}

impl Manifest {
    fn place(&self) -> String {
        format!("{} in {}", self.name, self.source)
    }

    fn is_in(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|named| named == namespace)
    }

    fn min_replicas(&self) -> anyhow::Result<u32> {
        let AutoscalerSpec { min_replicas, idle_replica_count } = self.parse::<Autoscaler>()?.spec;
        Ok(idle_replica_count
            .or(min_replicas)
            .unwrap_or(u32::from(self.kind == Kind::HorizontalPodAutoscaler)))
    }

    fn tree(&self) -> serde_json::Result<Value> {
        serde_json::from_str(&self.json)
    }

    fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        // By way of a tree, or errors would give positions in a text that the user never saw.
        serde_path_to_error::deserialize(self.tree()?).map_err(|error| {
            let cause = error.inner().to_string().replace("expected u32", "expected a whole number");
            let remedy = if cause.ends_with("expected a string") {
                "put the value in quotes"
            } else if cause.starts_with("invalid type: string") {
                "remove the quotes"
            } else {
                "correct that field"
            };
            anyhow!("{:?} {} is not valid: {}: {cause}; {remedy}", self.kind, self.place(), error.path())
        })
    }
}
