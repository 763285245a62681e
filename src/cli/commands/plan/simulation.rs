//! A copy of the cluster that can be changed at no cost.

use std::time::Duration;

use anyhow::{anyhow, bail};

use super::retiring::Retirements;
use crate::{
    cli::{flags::Flags, values::ScaleArgument},
    daemon::Observer,
    k8s::{Api, HashringsMap, MAX_FILE_BYTES, Tasks},
    model::{
        Candidate, ClusterInput, Condition, Pod, Pods, Policy, Publication, ReplicasRequest, RingInput,
        SliceEntry, Slices, Snapshot, StatefulSets, Wanted,
    },
    rules::{
        MembershipDecision,
        membership::{
            MembershipMemory, {self},
        },
    },
    thanos::{FileError, Hashrings},
    time::Time,
    words::some_of,
};

pub struct Simulation {
    pub policy: Policy,
    /// Or why it cannot be used, since a proposed base may yet replace it.
    base: Result<Hashrings, String>,
    pub sets: StatefulSets,
    pub pods: Pods,
    slices: Option<Slices>,
    pub published: Publication,
    /// The StatefulSets as they really are. Any other candidate is taken to have been Ready for ages.
    live_sets: StatefulSets,
    room: usize,
}

impl Simulation {
    pub fn new(policy: Policy, generated: Option<&HashringsMap>) -> Self {
        Self {
            policy,
            base: Err(FileError::NoConfigMap.to_string()),
            sets: StatefulSets::new(),
            pods: Pods::new(),
            slices: None,
            published: generated.and_then(HashringsMap::publication).unwrap_or_default(),
            live_sets: StatefulSets::new(),
            room: generated.map_or(MAX_FILE_BYTES, HashringsMap::room),
        }
    }

    pub async fn live(api: &Api, flags: &Flags) -> anyhow::Result<Self> {
        let base_ref = flags.base()?;
        let mut tasks = Tasks::default();
        let mut observer =
            Observer::start(api, &flags.target()?, base_ref.clone(), &flags.budget_owner()?, &mut tasks);
        observer.answered(&mut tasks).await?;

        let Observer { cluster, base, .. } = &observer;
        let (sets, pods, generated, base) =
            (cluster.sets.view(), cluster.pods.view(), cluster.generated.view(), base.view());
        if let Some(error) =
            [&sets.error, &pods.error, &generated.error, &base.error].into_iter().flatten().next()
        {
            bail!("{error}");
        }
        let mut simulation = Self {
            sets: sets.objects.clone().unwrap_or_default(),
            live_sets: sets.objects.clone().unwrap_or_default(),
            pods: pods.objects.clone().unwrap_or_default(),
            slices: cluster.slices.view().objects.clone(),
            ..Self::new(flags.policy(), generated.only())
        };
        simulation.set_base(&base_ref.name, base.file());
        Ok(simulation)
    }

    pub fn set_base(&mut self, name: &str, file: Result<Hashrings, FileError>) {
        self.base = file.map_err(|error| format!("the base ConfigMap {name} cannot be used: {error}"));
    }

    pub fn base(&self) -> anyhow::Result<&Hashrings> {
        self.base.as_ref().map_err(|why| anyhow!("{why}"))
    }

    pub fn scale(&mut self, scale: &ScaleArgument) -> anyhow::Result<()> {
        let Some(set) = self.sets.get_mut(&scale.set) else {
            bail!(
                "--scale names the StatefulSet {:?}, but only these have the label: {}",
                scale.set,
                some_of(self.sets.keys())
            );
        };
        match &mut set.replicas_request {
            Some(request) => *request = ReplicasRequest::Number(scale.replicas),
            None => set.ordinals = set.ordinals_at(scale.replicas),
        }
        Ok(())
    }

    /// What a daemon that started now would decide.
    pub fn decide(&mut self, now: Time) -> anyhow::Result<(MembershipDecision, Retirements)> {
        self.grow();
        let snapshot = Snapshot {
            base: Some(self.base()?),
            slices: self.slices.as_ref(),
            room: self.room,
            ..Snapshot::without_base(&self.sets, Some(&self.pods), &self.published)
        };
        let input = ClusterInput::new(&self.policy, &snapshot);
        let (pods, retirements) = (self.final_pods(&input), Retirements::foresee(&input));
        let slices = self.final_slices(&input);
        let snapshot = Snapshot { pods: Some(&pods), slices: slices.as_ref(), ..snapshot };
        // Or the new pods might join in two writes.
        let policy = Policy {
            query_delay: Duration::ZERO,
            query_delay_with_querier: Duration::ZERO,
            ..self.policy.clone()
        };
        Ok((
            membership::decide(&ClusterInput::new(&policy, &snapshot), &mut MembershipMemory::default(), now),
            retirements,
        ))
    }

    /// As the replicas annotation would.
    fn grow(&mut self) {
        let sets = self.sets.clone();
        for (set, old) in std::iter::zip(self.sets.values_mut(), sets.values()) {
            if let Some(Ok(wanted)) = Wanted::resolve(old, &sets).filter(|_| self.policy.manages_disruptions)
            {
                set.ordinals = set.ordinals_at(wanted.replicas.max(set.replicas()));
            }
        }
    }

    /// New pods are taken to get their entries.
    fn final_slices(&self, input: &ClusterInput) -> Option<Slices> {
        let mut slices = self.slices.clone()?;
        let new =
            input.rings.iter().flat_map(|ring| &ring.candidates).filter(|candidate| !self.is_live(candidate));
        let entry = |new: &Candidate| SliceEntry {
            host: format!("{}.{}", new.name, new.set.service),
            is_headless: true,
            ..SliceEntry::default()
        };
        slices.insert(String::new(), new.map(entry).collect());
        Some(slices).filter(|slices| slices.len() > 1)
    }

    fn is_live(&self, candidate: &Candidate) -> bool {
        self.live_sets.get(candidate.id.set).is_some_and(|live| live.ordinals.contains(&candidate.id.ordinal))
    }

    /// With the new ones, and without those that go, which would otherwise leave over several writes.
    fn final_pods(&self, input: &ClusterInput) -> Pods {
        let mut pods = self.pods.clone();
        for of_set in
            input.rings.iter().flat_map(|ring| ring.candidates.chunk_by(|a, b| a.id.set == b.id.set))
        {
            let (present, new): (Vec<_>, Vec<_>) = of_set.iter().partition(|own| self.is_live(own));
            // New pods are taken to spread over zones as the present ones do.
            let mut zones = present.iter().filter_map(|candidate| candidate.own_zone).cycle();
            for candidate in new {
                let pod = Pod {
                    condition: Condition::Available,
                    ready_changed: Some(Time::EPOCH),
                    zone: candidate.set.template_zone.as_deref().or(zones.next()).map(Into::into),
                    misfit: candidate.set.server.misfit(self.policy.addressing.port.get()),
                    storage: candidate.set.storage,
                    revision: candidate.set.progress.update_revision.clone(),
                    ..Pod::default()
                };
                pods.insert(candidate.name.clone(), pod.into());
            }
            of_set.iter().filter(|own| !own.is_wanted()).for_each(|own| _ = pods.remove(&own.name));
        }
        input.rings.iter().flat_map(RingInput::surplus).for_each(|(name, _)| _ = pods.remove(name));
        pods
    }
}
