//! What scripted histories do to a cluster, and what they ask of it.

pub use std::time::Duration;

pub use crate::{
    core::CacheKind,
    model::{Mode, RolloutRequest},
    rules::health::DisruptionCause,
    sim::{
        faults::Fault::*,
        operator::Operation::*,
        setup::{FileDelivery::*, Setup},
        simulation::Simulation,
        state::{
            PodKey, PodPhase, PodSet,
            PodTemplate::{self, *},
            Receiver, Sickness,
        },
    },
    thanos::Algorithm,
};
use crate::{
    model::Budget,
    sim::{checks::Evictor, simulation::Promise},
    status::GuardReport,
};

pub const HOUR: u64 = 3_600;
pub const FOREVER: u64 = 1 << 30;
/// In [`punctual`], the seconds from a pod's eviction until it is Ready again.
pub const RESTART: u64 = 50;

pub fn pod(name: &str) -> PodKey {
    PodKey::parse(name)
}

/// The example, where each pod takes the same time and nobody scales by the annotation.
pub fn punctual() -> Setup {
    Setup {
        pre_stop: 0,
        flush: 30..=30,
        start: 20..=20,
        reconnect: [0..=0, 0..=0],
        scales_by_annotation: false,
        ..Setup::example()
    }
}

/// The same where only timers decide: routers get three minutes for a pod, and for a file.
pub fn zoned() -> Setup {
    Setup {
        routers_are_visible: false,
        scrape_period: Duration::from_secs(1),
        more_flags: "--reconnect-delay=3m",
        ..punctual()
    }
}

pub fn flat(replicas: u32) -> Setup {
    Setup { zones: 0, replicas, ..zoned() }
}

pub fn start(setup: Setup) -> Simulation {
    Simulation::new(setup, 1)
}

/// `expected` is as in `0:a-1, 50:a-0`. Watches, calls and kubelets may add a few seconds to each gap.
#[track_caller]
pub fn assert_timeline(seen: &[(u64, String)], expected: &str) {
    let expected: Vec<(u64, &str)> = expected
        .split(", ")
        .filter_map(|entry| entry.split_once(':'))
        .map(|(second, what)| (second.parse().unwrap(), what))
        .collect();
    let mut is_as_expected = seen.len() == expected.len();
    let mut last = (0, 0);
    for ((second, what), &(expected_second, expected_what)) in std::iter::zip(seen, &expected) {
        let (gap, expected_gap) = (second - last.0, expected_second - last.1);
        is_as_expected &= what == expected_what && (expected_gap..=expected_gap + 5).contains(&(gap + 1));
        last = (*second, expected_second);
    }
    assert!(is_as_expected, "saw {seen:?}");
}

impl Simulation {
    /// From now on, faults may cost writes and hide samples.
    pub fn in_a_storm(&mut self) -> &mut Self {
        self.promise = Promise::Recovery;
        self
    }

    /// Fails if that takes two hours.
    #[track_caller]
    pub fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) -> &mut Self {
        assert!((0..2 * HOUR).any(|_| is_done(self.run_for(1))), "it did not happen:\n{}", self.story());
        self
    }

    /// Also fails at a write that the layout or a storm would excuse.
    #[track_caller]
    pub fn assert_loses_nothing(&mut self) {
        self.assert_ends();
        assert_eq!(self.seen.failed_writes, 0, "{}", self.story());
    }

    #[track_caller]
    pub fn assert_ends(&mut self) {
        assert_eq!(self.finish().unfinished(), [], "{}", self.story());
    }

    pub fn story(&self) -> String {
        self.timeline.join("\n")
    }

    pub fn count_in_timeline(&self, words: &str) -> usize {
        self.timeline.iter().filter(|line| line.contains(words)).count()
    }

    /// A new process is in charge at once.
    pub fn restart(&mut self) -> &mut Self {
        self.suffer(LeaderStops).run_for(1)
    }

    /// Until [`Self::recover`].
    pub fn hang(&mut self, pods: &str) -> &mut Self {
        pods.split(' ').for_each(|name| _ = self.suffer(Hang(pod(name), FOREVER)));
        self.run_for(1)
    }

    pub fn recover(&mut self, name: &str) -> &mut Self {
        let until = self.now;
        self.edit_pod(name, |pod| pod.phase = PodPhase::Failing { until })
    }

    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Receiver)) -> &mut Self {
        edit(self.receivers.get_mut(&pod(name)).unwrap());
        self.api.changed(CacheKind::Pods);
        self.run_for(1)
    }

    pub fn release_pod(&mut self, name: &str) -> &mut Self {
        self.edit_pod(name, |pod| pod.is_released = true)
    }

    /// Gives the pod's StatefulSet the drain annotation for it.
    pub fn drain(&mut self, name: &str) -> &mut Self {
        let key = pod(name);
        self.api.edit_set(key.set, |set| set.drain_annotation = key.ordinal.to_string());
        self.run_for(1)
    }

    /// As a node drain would.
    #[track_caller]
    pub fn evict_now(&mut self, name: &str) -> &mut Self {
        assert_eq!(
            self.evict(pod(name), self.receivers[&pod(name)].uid, Evictor::NodeDrain),
            Ok(()),
            "{}",
            self.story()
        );
        self.run_for(1)
    }

    /// The Ready pods that the API server would let go, as in `a-0 a-1`.
    pub fn admitted(&self) -> String {
        let is_admitted = |key: &PodKey| self.api.answer_to_eviction(*key, &self.receivers[key]).is_ok();
        let pods = self.pods_that(Receiver::is_ready).iter().filter(is_admitted);
        pods.map(|key| key.to_string()).collect::<Vec<_>>().join(" ")
    }

    pub fn our_budgets(&self) -> Vec<&Budget> {
        self.api.budgets.values().filter_map(|live| live.ours()).collect()
    }

    /// Of the first budget.
    pub fn budget_state(&self) -> String {
        self.our_budgets()[0].state.to_string()
    }

    /// By the controller, in order.
    pub fn evicted(&self) -> String {
        self.seen.evictions.iter().map(|(_, pod)| pod.as_str()).collect::<Vec<_>>().join(" ")
    }

    pub fn members(&self) -> usize {
        self.api.members().len()
    }

    /// As in `a-0, a-1`.
    pub fn members_on(&self, template: PodTemplate) -> String {
        self.routers[0].listed.and(self.pods_that(|pod| pod.spec.template == template)).to_string()
    }

    /// Of each StatefulSet.
    pub fn replicas(&self) -> Vec<u32> {
        self.api.sets.iter().flatten().map(|set| set.replicas).collect()
    }

    pub fn is_rolled_out(&self) -> bool {
        self.candidates().iter().all(|key| {
            let newest = self.api.sets[key.set].as_ref().unwrap().pod.template;
            self.receivers.get(&key).is_some_and(|pod| pod.is_ready() && pod.spec.template == newest)
        })
    }

    /// Of the ring "main".
    pub fn report(&self) -> &GuardReport {
        self.controller.status.disruptions.iter().find(|report| report.ring == "main").unwrap()
    }

    pub fn rollout(&self) -> &str {
        self.report().rollout.as_deref().unwrap_or_default()
    }

    /// As in `a-0:down a-1:reconnecting`.
    pub fn causes(&self) -> String {
        let pods = self.controller.status.pods.disrupted("main");
        pods.map(|(name, pod)| format!("{name}:{}", pod.cause)).collect::<Vec<_>>().join(" ")
    }

    /// Of the first disrupted pod.
    pub fn waits_because(&self) -> &str {
        &self.controller.status.pods.disrupted("main").next().unwrap().1.waits_because
    }

    pub fn with_cause(&self, cause: DisruptionCause) -> Vec<&str> {
        let status = &self.controller.status;
        let pods = status.disruptions.iter().flat_map(|report| status.pods.disrupted_by(&report.ring, cause));
        pods.map(|(name, _)| name).collect()
    }

    pub fn unreachable(&self) -> Vec<&str> {
        self.with_cause(DisruptionCause::Unreachable)
    }

    pub fn warnings(&self) -> String {
        self.controller.status.warnings.join("\n")
    }

    #[track_caller]
    pub fn assert_warns(&self, words: &str) {
        assert!(self.warnings().contains(words), "no {words:?} in {:?}", self.warnings());
    }
}
