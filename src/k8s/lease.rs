//! Leader election on a Lease.
//!
//! Every write carries the resourceVersion that was read, so two candidates cannot both win. Expiry
//! is timed on the local clock from when the Lease was last seen to change, so clocks need not agree.
//! A Lease alone fences nothing: writes of the ConfigMap are conditional too.

use std::{
    convert::Infallible,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use serde::de::IgnoredAny;
use tokio::sync::watch;

use super::{api::Api, tasks::Tasks};
use crate::{
    core::{Leadership, Term},
    model::{ApiError, Resource},
    time::Time,
};

const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct LeaseTiming {
    pub duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

#[derive(Clone)]
pub struct Election {
    api: Api,
    name: String,
    identity: String,
    timing: LeaseTiming,
}

/// The Lease as last read, and since when it has looked like that.
#[derive(Default)]
struct ObservedLease {
    spec: LeaseSpec,
    since: Time,
}

impl ObservedLease {
    fn update(&mut self, spec: &LeaseSpec, now: Time) {
        if self.spec != *spec {
            *self = Self { spec: spec.clone(), since: now };
        }
    }

    /// Until when someone other than `identity` may believe that it leads.
    fn taken_until(&self, identity: &str) -> Option<Time> {
        self.spec.holder_identity.as_deref().filter(|holder| !holder.is_empty() && *holder != identity)?;
        let seconds = self.spec.lease_duration_seconds.unwrap_or(0).unsigned_abs();
        Some(self.since + Duration::from_secs(seconds.into()))
    }
}

impl Election {
    pub fn new(api: &Api, name: &str, timing: LeaseTiming) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| env!("CARGO_PKG_NAME").into());
        // A restarted container has the same name, but is not the process that held the Lease.
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(()));
        // A call that hangs must leave time for another before the term is over.
        let api = api.giving_up_after(timing.renew_deadline.saturating_sub(timing.retry_period) / 2);
        Self { api, name: name.into(), identity, timing }
    }

    pub fn start(&self, tasks: &mut Tasks) -> watch::Receiver<Leadership> {
        let (sender, leadership) = watch::channel(Leadership::default());
        tasks.spawn(self.clone().run(sender));
        leadership
    }

    async fn run(self, leadership: watch::Sender<Leadership>) -> Infallible {
        let mut observed = ObservedLease::default();
        loop {
            let began = Time::now();
            let mut next = began + self.timing.retry_period;
            let outcome = self.try_to_lead(&mut observed).await;
            leadership.send_if_modified(|state| {
                let now = Time::now();
                let before = (state.term(now).map(|term| term.since), state.error.clone());
                match outcome {
                    Ok(None) => {
                        let since = before.0.unwrap_or(now);
                        *state = Leadership {
                            last_term: Some(Term { since, until: began + self.timing.renew_deadline }),
                            error: None,
                        };
                    }
                    Ok(Some(taken_until)) => {
                        // Looking twice as often keeps a takeover within one retry period.
                        next = taken_until.min(began + self.timing.retry_period / 2);
                        *state = Leadership::default();
                    }
                    Err(error) if error.is_conflict() => {}
                    Err(error) => error.raise(&mut state.error),
                }
                before != (state.term(now).map(|term| term.since), state.error.clone())
            });
            next.reached().await;
        }
    }

    /// Takes or renews the Lease, or returns until when another holds it.
    async fn try_to_lead(&self, observed: &mut ObservedLease) -> Result<Option<Time>, ApiError> {
        let found = self.api.get::<Lease>(Resource::Leases, &self.name).await?;
        let now = Time::now();
        // Deleting the Lease does not tell its holder, so the last observed still counts.
        if let Some(spec) = found.as_ref().and_then(|lease| lease.spec.as_ref()) {
            let is_new_holder = spec.holder_identity != observed.spec.holder_identity;
            observed.update(spec, now);
            if is_new_holder && observed.taken_until(&self.identity).is_some() {
                tracing::info!(holder = spec.holder_identity, "standing by while another holds the Lease");
            }
        }
        if let Some(until) = observed.taken_until(&self.identity).filter(|&until| now < until) {
            return Ok(Some(until));
        }

        let mut lease = found.clone().unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        spec.renew_time = Some(MicroTime(now.into()));
        spec.lease_duration_seconds =
            Some(self.timing.duration.as_millis().div_ceil(1000).try_into().unwrap_or(i32::MAX));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time = spec.renew_time.clone();
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        let _: IgnoredAny = match found {
            Some(_) => self.api.update(Resource::Leases, &self.name, &lease).await?,
            None => self.api.create(Resource::Leases, &lease).await?,
        };
        Ok(None)
    }

    /// Hands the Lease over, if it is still ours. Should that fail, it simply expires.
    pub async fn release(&self) {
        let attempt = async || {
            let Some(mut lease) = self.api.get::<Lease>(Resource::Leases, &self.name).await? else {
                return Ok(());
            };
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
                self.api.update::<IgnoredAny>(Resource::Leases, &self.name, &lease).await?;
            }
            Ok::<_, ApiError>(())
        };
        // Our own last renewal may still be landing.
        let release = async { while attempt().await.is_err_and(|error| error.is_conflict()) {} };
        tokio::time::timeout(RELEASE_DEADLINE, release).await.ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time::EPOCH + Duration::from_secs(seconds)
    }

    fn held_by(holder: &str, renewed: Time) -> LeaseSpec {
        LeaseSpec {
            holder_identity: Some(holder.into()),
            lease_duration_seconds: Some(15),
            renew_time: Some(MicroTime(renewed.into())),
            ..LeaseSpec::default()
        }
    }

    #[test]
    fn a_lease_expires_by_our_clock_from_its_last_change() {
        let mut observed = ObservedLease::default();
        observed.update(&held_by("other", at(9_000)), at(100));
        observed.update(&held_by("other", at(9_000)), at(110));
        assert_eq!(observed.taken_until("me"), Some(at(115)));
        observed.update(&held_by("other", at(1)), at(112));
        assert_eq!(observed.taken_until("me"), Some(at(127)));
    }

    #[test]
    fn a_lease_that_is_ours_or_released_is_free() {
        for holder in ["me", ""] {
            assert_eq!(ObservedLease { spec: held_by(holder, at(0)), since: at(0) }.taken_until("me"), None);
        }
    }
}
