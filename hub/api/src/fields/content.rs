//! References to stored manifests, from which an earlier revision can be made again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attributes::is_default;

/// What one revision of an object is made from. Each id names the Secret towline-manifest-ID in the
/// namespace towline-system.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Content {
    /// The id of the template. It is the same for any count of replicas.
    pub template: String,
    /// The ids of its override policies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<String>,
    /// The template's count of replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The policy's restartOnChange.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart_on_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recreated: Option<Recreated>,
}

impl Content {
    /// Whether the two differ in no more than the count of replicas.
    pub fn is_same_but_for_count(&self, other: &Self) -> bool {
        self.template == other.template
            && self.overrides == other.overrides
            && self.restart_on_change == other.restart_on_change
            && self.recreated == other.recreated
    }

    pub fn ids(&self) -> impl Iterator<Item = &String> {
        [&self.template].into_iter().chain(&self.overrides)
    }
}

/// The template was deleted and created again. A copy of the deleted one is replaced, and not updated.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Recreated {
    /// The UID that the new template had.
    pub uid: String,
    /// The deletion had --cascade=orphan, so the pods stay.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphan: bool,
}

/// How a user deleted a template whose copies go by a rollout.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Deletion {
    /// It had --cascade=orphan, so the pods stay.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphan: bool,
    /// The copies are left in place, unmanaged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve: bool,
}
