//! The part of an object that can drift, and helpers for such documents.

use serde_json::{Map, Value};
use towline_diff::{merge_patch, pointer};

use crate::ownership::POLICY_ANNOTATIONS;

/// Labels and annotations that are never drift. kubectl's holds a whole object, Secrets included.
const BOOKKEEPING: [&str; 2] = ["towline.dev/", "kubectl.kubernetes.io/last-applied-configuration"];

fn is_bookkeeping(key: &str) -> bool {
    BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix)) || POLICY_ANNOTATIONS.contains(&key)
}

/// The part of an object that can drift: all but its status, its identity and what the server keeps.
pub fn content(object: &Value) -> Value {
    let is_content = |(field, _): &(&String, &Value)| {
        !["apiVersion", "kind", "metadata", "status"].contains(&field.as_str())
    };
    let cloned = |(field, value): (&String, &Value)| (field.clone(), value.clone());
    let mut content: Map<_, _> =
        object.as_object().into_iter().flatten().filter(is_content).map(cloned).collect();
    let mut metadata = Map::new();
    for name in ["annotations", "labels"] {
        if let Some(map) = object["metadata"][name].as_object() {
            let users = map.iter().filter(|(key, _)| !is_bookkeeping(key));
            metadata.insert(name.into(), users.map(cloned).collect());
        }
    }
    content.insert("metadata".into(), metadata.into());
    content.into()
}

/// How many list items a document has, at any depth.
pub fn count_items(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.len() + items.iter().map(count_items).sum::<usize>(),
        Value::Object(fields) => fields.values().map(count_items).sum(),
        _ => 0,
    }
}

/// The JSON pointers to the fields in which two documents differ. A list counts as a whole.
pub fn differing_fields(one: &Value, other: &Value) -> Vec<String> {
    fn add_leaves(patch: &Value, path: &[String], found: &mut Vec<String>) {
        let Value::Object(fields) = patch else { return found.push(pointer::format(path)) };
        for (name, value) in fields {
            add_leaves(value, &pointer::child(path, name), found);
        }
    }
    let mut found = Vec::new();
    add_leaves(&merge_patch(one, other), &[], &mut found);
    found
}

/// The merge patch that turns `from` into `to`. It conflicts if `object` has changed since it was read.
pub fn guarded_patch(object: &Value, from: &Value, to: &Value) -> Value {
    let mut patch = merge_patch(from, to);
    patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
    patch
}
