//! The labels, annotations and field managers that mark an object as the agent's, or as Karmada's.
//!
//! Marks alone do not prove ownership. `ObjectState::owns` decides that.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use towline_proto::v1::{ObjectId, PolicyName};
use towline_proto::{ManifestId, digest};

pub(crate) const FIELD_MANAGER: &str = "towline";
/// The manager of a patch that puts back what an apply cannot. Its `managedFields` entry is dropped
/// straight afterwards.
pub(crate) const REPAIR_MANAGER: &str = "towline-repair";
/// The manager of the patch that releases an object. A later apply leaves what another manager wrote.
pub(crate) const RELEASE_MANAGER: &str = "towline-release";
/// The manager of the patch that names the policy on an object which needs no other write.
pub(crate) const POLICY_MANAGER: &str = "towline-policy";
/// Selects what the agent watches. It proves nothing: controllers copy labels onto other objects.
pub(crate) const MANAGED_LABEL: &str = "towline.dev/managed";
/// The id of the manifest that the object was last written from.
pub(crate) const MANIFEST_ANNOTATION: &str = "towline.dev/manifest-hash";
/// A hash of the object's identity, which a copy under another name does not match.
pub(crate) const OBJECT_ANNOTATION: &str = "towline.dev/object";

/// The paths whose values the last write took from the member, as a JSON list.
pub(crate) const IGNORED_ANNOTATION: &str = "towline.dev/ignored-paths";
/// The pull secrets that an account's manifest had at the last write, as a JSON list. Any others are the member's.
pub(crate) const PULL_SECRETS_ANNOTATION: &str = "towline.dev/pull-secrets";
/// The object was once released, so pods that no Work knows of may use it. It stays when the object
/// is managed again.
pub(crate) const WAS_RELEASED_ANNOTATION: &str = "towline.dev/was-released";

/// They name the object's policy, as in Karmada: its namespace and name, or the name of a cluster-wide one.
pub(crate) const POLICY_ANNOTATIONS: [&str; 3] = [
    "propagationpolicy.karmada.io/namespace",
    "propagationpolicy.karmada.io/name",
    "clusterpropagationpolicy.karmada.io/name",
];

const KARMADA_LABEL: &str = "karmada.io/managed";
const KARMADA_PREFIXES: [&str; 6] = [
    "work",
    "resourcebinding",
    "clusterresourcebinding",
    "resourcetemplate",
    "propagationpolicy",
    "clusterpropagationpolicy",
];

pub(crate) fn identity_hash(id: &ObjectId) -> String {
    digest([&id.group, &id.kind, &id.namespace, &id.name].map(String::as_str).join("/").as_bytes())
}

/// Whether the agent's annotation is about this very object. A controller may copy it to what it makes.
pub(crate) fn names_itself(id: &ObjectId, metadata: &ObjectMeta) -> bool {
    let mark = metadata.annotations.as_ref().and_then(|all| all.get(OBJECT_ANNOTATION));
    mark == Some(&identity_hash(id))
}

/// Adds the agent's label and annotations. `None` if the manifest's metadata is malformed.
pub fn add_marks(
    object: &mut Value,
    id: &ObjectId,
    manifest: &ManifestId,
    ignored: &[String],
) -> Option<()> {
    let metadata = object.get_mut("metadata")?.as_object_mut()?;
    let mut marks = vec![
        ("labels", MANAGED_LABEL, "true".into()),
        ("annotations", MANIFEST_ANNOTATION, manifest.to_string()),
        ("annotations", OBJECT_ANNOTATION, identity_hash(id)),
    ];
    if !ignored.is_empty() {
        marks.push(("annotations", IGNORED_ANNOTATION, Value::from(ignored).to_string()));
    }
    for (map, key, value) in marks {
        let map = metadata.entry(map).or_insert(Value::Null);
        if !map.is_object() && !map.is_null() {
            return None;
        }
        map[key] = value.into();
    }
    Some(())
}

/// The value that each of the `POLICY_ANNOTATIONS` has for this policy.
pub(crate) fn policy_annotations(policy: &PolicyName) -> [(&'static str, Option<&str>); 3] {
    let [namespace, name, cluster_wide_name] = POLICY_ANNOTATIONS;
    let is_namespaced = !policy.namespace.is_empty();
    [
        (namespace, is_namespaced.then_some(&policy.namespace)),
        (name, is_namespaced.then_some(&policy.name)),
        (cluster_wide_name, (!is_namespaced).then_some(&policy.name)),
    ]
}

/// The policy that these annotations name. `None` unless they name exactly one.
pub(crate) fn named_policy(annotations: &Value) -> Option<PolicyName> {
    let (namespace, name) = match POLICY_ANNOTATIONS.map(|key| annotations[key].as_str()) {
        [Some(namespace), Some(name), None] => (namespace, name),
        [None, None, Some(name)] => ("", name),
        _ => return None,
    };
    Some(PolicyName { namespace: namespace.into(), name: name.into() })
}

/// Whether Karmada placed this very object. Its label alone may have been copied from another, so
/// the Work or binding that it names must be this object's.
pub(crate) fn placed_by_karmada(id: &ObjectId, object: &Value) -> bool {
    let metadata = &object["metadata"];
    let annotation = |key: &str| metadata["annotations"][key].as_str();
    let name = id.name.to_lowercase().replace(':', ".");
    let binding = Some(format!("{name}-{}", id.kind.to_lowercase()));
    let names_it = match (id.namespace.as_str(), id.kind.as_str()) {
        // A Namespace is sent with no binding.
        ("", "Namespace") => annotation("work.karmada.io/name")
            .and_then(|work| work.rsplit_once('-'))
            .is_some_and(|(stem, _)| stem == name),
        ("", _) => annotation("clusterresourcebinding.karmada.io/name") == binding.as_deref(),
        (namespace, _) => {
            annotation("resourcebinding.karmada.io/name") == binding.as_deref()
                && annotation("resourcebinding.karmada.io/namespace") == Some(namespace)
        }
    };
    metadata["labels"][KARMADA_LABEL] == "true" && names_it
}

pub(crate) fn is_karmadas_key(key: &str) -> bool {
    let prefix = key.split_once(".karmada.io/").map(|(prefix, _)| prefix);
    key == KARMADA_LABEL || prefix.is_some_and(|prefix| KARMADA_PREFIXES.contains(&prefix))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn karmadas_marks_count_only_on_the_object_that_they_name() {
        let id = |kind: &str, name: &str| ObjectId {
            kind: kind.into(),
            name: name.into(),
            namespace: if kind == "Namespace" { "" } else { "shop" }.into(),
            ..ObjectId::default()
        };
        let marked = |annotations| json!({"metadata": {"labels": {KARMADA_LABEL: "true"}, "annotations": annotations}});
        let service = marked(
            json!({"resourcebinding.karmada.io/name": "cart-service", "resourcebinding.karmada.io/namespace": "shop", "work.karmada.io/name": "cart-7b8f6bb9d6"}),
        );
        assert!(placed_by_karmada(&id("Service", "cart"), &service));
        assert!(!placed_by_karmada(
            &ObjectId { namespace: "other".into(), ..id("Service", "cart") },
            &service
        ));
        assert!(!placed_by_karmada(&id("Endpoints", "cart"), &service));
        assert!(!placed_by_karmada(&id("Service", "cart"), &marked(json!({}))));
        let namespace = marked(json!({"work.karmada.io/name": "my-shop-55c4c4674c"}));
        assert!(placed_by_karmada(&id("Namespace", "my-shop"), &namespace));
        assert!(!placed_by_karmada(&id("Namespace", "my"), &namespace));
    }
}
