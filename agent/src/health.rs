//! Whether an object is healthy, by its kind's rule.

use serde_json::Value;
use towline_proto::v1::Health;

/// What is not healthy, and why.
type Check = Result<(), (Health, String)>;

fn wait_for(done: bool, why: impl FnOnce() -> String) -> Check {
    if done { Ok(()) } else { Err((Health::Progressing, why())) }
}

fn at_least(have: i64, want: i64, what: &str) -> Check {
    wait_for(have >= want, || format!("{have} of {want} {what}"))
}

struct View<'a> {
    spec: &'a Value,
    status: &'a Value,
    generation: i64,
}

impl<'a> View<'a> {
    fn of(object: &'a Value) -> Self {
        Self {
            spec: &object["spec"],
            status: &object["status"],
            generation: object["metadata"]["generation"].as_i64().unwrap_or(0),
        }
    }
}

/// Whether this is a Job that has succeeded or failed for good.
pub(crate) fn has_ended(group: &str, kind: &str, object: &Value) -> bool {
    let holds = |kind| {
        View::of(object).condition(kind).is_some_and(|condition| condition["status"] == "True")
    };
    (group, kind) == ("batch", "Job") && (holds("Complete") || holds("Failed"))
}

pub(crate) fn health(group: &str, kind: &str, object: &Value) -> (Health, String) {
    let view = View::of(object);
    // An expired Job is deleted in the foreground, which says nothing about how it went.
    if !object["metadata"]["deletionTimestamp"].is_null() && !has_ended(group, kind, object) {
        return (Health::Progressing, "the object is being deleted on the member".into());
    }
    let check = match (group, kind) {
        ("apps", "Deployment") => view.deployment(),
        ("apps", "StatefulSet") => view.stateful_set(),
        ("apps", "DaemonSet") => view.daemon_set(),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => view.replica_set(),
        ("batch", "Job") => view.fail_if("Failed", "True"),
        ("", "Pod") => view.pod(),
        ("", "PersistentVolumeClaim") => {
            wait_for(view.status["phase"] == "Bound", || "the claim is not bound".into())
        }
        ("", "Service") if view.spec["type"] == "LoadBalancer" => view.load_balancer(),
        ("networking.k8s.io", "Ingress") => view.load_balancer(),
        ("policy", "PodDisruptionBudget") => view.disruption_budget(),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => view.definition(),
        // Kubernetes' other kinds do not follow the conventions of custom ones.
        _ if !group.contains('.') => Ok(()),
        _ => view.by_convention(),
    };
    check.err().unwrap_or((Health::Healthy, String::new()))
}

impl View<'_> {
    fn count(&self, field: &str) -> i64 {
        self.status[field].as_i64().unwrap_or(0)
    }

    fn replicas(&self) -> i64 {
        self.spec["replicas"].as_i64().unwrap_or(1)
    }

    fn condition(&self, kind: &str) -> Option<&Value> {
        self.status["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
    }

    fn describe(condition: &Value) -> String {
        let text = |field: &str| condition[field].as_str().unwrap_or_default();
        let detail =
            [text("message"), text("reason")].into_iter().find(|detail| !detail.is_empty());
        format!(
            "{} is {}{}",
            text("type"),
            text("status"),
            detail.map(|detail| format!(": {detail}")).unwrap_or_default()
        )
    }

    fn fail_if(&self, kind: &str, status: &str) -> Check {
        self.condition(kind)
            .filter(|c| c["status"] == status)
            .map_or(Ok(()), |c| Err((Health::Failed, Self::describe(c))))
    }

    fn current(&self) -> Check {
        wait_for(self.count("observedGeneration") >= self.generation, || {
            "the member's controller has not seen this change yet".into()
        })
    }

    fn deployment(&self) -> Check {
        self.current()?;
        if let Some(stalled) =
            self.condition("Progressing").filter(|c| c["reason"] == "ProgressDeadlineExceeded")
        {
            return Err((Health::Failed, Self::describe(stalled)));
        }
        let updated = self.count("updatedReplicas");
        let rollout = at_least(updated, self.replicas(), "replicas are updated").and_then(|()| {
            let old = self.count("replicas") - updated;
            wait_for(old <= 0, || format!("old replicas still running: {old}"))?;
            at_least(self.count("availableReplicas"), updated, "updated replicas are available")
        });
        rollout.map_err(|(health, why)| match self.fail_if("ReplicaFailure", "True") {
            Err((_, cause)) => (health, format!("{why}; {cause}")),
            Ok(()) => (health, why),
        })
    }

    fn stateful_set(&self) -> Check {
        self.current()?;
        let updated = self.count("updatedReplicas");
        at_least(updated, self.replicas(), "replicas are updated")?;
        at_least(self.count("availableReplicas"), updated, "updated replicas are available")?;
        let rolled = self.spec["updateStrategy"]["type"] == "OnDelete"
            || self.status["currentRevision"] == self.status["updateRevision"];
        wait_for(rolled, || "the rolling update has not finished".into())
    }

    fn daemon_set(&self) -> Check {
        self.current()?;
        let (desired, updated) =
            (self.count("desiredNumberScheduled"), self.count("updatedNumberScheduled"));
        at_least(updated, desired, "pods are updated")?;
        at_least(self.count("numberAvailable"), updated, "updated pods are available")
    }

    fn replica_set(&self) -> Check {
        self.current()?;
        at_least(self.count("availableReplicas"), self.replicas(), "replicas are available")
    }

    fn pod(&self) -> Check {
        match self.status["phase"].as_str() {
            Some("Succeeded") => Ok(()),
            Some("Failed") => Err((Health::Failed, "the pod failed".into())),
            phase => {
                let ready = self.condition("Ready").is_some_and(|ready| ready["status"] == "True");
                wait_for(phase == Some("Running") && ready, || "the pod is not ready".into())
            }
        }
    }

    fn load_balancer(&self) -> Check {
        let has_address = |ingress: &Value| {
            ["ip", "hostname"]
                .iter()
                .any(|field| ingress[field].as_str().is_some_and(|a| !a.is_empty()))
        };
        let assigned = self.status["loadBalancer"]["ingress"]
            .as_array()
            .is_some_and(|all| all.iter().any(has_address));
        wait_for(assigned, || "the load balancer has no address yet".into())
    }

    fn disruption_budget(&self) -> Check {
        self.current()?;
        at_least(
            self.count("currentHealthy"),
            self.count("desiredHealthy"),
            "required pods are healthy",
        )
    }

    fn definition(&self) -> Check {
        self.fail_if("NamesAccepted", "False")?;
        wait_for(self.condition("Established").is_some_and(|c| c["status"] == "True"), || {
            "the CRD is not established yet".into()
        })
    }

    /// The kstatus conventions. An object that follows none of them is healthy once present.
    fn by_convention(&self) -> Check {
        if self.status["observedGeneration"].is_number() {
            self.current()?;
        }
        self.fail_if("Stalled", "True")?;
        let busy = self.condition("Reconciling").filter(|c| c["status"] == "True");
        let ready = self.condition("Ready");
        if let Some(condition) = busy.or(ready.filter(|c| c["status"] != "True")) {
            return Err((Health::Progressing, Self::describe(condition)));
        }
        let stale = ready
            .and_then(|c| c["observedGeneration"].as_i64())
            .is_some_and(|seen| seen < self.generation);
        wait_for(!stale, || "Ready is from before this change".into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use towline_proto::v1::Health::{Failed, Healthy, Progressing};

    use super::*;

    /// Judges generation 2 of an object whose controller has seen it, unless `status` says otherwise.
    fn check(group: &str, kind: &str, spec: Value, cases: &[(Value, Health)]) {
        for (status, expected) in cases {
            let mut status = status.clone();
            status.as_object_mut().unwrap().entry("observedGeneration").or_insert(2.into());
            let object = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
            let (found, why) = health(group, kind, &object);
            assert_eq!(
                (found, why.is_empty()),
                (*expected, *expected == Healthy),
                "{kind} {status}: {why}"
            );
        }
    }

    fn condition(kind: &str, status: &str) -> Value {
        json!({"conditions": [{"type": kind, "status": status}]})
    }

    #[test]
    fn a_deployment_is_healthy_when_its_rollout_is_done() {
        let counts = |all, updated, available| json!({"replicas": all, "updatedReplicas": updated, "availableReplicas": available});
        let mut unseen = counts(2, 2, 2);
        unseen["observedGeneration"] = 1.into();
        let stalled = json!({"conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]});
        let cases = [
            (counts(2, 2, 2), Healthy),
            (unseen, Progressing),
            (counts(2, 1, 2), Progressing),
            (counts(2, 2, 1), Progressing),
            // The old replica makes up the available count while a new one is broken.
            (counts(3, 2, 2), Progressing),
            (stalled, Failed),
        ];
        check("apps", "Deployment", json!({"replicas": 2}), &cases);
        check("apps", "Deployment", json!({"replicas": 0}), &[(json!({}), Healthy)]);
    }

    #[test]
    fn other_workloads_follow_their_rules() {
        let set = |available, current| json!({"updatedReplicas": 1, "availableReplicas": available, "currentRevision": current, "updateRevision": "new"});
        check(
            "apps",
            "StatefulSet",
            json!({}),
            &[(set(1, "new"), Healthy), (set(0, "new"), Progressing), (set(1, "old"), Progressing)],
        );
        let daemons = |updated, available| json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": updated, "numberAvailable": available});
        check(
            "apps",
            "DaemonSet",
            json!({}),
            &[(daemons(2, 2), Healthy), (daemons(1, 2), Progressing), (daemons(2, 1), Progressing)],
        );
        check(
            "apps",
            "ReplicaSet",
            json!({}),
            &[(json!({"availableReplicas": 1}), Healthy), (json!({}), Progressing)],
        );
        check(
            "batch",
            "Job",
            json!({}),
            &[(json!({"active": 1}), Healthy), (condition("Failed", "True"), Failed)],
        );
        let phase = |phase| json!({"phase": phase});
        check(
            "",
            "Pod",
            json!({}),
            &[
                (phase("Succeeded"), Healthy),
                (phase("Running"), Progressing),
                (phase("Failed"), Failed),
            ],
        );
        check(
            "",
            "PersistentVolumeClaim",
            json!({}),
            &[(phase("Bound"), Healthy), (phase("Pending"), Progressing)],
        );
        check(
            "policy",
            "PodDisruptionBudget",
            json!({}),
            &[(json!({}), Healthy), (json!({"desiredHealthy": 1}), Progressing)],
        );
    }

    #[test]
    fn only_a_load_balancer_waits_for_an_address() {
        let cases = [
            (json!({"loadBalancer": {"ingress": [{"hostname": "lb"}]}}), Healthy),
            (json!({}), Progressing),
        ];
        check("", "Service", json!({"type": "LoadBalancer"}), &cases);
        check("networking.k8s.io", "Ingress", json!({}), &cases);
        check("", "Service", json!({"type": "ClusterIP"}), &[(json!({}), Healthy)]);
    }

    #[test]
    fn a_custom_resource_is_judged_by_convention() {
        let cases = [
            (json!({"observedGeneration": null}), Healthy),
            (json!({"conditions": "nonsense"}), Healthy),
            (json!({"observedGeneration": 1}), Progressing),
            (condition("Ready", "True"), Healthy),
            (condition("Ready", "Unknown"), Progressing),
            (
                json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}),
                Progressing,
            ),
            (condition("Reconciling", "True"), Progressing),
            (condition("Stalled", "True"), Failed),
        ];
        check("example.com", "Widget", json!({}), &cases);
    }
}
