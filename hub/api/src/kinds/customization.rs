//! ResourceInterpreterCustomization: a user's rule for a kind.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attributes::is_default;
use crate::fields::object::Object;
use crate::fields::status::Common;

pub type Customization = Object<CustomizationSpec, CustomizationStatus>;

/// Lua scripts that tell Towline how to understand a kind. Each replaces Towline's own answer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.target.apiVersion != 'v1' || self.target.kind != 'Secret' || !has(self.customizations) \
        || !(has(self.customizations.healthInterpretation) || has(self.customizations.statusReflection) \
        || has(self.customizations.statusAggregation) || has(self.customizations.replicaResource) \
        || has(self.customizations.replicaRevision) || has(self.customizations.dependencyInterpretation))",
    "message": "a rule for Secrets may have only retention, so that no value can reach a status"
}]))]
pub struct CustomizationSpec {
    pub target: Target,
    #[serde(default)]
    pub customizations: Scripts,
    #[serde(default, skip_serializing_if = "is_default")]
    pub towline: CustomizationExtras,
}

impl CustomizationSpec {
    /// What the CRD's validation refuses.
    pub fn could_show_a_secret(&self) -> bool {
        let others = Scripts { retention: None, ..self.customizations.clone() };
        self.target.api_version == "v1" && self.target.kind == "Secret" && !is_default(&others)
    }
}

/// The kind. The version must match too.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    #[schemars(length(min = 1, max = 317))]
    pub api_version: String,
    #[schemars(length(min = 1, max = 317))]
    pub kind: String,
}

/// Where several rules have the same script for a kind, the first by name counts. Those for dependencies
/// add up.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scripts {
    /// InterpretHealth(object) returns true or false, and with false it may return a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_interpretation: Option<Lua>,
    /// GetReplicas(template) returns its count, and then nil or a table with resourceRequest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_resource: Option<Lua>,
    /// ReviseReplica(template, count) returns the template with that count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_revision: Option<Lua>,
    /// GetDependencies(template) returns a list of apiVersion, kind, and name or labelSelector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependency_interpretation: Option<Lua>,
    /// Retain(manifest, object) returns the manifest, with the member's values that must stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Lua>,
    /// ReflectStatus(object) returns the status to report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_reflection: Option<Lua>,
    /// AggregateStatus(template, items) returns the template with its summed status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_aggregation: Option<Lua>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lua {
    #[schemars(length(max = 65536))]
    pub lua_script: Arc<str>,
}

/// Towline's own fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CustomizationExtras {
    /// Objects of the kind hold no data and may run twice for a while, so failover may move them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub movable: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CustomizationStatus {
    #[serde(flatten)]
    pub common: Common,
}
