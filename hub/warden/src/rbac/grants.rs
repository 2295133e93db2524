//! Which rules a user has on the hub. Only the hub's own bindings count, and only with its own roles.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::rbac::v1::{PolicyRule, Subject};
use kube::core::SelectorExt;
use towline_api::keys::HUB_ONLY;

use super::objects::{Binding, Role};
use super::rules::{Action, allows, covers};
use crate::mirror::Objects;

#[derive(Default)]
pub(crate) struct Grants {
    pub(crate) roles: Arc<Objects<Role>>,
    pub(crate) cluster_roles: Arc<Objects<Role>>,
    pub(crate) bindings: Arc<Objects<Binding>>,
    pub(crate) cluster_bindings: Arc<Objects<Binding>>,
}

/// A user, and the namespace of the request. That is empty for a cluster-wide one.
#[derive(Clone, Copy)]
pub(crate) struct Asker<'a> {
    pub(crate) user: &'a str,
    pub(crate) groups: &'a [String],
    pub(crate) namespace: &'a str,
}

/// A binding that names the asker, with its role.
struct Bound<'a> {
    namespace: &'a str,
    name: &'a str,
    binding: &'a Binding,
    role: &'a Role,
}

impl Asker<'_> {
    fn is(&self, subject: &Subject, bindings_namespace: &str) -> bool {
        match subject.kind.as_str() {
            "User" => subject.name == self.user,
            "Group" => self.groups.contains(&subject.name),
            "ServiceAccount" => {
                let stated = subject.namespace.as_deref().filter(|name| !name.is_empty());
                let namespace = stated.unwrap_or(bindings_namespace);
                self.user == format!("system:serviceaccount:{namespace}:{}", subject.name)
            }
            _ => false,
        }
    }
}

impl Grants {
    /// The error says which template would have allowed it. It is empty if none would.
    pub(crate) fn check(&self, asker: Asker, action: Action) -> Result<(), String> {
        if self.held_by(asker).iter().any(|rule| allows(rule, action)) {
            return Ok(());
        }
        let would_allow = |bound: &Bound| bound.role.rules.iter().any(|rule| allows(rule, action));
        let Some(bound) = self.bound(asker).find(would_allow) else { return Err(String::new()) };
        let role = &bound.binding.role;
        let template = if !bound.binding.is_hubs_own {
            let scope = if bound.namespace.is_empty() { "Cluster" } else { "" };
            format!("the {scope}RoleBinding {}", bound.name)
        } else if !bound.role.is_hubs_own {
            format!("the {} {}", role.kind, role.name)
        } else {
            format!("a ClusterRole that is aggregated to {}", role.name)
        };
        Err(format!(
            "{template} is a template, and grants nothing on the hub; RBAC for the hub has the label {HUB_ONLY}=true"
        ))
    }

    pub(crate) fn holds_rules(&self, asker: Asker, rules: &[PolicyRule]) -> bool {
        covers(&self.held_by(asker), &Vec::from_iter(rules))
    }

    pub(crate) fn holds_role(&self, asker: Asker, role: &Role) -> bool {
        let rules =
            if role.is_hubs_own { self.rules_of(role) } else { role.rules.iter().collect() };
        covers(&self.held_by(asker), &rules)
    }

    fn held_by(&self, asker: Asker) -> Vec<&PolicyRule> {
        let own =
            self.bound(asker).filter(|bound| bound.binding.is_hubs_own && bound.role.is_hubs_own);
        own.flat_map(|bound| self.rules_of(bound.role)).collect()
    }

    fn bound(&self, asker: Asker) -> impl Iterator<Item = Bound<'_>> {
        let from_first = self.bindings.range((asker.namespace.to_owned(), String::new())..);
        let namespaced = from_first.take_while(move |((other, _), _)| other == asker.namespace);
        self.cluster_bindings.iter().chain(namespaced).filter_map(
            move |((namespace, name), binding)| {
                binding.subjects.iter().find(|subject| asker.is(subject, namespace))?;
                let role = match binding.role.kind.as_str() {
                    "Role" => self.roles.get(&(namespace.clone(), binding.role.name.clone())),
                    _ => self.cluster_roles.get(&(String::new(), binding.role.name.clone())),
                };
                Some(Bound { namespace, name, binding, role: role? })
            },
        )
    }

    /// Kubernetes fills an aggregated role from templates too, so its stored rules do not count.
    fn rules_of<'a>(&'a self, role: &'a Role) -> Vec<&'a PolicyRule> {
        let (mut rules, mut pending, mut seen) = (Vec::new(), vec![role], BTreeSet::new());
        while let Some(role) = pending.pop() {
            let Some(selectors) = &role.selectors else {
                rules.extend(&role.rules);
                continue;
            };
            for (key, part) in self.cluster_roles.iter().filter(|(_, part)| part.is_hubs_own) {
                if selectors.iter().any(|selector| selector.matches(&part.labels))
                    && seen.insert(key)
                {
                    pending.push(part);
                }
            }
        }
        rules
    }
}
