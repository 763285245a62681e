//! How far one retiring pod's samples have come. Three facts say that, and each holds only while the one before it does.
//! So a new leader or a new container repeats a wait at worst.
//!
//! | Step | Ends when the pod is | That is | That fact falls when |
//! |---|---|---|---|
//! | `Leaving` | quiet | No router lists it, and it has taken no sample for a while | It takes a sample |
//! | `Flushing` | flushed | Every head is empty | It restarts, or a head has series |
//! | `Uploading` | uploaded | Every tenant has synced twice, and none may have compacted blocks | An upload fails |
//!
//! It is then `Serving`, until the store delay is over.

use std::{sync::Arc, time::Duration};

use super::{progress::RetiringStep, tenants::UnshippedTenants};
use crate::{
    rules::health::{Sample, ScrapeTarget},
    thanos::{EarlierSyncs, Storage},
    time::Time,
};

#[derive(Debug)]
pub struct SampleShipping {
    is_quiet: bool,
    process: Option<Process>,
    pub late_samples: LateSamples,
    pub unshipped: UnshippedTenants,
}

/// What the present container has answered.
#[derive(Debug)]
struct Process {
    target: ScrapeTarget,
    appended: u64,
    quiet_since: Time,
    upload_failures: u64,
    uploads_fail: bool,
    is_flushed: bool,
    /// As of the last failure, or of the moment at which the heads were found empty.
    unsynced: EarlierSyncs,
    has_synced: bool,
    /// When the last answer that was compared with that was asked for.
    compared_at: Option<Time>,
    uploaded_at: Option<Time>,
}

/// Samples that came after the pod had seemed to get no more.
#[derive(Debug, Default)]
pub struct LateSamples {
    pub count: u32,
    /// When the last sample came, once the pod has been quiet.
    last: Option<Time>,
    longest_gap: Duration,
}

/// The pod's latest answer, and what it is judged by.
pub struct Answer<'a> {
    pub target: &'a ScrapeTarget,
    pub sample: &'a Sample,
    pub storage: &'a Arc<Storage>,
    pub may_be_listed: bool,
    /// For how long it must take no sample.
    pub quiet_time: Duration,
    /// Blocks with older samples than this may be compacted.
    pub compacted_until: Option<Time>,
    pub shows_deleted_tenants: bool,
}

impl SampleShipping {
    pub fn new(unshipped_tenant: Option<String>) -> Self {
        Self {
            is_quiet: false,
            process: None,
            late_samples: LateSamples::default(),
            unshipped: UnshippedTenants::from_record(unshipped_tenant),
        }
    }

    pub fn step(&self) -> RetiringStep {
        match &self.process {
            _ if !self.is_quiet => RetiringStep::Leaving,
            Some(Process { uploaded_at: Some(_), .. }) => RetiringStep::Serving,
            Some(Process { is_flushed: true, .. }) => RetiringStep::Uploading,
            _ => RetiringStep::Flushing,
        }
    }

    pub fn forget_answers(&mut self) {
        self.process = None;
    }

    pub fn follows(&self, target: &ScrapeTarget) -> bool {
        self.process.as_ref().is_some_and(|process| process.target == *target)
    }

    pub fn observe(&mut self, answer: &Answer) {
        let mut process = match self.process.take() {
            Some(process) if process.target == *answer.target => process,
            _ => {
                self.unshipped.pod_restarted();
                Process::new(answer)
            }
        };
        self.observe_samples(&mut process, answer);
        process.observe_heads(self.is_quiet, answer.storage);
        // It takes a look-up for each tenant.
        let asked_at = answer.sample.taken.start;
        if process.compared_at.replace(asked_at) != Some(asked_at) {
            self.observe_uploads(&mut process, answer);
        }
        self.process = Some(process);
    }

    /// When it will have taken no sample for long enough.
    pub fn quiet_at(&self, answer: &Answer) -> Time {
        let since = self.process.as_ref().map_or(answer.sample.taken.end, |process| process.quiet_since);
        since + self.late_samples.quiet_time(answer)
    }

    pub fn uploads_fail(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.uploads_fail)
    }

    pub fn has_synced(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.has_synced)
    }

    pub fn uploaded_at(&self) -> Option<Time> {
        self.process.as_ref()?.uploaded_at
    }

    fn observe_samples(&mut self, process: &mut Process, answer: &Answer) {
        let Sample { taken, counters } = answer.sample;
        if std::mem::replace(&mut process.appended, counters.appended) != counters.appended {
            self.is_quiet = false;
            self.late_samples.add(taken.end);
            process.quiet_since = taken.end;
        }
        let has_waited = taken.start >= process.quiet_since + self.late_samples.quiet_time(answer);
        if !self.is_quiet && !answer.may_be_listed && has_waited {
            self.is_quiet = true;
            self.late_samples = LateSamples { last: Some(process.quiet_since), ..LateSamples::default() };
        }
    }

    fn observe_uploads(&mut self, process: &mut Process, answer: &Answer) {
        let storage = answer.storage;
        if std::mem::replace(&mut process.upload_failures, storage.upload_failures) != storage.upload_failures
        {
            process.uploads_fail = true;
            process.unsynced = EarlierSyncs::of(storage);
        }
        process.has_synced = storage.has_synced_twice_since(&process.unsynced);
        process.uploads_fail &= !process.has_synced;
        if !process.is_flushed || process.uploads_fail {
            process.uploaded_at = None;
        }
        if process.uploaded_at.is_some() {
            return;
        }
        let unsynced = answer.shows_deleted_tenants.then_some(&process.unsynced);
        self.unshipped.observe(storage, answer.compacted_until, unsynced);
        let has_all = self.unshipped.missing().is_none() && answer.compacted_tenant().is_none();
        if process.is_flushed && process.has_synced && has_all {
            process.uploaded_at = Some(answer.sample.taken.end);
            self.unshipped = UnshippedTenants::default();
        }
    }
}

impl Process {
    fn new(answer: &Answer) -> Self {
        Self {
            target: answer.target.clone(),
            appended: 0,
            quiet_since: answer.sample.taken.end,
            upload_failures: 0,
            uploads_fail: false,
            is_flushed: false,
            unsynced: match answer.shows_deleted_tenants {
                true => EarlierSyncs::of(answer.storage),
                false => EarlierSyncs::default(),
            },
            has_synced: false,
            compared_at: None,
            uploaded_at: None,
        }
    }

    fn observe_heads(&mut self, is_quiet: bool, storage: &Storage) {
        let is_flushed = is_quiet && storage.shows_every_tenant() && storage.tenant_with_a_head().is_none();
        if is_flushed && !self.is_flushed {
            self.unsynced = EarlierSyncs::of(storage);
            self.compared_at = None;
        }
        self.is_flushed = is_flushed;
    }
}

impl LateSamples {
    fn add(&mut self, time: Time) {
        let Some(last) = self.last else { return };
        self.count += 1;
        self.longest_gap = self.longest_gap.max(time.since(last));
        self.last = Some(time);
    }

    /// Or each write of a rare sender would cost two more restarts.
    fn quiet_time(&self, answer: &Answer) -> Duration {
        answer.quiet_time.max(self.longest_gap.saturating_mul(2))
    }
}

impl Answer<'_> {
    pub fn compacted_tenant(&self) -> Option<&str> {
        let time = self.compacted_until?;
        self.storage.first_tenant(|tenant| tenant.has_samples_from_before(time))
    }
}
