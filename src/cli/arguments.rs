//! The operator commands and their own flags.

use std::{path::PathBuf, time::Duration};

use clap::{Arg, Args, Subcommand, ValueEnum};

use super::values::{
    ScaleArgument, {self},
};

pub const DAEMON_EXAMPLES: &str = "\
Example:
  thanos-receive-controller --namespace=thanos --configmap-name=base \\
      --configmap-generated-name=generated --allow-only-ready-replicas \\
      --replication-factor=3";

#[derive(Debug, Subcommand, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Command {
    /// Keep a local file equal to the generated ConfigMap, as a sidecar of the routers
    #[command(after_help = "\
Examples:
  thanos-receive-controller sync --namespace=thanos \\
      --configmap-generated-name=generated \\
      --output=/var/lib/hashrings/hashrings.json
  thanos-receive-controller sync --once \\
      --configmap-generated-name=generated --output=hashrings.json")]
    Sync(SyncArgs),

    /// Show each ring, and why a pod is not simply a healthy member
    #[command(after_help = "\
Examples:
  thanos-receive-controller status -n thanos
  thanos-receive-controller status -n thanos --output=json
  thanos-receive-controller status --url=http://localhost:8080")]
    Status(StatusArgs),

    /// Wait until every rollout is over and the ring lists exactly its candidates
    #[command(after_help = "\
Examples:
  thanos-receive-controller wait -n thanos
  thanos-receive-controller wait -n thanos --routers --timeout=10m")]
    Wait(WaitArgs),

    /// Show what would change, and what share of the series would move
    #[command(after_help = "\
Examples:
  thanos-receive-controller plan -n thanos --scale=receive=18
  thanos-receive-controller plan -n thanos --live -f new-base.yaml
  kustomize build . | thanos-receive-controller plan --strict -f -")]
    Plan(PlanArgs),

    /// Print completions for a shell
    #[command(after_help = "\
Example:
  source <(thanos-receive-controller completions bash)")]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Args)]
pub struct SyncArgs {
    /// The file to keep current
    #[arg(long, value_name = "PATH")]
    pub output: PathBuf,
    /// Exit once the file is there, as an init container
    #[arg(long)]
    pub once: bool,
    /// How long --once waits for a file before it exits 1
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = values::duration)]
    pub timeout: Duration,
}

#[derive(Debug, Args)]
pub struct StatusArgs {
    /// Ask this running daemon, with its live timers, instead of reading the cluster
    #[arg(long, value_parser = values::daemon_url)]
    pub url: Option<hyper::Uri>,
    /// Check this user's permissions instead of your own: system:serviceaccount:NAMESPACE:NAME
    #[arg(long = "as", value_name = "USER", conflicts_with = "url")]
    pub user: Option<String>,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    pub output: Output,
}

#[derive(Debug, Args)]
pub struct WaitArgs {
    /// How long to wait before it exits 1
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = values::duration)]
    pub timeout: Duration,
    /// Wait for this ring only
    #[arg(long, value_name = "NAME")]
    pub hashring: Option<String>,
    /// Also wait until every router has loaded the published file
    #[arg(long)]
    pub routers: bool,
    /// Succeed although routers have begun to answer writes with a 5xx, as when you drop a tenant
    #[arg(long)]
    pub allow_failed_writes: bool,
}

#[derive(Debug, Args)]
pub struct PlanArgs {
    /// Pretend that this StatefulSet has N replicas, the new ones Ready; may be repeated
    #[arg(long, value_name = "STATEFULSET=N", value_parser = values::scale)]
    pub scale: Vec<ScaleArgument>,
    /// Read these YAML or JSON manifests instead of a cluster; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    pub files: Vec<PathBuf>,
    /// Try those manifests against the cluster, as if they had been applied
    #[arg(long, requires = "files")]
    pub live: bool,
    /// Compare with this hashrings file instead of the published one, such as the one that your routers read today
    #[arg(long, value_name = "FILE")]
    pub against: Option<PathBuf>,
    /// Exit 1 on any warning
    #[arg(long)]
    pub strict: bool,
    /// With json, print the file itself
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    pub output: Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Table,
    Json,
}

impl Command {
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

/// Whether a shared flag means anything to `command`. The others are accepted, but not shown in its help.
pub fn uses(command: Option<&str>, flag: &Arg) -> bool {
    let (group, name) = (flag.get_help_heading().unwrap_or_default(), flag.get_long().unwrap_or_default());
    match command {
        Some("sync") => {
            group == "Logging"
                || [
                    "kubeconfig",
                    "context",
                    "namespace",
                    "configmap-generated-name",
                    "file-name",
                    "internal-addr",
                ]
                .contains(&name)
        }
        Some("completions") => false,
        Some("wait") => {
            ["Cluster", "Endpoints"].contains(&group)
                || ["manage-disruptions", "reconnect-delay"].contains(&name)
        }
        Some(command) => {
            ["Cluster", "Membership", "Endpoints", "Disruptions"].contains(&group)
                || (command == "status" && ["annotate-pods-on-change", "leader-elect"].contains(&name))
        }
        None => true,
    }
}
