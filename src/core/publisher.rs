//! When to write the generated ConfigMap: a state machine without I/O. Each write is decided on the
//! version that it replaces, and none is repeated as it is.

use std::{collections::BTreeSet, time::Duration};

use super::{
    caches::CacheKind,
    configmap::{HashringsMap, MAX_FILE_BYTES, Metadata},
    pending_write::{PendingWrite, Urgency},
    view::View,
};
use crate::{
    model::{ApiError, Publication, Record},
    rules::{MembershipDecision, membership::RingChange},
    thanos::Loadable,
    time::{Clock, Time},
};

/// A change on account of a pod needs word from the API server that is at most this old.
const FRESH_ENOUGH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WriteMode {
    #[default]
    Real,
    /// Carries on as if each write had been made.
    DryRun,
}

/// A decision on its way into the generated ConfigMap.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub file: Loadable,
    pub record: Record,
    pub changes: Vec<RingChange>,
    pub found: Found,
    /// Whether routers get a different file, and not just a different record.
    pub changes_file: bool,
}

/// The state in which an update found the ConfigMap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Found {
    AsLeft,
    /// Never written by this controller.
    Foreign,
    Edited,
    Deleted,
}

/// What to do next about the file.
#[derive(Debug, PartialEq)]
pub enum PublishStep {
    Nothing,
    Reread(CacheKind),
    Send(Update),
    /// It counts as written without a call.
    Done(Update),
}

#[derive(Default)]
pub struct Publisher {
    /// The last members known. While in charge, the live ConfigMap is repaired from this.
    pub published: Publication,
    pub write: PendingWrite,
    /// The revision of the cache on which the last write was decided, and when it was sent.
    last_sent: Option<(u64, Time)>,
    /// The last update that failed, as far as we heard.
    unconfirmed: Option<Update>,
    /// The version that the last write made, and what it was meant to store.
    last_write: Option<(String, Publication)>,
    /// Since when the ConfigMap has differed from what that write sent.
    pub altered: Option<(Alteration, Time)>,
    /// The pods whose wanted move has had fresh word, so that a retry needs no other.
    confirmed: BTreeSet<String>,
    pub metadata: Metadata,
    min_interval: Duration,
    mode: WriteMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alteration {
    Contents,
    Metadata,
}

/// How far an update is in the live ConfigMap.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UpdateProgress {
    Unwritten,
    Complete,
    /// It was written, and reads back otherwise.
    Altered(Alteration),
}

impl Publisher {
    pub fn new(metadata: Metadata, min_interval: Duration, mode: WriteMode) -> Self {
        Self { metadata, min_interval, mode, ..Self::default() }
    }

    /// Takes the live ConfigMap for the truth, unless it is absent or unreadable.
    pub fn adopt(&mut self, live: &View<HashringsMap>) {
        self.write = PendingWrite::default();
        self.unconfirmed = None;
        self.last_write = None;
        self.altered = None;
        if let Some(live) = live.only().and_then(HashringsMap::publication) {
            self.published = live;
        }
    }

    /// A write can land although its answer is lost. To take it for an edit would undo it.
    pub fn landed_after_all(&mut self, live: &View<HashringsMap>) -> Option<Update> {
        let file = live.only()?.file.as_ref().ok()?;
        let update = self.unconfirmed.take_if(|update| update.changes_file && file == update.file.rings())?;
        Some(self.commit(update))
    }

    /// `pods_heard_at` is the last sign of life of their watch, if they can be seen.
    pub fn step(
        &mut self,
        wanted: &MembershipDecision,
        live: &View<HashringsMap>,
        pods_heard_at: Option<Time>,
        clock: &Clock,
    ) -> PublishStep {
        let now = clock.now();
        let is_fresh = pods_heard_at.is_none_or(|heard_at| now.since(heard_at) <= FRESH_ENOUGH);
        let moving = wanted.changes.iter().flat_map(RingChange::moved_by_pods);
        self.confirmed = moving.filter(|&pod| is_fresh || self.confirmed.contains(pod)).cloned().collect();

        let Some(file) = &wanted.file else { return PublishStep::Nothing };
        if !live.is_current() {
            return PublishStep::Nothing;
        }
        let has_caught_up = self.last_sent.is_none_or(|(revision, _)| revision != live.revision);
        if self.write.await_echo(has_caught_up, clock) {
            return PublishStep::Reread(CacheKind::Generated);
        }
        if !self.write.is_idle() {
            return PublishStep::Nothing;
        }
        let update = self.update(file.clone(), &wanted.record, wanted.changes.clone(), live.only());
        let progress = live.only().map_or(UpdateProgress::Unwritten, |live| self.progress(&update, live));
        let since = self.altered.map_or(now, |(_, since)| since);
        self.altered =
            if let UpdateProgress::Altered(alteration) = progress { Some((alteration, since)) } else { None };

        if progress != UpdateProgress::Unwritten || self.mode == WriteMode::DryRun {
            self.write = PendingWrite::default();
            let is_news = !self.published.rings.serves_as(file.rings());
            let update = self.commit(update);
            return if is_news { PublishStep::Done(update) } else { PublishStep::Nothing };
        }
        let after_interval = self.last_sent.map(|(_, time)| time + self.min_interval);
        if self.write.retry_at(Urgency::High).or(after_interval).is_some_and(|time| !clock.has_reached(time))
        {
            return PublishStep::Nothing;
        }
        // A stalled watch looks just like a quiet one, and a pod may have changed since.
        let Some(update) = self.confirmed_part(update, live.only()) else {
            return PublishStep::Reread(CacheKind::Pods);
        };
        self.last_sent = Some((live.revision, now));
        self.write.sent();
        PublishStep::Send(update)
    }

    /// `answer` is the new version. Returns the update if it was written.
    pub fn answered(&mut self, update: Update, answer: Result<&str, &ApiError>, now: Time) -> Option<Update> {
        self.write.answered(answer.map(drop), now);
        match answer {
            Ok(version) => {
                let update = self.commit(update);
                self.last_write = Some((version.into(), self.published.clone()));
                return Some(update);
            }
            Err(error) if error.is_conflict() => {}
            Err(_) => self.unconfirmed = Some(update),
        }
        None
    }

    fn progress(&self, update: &Update, live: &HashringsMap) -> UpdateProgress {
        let was_sent = self.last_write.as_ref().is_some_and(|(version, sent)| {
            live.version() == version
                && sent.rings.serves_as(update.file.rings())
                && sent.record == update.record
        });
        let lacking = if update.changes_file || !live.stores(&update.record) {
            Alteration::Contents
        } else if !self.metadata.is_on(live) {
            Alteration::Metadata
        } else {
            return UpdateProgress::Complete;
        };
        if was_sent { UpdateProgress::Altered(lacking) } else { UpdateProgress::Unwritten }
    }

    /// One ring's wait for word of its pods delays no other ring.
    fn confirmed_part(&self, update: Update, live: Option<&HashringsMap>) -> Option<Update> {
        let is_unconfirmed =
            |change: &&RingChange| change.moved_by_pods().any(|pod| !self.confirmed.contains(pod));
        let waiting: BTreeSet<_> =
            update.changes.iter().filter(is_unconfirmed).map(|change| &change.ring).collect();
        if waiting.is_empty() {
            return Some(update);
        }
        let others: Vec<_> =
            update.changes.iter().filter(|change| !waiting.contains(&change.ring)).cloned().collect();
        // The record is of all rings, so a change that needs an entry there goes with the rest.
        if others.is_empty() || others.iter().flat_map(RingChange::moved_by_pods).next().is_some() {
            return None;
        }
        let room = live.map_or(MAX_FILE_BYTES, HashringsMap::room);
        let file = update.file.keeping(&self.published.rings, |ring| waiting.contains(&ring.name), room)?;
        Some(self.update(file, &self.published.record, others, live))
    }

    fn update(
        &self,
        file: Loadable,
        record: &Record,
        changes: Vec<RingChange>,
        live: Option<&HashringsMap>,
    ) -> Update {
        let holds =
            |rings| live.is_some_and(|live| live.file.as_ref().is_ok_and(|file| file.serves_as(rings)));
        let found = match live {
            _ if self.published.rings.0.is_empty() => Found::AsLeft,
            None => Found::Deleted,
            Some(_) if !holds(&self.published.rings) => Found::Edited,
            Some(live) if live.record_annotation().is_none() => Found::Foreign,
            Some(_) => Found::AsLeft,
        };
        let changes_file = !holds(file.rings());
        Update { file, record: record.clone(), changes, found, changes_file }
    }

    fn commit(&mut self, update: Update) -> Update {
        self.published = Publication { rings: update.file.rings().clone(), record: update.record.clone() };
        self.unconfirmed = None;
        update
    }
}

#[cfg(test)]
mod tests;
