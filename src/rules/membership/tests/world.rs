//! A cluster and a controller whose every write succeeds, with a clock that only `wait` moves.

use std::{num::NonZeroUsize, time::Duration};

use crate::{
    core::MAX_FILE_BYTES,
    rules::{Rules, reason::Reason},
    status::{RingReport, Status},
    thanos::{Algorithm, Hashrings, RouterFlags},
    time::{Clock, Time},
};
pub use crate::{
    model::{Condition::*, *},
    rules::membership::*,
};

pub const READY_ONLY: &str = "--allow-only-ready-replicas --replication-factor=3";
pub const DYNAMIC: &str = "--allow-dynamic-scaling --replication-factor=3";
pub const STATIC: &str = "--replication-factor=3";
pub const ZONED: &str = "--allow-only-ready-replicas --replication-factor=3 --use-az-aware-hashring";

pub struct World {
    pub policy: Policy,
    pub base: Option<Hashrings>,
    pub sets: StatefulSets,
    pub pods: Pods,
    pub slices: Option<Slices>,
    pub domain_evidence: DomainEvidence,
    pub freshness: Freshness,
    pub published: Publication,
    pub now: Time,
    pub writes: usize,
    pub decision: Option<MembershipDecision>,
    pub status: Status,
    /// Looks at each write before it is made.
    pub inspect: fn(&World, &MembershipDecision),
    /// When the rules ask for their next pass.
    pub wake: Option<Time>,
    rules: Rules,
    incarnations: u32,
}

impl World {
    /// The ring "main" at rest, filled by StatefulSets of these names and sizes.
    pub fn new(flags: &str, sets: &[(&str, u32)]) -> Self {
        let mut world = Self::unstarted(flags, r#"[{"hashring":"main"}]"#, sets);
        world.now = world.now + Duration::from_hours(1);
        world.pass().writes = 0;
        world
    }

    /// Before the controller's first pass, with every pod just turned Ready.
    pub fn unstarted(flags: &str, base: &str, sets: &[(&str, u32)]) -> Self {
        let arguments = format!("--configmap-name=a --configmap-generated-name=b {flags}");
        let mut world = Self {
            policy: crate::cli::parse(arguments.split_whitespace().map(Into::into)).unwrap().flags.policy(),
            base: Some(Hashrings::read_base(base).unwrap()),
            sets: StatefulSets::new(),
            pods: Pods::new(),
            slices: None,
            domain_evidence: DomainEvidence::Lacking,
            freshness: Freshness::Current,
            published: Publication::default(),
            now: Time::EPOCH + Duration::from_hours(24),
            writes: 0,
            decision: None,
            status: Status::default(),
            inspect: |_, _| {},
            wake: None,
            rules: Rules::default(),
            incarnations: 0,
        };
        for &(name, replicas) in sets {
            world.sets.insert(name.into(), stateful_set(name, replicas));
            (0..replicas).for_each(|ordinal| world.put(&format!("{name}-{ordinal}"), Available));
        }
        world
    }

    pub fn decide(&mut self) -> MembershipDecision {
        let (mut rules, clock) = (std::mem::take(&mut self.rules), Clock::at(self.now));
        let (snapshot, mut status) = (self.snapshot(), Status::default());
        let cluster = ClusterInput::new(&self.policy, &snapshot);
        let (decisions, grounds) = rules.decide(&cluster, None, &clock);
        status.add_decisions(&grounds, None);
        let wake = clock.wake().into_iter().chain(grounds.clock.wake()).min();
        (self.rules, self.wake, self.status) = (rules, wake, status);
        decisions.membership
    }

    /// Returns whether anything was written.
    pub fn publish(&mut self, decision: MembershipDecision) -> bool {
        let file = decision.file.as_ref().expect("the rules chose a file that the gate refuses");
        let wanted = Publication { rings: file.rings().clone(), record: decision.record.clone() };
        let changes_file = !self.published.rings.serves_as(&wanted.rings);
        if changes_file {
            (self.inspect)(self, &decision);
            self.writes += 1;
        }
        let is_write = changes_file || self.published.record != wanted.record;
        (self.published, self.decision) = (wanted, Some(decision));
        is_write
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        Snapshot {
            base: self.base.as_ref(),
            sets: &self.sets,
            pods: Some(&self.pods).filter(|_| self.freshness != Freshness::PodsDenied),
            slices: self.slices.as_ref(),
            domain_evidence: &self.domain_evidence,
            freshness: self.freshness,
            published: &self.published,
            room: MAX_FILE_BYTES,
        }
    }

    pub fn pass(&mut self) -> &mut Self {
        for _ in 0..12 {
            let decision = self.decide();
            if !self.publish(decision) {
                return self;
            }
        }
        panic!("the controller keeps writing while nothing happens");
    }

    /// Makes a pass at each wake-up that the controller asks for, and checks that it asked for enough.
    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        self.wait_for(Duration::from_secs(seconds))
    }

    pub fn wait_for(&mut self, duration: Duration) -> &mut Self {
        let end = self.now + duration;
        while let Some(wake) = self.wake.filter(|&wake| wake <= end) {
            assert!(wake > self.now);
            self.now = wake;
            self.pass();
        }
        self.now = end;
        let writes = self.writes;
        assert_eq!(self.pass().writes, writes, "a change came due without a wake-up");
        self
    }

    pub fn restart(&mut self) -> &mut Self {
        self.forget();
        self.pass()
    }

    /// The record goes through its annotation, as it would.
    pub fn forget(&mut self) {
        self.rules = Rules::default();
        self.published.record = Record::from_annotation(&self.published.record.to_annotation()).unwrap();
    }

    /// Changes a pod without a pass. `NotRunning` makes a new pod of that name.
    pub fn put(&mut self, name: &str, condition: Condition) {
        let old = self.pods.remove(name).filter(|_| condition != NotRunning);
        if condition == Missing {
            return;
        }
        self.incarnations += 1;
        let uid = self.incarnations.to_string();
        let mut pod = old.unwrap_or(Pod { uid, created: Some(self.now), ..Pod::default() }.into());
        if condition != Terminating && (pod.condition == Available) != (condition == Available) {
            pod.ready_changed = Some(self.now);
        }
        self.pods.insert(name.into(), Pod { condition, ..*pod }.into());
    }

    /// Changes the pods named in `names`, all at once.
    pub fn turn(&mut self, names: &str, condition: Condition) -> &mut Self {
        names.split_whitespace().for_each(|name| self.put(name, condition));
        self.pass()
    }

    pub fn edit(&mut self, set: &str, edit: impl FnOnce(&mut StatefulSet)) -> &mut Self {
        edit(self.sets.entry(set.into()).or_insert_with(|| stateful_set(set, 0)));
        self.pass()
    }

    pub fn scale(&mut self, set: &str, replicas: u32) -> &mut Self {
        self.edit(set, |set| set.ordinals.end = set.ordinals.start + replicas)
    }

    pub fn drain(&mut self, set: &str, annotation: &str) -> &mut Self {
        self.edit(set, |set| set.drain = Drain::parse(annotation))
    }

    pub fn label(&mut self, set: &str, ring: Option<&str>) -> &mut Self {
        self.edit(set, |set| set.ring = ring.map(Into::into))
    }

    /// Puts a router beside the rings.
    pub fn router(&mut self, name: &str, routers: Vec<Router>, condition: Condition) -> &mut Self {
        self.pods.insert(name.into(), Pod { condition, routers: routers.into(), ..Pod::default() }.into());
        self.pass()
    }

    pub fn zone(&mut self, pods: &str, zone: Option<&str>) -> &mut Self {
        pods.split_whitespace().for_each(|pod| self.pods.get_mut(pod).unwrap().zone = zone.map(Into::into));
        self.pass()
    }

    /// Gives each pod an entry in a slice of its Service, with this zone.
    pub fn enter(&mut self, pods: &str, zone: Option<&str>) -> &mut Self {
        for pod in pods.split_whitespace() {
            let (host, pod_uid) = (format!("{pod}.svc"), self.pods[pod].uid.clone());
            let entry = SliceEntry { host, pod_uid, zone: zone.map(Into::into), is_headless: true };
            self.slices.get_or_insert_default().insert(pod.into(), vec![entry]);
        }
        self.pass()
    }

    pub fn delete_set(&mut self, set: &str) -> &mut Self {
        self.sets.remove(set);
        self.pass()
    }

    pub fn set_base(&mut self, base: &str) -> &mut Self {
        self.base = Some(Hashrings::read_base(base).unwrap());
        self.pass()
    }

    pub fn see(&mut self, freshness: Freshness) -> &mut Self {
        self.freshness = freshness;
        self.pass()
    }

    /// The watches turn out to have been dead for this many seconds.
    pub fn stall(&mut self, seconds: u64) -> &mut Self {
        self.see(Freshness::Stale { since: self.now - Duration::from_secs(seconds) })
    }

    /// The pods of all rings, in the order of the file.
    pub fn members(&self) -> Vec<&str> {
        let endpoints = self.published.rings.0.iter().flat_map(|ring| &ring.endpoints);
        endpoints.map(|endpoint| endpoint.address.split('.').next().unwrap()).collect()
    }

    /// Each ring's name and size, as in `other:0 main:3`.
    pub fn rings(&self) -> String {
        let rings =
            self.published.rings.0.iter().map(|ring| format!("{}:{}", ring.name, ring.endpoints.len()));
        rings.collect::<Vec<_>>().join(" ")
    }

    pub fn size(&self) -> usize {
        self.members().len()
    }

    pub fn has(&self, pod: &str) -> bool {
        self.members().contains(&pod)
    }

    pub fn json(&self) -> String {
        self.published.rings.to_json()
    }

    pub fn report(&self) -> &RingReport {
        &self.status.rings[0]
    }

    /// A pod's reason, and in how many seconds it ends.
    pub fn reason(&self, pod: &str) -> (Reason, Option<u64>) {
        let (_, report) =
            self.status.pods.memberships(&self.report().name).find(|(name, _)| *name == pod).unwrap();
        (report.reason, report.until.map(|until| until.since(self.now).as_secs()))
    }

    #[track_caller]
    pub fn assert_warns(&self, words: &str) {
        let warnings: Vec<_> = self.status.rule_warnings.iter().map(Warning::to_string).collect();
        assert!(warnings.iter().any(|warning| warning.contains(words)), "no {words:?} in {warnings:#?}");
    }
}

pub fn stateful_set(name: &str, replicas: u32) -> StatefulSet {
    let ring = Some("main".into());
    StatefulSet {
        name: name.into(),
        ring,
        service: "svc".into(),
        ordinals: 0..replicas,
        ..StatefulSet::default()
    }
}

pub fn router(replication_factor: usize, algorithm: Algorithm) -> Vec<Router> {
    let flags =
        RouterFlags { replication_factor: NonZeroUsize::new(replication_factor), algorithm: Some(algorithm) };
    vec![Router { workload: "router".into(), flags, has_generated_file: true, ..Router::default() }]
}
