//! The rules of each kind, asked through the lookup.

mod conventions;
mod custom_status;
mod deleting;
pub(crate) mod fixtures;
mod health;
mod pod_spec;
mod pruning;
mod rules;
mod stamps;

use serde_json::json;

use crate::{ApplyOrder, Interpreter, interpreter};

fn interpreter_for(api_version: &str, kind: &str) -> &'static dyn Interpreter {
    interpreter(api_version.split_once('/').map_or("", |(group, _)| group), kind)
}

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
        assert_eq!(
            interpreter(group, kind).is_made_by_kubernetes(&metadata),
            expected,
            "{metadata}"
        );
    }
}

#[test]
fn what_others_need_is_applied_first_and_what_can_block_them_last() {
    for (group, kind, expected) in [
        ("", "Namespace", ApplyOrder::NamespacesAndCrds),
        ("apiextensions.k8s.io", "CustomResourceDefinition", ApplyOrder::NamespacesAndCrds),
        ("", "ServiceAccount", ApplyOrder::AccountsQuotasAndClasses),
        ("storage.k8s.io", "StorageClass", ApplyOrder::AccountsQuotasAndClasses),
        ("", "PersistentVolumeClaim", ApplyOrder::Configuration),
        ("policy", "PodDisruptionBudget", ApplyOrder::Configuration),
        ("projectcalico.org", "NetworkPolicy", ApplyOrder::Configuration),
        ("rbac.authorization.k8s.io", "ClusterRole", ApplyOrder::Configuration),
        ("rbac.authorization.k8s.io", "RoleBinding", ApplyOrder::RoleBindings),
        ("apps", "Deployment", ApplyOrder::Workloads),
        ("example.com", "Widget", ApplyOrder::Workloads),
        ("apiregistration.k8s.io", "APIService", ApplyOrder::Admission),
    ] {
        assert_eq!(interpreter(group, kind).facts().apply_order, expected, "{kind}");
    }
}
