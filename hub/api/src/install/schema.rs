//! Derives a CRD's OpenAPI schema from a kind's Rust types.

use kube::core::schema::{OptionalEnum, OptionalIntOrString, StructuralSchemaRewriter};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::AddNullable;
use serde_json::{Value, json};

use super::unsupported::Unsupported;
use crate::fields::status::HasCommon;

pub(super) fn schema<Spec: JsonSchema, Status: JsonSchema + HasCommon>(
    unsupported: &[Unsupported],
) -> Value {
    let mut spec = structural::<Spec>();
    for field in unsupported {
        field.declare_in(&mut spec);
    }
    let mut status = structural::<Status>();
    // Tools that find no status at all take an object to be finished.
    status["default"] = json!({"observedGeneration": 0, "phase": Status::Phase::default()});
    json!({
        "description": spec["description"],
        "type": "object",
        "required": ["spec"],
        "properties": {"metadata": {"type": "object"}, "spec": spec, "status": status},
    })
}

fn structural<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(AddNullable::default())
        .with_transform(StructuralSchemaRewriter)
        .with_transform(OptionalEnum)
        .with_transform(OptionalIntOrString);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    tidy(&mut schema);
    schema
}

/// Drops titles and `nullable`, and unwraps descriptions. Without `nullable`, the API server takes a
/// null as an absent field, which is what an empty key in YAML means.
fn tidy(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.remove("title");
    fields.remove("nullable");
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(text)) = fields.get_mut("description") {
        *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    if let Some(Value::Object(properties)) = fields.get_mut("properties") {
        for property in properties.values_mut() {
            tidy(property);
        }
    }
    for child in ["items", "additionalProperties"] {
        if let Some(child) = fields.get_mut(child) {
            tidy(child);
        }
    }
}
