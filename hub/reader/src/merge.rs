//! What `kubectl apply` makes of a live object: the file's fields are set, those that only the last
//! applied file had are dropped, and what others set stays.

use serde_json::{Map, Value};

/// `owned` is each field manager's `fieldsV1` at this place. It says which lists are merged item by item.
pub(crate) fn merge(live: &Value, last: &Value, file: &Value, owned: &[&Value]) -> Value {
    match (live, file) {
        (Value::Object(live), Value::Object(file)) => {
            let was_dropped = |name: &String| last.get(name).is_some() && !file.contains_key(name);
            let mut merged: Map<_, _> = live
                .iter()
                .filter(|(name, _)| !was_dropped(name))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
            for (name, value) in file {
                let below: Vec<_> =
                    owned.iter().filter_map(|fields| fields.get(format!("f:{name}"))).collect();
                // Each of these takes one of several forms, and keeps no default of the form that it leaves.
                let changes_form =
                    !below.is_empty() && name == "strategy" && value["type"] == "Recreate";
                match value {
                    Value::Null => merged.remove(name),
                    _ if changes_form => merged.insert(name.clone(), value.clone()),
                    Value::Array(volumes) if name == "volumes" && !below.is_empty() => {
                        let mut all = merge(
                            live.get(name).unwrap_or(&Value::Null),
                            &last[name],
                            value,
                            &below,
                        );
                        for (merged, written) in
                            all.as_array_mut().into_iter().flatten().zip(volumes)
                        {
                            merged.as_object_mut().into_iter().for_each(|fields| {
                                fields.retain(|field, _| written.get(field).is_some())
                            });
                        }
                        merged.insert(name.clone(), all)
                    }
                    _ => merged.insert(
                        name.clone(),
                        merge(live.get(name).unwrap_or(&Value::Null), &last[name], value, &below),
                    ),
                };
            }
            merged.into()
        }
        (Value::Array(live), Value::Array(file)) => {
            merge_items(live, last.as_array().map_or(&[], Vec::as_slice), file, owned)
        }
        _ => file.clone(),
    }
}

fn merge_items(live: &[Value], last: &[Value], file: &[Value], owned: &[&Value]) -> Value {
    let entries = || owned.iter().filter_map(|fields| fields.as_object()).flatten();
    let key_of = |name: &str| serde_json::from_str::<Map<_, _>>(name.strip_prefix("k:")?).ok();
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
    let merged = file.iter().map(|item| {
        let [live, last] = [live, last]
            .map(|items| items.iter().find(|other| is_same(item, other)).unwrap_or(&Value::Null));
        let is_for_item = |name: &str| key_of(name).is_some_and(|key| is_same(item, &key.into()));
        merge(
            live,
            last,
            item,
            &entries()
                .filter(|(name, _)| is_for_item(name))
                .map(|(_, fields)| fields)
                .collect::<Vec<_>>(),
        )
    });
    let of_others = live
        .iter()
        .filter(|stored| !file.iter().chain(last).any(|written| is_same(written, stored)));
    merged.chain(of_others.cloned()).collect()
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
