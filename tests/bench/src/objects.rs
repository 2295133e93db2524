//! The objects that the benchmarks write, and where they live.

use serde_json::{Value, json};

pub(crate) const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";
pub(crate) const WORKS: &str = "/apis/work.karmada.io/v1alpha1/works";
pub(crate) const BINDINGS: &str = "/apis/work.karmada.io/v1alpha2/resourcebindings";
pub(crate) const POLICIES: &str = "/apis/policy.karmada.io/v1alpha1/propagationpolicies";
pub(crate) const CLAIMS: &str = "/api/v1/persistentvolumeclaims";
pub(crate) const SERVICES: &str = "/api/v1/services";
pub(crate) const STATEFUL_SETS: &str = "/apis/apps/v1/statefulsets";
pub(crate) const DATABASES: &str = "/apis/example.com/v1/databases";
pub(crate) const CONFIG_MAPS: &str = "/api/v1/configmaps";
pub(crate) const DEPLOYMENTS: &str = "/apis/apps/v1/deployments";
/// Every template has this label, and a policy selects one value of it.
pub(crate) const LABEL: &str = "bench";

/// One of the collections above, in one namespace.
pub(crate) fn within(collection: &str, namespace: &str) -> String {
    let (group, resource) = collection.rsplit_once('/').unwrap_or_default();
    format!("{group}/namespaces/{namespace}/{resource}")
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// The collection that an object belongs to.
pub(crate) fn path_of(object: &Value) -> String {
    let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    let root = if api_version == "v1" { "api" } else { "apis" };
    let collection = format!("/{root}/{api_version}/{}s", kind.replace("policy", "policie"));
    match text(&object["metadata"]["namespace"]) {
        "" => collection,
        namespace => within(&collection, namespace),
    }
}

pub(crate) fn address_of(object: &Value) -> String {
    format!("{}/{}", path_of(object), name_of(object))
}

pub(crate) fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// With 1 KiB of random hexadecimal.
pub(crate) fn config_map(namespace: &str, name: &str, set: &str) -> Value {
    let payload: String = std::iter::repeat_with(|| fastrand::digit(16)).take(1024).collect();
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"namespace": namespace, "name": name, "labels": {LABEL: set}},
        "data": {"value": "0", "payload": payload},
    })
}

pub(crate) fn config_maps(namespace: &str, count: usize) -> Vec<Value> {
    (0..count).map(|number| config_map(namespace, &format!("item-{number:05}"), "all")).collect()
}

pub(crate) fn deployment(namespace: &str, name: &str, set: &str) -> Value {
    let pod = json!({"containers": [{"name": "app", "image": "example.com/app:1"}], "terminationGracePeriodSeconds": 0});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"namespace": namespace, "name": name, "labels": {LABEL: set}},
        "spec": {
            "replicas": 1, "revisionHistoryLimit": 1,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        },
    })
}

pub(crate) fn claim(namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    })
}

/// A volume that only this claim can bind. No pod really runs, so nothing mounts it.
pub(crate) fn volume(namespace: &str, claim: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolume",
        "metadata": {"name": claim},
        "spec": {
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
            "csi": {"driver": "example.com", "volumeHandle": claim},
            "claimRef": {"namespace": namespace, "name": claim},
        },
    })
}

/// Selects the templates of this one's kind, namespace and label.
pub(crate) fn policy(like: &Value, placement: Value) -> Value {
    let (metadata, set) = (&like["metadata"], &like["metadata"]["labels"][LABEL]);
    let selector = json!({"apiVersion": like["apiVersion"], "kind": like["kind"], "labelSelector": {"matchLabels": {LABEL: set}}});
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
        "metadata": {"namespace": metadata["namespace"], "name": set},
        "spec": {"resourceSelectors": [selector], "placement": placement},
    })
}

pub(crate) fn on(clusters: &[impl AsRef<str>]) -> Value {
    json!({"clusterAffinity": {"clusterNames": clusters.iter().map(AsRef::as_ref).collect::<Vec<_>>()}})
}

/// Null unless the condition is for the object's present generation.
pub(crate) fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let is_current = |stored: &&Value| {
        stored["type"] == kind && stored["observedGeneration"] == object["metadata"]["generation"]
    };
    items(&object["status"]["conditions"]).iter().find(is_current).unwrap_or(&Value::Null)
}

pub(crate) fn holds(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

pub(crate) fn is_ready(object: &Value) -> bool {
    holds(object, "Ready")
}
