//! `sync`: carries the generated file to a router in milliseconds, where the kubelet takes a minute.

mod file;

use std::{convert::Infallible, path::PathBuf, time::Duration};

use anyhow::bail;
use tokio::sync::watch;
use tracing::Level;

use crate::{
    cli::{arguments::SyncArgs, flags::Flags},
    core::HashringsMap,
    daemon::{
        Reply,
        http::{self},
    },
    k8s::{Cache, Tasks, follow_generated},
    model::ApiError,
    status::{Finding, Notice, Notifier, Page, timestamp},
    thanos::{Digests, FileError, Hashrings},
    time::{Clock, Time},
    words::span,
};

/// How often the file is checked when nothing happens, in case it was removed or a write failed.
const RECHECK: Duration = Duration::from_secs(5);

struct Syncer {
    generated: Cache<HashringsMap>,
    name: String,
    path: PathBuf,
    notifier: Notifier,
    /// The file as last read, and its digests if Thanos could parse it.
    on_disk: Option<(String, Option<Digests>)>,
    has_had_file: bool,
    state: SyncState,
}

#[derive(Clone, Default)]
struct SyncState {
    /// Of the file on disk, if there is a usable one.
    file: Option<Digests>,
    error: Option<SyncError>,
    writes: u64,
    failed_writes: u64,
    last_write: Option<Time>,
}

/// Why the file may not be what the ConfigMap holds.
#[derive(Clone, Debug, thiserror::Error)]
enum SyncError {
    #[error("the ConfigMap has not been read yet")]
    Starting,
    #[error("{0}")]
    Api(ApiError),
    #[error("the ConfigMap {0} cannot be used: {1}")]
    Source(String, FileError),
    #[error("cannot write {0}: {1}; check --output and its volume")]
    Disk(PathBuf, String),
}

pub async fn run(flags: &Flags, args: &SyncArgs) -> anyhow::Result<()> {
    let termination = super::termination()?;
    let (api, generated) = (flags.api().await?, flags.generated()?);
    let mut tasks = Tasks::default();
    let syncer = Syncer {
        generated: follow_generated(&generated, &api, &mut tasks),
        name: generated.name,
        path: args.output.clone(),
        notifier: Notifier::default(),
        on_disk: None,
        has_had_file: false,
        state: SyncState::default(),
    };
    if args.once {
        return tokio::select! {
            result = tasks.supervise(syncer.once(args.timeout)) => result,
            _ = termination => bail!("stopped before the file was written"),
        };
    }

    let listener = http::listen(&flags.daemon.internal_addr.0).await?;
    let (sender, state) = watch::channel(SyncState::default());
    tasks.spawn(syncer.forever(sender));
    tasks.spawn(http::serve(listener, move |path| {
        let state = state.borrow();
        let words = state.error.as_ref().map_or("the file is current\n".into(), |error| format!("{error}\n"));
        match path {
            "/metrics" => Some(Reply::metrics(state.metrics())),
            "/readyz" => Some(Reply::probe(state.file.is_some(), words)),
            "/healthz" => Some(Reply::probe(true, words)),
            _ => None,
        }
    }));
    tasks.supervise(termination).await
}

impl Syncer {
    async fn forever(mut self, state: watch::Sender<SyncState>) -> Infallible {
        loop {
            self.step();
            state.send_replace(self.state.clone());
            tokio::time::timeout(RECHECK, self.generated.changed()).await.ok();
        }
    }

    async fn once(mut self, timeout: Duration) -> anyhow::Result<()> {
        let deadline = Time::now() + timeout;
        loop {
            self.step();
            match &self.state.error {
                None => return Ok(()),
                Some(SyncError::Starting) => self.generated.changed().await,
                Some(error @ SyncError::Disk(..)) => bail!("{error}"),
                // An old ring is better than a router that cannot start.
                Some(_) if self.state.file.is_some() => return Ok(()),
                Some(error) => tokio::select! {
                    () = self.generated.changed() => {}
                    () = deadline.reached() => bail!("no file after {}: {error}", span(timeout)),
                },
            }
        }
    }

    fn step(&mut self) {
        self.has_had_file |= self.on_disk.is_some();
        self.read_disk();
        self.state.error = self.copy().err();
        self.state.file = self.on_disk.as_ref().and_then(|(_, digests)| *digests);

        let error = self.state.error.as_ref().and_then(|error| Some((error.recovery()?, error.to_string())));
        let problem = error.iter().map(|(recovery, message)| Finding {
            key: (*recovery).into(),
            recovery: Some(recovery),
            ..Finding::new(Level::ERROR, message.clone())
        });
        let polling = self.generated.view().polling_warning();
        let findings: Vec<_> =
            problem.chain(polling.map(|warning| Finding::new(Level::WARN, warning))).collect();
        self.notifier.report(&findings, &Clock::at(Time::now())).iter().for_each(Notice::log);
    }

    fn read_disk(&mut self) {
        let text = std::fs::read_to_string(&self.path).ok();
        if text.as_ref() != self.on_disk.as_ref().map(|(text, _)| text) {
            self.on_disk = text.map(|text| {
                let digests = Hashrings::read(&text).is_ok().then(|| Digests::from_text(&text));
                (text, digests)
            });
        }
    }

    fn copy(&mut self) -> Result<(), SyncError> {
        let view = self.generated.view();
        if let Some(error) = &view.error {
            return Err(SyncError::Api(error.clone()));
        }
        view.objects.as_ref().ok_or(SyncError::Starting)?;
        let unusable = |error| SyncError::Source(self.name.clone(), error);
        let source = view.only().ok_or_else(|| unusable(FileError::NoConfigMap))?;
        let rings = source.file.as_ref().map_err(|error| unusable(error.clone()))?;
        let text = source.text().unwrap_or_default();
        if self.on_disk.as_ref().is_some_and(|(on_disk, _)| on_disk == text) {
            return Ok(());
        }

        let inode = file::replace(&self.path, text).map_err(|error| {
            self.state.failed_writes += 1;
            SyncError::Disk(self.path.clone(), error.to_string())
        })?;
        if inode == file::Inode::New && self.has_had_file {
            tracing::warn!(
                "the file was deleted, and Thanos does not watch the new one: changes now wait for its \
                 --receive.hashrings-file-refresh-interval; restart this pod"
            );
        }
        let endpoints: usize = rings.0.iter().map(|ring| ring.endpoints.len()).sum();
        tracing::info!(path = %self.path.display(), rings = rings.0.len(), endpoints, "wrote the file");
        self.on_disk = Some((text.into(), source.digests));
        self.state.writes += 1;
        self.state.last_write = Some(Time::now());
        Ok(())
    }
}

impl SyncError {
    /// What to log when it is over. Starting is not worth a line.
    fn recovery(&self) -> Option<&'static str> {
        match self {
            Self::Starting => None,
            Self::Api(_) => Some("the ConfigMap can be seen again"),
            Self::Source(..) => Some("the ConfigMap is no longer known to be unusable"),
            Self::Disk(..) => Some("no write of the file is failing any more"),
        }
    }
}

impl SyncState {
    fn metrics(&self) -> prometheus::Result<String> {
        let page = Page::new()?;
        let is_current = self.error.is_none() && self.file.is_some();
        page.gauge(
            "sync_current",
            "1 while the file is known to equal the ConfigMap.",
            Some(is_current.into()),
        )?;
        page.counter("sync_writes_total", "Writes of the file.", self.writes)?;
        page.counter("sync_write_errors_total", "Writes of the file that failed.", self.failed_writes)?;
        page.gauge(
            "sync_last_write_timestamp_seconds",
            "When the file was last written.",
            Some(timestamp(self.last_write)),
        )?;
        page.hashes("sync_file", "The file", self.file)?;
        page.into_text()
    }
}
