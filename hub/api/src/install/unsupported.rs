//! Karmada's fields that Towline does not act on.
//!
//! An API server silently drops a field that its CRD does not declare. So each is declared, and any
//! value that asks for something is refused by name.

use serde_json::{Value, json};

/// Which values of a field ask for nothing, and so are let through.
#[derive(Clone, Copy)]
enum Allow {
    NoObject,
    EmptyList,
    False,
    EmptyText,
    /// A flag that Karmada ignores too.
    AnyFlag,
    /// A scheduling priority, which would only change the order in which bindings are scheduled.
    AnyPriority,
}

pub(crate) struct Unsupported {
    /// The names from `spec` down to the field.
    path: &'static str,
    allow: Allow,
}

const fn field(path: &'static str, allow: Allow) -> Unsupported {
    Unsupported { path, allow }
}

pub(crate) const POLICY: &[Unsupported] = &[
    field("association", Allow::AnyFlag),
    field("failover.application.statePreservation", Allow::NoObject),
    field("failover.cluster.statePreservation", Allow::NoObject),
    field("schedulePriority", Allow::AnyPriority),
];

pub(crate) const BINDING: &[Unsupported] =
    &[field("components", Allow::EmptyList), field("schedulePriority", Allow::NoObject)];

pub(crate) const CUSTOMIZATION: &[Unsupported] =
    &[field("customizations.componentResource", Allow::NoObject)];

pub(crate) const CLUSTER: &[Unsupported] = &[
    field("apiEndpoint", Allow::EmptyText),
    field("impersonatorSecretRef", Allow::NoObject),
    field("insecureSkipTLSVerification", Allow::False),
    field("proxyHeader", Allow::NoObject),
    field("proxyURL", Allow::EmptyText),
    field("resourceModels", Allow::EmptyList),
    field("secretRef", Allow::NoObject),
];

impl Unsupported {
    pub(crate) fn declare_in(&self, spec: &mut Value) {
        let field = self.path.split('.').fold(spec, |schema, name| &mut schema["properties"][name]);
        let object = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let name = self.path.rsplit('.').next().unwrap_or_default();
        let message = format!("Towline does not support {name}");
        let (schema, rule) = match self.allow {
            Allow::NoObject => (object, "false"),
            Allow::EmptyList => (json!({"type": "array", "items": object}), "size(self) == 0"),
            Allow::False => (json!({"type": "boolean"}), "!self"),
            Allow::EmptyText => (json!({"type": "string"}), "self == ''"),
            Allow::AnyPriority => {
                *field = json!({
                    "type": "object",
                    "description": "Ignored: bindings are scheduled as they come.",
                    "required": ["priorityClassSource", "priorityClassName"],
                    "properties": {"priorityClassSource": {"type": "string", "enum": ["KubePriorityClass"]}, "priorityClassName": {"type": "string"}},
                });
                return;
            }
            Allow::AnyFlag => {
                *field = json!({"type": "boolean", "description": "Obsolete, and ignored."});
                return;
            }
        };
        *field = schema;
        field["description"] = format!("{message}.").into();
        field["x-kubernetes-validations"] = json!([{"rule": rule, "message": message}]);
    }
}
