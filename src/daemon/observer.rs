//! Feeds the decision from the caches, and describes the result. It changes nothing in the cluster.

use crate::{
    k8s::{
        Api, BudgetClient, Cache, ConfigMapRef, HashringsMap, MAX_FILE_BYTES, Target, Tasks, View, Watches,
    },
    model::{
        ClusterInput, DomainEvidence, Freshness, LiveBudget, Mode, Policy, Publication, Snapshot, Zones,
    },
    rules::{
        GuardDecision, GuardMemory, MembershipDecision, guard,
        guard::{GuardInput, Quorum, Refusals, Scrapes},
        membership::{
            MembershipMemory, {self},
        },
    },
    status::{Problem, ProblemKind, Role, Status},
    thanos::{FileError, Hashrings},
    time::Time,
};

pub struct Observer {
    pub cluster: Watches,
    pub base: Cache<HashringsMap>,
    pub budgets: Option<BudgetViews>,
    base_ref: ConfigMapRef,
    pub policy: Policy,
    pub domain_evidence: DomainEvidence,
    memory: MembershipMemory,
    last_good_base: Option<Hashrings>,
    /// Why the live base cannot be used, and since when.
    base_error: Option<(FileError, Time)>,
}

/// What the disruption guard reads besides the rings and their pods.
pub struct BudgetViews {
    pub client: BudgetClient,
    pub live: Cache<LiveBudget>,
    owner: Cache<HashringsMap>,
    memory: GuardMemory,
}

/// Both decisions of one pass.
pub struct Decisions {
    pub membership: MembershipDecision,
    pub disruption: Option<GuardDecision>,
}

impl Observer {
    pub fn start(
        api: &Api,
        target: &Target,
        base_ref: ConfigMapRef,
        budget_owner: &str,
        tasks: &mut Tasks,
    ) -> Self {
        let base = base_ref.follow_base(api, tasks);
        let budgets = target.policy.manages_disruptions.then(|| {
            let client = BudgetClient::new(api, &target.generated.name, budget_owner);
            let owner_ref = ConfigMapRef { name: budget_owner.into(), ..base_ref.clone() };
            let owner =
                if budget_owner == base_ref.name { base.clone() } else { owner_ref.follow_base(api, tasks) };
            BudgetViews { live: client.follow(tasks), client, owner, memory: GuardMemory::default() }
        });
        Self {
            cluster: Watches::follow(api, target, Some(base.clone()), tasks),
            base,
            budgets,
            base_ref,
            policy: target.policy.clone(),
            domain_evidence: DomainEvidence::Lacking,
            memory: MembershipMemory::default(),
            last_good_base: None,
            base_error: None,
        }
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.cluster.changed() => {}
            () = BudgetViews::changed(self.budgets.as_mut()) => {}
        }
    }

    /// Waits until every view has been read or has failed.
    pub async fn answered(&mut self, tasks: &mut Tasks) -> anyhow::Result<()> {
        let wait = async {
            while !(self.cluster.has_answered() && self.budgets.iter().all(BudgetViews::has_answered)) {
                self.changed().await;
            }
            Ok(())
        };
        tasks.supervise(wait).await
    }

    /// `None` until enough has been read.
    pub fn decide(
        &mut self,
        published: &Publication,
        refusals: &Refusals,
        evidence: Option<&Scrapes>,
        now: Time,
    ) -> Option<Decisions> {
        self.refresh_base(now);
        let (sets, pods, generated) =
            (self.cluster.sets.view(), self.cluster.pods.view(), self.cluster.generated.view());
        let slices = self.cluster.slices.view();
        if generated.objects.is_none() || !pods.has_answered() || !self.cluster.has_answered() {
            return None;
        }
        let freshness = match (&sets.error, &pods.error) {
            (None, None) => Freshness::Current,
            (None, Some(error)) if error.is_forbidden() => Freshness::PodsDenied,
            (sets, pods) => {
                Freshness::Stale { since: sets.iter().chain(pods).map(|error| error.since).min()? }
            }
        };
        if matches!(freshness, Freshness::Stale { .. })
            && pods.objects.is_none()
            && published.rings.0.is_empty()
        {
            // Routers may still hold a good file, which a placeholder born of an API error would replace.
            return None;
        }
        let snapshot = Snapshot {
            base: self.last_good_base.as_ref(),
            sets: sets.objects.as_ref()?,
            pods: pods.objects.as_ref().filter(|_| !self.does_without_pods()),
            slices: slices.objects.as_ref().filter(|_| slices.is_current()),
            domain_evidence: &self.domain_evidence,
            freshness,
            published,
            room: generated.only().map_or(MAX_FILE_BYTES, HashringsMap::room),
        };
        let input = ClusterInput::new(&self.policy, &snapshot);
        let mut membership = membership::decide(&input, &mut self.memory, now);
        let disruption = self.budgets.as_mut().filter(|budgets| budgets.has_answered()).map(|budgets| {
            let (live, owner) = (budgets.live.view(), budgets.owner.view());
            let owner_uid = owner.only().and_then(HashringsMap::as_owner).map(|owner| owner.uid);
            let input = GuardInput {
                cluster: &input,
                refusals,
                scrapes: evidence,
                digests: generated.only().and_then(|map| map.digests),
                readers: &membership.readers,
                budgets: live.objects.as_ref().filter(|_| live.is_current() && owner.objects.is_some()),
                naming: &budgets.client.naming,
                owner_name: &budgets.client.owner,
                owner_uid: owner_uid.as_deref(),
            };
            guard::decide(&input, &mut budgets.memory, now)
        });
        if let Some(disruption) = &disruption {
            disruption.add_to(&mut membership.record);
        }
        Some(Decisions { membership, disruption })
    }

    /// In static mode a Role without pods is no error, and whatever was once seen of them is void.
    fn does_without_pods(&self) -> bool {
        self.policy.mode == Mode::Static
            && self.cluster.pods.view().error.as_ref().is_some_and(|error| error.is_forbidden())
    }

    fn refresh_base(&mut self, now: Time) {
        let view = self.base.view();
        if view.objects.is_none() {
            return;
        }
        let since = self.base_error.take().map_or(now, |(_, since)| since);
        match view.file() {
            Ok(rings) => self.last_good_base = Some(rings),
            Err(error) => self.base_error = Some((error, since)),
        }
    }

    pub fn status(
        &self,
        decisions: Option<Decisions>,
        published: &Publication,
        role: Role,
        now: Time,
    ) -> Status {
        let mut status = Status::new(role, self.policy.mode, now);
        status.manages_disruptions = self.policy.manages_disruptions;
        status.is_starting = !self.cluster.has_answered();
        if let Some(Decisions { membership, disruption }) = decisions {
            status.add_warnings(&membership.warnings);
            (status.rings, status.readers) = (membership.reports, membership.reader_groups);
            if let Some(disruption) = disruption {
                status.add_warnings(&disruption.warnings);
                for report in disruption.reports.iter().filter(|report| report.quorum == Some(Quorum::Lost)) {
                    let namesakes = status.rings.iter_mut().filter(|ring| ring.name == report.ring);
                    namesakes.for_each(|ring| ring.quorum = Some(false));
                }
                (status.disruptions, status.scaling) = (disruption.reports, disruption.scale_reports);
            }
        }
        if let Some(budgets) = &self.budgets {
            add_view(&mut status, ProblemKind::BudgetFailing, &budgets.live.view());
            if budgets.client.owner != self.base_ref.name {
                add_view(&mut status, ProblemKind::BudgetFailing, &budgets.owner.view());
            }
        }
        let (pods, generated) = (self.cluster.pods.view(), self.cluster.generated.view());
        add_view(&mut status, ProblemKind::StatefulsetsStale, &self.cluster.sets.view());
        add_view(&mut status, ProblemKind::BaseStale, &self.base.view());
        add_view(&mut status, ProblemKind::GeneratedStale, &generated);
        match &pods.error {
            Some(error) if self.does_without_pods() => {
                let warning =
                    "pods cannot be seen, so a ring grows only once all replicas of a StatefulSet are ready";
                status.add_limitation(warning, &error.denied);
            }
            _ => add_view(&mut status, ProblemKind::PodsStale, &pods),
        }

        if let Some(error) =
            self.cluster.slices.view().error.as_ref().filter(|error| !error.denied.is_empty())
            && self.policy.zones == Zones::ByNode
        {
            status.add_limitation("--zones-from-nodes cannot see the zone of any pod", &error.denied);
        }

        if let Some((error, since)) = &self.base_error {
            let is_fatal = self.last_good_base.is_none() && published.rings.0.is_empty();
            let meanwhile =
                if is_fatal { "nothing is published" } else { "membership goes on with the last good one" };
            status.problems.push(Problem {
                kind: ProblemKind::BaseUnusable,
                since: *since,
                is_fatal,
                message: format!(
                    "the base ConfigMap {} cannot be used, so {meanwhile}: {error}",
                    self.base_ref.name
                ),
            });
        }
        if let Some(live) = generated.only() {
            status.published = live.digests;
            if live.record().is_none() {
                let warning = "the generated ConfigMap's record of unavailable pods is damaged or from a later \
                     version, and starts afresh";
                status.warnings.push(warning.into());
            }
        }
        status
    }
}

impl BudgetViews {
    async fn changed(views: Option<&mut Self>) {
        let Some(Self { live, owner, .. }) = views else { return std::future::pending().await };
        tokio::select! {
            () = live.changed() => {}
            () = owner.changed() => {}
        }
    }

    fn has_answered(&self) -> bool {
        self.live.view().has_answered() && self.owner.view().has_answered()
    }
}

fn add_view<T>(status: &mut Status, kind: ProblemKind, view: &View<T>) {
    status.add_error(kind, view.error.as_ref());
    status.warnings.extend(view.polling_warning());
    status.missing_permissions.extend(&view.polled_for_lack_of);
}
