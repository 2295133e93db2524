//! Fixed names: namespaces, labels, annotations and the finalizer.

/// Holds the hub's CA, join tokens and Leases.
pub const SYSTEM_NAMESPACE: &str = "towline-system";
/// Followed by a cluster's name, it is the namespace of that cluster's Works.
pub const EXECUTION_PREFIX: &str = "karmada-es-";
pub const SYSTEM_LABEL: &str = "karmada.io/system";

/// The field manager of the hub's writes.
pub const HUB_MANAGER: &str = "towline-hub";

pub const TOWLINE_PREFIX: &str = "towline.dev/";
/// The finalizer of a bound template. It stays until the order to remove the copies is stored.
pub const FINALIZER: &str = "towline.dev/order-removal";
/// `"true"` on a Namespace or CRD lets its deletion reach the members.
pub const CASCADE: &str = "towline.dev/cascade";
/// `"true"` on a custom resource or its CRD says that it is no workload, and goes where workloads do.
pub const SUPPORTING: &str = "towline.dev/supporting";
/// `exists` on a custom resource or its CRD makes it healthy without a status.
pub const HEALTH: &str = "towline.dev/health";
/// On a restored template: the values that the hub's API server had allocated or filled in, which are not sent.
pub const ALLOCATED: &str = "towline.dev/allocated";
/// `"true"`, as a label, says that an object is meant for the hub itself. It acts there, and is never placed.
pub const HUB_ONLY: &str = "towline.dev/hub-only";
/// On the Namespace `towline-system`: what is meant for the hub has that label. A store of format 1 lacks it.
pub const HUB_ONLY_LABELLED: &str = "towline.dev/hub-only-labelled";
/// The match condition and the selector with which the warden keeps an admission policy from acting on the hub.
pub const MUTED: &str = "towline.dev/template";
/// The API group of the access reviews that are questions to the warden, and what the reason in each answer holds.
pub const WARDEN_GROUP: &str = "warden.towline.dev";
pub const WARDEN_PROBE: &str = "Towline's warden";
/// On a Secret that has a binding: the random key that seals the hashes on that binding.
pub const SEAL_KEY: &str = "towline.dev/seal-key";
/// On the pod template of a copy, under restartOnChange: stands for the ConfigMaps and Secrets that its pods read.
pub const CONFIG_HASH: &str = "towline.dev/config-hash";
/// `none` on a template: it neither waits for its policy's other objects to arrive or leave, nor makes them wait.
pub const ORDER: &str = "towline.dev/order";
/// On a Cluster: the taints that ClusterTaintPolicies have added. No policy removes any other.
pub const POLICY_TAINTS: &str = "towline.dev/policy-taints";
/// On a WorkloadRebalancer: the results so far. A restore from YAML drops the status, and keeps this.
pub const REBALANCED: &str = "towline.dev/rebalanced";
/// The version of a stored format, on the CRDs and Secrets that Towline keeps, and on a hub replica's Lease.
pub const FORMAT: &str = "towline.dev/format";

/// On a hub replica's Lease: its name, and the address at which agents reach the hub.
pub const REPLICA: &str = "towline.dev/replica";
pub const ADVERTISE: &str = "towline.dev/advertise";
/// Also on that Lease: the address at which it takes users' requests for members.
pub const ACCESS_ADDRESS: &str = "towline.dev/access-address";
/// A label on the RBAC objects that the hub makes for an AccessRequest: that request's UID.
pub const ACCESS_REQUEST: &str = "towline.dev/access-request";

/// The claim: which policy governs a template. Also set on its binding, its Works and its copies.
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

/// `Always` on any object of the hub makes admission refuse its deletion.
pub const DELETION_PROTECTED: &str = "resourcetemplate.karmada.io/deletion-protected";
/// A template that has this label, with a value that is not empty, is hidden from policies.
pub const CLAIMED_BY: &str = "resourcetemplate.karmada.io/claimed-by";
/// `true` on a Deployment leaves its replica count to the member.
pub const RETAIN_REPLICAS: &str = "resourcetemplate.karmada.io/retain-replicas";
/// `abort` or `overwrite`, as an annotation on a template, overrides its policy's setting.
pub const CONFLICT_RESOLUTION: &str = "work.karmada.io/conflict-resolution";

/// The taints of a cluster whose Ready condition is False, and Unknown.
pub const NOT_READY: &str = "cluster.karmada.io/not-ready";
pub const UNREACHABLE: &str = "cluster.karmada.io/unreachable";
/// The taints of `towline cordon`, and of `towline drain`.
pub const CORDONED: &str = "cluster.karmada.io/unschedulable";
pub const DRAINING: &str = "towline.dev/drain";
