//! Which Thanos a container runs. What it does with idle tenants and slow peers depends on that.

use twox_hash::XxHash64;

/// A container's image. Its tag is only a guess at the version, which the running process knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Image {
    /// Of its whole name. The record stores it, so it must never change.
    pub hash: u32,
    pub tagged_minor_version: Option<u32>,
}

impl Image {
    pub fn named(name: &str) -> Self {
        let without_digest = name.split('@').next().unwrap_or_default();
        Self {
            hash: XxHash64::oneshot(0, name.as_bytes()) as u32,
            tagged_minor_version: without_digest.rsplit_once(':').and_then(|(_, tag)| minor_version(tag)),
        }
    }
}

/// The 41 of `v0.41.0`.
pub fn minor_version(version: &str) -> Option<u32> {
    version.trim_start_matches('v').strip_prefix("0.")?.split(['.', '-']).next()?.parse().ok()
}
