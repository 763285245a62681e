//! Tells operators what happens: the log, Events, counters and the shared status. Silent at rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::sync::watch;

use super::{
    executor::Call,
    writer::{Found, Update, WriteMode},
};
use crate::{
    k8s::{EventType, Recorder},
    model::{BudgetWrite, REPLICAS_ANNOTATION},
    rules::{
        guard::{DisruptionCause, Eviction, Purpose, ScaleReport, ScaleWrite},
        membership::{Reason, RingChange, RingReport},
    },
    status::{Entry, Journal, Problem, ProblemKind, QUIET_TIME, Role, Status, Totals},
    time::Time,
    words::some_of,
};

/// The settings that the Go controller passed on to Thanos.
const KNOWN_TO_GO: [&str; 4] = ["tenants", "tenant_matcher_type", "algorithm", "external_labels"];

/// What passes sooner, as in the middle of an apply, is worth no Event.
const LASTING: Duration = Duration::from_secs(10);
/// Every rollout holds pods that are being replaced, for as long as one takes to start.
const SLOW_REPLACEMENT: Duration = Duration::from_mins(5);

pub struct Reporter {
    status: watch::Sender<Status>,
    pub recorder: Option<Recorder>,
    journal: Journal,
    pub counters: Totals,
    /// When each becomes worth an Event; `None` once it has had one.
    lasting: BTreeMap<Lasting, Option<Time>>,
    repairs_quiet_until: BTreeMap<Found, Time>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Lasting {
    Hold { ring: String, reason: Reason },
    Warning(String),
}

impl Reporter {
    pub fn new(status: Status, recorder: Option<Recorder>) -> Self {
        let (journal, counters, lasting, repairs_quiet_until) = Default::default();
        Self { status: watch::Sender::new(status), recorder, journal, counters, lasting, repairs_quiet_until }
    }

    pub fn subscribe(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    /// Says which object the generated ConfigMap is now.
    pub fn set_uid(&mut self, uid: Option<&str>) {
        if let Some(recorder) = &mut self.recorder {
            recorder.uid = uid.map(Into::into);
        }
    }

    pub fn published(&mut self, update: &Update, effects: WriteMode, now: Time) {
        if effects == WriteMode::Real && update.changes_file {
            self.counters.last_write = Some(now);
            if matches!(update.found, Found::Edited | Found::Deleted) {
                self.repaired(update.found, now);
            } else if update.changes.is_empty() {
                self.announce(EventType::Normal, "RingChanged", "the rings are in a new order");
            }
        }
        for change in &update.changes {
            self.counters.count_change(change);
            let prefix = if effects == WriteMode::DryRun { "dry run: " } else { "" };
            self.announce(EventType::Normal, "RingChanged", &format!("{prefix}{change}"));
            if update.found == Found::Foreign {
                warn_of_revived_settings(change);
            }
        }
    }

    fn repaired(&mut self, found: Found, now: Time) {
        self.counters.repairs += 1;
        // A rival writer can force a repair every second.
        let quiet_until = self.repairs_quiet_until.entry(found).or_default();
        if now >= *quiet_until {
            *quiet_until = now + QUIET_TIME;
            let damage = if found == Found::Edited { "edited" } else { "deleted" };
            let message = format!(
                "repaired the generated ConfigMap, which was {damage}; edit the base instead, and let nothing \
                 else write it"
            );
            self.announce(EventType::Warning, "Repaired", &message);
        }
    }

    pub fn carried_out(&mut self, call: &Call) {
        match call {
            Call::Budget(BudgetWrite::Create(budget) | BudgetWrite::Patch { budget, .. }) => {
                tracing::info!("PodDisruptionBudget {}: {}", budget.name, budget.reason);
            }
            Call::Budget(BudgetWrite::Delete { name, .. }) => {
                tracing::info!("deleted the PodDisruptionBudget {name}");
            }
            Call::Evict(Eviction { ring, pod, purpose, .. }) => {
                *self.counters.evictions.entry(ring.clone()).or_default() += 1;
                let purpose = match purpose {
                    Purpose::Update => "give it its StatefulSet's new template",
                    Purpose::Flush => "flush its samples before it retires",
                };
                let message = format!("evicted {pod} of ring {ring:?}, to {purpose}");
                self.announce(EventType::Normal, "PodEvicted", &message);
            }
            Call::Scale(ScaleWrite { set, from, to, .. }) => {
                self.announce(
                    EventType::Normal,
                    "Scaled",
                    &format!("scaled StatefulSet {set} from {from} to {to}"),
                );
            }
        }
    }

    /// Ends a pass. Returns when a hold or a warning will have lasted long enough to be announced.
    pub fn report(&mut self, mut status: Status) -> Option<Time> {
        if let Some(error) = self.recorder.as_ref().and_then(|recorder| recorder.error.borrow().clone())
            && !error.denied.is_empty()
        {
            status.add_limitation("cannot record Events, which are optional", &error.denied);
        }
        match (self.status.borrow().role, status.role) {
            (Role::Standby, Role::Leader) => tracing::info!("now in charge of the generated ConfigMap"),
            (Role::Leader, Role::Standby) => tracing::warn!("lost the Lease, and stands by"),
            _ => {}
        }

        let problems = status.problems.iter().map(|Problem { kind, message, .. }| {
            // Each new mistake in the base is news, while a fault's wording may change with every retry.
            let key = if *kind == ProblemKind::BaseUnusable { message.clone() } else { kind.to_string() };
            Entry::problem(key, message, kind.recovery())
        });
        let warnings = status.warnings.iter().map(|warning| Entry::warning(warning));
        self.journal.update(problems.chain(warnings), status.time);

        if status.role == Role::Standby {
            self.lasting.clear();
        } else {
            self.lasting = self.announce_lasting(&status);
            self.announce_unreachable(&status);
            self.announce_scaling(&status);
        }
        self.counters.count_pass(&status);
        status.counters = self.counters.clone();
        self.status.send_replace(status);
        self.lasting.values().flatten().copied().min()
    }

    fn announce_unreachable(&self, status: &Status) {
        let unreachable = |status: &Status| -> BTreeMap<_, _> {
            let pods =
                status.disruptions.iter().flat_map(|report| report.with_cause(DisruptionCause::Unreachable));
            pods.map(|pod| (pod.name.clone(), pod.disruption.waits_because.clone())).collect()
        };
        let known = unreachable(&self.status.borrow());
        for (pod, why) in unreachable(status).into_iter().filter(|(pod, _)| !known.contains_key(pod)) {
            let message =
                format!("{pod} is Ready but unreachable: {why}; if its template is new, revert that");
            self.announce(EventType::Warning, "PodUnreachable", &message);
        }
    }

    fn announce_scaling(&self, status: &Status) {
        let earlier = self.status.borrow();
        let pods = earlier.scaling.iter().flat_map(|report| &report.retiring);
        let steps: BTreeMap<_, _> = pods.map(|pod| (&pod.name, pod.step)).collect();
        let changes: BTreeMap<_, _> =
            earlier.scaling.iter().map(|own| (&own.set, own.foreign_change)).collect();
        for ScaleReport { set, retiring, foreign_change, stopped, .. } in &status.scaling {
            for pod in retiring.iter().filter(|pod| steps.get(&pod.name) != Some(&pod.step)) {
                tracing::info!("{} is retiring, and now {}", pod.name, pod.step);
            }
            if let Some(change) = foreign_change.filter(|_| changes.get(set) != Some(foreign_change)) {
                let outcome = if *stopped { "is not undone again" } else { "is undone" };
                let message = format!(
                    "someone else scaled StatefulSet {set} from {} to {}, which {outcome}; with \
                     {REPLICAS_ANNOTATION} it must have no `replicas` in its manifest, and no autoscaler",
                    change.from, change.to,
                );
                self.announce(EventType::Warning, "ScaledByOthers", &message);
            }
        }
    }

    /// Returns what lasts now.
    fn announce_lasting(&self, status: &Status) -> BTreeMap<Lasting, Option<Time>> {
        let mut lasting = BTreeMap::new();
        let mut is_due = |what, delay| {
            let known = self.lasting.get(&what).copied();
            let due = lasting.entry(what).or_insert(known.unwrap_or(Some(status.time + delay)));
            due.take_if(|due| *due <= status.time).is_some()
        };
        for ring in &status.rings {
            let holds =
                ring.pods.iter().map(|pod| pod.reason).filter(|reason| Reason::HOLDS.contains(reason));
            for reason in BTreeSet::from_iter(holds.chain(ring.blocked.as_ref().map(|_| Reason::Unusable))) {
                let delay = if reason == Reason::Replacement { SLOW_REPLACEMENT } else { LASTING };
                if is_due(Lasting::Hold { ring: ring.name.clone(), reason }, delay) {
                    self.announce(EventType::Warning, "RingHeld", &describe_hold(ring, reason));
                }
            }
        }
        let warnings = status.warnings.iter().map(|message| ("CheckSettings", message, LASTING));
        let refusal = status.problem(ProblemKind::BaseUnusable).map(|problem| &problem.message);
        for (reason, message, delay) in
            warnings.chain(refusal.map(|why| ("BaseRefused", why, Duration::ZERO)))
        {
            // The journal has logged it already.
            if let Some(recorder) = &self.recorder
                && is_due(Lasting::Warning(message.clone()), delay)
            {
                recorder.record(EventType::Warning, reason, message);
            }
        }
        lasting
    }

    fn announce(&self, severity: EventType, reason: &'static str, message: &str) {
        match severity {
            EventType::Normal => tracing::info!("{message}"),
            EventType::Warning => tracing::warn!("{message}"),
        }
        self.recorder.iter().for_each(|recorder| recorder.record(severity, reason, message));
    }
}

fn describe_hold(ring: &RingReport, reason: Reason) -> String {
    let pods = some_of(ring.pods.iter().filter(|pod| pod.reason == reason).map(|pod| &pod.name));
    match &ring.blocked {
        Some(blocked) if reason == Reason::Unusable && pods.is_empty() => format!("still so: {blocked}"),
        _ => format!("ring {:?} holds {pods} ({}): {}", ring.name, reason, reason.in_words()),
    }
}

fn warn_of_revived_settings(change: &RingChange) {
    for setting in change.new_settings.iter().filter(|setting| !KNOWN_TO_GO.contains(&setting.as_str())) {
        tracing::warn!(
            "ring {:?} now passes {setting:?} on to Thanos, which the Go controller dropped; \
             remove it from the base if that is not wanted",
            change.ring
        );
    }
}
