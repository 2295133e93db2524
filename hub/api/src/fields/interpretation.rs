//! What users and CRDs have told the hub of a kind, as bindings and Works record it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::selectors::LabelSelector;
use crate::attributes::is_default;

/// What the hub knows of the template's kind, beyond what is built in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Interpretation {
    /// The scripts that are in effect for the kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scripts: Vec<Script>,
    /// A ResourceInterpreterCustomization says that the kind may change cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub movable: bool,
    /// The JSON pointer to the count that the CRD's scale subresource sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_path: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Script {
    /// The name of its ResourceInterpreterCustomization.
    pub rule: String,
    /// The Lua function that it defines.
    pub function: String,
    pub lua_script: Arc<str>,
}

/// A kind among which the hub looks for a workload's dependencies.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DependencyLookup {
    pub api_version: String,
    pub kind: String,
    /// Absent if the dependencies are named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
}
