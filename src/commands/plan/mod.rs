//! `plan`: what would change, and what would it cost?

mod describe;
mod manifests;
mod scene;

use anyhow::bail;

use super::terminal;
use crate::{
    cli::{Flags, Output, PlanArgs},
    time::Time,
    words::printable,
};
use scene::Scene;

pub async fn run(flags: &Flags, args: &PlanArgs) -> anyhow::Result<()> {
    let mut scene =
        if args.files.is_empty() { Scene::live(flags).await? } else { manifests::read(flags, &args.files)? };
    if !args.scale.is_empty() && !args.files.is_empty() && scene.published.rings.0.is_empty() {
        // With no generated ConfigMap to compare with, compare with the manifests as they stand.
        scene.published = scene.decide(Time::now()).publication;
    }
    for scale in &args.scale {
        scene.scale(scale)?;
    }
    let decision = scene.decide(Time::now());

    terminal::print(&match args.output {
        Output::Json => decision.publication.rings.to_json(),
        Output::Table => describe::plan(&scene, &decision)?,
    })?;
    let (refusals, warnings): (Vec<_>, Vec<_>) =
        decision.warnings.iter().partition(|warning| warning.blocks());
    for warning in warnings {
        terminal::note(&format!("warning: {}", printable(&warning.to_string())));
    }
    if !refusals.is_empty() {
        let refusals: Vec<_> = refusals.iter().map(ToString::to_string).collect();
        bail!("not all of this can be published:\n  {}", refusals.join("\n  "));
    }
    Ok(())
}
