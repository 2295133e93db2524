//! Reading and writing the replica count of the kinds that have one.

use serde_json::Value;
use towline_api::object::{Manifest, ObjectKey};

pub(crate) fn count(key: &ObjectKey, object: &Value) -> Option<i32> {
    let field = |name| number(&object["spec"][name]);
    match (key.group.as_str(), key.kind.as_str()) {
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") => field("replicas"),
        ("batch", "Job") => {
            Some(field("parallelism")?.min(field("completions").unwrap_or(i32::MAX)))
        }
        ("", "Pod") => Some(1),
        _ => None,
    }
}

/// A Job's completions, which are divided along with its replicas.
pub(crate) fn completions(manifest: &Manifest) -> Option<i32> {
    manifest
        .key()
        .is("batch", "Job")
        .then(|| number(&manifest.to_value()["spec"]["completions"]))?
}

/// Gives an object the `share` of the replicas that one cluster runs.
pub(crate) fn set_share(
    key: &ObjectKey,
    object: &mut Value,
    share: Option<i32>,
    completions: Option<i32>,
) {
    let field = if key.is("batch", "Job") { "/spec/parallelism" } else { "/spec/replicas" };
    for (pointer, value) in [(field, share), ("/spec/completions", completions)] {
        if let (Some(slot), Some(value)) = (object.pointer_mut(pointer), value) {
            *slot = value.into();
        }
    }
}

fn number(value: &Value) -> Option<i32> {
    value.as_i64()?.try_into().ok()
}
