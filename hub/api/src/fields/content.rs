//! References to stored manifests, from which an earlier revision can be made again.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::object::LocalReference;
use super::status::Time;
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
    /// The template retained its volume claims, so a copy of an earlier revision must not delete them.
    #[serde(rename = "retainsClaims", default, skip_serializing_if = "is_default")]
    pub retains_claims: bool,
}

/// What a rollout remembers of one template.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct History {
    /// The current revision.
    pub current: Content,
    /// It goes out in releases.
    #[serde(default, skip_serializing_if = "is_default")]
    pub staged: bool,
    /// With stages: the dependencies of the current revision, on any cluster.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<LocalReference>")]
    pub dependencies: BTreeSet<LocalReference>,
    /// With stages: the targets whose release does not have the object, in order of name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_on: Vec<String>,
    /// Without stages: the last revision that finished its rollout. A new target gets it until its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<Content>,
    /// Without stages: the clusters that have another revision than lastGood.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub given: Vec<Given>,
    /// The template was deleted, and its copies stay for 10 s or until a release removes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted: Option<Deleted>,
}

impl History {
    /// The stored manifests that it refers to.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        let given = self.given.iter().map(|given| &given.content);
        [&self.current].into_iter().chain(&self.last_good).chain(given).flat_map(Content::ids)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Given {
    pub content: Content,
    pub clusters: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deleted {
    pub how: Deletion,
    /// When the hub saw the deletion.
    pub since: Time,
}
