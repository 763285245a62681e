//! What the members of one group show together. A member that takes no writes stands out only against that.

use std::{collections::BTreeMap, ops::Range};

use super::{group::Group, scrapes::Scrapes};
use crate::time::Time;

/// With this many series on the average member, ketama leaves fewer than one member in a hundred without any.
const ENOUGH_SERIES: u64 = 5;

#[derive(Default)]
pub struct Peers<'a> {
    /// The spans within which some member took a write, sorted by their start.
    writes: Vec<Range<Time>>,
    /// For each watched tenant, a time after which some member appended a sample.
    appended_after: BTreeMap<&'a str, Time>,
    /// Every member must own some of the series.
    pub have_many_series: bool,
}

impl<'a> Peers<'a> {
    pub fn from_scrapes(group: &Group, scrapes: Option<&'a Scrapes>) -> Self {
        let mut peers = Self::default();
        // A member of such a ring may rightly get no writes.
        let Some(scrapes) = scrapes.filter(|_| !group.is_sharded()) else { return peers };
        let (mut answers, mut series) = (0, 0_u64);
        for member in group.members().filter_map(|member| scrapes.for_receiver(member.pod?)) {
            peers.writes.extend(member.writes());
            if let Some(sample) = member.latest() {
                answers += 1;
                series = series.saturating_add(sample.counters.head_series);
            }
            for (tenant, &after) in &member.appended_after {
                let latest = peers.appended_after.entry(tenant).or_default();
                *latest = after.max(*latest);
            }
        }
        peers.have_many_series = series.checked_div(answers) >= Some(ENOUGH_SERIES);
        peers.writes.sort_unstable_by_key(|span| span.start);
        peers
    }

    /// Only a write that surely fell within `span` counts, or a rare one would be seen on one pod before another.
    pub fn took_a_write_within(&self, span: &Range<Time>) -> bool {
        let first = self.writes.partition_point(|write| write.start < span.start);
        self.writes[first..].iter().any(|write| write.end <= span.end)
    }

    pub fn appended_since(&self, tenant: &str, time: Time) -> bool {
        self.appended_after.get(tenant).is_some_and(|&after| after >= time)
    }
}
