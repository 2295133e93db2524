//! A model of a member and its agent. It knows nothing of the planner.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use towline_api::object::ObjectKey;
use towline_api::work::{CopyState, ManifestStatus, RemoveReason, Work};

#[derive(Debug, Clone, Default)]
pub(super) struct Member {
    pub(super) objects: BTreeMap<ObjectKey, Value>,
    /// The workloads whose volume claims are here.
    pub(super) claims: BTreeSet<ObjectKey>,
    /// The kinds that it refuses.
    pub(super) refuses: BTreeSet<&'static str>,
    /// No controller acts here, and no pod starts.
    pub(super) is_broken: bool,
}

pub(super) fn has_claims(key: &ObjectKey) -> bool {
    ["StatefulSet", "Database"].contains(&key.kind.as_str())
}

impl Member {
    /// Carries out the Work, and says how that went.
    pub(super) fn act(&mut self, work: &Work) -> (CopyState, ManifestStatus) {
        let (key, mut seen) = (work.key(), ManifestStatus::default());
        if work.spec.deletes() {
            let reason = work.spec.towline.remove_reason.unwrap();
            seen.left = self.claims.contains(key) && !reason.is_users_order();
            if !seen.left {
                self.objects.remove(key);
            }
            if !seen.left && reason != RemoveReason::TemplateOrphaned {
                self.claims.remove(key);
            }
        }
        if work.spec.towline.remove {
            return (CopyState::Removed, seen);
        }
        if work.spec.suspend_dispatching {
            return (CopyState::Suspended, seen);
        }
        if self.refuses.contains(key.kind.as_str()) {
            return (CopyState::Failed, seen);
        }
        let object = work.spec.manifest().to_value();
        let has_pods = object["spec"]["replicas"].is_number();
        let is_broken = self.is_broken || object["spec"]["broken"] == true;
        if !is_broken {
            seen.status = Some(json!({"active": 1, "readyReplicas": object["spec"]["replicas"]}));
            self.claims.extend(has_claims(key).then(|| key.clone()));
        }
        self.objects.insert(key.clone(), object);
        // As the real agent does, it finds no fault with a Job or a custom resource that has no status.
        (if is_broken && has_pods { CopyState::RollingOut } else { CopyState::Healthy }, seen)
    }
}
