//! What a restart must not forget: who is out for unavailability, and who keeps leaving.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// Keeps the annotation well inside the 256 KiB that an object's annotations may take.
const MAX_STORED_PODS: usize = 1_000;

/// Marks by pod name, so that they outlive the pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record(BTreeMap<String, Mark>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Mark {
    /// How often the pod has left for unavailability since its record was last cleared.
    pub departures: u32,
    /// While it is out, the zone whose budget it uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    pods: BTreeMap<String, Mark>,
}

impl Mark {
    /// This long available without a break clears a pod's record.
    pub const CLEARED_AFTER: Duration = Duration::from_mins(10);

    /// How long the pod must stay available to return.
    pub fn probation(&self) -> Duration {
        match self.departures {
            0 | 1 => Duration::ZERO,
            departures @ 2..=5 => Duration::from_mins(1 << (departures - 2)),
            _ => Self::CLEARED_AFTER,
        }
    }
}

impl Record {
    /// `None` if the annotation is damaged or of a later version.
    pub fn from_annotation(annotation: &str) -> Option<Self> {
        let stored: Stored = serde_json::from_str(annotation).ok()?;
        (stored.version == VERSION).then_some(Self(stored.pods))
    }

    pub fn to_annotation(&self) -> String {
        let mut marks: Vec<_> = self.0.clone().into_iter().collect();
        marks.sort_by_key(|(_, mark)| mark.out_of.is_none());
        let stored = Stored { version: VERSION, pods: marks.into_iter().take(MAX_STORED_PODS).collect() };
        serde_json::to_string(&stored).expect("a record holds only strings and numbers")
    }

    pub(super) fn mark(&self, pod: &str) -> Mark {
        self.0.get(pod).cloned().unwrap_or_default()
    }

    pub(super) fn set(&mut self, pod: &str, mark: Mark) {
        if mark != Mark::default() {
            self.0.insert(pod.into(), mark);
        }
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The marks of the pods of one StatefulSet.
    pub(super) fn of_set(&self, set: &str) -> Self {
        let of_set =
            self.0.iter().filter(|(pod, _)| pod.rsplit_once('-').is_some_and(|(name, _)| name == set));
        Self(of_set.map(|(pod, mark)| (pod.clone(), mark.clone())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_one_opens_whole() {
        let stored = r#"{"version":1,"pods":{"a-1":{"departures":2,"out_of":"z"},"a-2":{"departures":1}}}"#;
        let record = Record::from_annotation(stored).unwrap();
        assert_eq!(record.mark("a-1"), Mark { departures: 2, out_of: Some("z".into()) });
        assert_eq!(record.mark("a-2"), Mark { departures: 1, out_of: None });
        assert_eq!(record.to_annotation(), stored);
    }

    #[test]
    fn a_later_version_is_not_guessed_at() {
        assert_eq!(Record::from_annotation(r#"{"version":2,"pods":{}}"#), None);
    }

    #[test]
    fn a_huge_record_still_fits_an_annotation_and_keeps_who_is_out() {
        let mut record = Record::default();
        for n in 0..10_000 {
            let out_of = (n >= 9_000).then(|| "z".repeat(63));
            record.set(&format!("{n:063}"), Mark { departures: 9, out_of });
        }
        let annotation = record.to_annotation();
        assert!(annotation.len() < 200 * 1024);
        assert_eq!(annotation.matches("out_of").count(), 1_000);
    }
}
