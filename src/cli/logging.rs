//! The log: one line an event, on standard error.

use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Logfmt,
    Json,
}

pub fn init(format: Format, level: Level) {
    let lines = match format {
        Format::Logfmt => {
            let builder =
                tracing_logfmt::builder().with_target(false).with_span_name(false).with_span_path(false);
            builder.layer().with_writer(std::io::stderr).boxed()
        }
        Format::Json => {
            let layer = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
            layer.with_writer(std::io::stderr).boxed()
        }
    };
    // The Kubernetes client logs every failed call, and whole bodies; we report errors at our own pace.
    let only_ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(lines).with(only_ours).init();
}
