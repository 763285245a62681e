//! The keys that Thanos knows, and how Go compares them.

pub const KNOWN_KEYS: [&str; 14] = [
    "hashring",
    "tenants",
    "tenant_matcher_type",
    "endpoints",
    "algorithm",
    "external_labels",
    "shuffle_sharding_config",
    "address",
    "capnproto_address",
    "az",
    "shard_size",
    "cache_size",
    "zone_awareness_disabled",
    "overrides",
];

/// A key as Go compares it. The long s is the one letter beyond ASCII that folds into those of a known key.
pub(super) fn fold(key: &str) -> String {
    key.to_ascii_lowercase().replace('ſ', "s")
}
