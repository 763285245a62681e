//! Makes the executor's calls beside the loop, so that they never delay a ring change.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
    time::sleep,
};

use super::executor::{Answer, Call, Executor, Views};
use crate::{
    k8s::{Api, BudgetClient, Cache, Leadership, Retry, Term, Watches, changed},
    model::LiveBudget,
    rules::GuardDecision,
    time::Time,
};

/// For budgets, and again for the other calls, which must not hold up a budget that closes.
const CALLS_AT_ONCE: usize = 8;
/// A call that has waited this long for its turn is decided afresh.
const LONGEST_QUEUE: Duration = Duration::from_secs(5);
/// Without an election, the controller that this one replaces may still write for a while.
const SECOND_SWEEP_AFTER: Duration = Duration::from_mins(1);

pub struct Guard {
    api: Api,
    client: BudgetClient,
    pub executor: Executor,
    pub calls: JoinSet<(Call, Answer)>,
    /// For budgets, and for the other calls.
    turns: [Arc<Semaphore>; 2],
}

impl Guard {
    pub fn new(api: &Api, client: BudgetClient) -> Self {
        let turns = std::array::from_fn(|_| Semaphore::new(CALLS_AT_ONCE).into());
        Self { api: api.clone(), client, executor: Executor::default(), calls: JoinSet::new(), turns }
    }

    /// Drops the calls that are under way.
    pub fn stand_by(&mut self) {
        (self.executor, self.calls) = Default::default();
    }

    /// Returns when to be called again.
    pub fn carry_out(
        &mut self,
        decision: &GuardDecision,
        cluster: &Watches,
        budgets: &Cache<LiveBudget>,
        term: Term,
        now: Time,
    ) -> Option<Time> {
        if !budgets.ensure_read_since(term.since) {
            return None;
        }
        let (live, pods) = (budgets.view(), cluster.pods.view());
        // Without pods, the decision loosens only what does not rest on them.
        let pods_read_at =
            if pods.error.is_some() { now } else { pods.read_at.min(cluster.sets.view().read_at) };
        let views = Views { budgets: live.objects.as_ref()?, budgets_read_at: live.read_at, pods_read_at };
        let orders = self.executor.step(decision, &views, now);
        if orders.read_budgets {
            budgets.reread();
        }
        if let Some(since) = orders.read_pods_since {
            cluster.pods.ensure_read_since(since);
            cluster.sets.ensure_read_since(since);
        }
        // After a pause of the process, the term may be over before a call has been sent.
        orders.calls.into_iter().for_each(|call| self.send(call, term.until.min(now + LONGEST_QUEUE)));
        orders.wake
    }

    fn send(&mut self, call: Call, deadline: Time) {
        let (api, client) = (self.api.clone(), self.client.clone());
        let turns = self.turns[usize::from(!matches!(call, Call::Budget(_)))].clone();
        self.calls.spawn(async move {
            let _turn = turns.acquire().await;
            let result = match &call {
                _ if Time::now() >= deadline => return (call, Answer::NotSent),
                Call::Budget(write) => client.write(write).await,
                Call::Evict(eviction) => api.evict(&eviction.pod, &eviction.uid).await,
                Call::Scale(scale) => api.scale(&scale.set, &scale.version, scale.to).await,
            };
            (call, result.map_or_else(Answer::Failed, |_| Answer::Done))
        });
    }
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
