//! The part of an object that can drift, and helpers for such documents.

use serde_json::{Map, Value};

/// Labels and annotations that are never drift. kubectl's holds a whole object, Secrets included.
const BOOKKEEPING: [&str; 2] = ["towline.dev/", "kubectl.kubernetes.io/last-applied-configuration"];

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
            let users = map
                .iter()
                .filter(|(key, _)| !BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix)));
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

/// The JSON merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let removed =
        from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = to.iter().filter(|(key, value)| from.get(*key) != Some(value));
    let patched = changed.map(|(key, value)| {
        (key.clone(), merge_patch(from.get(key).unwrap_or(&Value::Null), value))
    });
    removed.chain(patched).collect()
}

/// As `merge_patch`, but the patch conflicts if `object` has changed since it was read.
pub fn guarded_patch(object: &Value, from: &Value, to: &Value) -> Value {
    let mut patch = merge_patch(from, to);
    patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
    patch
}
