//! Which zone a pod is listed in. A zone of one pod gets a copy of every series, so the members of a
//! StatefulSet move from its name to their own zones together, and never back.

use super::{candidate::Candidate, policy::Zones, record::Record, workload::Condition};

/// What the pods of one StatefulSet say of their zones, and how its members are listed.
pub(super) struct SetZones {
    all_name_one: bool,
    has_members_by_name: bool,
    has_members_by_pod: bool,
}

impl SetZones {
    pub fn assign<'a>(candidates: &mut [Candidate<'a>], zones: Zones, record: &'a Record) {
        let available = candidates.iter().filter(|candidate| candidate.condition == Condition::Available);
        let has_pods = |is_named| available.clone().any(|candidate| candidate.own_zone.is_some() == is_named);
        let members = candidates.iter().filter(|candidate| candidate.published.is_some());
        let has_members = |by_pod| members.clone().any(|member| listed_zone(member).is_some() == by_pod);
        let of_set = Self {
            all_name_one: has_pods(true) && !has_pods(false),
            has_members_by_name: has_members(false),
            has_members_by_pod: has_members(true),
        };
        for candidate in candidates {
            candidate.zone = match zones {
                Zones::Off => Some(""),
                Zones::BySet => Some(&candidate.set.name),
                Zones::ByPod | Zones::ByNode => of_set.by_pod(candidate, record),
            };
        }
    }

    fn by_pod<'a>(&self, candidate: &Candidate<'a>, record: &'a Record) -> Option<&'a str> {
        let (name, listed) = (candidate.set.name.as_str(), listed_zone(candidate));
        if listed.is_none() && self.has_members_by_name && !self.all_name_one {
            return Some(name);
        }
        // A new pod may be told its zone some time after it is created, but before it is Ready.
        if candidate.condition == Condition::Available {
            return candidate.own_zone.or(listed).or((!self.has_members_by_pod).then_some(name));
        }
        let left = record.pod(&candidate.name).out_of.as_deref().filter(|zone| !zone.is_empty());
        candidate.own_zone.or(listed).or(left).or(candidate.set.template_zone.as_deref())
    }
}

/// The published zone, if it came from the pod.
fn listed_zone<'a>(candidate: &Candidate<'a>) -> Option<&'a str> {
    Some(candidate.published?.az.as_str()).filter(|&zone| !zone.is_empty() && zone != candidate.set.name)
}
