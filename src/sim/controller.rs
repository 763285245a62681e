//! The loop around the core. It does what `daemon::runner` does, against the simulated cluster.

use std::{collections::BTreeMap, time::Duration};

use super::{
    simulation::Simulation,
    state::{ALL_CACHES, ControllerProcess, InFlight, LATENCY},
};
use crate::{
    core::{BudgetCaches, CacheKind, Caches, HashringsMap, Leadership, Outcome, Results, View},
    model::ApiError,
    status::{Notice, Role},
    time::Time,
    words::clip,
};

const RETRY_READ_AFTER: Duration = Duration::from_secs(4);

impl Simulation {
    pub fn run_controllers(&mut self) {
        self.run_controller();
        if let Some(standby) = self.standby.take() {
            let leader = std::mem::replace(&mut self.controller, standby);
            self.run_controller();
            self.standby = Some(std::mem::replace(&mut self.controller, leader));
        }
    }

    fn run_controller(&mut self) {
        let now = self.now;
        let mut must_step = self.controller.wake <= now;
        let mut outcomes = Vec::new();
        let due: Vec<_> = self.controller.under_way.extract_if(.., |(time, _)| *time <= now).collect();
        for (_, event) in due {
            must_step |= !matches!(event, InFlight::Call(_));
            match event {
                InFlight::WatchEvent(kind) => self.fill_cache(kind, None),
                InFlight::Read { kind, began } => self.fill_cache(kind, Some(began)),
                InFlight::Answer(outcome) => outcomes.push(*outcome),
                InFlight::Call(call) => {
                    let (time, outcome) = self.answer(call);
                    self.controller.under_way.push((time, InFlight::Answer(outcome.into())));
                }
            }
        }
        if must_step {
            self.step(outcomes);
        }
        self.send_watch_events();
    }

    /// Changes of one moment mostly arrive together.
    fn send_watch_events(&mut self) {
        let mut usual_lag = None;
        for kind in ALL_CACHES {
            let process = &self.controller;
            let has_news = process.watched[kind as usize] != self.api.versions[kind as usize];
            if !has_news || process.is_reading(kind) || process.awaits_event(kind) {
                continue;
            }
            let lag = if self.setup.has_hiccups && self.rng.u8(..20) == 0 {
                self.rng.u64(5..2_000)
            } else {
                *usual_lag.get_or_insert_with(|| self.rng.u64(5..100))
            };
            let time =
                self.faults.watches_stall_until[kind as usize].max(self.now + Duration::from_millis(lag));
            self.controller.under_way.push((time, InFlight::WatchEvent(kind)));
        }
    }

    fn step(&mut self, outcomes: Vec<Outcome>) {
        let now = self.now;
        let ControllerProcess { core, views, leads_from, .. } = &mut self.controller;
        let no_owner = View::read_at(BTreeMap::new(), now);
        let owner = if self.setup.more_flags.contains("--budget-owner") { &no_owner } else { &views.base };
        let caches = Caches {
            sets: &views.sets,
            pods: &views.pods,
            slices: &views.slices,
            generated: &views.generated,
            base: Some(&views.base),
            budgets: self.setup.has_guard.then_some(BudgetCaches { live: &views.budgets, owner }),
        };
        let leadership =
            leads_from.filter(|&time| time <= now).map_or(Leadership::default(), Leadership::since);
        let effects = core.step(&caches, Results { leadership, outcomes, ..Results::default() }, now);
        assert!(effects.wake > now);

        let process = &mut self.controller;
        process.wake =
            process.leads_from.filter(|&time| time > now).map_or(effects.wake, |time| time.min(effects.wake));
        process.status = effects.status;
        for kind in effects.rereads {
            if !process.is_reading(kind) {
                process.under_way.push((now + 2 * LATENCY, InFlight::Read { kind, began: now }));
            }
        }
        process.under_way.extend(effects.calls.into_iter().map(|call| (now + LATENCY, InFlight::Call(call))));
        if process.status.role == Role::Standby {
            return;
        }
        for notice in effects.notices {
            if let Notice::Log(_, message) = notice {
                let message = clip(&message.replace("PodDisruptionBudget generated-", ""), 150);
                self.log(format_args!("  controller: {message}"));
            }
        }
    }

    /// `read_began` is for a complete read.
    fn fill_cache(&mut self, kind: CacheKind, read_began: Option<Time>) {
        let now = self.now;
        let refusal = match kind {
            _ if now < self.faults.api_fails_until => Some(503),
            CacheKind::Pods if now < self.faults.pod_reads_fail_until => Some(503),
            CacheKind::Pods if self.faults.pods_are_denied => Some(403),
            _ => None,
        };
        let process = &mut self.controller;
        if refusal.is_none() {
            process.watched[kind as usize] = self.api.versions[kind as usize];
        } else if !process.is_reading(kind) {
            let began = now + RETRY_READ_AFTER;
            process.under_way.push((began + LATENCY, InFlight::Read { kind, began }));
        }
        let mut views = std::mem::take(&mut process.views);
        let only =
            |map: Option<&HashringsMap>| map.map(|map| (String::new(), map.clone())).into_iter().collect();
        let fetch = Fetch { refusal, read_began, now };
        match kind {
            CacheKind::StatefulSets => fetch.fill(&mut views.sets, || self.stateful_sets()),
            CacheKind::Pods => {
                self.seen.pod_reads += u64::from(read_began.is_some());
                fetch.fill(&mut views.pods, || self.pods());
                views.slices = View::read_at(self.endpoint_slices(), now);
            }
            CacheKind::Generated => fetch.fill(&mut views.generated, || only(self.api.generated.as_ref())),
            CacheKind::Base => fetch.fill(&mut views.base, || only(Some(&self.api.base))),
            CacheKind::Budgets => fetch.fill(&mut views.budgets, || self.api.budgets.clone()),
        }
        self.controller.views = views;
    }
}

struct Fetch {
    /// An HTTP status.
    refusal: Option<u16>,
    read_began: Option<Time>,
    now: Time,
}

impl Fetch {
    fn fill<T: PartialEq>(&self, view: &mut View<T>, objects: impl FnOnce() -> BTreeMap<String, T>) {
        if let Some(code) = self.refusal {
            return ApiError::refusal_at(self.now, code, Duration::ZERO).raise(&mut view.error);
        }
        let objects = Some(objects());
        if self.read_began.is_some() || objects != view.objects {
            view.revision += 1;
        }
        view.objects = objects;
        view.error = None;
        view.heard_at = self.now;
        view.read_at = self.read_began.unwrap_or(view.read_at);
    }
}
