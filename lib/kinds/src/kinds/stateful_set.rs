//! StatefulSets.

use serde_json::Value;

use crate::aggregate::{Statuses, number};
use crate::facts::{Facts, Hazard};
use crate::health::{Health, at_least, count, desired_replicas, observed, wait_for};
use crate::interpreter::{Dependents, Interpreter};
use crate::json::int32;

const WHEN_SCALED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled";

pub(super) struct StatefulSet;

impl Interpreter for StatefulSet {
    fn facts(&self) -> Facts {
        let hazard = Some(Hazard::MayHoldData);
        Facts {
            hazard,
            has_claims_per_replica: true,
            adopts_pods: true,
            rolls_pods: true,
            ..Facts::workload()
        }
    }

    fn status_health(&self, set: &Value) -> Health {
        let (desired, held) = (desired_replicas(set), held_back(set));
        let updated = count(set, "updatedReplicas");
        let available = count(set, "availableReplicas");
        let has_rolled = set["status"]["currentRevision"] == set["status"]["updateRevision"];
        if held == 0 && !is_on_delete(set) {
            return observed(set)
                .and(at_least(updated, desired, "replicas are updated"))
                .and(at_least(available, updated, "updated replicas are available"))
                .and(wait_for(has_rolled, "the rolling update has not finished"));
        }
        // When a change is taken back, the pods below the partition count as updated from the start.
        let due = if has_rolled && !is_on_delete(set) { desired } else { desired - held };
        // Pods that are being scaled away would make up the counts.
        let surplus = count(set, "replicas").saturating_sub(desired);
        observed(set)
            .and(at_least(updated, due, "replicas are updated"))
            .and(at_least(available, desired, "replicas are available"))
            .and(wait_for(surplus <= 0, &format!("surplus replicas still running: {surplus}")))
    }

    fn remark(&self, set: &Value) -> Option<String> {
        let old = self.old_pods(&set["status"]);
        let until = if is_on_delete(set) { "they are deleted" } else { "the partition is lowered" };
        (old > 0).then(|| format!("pods that keep an earlier revision until {until}: {old}"))
    }

    fn old_pods(&self, status: &Value) -> i64 {
        (number(&status["replicas"]) - number(&status["updatedReplicas"])).max(0)
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        let mut status = statuses.replica_status(&["updatedReplicas", "currentReplicas"]);
        let old = statuses.clusters.iter().map(|cluster| self.old_pods(&cluster.status));
        let old = if statuses.divided { old.sum() } else { old.max().unwrap_or(0) };
        if statuses.is_done() && old > 0 {
            // kubectl waits until no more are old than the template's own partition allows. An override
            // may have raised that. Under Divided, each cluster has the whole partition, which must show.
            let allowed = if statuses.divided {
                statuses.desired_replicas()
            } else {
                held_back(&(statuses.template)())
            };
            let old = old.min(allowed);
            status["updatedReplicas"] = (statuses.desired_replicas() - old).into();
            status["currentReplicas"] = old.into();
        }
        status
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

fn is_on_delete(set: &Value) -> bool {
    set["spec"]["updateStrategy"]["type"] == "OnDelete"
}

/// How many pods the controller does not update. A partition counts from the first ordinal.
fn held_back(set: &Value) -> i64 {
    let partition = number(&set["spec"]["updateStrategy"]["rollingUpdate"]["partition"]);
    let replicas = desired_replicas(set).max(0);
    if is_on_delete(set) { replicas } else { partition.min(replicas) }
}
