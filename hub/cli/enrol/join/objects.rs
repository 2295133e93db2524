//! The agent's objects on a member. A test holds them equal to what its chart renders.

use serde_json::{Value, json};
use towline_proto::fingerprint;
use towline_sandbox::tunnel_readers;

use super::options::{NAME, Options};
use crate::enrol::release::agent_image;

const RBAC: &str = "rbac.authorization.k8s.io";
const USER: u32 = 65532;
/// Kubernetes' own 300 s would replace the agent only after the hub has begun to fail its cluster over.
const LOST_NODE_SECONDS: u32 = 30;

/// An empty namespace is for a cluster-wide object.
fn object(api_version: &str, kind: &str, namespace: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = api_version.into();
    fields["kind"] = kind.into();
    fields["metadata"] = json!({"name": name, "labels": labels()});
    if !namespace.is_empty() {
        fields["metadata"]["namespace"] = namespace.into();
    }
    fields
}

fn labels() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// A role and its binding, in a namespace or cluster-wide.
fn role(options: &Options, namespace: &str, name: &str, rules: &[Value]) -> [Value; 2] {
    let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
    let api_version = format!("{RBAC}/v1");
    let binding = json!({
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": options.namespace}],
    });
    [
        object(&api_version, kind, namespace, name, json!({"rules": rules})),
        object(&api_version, &format!("{kind}Binding"), namespace, name, binding),
    ]
}

fn rbac(options: &Options) -> Vec<Value> {
    let mut cluster_wide = vec![
        rule("", &["namespaces"], &["get", "list", "watch"]),
        rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["list", "watch"]),
        rule("apiregistration.k8s.io", &["apiservices"], &["list", "watch"]),
        rule("storage.k8s.io", &["storageclasses"], &["get", "list", "watch"]),
    ];
    let placing = [
        rule("", &["persistentvolumeclaims", "pods"], &["get", "list"]),
        rule("apps", &["daemonsets", "deployments", "replicasets", "statefulsets"], &["get"]),
        rule("batch", &["cronjobs", "jobs"], &["get"]),
        rule("autoscaling", &["horizontalpodautoscalers"], &["list", "watch"]),
        rule("", &["events", "pods"], &["list", "watch"]),
        rule("apps", &["deployments", "replicasets", "statefulsets"], &["list", "watch"]),
        rule("*", &["*"], &["get", "list", "watch", "create", "patch", "delete"]),
        rule(RBAC, &["roles", "clusterroles"], &["bind", "escalate"]),
    ];
    if options.confine.is_empty() {
        cluster_wide.push(rule("", &["nodes", "pods"], &["list", "watch"]));
        cluster_wide.push(rule("", &["persistentvolumes"], &["list"]));
        cluster_wide.extend(placing.clone());
    }
    if options.has_tunnel() {
        cluster_wide.push(rule("", &["users", "groups"], &["impersonate"]));
    }
    // Named for the agent's namespace, so that a second agent does not take the first one's rights.
    let name = format!("{NAME}:{}", options.namespace);
    let own = [
        rule("", &["secrets"], &["get", "list", "create", "update", "delete"]),
        rule("coordination.k8s.io", &["leases"], &["get", "list", "watch", "create", "patch"]),
    ];
    let mut objects = Vec::from(role(options, "", &name, &cluster_wide));
    objects.extend(role(options, &options.namespace, NAME, &own));
    for namespace in &options.confine {
        objects.extend(role(options, namespace, &name, &placing));
    }
    objects
}

fn container(options: &Options) -> Value {
    let hub: Vec<_> = options.hub.iter().map(ToString::to_string).collect();
    let given = [
        ("TOWLINE_HUB", hub.join(",")),
        ("TOWLINE_CLUSTER", options.cluster.clone()),
        ("TOWLINE_NAMESPACE", options.namespace.clone()),
        ("TOWLINE_CONFINE", options.confine.join(",")),
        ("TOWLINE_SERVER_NAME", options.server_name.clone().unwrap_or_default()),
        ("NO_PROXY", options.no_proxy.clone().unwrap_or_default()),
        ("TOWLINE_TUNNEL", if options.has_tunnel() { "" } else { "false" }.into()),
    ];
    let given = given.iter().filter(|(_, value)| !value.is_empty());
    let plain = given.map(|(name, value)| json!({"name": name, "value": value}));
    let secret = [("TOWLINE_TOKEN", "token"), ("HTTPS_PROXY", "proxy")].map(|(name, key)| {
        json!({"name": name, "valueFrom": {"secretKeyRef": {"name": NAME, "key": key, "optional": true}}})
    });
    let memory_limit = json!({"name": "TOWLINE_MEMORY_LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1"}}});
    let probe = |path| json!({"httpGet": {"path": path, "port": "metrics"}, "timeoutSeconds": 5});
    json!({
        "name": "agent",
        "image": options.image.clone().unwrap_or_else(agent_image),
        "imagePullPolicy": "IfNotPresent",
        "args": ["--metrics-listen=[::]:8080", "--log-format=json"],
        "env": plain.chain(secret).chain([memory_limit]).collect::<Vec<_>>(),
        "ports": [{"name": "metrics", "containerPort": 8080}],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": {"requests": {"cpu": "20m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

fn security_context(options: &Options) -> Value {
    let mut context = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    if options.openshift != Some(true) {
        context["runAsUser"] = USER.into();
        context["runAsGroup"] = USER.into();
    }
    context
}

fn tolerations() -> [Value; 2] {
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(|key| {
        json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": LOST_NODE_SECONDS})
    })
}

pub(super) fn all(options: &Options) -> anyhow::Result<Vec<Value>> {
    let namespace = &options.namespace;
    let proxy = options.proxy.clone().unwrap_or_default();
    // A changed checksum restarts the pod, which reads the Secret only when it starts.
    let checksum = fingerprint(format!("{}{proxy}", options.token).as_bytes());
    let pod = json!({
        "metadata": {"labels": labels(), "annotations": {"towline.dev/secret-checksum": checksum}},
        "spec": {
            "serviceAccountName": NAME,
            "enableServiceLinks": false,
            "securityContext": security_context(options),
            "tolerations": tolerations(),
            "containers": [container(options)],
        },
    });
    // Recreate would wait for ever for an old pod on a lost node, with no agent running.
    let strategy =
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    let deployment = json!({"replicas": 1, "strategy": strategy, "selector": {"matchLabels": labels()}, "template": pod});
    let secret = json!({"stringData": {"token": options.token, "proxy": proxy}});
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": options.namespace}}),
        object("v1", "ServiceAccount", namespace, NAME, json!({})),
        object("v1", "Secret", namespace, NAME, secret),
    ];
    objects.extend(rbac(options));
    if options.has_tunnel() {
        objects.extend(tunnel_readers(namespace)?);
    }
    objects.push(object("apps/v1", "Deployment", namespace, NAME, json!({"spec": deployment})));
    Ok(objects)
}
