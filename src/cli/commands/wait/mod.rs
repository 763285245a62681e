//! `wait`: a gate for deploy pipelines.

mod outstanding;
mod verdicts;

use std::time::Duration;

use anyhow::bail;
use verdicts::Verdicts;

use super::{
    discovery::{FlagSource, Site},
    routers, terminal,
};
use crate::{
    cli::{Invocation, arguments::WaitArgs},
    k8s::{Target, Tasks, Watches},
    status::{LoadedFile, ReaderPod},
    time::Time,
    words::{printable, span},
};

/// Neither time passing nor a router's reload shows in a watch.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

struct WaitViews<'a> {
    target: Target,
    has_daemons_flags: bool,
    cluster: Watches,
    base_name: Option<&'a str>,
}

pub async fn run(site: &Site, invocation: &Invocation, args: &WaitArgs) -> anyhow::Result<()> {
    let deadline = Time::now() + args.timeout;
    let (Site { api, flags, .. }, target) = (site, site.flags.target()?);
    let mut tasks = Tasks::default();
    let base_name =
        flags.cluster.configmap_name.as_deref().or_else(|| site.daemons.first()?.flags.get("configmap-name"));
    let base = base_name.map(|name| flags.configmap(name).follow_base(api, &mut tasks));
    let cluster = Watches::follow(api, &target, base, &mut tasks);
    let mut views =
        WaitViews { target, has_daemons_flags: site.source == FlagSource::Inherited, cluster, base_name };
    let wait = async {
        // Even a time-out of 0 gets one look.
        while !views.cluster.has_answered() {
            views.cluster.changed().await;
        }
        let mut shown = Vec::new();
        let (mut confirm_from, mut verdicts) = (None, Verdicts::new(site, invocation));
        loop {
            // The watches run apart, and may have shown a state that never was. A fresh read decides.
            while confirm_from.is_some_and(|time| !is_read_since(&views.cluster, time)) {
                views.cluster.changed().await;
            }
            verdicts.refresh(confirm_from).await;
            let mut outstanding = outstanding::all(&views, &verdicts, args.hashring.as_deref(), Time::now());
            if outstanding.is_empty() && args.routers {
                outstanding =
                    behind(&routers::ask_all(api, &views.cluster, &views.target.policy.addressing).await);
            }
            if outstanding.is_empty() {
                if confirm_from.replace(Time::now()).is_none() {
                    continue;
                }
                let routers = if args.routers { "; every reader has loaded it" } else { "" };
                return terminal::print(&format!(
                    "done: every rollout is over, and the ring lists exactly its candidates{routers}\n"
                ));
            }
            confirm_from = None;
            for news in outstanding.iter().filter(|&item| !shown.contains(item)) {
                terminal::print(&format!("waiting: {}\n", printable(news)))?;
            }
            shown = outstanding;
            tokio::select! {
                biased;
                () = deadline.reached() => {
                    bail!("still waiting after {}:\n  {}", span(args.timeout), shown.join("\n  "));
                }
                () = views.cluster.changed() => {}
                () = tokio::time::sleep(LOOK_AGAIN_AFTER) => {}
            }
        }
    };
    tasks.supervise(wait).await
}

/// A read that fails is an answer too.
fn is_read_since(cluster: &Watches, time: Time) -> bool {
    cluster.ensure_read_since(time)
        || cluster.sets.view().error.is_some()
        || cluster.generated.view().error.is_some()
}

/// The readers that are not known to have the published file.
fn behind(readers: &[ReaderPod]) -> Vec<String> {
    if readers.is_empty() {
        return vec!["no pod in this namespace is seen to read the generated file; for routers elsewhere, drop --routers".into()];
    }
    let complaint = |ReaderPod { pod, loaded, .. }: &ReaderPod| match loaded {
        LoadedFile::Published => None,
        LoadedFile::Other => Some(format!("{pod} has not loaded the published file")),
        LoadedFile::Unknown(why) => Some(format!("{pod} cannot be asked which file it has: {why}")),
    };
    readers.iter().filter_map(complaint).collect()
}
