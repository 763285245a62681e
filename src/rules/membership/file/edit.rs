//! An edit of the base waits while it would send tenants that are served to a ring that takes no writes, or
//! whose pods the queriers have not found yet.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::ClusterInput,
    rules::{
        clock::PausableClock,
        membership::{
            memory::MembershipContext,
            ring::{Choice, EndpointSource},
        },
    },
    thanos::{Hashrings, routes},
    words::Excerpt,
};

pub enum HeldEdit {
    TooLarge,
    WouldFailWrites {
        ring: Excerpt,
        /// `None` for those that no ring lists.
        tenants: Option<Excerpt>,
    },
    WouldHideSamples {
        ring: Excerpt,
    },
}

/// `edited` and `choices` are what the edit would publish.
pub(super) fn held(
    input: &ClusterInput,
    edited: &Hashrings,
    choices: &[Choice],
    context: MembershipContext,
) -> Option<HeldEdit> {
    let published = &input.snapshot.published.rings;
    let serves: Vec<_> = input.unedited_rings.iter().map(|ring| ring.is_serving()).collect();
    // By the ring that gets served tenants, one of them.
    let mut moves = BTreeMap::new();
    for route in routes(published, edited) {
        let (Some(from), Some(to)) = (route.before, route.after) else { continue };
        let stays = choices[to].input.published.is_some_and(|ring| std::ptr::eq(ring, &published.0[from]));
        if serves[from] && !stays {
            moves.entry(to).or_insert(route.tenants);
        }
    }
    let moves: Vec<_> = moves.into_iter().map(|(to, tenants)| (&choices[to], tenants)).collect();
    would_fail_writes(&moves)
        .or_else(|| moves.iter().find_map(|(choice, _)| would_hide_samples(choice, context.clock)))
}

fn would_hide_samples(choice: &Choice, clock: &PausableClock) -> Option<HeldEdit> {
    let published = &choice.input.snapshot.published.rings;
    let in_any_ring: BTreeSet<_> = published.endpoints().map(|member| member.address.as_str()).collect();
    for (receiver, &is_listed) in std::iter::zip(&choice.receivers, &choice.selection.as_ref()?.listed) {
        // A renamed ring has the pods that served its tenants all along.
        let changes_ring = !receiver.is_member() && in_any_ring.contains(receiver.address);
        let is_found = || receiver.deadlines.found_by_queriers.is_none_or(|time| clock.has_reached(time));
        if is_listed && !changes_ring && !is_found() {
            return Some(HeldEdit::WouldHideSamples { ring: Excerpt::new(choice.input.name) });
        }
    }
    None
}

fn would_fail_writes(moves: &[(&Choice, Option<&str>)]) -> Option<HeldEdit> {
    let harmed = moves.iter().filter(|(choice, _)| fails_writes(choice));
    let &(choice, tenants) = harmed.min_by_key(|(choice, _)| choice.input.replicas() == 0)?;
    Some(HeldEdit::WouldFailWrites {
        ring: Excerpt::new(choice.input.name),
        tenants: tenants.map(Excerpt::new),
    })
}

/// A placeholder, or a new ring without quorum.
fn fails_writes(choice: &Choice) -> bool {
    let ring = choice.input;
    let is_up = match ring.snapshot.pods {
        Some(_) => choice.selection.as_ref().is_none_or(|selection| selection.has_quorum),
        None => ring.sets.iter().all(|set| set.reports_all_ready()),
    };
    choice.source == EndpointSource::Placeholder || (ring.members().is_empty() && !is_up)
}
