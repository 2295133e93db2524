//! The objects that Towline keeps out of. No policy selects them, and no Work writes them.

use towline_api::keys::{EXECUTION_PREFIX, SYSTEM_NAMESPACE};
use towline_api::object::ObjectKey;

const KARMADA_GROUPS: [&str; 8] =
    ["apps", "autoscaling", "cluster", "config", "networking", "policy", "remedy", "work"];

pub fn is_reserved(key: &ObjectKey) -> bool {
    let namespace = if key.is_namespace() { &key.name } else { &key.namespace };
    // A CRD is named `<plural>.<group>`.
    let defines_own_kind =
        key.is_crd() && key.name.split_once('.').is_some_and(|(_, group)| is_own_group(group));
    is_reserved_namespace(namespace) || is_reserved_kind(&key.group, &key.kind) || defines_own_kind
}

pub fn is_reserved_namespace(namespace: &str) -> bool {
    [SYSTEM_NAMESPACE, "karmada-system", "karmada-cluster"].contains(&namespace)
        || namespace.starts_with(EXECUTION_PREFIX)
        || namespace.starts_with("kube-")
}

pub fn is_reserved_kind(group: &str, kind: &str) -> bool {
    is_own_group(group)
        || matches!((group, kind), ("" | "events.k8s.io", "Event") | ("coordination.k8s.io", _))
}

fn is_own_group(group: &str) -> bool {
    group == "towline.dev"
        || group.strip_suffix(".karmada.io").is_some_and(|name| KARMADA_GROUPS.contains(&name))
}
