//! How templates and policies are named to users.

use towline_api::binding::Binding;
use towline_api::object::{NamespacedName, ObjectKey, ResourceIdentifier, split_api_version};

pub(crate) fn identify(key: &ObjectKey, api_version: &str) -> ResourceIdentifier {
    ResourceIdentifier::new(key.clone(), split_api_version(api_version).1)
}

pub(crate) fn template_of(binding: &Binding) -> ResourceIdentifier {
    identify(&binding.key(), &binding.spec.resource.api_version)
}

/// Such as "ClusterOverridePolicy base". `kind` is that of the namespaced policy.
pub(crate) fn title(kind: &str, policy: &NamespacedName) -> String {
    format!("{}{kind} {policy}", if policy.namespace.is_empty() { "Cluster" } else { "" })
}

pub(crate) fn policy_title(policy: &NamespacedName) -> String {
    title("PropagationPolicy", policy)
}
