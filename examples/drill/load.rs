//! Ten writes a second that are never retried, and a querier that is asked for those that were acknowledged.

use std::{
    collections::{BTreeSet, HashSet},
    fmt,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use serde::Deserialize;
use testbed::remote_write::{self, SERIES, unix_millis};

use crate::{cluster::Cluster, layout::Layout, sender::Sender};

const TENANT: &str = "drill";
const PERIOD: Duration = Duration::from_millis(100);
/// Writes take turns among this many batches of series, so that a slow one is not overtaken in its own.
const BATCHES: u64 = 128;
/// That of the routers.
const FORWARD_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Tally {
    pub writes: usize,
    pub failed: usize,
    /// Those of them that waited for the whole time-out.
    pub stalled: usize,
    /// Acknowledged samples that some query lacked.
    pub unreadable: usize,
    /// Those that the last queries lacked, once all was over.
    pub missing: usize,
    pub failed_queries: usize,
}

#[derive(Default)]
struct Log {
    /// The batch and the time of each write.
    acknowledged: Mutex<Vec<(u64, u64)>>,
    /// What Thanos or the proxy said, and after how long.
    failures: Mutex<Vec<(String, Duration)>>,
    is_over: AtomicBool,
}

/// What the querier lacked, by time and series.
#[derive(Default)]
struct Gaps {
    samples: BTreeSet<(u64, u32)>,
    failed_queries: usize,
}

#[derive(Deserialize)]
struct Answer {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: Labels,
    values: Vec<(f64, String)>,
}

#[derive(Deserialize)]
struct Labels {
    n: String,
}

pub fn during(
    cluster: &Cluster,
    layout: Layout,
    operation: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<Tally> {
    let (log, mut gaps) = (Log::default(), Gaps::default());
    let sender = Sender::connect(cluster, layout.connections());
    thread::scope(|scope| {
        scope.spawn(|| write(&sender, &log));
        scope.spawn(|| {
            while !log.is_over.load(Relaxed) {
                thread::sleep(Duration::from_secs(1));
                sender.follow_service();
            }
        });
        scope.spawn(|| read(cluster, &log, &mut gaps));
        let result = operation();
        log.is_over.store(true, Relaxed);
        result
    })?;
    let mut last = Gaps::default();
    (0..BATCHES).for_each(|batch| last.look_at(batch, cluster, &log));
    let missing = last.samples.len();
    gaps.samples.extend(last.samples);
    gaps.failed_queries += last.failed_queries;
    if let Some((answer, _)) = log.failures.lock().unwrap().first() {
        let body = answer.rsplit("\r\n\r\n").next().unwrap_or_default();
        eprintln!("  the first failure: {body:?}");
    }
    Ok(Tally { missing, ..log.tally(&gaps) })
}

/// Whether one write succeeds and is read back, as before an operation. No operation writes this batch.
pub fn works(cluster: &Cluster) -> bool {
    let (log, mut gaps) = (Log::default(), Gaps::default());
    log.send(BATCHES, &Sender::connect(cluster, 1));
    gaps.look_at(BATCHES, cluster, &log);
    log.failures.into_inner().unwrap().len() + gaps.samples.len() + gaps.failed_queries == 0
}

/// Another tenant meanwhile writes that many percent of the series. Returns how many of its writes failed.
pub fn with_more_series(
    cluster: &Cluster,
    percent: u64,
    operation: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<usize> {
    let (address, path) = cluster.proxy_to("services", "thanos-receive-router", 19291);
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let batches = (2 * BATCHES..).take((BATCHES * percent / 100) as usize);
            let mut failed = 0;
            for batch in batches.cycle().take_while(|_| !is_over.load(Relaxed)) {
                let answer = remote_write::send_at(&format!("{address}{path}"), "more", batch, unix_millis());
                failed += usize::from(answer.is_err());
                thread::sleep(2 * PERIOD);
            }
            failed
        });
        let result = operation();
        is_over.store(true, Relaxed);
        result.map(|()| writer.join().expect("it only sends"))
    })
}

fn write(sender: &Sender, log: &Log) {
    thread::scope(|scope| {
        for batch in (0..BATCHES).cycle().take_while(|_| !log.is_over.load(Relaxed)) {
            scope.spawn(move || log.send(batch, sender));
            thread::sleep(PERIOD);
        }
    });
}

/// Each second it reads the whole history of the batch that was written last.
fn read(cluster: &Cluster, log: &Log, gaps: &mut Gaps) {
    let mut shown = Instant::now();
    while !log.is_over.load(Relaxed) {
        thread::sleep(Duration::from_secs(1));
        let latest = log.acknowledged.lock().unwrap().last().copied();
        latest.into_iter().for_each(|(batch, _)| gaps.look_at(batch, cluster, log));
        if shown.elapsed() >= Duration::from_secs(30) {
            eprintln!("  so far: {}", log.tally(gaps));
            shown = Instant::now();
        }
    }
}

impl Log {
    fn send(&self, batch: u64, sender: &Sender) {
        let (began, time) = (Instant::now(), unix_millis());
        match sender.send(TENANT, batch, time) {
            Ok(()) => self.acknowledged.lock().unwrap().push((batch, time)),
            Err(answer) => self.failures.lock().unwrap().push((answer, began.elapsed())),
        }
    }

    fn tally(&self, gaps: &Gaps) -> Tally {
        let failures = self.failures.lock().unwrap();
        let failed = failures.len();
        let stalled = failures.iter().filter(|(_, time)| *time >= FORWARD_TIMEOUT).count();
        let writes = self.acknowledged.lock().unwrap().len() + failed;
        Tally {
            writes,
            failed,
            stalled,
            unreadable: gaps.samples.len(),
            missing: 0,
            failed_queries: gaps.failed_queries,
        }
    }
}

impl Gaps {
    fn look_at(&mut self, batch: u64, cluster: &Cluster, log: &Log) {
        let acknowledged = log.acknowledged.lock().unwrap().clone();
        let times: Vec<_> =
            acknowledged.into_iter().filter(|&(own, _)| own == batch).map(|(_, time)| time).collect();
        let Some((first, last)) = times.iter().min().zip(times.iter().max()) else { return };
        let Some(found) = query(cluster, batch, *first, *last) else { return self.failed_queries += 1 };
        let expected = times.iter().flat_map(|&time| (0..SERIES).map(move |series| (time, series)));
        self.samples.extend(expected.filter(|sample| !found.contains(sample)));
    }
}

/// Every copy counts, and a store that does not answer is passed over, as in a querier's default.
fn query(cluster: &Cluster, batch: u64, first: u64, last: u64) -> Option<HashSet<(u64, u32)>> {
    let (address, path) = cluster.proxy_to("services", "query", 10902);
    let (end, seconds) = (last / 1_000 + 1, (last - first) / 1_000 + 3);
    let selector = format!("probe%7Bbatch=%22{batch}%22%7D%5B{seconds}s%5D");
    let (_, text) =
        testbed::http_get(address, &format!("{path}/api/v1/query?dedup=false&time={end}&query={selector}"))
            .ok()?;
    let series = serde_json::from_str::<Answer>(&text).ok()?.data.result;
    let samples =
        series.iter().flat_map(|own| own.values.iter().map(move |&(time, _)| (time, &own.metric.n)));
    samples.map(|(time, n)| Some(((time * 1_000.0).round() as u64, n.parse().ok()?))).collect()
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { writes, failed, stalled, unreadable, failed_queries, .. } = self;
        write!(
            f,
            "{failed} of {writes} writes failed ({stalled} by a time-out), {unreadable} samples were unreadable, {failed_queries} queries failed"
        )
    }
}
