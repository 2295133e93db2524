//! Whether a workload on the member may need another object.

use serde_json::Value;
use towline_proto::v1::ObjectId;

use super::id::interpreter;
use crate::ownership::is_karmadas_key;

/// Whether it names the object in a field that Towline knows for its kind.
pub(crate) fn depends_on(id: &ObjectId, workload: &Value, other: &ObjectId) -> bool {
    let dependencies = interpreter(id).dependencies(workload);
    other.group.is_empty()
        && dependencies.iter().any(|one| one.kind == other.kind && one.name == other.name)
}

/// A user's rule may give any workload any dependency, and only the hub runs that. So each mention of the name
/// in its spec or annotations counts. `workload` is `None` if it cannot be read, and may then need anything.
pub(crate) fn may_refer_to(id: &ObjectId, workload: Option<&Value>, other: &ObjectId) -> bool {
    let is_mentioned = |workload: &Value| {
        let annotations = workload["metadata"]["annotations"].as_object().into_iter().flatten();
        let mut own = annotations.filter(|(key, _)| !is_karmadas_key(key));
        mentions(&workload["spec"], &other.name) || own.any(|(_, text)| mentions(text, &other.name))
    };
    id.namespace == other.namespace && workload.is_none_or(is_mentioned)
}

fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::String(text) => has_word(text, name),
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, name)),
        _ => false,
    }
}

/// As in `--config=NAME` or `http://NAME.shop`, and not as a part of a longer name.
fn has_word(text: &str, name: &str) -> bool {
    let continues = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
    text.match_indices(name).any(|(start, _)| {
        !text[..start].ends_with(continues) && !text[start + name.len()..].starts_with(continues)
    })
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
    fn a_workload_may_refer_to_any_name_that_it_mentions_and_to_anything_if_it_cannot_be_read() {
        let container = json!({"args": ["--from=flags", "--other-port=80"]});
        let volume = json!({"name": "volume", "configMap": {"name": "settings"}});
        let pod = json!({"containers": [container], "volumes": [volume]});
        let annotations =
            json!({"reload": "first,noted", "propagationpolicy.karmada.io/name": "other"});
        let whole =
            json!({"metadata": {"annotations": annotations}, "spec": {"template": {"spec": pod}}});
        let without_spec = json!({"metadata": {}});
        let web = id("apps", "Deployment", "shop", "web");
        for (other, expected) in [
            (id("", "ConfigMap", "shop", "settings"), [true, true]),
            (id("", "ConfigMap", "shop", "flags"), [true, true]),
            (id("", "ConfigMap", "shop", "noted"), [true, true]),
            (id("", "ConfigMap", "shop", "flag"), [false, true]),
            (id("", "ConfigMap", "shop", "other"), [false, true]),
            (id("", "ConfigMap", "bank", "settings"), [false, false]),
        ] {
            let found = [Some(&whole), None].map(|workload| may_refer_to(&web, workload, &other));
            assert_eq!(found, expected, "{other}");
            assert!(!may_refer_to(&web, Some(&without_spec), &other));
        }
    }
}
