//! Settings that an operator should look at. Each names the object, the cause and the remedy.

use std::collections::BTreeMap;

use super::{
    annotations::{ACCEPT_STORAGE_ANNOTATION, DRAIN_ANNOTATION, REPLICAS_ANNOTATION, ROLLOUT_ANNOTATION},
    replicas::BadRequest,
    router::Workers,
    series::{BadQuantity, NoEstimate, OverLimit},
    workload::{MAX_CANDIDATES, RING_LABEL},
    zone_keys::ZoneKeys,
};
use crate::{
    thanos::{Defect, RouterFlags, StorageHarm},
    words::Excerpt,
};

/// A variant's name is its `kind` in the metrics.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::EnumDiscriminants)]
#[strum_discriminants(
    name(WarningKind),
    derive(PartialOrd, Ord, strum::Display, strum::EnumString, strum::VariantArray)
)]
#[strum_discriminants(strum(serialize_all = "snake_case"))]
pub enum Warning {
    #[error(
        "ring {ring:?} is hidden by the earlier ring {by:?}, which has no tenants and so matches all; \
         move {by:?} last"
    )]
    HiddenRing { ring: Excerpt, by: Excerpt },
    #[error("duplicate ring name {0:?}: each such ring gets the same StatefulSets; rename one")]
    DuplicateName(Excerpt),
    #[error(
        "ring {ring:?} lists {address:?} more than once, which counts as one endpoint; remove the others"
    )]
    DuplicateEndpoint { ring: Excerpt, address: Excerpt },
    #[error(
        "ring {ring:?} has the endpoint {address:?}, but routers cannot dial a URL; write HOST:PORT with the gRPC port"
    )]
    UrlEndpoint { ring: Excerpt, address: Excerpt },
    #[error(
        "ring {ring:?} has a shard override for {tenants:?} that Thanos ignores; set its \
         tenant_matcher_type to exact or glob"
    )]
    IgnoredOverride { ring: Excerpt, tenants: Vec<Excerpt> },
    #[error(
        "ring {ring:?} names the algorithm {word:?}, which Thanos 0.41 takes as hashmod; write ketama or \
         hashmod"
    )]
    MisspeltAlgorithm { ring: Excerpt, word: Excerpt },
    #[error(
        "ring {ring:?} has the tenant_matcher_type {word:?}, with which it matches nobody; write exact or \
         glob, in lower case"
    )]
    MisspeltMatcher { ring: Excerpt, word: Excerpt },
    #[error("ring {ring:?} has the key {key:?}, which Thanos ignores; did you mean {known:?}?")]
    MisspeltKey { ring: Excerpt, key: Excerpt, known: &'static str },
    #[error(
        "ring {ring:?} takes {tenant:?} as a tenant's exact name; for a pattern, add \
         \"tenant_matcher_type\": \"glob\""
    )]
    GlobWithoutMatcher { ring: Excerpt, tenant: Excerpt },
    #[error(
        "ring {ring:?} uses shuffle sharding, so Thanos 0.41.0 to 0.42.4 panics at every change of the \
         file; remove shuffle_sharding_config unless your Thanos is known to survive a reload"
    )]
    ShuffleSharding { ring: Excerpt },

    #[error("StatefulSet {set} is in no ring; give it the label {RING_LABEL}")]
    NoRingLabel { set: String },
    #[error(
        "StatefulSet {set} names the ring {ring:?}, which the base lacks; add the ring or correct the \
         label {RING_LABEL}"
    )]
    UnknownRing { set: String, ring: Excerpt },
    #[error(
        "ring {ring:?} is out of the base, but the pods of StatefulSet {set} may hold samples that are in no bucket; \
         set its {REPLICAS_ANNOTATION} to \"0\", and delete it once it has no pods"
    )]
    RemovedRing { set: String, ring: Excerpt },
    #[error(
        "StatefulSet {set} has {word:?} in {DRAIN_ANNOTATION}, which is ignored; write ordinals such as \
         \"16,17\", or \"all\""
    )]
    UnreadableDrain { set: String, word: Excerpt },
    #[error("StatefulSet {set} has the annotation {key:?}, which is ignored; did you mean {nearest}?")]
    UnknownAnnotation { set: String, key: Excerpt, nearest: &'static str },
    #[error(
        "the pods of StatefulSet {set} have no DNS name that routers could reach; set its spec.serviceName"
    )]
    NoService { set: String },
    #[error(
        "StatefulSet {set} runs `thanos {command}`, which takes no writes, so it never joins; remove its label {RING_LABEL}"
    )]
    NotReceive { set: String, command: &'static str },
    #[error(
        "the pods of StatefulSet {set} serve gRPC on port {served}, but --port is {listed}; correct that \
         or their --grpc-address"
    )]
    WrongPort { set: String, served: u16, listed: u16 },
    #[error(
        "a pod of StatefulSet {set} calls itself {local:?}, but is listed as {listed:?}; correct its \
         --receive.local-endpoint, or --cluster-domain or --port"
    )]
    WrongLocalEndpoint { set: String, local: Excerpt, listed: Excerpt },
    #[error(
        "the pods of StatefulSet {set} have a hashrings file and no --receive.local-endpoint, so they only route and \
         store nothing; set that flag to each pod's address, or take the file away"
    )]
    NoLocalEndpoint { set: String },
    #[error(
        "Reloader restarts StatefulSet {set} at each change of the file, and with --allow-dynamic-scaling each restart \
         changes the file again; remove its annotation {annotation}"
    )]
    ReloaderLoop { set: String, annotation: &'static str },
    #[error(
        "StatefulSet {set} has the resizePolicy RestartContainer, so a resize restarts its pods past every budget; set \
         that to NotRequired, or change resources only in the template"
    )]
    RestartOnResize { set: String },

    #[error(
        "the Service {service} has no entry for {pod}, so routers cannot look that pod up; correct its StatefulSet's \
         serviceName or the Service's selector"
    )]
    NoDnsName { pod: String, service: String },
    #[error(
        "the Service {0} is not headless, so only some DNS servers give its pods names; set its clusterIP to None"
    )]
    NotHeadless(String),
    #[error(
        "ring {ring:?} keeps its addresses, because {}",
        if *is_port { "its pods do not serve gRPC on --port; correct that flag" }
        else { "its pods' names resolve as they are, but not under --cluster-domain; correct that flag" }
    )]
    AddressHeld { ring: Excerpt, is_port: bool },

    #[error(
        "ring {ring:?} has no StatefulSet and {}; to fill it, give one the label {RING_LABEL}",
        if *own_endpoints == 0 { "takes no writes" } else { "keeps the base's endpoints" }
    )]
    NoStatefulSet { ring: Excerpt, own_endpoints: usize },
    #[error(
        "ring {ring:?} is published without the base's endpoint {address:?}, because a ring with a StatefulSet lists \
         only its pods; give such receivers a ring of their own, or take them out of the base"
    )]
    DroppedEndpoint { ring: Excerpt, address: Excerpt },
    #[error(
        "ring {ring:?} keeps the pods of StatefulSet {set}, which is gone or no longer names it, and cannot \
         follow them; create it again or correct its labels"
    )]
    Orphans { ring: Excerpt, set: String },
    #[error(
        "ring {ring:?} is published without az, because Thanos exits on zones under hashmod; set \
         \"algorithm\": \"ketama\""
    )]
    ZonesDropped { ring: Excerpt },
    #[error(
        "only some pods of StatefulSet {set} name a zone, and a zone of few pods gets a copy of every \
         series; give them all the zone's label or annotation"
    )]
    PartlyZoned { set: String },
    #[error(
        "no pod of StatefulSet {set} has a zone of its own; correct {}",
        if *by_node { "its Service, or give the nodes the label topology.kubernetes.io/zone".into() }
        else { format!("{keys}, or use --zones-from-nodes") }
    )]
    NoPodZone { set: String, keys: ZoneKeys, by_node: bool },
    #[error(
        "ring {ring:?} would have {copies} copies of each series in only {zones} zone{}, so the loss of a zone can fail \
         writes; keep {copies} zones",
        if *zones == 1 { "" } else { "s" }
    )]
    FewZones { ring: Excerpt, copies: usize, zones: usize },
    #[error(
        "in ring {ring:?}, each pod of zone {small:?} gets at least twice the series of one in zone {large:?}; give \
         the zones the same number of pods"
    )]
    UnequalZones { ring: Excerpt, small: Excerpt, large: Excerpt },
    #[error(
        "the replication factor of ring {ring:?} is unknown, so it keeps up to 3 members and any unavailable one \
         counts as lost quorum; a scale-down below 3 would make routers with factor 3 exit; set \
         --replication-factor to the routers' value"
    )]
    UnknownReplicationFactor { ring: Excerpt },
    #[error(
        "ring {ring:?} has zones or shards but names no algorithm, and the routers' is unknown; with Thanos's \
         default they would exit; set \"algorithm\": \"ketama\""
    )]
    UnknownAlgorithm { ring: Excerpt },
    #[error("the routers' flags differ, so the file must suit them all: {0}; make them agree")]
    ReadersDisagree(String),
    #[error(
        "{router} ({flags}) cannot use ring {ring:?} as it is published: {defect}, or correct those flags"
    )]
    ReaderCannotLoad { router: String, flags: RouterFlags, ring: Excerpt, defect: Defect },

    #[error("{0} mounts the file with subPath, and so never sees a change; mount the whole volume")]
    SubPath(String),
    #[error(
        "{0} has no preStop hook, so writes fail whenever one of its pods stops; give it a preStop sleep of 10s"
    )]
    NoPreStop(String),
    #[error(
        "{0} forwards by Cap'n Proto, with which Thanos 0.37 to 0.41 stalls on one dead receiver; use protobuf or a \
         later Thanos"
    )]
    StallingCapnproto(String),
    #[error(
        "{0} has replication factor 2, at which Thanos before 0.37 needs both copies, so any stop of a receiver fails \
         writes; use 3 or a later Thanos"
    )]
    QuorumOfTwo(String),
    #[error(
        "{0} has Thanos's default of 5 workers, with which one slow receiver fails all its writes; set \
         --receive.forward.async-workers={advised}",
        advised = Workers::ADVISED
    )]
    DefaultWorkers(String),
    #[error(
        "{workload} has too few workers for its rate, so one slow receiver would fail its writes; set \
         --receive.forward.async-workers={needed}"
    )]
    FewWorkers { workload: String, needed: u64 },

    #[error("a change to ring {ring:?} is held: {defect}")]
    Held { ring: Excerpt, defect: Defect },
    #[error("ring {ring:?} is a placeholder and takes no writes: {defect}")]
    Placeholder { ring: Excerpt, defect: Defect },
    #[error(
        "ring {ring:?} waits for pods that are up, and must stay so a little longer; this ends by itself"
    )]
    Settling { ring: Excerpt },
    #[error("ring {ring:?} stays a placeholder, because only the base knows its settings; mend the base")]
    AwaitsBase { ring: Excerpt },
    #[error(
        "the edit of the base waits, because it would send {} to ring {ring:?}, which cannot take writes \
         yet; start that ring's pods, or correct its name or their label {RING_LABEL}",
        tenants.as_ref().map_or("all other tenants".into(), |tenants| format!("{tenants:?}"))
    )]
    EditWaits { ring: Excerpt, tenants: Option<Excerpt> },
    #[error(
        "ring {ring:?} is left as it is: with the {replicas} replicas of StatefulSet {set} there are more than \
         {MAX_CANDIDATES} candidates; correct spec.replicas"
    )]
    TooManyCandidates { ring: Excerpt, set: String, replicas: usize },
    #[error(
        "ring {ring:?} is left as it is: the file would pass the 1 MiB that a ConfigMap holds; use fewer \
         pods or tenants, or an empty --cluster-domain"
    )]
    FileTooLarge { ring: Excerpt },
    #[error("the file is left as it is: {0}")]
    FileHeld(Defect),

    #[error(
        "StatefulSet {set} has {word:?} in {ROLLOUT_ANNOTATION}, so it is not rolled; write managed or paused"
    )]
    UnreadableRollout { set: String, word: Excerpt },
    #[error(
        "StatefulSet {set} has {ROLLOUT_ANNOTATION}, but Kubernetes rolls it and ignores every budget; set its \
         updateStrategy to {{type: OnDelete, rollingUpdate: null}}"
    )]
    RolloutWithoutOnDelete { set: String },
    #[error("StatefulSet {set} has {ROLLOUT_ANNOTATION}, but nobody rolls it; set --manage-disruptions")]
    RolloutWithoutGuard { set: String },
    #[error(
        "the rollout of StatefulSet {set} restarts pods that accept out-of-order samples, and Thanos can lose those \
         at a restart; to lose none, let no such sample arrive in the four hours before a rollout"
    )]
    OutOfOrderRollout { set: String },
    #[error(
        "the new template of StatefulSet {set} {harm}; revert that, or if it is meant, give the StatefulSet the \
         annotation {ACCEPT_STORAGE_ANNOTATION}={tokens}"
    )]
    StorageChange { set: String, harm: StorageHarm, tokens: String },
    #[error(
        "the rollout of StatefulSet {set} replaces pods that keep their samples on no volume claim, so each zone waits \
         --store-delay for the last, or each pod where there are no zones; for quicker rollouts, give them a claim"
    )]
    EphemeralRollout { set: String },
    #[error(
        "StatefulSet {set} has no bucket, unlike {other}, so the samples of its tenants end with --tsdb.retention; give \
         it --objstore.config-file"
    )]
    NoBucket { set: String, other: String },
    #[error(
        "{0} has lost the samples on its volume, and queries miss those that have no copy in another pod or in a store \
         gateway; use a volume claim, a bucket and replication factor 3"
    )]
    LostSamples(String),
    #[error(
        "{pod} is on the node {node}, which is not ready; if that node is gone for good, run `kubectl delete node {node}`"
    )]
    LostNode { pod: String, node: String },
    #[error(
        "{pod} cannot start, because its volume is tied to a node that is gone or cannot take it; if that volume is gone \
         for good, run `kubectl --namespace {namespace} delete pvc {claims} --wait=false`, and then `kubectl --namespace \
         {namespace} delete pod {pod}`"
    )]
    ClaimOnLostNode { namespace: String, pod: String, claims: String },
    #[error(
        "{pod} keeps restarting{}",
        if *was_killed { ", and was last killed, as for lack of memory; raise its memory limit, or add pods" }
        else { "; read its log with `kubectl logs --previous`" }
    )]
    KeepsRestarting { pod: String, was_killed: bool },
    #[error(
        "StatefulSet {set} has --http.config, and the controller cannot scrape a pod that wants TLS or a password; it \
         then sees no failed write or series, and no pod can retire; remove that flag"
    )]
    HttpConfig { set: String },
    #[error(
        "ring {ring:?} cannot use a budget of ours, because the PodDisruptionBudget {budget} selects {pod}, and a \
         pod with two cannot be evicted; delete {budget}{}",
        made_for.as_ref().map_or_else(|| ", or node drains can fail writes".into(), |generated| format!(
            " if the generated ConfigMap {generated}, for which it was made, has been renamed, since nobody will open it"
        ))
    )]
    ForeignBudget { ring: Excerpt, budget: String, pod: String, made_for: Option<String> },
    #[error(
        "no budget is made, because the ConfigMap {0} that would own them does not exist; create it, or \
         correct --budget-owner"
    )]
    NoBudgetOwner(String),
    #[error("disruptions are not managed, because the pods cannot be seen; let the Role list and watch pods")]
    GuardWithoutPods,
    #[error(
        "ring {ring:?} has no copy to spare{}; use replication factor 3, or set --replication-factor if the routers do",
        if *for_writes { ", so its pods stop one at a time and each stop can fail writes" }
        else { " for queries, since a write needs only one, so each stop can hide samples" }
    )]
    NoSpareCopy { ring: Excerpt, for_writes: bool },
    #[error(
        "the controller cannot connect to port {port} of {pod}, so it cannot see whether writes arrive; allow \
         that in your NetworkPolicy"
    )]
    MetricsBlocked { pod: String, port: u16 },
    #[error(
        "the controller cannot connect to port {port} of any member of ring {ring:?}, so it may miss a receiver that is \
         slow or cut off; allow that in your NetworkPolicy"
    )]
    ProbeBlocked { ring: Excerpt, port: u16 },

    #[error("StatefulSet {set} is not scaled by its {REPLICAS_ANNOTATION}: {why}")]
    BadReplicas { set: String, why: BadRequest },
    #[error("StatefulSet {set} has {REPLICAS_ANNOTATION}, but nobody scales it; set --manage-disruptions")]
    ReplicasWithoutGuard { set: String },
    #[error(
        "StatefulSet {set} follows {leader}, whose pods stop without retiring, and their samples may have no copy \
         elsewhere; use ketama, three zones and replication factor 3, or give {leader} {REPLICAS_ANNOTATION}"
    )]
    UnsafeFollowing { set: String, leader: String },
    #[error(
        "StatefulSet {set} is no longer scaled to {wanted}, because someone else changed its spec.replicas twice \
         within an hour; take `replicas` out of its manifest and remove its autoscaler, then restart the controller"
    )]
    RivalScaler { set: String, wanted: u32 },
    #[error(
        "StatefulSet {set} has whenScaled: Delete, so whoever scales it down deletes samples that are in no bucket yet; \
         set that to Retain, or scale with {REPLICAS_ANNOTATION}"
    )]
    ScaleDeletesVolumes { set: String },
    #[error(
        "StatefulSet {0} has lost its `replicas` line, so applying it would scale it to 1; keep the line, or first hand \
         that field over as docs/scaling.md says"
    )]
    ReplicasLineLost(String),
    #[error("the manifests are not all used: {0}")]
    UnusedManifest(String),
    #[error("the scale-down keeps {pod}, because {why}")]
    RetiringHeld { pod: String, why: String },
    #[error("StatefulSet {set} gets no recommended size: {why}")]
    BadSeriesPerPod { set: String, why: BadQuantity },
    #[error("ring {ring:?} is not sized by its series, because {why}")]
    NoEstimate { ring: Excerpt, why: NoEstimate },
    #[error(
        "ring {ring:?} has too many series for its pods, and StatefulSet {set} is at the end of its range; raise that, \
         or limit the largest tenants: {tenants:?}"
    )]
    AtMaximum { ring: Excerpt, set: String, tenants: Vec<Excerpt> },
    #[error("ring {ring:?} has too many series for its pods, and does not grow, because {why}")]
    NotGrowing { ring: Excerpt, why: String },
    #[error("with this change of ring {ring:?}, {why}")]
    SeriesLimit { ring: Excerpt, why: OverLimit },

    #[error("{0} more warnings of the kinds above are not shown; mend those first")]
    More(usize),
}

impl Warning {
    pub fn kind(&self) -> WarningKind {
        self.into()
    }

    /// With its kind, by which the manual explains it.
    pub fn in_full(&self) -> String {
        format!("{self} [{}]", self.kind())
    }

    /// Whether it keeps something that was asked for from being published.
    pub fn blocks(&self) -> bool {
        self.kind().severity() == Severity::Held
            || matches!(self, Self::EditWaits { .. } | Self::BadReplicas { .. } | Self::StorageChange { .. })
    }

    /// Keeps the first few of each kind, so that no input can flood the log or fill the memory.
    pub fn bounded(warnings: impl Iterator<Item = Self>) -> Vec<Self> {
        const MOST_OF_A_KIND: usize = 20;
        let mut counts = BTreeMap::<_, usize>::new();
        let is_shown = |warning: &Self| {
            let count = counts.entry(warning.kind()).or_default();
            *count += 1;
            *count <= MOST_OF_A_KIND
        };
        let mut shown: Vec<_> = warnings.filter(is_shown).collect();
        let left_out = counts.values().sum::<usize>() - shown.len();
        shown.extend((left_out > 0).then_some(Self::More(left_out)));
        shown
    }
}

/// Which alert a warning raises. It is a label of the metric, so that no alert has to list kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    /// It may well be meant, and raises no alert.
    Note,
    /// A change of the file is held. The metrics of its ring raise the alert.
    Held,
    RisksWrites,
    BreaksReader,
    NotScaling,
    ScaleDownHeld,
    TooManySeries,
    NotGrowing,
}

impl WarningKind {
    /// Of what [`Warning::in_full`] gave, which is all that `/status` has of a warning.
    pub fn named_in(text: &str) -> Option<Self> {
        text.strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()
    }

    pub fn severity(self) -> Severity {
        match self {
            Self::DuplicateEndpoint
            | Self::NoStatefulSet
            | Self::DroppedEndpoint
            | Self::RestartOnResize
            | Self::NoSpareCopy
            | Self::NotHeadless
            | Self::MetricsBlocked
            | Self::ProbeBlocked
            | Self::DefaultWorkers
            | Self::OutOfOrderRollout
            | Self::EphemeralRollout
            | Self::NoBucket
            | Self::LostSamples
            | Self::LostNode
            | Self::ClaimOnLostNode
            | Self::KeepsRestarting
            | Self::HttpConfig
            | Self::UnequalZones
            | Self::BadSeriesPerPod
            | Self::UnknownReplicationFactor
            | Self::More => Severity::Note,
            Self::Held
            | Self::Placeholder
            | Self::Settling
            | Self::AwaitsBase
            | Self::TooManyCandidates
            | Self::FileTooLarge
            | Self::FileHeld
            | Self::AddressHeld => Severity::Held,
            Self::ReaderCannotLoad => Severity::BreaksReader,
            Self::RivalScaler | Self::BadReplicas | Self::NoEstimate | Self::ReplicasWithoutGuard => {
                Severity::NotScaling
            }
            Self::RetiringHeld => Severity::ScaleDownHeld,
            Self::AtMaximum => Severity::TooManySeries,
            Self::NotGrowing => Severity::NotGrowing,
            _ => Severity::RisksWrites,
        }
    }
}
