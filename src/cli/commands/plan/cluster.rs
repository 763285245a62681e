//! A copy of the cluster that can be changed at no cost.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path, time::Duration};

use anyhow::{anyhow, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;

use super::retiring::Retirements;
use crate::{
    cli::{flags::Flags, values::ScaleArgument},
    core::{
        BudgetCaches, Caches, Call, ConfigMapWrite, Core, CoreSettings, Effects, GuardCall, HashringsMap,
        Leadership, MAX_FILE_BYTES, Results, Target, Update, View,
    },
    k8s::{Api, Tasks, Watches},
    model::{
        Budgets, Candidate, ClusterInput, Condition, Pod, Pods, Publication, ReplicasRequest, RingInput,
        SliceEntry, Slices, Snapshot, StatefulSets,
    },
    rules::ScaleWrite,
    status::Status,
    thanos::{FileError, Hashrings},
    time::Time,
    words::some_of,
};

pub struct PlannedCluster {
    pub target: Target,
    /// It may be unusable, since a proposed base may yet replace it.
    base: Option<HashringsMap>,
    /// Where that was found.
    base_place: String,
    generated: Option<HashringsMap>,
    pub sets: StatefulSets,
    pub pods: Pods,
    slices: Option<Slices>,
    /// The StatefulSets as they really are. Any other candidate is taken to have been Ready for ages.
    live_sets: StatefulSets,
}

/// What a daemon that started now would do.
pub struct Plan {
    pub status: Status,
    /// `None` if it would leave the generated ConfigMap as it is.
    pub publish: Option<(Update, ConfigMapWrite)>,
    pub retirements: Retirements,
}

impl PlannedCluster {
    pub fn new(target: Target, generated: Option<HashringsMap>) -> Self {
        Self {
            target,
            base: None,
            base_place: String::new(),
            generated,
            sets: StatefulSets::new(),
            pods: Pods::new(),
            slices: None,
            live_sets: StatefulSets::new(),
        }
    }

    pub async fn live(api: &Api, flags: &Flags) -> anyhow::Result<Self> {
        let base_place = flags.base()?.name;
        let target = Target { budget_owner: None, ..flags.target()? };
        let mut tasks = Tasks::default();
        let mut watches = Watches::start(api, &target, &mut tasks);
        watches.answered(&mut tasks).await?;
        watches.with_caches(|caches| {
            let errors = [&caches.sets.error, &caches.pods.error, &caches.generated.error];
            if let Some(error) =
                errors.into_iter().chain(caches.base.map(|base| &base.error)).flatten().next()
            {
                bail!("{error}");
            }
            Ok(Self {
                base: caches.base.and_then(View::only).cloned(),
                base_place,
                sets: caches.sets.objects.clone().unwrap_or_default(),
                live_sets: caches.sets.objects.clone().unwrap_or_default(),
                pods: caches.pods.objects.clone().unwrap_or_default(),
                slices: caches.slices.objects.clone(),
                ..Self::new(target, caches.generated.only().cloned())
            })
        })
    }

    pub fn set_base(&mut self, place: String, base: HashringsMap) {
        self.base_place = place;
        self.base = Some(base);
    }

    pub fn base(&self) -> anyhow::Result<&Hashrings> {
        let file = self.base.as_ref().map_or(Err(&FileError::NoConfigMap), |base| base.file.as_ref());
        file.map_err(|error| anyhow!("the base ConfigMap {} cannot be used: {error}", self.base_place))
    }

    pub fn published(&self) -> Publication {
        self.generated.as_ref().and_then(HashringsMap::publication).unwrap_or_default()
    }

    pub fn take_as_published(&mut self, path: &Path) -> anyhow::Result<()> {
        let mut text = String::new();
        File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_string(&mut text)?;
        ensure!(text.len() <= MAX_FILE_BYTES, "it is larger than the 1 MiB that a ConfigMap holds");
        if let (Ok(file), Ok(base)) = (Hashrings::read(&text), self.base())
            && file.0.iter().any(|ring| ring.name.is_empty())
        {
            text = with_names_from(base, &file).to_json();
        }
        let data = [(self.target.generated.key.clone(), text)].into();
        let map =
            self.target.generated.read_generated(ConfigMap { data: Some(data), ..ConfigMap::default() });
        if let Err(error) = &map.file {
            bail!("{error}");
        }
        self.generated = Some(map);
        Ok(())
    }

    pub fn carry_out(&mut self, plan: Plan) {
        if let Some((_, write)) = plan.publish {
            self.generated = Some(self.target.generated.read_generated(write.object));
        }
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

    pub fn plan(&mut self, now: Time) -> anyhow::Result<Plan> {
        let mut retirements = Retirements::default();
        if self.target.policy.manages_disruptions {
            let effects = self.step_with_guard(now)?;
            for call in &effects.calls {
                if let Call::Guard(GuardCall::Scale(ScaleWrite { set, to, .. })) = call
                    && let Some(set) = self.sets.get_mut(set).filter(|set| *to > set.replicas())
                {
                    set.ordinals = set.ordinals_at(*to);
                }
            }
            retirements = Retirements::from_status(&effects.status, &self.target.policy);
        }
        let effects = self.step_to_the_end(now)?;
        Ok(Plan { status: effects.status, publish: publish_among(effects.calls), retirements })
    }

    /// What the daemon would do next about the replicas annotation. It scales nothing before it has published a file.
    fn step_with_guard(&self, now: Time) -> anyhow::Result<Effects> {
        let mut generated = self.generated.clone();
        if self.published().rings.0.is_empty()
            && let Some((_, write)) = publish_among(self.step_to_the_end(now)?.calls)
        {
            generated = Some(self.target.generated.read_generated(write.object));
        }
        let budgets =
            BudgetCaches { live: &View::read_at(Budgets::new(), now), owner: &only(&self.base, now) };
        let caches = Caches {
            sets: &View::read_at(self.sets.clone(), now),
            pods: &View::read_at(self.pods.clone(), now),
            slices: &View::read_at(self.slices.clone().unwrap_or_default(), now),
            generated: &only(&generated, now),
            base: Some(&only(&self.base, now)),
            budgets: Some(budgets),
        };
        Ok(step_as_leader(self.target.clone(), &caches, now))
    }

    /// The file once every new pod is up. The guard only says when pods come and go, so it is left out.
    fn step_to_the_end(&self, now: Time) -> anyhow::Result<Effects> {
        let published = self.published();
        let snapshot = Snapshot {
            base: Some(self.base()?),
            slices: self.slices.as_ref(),
            ..Snapshot::without_base(&self.sets, Some(&self.pods), &published)
        };
        let input = ClusterInput::new(&self.target.policy, &snapshot);
        let caches = Caches {
            sets: &View::read_at(self.sets.clone(), now),
            pods: &View::read_at(self.final_pods(&input), now),
            slices: &View::read_at(self.final_slices(&input).unwrap_or_default(), now),
            generated: &only(&self.generated, now),
            base: Some(&only(&self.base, now)),
            budgets: None,
        };
        let mut target = self.target.clone();
        // Or the new pods might join in two writes.
        target.policy.query_delay = Duration::ZERO;
        target.policy.query_delay_with_querier = Duration::ZERO;
        Ok(step_as_leader(target, &caches, now))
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
            let (present, new): (Vec<_>, Vec<_>) =
                of_set.iter().partition(|candidate| self.is_live(candidate));
            // New pods are taken to spread over zones as the present ones do.
            let mut zones = present.iter().filter_map(|candidate| candidate.own_zone).cycle();
            for candidate in new {
                let pod = Pod {
                    condition: Condition::Available,
                    ready_changed: Some(Time::EPOCH),
                    zone: candidate.set.template_zone.as_deref().or(zones.next()).map(Into::into),
                    misfit: candidate.set.server.misfit(self.target.policy.addressing.port.get()),
                    storage: candidate.set.storage,
                    revision: candidate.set.progress.update_revision.clone(),
                    ..Pod::default()
                };
                pods.insert(candidate.name.clone(), pod.into());
            }
            of_set
                .iter()
                .filter(|candidate| !candidate.is_wanted())
                .for_each(|candidate| _ = pods.remove(&candidate.name));
        }
        input.rings.iter().flat_map(RingInput::surplus).for_each(|(name, _)| _ = pods.remove(name));
        pods
    }
}

fn step_as_leader(target: Target, caches: &Caches, now: Time) -> Effects {
    let results = Results { leadership: Leadership::uncontested(), ..Results::default() };
    Core::new(CoreSettings::for_command(target)).step(caches, results, now)
}

fn publish_among(calls: Vec<Call>) -> Option<(Update, ConfigMapWrite)> {
    calls.into_iter().find_map(|call| match call {
        Call::Publish(publish) => Some(*publish),
        _ => None,
    })
}

fn only(map: &Option<HashringsMap>, now: Time) -> View<HashringsMap> {
    View::read_at(map.iter().map(|map| (String::new(), map.clone())).collect(), now)
}

/// A ring needs a name to get a StatefulSet, and Thanos does not hash the name. So it is still the same ring.
fn with_names_from(base: &Hashrings, file: &Hashrings) -> Hashrings {
    let mut new_names = BTreeMap::new();
    for ring in base.missing_from(file) {
        new_names.entry(&ring.tenants).or_insert(&ring.name);
    }
    let mut rings = file.0.to_vec();
    for ring in rings.iter_mut().filter(|ring| ring.name.is_empty()) {
        ring.name = new_names.remove(&ring.tenants).cloned().unwrap_or_default();
    }
    Hashrings(rings.into())
}
