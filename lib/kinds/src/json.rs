//! Reading and removing the fields of an object. A path that does not exist is never an error.

use serde_json::Value;

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Empty if it is no string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn int32(value: &Value) -> Option<i32> {
    value.as_i64()?.try_into().ok()
}

/// Overwrites a number, if the object has the field and there is a value for it.
pub(crate) fn replace(object: &mut Value, pointer: &str, value: Option<i32>) {
    if let (Some(field), Some(value)) = (object.pointer_mut(pointer), value) {
        *field = value.into();
    }
}

/// Keeps the fields that `keep` accepts, in the map at the JSON pointer `map`.
pub fn retain(object: &mut Value, map: &str, keep: impl Fn(&str) -> bool) {
    if let Some(Value::Object(map)) = object.pointer_mut(map) {
        map.retain(|name, _| keep(name));
    }
}

pub fn remove(object: &mut Value, map: &str, fields: &[&str]) {
    retain(object, map, |name| !fields.contains(&name));
}

pub fn remove_if_empty(object: &mut Value, map: &str, field: &str) {
    match object.pointer(map).map(|map| &map[field]) {
        Some(Value::Object(fields)) if fields.is_empty() => remove(object, map, &[field]),
        Some(Value::Array(items)) if items.is_empty() => remove(object, map, &[field]),
        _ => {}
    }
}

/// A field as `field=value`, if it has a value.
pub(crate) fn field_and_value(parent: &Value, field: &str) -> Option<String> {
    let value = parent.get(field).filter(|value| !value.is_null())?;
    Some(format!("{field}={}", value.to_string().replace('"', "")))
}

/// Gives `object` the value that `other` has for a field of its spec, unless it has one of its own.
pub(crate) fn fill_in_spec(object: &mut Value, other: &Value, field: &str) {
    if let (Some(Value::Object(spec)), Some(value)) =
        (object.get_mut("spec"), other["spec"].get(field))
    {
        spec.entry(field).or_insert_with(|| value.clone());
    }
}
