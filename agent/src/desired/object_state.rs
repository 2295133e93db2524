//! What the agent remembers of one object, beyond its order.

use serde_json::Value;
use tokio::time::Instant;
use towline_proto::v1::{Ending, Finding, PolicyName};
use towline_proto::{ManifestId, digest};

use super::baseline::PackedBaseline;
use super::repairs::RepairBackoff;
use crate::object::{Age, LiveObject};

/// A baseline of up to this size is kept as it is.
const PLAIN_BYTES: usize = 4 << 10;

/// The part that is kept in the local store. Its tags are part of that format.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct StoredState {
    /// The UID of the object that the agent last wrote, or found to be its own.
    #[prost(string, tag = "1")]
    pub(crate) uid: String,
    /// The manifest that it was written from. Empty if there has been no write.
    #[prost(string, tag = "2")]
    pub(super) manifest_id: String,
    /// The content of the server's answer to that write, as JSON. Empty if it is not known, or is packed.
    #[prost(bytes, tag = "3")]
    pub(super) plain_baseline: Vec<u8>,
    #[prost(message, optional, tag = "19")]
    pub(super) packed_baseline: Option<PackedBaseline>,
    /// How the object ended, if it is a Job that has.
    #[prost(message, optional, tag = "4")]
    pub(crate) ending: Option<Ending>,
    /// How the object differs from the manifest.
    #[prost(message, optional, tag = "5")]
    pub(crate) finding: Option<Finding>,
    /// The latest drift that was repaired.
    #[prost(message, optional, tag = "6")]
    pub(crate) repaired: Option<Finding>,
    #[prost(uint64, tag = "7")]
    pub(crate) repairs: u64,
    /// Other managers may still share fields of ours.
    #[prost(bool, tag = "8")]
    pub(crate) shared: bool,
    /// The UID of an object that was seen to be someone else's, whatever marks it has.
    #[prost(string, tag = "9")]
    pub(crate) foreign_uid: String,
    /// Why an order to delete the object left it in place.
    #[prost(string, tag = "10")]
    pub(crate) left: String,
    /// The UIDs of the pods that its deletion waits for.
    #[prost(string, repeated, tag = "11")]
    pub(crate) stopping: Vec<String>,
    /// The replicas in the manifest that it was written from, if they have volume claims.
    #[prost(int32, optional, tag = "12")]
    pub(crate) replicas: Option<i32>,
    /// The UID and manifest with which its pods have stayed up. Empty while they have yet to.
    #[prost(string, optional, tag = "13")]
    pub(crate) settled: Option<String>,
    /// The agent has set out to delete the object, and to create it anew from another manifest.
    #[prost(bool, tag = "14")]
    pub(crate) replacing: bool,
    /// It has done so at some time, so how an order says that the Job ended may be about an earlier one.
    #[prost(bool, tag = "15")]
    pub(crate) was_replaced: bool,
    /// The UID and manifest to which its controller has had time to react. Empty while it has not.
    #[prost(string, optional, tag = "16")]
    pub(crate) reacted: Option<String>,
    /// Names the Retain script with which it was last written. Empty if there was none.
    #[prost(string, tag = "17")]
    pub(crate) retention: String,
    /// Why it is not healthy, so that a restart changes no report.
    #[prost(message, optional, tag = "18")]
    pub(crate) cause: Option<StoredCause>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct StoredCause {
    /// The UID and manifest of the workload that it was found for.
    #[prost(string, tag = "1")]
    pub(crate) version: String,
    #[prost(string, tag = "2")]
    pub(crate) text: String,
    #[prost(int64, tag = "3")]
    pub(crate) restarts: i64,
}

impl StoredState {
    pub(crate) fn manifest_id(&self) -> ManifestId {
        ManifestId::from_text(&self.manifest_id)
    }

    /// Records a write of this manifest, which makes what was noted of an earlier one void.
    pub(crate) fn set_applied(&mut self, manifest: &ManifestId) {
        self.manifest_id = manifest.to_string();
        self.ending = None;
        self.replicas = None;
        self.was_replaced |= std::mem::take(&mut self.replacing);
    }

    pub(crate) fn set_baseline(&mut self, content: Value) {
        let json = content.to_string();
        let is_large = json.len() > PLAIN_BYTES;
        self.packed_baseline = is_large.then(|| PackedBaseline::new(&json, content)).flatten();
        self.plain_baseline =
            if self.packed_baseline.is_some() { Vec::new() } else { json.as_bytes().into() };
    }

    pub(crate) fn forget_baseline(&mut self) {
        (self.plain_baseline, self.packed_baseline) = (Vec::new(), None);
    }

    /// Format 1 of the local store has every baseline plain.
    pub(super) fn pack_baseline(&mut self) {
        if self.plain_baseline.len() > PLAIN_BYTES
            && let Ok(content) = serde_json::from_slice(&self.plain_baseline)
        {
            self.set_baseline(content);
        }
    }

    pub(crate) fn baseline_hash(&self) -> String {
        match &self.packed_baseline {
            Some(packed) => packed.hash.clone(),
            None => digest(&self.plain_baseline),
        }
    }

    /// `live` and `manifest` are contents, as the baseline is.
    pub(crate) fn baseline(&self, live: &Value, manifest: &Value) -> Option<Value> {
        match &self.packed_baseline {
            Some(packed) => packed.unpack(live, manifest),
            None => serde_json::from_slice(&self.plain_baseline).ok(),
        }
    }

    /// Whether a wait was already over for this object. `record` is `settled` or `reacted`.
    pub(crate) fn has_waited(&self, record: &Option<String>, live: &LiveObject) -> bool {
        match record {
            Some(version) => *version == live.version(),
            // It was stored by an agent that did not wait.
            None => self.uid == live.uid && self.manifest_id() == live.manifest_id,
        }
    }

    /// Whether it must be kept although the order is to remove the object.
    pub(crate) fn outlasts_removal(&self) -> bool {
        !self.left.is_empty() || !self.stopping.is_empty()
    }
}

impl std::fmt::Debug for StoredState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StoredState").field("uid", &self.uid).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ObjectState {
    pub(crate) stored: StoredState,
    /// The age of the agent's own object, once this process has seen it. No younger object is its
    /// own. A UID that comes from the store gives no such certainty, because the store may be behind.
    pub(crate) own_age: Option<Age>,
    /// The comparison that gave `stored.finding`.
    pub(crate) comparison: Option<Comparison>,
    pub(crate) backoff: RepairBackoff,
    /// The UID and manifest that this process has seen healthy without a break, and since when.
    pub(crate) healthy_since: Option<(String, Instant)>,
    /// When this process first saw it with this UID and manifest.
    pub(crate) edited_at: Option<(String, Instant)>,
    /// The UID of the object that this process has patched to name this policy, or was refused to.
    pub(crate) annotated: Option<(String, PolicyName)>,
    /// How many passes in a row ended in a conflict.
    pub(crate) conflicts: u32,
}

/// While the content and the settings stay the same, there is no need to compare again.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Comparison {
    pub(crate) content_hash: String,
    /// A hash of everything else that the result depends on.
    pub(crate) settings_hash: String,
    /// A write would repair some of what was found.
    pub(crate) repairable: bool,
}

impl ObjectState {
    /// Whether the object is the agent's own.
    ///
    /// Anyone can copy the marks onto a new object. But one that is older than the agent's own can
    /// only have come back with a restored etcd.
    pub(crate) fn owns(&self, live: &LiveObject) -> bool {
        let is_later = self.own_age.is_some_and(|own| live.age >= own);
        live.uid == self.stored.uid
            || live.marked && !is_later && live.uid != self.stored.foreign_uid
    }

    /// Replaces the finding. It keeps the time at which the object first differed, and the time at
    /// which the differences last changed.
    pub(crate) fn set_finding(&mut self, found: Option<Finding>, now: i64) {
        let before = self.stored.finding.take();
        self.stored.finding = found.map(|found| {
            let (first_observed, observed) = match &before {
                Some(before) if before.differences == found.differences => {
                    (before.first_observed, before.observed)
                }
                Some(before) => (before.first_observed, now),
                None => (now, now),
            };
            Finding { first_observed, observed, ..found }
        });
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use serde_json::json;
    use towline_proto::v1::Difference;

    use super::*;

    fn drift(path: &str, value: &str) -> Option<Finding> {
        let difference = Difference {
            path: path.into(),
            value_in_member: Some(value.into()),
            value_in_hub: None,
        };
        Some(Finding { differences: vec![difference], ..Finding::default() })
    }

    #[test]
    fn an_older_object_with_the_marks_is_the_agents_own_and_a_later_one_is_not() {
        let id = towline_proto::v1::ObjectId::default();
        let live = |uid: &str, second: u32, version: &str, manager: &str| {
            let mut object = serde_json::json!({"metadata": {
                "uid": uid,
                "creationTimestamp": format!("2026-01-01T00:00:0{second}Z"),
                "resourceVersion": version,
                "managedFields": [{"manager": manager}],
            }});
            crate::ownership::add_marks(&mut object, &id, &ManifestId::of(b""), &[]).unwrap();
            LiveObject::new(&id, &object)
        };
        let state = ObjectState {
            stored: StoredState {
                uid: "own".into(),
                foreign_uid: "foreign".into(),
                ..StoredState::default()
            },
            own_age: Some(live("own", 5, "50", "towline").age),
            ..ObjectState::default()
        };
        for (uid, second, version, manager, owns) in [
            ("restored", 4, "900", "towline", true),
            ("restored", 5, "40", "towline", true),
            ("copied", 5, "60", "towline", false),
            ("copied", 6, "10", "towline", false),
            ("theirs", 4, "40", "kubectl", false),
            ("foreign", 4, "40", "towline", false),
        ] {
            assert_eq!(state.owns(&live(uid, second, version, manager)), owns, "{uid} {version}");
        }
    }

    #[test]
    fn the_first_time_stands_until_a_clean_check() {
        let mut state = ObjectState::default();
        let mut times = |found, now| {
            state.set_finding(found, now);
            state.stored.finding.as_ref().map(|finding| (finding.first_observed, finding.observed))
        };
        let seen = [
            times(drift("/a", "1"), 1),
            times(drift("/a", "1"), 2),
            times(drift("/a", "2"), 3),
            times(None, 4),
            times(drift("/a", "2"), 5),
        ];
        assert_eq!(seen, [Some((1, 1)), Some((1, 1)), Some((1, 3)), None, Some((5, 5))]);
    }

    fn content(first: &str, second: &str) -> Value {
        json!({"data": {"first": first.repeat(5000), "list": [second.repeat(5000), 1.5, null]}})
    }

    #[test]
    fn a_large_baseline_is_small_and_comes_back_exactly_or_not_at_all() {
        let (written, mut state) = (content("a", "b"), StoredState::default());
        state.set_baseline(written.clone());
        assert!(state.encoded_len() < 200);
        assert_eq!(state.baseline_hash(), digest(written.to_string().as_bytes()));
        assert_eq!(
            state.baseline(&content("drifted", "b"), &content("a", "edited")),
            Some(written)
        );
        assert_eq!(state.baseline(&content("drifted", "b"), &content("edited", "b")), None);
    }

    #[test]
    fn a_plain_one_from_format_1_is_packed_and_a_small_one_needs_nothing_else() {
        let written = content("a", "b");
        let mut state =
            StoredState { plain_baseline: written.to_string().into(), ..StoredState::default() };
        state.pack_baseline();
        assert!(state.encoded_len() < 200);
        assert_eq!(state.baseline(&written, &Value::Null), Some(written));

        let small = json!({"data": "x".repeat(1000)});
        state.set_baseline(small.clone());
        assert_eq!(state.baseline(&Value::Null, &Value::Null), Some(small));
    }
}
