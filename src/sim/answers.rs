//! What the API server and the pods do with the controller's calls.

use std::time::Duration;

use super::{
    checks::Evictor,
    operator::Operation,
    simulation::Simulation,
    state::{LATENCY, PodKey, Refusable, SET_NAMES},
};
use crate::{
    core::{Call, ConfigMapWrite, GuardAnswer, GuardCall, Outcome, Written},
    model::{ApiError, BudgetState, BudgetWrite},
    rules::{ScaleWrite, guard::Eviction, health::ScrapeRequest},
    thanos::{Metrics, NoAnswer, Probe, WritePorts},
    time::Time,
};

const CALL_DEADLINE: Duration = Duration::from_secs(8);
const SCRAPE_DEADLINE: Duration = Duration::from_secs(10);

impl Simulation {
    /// With the time at which the controller gets it.
    pub fn answer(&mut self, call: Call) -> (Time, Outcome) {
        match call {
            Call::LookUp(..) => unreachable!("no simulated operator changes the cluster's domain"),
            Call::ListOurBudgets => {
                let result =
                    self.faults.admit(Refusable::Budgets, "", self.now).map(|()| self.api.budgets.clone());
                let (time, result) = self.send_back(result);
                (time, Outcome::ListedOurBudgets(result))
            }
            Call::Scrape(request) => self.answer_scrape(request),
            Call::Publish(publish) => {
                let (update, write) = *publish;
                let result = self.publish(write);
                let (time, result) = self.send_back(result);
                (time, Outcome::Published(update, result.map(|version| Written { version, uid: None })))
            }
            Call::Guard(call) => {
                let result = match &call {
                    GuardCall::Budget(write) => self.write_budget(write),
                    GuardCall::Evict(eviction) => self.evict_for_controller(eviction),
                    GuardCall::Scale(scale) => self.scale(scale),
                };
                let (time, result) = self.send_back(result);
                (time, Outcome::Guard(call, result.map_or_else(GuardAnswer::Failed, |()| GuardAnswer::Done)))
            }
        }
    }

    /// The error is an HTTP status, as below.
    fn send_back<T>(&mut self, result: Result<T, u16>) -> (Time, Result<T, ApiError>) {
        let is_lost = self.setup.has_hiccups && self.rng.u8(..40) == 0;
        let (time, result) =
            if is_lost { (self.now + CALL_DEADLINE, Err(504)) } else { (self.now + LATENCY, result) };
        (time, result.map_err(|code| ApiError::refusal_at(time, code, Duration::ZERO)))
    }

    fn publish(&mut self, write: ConfigMapWrite) -> Result<String, u16> {
        self.faults.admit(Refusable::File, "generated", self.now)?;
        let before = self.api.published().cloned();
        let largest = self.setup.sets().filter_map(|set| Some(self.api.sets[set].as_ref()?.replicas)).max();
        let size = self.api.chosen_replicas().or(largest).unwrap_or(0);
        let version = self.api.write_generated(write.object)?;
        self.check_chosen_size(size);
        let after = self.api.published().expect("the file cannot be read");
        self.seen.ring_changes += u64::from(before.as_ref() != Some(after));
        self.check_file(after);
        Ok(version)
    }

    fn write_budget(&mut self, write: &BudgetWrite) -> Result<(), u16> {
        self.faults.admit(Refusable::Budgets, write.name(), self.now)?;
        let before = self.api.budgets.get(write.name()).and_then(|live| Some(live.ours()?.state.clone()));
        let changed = match write {
            BudgetWrite::Create(budget) | BudgetWrite::Patch { budget, .. } => {
                Some(budget).filter(|budget| Some(&budget.state) != before.as_ref())
            }
            BudgetWrite::Delete { .. } => None,
        };
        if let (Some(BudgetState::Zone(zone)), Some(_)) = (&before, changed)
            && let Some(node) = SET_NAMES.iter().position(|name| name == zone)
            && std::mem::take(&mut self.faults.drain_races_budget)
        {
            self.operate(Operation::DrainNode(node as u32)).run_node_drains();
        }
        self.api.write_budget(write)?;
        if let Some(budget) = changed {
            self.seen.budget_states.push((self.second(), budget.state.to_string()));
            if before.is_some_and(|state| state != BudgetState::Open) {
                self.check_loosened(budget);
            }
        }
        Ok(())
    }

    fn evict_for_controller(&mut self, Eviction { pod, uid, .. }: &Eviction) -> Result<(), u16> {
        self.faults.admit(Refusable::Evictions, pod, self.now)?;
        self.evict(PodKey::parse(pod), uid.parse().unwrap(), Evictor::Controller)?;
        self.seen.evictions.push((self.second(), pod.clone()));
        Ok(())
    }

    fn scale(&mut self, ScaleWrite { set: name, version, to, .. }: &ScaleWrite) -> Result<(), u16> {
        self.faults.admit(Refusable::Scales, name, self.now)?;
        let set = SET_NAMES.iter().position(|known| known == name).unwrap();
        if self.api.sets[set].as_ref().ok_or(404u16)?.version.to_string() != *version {
            return Err(409);
        }
        self.check_scale(set, *to);
        self.api.edit_set(set, |set| set.replicas = *to);
        self.seen.scales.push((self.second(), format!("{name}={to}")));
        Ok(())
    }

    fn answer_scrape(&mut self, request: ScrapeRequest) -> (Time, Outcome) {
        self.seen.scrapes += 1;
        let answer = self.scrape(&request);
        let probe = request.ports.map(|ports| self.probe(PodKey::parse(&request.target.pod), ports));
        let takes = match answer {
            Err(NoAnswer::TooSlow) => SCRAPE_DEADLINE,
            _ if request.target.pod.starts_with("router") => self.setup.scrape_period,
            _ => self.setup.scrape_period.max(self.faults.scrape_time),
        };
        // The call was sent a moment ago.
        let earliest = (self.now + takes - LATENCY).max(self.now + LATENCY).since(Time::EPOCH).as_millis();
        let time =
            Time::from_unix_millis(earliest.next_multiple_of(self.setup.scrape_period.as_millis()) as u64);
        (time, Outcome::Scraped(request.target, answer, probe, time))
    }

    fn scrape(&self, request: &ScrapeRequest) -> Result<Metrics, NoAnswer> {
        let target = &request.target;
        if self.faults.blocked_scrapes.iter().any(|start| target.pod.starts_with(start)) {
            return Err(NoAnswer::NoConnection("timed out".into()));
        }
        if let Some(index) = target.pod.strip_prefix("router") {
            let index: usize = index.parse().unwrap();
            return Ok(Metrics {
                counters: self.routers[index].counters,
                limits: self.limits_of(index),
                ..Metrics::default()
            });
        }
        let key = PodKey::parse(&target.pod);
        match self.receivers.get(&key) {
            _ if self.faults.scrapes_hang_until.get(&key) > Some(&self.now) => Err(NoAnswer::TooSlow),
            Some(pod) if pod.shows_metrics() && target.address.ip() == self.address_of(pod) => {
                Ok(self.metrics_of(key, request))
            }
            _ => Err(NoAnswer::NoConnection("refused".into())),
        }
    }

    fn probe(&self, key: PodKey, ports: WritePorts) -> Probe {
        let grpc = self.receivers.get(&key).and_then(|pod| pod.time_to_answer(self.now));
        let grpc = grpc.filter(|_| !self.setup.blocks_probes);
        Probe { grpc, capnproto_connects: ports.capnproto.map(|_| grpc.is_some()) }
    }
}
