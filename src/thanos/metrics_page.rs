//! Picks Thanos's counters out of a page of metrics, which can be tens of megabytes, piece by piece.

use std::io::BufRead;

use super::{
    counters::{Counters, Detail, Metrics, NoAnswer, NotableTenants},
    series_limits::SeriesLimits,
    storage_metrics::{Storage, Tenant},
    tenant::short_name,
    version::minor_version,
};
use crate::time::Time;

/// No line that matters is this long.
const LONGEST_LINE: usize = 4_096;
/// A real page of the largest size has a tenth of that.
const MOST_TENANTS: usize = 50_000;
/// Of each kind.
const NOTABLE_TENANTS: usize = 8;
/// An empty head shows 2^63 as its time.
const NO_TIME: u64 = 1 << 62;

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
enum Family {
    #[strum(serialize = "grpc_server_handled_total")]
    Served,
    #[strum(serialize = "grpc_server_started_total")]
    Started,
    #[strum(serialize = "grpc_server_handling_seconds_sum")]
    HandlingTime,
    #[strum(serialize = "grpc_client_handled_total")]
    Called,
    #[strum(serialize = "http_requests_total")]
    Requests,
    #[strum(serialize = "thanos_receive_config_hash")]
    ConfigHash,
    #[strum(serialize = "thanos_build_info")]
    BuildInfo,
    #[strum(serialize = "thanos_receive_multi_db_updates_completed_total")]
    StorageOpened,
    #[strum(
        serialize = "prometheus_tsdb_head_samples_appended_total",
        serialize = "prometheus_tsdb_head_out_of_order_samples_appended_total"
    )]
    Appended,
    #[strum(serialize = "prometheus_tsdb_head_series")]
    HeadSeries,
    #[strum(serialize = "prometheus_tsdb_head_min_time")]
    HeadMinTime,
    #[strum(serialize = "prometheus_tsdb_blocks_loaded")]
    Blocks,
    #[strum(serialize = "prometheus_tsdb_lowest_timestamp")]
    OldestSample,
    #[strum(serialize = "thanos_shipper_dir_syncs_total")]
    Syncs,
    #[strum(
        serialize = "thanos_shipper_dir_sync_failures_total",
        serialize = "thanos_shipper_upload_failures_total",
        serialize = "thanos_shipper_corrupted_blocks_total"
    )]
    UploadFailures,
    #[strum(serialize = "thanos_receive_head_series_limit")]
    SeriesLimit,
    #[strum(serialize = "thanos_receive_head_series_limited_requests_total")]
    LimitedRequests,
}

pub struct CounterReader {
    line: Vec<u8>,
    metrics: Metrics,
    is_from_thanos: bool,
    has_unreadable_head: bool,
}

impl CounterReader {
    /// It counts the appended samples of each of the `watched` tenants.
    pub fn new(detail: Detail, watched: &[String]) -> Self {
        let storage = (detail == Detail::Tenants).then(Storage::default);
        let mut metrics = Metrics { storage, ..Metrics::default() };
        metrics.tenants.appended = watched.iter().map(|tenant| (tenant.clone(), 0)).collect();
        Self { line: Vec::new(), metrics, is_from_thanos: false, has_unreadable_head: false }
    }

    pub fn feed(&mut self, mut bytes: &[u8]) {
        while bytes.read_until(b'\n', &mut self.line).is_ok_and(|length| length > 0) {
            if self.line.ends_with(b"\n") {
                self.take_line();
                self.line.clear();
            }
            self.line.truncate(LONGEST_LINE);
        }
    }

    pub fn finish(mut self) -> Result<Metrics, NoAnswer> {
        self.take_line();
        if !self.is_from_thanos {
            return Err(NoAnswer::Unreadable("it has none of Thanos's counters".into()));
        }
        if self.metrics.storage.as_ref().is_some_and(|storage| storage.tenants().len() > MOST_TENANTS) {
            return Err(NoAnswer::TooLarge);
        }
        if self.has_unreadable_head {
            self.metrics.counters.head_series = None;
        }
        Ok(self.metrics)
    }

    fn take_line(&mut self) -> Option<()> {
        let line = str::from_utf8(&self.line).ok()?;
        let (name, rest) = line.split_at(line.find(['{', ' '])?);
        let family: Family = name.parse().ok()?;
        let (labels, rest) = rest.strip_prefix('{').map_or(Some(("", rest)), |rest| rest.rsplit_once('}'))?;
        let value = rest.split_whitespace().next()?.parse::<f64>().ok();
        let value = value.filter(|value| value.is_finite() && *value >= 0.0);
        self.has_unreadable_head |= family == Family::HeadSeries && value.is_none();
        let value = if family == Family::HandlingTime { value? * 1_000.0 } else { value? } as u64;
        self.is_from_thanos |= family != Family::Requests;
        add_to_notable_tenants(&mut self.metrics.tenants, family, labels, value);
        add_to_counters(&mut self.metrics.counters, family, labels, value);
        add_to_limits(&mut self.metrics.limits, family, labels, value);
        add_to_storage(self.metrics.storage.as_mut()?, family, labels, value)
    }
}

fn add_to_counters(counters: &mut Counters, family: Family, labels: &str, value: u64) {
    let add = |counter: &mut u64| *counter = counter.saturating_add(value);
    let is_write = || label(labels, "grpc_method") == Some("RemoteWrite");
    match family {
        Family::Started if is_write() => add(&mut counters.started),
        Family::HandlingTime if is_write() => add(&mut counters.handling_millis),
        Family::Served if is_write() => {
            add(&mut counters.handled);
            match label(labels, "grpc_code") {
                Some("OK") => add(&mut counters.accepted),
                Some("AlreadyExists") => add(&mut counters.conflicts),
                _ => {}
            }
        }
        Family::Called if is_write() => match label(labels, "grpc_code") {
            Some("OK" | "AlreadyExists") => add(&mut counters.forwarded),
            // The sender hung up, or the peer left the ring.
            Some("Canceled") | None => {}
            Some("DeadlineExceeded") => {
                add(&mut counters.failed);
                add(&mut counters.timed_out);
            }
            Some(_) => add(&mut counters.failed),
        },
        Family::Requests if matches!(label(labels, "handler"), Some("receive" | "otlp")) => {
            add(&mut counters.requests);
            if label(labels, "code").is_some_and(|code| code.starts_with('5')) {
                add(&mut counters.server_errors);
            }
        }
        Family::Appended => add(&mut counters.appended),
        Family::HeadSeries => add(counters.head_series.get_or_insert(0)),
        Family::ConfigHash => counters.config_hash = Some(value),
        Family::BuildInfo => counters.minor_version = label(labels, "version").and_then(minor_version),
        Family::StorageOpened => counters.is_storage_open = value > 0,
        Family::OldestSample if value < NO_TIME => {
            let time = Time::from_unix_millis(value);
            counters.oldest_sample = Some(counters.oldest_sample.map_or(time, |oldest| oldest.min(time)));
        }
        _ => {}
    }
}

fn add_to_notable_tenants(tenants: &mut NotableTenants, family: Family, labels: &str, value: u64) {
    match family {
        Family::HeadSeries if value > 0 => keep_if_among_highest(&mut tenants.largest, labels, value),
        Family::HeadMinTime if value < NO_TIME => {
            keep_if_among_highest(&mut tenants.latest_heads, labels, Time::from_unix_millis(value));
        }
        Family::Appended if !tenants.appended.is_empty() => {
            let name = label(labels, "tenant").map(short_name);
            if let Some((_, sum)) =
                tenants.appended.iter_mut().find(|(watched, _)| Some(watched) == name.as_ref())
            {
                *sum = sum.saturating_add(value);
            }
        }
        _ => {}
    }
}

fn keep_if_among_highest<T: Ord>(highest: &mut Vec<(String, T)>, labels: &str, value: T) {
    let place = highest.partition_point(|(_, higher)| *higher >= value);
    if place < NOTABLE_TENANTS
        && let Some(name) = label(labels, "tenant")
    {
        highest.truncate(NOTABLE_TENANTS - 1);
        highest.insert(place, (short_name(name), value));
    }
}

fn add_to_storage(storage: &mut Storage, family: Family, labels: &str, value: u64) -> Option<()> {
    if matches!(
        family,
        Family::Requests | Family::HeadMinTime | Family::SeriesLimit | Family::LimitedRequests
    ) {
        return None;
    }
    let has_room = storage.tenants().len() <= MOST_TENANTS;
    let tenant: Option<&mut Tenant> = match label(labels, "tenant") {
        Some(name) if has_room => Some(storage.tenant_mut(&short_name(name))),
        _ => None,
    };
    match family {
        Family::StorageOpened => storage.is_open = value > 0,
        Family::UploadFailures => storage.upload_failures = storage.upload_failures.saturating_add(value),
        Family::HeadSeries => tenant?.has_head = Some(value > 0),
        Family::Blocks => tenant?.has_blocks = Some(value > 0),
        Family::OldestSample => tenant?.oldest_sample = Time::from_unix_millis(value),
        Family::Syncs => tenant?.syncs = value.try_into().ok(),
        _ => {}
    }
    Some(())
}

fn add_to_limits(limits: &mut SeriesLimits, family: Family, labels: &str, value: u64) {
    let tenant = || label(labels, "tenant").unwrap_or_default();
    match family {
        Family::SeriesLimit => limits.add_limit(tenant(), value),
        Family::LimitedRequests => limits.add_refusals(tenant(), value),
        _ => {}
    }
}

/// Its value, still escaped. A tenant's name can hold commas and quotes.
fn label<'a>(mut labels: &'a str, name: &str) -> Option<&'a str> {
    loop {
        let (key, rest) = labels.split_once("=\"")?;
        let mut is_escaped = false;
        let end = rest.find(|c| {
            let is_end = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            is_end
        })?;
        if key.trim_start_matches([',', ' ']) == name {
            return Some(&rest[..end]);
        }
        labels = &rest[end + 1..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = r#"# HELP grpc_client_handled_total Total number of RPCs completed by the client.
grpc_client_handled_total{grpc_code="AlreadyExists",grpc_method="RemoteWrite",grpc_type="unary"} 2
grpc_client_handled_total{grpc_code="Canceled",grpc_method="RemoteWrite",grpc_type="unary"} 100
grpc_client_handled_total{grpc_code="DeadlineExceeded",grpc_method="RemoteWrite",grpc_type="unary"} 3
grpc_client_handled_total{grpc_code="OK",grpc_method="RemoteWrite",grpc_type="unary"} 1.5e+06
grpc_client_handled_total{grpc_code="Unavailable",grpc_method="RemoteWrite",grpc_type="unary"} 4 1700000000
grpc_client_handled_total{grpc_code="Unavailable",grpc_method="Series",grpc_type="server_stream"} 100
http_requests_total{code="200",handler="receive",method="post",tenant="a"} 10
http_requests_total{code="409",handler="receive",method="post",tenant="a"} 20
http_requests_total{code="503",handler="receive",method="post",tenant="b"} 3
http_requests_total{code="500",handler="otlp",method="post",tenant="b"} 4
http_requests_total{code="500",handler="flags",method="get"} 100
grpc_server_handled_total{grpc_code="AlreadyExists",grpc_method="RemoteWrite",grpc_type="unary"} 5
grpc_server_handled_total{grpc_code="Internal",grpc_method="RemoteWrite",grpc_type="unary"} 100
grpc_server_handled_total{grpc_code="OK",grpc_method="Info",grpc_type="unary"} 100
grpc_server_handled_total{grpc_code="OK",grpc_method="RemoteWrite",grpc_type="unary"} 9
grpc_server_handled_total_other{grpc_code="OK",grpc_method="RemoteWrite"} 100
grpc_server_handling_seconds_sum{grpc_method="RemoteWrite",grpc_type="unary"} 1.25
grpc_server_handling_seconds_sum{grpc_method="Series",grpc_type="server_stream"} 100
grpc_server_started_total{grpc_method="RemoteWrite",grpc_type="unary"} 115
grpc_server_started_total{grpc_method="Series",grpc_type="server_stream"} 100
prometheus_tsdb_head_series{tenant="grpc_server_handled_total"} 100
prometheus_tsdb_lowest_timestamp{tenant="a"} 2e+03
prometheus_tsdb_lowest_timestamp{tenant="b"} 1000
prometheus_tsdb_lowest_timestamp{tenant="empty"} 9.223372036854776e+18
thanos_build_info{branch="HEAD",goversion="go1.25.1",version="0.41.0"} 1
thanos_receive_multi_db_updates_completed_total 1
thanos_receive_config_hash 2.31201937080720e+14"#;

    fn read(page: &[u8], piece: usize) -> Option<Metrics> {
        let mut reader = CounterReader::new(Detail::Tenants, &["t7".into(), "absent".into()]);
        page.chunks(piece).for_each(|bytes| reader.feed(bytes));
        assert!(reader.line.len() <= LONGEST_LINE);
        reader.finish().ok()
    }

    #[test]
    fn a_page_reads_the_same_in_any_pieces_and_with_any_line_ends() {
        let expected = Counters {
            accepted: 9,
            conflicts: 5,
            started: 115,
            handled: 114,
            handling_millis: 1_250,
            appended: 0,
            head_series: Some(100),
            forwarded: 1_500_002,
            failed: 7,
            timed_out: 3,
            requests: 37,
            server_errors: 7,
            config_hash: Some(231_201_937_080_720),
            is_storage_open: true,
            oldest_sample: Some(Time::from_unix_millis(1_000)),
            minor_version: Some(41),
        };
        for (page, piece) in
            [(PAGE.into(), 1), (PAGE.into(), 1 << 20), (PAGE.replace('\n', "\r\n\n") + "\n", 7)]
        {
            assert_eq!(read(String::as_bytes(&page), piece).unwrap().counters, expected);
        }
    }

    #[test]
    fn storage_is_read_tenant_by_tenant_whatever_their_names() {
        let page = r#"prometheus_tsdb_head_samples_appended_total{tenant="a,\"} 1",type="float"} 5
prometheus_tsdb_head_samples_appended_total{tenant="a,\"} 1",type="histogram"} 2
prometheus_tsdb_head_samples_appended_total{tenant="a,\\",type="float"} 1
prometheus_tsdb_head_series{tenant="a,\"} 1"} 0
prometheus_tsdb_head_series{tenant="a,\\"} NaN
prometheus_tsdb_head_series_created_total{tenant="other"} 7
thanos_receive_multi_db_updates_completed_total 2
thanos_shipper_corrupted_blocks_total{tenant="a,\\"} 1
thanos_shipper_dir_sync_failures_total{tenant="a,\\"} 2
thanos_shipper_dir_syncs_total{tenant="a,\"} 1"} 9
thanos_shipper_upload_failures_total{tenant="a,\\"} 4"#;
        let Metrics { counters, storage, .. } = read(page.as_bytes(), 5).unwrap();
        let storage = storage.unwrap();
        assert_eq!((storage.is_open, counters.appended, storage.upload_failures), (true, 8, 7));
        let mut tenants: Vec<_> =
            storage.tenants().map(|(_, tenant)| (tenant.has_head, tenant.syncs)).collect();
        tenants.sort();
        assert_eq!(tenants, [(None, None), (Some(false), Some(9))]);
        assert_eq!((storage.tenant_with_a_head(), counters.head_series), (Some(r"a,\\"), None));
    }

    #[test]
    fn of_many_tenants_only_the_notable_ones_are_kept() {
        let lines = |n: u64| {
            let min_time = if n == 99 { "9.223372036854776e+18".into() } else { n.to_string() };
            format!(
                "prometheus_tsdb_head_min_time{{tenant=\"t{n}\"}} {min_time}\n\
                 prometheus_tsdb_head_samples_appended_total{{tenant=\"t{n}\",type=\"float\"}} {n}\n\
                 prometheus_tsdb_head_series{{tenant=\"t{n}\"}} {}\n",
                n * 37 % 100
            )
        };
        let tenants = read((0..100).map(lines).collect::<String>().as_bytes(), 99).unwrap().tenants;
        let series: Vec<_> = tenants.largest.iter().map(|(_, series)| *series).collect();
        assert_eq!(series, [99, 98, 97, 96, 95, 94, 93, 92]);
        assert_eq!(tenants.latest_heads[0], ("t98".into(), Time::from_unix_millis(98)));
        assert_eq!(tenants.appended, [("t7".into(), 7), ("absent".into(), 0)]);
    }

    #[test]
    fn a_tenant_has_its_own_limit_or_the_default_and_zero_is_none() {
        let page = r#"thanos_receive_head_series_limit{tenant=""} 1e+06
thanos_receive_head_series_limit{tenant="free"} 0
thanos_receive_head_series_limit{tenant="small"} 500
thanos_receive_head_series_limited_requests_total{tenant="small"} 7"#;
        let Metrics { limits, storage, .. } = read(page.as_bytes(), 5).unwrap();
        assert_eq!(
            ["free", "small", "other"].map(|tenant| limits.of(tenant)),
            [None, Some(500), Some(1_000_000)]
        );
        assert_eq!((limits.refused_requests["small"], storage.unwrap().tenants().len()), (7, 0));
    }

    #[test]
    fn too_many_tenants_are_no_answer() {
        let page: String = (0..=MOST_TENANTS)
            .map(|n| format!("prometheus_tsdb_head_series{{tenant=\"{n}\"}} 0\n"))
            .collect();
        assert_eq!(read(page.as_bytes(), 1 << 16), None);
    }

    #[test]
    fn what_is_not_thanos_has_no_counters_and_takes_no_memory() {
        for page in [&b""[..], b"<html>\xff\x00</html>", b"grpc_server_handled_total{", &[b'x'; 1 << 20]] {
            assert_eq!(read(page, 1_000), None);
        }
    }
}
