//! A ring's load and size in words.

use std::cmp::Reverse;

use crate::{
    cli::commands::terminal::ring_name,
    status::{LoadReport, PodRows, Role},
    words::{quantity, some_of},
};

/// Of each ring. The JSON has them all.
const PODS_SHOWN: usize = 24;
const TENANTS_SHOWN: usize = 5;

pub fn load_lines(report: &LoadReport, role: Role) -> Vec<String> {
    let mut lines = vec![match (report.series, &report.note) {
        (Some(series), None) => format!("about {} series", quantity(series)),
        (Some(series), Some(note)) => format!("about {} series when last known; {note}", quantity(series)),
        (None, note) => format!("no estimate of its series: {}", note.as_deref().unwrap_or_default()),
    }];
    if !report.largest_tenants.is_empty() {
        let tenants = report.largest_tenants.iter().take(TENANTS_SHOWN).map(|tenant| {
            let change = match tenant.earlier_series {
                Some(earlier) if earlier.abs_diff(tenant.series) <= earlier / 10 => String::new(),
                Some(earlier) => format!(" (was {} within the last hour)", quantity(earlier)),
                None => " (new among the largest)".into(),
            };
            let used = tenant.limit.map(|limit| limit.counted.saturating_mul(100) / limit.limit.max(1));
            let limit = used.map(|percent| format!(" ({percent}% of its limit)")).unwrap_or_default();
            format!("{:?} {}{change}{limit}", tenant.name, quantity(tenant.series))
        });
        lines.push(format!("largest tenants: {}", some_of(tenants)));
    }
    if let Some(size) = &report.size {
        let target = quantity(size.series_per_pod);
        lines.extend(size.recommended.map(|replicas| {
            format!("{target} series per pod needs {replicas} replicas in each StatefulSet")
        }));
        if let Some(chosen) = size.chosen {
            let outlook = size.outlook.as_ref().map(|outlook| format!("; it {outlook}")).unwrap_or_default();
            let dry_run = if role == Role::DryRun { "; --dry-run scales nothing" } else { "" };
            lines.push(format!("the chosen size is {chosen}{outlook}{dry_run}"));
        }
    }
    lines.into_iter().map(|line| format!("ring {}: {line}", ring_name(&report.ring))).collect()
}

pub fn fullest_pods(report: &LoadReport, rows: &PodRows) -> impl Iterator<Item = [String; 3]> {
    let mut pods: Vec<_> = rows.loads(&report.ring).collect();
    pods.sort_by_key(|(_, pod)| Reverse(pod.head_series));
    pods.truncate(PODS_SHOWN);
    pods.into_iter().map(|(name, pod)| [name.into(), quantity(pod.head_series), percent(pod.share)])
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.1}%", 100.0 * share))
}
