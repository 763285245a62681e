//! The state of each router: its file, its flags and its failures. A router's counters do not say at whom it fails,
//! so this is of all rings. Any container that reads the file counts as a router.

use std::{ops::Range, time::Duration};

use super::{
    group::GuardInput,
    scrapes::{PodScrapes, ScrapeTarget, Scrapes},
};
use crate::{
    model::{Condition, Forwarding, Pod, Reader, Warning},
    thanos::{Digests, NoAnswer},
    time::Time,
};

/// How long before a rule needs their metrics pods are first scraped.
pub const LOOK: Duration = Duration::from_secs(30);
/// The part of a window in which a router must forward.
const WINDOW_CORE: Duration = Duration::from_secs(2);

/// What all of them add up to.
#[derive(Default)]
pub struct Routers<'a> {
    /// Only the leader has any.
    pub scrapes: Option<&'a Scrapes>,
    pub all: Vec<RouterStatus<'a>>,
    /// Every router has forwarded without a failure since then.
    pub clean_since: Option<Time>,
    /// Every router has failed since then, or is newer than that.
    pub all_failed_since: Option<Time>,
    /// Of those that have not been clean again, when the last failed, and which.
    pub last_failure: Option<(Time, &'a str)>,
    /// For what happened after this, the metrics of some router are still to come.
    undecided_after: Option<Time>,
    /// Every router that has an address has been scraped since then.
    pub scraped_at: Option<Time>,
    /// One that answers, and does not have the published file.
    pub with_other_file: Option<&'a str>,
    /// What their metrics cannot tell, and why.
    pub blind_spot: Option<String>,
    /// [`LOOK`], and the longest window.
    pub lead_time: Duration,
}

pub struct RouterStatus<'a> {
    pub pod: &'a str,
    pub target: Option<ScrapeTarget>,
    pub window: ForwardingWindow,
    pub scrapes: Option<&'a PodScrapes>,
    pub scraped_at: Time,
    file: RouterFile,
    /// No clean window has followed its last failure. Failed scrapes do not change that.
    is_failing: bool,
    /// The last span within which it failed.
    pub last_failure: Option<Range<Time>>,
    created: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RouterFile {
    Published,
    Other,
    Unknown,
}

/// What a reader's latest window shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ForwardingWindow {
    /// From this time on it had the published file, forwarded, and never failed.
    Clean(Time),
    /// The next answers will tell.
    Open,
    Idle,
    OtherFile,
    CapnProto,
    UnknownFlags,
    NoAnswer(NoAnswer),
}

impl<'a> Routers<'a> {
    pub fn from_scrapes(input: &'a GuardInput) -> Self {
        let Some(scrapes) = input.sources.scrapes else { return Self::default() };
        let mut all = Vec::new();
        let mut longest_window = Duration::ZERO;
        for (name, pod, reader) in Reader::running(input.cluster.snapshot, &input.cluster.policy.addressing) {
            if matches!(pod.condition, Condition::Available | Condition::Unready) {
                all.push(RouterStatus::new(
                    name,
                    pod,
                    reader,
                    scrapes.for_port(pod, reader.http_port),
                    input.sources.digests,
                ));
                longest_window = longest_window.max(window(reader));
            }
        }
        let undecided = all.iter().filter_map(|router| match router.window {
            ForwardingWindow::Clean(since) => Some(since),
            ForwardingWindow::Open => Some(Time::EPOCH),
            _ => None,
        });
        let failing = all.iter().filter(|router| router.is_failing);
        let with_address = all.iter().filter(|router| router.target.is_some());
        Self {
            scrapes: Some(scrapes),
            clean_since: all.iter().map(RouterStatus::clean_since).min().flatten(),
            all_failed_since: all
                .iter()
                .map(|router| router.failed_after().max(router.created))
                .min()
                .flatten(),
            last_failure: failing.filter_map(|router| Some((router.failed_after()?, router.pod))).max(),
            undecided_after: undecided.min(),
            scraped_at: with_address.map(|router| router.scraped_at).min(),
            with_other_file: all
                .iter()
                .find(|router| router.file == RouterFile::Other)
                .map(|router| router.pod),
            blind_spot: blind_spot(&all),
            lead_time: LOOK + longest_window,
            all,
        }
    }

    /// One that has failed since `time`, and has not been clean again.
    pub fn failing_since(&self, time: Time) -> Option<&'a str> {
        let (failed, router) = self.last_failure?;
        (failed >= time).then_some(router)
    }

    /// Whether one has failed since `time`, or may yet be found to.
    pub fn are_in_doubt_since(&self, time: Time) -> bool {
        self.failing_since(time).is_some() || self.undecided_after.is_some_and(|after| after < time)
    }

    /// Whether they forward, and none has failed since `time`.
    pub fn are_clean_since(&self, time: Time) -> bool {
        self.last_failure.is_none()
            && self.with_other_file.is_none()
            && self.undecided_after.is_some_and(|after| after >= time)
    }

    /// Whether there are routers, and each has shown the published file since `time`.
    pub fn have_published_file_since(&self, time: Time) -> bool {
        !self.all.is_empty()
            && self.all.iter().all(|router| router.file == RouterFile::Published && router.scraped_at >= time)
    }

    /// Whether a member that takes no writes would show in their counters.
    pub fn can_show_failures(&self) -> bool {
        let forwards = |router: &RouterStatus| {
            matches!(
                router.window,
                ForwardingWindow::Clean(_) | ForwardingWindow::Open | ForwardingWindow::OtherFile
            )
        };
        self.last_failure.is_some() || self.all.iter().any(forwards)
    }

    /// Of all the reasons for a failed scrape, only this one can be mended.
    pub fn warning(&self, input: &GuardInput) -> Option<Warning> {
        let is_blocked = |scrapes: &&PodScrapes| {
            let pod = input.cluster.snapshot.pod(&scrapes.target.pod);
            matches!(scrapes.error, Some(NoAnswer::NoConnection(_)))
                // A pod that has just crashed refuses connections too.
                && scrapes.latest().is_none_or(|latest| scrapes.heard_at > latest.taken.end + 3 * LOOK)
                && pod.is_some_and(|pod| {
                    pod.condition == Condition::Available && scrapes.target.is_same_run(pod)
                })
        };
        let target = &self.scrapes?.all().find(is_blocked)?.target;
        Some(Warning::MetricsBlocked { pod: target.pod.clone(), port: target.address.port() })
    }
}

impl<'a> RouterStatus<'a> {
    fn new(
        name: &'a str,
        pod: &Pod,
        reader: &Reader,
        scrapes: Option<&'a PodScrapes>,
        published: Option<Digests>,
    ) -> Self {
        let target = ScrapeTarget::new(name, pod, reader.http_port);
        let answered = scrapes.filter(|scrapes| scrapes.error.is_none());
        let file = match answered.and_then(|scrapes| scrapes.latest()?.counters.config_hash) {
            Some(hash) if published.is_some_and(|published| published.include(hash)) => RouterFile::Published,
            Some(_) => RouterFile::Other,
            None => RouterFile::Unknown,
        };
        let last_failure = scrapes.and_then(|scrapes| scrapes.rises(|counters| counters.failed).next());
        let clean_since = scrapes.and_then(|scrapes| last_clean_window(scrapes, reader));
        let window = match (reader.forwarding, scrapes) {
            (Forwarding::CapnProto, _) => ForwardingWindow::CapnProto,
            (Forwarding::Unknown, _) => ForwardingWindow::UnknownFlags,
            _ if target.is_none() => ForwardingWindow::NoAnswer(NoAnswer::NoAddress),
            (_, None) => ForwardingWindow::Open,
            (_, Some(PodScrapes { error: Some(error), .. })) => ForwardingWindow::NoAnswer(error.clone()),
            _ if file != RouterFile::Published => ForwardingWindow::OtherFile,
            (_, Some(scrapes)) if is_idle(scrapes, reader) => ForwardingWindow::Idle,
            _ => clean_since.map_or(ForwardingWindow::Open, ForwardingWindow::Clean),
        };
        Self {
            pod: name,
            target,
            window,
            scraped_at: scrapes.map_or(Time::EPOCH, |scrapes| scrapes.heard_at),
            file,
            is_failing: last_failure.is_some() && clean_since.is_none(),
            last_failure,
            scrapes,
            created: pod.created,
        }
    }

    fn failed_after(&self) -> Option<Time> {
        Some(self.last_failure.as_ref()?.start)
    }

    fn clean_since(&self) -> Option<Time> {
        if let ForwardingWindow::Clean(since) = self.window { Some(since) } else { None }
    }
}

fn window(reader: &Reader) -> Duration {
    match reader.forwarding {
        Forwarding::Grpc { timeout, backoff } => backoff.saturating_add(WINDOW_CORE).saturating_add(timeout),
        Forwarding::CapnProto | Forwarding::Unknown => Duration::ZERO,
    }
}

/// When it began. Its forward must come after any back-off, or that write skipped the peer in question, and a
/// time-out before its end, or a copy of that write may still fail.
fn last_clean_window(scrapes: &PodScrapes, reader: &Reader) -> Option<Time> {
    let Forwarding::Grpc { timeout, backoff } = reader.forwarding else { return None };
    let quiet_since = scrapes.steady_since(|counters| (counters.failed, counters.config_hash))?;
    let end = scrapes.latest()?.taken.start;
    let forward = scrapes.rises(|counters| counters.forwarded).find(|span| span.end + timeout <= end)?;
    Some(forward.start - backoff).filter(|&start| start >= quiet_since)
}

fn is_idle(scrapes: &PodScrapes, reader: &Reader) -> bool {
    let since = scrapes.steady_since(|counters| (counters.forwarded, counters.failed));
    since.zip(scrapes.latest()).is_some_and(|(since, latest)| since + window(reader) <= latest.taken.start)
}

fn blind_spot(readers: &[RouterStatus]) -> Option<String> {
    let tells_nothing = |reader: &&RouterStatus| {
        !matches!(
            reader.window,
            ForwardingWindow::Clean(_) | ForwardingWindow::Open | ForwardingWindow::OtherFile
        )
    };
    let Some(first) = readers.iter().find(tells_nothing) else {
        return readers.is_empty().then(|| "no reader is found".into());
    };
    let is_alike = |reader: &&RouterStatus| {
        std::mem::discriminant(&reader.window) == std::mem::discriminant(&first.window)
    };
    let who = match readers.iter().filter(is_alike).count() {
        1 => first.pod.to_owned(),
        count => format!("{count} readers"),
    };
    Some(match &first.window {
        ForwardingWindow::NoAnswer(why) => format!("no answer from {who} ({why})"),
        ForwardingWindow::CapnProto => format!("no counter shows the Cap'n Proto forwards of {who}"),
        ForwardingWindow::UnknownFlags => format!("the forwarding flags of {who} cannot be read"),
        _ => format!("no writes pass through {who}"),
    })
}
