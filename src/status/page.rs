//! A metrics page, built afresh for each scrape, so that a series leaves with its subject.

use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};

use crate::{thanos::Digests, words::printable};

pub struct Page(Registry);

/// A series: its label values and its value.
pub type Row<const LABELS: usize> = ([String; LABELS], f64);

impl Page {
    /// Starts with what every process of ours exports.
    pub fn new() -> prometheus::Result<Self> {
        let page = Self(Registry::new());
        #[cfg(target_os = "linux")]
        page.0.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let version = [([env!("CARGO_PKG_VERSION").to_owned()], 1.0)];
        page.gauges("build_info", "Always 1, with the version as a label.", ["version"], version)?;
        Ok(page)
    }

    pub fn gauge(&self, name: &str, help: &str, value: Option<f64>) -> prometheus::Result<()> {
        self.gauges(name, help, [], value.map(|value| ([], value)))
    }

    /// Both of the numbers by which Thanos may name `file`.
    pub fn hashes(&self, prefix: &str, file: &str, digests: Option<Digests>) -> prometheus::Result<()> {
        let help = |versions| format!("{file}'s hash, as Thanos {versions} reports it.");
        self.gauge(&format!("{prefix}_hash"), &help("up to 0.40"), digests.map(|own| own.md5 as f64))?;
        self.gauge(&format!("{prefix}_sha256_hash"), &help("from 0.41"), digests.map(|own| own.sha256 as f64))
    }

    pub fn counter(&self, name: &str, help: &str, value: u64) -> prometheus::Result<()> {
        self.counters(name, help, [], [([], value as f64)])
    }

    pub fn gauges<const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        rows: impl IntoIterator<Item = Row<N>>,
    ) -> prometheus::Result<()> {
        let family = GaugeVec::new(options(name, help), &labels)?;
        for (labels, value) in rows {
            family.get_metric_with_label_values(&labels.map(escape))?.set(value);
        }
        self.0.register(Box::new(family))
    }

    pub fn counters<const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        rows: impl IntoIterator<Item = Row<N>>,
    ) -> prometheus::Result<()> {
        let family = CounterVec::new(options(name, help), &labels)?;
        for (labels, value) in rows {
            family.get_metric_with_label_values(&labels.map(escape))?.inc_by(value);
        }
        self.0.register(Box::new(family))
    }

    pub fn into_text(self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.0.gather())
    }
}

/// The encoder escapes line ends, but no other control character.
fn escape(value: String) -> String {
    value.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("thanos_receive_controller")
}
