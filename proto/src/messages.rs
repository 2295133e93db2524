//! Methods on the generated messages.

use std::fmt;

use crate::hash::{ManifestId, digest};
use crate::limits::{MAX_DIFFERENCES, MAX_FINDING_BYTES, MAX_MANAGERS, tidy};
use crate::v1;

impl v1::Report {
    /// Fills in the digest.
    pub fn sealed(mut self) -> Self {
        self.digest.clear();
        self.digest = digest(&prost::Message::encode_to_vec(&self));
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
    /// Whether it comes with a manifest. After any other order, the agent stops managing the object.
    pub fn has_manifest(&self) -> bool {
        matches!(self.intent(), v1::Intent::Apply | v1::Intent::Compare | v1::Intent::Suspend)
    }

    /// The id of its manifest, which is there even when the manifest itself is left out.
    pub fn manifest_id(&self) -> ManifestId {
        ManifestId::from_text(&self.manifest_hash)
    }

    /// Fills in the digest. Call it before adding `manifest`, `ending` and `was_applied`, which the
    /// digest must not cover.
    pub fn sealed(mut self) -> Self {
        self.digest = digest(&prost::Message::encode_to_vec(&self));
        self
    }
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
    use super::*;

    #[test]
    fn debug_output_holds_no_manifest_or_token() {
        let order = v1::Order { manifest: vec![123; 4], ..Default::default() };
        let join = v1::JoinRequest { token: "hunter2".into(), ..Default::default() };
        let shown = format!("{order:?} {join:?}");
        assert!(!shown.contains("123") && !shown.contains("hunter2"), "{shown}");
    }
}
