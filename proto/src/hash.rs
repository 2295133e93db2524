//! SHA-256 in hexadecimal, in the two lengths that the protocol uses, and the id of a manifest.

use std::fmt;

use sha2::{Digest, Sha256};

/// All 256 bits, for certificates, keys and token secrets.
pub fn fingerprint(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The first 128 bits, for telling whether some content has changed.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// Names a manifest by its bytes as they travel. The hub and the agent compare these to skip what is
/// already held. Objects on members carry one, so the way it is computed can never change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct ManifestId(String);

impl ManifestId {
    pub fn of(manifest: &[u8]) -> Self {
        Self(digest(manifest))
    }

    /// Reads the `manifest_hash` field of a message or a stored record. An empty one is no manifest's.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Whether it names no manifest.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for ManifestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_id_is_the_start_of_sha256() {
        assert_eq!(ManifestId::of(b"abc").to_string(), "ba7816bf8f01cfea414140de5dae2223");
    }
}
