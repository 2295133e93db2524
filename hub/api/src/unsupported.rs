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
    Text(&'static str),
    /// A flag that Karmada ignores too.
    AnyFlag,
}

pub(crate) struct Unsupported {
    /// The names from `spec` down to the field; `[]` steps into a list's items.
    path: &'static str,
    allow: Allow,
}

const fn field(path: &'static str, allow: Allow) -> Unsupported {
    Unsupported { path, allow }
}

pub(crate) const POLICY: &[Unsupported] = &[
    field("activationPreference", Allow::Text("")),
    field("association", Allow::AnyFlag),
    field("dependentOverrides", Allow::EmptyList),
    field("failover", Allow::NoObject),
    field("placement.clusterAffinities", Allow::EmptyList),
    field("placement.clusterAffinity.fieldSelector", Allow::NoObject),
    field("placement.clusterTolerations", Allow::EmptyList),
    field("placement.replicaScheduling.weightPreference.dynamicWeight", Allow::Text("")),
    field(
        "placement.replicaScheduling.weightPreference.staticWeightList.[].targetCluster.fieldSelector",
        Allow::NoObject,
    ),
    field("placement.spreadConstraints", Allow::EmptyList),
    field("placement.workloadAffinity", Allow::NoObject),
    field("preemption", Allow::Text("Never")),
    field("propagateDeps", Allow::False),
    field("schedulePriority", Allow::NoObject),
    field("schedulerName", Allow::Text("default-scheduler")),
    field("suspension", Allow::NoObject),
];

pub(crate) const BINDING: &[Unsupported] = &[
    field("components", Allow::EmptyList),
    field("failover", Allow::NoObject),
    field("gracefulEvictionTasks", Allow::EmptyList),
    field("propagateDeps", Allow::False),
    field("replicaRequirements", Allow::NoObject),
    field("requiredBy", Allow::EmptyList),
    field("rescheduleTriggeredAt", Allow::Text("")),
    field("schedulePriority", Allow::NoObject),
    field("schedulerName", Allow::Text("default-scheduler")),
    field("suspension", Allow::NoObject),
    field("workloadAffinityGroups", Allow::NoObject),
];

pub(crate) const WORK: &[Unsupported] = &[field("suspendDispatching", Allow::False)];

pub(crate) const CLUSTER: &[Unsupported] = &[
    field("apiEndpoint", Allow::Text("")),
    field("impersonatorSecretRef", Allow::NoObject),
    field("insecureSkipTLSVerification", Allow::False),
    field("proxyHeader", Allow::NoObject),
    field("proxyURL", Allow::Text("")),
    field("resourceModels", Allow::EmptyList),
    field("secretRef", Allow::NoObject),
    field("taints", Allow::EmptyList),
    field("zone", Allow::Text("")),
];

impl Unsupported {
    pub(crate) fn declare_in(&self, spec: &mut Value) {
        let slot = self.path.split('.').fold(spec, |schema, step| match step {
            "[]" => &mut schema["items"],
            name => &mut schema["properties"][name],
        });
        let object = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let name = self.path.rsplit('.').next().unwrap_or_default();
        let mut message = format!("Towline does not support {name}");
        let (schema, rule) = match self.allow {
            Allow::NoObject => (object, "false".into()),
            Allow::EmptyList => {
                (json!({"type": "array", "items": object}), "size(self) == 0".into())
            }
            Allow::False => (json!({"type": "boolean"}), "!self".into()),
            Allow::Text(text) => {
                if !text.is_empty() {
                    message += &format!(" other than {text}");
                }
                (json!({"type": "string"}), format!("self == '{text}'"))
            }
            Allow::AnyFlag => {
                *slot = json!({"type": "boolean", "description": "Obsolete, and ignored."});
                return;
            }
        };
        *slot = schema;
        if name == "dependentOverrides" {
            slot["items"] = json!({"type": "string"});
        }
        slot["description"] = format!("{message}.").into();
        slot["x-kubernetes-validations"] = json!([{"rule": rule, "message": message}]);
    }
}
