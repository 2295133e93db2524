//! Stamps: what the hub's admission adds to a template, such as a default class. Each member has defaults of its own.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::interpreter::Interpreter;
use crate::json::{field_and_value, remove};
use crate::managed::Written;

/// The template without its stamps. `None` if it has none, or if nothing tells them from what a user wrote.
/// `listed` are known to be stamps, each as `field=value`, whoever is on record for them.
pub fn without_stamps(
    kind: &dyn Interpreter,
    template: &Value,
    managed_fields: &Value,
    listed: &BTreeSet<String>,
) -> Option<Value> {
    if kind.stamped_fields().is_empty() {
        return None;
    }
    let written = Written::of(managed_fields);
    let spec = written.field("spec");
    if !spec.by_anyone() {
        return None;
    }
    let mut bare = template.clone();
    for field in kind.stamped_fields() {
        let value = field_and_value(&template["spec"], field);
        if !spec.field(field).by_anyone() || value.is_some_and(|value| listed.contains(&value)) {
            remove(&mut bare, "/spec", &[field]);
        }
    }
    kind.remove_nested_stamps(&mut bare, template, &written);
    (bare != *template).then_some(bare)
}

/// What may be a stamp on the template and is missing from a manifest that was made from it, each as `field=value`.
pub fn unsent_stamps(kind: &dyn Interpreter, template: &Value, sent: &Value) -> BTreeSet<String> {
    let unsent = kind.stamped_fields().iter().filter(|field| sent["spec"][field].is_null());
    unsent.filter_map(|field| field_and_value(&template["spec"], field)).collect()
}
