//! How a ring differs from the published one: who joined, who left, and why.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
};

use serde::Serialize;

use super::{Addressing, roster::Seat, snapshot::pod_name};
use crate::{
    hashring::{Endpoint, Ring},
    words::{members, some_of},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RingChange {
    pub ring: String,
    pub pods: BTreeMap<String, Cause>,
    /// The keys of the settings that differ, and of those the ones that were not set before.
    pub settings: BTreeSet<String>,
    pub new_settings: BTreeSet<String>,
    /// `None` where the ring is not in the file.
    pub members_before: Option<usize>,
    pub members_after: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Joined,
    Returned,
    ScaleDown,
    Unavailable,
    Drained,
    Orphaned,
    /// An endpoint that is not one of the ring's pods made way.
    Superseded,
    /// An endpoint kept its address, but not its zone or form.
    Rewritten,
    /// Anything but endpoints.
    Settings,
}

impl Cause {
    pub const ALL: [Self; 9] = [
        Self::Joined,
        Self::Returned,
        Self::ScaleDown,
        Self::Unavailable,
        Self::Drained,
        Self::Orphaned,
        Self::Superseded,
        Self::Rewritten,
        Self::Settings,
    ];

    /// Whether it is only as true as the view of the pods is fresh.
    pub fn rests_on_pods(self) -> bool {
        matches!(self, Self::Joined | Self::Returned | Self::Unavailable | Self::Orphaned)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Joined => "joined",
            Self::Returned => "returned",
            Self::ScaleDown => "left, scaled away",
            Self::Unavailable => "left, unavailable",
            Self::Drained => "left, drained",
            Self::Orphaned => "left, StatefulSet gone",
            Self::Superseded => "left, superseded",
            Self::Rewritten => "changed zone or form",
            Self::Settings => "settings changed",
        }
    }
}

impl RingChange {
    pub(super) fn removal(ring: &Ring) -> Self {
        Self { ring: ring.name.clone(), members_before: Some(ring.endpoints.len()), ..Self::default() }
    }

    pub(super) fn between(
        before: Option<&Ring>,
        after: &Ring,
        seats: &[Seat],
        addressing: &Addressing,
    ) -> Option<Self> {
        if before.is_some_and(|before| before.serves_as(after)) {
            return None;
        }
        let mut change = Self {
            ring: after.name.clone(),
            members_before: before.map(|ring| ring.endpoints.len()),
            members_after: Some(after.endpoints.len()),
            ..Self::default()
        };

        let seats: HashMap<_, _> = seats.iter().map(|seat| (&seat.address, seat)).collect();
        let name = |endpoint: &Endpoint| match addressing.pod_at(&endpoint.address) {
            Some((set, ordinal)) => pod_name(set, ordinal),
            None => endpoint.address.clone(),
        };
        let mut old: HashMap<_, _> =
            before.iter().flat_map(|ring| &ring.endpoints).map(|e| (&e.address, e)).collect();
        for endpoint in &after.endpoints {
            let cause = match old.remove(&endpoint.address) {
                Some(old) if old.serves_as(endpoint) => continue,
                Some(_) => Cause::Rewritten,
                None if seats.get(&endpoint.address).is_some_and(|seat| seat.is_out()) => Cause::Returned,
                None => Cause::Joined,
            };
            change.pods.insert(name(endpoint), cause);
        }
        for (address, endpoint) in old {
            // A healthy member leaves only when the whole ring gives way to the placeholder.
            let seat = seats.get(address).filter(|seat| !seat.is_staying() || seat.condition.is_down());
            change
                .pods
                .entry(name(endpoint))
                .or_insert(seat.map_or(Cause::Superseded, |seat| seat.cause_to_leave()));
        }

        // The placeholder's settings are its own, and nobody's edit.
        if let Some(before) = before.filter(|ring| ring.endpoints.is_empty() == after.endpoints.is_empty()) {
            let (old, new) = (before.settings(), after.settings());
            change.settings =
                old.keys().chain(new.keys()).filter(|&key| old.get(key) != new.get(key)).cloned().collect();
            change.new_settings = new.keys().filter(|&key| !old.contains_key(key)).cloned().collect();
        }
        Some(change)
    }

    pub fn causes(&self) -> BTreeSet<Cause> {
        let settings = (self.pods.is_empty() || !self.settings.is_empty()).then_some(Cause::Settings);
        self.pods.values().copied().chain(settings).collect()
    }

    /// The pods that moved for `cause`, by ordinal.
    pub fn pods_by(&self, cause: Cause) -> Vec<&str> {
        let mut pods: Vec<_> =
            self.pods.iter().filter(|(_, c)| **c == cause).map(|(pod, _)| pod.as_str()).collect();
        pods.sort_by_key(|pod| (pod.trim_end_matches(|c: char| c.is_ascii_digit()), pod.len()));
        pods
    }
}

impl fmt::Display for RingChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ring {:?} ", self.ring)?;
        match (self.members_before, self.members_after) {
            (_, None) => write!(f, "is no longer in the base")?,
            (_, Some(0)) => write!(f, "is a placeholder without members")?,
            (None, Some(after)) => write!(f, "starts with {}", members(after))?,
            (Some(before), Some(after)) if before == after => write!(f, "stays at {}", members(after))?,
            (Some(before), Some(after)) => write!(f, "goes from {before} to {}", members(after))?,
        }
        for cause in Cause::ALL {
            let names = match cause {
                Cause::Settings => self.settings.iter().map(String::as_str).collect(),
                _ => self.pods_by(cause),
            };
            if !names.is_empty() {
                write!(f, "; {}: {}", cause.in_words(), some_of(names))?;
            }
        }
        Ok(())
    }
}
