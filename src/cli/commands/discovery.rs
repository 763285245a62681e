//! Finds the namespace and the running controller, so that a command needs no flags.

use std::collections::BTreeSet;

use anyhow::Context;

use super::terminal;
use crate::{
    cli::{Invocation, arguments::Command, daemon_flags::DaemonFlags, flags::Flags, usage_error},
    k8s::{Api, ControllerPod},
    model::ApiError,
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
    /// Those that were typed, completed with those that were found.
    pub flags: Flags,
    pub source: FlagSource,
}

pub struct Daemon {
    pub pod: String,
    pub flags: DaemonFlags,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FlagSource {
    Inherited,
    /// Typed, and no controller is found to take others from.
    Typed,
    /// Some differ from the controller's, so its answer is not the one that was asked for.
    Differing,
}

impl Site {
    pub async fn find(invocation: &Invocation) -> anyhow::Result<Self> {
        let cluster = &invocation.flags.cluster;
        let needs_no_base = matches!(invocation.command, Some(Command::Wait(_)));
        let is_named =
            cluster.configmap_generated_name.is_some() && (cluster.configmap_name.is_some() || needs_no_base);
        let api = match invocation.flags.api().await {
            Err(error) if !is_named => {
                return Err(usage_error(format!(
                    "{error:#}; without a controller to find, pass {NAME_THEM}"
                ))
                .into());
            }
            api => api?,
        };
        let home = namespace(api, invocation, is_named).await;
        let daemons = daemons_in(&home, invocation).await;

        let daemons = match daemons {
            Err(_) if is_named => Vec::new(),
            daemons => {
                daemons.with_context(|| format!("cannot look for the controller, so pass {NAME_THEM}"))?
            }
        };
        let (completed, source) = if daemons.is_empty() && is_named {
            (invocation.in_namespace(home.namespace())?, FlagSource::Typed)
        } else {
            inherit(invocation, the_only_one(&daemons, home.namespace())?, home.namespace())?
        };
        let api = home.in_namespace(super::checked(&completed.flags).namespace());
        Ok(Self { api, home, daemons, flags: completed.flags, source })
    }
}

/// The context's namespace wins over `default` only if what is looked for is there.
async fn namespace(api: Api, invocation: &Invocation, is_named: bool) -> Api {
    let cluster = &invocation.flags.cluster;
    if cluster.namespace.is_some() || api.context_namespace() == api.namespace() {
        return api;
    }
    let nearby = api.in_namespace(api.context_namespace());
    for name in cluster.configmap_generated_name.iter().chain(&cluster.configmap_name) {
        if nearby.has_configmap(name).await.unwrap_or(false) {
            return nearby;
        }
    }
    let has_controller =
        !is_named && daemons_in(&nearby, invocation).await.is_ok_and(|found| !found.is_empty());
    if has_controller { nearby } else { api }
}

/// Those that have the ConfigMaps that are named. One that writes comes before a dry run, and a new one before an old.
pub async fn daemons_in(api: &Api, invocation: &Invocation) -> Result<Vec<Daemon>, ApiError> {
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
        choice.is_none_or(|(flag, name)| daemon.flags.get(flag).is_none_or(|value| value == name))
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

fn inherit(
    invocation: &Invocation,
    daemon: &Daemon,
    home: &str,
) -> Result<(Invocation, FlagSource), clap::Error> {
    let namespace = daemon.flags.namespace().unwrap_or(home);
    let completed = invocation.inheriting(&daemon.flags, namespace)?;
    let elsewhere =
        if namespace == home { String::new() } else { format!(", which watches namespace {namespace}") };
    terminal::note(&format!("Using the flags of the controller {home}/{}{elsewhere}.", daemon.pod));
    let source = if completed.differences(&daemon.flags).is_empty() {
        FlagSource::Inherited
    } else {
        FlagSource::Differing
    };
    Ok((completed, source))
}
