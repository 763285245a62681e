//! Puts the rings together: the file, how it differs from the published one, and the record that is stored beside it.

mod change;
mod edit;
mod record;

use std::cmp::Reverse;

pub use change::{RingChange, changes};
pub use edit::HeldEdit;
pub use record::record;

use super::{
    memory::MembershipContext,
    ring::{self, Choice, Obstacle},
};
use crate::{
    model::{ClusterInput, RingInput},
    thanos::{Hashrings, Ring},
};

/// How the file came to be what it is.
pub struct Choices<'a> {
    /// One for each of its rings.
    pub rings: Vec<Choice<'a>>,
    pub held_edit: Option<HeldEdit>,
    /// The new rings of that edit.
    pub waiting: Vec<Choice<'a>>,
}

impl<'a> Choices<'a> {
    pub fn all(&self) -> impl Iterator<Item = &Choice<'a>> {
        self.rings.iter().chain(&self.waiting)
    }
}

pub fn choose<'a>(input: &'a ClusterInput, context: MembershipContext) -> (Hashrings, Choices<'a>) {
    let room = input.snapshot.room;
    let (edited, mut choices, size) = choose_rings(&input.rings, context, room);
    let held_edit = match input.unedited_rings.as_slice() {
        [] => None,
        _ if size > room => Some(HeldEdit::TooLarge),
        _ => edit::held(input, &edited, &choices, context),
    };
    if held_edit.is_none() {
        return (edited, Choices { rings: choices, held_edit, waiting: Vec::new() });
    }
    choices.retain(|choice| choice.input.published.is_none());
    let (unedited, rings, _) = choose_rings(&input.unedited_rings, context, room);
    (unedited, Choices { rings, held_edit, waiting: choices })
}

/// Also returns the size of the file.
fn choose_rings<'a>(
    inputs: &'a [RingInput],
    context: MembershipContext,
    room: usize,
) -> (Hashrings, Vec<Choice<'a>>, usize) {
    let (mut rings, mut choices): (Vec<_>, Vec<_>) =
        inputs.iter().map(|ring| ring::choose(ring, context)).unzip();

    // Refuse the rings that grew most until the file fits, so that one slip stops no other ring.
    let sizes: Vec<_> = rings.iter().map(Ring::json_len).collect();
    let brackets_and_commas = sizes.len() + 1;
    let mut total = sizes.iter().sum::<usize>() + brackets_and_commas;
    if total > room {
        let growth =
            |index: usize| sizes[index].saturating_sub(inputs[index].published.map_or(0, Ring::json_len));
        let mut grown: Vec<_> = (0..sizes.len()).filter(|&index| growth(index) > 0).collect();
        grown.sort_by_cached_key(|&index| Reverse(growth(index)));
        for index in grown {
            (rings[index], choices[index]) = ring::refuse(&inputs[index], context, Obstacle::FileTooLarge);
            total = total - sizes[index] + rings[index].json_len();
            if total <= room {
                break;
            }
        }
    }
    (Hashrings(rings.into()), choices, total)
}
