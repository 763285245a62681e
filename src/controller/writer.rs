//! When to write the generated ConfigMap: a state machine without I/O. Each write is decided on the
//! version that it replaces, and none is repeated as it is.

use std::time::Duration;

use super::pacer::{Action, Pacer};
use crate::{
    cluster::{ApiError, HashringsMap, View},
    hashring::Loadable,
    membership::{Decision, Publication, Record, RingChange},
    time::Time,
};

/// A change on account of a pod needs word from the API server that is at most this old.
const FRESH_ENOUGH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effects {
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

pub struct Writer {
    /// The last members known. While in charge, the live ConfigMap is repaired from this.
    pub published: Publication,
    pub pacer: Pacer,
    /// The last update that failed, as far as we heard.
    unconfirmed: Option<Update>,
    min_interval: Duration,
    effects: Effects,
}

impl Writer {
    pub fn new(min_interval: Duration, effects: Effects) -> Self {
        Self {
            published: Publication::default(),
            pacer: Pacer::default(),
            unconfirmed: None,
            min_interval,
            effects,
        }
    }

    /// Takes the live ConfigMap for the truth, unless it is absent or unreadable.
    pub fn adopt(&mut self, live: &View<HashringsMap>) {
        self.pacer.reset();
        self.unconfirmed = None;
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
        wanted: &Decision,
        live: &View<HashringsMap>,
        pods_heard_at: Option<Time>,
        now: Time,
    ) -> Action<Update> {
        let Some(file) = wanted.file.as_ref().filter(|_| live.is_current()) else { return Action::Nothing };
        if let Some(action) = self.pacer.catch_up(live.revision, now) {
            return action;
        }
        let update = self.update(file, wanted, live.only());
        let is_stored = !update.changes_file && live.only().is_some_and(|live| live.stores(&update.record));
        if is_stored || self.effects == Effects::DryRun {
            self.pacer.reset();
            let is_news = !self.published.rings.serves_as(file.rings());
            let update = self.commit(update);
            return if is_news { Action::Done(update) } else { Action::Nothing };
        }
        if let Some(action) = self.pacer.pause(now) {
            return action;
        }
        let rests_on_pods = update.changes.iter().any(RingChange::rests_on_pods);
        if rests_on_pods && pods_heard_at.is_some_and(|heard_at| now.since(heard_at) > FRESH_ENOUGH) {
            return Action::ReadPodsAgain;
        }
        self.pacer.sent(live.revision, now + self.min_interval);
        Action::Send(update)
    }

    /// Returns the update if it was written.
    pub fn answered(&mut self, update: Update, error: Option<&ApiError>, now: Time) -> Option<Update> {
        self.pacer.answered(error, now);
        match error {
            None => return Some(self.commit(update)),
            Some(error) if error.is_conflict() => {}
            Some(_) => self.unconfirmed = Some(update),
        }
        None
    }

    fn update(&self, file: &Loadable, wanted: &Decision, live: Option<&HashringsMap>) -> Update {
        let holds =
            |rings| live.is_some_and(|live| live.file.as_ref().is_ok_and(|file| file.serves_as(rings)));
        let found = match live {
            _ if self.published.rings.0.is_empty() => Found::AsLeft,
            None => Found::Deleted,
            Some(_) if !holds(&self.published.rings) => Found::Edited,
            Some(live) if live.record_annotation().is_none() => Found::Foreign,
            Some(_) => Found::AsLeft,
        };
        let (record, changes) = (wanted.record.clone(), wanted.changes.clone());
        Update { changes_file: !holds(file.rings()), file: file.clone(), record, changes, found }
    }

    fn commit(&mut self, update: Update) -> Update {
        self.published = Publication { rings: update.file.rings().clone(), record: update.record.clone() };
        self.unconfirmed = None;
        update
    }
}

#[cfg(test)]
mod tests;
