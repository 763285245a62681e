//! Puts into the status what stands in the controller's own way.

use super::{
    base_file::BaseFile,
    caches::{BudgetCaches, Caches},
    configmap::ConfigMapRef,
    effects::Results,
    guard_calls::GuardCalls,
    publisher::{Alteration, Publisher},
    target::Target,
    view::View,
};
use crate::{
    model::{Publication, Zones},
    status::{Problem, ProblemKind, Status},
};

/// Of the guard's failing calls, for each kind.
const MOST_ERRORS_SHOWN: usize = 5;

pub fn add_reads(status: &mut Status, caches: &Caches, target: &Target) {
    if let Some(BudgetCaches { live, owner }) = caches.budgets {
        add_view(status, ProblemKind::BudgetFailing, live);
        if target.budget_owner.as_ref() != target.base.as_ref().map(|base| &base.name) {
            add_view(status, ProblemKind::BudgetFailing, owner);
        }
    }
    add_view(status, ProblemKind::StatefulsetsStale, caches.sets);
    if let Some(base) = caches.base {
        add_view(status, ProblemKind::BaseStale, base);
    }
    add_view(status, ProblemKind::GeneratedStale, caches.generated);
    match &caches.pods.error {
        Some(error) if caches.do_without_pods(&target.policy) => {
            let warning =
                "pods cannot be seen, so a ring grows only once all replicas of a StatefulSet are ready";
            status.add_limitation(warning, &error.denied);
        }
        _ => add_view(status, ProblemKind::PodsStale, caches.pods),
    }
    if let Some(error) = &caches.slices.error
        && !error.denied.is_empty()
        && target.policy.zones == Zones::ByNode
    {
        status.add_limitation("--zones-from-nodes cannot see the zone of any pod", &error.denied);
    }
}

pub fn add_files(
    status: &mut Status,
    caches: &Caches,
    base: &BaseFile,
    published: &Publication,
    target: &Target,
) {
    if let (Some((error, since)), Some(ConfigMapRef { name, .. })) = (&base.error, &target.base) {
        let is_fatal = base.last_good.is_none() && published.rings.0.is_empty();
        let meanwhile =
            if is_fatal { "nothing is published" } else { "membership goes on with the last good one" };
        let message = format!("the base ConfigMap {name} cannot be used, so {meanwhile}: {error}");
        status.problems.push(Problem { kind: ProblemKind::BaseUnusable, since: *since, is_fatal, message });
    }
    let Some(live) = caches.generated.only() else { return };
    status.published = live.digests;
    status.file_error = live.file.as_ref().err().map(ToString::to_string);
    if live.record().is_none() {
        let warning =
            "the generated ConfigMap's record is damaged or from a later version, and starts afresh";
        status.warnings.push(warning.into());
    }
}

pub fn add_writes(
    status: &mut Status,
    publisher: &Publisher,
    guard_calls: Option<&GuardCalls>,
    results: &Results,
) {
    status.add_error(ProblemKind::WriteFailing, publisher.write.error.as_ref());
    match publisher.altered {
        Some((Alteration::Contents, since)) => status.problems.push(Problem {
            kind: ProblemKind::WriteFailing,
            since,
            is_fatal: true,
            message: "the generated ConfigMap does not read back as it was written, so that write is not \
                 repeated; look for a mutating admission webhook, and then annotate the ConfigMap to try again".into(),
        }),
        Some((Alteration::Metadata, _)) => status.warnings.push(
            "the generated ConfigMap's owners, labels or annotations cannot be set as the flags ask; for \
             --keep-generated, grant delete on it or remove its ownerReferences by hand".into(),
        ),
        None => {}
    }
    status.add_error(ProblemKind::LeaseFailing, results.leadership.error.as_ref());
    for kind in [ProblemKind::BudgetFailing, ProblemKind::EvictionFailing, ProblemKind::ScaleFailing] {
        let errors =
            guard_calls.into_iter().flat_map(GuardCalls::errors).filter(|&(of_call, _)| of_call == kind);
        for (_, error) in errors.take(MOST_ERRORS_SHOWN) {
            status.add_error(kind, Some(error));
        }
    }
    status.add_error(ProblemKind::AnnotationFailing, results.annotation_error.as_ref());
    if let Some(error) = results.event_error.as_ref().filter(|error| !error.denied.is_empty()) {
        status.add_limitation("cannot record Events, which are optional", &error.denied);
    }
}

fn add_view<T>(status: &mut Status, kind: ProblemKind, view: &View<T>) {
    status.add_error(kind, view.error.as_ref());
    status.warnings.extend(view.polling_warning());
    status.missing_permissions.extend(&view.polled_for_lack_of);
}
