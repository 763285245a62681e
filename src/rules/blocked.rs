//! Why something has to wait: a disrupted pod, a budget, a rollout, a retirement or a change of size.

use std::time::Duration;

use strum::EnumMessage;

use crate::{
    model::{NoEstimate, OverLimit},
    thanos::{NoAnswer, StorageHarm},
    time::Time,
    words::{Excerpt, some_of, span},
};

/// Two clean restarts empty a head. The others allow for one that was not clean.
pub const MOST_EVICTIONS: u32 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub why: Why,
    /// When it ends by itself, if that is known.
    pub until: Option<Time>,
    /// It will not end by itself, or should have long ago. `status` shows that as `HELD`, and an alert fires.
    pub needs_operator: bool,
}

/// A `message` is the remedy, which is shown once an operator is needed. No remedy may lose a sample.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, EnumMessage)]
pub enum Why {
    // Of anything.
    #[error("the controller cannot see the pods")]
    UnseenPods,
    #[error("the new leader is asking whether writes arrive")]
    Surveying,
    #[error("only the leader asks pods")]
    NotLeader,
    #[error("StatefulSet {0} is gone")]
    SetIsGone(String),
    #[error("{} is down or unreachable on the newest template, which an evicted pod would get", some_of(.0))]
    #[strum(message = "revert or mend that")]
    TemplateFails(Vec<String>),
    #[error("the new template of {0} {1}")]
    #[strum(message = "revert that, or accept it as the warning says")]
    TemplateHarmsStorage(String, StorageHarm),

    // Of a budget that would open.
    #[error("the budget stays closed for a few seconds before it lets other pods stop")]
    BetweenStates,
    #[error("pods are about to leave the ring")]
    PodsAboutToLeave,
    #[error("a sample may have all its copies in one zone, as the ring had fewer zones lately")]
    CopiesShareAZone,

    // Of a disrupted pod.
    #[error("it is down")]
    #[strum(message = "mend the pod")]
    Down,
    #[error("its new pod is not Ready yet")]
    Starting,
    #[error("{0}")]
    Sick(Mark),
    #[error("it refuses tenant {0:?}, which once sent a sample from the future")]
    RefusesTenant(Excerpt),
    #[error("{0} still fails to forward")]
    RouterFails(String),
    #[error("routers have failed to forward ever since it stopped or joined, and no other pod explains that")]
    RoutersFailSinceStop,
    #[error("the routers must forward for a few seconds without a failure")]
    NoCleanWindow,
    #[error("{0}, so the timer decides")]
    TimerDecides(BlindSpot),
    #[error("{0} has another file than the published one")]
    #[strum(message = "restart that router, or see why its file is not updated")]
    RouterHasOtherFile(String),
    #[error("the routers are being asked which file they have")]
    AskingForFile,
    #[error("{0} has not joined the ring yet")]
    #[strum(message = "see its reason in `status`")]
    NotJoined(String),
    #[error("{0} is not over")]
    DelayNotOver(Delay),
    #[error("it has taken no write yet")]
    NoWriteYet,
    #[error("queries may need its samples, and cannot reach it")]
    MissingFromQueries,
    #[error(
        "it has come back without its samples, and queries need their other copies until a store gateway serves them"
    )]
    LostSamples,

    // Of the members that are sick.
    #[error("{router} fails writes because it waits for {pod}")]
    #[strum(message = "more workers are the cure, so raise its --receive.forward.async-workers")]
    RouterStalls { router: String, pod: String },
    #[error(
        "no sick pod may stop, because the ring cannot spare them all; mend one, or replace it with \
         `kubectl --namespace {namespace} delete pod {pod}`"
    )]
    TooManySick { namespace: String, pod: String },

    // Of an eviction.
    #[error("waits for Kubernetes to see the latest spec of {0}")]
    SpecUnobserved(String),
    #[error("waits for {} to turn available", some_of(.0))]
    PodsUnavailable(Vec<String>),
    #[error(
        "waits for {0}, which is drained and down, because under OrderedReady Kubernetes creates no pod above it"
    )]
    #[strum(message = "mend that pod, or create the StatefulSet again with podManagementPolicy Parallel")]
    DrainedPodBelow(String),
    #[error("waits for a router to be Ready, since only writes can prove a new pod")]
    #[strum(message = "mend the routers")]
    NoReadyRouter,
    #[error("waits to try {} again, whose eviction is refused", some_of(.0))]
    #[strum(message = "remove the cause that `status` quotes under Problems")]
    EvictionRefused(Vec<String>),
    #[error("waits for the owner of its PodDisruptionBudget to exist")]
    NoBudgetOwner,
    #[error("waits for the PodDisruptionBudget {0}")]
    BudgetForbids(String),

    // Of a pod that should leave its ring to retire.
    #[error(
        "it accepts out-of-order samples, which this Thanos can lose once the pod restarts or gets no writes"
    )]
    #[strum(message = "raise the number again, or end those samples as docs/scaling.md says")]
    AcceptsOutOfOrder,
    #[error(
        "it accepted out-of-order samples until lately, and stays in the ring until Thanos has written them out"
    )]
    AcceptedOutOfOrderLately,
    #[error(
        "it accepts out-of-order samples, and --tsdb.retention would delete its head before Thanos writes that out"
    )]
    #[strum(message = "raise the number again, or raise that flag to three times --tsdb.max-block-duration")]
    ShortRetention,
    #[error("its flags cannot be read")]
    #[strum(message = "write them out in the container's arguments")]
    UnknownFlags,
    #[error("{0} is still in the ring")]
    #[strum(
        message = "see its reason in `status`; if the ring would be too small, raise the number again, or first send its tenants to another ring"
    )]
    StillMember(String),

    // Of a retiring pod.
    #[error("it keeps restarting, and each restart repeats its waits")]
    #[strum(message = "mend the pod, as its log says")]
    KeepsRestarting,
    #[error(
        "its --tsdb.path is not seen to be on a persistent volume claim, so a restart could destroy its samples"
    )]
    #[strum(message = "raise the number again")]
    NoClaim,
    #[error("it has no bucket")]
    #[strum(message = "give it --objstore.config or --objstore.config-file")]
    NoBucket,
    #[error("it has not answered yet")]
    NotScrapedYet,
    #[error("its HTTP port wants TLS or a password, so the controller cannot read its metrics")]
    #[strum(message = "remove --http.config")]
    HttpConfig,
    #[error("it gives no answer ({0})")]
    #[strum(message = "let the controller reach its metrics")]
    ScrapeFails(NoAnswer),
    #[error("its metrics do not show the head and the uploads of every tenant")]
    #[strum(message = "check that its bucket is set")]
    NoCounters,
    #[error("it must take no sample for a while")]
    #[strum(message = "it still takes samples, so find the sender or router that writes to it")]
    NotQuietYet,
    #[error("tenant {0:?} has a slash in its name, so a restart would hide its samples")]
    #[strum(message = "raise the number again")]
    TenantWithSlash(Excerpt),
    #[error("tenant {0:?} had samples that were not known to be in the bucket, and is gone")]
    #[strum(message = "give the pod its volume back, or look for that tenant's folder on it")]
    TenantGone(Excerpt),
    #[error("it must restart to flush its head")]
    NeedsRestart,
    #[error("it must restart to flush its head, but the controller {0}")]
    NotEvicted(Box<Blocked>),
    #[error("the newest template keeps its data in another place, so a restart would hide it")]
    #[strum(message = "revert that")]
    TemplateMovesData,
    #[error("a flush would bring the newest template, and the rollout is paused")]
    #[strum(message = "set it to managed")]
    RolloutPaused,
    #[error("it is killed after {}, before it has flushed its head", span(*.0))]
    #[strum(message = "raise terminationGracePeriodSeconds")]
    KilledEarly(Duration),
    #[error(
        "{MOST_EVICTIONS} restarts have not emptied the head of tenant {0:?}, as happens when it holds only one timestamp"
    )]
    #[strum(message = "raise the number until that tenant has written to the pod again, and then lower it")]
    OneTimestamp(Excerpt),
    #[error("it may hold out-of-order samples, which Thanos writes out by itself in about five hours")]
    #[strum(message = "that is long overdue, so read its log")]
    AwaitsIdleFlush,
    #[error("its uploads fail")]
    #[strum(message = "mend the bucket, as its log says")]
    UploadsFail,
    #[error("each tenant must sync with the bucket twice")]
    #[strum(message = "that is overdue, so check the bucket and read its log")]
    NotSyncedYet,
    #[error(
        "it may have compacted blocks{}, which Thanos never uploads",
        .0.as_ref().map(|tenant| format!(" of tenant {tenant:?}")).unwrap_or_default()
    )]
    #[strum(message = "upload them as docs/scaling.md says, before --tsdb.retention deletes them")]
    MayHaveCompacted(Option<Excerpt>),
    #[error("store gateways need --store-delay to find its blocks")]
    StoreDelay,

    // Of a change of size.
    #[error("the load must stay as it is")]
    LoadMayChange,
    #[error("{0} has not shown its series lately")]
    #[strum(message = "mend that pod, or drain it")]
    NoReading(String),
    #[error("{0} has too few series to confirm that")]
    #[strum(message = "see whether it gets its writes, or raise the start of the range")]
    LowReading(String),
    #[error("{0}")]
    SeriesLimit(OverLimit),
    #[error("{0}")]
    NoEstimate(NoEstimate),
    #[error("StatefulSet {0} is still being scaled or rolled out")]
    SetIsChanging(String),
    #[error("{0} could not retire: {1}")]
    CouldNotRetire(String, Box<Blocked>),
}

/// A setting that says how long a pod must have been Ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Delay {
    #[strum(to_string = "minReadySeconds")]
    MinReady,
    #[strum(to_string = "--scale-timeout")]
    ScaleTimeout,
    #[strum(to_string = "--reconnect-delay")]
    Reconnect,
    #[strum(to_string = "--query-delay")]
    Query,
}

/// How a member stands out from its peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Mark {
    #[strum(to_string = "it answers far more slowly than its peers")]
    SlowProbe,
    #[strum(to_string = "its writes take far longer than those of its peers")]
    SlowWrites,
    #[strum(to_string = "its write port takes no connection")]
    CutOff,
    #[strum(to_string = "it takes no writes, while its peers do")]
    NoWrite,
    #[strum(to_string = "it gives no answer, while its peers take writes")]
    NoAnswer,
}

/// Why metrics cannot show that routers reach a pod. A `String` is one router, or how many.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BlindSpot {
    #[error("only the leader asks pods")]
    NotLeader,
    #[error("no router is found")]
    NoRouter,
    #[error("no router is Ready")]
    NoReadyRouter,
    #[error("no answer from {0} ({1})")]
    RouterGivesNoAnswer(String, NoAnswer),
    #[error("{0} does not show which file it has")]
    NoFileHash(String),
    #[error("no answer from the pod ({0})")]
    PodGivesNoAnswer(NoAnswer),
    #[error("no counter shows the Cap'n Proto forwards of {0}")]
    CapnProto(String),
    #[error("the forwarding flags of {0} cannot be read")]
    UnknownFlags(String),
    #[error("no writes pass through {0}")]
    NoTraffic(String),
    #[error("the routers' writes may all be for other rings")]
    OtherRings,
}

impl Why {
    /// It should end by itself.
    pub fn waits(self) -> Blocked {
        Blocked { why: self, until: None, needs_operator: false }
    }

    pub fn waits_until(self, time: Time) -> Blocked {
        Blocked { why: self, until: Some(time), needs_operator: false }
    }

    pub fn needs_operator(self) -> Blocked {
        Blocked { why: self, until: None, needs_operator: true }
    }
}

impl std::fmt::Display for Blocked {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.why.get_message() {
            Some(remedy) if self.needs_operator => write!(f, "{}; {remedy}", self.why),
            _ => write!(f, "{}", self.why),
        }
    }
}
