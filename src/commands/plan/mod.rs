//! `plan`: what would change, and what would it cost?

mod describe;
mod manifests;
mod simulation;

use anyhow::bail;

use super::terminal;
use crate::{
    cli::{Flags, Output, PlanArgs},
    hashring::Loadable,
    time::Time,
    words::printable,
};
use simulation::Simulation;

pub async fn run(flags: &Flags, args: &PlanArgs) -> anyhow::Result<()> {
    let mut simulation = if args.files.is_empty() {
        Simulation::live(flags).await?
    } else {
        manifests::read(flags, &args.files)?
    };
    if !args.scale.is_empty() && !args.files.is_empty() && simulation.published.rings.0.is_empty() {
        // With no generated ConfigMap to compare with, compare with the manifests as they stand.
        simulation.published = simulation.decide(Time::now()).publication().unwrap_or_default();
    }
    for scale in &args.scale {
        simulation.scale(scale)?;
    }
    let decision = simulation.decide(Time::now());
    let rings = decision.file.as_ref().map_or(&simulation.published.rings, Loadable::rings);
    terminal::print(&match args.output {
        Output::Json => rings.to_json(),
        Output::Table => describe::plan(&simulation.published.rings, rings, &decision)?,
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
