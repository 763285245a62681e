//! All that is known of the routers, in one table.

use std::collections::BTreeMap;

use super::load::percent;
use crate::{
    cli::commands::terminal::table_without_empty_columns,
    status::{LoadedFile, Status},
};

#[derive(Default)]
struct Row {
    ready: Option<String>,
    flags: Option<String>,
    file: Option<String>,
    failed_forwards: Option<f64>,
    failed_writes: Option<f64>,
}

/// A row for each pod. Where the pods were not asked, a row for each workload gives the flags.
pub fn router_table(status: &Status) -> anyhow::Result<String> {
    let mut rows = Vec::new();
    let has_unready_pods = status.routers.iter().any(|group| group.ready < group.pods);
    if status.router_pods.is_empty() || has_unready_pods {
        for group in &status.routers {
            let ready = Some(format!("{}/{}", group.ready, group.pods));
            rows.push((
                &group.workload,
                Row { ready, flags: Some(group.flags.to_string()), ..Row::default() },
            ));
        }
    }
    let mut pods = BTreeMap::<_, Row>::new();
    for router in &status.router_pods {
        let row = pods.entry(&router.pod).or_default();
        row.flags = Some(router.flags.to_string());
        row.file = Some(match &router.loaded {
            LoadedFile::Published => "published".into(),
            LoadedFile::Other => "NOT the published one".into(),
            LoadedFile::Unknown(why) => format!("unknown: {why}"),
        });
    }
    for router in &status.forwarding.failures.routers {
        if router.failed_forwards.or(router.failed_writes).is_some() {
            let row = pods.entry(&router.pod).or_default();
            (row.failed_forwards, row.failed_writes) = (router.failed_forwards, router.failed_writes);
        }
    }
    let share = |share: Option<f64>| share.is_some().then(|| percent(share));
    let cells = |(name, row): (&String, Row)| {
        [
            Some(name.clone()),
            row.ready,
            row.flags,
            row.file,
            share(row.failed_forwards),
            share(row.failed_writes),
        ]
    };
    table_without_empty_columns(
        ["ROUTER", "READY", "FLAGS", "FILE", "FAILED FORWARDS", "FAILED WRITES"],
        rows.into_iter().chain(pods).map(cells).collect(),
    )
}
