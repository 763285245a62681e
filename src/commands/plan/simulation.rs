//! A copy of the cluster that can be changed at no cost.

use std::collections::BTreeMap;

use anyhow::{anyhow, bail};

use crate::{
    cli::{Flags, Scale},
    cluster::{Api, HashringsMap, MAX_FILE_BYTES, Tasks},
    controller::Observer,
    hashring::{FileError, Hashrings},
    membership::{
        self, Condition, Decision, Freshness, MAX_CANDIDATES, Memory, Pod, Pods, Policy, Publication,
        Snapshot, StatefulSets,
    },
    time::Time,
    words::some_of,
};

pub struct Simulation {
    pub policy: Policy,
    /// Or why it cannot be used, since a proposed base may yet replace it.
    base: Result<Hashrings, String>,
    pub sets: StatefulSets,
    pub pods: Pods,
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
            published: generated.and_then(HashringsMap::publication).unwrap_or_default(),
            live_sets: StatefulSets::new(),
            room: generated.map_or(MAX_FILE_BYTES, HashringsMap::room),
        }
    }

    pub async fn live(api: &Api, flags: &Flags) -> anyhow::Result<Self> {
        let base_ref = flags.base()?;
        let mut tasks = Tasks::default();
        let mut observer = Observer::start(
            api,
            &flags.target()?,
            base_ref.clone(),
            &flags.budget_owner()?,
            flags.policy(),
            &mut tasks,
        );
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
            ..Self::new(flags.policy(), generated.only())
        };
        simulation.set_base(&base_ref.name, base.only());
        Ok(simulation)
    }

    pub fn set_base(&mut self, name: &str, base: Option<&HashringsMap>) {
        let file = base.map_or(Err(FileError::NoConfigMap), |base| base.file.clone());
        self.base = file.map_err(|error| format!("the base ConfigMap {name} cannot be used: {error}"));
    }

    pub fn base(&self) -> anyhow::Result<&Hashrings> {
        self.base.as_ref().map_err(|why| anyhow!("{why}"))
    }

    pub fn scale(&mut self, scale: &Scale) -> anyhow::Result<()> {
        let Some(set) = self.sets.get_mut(&scale.set) else {
            bail!(
                "--scale names the StatefulSet {:?}, but only these have the label: {}",
                scale.set,
                some_of(self.sets.keys())
            );
        };
        set.ordinals.end = set.ordinals.start.saturating_add(scale.replicas);
        Ok(())
    }

    /// What a daemon that started now would decide.
    pub fn decide(&self, now: Time) -> anyhow::Result<Decision> {
        let snapshot = Snapshot {
            base: Some(self.base()?),
            sets: &self.sets,
            pods: Some(&self.with_new_pods()?),
            freshness: Freshness::Current,
            published: &self.published,
            room: self.room,
        };
        Ok(membership::decide(&self.policy, &snapshot, &mut Memory::default(), now))
    }

    /// Past the limit, the decision refuses the largest rings without a look at their pods.
    fn with_new_pods(&self) -> anyhow::Result<Pods> {
        let mut by_ring: BTreeMap<_, _> =
            self.base()?.0.iter().map(|ring| (&ring.name, Vec::new())).collect();
        for set in self.sets.values() {
            if let Some(sets) = set.ring.as_ref().and_then(|ring| by_ring.get_mut(ring)) {
                sets.push(set);
            }
        }
        let mut rings: Vec<_> = self.base()?.0.iter().filter_map(|ring| by_ring.remove(&ring.name)).collect();
        rings.sort_by_cached_key(|sets| sets.iter().map(|set| set.ordinals.len()).sum::<usize>());

        let (mut pods, mut candidates) = (self.pods.clone(), 0);
        for set in rings.into_iter().flatten() {
            candidates += set.ordinals.len();
            if candidates > MAX_CANDIDATES {
                break;
            }
            let live = self.live_sets.get(&set.name).map_or(0..0, |live| live.ordinals.clone());
            // New pods are taken to spread over zones as the present ones do.
            let present = live
                .clone()
                .take(set.ordinals.len())
                .filter_map(|ordinal| self.pods.get(&set.pod(ordinal).to_string()));
            let mut zones =
                present.filter_map(|pod| pod.zone.as_ref()).collect::<Vec<_>>().into_iter().cycle();
            for ordinal in set.ordinals.clone().filter(|ordinal| !live.contains(ordinal)) {
                let pod = Pod {
                    condition: Condition::Available,
                    ready_changed: Some(Time::EPOCH),
                    zone: set.template_zone.as_ref().or(zones.next()).cloned(),
                    ..Pod::default()
                };
                pods.insert(set.pod(ordinal).to_string(), pod);
            }
        }
        Ok(pods)
    }
}
