//! A model of a member and its agent. It knows nothing of the planner.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::ClusterCopy;
use serde_json::{Value, json};
use towline_api::object::ObjectKey;
use towline_api::work::{CopyState, ManifestStatus, RemoveReason};

#[derive(Debug, Clone, Default)]
pub(super) struct Member {
    pub(super) objects: BTreeMap<ObjectKey, Value>,
    /// How often each object was created.
    pub(super) made: BTreeMap<ObjectKey, u32>,
    /// The workloads whose volume claims are here.
    pub(super) claims: BTreeSet<ObjectKey>,
    /// The kinds that it refuses.
    pub(super) refuses: BTreeSet<&'static str>,
    /// The objects whose names someone else has taken here.
    pub(super) conflicts: BTreeSet<ObjectKey>,
    /// No controller acts here, and no pod starts.
    pub(super) is_broken: bool,
}

pub(super) fn has_claims(key: &ObjectKey) -> bool {
    ["StatefulSet", "Database"].contains(&key.kind.as_str())
}

impl Member {
    /// Carries out the Work, and says how that went.
    pub(super) fn act(&mut self, work: &ClusterCopy) -> (CopyState, ManifestStatus) {
        let (key, mut seen) = (work.key(), ManifestStatus::default());
        if work.spec.deletes() {
            let reason = work.spec.remove_reason().unwrap();
            seen.left = self.claims.contains(key) && !reason.is_users_order();
            if !seen.left {
                self.objects.remove(key);
            }
            if !seen.left && reason != RemoveReason::TemplateOrphaned {
                self.claims.remove(key);
            }
        }
        if work.spec.is_removal() {
            return (CopyState::Removed, seen);
        }
        if self.conflicts.contains(key) {
            return (CopyState::Failed, seen);
        }
        if work.only_compares() {
            if self.objects.contains_key(key) {
                return (CopyState::Healthy, seen);
            }
            let missing = json!({
                "observationTime": "2026-01-01T00:00:00Z",
                "firstDiffedObservedTime": "2026-01-01T00:00:00Z",
                "observedDiffs": [{"path": "/"}],
            });
            seen.diff_details = Some(serde_json::from_value(missing).unwrap());
            return (CopyState::Unhealthy, seen);
        }
        if work.spec.suspended {
            return (CopyState::Suspended, seen);
        }
        if self.refuses.contains(key.kind.as_str()) {
            return (CopyState::Failed, seen);
        }
        let object = work.spec.manifest.to_value();
        let has_pods = object["spec"]["replicas"].is_number();
        let is_broken = self.is_broken || object["spec"]["broken"] == true;
        if !is_broken {
            seen.status =
                Some(json!({"active": 1, "readyReplicas": object["spec"]["replicas"]}).into());
            self.claims.extend(has_claims(key).then(|| key.clone()));
        }
        if self.objects.insert(key.clone(), object).is_none() {
            *self.made.entry(key.clone()).or_default() += 1;
        }
        // As the real agent does, it finds no fault with a Job or a custom resource that has no status.
        (if is_broken && has_pods { CopyState::RollingOut } else { CopyState::Healthy }, seen)
    }
}
