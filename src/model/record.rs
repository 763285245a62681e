//! What a restart must not forget, and the cluster no longer shows.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::workload::StatefulSet;
use crate::{thanos::Image, time::Time};

const VERSION: u32 = 1;
const MAX_STORED_PODS: usize = 1_000;
/// Together these keep the annotation inside the 256 KiB that an object's annotations may take.
const MAX_POD_BYTES: usize = 180 << 10;
const MAX_SET_BYTES: usize = 40 << 10;
const MAX_RING_BYTES: usize = 8 << 10;
const MAX_TENANT_BYTES: usize = 4 << 10;
const MAX_STORED_IMAGES: usize = 50;

/// By name, so that an entry outlives its object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub pods: BTreeMap<String, PodRecord>,
    pub sets: BTreeMap<String, SetRecord>,
    /// Since when routers have answered remote writes with a 5xx. It tells an old failure from a new one.
    pub server_errors_since: Option<Time>,
    /// When a pod last joined or left any ring, or changed its zone. Routers may not have loaded that file yet.
    pub members_changed: Option<Time>,
    /// By ring: when it had so few zones that a sample could get all its copies in one, as long as that matters.
    pub few_zones: BTreeMap<String, Period>,
    /// By an image's hash: the minor version that its Thanos has reported, where the tag does not say the same.
    pub minor_versions: BTreeMap<u32, u32>,
    /// By ring: the replicas that the controller has chosen from its range.
    pub chosen_replicas: BTreeMap<String, u32>,
    /// By tenant: since when routers have refused it for its series limit.
    pub refused_since: BTreeMap<String, Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodRecord {
    /// How often the pod has left for unavailability since its record was last cleared.
    pub departures: u32,
    /// While it is out, the zone whose removal limit it counts against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of: Option<String>,
    /// If it left while it was slow or otherwise sick, its `Pod::run` of that time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub too_slow: Option<String>,
    /// The ring that it has left to retire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retiring_from: Option<String>,
    /// One of its tenants whose samples may be in no bucket yet, so that a new leader misses it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unshipped_tenant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queried: Option<Queried>,
    /// A scale-up has added it, and it has never run. So it has no samples.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_never_started: bool,
    #[serde(flatten)]
    pub volume: VolumeRecord,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolumeRecord {
    /// As it was when the volume was first seen to have samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oldest_sample: Option<Time>,
    /// It has lost its samples, and until then no store gateway may serve them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_samples_until: Option<Time>,
}

/// A pod has left this ring, and until then queries may need its samples.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queried {
    pub ring: String,
    pub until: Time,
}

/// Mostly settings whose effects stay on a StatefulSet's volumes after they are changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetRecord {
    /// When its pods could compact blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compaction: Option<Period>,
    /// When they accepted out-of-order samples, as long as some may be in a head.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_order: Option<Period>,
    /// The ring that it served until that was taken out of the base.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removed_ring: Option<String>,
    /// Where 0.3.0 stored [`Record::chosen_replicas`]. The next write moves it there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chosen_replicas: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Ongoing,
    Ended(Time),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    pods: BTreeMap<String, PodRecord>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    statefulsets: BTreeMap<String, SetRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server_errors_since: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    members_changed: Option<Time>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    few_zones: BTreeMap<String, Period>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    minor_versions: BTreeMap<u32, u32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    chosen_replicas: BTreeMap<String, u32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    refused_since: BTreeMap<String, Time>,
}

impl PodRecord {
    const LONGEST_PROBATION: Duration = Duration::from_mins(10);

    /// How long the pod must stay available to clear its record. Each departure that is forgiven takes ten minutes,
    /// so that no pattern of failures changes the ring more than 12 times an hour.
    pub fn time_to_clear(&self) -> Duration {
        self.probation() + Self::LONGEST_PROBATION * self.departures.min(6)
    }

    /// It says only that the pod has samples.
    fn is_at_rest(&self) -> bool {
        let volume = VolumeRecord { lost_samples_until: None, ..self.volume };
        *self == Self { volume, ..Self::default() }
    }

    /// How long the pod must stay available to return.
    pub fn probation(&self) -> Duration {
        match self.departures {
            0 | 1 => Duration::ZERO,
            departures @ 2..=5 => Duration::from_mins(1 << (departures - 2)),
            _ => Self::LONGEST_PROBATION,
        }
    }
}

impl Record {
    /// `None` if the annotation is damaged or of a later version.
    pub fn from_annotation(annotation: &str) -> Option<Self> {
        let stored: Stored = serde_json::from_str(annotation).ok()?;
        (stored.version == VERSION).then_some(Self {
            pods: stored.pods,
            sets: stored.statefulsets,
            server_errors_since: stored.server_errors_since,
            members_changed: stored.members_changed,
            few_zones: stored.few_zones,
            minor_versions: stored.minor_versions,
            chosen_replicas: stored.chosen_replicas,
            refused_since: stored.refused_since,
        })
    }

    pub fn to_annotation(&self) -> String {
        let mut pods: Vec<_> = self.pods.iter().collect();
        pods.sort_by_key(|(_, pod)| (pod.retiring_from.is_none(), pod.out_of.is_none(), pod.is_at_rest()));
        pods.truncate(MAX_STORED_PODS);
        to_json(&Stored {
            version: VERSION,
            pods: first_that_fit(pods, MAX_POD_BYTES),
            statefulsets: first_that_fit(&self.sets, MAX_SET_BYTES),
            server_errors_since: self.server_errors_since,
            members_changed: self.members_changed,
            few_zones: first_that_fit(&self.few_zones, MAX_RING_BYTES),
            minor_versions: self.minor_versions.clone().into_iter().take(MAX_STORED_IMAGES).collect(),
            chosen_replicas: first_that_fit(&self.chosen_replicas, MAX_RING_BYTES),
            refused_since: first_that_fit(&self.refused_since, MAX_TENANT_BYTES),
        })
    }

    pub fn pod(&self, name: &str) -> &PodRecord {
        const NONE: &PodRecord = &PodRecord {
            departures: 0,
            out_of: None,
            too_slow: None,
            retiring_from: None,
            unshipped_tenant: None,
            queried: None,
            has_never_started: false,
            volume: VolumeRecord { oldest_sample: None, lost_samples_until: None },
        };
        self.pods.get(name).unwrap_or(NONE)
    }

    pub fn set_never_started(&mut self, pods: &BTreeSet<String>) {
        self.pods
            .retain(|_, pod| !std::mem::take(&mut pod.has_never_started) || *pod != PodRecord::default());
        for pod in pods {
            self.pods.entry(pod.clone()).or_default().has_never_started = true;
        }
    }

    /// For the ring of the StatefulSet that has the range.
    pub fn chosen_replicas_for(&self, set: &StatefulSet) -> Option<u32> {
        self.set(&set.name).chosen_replicas.or_else(|| self.chosen_replicas.get(set.ring.as_ref()?).copied())
    }

    /// Of the Thanos in that image.
    pub fn minor_version(&self, image: Image) -> Option<u32> {
        self.minor_versions.get(&image.hash).copied().or(image.tagged_minor_version)
    }

    pub fn set(&self, name: &str) -> &SetRecord {
        self.sets.get(name).unwrap_or(&SetRecord {
            compaction: None,
            out_of_order: None,
            removed_ring: None,
            chosen_replicas: None,
        })
    }
}

impl SetRecord {
    /// A tenant that gets writes cuts a block within two block durations, and writes such samples out with it.
    pub fn out_of_order_flushed_at(&self, set: &StatefulSet) -> Option<Time> {
        let Period::Ended(ended) = self.out_of_order? else { return None };
        Some(ended + set.storage.block_duration.saturating_mul(2))
    }
}

impl Period {
    /// `now` while it goes on.
    pub fn end(self, now: Time) -> Time {
        match self {
            Self::Ongoing => now,
            Self::Ended(time) => time,
        }
    }
}

fn first_that_fit<'a, T: Clone + Serialize + 'a>(
    entries: impl IntoIterator<Item = (&'a String, &'a T)>,
    most_bytes: usize,
) -> BTreeMap<String, T> {
    let mut kept = BTreeMap::new();
    let mut bytes = 0;
    for (name, entry) in entries {
        bytes += to_json(&(name, entry)).len();
        if bytes > most_bytes {
            break;
        }
        kept.insert(name.clone(), entry.clone());
    }
    kept
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a record holds only strings and numbers")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_one_opens_whole() {
        let stored = r#"{"version":1,"pods":{"a-1":{"departures":2,"out_of":"z"},"a-2":{"departures":1}}}"#;
        let record = Record::from_annotation(stored).unwrap();
        assert_eq!(
            *record.pod("a-1"),
            PodRecord { departures: 2, out_of: Some("z".into()), ..PodRecord::default() }
        );
        assert_eq!(*record.pod("a-2"), PodRecord { departures: 1, ..PodRecord::default() });
        assert_eq!(record.to_annotation(), stored);
    }

    #[test]
    fn the_keys_that_were_added_to_version_one_open_whole() {
        let stored = concat!(
            r#"{"version":1,"pods":{"a-1":{"departures":1,"out_of":"a","too_slow":"uid/0","oldest_sample":"2026-01-05T00:00:00.001Z","lost_samples_until":"2026-01-06T00:00:00Z"},"#,
            r#""a-2":{"departures":0,"retiring_from":"main","unshipped_tenant":"t","queried":{"ring":"main","until":"2026-01-04T00:00:00Z"},"has_never_started":true}},"#,
            r#""statefulsets":{"a":{"compaction":{"ended":"2026-01-01T00:00:00.5Z"},"out_of_order":"ongoing","removed_ring":"old","chosen_replicas":4}},"#,
            r#""server_errors_since":"2026-01-02T00:00:00Z","members_changed":"2026-01-03T00:00:00Z","few_zones":{"main":"ongoing"},"minor_versions":{"7":41},"#,
            r#""chosen_replicas":{"main":5},"refused_since":{"t":"2026-01-07T00:00:00Z"}}"#
        );
        assert_eq!(Record::from_annotation(stored).unwrap().to_annotation(), stored);
    }

    #[test]
    fn long_names_everywhere_still_fit_an_annotation() {
        let long = || Some("x".repeat(120));
        let pod = PodRecord {
            departures: 1,
            out_of: long(),
            too_slow: long(),
            retiring_from: long(),
            unshipped_tenant: long(),
            queried: long().map(|ring| Queried { ring, until: Time::EPOCH }),
            has_never_started: true,
            volume: VolumeRecord { oldest_sample: Some(Time::EPOCH), lost_samples_until: Some(Time::EPOCH) },
        };
        let set = SetRecord { removed_ring: long(), ..SetRecord::default() };
        let record = Record {
            pods: (0..2_000).map(|n| (format!("{n:063}"), pod.clone())).collect(),
            sets: (0..2_000).map(|n| (format!("{n:063}"), set.clone())).collect(),
            server_errors_since: Some(Time::EPOCH),
            members_changed: Some(Time::EPOCH),
            few_zones: (0..2_000).map(|n| (format!("{n:063}"), Period::Ongoing)).collect(),
            minor_versions: (0..2_000).map(|n| (u32::MAX - n, u32::MAX)).collect(),
            chosen_replicas: (0..2_000).map(|n| (format!("{n:063}"), n)).collect(),
            refused_since: (0..2_000).map(|n| (format!("{n:063}"), Time::EPOCH)).collect(),
        };
        assert!(record.to_annotation().len() < 242 << 10);
    }

    #[test]
    fn a_later_version_is_not_guessed_at() {
        assert_eq!(Record::from_annotation(r#"{"version":2,"pods":{}}"#), None);
    }

    #[test]
    fn a_huge_record_still_fits_an_annotation_and_keeps_who_is_out() {
        let pod = |n| {
            (
                format!("{n:063}"),
                PodRecord {
                    departures: 9,
                    out_of: (n >= 9_000).then(|| "z".repeat(63)),
                    ..PodRecord::default()
                },
            )
        };
        let record = Record { pods: (0..10_000).map(pod).collect(), ..Record::default() };
        let annotation = record.to_annotation();
        assert!(annotation.len() < 200 * 1024);
        assert_eq!(annotation.matches("out_of").count(), 1_000);
    }
}
