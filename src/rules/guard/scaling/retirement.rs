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
    progress::{Hold, Restart, RetiringProgress, RetiringStep, Wait},
    restarts::Restarts,
    tenants::UnshippedTenants,
};
use crate::{
    model::{Candidate, Condition, Pod},
    rules::guard::{
        scrapes::{PodScrapes, Sample, ScrapeTarget},
        traffic::TrafficCheck,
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
    source: ScrapeTarget,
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
    /// For how long it must take no sample.
    pub quiet_time: Duration,
    /// Blocks with older samples than this may be compacted.
    pub compacted_until: Option<Time>,
    /// A retiring pod of its ring that is still a member.
    pub member: Option<&'a str>,
    /// One that is down on the newest template.
    pub failed: Option<&'a str>,
    pub reach: &'a TrafficCheck<'a>,
}

impl Retirement {
    pub fn new(unshipped_tenant: Option<String>, now: Time) -> Self {
        Self {
            step: RetiringStep::Leaving,
            since: now,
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

    pub fn step(&mut self, sight: &RetirementInput) -> RetiringProgress {
        let &RetirementInput { candidate, reach, .. } = sight;
        self.restarts.observe(candidate.pod, self.step, reach.now);
        let mut question = None;
        let wait = match self.pod_to_ask(sight) {
            Err(wait) => Some(wait),
            Ok(pod) => {
                let answers = reach.routers.of_receiver(Some(pod));
                let source = ScrapeTarget::new(&candidate.name, pod, pod.http_port);
                let wait = match source {
                    Some(_) => self.follow_answers(answers, pod, sight).err(),
                    None => Some(Hold::NoAnswer(NoAnswer::NoAddress).into()),
                };
                question = source.map(|source| (next_question(answers, wait.as_ref(), reach), source));
                wait
            }
        };
        let wait = wait.map(|wait| self.hold_if_overdue(wait, sight));
        if let Some(progress) = self.released(wait.as_ref(), sight) {
            return progress;
        }
        RetiringProgress { step: self.step, restart: restart(wait.as_ref(), sight), wait, question }
    }

    fn pod_to_ask<'a>(&mut self, sight: &RetirementInput<'a>) -> Result<&'a Pod, Wait> {
        if let Some(member) = sight.member
            && self.step == RetiringStep::Leaving
        {
            self.run = None;
            return Err(Wait::Member(member.into()));
        }
        let Some(pod) = sight.candidate.pod.filter(|pod| pod.condition == Condition::Available) else {
            return Err(if sight.is_expected_back { Wait::Start } else { Hold::Down.into() });
        };
        match Hold::for_storage(pod.storage) {
            Some(hold) => Err(hold.into()),
            None => Ok(pod),
        }
    }

    fn follow_answers(
        &mut self,
        answers: Option<&PodScrapes>,
        pod: &Pod,
        sight: &RetirementInput,
    ) -> Result<(), Wait> {
        let answers = answers.ok_or(Wait::Answer)?;
        match &answers.error {
            // Go's server answers plain HTTP on a TLS port with 400.
            Some(NoAnswer::Status(400 | 401)) => return Err(Hold::HttpConfig.into()),
            Some(why) => return Err(Hold::NoAnswer(why.clone()).into()),
            None => {}
        }
        let (sample, storage) = answers.latest().zip(answers.storage.as_ref()).ok_or(Wait::Answer)?;
        self.take(&answers.source, sample, storage);
        if self.step < RetiringStep::Serving {
            self.unshipped.observe(storage, sight.compacted_until);
        }
        if let Some(tenant) = self.unshipped.missing_from(storage) {
            return Err(Hold::TenantGone(Excerpt::new(tenant)).into());
        }
        self.advance(sample, storage, pod, sight)
    }

    /// Takes back the steps that this answer casts doubt on.
    fn take(&mut self, source: &ScrapeTarget, sample: &Sample, storage: &Storage) {
        let time = sample.taken.end;
        self.run.take_if(|run| run.source != *source);
        let is_new_run = self.run.is_none();
        if is_new_run {
            self.unshipped.pod_restarted();
        }
        let run = self.run.get_or_insert_with(|| Run::new(source, time));
        let has_appended = std::mem::replace(&mut run.appended, storage.appended) != storage.appended;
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
        sight: &RetirementInput,
    ) -> Result<(), Wait> {
        let reach = sight.reach;
        let run = self.run.as_mut().ok_or(Wait::Answer)?;
        if self.step == RetiringStep::Leaving {
            if reach.routers.heard_at.is_some_and(|time| time < self.since) {
                return Err(Wait::Readers);
            }
            if let Some(reader) = reach.routers.behind {
                return Err(Wait::File(reader.into()));
            }
            // Or each write of a rare sender would cost two more restarts.
            let end = run.quiet_since + sight.quiet_time.max(self.late_samples.longest_gap.saturating_mul(2));
            if sample.taken.start < end {
                return Err(Wait::Quiet(end));
            }
            self.late_samples = LateSamples { last: Some(run.quiet_since), ..LateSamples::default() };
            self.restarts.begin_flushing();
            self.step = RetiringStep::Flushing;
            self.since = reach.now;
        }

        let lacks_counters = storage.first_tenant(|_, tenant| tenant.head_series.and(tenant.syncs).is_none());
        if lacks_counters.is_some() || (storage.tenants.is_empty() && !storage.is_open) {
            return Err(Hold::NoCounters.into());
        }
        if storage.tenants.is_empty() {
            return Ok(());
        }
        if self.step == RetiringStep::Flushing && storage.tenant_with_a_head().is_none() {
            run.unsynced = storage.clone();
            self.step = RetiringStep::Uploading;
            self.since = reach.now;
        }
        if run.is_failing {
            return Err(Hold::UploadsFail.into());
        }
        if let Some(tenant) = storage.tenant_with_a_head() {
            return Err(self.why_unflushed(tenant, storage, pod, sight));
        }

        if self.step == RetiringStep::Uploading {
            if !storage.has_synced_twice_since(&run.unsynced) {
                return Err(Wait::Syncs);
            }
            if let Some(time) = sight.compacted_until
                && let Some(tenant) = storage.first_tenant(|_, tenant| tenant.has_samples_from_before(time))
            {
                return Err(Hold::Compacted(Some(Excerpt::new(tenant))).into());
            }
            self.unshipped = UnshippedTenants::default();
            self.step = RetiringStep::Serving;
            self.since = sample.taken.end;
        }
        let end = self.since + reach.policy.store_delay;
        if sample.taken.start < end { Err(Wait::StoreDelay(end)) } else { Ok(()) }
    }

    /// `tenant` has series in its head.
    fn why_unflushed(&self, tenant: &str, storage: &Storage, pod: &Pod, sight: &RetirementInput) -> Wait {
        match pod.storage.out_of_order {
            OutOfOrder::FlushedWhileActive => return Hold::OutOfOrder.into(),
            OutOfOrder::FlushedWhenIdle => return Wait::IdleFlush,
            OutOfOrder::Refused => {}
        }
        if let Some(tenant) = storage.tenant_with_a_slash() {
            return Hold::TenantWithSlash(Excerpt::new(tenant)).into();
        }
        if self.restarts.have_failed_to_flush() {
            return match self.restarts.killed_after {
                _ if self.restarts.are_too_many() => Hold::KeepsRestarting.into(),
                Some(grace) => Hold::KilledEarly(grace).into(),
                None => Hold::OneTimestamp(Excerpt::new(tenant)).into(),
            };
        }
        obstacle_to_restart(pod, sight).unwrap_or(Wait::Eviction)
    }

    /// The steps go on all the same, so such a hold ends with its cause.
    fn hold_if_overdue(&self, wait: Wait, sight: &RetirementInput) -> Wait {
        let &RetirementInput { candidate, reach, .. } = sight;
        let is_later_than = |usual: Duration| reach.now > self.since + usual + reach.policy.disruption_grace;
        let is_late = is_later_than(Duration::ZERO);
        let idle_flush = candidate.set.storage.block_duration.saturating_mul(BLOCKS_TO_IDLE_FLUSH);
        let hold = match wait {
            Wait::Hold(_) | Wait::Eviction => return wait,
            _ if self.restarts.are_too_many() => Hold::KeepsRestarting,
            Wait::Member(member) if is_late => Hold::RingNeeds(member),
            Wait::File(reader) if is_late => Hold::ReaderBehind(reader),
            Wait::Template(pod) if is_late => Hold::BadTemplate(pod),
            Wait::Syncs if is_late => Hold::UploadsHang,
            Wait::IdleFlush if is_later_than(idle_flush) => Hold::IdleFlushOverdue,
            Wait::Quiet(_) if self.late_samples.count > 1 => Hold::StillWritten,
            Wait::Quiet(_) if self.late_samples.count == 0 && is_later_than(sight.quiet_time) => {
                Hold::StillWritten
            }
            _ => return wait,
        };
        hold.into()
    }

    /// The release annotation overrules a hold, and nothing else. The pod then only serves out the store delay.
    fn released(&mut self, wait: Option<&Wait>, sight: &RetirementInput) -> Option<RetiringProgress> {
        let &RetirementInput { candidate, reach, .. } = sight;
        if !candidate.pod.is_some_and(|pod| pod.is_released) || sight.member.is_some() {
            self.released_at = None;
        } else if matches!(wait, Some(Wait::Hold(_))) {
            self.released_at.get_or_insert(reach.now);
        }
        let end = self.released_at? + reach.policy.store_delay;
        let is_serving = reach.now < end && !candidate.condition.is_down();
        let wait = is_serving.then_some(Wait::StoreDelay(end));
        Some(RetiringProgress { step: RetiringStep::Serving, wait, restart: Restart::Never, question: None })
    }
}

impl Run {
    fn new(source: &ScrapeTarget, quiet_since: Time) -> Self {
        let (source, unsynced) = (source.clone(), Storage::default());
        Self { source, appended: 0, quiet_since, upload_failures: 0, is_failing: false, unsynced }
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

fn next_question(answers: Option<&PodScrapes>, wait: Option<&Wait>, reach: &TrafficCheck) -> Time {
    let Some(answers) = answers.filter(|answers| answers.storage.is_some() || answers.error.is_some()) else {
        return reach.now;
    };
    let horizon = wait.and_then(Wait::until).map_or(reach.policy.store_delay, |end| end.since(reach.now));
    answers.heard_at + (horizon / 8).min(LONGEST_PAUSE)
}

fn restart(wait: Option<&Wait>, sight: &RetirementInput) -> Restart {
    let candidate = sight.candidate;
    // A pod that is on its way gains nothing from a new template, and would have to repeat its steps.
    let may_need_mending = match wait {
        Some(Wait::Eviction) => return Restart::ToFlush,
        // No template mends these, and a restart would make them worse.
        Some(Wait::Hold(Hold::TenantWithSlash(_) | Hold::OutOfOrder)) => false,
        Some(Wait::Hold(_)) => true,
        _ => candidate.published.is_some() || candidate.condition.is_down(),
    };
    match candidate.pod {
        Some(pod) if may_need_mending && obstacle_to_restart(pod, sight).is_none() => Restart::IfOutdated,
        _ => Restart::Never,
    }
}

/// An eviction brings the newest template.
fn obstacle_to_restart(pod: &Pod, sight: &RetirementInput) -> Option<Wait> {
    let set = sight.candidate.set;
    let would_change = pod.revision != set.progress.update_revision && pod.condition == Condition::Available;
    match (pod.storage.data_dir, sight.failed) {
        (None, _) => Some(Hold::NoClaim.into()),
        (data_dir, _) if data_dir != set.storage.data_dir => Some(Hold::MovesData.into()),
        _ if set.updates.are_paused() => Some(Hold::Paused.into()),
        (_, Some(failed)) if would_change => Some(Wait::Template(failed.into())),
        _ => None,
    }
}
