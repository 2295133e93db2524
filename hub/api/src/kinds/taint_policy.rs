//! ClusterTaintPolicy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attributes::{LABEL_KEY, LABEL_VALUE};
use crate::fields::object::Object;
use crate::fields::selectors::{Affinity, FieldOperator};
use crate::fields::status::Common;
use crate::kinds::cluster::Effect;

pub type TaintPolicy = Object<TaintPolicySpec, TaintPolicyStatus>;

/// Adds taints to clusters, and removes them, by the clusters' conditions. It removes no taint that was
/// set by hand. Deleting it removes none at all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaintPolicySpec {
    /// Absent means every cluster. A cluster that stops matching loses this policy's taints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_clusters: Option<Affinity>,
    /// The taints are added while all of these hold. An empty list never holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub add_on_conditions: Vec<MatchCondition>,
    /// The taints are removed while all of these hold. An empty list never holds. While both lists hold,
    /// nothing changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub remove_on_conditions: Vec<MatchCondition>,
    #[schemars(length(min = 1, max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, b.key == a.key && b.effect == a.effect))",
        "message": "taints must be unique by key and effect"
    }, {
        "rule": "self.all(t, t.key != 'cluster.karmada.io/unschedulable' && t.key != 'towline.dev/drain')",
        "message": "cluster.karmada.io/unschedulable and towline.dev/drain are the taints of cordon and drain; use a key of your own"
    }]))]
    pub taints: Vec<PolicyTaint>,
}

/// A condition that the cluster lacks fails both In and NotIn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MatchCondition {
    /// The type of a condition in the Cluster's status: the hub's, or another controller's.
    #[schemars(length(min = 1, max = 316))]
    pub condition_type: String,
    pub operator: FieldOperator,
    /// Each is "True", "False" or "Unknown".
    #[schemars(length(max = 16))]
    pub status_values: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyTaint {
    #[schemars(length(max = 317), regex(pattern = LABEL_KEY))]
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(regex(pattern = LABEL_VALUE))]
    pub value: String,
    /// NoExecute moves only what failover would move.
    pub effect: Effect,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaintPolicyStatus {
    #[serde(flatten)]
    pub common: Common,
    /// How many clusters it targets.
    #[serde(default)]
    pub matched: i32,
    /// How many of those have one of its taints from a policy.
    #[serde(default)]
    pub tainted: i32,
}
