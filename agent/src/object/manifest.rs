//! Reading an order's manifest.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use towline_kinds::callers::has_injector;
use towline_proto::v1::ObjectId;

/// Nothing, and the newline that scaffolding puts in a bundle's place.
const PLACEHOLDERS: [&str; 2] = ["", "Cg=="];

/// The object to write. `None` if it is not one.
pub fn read_manifest(id: &ObjectId, manifest: &[u8]) -> Option<Value> {
    let mut object: Value = serde_json::from_slice(manifest).ok()?;
    object.as_object_mut()?.remove("status");
    let metadata = object.get_mut("metadata")?.as_object_mut()?;
    for server_set in ["uid", "resourceVersion", "managedFields"] {
        metadata.remove(server_set);
    }
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Secret") => fold_string_data(&mut object)?,
        ("admissionregistration.k8s.io" | "apiextensions.k8s.io" | "apiregistration.k8s.io", _) => {
            leave_bundles_to_injector(&mut object)
        }
        _ => {}
    }
    Some(object)
}

/// The server never gives `stringData` back, so it could not be compared.
fn fold_string_data(secret: &mut Value) -> Option<()> {
    let fields = secret.as_object_mut()?;
    if let Some(Value::Object(plain)) = fields.remove("stringData") {
        let data = fields.entry("data").or_insert(Value::Null);
        for (key, value) in plain {
            let encoded = STANDARD.encode(value.as_str()?);
            if !data.is_object() && !data.is_null() {
                return None;
            }
            data[key] = encoded.into();
        }
    }
    Some(())
}

/// Removes each CA bundle that an injector on the member is meant to fill in.
fn leave_bundles_to_injector(object: &mut Value) {
    let injected = has_injector(object);
    let leave = |config: Option<&mut Value>| {
        if let Some(Value::Object(config)) = config {
            config.retain(|field, value| {
                field != "caBundle"
                    || !(injected || PLACEHOLDERS.iter().any(|blank| value == blank))
            });
        }
    };
    leave(object.get_mut("spec"));
    leave(object.pointer_mut("/spec/conversion/webhook/clientConfig"));
    for webhook in object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
        leave(webhook.get_mut("clientConfig"));
    }
}
