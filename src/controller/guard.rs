//! Carries out what `disruption` decides, beside the loop, so that it never delays a ring change.

use std::{convert::Infallible, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use tokio::{sync::watch, time::sleep};

use super::{
    finished,
    pacer::{Action, Pacer},
};
use crate::{
    cluster::{Api, ApiError, BudgetClient, Cache, Cluster, Leadership, Retry, Term, changed},
    disruption::{BudgetWrite, Decision, Eviction, LiveBudget},
    time::Time,
};

/// Before the same write is sent again, as when a webhook keeps changing it.
const REPEAT_AFTER: Duration = Duration::from_secs(2);
/// Without an election, the controller that this one replaces may still write for a while.
const SECOND_SWEEP_AFTER: Duration = Duration::from_mins(1);

pub struct Guard {
    api: Api,
    client: BudgetClient,
    pub pacer: Pacer,
    write: Option<BoxFuture<'static, Result<BudgetWrite, ApiError>>>,
    last_write: Option<(BudgetWrite, Time)>,
    evictions: Option<BoxFuture<'static, (Vec<Eviction>, Option<ApiError>)>>,
    /// The pods must have been read since then: an eviction with a wrong UID still spends the budget.
    evict_after: Option<Time>,
    retry: Retry,
    pub eviction_error: Option<ApiError>,
}

pub enum Outcome {
    Nothing,
    Written(BudgetWrite),
    Evicted(Vec<Eviction>),
}

impl Guard {
    pub fn new(api: &Api, client: BudgetClient) -> Self {
        Self {
            api: api.clone(),
            client,
            pacer: Pacer::default(),
            write: None,
            last_write: None,
            evictions: None,
            evict_after: None,
            retry: Retry::default(),
            eviction_error: None,
        }
    }

    /// Drops the calls that are under way.
    pub fn stand_by(&mut self) {
        *self = Self::new(&self.api, self.client.clone());
    }

    /// Returns when to be called again.
    pub fn carry_out(
        &mut self,
        decision: &Decision,
        cluster: &Cluster,
        budgets: &Cache<LiveBudget>,
        term: Term,
        now: Time,
    ) -> Option<Time> {
        if !budgets.ensure_read_since(term.since) {
            return None;
        }
        let wakes = [
            self.write_budget(decision.writes.first(), budgets, term, now),
            self.evict(&decision.evictions, cluster, term, now),
        ];
        wakes.into_iter().flatten().min()
    }

    fn write_budget(
        &mut self,
        write: Option<&BudgetWrite>,
        budgets: &Cache<LiveBudget>,
        term: Term,
        now: Time,
    ) -> Option<Time> {
        let revision = budgets.view().revision;
        let action = self.pacer.catch_up(revision, now).unwrap_or_else(|| match (write, &self.last_write) {
            (None, _) => {
                self.pacer.reset();
                Action::Nothing
            }
            (Some(write), Some((last, at))) if write == last && now < *at + REPEAT_AFTER => {
                Action::WaitUntil(*at + REPEAT_AFTER)
            }
            (Some(write), _) => self.pacer.pause(now).unwrap_or_else(|| Action::Send(write.clone())),
        });
        match action {
            Action::WaitUntil(time) => return Some(time),
            Action::ReadAgain => budgets.reread(),
            Action::Send(write) => {
                let client = self.client.clone();
                self.pacer.sent(revision, now);
                self.write = Some(during(term, async move { client.write(&write).await.map(|_| write) }));
            }
            Action::Nothing | Action::ReadPodsAgain | Action::Done(_) => {}
        }
        None
    }

    fn evict(&mut self, evictions: &[Eviction], cluster: &Cluster, term: Term, now: Time) -> Option<Time> {
        if self.evictions.is_some() {
            return None;
        }
        if evictions.is_empty() {
            (self.evict_after, self.eviction_error) = (None, None);
            return None;
        }
        let after = *self.evict_after.get_or_insert(now);
        if now < after {
            return Some(after);
        }
        if cluster.pods.ensure_read_since(after) & cluster.sets.ensure_read_since(after) {
            self.evictions = Some(during(term, evict_in_turn(self.api.clone(), evictions.to_vec())));
        }
        None
    }

    /// Resolves when a call has been answered.
    pub async fn answered(&mut self) -> Outcome {
        tokio::select! {
            result = finished(&mut self.write) => {
                self.pacer.answered(result.as_ref().err(), Time::now());
                self.last_write = result.as_ref().ok().map(|write| (write.clone(), Time::now()));
                result.map_or(Outcome::Nothing, Outcome::Written)
            }
            (evicted, error) = finished(&mut self.evictions) => {
                self.evictions_ended(error, Time::now());
                Outcome::Evicted(evicted)
            }
        }
    }

    fn evictions_ended(&mut self, error: Option<ApiError>, now: Time) {
        let Some(error) = error else {
            (self.evict_after, self.retry, self.eviction_error) = (Some(now), Retry::default(), None);
            return;
        };
        self.evict_after = Some(now + self.retry.pause_after(&error));
        if !(error.is_too_many_requests() || error.is_conflict() || error.is_not_found()) {
            error.raise(&mut self.eviction_error);
        }
    }
}

/// Stops at the first refusal, after which the rest must be decided afresh.
async fn evict_in_turn(api: Api, mut evictions: Vec<Eviction>) -> (Vec<Eviction>, Option<ApiError>) {
    for (done, Eviction { pod, uid, .. }) in evictions.iter().enumerate() {
        if let Err(error) = api.evict(pod, uid).await {
            evictions.truncate(done);
            return (evictions, Some(error));
        }
    }
    (evictions, None)
}

/// After a pause of the process, the term may be over before the call has been sent.
fn during<T>(term: Term, call: impl Future<Output = T> + Send + 'static) -> BoxFuture<'static, T> {
    async move {
        if Time::now() >= term.until {
            std::future::pending::<()>().await;
        }
        call.await
    }
    .boxed()
}

/// With the guard off, deletes the budgets that it left behind, which would block drains for good.
pub async fn sweep(client: BudgetClient, mut leadership: watch::Receiver<Leadership>) -> Infallible {
    for pause in [SECOND_SWEEP_AFTER, Duration::ZERO] {
        let mut retry = Retry::default();
        loop {
            while leadership.borrow().term(Time::now()).is_none() {
                changed(Some(&mut leadership)).await;
            }
            match client.delete_ours().await {
                Ok(names) => {
                    break names.iter().for_each(|name| {
                        tracing::info!(
                            "deleted the PodDisruptionBudget {name}, as --manage-disruptions is off"
                        )
                    });
                }
                // Such a Role has made no budget, or their owner went with its verbs.
                Err(error) if error.is_forbidden() => return std::future::pending().await,
                Err(error) => sleep(retry.pause_after(&error)).await,
            }
        }
        sleep(pause).await;
    }
    std::future::pending().await
}
