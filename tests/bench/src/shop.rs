//! What one shop runs: applications of a usual size, and an add-on.

use serde_json::{Value, json};

use crate::objects::{config_map, deployment};

/// How many objects an application has. Each service brings four.
pub(crate) const PER_APPLICATION: usize = 40;

fn random_text(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect()
}

pub(crate) fn large_config_map(namespace: &str, name: &str, bytes: usize) -> Value {
    let mut large = config_map(namespace, name, "all");
    large["data"]["payload"] = random_text(bytes).into();
    large
}

/// A Deployment of about 1.5 KiB, with its Service, its account and 1 KiB of settings.
fn service(namespace: &str, name: &str) -> [Value; 4] {
    let labels = json!({"app": name, "app.kubernetes.io/part-of": namespace, "app.kubernetes.io/version": "2.14.0"});
    let metadata = json!({"namespace": namespace, "name": name, "labels": labels});
    let probe = |path| json!({"httpGet": {"path": path, "port": "http"}, "periodSeconds": 5, "timeoutSeconds": 2});
    let address = |peer: &str| json!({"name": format!("{}_ADDRESS", peer.to_uppercase()), "value": format!("{peer}.{namespace}.svc:8080")});
    let container = json!({
        "name": "server",
        "image": format!("registry.example.com/{namespace}/{name}:2.14.0"),
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": (["stock", "prices", "receipts", "traces"].map(address)),
        "envFrom": [{"configMapRef": {"name": name}}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": probe("/ready"),
        "livenessProbe": probe("/alive"),
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    let mut workload = deployment(namespace, name, "all");
    workload["metadata"] = metadata.clone();
    workload["spec"]["template"]["spec"] = json!({
        "serviceAccountName": name,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "fsGroup": 1000},
        "containers": [container],
    });
    let ports = json!([{"name": "http", "port": 8080, "targetPort": "http"}]);
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        config_map(namespace, name, "all"),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": {"app": name}, "ports": ports}}),
        workload,
    ]
}

pub(crate) fn application(namespace: &str, objects: usize) -> Vec<Value> {
    (0..)
        .flat_map(|number| service(namespace, &format!("service-{number}")))
        .take(objects)
        .collect()
}

/// 1 MB, nearly all of it in six objects. A simulated member serves no CRDs, so ConfigMaps stand in for them.
pub(crate) fn add_on(namespace: &str) -> Vec<Value> {
    let definitions =
        (0..6).map(|number| large_config_map(namespace, &format!("schema-{number}"), 160_000));
    definitions.chain(application(namespace, 12)).collect()
}

/// Places all that is in the namespace.
pub(crate) fn policy_for_all(namespace: &str) -> Value {
    let kinds = [
        ("apps/v1", "Deployment"),
        ("v1", "Service"),
        ("v1", "ServiceAccount"),
        ("v1", "ConfigMap"),
    ];
    let selectors = kinds.map(|(version, kind)| json!({"apiVersion": version, "kind": kind}));
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
        "metadata": {"namespace": namespace, "name": "all"},
        "spec": {"resourceSelectors": selectors, "placement": {}},
    })
}
