//! Finds the interpreter of a kind.

mod configuration;
mod custom;
mod daemon_set;
mod deployment;
mod job;
mod pod;
mod scaling;
mod service;
mod shipped;
mod simple;
mod stateful_set;
mod storage;

use self::simple::Simple;
use crate::facts::ApplyOrder::{
    AccountsQuotasAndClasses, Admission, Configuration, RoleBindings, Workloads,
};
use crate::interpreter::Interpreter;

/// Kubernetes' own API groups that have a dot in their name. A CRD's group always has one.
const BUILT_IN_GROUPS: [&str; 18] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// The interpreter of a kind. The core group is `""`.
pub fn interpreter(group: &str, kind: &str) -> &'static dyn Interpreter {
    match (group, kind) {
        ("apps", "Deployment") => &deployment::Deployment,
        ("apps", "ReplicaSet") => &deployment::ReplicaSet,
        ("", "ReplicationController") => &deployment::ReplicationController,
        ("apps", "StatefulSet") => &stateful_set::StatefulSet,
        ("apps", "DaemonSet") => &daemon_set::DaemonSet,
        ("batch", "Job") => &job::Job,
        ("batch", "CronJob") => &job::CronJob,
        ("", "Pod") => &pod::Pod,
        ("", "Service") => &service::Service,
        ("networking.k8s.io", "Ingress") => &service::Ingress,
        ("", "PersistentVolumeClaim") => &storage::PersistentVolumeClaim,
        ("", "PersistentVolume") => &storage::PersistentVolume,
        ("autoscaling", "HorizontalPodAutoscaler") => &scaling::HorizontalPodAutoscaler,
        ("policy", "PodDisruptionBudget") => &scaling::PodDisruptionBudget,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => &custom::CustomResourceDefinition,
        ("", "Namespace") => &configuration::Namespace,
        ("", "ServiceAccount") => &configuration::ServiceAccount,
        ("", "Secret") => &configuration::Secret,
        ("rbac.authorization.k8s.io", "ClusterRole") => &configuration::ClusterRole,

        ("rbac.authorization.k8s.io", "Role") => &Simple(Configuration, simple::is_default_rbac),
        ("rbac.authorization.k8s.io", _) => &Simple(RoleBindings, simple::is_default_rbac),
        ("", "ConfigMap") => &Simple(Configuration, simple::is_clusters_own_config),
        ("", "Endpoints") | ("discovery.k8s.io", "EndpointSlice") => {
            &Simple(Workloads, service::is_api_server)
        }
        ("scheduling.k8s.io", "PriorityClass") => {
            &Simple(AccountsQuotasAndClasses, simple::is_system_priority)
        }
        ("", "ResourceQuota" | "LimitRange") | ("scheduling.k8s.io" | "storage.k8s.io", _) => {
            &Simple(AccountsQuotasAndClasses, simple::never)
        }
        ("policy", _) | ("networking.k8s.io", "NetworkPolicy" | "IngressClass") => {
            &Simple(Configuration, simple::never)
        }
        ("networking.k8s.io", "ServiceCIDR") => &Simple(Workloads, simple::is_default_cidr),
        ("networking.k8s.io", "IPAddress") => &Simple(Workloads, simple::is_allocated_address),
        ("flowcontrol.apiserver.k8s.io", _) => &Simple(Workloads, simple::is_default_flow_control),
        ("apiregistration.k8s.io", _) => &simple::ApiService,
        ("admissionregistration.k8s.io", _) => &Simple(Admission, simple::never),
        _ if BUILT_IN_GROUPS.contains(&group) => &Simple(Workloads, simple::never),
        _ if !group.contains('.') => &simple::AlwaysHealthy,

        _ if let Some(rule) = shipped::find(group, kind) => rule,
        (_, "NetworkPolicy" | "IngressClass") => &custom::CustomResource(Configuration),
        _ => &custom::CustomResource(Workloads),
    }
}
