//! Asks pods for their counters beside the loop, for one term of leading.

use std::net::SocketAddr;

use tokio::task::JoinSet;

use crate::{
    k8s::PodPage,
    model::Policy,
    rules::{
        GuardDecision,
        guard::{ScrapeTarget, Scrapes},
    },
    thanos::{Detail, Metrics, NoAnswer},
    time::Time,
};

pub struct Scraper {
    pub evidence: Scrapes,
    calls: JoinSet<(SocketAddr, Result<Metrics, NoAnswer>, Time)>,
}

impl Scraper {
    pub fn new(now: Time) -> Self {
        Self { evidence: Scrapes::new(now), calls: JoinSet::new() }
    }

    /// Returns when to be called again.
    pub fn ask(&mut self, decision: &GuardDecision, policy: &Policy, now: Time) -> Option<Time> {
        let (sources, wake) = self.evidence.start_asking(&decision.questions, policy, now);
        for ScrapeTarget { address, pod, .. } in sources {
            let detail = decision.detail_for(&pod);
            self.calls.spawn(async move { (address, metrics_at(address, detail).await, Time::now()) });
        }
        wake
    }

    /// Resolves once it has taken in an answer, and with it all others that have come.
    pub async fn answered(&mut self) {
        let Some(first) = self.calls.join_next().await else { return std::future::pending().await };
        let answers = [first].into_iter().chain(std::iter::from_fn(|| self.calls.try_join_next()));
        answers.flatten().for_each(|(address, answer, time)| self.evidence.answered(address, answer, time));
    }
}

async fn metrics_at(address: SocketAddr, detail: Detail) -> Result<Metrics, NoAnswer> {
    PodPage::At(format!("http://{address}/metrics").parse().map_err(|_| NoAnswer::NoAddress)?)
        .metrics(detail)
        .await
}
