use serde_json::{Value, json};

use self::Outcome::{Failed, Healthy, Progressing};
use crate::{Health, interpreter};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Outcome {
    Healthy,
    Progressing,
    Failed,
}

/// Judges generation 2 of an object whose controller has seen it, unless `status` says otherwise.
fn check(group: &str, kind: &str, spec: Value, cases: &[(Value, Outcome)]) {
    for (status, expected) in cases {
        let mut status = status.clone();
        status.as_object_mut().unwrap().entry("observedGeneration").or_insert(2.into());
        let object = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        let (found, why) = match interpreter(group, kind).health(&object) {
            Health::Healthy => (Healthy, String::new()),
            Health::Progressing(why) => (Progressing, why),
            Health::Failed(why) => (Failed, why),
        };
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

#[test]
fn an_api_service_is_healthy_only_while_it_is_available() {
    let available = |truth| json!({"conditions": [{"type": "Available", "status": truth}]});
    let cases =
        [(json!({}), Progressing), (available("False"), Progressing), (available("True"), Healthy)];
    check("apiregistration.k8s.io", "APIService", json!({}), &cases);
}
