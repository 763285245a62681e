//! The numbers by which Thanos's `thanos_receive_config_hash` names a file.

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digests {
    /// Thanos up to 0.40.
    pub md5: u64,
    /// Thanos from 0.41.
    pub sha256: u64,
}

impl Digests {
    pub fn from_text(text: &str) -> Self {
        Self { md5: first_six_bytes(&Md5::digest(text)), sha256: first_six_bytes(&Sha256::digest(text)) }
    }

    pub fn include(self, config_hash: u64) -> bool {
        [self.md5, self.sha256].contains(&config_hash)
    }
}

/// Little-endian. Six bytes is what a float holds exactly.
fn first_six_bytes(digest: &[u8]) -> u64 {
    digest.iter().take(6).rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_are_the_first_six_bytes_little_endian() {
        // The standard test vectors for "abc" start 900150983cd2 and ba7816bf8f01.
        assert_eq!(Digests::from_text("abc"), Digests { md5: 0xd23c_9850_0190, sha256: 0x018f_bf16_78ba });
    }
}
