//! Pods as small numbers, and sets of them as bits, so that a simulated second costs little.

use std::fmt;

use crate::words::some_of;

pub const SET_NAMES: [&str; 4] = ["a", "b", "c", "x"];
/// The StatefulSet of the ring "own", which a tenant can be given.
pub const OWN_SET: usize = 3;
pub const MOST_ORDINALS: u32 = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodKey {
    pub set: usize,
    pub ordinal: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodSet(u128);

impl PodKey {
    /// From a pod's name, or its address.
    pub fn parse(name: &str) -> Self {
        let (set, ordinal) = name.split('.').next().unwrap().split_once('-').unwrap();
        Self {
            set: SET_NAMES.iter().position(|name| *name == set).unwrap(),
            ordinal: ordinal.parse().unwrap(),
        }
    }

    /// The name of its StatefulSet.
    pub fn zone(self) -> &'static str {
        SET_NAMES[self.set]
    }

    /// The one that it is meant to be in.
    pub fn ring(self) -> &'static str {
        if self.set == OWN_SET { "own" } else { "main" }
    }

    fn bit(self) -> u128 {
        1 << (self.set as u32 * MOST_ORDINALS + self.ordinal)
    }
}

impl PodSet {
    pub fn contains(self, pod: PodKey) -> bool {
        self.0 & pod.bit() != 0
    }

    pub fn insert(&mut self, pod: PodKey) {
        self.0 |= pod.bit();
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(mut self) -> impl Iterator<Item = PodKey> {
        std::iter::from_fn(move || {
            let index = (!self.is_empty()).then(|| self.0.trailing_zeros())?;
            self.0 &= self.0 - 1;
            Some(PodKey { set: (index / MOST_ORDINALS) as usize, ordinal: index % MOST_ORDINALS })
        })
    }
}

impl FromIterator<PodKey> for PodSet {
    fn from_iter<I: IntoIterator<Item = PodKey>>(pods: I) -> Self {
        Self(pods.into_iter().fold(0, |bits, pod| bits | pod.bit()))
    }
}

impl fmt::Display for PodKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", SET_NAMES[self.set], self.ordinal)
    }
}

impl fmt::Debug for PodKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for PodSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&some_of(self.iter()))
    }
}
