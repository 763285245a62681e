//! Keeps the [`Caches`] up to date in the background.

use super::{
    api::Api,
    budgets::BudgetClient,
    cache::{Cache, changed},
    objects::{PodObject, SetObject, SliceObject},
    reflector::{self, Scope},
    ring_pods::RingPods,
    tasks::Tasks,
};
use crate::{
    core::{BudgetCaches, CacheKind, Caches, ConfigMapRef, HashringsMap, Target},
    model::{LiveBudget, Pod, SliceEntry, StatefulSet},
};

pub struct Watches {
    sets: Cache<StatefulSet>,
    pods: Cache<Box<Pod>>,
    slices: Cache<Vec<SliceEntry>>,
    generated: Cache<HashringsMap>,
    base: Option<Cache<HashringsMap>>,
    budgets: Option<Cache<LiveBudget>>,
    budget_owner: Option<Cache<HashringsMap>>,
    pub(super) ring_pods: RingPods,
}

impl Watches {
    pub fn start(api: &Api, target: &Target, tasks: &mut Tasks) -> Self {
        let options = target.options.clone();
        let reduce = move |set: SetObject| Some(set.reduce(&options));
        let sets =
            reflector::start(api, Scope::Labelled(target.selector.to_string()), reduce, |_, _| true, tasks);
        let generated = follow_generated(&target.generated, api, tasks);
        let base = target.base.as_ref().map(|base| follow_base(base, api, tasks));

        let ring_pods =
            RingPods { sets: sets.clone(), generated: generated.clone(), policy: target.policy.clone() };
        let options = target.options.clone();
        let reduce = move |pod: PodObject| pod.reduce(&options);
        let of_rings = ring_pods.clone();
        #[expect(clippy::borrowed_box, reason = "the cache holds boxes")]
        let matters = move |name: &str, pod: &Box<Pod>| of_rings.is_relevant(name, pod);
        let pods = reflector::start(api, Scope::Pods(Box::new(ring_pods.clone())), reduce, matters, tasks);

        let of_rings = ring_pods.clone();
        let matters = move |_: &str, entries: &Vec<SliceEntry>| {
            entries.iter().filter_map(|entry| entry.host.split('.').next()).any(|pod| of_rings.include(pod))
        };
        let slices = reflector::start(api, Scope::Optional, SliceObject::reduce, matters, tasks);

        let mut watches =
            Self { sets, pods, slices, generated, base, budgets: None, budget_owner: None, ring_pods };
        if let Some(owner) = &target.budget_owner {
            watches.budgets = Some(BudgetClient::new(api, &target.generated.name).follow(tasks));
            watches.budget_owner = if target.base.as_ref().is_some_and(|base| base.name == *owner) {
                watches.base.clone()
            } else {
                Some(follow_base(
                    &ConfigMapRef { name: owner.clone(), ..target.generated.clone() },
                    api,
                    tasks,
                ))
            };
        }
        watches
    }

    /// Nothing changes while `read` runs.
    pub fn with_caches<T>(&self, read: impl FnOnce(&Caches) -> T) -> T {
        let base = self.base.as_ref().map(Cache::view);
        let budgets = self.budgets.as_ref().map(Cache::view);
        let owner = self.budget_owner.as_ref().map(Cache::view);
        read(&Caches {
            sets: &self.sets.view(),
            pods: &self.pods.view(),
            slices: &self.slices.view(),
            generated: &self.generated.view(),
            base: base.as_deref(),
            budgets: budgets
                .as_deref()
                .zip(owner.as_deref())
                .map(|(live, owner)| BudgetCaches { live, owner }),
        })
    }

    pub fn reread(&self, kind: CacheKind) {
        match kind {
            CacheKind::StatefulSets => self.sets.reread(),
            CacheKind::Pods => self.pods.reread(),
            CacheKind::Generated => self.generated.reread(),
            CacheKind::Base => self.base.iter().for_each(Cache::reread),
            CacheKind::Budgets => self.budgets.iter().for_each(Cache::reread),
        }
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.sets.changed() => {}
            () = self.pods.changed() => {}
            () = self.slices.changed() => {}
            () = self.generated.changed() => {}
            () = changed(self.base.as_mut().map(|cache| &mut cache.view)) => {}
            () = changed(self.budgets.as_mut().map(|cache| &mut cache.view)) => {}
            () = changed(self.budget_owner.as_mut().map(|cache| &mut cache.view)) => {}
        }
    }

    /// Waits until every cache has been read or has failed.
    pub async fn answered(&mut self, tasks: &mut Tasks) -> anyhow::Result<()> {
        let wait = async {
            while !self.with_caches(|caches| caches.have_answered()) {
                self.changed().await;
            }
            Ok(())
        };
        tasks.supervise(wait).await
    }
}

fn follow_base(base: &ConfigMapRef, api: &Api, tasks: &mut Tasks) -> Cache<HashringsMap> {
    let base = base.clone();
    reflector::start(
        api,
        Scope::Named(base.name.clone()),
        move |map| Some(base.read_base(map)),
        |_, _| true,
        tasks,
    )
}

pub fn follow_generated(generated: &ConfigMapRef, api: &Api, tasks: &mut Tasks) -> Cache<HashringsMap> {
    let generated = generated.clone();
    let scope = Scope::Named(generated.name.clone());
    reflector::start(api, scope, move |map| Some(generated.read_generated(map)), |_, _| true, tasks)
}
