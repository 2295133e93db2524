//! What users are shown. The types here are the JSON of the command line and of the console.

mod changes;
pub mod differences;
pub mod explain;
pub mod overview;
pub mod preview;
pub mod reasons;
pub mod snapshot;

use towline_api::binding::Binding;
use towline_api::object::{NamespacedName, ObjectKey, ResourceIdentifier, split_api_version};

pub use self::changes::Change;

fn identify(key: &ObjectKey, api_version: &str) -> ResourceIdentifier {
    ResourceIdentifier::new(key.clone(), split_api_version(api_version).1)
}

fn template_of(binding: &Binding) -> ResourceIdentifier {
    identify(&binding.key(), &binding.spec.resource.api_version)
}

/// Such as "ClusterOverridePolicy base". `kind` is the namespaced twin's.
fn title(kind: &str, policy: &NamespacedName) -> String {
    format!("{}{kind} {policy}", if policy.namespace.is_empty() { "Cluster" } else { "" })
}

fn policy_title(policy: &NamespacedName) -> String {
    title("PropagationPolicy", policy)
}

#[cfg(test)]
mod tests;
