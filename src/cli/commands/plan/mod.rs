//! `plan`: what would change, and what would it cost?

mod cluster;
mod describe;
mod documents;
mod manifests;
mod retiring;

use anyhow::{Context, bail, ensure};
use cluster::{Plan, PlannedCluster};
use manifests::Manifests;

use super::{discovery::Site, leader, terminal};
use crate::{
    cli::{
        arguments::{Output, PlanArgs},
        flags::Flags,
    },
    model::Warning,
    status::LoadReport,
    time::Time,
    words::printable,
};

pub async fn live(site: &Site, args: &PlanArgs) -> anyhow::Result<()> {
    let Site { api, flags, .. } = site;
    let mut planned = PlannedCluster::live(api, flags).await?;
    let mut manifests = Manifests::read(flags, &args.files)?;
    if args.live {
        manifests.apply_to(&mut planned)?;
    }
    let mut load = Vec::new();
    if flags.disruptions.manage_disruptions && !site.daemons.is_empty() {
        load = leader::ask(&site.home, &site.daemons).await.map(|status| status.load).unwrap_or_default();
    }
    conclude(planned, manifests.warnings, &load, args)
}

pub fn offline(flags: &Flags, args: &PlanArgs) -> anyhow::Result<()> {
    let mut manifests = Manifests::read(flags, &args.files)?;
    let mut planned = manifests.cluster().inspect_err(|_| warn(&manifests.warnings))?;
    if !args.scale.is_empty() && planned.published().rings.0.is_empty() {
        // With no generated ConfigMap to compare with, compare with the manifests as they stand.
        let as_they_stand = planned.plan(Time::now())?;
        planned.carry_out(as_they_stand);
    }
    conclude(planned, manifests.warnings, &[], args)
}

fn conclude(
    mut planned: PlannedCluster,
    mut warnings: Vec<Warning>,
    load: &[LoadReport],
    args: &PlanArgs,
) -> anyhow::Result<()> {
    if let Some(path) = &args.against {
        planned.take_as_published(path).with_context(|| format!("cannot compare with {}", path.display()))?;
    }
    for scale in &args.scale {
        planned.scale(scale)?;
    }
    let Plan { status, publish, retirements } = planned.plan(Time::now())?;
    let published = &planned.published().rings;
    let (rings, changes) = match &publish {
        Some((update, _)) => (update.file.rings(), update.changes.as_slice()),
        None => (published, &[][..]),
    };
    let (refusals, others): (Vec<_>, Vec<_>) =
        status.rule_warnings.iter().partition(|warning| warning.blocks());
    let steps = if refusals.is_empty() { retirements.lines.as_slice() } else { &[] };
    let steps = steps.iter().map(|line| printable(line) + "\n");
    terminal::print(&match args.output {
        Output::Json => rings.to_json(),
        Output::Table => {
            describe::plan(published, rings, changes, &status, load)?
                + &describe::tenant_moves(published, planned.base()?, rings)
                + &steps.collect::<String>()
        }
    })?;
    warnings.extend(others.into_iter().chain(&retirements.warnings).cloned());
    let copies = status.rings.first().and_then(|ring| ring.replication_factor);
    warnings.extend(describe::crowded_zones(published, rings, copies));
    warnings.extend(describe::tenants_over_limit(published, rings, copies, load));
    warn(&warnings);
    if !refusals.is_empty() {
        let refusals: Vec<_> = refusals.into_iter().map(Warning::in_full).collect();
        bail!("not all of this can be published:\n  {}", refusals.join("\n  "));
    }
    ensure!(!args.strict || warnings.is_empty(), "--strict allows no warning");
    Ok(())
}

fn warn(warnings: &[Warning]) {
    warnings.iter().for_each(|warning| terminal::note(&format!("warning: {}", warning.in_full())));
}
