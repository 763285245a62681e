//! What sizing a ring by its series needs: a target for each pod, and a ring whose series can be estimated.

use crate::{
    thanos::{Ring, Routers},
    words::Excerpt,
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} in its series-per-pod annotation is no whole number of series; write one such as 1500, 500k or 1.5M"
)]
pub struct BadQuantity(Excerpt);

/// Why a ring's series cannot be worked out from its pods' heads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoEstimate {
    #[error("the ring uses hashmod; switch it to ketama")]
    Hashmod,
    #[error(
        "the ring uses shuffle sharding, which gives each tenant its own pods; use a plain number of replicas"
    )]
    ShuffleSharded,
    #[error("the replication factor is unknown; set --replication-factor")]
    UnknownReplicationFactor,
    #[error("its pods also serve another ring; give each ring its own")]
    SharedPods,
    #[error(
        "fewer than half of the members answer with their metrics; let the controller reach their HTTP port"
    )]
    NoAnswers,
}

/// A change of a ring would take this tenant to its `head_series_limit`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "tenant {tenant:?} would reach its head_series_limit of {limit}, because series that move count twice for some \
     hours; raise that limit to {needed}"
)]
pub struct OverLimit {
    pub tenant: Excerpt,
    pub limit: u64,
    pub needed: u64,
}

/// The replication factor, if the ring's settings allow an estimate.
pub fn copies_for_estimate(ring: &Ring, routers: &Routers) -> Result<usize, NoEstimate> {
    if routers.use_hashmod_for(ring) {
        Err(NoEstimate::Hashmod)
    } else if ring.active_sharding().is_some() {
        Err(NoEstimate::ShuffleSharded)
    } else {
        routers.replication_factor().ok_or(NoEstimate::UnknownReplicationFactor)
    }
}

/// Reads a Kubernetes quantity. A small `m` is refused: it means a thousandth, and was hardly meant so.
pub fn series_per_pod(annotation: &str) -> Result<u64, BadQuantity> {
    let text = annotation.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "" => Some(1.0),
        "k" | "K" => Some(1e3),
        "M" => Some(1e6),
        "G" => Some(1e9),
        "Ki" => Some(1_024.0),
        "Mi" => Some(1_048_576.0),
        "Gi" => Some(1_073_741_824.0),
        _ => None,
    };
    // Many people write two thousand as 2.000.
    let may_be_thousands = text.contains('.') && !text.contains(char::is_alphabetic);
    let series = number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| number * unit);
    match series {
        Some(series) if series >= 1.0 && is_whole(series) && !may_be_thousands => Ok(series.round() as u64),
        _ => Err(BadQuantity(Excerpt::new(text))),
    }
}

/// Apart from the error of a binary fraction.
fn is_whole(number: f64) -> bool {
    (number - number.round()).abs() < 1e-3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantity_reads_as_people_type_it() {
        for (text, expected) in [
            ("1.5M", 1_500_000),
            (" 500 K\r\n", 500_000),
            ("2Mi", 2_097_152),
            ("1e6", 1_000_000),
            ("1.1M", 1_100_000),
        ] {
            assert_eq!(series_per_pod(text), Ok(expected));
        }
        for text in
            ["", "1.5m", "1,5M", "0", "-3", "many", "NaN", "inf", "1MB", "é", "1.500", "2.000", "1.2345k"]
        {
            assert!(series_per_pod(text).is_err(), "{text}");
        }
    }
}
