//! DaemonSets.

use serde_json::Value;

use crate::aggregate::{Statuses, number};
use crate::facts::{Facts, Hazard};
use crate::health::{Health, at_least, count, observed};
use crate::interpreter::Interpreter;
use crate::pod_spec::{EPHEMERAL_VOLUMES, volume_hazard};

pub(super) struct DaemonSet;

impl Interpreter for DaemonSet {
    fn facts(&self) -> Facts {
        Facts { adopts_pods: true, rolls_pods: true, ..Facts::workload() }
    }

    fn status_health(&self, set: &Value) -> Health {
        let desired = count(set, "desiredNumberScheduled");
        let updated = count(set, "updatedNumberScheduled");
        let available = count(set, "numberAvailable");
        if set["spec"]["updateStrategy"]["type"] == "OnDelete" {
            return observed(set).and(at_least(available, desired, "pods are available"));
        }
        observed(set).and(at_least(updated, desired, "pods are updated")).and(at_least(
            available,
            updated,
            "updated pods are available",
        ))
    }

    fn remark(&self, set: &Value) -> Option<String> {
        let old = self.old_pods(&set["status"]);
        (old > 0)
            .then(|| format!("pods that keep an earlier revision until they are deleted: {old}"))
    }

    fn old_pods(&self, status: &Value) -> i64 {
        (number(&status["currentNumberScheduled"]) - number(&status["updatedNumberScheduled"]))
            .max(0)
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        let mut status = statuses.sums(&[
            "currentNumberScheduled",
            "desiredNumberScheduled",
            "updatedNumberScheduled",
            "numberReady",
            "numberAvailable",
            "numberUnavailable",
            "numberMisscheduled",
        ]);
        let desired = number(&status["desiredNumberScheduled"]);
        let looks_done = number(&status["updatedNumberScheduled"]) >= desired
            && number(&status["numberAvailable"]) >= desired;
        status["observedGeneration"] = statuses.observed_generation(looks_done).into();
        status
    }

    /// What a DaemonSet's host paths hold belongs to the nodes, so moving it loses nothing.
    fn hazard(&self, set: &Value) -> Option<Hazard> {
        let harmless = [EPHEMERAL_VOLUMES.as_slice(), &["hostPath"]].concat();
        volume_hazard(set, self.pod_spec(set), &harmless)
    }
}
