//! The rights that an object gives to someone on the cluster that has it.

use serde_json::{Value, json};

use crate::kinds::interpreter;

/// The parts of the object that decide who may do what. Null if it grants nothing.
pub fn grants(group: &str, kind: &str, object: &Value) -> Value {
    let metadata = &object["metadata"];
    match (group, kind, object["type"].as_str()) {
        ("rbac.authorization.k8s.io", ..) => {
            // An object that poses as one of Kubernetes' own is never deleted, so it grants for ever.
            let is_permanent = interpreter(group, kind).is_made_by_kubernetes(metadata);
            let parts = ["roleRef", "subjects", "rules", "aggregationRule"];
            json!([parts.map(|part| &object[part]), is_permanent])
        }
        // The member fills it with a token of that account.
        ("", "Secret", Some(token @ "kubernetes.io/service-account-token")) => {
            json!([token, metadata["annotations"]["kubernetes.io/service-account.name"]])
        }
        // Its data is a credential for the member's API server, and names the groups that it is in.
        ("", "Secret", Some(token @ "bootstrap.kubernetes.io/token")) => {
            json!([token, object["data"], object["stringData"]])
        }
        _ => Value::Null,
    }
}
