//! An edit of the base waits while it would send tenants that are served to a ring that takes no writes.

use std::collections::BTreeSet;

use crate::{
    hashring::{Hashrings, routes},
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
}

/// `edited` and `choices` are what the edit would publish.
pub(super) fn held(
    roster: &Roster,
    edited: &Hashrings,
    choices: &[Choice],
    memory: &Memory,
) -> Option<HeldEdit> {
    let (published, unedited) = (&roster.snapshot.published.rings, &roster.unedited_rings);
    let fails: Vec<_> = choices.iter().map(fails_writes).collect();
    if !fails.contains(&true) {
        return None;
    }
    let serves: Vec<_> = unedited.iter().map(|ring| ring.is_serving()).collect();
    let routes: Vec<_> = routes(published, edited).collect();
    let harmed = routes.iter().filter_map(|route| {
        let (from, to) = (route.before?, route.after?);
        let stays = choices[to].roster.published.is_some_and(|own| std::ptr::eq(own, &published.0[from]));
        (serves[from] && fails[to] && !stays).then_some((choices[to].roster, route.tenants))
    });
    let (ring, tenants) = harmed.min_by_key(|(ring, _)| ring.replicas() == 0)?;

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
