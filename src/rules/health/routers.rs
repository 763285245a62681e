//! The state of each router: its file, its flags and its failures. A router's counters do not say at whom it fails,
//! so this is of all rings. Any container that reads the file counts as a router.

use std::{ops::Range, time::Duration};

use super::scrapes::{PodScrapes, ScrapeTarget};
use crate::{
    model::{Condition, Forwarding, Pod, Router},
    rules::{blocked::BlindSpot, group::GuardInput},
    thanos::{CAPNPROTO_PORT, Counters, Digests, NoAnswer, WritePorts},
    time::Time,
};

/// The part of a window in which a router must forward.
const WINDOW_CORE: Duration = Duration::from_secs(2);

/// What all of them add up to.
#[derive(Default)]
pub struct RouterEvidence<'a> {
    /// Only the leader has any.
    pub all: Vec<RouterStatus<'a>>,
    /// Every router has forwarded without a failure since then.
    pub clean_since: Option<Time>,
    /// Every router has failed since then, or is newer than that.
    pub all_failed_since: Option<Time>,
    /// Of those that have not been clean again, when the last failed, and which.
    pub last_failure: Option<(Time, &'a str)>,
    /// For what happened after this, the metrics of some router are still to come.
    undecided_after: Option<Time>,
    /// One that answers, and does not have the published file.
    pub with_other_file: Option<&'a str>,
    /// Each has been asked since then.
    pub scraped_since: Option<Time>,
    all_have_published_file: bool,
    can_show_failures: bool,
    /// What their metrics cannot tell, and why.
    pub blind_spot: Option<BlindSpot>,
    /// There are some, and no sender can reach one.
    pub are_all_down: bool,
    /// Those to which they forward.
    pub write_ports: WritePorts,
}

pub struct RouterStatus<'a> {
    pub pod: &'a str,
    pub container: &'a Router,
    is_ready: bool,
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
pub enum RouterFile {
    Published,
    Other,
    Unknown,
}

/// What a router's latest window shows.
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

impl<'a> RouterEvidence<'a> {
    pub fn from_scrapes(input: &'a GuardInput) -> Self {
        let now = input.clock.now();
        let Some(scrapes) = input.sources.scrapes else {
            return Self { scraped_since: Some(now), ..Self::default() };
        };
        let addressing = &input.cluster.policy.addressing;
        let running = Router::running(input.cluster.snapshot, addressing);
        let mut all = Vec::new();
        for &(name, pod, router) in &running {
            if matches!(pod.condition, Condition::Available | Condition::Unready) {
                let scrapes = scrapes.for_port(pod, router.http_port);
                all.push(RouterStatus::new(name, pod, router, scrapes, input.sources.digests));
            }
        }
        let uses_capnproto = all.iter().any(|router| router.container.forwarding == Forwarding::CapnProto);
        let capnproto = addressing.capnproto_port.map(u16::from).or(uses_capnproto.then_some(CAPNPROTO_PORT));
        let undecided = all.iter().filter_map(|router| match router.window {
            ForwardingWindow::Clean(since) => Some(since),
            ForwardingWindow::Open => Some(Time::EPOCH),
            _ => None,
        });
        let failing = all.iter().filter(|router| router.is_failing);
        Self {
            clean_since: all.iter().map(RouterStatus::clean_since).min().flatten(),
            all_failed_since: all
                .iter()
                .map(|router| router.failed_after().max(router.created))
                .min()
                .flatten(),
            last_failure: failing.filter_map(|router| Some((router.failed_after()?, router.pod))).max(),
            undecided_after: undecided.min(),
            with_other_file: all
                .iter()
                .find(|router| router.file == RouterFile::Other)
                .map(|router| router.pod),
            scraped_since: scraped_since(&all, now),
            all_have_published_file: all_have_published_file(&all),
            can_show_failures: all.iter().any(RouterStatus::can_show_failures),
            blind_spot: blind_spot(&all),
            are_all_down: !running.is_empty() && !all.iter().any(|router| router.is_ready),
            write_ports: WritePorts { grpc: addressing.port.get(), capnproto },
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

    /// Whether a member that takes no writes would show in their counters, and nothing has since `time`.
    pub fn forward_cleanly_since(&self, time: Time) -> bool {
        self.can_show_failures && self.failing_since(time).is_none()
    }

    /// The file that they have all shown since `time`. One that is still to be asked may have another.
    pub(super) fn file_since(&self, time: Time) -> RouterFile {
        if self.with_other_file.is_some() || self.scraped_since < Some(time) {
            RouterFile::Other
        } else if self.all_have_published_file {
            RouterFile::Published
        } else {
            RouterFile::Unknown
        }
    }

    /// `None` if the next answers will tell.
    pub(super) fn why_file_is_unknown(&self) -> Option<BlindSpot> {
        if self.all.is_empty() {
            return Some(BlindSpot::NoRouter);
        }
        if self.are_all_down {
            return Some(BlindSpot::NoReadyRouter);
        }
        let router = self.all.iter().find(|router| router.is_ready && router.file == RouterFile::Unknown)?;
        let error = match router.target {
            Some(_) => router.scrapes?.error.clone(),
            None => Some(NoAnswer::NoAddress),
        };
        Some(match error {
            Some(why) => BlindSpot::RouterGivesNoAnswer(router.pod.into(), why),
            None => BlindSpot::NoFileHash(router.pod.into()),
        })
    }

    pub fn have_series_limits(&self) -> bool {
        self.all.iter().filter_map(|router| router.scrapes).any(|scrapes| scrapes.limits.are_any())
    }

    /// The lowest that any of them has.
    pub fn series_limit_of(&self, tenant: &str) -> Option<u64> {
        self.all.iter().filter_map(|router| router.scrapes?.limits.of(tenant)).min()
    }

    /// One that answers senders with a 5xx while its forwards time out.
    pub fn stalled(&self) -> Option<&'a str> {
        let is_stalled = |router: &&RouterStatus| {
            router.rose_lately(|counters| counters.server_errors)
                && router.rose_lately(|counters| counters.timed_out)
        };
        Some(self.all.iter().find(is_stalled)?.pod)
    }
}

impl<'a> RouterStatus<'a> {
    fn new(
        name: &'a str,
        pod: &Pod,
        router: &'a Router,
        scrapes: Option<&'a PodScrapes>,
        published: Option<Digests>,
    ) -> Self {
        let target = ScrapeTarget::new(name, pod, router.http_port);
        let answered = scrapes.filter(|scrapes| scrapes.error.is_none());
        let file = match answered.and_then(|scrapes| scrapes.latest()?.counters.config_hash) {
            Some(hash) if published.is_some_and(|published| published.include(hash)) => RouterFile::Published,
            Some(_) => RouterFile::Other,
            None => RouterFile::Unknown,
        };
        let last_failure = scrapes.and_then(|scrapes| scrapes.rises(|counters| counters.failed).next());
        let clean_since = scrapes.and_then(|scrapes| last_clean_window(scrapes, router));
        let window = match (router.forwarding, scrapes) {
            (Forwarding::CapnProto, _) => ForwardingWindow::CapnProto,
            (Forwarding::Unknown, _) => ForwardingWindow::UnknownFlags,
            _ if target.is_none() => ForwardingWindow::NoAnswer(NoAnswer::NoAddress),
            (_, None) => ForwardingWindow::Open,
            (_, Some(PodScrapes { error: Some(error), .. })) => ForwardingWindow::NoAnswer(error.clone()),
            _ if file != RouterFile::Published => ForwardingWindow::OtherFile,
            (_, Some(scrapes)) if is_idle(scrapes, router) => ForwardingWindow::Idle,
            _ => clean_since.map_or(ForwardingWindow::Open, ForwardingWindow::Clean),
        };
        Self {
            pod: name,
            container: router,
            is_ready: pod.condition == Condition::Available,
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

    fn can_show_failures(&self) -> bool {
        matches!(
            self.window,
            ForwardingWindow::Clean(_) | ForwardingWindow::Open | ForwardingWindow::OtherFile
        )
    }

    /// Within its latest window.
    fn rose_lately(&self, counter: fn(&Counters) -> u64) -> bool {
        let Some(scrapes) = self.scrapes else { return false };
        scrapes
            .rises(counter)
            .next()
            .is_some_and(|span| span.end + window(self.container) >= scrapes.heard_at)
    }

    fn failed_after(&self) -> Option<Time> {
        Some(self.last_failure.as_ref()?.start)
    }

    fn clean_since(&self) -> Option<Time> {
        if let ForwardingWindow::Clean(since) = self.window { Some(since) } else { None }
    }
}

fn window(router: &Router) -> Duration {
    match router.forwarding {
        Forwarding::Grpc { timeout, backoff } => backoff.saturating_add(WINDOW_CORE).saturating_add(timeout),
        Forwarding::CapnProto | Forwarding::Unknown => Duration::ZERO,
    }
}

/// When it began. Its forward must come after any back-off, or that write skipped the peer in question, and a
/// time-out before its end, or a copy of that write may still fail.
fn last_clean_window(scrapes: &PodScrapes, router: &Router) -> Option<Time> {
    let Forwarding::Grpc { timeout, backoff } = router.forwarding else { return None };
    let quiet_since = scrapes.steady_since(|counters| (counters.failed, counters.config_hash))?;
    let end = scrapes.latest()?.taken.start;
    let forward = scrapes.rises(|counters| counters.forwarded).find(|span| span.end + timeout <= end)?;
    Some(forward.start - backoff).filter(|&start| start >= quiet_since)
}

fn is_idle(scrapes: &PodScrapes, router: &Router) -> bool {
    let since = scrapes.steady_since(|counters| (counters.forwarded, counters.failed));
    since.zip(scrapes.latest()).is_some_and(|(since, latest)| since + window(router) <= latest.taken.start)
}

fn blind_spot(routers: &[RouterStatus]) -> Option<BlindSpot> {
    let Some(first) = routers.iter().find(|router| !router.can_show_failures()) else {
        return routers.is_empty().then_some(BlindSpot::NoRouter);
    };
    let is_alike = |router: &&RouterStatus| {
        std::mem::discriminant(&router.window) == std::mem::discriminant(&first.window)
    };
    let who = match routers.iter().filter(is_alike).count() {
        1 => first.pod.to_owned(),
        count => format!("{count} routers"),
    };
    Some(match &first.window {
        ForwardingWindow::NoAnswer(why) => BlindSpot::RouterGivesNoAnswer(who, why.clone()),
        ForwardingWindow::CapnProto => BlindSpot::CapnProto(who),
        ForwardingWindow::UnknownFlags => BlindSpot::UnknownFlags(who),
        _ => BlindSpot::NoTraffic(who),
    })
}

/// Of those that have an address. `None` if one of them is still to be asked.
fn scraped_since(routers: &[RouterStatus], now: Time) -> Option<Time> {
    let mut reachable = routers.iter().filter(|router| router.target.is_some());
    reachable.try_fold(now, |earliest, router| Some(earliest.min(router.scrapes?.heard_at)))
}

fn all_have_published_file(routers: &[RouterStatus]) -> bool {
    // One that is not Ready and shows no file is starting, and will load the newest.
    let mut serving =
        routers.iter().filter(|router| router.is_ready || router.file != RouterFile::Unknown).peekable();
    serving.peek().is_some() && serving.all(|router| router.file == RouterFile::Published)
}
