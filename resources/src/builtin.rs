//! The objects that Kubernetes makes for itself in every cluster. No user wrote them, so Towline
//! neither places, takes over nor deletes them.

use serde_json::Value;

const SYSTEM_PRIORITIES: [&str; 2] = ["system-cluster-critical", "system-node-critical"];

/// `metadata` is the object's, with its name, namespace, labels and annotations.
pub fn is_made_by_kubernetes(group: &str, kind: &str, metadata: &Value) -> bool {
    let name = metadata["name"].as_str().unwrap_or_default();
    let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
    match (group, kind) {
        ("rbac.authorization.k8s.io", _) => {
            labels["kubernetes.io/bootstrapping"] == "rbac-defaults"
        }
        ("", "Service" | "Endpoints") | ("discovery.k8s.io", "EndpointSlice") => {
            metadata["namespace"] == "default" && name == "kubernetes"
        }
        ("", "ConfigMap") => name == "kube-root-ca.crt",
        ("scheduling.k8s.io", "PriorityClass") => SYSTEM_PRIORITIES.contains(&name),
        ("flowcontrol.apiserver.k8s.io", _) => {
            annotations["apf.kubernetes.io/autoupdate-spec"] == "true"
        }
        ("apiregistration.k8s.io", "APIService") => {
            labels["kube-aggregator.kubernetes.io/automanaged"].is_string()
        }
        ("networking.k8s.io", "ServiceCIDR") => name == "kubernetes",
        ("networking.k8s.io", "IPAddress") => {
            labels["ipaddress.kubernetes.io/managed-by"] == "ipallocator.k8s.io"
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_alone_makes_only_the_fixed_objects_kubernetes_own() {
        let rbac = "rbac.authorization.k8s.io";
        let bootstrap = json!({"kubernetes.io/bootstrapping": "rbac-defaults"});
        for (group, kind, metadata, expected) in [
            (rbac, "ClusterRole", json!({"name": "view", "labels": bootstrap}), true),
            (rbac, "ClusterRole", json!({"name": "system:metrics-server"}), false),
            ("", "Service", json!({"namespace": "default", "name": "kubernetes"}), true),
            ("", "Service", json!({"namespace": "shop", "name": "kubernetes"}), false),
            ("", "ConfigMap", json!({"namespace": "shop", "name": "kube-root-ca.crt"}), true),
            ("", "Secret", json!({"namespace": "shop", "name": "kube-root-ca.crt"}), false),
            ("scheduling.k8s.io", "PriorityClass", json!({"name": "system-node-critical"}), true),
            ("scheduling.k8s.io", "PriorityClass", json!({"name": "critical"}), false),
        ] {
            assert_eq!(is_made_by_kubernetes(group, kind, &metadata), expected, "{metadata}");
        }
    }
}
