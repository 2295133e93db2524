//! PersistentVolumeClaims and PersistentVolumes.

use serde_json::{Value, json};

use crate::aggregate::Statuses;
use crate::facts::{ApplyOrder, Facts, Hazard};
use crate::health::{Health, wait_for};
use crate::interpreter::{Dependents, Interpreter};
use crate::json::{fill_in_spec, remove};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// It wins over `storageClassName`.
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

pub(super) struct PersistentVolumeClaim;
pub(super) struct PersistentVolume;

impl Interpreter for PersistentVolumeClaim {
    fn facts(&self) -> Facts {
        Facts { keeps_member_values: true, ..PersistentVolume.facts() }
    }

    fn stamped_fields(&self) -> &'static [&'static str] {
        &["storageClassName"]
    }

    fn keep_member_values(&self, claim: &mut Value, live: &Value) {
        fill_in_spec(claim, live, "storageClassName");
    }

    fn outlasts_takeover(&self, claim: &Value, path: &[&str]) -> bool {
        PersistentVolume.outlasts_takeover(claim, path)
    }

    fn status_health(&self, claim: &Value) -> Health {
        wait_for(claim["status"]["phase"] == "Bound", "the claim is not bound")
    }

    fn lacks_volume(&self, status: &Value) -> bool {
        status["phase"] == "Pending"
    }

    /// A claim that names its volume, or whose pod has been given a node, waits for the volume.
    fn awaited_class<'a>(&self, claim: &'a Value) -> Option<&'a str> {
        let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
        let may_wait = self.lacks_volume(&claim["status"])
            && metadata["deletionTimestamp"].is_null()
            && metadata["annotations"][SELECTED_NODE].is_null()
            && spec["volumeName"].as_str().is_none_or(str::is_empty);
        let class =
            metadata["annotations"][BETA_CLASS].as_str().or(spec["storageClassName"].as_str());
        class.filter(|class| may_wait && !class.is_empty())
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        json!({"phase": statuses.phase(&["Lost", "Pending", "Bound"])})
    }

    fn deletion_cost(&self, _: &Value, _: Dependents) -> Option<&'static str> {
        Some("it is a volume claim, and may hold data")
    }

    fn prune(&self, claim: &mut Value, _: &Value) {
        remove(claim, "/metadata/annotations", &[SELECTED_NODE]);
    }
}

impl Interpreter for PersistentVolume {
    fn facts(&self) -> Facts {
        Facts {
            is_storage: true,
            hazard: Some(Hazard::UsesVolumeClaim),
            apply_order: ApplyOrder::Configuration,
            ..Facts::with_status()
        }
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        json!({"phase": statuses.phase(&["Failed", "Pending", "Available", "Bound", "Released"])})
    }

    fn deletion_cost(&self, _: &Value, _: Dependents) -> Option<&'static str> {
        Some("it is a volume, and may hold data")
    }

    /// Its spec and annotations tie it to its data, and its labels may tie it to a workload or a backup.
    fn outlasts_takeover(&self, _: &Value, _: &[&str]) -> bool {
        true
    }
}
