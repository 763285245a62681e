//! The steps of one retiring pod. Each is read from the pod and its counters, so a new leader or a new container
//! repeats a wait at worst.
//!
//! | Step | Ends when | Begins again when |
//! |---|---|---|
//! | `Leaving` | No reader lists the pod, and it has taken no sample for a while | It takes a sample |
//! | `Flushing` | Every head is empty | It restarts, or a head has series |
//! | `Uploading` | Every tenant has synced twice, and none may have compacted blocks | An upload fails |
//! | `Serving` | The store delay is over | |

use std::time::Duration;

use super::{
    progress::{Restart, RetiringProgress, RetiringStep, blocked_by_storage},
    restarts::Restarts,
    tenants::UnshippedTenants,
};
use crate::{
    model::{Candidate, Condition, Pod},
    rules::{
        blocked::{Blocked, Why},
        health::{Evidence, Pace, PodScrapes, Sample, ScrapeTarget},
    },
    thanos::{NoAnswer, OutOfOrder, Storage},
    time::Time,
    words::Excerpt,
};

/// A retirement is long and a page of metrics large, so its pod is asked as rarely as Prometheus would.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Thanos 0.42 looks once in each block duration for a head that is one and a half of them old.
const BLOCKS_TO_IDLE_FLUSH: u32 = 3;

#[derive(Debug)]
pub struct Retirement {
    step: RetiringStep,
    since: Time,
    /// How many retiring pods were last seen in the ring.
    members_left: usize,
    run: Option<Run>,
    restarts: Restarts,
    late_samples: LateSamples,
    pub unshipped: UnshippedTenants,
    /// Since when the release annotation has overruled a hold.
    released_at: Option<Time>,
}

/// What the present container has answered.
#[derive(Debug)]
struct Run {
    target: ScrapeTarget,
    appended: u64,
    quiet_since: Time,
    upload_failures: u64,
    is_failing: bool,
    /// As of the last failure, or of the moment at which the heads were found empty.
    unsynced: Storage,
}

/// Samples that came after the pod had seemed to get no more.
#[derive(Debug, Default)]
struct LateSamples {
    /// When the last sample came, once the pod has been quiet.
    last: Option<Time>,
    count: u32,
    longest_gap: Duration,
}

/// One look at a retiring pod.
pub struct RetirementInput<'a> {
    pub candidate: &'a Candidate<'a>,
    /// It is down, but only for as long as a replacement may take.
    pub is_expected_back: bool,
    /// Some router may still have it in its file.
    pub is_listed: bool,
    /// For how long it must take no sample.
    pub quiet_time: Duration,
    /// Blocks with older samples than this may be compacted.
    pub compacted_until: Option<Time>,
    /// The retiring pods of its ring that are still members.
    pub members: &'a [&'a str],
    /// One that is down on the newest template.
    pub failed: Option<&'a str>,
    pub evidence: &'a Evidence<'a>,
}

impl Retirement {
    pub fn new(unshipped_tenant: Option<String>, now: Time) -> Self {
        Self {
            step: RetiringStep::Leaving,
            since: now,
            members_left: 0,
            run: None,
            restarts: Restarts::default(),
            late_samples: LateSamples::default(),
            unshipped: UnshippedTenants::from_record(unshipped_tenant),
            released_at: None,
        }
    }

    pub fn current(&self) -> RetiringStep {
        self.step
    }

    pub fn step(&mut self, input: &RetirementInput) -> RetiringProgress {
        let &RetirementInput { candidate, evidence, .. } = input;
        self.restarts.observe(candidate.pod, self.step, evidence.clock.now());
        let mut scrape = None;
        let blocked = match self.pod_to_scrape(input) {
            Err(blocked) => Some(blocked),
            Ok(pod) => {
                let scrapes = evidence.scrapes.and_then(|scrapes| scrapes.for_receiver(pod));
                let target = ScrapeTarget::new(&candidate.name, pod, pod.http_port);
                let blocked = match target {
                    Some(_) => self.follow_scrapes(scrapes, pod, input).err(),
                    None => Some(Why::ScrapeFails(NoAnswer::NoAddress).needs_operator()),
                };
                scrape = target.map(|target| (target, next_scrape(scrapes, blocked.as_ref(), evidence)));
                blocked
            }
        };
        let blocked = blocked.map(|blocked| self.escalate_if_overdue(blocked, input));
        if let Some(progress) = self.released(blocked.as_ref(), input) {
            return progress;
        }
        RetiringProgress { step: self.step, restart: restart(blocked.as_ref(), input), blocked, scrape }
    }

    fn pod_to_scrape<'a>(&mut self, input: &RetirementInput<'a>) -> Result<&'a Pod, Blocked> {
        if let Some(&member) = input.members.first()
            && self.step == RetiringStep::Leaving
        {
            // They leave a few at a time, and the wait is not overdue while they do.
            if std::mem::replace(&mut self.members_left, input.members.len()) != input.members.len() {
                self.since = input.evidence.clock.now();
            }
            self.run = None;
            return Err(Why::StillMember(member.into()).waits());
        }
        let Some(pod) = input.candidate.pod.filter(|pod| pod.condition == Condition::Available) else {
            return Err(if input.is_expected_back {
                Why::Starting.waits()
            } else {
                Why::Down.needs_operator()
            });
        };
        match blocked_by_storage(pod.storage) {
            Some(blocked) => Err(blocked),
            None => Ok(pod),
        }
    }

    fn follow_scrapes(
        &mut self,
        scrapes: Option<&PodScrapes>,
        pod: &Pod,
        input: &RetirementInput,
    ) -> Result<(), Blocked> {
        let scrapes = scrapes.ok_or(Why::NotScrapedYet.waits())?;
        match &scrapes.error {
            // Go's server answers plain HTTP on a TLS port with 400.
            Some(NoAnswer::Status(400 | 401)) => return Err(Why::HttpConfig.needs_operator()),
            Some(why) => return Err(Why::ScrapeFails(why.clone()).needs_operator()),
            None => {}
        }
        let (sample, storage) =
            scrapes.latest().zip(scrapes.storage.as_ref()).ok_or(Why::NotScrapedYet.waits())?;
        self.take(&scrapes.target, sample, storage);
        if self.step < RetiringStep::Serving {
            self.unshipped.observe(storage, input.compacted_until);
        }
        if let Some(tenant) = self.unshipped.missing_from(storage) {
            return Err(Why::TenantGone(Excerpt::new(tenant)).needs_operator());
        }
        self.advance(sample, storage, pod, input)
    }

    /// Takes back the steps that this answer casts doubt on.
    fn take(&mut self, target: &ScrapeTarget, sample: &Sample, storage: &Storage) {
        let time = sample.taken.end;
        self.run.take_if(|run| run.target != *target);
        let is_new_run = self.run.is_none();
        if is_new_run {
            self.unshipped.pod_restarted();
        }
        let run = self.run.get_or_insert_with(|| Run::new(target, time));
        let has_appended =
            std::mem::replace(&mut run.appended, sample.counters.appended) != sample.counters.appended;
        let has_failed =
            std::mem::replace(&mut run.upload_failures, storage.upload_failures) != storage.upload_failures;
        if has_appended {
            run.quiet_since = time;
            self.late_samples.add(time);
        }
        if has_failed {
            run.unsynced = storage.clone();
        }
        run.is_failing = has_failed || (run.is_failing && !storage.has_synced_twice_since(&run.unsynced));

        let furthest = if has_appended {
            RetiringStep::Leaving
        } else if is_new_run || storage.tenant_with_a_head().is_some() {
            RetiringStep::Flushing
        } else if has_failed {
            RetiringStep::Uploading
        } else {
            RetiringStep::Serving
        };
        if self.step > furthest || is_new_run {
            self.step = self.step.min(furthest);
            self.since = time;
        }
    }

    fn advance(
        &mut self,
        sample: &Sample,
        storage: &Storage,
        pod: &Pod,
        input: &RetirementInput,
    ) -> Result<(), Blocked> {
        let evidence = input.evidence;
        let run = self.run.as_mut().ok_or(Why::NotScrapedYet.waits())?;
        if self.step == RetiringStep::Leaving {
            // No timer ends this wait while a router is seen to have another file.
            if input.is_listed || evidence.routers.with_other_file.is_some() {
                return Err(evidence.routers.why_file_is_awaited().waits());
            }
            // Or each write of a rare sender would cost two more restarts.
            let end = run.quiet_since + input.quiet_time.max(self.late_samples.longest_gap.saturating_mul(2));
            if sample.taken.start < end {
                return Err(Why::NotQuietYet.waits_until(end));
            }
            self.late_samples = LateSamples { last: Some(run.quiet_since), ..LateSamples::default() };
            self.restarts.begin_flushing();
            self.step = RetiringStep::Flushing;
            self.since = evidence.clock.now();
        }

        let lacks_counters = storage.first_tenant(|_, tenant| tenant.head_series.and(tenant.syncs).is_none());
        if lacks_counters.is_some() || (storage.tenants.is_empty() && !storage.is_open) {
            return Err(Why::NoCounters.needs_operator());
        }
        if storage.tenants.is_empty() {
            return Ok(());
        }
        if self.step == RetiringStep::Flushing && storage.tenant_with_a_head().is_none() {
            run.unsynced = storage.clone();
            self.step = RetiringStep::Uploading;
            self.since = evidence.clock.now();
        }
        if run.is_failing {
            return Err(Why::UploadsFail.needs_operator());
        }
        if let Some(tenant) = storage.tenant_with_a_head() {
            return Err(self.why_unflushed(tenant, storage, pod, input));
        }

        if self.step == RetiringStep::Uploading {
            if !storage.has_synced_twice_since(&run.unsynced) {
                return Err(Why::NotSyncedYet.waits());
            }
            if let Some(time) = input.compacted_until
                && let Some(tenant) = storage.first_tenant(|_, tenant| tenant.has_samples_from_before(time))
            {
                return Err(Why::MayHaveCompacted(Some(Excerpt::new(tenant))).needs_operator());
            }
            self.unshipped = UnshippedTenants::default();
            self.step = RetiringStep::Serving;
            self.since = sample.taken.end;
        }
        let end = self.since + evidence.policy.store_delay;
        if sample.taken.start < end { Err(Why::StoreDelay.waits_until(end)) } else { Ok(()) }
    }

    /// `tenant` has series in its head.
    fn why_unflushed(&self, tenant: &str, storage: &Storage, pod: &Pod, input: &RetirementInput) -> Blocked {
        match pod.storage.out_of_order {
            OutOfOrder::FlushedWhileActive => return Why::AcceptsOutOfOrder.needs_operator(),
            OutOfOrder::FlushedWhenIdle => return Why::AwaitsIdleFlush.waits(),
            OutOfOrder::Refused => {}
        }
        if let Some(tenant) = storage.tenant_with_a_slash() {
            return Why::TenantWithSlash(Excerpt::new(tenant)).needs_operator();
        }
        if self.restarts.have_failed_to_flush() {
            return match self.restarts.killed_after {
                _ if self.restarts.are_too_many() => Why::KeepsRestarting.needs_operator(),
                Some(grace) => Why::KilledEarly(grace).needs_operator(),
                None => Why::OneTimestamp(Excerpt::new(tenant)).needs_operator(),
            };
        }
        obstacle_to_restart(pod, input).unwrap_or(Why::NeedsRestart.waits())
    }

    /// The steps go on all the same, so this ends with its cause.
    fn escalate_if_overdue(&self, blocked: Blocked, input: &RetirementInput) -> Blocked {
        let &RetirementInput { candidate, evidence, .. } = input;
        if blocked.needs_operator || blocked.why == Why::NeedsRestart {
            return blocked;
        }
        if self.restarts.are_too_many() {
            return Why::KeepsRestarting.needs_operator();
        }
        let takes_longer_than = |usual: Duration| {
            evidence.clock.has_reached(self.since + usual + evidence.policy.disruption_grace)
        };
        let is_overdue = match blocked.why {
            Why::StillMember(_) | Why::RouterHasOtherFile(_) | Why::TemplateFails(_) | Why::NotSyncedYet => {
                takes_longer_than(Duration::ZERO)
            }
            Why::AwaitsIdleFlush => {
                takes_longer_than(candidate.set.storage.block_duration.saturating_mul(BLOCKS_TO_IDLE_FLUSH))
            }
            Why::NotQuietYet if self.late_samples.count == 0 => takes_longer_than(input.quiet_time),
            Why::NotQuietYet => self.late_samples.count > 1,
            _ => false,
        };
        match blocked.why {
            Why::NotQuietYet if is_overdue => Why::StillWritten.needs_operator(),
            why if is_overdue => why.needs_operator(),
            _ => blocked,
        }
    }

    /// The release annotation overrules what needs an operator, and nothing else. The pod then only serves out the store delay.
    fn released(&mut self, blocked: Option<&Blocked>, input: &RetirementInput) -> Option<RetiringProgress> {
        let &RetirementInput { candidate, evidence, .. } = input;
        if !candidate.pod.is_some_and(|pod| pod.is_released) || !input.members.is_empty() {
            self.released_at = None;
        } else if blocked.is_some_and(|blocked| blocked.needs_operator) {
            self.released_at.get_or_insert(evidence.clock.now());
        }
        let end = self.released_at? + evidence.policy.store_delay;
        let is_serving = !candidate.condition.is_down() && !evidence.clock.has_reached(end);
        let blocked = is_serving.then(|| Why::StoreDelay.waits_until(end));
        Some(RetiringProgress { step: RetiringStep::Serving, blocked, restart: Restart::Never, scrape: None })
    }
}

impl Run {
    fn new(target: &ScrapeTarget, quiet_since: Time) -> Self {
        Self {
            target: target.clone(),
            appended: 0,
            quiet_since,
            upload_failures: 0,
            is_failing: false,
            unsynced: Storage::default(),
        }
    }
}

impl LateSamples {
    fn add(&mut self, time: Time) {
        let Some(last) = self.last else { return };
        self.count += 1;
        self.longest_gap = self.longest_gap.max(time.since(last));
        self.last = Some(time);
    }
}

fn next_scrape(scrapes: Option<&PodScrapes>, blocked: Option<&Blocked>, evidence: &Evidence) -> Time {
    let Some(scrapes) = scrapes else { return Time::EPOCH };
    let shortest_pause = Pace::Quick.of_routers(evidence.policy);
    if scrapes.storage.is_none() && scrapes.error.is_none() {
        return scrapes.heard_at + shortest_pause;
    }
    let end = blocked.and_then(|blocked| blocked.until);
    let horizon = end.map_or(evidence.policy.store_delay, |end| end.since(evidence.clock.now()));
    scrapes.heard_at + (horizon / 8).clamp(shortest_pause, LONGEST_PAUSE)
}

fn restart(blocked: Option<&Blocked>, input: &RetirementInput) -> Restart {
    let candidate = input.candidate;
    // A pod that is on its way gains nothing from a new template, and would have to repeat its steps.
    let may_need_mending = match blocked {
        Some(Blocked { why: Why::NeedsRestart, .. }) => return Restart::ToFlush,
        // No template mends these, and a restart would make them worse.
        Some(Blocked { why: Why::TenantWithSlash(_) | Why::AcceptsOutOfOrder, .. }) => false,
        Some(Blocked { needs_operator: true, .. }) => true,
        _ => candidate.published.is_some() || candidate.condition.is_down(),
    };
    match candidate.pod {
        Some(pod) if may_need_mending && obstacle_to_restart(pod, input).is_none() => Restart::IfOutdated,
        _ => Restart::Never,
    }
}

/// An eviction brings the newest template.
fn obstacle_to_restart(pod: &Pod, input: &RetirementInput) -> Option<Blocked> {
    let set = input.candidate.set;
    let would_change = pod.revision != set.progress.update_revision && pod.condition == Condition::Available;
    match (pod.storage.data_dir, input.failed) {
        (None, _) => Some(Why::NoClaim.needs_operator()),
        (data_dir, _) if data_dir != set.storage.data_dir => Some(Why::TemplateMovesData.needs_operator()),
        _ if set.updates.are_paused() => Some(Why::RolloutPaused.needs_operator()),
        (_, Some(failed)) if would_change => Some(Why::TemplateFails(failed.into()).waits()),
        _ => None,
    }
}
