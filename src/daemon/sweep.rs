//! With the guard off, deletes the budgets that it left behind, which would block drains for good.

use std::{convert::Infallible, time::Duration};

use tokio::{sync::watch, time::sleep};

use crate::{
    k8s::{BudgetClient, Leadership, Retry, changed},
    time::Time,
};

/// Without an election, the controller that this one replaces may still write for a while.
const SECOND_SWEEP_AFTER: Duration = Duration::from_mins(1);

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
