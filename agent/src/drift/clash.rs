//! Fields that exclude each other. If the member has swapped one of ours for another, such as one
//! volume source for a second, an apply adds ours beside it, and the server refuses the two together.

use serde_json::Value;

use super::align::counterparts;

/// `live` with each part that the refusal points into put back whole, if it has left the manifest.
///
/// `refused` are the fields as the server names them, such as `spec.volumes[0].hostPath`. Their
/// indexes are those of the refused object, so any index will do.
pub fn without_clashes(live: &Value, manifest: &Value, refused: &[&str]) -> Value {
    let mut restored = live.clone();
    for field in refused {
        let steps: Vec<_> = field.split(['.', '[']).collect();
        // Putting a whole spec back would take with it everything that others have added.
        if let [parent @ .., _] = &steps[..]
            && parent.len() >= 2
        {
            put_back(&mut restored, manifest, parent);
        }
    }
    restored
}

fn put_back(live: &mut Value, manifest: &Value, steps: &[&str]) {
    match (steps, live) {
        ([], live) if live.is_object() && !covers(live, manifest) => *live = manifest.clone(),
        ([_, rest @ ..], Value::Array(items)) => {
            let ours = counterparts(items, Some(manifest));
            for (item, ours) in items.iter_mut().zip(ours) {
                if let Some(ours) = ours {
                    put_back(item, ours, rest);
                }
            }
        }
        ([step, rest @ ..], live) => {
            if let (Some(live), Some(ours)) = (live.get_mut(*step), manifest.get(*step)) {
                put_back(live, ours, rest);
            }
        }
        _ => {}
    }
}

/// Whether `live` has each of the manifest's own fields, and its plain values.
fn covers(live: &Value, manifest: &Value) -> bool {
    manifest.as_object().into_iter().flatten().all(|(field, ours)| match ours {
        Value::Null => true,
        Value::Object(_) | Value::Array(_) => live.get(field).is_some(),
        plain => live[field] == *plain,
    })
}
