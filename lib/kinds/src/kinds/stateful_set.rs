//! StatefulSets.

use serde_json::Value;

use crate::aggregate::Statuses;
use crate::facts::{Facts, Hazard};
use crate::health::{Health, at_least, count, desired_replicas, observed, wait_for};
use crate::interpreter::{Dependents, Interpreter};
use crate::json::int32;

const WHEN_SCALED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled";

pub(super) struct StatefulSet;

impl Interpreter for StatefulSet {
    fn facts(&self) -> Facts {
        let hazard = Some(Hazard::MayHoldData);
        Facts { hazard, has_claims_per_replica: true, adopts_pods: true, ..Facts::workload() }
    }

    fn status_health(&self, set: &Value) -> Health {
        let updated = count(set, "updatedReplicas");
        let available = count(set, "availableReplicas");
        let has_rolled = set["spec"]["updateStrategy"]["type"] == "OnDelete"
            || set["status"]["currentRevision"] == set["status"]["updateRevision"];
        observed(set)
            .and(at_least(updated, desired_replicas(set), "replicas are updated"))
            .and(at_least(available, updated, "updated replicas are available"))
            .and(wait_for(has_rolled, "the rolling update has not finished"))
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        statuses.replica_status(&["updatedReplicas", "currentReplicas"])
    }

    fn replicas(&self, set: &Value) -> Option<i32> {
        int32(&set["spec"]["replicas"])
    }

    /// This reads the spec, since the controller may not have put owner references on the claims yet.
    fn deletion_cost(&self, set: &Value, dependents: Dependents) -> Option<&'static str> {
        let deletes_claims = dependents == Dependents::Deleted
            && set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
            && set["spec"]["volumeClaimTemplates"].get(0).is_some();
        deletes_claims.then_some("deleting it would delete its volume claims (whenDeleted: Delete)")
    }

    fn scaling_down_deletes_claims(&self, set: &Value) -> bool {
        set.pointer(WHEN_SCALED).is_some_and(|policy| policy == "Delete")
    }

    fn is_surplus_pod(&self, set: &Value, pod_name: &str) -> bool {
        let Some((owner, ordinal)) = pod_name.rsplit_once('-') else { return false };
        let first = i64::from(int32(&set["spec"]["ordinals"]["start"]).unwrap_or(0));
        let kept = first..first + i64::from(self.replicas(set).unwrap_or(1));
        set["metadata"]["name"] == owner
            && ordinal.parse().is_ok_and(|ordinal: i64| !kept.contains(&ordinal))
    }

    /// Other ordinals would scale the present pods away.
    fn outlasts_takeover(&self, set: &Value, path: &[&str]) -> bool {
        path == ["spec", "ordinals"] && self.scaling_down_deletes_claims(set)
    }

    fn retain_claims(&self, set: &mut Value) {
        if let Some(policy) = set.pointer_mut(WHEN_SCALED) {
            *policy = "Retain".into();
        }
    }
}
