//! The one loop: wake, decide, publish, report.
//!
//! A pass never waits. Reads arrive through caches, the write runs beside the loop, and every pass
//! ends in a report, so no pending error can keep the status from following the cluster.

pub mod executor;
mod guard;
pub mod http;
mod observer;
mod pacer;
mod reporter;
mod resolver;
mod scraper;
mod writer;

use std::{convert::Infallible, time::Duration};

pub use executor::{Answer, Call, Executor, Views};
use futures::{FutureExt, future::OptionFuture};
use guard::Guard;
pub use http::Reply;
use observer::Decisions;
pub use observer::Observer;
use pacer::Action;
use reporter::Reporter;
use resolver::Resolver;
use scraper::Scraper;
use tokio::{sync::watch, task::JoinSet};
use writer::{Alteration, Writer};
pub use writer::{Update, WriteMode};

use crate::{
    k8s::{
        Annotator, Api, ApiError, BudgetClient, ConfigMapRef, Identity, Leadership, Metadata, Recorder,
        Selector, Target, Tasks, Term, changed,
    },
    model::Publication,
    rules::MembershipDecision,
    status::{Problem, ProblemKind, Role, Status},
    time::Time,
};

/// The longest time between two passes, by which `/healthz` knows that the loop is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(30);
/// A pass costs more the more pods there are, and so does the number of changes. So in a long burst of
/// them the loop rests this many times as long as it works, and each pass takes in all that came meanwhile.
const REST_FACTOR: u32 = 9;
/// The rest that it may owe before it takes any, so that no single change waits.
const REST_CREDIT: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(1);
/// Of the guard's failing calls, for each kind.
const MOST_ERRORS_SHOWN: usize = 5;

pub struct Settings {
    pub target: Target,
    pub base: ConfigMapRef,
    /// The ConfigMap that owns our PodDisruptionBudgets.
    pub budget_owner: String,
    pub metadata: Metadata,
    pub min_write_interval: Duration,
    /// Which pods to annotate after a change, and with which key.
    pub annotate: Option<(Selector, String)>,
    pub effects: WriteMode,
}

pub struct Controller {
    api: Api,
    generated: ConfigMapRef,
    observer: Observer,
    writer: Writer,
    /// At most one.
    write: JoinSet<(Update, Result<Identity, ApiError>)>,
    guard: Option<Guard>,
    /// Only while in charge.
    asker: Option<Scraper>,
    resolver: Resolver,
    reporter: Reporter,
    annotator: Option<Annotator>,
    effects: WriteMode,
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
        let Settings { target, base, budget_owner, metadata, min_write_interval, annotate, effects } =
            settings;
        let mut observer = Observer::start(api, &target, base, &budget_owner, tasks);
        observer.domain_evidence = Resolver::first_evidence();
        let writes = effects == WriteMode::Real;
        let client = BudgetClient::new(api, &target.generated.name, &budget_owner);
        if writes && observer.budgets.is_none() {
            tasks.spawn(guard::sweep(client.clone(), leadership.clone()));
        }
        let guard = (writes && observer.budgets.is_some()).then(|| Guard::new(api, client));
        let annotator = (annotate.filter(|_| writes))
            .map(|(selector, key)| Annotator::start(api, &observer.cluster, selector, key, tasks));
        let recorder = writes.then(|| Recorder::start(api, &target.generated.name, tasks));
        let status = observer.status(None, &Publication::default(), Role::Standby, Time::now());
        Self {
            reporter: Reporter::new(status, recorder),
            api: api.clone(),
            generated: target.generated,
            writer: Writer::new(metadata, min_write_interval, effects),
            write: JoinSet::new(),
            guard,
            asker: None,
            resolver: Resolver::default(),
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
        let mut rested_at = Time::EPOCH;
        loop {
            let began = Time::now();
            let wake = self.pass(began);
            let rest = (Time::now().since(began) * (REST_FACTOR + 1)).min(LONGEST_REST);
            rested_at = rested_at.max(began - REST_CREDIT) + rest;
            let annotation_error = self.annotator.as_mut().map(|annotator| &mut annotator.error);
            let guard_call = OptionFuture::from(self.guard.as_mut().map(|guard| guard.calls.join_next()));
            tokio::select! {
                Some(Ok((update, result))) = self.write.join_next() => self.answered(update, result),
                Some(Some(Ok(answer))) = guard_call => self.guarded(answer),
                Some(()) = OptionFuture::from(self.asker.as_mut().map(Scraper::answered)) => {}
                Some(Ok(evidence)) = self.resolver.call.join_next() => self.observer.domain_evidence = evidence,
                () = self.observer.changed() => {}
                () = changed(Some(&mut self.leadership)) => {}
                () = changed(annotation_error) => {}
                () = changed(self.reporter.recorder.as_mut().map(|recorder| &mut recorder.error)) => {}
                () = wake.reached() => {}
            }
            if rested_at > Time::now() {
                rested_at.reached().await;
            }
            while let Some(Ok(answer)) = self.guard.as_mut().and_then(|guard| guard.calls.try_join_next()) {
                self.guarded(answer);
            }
            self.asker.as_mut().and_then(|asker| asker.answered().now_or_never());
        }
    }

    /// Returns when to make the next pass at the latest.
    fn pass(&mut self, now: Time) -> Time {
        let term = self.leadership.borrow().term(now);
        let term = term.filter(|&term| self.take_charge(term));
        if term.is_none() {
            self.start_over(None);
        }
        self.reporter.set_uid(self.observer.cluster.generated.view().only().and_then(|map| map.uid()));
        let landed = self.writer.landed_after_all(&self.observer.cluster.generated.view());
        if let Some(update) = landed {
            self.reporter.published(&update, self.effects, now);
        }

        let refusals = self.guard.as_ref().map(|guard| guard.executor.refusals()).unwrap_or_default();
        let evidence = self.asker.as_ref().map(|asker| &asker.evidence);
        let decisions = self.observer.decide(&self.writer.published, &refusals, evidence, now);
        let mut wakes = vec![term.map(|term| term.until)];
        if let Some(Decisions { membership, disruption }) = &decisions {
            wakes.extend([membership.wake, disruption.as_ref().and_then(|decision| decision.wake)]);
            let domain_evidence = &self.observer.domain_evidence;
            wakes.push(self.resolver.look_up(membership.look_up.as_ref(), domain_evidence, now));
            if let (Some(asker), Some(decision)) = (&mut self.asker, disruption) {
                wakes.push(asker.ask(decision, &self.observer.policy, now));
            }
            if let Some(term) = term {
                wakes.push(self.carry_out(membership, term, now));
                if let (Some(guard), Some(decision), Some(budgets)) =
                    (&mut self.guard, disruption, &self.observer.budgets)
                {
                    wakes.push(guard.carry_out(decision, &self.observer.cluster, &budgets.live, term, now));
                }
            }
        }
        wakes.push(self.report(decisions, term, now));
        wakes.into_iter().flatten().fold(now + HEARTBEAT, Time::min)
    }

    /// A standby's watches may have stalled unnoticed, so a term begins by reading everything again.
    fn take_charge(&mut self, term: Term) -> bool {
        if self.in_charge_since != Some(term.since) {
            if !self.observer.cluster.ensure_read_since(term.since) {
                return false;
            }
            self.start_over(Some(term.since));
        }
        true
    }

    /// Drops the calls that are under way, and takes the generated ConfigMap as it is.
    fn start_over(&mut self, in_charge_since: Option<Time>) {
        (self.in_charge_since, self.write) = (in_charge_since, JoinSet::new());
        self.guard.iter_mut().for_each(Guard::stand_by);
        self.asker = in_charge_since.map(|_| Scraper::new(Time::now()));
        self.writer.adopt(&self.observer.cluster.generated.view());
    }

    fn carry_out(&mut self, decision: &MembershipDecision, term: Term, now: Time) -> Option<Time> {
        let (generated, pods) = (self.observer.cluster.generated.clone(), &self.observer.cluster.pods);
        let pods_heard_at = Some(pods.view()).filter(|pods| pods.is_current()).map(|pods| pods.heard_at);
        let live = generated.view();
        if let Some(annotator) = &self.annotator {
            annotator.follow(live.only().and_then(|live| live.stamp()));
        }
        match self.writer.step(decision, &live, pods_heard_at, now) {
            Action::Nothing => {}
            Action::WaitUntil(time) => return Some(time),
            Action::ReadAgain => generated.reread(),
            Action::ReadPodsAgain => pods.reread(),
            Action::Send(update) => {
                let write = self.generated.write(
                    &update.file,
                    &update.record,
                    &self.writer.metadata,
                    live.only(),
                    self.observer.base.view().only(),
                );
                let annotator = self.annotator.as_ref().filter(|_| update.changes_file);
                let write = write.stamped(annotator.map(|annotator| annotator.next_stamp(now)));
                self.write.spawn(write.send(self.api.clone(), term.until).map(|result| (update, result)));
                self.reporter.counters.writes += 1;
            }
            Action::Done(update) => {
                self.reporter.published(&update, self.effects, now);
                return Some(now);
            }
        }
        None
    }

    fn answered(&mut self, update: Update, result: Result<Identity, ApiError>) {
        match &result {
            // The view does not show a ConfigMap that has just been created.
            Ok(written) => self.reporter.set_uid(written.uid.as_deref()),
            Err(error) => {
                tracing::debug!("{error}");
                *self.reporter.counters.failed_writes.entry(error.call.verb).or_default() += 1;
            }
        }
        let (version, now) = (result.as_ref().map(|written| written.resource_version.as_str()), Time::now());
        if let Some(update) = self.writer.answered(update, version, now) {
            self.reporter.published(&update, self.effects, now);
        }
    }

    fn guarded(&mut self, (call, answer): (Call, Answer)) {
        match &answer {
            Answer::Done => self.reporter.carried_out(&call),
            Answer::Failed(error) => tracing::debug!("{error}"),
            Answer::NotSent => {}
        }
        if let Some(guard) = &mut self.guard {
            guard.executor.answered(&call, answer, Time::now());
        }
    }

    fn report(&mut self, decisions: Option<Decisions>, term: Option<Term>, now: Time) -> Option<Time> {
        let role = match (self.effects, term) {
            (WriteMode::DryRun, _) => Role::DryRun,
            (WriteMode::Real, Some(_)) => Role::Leader,
            (WriteMode::Real, None) => Role::Standby,
        };
        let mut status = self.observer.status(decisions, &self.writer.published, role, now);
        status.add_error(ProblemKind::WriteFailing, self.writer.pacer.error.as_ref());
        match self.writer.altered {
            Some((Alteration::Contents, since)) => status.problems.push(Problem {
                kind: ProblemKind::WriteFailing,
                since,
                is_fatal: true,
                message: "the generated ConfigMap does not read back as it was written, so that write is not \
                     repeated; look for a mutating admission webhook, and then annotate the ConfigMap to try again".into(),
            }),
            Some((Alteration::Metadata, _)) => status.warnings.push(
                "the generated ConfigMap's owners, labels or annotations cannot be set as the flags ask; for \
                 --keep-generated, grant delete on it or remove its ownerReferences by hand".into(),
            ),
            None => {}
        }
        status.add_error(ProblemKind::LeaseFailing, self.leadership.borrow().error.as_ref());
        for kind in [ProblemKind::BudgetFailing, ProblemKind::EvictionFailing, ProblemKind::ScaleFailing] {
            let errors =
                self.guard.iter().flat_map(|guard| guard.executor.errors()).filter(|&(own, _)| own == kind);
            errors.take(MOST_ERRORS_SHOWN).for_each(|(_, error)| status.add_error(kind, Some(error)));
        }
        if let Some(annotator) = &self.annotator {
            status.add_error(ProblemKind::AnnotationFailing, annotator.error.borrow().as_ref());
        }
        self.reporter.report(status)
    }
}
