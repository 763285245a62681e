//! The one loop: wake, decide, publish, report.
//!
//! A pass never waits. Reads arrive through mirrors, the write runs beside the loop, and every pass
//! ends in a report, so no pending error can keep the status from following the cluster.

mod observer;
mod publisher;
mod reporter;

use std::{convert::Infallible, time::Duration};

use tokio::sync::watch;

pub use observer::Observer;
use publisher::{Publisher, Update};
use reporter::Reporter;

use crate::{
    cluster::{Annotator, Api, ConfigMapRef, Leadership, Recorder, Selector, Target, Tasks, Term},
    membership::{Decision, Policy},
    observe::status::{Role, Status, Topic},
    time::Time,
};

/// The longest time between two passes, by which `/healthz` knows that the loop is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(30);
/// A change on account of a pod needs word from the API server that is at most this old.
const FRESH_ENOUGH: Duration = Duration::from_secs(1);

pub struct Settings {
    pub target: Target,
    pub base: ConfigMapRef,
    pub policy: Policy,
    pub min_write_interval: Duration,
    /// Which pods to annotate after a change, and with which key.
    pub annotate: Option<(Selector, String)>,
    pub effects: Effects,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effects {
    Real,
    /// Carries on as if each write had been made.
    DryRun,
}

pub struct Controller {
    observer: Observer,
    publisher: Publisher,
    reporter: Reporter,
    annotator: Option<Annotator>,
    effects: Effects,
    leadership: watch::Receiver<Leadership>,
    /// The start of the term for which this process has taken over the generated ConfigMap.
    in_charge_since: Option<Time>,
}

impl Controller {
    pub fn start(
        api: &Api,
        settings: Settings,
        leadership: watch::Receiver<Leadership>,
        tasks: &mut Tasks,
    ) -> Self {
        let Settings { target, base, policy, min_write_interval, annotate, effects } = settings;
        let observer = Observer::start(api, &target, base, policy, tasks);
        let writes = effects == Effects::Real;
        let annotator = (annotate.filter(|_| writes))
            .map(|(selector, key)| Annotator::start(api, &observer.cluster, selector, key, tasks));
        let recorder = writes.then(|| Recorder::start(api, &target.generated.name, tasks));
        Self {
            reporter: Reporter::new(observer.status(None, Role::Standby, Time::now()), recorder),
            publisher: Publisher::new(api, target.generated, min_write_interval),
            observer,
            annotator,
            effects,
            leadership,
            in_charge_since: None,
        }
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.reporter.subscribe()
    }

    pub async fn run(mut self) -> Infallible {
        loop {
            let wake = self.pass(Time::now());
            let annotation_fault = self.annotator.as_mut().map(|annotator| &mut annotator.fault);
            tokio::select! {
                outcome = self.publisher.finished() => match outcome {
                    Ok(update) => self.commit(update),
                    Err(error) => self.reporter.write_failed(&error),
                },
                () = self.observer.changed() => {}
                () = changed(Some(&mut self.leadership)) => {}
                () = changed(annotation_fault) => {}
                () = changed(self.reporter.event_fault()) => {}
                () = wake.reached() => {}
            }
        }
    }

    /// Returns when to make the next pass at the latest.
    fn pass(&mut self, now: Time) -> Time {
        let term = self.leadership.borrow().term(now);
        let term = term.filter(|&term| self.take_charge(term));
        if term.is_none() {
            self.in_charge_since = None;
            self.publisher.stand_down();
            self.observer.adopt_live();
        }
        let landed = self.publisher.landed_after_all(&self.observer.cluster.generated.view());
        if let Some(update) = landed {
            self.commit(update);
        }

        let decision = self.observer.decide(now);
        let write_wake =
            term.zip(decision.as_ref()).and_then(|(term, decision)| self.carry_out(decision, term, now));
        let decision_wake = decision.as_ref().and_then(|decision| decision.wake);
        let report_wake = self.report(decision, term, now);
        [write_wake, decision_wake, report_wake, term.map(|term| term.until)]
            .into_iter()
            .flatten()
            .fold(now + HEARTBEAT, Time::min)
    }

    /// A standby's watches may have stalled unnoticed, so a term begins by reading everything again.
    fn take_charge(&mut self, term: Term) -> bool {
        if self.in_charge_since != Some(term.since) {
            if !self.observer.ensure_read_since(term.since) {
                return false;
            }
            self.observer.adopt_live();
            self.publisher.take_over(self.observer.cluster.generated.view().only());
            self.in_charge_since = Some(term.since);
        }
        true
    }

    fn carry_out(&mut self, decision: &Decision, term: Term, now: Time) -> Option<Time> {
        let wanted = &decision.publication;
        let generated = self.observer.cluster.generated.clone();
        if wanted.rings.0.is_empty() || !generated.view().is_current() {
            return None;
        }
        if let Err(wake) = self.publisher.check_idle(&generated, now) {
            return wake;
        }

        if self.effects == Effects::DryRun || self.publisher.is_stored(wanted, generated.view().only()) {
            if self.observer.published.rings.serves_as(&wanted.rings) {
                // A record that has merely been cleared is not worth a write.
                self.observer.published.record = wanted.record.clone();
                return None;
            }
            let update = Update::new(decision, &self.observer.published, generated.view().only());
            self.commit(update);
            return Some(now);
        }

        if let Some(allowed) = self.publisher.next_write_allowed().filter(|&allowed| now < allowed) {
            return Some(allowed);
        }
        let rests_on_pods =
            decision.changes.iter().flat_map(|change| change.pods.values()).any(|c| c.rests_on_pods());
        let pods = &self.observer.cluster.pods;
        if rests_on_pods && pods.view().is_current() && now.since(pods.view().heard_at) > FRESH_ENOUGH {
            // A stalled watch looks just like a quiet one, and the pod may have changed since.
            pods.reread();
            return None;
        }
        let update = Update::new(decision, &self.observer.published, generated.view().only());
        self.publisher.send(update, &generated.view(), self.observer.base.view().only(), term.until, now);
        self.reporter.write_attempted();
        None
    }

    fn commit(&mut self, update: Update) {
        self.reporter.published(&update, self.effects, Time::now());
        if let Some(annotator) = self.annotator.as_ref().filter(|_| update.changes_file) {
            annotator.file_changed();
        }
        self.observer.published = update.publication;
    }

    fn report(&mut self, decision: Option<Decision>, term: Option<Term>, now: Time) -> Option<Time> {
        let role = match (self.effects, term) {
            (Effects::DryRun, _) => Role::DryRun,
            (Effects::Real, Some(_)) => Role::Leader,
            (Effects::Real, None) => Role::Standby,
        };
        let mut status = self.observer.status(decision, role, now);
        status.add_fault(Topic::WriteFailing, self.publisher.fault());
        status.add_fault(Topic::LeaseFailing, self.leadership.borrow().fault.as_ref());
        if let Some(annotator) = &self.annotator {
            status.add_fault(Topic::AnnotationFailing, annotator.fault.borrow().as_ref());
        }
        let generated = self.observer.cluster.generated.view();
        self.reporter.report(status, generated.only().and_then(|map| map.uid()))
    }
}

/// Never resolves for a channel that is absent or closed.
async fn changed<T>(channel: Option<&mut watch::Receiver<T>>) {
    if let Some(channel) = channel
        && channel.changed().await.is_ok()
    {
        return;
    }
    std::future::pending().await
}
