//! Finds the namespace and the running controller, so that a command needs no flags.

use std::collections::BTreeSet;

use anyhow::Context;

use super::terminal;
use crate::{
    cli::{Command, DaemonFlags, Invocation, usage_error},
    cluster::{Api, ApiError, ControllerPod},
    words::{printable, some_of},
};

const NAME_THEM: &str = "--configmap-name and --configmap-generated-name";

/// Where a command looks, and the controller that runs there.
pub struct Site {
    pub api: Api,
    /// The namespace of `daemons`, which may watch another.
    pub home: Api,
    /// The pods of that controller. The first is the one whose flags count.
    pub daemons: Vec<Daemon>,
    pub flags: FlagSource,
}

pub struct Daemon {
    pub pod: String,
    pub flags: DaemonFlags,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FlagSource {
    Inherited,
    /// Typed, and no running controller has others.
    Typed,
    /// Some differ from the controller's, so its answer is not the one that was asked for.
    Differing,
}

/// Completes the flags of `invocation`.
pub async fn locate(invocation: &mut Invocation) -> anyhow::Result<Site> {
    let cluster = &invocation.flags.cluster;
    let generated = cluster.configmap_generated_name.clone();
    let is_named = generated.is_some()
        && (cluster.configmap_name.is_some() || matches!(invocation.command, Some(Command::Wait(_))));
    let api = match invocation.flags.api().await {
        Err(error) if !is_named => {
            return Err(
                usage_error(format!("{error:#}; without a controller to find, pass {NAME_THEM}")).into()
            );
        }
        api => api?,
    };

    let mut home = api.clone();
    let mut daemons = None;
    if cluster.namespace.is_none() && api.context_namespace() != api.namespace() {
        let nearby = api.in_namespace(api.context_namespace());
        let found = daemons_in(&nearby, invocation).await.unwrap_or_default();
        let mut is_there = !is_named && !found.is_empty();
        for name in generated.iter().chain(&cluster.configmap_name) {
            is_there = is_there || nearby.has_configmap(name).await.unwrap_or(false);
        }
        if is_there {
            (home, daemons) = (nearby, Some(found).filter(|found| !found.is_empty()));
        }
    }
    let daemons = match daemons {
        Some(daemons) => Ok(daemons),
        None => daemons_in(&home, invocation).await,
    };

    let (daemons, flags) = if is_named {
        invocation.flags.cluster.namespace = Some(home.namespace().into());
        let mut daemons = daemons.unwrap_or_default();
        daemons.retain(|daemon| daemon.flags.namespace().is_none_or(|watched| watched == home.namespace()));
        let source =
            daemons.first().map_or(FlagSource::Typed, |daemon| point_out_differences(invocation, daemon));
        (daemons, source)
    } else {
        let daemons =
            daemons.with_context(|| format!("cannot look for the controller, so pass {NAME_THEM}"))?;
        let source = inherit(invocation, the_only_one(&daemons, home.namespace())?, home.namespace())?;
        (daemons, source)
    };
    Ok(Site { api: api.in_namespace(invocation.flags.namespace()), home, daemons, flags })
}

/// Those that have the ConfigMaps that are named. One that writes comes before a dry run, and a new one before an old.
async fn daemons_in(api: &Api, invocation: &Invocation) -> Result<Vec<Daemon>, ApiError> {
    let mut pods = ControllerPod::all(api).await?;
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.created));
    let daemon = |pod: ControllerPod| Some(Daemon { flags: DaemonFlags::read(&pod.words)?, pod: pod.name });
    let mut daemons: Vec<_> = pods.into_iter().filter_map(daemon).collect();
    let cluster = &invocation.flags.cluster;
    let choice = match (&cluster.configmap_generated_name, &cluster.configmap_name) {
        (Some(generated), _) => Some(("configmap-generated-name", generated)),
        (None, base) => base.as_ref().map(|base| ("configmap-name", base)),
    };
    daemons.retain(|daemon| {
        choice.is_none_or(|(flag, name)| daemon.flags.get(flag).is_none_or(|own| own == name))
    });
    daemons.sort_by_key(|daemon| daemon.flags.is_dry_run());
    Ok(daemons)
}

fn the_only_one<'a>(daemons: &'a [Daemon], namespace: &str) -> Result<&'a Daemon, clap::Error> {
    let choices: BTreeSet<_> = daemons.iter().filter_map(|daemon| daemon.flags.generated()).collect();
    match daemons.first() {
        Some(daemon) if choices.len() == 1 => Ok(daemon),
        Some(_) => Err(usage_error(printable(&format!(
            "several controllers run in namespace {namespace}; choose one with {}",
            some_of(choices.iter().map(|name| format!("--configmap-generated-name={name}")))
        )))),
        None => Err(usage_error(format!(
            "found no controller in namespace {namespace}; pass -n with its namespace, or {NAME_THEM}"
        ))),
    }
}

fn inherit(invocation: &mut Invocation, daemon: &Daemon, home: &str) -> Result<FlagSource, clap::Error> {
    let namespace = daemon.flags.namespace().unwrap_or(home);
    *invocation = invocation.inheriting(&daemon.flags, namespace)?;
    let elsewhere =
        if namespace == home { String::new() } else { format!(", which watches namespace {namespace}") };
    terminal::note(&format!("Using the flags of the controller {home}/{}{elsewhere}.", daemon.pod));
    Ok(if invocation.differences(&daemon.flags).is_empty() {
        FlagSource::Inherited
    } else {
        FlagSource::Differing
    })
}

fn point_out_differences(invocation: &Invocation, daemon: &Daemon) -> FlagSource {
    let differences = invocation.differences(&daemon.flags);
    if differences.is_empty() {
        return FlagSource::Typed;
    }
    terminal::note(&printable(&format!(
        "note: the controller {} runs with other flags: {}; to use its own, do not name the ConfigMaps",
        daemon.pod,
        differences.join(", ")
    )));
    FlagSource::Differing
}
