use serde::Deserialize;
use serde_json::{Value, json};
use towline_quantity::Resources;

use super::interpreter_for;
use crate::PodSpec;

fn listed(api_version: &str, kind: &str, object: Value) -> String {
    let found = interpreter_for(api_version, kind).dependencies(&object);
    found.iter().map(|found| format!("{}/{}", found.kind, found.name)).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_way_of_naming_an_object_is_found_in_every_workload() {
    let named = |name| json!({"name": name});
    let pod = json!({
        "containers": [{"env": [{"valueFrom": {"configMapKeyRef": named("a")}}, {"value": "plain"}]}],
        "initContainers": [{"envFrom": [{"configMapRef": named("b")}, {"secretRef": named("a")}]}],
        "ephemeralContainers": [{"env": [{"valueFrom": {"secretKeyRef": named("b")}}]}],
        "imagePullSecrets": [named("c"), named("")],
        "serviceAccountName": "robot",
        "volumes": [
            {"configMap": named("c")}, {"secret": {"secretName": "d"}}, {"azureFile": {"secretName": "e"}},
            {"projected": {"sources": [{"configMap": named("d")}, {"secret": named("f")}]}},
            {"csi": {"nodePublishSecretRef": named("g")}}, {"rbd": {"secretRef": named("h")}},
            {"persistentVolumeClaim": {"claimName": "data"}},
        ],
    });
    let expected = "ConfigMap/a ConfigMap/b ConfigMap/c ConfigMap/d PersistentVolumeClaim/data \
        Secret/a Secret/b Secret/c Secret/d Secret/e Secret/f Secret/g Secret/h ServiceAccount/robot";
    let workload = json!({"spec": {"template": {"spec": pod}}});
    for kind in ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"] {
        assert_eq!(listed("apps/v1", kind, workload.clone()), expected);
    }
    assert_eq!(listed("batch/v1", "Job", workload.clone()), expected);
    assert_eq!(listed("batch/v1", "CronJob", json!({"spec": {"jobTemplate": workload}})), expected);
    assert_eq!(listed("v1", "Pod", json!({"spec": pod})), expected);
    assert_eq!(
        listed(
            "networking.k8s.io/v1",
            "Ingress",
            json!({"spec": {"tls": [{"secretName": "a"}, {}]}})
        ),
        "Secret/a"
    );
}

#[test]
fn the_default_account_and_a_claim_template_are_no_dependencies() {
    let pod = json!({"serviceAccountName": "default", "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]});
    let set = json!({"spec": {"template": {"spec": pod}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
    assert_eq!(listed("apps/v1", "StatefulSet", set), "");
}

fn resources(quantities: Value) -> Resources {
    Resources::parse(&serde_json::from_value(quantities).unwrap())
}

#[test]
fn a_pod_asks_for_its_containers_or_its_largest_init_container() {
    let spec = json!({
        "containers": [{"resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "4", "memory": "1Gi"}}}, {"resources": {"requests": {"cpu": "500m"}}}, {}],
        "initContainers": [{"resources": {"requests": {"cpu": "1", "memory": "2Gi"}}}],
        "overhead": {"cpu": "100m"},
    });
    assert_eq!(
        PodSpec::deserialize(spec).unwrap().requests(),
        resources(json!({"cpu": "1600m", "memory": "2Gi"}))
    );
}

#[test]
fn sidecars_and_the_pods_own_resources_count() {
    let asking = |cpu| json!({"resources": {"requests": {"cpu": cpu}}});
    let sidecar = |cpu| json!({"restartPolicy": "Always", "resources": {"limits": {"cpu": cpu}}});
    let limits = json!({"cpu": "8", "memory": "1Gi"});
    for (mut spec, expected) in [
        (json!({"initContainers": [sidecar("2"), sidecar("3")]}), json!({"cpu": "6"})),
        (json!({"initContainers": [sidecar("2"), asking("5")]}), json!({"cpu": "7"})),
        (json!({"initContainers": [asking("5"), sidecar("2")]}), json!({"cpu": "5"})),
        (
            json!({"resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "1"}}),
            json!({"cpu": "5"}),
        ),
        (json!({"resources": {"limits": limits}}), json!({"cpu": "1", "memory": "1Gi"})),
    ] {
        spec["containers"] = json!([asking("1")]);
        assert_eq!(PodSpec::deserialize(&spec).unwrap().requests(), resources(expected), "{spec}");
    }
}
