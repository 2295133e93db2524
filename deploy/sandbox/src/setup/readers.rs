//! The RBAC objects with which a member lets the hub's administrators read through the tunnel.

use serde_json::{Value, json};

const RULES: &str = include_str!("../../../charts/towline-agent/files/tunnel-reader.yaml");
const RBAC: &str = "rbac.authorization.k8s.io";

/// A ClusterRole and two bindings, as the agent's chart makes them for an agent in this namespace.
pub fn tunnel_readers(namespace: &str) -> anyhow::Result<[Value; 3]> {
    let object = |kind: &str, name: &str| {
        let metadata = json!({"name": name, "labels": {"app.kubernetes.io/name": "towline-agent"}});
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata})
    };
    let binding = |name: &str, role: &str| {
        let mut binding = object("ClusterRoleBinding", name);
        binding["roleRef"] = json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": role});
        binding["subjects"] =
            json!([{"apiGroup": RBAC, "kind": "Group", "name": "towline:system:masters"}]);
        binding
    };
    let name = format!("towline-tunnel-reader:{namespace}");
    let mut role = object("ClusterRole", &name);
    role["rules"] = serde_saphyr::from_str(RULES)?;
    Ok([role, binding(&name, &name), binding(&format!("towline-tunnel-view:{namespace}"), "view")])
}
