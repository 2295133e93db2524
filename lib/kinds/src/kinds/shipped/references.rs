//! The Secrets, ConfigMaps and ServiceAccounts that a custom resource names outside a pod spec.

use serde_json::Value;

use crate::json::items;
use crate::pod_spec::Dependency;

/// A kind, and a path below `spec` with dots between its fields. A path goes through each entry of
/// a list. It ends at a name, or at an object with a `name`.
pub(super) type Reference = (&'static str, &'static str);

/// What is of another kind or in another namespace is left out.
pub(super) fn referred_to(object: &Value, references: &[Reference]) -> Vec<Dependency> {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    let mut found = Vec::new();
    for (kind, path) in references {
        for target in follow(&object["spec"], path) {
            let is_absent_or = |field: &str, expected: &str| {
                target[field].as_str().is_none_or(|given| given.is_empty() || given == expected)
            };
            let name = target.get("name").unwrap_or(target);
            let is_kubernetes_own = *kind == "ServiceAccount" && name == "default";
            if is_absent_or("kind", kind)
                && is_absent_or("group", "")
                && is_absent_or("namespace", namespace)
                && !is_kubernetes_own
            {
                found.extend(Dependency::new(kind, name));
            }
        }
    }
    found
}

fn follow<'a>(spec: &'a Value, path: &str) -> Vec<&'a Value> {
    let each = |value: &'a Value| items(value).chain((!value.is_array()).then_some(value));
    path.split('.').fold(vec![spec], |parents, field| {
        parents.into_iter().filter_map(|parent| parent.get(field)).flat_map(each).collect()
    })
}
