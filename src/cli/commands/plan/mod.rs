//! `plan`: what would change, and what would it cost?

mod describe;
mod documents;
mod manifests;
mod retiring;
mod simulation;

use anyhow::{bail, ensure};
use manifests::Manifests;
use simulation::Simulation;

use super::{discovery::Site, terminal};
use crate::{
    cli::{
        arguments::{Output, PlanArgs},
        flags::Flags,
    },
    thanos::Loadable,
    time::Time,
    words::printable,
};

pub async fn live(Site { api, flags, .. }: &Site, args: &PlanArgs) -> anyhow::Result<()> {
    let mut simulation = Simulation::live(api, flags).await?;
    let mut manifests = Manifests::read(flags, &args.files)?;
    if args.live {
        manifests.apply_to(&mut simulation)?;
    }
    conclude(simulation, manifests.warnings, args)
}

pub fn offline(flags: &Flags, args: &PlanArgs) -> anyhow::Result<()> {
    let mut manifests = Manifests::read(flags, &args.files)?;
    let mut simulation = manifests.simulate().inspect_err(|_| warn(&manifests.warnings))?;
    if !args.scale.is_empty() && simulation.published.rings.0.is_empty() {
        // With no generated ConfigMap to compare with, compare with the manifests as they stand.
        simulation.published = simulation.decide(Time::now())?.0.publication().unwrap_or_default();
    }
    conclude(simulation, manifests.warnings, args)
}

fn conclude(mut simulation: Simulation, mut warnings: Vec<String>, args: &PlanArgs) -> anyhow::Result<()> {
    for scale in &args.scale {
        simulation.scale(scale)?;
    }
    let (decision, retirements) = simulation.decide(Time::now())?;
    let published = &simulation.published.rings;
    let rings = decision.file.as_ref().map_or(published, Loadable::rings);
    let (refusals, others): (Vec<_>, Vec<_>) = decision.warnings.iter().partition(|warning| warning.blocks());
    let steps = retirements.lines.iter().filter(|_| refusals.is_empty()).map(|line| printable(line) + "\n");
    terminal::print(&match args.output {
        Output::Json => rings.to_json(),
        Output::Table => {
            describe::plan(published, rings, &decision)?
                + &describe::tenant_moves(published, simulation.base()?, rings)
                + &steps.collect::<String>()
        }
    })?;
    warnings.extend(others.into_iter().chain(&retirements.warnings).map(ToString::to_string));
    warnings.extend(describe::crowded_zones(published, rings, &decision.readers));
    warn(&warnings);
    if !refusals.is_empty() {
        let refusals: Vec<_> = refusals.iter().map(ToString::to_string).collect();
        bail!("not all of this can be published:\n  {}", refusals.join("\n  "));
    }
    ensure!(!args.strict || warnings.is_empty(), "--strict allows no warning");
    Ok(())
}

fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| terminal::note(&format!("warning: {warning}")));
}
