//! `wait`: a gate for deploy pipelines.

mod guard;
mod leader_status;
mod outstanding;
mod progress;

use std::time::Duration;

use anyhow::bail;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use leader_status::LeaderStatus;
use outstanding::{Awaited, Outstanding};
use progress::{HELD_AT_MOST, Progress};

use super::{
    discovery::{FlagSource, Site},
    routers, terminal,
};
use crate::{
    cli::{Invocation, arguments::WaitArgs},
    core::{Caches, Core, Target},
    k8s::{Tasks, Watches},
    model::Zones,
    status::{LoadedFile, RouterPod},
    time::Time,
    words::{printable, span},
};

/// Neither time passing nor a router's reload shows in a watch.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// A pipeline runs `wait` soon after its change. Failures that began earlier than this before are not of that change.
const AGE_OF_THE_CHANGE: Duration = Duration::from_mins(5);

pub async fn run(site: &Site, invocation: &Invocation, args: &WaitArgs) -> anyhow::Result<()> {
    let deadline = Time::now() + args.timeout;
    let server_errors_count_from = (!args.allow_failed_writes).then(|| Time::now() - AGE_OF_THE_CHANGE);
    let Site { api, flags, .. } = site;
    // The leader speaks for the guard, and a pipeline's Role need not show budgets.
    let target = Target { budget_owner: None, ..flags.target()? };
    let mut tasks = Tasks::default();
    let mut watches = Watches::start(api, &target, &mut tasks);
    // Even a time-out of 0 gets one look.
    watches.answered(&mut tasks).await?;
    let wait = async {
        let mut progress = Progress::default();
        // It shows only on a terminal.
        let bar = ProgressBar::new(0)
            .with_style(ProgressStyle::with_template(
                "{spinner} {elapsed_precise} {bar:40} {pos} of {len} pods",
            )?)
            .with_finish(ProgressFinish::AndClear);
        let mut confirm_from = None;
        let mut leader = LeaderStatus::new(site, invocation);
        loop {
            // The watches run apart, and may have shown a state that never was. A fresh read decides.
            if let Some(time) = confirm_from {
                read_since(&mut watches, time).await;
            }
            leader.refresh(confirm_from).await;
            let awaited = Awaited {
                ring: args.hashring.as_deref(),
                target: &target,
                leader: leader.status(),
                server_errors_count_from,
                trusts_leader: flags.disruptions.manage_disruptions
                    && invocation.flags.disruptions.reconnect_delay.is_none(),
                knows_zones: site.source == FlagSource::Inherited || target.policy.zones != Zones::Off,
            };
            let mut outstanding = watches.with_caches(|caches| look(caches, &awaited));
            outstanding.extend(leader.complaint().map(Outstanding::Other));
            if outstanding.is_empty() && args.routers {
                let routers = routers::ask_all(api, &watches, &target.policy.addressing).await;
                outstanding.extend(behind(&routers).into_iter().map(Outstanding::Other));
            }
            if outstanding.is_empty() {
                if confirm_from.replace(Time::now()).is_none() {
                    continue;
                }
                bar.finish_and_clear();
                let routers = if args.routers { "; every router has loaded it" } else { "" };
                return terminal::print(&format!(
                    "done: every rollout is over, and the ring lists exactly its candidates{routers}\n"
                ));
            }
            confirm_from = None;
            let now = Time::now();
            if let Some(line) = progress.observe(&outstanding, now) {
                bar.suspend(|| terminal::print(&format!("waiting: {}\n", printable(&line))))?;
            }
            show_pods_left(&bar, progress.pods_left() as u64);
            if progress.is_hopeless(now) {
                outstanding.retain(Outstanding::needs_operator);
                bail!("this has needed a person for {}:{}", span(HELD_AT_MOST), as_lines(&outstanding));
            }
            tokio::select! {
                biased;
                () = deadline.reached() => {
                    bail!("still waiting after {}:{}", span(args.timeout), as_lines(&outstanding));
                }
                () = watches.changed() => {}
                () = tokio::time::sleep(LOOK_AGAIN_AFTER) => {}
            }
        }
    };
    tasks.supervise(wait).await
}

fn show_pods_left(bar: &ProgressBar, pods_left: u64) {
    let all = bar.length().unwrap_or(0).max(pods_left);
    if all > 0 {
        bar.set_length(all);
        bar.set_position(all - pods_left);
        bar.tick();
    }
}

fn as_lines(outstanding: &[Outstanding]) -> String {
    outstanding.iter().map(|item| format!("\n  {}", printable(&item.to_string()))).collect()
}

fn look(caches: &Caches, awaited: &Awaited) -> Vec<Outstanding> {
    // A pipeline's Role need not show the base.
    let base_error = caches.base.and_then(|base| base.error.as_ref()).filter(|error| !error.is_forbidden());
    let errors =
        [caches.sets.error.as_ref(), caches.pods.error.as_ref(), caches.generated.error.as_ref(), base_error];
    if errors.iter().any(Option::is_some) {
        return errors.into_iter().flatten().map(|error| Outstanding::Other(error.to_string())).collect();
    }
    Core::look_once(awaited.target, caches, Time::now()).outstanding(awaited)
}

/// A read that fails is an answer too.
async fn read_since(watches: &mut Watches, time: Time) {
    loop {
        let unread = watches.with_caches(|caches| caches.unread_since(time));
        let has_failed =
            watches.with_caches(|caches| caches.sets.error.is_some() || caches.generated.error.is_some());
        if unread.is_empty() || has_failed {
            return;
        }
        unread.into_iter().for_each(|kind| watches.reread(kind));
        watches.changed().await;
    }
}

/// The routers that are not known to have the published file.
fn behind(routers: &[RouterPod]) -> Vec<String> {
    if routers.is_empty() {
        return vec!["no pod in this namespace is seen to read the generated file; for routers elsewhere, drop --routers".into()];
    }
    let complaint = |RouterPod { pod, loaded, .. }: &RouterPod| match loaded {
        LoadedFile::Published => None,
        LoadedFile::Other => Some(format!("{pod} has not loaded the published file")),
        LoadedFile::Unknown(why) => Some(format!("{pod} cannot be asked which file it has: {why}")),
    };
    routers.iter().filter_map(complaint).collect()
}
