//! What a new leader must have scraped before it lets a pod go. Nothing stores which members are unreachable.

use super::{group::Group, routers::LOOK, traffic::TrafficCheck};
use crate::time::Time;

/// A member's pause stands out only around another member's write, and that takes this many samples of each.
const SAMPLES_TO_COMPARE: u32 = 3;

/// `since` is when this process took charge.
pub fn awaits_first_scrapes(group: &Group, check: &TrafficCheck, since: Time) -> bool {
    let (routers, clock) = (check.routers, check.clock);
    if group.is_frozen() {
        return true;
    }
    let mut is_unscraped = routers.scraped_at.is_some_and(|time| time < since);
    let mut is_in_doubt = routers.are_in_doubt_since(since);
    let mut has_traffic = routers.last_failure.is_some();
    let mut lacks_a_write = false;
    let mut lacks_samples = false;
    for member in group.members().filter(|member| member.ready_since().is_some()) {
        let Some(scrapes) = check.scrapes(member) else {
            is_unscraped |= member.pod.is_some_and(|pod| pod.ip.is_some() && pod.http_port.is_some());
            continue;
        };
        let Some(latest) = scrapes.current() else { continue };
        has_traffic |= latest.counters.has_taken_writes();
        lacks_a_write |= !check.takes_writes(member, since);
        lacks_samples |= scrapes.answers < SAMPLES_TO_COMPARE;
        is_in_doubt |= check.suspect_tenants(member).next().is_some();
    }
    if has_traffic && lacks_a_write && !group.is_sharded() {
        is_in_doubt = true;
        is_unscraped |= lacks_samples;
    }
    (is_in_doubt && !clock.has_reached(since + LOOK))
        || (is_unscraped && !clock.has_reached(since + check.policy.disruption_grace))
}
