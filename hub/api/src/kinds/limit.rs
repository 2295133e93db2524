//! PlacementLimit: what the policies of some namespaces may use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster::Effect;
use crate::attributes::{DNS_LABEL, is_default};
use crate::fields::object::Object;
use crate::fields::selectors::{Affinity, LabelSelector};
use crate::fields::status::Common;

pub type PlacementLimit = Object<LimitSpec, LimitStatus>;

/// Limits the PropagationPolicies and OverridePolicies of some namespaces. Where several limits select a
/// namespace, all must be met. Copies outside a limit stay, are reported, and get no more changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "size(self.?namespaces.orValue([])) > 0 || has(self.namespaceSelector)",
    "message": "a limit needs namespaces or a namespaceSelector"
}, {
    "rule": "size(self.?clusters.?clusterNames.orValue([''])) > 0",
    "message": "an empty clusterNames would allow every cluster; to allow nothing, set kinds: []"
}]))]
pub struct LimitSpec {
    /// The namespaces that it limits, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub namespaces: Vec<String>,
    /// More of them, by their labels on the hub. An empty selector takes every namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// The clusters that they may use, as in clusterAffinity. Absent means all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Affinity,
    /// The kinds that they may place or override, dependencies included. Absent means all but
    /// ResourceQuota, LimitRange, NetworkPolicy, Role and RoleBinding.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 500))]
    pub kinds: Option<Vec<AllowedKind>>,
    /// The taints that they may tolerate, besides not-ready and unreachable. Absent means none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub tolerable_taints: Vec<TolerableTaint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require_approval: Option<RequiredApproval>,
    /// It stands in for a limit that cannot be read, and allows no namespace any cluster.
    #[serde(skip)]
    pub unreadable: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AllowedKind {
    /// Such as apps, with no version. Absent means the core group, which has Service and ConfigMap.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9.-]*$"))]
    pub group: String,
    /// Such as Deployment, or "*" for every kind of the group.
    #[schemars(length(max = 63), regex(pattern = "^([*]|[A-Za-z][A-Za-z0-9-]*)$"))]
    pub kind: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TolerableTaint {
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// Absent means any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub value: Option<String>,
    /// Absent means any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
}

/// Some clusters are sent only what is in an approved release, however the policy is edited.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequiredApproval {
    /// The name of the stage that must have been approved.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub stage: String,
    /// The clusters, as in clusterAffinity. Absent means all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Affinity,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LimitStatus {
    #[serde(flatten)]
    pub common: Common,
    /// How many namespaces it selects.
    #[serde(default)]
    pub matched: u32,
    /// How many templates have a copy outside it. The WithinLimits condition names the first few.
    #[serde(default)]
    pub outside: u32,
}
