//! A copy of the cluster that can be changed at no cost.

use anyhow::{Context, bail};

use crate::{
    cli::{Flags, Scale},
    cluster::{HashringsMap, MAX_FILE_BYTES, Tasks},
    controller::Observer,
    hashring::{FileError, Hashrings},
    membership::{
        self, Condition, Decision, Freshness, MAX_CANDIDATES, Memory, Pod, Pods, Policy, Publication,
        Snapshot, StatefulSet, StatefulSets,
    },
    time::Time,
    words::some_of,
};

pub struct Simulation {
    pub policy: Policy,
    pub base: Hashrings,
    pub sets: StatefulSets,
    pub pods: Pods,
    pub published: Publication,
    room: usize,
}

impl Simulation {
    pub fn new(
        policy: Policy,
        base_name: &str,
        base: Option<&HashringsMap>,
        generated: Option<&HashringsMap>,
    ) -> anyhow::Result<Self> {
        let base = base.map_or(Err(FileError::NoConfigMap), |base| base.file.clone());
        Ok(Self {
            policy,
            base: base.with_context(|| format!("the base ConfigMap {base_name} cannot be used"))?,
            sets: StatefulSets::new(),
            pods: Pods::new(),
            published: generated.and_then(HashringsMap::publication).unwrap_or_default(),
            room: generated.map_or(MAX_FILE_BYTES, HashringsMap::room),
        })
    }

    pub async fn live(flags: &Flags) -> anyhow::Result<Self> {
        let (api, base_ref) = (flags.api().await?, flags.base()?);
        let mut tasks = Tasks::default();
        let mut observer = Observer::start(
            &api,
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
        Ok(Self {
            sets: sets.objects.clone().unwrap_or_default(),
            pods: pods.objects.clone().unwrap_or_default(),
            ..Self::new(flags.policy(), &base_ref.name, base.only(), generated.only())?
        })
    }

    /// Adds a StatefulSet whose pods have all been Ready for ages.
    pub fn add_ready(&mut self, set: StatefulSet) {
        let candidates: usize =
            self.sets.values().map(|set| set.ordinals.len()).filter(|&n| n <= MAX_CANDIDATES).sum();
        if candidates <= MAX_CANDIDATES {
            self.add_ready_pods(&set, set.ordinals.clone(), &[]);
        }
        self.sets.insert(set.name.clone(), set);
    }

    pub fn scale(&mut self, scale: &Scale) -> anyhow::Result<()> {
        let Some(mut set) = self.sets.remove(&scale.set) else {
            bail!(
                "--scale names the StatefulSet {:?}, but only these have the label: {}",
                scale.set,
                some_of(self.sets.keys())
            );
        };
        // New pods are taken to spread over zones as the present ones do.
        let present =
            set.ordinals.clone().take(MAX_CANDIDATES).filter_map(|n| self.pods.get(&set.pod(n).to_string()));
        let zones: Vec<_> = present.filter_map(|pod| pod.zone.clone()).collect();
        let first_new = set.ordinals.end;
        set.ordinals.end = set.ordinals.start.saturating_add(scale.replicas);
        self.add_ready_pods(&set, first_new..set.ordinals.end, &zones);
        self.sets.insert(set.name.clone(), set);
        Ok(())
    }

    fn add_ready_pods(&mut self, set: &StatefulSet, ordinals: std::ops::Range<u32>, zones: &[String]) {
        let mut zones = zones.iter().cycle();
        // The decision refuses anything larger without a look at its pods.
        for ordinal in ordinals.take(MAX_CANDIDATES) {
            let pod = Pod {
                condition: Condition::Available,
                ready_changed: Some(Time::EPOCH),
                zone: set.template_zone.as_ref().or(zones.next()).cloned(),
                ..Pod::default()
            };
            self.pods.insert(set.pod(ordinal).to_string(), pod);
        }
    }

    /// What a daemon that started now would decide.
    pub fn decide(&self, now: Time) -> Decision {
        let snapshot = Snapshot {
            base: Some(&self.base),
            sets: &self.sets,
            pods: Some(&self.pods),
            freshness: Freshness::Current,
            published: &self.published,
            room: self.room,
        };
        membership::decide(&self.policy, &snapshot, &mut Memory::default(), now)
    }
}
