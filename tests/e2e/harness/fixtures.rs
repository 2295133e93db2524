//! Objects to apply, and questions to ask of them.

use std::path::Path;

use serde_json::{Value, json};
use towline_bench::upgrade::Recording;

use super::paths::{Ref, at};

/// The JSON pointer to the image of a workload's first container.
pub(crate) const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// An object with the given top-level fields. The namespace may be empty.
pub(crate) fn object(api_version: &str, kind: &str, ns: &str, name: &str, fields: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !ns.is_empty() {
        object["metadata"]["namespace"] = ns.into();
    }
    with(object, fields)
}

/// Merges `more` into `base`.
pub(crate) fn with(mut base: Value, more: Value) -> Value {
    match more {
        Value::Object(fields) if base.is_object() => {
            for (key, value) in fields {
                base[&key] = with(base[&key].take(), value);
            }
            base
        }
        other => other,
    }
}

pub(crate) fn named(name: &str, object: Value) -> Value {
    with(object, json!({"metadata": {"name": name}}))
}

pub(crate) fn hub_only(object: Value) -> Value {
    with(object, json!({"metadata": {"labels": {"towline.dev/hub-only": "true"}}}))
}

pub(crate) fn list_of(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

pub(crate) fn namespace(name: &str) -> Value {
    object("v1", "Namespace", "", name, json!({}))
}

pub(crate) fn config_map(ns: &str, name: &str) -> Value {
    object("v1", "ConfigMap", ns, name, json!({"data": {"colour": "red"}}))
}

pub(crate) fn pod_template(name: &str) -> Value {
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "example.com/app:v1"}]}})
}

pub(crate) fn deployment(ns: &str, name: &str, replicas: i32) -> Value {
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pod_template(name)});
    object("apps/v1", "Deployment", ns, name, json!({"spec": spec}))
}

pub(crate) fn job(ns: &str, name: &str, spec: Value) -> Value {
    let template = with(pod_template(name), json!({"spec": {"restartPolicy": "Never"}}));
    object("batch/v1", "Job", ns, name, json!({"spec": with(json!({"template": template}), spec)}))
}

pub(crate) fn service(ns: &str, name: &str) -> Value {
    object("v1", "Service", ns, name, json!({"spec": {"ports": [{"port": 80}]}}))
}

/// Of the storage class that has its namespace's name.
pub(crate) fn claim(ns: &str, name: &str) -> Value {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
        "storageClassName": ns,
    });
    object("v1", "PersistentVolumeClaim", ns, name, json!({"spec": spec}))
}

/// It deletes its claims when it is deleted.
pub(crate) fn stateful_set(ns: &str, name: &str) -> Value {
    let spec = json!({
        "selector": {"matchLabels": {"app": name}},
        "template": pod_template(name),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim(ns, "")["spec"]}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
    });
    object("apps/v1", "StatefulSet", ns, name, json!({"spec": spec}))
}

/// `owner` is as it was read.
pub(crate) fn owned_by(object: Value, owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
    });
    with(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

pub(crate) fn secret(ns: &str, name: &str, password: &str) -> Value {
    object("v1", "Secret", ns, name, json!({"stringData": {"password": password}}))
}

/// A Work for member1 as a person might write it, whose manifest no API server has tidied.
pub(crate) fn raw_work(name: &str, manifest: Value, strategy: Value) -> Value {
    let spec =
        json!({"workload": {"manifests": [manifest]}, "towline": {"applyStrategy": strategy}});
    object("work.karmada.io/v1alpha1", "Work", "karmada-es-member1", name, json!({"spec": spec}))
}

pub(crate) fn colour(colour: &str) -> Value {
    json!({"data": {"colour": colour}})
}

pub(crate) fn set_image(image: &str) -> Value {
    json!([{"op": "replace", "path": IMAGE, "value": image}])
}

/// A namespaced CRD of any shape, served at `v1`.
pub(crate) fn definition(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        &format!("{plural}.{group}"),
        json!({"spec": spec}),
    )
}

pub(crate) fn definition_with_status(group: &str, kind: &str) -> Value {
    let mut crd = definition(group, kind);
    crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    crd
}

/// The policy `all`, which selects a namespace's Deployments and ConfigMaps unless `spec` says otherwise.
pub(crate) fn policy(ns: &str, spec: Value) -> Value {
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}, {"apiVersion": "v1", "kind": "ConfigMap"}]);
    let spec = with(json!({"resourceSelectors": selectors}), spec);
    object("policy.karmada.io/v1alpha1", "PropagationPolicy", ns, "all", json!({"spec": spec}))
}

/// Selects each of these objects by name.
pub(crate) fn selecting(objects: &[Value]) -> Value {
    let selector = |object: &Value| json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": object["metadata"]["name"]});
    json!({"resourceSelectors": objects.iter().map(selector).collect::<Vec<_>>()})
}

pub(crate) fn cluster_policy(name: &str, spec: Value) -> Value {
    object(
        "policy.karmada.io/v1alpha1",
        "ClusterPropagationPolicy",
        "",
        name,
        json!({"spec": spec}),
    )
}

/// A ResourceInterpreterCustomization, with each script under the name of its field.
pub(crate) fn rule(name: &str, api_version: &str, kind: &str, scripts: &[(&str, &str)]) -> Value {
    let scripts = scripts.iter().map(|(name, source)| (*name, json!({"luaScript": source})));
    let target = json!({"apiVersion": api_version, "kind": kind});
    let spec = json!({"spec": {"target": target, "customizations": Value::from_iter(scripts)}});
    object("config.karmada.io/v1alpha1", "ResourceInterpreterCustomization", "", name, spec)
}

/// The override policy `all`.
pub(crate) fn override_policy(ns: &str, spec: Value) -> Value {
    object("policy.karmada.io/v1alpha1", "OverridePolicy", ns, "all", json!({"spec": spec}))
}

/// An override policy's spec, with one rule that replaces one value on one cluster.
pub(crate) fn replacing(cluster: &str, path: &str, value: Value) -> Value {
    let overriders = json!({"plaintext": [{"path": path, "operator": "replace", "value": value}]});
    json!({"overrideRules": [{"targetCluster": {"clusterNames": [cluster]}, "overriders": overriders}]})
}

pub(crate) fn with_container(mut workload: Value, fields: Value) -> Value {
    let container = &mut workload["spec"]["template"]["spec"]["containers"][0];
    *container = with(container.take(), fields);
    workload
}

/// Its pods read the ConfigMap of this name.
pub(crate) fn reading(workload: Value, config: &str) -> Value {
    with_container(workload, json!({"envFrom": [{"configMapRef": {"name": config}}]}))
}

pub(crate) fn scale(replicas: i32) -> Value {
    json!({"spec": {"replicas": replicas}})
}

/// Equal weights.
pub(crate) fn divided() -> Value {
    json!({"placement": {"replicaScheduling": {"replicaSchedulingType": "Divided"}}})
}

pub(crate) fn on(clusters: &[&str]) -> Value {
    json!({"placement": {"clusterAffinity": {"clusterNames": clusters}}})
}

/// The first of these clusters that can be used.
pub(crate) fn in_order(clusters: &[&str]) -> Value {
    let terms: Vec<_> =
        clusters.iter().map(|name| json!({"affinityName": name, "clusterNames": [name]})).collect();
    json!({"placement": {"clusterAffinities": terms}})
}

/// Adds to a policy's spec how long a silent cluster is tolerated.
pub(crate) fn tolerating(seconds: u64, spec: Value) -> Value {
    let toleration = json!({"key": "cluster.karmada.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
    with(spec, json!({"placement": {"clusterTolerations": [toleration]}}))
}

/// A join token of the right form, which no hub has issued.
pub(crate) fn made_up_token() -> String {
    towline_proto::Token::new([1; 6], [2; 24], "3".repeat(64)).reveal()
}

/// What the first release stored. `tests/upgrade` recorded it, with that release's program.
pub(crate) fn recording() -> Recording {
    Recording::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/released/8da96e9"))
        .unwrap()
}

pub(crate) fn binding(ns: &str, name: &str) -> Ref {
    at(if ns.is_empty() { "clusterresourcebindings" } else { "resourcebindings" }, ns, name)
}

/// Where an object of the hub's own kinds, as it was read, lives.
pub(crate) fn ref_to(resource: &str, object: &Value) -> Ref {
    at(
        resource,
        object["metadata"]["namespace"].as_str().unwrap_or_default(),
        object["metadata"]["name"].as_str().unwrap(),
    )
}

/// Null unless the condition is for the object's present generation.
pub(crate) fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let current = |c: &&Value| {
        c["type"] == kind && c["observedGeneration"] == object["metadata"]["generation"]
    };
    object["status"]["conditions"]
        .as_array()
        .and_then(|all| all.iter().find(current))
        .unwrap_or(&Value::Null)
}

pub(crate) fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
}

pub(crate) fn reason_is(kind: &str, reason: &str) -> impl Fn(&Value) -> bool {
    move |object| condition(object, kind)["reason"] == reason
}

pub(crate) fn message<'a>(object: &'a Value, kind: &str) -> &'a str {
    condition(object, kind)["message"].as_str().unwrap_or_default()
}

pub(crate) fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

pub(crate) fn without_managed_fields(mut object: Value) -> Value {
    object
        .get_mut("metadata")
        .and_then(Value::as_object_mut)
        .map(|metadata| metadata.remove("managedFields"));
    object
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

/// Bytes that do not compress.
pub(crate) fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    aws_lc_rs::rand::fill(&mut bytes).unwrap();
    bytes
}
