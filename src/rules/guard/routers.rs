//! What the readers' answers add up to. A reader's counters do not say at whom it fails, so this is of all rings.

use std::time::Duration;

use super::{
    group::GuardInput,
    scrapes::{PodScrapes, ScrapeTarget, Scrapes},
};
use crate::{
    model::{Condition, Forwarding, Pod, Reader, Warning},
    thanos::{Digests, NoAnswer},
    time::Time,
};

/// How long before a rule needs their answers pods are first asked, and how long a new leader asks at most.
pub const LOOK: Duration = Duration::from_secs(30);
/// The part of a window in which a reader must forward.
const WINDOW_CORE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Routers<'a> {
    pub scrapes: Option<&'a Scrapes>,
    pub readers: Vec<RouterStatus<'a>>,
    /// Every reader has been clean since then.
    pub clean_since: Option<Time>,
    /// Every reader has failed since then, or is newer than that.
    pub all_failed_since: Option<Time>,
    /// The reader that failed last, of those that have not been clean again, and when.
    pub failing: Option<(Time, &'a str)>,
    /// For what happened after this, the answers of some reader are still to come.
    pub undecided_after: Option<Time>,
    /// Every reader that can be asked has been since then.
    pub heard_at: Option<Time>,
    /// One that answers, and does not have the published file.
    pub behind: Option<&'a str>,
    /// What the readers' answers cannot tell, and why.
    pub blind_spot: Option<String>,
    /// [`LOOK`], and the longest window.
    pub lead_time: Duration,
}

pub struct RouterStatus<'a> {
    pub pod: &'a str,
    pub source: Option<ScrapeTarget>,
    pub window: ForwardingWindow,
    heard_at: Time,
    has_other_file: bool,
    /// No clean window has followed its last failure. Lost answers do not change that.
    is_failing: bool,
    last_failure: Option<Time>,
    created: Option<Time>,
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
    pub fn of(input: &'a GuardInput) -> Self {
        let Some(scrapes) = input.scrapes else { return Self::default() };
        let mut running = Reader::running(input.cluster.snapshot, &input.cluster.policy.addressing);
        running.retain(|(_, pod, _)| matches!(pod.condition, Condition::Available | Condition::Unready));
        let finding = |&(name, pod, reader): &(&'a str, &Pod, &Reader)| {
            RouterStatus::of(name, pod, reader, scrapes.of(pod, reader.http_port), input.digests)
        };
        let readers: Vec<_> = running.iter().map(finding).collect();
        let undecided = readers.iter().filter_map(|reader| match reader.window {
            ForwardingWindow::Clean(since) => Some(since),
            _ => (reader.window == ForwardingWindow::Open).then_some(Time::EPOCH),
        });
        let failing = readers.iter().filter(|reader| reader.is_failing);
        Self {
            scrapes: Some(scrapes),
            clean_since: readers.iter().map(RouterStatus::clean_since).min().flatten(),
            all_failed_since: readers
                .iter()
                .map(|reader| reader.last_failure.max(reader.created))
                .min()
                .flatten(),
            failing: failing.filter_map(|reader| Some((reader.last_failure?, reader.pod))).max(),
            undecided_after: undecided.min(),
            heard_at: readers
                .iter()
                .filter(|reader| reader.source.is_some())
                .map(|reader| reader.heard_at)
                .min(),
            behind: readers.iter().find(|reader| reader.has_other_file).map(|reader| reader.pod),
            blind_spot: blind_spot(&readers),
            lead_time: LOOK + running.iter().map(|(.., reader)| window(reader)).max().unwrap_or_default(),
            readers,
        }
    }

    pub fn fails_since(&self, time: Time) -> Option<&'a str> {
        self.failing.filter(|&(failed, _)| failed >= time).map(|(_, reader)| reader)
    }

    /// Whether a reader has failed since `time`, or may yet be found to.
    pub fn are_in_doubt_since(&self, time: Time) -> bool {
        self.fails_since(time).is_some() || self.undecided_after.is_some_and(|after| after < time)
    }

    pub fn of_receiver(&self, pod: Option<&Pod>) -> Option<&'a PodScrapes> {
        self.scrapes?.of(pod?, pod?.http_port)
    }

    /// Of all the reasons for no answer, only this one can be mended.
    pub fn warning(&self, input: &GuardInput) -> Option<Warning> {
        let is_blocked = |PodScrapes { source, error, .. }: &PodScrapes| {
            let pod =
                input.cluster.snapshot.pod(&source.pod).filter(|pod| pod.condition == Condition::Available);
            let own = pod.and_then(|pod| self.scrapes?.of(pod, Some(source.address.port())));
            matches!(error, Some(NoAnswer::NoConnection(_)))
                && own.is_some_and(|own| own.source == *source && own.latest().is_none())
        };
        let ScrapeTarget { pod, address, .. } = &self.scrapes?.all().find(|own| is_blocked(own))?.source;
        Some(Warning::MetricsBlocked { pod: pod.clone(), port: address.port() })
    }
}

impl<'a> RouterStatus<'a> {
    fn of(
        name: &'a str,
        pod: &Pod,
        reader: &Reader,
        answers: Option<&PodScrapes>,
        published: Option<Digests>,
    ) -> Self {
        let source = ScrapeTarget::new(name, pod, reader.http_port);
        let hash = answers
            .filter(|answers| answers.error.is_none())
            .and_then(|answers| answers.latest()?.counters.config_hash);
        let has_published_file = hash.zip(published).is_some_and(|(hash, published)| published.include(hash));
        let last_failure = answers.and_then(|answers| answers.rises(|counters| counters.failed).next());
        let proof = answers.and_then(|answers| last_clean_window(answers, reader));
        let window = match (reader.forwarding, answers) {
            (Forwarding::CapnProto, _) => ForwardingWindow::CapnProto,
            (Forwarding::Unknown, _) => ForwardingWindow::UnknownFlags,
            _ if source.is_none() => ForwardingWindow::NoAnswer(NoAnswer::NoAddress),
            (_, None) => ForwardingWindow::Open,
            (_, Some(PodScrapes { error: Some(error), .. })) => ForwardingWindow::NoAnswer(error.clone()),
            _ if !has_published_file => ForwardingWindow::OtherFile,
            (_, Some(answers)) if is_idle(answers, reader) => ForwardingWindow::Idle,
            _ => proof.map_or(ForwardingWindow::Open, ForwardingWindow::Clean),
        };
        Self {
            pod: name,
            heard_at: answers.map_or(Time::EPOCH, |answers| answers.heard_at),
            has_other_file: hash.is_some() && !has_published_file,
            is_failing: last_failure.is_some() && proof.is_none(),
            last_failure: last_failure.map(|span| span.start),
            created: pod.created,
            source,
            window,
        }
    }

    pub fn clean_since(&self) -> Option<Time> {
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
fn last_clean_window(answers: &PodScrapes, reader: &Reader) -> Option<Time> {
    let Forwarding::Grpc { timeout, backoff } = reader.forwarding else { return None };
    let (quiet_since, end) = (
        answers.steady_since(|counters| (counters.failed, counters.config_hash))?,
        answers.latest()?.taken.start,
    );
    let forward = answers.rises(|counters| counters.forwarded).find(|span| span.end + timeout <= end)?;
    Some(forward.start - backoff).filter(|&start| start >= quiet_since)
}

fn is_idle(answers: &PodScrapes, reader: &Reader) -> bool {
    let since = answers.steady_since(|counters| (counters.forwarded, counters.failed));
    since.zip(answers.latest()).is_some_and(|(since, latest)| since + window(reader) <= latest.taken.start)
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
