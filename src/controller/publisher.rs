//! The only place that writes the generated ConfigMap: one write at a time, spaced out, and always
//! decided on the version that it replaces.

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};

use crate::{
    cluster::{Api, ApiError, ConfigMapRef, Fault, HashringsMap, Mirror, Retry, View},
    membership::{Decision, Publication, RingChange},
    time::Time,
};

/// How long the watch gets to show a write before the ConfigMap is read again.
const ECHO_PATIENCE: Duration = Duration::from_millis(500);

/// A decision on its way into the generated ConfigMap.
pub struct Update {
    pub publication: Publication,
    pub changes: Vec<RingChange>,
    pub found: Found,
    /// Whether routers get a different file, and not just a different record.
    pub changes_file: bool,
    pub uid: Option<String>,
}

/// The state in which an update found the ConfigMap.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Found {
    AsLeft,
    /// Never written by this controller.
    Foreign,
    Edited,
    Deleted,
}

pub struct Publisher {
    api: Api,
    generated: ConfigMapRef,
    min_interval: Duration,
    phase: Phase,
    /// The last update that failed, as far as we heard.
    unconfirmed: Option<Update>,
    /// The record annotation as it was last known to be right.
    record_annotation: Option<String>,
    next_write_allowed: Option<Time>,
    retry: Retry,
    fault: Option<Fault>,
}

/// The ConfigMap's uid, or why the write failed.
type Written = Result<Option<String>, ApiError>;

enum Phase {
    Idle,
    Sending {
        call: BoxFuture<'static, (Update, Written)>,
        based_on: u64,
    },
    /// The view still shows the revision that the last write has outdated.
    AwaitingEcho {
        based_on: u64,
        reread_at: Time,
    },
}

impl Update {
    pub fn new(decision: &Decision, known: &Publication, live: Option<&HashringsMap>) -> Self {
        let file = live.and_then(|live| live.file.as_ref().ok());
        let found = match live {
            _ if known.rings.0.is_empty() => Found::AsLeft,
            None => Found::Deleted,
            Some(_) if !file.is_some_and(|file| file.serves_as(&known.rings)) => Found::Edited,
            Some(live) if live.record_annotation().is_none() => Found::Foreign,
            Some(_) => Found::AsLeft,
        };
        Self {
            changes_file: !file.is_some_and(|file| file.serves_as(&decision.publication.rings)),
            publication: decision.publication.clone(),
            changes: decision.changes.clone(),
            uid: live.and_then(HashringsMap::uid).map(Into::into),
            found,
        }
    }
}

impl Publisher {
    pub fn new(api: &Api, generated: ConfigMapRef, min_interval: Duration) -> Self {
        Self {
            api: api.clone(),
            generated,
            min_interval,
            phase: Phase::Idle,
            unconfirmed: None,
            record_annotation: None,
            next_write_allowed: None,
            retry: Retry::default(),
            fault: None,
        }
    }

    pub fn take_over(&mut self, live: Option<&HashringsMap>) {
        self.stand_down();
        self.record_annotation = live.and_then(HashringsMap::record_annotation).map(Into::into);
    }

    /// Abandons any write under way.
    pub fn stand_down(&mut self) {
        (self.phase, self.unconfirmed, self.fault) = (Phase::Idle, None, None);
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    pub fn next_write_allowed(&self) -> Option<Time> {
        self.next_write_allowed
    }

    /// Fails while the view may be behind our own write, with the time at which to ask again.
    pub fn check_idle(&mut self, generated: &Mirror<HashringsMap>, now: Time) -> Result<(), Option<Time>> {
        match self.phase {
            Phase::Sending { .. } => Err(None),
            Phase::AwaitingEcho { based_on, reread_at } if based_on == generated.view().revision => {
                if now >= reread_at {
                    generated.reread();
                }
                Err((now < reread_at).then_some(reread_at))
            }
            Phase::AwaitingEcho { .. } | Phase::Idle => {
                self.phase = Phase::Idle;
                Ok(())
            }
        }
    }

    /// Whether `live` makes a write of `wanted` needless.
    pub fn is_stored(&mut self, wanted: &Publication, live: Option<&HashringsMap>) -> bool {
        let Some(live) = live else { return false };
        let is_stored = live.file.as_ref().is_ok_and(|file| file.serves_as(&wanted.rings))
            && (live.record_annotation() == self.record_annotation.as_deref()
                || live.record().as_ref() == Some(&wanted.record));
        if is_stored {
            self.take_over(Some(live));
        }
        is_stored
    }

    /// A write can land although its answer is lost. To take it for an edit would undo it.
    pub fn landed_after_all(&mut self, generated: &View<HashringsMap>) -> Option<Update> {
        let file =
            generated.only()?.file.as_ref().ok().filter(|_| !matches!(self.phase, Phase::Sending { .. }))?;
        self.unconfirmed.take_if(|update| update.changes_file && *file == update.publication.rings)
    }

    /// Starts a write, which is given up at `deadline`.
    pub fn send(
        &mut self,
        update: Update,
        live: &View<HashringsMap>,
        base: Option<&HashringsMap>,
        deadline: Time,
        now: Time,
    ) {
        let write = self.generated.write(&update.publication, live.only(), base);
        let call = write.send(self.api.clone(), deadline).map(|result| (update, result));
        self.phase = Phase::Sending { call: call.boxed(), based_on: live.revision };
        self.next_write_allowed = Some(now + self.min_interval);
    }

    /// Resolves when the write under way ends, and never while there is none.
    pub async fn finished(&mut self) -> Result<Update, ApiError> {
        let Phase::Sending { call, based_on } = &mut self.phase else { return std::future::pending().await };
        let ((update, result), based_on, now) = (call.await, *based_on, Time::now());
        match result {
            Ok(uid) => {
                self.phase = Phase::AwaitingEcho { based_on, reread_at: now + ECHO_PATIENCE };
                self.record_annotation = Some(update.publication.record.to_annotation());
                (self.retry, self.unconfirmed, self.fault) = (Retry::default(), None, None);
                Ok(Update { uid, ..update })
            }
            Err(error) => {
                let is_outdated = error.is_conflict() || error.is_not_found();
                self.phase =
                    if is_outdated { Phase::AwaitingEcho { based_on, reread_at: now } } else { Phase::Idle };
                self.next_write_allowed = Some(now + self.retry.pause_after(&error));
                if !error.is_conflict() {
                    self.unconfirmed = Some(update);
                    Fault::raise(&mut self.fault, error.clone(), now);
                }
                Err(error)
            }
        }
    }
}
