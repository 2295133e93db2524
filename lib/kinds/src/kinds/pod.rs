//! Bare Pods.

use serde_json::{Value, json};

use crate::aggregate::Statuses;
use crate::facts::{Facts, Hazard};
use crate::health::{Health, condition_is, wait_for};
use crate::interpreter::Interpreter;

const CONTAINER_FIELDS: [&str; 5] = ["name", "image", "ready", "restartCount", "state"];

pub(super) struct Pod;

impl Interpreter for Pod {
    fn facts(&self) -> Facts {
        let hazard = Some(Hazard::MustNotRunTwice);
        Facts { pod_spec: Some("/spec"), hazard, runs_to_completion: true, ..Facts::workload() }
    }

    fn status_health(&self, pod: &Value) -> Health {
        let is_ready = condition_is(&pod["status"], "Ready", "True");
        match pod["status"]["phase"].as_str() {
            Some("Succeeded") => Health::Healthy,
            Some("Failed") => Health::Failed("the pod failed".into()),
            phase => wait_for(phase == Some("Running") && is_ready, "the pod is not ready"),
        }
    }

    fn has_succeeded(&self, status: &Value) -> bool {
        status["phase"] == "Succeeded"
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        let summary = |container: &Value| {
            Value::from_iter(CONTAINER_FIELDS.map(|field| (field, container[field].clone())))
        };
        let containers: Value =
            statuses.merged("/containerStatuses").into_iter().map(summary).collect();
        let phase = statuses.phase(&["Failed", "Pending", "Running", "Succeeded"]);
        let truth = if statuses.is_done() && phase == "Running" { "True" } else { "False" };
        let ready = statuses.condition("Ready", truth, "", "");
        json!({"phase": phase, "containerStatuses": containers, "conditions": [ready]})
    }

    fn replicas(&self, _: &Value) -> Option<i32> {
        Some(1)
    }
}
