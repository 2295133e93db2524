//! What a workload's pods ask for, and which other objects they name.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;
use towline_api::object::{LocalReference, ObjectKey};
use towline_resources::{PodSpec, Resources};

const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
/// The volume sources that name a Secret in `secretRef`.
const DRIVERS: [&str; 7] =
    ["cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"];
/// The volume sources that are made anew for each pod, with no volume claim.
const PASSING_VOLUMES: [&str; 8] =
    ["configMap", "csi", "downwardAPI", "emptyDir", "gitRepo", "image", "projected", "secret"];

/// Where a built-in workload keeps its pod spec.
pub(crate) fn spec_pointer(key: &ObjectKey) -> Option<&'static str> {
    match (key.group.as_str(), key.kind.as_str()) {
        ("", "Pod") => Some("/spec"),
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Some("/spec/template/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        _ => None,
    }
}

fn spec<'a>(key: &ObjectKey, object: &'a Value) -> &'a Value {
    spec_pointer(key).and_then(|pointer| object.pointer(pointer)).unwrap_or(&Value::Null)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(crate) fn requests(key: &ObjectKey, object: &Value) -> Resources {
    PodSpec::deserialize(spec(key, object)).unwrap_or_default().requests()
}

/// Whether it keeps data on its cluster, which a copy elsewhere would not have.
pub(crate) fn uses_claim(key: &ObjectKey, object: &Value) -> bool {
    items(&object["spec"]["volumeClaimTemplates"]).next().is_some()
        || items(&spec(key, object)["volumes"])
            .any(|volume| volume["persistentVolumeClaim"].is_object())
}

/// Whether its pods mount something that outlasts them. A DaemonSet's host paths are its nodes' own.
pub(crate) fn has_lasting_volume(key: &ObjectKey, object: &Value) -> bool {
    let is_passing = |field: &String| {
        field == "name"
            || PASSING_VOLUMES.contains(&field.as_str())
            || field == "hostPath" && key.kind == "DaemonSet"
    };
    let volumes = items(&spec(key, object)["volumes"]).filter_map(Value::as_object);
    !volumes.flat_map(|volume| volume.keys()).all(is_passing)
}

/// Whether it is of a kind that `dependencies` finds.
pub(crate) fn can_name(key: &ObjectKey) -> bool {
    ["ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"]
        .iter()
        .any(|kind| key.is("", kind))
}

pub(crate) fn dependencies(key: &ObjectKey, object: &Value) -> BTreeSet<LocalReference> {
    let (pod, mut found) = (spec(key, object), BTreeSet::new());
    let mut note = |kind: &str, name: &Value| {
        let name = name.as_str().filter(|name| !name.is_empty());
        found.extend(name.map(|name| LocalReference {
            group: String::new(),
            kind: kind.into(),
            name: name.into(),
        }));
    };
    for container in CONTAINER_LISTS.iter().flat_map(|list| items(&pod[list])) {
        for source in items(&container["env"]).map(|variable| &variable["valueFrom"]) {
            note("ConfigMap", &source["configMapKeyRef"]["name"]);
            note("Secret", &source["secretKeyRef"]["name"]);
        }
        for source in items(&container["envFrom"]) {
            note("ConfigMap", &source["configMapRef"]["name"]);
            note("Secret", &source["secretRef"]["name"]);
        }
    }
    for volume in items(&pod["volumes"]) {
        note("ConfigMap", &volume["configMap"]["name"]);
        note("Secret", &volume["secret"]["secretName"]);
        note("Secret", &volume["azureFile"]["secretName"]);
        note("Secret", &volume["csi"]["nodePublishSecretRef"]["name"]);
        DRIVERS.iter().for_each(|driver| note("Secret", &volume[driver]["secretRef"]["name"]));
        for source in items(&volume["projected"]["sources"]) {
            note("ConfigMap", &source["configMap"]["name"]);
            note("Secret", &source["secret"]["name"]);
        }
        let claim = &volume["persistentVolumeClaim"]["claimName"];
        if !items(&object["spec"]["volumeClaimTemplates"])
            .any(|template| template["metadata"]["name"] == *claim)
        {
            note("PersistentVolumeClaim", claim);
        }
    }
    items(&pod["imagePullSecrets"]).for_each(|secret| note("Secret", &secret["name"]));
    if pod["serviceAccountName"] != "default" {
        note("ServiceAccount", &pod["serviceAccountName"]);
    }
    if key.is("networking.k8s.io", "Ingress") {
        items(&object["spec"]["tls"]).for_each(|tls| note("Secret", &tls["secretName"]));
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn listed(api_version: &str, kind: &str, object: Value) -> String {
        let found = dependencies(&ObjectKey::new(api_version, kind, "shop", "cart"), &object);
        found
            .iter()
            .map(|found| format!("{}/{}", found.kind, found.name))
            .collect::<Vec<_>>()
            .join(" ")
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
        assert_eq!(
            listed("batch/v1", "CronJob", json!({"spec": {"jobTemplate": workload}})),
            expected
        );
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
}
