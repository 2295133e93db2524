//! The result of scheduling, which bindings, Works and failover all store.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attributes::is_default;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TargetCluster {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
}

/// Such as "east (3)".
impl std::fmt::Display for TargetCluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.replicas {
            Some(replicas) => write!(f, "{} ({replicas})", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// How the clusters were chosen. Each Work has a copy of this, so that a lost binding is rebuilt
/// without moving anything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Basis {
    /// A hash of the placement, without the affinity terms that are not in use.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub placement_hash: String,
    /// The affinity term in use.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub affinity_name: String,
    /// The replicas are divided, so each cluster runs a share of them and not all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub divided: bool,
    /// When clusters tie, the last one by name wins. This was derived from the template's first UID,
    /// and is stored so that a restore with new UIDs moves nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ties_go_to_last: bool,
    /// Zones, providers or labels were counted in choosing the clusters. The first release only
    /// filtered by them, and what it placed stays until the placement is edited or scheduled afresh.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts_groups: bool,
}
