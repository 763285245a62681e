//! What one retiring pod waits for, and when that needs a person. `shipping` says how far its samples have come.

use std::time::Duration;

use super::{
    progress::{Restart, RetiringProgress, RetiringStep, blocked_by_storage},
    restarts::Restarts,
    shipping::{Answer, SampleShipping},
};
use crate::{
    model::{Candidate, Condition, Pod},
    rules::{
        blocked::{Blocked, Why},
        health::{Evidence, Pace, PodScrapes, ScrapeTarget},
    },
    thanos::{NoAnswer, OutOfOrder, Storage, shows_deleted_tenants},
    time::Time,
    words::Excerpt,
};

/// A retirement is long and a page of metrics large, so its pod is asked as rarely as Prometheus would.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Retirement {
    pub shipping: SampleShipping,
    /// When it last made progress, or had to begin again.
    since: Time,
    /// How many retiring pods were last seen in the ring.
    members_left: usize,
    restarts: Restarts,
    /// Since when the release annotation has overruled a hold.
    released_at: Option<Time>,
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
    /// Of its Thanos.
    pub minor_version: Option<u32>,
    /// It has lost samples, and must stay until then to keep the other pods from stopping.
    pub lost_samples_until: Option<Time>,
    /// The retiring pods of its ring that are still members.
    pub members: &'a [&'a str],
    /// One that is down on the newest template.
    pub failed: Option<&'a str>,
    pub evidence: &'a Evidence<'a>,
}

impl Retirement {
    pub fn new(unshipped_tenant: Option<String>, now: Time) -> Self {
        Self {
            shipping: SampleShipping::new(unshipped_tenant),
            since: now,
            members_left: 0,
            restarts: Restarts::default(),
            released_at: None,
        }
    }

    pub fn step(&mut self, input: &RetirementInput) -> RetiringProgress {
        let &RetirementInput { candidate, evidence, .. } = input;
        self.restarts.observe(candidate.pod, self.shipping.step(), evidence.clock.now());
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
        let blocked = blocked.or(input.lost_samples_until.map(|until| Why::LostSamples.waits_until(until)));
        if let Some(progress) = self.released(blocked.as_ref(), input) {
            return progress;
        }
        RetiringProgress {
            step: self.shipping.step(),
            restart: restart(blocked.as_ref(), input),
            blocked,
            scrape,
        }
    }

    fn pod_to_scrape<'a>(&mut self, input: &RetirementInput<'a>) -> Result<&'a Pod, Blocked> {
        if let Some(&member) = input.members.first()
            && self.shipping.step() == RetiringStep::Leaving
        {
            // They leave a few at a time, and the wait is not overdue while they do.
            if std::mem::replace(&mut self.members_left, input.members.len()) != input.members.len() {
                self.since = input.evidence.clock.now();
            }
            self.shipping.forget_answers();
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
        let answer = Answer {
            target: &scrapes.target,
            sample,
            storage,
            // No timer ends this wait while a router is seen to have another file.
            may_be_listed: input.is_listed || input.evidence.routers.with_other_file.is_some(),
            quiet_time: input.quiet_time,
            compacted_until: input.compacted_until,
            shows_deleted_tenants: shows_deleted_tenants(input.minor_version),
        };
        let (step_before, is_new_process) = (self.shipping.step(), !self.shipping.follows(answer.target));
        self.shipping.observe(&answer);
        if is_new_process || self.shipping.step() != step_before {
            self.since = input.evidence.clock.now();
        }
        if step_before == RetiringStep::Leaving {
            self.restarts.begin_flushing();
        }
        self.wait(&answer, pod, input)
    }

    fn wait(&self, answer: &Answer, pod: &Pod, input: &RetirementInput) -> Result<(), Blocked> {
        let (shipping, storage) = (&self.shipping, answer.storage);
        if let Some(tenant) = shipping.unshipped.missing() {
            return Err(Why::TenantGone(Excerpt::new(tenant)).needs_operator());
        }
        if shipping.step() == RetiringStep::Leaving {
            return Err(if answer.may_be_listed {
                input.evidence.why_file_is_awaited().waits()
            } else {
                Why::NotQuietYet.waits_until(shipping.quiet_at(answer))
            });
        }
        if !storage.shows_every_tenant() {
            return Err(Why::NoCounters.needs_operator());
        }
        if storage.tenants().next().is_none() {
            return Ok(());
        }
        if shipping.uploads_fail() {
            return Err(Why::UploadsFail.needs_operator());
        }
        if let Some(tenant) = storage.tenant_with_a_head() {
            return Err(self.why_unflushed(tenant, storage, pod, input));
        }
        match (shipping.uploaded_at(), answer.compacted_tenant()) {
            (Some(time), _) => {
                let end = time + input.evidence.policy.store_delay;
                if answer.sample.taken.start < end { Err(Why::StoreDelay.waits_until(end)) } else { Ok(()) }
            }
            (None, Some(tenant)) if shipping.has_synced() => {
                Err(Why::MayHaveCompacted(Some(Excerpt::new(tenant))).needs_operator())
            }
            (None, _) if self.may_await_a_deleted_tenant(answer, input) => {
                Err(obstacle_to_restart(pod, input).unwrap_or(Why::NeedsRestart.waits()))
            }
            (None, _) => Err(Why::NotSyncedYet.waits()),
        }
    }

    /// Such a tenant never syncs again. Only a restart tells it from one whose uploads hang.
    fn may_await_a_deleted_tenant(&self, answer: &Answer, input: &RetirementInput) -> bool {
        answer.shows_deleted_tenants
            && !self.restarts.were_in_vain()
            && input.evidence.clock.has_reached(self.since + input.evidence.policy.disruption_grace)
    }

    /// `tenant` has series in its head.
    fn why_unflushed(&self, tenant: &str, storage: &Storage, pod: &Pod, input: &RetirementInput) -> Blocked {
        match pod.storage.out_of_order(input.minor_version) {
            OutOfOrder::DeletedWhenIdle => return Why::ShortRetention.needs_operator(),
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
            Why::AwaitsIdleFlush => takes_longer_than(candidate.set.storage.time_to_idle_flush()),
            Why::NotQuietYet if self.shipping.late_samples.count == 0 => takes_longer_than(input.quiet_time),
            Why::NotQuietYet => self.shipping.late_samples.count > 1,
            _ => false,
        };
        if is_overdue { blocked.why.needs_operator() } else { blocked }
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
        (_, Some(failed)) if would_change => Some(Why::TemplateFails(vec![failed.into()]).waits()),
        _ => None,
    }
}
