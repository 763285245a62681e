//! The annotations that a StatefulSet can have, and slips in their keys.

pub const DRAIN_ANNOTATION: &str = "controller.receive.thanos.io/drain";
pub const ROLLOUT_ANNOTATION: &str = "controller.receive.thanos.io/rollout";
pub const REPLICAS_ANNOTATION: &str = "controller.receive.thanos.io/replicas";
pub const SERIES_PER_POD_ANNOTATION: &str = "controller.receive.thanos.io/series-per-pod";
pub const ACCEPT_STORAGE_ANNOTATION: &str = "controller.receive.thanos.io/accept-storage";

const PREFIX: &str = "controller.receive.thanos.io/";
const KNOWN: [&str; 5] = [
    DRAIN_ANNOTATION,
    ROLLOUT_ANNOTATION,
    REPLICAS_ANNOTATION,
    SERIES_PER_POD_ANNOTATION,
    ACCEPT_STORAGE_ANNOTATION,
];

/// A key under our prefix that means nothing on a StatefulSet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownAnnotation {
    pub key: String,
    pub nearest: &'static str,
}

pub fn unknown_annotations<'a>(keys: impl Iterator<Item = &'a str>) -> Vec<UnknownAnnotation> {
    let mut unknown = Vec::new();
    for key in keys {
        // The API server takes no longer key, but a manifest may have one.
        let lower_case = crate::words::clip(key, 317).to_lowercase();
        if lower_case.starts_with(PREFIX) && !KNOWN.contains(&key) {
            let nearest = KNOWN.into_iter().min_by_key(|known| strsim::osa_distance(&lower_case, known));
            unknown.extend(nearest.map(|nearest| UnknownAnnotation { key: key.into(), nearest }));
        }
    }
    unknown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_under_our_prefix_gets_the_nearest_key() {
        for (name, nearest) in [
            ("replica", Some(REPLICAS_ANNOTATION)),
            ("Rollout", Some(ROLLOUT_ANNOTATION)),
            ("seriesPerPod", Some(SERIES_PER_POD_ANNOTATION)),
            ("drain", None),
        ] {
            let key = format!("{PREFIX}{name}");
            let unknown = unknown_annotations([key.as_str(), "example.com/replica"].into_iter());
            assert_eq!(
                unknown.iter().map(|slip| slip.nearest).collect::<Vec<_>>(),
                nearest.as_slice(),
                "{name}"
            );
        }
    }
}
