//! Everything that decides, behind one function. The daemon, the commands and the simulation all run it.
//!
//! A step never waits and does no I/O. Every step ends in a status, so no pending error can keep that from following
//! the cluster.

use std::time::Duration;

use super::{
    base_file::BaseFile,
    caches::{BudgetCaches, CacheKind, Caches},
    configmap::{HashringsMap, MAX_FILE_BYTES, Metadata},
    effects::{Call, Effects, Outcome, Results},
    guard_calls::{GuardAnswer, GuardCall, GuardCalls, GuardReads},
    leadership::Term,
    leftover_budgets::LeftoverBudgets,
    problems,
    publisher::{Found, PublishStep, Publisher, Update, WriteMode},
    target::Target,
    view::View,
};
use crate::{
    model::{BudgetNaming, ClusterInput, DomainEvidence, Freshness, Snapshot},
    rules::{Decisions, GuardDecision, GuardSources, MembershipDecision, Rules, health::Scrapes},
    status::{Notifier, Role, Status, Totals},
    time::{Clock, Time},
};

/// The longest time between two steps, by which `/healthz` knows that the loop is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(30);
/// As long as DNS caches an answer.
const LOOK_UP_AGAIN_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct CoreSettings {
    pub target: Target,
    pub metadata: Metadata,
    pub min_write_interval: Duration,
    pub write_mode: WriteMode,
    /// Outside a pod, the cluster's names say nothing.
    pub can_look_up_names: bool,
}

impl CoreSettings {
    /// For a command, which makes none of the calls.
    pub fn for_command(target: Target) -> Self {
        let metadata = Metadata::default();
        Self {
            target,
            metadata,
            min_write_interval: Duration::ZERO,
            write_mode: WriteMode::Real,
            can_look_up_names: false,
        }
    }
}

pub struct Core {
    target: Target,
    write_mode: WriteMode,
    rules: Rules,
    base: BaseFile,
    domain_evidence: DomainEvidence,
    /// `None` while a look-up is under way.
    next_look_up: Option<Time>,
    publisher: Publisher,
    /// Only while in charge.
    term: Option<TermState>,
    notifier: Notifier,
    totals: Totals,
}

/// What lasts for one term of leading: others may have acted between two.
struct TermState {
    since: Time,
    scrapes: Scrapes,
    guard_calls: GuardCalls,
    /// Only without the guard.
    leftover_budgets: Option<LeftoverBudgets>,
}

impl Core {
    pub fn new(settings: CoreSettings) -> Self {
        let CoreSettings { target, metadata, min_write_interval, write_mode, can_look_up_names } = settings;
        Self {
            target,
            write_mode,
            rules: Rules::default(),
            base: BaseFile::default(),
            domain_evidence: if can_look_up_names {
                DomainEvidence::Awaited
            } else {
                DomainEvidence::Lacking
            },
            next_look_up: Some(Time::EPOCH),
            publisher: Publisher::new(metadata, min_write_interval, write_mode),
            term: None,
            notifier: Notifier::default(),
            totals: Totals::default(),
        }
    }

    pub fn step(&mut self, caches: &Caches, mut results: Results, now: Time) -> Effects {
        let clock = Clock::at(now);
        let generated_uid = caches.generated.only().and_then(HashringsMap::uid).map(Into::into);
        let mut effects = Effects { generated_uid, ..Effects::default() };
        for outcome in std::mem::take(&mut results.outcomes) {
            self.take_outcome(outcome, &mut effects, now);
        }
        self.follow_leadership(results.leadership.term(now), caches, &mut effects, &clock);
        if let Some(update) = self.publisher.landed_after_all(caches.generated) {
            self.published(&update, now);
        }
        self.base.observe(caches.base, now);
        if let Some(TermState { leftover_budgets: Some(leftovers), .. }) = &mut self.term
            && leftovers.is_list_due(&clock)
        {
            effects.calls.push(Call::ListOurBudgets);
        }

        let mut status = Status::new(self.role(), &self.target.policy, now);
        let decisions = self.decide(caches, &mut status, &clock);
        if let Some(Decisions { membership, guard }) = &decisions {
            self.look_up_names(membership, &mut effects, &clock);
            if self.term.is_some() {
                self.publish(membership, caches, &mut effects, &clock);
            }
            if let Some(guard) = guard {
                self.scrape(guard, &mut effects, &clock);
                for resize in guard.sizes.iter().filter_map(|sizing| sizing.stored_resize.as_ref()) {
                    self.notifier.resized(resize, self.log_prefix());
                }
                self.guard(guard, membership, caches, &mut effects, &clock);
            }
        }

        self.add_problems(&mut status, caches, &results);
        effects.status = status;
        effects.notices = self.notifier.notices(&effects.status, &clock);
        clock.has_reached(now + HEARTBEAT);
        effects.wake = clock.wake().unwrap_or(now);
        effects
    }

    /// The status that a standby which had just started would show.
    pub fn look_once(target: &Target, caches: &Caches, now: Time) -> Status {
        let mut core = Self::new(CoreSettings::for_command(target.clone()));
        Status { role: Role::Observer, ..core.step(caches, Results::default(), now).status }
    }

    fn take_outcome(&mut self, outcome: Outcome, effects: &mut Effects, now: Time) {
        match (outcome, &mut self.term) {
            (Outcome::LookedUp(evidence), _) => {
                self.domain_evidence = evidence;
                self.next_look_up = Some(now + LOOK_UP_AGAIN_AFTER);
            }
            (_, None) => {}
            (Outcome::Scraped(target, answer, probe, time), Some(term)) => {
                term.scrapes.finish(&target, answer, probe, time)
            }
            (Outcome::Guard(call, answer), Some(term)) => {
                term.guard_calls.answered(&call, &answer, now);
                match (answer, &mut term.leftover_budgets) {
                    (GuardAnswer::Done, _) => self.carried_out(&call),
                    (GuardAnswer::Failed(error), Some(leftovers)) => leftovers.failed(&error, now),
                    _ => {}
                }
            }
            (Outcome::ListedOurBudgets(result), Some(term)) => match (result, &mut term.leftover_budgets) {
                (Ok(budgets), Some(leftovers)) => {
                    let deletions = leftovers.listed(&budgets, now).into_iter();
                    effects.calls.extend(deletions.map(GuardCall::Budget).map(Call::Guard));
                }
                (Err(error), Some(leftovers)) => leftovers.failed(&error, now),
                (_, None) => {}
            },
            (Outcome::Published(update, result), Some(_)) => {
                match &result {
                    // The cache does not show a ConfigMap that has just been created.
                    Ok(written) => effects.generated_uid.clone_from(&written.uid),
                    Err(error) => *self.totals.failed_writes.entry(error.call.verb).or_default() += 1,
                }
                let version = result.as_ref().map(|written| written.version.as_str());
                if let Some(update) = self.publisher.answered(update, version, now) {
                    self.published(&update, now);
                }
            }
        }
    }

    /// A standby's watches may have stalled unnoticed, so a term begins by reading everything again.
    fn follow_leadership(
        &mut self,
        term: Option<Term>,
        caches: &Caches,
        effects: &mut Effects,
        clock: &Clock,
    ) {
        if let Some(term) = term {
            effects.deadline = term.until;
            clock.has_reached(term.until);
            if self.term.as_ref().is_some_and(|state| state.since == term.since) {
                return;
            }
        }
        effects.cancels_calls = self.term.take().is_some();
        if effects.cancels_calls {
            effects.calls.clear();
            self.next_look_up.get_or_insert(clock.now());
        }
        self.publisher.adopt(caches.generated);
        let Some(Term { since, .. }) = term else { return };
        effects.rereads.extend(caches.unread_since(since));
        if effects.rereads.is_empty() {
            let deletes_budgets =
                !self.target.policy.manages_disruptions && self.write_mode == WriteMode::Real;
            self.term = Some(TermState {
                since,
                scrapes: Scrapes::new(clock.now()),
                guard_calls: GuardCalls::default(),
                leftover_budgets: deletes_budgets.then(|| LeftoverBudgets::new(clock.now())),
            });
        }
    }

    /// `None` until enough has been read.
    fn decide(&mut self, caches: &Caches, status: &mut Status, clock: &Clock) -> Option<Decisions> {
        let policy = &self.target.policy;
        let published = &self.publisher.published;
        if caches.generated.objects.is_none() || !caches.pods.has_answered() || !caches.have_answered() {
            return None;
        }
        let freshness = caches.freshness();
        if matches!(freshness, Freshness::Stale { .. })
            && caches.pods.objects.is_none()
            && published.rings.0.is_empty()
        {
            // Routers may still hold a good file, which a placeholder born of an API error would replace.
            return None;
        }
        let snapshot = Snapshot {
            base: self.base.last_good.as_ref(),
            sets: caches.sets.objects.as_ref()?,
            pods: if caches.do_without_pods(policy) { None } else { caches.pods.objects.as_ref() },
            slices: caches.slices.current_objects(),
            domain_evidence: &self.domain_evidence,
            freshness,
            published,
            room: caches.generated.only().map_or(MAX_FILE_BYTES, HashringsMap::room),
        };
        let cluster = ClusterInput::new(policy, &snapshot);
        let owner = caches.budgets.and_then(|budgets| budgets.owner.only()?.as_owner());
        let naming = BudgetNaming::new(&self.target.generated.name);
        let refusals = self.term.as_ref().map(|term| term.guard_calls.refusals()).unwrap_or_default();
        // The cache may still have the file before our last write, and so may the routers.
        let is_as_published =
            |map: &&HashringsMap| map.file.as_ref().is_ok_and(|file| file.serves_as(&published.rings));
        let sources = caches.budgets.map(|budgets| GuardSources {
            budgets: budgets.owner.objects.as_ref().and(budgets.live.current_objects()),
            naming: &naming,
            owner_name: self.target.budget_owner.as_deref().unwrap_or_default(),
            owner_uid: owner.as_ref().map(|owner| owner.uid.as_str()),
            refusals: &refusals,
            scrapes: self.term.as_ref().map(|term| &term.scrapes),
            digests: caches.generated.only().filter(is_as_published).and_then(|map| map.digests),
        });
        let (decisions, grounds) = self.rules.decide(&cluster, sources, clock);
        status.add_decisions(&grounds, decisions.guard.as_ref());
        if let Some(time) = grounds.clock.wake() {
            clock.has_reached(time);
        }
        Some(decisions)
    }

    fn look_up_names(&mut self, decision: &MembershipDecision, effects: &mut Effects, clock: &Clock) {
        if let Some(look_up) = &decision.look_up
            && self.domain_evidence != DomainEvidence::Lacking
            && self.next_look_up.take_if(|time| clock.has_reached(*time)).is_some()
        {
            effects.calls.push(Call::LookUp(look_up.clone(), self.domain_evidence.clone()));
        }
    }

    fn publish(
        &mut self,
        decision: &MembershipDecision,
        caches: &Caches,
        effects: &mut Effects,
        clock: &Clock,
    ) {
        let pods_heard_at = caches.pods.is_current().then_some(caches.pods.heard_at);
        match self.publisher.step(decision, caches.generated, pods_heard_at, clock) {
            PublishStep::Nothing => {}
            PublishStep::Reread(kind) => _ = effects.rereads.insert(kind),
            PublishStep::Send(update) => {
                let base = caches.base.and_then(View::only);
                let metadata = &self.publisher.metadata;
                let write = self.target.generated.write(
                    &update.file,
                    &update.record,
                    metadata,
                    caches.generated.only(),
                    base,
                );
                effects.calls.push(Call::Publish(Box::new((update, write))));
                self.totals.writes += 1;
            }
            PublishStep::Done(update) => {
                self.published(&update, clock.now());
                // No watch will show it.
                clock.has_reached(clock.now() + Duration::from_millis(1));
            }
        }
    }

    fn scrape(&mut self, decision: &GuardDecision, effects: &mut Effects, clock: &Clock) {
        let Some(term) = &mut self.term else { return };
        let requests = term.scrapes.start(&decision.scrapes, &self.target.policy, clock);
        effects.calls.extend(requests.into_iter().map(Call::Scrape));
    }

    fn guard(
        &mut self,
        decision: &GuardDecision,
        membership: &MembershipDecision,
        caches: &Caches,
        effects: &mut Effects,
        clock: &Clock,
    ) {
        let (Some(term), Some(BudgetCaches { live, .. }), WriteMode::Real) =
            (&mut self.term, caches.budgets, self.write_mode)
        else {
            return;
        };
        let (Some(budgets), true) = (&live.objects, live.is_read_since(term.since)) else {
            effects.rereads.insert(CacheKind::Budgets);
            return;
        };
        // Without pods, the decision loosens only what does not rest on them.
        let pods_read_at = if caches.pods.error.is_some() {
            clock.now()
        } else {
            caches.pods.read_at.min(caches.sets.read_at)
        };
        let is_publishing_a_join =
            !self.publisher.write.is_idle() && membership.changes.iter().any(|change| change.adds_a_pod());
        let reads = GuardReads { budgets, budgets_read_at: live.read_at, pods_read_at, is_publishing_a_join };
        let requests = term.guard_calls.step(decision, &reads, clock);
        effects.calls.extend(requests.calls.into_iter().map(Call::Guard));
        if requests.read_budgets {
            effects.rereads.insert(CacheKind::Budgets);
        }
        if let Some(since) = requests.read_pods_since {
            effects.rereads.extend((!caches.pods.is_read_since(since)).then_some(CacheKind::Pods));
            effects.rereads.extend((!caches.sets.is_read_since(since)).then_some(CacheKind::StatefulSets));
        }
    }

    fn published(&mut self, update: &Update, now: Time) {
        let is_dry_run = self.write_mode == WriteMode::DryRun;
        if update.changes_file && !is_dry_run {
            self.totals.last_write = Some(now);
            match update.found {
                Found::Edited | Found::Deleted => {
                    self.totals.repairs += 1;
                    self.notifier.repaired(if update.found == Found::Edited { "edited" } else { "deleted" });
                }
                Found::AsLeft | Found::Foreign if update.changes.is_empty() => {
                    self.notifier.rings_reordered()
                }
                Found::AsLeft | Found::Foreign => {}
            }
        }
        for change in &update.changes {
            self.totals.count_change(change);
            self.notifier.ring_changed(change, self.log_prefix());
            if update.found == Found::Foreign {
                self.notifier.took_over_from_go_controller(change);
            }
        }
    }

    fn log_prefix(&self) -> &'static str {
        if self.write_mode == WriteMode::DryRun { "dry run: " } else { "" }
    }

    fn carried_out(&mut self, call: &GuardCall) {
        match call {
            GuardCall::Budget(write) => self.notifier.budget_written(write, &self.target.policy),
            GuardCall::Scale(scale) => self.notifier.scaled(scale),
            GuardCall::Evict(eviction) => {
                *self.totals.evictions.entry(eviction.ring.clone()).or_default() += 1;
                self.notifier.evicted(eviction);
            }
        }
    }

    fn role(&self) -> Role {
        match (self.write_mode, &self.term) {
            (WriteMode::DryRun, _) => Role::DryRun,
            (WriteMode::Real, Some(_)) => Role::Leader,
            (WriteMode::Real, None) => Role::Standby,
        }
    }

    fn add_problems(&mut self, status: &mut Status, caches: &Caches, results: &Results) {
        status.is_starting = !caches.have_answered();
        problems::add_reads(status, caches, &self.target);
        problems::add_files(status, caches, &self.base, &self.publisher.published, &self.target);
        problems::add_writes(
            status,
            &self.publisher,
            self.term.as_ref().map(|term| &term.guard_calls),
            results,
        );
        self.totals.count_pass(status);
        status.totals = self.totals.clone();
    }
}
