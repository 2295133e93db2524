//! What the tool that installed an object would leave behind in it, once the agent has taken it over.
//!
//! An apply removes only the fields that its own manager had. So the installer's fields are first put on record as
//! the agent's. That changes no content, and the apply then swaps the old object for the new one in a single write.

use serde_json::{Map, Value, json};
use towline_diff::pointer;

use super::managers::{is_leaf, name, strip, unite};
use crate::ownership::FIELD_MANAGER;

const LAST_APPLIED: &str = "f:kubectl.kubernetes.io/last-applied-configuration";
/// These commands add to an object, and do not define it.
const NOT_INSTALLERS: [&str; 3] = ["kubectl-annotate", "kubectl-label", "kubectl-rollout"];
/// An installer's notes to itself. They go with a takeover, but are no difference from a template.
const BOOKKEEPING: [&str; 3] =
    ["meta.helm.sh/", "app.kubernetes.io/managed-by", "kubernetes.io/change-cause"];

pub struct Leftovers {
    /// The installers' fields, as one tree.
    taken: Value,
    /// The API version in which that tree names them.
    api_version: Value,
    /// The object's `managedFields` without them.
    others: Vec<Value>,
}

fn is_installer(entry: &Value) -> bool {
    let manager = name(entry);
    let is_kubectl = manager.starts_with("kubectl") && !NOT_INSTALLERS.contains(&manager);
    // Karmada only copies the annotation, and its objects are adopted without anyone asking for it.
    let applies_like_kubectl = !manager.starts_with("karmada")
        && !entry["fieldsV1"]["f:metadata"]["f:annotations"][LAST_APPLIED].is_null();
    entry["subresource"].is_null()
        && manager != FIELD_MANAGER
        && (is_kubectl || manager == "helm" || applies_like_kubectl)
}

fn is_agents_apply(entry: &Value) -> bool {
    name(entry) == FIELD_MANAGER && entry["operation"] == "Apply"
}

/// What stays in an object of any kind.
fn always_stays(path: &[&str]) -> bool {
    match path {
        // It keeps Helm from deleting the object when its release is uninstalled.
        ["metadata", "annotations", "helm.sh/resource-policy"] => true,
        ["metadata", field] => !["labels", "annotations"].contains(field),
        ["status"] | [.., "caBundle"] => true,
        _ => false,
    }
}

/// The position of the list item that a step such as `k:{"name":"app"}` names. An item may leave a key to its default.
fn position(list: &Value, step: &str) -> Option<usize> {
    let keys: Map<String, Value> = serde_json::from_str(step.strip_prefix("k:")?).ok()?;
    let has_keys =
        |item: &Value| keys.iter().all(|(key, value)| item.get(key).is_none_or(|own| own == value));
    list.as_array()?.iter().position(has_keys)
}

/// Where a step of a tree leads in `value`: the step of a path, and what is there.
fn follow<'a>(value: &'a Value, step: &str) -> Option<(String, &'a Value)> {
    match step.strip_prefix("f:") {
        Some(field) => Some((field.into(), &value[field])),
        None => position(value, step).map(|index| (index.to_string(), &value[index])),
    }
}

/// Takes out of `tree` all but what `stays`, and returns it. `tree` covers `value`, which is at `path`.
fn take(
    tree: &mut Value,
    value: &Value,
    path: &[String],
    stays: &dyn Fn(&[&str]) -> bool,
) -> Value {
    let mut taken = Map::new();
    let Some(steps) = tree.as_object_mut() else { return taken.into() };
    steps.retain(|step, subtree| {
        let Some((next, value)) = follow(value, step) else {
            taken.insert(step.clone(), subtree.take());
            return false;
        };
        let path = pointer::child(path, next);
        if stays(&Vec::from_iter(path.iter().map(String::as_str))) {
            return true;
        }
        let was_leaf = is_leaf(subtree);
        let part = take(subtree, value, &path, stays);
        if was_leaf || !is_leaf(&part) {
            taken.insert(step.clone(), part);
        }
        !is_leaf(subtree)
    });
    taken.into()
}

/// Takes a manager off the list items that are to go. One field of its own would keep the stump of such an item there.
fn disown_items(tree: &mut Value, taken: &Value, manifest: &Value) {
    let Some(steps) = tree.as_object_mut() else { return };
    steps.retain(|step, subtree| {
        let Some(taken) = taken.get(step).filter(|_| !is_leaf(subtree)) else { return true };
        match follow(manifest, step) {
            Some((_, manifest)) => disown_items(subtree, taken, manifest),
            None if taken.get(".").is_some() => return false,
            None => {}
        }
        !is_leaf(subtree)
    });
}

/// Puts back into `target` the bookkeeping that `live` has and the manifest does not set. All three are contents.
pub fn keep_bookkeeping(target: &mut Value, live: &Value, manifest: &Value) {
    for map in ["annotations", "labels"] {
        for (key, value) in live["metadata"][map].as_object().into_iter().flatten() {
            if BOOKKEEPING.iter().any(|start| key.starts_with(start))
                && manifest["metadata"][map][key].is_null()
            {
                target["metadata"][map][key] = value.clone();
            }
        }
    }
}

impl Leftovers {
    /// `stays` says which paths are not the installer's, whatever the record has. `None` if no installer has a field.
    pub fn of(object: &Value, stays: impl Fn(&[&str]) -> bool) -> Option<Self> {
        let stays = |path: &[&str]| always_stays(path) || stays(path);
        let mut others = object["metadata"]["managedFields"].as_array()?.clone();
        let mut taken = json!({});
        let mut api_version = Value::Null;
        for entry in others.iter_mut().filter(|entry| is_installer(entry)) {
            let part = take(&mut entry["fieldsV1"], object, &[], &stays);
            if !is_leaf(&part) && api_version != object["apiVersion"] {
                api_version = entry["apiVersion"].clone();
            }
            unite(&mut taken, &part);
        }
        // A server-side apply of a Secret is on record for the `stringData` that it sent.
        if object["kind"] == "Secret"
            && let Some(keys) = taken.as_object_mut()?.remove("f:stringData")
        {
            unite(&mut taken, &json!({"f:data": keys}));
        }
        (!is_leaf(&taken)).then_some(Self { taken, api_version, others })
    }

    /// `content` without the leftovers.
    pub fn removed_from(&self, content: &Value, manifest: &Value) -> Value {
        let mut bare = content.clone();
        strip(&mut bare, Some(manifest), &[&self.taken]);
        bare
    }

    /// The object's `managedFields`, with the installers' fields as the agent's.
    pub fn handed_over(self, manifest: &Value) -> Vec<Value> {
        let Self { mut taken, api_version, mut others } = self;
        for entry in others.extract_if(.., |entry| is_agents_apply(entry)) {
            unite(&mut taken, &entry["fieldsV1"]);
        }
        others.retain_mut(|entry| {
            let Some(tree) = entry.get_mut("fieldsV1") else { return false };
            disown_items(tree, &taken, manifest);
            !is_leaf(tree)
        });
        others.push(json!({
            "manager": FIELD_MANAGER,
            "operation": "Apply",
            "apiVersion": api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": taken,
        }));
        others
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMER: &str = r#"k:{"name":"former"}"#;
    const SIDECAR: &str = r#"k:{"name":"sidecar"}"#;

    fn entry(manager: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": "Update", "apiVersion": "v1", "fieldsV1": fields})
    }

    fn installed(by: &str) -> Value {
        let item = json!({".": {}, "f:name": {}});
        let metadata = json!({
            "f:finalizers": {r#"v:"a.io/f""#: {}},
            "f:annotations": {"f:meta.helm.sh/release-name": {}, "f:old": {}},
        });
        let spec = json!({"f:containers": {FORMER: item}, "f:paused": {}, "f:replicas": {}});
        let injected = json!({"f:containers": {FORMER: {"f:image": {}}, SIDECAR: item}});
        json!({
            "apiVersion": "v1",
            "metadata": {
                "annotations": {"meta.helm.sh/release-name": "r", "old": "1"},
                "managedFields": [
                    entry(by, json!({"f:metadata": metadata, "f:spec": spec})),
                    entry("injector", json!({"f:spec": injected})),
                ],
            },
            "spec": {"containers": [{"name": "former"}, {"name": "sidecar"}], "paused": true, "replicas": 5},
        })
    }

    fn leftovers(object: &Value) -> Option<Leftovers> {
        Leftovers::of(object, |path| path == ["spec", "replicas"])
    }

    #[test]
    fn only_what_an_installer_wrote_is_left_over() {
        for manager in ["kubectl", "kubectl-client-side-apply", "kubectl-create", "helm"] {
            let object = installed(manager);
            let manifest = json!({"metadata": {}, "spec": {"containers": []}});
            let mut bare = leftovers(&object).unwrap().removed_from(&object, &manifest);
            keep_bookkeeping(&mut bare, &object, &manifest);
            assert_eq!(bare["spec"], json!({"containers": [{"name": "sidecar"}], "replicas": 5}));
            assert_eq!(bare["metadata"]["annotations"], json!({"meta.helm.sh/release-name": "r"}));
        }
        for manager in ["kube-controller-manager", "kubectl-label", "kubectl-rollout"] {
            assert!(leftovers(&installed(manager)).is_none(), "{manager}");
        }
    }

    #[test]
    fn a_handover_leaves_others_their_own_items_and_happens_once() {
        let mut object = installed("helm");
        let manifest = json!({"spec": {"containers": [{"name": "app"}]}});
        let entries = leftovers(&object).unwrap().handed_over(&manifest);
        let [helm, injector, agent] = [0, 1, 2].map(|index| &entries[index]["fieldsV1"]);
        let item = json!({".": {}, "f:name": {}});
        let finalizers = json!({"f:finalizers": {r#"v:"a.io/f""#: {}}});
        assert_eq!(*helm, json!({"f:metadata": finalizers, "f:spec": {"f:replicas": {}}}));
        assert_eq!(*injector, json!({"f:spec": {"f:containers": {SIDECAR: item}}}));
        assert_eq!(agent["f:spec"], json!({"f:containers": {FORMER: item}, "f:paused": {}}));
        object["metadata"]["managedFields"] = entries.into();
        assert!(leftovers(&object).is_none());
    }
}
