//! A plan in words: ring by ring, who comes, who goes, and how much moves.

use std::{collections::BTreeMap, fmt::Write};

use strum::VariantArray;

use crate::{
    cli::commands::terminal::ring_name,
    model::Warning,
    rules::{ChangeReason, Reason, membership::RingChange, scaling::shares},
    status::{LoadReport, PodRows, RingReport, Status},
    thanos::{Algorithm, Hashrings, Layout, Ring, Routers, routes, share_moved},
    words::{Excerpt, members, printable, quantity, some_of},
};

pub fn plan(
    published: &Hashrings,
    wanted: &Hashrings,
    all_changes: &[RingChange],
    status: &Status,
    load: &[LoadReport],
) -> Result<String, std::fmt::Error> {
    let mut ring_changes = all_changes.iter().filter(|change| change.members_after.is_some());
    let mut text = String::new();
    for ((after, before), report) in wanted.0.iter().zip(wanted.counterparts(published)).zip(&status.rings) {
        let is_same = before.is_some_and(|before| before.serves_as(after));
        let change = if is_same { None } else { ring_changes.next() };
        let mut lines = match (before, change) {
            (Some(before), Some(change)) => changes(before, after, change)
                .chain([cost(before, after, report)])
                .chain(series_per_pod(after, report, load))
                .collect(),
            (None, Some(change)) => changes(after, after, change).collect(),
            (_, None) => Vec::new(),
        };
        lines.extend(waiting(report, &status.pods));

        let summary = match (before, change) {
            (None, _) => format!("new, {}", size(after)),
            (Some(before), Some(_)) => format!("{} -> {}", size(before), size(after)),
            (Some(_), None) => format!("no change, {}", size(after)),
        };
        writeln!(text, "ring {}: {summary}", printable(&ring_name(&after.name)))?;
        for line in lines {
            writeln!(text, "  {}", printable(&line))?;
        }
    }
    for removed in published.missing_from(wanted) {
        writeln!(text, "ring {}: removed, was {}", printable(&ring_name(&removed.name)), size(removed))?;
    }
    if all_changes.is_empty() && !published.serves_as(wanted) {
        writeln!(text, "the rings change their order, so tenants may match another one")?;
    }
    Ok(text)
}

/// Which tenants the base sends to another ring than the published file does. `next` is the next file.
pub fn tenant_moves(published: &Hashrings, base: &Hashrings, next: &Hashrings) -> String {
    if published.0.is_empty() {
        return String::new();
    }
    let counterparts = base.counterparts(published);
    let mut moves = BTreeMap::<_, Vec<_>>::new();
    for route in routes(published, base) {
        let stays = match (route.before, route.after) {
            (Some(from), Some(to)) => {
                counterparts[to].is_some_and(|ring| std::ptr::eq(ring, &published.0[from]))
            }
            (from, to) => from == to,
        };
        if !stays {
            let tenants = route
                .tenants
                .map_or("every tenant that no ring lists".into(), |tenants| format!("{tenants:?}"));
            moves.entry((route.before, route.after)).or_default().push(tenants);
        }
    }
    let place = |rings: &Hashrings, index: Option<usize>| {
        index.map_or("no ring".into(), |index| format!("ring {}", ring_name(&rings.0[index].name)))
    };
    let when = if next.routes_as(base) { "" } else { ", once the edit no longer waits" };
    let line = |((from, to), tenants): (_, Vec<_>)| {
        printable(&format!(
            "tenants that move from {} to {}{when}: {}",
            place(published, from),
            place(base, to),
            tenants.join(", ")
        )) + "\n"
    };
    moves.into_iter().map(line).collect()
}

/// A ring that loses a zone, and so keeps several copies of each series in one.
pub fn crowded_zones(
    published: &Hashrings,
    next: &Hashrings,
    replication_factor: Option<usize>,
) -> Vec<Warning> {
    let copies = replication_factor.unwrap_or(3);
    let warning = |(after, before): (&Ring, Option<&Ring>)| {
        let zones = after.zone_sizes().count();
        (zones > 0 && zones < before?.zone_sizes().count() && zones < copies).then(|| Warning::FewZones {
            ring: Excerpt::new(&after.name),
            copies,
            zones,
        })
    };
    std::iter::zip(&*next.0, next.counterparts(published)).filter_map(warning).collect()
}

/// By the leader's count, which it has only for rings that use ketama.
pub fn tenants_over_limit(
    published: &Hashrings,
    next: &Hashrings,
    replication_factor: Option<usize>,
    load: &[LoadReport],
) -> Vec<Warning> {
    let layout = |ring| Layout::new(ring, Algorithm::Ketama, replication_factor?);
    let mut warnings = Vec::new();
    for (after, before) in std::iter::zip(&*next.0, next.counterparts(published)) {
        let tenants =
            load.iter().filter(|load| load.ring == after.name).flat_map(|load| &load.largest_tenants);
        let limited: Vec<_> = tenants.filter(|tenant| tenant.limit.is_some()).collect();
        let Some(before) = before.filter(|before| !limited.is_empty() && !before.serves_as(after)) else {
            continue;
        };
        let Some((old, new)) = layout(before).zip(layout(after)) else { continue };
        let moved_share = share_moved(&old, &new);
        for why in limited.iter().filter_map(|tenant| tenant.over_limit(moved_share)) {
            warnings.push(Warning::SeriesLimit { ring: Excerpt::new(&after.name), why });
        }
    }
    warnings
}

fn size(ring: &Ring) -> String {
    if ring.endpoints.is_empty() { "placeholder".into() } else { members(ring.endpoints.len()) }
}

fn changes(before: &Ring, after: &Ring, change: &RingChange) -> impl Iterator<Item = String> {
    let pods = ChangeReason::VARIANTS.iter().copied().flat_map(|reason| {
        let sign = match reason {
            ChangeReason::Joined | ChangeReason::Returned => '+',
            ChangeReason::Rewritten | ChangeReason::Settings => '~',
            _ => '-',
        };
        change
            .pods_by(reason)
            .into_iter()
            .map(move |pod| format!("{sign} {pod} ({})", reason.to_string().replace('_', " ")))
    });
    let (old, new) = (before.settings(), after.settings());
    let settings = change.settings.iter().map(move |key| {
        let [old, new] =
            [&old, &new].map(|settings| settings.get(key).map_or("unset".into(), ToString::to_string));
        format!("~ {key}: {old} -> {new}")
    });
    pods.chain(settings)
}

/// The pods whose change is still to come.
fn waiting(report: &RingReport, rows: &PodRows) -> impl Iterator<Item = String> {
    let is_settled = |reason| {
        matches!(
            reason,
            Reason::Healthy
                | Reason::Joining
                | Reason::Leaving
                | Reason::AwaitsTurn
                | Reason::Drained
                | Reason::Retiring
        )
    };
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (name, pod) in rows.memberships(&report.name).filter(|(_, pod)| !is_settled(pod.reason)) {
        by_reason.entry(pod.reason).or_default().push(name);
    }
    by_reason.into_iter().map(|(reason, pods)| format!("? {}: {}", some_of(pods), reason.in_words()))
}

/// By the leader's estimate.
fn series_per_pod(after: &Ring, report: &RingReport, load: &[LoadReport]) -> Option<String> {
    let series = load.iter().find(|load| load.ring == after.name)?.series?;
    let owned =
        shares(after, report.replication_factor?).into_iter().map(|share| (share * series as f64) as u64);
    let (least, most) = (owned.clone().min()?, owned.max()?);
    Some(format!(
        "each pod then owns {} to {} of about {} series",
        quantity(least),
        quantity(most),
        quantity(series)
    ))
}

fn cost(before: &Ring, after: &Ring, report: &RingReport) -> String {
    if before.active_sharding().or(after.active_sharding()).is_some() {
        return "the share of series that moves is not estimated for shuffle-sharded rings".into();
    }
    let smaller = before.endpoints.len().min(after.endpoints.len());
    let copies = report.replication_factor.unwrap_or(Routers::default().floor(smaller, 0, false));
    let assumed = if report.replication_factor.is_none() { "an assumed " } else { "" };

    // Where a ring has no algorithm of its own and the routers' is unknown, show both.
    let has_zones = before.endpoints.iter().chain(&after.endpoints).any(|endpoint| !endpoint.az.is_empty());
    let globals = match report.global_algorithm {
        Some(known) => vec![known],
        None if has_zones || before.own_algorithm().and(after.own_algorithm()).is_some() => {
            vec![Algorithm::Ketama]
        }
        None => vec![Algorithm::Ketama, Algorithm::Hashmod],
    };
    let share = |global| {
        let [old, new] = [before, after].map(|ring| ring.own_algorithm().unwrap_or(global));
        let share = share_moved(&Layout::new(before, old, copies)?, &Layout::new(after, new, copies)?);
        Some(format!("{:.1}% with {}", 100.0 * share, new))
    };
    match globals.into_iter().map(share).collect::<Option<Vec<_>>>() {
        Some(shares) => format!(
            "series copies that move: {}, at {assumed}replication factor {copies}",
            shares.join(" or ")
        ),
        None => "no share of moved series to estimate: the ring takes no writes before or after".into(),
    }
}
