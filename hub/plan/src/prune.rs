//! What of a template is the user's content, and what is the hub's own.

use serde_json::Value;
use towline_api::keys::{SKIP_NAMESPACE, TOWLINE_PREFIX};
use towline_api::object::ObjectKey;

/// Labels and annotations that describe the object's life on the hub.
const HUB_KEYS: [&str; 4] = [
    TOWLINE_PREFIX,
    "propagationpolicy.karmada.io/",
    "clusterpropagationpolicy.karmada.io/",
    "kubectl.kubernetes.io/last-applied-configuration",
];

/// Strips what no kind's copy should have.
pub(crate) fn prune_metadata(object: &mut Value) {
    take(object, "", "status");
    retain(object, "/metadata", |field| {
        ["name", "namespace", "labels", "annotations"].contains(&field)
    });
    for map in ["labels", "annotations"] {
        retain(object, &format!("/metadata/{map}"), |name| {
            !HUB_KEYS.iter().any(|prefix| name.starts_with(prefix))
        });
        drop_if_empty(object, "/metadata", map);
    }
}

pub(crate) fn without_karmadas_keys(mut object: Value) -> Value {
    for map in ["labels", "annotations"] {
        retain(&mut object, &format!("/metadata/{map}"), |name| {
            !name.contains(".karmada.io") || name == SKIP_NAMESPACE
        });
        drop_if_empty(&mut object, "/metadata", map);
    }
    object
}

/// Whether the object on the hub may have something at this pointer that was pruned.
pub(crate) fn is_pruned(key: &ObjectKey, pointer: &str) -> bool {
    let steps: Vec<_> = pointer.split('/').skip(1).collect();
    match (key.kind.as_str(), &steps[..]) {
        ("Service", ["spec", "ports", _, "nodePort"]) => true,
        ("Service", ["spec", field]) => {
            ["clusterIP", "clusterIPs", "healthCheckNodePort", "ipFamilies", "ipFamilyPolicy"]
                .contains(field)
        }
        ("Job", ["spec", "selector"]) | (_, ["status"]) => true,
        (_, ["metadata", "annotations", name]) => {
            HUB_KEYS.iter().any(|prefix| name.replace("~1", "/").starts_with(prefix))
        }
        _ => false,
    }
}

/// Strips what the hub's API server or controllers set, leaving what a member should get.
pub(crate) fn prune(key: &ObjectKey, object: &mut Value) {
    let managed_fields = take(object, "/metadata", "managedFields").unwrap_or_default();
    prune_metadata(object);
    let annotations =
        |object: &mut Value, names: &[&str]| drop_all(object, "/metadata/annotations", names);

    match (key.group.as_str(), key.kind.as_str()) {
        ("apps", "Deployment") => {
            annotations(
                object,
                &["deployment.kubernetes.io/revision", "deployment.kubernetes.io/revision-history"],
            );
        }
        ("batch", "Job") if object["spec"]["manualSelector"] != true => prune_job(object),
        ("", "Service") => prune_service(object, &managed_fields),
        ("", "Namespace") => {
            take(object, "", "spec");
            take(object, "/metadata/labels", "kubernetes.io/metadata.name");
        }
        ("", "ServiceAccount") => {
            let generated = format!("{}-token-", key.name);
            if let Some(Value::Array(secrets)) = object.get_mut("secrets") {
                secrets.retain(|secret| {
                    !secret["name"].as_str().is_some_and(|name| name.starts_with(&generated))
                });
            }
            drop_if_empty(object, "", "secrets");
        }
        // The data is a credential for the hub.
        ("", "Secret") if object["type"] == "kubernetes.io/service-account-token" => {
            take(object, "", "data");
            annotations(object, &["kubernetes.io/service-account.uid"]);
            retain(object, "/metadata/labels", |name| {
                !name.starts_with("kubernetes.io/legacy-token-")
            });
        }
        ("", "PersistentVolumeClaim") => {
            annotations(object, &["volume.kubernetes.io/selected-node"])
        }
        ("rbac.authorization.k8s.io", "ClusterRole") if object["aggregationRule"].is_object() => {
            take(object, "", "rules");
        }
        _ => {}
    }
    drop_if_empty(object, "/metadata", "labels");
    drop_if_empty(object, "/metadata", "annotations");
}

fn prune_job(job: &mut Value) {
    let generated = [
        "controller-uid",
        "job-name",
        "batch.kubernetes.io/controller-uid",
        "batch.kubernetes.io/job-name",
    ];
    take(job, "/spec", "selector");
    drop_all(job, "/spec/template/metadata/labels", &generated);
    drop_if_empty(job, "/spec/template/metadata", "labels");
    // A Job without labels is given its pods'.
    drop_all(job, "/metadata/labels", &generated);
}

/// The server allocates after it has noted who wrote what, so an allocated field has no manager.
fn prune_service(service: &mut Value, managed_fields: &Value) {
    let written = |path: &[&str]| {
        managed_fields.as_array().into_iter().flatten().any(|entry| {
            !path.iter().fold(&entry["fieldsV1"]["f:spec"], |fields, step| &fields[step]).is_null()
        })
    };
    if service["spec"]["clusterIP"] != "None" {
        drop_all(service, "/spec", &["clusterIP", "clusterIPs"]);
    }
    for field in ["healthCheckNodePort", "ipFamilies", "ipFamilyPolicy"] {
        if !written(&[&format!("f:{field}")]) {
            take(service, "/spec", field);
        }
    }
    for port in
        service.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten()
    {
        let item = format!(r#"k:{{"port":{},"protocol":{}}}"#, port["port"], port["protocol"]);
        if !written(&["f:ports", &item, "f:nodePort"]) {
            take(port, "", "nodePort");
        }
    }
}

fn take(object: &mut Value, parent: &str, field: &str) -> Option<Value> {
    object.pointer_mut(parent)?.as_object_mut()?.remove(field)
}

fn retain(object: &mut Value, map: &str, keep: impl Fn(&str) -> bool) {
    if let Some(Value::Object(map)) = object.pointer_mut(map) {
        map.retain(|name, _| keep(name));
    }
}

fn drop_all(object: &mut Value, map: &str, names: &[&str]) {
    retain(object, map, |name| !names.contains(&name));
}

fn drop_if_empty(object: &mut Value, parent: &str, field: &str) {
    let empty = |value: &Value| {
        value.as_object().is_some_and(|map| map.is_empty())
            || value.as_array().is_some_and(Vec::is_empty)
    };
    if object.pointer(parent).is_some_and(|parent| empty(&parent[field])) {
        take(object, parent, field);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pruned(api_version: &str, kind: &str, mut object: Value) -> Value {
        prune(&ObjectKey::new(api_version, kind, "shop", "cart"), &mut object);
        object
    }

    #[test]
    fn only_the_users_metadata_is_left() {
        let object = json!({"status": {"a": 1}, "data": {"k": "v"}, "metadata": {
            "name": "cart", "uid": "u", "resourceVersion": "1", "finalizers": ["f"], "ownerReferences": [{}],
            "labels": {"app.kubernetes.io/name": "cart", "towline.dev/managed": "true"},
            "annotations": {
                "kubectl.kubernetes.io/last-applied-configuration": "{}",
                "propagationpolicy.karmada.io/name": "p",
            },
        }});
        let metadata = json!({"name": "cart", "labels": {"app.kubernetes.io/name": "cart"}});
        assert_eq!(
            pruned("v1", "ConfigMap", object),
            json!({"data": {"k": "v"}, "metadata": metadata})
        );
    }

    #[test]
    fn a_service_keeps_only_the_node_ports_that_the_user_wrote() {
        let owned = json!({"f:spec": {"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {"f:nodePort": {}}}}});
        let service = json!({"metadata": {"managedFields": [{"fieldsV1": owned}]}, "spec": {
            "clusterIP": "10.0.0.9", "clusterIPs": ["10.0.0.9"], "ipFamilies": ["IPv4"], "healthCheckNodePort": 31000,
            "ports": [{"port": 80, "protocol": "TCP", "nodePort": 30080}, {"port": 81, "protocol": "TCP", "nodePort": 32111}],
        }});
        let ports = json!([{"port": 80, "protocol": "TCP", "nodePort": 30080}, {"port": 81, "protocol": "TCP"}]);
        assert_eq!(pruned("v1", "Service", service)["spec"], json!({"ports": ports}));
        let headless = json!({"spec": {"clusterIP": "None", "clusterIPs": ["None"]}});
        assert_eq!(pruned("v1", "Service", headless.clone()), headless);
    }

    #[test]
    fn a_job_loses_its_generated_selector_and_keeps_its_ttl() {
        let job = |manual| {
            json!({"spec": {
                "manualSelector": manual, "ttlSecondsAfterFinished": 5,
                "selector": {"matchLabels": {"controller-uid": "u"}},
                "template": {"metadata": {"labels": {"controller-uid": "u", "job-name": "cart", "app": "cart"}}},
            }})
        };
        let spec = json!({"manualSelector": false, "ttlSecondsAfterFinished": 5, "template": {"metadata": {"labels": {"app": "cart"}}}});
        assert_eq!(pruned("batch/v1", "Job", job(false))["spec"], spec);
        assert_eq!(pruned("batch/v1", "Job", job(true)), job(true));
    }

    #[test]
    fn the_hubs_credentials_and_computed_rules_stay_on_the_hub() {
        let token =
            json!({"type": "kubernetes.io/service-account-token", "data": {"token": "aHVi"}});
        assert!(pruned("v1", "Secret", token)["data"].is_null());
        let role = json!({"aggregationRule": {}, "rules": [{}]});
        assert!(pruned("rbac.authorization.k8s.io/v1", "ClusterRole", role)["rules"].is_null());
    }
}
