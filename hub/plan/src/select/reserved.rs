//! The objects that Towline keeps out of. No policy selects them, and no Work writes them.

use towline_api::keys::{EXECUTION_PREFIX, SYSTEM_NAMESPACE};
use towline_api::object::{ObjectKey, is_kube_namespace};

const KARMADA_GROUPS: [&str; 8] =
    ["apps", "autoscaling", "cluster", "config", "networking", "policy", "remedy", "work"];

/// The Namespace `kube-system` is reserved, and what a user puts in it is not.
pub fn is_reserved(key: &ObjectKey) -> bool {
    if key.is_namespace() {
        return is_reserved_namespace(&key.name) || is_kube_namespace(&key.name);
    }
    // A CRD is named `<plural>.<group>`.
    let defines_own_kind =
        key.is_crd() && key.name.split_once('.').is_some_and(|(_, group)| is_own_group(group));
    is_reserved_namespace(&key.namespace)
        || is_reserved_kind(&key.group, &key.kind)
        || defines_own_kind
}

pub fn is_reserved_namespace(namespace: &str) -> bool {
    [SYSTEM_NAMESPACE, "karmada-system", "karmada-cluster"].contains(&namespace)
        || namespace.starts_with(EXECUTION_PREFIX)
}

pub fn is_reserved_kind(group: &str, kind: &str) -> bool {
    is_own_group(group)
        || matches!((group, kind), ("" | "events.k8s.io", "Event") | ("coordination.k8s.io", _))
}

/// Whether `"*"` stands for this kind. It leaves out those that describe one cluster's own state.
pub fn is_wildcard_kind(group: &str, kind: &str) -> bool {
    let is_cluster_state = matches!(
        (group, kind),
        ("", "Node" | "ComponentStatus")
            | ("apps", "ControllerRevision")
            | ("certificates.k8s.io", "CertificateSigningRequest" | "PodCertificateRequest")
            | ("networking.k8s.io", "IPAddress")
            | ("resource.k8s.io", "ResourceSlice")
            | ("storage.k8s.io", "CSINode" | "CSIStorageCapacity" | "VolumeAttachment")
            | ("internal.apiserver.k8s.io" | "storagemigration.k8s.io", _)
    );
    !is_cluster_state && !is_reserved_kind(group, kind)
}

fn is_own_group(group: &str) -> bool {
    group == "towline.dev"
        || group.strip_suffix(".karmada.io").is_some_and(|name| KARMADA_GROUPS.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn none_of_the_hubs_own_kinds_can_be_a_template() {
        for kind in towline_api::crd::ALL {
            let key = ObjectKey::new(&kind.api_version(), kind.kind, "", "any");
            assert!(is_reserved(&key) && !is_wildcard_kind(kind.group, kind.kind), "{key}");
        }
    }
}
