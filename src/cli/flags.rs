//! The shared flags, grouped as `--help` shows them. Names and defaults are a public promise.

use std::{
    num::{NonZeroU16, NonZeroUsize},
    time::Duration,
};

use clap::Args;
use tracing::Level;

use super::{
    logging::Format,
    values::{self, ListenAddress, Optional},
};
use crate::{
    core::Selector,
    model::{MaxUnavailable, RemovalDelay},
    thanos::{Algorithm, EndpointFormat},
};

pub const DEFAULT_LABEL_KEY: &str = "controller.receive.thanos.io";

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten, next_help_heading = "Cluster")]
    pub cluster: ClusterFlags,
    #[command(flatten, next_help_heading = "Membership")]
    pub membership: MembershipFlags,
    #[command(flatten, next_help_heading = "Endpoints")]
    pub endpoints: EndpointFlags,
    #[command(flatten, next_help_heading = "Disruptions")]
    pub disruptions: DisruptionFlags,
    #[command(flatten, next_help_heading = "Daemon")]
    pub daemon: ProcessFlags,
    #[command(flatten, next_help_heading = "Leader election")]
    pub election: ElectionFlags,
    #[command(flatten, next_help_heading = "Logging")]
    pub logging: LoggingFlags,
}

#[derive(Debug, Args)]
pub struct ClusterFlags {
    /// The kubeconfig to use [default: KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "PATH")]
    pub kubeconfig: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace of the StatefulSets and both ConfigMaps [default: default]
    #[arg(short, long, value_name = "NAME", value_parser = values::object_name)]
    pub namespace: Option<String>,
    /// The base ConfigMap, which you edit
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    pub configmap_name: Option<String>,
    /// The generated ConfigMap, which Thanos reads
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    pub configmap_generated_name: Option<String>,
    /// The file's key in both ConfigMaps
    #[arg(long, value_name = "KEY", default_value = "hashrings.json", value_parser = values::configmap_key)]
    pub file_name: String,
    /// Selects the StatefulSets, and the pods to annotate
    #[arg(
        long,
        value_name = "KEY=VALUE",
        default_value = "controller.receive.thanos.io=thanos-receive-controller"
    )]
    pub label: Selector,
    /// Deprecated; wins over --label
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::optional_selector)]
    pub statefulset_label: Option<Optional<Selector>>,
}

#[derive(Debug, Args)]
pub struct MembershipFlags {
    /// List only available pods, and keep those being replaced while quorum holds
    #[arg(long)]
    pub allow_only_ready_replicas: bool,
    /// List only available pods, and remove terminating ones at once; wins over the flag above
    #[arg(long)]
    pub allow_dynamic_scaling: bool,
    /// How long a pod must be up before it joins
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = values::duration)]
    pub scale_timeout: Duration,
    /// How long joins wait for the ring's other new pods
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = values::duration)]
    pub scale_up_wait: Duration,
    /// How much downtime makes a member leave, or never [default: 30s; 5s with dynamic scaling; 10m for
    /// pods that flush at every ring change]
    #[arg(long, value_name = "DURATION", value_parser = values::removal_delay)]
    pub removal_delay: Option<RemovalDelay>,
    /// How long replaced and orphaned pods stay, and how long --max-unavailable holds against lost quorum
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = values::duration)]
    pub disruption_grace: Duration,
    /// How many pods of a ring, or of each zone, may be out for being unavailable, or be rolled at once
    #[arg(long, value_name = "COUNT|PERCENT", default_value = "34%", value_parser = values::max_unavailable)]
    pub max_unavailable: MaxUnavailable,
    /// The replication factor of routers outside this namespace [default: from the routers that are found]
    #[arg(long, value_name = "N")]
    pub replication_factor: Option<NonZeroUsize>,
    /// The global algorithm of routers outside this namespace [default: from the routers that are found]
    #[arg(long, value_name = "ALGORITHM", ignore_case = true)]
    pub hashrings_algorithm: Option<Algorithm>,
}

#[derive(Debug, Args)]
pub struct EndpointFlags {
    /// The cluster's DNS domain; may be empty
    #[arg(long, value_name = "DOMAIN", default_value = "cluster.local", value_parser = values::cluster_domain)]
    pub cluster_domain: String,
    /// The receivers' gRPC port
    #[arg(long, default_value = "10901")]
    pub port: NonZeroU16,
    /// Adds capnproto_address with this port to every pod's endpoint
    #[arg(long, value_name = "PORT")]
    pub capnproto_port: Option<NonZeroU16>,
    /// Thanos before 0.32 reads only strings [default: string if the published file has only strings, else object]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    pub endpoint_format: Option<EndpointFormat>,
    /// Give every endpoint a zone: from one of the two keys below, else the StatefulSet's name
    #[arg(long)]
    pub use_az_aware_hashring: bool,
    /// The pod annotation that holds its zone
    #[arg(long, value_name = "KEY")]
    pub pod_az_annotation_key: Option<String>,
    /// The pod label that holds its zone, such as topology.kubernetes.io/zone
    #[arg(long, value_name = "KEY")]
    pub pod_az_label_key: Option<String>,
    /// Give every endpoint the zone of its pod's node, unless one of those keys has one
    #[arg(long)]
    pub zones_from_nodes: bool,
    /// Accepted for the Go controller's sake, and unused
    #[arg(long, default_value = "http")]
    pub scheme: String,
}

#[derive(Debug, Args)]
pub struct DisruptionFlags {
    /// Keep a PodDisruptionBudget for each ring, and roll the StatefulSets that ask for it
    #[arg(long)]
    pub manage_disruptions: bool,
    /// How long routers may take to reach a pod after it turned Ready. Seeing writes arrive shortens only the
    /// default [default: 3m with --manage-disruptions, else 0]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    pub reconnect_delay: Option<Duration>,
    /// How long queriers may take to find a pod after it turned Ready [default: 70s with
    /// --manage-disruptions or a querier in the namespace, else 0; at most a --reconnect-delay that you give]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    pub query_delay: Option<Duration>,
    /// How long store gateways may take to find a block. A retiring pod answers queries for that long
    #[arg(long, value_name = "DURATION", default_value = "35m", value_parser = values::duration)]
    pub store_delay: Duration,
    /// How long a ring with a range of replicas must have too many series for its pods before it grows
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = values::duration)]
    pub grow_after: Duration,
    /// How long fewer pods must have been enough for such a ring before it shrinks
    #[arg(long, value_name = "DURATION", default_value = "6h", value_parser = values::duration)]
    pub shrink_after: Duration,
    /// The ConfigMap whose deletion takes the budgets with it [default: the base]
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    pub budget_owner: Option<String>,
}

#[derive(Debug, Args)]
pub struct ProcessFlags {
    /// Where to serve metrics and probes; an empty host is every interface
    #[arg(long, value_name = "HOST:PORT", default_value = ":8080", value_parser = values::listen_address)]
    pub internal_addr: ListenAddress,
    /// Changes that follow a write within this time are merged into one
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = values::duration)]
    pub min_write_interval: Duration,
    /// Annotate pods after a change, so that their kubelet refreshes the file at once
    #[arg(long)]
    pub annotate_pods_on_change: bool,
    /// Annotate these pods, such as the routers [default: --label]
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::optional_selector)]
    pub annotate_pods_label: Option<Optional<Selector>>,
    /// Let the generated ConfigMap outlive the base, and so an uninstall
    #[arg(long)]
    pub keep_generated: bool,
    /// Put this label on the generated ConfigMap; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::label)]
    pub generated_label: Vec<(String, String)>,
    /// Put this annotation on the generated ConfigMap; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::annotation)]
    pub generated_annotation: Vec<(String, String)>,
    /// Decide, log and export metrics, but write nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub struct ElectionFlags {
    /// Let replicas compete for a Lease that is named after the generated ConfigMap
    #[arg(long)]
    pub leader_elect: bool,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = values::duration)]
    pub leader_elect_lease_duration: Duration,
    /// How long a leader goes on without a renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    pub leader_elect_renew_deadline: Duration,
    /// The time between renewals
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = values::duration)]
    pub leader_elect_retry_period: Duration,
}

#[derive(Debug, Args)]
pub struct LoggingFlags {
    /// The form of log lines
    #[arg(long = "log.format", value_name = "FORMAT", default_value = "logfmt", ignore_case = true)]
    pub format: Format,
    /// The least severe lines to log
    #[arg(long = "log.level", value_name = "LEVEL", default_value = "info", ignore_case = true)]
    #[arg(value_parser = values::log_level())]
    pub level: Level,
}
