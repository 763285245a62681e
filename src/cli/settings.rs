//! What the flags add up to.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Context;

use super::{
    arguments::Command,
    flags::{DEFAULT_LABEL_KEY, Flags},
};
use crate::{
    core::{ConfigMapRef, CoreSettings, Metadata, ReadOptions, Selector, Target, WriteMode},
    k8s::{Api, Credentials, LeaseTiming},
    model::{Addressing, Mode, Permission, Policy, Resource, Verb, ZoneKeys, Zones},
    thanos::{EndpointFormat, RouterFlags},
};

/// The DNS cache (30 s), gRPC's pause between look-ups (30 s) and its longest back-off (120 s).
const RECONNECT_DELAY: Duration = Duration::from_mins(3);
/// The kubelet's sync (90 s), Thanos's default `--receive.hashrings-file-refresh-interval` (5 m), and a little more.
const FILE_DELAY: Duration = Duration::from_mins(7);
/// A querier's pause between look-ups (30 s), the DNS cache (30 s), its dial (5 s), and a little more.
const QUERY_DELAY: Duration = Duration::from_secs(70);

impl Flags {
    /// The rules that span several flags.
    pub(super) fn check(&self, command: Option<&Command>) -> Result<(), String> {
        let (base, generated) = (&self.cluster.configmap_name, &self.cluster.configmap_generated_name);
        let (needs_base, needs_generated) = match command {
            None => (true, true),
            Some(Command::Sync(_)) => (false, true),
            // The others find the names, or need none.
            Some(_) => (false, false),
        };
        let (endpoints, timing) = (&self.endpoints, self.lease_timing());
        let mistakes = [
            (needs_base && base.is_none(), "--configmap-name is required: name the base ConfigMap"),
            (
                needs_generated && generated.is_none(),
                "--configmap-generated-name is required: name the ConfigMap that Thanos reads",
            ),
            (
                base.is_some() && base == generated,
                "--configmap-name and --configmap-generated-name must differ, or the base would be \
                 overwritten",
            ),
            (
                endpoints.endpoint_format == Some(EndpointFormat::String)
                    && (self.zones() != Zones::Off || endpoints.capnproto_port.is_some()),
                "--endpoint-format=string has no room for --use-az-aware-hashring, --zones-from-nodes or --capnproto-port; \
                 drop one of them",
            ),
            (
                timing.retry_period.as_millis() == 0 || timing.retry_period >= timing.renew_deadline,
                "--leader-elect-retry-period must be above 0 and below --leader-elect-renew-deadline",
            ),
            (
                timing.renew_deadline >= timing.duration,
                "--leader-elect-renew-deadline must be below --leader-elect-lease-duration, or two could \
                 lead at once",
            ),
        ];
        mistakes.into_iter().find(|(is_made, _)| *is_made).map_or(Ok(()), |(_, message)| Err(message.into()))
    }

    /// Flags that are accepted, but hardly do what was meant.
    pub fn warnings(&self) -> impl Iterator<Item = &'static str> {
        let oddities = [
            (
                self.statefulset_label().is_some(),
                "--statefulset-label is deprecated, and wins over --label; use --label",
            ),
            (
                self.has_zone_key() && self.zones() == Zones::Off,
                "the pod's zone key does nothing without --use-az-aware-hashring",
            ),
            (
                self.membership.removal_delay.is_some() && self.mode() == Mode::Static,
                "--removal-delay does nothing without --allow-only-ready-replicas or --allow-dynamic-scaling",
            ),
        ];
        oddities.into_iter().filter_map(|(applies, message)| applies.then_some(message))
    }

    pub fn namespace(&self) -> &str {
        self.cluster.namespace.as_deref().unwrap_or("default")
    }

    pub async fn api(&self) -> anyhow::Result<Api> {
        let credentials = Credentials {
            kubeconfig: given(self.cluster.kubeconfig.as_ref()).map(Into::into),
            context: given(self.cluster.context.as_ref()).cloned(),
        };
        Api::new(&credentials, self.namespace()).await
    }

    pub fn base(&self) -> anyhow::Result<ConfigMapRef> {
        Ok(self.configmap(self.cluster.configmap_name.as_deref().context("--configmap-name is required")?))
    }

    pub fn generated(&self) -> anyhow::Result<ConfigMapRef> {
        let name = self.cluster.configmap_generated_name.as_deref();
        Ok(self.configmap(name.context("--configmap-generated-name is required")?))
    }

    pub fn configmap(&self, name: &str) -> ConfigMapRef {
        ConfigMapRef { name: name.into(), key: self.cluster.file_name.clone() }
    }

    pub fn selector(&self) -> &Selector {
        self.statefulset_label().unwrap_or(&self.cluster.label)
    }

    pub fn read_options(&self) -> ReadOptions {
        ReadOptions {
            namespace: self.namespace().into(),
            generated: self.cluster.configmap_generated_name.clone(),
            zone_keys: self.zone_keys(),
            grpc_port: self.endpoints.port.get(),
            is_for_guard: self.disruptions.manage_disruptions,
        }
    }

    fn zone_keys(&self) -> ZoneKeys {
        ZoneKeys {
            annotation: given(self.endpoints.pod_az_annotation_key.as_ref()).cloned(),
            label: given(self.endpoints.pod_az_label_key.as_ref()).cloned(),
        }
    }

    pub fn target(&self) -> anyhow::Result<Target> {
        Ok(self.target_for(self.generated()?))
    }

    pub fn target_for(&self, generated: ConfigMapRef) -> Target {
        let base = self.cluster.configmap_name.as_ref();
        let budget_owner = self.disruptions.budget_owner.as_ref().or(base);
        Target {
            selector: self.selector().clone(),
            generated,
            base: base.map(|name| self.configmap(name)),
            budget_owner: if self.disruptions.manage_disruptions { budget_owner.cloned() } else { None },
            options: self.read_options(),
            policy: self.policy(),
        }
    }

    pub fn policy(&self) -> Policy {
        let Self { membership, endpoints, disruptions, .. } = self;
        let usual_delay = if disruptions.manage_disruptions { RECONNECT_DELAY } else { Duration::ZERO };
        let reconnect_delay = disruptions.reconnect_delay.unwrap_or(usual_delay);
        let query_delay = disruptions.query_delay.unwrap_or(QUERY_DELAY.min(reconnect_delay));
        let query_delay_with_querier = disruptions
            .query_delay
            .unwrap_or(QUERY_DELAY.min(disruptions.reconnect_delay.unwrap_or(RECONNECT_DELAY)));
        Policy {
            mode: self.mode(),
            scale_timeout: membership.scale_timeout,
            scale_up_wait: membership.scale_up_wait,
            removal_delay: membership.removal_delay,
            disruption_grace: membership.disruption_grace,
            max_unavailable: membership.max_unavailable,
            routers: RouterFlags {
                replication_factor: membership.replication_factor,
                algorithm: membership.hashrings_algorithm,
            },
            zones: self.zones(),
            zone_keys: self.zone_keys(),
            addressing: Addressing {
                namespace: self.namespace().into(),
                cluster_domain: endpoints.cluster_domain.clone(),
                port: endpoints.port,
                capnproto_port: endpoints.capnproto_port,
                format: endpoints.endpoint_format,
            },
            manages_disruptions: disruptions.manage_disruptions,
            least_reconnect_wait: disruptions.reconnect_delay.unwrap_or_default(),
            reconnect_delay,
            file_delay: disruptions.reconnect_delay.unwrap_or(FILE_DELAY),
            query_delay,
            query_delay_with_querier,
            store_delay: disruptions.store_delay,
            grow_after: disruptions.grow_after,
            shrink_after: disruptions.shrink_after,
        }
    }

    pub fn core_settings(&self) -> anyhow::Result<CoreSettings> {
        let daemon = &self.daemon;
        Ok(CoreSettings {
            target: self.target()?,
            metadata: Metadata {
                disowned: if daemon.keep_generated { self.cluster.configmap_name.clone() } else { None },
                labels: daemon.generated_label.iter().cloned().collect(),
                annotations: daemon.generated_annotation.iter().cloned().collect(),
            },
            min_write_interval: daemon.min_write_interval,
            write_mode: if daemon.dry_run { WriteMode::DryRun } else { WriteMode::Real },
            can_look_up_names: std::env::var_os("KUBERNETES_SERVICE_HOST").is_some(),
        })
    }

    /// Which pods to annotate after a change, and with which key.
    pub fn pods_to_annotate(&self) -> Option<(Selector, String)> {
        let label = self.daemon.annotate_pods_label.as_ref().and_then(|label| label.0.as_ref());
        let key = self.selector().key.as_str();
        // An annotation key has room for one slash only.
        let prefix = if key.contains('/') { DEFAULT_LABEL_KEY } else { key };
        let selector = label.unwrap_or(self.selector()).clone();
        self.daemon.annotate_pods_on_change.then(|| (selector, format!("{prefix}/lastControllerUpdate")))
    }

    /// `None` without an election. A dry run holds none, since it would keep the real controller out.
    pub fn election(&self) -> Option<LeaseTiming> {
        (self.election.leader_elect && !self.daemon.dry_run).then(|| self.lease_timing())
    }

    /// What a daemon with these flags needs to do all that it can.
    pub fn permissions(&self) -> BTreeSet<Permission> {
        use Resource::*;
        use Verb::*;
        let rules: [(bool, Resource, &[Verb]); 9] = [
            (true, StatefulSets, &[List, Watch]),
            (true, Pods, &[Get, List, Watch]),
            (true, ConfigMaps, &[List, Watch, Create, Update]),
            (self.endpoints.zones_from_nodes, EndpointSlices, &[List, Watch]),
            (true, Events, &[Create]),
            (self.daemon.annotate_pods_on_change, Pods, &[Patch]),
            (self.election().is_some(), Leases, &[Get, Create, Update]),
            (
                self.disruptions.manage_disruptions,
                PodDisruptionBudgets,
                &[List, Watch, Create, Patch, Delete],
            ),
            (self.disruptions.manage_disruptions, Evictions, &[Create]),
        ];
        (rules.into_iter().filter(|(is_needed, ..)| *is_needed))
            .flat_map(|(_, resource, verbs)| verbs.iter().map(move |&verb| resource.to(verb)))
            .collect()
    }

    fn mode(&self) -> Mode {
        match (self.membership.allow_dynamic_scaling, self.membership.allow_only_ready_replicas) {
            (true, _) => Mode::Dynamic,
            (false, true) => Mode::ReadyOnly,
            (false, false) => Mode::Static,
        }
    }

    fn zones(&self) -> Zones {
        match (self.endpoints.use_az_aware_hashring, self.has_zone_key()) {
            _ if self.endpoints.zones_from_nodes => Zones::ByNode,
            (false, _) => Zones::Off,
            (true, false) => Zones::BySet,
            (true, true) => Zones::ByPod,
        }
    }

    fn statefulset_label(&self) -> Option<&Selector> {
        self.cluster.statefulset_label.as_ref()?.0.as_ref()
    }

    fn has_zone_key(&self) -> bool {
        let keys = self.zone_keys();
        keys.annotation.or(keys.label).is_some()
    }

    fn lease_timing(&self) -> LeaseTiming {
        LeaseTiming {
            duration: self.election.leader_elect_lease_duration,
            renew_deadline: self.election.leader_elect_renew_deadline,
            retry_period: self.election.leader_elect_retry_period,
        }
    }
}

fn given(value: Option<&String>) -> Option<&String> {
    value.filter(|value| !value.is_empty())
}
