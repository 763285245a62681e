//! `status`: why is this pod not in the ring?

mod describe;
mod load;
mod router_table;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail, ensure};
use hyper::Uri;

use super::{
    discovery::{FlagSource, Site},
    leader, routers, terminal,
};
use crate::{
    cli::arguments::{Output, StatusArgs},
    core::{Core, Target},
    k8s::{Api, PodPage, Tasks, Watches},
    model::{ApiError, Permission, Resource, Verb},
    status::{Role, Status},
    time::Time,
    words::printable_json,
};

pub async fn of_daemon(url: &Uri, args: &StatusArgs) -> anyhow::Result<()> {
    let status = PodPage::At(url.clone()).json().await.with_context(|| {
        format!("cannot get the daemon's status from {url}; check --url and any port-forward")
    })?;
    show(&status, args)
}

pub async fn of_cluster(site: &Site, args: &StatusArgs) -> anyhow::Result<()> {
    let Site { api, flags, .. } = site;
    let target = Target { base: Some(flags.base()?), ..flags.target()? };
    let mut tasks = Tasks::default();
    let mut watches = Watches::start(api, &target, &mut tasks);
    watches.answered(&mut tasks).await?;
    if let Some(error) =
        watches.with_caches(|caches| caches.sets.error.clone()).filter(|error| error.denied.is_empty())
    {
        bail!("{error}");
    }
    let (of_leader, router_pods) =
        tokio::join!(ask_leader(site), routers::ask_all(api, &watches, &target.policy.addressing));
    let mut status = of_leader
        .unwrap_or_else(|| watches.with_caches(|caches| Core::look_once(&target, caches, Time::now())));
    status.router_pods = router_pods;
    let name = &target.generated.name;
    if watches.with_caches(|caches| caches.generated.objects.as_ref().is_some_and(BTreeMap::is_empty)) {
        let missing = format!(
            "the generated ConfigMap {name} does not exist in namespace {}; check that name, and that the controller runs",
            api.namespace()
        );
        status.warnings.insert(0, missing);
    }

    // Whoever lets the flags be found is not the one who must have the daemon's permissions.
    if args.user.is_some() || (status.role == Role::Observer && site.source != FlagSource::Inherited) {
        let subject = args.user.as_ref().map_or_else(|| Ok(api.clone()), |user| api.impersonating(user))?;
        let mut needed = flags.permissions();
        needed.extend((!status.scaling.is_empty()).then_some(Resource::Scale.to(Verb::Patch)));
        status.missing_permissions =
            missing_permissions(&subject, needed, name).await.context("cannot check permissions")?;
    }
    show(&status, args)
}

fn show(status: &Status, args: &StatusArgs) -> anyhow::Result<()> {
    terminal::print(&match args.output {
        Output::Json => printable_json(serde_json::to_string_pretty(status)?) + "\n",
        Output::Table => describe::status(status, Time::now())?,
    })?;
    ensure!(status.is_ready(), "this may not be how the rings stand; see the problems listed");
    Ok(())
}

async fn ask_leader(site: &Site) -> Option<Status> {
    if site.daemons.is_empty() || site.source == FlagSource::Differing {
        return None;
    }
    let note = |why: &String| terminal::note(&format!("note: cannot ask the controller itself: {why}"));
    leader::ask(&site.home, &site.daemons).await.inspect_err(note).ok()
}

async fn missing_permissions(
    api: &Api,
    needed: BTreeSet<Permission>,
    generated: &str,
) -> Result<BTreeSet<Permission>, ApiError> {
    let may = async |permission: Permission| {
        // A Role may confine these to one name, which a create does not have yet.
        let is_named = matches!(permission.resource, Resource::ConfigMaps | Resource::Leases)
            && permission.verb != Verb::Create;
        api.may(permission, is_named.then_some(generated)).await
    };
    let mut missing = BTreeSet::new();
    for permission in needed {
        let has_substitute =
            permission == Resource::Pods.to(Verb::Patch) && may(Resource::Pods.to(Verb::Update)).await?;
        if !has_substitute && !may(permission).await? {
            missing.insert(permission);
        }
    }
    Ok(missing)
}
