//! Roles and bindings, whether namespaced or cluster-wide, reduced to what decides a request.

use std::collections::BTreeMap;

use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role as NamespacedRole, RoleBinding, RoleRef,
    Subject,
};
use kube::api::ObjectMeta;
use kube::core::Selector;

use crate::own::is_hubs_own;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Role {
    pub(super) is_hubs_own: bool,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) rules: Vec<PolicyRule>,
    /// If it is aggregated: the selectors of the roles whose rules it has.
    pub(super) selectors: Option<Vec<Selector>>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Binding {
    pub(super) is_hubs_own: bool,
    pub(super) role: RoleRef,
    pub(super) subjects: Vec<Subject>,
}

impl Role {
    fn new(metadata: ObjectMeta, rules: Option<Vec<PolicyRule>>) -> Self {
        Self {
            is_hubs_own: is_hubs_own(&metadata),
            labels: metadata.labels.unwrap_or_default(),
            rules: rules.unwrap_or_default(),
            selectors: None,
        }
    }
}

impl From<NamespacedRole> for Role {
    fn from(role: NamespacedRole) -> Self {
        Self::new(role.metadata, role.rules)
    }
}

impl From<ClusterRole> for Role {
    fn from(role: ClusterRole) -> Self {
        let selectors = role.aggregation_rule.map(|rule| {
            let written = rule.cluster_role_selectors.into_iter().flatten();
            written.filter_map(|selector| selector.try_into().ok()).collect()
        });
        Self { selectors, ..Self::new(role.metadata, role.rules) }
    }
}

impl Binding {
    fn new(metadata: &ObjectMeta, role: RoleRef, subjects: Option<Vec<Subject>>) -> Self {
        Self { is_hubs_own: is_hubs_own(metadata), role, subjects: subjects.unwrap_or_default() }
    }
}

impl From<RoleBinding> for Binding {
    fn from(binding: RoleBinding) -> Self {
        Self::new(&binding.metadata, binding.role_ref, binding.subjects)
    }
}

impl From<ClusterRoleBinding> for Binding {
    fn from(binding: ClusterRoleBinding) -> Self {
        Self::new(&binding.metadata, binding.role_ref, binding.subjects)
    }
}
