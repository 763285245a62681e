//! Builds a simulation from YAML or JSON manifests, for a check that needs no cluster.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;
use serde_json::Value;

use super::Simulation;
use crate::{
    cli::Flags,
    cluster::{PodObject, ReadOptions, SetObject},
    words::some_of,
};

const MAX_INPUT_BYTES: u64 = 32 << 20;

/// A ConfigMap or a StatefulSet, and where it was found.
struct Manifest {
    kind: Kind,
    name: String,
    namespace: Option<String>,
    source: String,
    body: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    ConfigMap,
    StatefulSet,
    Deployment,
}

pub fn read(flags: &Flags, files: &[PathBuf]) -> anyhow::Result<Simulation> {
    let mut manifests = Vec::new();
    for path in files {
        let source =
            if path == Path::new("-") { "standard input".into() } else { path.display().to_string() };
        for document in documents(path).with_context(|| format!("cannot read {source}"))? {
            collect(document, &source, &mut manifests);
        }
    }
    if let Some(namespace) = &flags.cluster.namespace {
        manifests.retain(|manifest| manifest.is_in(namespace));
    }
    let base = find_base(flags, &manifests)?;
    let mut policy = flags.policy();
    let namespace = &mut policy.addressing.namespace;
    *namespace = base.namespace.clone().unwrap_or(namespace.clone());
    let neighbours: Vec<_> = manifests.iter().filter(|manifest| manifest.is_in(namespace)).collect();

    let generated = (neighbours.iter())
        .find(|m| {
            m.kind == Kind::ConfigMap && Some(&m.name) == flags.cluster.configmap_generated_name.as_ref()
        })
        .map(|generated| {
            generated.parse().map(|object| flags.configmap(&generated.name).read_generated(object))
        })
        .transpose()?;
    let base_map = flags.configmap(&base.name).read_base(base.parse::<ConfigMap>()?);
    let mut simulation = Simulation::new(
        policy,
        &format!("{} in {}", base.name, base.source),
        Some(&base_map),
        generated.as_ref(),
    )?;
    let options =
        ReadOptions { namespace: simulation.policy.addressing.namespace.clone(), ..flags.read_options() };
    for manifest in neighbours.iter().filter(|manifest| manifest.kind != Kind::ConfigMap) {
        let template = serde_json::json!({"metadata": {"name": manifest.name}, "spec": manifest.body["spec"]["template"]["spec"]});
        simulation.pods.extend(
            PodObject::deserialize(template)
                .ok()
                .and_then(|pod| Some((manifest.name.clone(), pod.reduce(&options)?))),
        );
    }
    for manifest in neighbours.iter().filter(|manifest| manifest.kind == Kind::StatefulSet) {
        let labels = Option::<BTreeMap<String, String>>::deserialize(&manifest.body["metadata"]["labels"])
            .with_context(|| {
                format!(
                    "the labels of StatefulSet {} in {} must all be strings",
                    manifest.name, manifest.source
                )
            })?;
        if flags.selector().matches(&labels.unwrap_or_default()) {
            ensure!(
                !simulation.sets.contains_key(&manifest.name),
                "StatefulSet {} is given twice; keep one",
                manifest.name
            );
            simulation.add_ready(manifest.parse::<SetObject>()?.reduce(&options));
        }
    }
    Ok(simulation)
}

fn documents(path: &Path) -> anyhow::Result<Vec<Value>> {
    let input: Box<dyn Read> =
        if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let text = std::io::read_to_string(input.take(MAX_INPUT_BYTES + 1))?;
    ensure!(
        text.len() as u64 <= MAX_INPUT_BYTES,
        "it is larger than 32 MiB; pass only the base and the StatefulSets"
    );
    // JSON is YAML too, except where objects follow each other, as `jq` prints them.
    let as_json = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>();
    // The size limit bounds the work, and a rendered cluster easily passes the parser's own counts.
    let budget =
        serde_saphyr::budget! { max_documents: usize::MAX, max_nodes: 4_000_000, max_events: 8_000_000 };
    let options = serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false };
    Ok(as_json.or_else(|_| serde_saphyr::from_str_multiple_with_options(&text, options))?)
}

fn collect(mut body: Value, source: &str, manifests: &mut Vec<Manifest>) {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let kind = match body["kind"].as_str() {
        Some("ConfigMap") => Kind::ConfigMap,
        Some("StatefulSet") => Kind::StatefulSet,
        Some("Deployment") => Kind::Deployment,
        _ => {
            if let Some(Value::Array(items)) =
                body.get_mut("items").map(Value::take).or(body.is_array().then_some(body))
            {
                items.into_iter().for_each(|item| collect(item, source, manifests));
            }
            return;
        }
    };
    let (name, namespace) =
        (text(&body["metadata"]["name"]).unwrap_or_default(), text(&body["metadata"]["namespace"]));
    manifests.push(Manifest { kind, name, namespace, source: source.into(), body });
}

/// The ConfigMap that `--configmap-name` names, or else the only one that has the file.
fn find_base<'a>(flags: &Flags, manifests: &'a [Manifest]) -> anyhow::Result<&'a Manifest> {
    let (key, generated) = (&flags.cluster.file_name, flags.cluster.configmap_generated_name.as_ref());
    let is_base = |manifest: &&Manifest| match &flags.cluster.configmap_name {
        Some(name) => manifest.name == *name,
        None => Some(&manifest.name) != generated && manifest.body["data"].get(key).is_some(),
    };
    let found: Vec<_> =
        manifests.iter().filter(|manifest| manifest.kind == Kind::ConfigMap).filter(is_base).collect();
    match (found.as_slice(), &flags.cluster.configmap_name) {
        ([base], _) => Ok(base),
        ([], Some(name)) => bail!(
            "the manifests have no ConfigMap {name}; add it, or correct --configmap-name or --namespace"
        ),
        ([], None) => bail!(
            "the manifests have no ConfigMap with the key {key}; add the base, or correct --file-name or \
             --namespace"
        ),
        (several, _) => bail!(
            "several ConfigMaps could be the base: {}; choose with --configmap-name and --namespace",
            some_of(several.iter().map(|manifest| format!("{} in {}", manifest.name, manifest.source)))
        ),
    }
}

impl Manifest {
    fn is_in(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }

    fn parse<T: for<'de> Deserialize<'de>>(&self) -> anyhow::Result<T> {
        T::deserialize(&self.body)
            .with_context(|| format!("{:?} {} in {} is not valid", self.kind, self.name, self.source))
    }
}
