//! The warden mutes a ValidatingAdmissionPolicy on the hub. Its copies must act.

use serde_json::Value;
use towline_api::keys::MUTED;
use towline_kinds::json::remove_if_empty;

pub(super) fn unmute(policy: &mut Value) {
    for (parent, list, field) in [
        ("/spec", "matchConditions", "name"),
        ("/spec/matchConstraints/objectSelector", "matchExpressions", "key"),
    ] {
        if let Some(Value::Array(items)) = policy.pointer_mut(&format!("{parent}/{list}")) {
            items.retain(|item| item[field] != MUTED);
        }
        remove_if_empty(policy, parent, list);
    }
}
