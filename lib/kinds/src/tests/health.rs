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

#[test]
fn a_partition_that_is_reached_is_healthy() {
    let set = |all, updated, available, current| json!({"replicas": all, "updatedReplicas": updated, "availableReplicas": available, "currentRevision": current, "updateRevision": "new"});
    let spec = |partition| json!({"replicas": 3, "ordinals": {"start": 5}, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
    let cases = [
        (set(3, 1, 3, "old"), Healthy),
        (set(3, 0, 3, "old"), Progressing),
        (set(3, 1, 2, "old"), Progressing),
        (set(4, 1, 4, "old"), Progressing),
        // The change was taken back, and the canary still has it.
        (set(3, 2, 3, "new"), Progressing),
        (set(3, 3, 3, "new"), Healthy),
    ];
    check("apps", "StatefulSet", spec(2), &cases);
    let cases = [(set(3, 0, 3, "old"), Healthy), (set(2, 0, 2, "old"), Progressing)];
    check("apps", "StatefulSet", spec(7), &cases);
}

#[test]
fn an_edit_under_on_delete_is_healthy_and_says_that_pods_are_old() {
    let spec = json!({"replicas": 2, "updateStrategy": {"type": "OnDelete"}});
    let status = |available| json!({"replicas": 2, "availableReplicas": available, "desiredNumberScheduled": 2, "currentNumberScheduled": 2, "numberAvailable": available});
    for kind in ["StatefulSet", "DaemonSet"] {
        check("apps", kind, spec.clone(), &[(status(2), Healthy), (status(1), Progressing)]);
        assert_eq!(
            interpreter("apps", kind).remark(&json!({"spec": spec, "status": status(2)})).unwrap(),
            "pods that keep an earlier revision until they are deleted: 2"
        );
    }
}

#[test]
fn a_paused_deployment_says_so() {
    let paused = |updated| json!({"spec": {"paused": true}, "status": {"replicas": 1, "updatedReplicas": updated, "availableReplicas": 1}});
    let kind = interpreter("apps", "Deployment");
    let why = "the Deployment is paused; 0 of 1 replicas are updated";
    assert_eq!(kind.health(&paused(0)), Health::Progressing(why.into()));
    assert_eq!(kind.health(&paused(1)), Health::Healthy);
    assert_eq!(kind.remark(&paused(1)).unwrap(), "the Deployment is paused");
}

#[test]
fn a_job_is_healthy_once_a_pod_is_ready_or_has_succeeded() {
    let cases = [
        (json!({}), Progressing),
        (json!({"active": 1, "ready": 0}), Progressing),
        (json!({"active": 1, "ready": 1}), Healthy),
        (json!({"ready": 0, "uncountedTerminatedPods": {"succeeded": ["uid"]}}), Healthy),
        (json!({"ready": 0, "succeeded": 1}), Healthy),
        (condition("Complete", "True"), Healthy),
        (condition("FailureTarget", "True"), Failed),
    ];
    check("batch", "Job", json!({}), &cases);
    for spec in [json!({"suspend": true}), json!({"parallelism": 0})] {
        check("batch", "Job", spec, &[(json!({}), Healthy), (condition("Failed", "True"), Failed)]);
    }
    let must_settle =
        |status| interpreter("batch", "Job").proven_uptime(&json!({"status": status}));
    assert!(must_settle(json!({"active": 1, "ready": 1})).is_some());
    assert!(must_settle(json!({"succeeded": 1})).is_none());
}

#[test]
fn an_indexed_job_cannot_be_divided() {
    let why = |mode| {
        interpreter("batch", "Job").why_indivisible(&json!({"spec": {"completionMode": mode}}))
    };
    assert!(why("Indexed").unwrap().contains("some indexes would run twice"));
    assert_eq!(why("NonIndexed"), None);
}

#[test]
fn only_a_claim_that_nothing_has_acted_on_may_be_waiting_for_a_pod() {
    let kind = interpreter("", "PersistentVolumeClaim");
    let claim = json!({"metadata": {}, "spec": {"storageClassName": "late"}, "status": {"phase": "Pending"}});
    assert_eq!(kind.awaited_class(&claim), Some("late"));
    for (part, field, value) in [
        ("metadata", "annotations", json!({"volume.kubernetes.io/selected-node": "n"})),
        ("metadata", "deletionTimestamp", json!("2026-01-01T00:00:00Z")),
        ("spec", "volumeName", json!("chosen")),
        ("spec", "storageClassName", json!("")),
        ("status", "phase", json!("Lost")),
    ] {
        let mut claim = claim.clone();
        claim[part][field] = value;
        assert_eq!(kind.awaited_class(&claim), None, "{field}");
    }
}

#[test]
fn a_pods_status_leaves_the_member_without_its_containers_messages() {
    let status = |ended: serde_json::Value| {
        let container = json!({"state": {"terminated": ended}, "lastState": {"terminated": ended}});
        json!({"containerStatuses": [container], "initContainerStatuses": [container]})
    };
    let logged = status(json!({"exitCode": 1, "message": "password=hunter2"}));
    assert_eq!(*crate::interpreter("", "Pod").reportable(&logged), status(json!({"exitCode": 1})));
}
