//! The wire contract, `towline.v1`, and the few rules that both ends must share.
//! The messages are documented in `towline/v1/hub.proto`.

use std::fmt;

use sha2::{Digest, Sha256};

mod codec;
pub mod compression;
mod token;

pub use token::{Token, TokenError};

#[cfg(feature = "internals")]
#[doc(hidden)]
pub fn decode_from_agent(bytes: &[u8]) -> Option<v1::AgentMessage> {
    codec::decode(bytes).ok()
}

#[allow(clippy::all, reason = "generated code")]
pub mod v1 {
    tonic::include_proto!("towline.v1");
}

/// The name on the hub's certificate. Trust comes from the hub's own CA, so the address is free to
/// change.
pub const HUB_NAME: &str = "hub.towline.internal";

/// The agent applies, deletes and releases objects, and reports on them.
pub const CAPABILITY_WORKS: &str = "works";

/// The agent says what its member offers.
pub const CAPABILITY_SURVEY: &str = "survey";

/// The agent takes a new certificate over its stream.
pub const CAPABILITY_RENEWAL: &str = "renewal";

/// The agent looks for volume claims before it deletes, and honours an order's cascade.
pub const CAPABILITY_CAREFUL_REMOVAL: &str = "careful-removal";

/// The most entries in all the lists of one message from an agent.
pub const MAX_MESSAGE_ITEMS: usize = 1 << 16;
/// The largest message that either side accepts, also after decompression.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// A sender closes a chunk once it is this large, so that heartbeats get their turn.
pub const CHUNK_BYTES: usize = 256 << 10;
/// The most objects that one agent may list in its inventory.
pub const MAX_HOLDINGS: usize = 200_000;
pub const MAX_STATUS_BYTES: usize = 32 << 10;
pub const MAX_STATUS_DEPTH: usize = 32;
pub const MAX_TEXT_BYTES: usize = 1024;
pub const MAX_DIFFERENCES: usize = 100;
/// For a finding's differences, and again for its patch.
pub const MAX_FINDING_BYTES: usize = 32 << 10;
pub const MAX_MANAGERS: usize = 8;
pub const MAX_KINDS: usize = 5000;
pub const MAX_RESOURCES: usize = 256;
pub const MAX_ORPHANS_LISTED: usize = 100;

pub fn capabilities() -> Vec<String> {
    [CAPABILITY_WORKS, CAPABILITY_SURVEY, CAPABILITY_RENEWAL, CAPABILITY_CAREFUL_REMOVAL]
        .map(Into::into)
        .into()
}

/// SHA-256 in hexadecimal, for certificates, keys and token secrets.
pub fn fingerprint(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The one way of hashing a manifest: over its bytes as they travel.
pub fn manifest_hash(manifest: &[u8]) -> String {
    hex::encode(&Sha256::digest(manifest)[..16])
}

/// Whether a status, encoded in `bytes` bytes, may be part of a report.
pub fn status_fits(status: &serde_json::Value, bytes: usize) -> bool {
    fn shallow(value: &serde_json::Value, room: usize) -> bool {
        match value {
            serde_json::Value::Array(items) => {
                room > 0 && items.iter().all(|v| shallow(v, room - 1))
            }
            serde_json::Value::Object(map) => {
                room > 0 && map.values().all(|v| shallow(v, room - 1))
            }
            _ => true,
        }
    }
    status.is_object() && bytes <= MAX_STATUS_BYTES && shallow(status, MAX_STATUS_DEPTH)
}

/// Bounds text that comes from the other side or from an API server, and keeps it on one line.
pub fn tidy(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_TEXT_BYTES - '…'.len_utf8())];
    let kept = if text.len() <= MAX_TEXT_BYTES { text } else { kept };
    let cut = if kept.len() < text.len() { "…" } else { "" };
    kept.replace(char::is_control, " ") + cut
}

impl v1::Report {
    /// Fills in the digest.
    pub fn sealed(mut self) -> Self {
        self.digest.clear();
        self.digest = manifest_hash(&prost::Message::encode_to_vec(&self));
        self
    }
}

impl v1::Finding {
    /// Cuts the finding down to its limits, and counts what was cut.
    pub fn bounded(mut self) -> Self {
        let mut bytes = 0;
        let fits = |difference: &&v1::Difference| {
            bytes += prost::Message::encoded_len(*difference);
            bytes <= MAX_FINDING_BYTES
        };
        let kept = self.differences.iter().take(MAX_DIFFERENCES).take_while(fits).count();
        let cut = u32::try_from(self.differences.len() - kept).unwrap_or(u32::MAX);
        self.differences.truncate(kept);
        self.omitted = self.omitted.saturating_add(cut);
        self.managers = self.managers.iter().take(MAX_MANAGERS).map(|name| tidy(name)).collect();
        if self.patch.len() > MAX_FINDING_BYTES {
            self.patch = String::new();
        }
        self
    }
}

impl v1::Order {
    /// Whether it comes with a manifest. Any other order ends the agent's care of the object.
    pub fn has_manifest(&self) -> bool {
        matches!(self.intent(), v1::Intent::Apply | v1::Intent::Compare | v1::Intent::Suspend)
    }

    /// Fills in the digest. Call it before adding the manifest, which its hash stands for, and
    /// what comes with it.
    pub fn sealed(mut self) -> Self {
        self.digest = manifest_hash(&prost::Message::encode_to_vec(&self));
        self
    }
}

/// Takes items until they fill one chunk.
pub fn chunk<T: prost::Message>(items: &mut impl Iterator<Item = T>) -> Vec<T> {
    let (mut chunk, mut bytes) = (Vec::new(), 0);
    while bytes < CHUNK_BYTES
        && let Some(item) = items.next()
    {
        bytes += item.encoded_len();
        chunk.push(item);
    }
    chunk
}

impl fmt::Display for v1::ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{dot}{} {}{slash}{}", self.kind, self.group, self.namespace, self.name)
    }
}

impl fmt::Debug for v1::Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Order")
            .field("id", &self.id)
            .field("stamp", &self.stamp)
            .field("intent", &self.intent())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for v1::JoinRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinRequest").field("cluster", &self.cluster).finish_non_exhaustive()
    }
}

impl fmt::Debug for v1::CheckRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CheckRequest").field("cluster", &self.cluster).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Objects on members carry this hash, so it can never change.
    #[test]
    fn the_manifest_hash_is_the_start_of_sha256() {
        assert_eq!(manifest_hash(b"abc"), "ba7816bf8f01cfea414140de5dae2223");
    }

    #[test]
    fn text_is_cut_between_characters_and_loses_control_characters() {
        assert_eq!(tidy("a\x1b[2J\nb"), "a [2J b");
        let long = tidy(&"é".repeat(MAX_TEXT_BYTES));
        assert!(long.len() <= MAX_TEXT_BYTES && long.ends_with("é…"));
        assert_eq!(tidy(&long), long);
    }

    #[test]
    fn a_status_must_be_a_small_shallow_object() {
        let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
        assert!(status_fits(&nested(MAX_STATUS_DEPTH), MAX_STATUS_BYTES));
        assert!(!status_fits(&nested(MAX_STATUS_DEPTH + 1), 10));
        assert!(!status_fits(&nested(1), MAX_STATUS_BYTES + 1));
        assert!(!status_fits(&json!([]), 2));
    }

    #[test]
    fn debug_output_holds_no_manifest_or_token() {
        let order = v1::Order { manifest: vec![123; 4], ..Default::default() };
        let join = v1::JoinRequest { token: "hunter2".into(), ..Default::default() };
        let shown = format!("{order:?} {join:?}");
        assert!(!shown.contains("123") && !shown.contains("hunter2"), "{shown}");
    }
}
