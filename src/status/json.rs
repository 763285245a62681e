//! The released JSON of a status. It has no row for a pod, but a list of pods in each kind of report.

use std::collections::BTreeMap;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, Error},
};
use serde_json::Value;

use super::{
    disruptions::GuardReport,
    document::Status,
    load::LoadReport,
    pod_row::{DisruptionCells, MembershipCells, PodRow, PodRows, RetirementCells},
    rings::RingReport,
    scaling::ScaleReport,
};
use crate::rules::scaling::MemberLoad;

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten, serialize_with = "Status::serialize")]
    rest: &'a Status,
    rings: Vec<Listing<'a, RingReport, MembershipCells>>,
    disruptions: Vec<Listing<'a, GuardReport, DisruptionCells>>,
    scaling: Vec<Listing<'a, ScaleReport, RetirementCells>>,
    load: Vec<Listing<'a, LoadReport, MemberLoad>>,
}

#[derive(Serialize)]
struct Listing<'a, Report, Cells> {
    #[serde(flatten)]
    report: &'a Report,
    /// One list, under its key.
    #[serde(flatten)]
    pods: BTreeMap<&'static str, Vec<Named<&'a str, &'a Cells>>>,
}

#[derive(Serialize, Deserialize)]
struct Named<Name, Cells> {
    name: Name,
    #[serde(flatten)]
    cells: Cells,
}

/// Where one kind of cells stands in the JSON: the reports, the key of each one's ring, and that of its pods.
struct Place(&'static str, &'static str, &'static str);

const MEMBERSHIPS: Place = Place("rings", "name", "pods");
const DISRUPTIONS: Place = Place("disruptions", "ring", "disrupted");
const RETIREMENTS: Place = Place("scaling", "ring", "retiring");
const LOADS: Place = Place("load", "ring", "pods");

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let pods = &self.pods;
        let document = Document {
            rest: self,
            rings: self
                .rings
                .iter()
                .map(|ring| MEMBERSHIPS.list(ring, pods.memberships(&ring.name)))
                .collect(),
            disruptions: self
                .disruptions
                .iter()
                .map(|report| DISRUPTIONS.list(report, pods.disrupted(&report.ring)))
                .collect(),
            scaling: self
                .scaling
                .iter()
                .map(|report| RETIREMENTS.list(report, pods.retiring(report)))
                .collect(),
            load: self.load.iter().map(|report| LOADS.list(report, pods.loads(&report.ring))).collect(),
        };
        document.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Status {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read(&Value::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

fn read(document: &Value) -> serde_json::Result<Status> {
    let mut status = Status::deserialize(document)?;
    MEMBERSHIPS.read(document, &mut status.pods, |row| &mut row.membership)?;
    DISRUPTIONS.read(document, &mut status.pods, |row| &mut row.disruption)?;
    RETIREMENTS.read(document, &mut status.pods, |row| &mut row.retirement)?;
    LOADS.read(document, &mut status.pods, |row| &mut row.load)?;
    Ok(status)
}

impl Place {
    fn list<'a, Report, Cells>(
        &self,
        report: &'a Report,
        pods: impl Iterator<Item = (&'a str, &'a Cells)>,
    ) -> Listing<'a, Report, Cells> {
        let Self(_, _, pods_key) = *self;
        Listing {
            report,
            pods: [(pods_key, pods.map(|(name, cells)| Named { name, cells }).collect())].into(),
        }
    }

    fn read<Cells: DeserializeOwned>(
        &self,
        document: &Value,
        rows: &mut PodRows,
        cells_of: fn(&mut PodRow) -> &mut Option<Cells>,
    ) -> serde_json::Result<()> {
        let Self(reports_key, ring_key, pods_key) = *self;
        for report in document[reports_key].as_array().into_iter().flatten() {
            let ring = String::deserialize(&report[ring_key])?;
            for Named { name, cells } in Vec::<Named<String, Cells>>::deserialize(&report[pods_key])? {
                *cells_of(rows.row(&ring, &name)) = Some(cells);
            }
        }
        Ok(())
    }
}
