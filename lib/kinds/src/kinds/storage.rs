//! PersistentVolumeClaims and PersistentVolumes.

use serde_json::{Value, json};

use crate::aggregate::Statuses;
use crate::facts::{ApplyOrder, Facts, Hazard};
use crate::health::{Health, wait_for};
use crate::interpreter::{Dependents, Interpreter};
use crate::json::remove;

pub(super) struct PersistentVolumeClaim;
pub(super) struct PersistentVolume;

impl Interpreter for PersistentVolumeClaim {
    fn facts(&self) -> Facts {
        PersistentVolume.facts()
    }

    fn status_health(&self, claim: &Value) -> Health {
        wait_for(claim["status"]["phase"] == "Bound", "the claim is not bound")
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        json!({"phase": statuses.phase(&["Lost", "Pending", "Bound"])})
    }

    fn deletion_cost(&self, _: &Value, _: Dependents) -> Option<&'static str> {
        Some("it is a volume claim, and may hold data")
    }

    fn prune(&self, claim: &mut Value, _: &Value) {
        remove(claim, "/metadata/annotations", &["volume.kubernetes.io/selected-node"]);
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
}
