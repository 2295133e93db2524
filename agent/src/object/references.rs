//! Whether a workload on the member names another object.

use serde_json::Value;
use towline_proto::v1::ObjectId;

use super::id::interpreter;

/// A user's rule may give a custom resource any dependency, and only the hub runs that. So there, any
/// mention of the name in its spec counts.
pub(crate) fn refers_to(id: &ObjectId, workload: &Value, other: &ObjectId) -> bool {
    let kind = interpreter(id);
    let dependencies = kind.dependencies(workload);
    let is_dependency = other.group.is_empty()
        && dependencies.iter().any(|one| one.kind == other.kind && one.name == other.name);
    let is_mentioned = kind.facts().is_custom && mentions(&workload["spec"], &other.name);
    id.namespace == other.namespace && (is_dependency || is_mentioned)
}

fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::String(text) => text == name,
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, name)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn id(group: &str, kind: &str, namespace: &str, name: &str) -> ObjectId {
        let [group, kind, namespace, name] = [group, kind, namespace, name].map(String::from);
        ObjectId { group, kind, namespace, name }
    }

    #[test]
    fn a_built_in_workload_refers_to_its_dependencies_and_a_custom_one_to_any_name_in_its_spec() {
        let pod = json!({"volumes": [{"name": "volume", "configMap": {"name": "settings"}}]});
        let workload = json!({"spec": {"template": {"spec": pod}}});
        let (built_in, custom) =
            (id("apps", "Deployment", "shop", "web"), id("a.io", "Pool", "shop", "web"));
        for (other, expected) in [
            (id("", "ConfigMap", "shop", "settings"), [true, true]),
            (id("", "Secret", "shop", "settings"), [false, true]),
            (id("", "ConfigMap", "shop", "volume"), [false, true]),
            (id("", "ConfigMap", "shop", "other"), [false, false]),
            (id("", "ConfigMap", "bank", "settings"), [false, false]),
        ] {
            let found = [&built_in, &custom].map(|id| refers_to(id, &workload, &other));
            assert_eq!(found, expected, "{other}");
        }
    }
}
