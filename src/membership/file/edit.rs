//! An edit of the base waits while it would send tenants that are served to a ring that takes no writes, or
//! whose pods the queriers have not found yet.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    hashring::{Hashrings, Route, routes},
    input::Roster,
    membership::{
        memory::{Memory, Tick},
        ring::{Choice, Source},
    },
    words::Excerpt,
};

pub enum HeldEdit {
    TooLarge,
    WouldFailWrites {
        ring: Excerpt,
        /// `None` for those that no ring lists.
        tenants: Option<Excerpt>,
        until: Option<Tick>,
    },
    WouldHideSamples {
        ring: Excerpt,
        until: Tick,
    },
}

impl HeldEdit {
    pub fn until(&self) -> Option<Tick> {
        match *self {
            Self::TooLarge => None,
            Self::WouldFailWrites { until, .. } => until,
            Self::WouldHideSamples { until, .. } => Some(until),
        }
    }
}

/// `edited` and `choices` are what the edit would publish.
pub(super) fn held(
    roster: &Roster,
    edited: &Hashrings,
    choices: &[Choice],
    memory: &Memory,
) -> Option<HeldEdit> {
    let published = &roster.snapshot.published.rings;
    let routes: Vec<_> = routes(published, edited).collect();
    let serves: Vec<_> = roster.unedited_rings.iter().map(|ring| ring.is_serving()).collect();
    // By the ring that gets served tenants, one of them.
    let mut moves = BTreeMap::new();
    for route in &routes {
        let (Some(from), Some(to)) = (route.before, route.after) else { continue };
        let stays = choices[to].roster.published.is_some_and(|ring| std::ptr::eq(ring, &published.0[from]));
        if serves[from] && !stays {
            moves.entry(to).or_insert(route.tenants);
        }
    }
    let moves: Vec<_> = moves.into_iter().map(|(to, tenants)| (&choices[to], tenants)).collect();
    would_fail_writes(roster, edited, choices, &routes, &moves, memory)
        .or_else(|| moves.iter().find_map(|(choice, _)| would_hide_samples(choice, memory.clock.now())))
}

fn would_hide_samples(choice: &Choice, now: Tick) -> Option<HeldEdit> {
    let published = &choice.roster.snapshot.published.rings;
    let in_any_ring: BTreeSet<_> = published.endpoints().map(|member| member.address.as_str()).collect();
    let mut until = now;
    for (receiver, &is_listed) in std::iter::zip(&choice.receivers, &choice.selection.as_ref()?.listed) {
        // A renamed ring has the pods that served its tenants all along.
        let changes_ring = !receiver.is_member() && in_any_ring.contains(receiver.address);
        if is_listed && !changes_ring {
            until = until.max(receiver.deadlines.found.unwrap_or(now));
        }
    }
    (now < until).then(|| HeldEdit::WouldHideSamples { ring: Excerpt::of(choice.roster.name), until })
}

fn would_fail_writes(
    roster: &Roster,
    edited: &Hashrings,
    choices: &[Choice],
    routes: &[Route],
    moves: &[(&Choice, Option<&str>)],
    memory: &Memory,
) -> Option<HeldEdit> {
    let (published, unedited) = (&roster.snapshot.published.rings, &roster.unedited_rings);
    let harmed = moves.iter().filter(|(choice, _)| fails_writes(choice));
    let &(choice, tenants) = harmed.min_by_key(|(choice, _)| choice.roster.replicas() == 0)?;
    let ring = choice.roster;

    let listed: BTreeSet<_> = edited.endpoints().map(|endpoint| &endpoint.address).collect();
    let strands_members = published
        .missing_from(edited)
        .flat_map(|ring| &ring.endpoints)
        .any(|member| !listed.contains(&member.address) && !ring.condition(member).is_down());
    let reached: BTreeSet<_> = routes.iter().filter_map(|route| route.after).collect();
    let was_reached: BTreeSet<_> =
        routes.iter().filter_map(|route| route.before).map(|from| &unedited[from].id).collect();
    let hides_a_ring =
        choices.iter().map(|choice| choice.roster).enumerate().any(|(index, own)| {
            !reached.contains(&index) && was_reached.contains(&own.id) && own.is_serving()
        });
    let until = (ring.replicas() == 0 && !strands_members && !hides_a_ring)
        .then(|| memory.edited_at() + roster.policy.disruption_grace);
    until.is_none_or(|until| memory.clock.now() < until).then(|| HeldEdit::WouldFailWrites {
        ring: Excerpt::of(&ring.base.name),
        tenants: tenants.map(Excerpt::of),
        until,
    })
}

/// A placeholder, or a new ring without quorum.
fn fails_writes(choice: &Choice) -> bool {
    let ring = choice.roster;
    let is_up = match ring.snapshot.pods {
        Some(_) => choice.selection.as_ref().is_none_or(|selection| selection.has_quorum),
        None => ring.sets.iter().all(|set| set.reports_all_ready()),
    };
    choice.source == Source::Placeholder || (ring.members().is_empty() && !is_up)
}
