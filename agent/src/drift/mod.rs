//! What differs between a member's object and its manifest, as pure functions.
//!
//! Four documents take part. The *manifest* is what the hub sent. *Live* is the member's object. The
//! *baseline* is what the server answered to the last real write. *Proposed* is what a dry run says a
//! write would give. Defaults, quantities and webhooks are the server's business and are never
//! imitated: live is compared with proposed, and a difference counts only where the manifest speaks
//! and live has left the baseline.

mod align;
mod clash;
pub(crate) mod fields;
mod finding;
mod pointer;
mod target;

use serde_json::{Map, Value};

pub(crate) use self::clash::without_clashes;
pub(crate) use self::finding::{finding, missing};
pub(crate) use self::target::{Sides, keep_defaults, take_live_values};

/// Labels and annotations that are never drift. kubectl's holds a whole object, Secrets included.
const BOOKKEEPING: [&str; 2] = ["towline.dev/", "kubectl.kubernetes.io/last-applied-configuration"];

/// The part of an object that can drift: all but its status, its identity and what the server keeps.
pub(crate) fn content(object: &Value) -> Value {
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
pub(crate) fn count_items(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.len() + items.iter().map(count_items).sum::<usize>(),
        Value::Object(fields) => fields.values().map(count_items).sum(),
        _ => 0,
    }
}

/// The JSON merge patch that turns `from` into `to`.
pub(crate) fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let removed =
        from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = to.iter().filter(|(key, value)| from.get(*key) != Some(value));
    removed
        .chain(changed.map(|(key, value)| {
            (key.clone(), merge_patch(from.get(key).unwrap_or(&Value::Null), value))
        }))
        .collect()
}

#[cfg(test)]
mod tests;
