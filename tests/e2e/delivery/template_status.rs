//! What kubectl says when it is pointed at the hub.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn the_example_is_done_when_the_members_are_and_no_sooner() {
    let (fleet, ns) = (shared(), "reports");
    let viewer = at("deployments", ns, "viewer");
    let rollout =
        || fleet.hub.try_kubectl("-n reports rollout status deployment/viewer --timeout=80s", "");
    fleet.hub.kubectl("apply -f deploy/examples/status.yaml");
    eventually(rollout);
    assert_eq!(
        fleet.copies(&viewer).map(|copy| copy["status"]["availableReplicas"].clone()),
        [2, 2, 2]
    );
    assert_has(&fleet.hub.kubectl("-n reports get deployment/viewer"), " 2/2 ");
    fleet.hub.kubectl("-n reports wait --for=condition=Complete job/export --timeout=80s");
    assert_eq!(
        fleet.copies(&at("jobs", ns, "export")).map(|copy| copy["status"]["succeeded"].clone()),
        [1, 1, 1]
    );

    let broken = replacing("member3", IMAGE, "broken".into());
    fleet
        .hub
        .apply(&[override_policy(ns, with(broken, selecting(&[deployment(ns, "viewer", 0)])))]);
    fleet.hub.patch(&viewer, set_image("example.com/viewer:v2"));
    assert_has(&rollout().unwrap_err(), "exceeded its progress deadline");
    fleet.hub.delete(&at("overridepolicies", ns, "all"));
    eventually(rollout);
    assert!(
        fleet.copies(&viewer).iter().all(|copy| copy["spec"].to_string().contains("viewer:v2")
            && copy["status"]["replicas"] == 2)
    );
}

/// The API server validates each kind's status in its own way.
#[test]
fn the_hubs_server_accepts_every_kinds_status() {
    let (fleet, ns) = (shared(), "statuses");
    let like = |kind: &str, spec: Value| {
        with(deployment(ns, &kind.to_lowercase(), 1), json!({"kind": kind, "spec": spec}))
    };
    let storage = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": ns});
    let target = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "statefulset"});
    let volume = object(
        "v1",
        "PersistentVolume",
        "",
        ns,
        json!({"spec": with(storage.clone(), json!({"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}))}),
    );
    let mut daemons = like("DaemonSet", json!({}));
    daemons["spec"].as_object_mut().unwrap().remove("replicas");
    let objects = [
        like("StatefulSet", json!({})),
        like("ReplicaSet", json!({})),
        daemons,
        with_container(job(ns, "failing", json!({"backoffLimit": 0})), json!({"image": "broken"})),
        object(
            "batch/v1",
            "CronJob",
            ns,
            "x",
            json!({"spec": {"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": job(ns, "x", json!({}))["spec"]}}}),
        ),
        object("v1", "Pod", ns, "x", json!({"spec": pod_template("x")["spec"]})),
        object(
            "v1",
            "Service",
            ns,
            "x",
            json!({"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}),
        ),
        object(
            "networking.k8s.io/v1",
            "Ingress",
            ns,
            "x",
            json!({"spec": {"defaultBackend": {"service": {"name": "x", "port": {"number": 80}}}}}),
        ),
        object(
            "v1",
            "PersistentVolumeClaim",
            ns,
            "x",
            json!({"spec": with(storage, json!({"resources": {"requests": {"storage": "1Gi"}}}))}),
        ),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            ns,
            "x",
            json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "statefulset"}}}}),
        ),
        object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            ns,
            "x",
            json!({"spec": {"scaleTargetRef": target, "maxReplicas": 1}}),
        ),
    ];
    fleet.hub.apply(
        &[
            &[
                namespace(ns),
                volume.clone(),
                cluster_policy(ns, selecting(&[volume])),
                policy(ns, selecting(&objects)),
            ],
            &objects[..],
        ]
        .concat(),
    );
    for (index, member) in fleet.members.iter().enumerate() {
        for (resource, status) in [
            (
                "services",
                json!({"loadBalancer": {"ingress": [{"ip": format!("192.0.2.{index}")}]}}),
            ),
            (
                "ingresses.networking.k8s.io",
                json!({"loadBalancer": {"ingress": [{"hostname": "same.example.com"}]}}),
            ),
            ("cronjobs", json!({"lastScheduleTime": format!("202{index}-01-01T00:00:00Z")})),
        ] {
            member.until_present(&at(resource, ns, "x"));
            member.patch_status(&at(resource, ns, "x"), status);
        }
    }

    for (resource, name, pointer, expected) in [
        ("replicasets", "replicaset", "/status/availableReplicas", json!(1)),
        ("daemonsets", "daemonset", "/status/numberAvailable", json!(3)),
        ("jobs", "failing", "/status/conditions/1/type", json!("Failed")),
        ("cronjobs", "x", "/status/lastScheduleTime", json!("2022-01-01T00:00:00Z")),
        ("pods", "x", "/status/containerStatuses/2/ready", json!(true)),
        ("services", "x", "/status/loadBalancer/ingress/2/ip", json!("192.0.2.2")),
        (
            "ingresses.networking.k8s.io",
            "x",
            "/status/loadBalancer/ingress",
            json!([{"hostname": "same.example.com"}]),
        ),
        ("persistentvolumeclaims", "x", "/status/phase", json!("Bound")),
        ("poddisruptionbudgets.policy", "x", "/status/currentHealthy", json!(3)),
        (
            "poddisruptionbudgets.policy",
            "x",
            "/status/conditions/0/reason",
            json!("InsufficientPods"),
        ),
        ("horizontalpodautoscalers.autoscaling", "x", "/status/currentReplicas", json!(3)),
    ] {
        fleet.hub.until(&at(resource, ns, name), |template| {
            template.pointer(pointer) == Some(&expected)
        });
    }
    fleet
        .hub
        .until(&at("persistentvolumes", "", ns), |volume| volume["status"]["phase"] == "Bound");
    for workload in ["statefulset/statefulset", "daemonset/daemonset"] {
        fleet.hub.kubectl(&format!("-n {ns} rollout status {workload} --timeout=80s"));
    }
}
