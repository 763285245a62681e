//! Feeds the decision from the caches, and describes the result. It changes nothing in the cluster.

use crate::{
    cluster::{Api, Cache, Cluster, ConfigMapRef, HashringsMap, MAX_FILE_BYTES, Target, Tasks, View},
    hashring::{FileError, Hashrings},
    membership::{self, Decision, Freshness, Memory, Mode, Policy, Publication, Snapshot},
    observe::status::{Problem, ProblemKind, Role, Status},
    time::Time,
};

pub struct Observer {
    pub cluster: Cluster,
    pub base: Cache<HashringsMap>,
    base_ref: ConfigMapRef,
    policy: Policy,
    memory: Memory,
    last_good_base: Option<Hashrings>,
    /// Why the live base cannot be used, and since when.
    base_error: Option<(FileError, Time)>,
    base_revision: u64,
}

impl Observer {
    pub fn start(
        api: &Api,
        target: &Target,
        base_ref: ConfigMapRef,
        policy: Policy,
        tasks: &mut Tasks,
    ) -> Self {
        Self {
            cluster: Cluster::follow(api, target, tasks),
            base: base_ref.follow_base(api, tasks),
            base_ref,
            policy,
            memory: Memory::default(),
            last_good_base: None,
            base_error: None,
            base_revision: 0,
        }
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.cluster.changed() => {}
            () = self.base.changed() => {}
        }
    }

    /// Waits until every view has been read or has failed.
    pub async fn answered(&mut self, tasks: &mut Tasks) -> anyhow::Result<()> {
        let wait = async {
            while !self.has_answered() {
                self.changed().await;
            }
            Ok(())
        };
        tasks.supervise(wait).await
    }

    fn has_answered(&self) -> bool {
        self.cluster.has_answered() && self.base.view().has_answered()
    }

    /// Whether everything has been read since `time`, asking for what has not.
    pub fn ensure_read_since(&self, time: Time) -> bool {
        self.cluster.ensure_read_since(time)
            & (self.base.ensure_read_since(time) || self.base.view().error.is_some())
    }

    /// What the live ConfigMap holds, unless it is absent or unreadable.
    pub fn live(&self) -> Publication {
        self.cluster.generated.view().only().and_then(HashringsMap::publication).unwrap_or_default()
    }

    /// `None` until enough has been read.
    pub fn decide(&mut self, published: &Publication, now: Time) -> Option<Decision> {
        self.refresh_base(now);
        let (sets, pods, generated) =
            (self.cluster.sets.view(), self.cluster.pods.view(), self.cluster.generated.view());
        if generated.objects.is_none() || !pods.has_answered() || !self.base.view().has_answered() {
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
            freshness,
            published,
            room: generated.only().map_or(MAX_FILE_BYTES, HashringsMap::room),
        };
        Some(membership::decide(&self.policy, &snapshot, &mut self.memory, now))
    }

    /// In static mode a Role without pods is no error, and whatever was once seen of them is void.
    fn does_without_pods(&self) -> bool {
        self.policy.mode == Mode::Static
            && self.cluster.pods.view().error.as_ref().is_some_and(|error| error.is_forbidden())
    }

    fn refresh_base(&mut self, now: Time) {
        let view = self.base.view();
        if std::mem::replace(&mut self.base_revision, view.revision) == view.revision {
            return;
        }
        let since = self.base_error.take().map_or(now, |(_, since)| since);
        match view.only().map_or(Err(FileError::NoConfigMap), |base| base.file.clone()) {
            Ok(rings) => self.last_good_base = Some(rings),
            Err(error) => self.base_error = Some((error, since)),
        }
    }

    pub fn status(
        &self,
        decision: Option<Decision>,
        published: &Publication,
        role: Role,
        now: Time,
    ) -> Status {
        let mut status = Status::new(role, self.policy.mode, now);
        status.is_starting = !self.has_answered();
        if let Some(decision) = decision {
            status.add_warnings(&decision.warnings);
            (status.rings, status.readers) = (decision.reports, decision.reader_groups);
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

fn add_view<T>(status: &mut Status, kind: ProblemKind, view: &View<T>) {
    status.add_error(kind, view.error.as_ref());
    status.warnings.extend(view.polling_warning());
    status.missing_permissions.extend(&view.polled_for_lack_of);
}
