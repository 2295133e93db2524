//! Deployments, ReplicaSets and ReplicationControllers.

use serde_json::{Value, json};

use crate::aggregate::{Statuses, number};
use crate::facts::{Facts, Hazard};
use crate::health::{self, Health, at_least, count, desired_replicas, observed, wait_for};
use crate::interpreter::Interpreter;
use crate::json::{int32, remove};
use crate::pod_spec::{EPHEMERAL_VOLUMES, volume_hazard};

const REVISION_ANNOTATIONS: [&str; 2] =
    ["deployment.kubernetes.io/revision", "deployment.kubernetes.io/revision-history"];

pub(super) struct Deployment;
pub(super) struct ReplicaSet;
pub(super) struct ReplicationController;

impl Interpreter for Deployment {
    fn facts(&self) -> Facts {
        Facts {
            can_retain_replicas: true,
            adopts_pods: true,
            rolls_pods: true,
            ..Facts::workload()
        }
    }

    fn status_health(&self, deployment: &Value) -> Health {
        let health = match health::condition(&deployment["status"], "Progressing") {
            Some(condition) if condition["reason"] == "ProgressDeadlineExceeded" => {
                Health::Failed(health::describe(condition))
            }
            _ => rollout_health(deployment),
        };
        let health = match (health, self.remark(deployment)) {
            (Health::Progressing(why), Some(paused)) => {
                Health::Progressing(format!("{paused}; {why}"))
            }
            (Health::Failed(why), Some(paused)) => Health::Failed(format!("{paused}; {why}")),
            (health, _) => health,
        };
        observed(deployment).and(health)
    }

    fn remark(&self, deployment: &Value) -> Option<String> {
        (deployment["spec"]["paused"] == true).then(|| "the Deployment is paused".into())
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        let mut status = statuses.replica_counts(&["updatedReplicas", "unavailableReplicas"]);
        let is_done = statuses.is_done();
        if is_done {
            status["unavailableReplicas"] = 0.into();
        }
        let is_available = statuses.all(|cluster| {
            cluster.reachable && health::condition_is(&cluster.status, "Available", "True")
        });
        let available = if is_done || is_available {
            statuses.condition("Available", "True", "MinimumReplicasAvailable", "")
        } else {
            statuses.condition("Available", "False", "MinimumReplicasUnavailable", "")
        };
        let (truth, reason) = if is_done {
            ("True", "NewReplicaSetAvailable")
        } else if statuses.is_stalled() {
            ("False", "ProgressDeadlineExceeded")
        } else {
            ("True", "ReplicaSetUpdated")
        };
        let progressing = statuses.condition("Progressing", truth, reason, statuses.ready_message);
        status["conditions"] = json!([available, progressing]);

        // This is the test of `kubectl rollout status`.
        let updated = number(&status["updatedReplicas"]);
        let looks_done = truth == "True"
            && updated >= statuses.desired_replicas()
            && number(&status["replicas"]) <= updated
            && number(&status["availableReplicas"]) >= updated;
        status["observedGeneration"] = statuses.observed_generation(looks_done).into();
        status
    }

    fn replicas(&self, deployment: &Value) -> Option<i32> {
        int32(&deployment["spec"]["replicas"])
    }

    fn hazard(&self, deployment: &Value) -> Option<Hazard> {
        let recreates = deployment["spec"]["strategy"]["type"] == "Recreate";
        volume_hazard(deployment, self.pod_spec(deployment), &EPHEMERAL_VOLUMES)
            .or(recreates.then_some(Hazard::MustNotRunTwice))
    }

    fn prune(&self, deployment: &mut Value, _: &Value) {
        remove(deployment, "/metadata/annotations", &REVISION_ANNOTATIONS);
    }
}

fn rollout_health(deployment: &Value) -> Health {
    let updated = count(deployment, "updatedReplicas");
    let available = count(deployment, "availableReplicas");
    let old = count(deployment, "replicas").saturating_sub(updated);
    let rollout = at_least(updated, desired_replicas(deployment), "replicas are updated")
        .and(wait_for(old <= 0, &format!("old replicas still running: {old}")))
        .and(at_least(available, updated, "updated replicas are available"));
    match (rollout, health::fail_if(deployment, "ReplicaFailure", "True")) {
        (Health::Progressing(why), Health::Failed(cause)) => {
            Health::Progressing(format!("{why}; {cause}"))
        }
        (rollout, _) => rollout,
    }
}

impl Interpreter for ReplicaSet {
    fn facts(&self) -> Facts {
        Facts { adopts_pods: true, ..Facts::workload() }
    }

    fn status_health(&self, set: &Value) -> Health {
        let available = count(set, "availableReplicas");
        observed(set).and(at_least(available, desired_replicas(set), "replicas are available"))
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        statuses.replica_status(&["fullyLabeledReplicas"])
    }

    fn replicas(&self, set: &Value) -> Option<i32> {
        int32(&set["spec"]["replicas"])
    }
}

impl Interpreter for ReplicationController {
    fn facts(&self) -> Facts {
        Facts { aggregates_status: false, ..Facts::workload() }
    }

    fn status_health(&self, controller: &Value) -> Health {
        ReplicaSet.status_health(controller)
    }
}
