//! Parsers for flag values. Each error says what to write instead.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    time::Duration,
};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{
    core::Selector,
    model::{MaxUnavailable, RemovalDelay},
};

/// Go's flags have no "absent": an empty value means the same.
#[derive(Clone, Debug)]
pub struct Optional<T>(pub Option<T>);

/// The addresses to try, in order.
#[derive(Clone, Debug)]
pub struct ListenAddress(pub Vec<SocketAddr>);

#[derive(Clone, Debug)]
pub struct ScaleArgument {
    pub set: String,
    pub replicas: u32,
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    // kube's parser also takes "", "-" and "5m0", which Go refuses.
    let is_complete = text == "0" || text.ends_with(char::is_alphabetic);
    match text.parse::<kube::core::Duration>() {
        Ok(duration) if is_complete && !duration.is_negative() => Ok(duration.into()),
        _ => Err("write a duration such as 30s, 1m30s or 0"),
    }
}

pub fn removal_delay(text: &str) -> Result<RemovalDelay, &'static str> {
    if text.eq_ignore_ascii_case("never") {
        return Ok(RemovalDelay::Never);
    }
    duration(text).map(RemovalDelay::After).map_err(|_| "write a duration such as 30s, or never")
}

pub fn max_unavailable(text: &str) -> Result<MaxUnavailable, &'static str> {
    let limit = match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(MaxUnavailable::Percent),
        None => text.parse().ok().map(MaxUnavailable::Count),
    };
    limit.ok_or("write a count such as 2, or a share up to 100%")
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.');
    let is_name =
        text.len() <= 253 && text.starts_with(char::is_alphanumeric) && text.chars().all(is_allowed);
    is_name.then(|| text.into()).ok_or("write a Kubernetes name: lower-case letters, digits, '-' and '.'")
}

pub fn configmap_key(text: &str) -> Result<String, &'static str> {
    let is_key =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'));
    is_key.then(|| text.into()).ok_or("write a ConfigMap key, not a path: letters, digits, '-', '_' and '.'")
}

pub fn cluster_domain(text: &str) -> Result<String, &'static str> {
    let is_domain = text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'));
    is_domain.then(|| text.into()).ok_or("write a DNS name such as cluster.local, or nothing")
}

pub fn optional_selector(text: &str) -> Result<Optional<Selector>, &'static str> {
    (!text.is_empty()).then(|| text.parse()).transpose().map(Optional)
}

/// The API server would refuse the whole write for a bad label, and the ring with it.
pub fn label(text: &str) -> Result<(String, String), &'static str> {
    annotation(text)
        .ok()
        .filter(|(_, value)| value.is_empty() || is_label_word(value))
        .ok_or("write a valid label as key=value")
}

pub fn annotation(text: &str) -> Result<(String, String), &'static str> {
    let is_prefix = |prefix: &str| object_name(prefix).is_ok() && prefix.split('.').all(is_label_word);
    let is_key = |key: &str| match key.split_once('/') {
        Some((prefix, name)) => is_prefix(prefix) && is_label_word(name),
        None => is_label_word(key),
    };
    let (key, value) =
        text.split_once('=').filter(|(key, _)| is_key(key)).ok_or("write a valid annotation as key=value")?;
    if key.starts_with("controller.receive.thanos.io/") {
        return Err("the prefix controller.receive.thanos.io/ is the controller's own; choose another key");
    }
    Ok((key.into(), value.into()))
}

fn is_label_word(word: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    word.len() <= 63 && word.starts_with(is_edge) && word.ends_with(is_edge) && configmap_key(word).is_ok()
}

pub fn listen_address(text: &str) -> Result<ListenAddress, String> {
    let addresses = match text.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        // The first takes IPv4 connections too; the second is for hosts without IPv6.
        Some(port) => vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()],
        None => text
            .to_socket_addrs()
            .map_err(|error| format!("{error}; write :8080 or 127.0.0.1:8080"))?
            .collect(),
    };
    Ok(ListenAddress(addresses))
}

pub fn scale(text: &str) -> Result<ScaleArgument, &'static str> {
    (text.split_once('='))
        .and_then(|(set, replicas)| Some(ScaleArgument { set: set.into(), replicas: replicas.parse().ok()? }))
        .ok_or("write STATEFULSET=REPLICAS, such as receive=18")
}

pub fn log_level() -> impl TypedValueParser<Value = tracing::Level> {
    PossibleValuesParser::new(["debug", "info", "warn", "error"]).try_map(|level| level.parse())
}

pub fn daemon_url(text: &str) -> Result<hyper::Uri, &'static str> {
    let root = text.trim_end_matches('/').trim_end_matches("/status");
    let url = if root.contains("://") { format!("{root}/status") } else { format!("http://{root}/status") };
    (url.parse::<hyper::Uri>().ok())
        .filter(|url| url.scheme_str() == Some("http"))
        .ok_or("write the daemon's plain HTTP address, such as http://localhost:8080")
}
