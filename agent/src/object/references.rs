//! Whether a workload on the member may need another object.

use serde_json::Value;
use towline_proto::v1::ObjectId;

/// A user's rule may give any workload any dependency, and only the hub runs that. So each mention of
/// the name in its spec counts. A workload that is nested too deeply has no spec here, and may need anything.
pub(crate) fn may_refer_to(id: &ObjectId, workload: &Value, other: &ObjectId) -> bool {
    id.namespace == other.namespace
        && workload.get("spec").is_none_or(|spec| mentions(spec, &other.name))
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
    fn a_workload_may_refer_to_any_name_in_its_spec_and_to_anything_if_that_is_unread() {
        let container = json!({"env": [{"name": "LOADS", "value": "flags"}]});
        let volume = json!({"name": "volume", "configMap": {"name": "settings"}});
        let pod = json!({"containers": [container], "volumes": [volume]});
        let whole = json!({"spec": {"template": {"spec": pod}}});
        let unread = json!({"metadata": {}});
        let web = id("apps", "Deployment", "shop", "web");
        for (other, expected) in [
            (id("", "ConfigMap", "shop", "settings"), [true, true]),
            (id("", "ConfigMap", "shop", "flags"), [true, true]),
            (id("", "ConfigMap", "shop", "other"), [false, true]),
            (id("", "ConfigMap", "bank", "settings"), [false, false]),
        ] {
            let found = [&whole, &unread].map(|workload| may_refer_to(&web, workload, &other));
            assert_eq!(found, expected, "{other}");
        }
    }
}
