//! How a ring's endpoints spread over zones.

use std::{cmp::Reverse, collections::BTreeMap};

/// How many endpoints each zone has. A ring without zones is one zone with an empty name.
#[derive(Clone, Debug, Default)]
pub struct ZoneSizes<'a>(BTreeMap<&'a str, usize>);

impl<'a> ZoneSizes<'a> {
    pub fn add(&mut self, zone: &'a str) {
        *self.0.entry(zone).or_default() += 1;
    }

    pub fn remove(&mut self, zone: &str) {
        match self.0.get_mut(zone) {
            Some(size @ 2..) => *size -= 1,
            _ => drop(self.0.remove(zone)),
        }
    }

    pub fn of(&self, zone: &str) -> usize {
        self.0.get(zone).copied().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, usize)> {
        self.0.iter().map(|(zone, size)| (*zone, *size))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn total(&self) -> usize {
        self.0.values().sum()
    }

    pub fn are_equal(&self) -> bool {
        self.smallest() * self.count() == self.total()
    }

    /// About what share of a ketama ring's series each endpoint of `zone` gets. Every zone gets the same number of
    /// copies, and the rest are spread over all endpoints.
    pub fn usual_share(&self, zone: &str, copies: usize) -> f64 {
        let zones = self.count().max(1);
        let of_zone = (copies / zones) as f64 / self.of(zone) as f64;
        let of_rest = (copies % zones) as f64 / self.total() as f64;
        (of_zone + of_rest).min(1.0)
    }

    pub(super) fn smallest(&self) -> usize {
        self.0.values().copied().min().unwrap_or(0)
    }

    /// `size` of these endpoints: the largest zones whole, and as few as can be of one more.
    pub(super) fn most_uneven_part(&self, size: usize) -> Self {
        let mut zones: Vec<_> = self.iter().collect();
        zones.sort_by_key(|&(_, size)| Reverse(size));
        let mut endpoints = zones.into_iter().flat_map(|(zone, size)| std::iter::repeat_n(zone, size));
        let last = endpoints.next_back();
        endpoints.take(size.saturating_sub(1)).chain(last).collect()
    }

    /// Ketama never lets a zone get two copies ahead of another, and searches for ever if it must.
    pub(super) fn placeable_copies(&self) -> usize {
        let most_per_zone = self.smallest() + 1;
        self.0.values().map(|size| most_per_zone.min(*size)).sum()
    }
}

impl<'a> FromIterator<&'a str> for ZoneSizes<'a> {
    fn from_iter<I: IntoIterator<Item = &'a str>>(zones: I) -> Self {
        let mut sizes = Self::default();
        zones.into_iter().for_each(|zone| sizes.add(zone));
        sizes
    }
}
