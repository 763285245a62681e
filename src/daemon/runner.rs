//! The loop around [`Core`]. It decides nothing, and only moves values to and from the network.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
};

use crate::{
    core::{
        Call, Core, CoreSettings, GuardAnswer, GuardCall, Leadership, Outcome, Results, Selector, WriteMode,
    },
    k8s::{Annotator, Api, BudgetClient, PodPage, Recorder, Tasks, Watches, changed, probe, weigh_domain},
    model::ApiError,
    rules::health::ScrapeRequest,
    status::{Notice, Role, Status},
    thanos::{Metrics, NoAnswer},
    time::Time,
};

/// A step costs more the more pods there are, and so does the number of changes. So in a long burst of
/// them the loop rests this many times as long as it works, and each step takes in all that came meanwhile.
const REST_FACTOR: u32 = 9;
/// The rest that it may owe before it takes any, so that no single change waits.
const REST_CREDIT: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(1);
/// For budgets, and again for the guard's other calls, which must not hold up a budget that closes.
const GUARD_CALLS_AT_ONCE: usize = 8;
/// A call that has waited this long for its turn is decided afresh.
const LONGEST_QUEUE: Duration = Duration::from_secs(5);
/// How long the answer to a scrape waits for the others, so that one step takes in many.
const GATHER_SCRAPES_FOR: Duration = Duration::from_millis(100);

pub struct Runner {
    core: Core,
    api: Api,
    budget_client: BudgetClient,
    watches: Watches,
    leadership: watch::Receiver<Leadership>,
    calls: JoinSet<Outcome>,
    scrapes: JoinSet<Outcome>,
    budget_turns: Arc<Semaphore>,
    other_turns: Arc<Semaphore>,
    annotator: Option<Annotator>,
    recorder: Option<Recorder>,
    status: watch::Sender<Status>,
}

impl Runner {
    /// `annotate` is which pods to annotate after a change, and with which key.
    pub fn start(
        api: &Api,
        settings: CoreSettings,
        annotate: Option<(Selector, String)>,
        leadership: watch::Receiver<Leadership>,
        tasks: &mut Tasks,
    ) -> Self {
        let target = &settings.target;
        let status = Status { is_starting: true, ..Status::new(Role::Standby, &target.policy, Time::now()) };
        let mut runner = Self {
            api: api.clone(),
            budget_client: BudgetClient::new(api, &target.generated.name),
            watches: Watches::start(api, target, tasks),
            leadership,
            calls: JoinSet::new(),
            scrapes: JoinSet::new(),
            budget_turns: Semaphore::new(GUARD_CALLS_AT_ONCE).into(),
            other_turns: Semaphore::new(GUARD_CALLS_AT_ONCE).into(),
            annotator: None,
            recorder: None,
            status: watch::Sender::new(status),
            core: Core::new(settings.clone()),
        };
        if settings.write_mode == WriteMode::Real {
            runner.recorder = Some(Recorder::start(api, &target.generated.name, tasks));
            runner.annotator =
                annotate.map(|(selector, key)| Annotator::start(api, &runner.watches, selector, key, tasks));
        }
        runner
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub async fn run(mut self) -> Infallible {
        let mut rested_at = Time::EPOCH;
        let mut outcomes = Vec::new();
        loop {
            let began = Time::now();
            let wake = self.step(std::mem::take(&mut outcomes), began);
            let rest = (Time::now().since(began) * (REST_FACTOR + 1)).min(LONGEST_REST);
            rested_at = rested_at.max(began - REST_CREDIT) + rest;
            tokio::select! {
                Some(outcome) = self.calls.join_next() => outcomes.extend(outcome),
                () = gather(&mut self.scrapes, &mut outcomes) => {}
                () = self.watches.changed() => {}
                () = changed(Some(&mut self.leadership)) => {}
                () = changed(self.annotator.as_mut().map(|annotator| &mut annotator.error)) => {}
                () = changed(self.recorder.as_mut().map(|recorder| &mut recorder.error)) => {}
                () = wake.reached() => {}
            }
            if rested_at > Time::now() {
                rested_at.reached().await;
            }
            outcomes.extend(std::iter::from_fn(|| self.calls.try_join_next()).flatten());
            outcomes.extend(std::iter::from_fn(|| self.scrapes.try_join_next()).flatten());
        }
    }

    /// Returns when to make the next one at the latest.
    fn step(&mut self, outcomes: Vec<Outcome>, now: Time) -> Time {
        let results = Results {
            leadership: self.leadership.borrow().clone(),
            outcomes,
            annotation_error: self.annotator.as_ref().and_then(|annotator| annotator.error.borrow().clone()),
            event_error: self.recorder.as_ref().and_then(|recorder| recorder.error.borrow().clone()),
        };
        let effects = self.watches.with_caches(|caches| self.core.step(caches, results, now));
        if effects.cancels_calls {
            self.calls = JoinSet::new();
            self.scrapes = JoinSet::new();
        }
        if let Some(annotator) = &self.annotator
            && effects.status.role == Role::Leader
        {
            annotator.follow(self.watches.with_caches(|caches| caches.generated.only()?.stamp()));
        }
        for kind in effects.rereads {
            self.watches.reread(kind);
        }
        for call in effects.calls {
            self.send(call, effects.deadline, now);
        }
        for notice in &effects.notices {
            self.announce(notice, effects.generated_uid.as_deref());
        }
        self.status.send_replace(effects.status);
        effects.wake
    }

    fn send(&mut self, call: Call, deadline: Time, now: Time) {
        let api = self.api.clone();
        match call {
            Call::Publish(publish) => {
                let (update, mut write) = *publish;
                if update.changes_file {
                    write = write.stamped(self.annotator.as_ref().map(|annotator| annotator.next_stamp(now)));
                }
                self.calls.spawn(
                    api.publish(write, deadline)
                        .map(|result| Outcome::Published(update, result.inspect_err(log_failure))),
                )
            }
            Call::Guard(call) => {
                let turns =
                    if matches!(call, GuardCall::Budget(_)) { &self.budget_turns } else { &self.other_turns };
                let deadline = deadline.min(now + LONGEST_QUEUE);
                self.calls.spawn(send_guard_call(
                    call,
                    api,
                    self.budget_client.clone(),
                    turns.clone(),
                    deadline,
                ))
            }
            Call::Scrape(request) => self.scrapes.spawn(async move {
                let knock = async { probe(request.target.address.ip(), request.ports?).await };
                let (probe, answer) = tokio::join!(knock, scrape(&request));
                Outcome::Scraped(request.target, answer, probe, Time::now())
            }),
            Call::ListOurBudgets => {
                self.calls.spawn(self.budget_client.clone().list_ours().map(Outcome::ListedOurBudgets))
            }
            Call::LookUp(look_up, earlier) => {
                self.calls.spawn(weigh_domain(look_up, earlier).map(Outcome::LookedUp))
            }
        };
    }

    fn announce(&self, notice: &Notice, generated_uid: Option<&str>) {
        notice.log();
        if let (Notice::Event(event_type, reason, message), Some(recorder)) = (notice, &self.recorder) {
            recorder.record(*event_type, reason, message, generated_uid);
        }
    }
}

async fn send_guard_call(
    call: GuardCall,
    api: Api,
    budgets: BudgetClient,
    turns: Arc<Semaphore>,
    deadline: Time,
) -> Outcome {
    let _turn = turns.acquire().await;
    // After a pause of the process, the term may be over before a call has been sent.
    if Time::now() >= deadline {
        return Outcome::Guard(call, GuardAnswer::NotSent);
    }
    let result = match &call {
        GuardCall::Budget(write) => budgets.write(write).await,
        GuardCall::Evict(eviction) => api.evict(&eviction.pod, &eviction.uid).await,
        GuardCall::Scale(scale) => api.scale(&scale.set, &scale.version, scale.to).await,
    };
    Outcome::Guard(
        call,
        result.inspect_err(log_failure).map_or_else(GuardAnswer::Failed, |_| GuardAnswer::Done),
    )
}

/// Resolves soon after the first answer. What it has gathered stays in `outcomes` if it is dropped.
async fn gather(scrapes: &mut JoinSet<Outcome>, outcomes: &mut Vec<Outcome>) {
    let Some(first) = scrapes.join_next().await else { return std::future::pending().await };
    outcomes.extend(first);
    let others = async {
        while let Some(outcome) = scrapes.join_next().await {
            outcomes.extend(outcome);
        }
    };
    tokio::time::timeout(GATHER_SCRAPES_FOR, others).await.ok();
}

async fn scrape(request: &ScrapeRequest) -> Result<Metrics, NoAnswer> {
    let url =
        format!("http://{}/metrics", request.target.address).parse().map_err(|_| NoAnswer::NoAddress)?;
    PodPage::At(url).metrics(request.detail, &request.watched_tenants).await
}

fn log_failure(error: &ApiError) {
    tracing::debug!("{error}");
}
