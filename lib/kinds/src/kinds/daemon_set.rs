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
        Facts { adopts_pods: true, ..Facts::workload() }
    }

    fn status_health(&self, set: &Value) -> Health {
        let updated = count(set, "updatedNumberScheduled");
        observed(set)
            .and(at_least(updated, count(set, "desiredNumberScheduled"), "pods are updated"))
            .and(at_least(count(set, "numberAvailable"), updated, "updated pods are available"))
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
