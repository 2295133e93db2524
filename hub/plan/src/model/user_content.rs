//! Telling the user's content of a template from what the hub's API server added to it.

use serde_json::Value;
use towline_api::keys::{SKIP_NAMESPACE, TOWLINE_PREFIX};
use towline_api::object::ObjectKey;
use towline_kinds::WrittenAddress;
use towline_kinds::json::{remove, remove_if_empty, retain};

use super::kind::interpreter;
use super::muting::unmute;

/// Labels and annotations that describe the object's life on the hub.
const HUB_KEYS: [&str; 4] = [
    TOWLINE_PREFIX,
    "propagationpolicy.karmada.io/",
    "clusterpropagationpolicy.karmada.io/",
    "kubectl.kubernetes.io/last-applied-configuration",
];

fn is_hub_key(name: &str) -> bool {
    HUB_KEYS.iter().any(|prefix| name.starts_with(prefix))
}

/// Keeps these labels and annotations, and drops either map if that leaves it empty.
fn retain_keys(object: &mut Value, keep: impl Fn(&str) -> bool) {
    for map in ["labels", "annotations"] {
        retain(object, &format!("/metadata/{map}"), &keep);
        remove_if_empty(object, "/metadata", map);
    }
}

/// Strips what no kind's copy should have.
pub(crate) fn prune_metadata(object: &mut Value) {
    remove(object, "", &["status"]);
    let users_fields = ["name", "namespace", "labels", "annotations"];
    retain(object, "/metadata", |field| users_fields.contains(&field));
    retain_keys(object, |name| !is_hub_key(name));
}

/// Strips all that the hub's API server or controllers set, leaving what a member should get.
pub(super) fn prune(key: &ObjectKey, object: &mut Value, managed_fields: &Value) {
    prune_metadata(object);
    if key.is("admissionregistration.k8s.io", "ValidatingAdmissionPolicy") {
        unmute(object);
    }
    interpreter(key).prune(object, managed_fields);
    remove_if_empty(object, "/metadata", "labels");
    remove_if_empty(object, "/metadata", "annotations");
}

/// Puts back the address that `prune` took out.
pub(super) fn with_address(mut object: Value, address: WrittenAddress) -> Value {
    if let Some(Value::Object(spec)) = object.get_mut("spec") {
        spec.extend(address.fields);
    }
    object
}

pub(super) fn without_karmadas_keys(mut object: Value) -> Value {
    retain_keys(&mut object, |name| !name.contains(".karmada.io") || name == SKIP_NAMESPACE);
    object
}

/// Whether the object on the hub may have something at this pointer that was pruned.
pub(crate) fn is_pruned(key: &ObjectKey, pointer: &str) -> bool {
    let steps = towline_diff::pointer::parse(pointer);
    match steps.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["status"] => true,
        ["metadata", "annotations", name] => is_hub_key(name),
        _ => interpreter(key).is_pruned(pointer),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_users_metadata_is_left() {
        let mut object = json!({"status": {"a": 1}, "data": {"k": "v"}, "metadata": {
            "name": "cart", "uid": "u", "resourceVersion": "1", "finalizers": ["f"], "ownerReferences": [{}],
            "labels": {"app.kubernetes.io/name": "cart", "towline.dev/managed": "true"},
            "annotations": {
                "kubectl.kubernetes.io/last-applied-configuration": "{}",
                "propagationpolicy.karmada.io/name": "p",
            },
        }});
        prune(&ObjectKey::new("v1", "ConfigMap", "shop", "cart"), &mut object, &Value::Null);
        let metadata = json!({"name": "cart", "labels": {"app.kubernetes.io/name": "cart"}});
        assert_eq!(object, json!({"data": {"k": "v"}, "metadata": metadata}));
    }
}
