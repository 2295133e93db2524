//! Fixed names: namespaces, labels, annotations and the finalizer.

/// Holds the hub's CA and join tokens.
pub const SYSTEM_NAMESPACE: &str = "towline-system";
/// Followed by a cluster's name, it is the namespace of that cluster's Works.
pub const EXECUTION_PREFIX: &str = "karmada-es-";
pub const SYSTEM_LABEL: &str = "karmada.io/system";

pub const TOWLINE_PREFIX: &str = "towline.dev/";
/// On a bound template. It stays until the order to remove the copies is stored.
pub const FINALIZER: &str = "towline.dev/order-removal";
/// `"true"` on a Namespace or CRD lets its deletion reach the members.
pub const CASCADE: &str = "towline.dev/cascade";
/// The version of a stored format, on the CRDs and Secrets that Towline keeps.
pub const FORMAT: &str = "towline.dev/format";

/// The claim: which policy governs a template. Also set on its binding.
pub const POLICY_NAMESPACE: &str = "propagationpolicy.karmada.io/namespace";
pub const POLICY_NAME: &str = "propagationpolicy.karmada.io/name";
pub const CLUSTER_POLICY_NAME: &str = "clusterpropagationpolicy.karmada.io/name";
pub const CLAIM: [&str; 3] = [POLICY_NAMESPACE, POLICY_NAME, CLUSTER_POLICY_NAME];

/// On a Work: the binding that it belongs to.
pub const BINDING_NAMESPACE: &str = "resourcebinding.karmada.io/namespace";
pub const BINDING_NAME: &str = "resourcebinding.karmada.io/name";
pub const CLUSTER_BINDING_NAME: &str = "clusterresourcebinding.karmada.io/name";

/// `true` on a hub Namespace stops it from following its contents.
pub const SKIP_NAMESPACE: &str = "namespace.karmada.io/skip-auto-propagation";
