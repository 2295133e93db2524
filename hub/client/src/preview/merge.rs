//! What `kubectl apply` makes of a live object: the file's fields are set, those that only the last
//! applied file had are dropped, and what others set stays.

use serde_json::{Map, Value};

type Fields = Map<String, Value>;

/// `owned` is each field manager's `fieldsV1` for this value. It says which lists are merged item by item.
pub(super) fn merge(live: &Value, last: &Value, file: &Value, owned: &[&Value]) -> Value {
    match (live, file) {
        (Value::Object(live), Value::Object(file)) => merge_fields(live, last, file, owned),
        (Value::Array(live), Value::Array(file)) => {
            merge_items(live, last.as_array().map_or(&[], Vec::as_slice), file, owned)
        }
        _ => file.clone(),
    }
}

fn merge_fields(live: &Fields, last: &Value, file: &Fields, owned: &[&Value]) -> Value {
    let mut merged = live.clone();
    merged.retain(|name, _| file.contains_key(name) || last.get(name).is_none());
    for (name, written) in file {
        if written.is_null() {
            merged.remove(name);
            continue;
        }
        let owned: Vec<_> = owned.iter().filter_map(|set| set.get(format!("f:{name}"))).collect();
        let mut value = merge(live.get(name).unwrap_or(&Value::Null), &last[name], written, &owned);
        // A strategy or a volume takes one of several forms, and keeps no field of the form that it
        // leaves. Kubernetes calls this patch strategy `retainKeys`.
        if !owned.is_empty() && name == "strategy" && written["type"] == "Recreate" {
            value = written.clone();
        } else if !owned.is_empty() && name == "volumes" {
            retain_written_fields(&mut value, written);
        }
        merged.insert(name.clone(), value);
    }
    merged.into()
}

fn retain_written_fields(merged: &mut Value, written: &Value) {
    let (Value::Array(merged), Value::Array(written)) = (merged, written) else { return };
    for (item, written) in merged.iter_mut().zip(written) {
        if let Value::Object(fields) = item {
            fields.retain(|field, _| written.get(field).is_some());
        }
    }
}

fn merge_items(live: &[Value], last: &[Value], file: &[Value], owned: &[&Value]) -> Value {
    // In `fieldsV1`, `k:` names an item by its key fields, and `v:` by its value.
    let entries = || owned.iter().filter_map(|fields| fields.as_object()).flatten();
    let key_of = |name: &str| serde_json::from_str::<Fields>(name.strip_prefix("k:")?).ok();
    let keys = entries().find_map(|(name, _)| key_of(name));
    if keys.is_none() && !entries().any(|(name, _)| name.starts_with("v:")) {
        return file.into();
    }
    // A file may leave a part of the key to its default, such as a port's protocol.
    let is_same = |written: &Value, stored: &Value| match &keys {
        Some(keys) => keys.keys().all(|key| {
            written[key].is_null() || stored[key].is_null() || written[key] == stored[key]
        }),
        None => written == stored,
    };
    let mut merged = Vec::new();
    for item in file {
        let live = live.iter().find(|other| is_same(item, other)).unwrap_or(&Value::Null);
        let last = last.iter().find(|other| is_same(item, other)).unwrap_or(&Value::Null);
        let is_for_item = |name: &str| key_of(name).is_some_and(|key| is_same(item, &key.into()));
        let owned = entries().filter(|(name, _)| is_for_item(name)).map(|(_, fields)| fields);
        merged.push(merge(live, last, item, &owned.collect::<Vec<_>>()));
    }
    let is_users = |stored| file.iter().chain(last).any(|written| is_same(written, stored));
    merged.extend(live.iter().filter(|stored| !is_users(stored)).cloned());
    merged.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_file_wins_what_it_dropped_goes_and_what_others_set_stays() {
        let port = json!({"containerPort": 80, "protocol": "TCP"});
        let live = json!({"replicas": 5, "paused": true, "args": ["a", "b"], "finalizers": ["theirs"], "containers": [
            {"name": "app", "image": "v1", "pull": "Always", "ports": [port]}, {"name": "old"}, {"name": "sidecar"}]});
        let last = json!({"paused": true, "args": ["a"], "containers": [{"name": "app", "image": "v1"}, {"name": "old"}]});
        let file = json!({"args": ["c"], "finalizers": ["mine"], "containers": [{"name": "app", "image": "v2", "ports": [{"containerPort": 80}]}]});
        let owned = json!({"f:args": {}, "f:finalizers": {r#"v:"theirs""#: {}}, "f:containers": {
            r#"k:{"name":"app"}"#: {"f:ports": {r#"k:{"containerPort":80,"protocol":"TCP"}"#: {}}}}});
        let expected = json!({"replicas": 5, "args": ["c"], "finalizers": ["mine", "theirs"], "containers": [
            {"name": "app", "image": "v2", "pull": "Always", "ports": [port]}, {"name": "sidecar"}]});
        assert_eq!(merge(&live, &last, &file, &[&owned]), expected);
    }

    #[test]
    fn only_a_built_in_kind_drops_the_form_that_it_leaves() {
        let live = json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {}}, "volumes": [{"name": "v", "emptyDir": {}}]});
        let file =
            json!({"strategy": {"type": "Recreate"}, "volumes": [{"name": "v", "configMap": {}}]});
        let owned = json!({"f:strategy": {}, "f:volumes": {r#"k:{"name":"v"}"#: {}}});
        assert_eq!(merge(&live, &Value::Null, &file, &[&owned]), file);
        assert_eq!(
            merge(&live, &Value::Null, &file, &[])["strategy"],
            json!({"type": "Recreate", "rollingUpdate": {}})
        );
    }
}
