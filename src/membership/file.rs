//! Puts the rings together: the file, the record that is stored beside it, and the next wake-up.

use std::cmp::Reverse;

use super::{
    input::{Input, PodId, PodRecord, Record},
    memory::Memory,
    ring::{self, ChangeReason, Choice, Obstacle, Receiver, Selection},
};
use crate::{
    hashring::{Hashrings, Ring},
    time::Time,
};

pub fn choose<'a>(input: &'a Input, memory: &Memory) -> (Hashrings, Vec<Choice<'a>>) {
    let (mut rings, mut choices): (Vec<_>, Vec<_>) =
        input.rings.iter().map(|ring| ring::choose(ring, memory)).unzip();

    // Refuse the rings that grew most until the file fits, so that one slip stops no other ring.
    let sizes: Vec<_> = rings.iter().map(Ring::json_len).collect();
    let brackets_and_commas = sizes.len() + 1;
    let mut total = sizes.iter().sum::<usize>() + brackets_and_commas;
    if total > input.snapshot.room {
        let growth = |index: usize| {
            sizes[index].saturating_sub(input.rings[index].published.map_or(0, Ring::json_len))
        };
        let mut grown: Vec<_> = (0..sizes.len()).filter(|&index| growth(index) > 0).collect();
        grown.sort_by_cached_key(|&index| Reverse(growth(index)));
        for index in grown {
            (rings[index], choices[index]) =
                ring::refuse(&input.rings[index], memory, Obstacle::FileTooLarge);
            total = total - sizes[index] + rings[index].json_len();
            if total <= input.snapshot.room {
                break;
            }
        }
    }
    (Hashrings(rings.into()), choices)
}

/// The record as it stands once the choices are published.
pub fn record(choices: &[Choice], memory: &Memory) -> Record {
    let mut pods = Vec::new();
    for choice in choices {
        let Some(selection) = &choice.selection else {
            let is_own = |pod| PodId::named(pod).is_some_and(|pod| choice.input.own_set(pod.set).is_some());
            let stored = choice.input.snapshot.published.record.iter().filter(|_| choice.obstacle.is_some());
            pods.extend(stored.filter(|&(pod, _)| is_own(pod)).map(|(pod, record)| (pod, record.clone())));
            continue;
        };
        for (index, receiver) in
            choice.receivers.iter().enumerate().filter(|(_, receiver)| receiver.is_meant())
        {
            let is_cleared = receiver.deadlines.cleared.is_some_and(|at| at <= memory.clock().now());
            let departures = if is_cleared { 0 } else { receiver.record.departures };
            let record = match selection.left_zones.get(&index) {
                Some(zone) if receiver.reason_to_leave() == ChangeReason::Unavailable => {
                    PodRecord { departures: departures.saturating_add(1), out_of: Some(zone.clone()) }
                }
                _ if receiver.is_pending() && !(choice.is_as_selected() && selection.listed[index]) => {
                    PodRecord { departures, out_of: receiver.record.out_of.clone() }
                }
                _ => PodRecord { departures, out_of: None },
            };
            pods.push((&receiver.name, record));
        }
    }
    pods.into_iter().collect()
}

pub fn wake(choices: &[Choice], memory: &Memory) -> Option<Time> {
    let of_ring = |selection: &Selection| [selection.wait.map(|(_, until)| until), selection.limit_gives_way];
    let of_rings = choices.iter().flat_map(|choice| &choice.selection).flat_map(of_ring).flatten();
    let of_pods = choices.iter().flat_map(|choice| &choice.receivers).flat_map(Receiver::wake_ups);
    of_rings.chain(of_pods).filter_map(|tick| memory.clock().when(tick)).min()
}
